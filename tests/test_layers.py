"""Imports run one way, and importing the package loads nothing that it may never need."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import stochcomp as sc

ROOT = Path(__file__).parents[1]
BELOW_RUN = {"model", "sampling", "compiler", "solvers", "theory"}
MAY_IMPORT = {
    "model": set(),
    "sampling": set(),
    "compiler": {"model"},
    "solvers": {"model", "compiler", "sampling"},
    "theory": {"model", "compiler", "sampling", "solvers"},
    "run": BELOW_RUN,
    "analysis": BELOW_RUN | {"run"},
    "plotting": BELOW_RUN | {"run", "analysis", "teaching"},
    "teaching": {"model"},
}


def test_imports_run_one_way():
    wrong = []
    for layer, allowed in MAY_IMPORT.items():
        for path in (ROOT / "stochcomp" / layer).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.ImportFrom):
                    name = importlib.util.resolve_name(
                        "." * node.level + (node.module or ""), f"stochcomp.{layer}"
                    )
                    if name.startswith("stochcomp.") and name.split(".")[
                        1
                    ] in MAY_IMPORT.keys() - allowed - {layer}:
                        wrong.append(f"{layer}/{path.name} imports {name}")
    assert not wrong


def test_importing_is_light():
    code = "import sys, stochcomp; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout.split()
    heavy = {
        "matplotlib",
        "ipywidgets",
        "scipy.sparse",
        "scipy.integrate",
        "scipy.stats",
        "dask",
        "libsbml",
        "tqdm",
    }
    assert "stochcomp.run.ensemble" in loaded and not heavy & set(loaded)


def test_every_public_name_has_a_docstring():
    public = [getattr(sc, name) for name in sc.__all__ if name != "__version__"]
    inner = [getattr(module, name) for module in (sc.solvers, sc.theory) for name in module.__all__]
    assert not [each for each in public + inner if callable(each) and not each.__doc__]

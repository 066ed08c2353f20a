"""Imports run one way, and importing the package loads nothing that it may never need."""

import ast
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import stochcomp as sc

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "stochcomp"
MODULES = [p for p in PACKAGE.glob("*/**/*.py") if p.name != "__init__.py"]
# Each layer may import those before it, and no others.
LAYERS = (
    "model native sampling compiler engine methods theory run inference analysis teaching plotting"
)
# What one method may take from another.
BUILDS_ON = {"abm": {"gillespie"}, "stepping": {"gillespie"}, "tau": {"stepping"}}
BUILDS_ON["binomial"] = {"stepping"}


def imports_of(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            name = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{name}.{each.name}".split(".") for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name.split(".") for each in node.names)


def may_import(own, wanted):
    order = LAYERS.split()
    if wanted[0] != "stochcomp" or wanted[1] == "version":
        return True
    if own[0] == wanted[1] == "methods":
        return wanted[2] in {own[1], *BUILDS_ON.get(own[1], ())}
    return wanted[1] in order[: order.index(own[0]) + 1]


def test_imports_run_one_way():
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {'.'.join(wanted)}"
        for path in MODULES
        for wanted in imports_of(path)
        if not may_import(path.relative_to(PACKAGE).parts, wanted)
    ]
    assert len(MODULES) > 100 and not wrong
    assert not may_import(("theory", "master"), ["stochcomp", "run", "arguments"])


def test_only_native_reaches_inside_numba_and_llvm():
    inside = {
        path.relative_to(PACKAGE).parts[0]
        for path in MODULES
        for wanted in imports_of(path)
        if wanted[0] == "llvmlite" or wanted[:2] in (["numba", "core"], ["numba", "extending"])
    }
    assert inside == {"native"}


def test_solvers_see_a_programs_layout_and_not_its_lowering():
    extending_the_compiler = {"program", "neighbours", "logic", "mixing", "thresholds"}
    readers = {
        path.stem
        for path in MODULES
        if path.relative_to(PACKAGE).parts[0] in ("engine", "methods", "run")
        and re.search(r"(program|self)\.lowering", path.read_text("utf-8"))
    }
    assert "program" in readers and readers <= extending_the_compiler


def test_a_notebooks_path_is_its_modules():
    for path in MODULES:
        notebook = path.relative_to(PACKAGE).with_suffix(".ipynb").as_posix()
        assert path.read_text("utf-8").partition("\n")[0].endswith(f"/nbs/{notebook}.")


def test_no_folder_is_crowded():
    folders = [path.parent for path in MODULES]
    assert not {folder for folder in folders if folders.count(folder) > 16}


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

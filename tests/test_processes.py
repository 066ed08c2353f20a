"""What only shows from outside: installing, the disk cache, the terminal, and Ctrl-C."""

import os
import re
import shutil
import signal
import site
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RUN = """
import stochcomp as sc
runs = sc.ensemble(sc.models.sir(), 50, 20, solver='gillespie', seed=1)
print(runs.counts[:, -1, 2].sum().item())
"""


def python(code, folder, **environment):
    environment = {**os.environ, "PYTHONPATH": str(folder), **environment}
    return subprocess.Popen(
        [sys.executable, "-c", code], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    )


def output(process):
    text = process.communicate(timeout=280)[0]
    assert process.returncode == 0
    return text


def test_an_empty_cache_is_shared_and_goes_stale_when_the_driver_changes(tmp_path):
    package = shutil.copytree(
        ROOT / "stochcomp", tmp_path / "stochcomp", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file where the folder should be stops even root, as a read-only install stops a user.
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    first, second = map(output, [python(RUN, tmp_path, **cache) for _ in range(2)])
    assert first == second and float(first) > 0

    log = output(python(RUN, tmp_path, **cache, NUMBA_DEBUG_CACHE="1"))
    assert "data loaded" in log and "data saved" not in log and log.endswith(first)

    with (package / "engine" / "driver.py").open("a") as driver:
        driver.write("# changed\n")
    probe = "from stochcomp.methods.gillespie.step import direct_step; direct_step.address"
    assert "data saved" in output(python(probe, tmp_path, **cache, NUMBA_DEBUG_CACHE="1"))


def test_with_nowhere_to_cache_it_compiles(tmp_path):
    package = shutil.copytree(
        ROOT / "stochcomp", tmp_path / "stochcomp", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "engine" / "__pycache__").touch()
    probe = "from stochcomp.engine.workspace import evaluate_live; print(evaluate_live.address > 0)"
    assert (
        output(python(probe, tmp_path, XDG_CACHE_HOME=os.devnull, NUMBA_CACHE_DIR="")) == "True\n"
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_run_that_never_ends_shows_progress_and_hears_ctrl_c():
    import pexpect

    model = "sc.Model({'X': 1}, {}, ['X -> 2 X @ X'])"
    code = f"import stochcomp as sc; sc.simulate({model}, 50, solver='gillespie')"
    child = pexpect.spawn(sys.executable, ["-c", code], cwd=ROOT, timeout=120, encoding="utf-8")
    child.expect(r"\d+%.*/1 runs")
    child.kill(signal.SIGINT)
    child.expect("KeyboardInterrupt", timeout=20)
    child.expect(pexpect.EOF, timeout=20)


def test_the_readme_example_runs_from_a_wheel(tmp_path):
    """The wheel is alone in a new environment, which borrows only its dependencies."""
    run = {
        "check": True,
        "cwd": tmp_path,
        "env": {**os.environ, "PYTHONPATH": "", "MPLBACKEND": "agg"},
    }
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        **run | {"cwd": ROOT},
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], **run)
    interpreter, (packages,) = tmp_path / "env/bin/python", tmp_path.glob("env/lib/*/site-packages")
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), packages, "zip")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[
        1
    ]
    printed = subprocess.run(
        [interpreter, "-c", example + "\nprint(sc.__file__)"],
        stdout=subprocess.PIPE,
        text=True,
        **run,
    ).stdout
    assert (
        printed.splitlines()[-1].startswith(str(packages))
        and (packages / "stochcomp/py.typed").exists()
    )
    assert "0.33" in printed

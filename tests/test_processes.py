"""What only shows from outside: installing, the disk cache, the terminal, and Ctrl-C."""

import os
import re
import shutil
import signal
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RUN = """
import stochcomp as sc
runs = sc.ensemble(sc.models.sir(), 50, 20, solver='gillespie', seed=1)
assert 'compiling' not in str(runs.attrs)
print(runs.counts[:, -1, 2].sum().item())
"""


def python(code, folder, **environment):
    environment = {**os.environ, "PYTHONPATH": str(folder), **environment}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code], cwd=folder, env=environment, **pipes)


def streams(process):
    printed, said = process.communicate(timeout=280)
    assert process.returncode == 0, said
    return printed, said


def output(process):
    return streams(process)[0]


def test_an_empty_cache_is_shared_and_goes_stale_when_the_driver_changes(tmp_path):
    package = shutil.copytree(
        ROOT / "stochcomp", tmp_path / "stochcomp", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file where the folder should be stops even root, as a read-only install stops a user.
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    if sys.platform != "linux":  # the user's own cache cannot be moved out of the way
        cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    both = [python(RUN, tmp_path, **cache, STOCHCOMP_QUIET=quiet) for quiet in ("", "1")]
    (first, announced), (second, kept_quiet) = map(streams, both)
    assert first == second and float(first) > 0
    assert announced.count("is compiling") == announced.count("\n") == 1 and not kept_quiet

    log, said = streams(python(RUN, tmp_path, **cache, NUMBA_DEBUG_CACHE="1", STOCHCOMP_QUIET=""))
    assert not said
    assert "data loaded" in log and "data saved" not in log and log.endswith(first)

    with (package / "engine" / "driver.py").open("a") as driver:
        driver.write("# changed\n")
    probe = "from stochcomp.methods.gillespie.step import direct_step; direct_step.address"
    assert "data saved" in output(python(probe, tmp_path, **cache, NUMBA_DEBUG_CACHE="1"))


@pytest.mark.skipif(sys.platform != "linux", reason="cannot take the user's cache away")
def test_with_nowhere_to_cache_it_compiles(tmp_path):
    package = shutil.copytree(
        ROOT / "stochcomp", tmp_path / "stochcomp", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "engine" / "__pycache__").touch()
    probe = "from stochcomp.engine.workspace import evaluate_live; print(evaluate_live.address > 0)"
    assert (
        output(python(probe, tmp_path, XDG_CACHE_HOME=os.devnull, NUMBA_CACHE_DIR="")) == "True\n"
    )


PLANTED = """
import pytest
from stochcomp.native.intrinsics import scratch
from stochcomp.native.jit import entry, inline
from stochcomp.native.structs import Struct, Vector, call

class Rows(Struct):
    row: Vector
    inner: int

@inline
def at(row, k):
    return row[k]

@entry
def inner(rows: Rows, k: int):
    rows.row[0] = at(rows.row, k % 100) + at(scratch(64), k // 100)
    return 1

@entry
def outer(rows: Rows, k: int):
    while not call(rows.inner, rows, k):
        pass
    return 1

@pytest.mark.parametrize("k", [7, 6300, {bad}])
def test_index(k):
    assert outer(Rows(row=range(8), inner=inner.address), k)
"""


def run_pytest(test, folder, **environment):
    """The exit code and output of pytest on one test, under this suite's settings."""
    shutil.copy(ROOT / "tests/conftest.py", folder)
    (folder / "test_one.py").write_text(test, "utf-8")
    code = "import sys, pytest; sys.exit(pytest.main(['-q', 'test_one.py']))"
    alone = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    process = python(code, folder, **alone, **environment)
    text = "".join(process.communicate(timeout=280))
    return process.returncode, text


@pytest.mark.parametrize("bad", [8, 6400], ids=["in an array", "on the stack"])
def test_under_bounds_checks_a_bad_index_in_a_kernel_fails_the_tests(bad, tmp_path):
    code, text = run_pytest(PLANTED.format(bad=bad), tmp_path, NUMBA_BOUNDSCHECK="1")
    assert code == 1 and re.search(rf"IndexError.*in a kernel.*test_index\[{bad}\]", text)


@pytest.mark.parametrize("ci, outcome", [("", "1 skipped"), ("true", "1 error")])
def test_missing_sbml_data_is_skipped_except_in_ci(ci, outcome, tmp_path):
    test = "def test_it(sbml_cases): pass"
    assert outcome in run_pytest(test, tmp_path, CI=ci, STOCHCOMP_SBML_CASES=str(tmp_path))[1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_run_that_never_ends_shows_progress_and_hears_ctrl_c():
    import pexpect

    model = "sc.Model({'X': 1}, {}, ['X -> 2 X @ X'])"
    # A shell's background job, and so its children, would ignore Ctrl-C.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code = f"{listen}; import stochcomp as sc; sc.simulate({model}, 50, solver='gillespie')"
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
    folders = sysconfig.get_paths("venv", {"base": tmp_path / "env", "platbase": tmp_path / "env"})
    interpreter, packages = (
        shutil.which("python", path=folders["scripts"]),
        Path(folders["purelib"]),
    )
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

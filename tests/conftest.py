"""Settings shared by all the tests."""

import os
import signal
import sys
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
STDERR = pytest.StashKey[int]()


def pytest_configure(config):
    config.stash[STDERR] = os.dup(2)  # the real one, before the tests' output is captured
    # A shell's background job would ignore the Ctrl-C that some tests press.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def stop_at_an_error_in_a_kernel(pytestconfig):
    """A kernel cannot raise. Its caller would go on, perhaps for ever, so the process must end."""

    def stop(error, otherwise=sys.unraisablehook):
        if not str(error.object).startswith("<numba."):
            return otherwise(error)
        message = f"\n{error.exc_value!r} in a kernel, in {os.environ.get('PYTEST_CURRENT_TEST')}\n"
        os.write(pytestconfig.stash[STDERR], message.encode())
        os._exit(1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "unraisablehook", stop)
        yield


@pytest.fixture
def sbml_cases():
    """The folder that holds `dsmts/` and `biomodels/`. CI may not pass by skipping them."""
    folder = os.environ.get("STOCHCOMP_SBML_CASES")
    if not (folder and all(any(Path(folder).glob(f"{x}/*")) for x in ("dsmts", "biomodels"))):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("STOCHCOMP_SBML_CASES does not name a folder that holds dsmts/ and biomodels/")
    return Path(folder)

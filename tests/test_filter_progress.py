"""A long filter shows its progress, and hears Ctrl-C."""

import re
import signal
import threading

import pandas as pd
import pytest

import stochcomp as sc
from stochcomp.engine import threads as engine_threads

# So many events that even one particle's first interval would take days.
ENDLESS = 1e11
MODEL = sc.Model(
    {"X": 100},
    {"rate": 5},
    {"arrival": "-> X @ 100 * rate", "departure": "X -> @ rate * X"},
    observations={"seen": "Poisson(X)"},
)
DATA = pd.Series(100, range(1, 21))


@pytest.fixture
def ctrl_c():
    """A timer that presses it in the main thread."""
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    yield timer
    timer.cancel()


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_filter_between_two_rows(threads, ctrl_c):
    options = {"solver": "gillespie", "seed": 1, "threads": threads}
    before = sc.particle_filter(MODEL, DATA[:2], 500, **options)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        sc.particle_filter(MODEL.replace(rate=ENDLESS), DATA, 500, **options)
    assert sc.particle_filter(MODEL, DATA[:2], 500, **options).equals(before)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_likelihood_is_sound_after_ctrl_c(threads, ctrl_c):
    stopped, other = (
        sc.log_likelihood(MODEL, DATA[:2], 500, solver="gillespie", seed=1, threads=threads)
        for _ in range(2)
    )
    assert stopped(rate=1.0) == other(rate=1.0)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        stopped(rate=ENDLESS)
    other(rate=1.0)  # so that both have made as many evaluations
    assert stopped(rate=2.0) == other(rate=2.0)


@pytest.mark.parametrize("record", [None, []])
def test_the_bar_counts_the_times_and_changes_no_number(record, capsys, monkeypatch):
    options = {"solver": "gillespie", "seed": 1, "record": record}
    shown = sc.particle_filter(MODEL, DATA, 500, progress=True, **options)
    done = list(map(float, re.findall(r"([\d.]+)/20 times", capsys.readouterr().err)))
    assert done == sorted(done) and done[-1] == 20
    monkeypatch.setattr(engine_threads, "SECONDS_BEFORE_A_BAR", 0)
    assert sc.particle_filter(MODEL, DATA, 500, progress=False, **options).equals(shown)
    assert "times" not in capsys.readouterr().err

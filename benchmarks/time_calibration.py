"""Whether fits and forecasts are calibrated, over hundreds of data sets drawn from the prior."""

import re
from collections import Counter

import numpy as np

from benchmarks.calibration import p_values, trials
from benchmarks.harness import Row, benchmark, duration
from stochcomp import abc

ALARM = 1e-4


def rows(what, found):
    for name in found[0].places:
        places, covered = (
            np.array([getattr(t, part)[name] for t in found]) for part in ("places", "covered")
        )
        uniform, ninety = p_values(places)
        inside = f"{(abs(places - 0.5) < 0.45).mean():.1%} inside, {covered.mean():.1%} with ties"
        measured = f"uniform with p = {uniform:.2g}; {inside}"
        if name in found[0].narrowing:
            measured += f"; {np.median([t.narrowing[name] for t in found]):.2f} of the prior's sd"
        yield Row(f"{what}: {name}", measured, "uniform, and 90%", min(uniform, ninety) > ALARM)
    seconds = [t.seconds for t in found]
    slowest = f"the slowest, number {np.argmax(seconds)}, {duration(max(seconds))}"
    yield Row(f"{what}: one fit", f"{duration(np.median(seconds))}; {slowest}")
    kinds = Counter(
        kind for t in found for kind in {re.sub(r"\d[\d.,]*", "#", note)[:56] for note in t.notes}
    )
    for kind, n in kinds.most_common():
        yield Row(f"{what}: the note “{kind}…”", f"{n} of {len(found)}")


@benchmark
def calibration():
    yield from rows("`ode`", trials("ode", 500))
    yield from rows("`binomial`", trials("binomial", 400))


@benchmark
def calibration_abc():
    yield from rows("`abc`", trials("binomial", 200, abc, budget=20_000, n_draws=100))

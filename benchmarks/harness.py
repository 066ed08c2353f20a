"""How a benchmark is declared, timed and printed."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class Row(NamedTuple):
    """One line of the report. `met` says whether the target holds, where there is one."""

    what: str
    measured: str
    target: str = ""
    met: bool | None = None


Benchmark = Callable[[], Iterator[Row]]
BENCHMARKS: dict[str, Benchmark] = {}


def benchmark(function: Benchmark) -> Benchmark:
    BENCHMARKS[function.__name__] = function
    return function


def best_of(
    call: Callable[[], Any], repeats: int = 3, clock: Callable[[], float] = time.process_time
) -> tuple[float, Any]:
    """The least CPU seconds of some calls after a warm-up, and the last result."""
    result, least = call(), float("inf")
    for _ in range(repeats):
        del result  # so that each call has to get its own memory
        began = clock()
        result = call()
        least = min(least, clock() - began)
    return least, result


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def speed_up(what: str, ours: float, peer: str, theirs: float, target: float | None = None) -> Row:
    measured = f"{duration(ours)}; {peer} {duration(theirs)}; {theirs / ours:.1f}×"
    return (
        Row(what, measured, f"{target:g}×", theirs / ours >= target)
        if target
        else Row(what, measured)
    )


def check(what: str, value: float, expected: float, tolerance: float) -> None:
    """A fast wrong answer is no result."""
    if not abs(value - expected) <= tolerance:
        raise AssertionError(f"{what} is {value}, not {expected} ± {tolerance:.3g}")


def check_mean(what: str, sample: Any, expected: float, known_to: float = 0.0) -> None:
    error = (float(sample.var()) / sample.size + known_to**2) ** 0.5
    check(what, float(sample.mean()), expected, 4 * error)

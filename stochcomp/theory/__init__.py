"""What the branching approximation says of a model, and of each state of a run."""

import importlib
from typing import Any

from stochcomp.theory.branching.extinction import outbreak_size, p_extinct, p_extinct_now
from stochcomp.theory.reproduction.basic import growth_rate, next_generation, r0

__all__ = [
    "growth_rate",
    "next_generation",
    "outbreak_size",
    "p_extinct",
    "p_extinct_now",
    "r0",
    "rt",
]


def __getattr__(name: str) -> Any:
    # rt reads a result, so it lives above the runs, which themselves import this package.
    if name != "rt":
        raise AttributeError(f"module 'stochcomp.theory' has no attribute {name!r}")
    return importlib.import_module("stochcomp.analysis.rt").rt


def __dir__() -> list[str]:
    return __all__

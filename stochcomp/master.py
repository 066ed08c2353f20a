"""Exact answers for a small population, from the master equation."""

from stochcomp.theory.master.equation import (
    distribution,
    final_size,
    mean_extinction_time,
    quasi_stationary,
)

__all__ = [
    "distribution",
    "final_size",
    "mean_extinction_time",
    "quasi_stationary",
]

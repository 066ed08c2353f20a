"""From a die to the Poisson process, for teaching."""

from stochcomp.teaching.dice import dice, distance_to_limit
from stochcomp.teaching.poisson import (
    plot,
    plot_counts,
    plot_distance,
    plot_first_red,
    plot_survival,
)

__all__ = [
    "dice",
    "distance_to_limit",
    "plot",
    "plot_counts",
    "plot_distance",
    "plot_first_red",
    "plot_survival",
]

"""What the branching approximation says of a model, with no simulation."""

from stochcomp.theory.extinction import outbreak_size, p_extinct, p_extinct_now
from stochcomp.theory.reproduction import growth_rate, next_generation, r0

__all__ = ["growth_rate", "next_generation", "outbreak_size", "p_extinct", "p_extinct_now", "r0"]

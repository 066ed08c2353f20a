"""The solvers, for giving options, as in `solver=solvers.ode(tolerance=1e-6)`."""

from stochcomp.solvers.deterministic import Ode as ode
from stochcomp.solvers.exact import Gillespie as gillespie

__all__ = ["gillespie", "ode"]

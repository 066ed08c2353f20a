"""The solvers, for giving options, as in `solver=solvers.ode(tolerance=1e-6)`."""

from stochcomp.methods.binomial.solver import Binomial as binomial
from stochcomp.methods.ode.solver import Ode as ode
from stochcomp.methods.gillespie.solver import Gillespie as gillespie
from stochcomp.methods.abm.solver import Abm as abm
from stochcomp.methods.tau.solver import Tau as tau

__all__ = ["abm", "binomial", "gillespie", "ode", "tau"]

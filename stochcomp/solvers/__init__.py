"""The solvers, for giving options, as in `solver=solvers.ode(tolerance=1e-6)`."""

from stochcomp.solvers.chain_binomial import Binomial as binomial
from stochcomp.solvers.deterministic import Ode as ode
from stochcomp.solvers.exact import Gillespie as gillespie
from stochcomp.solvers.individuals import Abm as abm
from stochcomp.solvers.leaping import Tau as tau

__all__ = ["abm", "binomial", "gillespie", "ode", "tau"]

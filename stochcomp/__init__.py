"""Stochastic compartmental models: write a model once, choose how it is random."""

import importlib
from typing import TYPE_CHECKING, Any

from stochcomp import master, models, poisson, solvers, theory
from stochcomp.analysis.compare import compare
from stochcomp.analysis.extinction import extinction
from stochcomp.analysis.outbreaks import outbreaks
from stochcomp.model.errors import ModelError, ValidityWarning
from stochcomp.model.interventions import Intervention
from stochcomp.model.model import Model
from stochcomp.model.sbml.reader import read_sbml
from stochcomp.model.inputs.noise import gamma_noise, random_walk
from stochcomp.model.inputs.schedules import linear, steps
from stochcomp.run.check import check
from stochcomp.run.ensemble import ensemble, simulate
from stochcomp.run.event_log import event_log
from stochcomp.run.line_list import line_list
from stochcomp.run.rerun import rerun
from stochcomp.teaching.galton_watson import galton_watson_path
from stochcomp.version import __version__

if TYPE_CHECKING:
    from stochcomp.analysis.deciding.averted import averted
    from stochcomp.analysis.deciding.sensitivity import sensitivity
    from stochcomp.analysis.deciding.summary import summary
    from stochcomp.inference.chance import chance
    from stochcomp.inference.approximate.abc import abc
    from stochcomp.inference.fit import fit
    from stochcomp.inference.forecasting.forecast import forecast
    from stochcomp.inference.forecasting.score import score
    from stochcomp.inference.likelihood import log_likelihood
    from stochcomp.inference.maximizing.maximize import maximize
    from stochcomp.inference.maximizing.profile import profile
    from stochcomp.inference.particle_filter import particle_filter
    from stochcomp.plotting.explore import explore
    from stochcomp.plotting.plot import plot
    from stochcomp.plotting.plot_tree import plot_tree
    from stochcomp.plotting.sliders import sliders

# These are slow to import and a simulation needs none, so each is loaded on first use.
_LATER = {
    "abc": "inference.approximate.abc",
    "averted": "analysis.deciding.averted",
    "chance": "inference.chance",
    "explore": "plotting.explore",
    "fit": "inference.fit",
    "forecast": "inference.forecasting.forecast",
    "log_likelihood": "inference.likelihood",
    "maximize": "inference.maximizing.maximize",
    "particle_filter": "inference.particle_filter",
    "plot": "plotting.plot",
    "plot_tree": "plotting.plot_tree",
    "profile": "inference.maximizing.profile",
    "score": "inference.forecasting.score",
    "sensitivity": "analysis.deciding.sensitivity",
    "sliders": "plotting.sliders",
    "summary": "analysis.deciding.summary",
}

__all__ = [
    "Intervention",
    "Model",
    "ModelError",
    "ValidityWarning",
    "__version__",
    "abc",
    "averted",
    "chance",
    "check",
    "compare",
    "ensemble",
    "event_log",
    "explore",
    "extinction",
    "fit",
    "forecast",
    "galton_watson_path",
    "gamma_noise",
    "line_list",
    "linear",
    "log_likelihood",
    "master",
    "maximize",
    "models",
    "outbreaks",
    "particle_filter",
    "plot",
    "plot_tree",
    "poisson",
    "profile",
    "random_walk",
    "read_sbml",
    "rerun",
    "score",
    "sensitivity",
    "simulate",
    "sliders",
    "solvers",
    "steps",
    "summary",
    "theory",
]


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(f"module 'stochcomp' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"stochcomp.{_LATER[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

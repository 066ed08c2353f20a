"""Stochastic compartmental models: write a model once, choose how it is random."""

from stochcomp import models, poisson, solvers
from stochcomp.model.errors import ModelError, ValidityWarning
from stochcomp.model.interventions import Intervention
from stochcomp.model.model import Model
from stochcomp.model.sbml import read_sbml
from stochcomp.model.schedules import linear, steps
from stochcomp.run.ensemble import ensemble, simulate
from stochcomp.run.event_log import event_log
from stochcomp.run.rerun import rerun
from stochcomp.teaching.galton_watson import galton_watson_path
from stochcomp.version import __version__

__all__ = [
    "Intervention",
    "Model",
    "ModelError",
    "ValidityWarning",
    "__version__",
    "ensemble",
    "event_log",
    "galton_watson_path",
    "linear",
    "models",
    "poisson",
    "read_sbml",
    "rerun",
    "simulate",
    "solvers",
    "steps",
]

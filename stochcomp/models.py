"""Ready models. Each takes other values by keyword, as in `models.sir(beta=0.4)`."""

from stochcomp.model.library import (
    birth_death,
    cholera,
    galton_watson,
    host_vector,
    host_vector_patches,
    measles,
    open_sir,
    seir,
    si,
    sir,
    sirs,
    sis,
    two_strains,
)

__all__ = [
    "birth_death",
    "cholera",
    "galton_watson",
    "host_vector",
    "host_vector_patches",
    "measles",
    "open_sir",
    "seir",
    "si",
    "sir",
    "sirs",
    "sis",
    "two_strains",
]

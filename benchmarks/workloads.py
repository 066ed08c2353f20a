"""The models that are timed. `scale` multiplies the people."""

import numpy as np
from scipy import sparse

import stochcomp as sc


def sir() -> sc.Model:
    return sc.models.sir(S=9990, I=10)


def extinction() -> sc.Model:
    return sc.models.sir(beta=0.15)


def contacts(n_groups: int = 16) -> np.ndarray:
    groups = np.arange(n_groups)
    matrix = 1 + 4 * np.exp(-abs(groups[:, None] - groups) / 2)
    return matrix / np.linalg.eigvalsh(matrix)[-1]


def age(scale: int = 1, n_groups: int = 16) -> sc.Model:
    cases = 10 * scale * (np.arange(n_groups) == 5)
    return sc.models.seir().extend(
        dims={"age": range(n_groups)},
        states={"S": 2000 * scale - cases, "I": cases},
        params={"C": contacts(n_groups)},
        transitions={"infection": "S -> E @ beta * S * sum(C[age, j] * I[j] / N[j] for j in age)"},
    )


def ring(n_patches: int) -> sparse.coo_array:
    here = np.arange(n_patches)
    return sparse.coo_array(
        (np.full(2 * n_patches, 0.01), (np.r_[here, here], np.r_[here + 1, here - 1] % n_patches))
    )


def patches(n_patches: int = 1000, scale: int = 1) -> sc.Model:
    cases = 10 * scale * (np.arange(n_patches) == 0)
    return sc.Model(
        states={"S": 1000 * scale - cases, "I": cases, "R": 0},
        params={"beta": 0.3, "gamma": 0.1, "size": 1000 * scale, "M": ring(n_patches)},
        transitions={
            "infection": "S -> I @ beta * S * I / size",
            "recovery": "I -> R @ gamma * I",
            "travel": "I -> I[q] @ M[patch, q] * I for q in patch",
        },
        dims={"patch": range(n_patches)},
    )


def ages_in_patches(n_patches: int = 100) -> sc.Model:
    cases = np.zeros((16, n_patches))
    cases[5, 0] = 10
    return age().extend(
        dims={"patch": range(n_patches)},
        states={"S": 200 - cases, "I": cases},
        params={"M": ring(n_patches)},
        transitions={"travel": "I -> I[q] @ M[patch, q] * I for q in patch"},
    )


def large() -> sc.Model:
    return sc.models.seir(S=10**7 - 100, I=100)


def steps() -> sc.Model:
    return sc.models.seir(S=10**6 - 100, I=100)

"""The laws of observation, against SciPy, sixty-digit arithmetic, and their own samplers."""

import decimal
import itertools
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from sampling_error import ALARM, assert_law, assert_mean
from scipy import special, stats

from stochcomp.model.observations.laws import LAWS
from stochcomp.sampling.densities import log_density
from stochcomp.sampling.observed import draw
from stochcomp.sampling.streams import stream_starts

BERNOULLI = [Fraction(*b) for b in [(1, 6), (-1, 30), (1, 42), (-1, 30), (5, 66), (-691, 2730)]]
PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494")


@pytest.fixture(autouse=True)
def sixty_digits():
    with decimal.localcontext(prec=60):
        yield


def density(law, *given):
    return log_density(LAWS.index(law), *given)


def log_gamma(x):
    product = Decimal(1)
    while x < 100:
        product, x = product * x, x + 1
    series = sum(
        b.numerator / (b.denominator * 2 * j * (2 * j - 1) * x ** (2 * j - 1))
        for j, b in enumerate(BERNOULLI, 1)
    )
    return (x - Decimal("0.5")) * x.ln() - x + (2 * PI).ln() / 2 + series - product.ln()


def log_choose(n, k):
    return log_gamma(n + 1) - log_gamma(k + 1) - log_gamma(n - k + 1)


def log_beta(a, b):
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


EXACTLY = {
    "Poisson": lambda k, m: k * m.ln() - m - log_gamma(k + 1),
    "NegativeBinomial": lambda k, m, r: (
        log_choose(k + r - 1, k) + r * (r / (r + m)).ln() + k * (m / (r + m)).ln()
    ),
    "Binomial": lambda k, n, p: log_choose(n, k) + k * p.ln() + (n - k) * (1 - p).ln(),
    "BetaBinomial": lambda k, n, p, s: (
        log_choose(n, k) + log_beta(k + p * s, n - k + (1 - p) * s) - log_beta(p * s, (1 - p) * s)
    ),
}
COUNTS = [0, 1, 9, 10, 300, 1e9]
MEANS = [5e-324, 1e-200, 1e-8, 0.7, 12.5, 300, 1e9 - 2e4, 1.4e9, 1e15]
TRIALS = [(0, 1), (1, 1), (3, 9), (10, 25), (25, 25), (2, 1e9), (3e8 + 1e4, 1e9), (1e9, 1e9)]
CHANCES = [1e-12, 0.3, 0.5, 1 - 2**-30]
GRIDS = {
    "Poisson": itertools.product(COUNTS, MEANS),
    "NegativeBinomial": itertools.product(COUNTS, MEANS, [1e-6, 0.5, 10, 1e7, 1e18]),
    "Binomial": [(*pair, p) for pair in TRIALS for p in CHANCES],
    "BetaBinomial": [(*pair, p, s) for pair in TRIALS for p in CHANCES for s in (1e-3, 2, 1e12)],
}


@pytest.mark.parametrize("law", GRIDS)
def test_counts_against_sixty_digits(law):
    grid = np.array(list(GRIDS[law]), float)
    known = [float(EXACTLY[law](*map(Decimal, row))) for row in grid.tolist()]
    np.testing.assert_allclose(density(law, *grid.T), known, rtol=1e-11, atol=1e-10)


def test_against_scipy():
    k, x = np.arange(200.0), np.geomspace(1e-6, 1e6, 60)
    sigma = math.sqrt(math.log1p(0.25))
    pairs = [
        (density("Poisson", k, 3.5), stats.poisson.logpmf(k, 3.5)),
        (density("NegativeBinomial", k, 6, 2), stats.nbinom.logpmf(k, 2, 0.25)),
        (density("NegativeBinomial", k, 3.5, np.inf), stats.poisson.logpmf(k, 3.5)),
        (density("Binomial", k, 150, 0.2), stats.binom.logpmf(k, 150, 0.2)),
        (density("BetaBinomial", k, 150, 0.2, 5), stats.betabinom.logpmf(k, 150, 1, 4)),
        (density("BetaBinomial", k, 150, 0.2, np.inf), stats.binom.logpmf(k, 150, 0.2)),
        (density("Normal", x, -2, 0.01), stats.norm.logpdf(x, -2, 0.01)),
        (density("LogNormal", x, 4, 2), stats.lognorm.logpdf(x, sigma, 0, 4 / math.sqrt(1.25))),
    ]
    for ours, known in pairs:
        np.testing.assert_allclose(ours, known, rtol=1e-12, atol=1e-11)
    assert density("Normal", 1, 1, 0.01) == pytest.approx(3.68623, abs=1e-5)


def rounded_normal(k, mean, sd):
    """By Gauss's rule where the tails would cancel, and by their logarithms elsewhere."""
    z, h = abs(k - mean) / sd, 0.5 / sd
    if k == 0:
        return special.log_ndtr((0.5 - mean) / sd)
    if h * (z + 1) < 1:
        nodes, weights = np.polynomial.legendre.leggauss(20)
        return special.logsumexp(stats.norm.logpdf(z + h * nodes), b=weights * h)
    near, far = special.log_ndtr([h - z, -h - z])
    return near + np.log(-np.expm1(far - near))


def test_the_rounded_normal_far_into_its_tails():
    means, sds = [-40, 0, 0.5, 1.2, 300, 1e9 + 3e4], [1e-3, 0.3, 1, 9.9, 10.1, 40, 3e4, 1e9]
    grid = np.array(list(itertools.product(COUNTS, means, sds)))
    known = [rounded_normal(*row) for row in grid]
    np.testing.assert_allclose(density("RoundedNormal", *grid.T), known, rtol=1e-12, atol=1e-11)
    assert np.exp(density("RoundedNormal", np.arange(400), 3, 20)).sum() == pytest.approx(1, 1e-12)


@pytest.mark.parametrize(
    "law, arguments, only",
    [
        ("Poisson", [0], 0),
        ("NegativeBinomial", [0, 3], 0),
        ("Binomial", [0, 0.4], 0),
        ("Binomial", [3, 0], 0),
        ("Binomial", [0.1 * 30, 1], 3),
        ("BetaBinomial", [0, 0.4, 2], 0),
        ("BetaBinomial", [3, 0, 2], 0),
        ("BetaBinomial", [3, 1, 2], 3),
        ("RoundedNormal", [0, 0], 0),
        ("RoundedNormal", [-7, 0], 0),
        ("RoundedNormal", [2.6, 0], 3),
        ("LogNormal", [0, 1], 0),
        ("Exact", [2], 2),
    ],
)
def test_what_is_certain(law, arguments, only):
    k = np.arange(-1, 6)
    np.testing.assert_allclose(
        density(law, k, *arguments), np.where(k == only, 0, -np.inf), 0, 1e-13
    )
    assert (drawn(law, arguments, 20) == only).all()


GOOD = {
    "Poisson": [4],
    "NegativeBinomial": [4, 0.7],
    "Binomial": [12, 0.7],
    "BetaBinomial": [12, 0.3, 2],
    "RoundedNormal": [2, 3],
    "Normal": [2, 3],
    "LogNormal": [2, 3],
    "Exact": [2],
}
BAD = {
    "Poisson": [[-1e-9, np.inf]],
    "NegativeBinomial": [[-1, np.inf], [0, -1]],
    "Binomial": [[-1, 2.5, np.inf], [-0.1, 1.1]],
    "BetaBinomial": [[-1, 2.5], [-0.1, 1.1], [0, -1]],
    "RoundedNormal": [[np.inf], [-1, np.inf]],
    "Normal": [[-np.inf], [-1]],
    "LogNormal": [[-1], [-1]],
    "Exact": [[np.inf]],
}


def drawn(law, arguments, n):
    given = np.broadcast_to(np.pad(arguments, (0, 3 - len(arguments)))[:, None], (n, 1, 3, 1))
    return draw(np.array([LAWS.index(law)]), given, stream_starts(5, 0, n)).ravel()


@pytest.mark.parametrize("law", LAWS)
def test_a_bad_argument_is_nan_and_a_missing_datum_is_nothing(law):
    for k, values in enumerate(BAD[law]):
        for bad in (*values, np.nan):
            arguments = [*GOOD[law][:k], bad, *GOOD[law][k + 1 :]]
            assert np.isnan(density(law, [0, 2, 50], *arguments)).all(), arguments
            assert np.isnan(drawn(law, arguments, 3)).all(), arguments
            assert density(law, np.nan, *arguments) == 0


@pytest.mark.parametrize("law", LAWS)
def test_a_lane_does_not_depend_on_its_neighbours(law):
    arguments = np.multiply.outer(GOOD[law], np.ones(67))
    arguments[0] += np.arange(67)
    for last in (arguments[-1].copy(), arguments[-1] * np.linspace(0.5, 1, 67)):
        arguments[-1] = last
        alone = [density(law, 3, *each) for each in arguments.T]
        np.testing.assert_array_equal(density(law, 3, *arguments), alone)


@pytest.mark.parametrize(
    "law, arguments, known",
    [
        ("Poisson", [4], stats.poisson(4).pmf),
        ("NegativeBinomial", [4, 0.7], stats.nbinom(0.7, 0.7 / 4.7).pmf),
        ("NegativeBinomial", [40, np.inf], stats.poisson(40).pmf),
        ("Binomial", [12, 0.7], stats.binom(12, 0.7).pmf),
        ("BetaBinomial", [12, 0.3, 2], stats.betabinom(12, 0.6, 1.4).pmf),
        ("BetaBinomial", [12, 0.3, 1e-4], stats.betabinom(12, 3e-5, 7e-5).pmf),
        ("RoundedNormal", [2, 3], lambda k: np.diff(stats.norm(2, 3).cdf(k + 0.5), prepend=0)),
    ],
)
def test_counts_are_drawn_from_their_law(law, arguments, known):
    assert_law(drawn(law, arguments, 50_000), known(np.arange(200)))


def test_measurements_and_large_counts_are_drawn_from_their_law():
    log_normal = stats.lognorm(math.sqrt(math.log(3.25)), 0, 2 / math.sqrt(3.25))
    for law, known in (("Normal", stats.norm(2, 3)), ("LogNormal", log_normal)):
        assert stats.kstest(drawn(law, [2, 3], 50_000), known.cdf).pvalue > ALARM
    large = drawn("NegativeBinomial", [1e9, 1e9], 20_000)
    assert_mean(large, 1e9)
    assert_mean((large - 1e9) ** 2, 2e9)

"""The count samplers against SciPy, ten million draws at a time."""

import numpy as np
import pytest
from sampling_error import ALARM, assert_law
from scipy import special, stats

from stochcomp.native.jit import kernel
from stochcomp.sampling.batches import binomial_counts, poisson_counts
from stochcomp.sampling.counts import binomial, hypergeometric, poisson
from stochcomp.sampling.streams import LANES, stream_starts, uniform

DRAWS = 10**7
POISSON, BINOMIAL, HYPERGEOMETRIC = range(3)


@kernel
def draw_singly(streams, family, a, b, c, out):
    for i in range(out.size):
        if family == POISSON:
            out[i] = poisson(streams, 0, a)
        elif family == BINOMIAL:
            out[i] = binomial(streams, 0, a, b)
        else:
            out[i] = hypergeometric(streams, 0, a, b, c)


@kernel
def draw_in_batches(u, family, a, b, out, width):
    for start in range(0, u.size, width):
        size = min(width, u.size - start)
        if family == POISSON:
            poisson_counts(u[start:], a, out[start:], size)
        else:
            binomial_counts(u[start:], a, b, out[start:], size)


@kernel
def fill_uniform(streams, out):
    for i in range(out.size):
        out[i] = uniform(streams, 0)


def fresh_streams():
    return stream_starts(1, 0, LANES).T.flatten()


def singly(family, size, a, b=0, c=0):
    out = np.empty(size)
    draw_singly(fresh_streams(), family, float(a), float(b), float(c), out)
    return out


def batched(family, u, a, b=0, width=LANES):
    out = np.empty_like(u)
    draw_in_batches(u, family, np.full(LANES, float(a)), np.full(LANES, float(b)), out, width)
    return out


@pytest.fixture(scope="module")
def u():
    out = np.empty(DRAWS)
    fill_uniform(fresh_streams(), out)
    return out


def law_of(family, arguments):
    return (stats.poisson, stats.binom)[family](*arguments)


# The methods switch at means of 8 and 200, and at p = 1/2.
LAWS = [(POISSON, (mean,)) for mean in (1e-5, 0.7, 7.999, 8, 199.9, 200.1, 1e6)] + [
    (BINOMIAL, arguments)
    for arguments in [
        (1, 0.3),
        (15, 0.5),
        (16, 0.5),
        (17, 0.5001),
        (799, 0.01),
        (801, 0.99),
        (10**6, 0.3),
        (10**12, 3e-12),
        (10**12, 9e-12),
    ]
]


@pytest.mark.parametrize("family, arguments", LAWS, ids=str)
def test_every_draw_is_scipys_quantile(u, family, arguments):
    counts = batched(family, u, *arguments)
    least = counts.min()
    cumulative = law_of(family, arguments).cdf(np.arange(least - 1, counts.max() + 1))
    index = (counts - least).astype(int)
    assert (counts == np.floor(counts)).all()
    assert (cumulative[index] < u).all() and (u <= cumulative[index + 1]).all()
    assert (singly(family, 200_000, *arguments) == counts[:200_000]).all()
    assert (batched(family, u[:20_000], *arguments, width=3) == counts[:20_000]).all()


@pytest.mark.parametrize("family, arguments", [law for law in LAWS if law[1] != (1e6,)], ids=str)
def test_far_tails(family, arguments):
    law, tail = law_of(family, arguments), np.geomspace(1.1e-11, 1.1e-3, 500)
    low, high = batched(family, tail, *arguments), batched(family, 1 - tail, *arguments)
    assert (law.cdf(low - 1) < tail).all() and (tail <= law.cdf(low)).all()
    assert (law.sf(high) <= tail).all() and (tail < law.sf(high - 1)).all()
    lowest, highest = batched(family, np.array([2.0**-53, 1 - 2.0**-53]), *arguments)
    assert 0 <= lowest <= low.min() and high.max() <= highest <= law.support()[1]


@pytest.mark.parametrize(
    "family, arguments",
    [
        (POISSON, (5e9,)),
        (POISSON, (1e12,)),
        (BINOMIAL, (8 * 10**9, 0.4)),
        (BINOMIAL, (10**12, 0.9)),
    ],
    ids=str,
)
def test_many_billions(u, family, arguments):
    law, counts = law_of(family, arguments), batched(family, u, *arguments)
    # Each count is pinned, by the shares of all the draws that fall at or below it.
    for k in np.floor(law.mean() + law.std() * np.linspace(-4, 4, 17)):
        assert (counts <= k).sum() == (u <= law.cdf(k)).sum()
    some, theirs = counts[:300], u[:300]
    assert (law.cdf(some - 1) < theirs).all() and (theirs <= law.cdf(some)).all()


@pytest.mark.parametrize(
    "good, bad, draws", [(5, 3, 6), (40, 60, 19), (40, 60, 20), (300, 100, 250), (10**6, 30, 10**4)]
)
def test_hypergeometric(good, bad, draws):
    sample = singly(HYPERGEOMETRIC, DRAWS // 10, good, bad, draws)
    assert_law(sample, stats.hypergeom.pmf(np.arange(draws + 1), good + bad, good, draws))


def test_hypergeometric_of_many_billions():
    """At this size the law is normal to one part in 100,000, far inside the sampling error."""
    good, bad, draws = 4e10, 6e10, 3e10
    sd = np.sqrt(draws * 0.4 * 0.6 * 0.7)
    sample = singly(HYPERGEOMETRIC, 300_000, good, bad, draws)
    assert stats.kstest(special.ndtr((sample - 0.4 * draws) / sd), "uniform").pvalue > ALARM


def test_degenerate_laws():
    u = np.linspace(0.01, 0.99, 10)
    for mean in (0, -1, np.nan):
        assert not batched(POISSON, u, mean).any() and not singly(POISSON, 10, mean).any()
    for n, p, count in [(0, 0.5, 0), (9, 0, 0), (9, 1, 9), (9, np.nan, 0), (9, 1e-320, 0)]:
        assert (batched(BINOMIAL, u, n, p) == count).all()
        assert (singly(BINOMIAL, 10, n, p) == count).all()
    for herd, count in [((0, 5, 3), 0), ((5, 0, 3), 3), ((2, 3, 9), 2), ((2, 3, 0), 0)]:
        assert (singly(HYPERGEOMETRIC, 10, *herd) == count).all()


@kernel
def in_batches(u, n, p, out, is_poisson):
    for row in range(len(u)):
        if is_poisson:
            poisson_counts(u[row], n[row], out[row], LANES)
        else:
            binomial_counts(u[row], n[row], p[row], out[row], LANES)


@pytest.mark.parametrize("is_poisson", [False, True])
def test_draws_beside_an_edge(is_poisson):
    """Where single precision cannot tell, it must not guess."""
    rng, shape = np.random.default_rng(1), (1000, LANES)
    n, p = np.floor(10 ** rng.uniform(0, 7, shape)), 0.999 * 10 ** -rng.exponential(1.5, shape)
    law = stats.poisson(n * p) if is_poisson else stats.binom(n.astype(int), p)
    gap = 10 ** rng.uniform(-9, -4, shape) * rng.choice([-1, 1], shape)
    u = np.clip(law.cdf(law.rvs(shape, rng)) + gap, 1e-9, 1 - 1e-9)
    in_batches(u, n * p if is_poisson else n, p, counts := np.empty(shape), is_poisson)
    assert (law.cdf(counts - 1) < u).all() and (u <= law.cdf(counts)).all()

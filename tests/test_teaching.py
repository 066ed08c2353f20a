"""The dice and the Galton-Watson process, against their closed forms."""

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from sampling_error import assert_chance, assert_law, assert_mean
from scipy import stats

import stochcomp as sc

SIDES = [6, 10, 20, 100]


@pytest.fixture(scope="module")
def rolls():
    return sc.poisson.dice(SIDES, 3, 40_000, seed=1)


@pytest.mark.parametrize("sides", SIDES)
def test_dice_follow_the_geometric_and_binomial_laws(rolls, sides):
    die, n = rolls.sel(sides=sides), 3 * sides
    assert_law(die.total_reds, stats.binom.pmf(range(n + 1), n, 1 / sides))
    misses = (die.first_red_time * sides).round().fillna(n)
    assert_law(misses, [*stats.geom.pmf(range(1, n + 1), 1 / sides), (1 - 1 / sides) ** n])
    assert (die.first_red_time.isnull() == (die.total_reds == 0)).all()
    np.testing.assert_allclose(die.survival, 1 - (die.first_red_time <= die.time).mean("run"))


def test_a_die_is_the_same_alone_and_among_others(rolls):
    alone = sc.poisson.dice(6, 3, 40_000, seed=1)
    assert alone.time.values.tolist() == [k / 6 for k in range(18)]
    xr.testing.assert_identical(alone, rolls.sel(sides=6, time=alone.time.values))
    assert rolls.sizes["time"] == 300 + 12


@pytest.mark.parametrize(("sides", "duration", "n"), [(100, 0.07, 7), (6, 0.25, 2), (1, 3, 3)])
def test_rolls_stop_before_the_end(sides, duration, n):
    assert sc.poisson.dice(sides, duration, 1).sizes["time"] == n


def test_a_fresh_seed_is_recorded():
    first = sc.poisson.dice(6, 3, 50)
    xr.testing.assert_identical(first, sc.poisson.dice(6, 3, 50, first.seed))


def test_the_distance_falls_as_one_over_the_sides():
    distance = sc.poisson.distance_to_limit([1, 100, 1000], 1)
    assert distance.reds[0] == pytest.approx(1 - 1 / np.e)
    for each in distance.values():
        assert each[1] / each[2] == pytest.approx(10, rel=0.01)


def test_a_die_has_one_colour_in_every_figure(rolls):
    figures = (sc.poisson.plot_survival, sc.poisson.plot_first_red, sc.poisson.plot_counts)
    colours = [
        [tuple(line.get_color()) for line in draw(rolls, Figure().subplots()).lines[:4]]
        for draw in figures
    ]
    assert colours[0] == colours[1] == colours[2] and len(set(colours[0])) == 4


def test_the_path_of_births_and_deaths():
    rng = np.random.default_rng(1)
    paths = [
        sc.galton_watson_path(0.5, lambda rng: 2 * (rng.random() < 0.6), 10, rng)
        for _ in range(5000)
    ]
    assert all(times[0] == 0 and times[-1] <= 10 and sizes[0] == 1 for times, sizes in paths)
    last = np.array([sizes[-1] for _, sizes in paths])
    assert_chance(last == 0, 0.558351)
    assert_mean(last, np.e)


@pytest.mark.parametrize("law", [stats.poisson(1.5), stats.geom(0.4, -1), stats.nbinom(0.5, 0.25)])
def test_an_offspring_law_is_cut_where_its_tail_is_negligible(law):
    last = len(sc.models.galton_watson(1, law).transitions) - 1
    assert law.sf(last) < 1e-12 <= law.sf(last - 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sc.poisson.dice(0, 3, 10), "sides is 0"),
        (lambda: sc.poisson.dice([6, 6], 3, 10), "different"),
        (lambda: sc.poisson.dice(6, np.nan, 10), "duration is nan"),
        (lambda: sc.poisson.dice(10**6, 3, 10**6), "too many"),
        (lambda: sc.galton_watson_path(-1, lambda rng: 0, 1), "rate is -1"),
        (lambda: sc.galton_watson_path(1, [0.5, 0.5], 1), "function"),
        (lambda: sc.galton_watson_path(1, lambda rng: 1.5, 99, 1), "offspring is 1.5"),
        (lambda: sc.galton_watson_path(1, lambda rng: 2, 99, 1, max_events=50), "50 events"),
        (lambda: sc.models.galton_watson(1, [0.5, 0.6]), "sum to 1.1"),
        (lambda: sc.models.galton_watson(1, {-1: 0.5, 2: 0.5}), "offspring is -1"),
        (lambda: sc.models.galton_watson(1, stats.zipf(2)), "Cut it"),
        (lambda: sc.models.galton_watson(1, stats.gamma(2)), "discrete"),
        (lambda: sc.models.galton_watson(1, stats.poisson), "discrete"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(sc.ModelError, match=message):
        call()

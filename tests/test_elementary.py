"""The compiled exp, log, powers and waves, against arithmetic with more digits."""

import ctypes
import decimal
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import stochcomp as sc
from stochcomp.model.notation.expressions import Apply, Name
from stochcomp.native.machine import ROW, Formula, machine_code

RNG, N = np.random.default_rng(1), 1500
TINY, HUGE = 5e-324, np.finfo(float).max
ODD_ONES = [0, TINY, 1e-310, 2.0**-1022, 1e-300, 0.5, 1, 1.5, 2, 3, 709.7, 710, 745, 746, 1e15]
ODD_ONES = np.array([*ODD_ONES, 2.0**53 - 1, 2.0**53, 1e300, HUGE, np.inf, np.nan])
ODD_ONES = np.concatenate([ODD_ONES, -ODD_ONES])


def spread(low, high):
    return 10 ** RNG.uniform(low, high, N)


def either_sign(*samples):
    return np.concatenate(samples) * RNG.choice([-1, 1], N * len(samples))


ANGLES = either_sign(spread(-20, 15), spread(-1, 2), np.round(spread(0, 9)) * np.pi / 2)
ARGUMENTS = {
    "exp": either_sign(spread(-20, 1), RNG.uniform(0, 709, N)),
    "log": np.concatenate([spread(-323, 308), spread(-1, 1), 1 + either_sign(spread(-16, -1))]),
    "tanh": either_sign(spread(-20, 2), spread(-1, 0.5)),
    "sin": ANGLES,
    "cos": ANGLES,
}
MOST_ULPS = {"exp": 1, "log": 1, "tanh": 3, "sin": 2, "cos": 2}


def compiled(operation, *arguments, width=16):
    """The operation as a model's rates compute it."""
    arguments = np.broadcast_arrays(*arguments)
    names = tuple(Name(str(k)) for k in range(len(arguments)))
    formula = Formula(Apply(operation, names), ("slot",) * len(names))
    address, _ = machine_code((formula,), (0,), width)
    evaluate = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)(address)
    size, lanes = arguments[0].size, ROW if width > 1 else 1
    n_rows = -(-size // lanes)
    values = np.zeros((1 + len(names), n_rows * lanes))
    values[1:, :size] = [each.ravel() for each in arguments]
    slots = np.arange(len(values) * n_rows).reshape(-1, n_rows).T
    tape = np.ascontiguousarray(np.column_stack([np.zeros(n_rows), slots]), np.uint32)
    plan = np.arange(n_rows, dtype=np.uint32) * tape.shape[1]
    evaluate(values.ctypes.data, 0, tape.ctypes.data, plan.ctypes.data, n_rows, lanes)
    return values[0, :size].reshape(arguments[0].shape)


def sine(x):
    x %= 2 * Decimal("3.14159265358979323846264338327950288419716939937510582097494459")
    return sum((-1) ** (j // 2) * x**j / math.factorial(j) for j in range(1, 81, 2))


EXACT = {
    "exp": Decimal.exp,
    "log": Decimal.ln,
    "tanh": lambda x: 1 - 2 / ((2 * x).exp() + 1),
    "sin": sine,
    "cos": lambda x: 1 - 2 * sine(x / 2) ** 2,
}


def ulps(function, ours, *arguments):
    with decimal.localcontext(prec=60):
        exact = [function(*(+Decimal(x) for x in each)) for each in zip(*arguments, strict=True)]
        errors = [(Decimal(x) - y) / Decimal(math.ulp(y)) for x, y in zip(ours, exact, strict=True)]
    return abs(np.array(errors, float))


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_function_is_right_to_its_stated_last_places(name):
    x = ARGUMENTS[name]
    assert ulps(EXACT[name], compiled(name, x), x).max() < MOST_ULPS[name]


def test_a_power_is_right_to_its_stated_last_places():
    x = np.concatenate([spread(-320, 308), spread(0, 9), spread(-0.2, 0.2), 1 - spread(-15, -2)])
    y = np.concatenate([spread(-3, -0.1), either_sign(spread(-2, 1), spread(0, 3)), spread(0, 4)])
    errors = ulps(pow, compiled("**", x, y), x, y)
    assert (errors < 1 + abs(y) / 50).all() and errors[-N:].max() < 1


def test_a_power_that_a_float_can_hold_is_exact():
    whole = [(x, y) for x in range(-999, 1000) for y in range(54) if abs(x**y) <= 2**53]
    cases = [(x, y, x**y) for x, y in whole]
    cases += [(x / 8, y, Fraction(x, 8) ** y) for x, y in whole]
    cases += [(x**root, 1 / root, x) for x in range(3000) for root in (2, 4)]
    cases += [(x * x, 1.5, x**3) for x in range(3000)]
    cases += [(2, y, Fraction(2) ** y) for y in range(-1074, 1024)]
    cases += [(x, 1, x) for x in [*either_sign(spread(-323, 308), spread(-1, 1)), TINY, HUGE]]
    x, y, expected = np.array(cases, float).T
    np.testing.assert_array_equal(compiled("**", x, y), expected)


@pytest.mark.parametrize("name", [*ARGUMENTS, "**"])
def test_zeros_infinities_and_nan_are_as_in_numpy_at_every_width(name):
    arguments = np.meshgrid(ODD_ONES, ODD_ONES) if name == "**" else [ODD_ONES]
    with np.errstate(all="ignore"):
        expected = getattr(np, "power" if name == "**" else name)(*arguments)
    if name in ("sin", "cos"):
        expected[abs(ODD_ONES) >= 2**50] = np.nan
    for width in (1, 8, 16, 32):
        ours = compiled(name, *arguments, width=width)
        np.testing.assert_allclose(ours, expected, rtol=1e-15, atol=TINY)
        plain = np.isin(abs(expected), [0, 1])
        np.testing.assert_array_equal(ours[plain], expected[plain])


@pytest.mark.parametrize("name", [*ARGUMENTS, "**"])
def test_every_width_gives_the_same_bits(name):
    powers = [spread(-19, 19), either_sign(spread(-2, 1.25))]  # on both sides of the short cut
    arguments = powers if name == "**" else [ARGUMENTS[name]]
    results = [compiled(name, *arguments, width=width).tobytes() for width in (1, 8, 16, 32)]
    assert len(set(results)) == 1


@pytest.mark.parametrize("solver", ["gillespie", "tau", "binomial"])
def test_a_run_with_such_rates_does_not_depend_on_its_neighbours(solver):
    rate = "beta * S * I ** 0.97 * exp(-I / 500) * (1 + tanh(log(R + 1)) * sin(I) / 2) / N"
    model = sc.models.sir(S=300, I=2).extend(transitions={"infection": f"S -> I @ {rate}"})
    options = {"solver": solver, "seed": 1}
    runs = sc.ensemble(model, 60, 70, **options).counts
    assert (runs.sel(time=60, state="I") == 0).any()  # so that not every lane takes the short cut
    for run in (0, 33, 69):
        np.testing.assert_array_equal(sc.simulate(model, 60, run=run, **options).counts, runs[run])


def test_a_rate_sees_exact_powers():
    rate = "(floor(X ** 3) == 1000) * ((2 - X) ** k == -512) * (2 ** X == 1024) * (Z ** Z == 1)"
    model = sc.Model({"X": 10, "Y": 0, "Z": 0}, {"k": 3}, [f"-> Y @ {rate}"])
    assert sc.simulate(model, 5, solver="ode").counts.sel(state="Y")[-1] == pytest.approx(5)

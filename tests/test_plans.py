"""What a filter or a fit asks of a program, with no call around it to check the values."""

import ctypes
import math

import numpy as np
import pytest

import stochcomp as sc
from stochcomp.compiler.binding import program_of
from stochcomp.compiler.program import CallNeeds, SolverNeeds
from stochcomp.engine.state import State
from stochcomp.engine.system import System, values_patch
from stochcomp.native.machine import ROW
from stochcomp.sampling.streams import stream_starts


def test_fixed_values_are_computed_across_lanes():
    params = {"k": 2, "m": sc.steps({0: 3, 1: 5})}
    model = sc.Model({"I": 1}, params, ["I -> after Weibull(mean=m, shape=k)"])
    program = program_of(model, SolverNeeds(stages=False), CallNeeds())
    tape, inputs, shapes = program.tables.tape, program.layout.inputs, np.linspace(1, 4, ROW)
    values = np.repeat(tape.start[:, None], ROW, axis=1)
    values[inputs["k"]], values[inputs["m"]] = shapes, 1 + np.arange(ROW) % 2
    arrays = values, tape.shared, tape.entries, tape.fixed_plan
    evaluate = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)(program.code_for_all_formulas)
    evaluate(*(array.ctypes.data for array in arrays), tape.fixed_plan.size, ROW)
    mean, spread, _ = values[program.tables.stays.slots[:, 0]]
    assert mean.tolist() == [3, 5] * (ROW // 2)
    expected = [math.gamma(1 + 2 / k) / math.gamma(1 + 1 / k) ** 2 - 1 for k in shapes]
    np.testing.assert_allclose(spread, expected, rtol=1e-12)


def system_with(counts):
    model = sc.Model({"X": "n"}, {"n": 1}, ["-> X @ 50"])
    program = program_of(model, SolverNeeds(), CallNeeds())
    own = values_patch(program, {"n": np.array([counts], float)})
    state = State(0.0, 0.0, stream_starts(1, 0, len(counts)), by_run=own)
    return System(sc.solvers.gillespie(), program, state)


@pytest.mark.parametrize("count", [-1, 0.5, np.nan, np.inf, 1e17])
def test_the_tape_refuses_what_is_no_count(count):
    with pytest.raises(sc.ModelError, match="initial count.*in run 1"):
        system_with([3, count]).advance([0, 1])


def test_a_copied_run_does_not_begin_again():
    system = system_with([0.07 * 100, -1e-8])
    first = system.advance([0, 1]).counts[:, :, 0].copy()
    system.reorder(np.array([1, 1]))
    assert first[:, 0].tolist() == [7, 0] and first[1, 1] > 0
    assert (system.advance([1, 2]).counts[:, 0, 0] == first[1, 1]).all()

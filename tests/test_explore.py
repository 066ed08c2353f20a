"""`explore` and `sliders`, driven from Python."""

import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from numba.core import event
from scipy import stats

import stochcomp as sc


def title(panel):
    return panel.figure.axes[0].get_title()


@pytest.fixture(scope="module")
def panel():
    return sc.explore(sc.models.sir(), n_runs=50)


def test_sliders_redraw_the_runs_the_ode_and_the_theory_without_compiling(panel):
    with event.install_recorder("numba:compile") as compiled:
        for name, value in {"beta": 0.2, "gamma": 0.05, "S": 1998, "I": 3, "end time": 200}.items():
            panel.controls[name].value = value
    assert not compiled.buffer
    assert title(panel).endswith(f"in theory {(1 / 4) ** 3:.1%}")
    ode = sc.simulate(
        sc.models.sir(beta=0.2, gamma=0.05, S=1998, I=3), np.linspace(0, 200, 161), solver="ode"
    )
    np.testing.assert_allclose(
        panel.figure.axes[0].lines[-1].get_ydata(), ode.counts.sel(state="I")
    )


def test_a_solver_can_be_chosen_and_notes_are_shown(panel):
    before = bytes(panel.picture.value)
    panel.controls["run with"].value = "binomial"
    assert bytes(panel.picture.value) != before
    panel.controls["run with"].value = "gillespie"
    assert bytes(panel.picture.value) == before
    panel.controls["end time"].value = panel.controls["end time"].min
    assert "undecided" in panel.text.value


@pytest.mark.parametrize("name", ["seir", "birth_death", "cholera"])
def test_ready_models_need_no_options(name):
    model = getattr(sc.models, name)()
    assert title(sc.explore(model, n_runs=10)).endswith(f"{sc.theory.p_extinct(model):.1%}")


def test_where_the_theory_does_not_apply_it_says_so():
    imports = sc.models.sir().extend(transitions={"import": "-> I @ 0.1"})
    panel = sc.explore(imports, 50, 10, controls={"beta": (0.1, 0.5, 0.1)})
    assert "theory" not in title(panel) and "No theoretical chance" in panel.text.value
    assert list(panel.controls) == ["beta", "end time", "run with"]


def test_a_refused_setting_is_explained_as_text():
    def draw(figure, n=1):
        if n == 0:
            raise sc.ModelError("<b>n</b> is 0")

    panel = sc.sliders(draw, n=(0, 2))
    panel.controls["n"].value = 0
    assert panel.text.value == "&lt;b&gt;n&lt;/b&gt; is 0"
    panel.controls["n"].value = 2
    assert panel.text.value == ""


def test_a_notebook_that_is_run_by_a_program_holds_a_still():
    source = "import stochcomp as sc\nsc.sliders(lambda figure, n: None, n=(0, 2))"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    (output,) = NotebookClient(notebook).execute().cells[0].outputs
    assert set(output.data) == {"image/png", "text/plain"}


def test_importing_the_package_does_not_import_the_drawing_libraries():
    check = "import sys, stochcomp; sys.exit(bool({'matplotlib', 'ipywidgets'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sc.explore("sir"), "Give a Model"),
        (lambda: sc.explore(sc.models.sir(), controls=["betta"]), "Did you mean 'beta'"),
        (lambda: sc.explore(sc.models.sir(), states="E"), "unknown state"),
        (lambda: sc.explore(sc.models.sir(), -1), "times is -1"),
        (lambda: sc.sliders(lambda figure, n: None, m=(0, 1)), "function of a figure"),
        (lambda: sc.sliders(lambda figure, n: None, n=None), "n is None"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(sc.ModelError, match=message):
        call()


def test_no_note_asks_for_the_solver_that_is_drawn():
    model = sc.models.sir(S=60)
    with pytest.warns(sc.ValidityWarning) as alone:
        sc.simulate(model, 100, solver="ode")
    assert sum("solver='gillespie'" in str(each.message) for each in alone) == 2
    assert not [note for note in sc.explore(model, n_runs=20).notes if "solver=" in note]


def test_the_major_that_a_note_suggests_is_taken():
    def notes(**options):
        return sc.explore(sc.models.sir(S=10**5), 20, 100, **options).text.value

    assert "smaller major=" in notes() and "undecided" not in notes(major=0.5)


def test_the_ode_alone_can_be_explored():
    assert title(sc.explore(sc.models.sir(), 100, 1, solver="ode")) == ""


ARRIVALS = sc.Model({"X": 0}, {"rate": 2}, {"arrival": "-> X @ rate"})
WEEKS = pd.date_range("2031-03-02", periods=3, freq="7D")


def measure(panel):
    return float(title(panel).partition(";")[0].split()[-1])


@pytest.mark.parametrize(
    ("columns", "options", "misses"),
    [
        ({"day": [1, 2, 3], "X": [5, None, 2]}, {}, [3, 4]),
        ({"day": [0, 2, 1], "count": [1, 4, 4]}, {"t0": 0}, [1, 0, 2]),
        ({"date": WEEKS, "arrival": [10, 14, 17]}, {}, [4, 0, 3]),
        ({"date": WEEKS, "arrival": [10, 14, 17]}, {"t0": "2031-01-01"}, [4, 0, 3]),
        ({"date": WEEKS, "X": [10, 28, 45]}, {"label": "start"}, [4, 0, 3]),
        ({"day": [1, 2], "X": [2, 5], "arrival": [0, 2]}, {}, [0, 1, 2, 0]),
    ],
)
def test_data_are_scored_by_their_distance_from_the_ode(columns, options, misses):
    panel = sc.explore(ARRIVALS, n_runs=20, data=pd.DataFrame(columns), **options)
    assert measure(panel) == pytest.approx(np.sqrt(np.mean(np.square(misses))), abs=1e-3)
    assert panel.figure.axes[0].dataLim.y1 < 70  # no burn-in is piled into a week
    assert "end time" not in panel.controls and not panel.notes


def test_observations_are_drawn_and_scored_by_their_likelihood():
    model = ARRIVALS.extend(observations={"cases": "Binomial(flow(arrival), 0.5)"})
    cases = [6, 9, 5]
    panel = sc.explore(model, n_runs=4000, data=pd.DataFrame({"date": WEEKS, "cases": cases}))
    assert cases in [list(line.get_ydata()) for line in panel.figure.axes[0].lines]
    first = measure(panel)
    panel.controls["rate"].value = 3
    for rate, found in ((2, first), (3, measure(panel))):
        # A thinned Poisson count is Poisson. The rows' weights are independent of each other.
        exact = stats.poisson.pmf(cases, 3.5 * rate)
        n = np.arange(100)[:, None]
        squares = (stats.poisson.pmf(n, 7 * rate) * stats.binom.pmf(cases, n, 0.5) ** 2).sum(0)
        error = np.sqrt((squares / exact**2 - 1).sum() / 4000)
        assert abs(found - np.log(exact).sum()) < 4 * error + 0.05  # the title has one decimal
    assert title(panel).endswith(f"highest so far {first}")


def test_a_population_that_explodes_is_stopped_and_not_scored():
    model = sc.models.birth_death(birth=3, death=1).extend(observations={"seen": "Poisson(X)"})
    panel = sc.explore(model, n_runs=20, data=pd.DataFrame({"day": [10, 20], "seen": [3, 40]}))
    assert title(panel) == "no measure of fit" and "X &gt;= 4000" in panel.text.value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": 10}, "Leave out times"),
        ({"t0": 2}, "after the data's first row"),
        ({"label": "middle"}, "unknown label"),
        ({"data": None, "t0": 0}, "Give data="),
        ({"states": None}, "give states="),
    ],
)
def test_unclear_data_are_refused(options, message):
    data = pd.DataFrame({"day": [1, 2], "ill": [1, 3]})
    with pytest.raises(sc.ModelError, match=message):
        sc.explore(sc.models.seir(), **{"data": data, "states": "I"} | options)

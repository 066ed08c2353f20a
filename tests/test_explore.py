"""`explore` and `sliders`, driven from Python."""

import subprocess
import sys

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from numba.core import event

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

"""What the site is made from. `built_site.py` tests the site itself."""

import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from website import ROOT, lessons, navigation, notebooks
from website.executing import execute, with_outputs
from website.pages import as_page

LESSONS = navigation.read_contents()["Course"]


def test_the_contents_list_every_page_once():
    contents = navigation.read_contents().values()
    listed = [page for entries in contents for page in navigation.pages_in(entries)]
    documents = [f"docs/{path.name}" for path in ROOT.glob("docs/*.md")]
    assert sorted(listed) == sorted([*notebooks(), *documents, navigation.CONTENTS_PAGE])


@pytest.mark.parametrize("path", LESSONS)
def test_each_exercise_has_a_solution_that_jupyterlab_opens_closed(path):
    cells = nbformat.read(ROOT / path, as_version=4).cells
    solutions = [cell for cell in cells if cell.source == lessons.SOLUTION]
    assert len(solutions) == sum("### Exercise " in cell.source for cell in cells) > 0
    assert all(cell.metadata.get(lessons.CLOSED) for cell in solutions)


@pytest.mark.parametrize("path", LESSONS)
def test_a_lesson_has_no_markup_that_only_quarto_reads(path):
    text = "\n".join(cell.source for cell in nbformat.read(ROOT / path, as_version=4).cells)
    assert not re.search(r"#\||\{#|@eq-|:::", text)
    # Quarto numbers the equations from 1, whatever their tags say.
    numbers = re.findall(r"\{#eq-(\d+)\}", lessons.with_numbered_equations(text))
    assert numbers == [str(n + 1) for n in range(text.count(r"\tag"))]


def test_a_solution_ends_at_the_next_heading():
    texts = ["### Exercise 1", lessons.SOLUTION, "Because.", "### Exercise 2"]
    cells = [new_markdown_cell(text) for text in texts]
    cells.insert(2, new_code_cell("# A comment is no heading.\nanswer = 42"))
    editions = lessons.editions(new_notebook(cells=cells))
    assert editions["with-solutions"].cells == cells
    kept = [cell.source for cell in editions["without-solutions"].cells]
    assert kept == ["### Exercise 1", "", "### Exercise 2"]


def write_notebook(path, *sources):
    nbformat.write(new_notebook(cells=[new_code_cell(source) for source in sources]), path)
    return path


def test_a_page_shows_what_jupyter_would_but_no_file_path_or_widget(tmp_path):
    path = write_notebook(
        tmp_path / "shows.ipynb",
        "import warnings, ipywidgets, pandas, matplotlib.pyplot as plt, stochcomp as sc",
        "print('before'); display(1); print('after'); 2",
        "plt.plot([0, 1]);",
        "warnings.warn('in doubt', sc.ValidityWarning); warnings.warn('for the builder')",
        "ipywidgets.IntSlider()",
        r"pandas.DataFrame({'notes': ['one\ntwo']})",
    )
    failing = write_notebook(tmp_path / "failing.ipynb", "1 / 0")
    assert execute([path, failing], tmp_path) == [failing]
    page = as_page(with_outputs(path, tmp_path), "nbs/shows.ipynb", "sidebar")
    ordered, (figure,), (note,), widget, (table,) = (cell.outputs for cell in page.cells[2:])
    texts = [output.get("text") or output.data["text/plain"] for output in ordered]
    assert texts == ["before\n", "1", "after\n", "2"]
    assert figure.data["image/png"].startswith("iVBOR")  # the signature of a PNG, in base 64
    assert (note.text, widget) == ("Note: in doubt\n", [])
    assert "one<br>two" in table.data["text/markdown"]

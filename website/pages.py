"""A notebook that has been run, made into what Quarto should show of it."""

import re

from nbformat import NotebookNode

from website.executing import code_cells
from website.lessons import (
    download_links,
    folded,
    prose,
    replace_solutions,
    with_numbered_equations,
)

WIDGET = "application/vnd.jupyter.widget-view+json"


def drop_widgets(notebook: NotebookNode) -> None:
    """A widget needs a kernel, and a script from the network. Only its picture is kept, if any."""
    notebook.metadata.pop("widgets", None)
    for cell in code_cells(notebook):
        for output in list(cell.outputs):
            if output.get("data", {}).pop(WIDGET, None) and "image/png" not in output.data:
                cell.outputs.remove(output)


def embed_html(notebook: NotebookNode) -> None:
    """Pass HTML outputs as Markdown: for HTML, Quarto has the page fetch jQuery and RequireJS."""
    for cell in code_cells(notebook):
        for data in (output.get("data", {}) for output in cell.outputs):
            if html := data.pop("text/html", None):
                if 'class="dataframe"' in html:  # pandas escapes a line break in a cell
                    html = html.replace("\\n", "<br>")
                data.setdefault("text/markdown", f"````{{=html}}\n{html}\n````")


def mark_exports(notebook: NotebookNode) -> None:
    """Say which module a notebook is, and set its definitions apart from its checks."""
    for index, cell in enumerate(notebook.cells):
        if module := re.fullmatch(r"#\| default_exp: (\S+)\s*", cell.source):
            text = f"The cells with a blue edge are the module `stochcomp.{module[1]}`."
            notebook.cells[index] = prose(f"[{text}]{{.module}}")
        elif cell.source.startswith("#| export: true"):
            cell.source = f"#| classes: exported\n{cell.source}"


def as_page(notebook: NotebookNode, path: str, sidebar: str) -> NotebookNode:
    """Change the notebook at `path` into its page, in place."""
    drop_widgets(notebook)
    embed_html(notebook)
    mark_exports(notebook)
    if path.startswith("nbs/course/"):
        title, _, opening = notebook.cells[0].source.partition("\n")
        notebook.cells[0].source = f"{title}\n\n{download_links(path.split('/')[-1])}\n\n{opening}"
        notebook.cells = replace_solutions(notebook.cells, folded)
        for cell in notebook.cells:
            cell.source = with_numbered_equations(cell.source)
    settings = NotebookNode(cell_type="raw", metadata={}, source=f"---\nsidebar: {sidebar}\n---")
    notebook.cells.insert(0, settings)
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
    return notebook

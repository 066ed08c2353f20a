"""A lesson's solutions: folded on the site, and kept or left out in its downloads.

A solution starts with a cell that is just `#### Solution`, and runs to the next cell that starts
with a heading of the same level or higher. That is the stretch that JupyterLab closes.
"""

import re
from collections.abc import Callable

from nbformat import NotebookNode

SOLUTION = "#### Solution"
CLOSED = "jp-MarkdownHeadingCollapsed"
EDITIONS = {"with-solutions": "with solutions", "without-solutions": "without solutions"}

Cells = list[NotebookNode]


def prose(text: str) -> NotebookNode:
    return NotebookNode(cell_type="markdown", metadata={}, source=text)


def starts_section(cell: NotebookNode) -> bool:
    return cell.cell_type == "markdown" and bool(re.match(r"#{1,4} ", cell.source))


def replace_solutions(cells: Cells, replacement: Callable[[Cells], Cells]) -> Cells:
    """Give each solution, heading included, to `replacement`, and put the result in its place."""
    sections: list[Cells] = []
    for cell in cells:
        if starts_section(cell) or not sections:
            sections.append([])
        sections[-1].append(cell)
    return [
        cell
        for section in sections
        for cell in (replacement(section) if section[0].source.strip() == SOLUTION else section)
    ]


def folded(solution: Cells) -> Cells:
    opening = "::: {.folded}\n```{=html}\n<details><summary>Solution</summary>\n```"
    return [prose(opening), *solution[1:], prose("```{=html}\n</details>\n```\n:::")]


def blank(solution: Cells) -> Cells:
    """An empty cell for the student's own answer."""
    empty = {"source": "", "outputs": [], "metadata": {}, "execution_count": None}
    return [NotebookNode(cell_type="code", id=solution[0].id, **empty)]


def editions(lesson: NotebookNode) -> dict[str, NotebookNode]:
    """The notebooks to download, by their folder."""
    for_students = NotebookNode(lesson, cells=replace_solutions(lesson.cells, blank))
    return dict(zip(EDITIONS, (lesson, for_students), strict=True))


def with_numbered_equations(text: str) -> str:
    """A lesson numbers an equation as JupyterLab does, with a tag. Quarto needs a label."""
    return re.sub(r" \\tag\{(\d+)\}\$\$", r"$$ {#eq-\1}", text)


def download_links(name: str) -> str:
    links = (
        f'[{words}](../../downloads/{folder}/{name}){{download="{name}"}}'
        for folder, words in EDITIONS.items()
    )
    return f"Download this lesson as a notebook, {' or '.join(links)}."

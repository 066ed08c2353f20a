"""The menu, the sidebars and the list of all source notebooks, from `contents.yml`.

Quarto writes a whole sidebar into every page, at a cost for each entry. So each chapter of the
source has a sidebar of its own, in which the other chapters are one link each.
"""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from website import ROOT

CONTENTS_PAGE = "docs/contents.md"
SOURCE = "How it works"

# A page, or one heading with the entries under it.
Entry = str | dict[str, list["Entry"]]


def read_contents() -> dict[str, list[Entry]]:
    contents = yaml.safe_load((ROOT / "website/contents.yml").read_text("utf-8"))
    lessons = sorted(ROOT.glob(contents["Course"]))
    return contents | {"Course": [path.relative_to(ROOT).as_posix() for path in lessons]}


def pages_in(entries: list[Entry]) -> Iterator[str]:
    for entry in entries:
        yield from [entry] if isinstance(entry, str) else pages_in(*entry.values())


def in_full(entry: Entry) -> Any:
    if isinstance(entry, str):
        return entry
    ((heading, entries),) = entry.items()
    return {"section": heading, "contents": [in_full(inner) for inner in entries]}


def as_link(entry: Entry) -> Any:
    if isinstance(entry, str):
        return entry
    return {"text": next(iter(entry)), "href": next(pages_in([entry]))}


def sidebars(contents: dict[str, list[Entry]]) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """Each sidebar, with the pages that show it."""
    for part, entries in contents.items():
        chapters = [entry for entry in entries if isinstance(entry, dict) and part == SOURCE]
        unfolded = [entry for entry in entries if entry not in chapters]
        for opened in (unfolded, *([chapter] for chapter in chapters)):
            pages = list(pages_in(opened))
            items = [in_full(entry) if entry in opened else as_link(entry) for entry in entries]
            name = pages[0].partition(".")[0].replace("/", "-")
            yield {"id": name, "title": part, "collapse-level": 1, "contents": items}, pages


def navbar(contents: dict[str, list[Entry]]) -> dict[str, Any]:
    return {"left": [as_link({part: entries}) for part, entries in contents.items()]}


def title_of(notebook: str) -> str:
    cells = json.loads((ROOT / notebook).read_bytes())["cells"]
    return cells[0]["source"][0].removeprefix("# ").strip()


def outline(entries: list[Entry], level: int = 2) -> Iterator[str]:
    for entry in entries:
        if isinstance(entry, dict):
            yield f"\n{'#' * level} {next(iter(entry))}\n"
            yield from outline(*entry.values(), level + 1)
        elif entry.endswith(".ipynb"):
            yield f"1. [{title_of(entry)}](../{entry})"


def contents_page(contents: dict[str, list[Entry]]) -> str:
    title = "---\ntitle: Every notebook, in reading order\n---\n"
    return "\n".join([title, *outline(contents[SOURCE]), ""])


def unlisted(pages: list[str]) -> list[str]:
    listed = {page for entries in read_contents().values() for page in pages_in(entries)}
    return [page for page in pages if page not in listed]

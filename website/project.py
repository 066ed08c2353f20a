"""The Quarto project that is rendered: a copy, so that the committed files stay as they are."""

from collections.abc import Iterator
from pathlib import Path

import nbformat
import yaml

from website import ROOT, navigation, notebooks
from website.executing import with_outputs
from website.lessons import editions
from website.pages import as_page, drop_widgets
from website.reference import reference_contents, reference_pages

COPIED = ("docs/**/*.*", "website/theme.scss", "website/scrolling.lua", "website/static/*")


def downloads() -> Iterator[tuple[str, str]]:
    for path in ROOT.glob("nbs/course/*.ipynb"):
        lesson = nbformat.read(path, as_version=4)
        drop_widgets(lesson)
        for folder, edition in editions(lesson).items():
            yield f"downloads/{folder}/{path.name}", nbformat.writes(edition)


def generated(store: Path) -> Iterator[tuple[str, str]]:
    """The path and text of each file that is not a plain copy."""
    config = yaml.safe_load((ROOT / "_quarto.yml").read_text("utf-8"))
    contents = navigation.read_contents() | {"Reference": reference_contents()}
    sidebars = list(navigation.sidebars(contents))
    config["website"]["navbar"] = navigation.navbar(contents)
    config["website"]["sidebar"] = [sidebar for sidebar, _ in sidebars]
    yield "_quarto.yml", yaml.safe_dump(config, sort_keys=False)
    yield navigation.CONTENTS_PAGE, navigation.contents_page(contents)
    yield from reference_pages().items()
    yield from downloads()
    sidebar_of = {page: sidebar["id"] for sidebar, pages in sidebars for page in pages}
    for path in notebooks():
        page = as_page(with_outputs(ROOT / path, store), path, sidebar_of[path])
        yield path, nbformat.v4.writes(page)


def write_project(project: Path, store: Path) -> list[str]:
    """Write the files that differ, so that their dates say what to render. Return all the pages."""
    copies = (path for pattern in COPIED for path in ROOT.glob(pattern))
    files = {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in copies}
    files |= {name: text.encode() for name, text in generated(store)}
    for name, content in files.items():
        path = project / name
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    sources = (name for name in files if name.startswith(("nbs/", "docs/")))
    return [name for name in sources if name.endswith((".ipynb", ".md", ".qmd"))]

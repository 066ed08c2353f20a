"""A page for each public name, which quartodoc writes from its docstring."""

import inspect
import operator
import re
import textwrap
from itertools import groupby
from typing import Any

import griffe
import yaml
from quartodoc import MdRenderer

import stochcomp as sc
from website import ROOT
from website.navigation import Entry

SECTIONS = yaml.safe_load((ROOT / "website/reference.yml").read_text("utf-8"))


def docstring(name: str) -> str:
    return inspect.cleandoc(operator.attrgetter(name)(sc).__doc__)


def signature(name: str) -> str:
    """The call as a user types it, with the values of its defaults."""
    call = operator.attrgetter(name)(sc)
    if inspect.isclass(call) and issubclass(call, Exception):
        return f"sc.{name}"
    parameters = inspect.signature(call).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    arguments = str(inspect.Signature(bare))
    if len(name + arguments) > 60:
        arguments = (
            "(\n    " + re.sub(r", (?=\*|/|\w+(=|,|$))", ",\n    ", arguments[1:-1]) + ",\n)"
        )
    return f"sc.{name}{arguments}"


class Renderer(MdRenderer):
    """Writes parameters as a list, which fits a narrow screen and keeps their paragraphs."""

    style = "stochcomp"

    def _render_table(self, rows: list[Any], headers: Any, style: Any) -> str:
        entries = []
        # `a, b : type` comes as two rows, and is shown as one.
        for (kind, description), alike in groupby(rows, lambda r: (r.annotation, r.description)):
            names = ", ".join(row.name for row in alike if row.name)
            kind = self.types.get(names, kind)
            term = [names and f"`{names}`", kind and f"[{kind}]{{.type}}"]
            body = textwrap.indent(description or "&nbsp;", "    ").lstrip()
            entries.append(f"{' '.join(filter(None, term))}\n\n:   {body}")
        return "\n\n".join(entries)

    def page(self, name: str) -> str:
        text = docstring(name)
        # As written: the parser reads a type as Python, and so takes the quotes off its choices.
        self.types = dict(re.findall(r"^(\S.*?) : (.*)", text, re.MULTILINE))
        body = self.render(
            griffe.Docstring(text, parser="numpy", parser_options={"warnings": False})
        )
        settings = f"---\ntitle: sc.{name}\ntoc: false\nfrom: markdown-smart\n---"
        return f"{settings}\n\n```python\n{signature(name)}\n```\n\n{body}\n"


def index_page() -> str:
    parts = ["---\ntitle: Reference\n---", "Every public name. Here `sc` is `stochcomp`."]
    for heading, names in SECTIONS.items():
        parts.append(f"## {heading}")
        for name in names:
            summary = docstring(name).partition("\n\n")[0]
            parts.append(f"[`sc.{name}`]({name}.qmd)\n:   {summary}")
    return "\n\n".join(parts) + "\n"


def path_of(name: str) -> str:
    return f"docs/reference/{name}.qmd"


def reference_pages() -> dict[str, str]:
    """The text of each page, by its path."""
    renderer = Renderer(header_level=2)
    pages = {path_of(name): renderer.page(name) for names in SECTIONS.values() for name in names}
    return pages | {path_of("index"): index_page()}


def reference_contents() -> list[Entry]:
    sections = ({heading: [*map(path_of, names)]} for heading, names in SECTIONS.items())
    return [path_of("index"), *sections]

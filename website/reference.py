"""A page for each public name, which quartodoc writes from its docstring."""

import inspect
import operator
import re
import textwrap
from itertools import groupby
from typing import Any

from quartodoc import Builder, MdRenderer, blueprint, collect, layout

import stochcomp as sc
from website.navigation import Entry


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

    def page(self, page: layout.Page) -> str:
        documented = page.contents[0].obj
        # As written: the parser reads a type as Python, and so takes the quotes off its choices.
        self.types = dict(re.findall(r"^(\S.*?) : (.*)", documented.docstring.value, re.MULTILINE))
        with self._increment_header():
            body = self.render(documented)
        settings = f"---\ntitle: sc.{page.path}\ntoc: false\nfrom: markdown-smart\n---"
        return f"{settings}\n\n```python\n{signature(page.path)}\n```\n\n{body}\n"


def reference_pages(config: dict[str, Any]) -> dict[str, str]:
    """The text of each page, by its path, given the `quartodoc` section of `_quarto.yml`."""
    plan = blueprint(Builder(**config).layout, dynamic=config["dynamic"], parser="numpy")
    pages, _ = collect(plan, base_dir=config["dir"])
    renderer = Renderer()
    texts = {page.path: renderer.page(page) for page in pages}
    index = ["# Reference"]
    for section in plan.sections:
        index += [f"## {section.title}", section.desc or ""]
        for page in section.contents:
            summary = page.contents[0].obj.docstring.value.partition("\n\n")[0]
            index.append(f"[`sc.{page.path}`]({page.path}.qmd)\n:   {summary}")
    texts["index"] = "\n\n".join(index) + "\n"
    return {f"{config['dir']}/{name}.qmd": text for name, text in texts.items()}


def reference_contents(config: dict[str, Any]) -> list[Entry]:
    folder = config["dir"]
    sections: list[Entry] = [
        {section["title"]: [f"{folder}/{name}.qmd" for name in section["contents"]]}
        for section in config["sections"]
    ]
    return [f"{folder}/index.qmd", *sections]

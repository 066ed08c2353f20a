"""Every public call is documented in full and in the reference, and the examples are right."""

import doctest
import importlib
import inspect
import operator
from pathlib import Path

import griffe
import pytest
import yaml

import stochcomp as sc

ROOT = Path(__file__).parents[1]
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in ROOT.glob("stochcomp/**/*.py")
    if ">>> " in path.read_text("utf-8")
)


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples(name):
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted and not failed


def public_names():
    for name in set(sc.__all__) - {"__version__"}:
        value = getattr(sc, name)
        yield from [f"{name}.{n}" for n in value.__all__] if inspect.ismodule(value) else [name]
    for name in set(vars(sc.Model)) - {"key_for"}:  # which only the package's caches call
        if not name.startswith("_") and inspect.isfunction(getattr(sc.Model, name)):
            yield f"Model.{name}"


PUBLIC = sorted(public_names())


def test_the_reference_has_each_public_name_once():
    sections = yaml.safe_load((ROOT / "website/reference.yml").read_text("utf-8"))
    assert sorted(name for names in sections.values() for name in names) == PUBLIC


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_every_parameter_the_result_and_an_example(name):
    call = operator.attrgetter(name)(sc)
    parsed = griffe.Docstring(call.__doc__).parse("numpy", warnings=False)
    sections = {section.kind.value: section.value for section in parsed}
    assert parsed[0].kind.value == "text"
    assert ">>> " in str(sections.get("examples")), "there is no example"
    if not inspect.isclass(call):
        assert sections.get("returns"), "nothing says what it returns"
    elif issubclass(call, Exception):
        return
    described = [row.name.lstrip("*") for row in sections.get("parameters", []) if row.description]
    assert sorted(described) == sorted(set(inspect.signature(call).parameters) - {"self"})

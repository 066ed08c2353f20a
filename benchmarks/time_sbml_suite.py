"""The deterministic cases of the SBML Test Suite, under the ODE.

They are in `sbml-semantic.zip` or `semantic/`, in the folder that STOCHCOMP_SBML_CASES names.
"""

import collections
import contextlib
import os
import tempfile
import time
import warnings
import zipfile
from pathlib import Path

import libsbml
import numpy as np
import pandas as pd

import stochcomp as sc
from benchmarks.harness import Row, benchmark, duration

REASONS = {
    "`delay()`": "uses 'delay'",
    "fast reactions": "fast reaction",
    "flux balance": "flux balance",
    "random order": "random order",
    "a source that is not in the folder": "its source",
    "below 0": "negative=",
    "a value that cannot be recorded": "record",
}


@contextlib.contextmanager
def suite_cases():
    """The folder of each case, by its number."""
    root = Path(os.environ.get("STOCHCOMP_SBML_CASES", "absent"))
    with tempfile.TemporaryDirectory() as unpacked:
        if (root / "sbml-semantic.zip").exists():
            with zipfile.ZipFile(root / "sbml-semantic.zip") as archive:
                archive.extractall(unpacked)
        folders = [*Path(unpacked).glob("[0-9]*"), *root.glob("semantic/[0-9]*")]
        yield {int(folder.name): folder for folder in sorted(folders)}


def settings_of(case: Path) -> dict[str, str]:
    lines = (case / f"{case.name}-settings.txt").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def names_in(text: str) -> list[str]:
    return text.replace(",", " ").split()


def compartments_of(path: Path) -> dict[str, str]:
    document = libsbml.readSBMLFromFile(str(path))
    if document.getLevel() == 3 and document.getPlugin("comp"):
        options = libsbml.ConversionProperties()
        options.addOption("flatten comp", True)
        document.convert(options)
    return {each.getId(): each.getCompartment() for each in document.getModel().species}


def curves(path: Path, settings: dict[str, str]) -> np.ndarray:
    """The values that a case asks for, by time and variable."""
    model, names = sc.read_sbml(path), names_in(settings["variables"])
    if sc.Model.from_json(model.to_json()) != model:
        raise AssertionError(f"{path.name} does not survive JSON")
    dilute, places = names_in(settings["concentration"]), compartments_of(path)
    sizes = {name: places[name] for name in dilute if name in places}
    own = {name: f"{name}_" if name == "t" else name for name in (*names, *sizes.values())}
    record = ["counts", *(name for name in own.values() if name not in model.states)]
    start, steps = float(settings["start"]), int(settings["steps"])
    times = start + float(settings["duration"]) * np.arange(steps + 1) / steps
    with warnings.catch_warnings(action="ignore", category=sc.ValidityWarning):
        result = sc.simulate(model, np.unique(np.r_[0, times]), solver="ode", record=record)
    values = {
        name: (result[n] if n in record else result.counts.sel(state=n)).values[-len(times) :]
        for name, n in own.items()
    }
    return np.transpose([values[n] / values[sizes[n]] if n in sizes else values[n] for n in names])


def verdict(case: Path) -> tuple[str, str]:
    """'passed', 'refused' with the message, or 'wrong' with the first miss."""
    settings, path = settings_of(case), max(case.glob(f"{case.name}-sbml-l?v?.xml"))
    try:
        ours = curves(path, settings)
    except sc.ModelError as error:
        return "refused", str(error)
    truth = pd.read_csv(case / f"{case.name}-results.csv", skipinitialspace=True).to_numpy(float)
    tolerances = float(settings["relative"]), float(settings["absolute"])
    for row, k in np.argwhere(~np.isclose(ours, truth[:, 1:], *tolerances, equal_nan=True)):
        name = names_in(settings["variables"])[k]
        return "wrong", f"{name} at {truth[row, 0]} is {ours[row, k]}, not {truth[row, k + 1]}"
    return "passed", ""


@benchmark
def sbml_suite():
    title, began = "SBML Test Suite, deterministic cases", time.process_time()
    with suite_cases() as cases:
        verdicts = {number: verdict(case) for number, case in cases.items()}
    if not verdicts:
        yield Row(title, "not run: set STOCHCOMP_SBML_CASES to the folder that holds them")
        return
    counts = collections.Counter(kind for kind, _ in verdicts.values())
    measured = [f"{counts[kind]} {kind}" for kind in ("passed", "refused", "wrong")]
    measured += [f"case {n}: {why}" for n, (kind, why) in verdicts.items() if kind == "wrong"]
    is_met = 3 * counts["passed"] >= 2 * len(verdicts) and not counts["wrong"]
    measured.append(duration(time.process_time() - began))
    yield Row(title, "; ".join(measured), "two thirds pass, none wrong", is_met)
    reasons = collections.Counter(
        next((name for name, words in REASONS.items() if words in why), "other")
        for kind, why in verdicts.values()
        if kind == "refused"
    )
    yield Row("refused for", "; ".join(f"{name} {n}" for name, n in reasons.most_common()))

"""Runs the notebooks, each in a process of its own, and keeps their outputs."""

import configparser
import hashlib
import json
import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from website import ROOT

SETTINGS = configparser.ConfigParser()
SETTINGS.read(ROOT / "settings.ini")


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs_file(path: Path, store: Path) -> Path:
    """Named after the notebook's code, so that a change of prose needs no new run."""
    code = [cell["source"] for cell in json.loads(path.read_bytes())["cells"] if "outputs" in cell]
    return store / f"{path.stem}-{hashlib.sha256(repr(code).encode()).hexdigest()[:16]}.json"


def with_outputs(path: Path, store: Path) -> NotebookNode:
    """The notebook with the outputs of its run, or as it is if it has not been run."""
    notebook, recorded = nbformat.read(path, as_version=4), outputs_file(path, store)
    if recorded.exists():
        outputs = nbformat.from_dict(json.loads(recorded.read_bytes()))
        for cell, shown in zip(code_cells(notebook), outputs, strict=True):
            cell.outputs = shown
    return notebook


def execute(paths: list[Path], store: Path) -> list[Path]:
    """Run the notebooks whose outputs are not in the store, and return those that failed."""
    from website.recording import record

    store.mkdir(parents=True, exist_ok=True)
    # Where forking is safe, one process pays for the imports of all the notebooks.
    processes = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")

    limit = SETTINGS.getint("notebooks", "cell_time_limit")

    def fails(path: Path) -> bool:
        start = time.monotonic()
        recorded = outputs_file(path, store)
        process = processes.Process(target=record, args=(path, recorded, limit))
        process.start()
        process.join()
        # Not by its exit code: a thread that starts a process may read that first, and leave 255.
        outcome = "ran" if recorded.exists() else "FAILED"
        print(f"{outcome} {os.path.relpath(path)} in {time.monotonic() - start:.1f} s", flush=True)
        return not recorded.exists()

    waiting = [path for path in paths if not outputs_file(path, store).exists()]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = pool.map(fails, waiting)
        return [path for path, failed in zip(waiting, failures, strict=True) if failed]

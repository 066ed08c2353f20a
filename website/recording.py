"""Runs one notebook in IPython and records what its cells show, with no kernel to start."""

import faulthandler
import io
import json
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import matplotlib.pyplot  # noqa: F401
import nbformat
import numba
import scipy.integrate
import scipy.stats  # noqa: F401
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from jupyter_client.jsonutil import json_default
from traitlets.config import Config

import stochcomp as sc

numba.njit(lambda: 0)()  # numba's own imports, paid for once by the fork server

Output = dict[str, Any]
shown: list[Output] = []  # by the cell that is running


def show(data: dict[str, Any], metadata: dict[str, Any] | None) -> None:
    shown.append({"output_type": "display_data", "data": data, "metadata": metadata or {}})


class Printed(io.TextIOBase):
    def write(self, text: str) -> int:
        if not text:
            return 0
        if not shown or shown[-1]["output_type"] != "stream":
            shown.append({"output_type": "stream", "name": "stdout", "text": ""})
        shown[-1]["text"] += text
        return len(text)


class Displayed(DisplayPublisher):
    def publish(self, data: Any, metadata: Any = None, *_: Any, **__: Any) -> None:
        show(data, metadata)

    def clear_output(self, wait: bool = False) -> None:
        shown.clear()


class LastValue(DisplayHook):
    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        show(format_dict, md_dict)


class Shell(InteractiveShell):
    def enable_gui(self, gui: str | None = None) -> None:
        """Inline figures need no event loop."""


def show_warning(message: Warning, category: type, filename: str, lineno: int, *_: Any) -> None:
    """A note on a result is for the reader. Any other warning is for whoever builds the site."""
    if issubclass(category, sc.ValidityWarning):
        print(f"Note: {message}")
    else:
        print(f"{filename}:{lineno}: {category.__name__}: {message}", file=sys.stderr)


def record(notebook: Path, destination: Path, cell_time_limit: int) -> None:
    """Write the outputs of each code cell as JSON, or exit with 1. This takes over its process."""
    faulthandler.enable(sys.__stderr__)  # or a crash in compiled code would leave no word
    os.chdir(notebook.parent)  # as Jupyter does, so that a notebook finds data/
    sys.stdout, warnings.showwarning = Printed(), show_warning
    config = Config(HistoryManager={"enabled": False}, InteractiveShell={"colors": "nocolor"})
    shell = Shell.instance(config=config, display_pub_class=Displayed, displayhook_class=LastValue)
    shell.display_formatter.active_types = shell.display_formatter.format_types
    shell.enable_matplotlib("inline")
    outputs = []
    for cell in nbformat.read(notebook, as_version=4).cells:
        if cell.cell_type == "code":
            shown.clear()
            faulthandler.dump_traceback_later(cell_time_limit, exit=True, file=sys.__stderr__)
            # IPython looks in the history for the semicolon that hides a cell's last value.
            if not shell.run_cell(cell.source, store_history=True).success:
                print(*(out.get("text", "") for out in shown), file=sys.stderr, flush=True)
                os._exit(1)
            outputs.append(shown.copy())
    unfinished = destination.with_suffix(f".{os.getpid()}")
    unfinished.write_text(json.dumps(outputs, default=json_default), "utf-8")
    unfinished.replace(destination)
    os._exit(0)

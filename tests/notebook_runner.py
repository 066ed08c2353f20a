"""Runs a notebook's cells in IPython, with no kernel to start. `make docs` uses real kernels."""

import faulthandler
import os
import sys

import matplotlib
import matplotlib.pyplot as plt
import nbformat
import numba
import scipy.integrate
import scipy.stats  # noqa: F401
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import stochcomp  # noqa: F401

matplotlib.use("agg")
numba.njit(lambda: 0)()  # numba's own imports


def run_notebook(path, folder, cell_time_limit):
    os.chdir(path.parent)  # as Jupyter does, so that a notebook finds data/
    with open(folder / "output.txt", "w", encoding="utf-8", buffering=1) as sys.stdout:
        shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
        for cell in nbformat.read(path, as_version=4).cells:
            if cell.cell_type == "code":
                faulthandler.dump_traceback_later(cell_time_limit, exit=True, file=sys.stdout)
                if not shell.run_cell(cell.source).success:
                    os._exit(1)
                for number in plt.get_fignums():
                    plt.figure(number).draw_without_rendering()
                plt.close("all")
    os._exit(0)

"""Builds the site: runs the notebooks, prepares a Quarto project of them, and renders it."""

from pathlib import Path

ROOT = Path(__file__).parents[1]


def notebooks() -> list[str]:
    """Every notebook, by its path from the top of the repository."""
    paths = (path for path in ROOT.glob("nbs/**/*.ipynb") if ".ipynb_checkpoints" not in path.parts)
    return sorted(path.relative_to(ROOT).as_posix() for path in paths)

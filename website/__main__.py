"""Build the site in _site/. `make docs` runs this, and then checks the result."""

import argparse
import multiprocessing
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from website import ROOT, navigation, notebooks
from website.executing import execute

STORE, PROJECT, LOG = (ROOT / ".tools" / name for name in ("outputs", "site", "site.log"))
RENDERED, SITE = PROJECT / "_site", ROOT / "_site"
MOST_RENDERED_SINGLY = 50  # a page costs several times as much on its own as in a whole render


def is_stale(page: str) -> bool:
    html = (RENDERED / page).with_suffix(".html")
    sources = [PROJECT / page, PROJECT / "_quarto.yml", *PROJECT.glob("website/*.*")]
    return not html.exists() or any(html.stat().st_mtime < s.stat().st_mtime for s in sources)


def render(quarto: str, targets: list[Path]) -> list[str]:
    """Render with Quarto, and return its warnings."""
    warnings = []
    for target in targets:
        subprocess.run([*shlex.split(quarto), "render", target, "--log", LOG], check=True)
        warnings += [line for line in LOG.read_text("utf-8").splitlines() if "WARN" in line]
    return warnings


def publish() -> None:
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.copytree(RENDERED, SITE)
    for folder in ("website/static", "downloads"):
        shutil.copytree(PROJECT / folder, SITE / folder, dirs_exist_ok=True)


def build(quarto: str, again: bool, only: list[str]) -> None:
    # Each notebook's process imports this module, and has no use for quartodoc.
    from website.project import write_project

    if unlisted := navigation.unlisted(notebooks()):
        sys.exit(f"Add a line to website/contents.yml for each of: {', '.join(unlisted)}")
    if not again:
        for folder in (STORE, PROJECT):
            shutil.rmtree(folder, ignore_errors=True)
    chosen = [ROOT / path for path in notebooks() if path in only or not only]
    if failed := execute(chosen, STORE):
        names = ", ".join(os.path.relpath(path) for path in failed)
        sys.exit(f"These notebooks failed: {names}. Mend them, then run `make docs-again`.")
    pages = write_project(PROJECT, STORE)
    stale = [PROJECT / page for page in only or filter(is_stale, pages)]
    warnings = render(quarto, stale if len(stale) <= MOST_RENDERED_SINGLY else [PROJECT])
    publish()
    if warnings:
        sys.exit("\n".join(["Quarto warned:", *warnings]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m website", description=__doc__)
    parser.add_argument("only", nargs="*", help="the pages to build; all by default")
    parser.add_argument("--again", action="store_true", help="run and render only what changed")
    parser.add_argument("--quarto", default="quarto", help="the command that starts Quarto")

    if sys.platform == "linux":
        multiprocessing.set_forkserver_preload(["website.recording"])
    build(**vars(parser.parse_args()))

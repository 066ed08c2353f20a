"""Sliders and solutions in Chromium, under a real JupyterLab. `built_site.py` tests the site."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest

from website.lessons import CLOSED, SOLUTION

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
PATIENCE = 180  # seconds; the solvers may have to be compiled first
CELLS = [
    "import stochcomp as sc\nsc.explore(sc.models.sir())",
    "def draw(figure, sides=6):\n"
    "    sc.poisson.plot_survival(sc.poisson.dice(sides, 3, 1000, 1), figure.subplots())\n"
    "sc.sliders(draw, sides=[6, 20, 100])",
]


def wait_for_url(server, runtime):
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        for record in runtime.glob("jpserver-*.json"):
            if text := record.read_text():
                return json.loads(text)["url"]
        time.sleep(0.1)
    raise AssertionError("JupyterLab did not start")


@pytest.fixture
def notebook_url(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in CELLS])
    notebook.cells += [
        nbformat.v4.new_markdown_cell(SOLUTION, metadata={CLOSED: True}),
        nbformat.v4.new_code_cell("print('the answer is', 6 * 7)"),
        nbformat.v4.new_markdown_cell("## Next"),
    ]
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "python3"}
    nbformat.write(notebook, tmp_path / "sliders.ipynb")
    token = secrets.token_hex()
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(tmp_path / name) for name in folders}
    environment |= {"JUPYTER_TOKEN": token, "PYTHONPATH": str(Path(__file__).parents[1])}
    options = [
        *("--ip=127.0.0.1", "--port=0", "--no-browser", "--allow-root", "--expose-app-in-browser"),
        # Nothing is fetched from outside: no news, updates or extensions.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            url = wait_for_url(server, tmp_path / "JUPYTER_RUNTIME_DIR")
            yield f"{url}lab/tree/sliders.ipynb?token={token}"
        finally:
            server.terminate()


def picture_of(widget):
    return widget.locator("img").evaluate(
        """async image => {
            await image.decode();
            const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight);
            const context = canvas.getContext("2d");
            context.drawImage(image, 0, 0);
            const pixels = context.getImageData(0, 0, canvas.width, canvas.height).data;
            return pixels.reduce((hash, value) => (hash * 31 + value) | 0, 0);
        }"""
    )


def test_sliders_change_their_figures_and_a_solution_stays_closed(notebook_url):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1300, "height": 1500})
        page.set_default_timeout(1000 * PATIENCE)
        page.goto(notebook_url)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        expect(page.locator(".widget-vbox img")).to_have_count(len(CELLS))
        for widget in page.locator(".widget-vbox").all():
            before, source = picture_of(widget), widget.locator("img").get_attribute("src")
            widget.locator(".noUi-handle").first.drag_to(widget.locator(".widget-readout").first)
            expect(widget.locator("img")).not_to_have_attribute("src", source)
            assert picture_of(widget) != before
        # Running every cell has run the solution too, but shows neither its code nor its output.
        heading = page.locator(".jp-MarkdownCell", has_text="Solution")
        heading.scroll_into_view_if_needed()
        expect(page.locator(".jp-Cell:visible", has_text="the answer is")).to_have_count(0)
        heading.get_by_text("1 cell hidden").click()
        expect(page.get_by_text("the answer is 42")).to_be_visible()
        browser.close()

"""The site in _site/, read in Chromium on a phone's screen. `make docs` runs these tests."""

import functools
import http.server
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from website import ROOT, navigation, notebooks
from website.lessons import SOLUTION

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
QUIET = ["--disable-background-networking", "--disable-component-update"]
QUIET += ["--disable-sync", "--no-first-run"]
SITE = ROOT / "_site"
PAGES = sorted(
    path.relative_to(SITE).as_posix() for path in SITE.glob("*/**/*.html") if path.is_file()
)
LESSONS = [page for page in PAGES if page.startswith("nbs/course/")]
PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1400, "height": 900}

SURVEY = """async () => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    all("main details").forEach((fold) => fold.open = true);
    document.body.getBoundingClientRect();
    await document.fonts.ready;
    const width = document.documentElement.clientWidth;
    // The outermost elements that pass the edge, unless they are in a box that scrolls.
    const beyond = (element) =>
        element.getBoundingClientRect().right > width + 1 ? [element.outerHTML.slice(0, 120)]
        : /auto|scroll/.test(getComputedStyle(element).overflowX) ? []
        : [...element.children].flatMap(beyond);
    const tooWide = document.documentElement.scrollWidth > width ? ["the page"] : [];
    all("math annotation").forEach((source) => source.remove());  // TeX that is never shown
    const texts = (selector) => all(selector).map((element) => element.textContent);
    return {
        off_screen: [...tooWide, ...beyond(document.querySelector("main"))],
        anchors: all("[id]").map((element) => element.id),
        links: all("a[href], img[src]").map((element) => element.href || element.src)
            .filter((link) => typeof link == "string"),
        outputs: texts(".cell-output"),
        tables: texts(".cell-output table"),
        code: texts("pre.sourceCode"),
        prose: all("main :is(p, li, dd):not(.cell *)").map((element) => [...element.childNodes]
            .filter((node) => node.nodeType == Node.TEXT_NODE).map((node) => node.data).join("")),
        diagrams: all(".flow-diagram svg").map((svg) => {
            const frame = svg.getBoundingClientRect();
            const isCut = (box) => box.left < frame.left - 1 || box.right > frame.right + 1
                || box.top < frame.top - 1 || box.bottom > frame.bottom + 1;
            const labels = [...svg.querySelectorAll("text")];
            const cut = labels.filter((label) => isCut(label.getBoundingClientRect()));
            return frame.height && labels.length ? cut.map((l) => l.textContent).join() : "empty";
        }),
        raw_maths: texts("span.math:not(:has(math))"),
        has_maths: all("main math").length > 0,
        fonts: [...document.fonts].filter((f) => f.status == "loaded").map((f) => f.family),
    };
}"""


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address():
    assert PAGES, "there is no site: run `make docs`"
    handler = functools.partial(QuietHandler, directory=SITE)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@contextmanager
def offline_tab(address, viewport):
    no_network = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[no_network, *QUIET])
        yield browser.new_page(base_url=address, viewport=viewport)
        browser.close()


@pytest.fixture(scope="module")
def tab(address):
    with offline_tab(address, DESKTOP) as tab:
        yield tab


def survey(address, pages):
    found, failures = {}, []
    with offline_tab(address, PHONE) as tab:
        tab.on("request", lambda r: r.url.startswith((address, "data:")) or failures.append(r.url))
        tab.on("response", lambda r: r.status < 400 or failures.append(r.url))
        tab.on("pageerror", lambda error: failures.append(error.message))
        for page in pages:
            tab.goto(page)
            found[page] = tab.evaluate(SURVEY) | {"failures": failures.copy()}
            failures.clear()
    return found


@pytest.fixture(scope="module")
def surveys(address):
    """What one visit to each page finds."""
    with ThreadPoolExecutor(2) as pool:
        halves = pool.map(functools.partial(survey, address), [PAGES[::2], PAGES[1::2]])
        return dict(sorted(item for half in halves for item in half.items()))


def assert_none(surveys, key, is_wrong=bool):
    wrong = [
        f"{page}: {item!r:.300}"
        for page, found in surveys.items()
        for item in dict.fromkeys(found[key])
        if is_wrong(item)
    ]
    assert not wrong, "\n".join(wrong)


def test_nothing_runs_off_a_phones_screen(surveys):
    assert_none(surveys, "off_screen")


def test_every_page_loads_whole_with_no_network(surveys):
    assert_none(surveys, "failures")


def test_no_link_is_dead(surveys, address):
    @functools.cache
    def is_dead(link):
        if not link.startswith(address):
            return False
        path, anchor = unquote(urlsplit(link).path)[1:], unquote(urlsplit(link).fragment)
        if path in surveys:
            return anchor not in ["", *surveys[path]["anchors"]]
        # A link that Quarto could not turn into a page still points at its source.
        is_source = path.startswith(("nbs/", "docs/")) and path.endswith((".ipynb", "md"))
        return is_source or not (SITE / path).exists()

    assert_none(surveys, "links", is_dead)


def test_no_output_has_a_warning_a_file_path_or_a_progress_bar(surveys):
    paths = rf"{re.escape(str(ROOT))}|/tmp/|/home/|site-packages|\.py:\d"
    assert_none(surveys, "outputs", re.compile(rf"Warning: |{paths}|\d%\|").search)


def test_no_table_has_an_escaped_line_break(surveys):
    assert_none(surveys, "tables", lambda text: "\\n" in text)


def test_no_directive_is_shown(surveys):
    assert_none(surveys, "code", re.compile(r"^#\|", re.MULTILINE).search)


def test_no_markup_is_left_in_the_prose(surveys):
    assert_none(surveys, "prose", re.compile(r":::|@eq-|\{#|\]\(|`|\$|>>>|\|---").search)


def test_a_model_shows_its_flow_diagram_with_no_label_cut_off(surveys):
    assert surveys["nbs/index.html"]["diagrams"] and surveys["nbs/guide/ages.html"]["diagrams"]
    assert_none(surveys, "diagrams")


def test_maths_is_typeset_in_the_sites_own_font(surveys):
    assert_none(surveys, "raw_maths")
    with_maths = [found for found in surveys.values() if found["has_maths"]]
    assert with_maths and all("STIX Two Math" in str(found["fonts"]) for found in with_maths)


def test_every_notebook_has_a_page():
    assert not {path.replace(".ipynb", ".html") for path in notebooks()} - set(PAGES)


def test_the_home_page_says_what_this_is_and_how_to_install_it(tab):
    tab.goto("")
    for words in ("stochastic compartmental models", "pip install"):
        expect(tab.locator("main").get_by_text(words).first).to_be_in_viewport()


@pytest.mark.parametrize("page", LESSONS)
def test_a_solution_and_its_output_are_hidden_until_asked_for(tab, page):
    cells = nbformat.read(ROOT / page.replace(".html", ".ipynb"), as_version=4).cells
    tab.goto(page)
    folds, exercises = tab.locator(".folded summary"), tab.locator("#exercises")
    assert folds.count() == sum(cell.source == SOLUTION for cell in cells) > 0
    expect(exercises.locator(".cell-output:visible")).to_have_count(0)
    for fold in folds.all():
        fold.click()
    assert exercises.locator(".cell-output:visible").count() > 0


@pytest.mark.parametrize("page", LESSONS)
@pytest.mark.parametrize("edition", ["with solutions", "without solutions"])
def test_a_lesson_downloads(tab, page, edition):
    tab.goto(page)
    with tab.expect_download() as download:
        tab.get_by_role("link", name=edition).click()
    lesson = nbformat.read(download.value.path(), as_version=4)
    nbformat.validate(lesson)
    assert any(cell.source == SOLUTION for cell in lesson.cells) == (edition == "with solutions")


def search(tab, query):
    tab.goto("nbs/index.html")
    tab.locator("#quarto-search button").first.click()
    tab.locator(".aa-Input").fill(query)
    links = tab.locator(".aa-Item a.search-result-link")
    expect(links.first).to_be_visible()
    return [urlsplit(url).path for url in links.evaluate_all("all => all.map(a => a.href)")]


@pytest.mark.parametrize(
    "query, first",
    [
        ("ensemble", "/docs/reference/ensemble.html"),
        ("contact matrix", "/nbs/guide/"),
        ("matrix contact", "/nbs/guide/"),
        ("sum tree", "/nbs/methods/gillespie/sum_tree.html"),
    ],
)
def test_search_puts_the_reference_and_the_guides_before_the_source(tab, query, first):
    found = search(tab, query)
    is_source = [not re.match("/docs/(?!arch|cont)|/nbs/(index|glos|guide|cour)", p) for p in found]
    assert is_source == sorted(is_source)
    assert found[is_source.index(True) if "methods" in first else 0].startswith(first)


def test_a_chapters_sidebar_is_in_reading_order(tab, address):
    source = navigation.read_contents()[navigation.SOURCE]
    (methods,) = (entry for entry in source if "The methods" in entry)
    order = [address + page.replace(".ipynb", ".html") for page in navigation.pages_in([methods])]
    tab.goto("nbs/methods/gillespie/step.html")
    links = tab.locator("#quarto-sidebar a[href]").evaluate_all("all => all.map(a => a.href)")
    assert [link for link in links if link in order] == order

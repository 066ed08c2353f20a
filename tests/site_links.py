"""Fail if a page of the built site links to a file or an anchor that is not there."""

import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup

site = Path(sys.argv[1]).resolve()
pages = {
    path: BeautifulSoup(path.read_text("utf-8"), "html.parser") for path in site.rglob("*.html")
}
anchors = {path: {tag["id"] for tag in page.select("[id]")} | {""} for path, page in pages.items()}
dead = []
for path, page in pages.items():
    for tag in page.select("a[href], img[src]"):
        link = urlsplit(tag.get("href") or tag.get("src", ""))
        if link.scheme or link.netloc:
            continue
        target = (path.parent / unquote(link.path)).resolve() if link.path else path
        if not target.exists() or unquote(link.fragment) not in anchors.get(target, {""}):
            dead.append(f"{path.relative_to(site)}: {link.geturl()}")
print(*dead, f"{len(pages)} pages, {len(dead)} dead links", sep="\n")
sys.exit(bool(dead) or not pages)

"""The manual's pages, as their blocks, headings and links."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
OTHER_PAGES = ["CHANGELOG.md", "client/README.md", "client-js/README.md", "examples/company/README.md"]


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    # The paragraph that leads to it.
    lead: str


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text("utf-8"))


def blocks(page, *languages):
    found, lead = [], ""
    for token in tokens(page):
        if token.type == "fence" and (not languages or token.info in languages):
            found.append(Block(token.info, token.content, lead))
        lead = token.content if token.type == "inline" else "" if token.type == "fence" else lead
    return found


def anchors(page):
    pairs = zip(tokens(page), tokens(page)[1:], strict=False)
    titles = [title.content for opening, title in pairs if opening.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """To the project's own files: each as a path from its root, and an anchor."""
    for child in (child for token in tokens(page) for child in token.children or ()):
        target = child.attrs.get("href") or child.attrs.get("src")
        if target and not re.match(r"[a-z]+:", target):
            path, _, anchor = target.partition("#")
            yield (
                str((ROOT / page).parent.joinpath(path).resolve().relative_to(ROOT)) if path else page,
                anchor,
            )

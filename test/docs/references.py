"""Checks that what a page links to or names exists: pages, headings, files, options, functions and keys."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pages import DocsError, Page, read_page

LINK = re.compile(r"\]\(([^)\s]+)\)")
CODE = re.compile(r"`([^`]+)`")
NAME = re.compile(r"(?<![\w/.*>-])(?:--[a-z][a-z-]*|[A-Za-z][A-Za-z0-9]*(?:_[A-Za-z0-9]+)+)(?![\w*-]|\.\w)")
PATH = re.compile(r"(?<![\w/.$<:-])(?:[\w.-]+/)+[\w.-]*|(?<![\w/.-])\w+\.(?:h|hpp)\b")
SOURCES = {".c", ".h", ".hpp", ".java", ".py", ".sh", ".build", ""}


def anchors_of(page: Page) -> set[str]:
    """As GitHub derives them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", page.prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Project:
    def __init__(self, files: list[Path], root: Path) -> None:
        paths = {each for file in files for each in (file, *file.parents[:-1])}
        self._endings = {"/".join(path.parts[start:]) for path in paths for start in range(len(path.parts))}
        self._folders = {part for file in files for part in file.parts[:-1]}
        sources = (file for file in files if file.suffix in SOURCES and file.parts[:2] != ("test", "docs"))
        text = "\n".join((root / file).read_text(encoding="utf-8", errors="replace") for file in sources)
        self._words = {*re.findall(r"\w+", text), *re.findall(r"--[a-z][a-z-]*", text)}
        self._words |= {file.stem for file in files if file.suffix == ".ini"}  # A model goes by its file's name.

    def check(self, page: Page, root: Path) -> None:
        if faults := [*_broken_links(page, root), *self._unknown_names(page)]:
            raise DocsError("\n".join(f"{page.path}:{line}: {fault}" for line, fault in faults))

    def _unknown_names(self, page: Page) -> Iterator[tuple[int, str]]:
        """In the prose, and in the commands that are not run."""
        not_run = [
            (block.line, block.text) for block in page.blocks if block.language == "sh" and "skip" in block.marks
        ]
        for line, code in [*_numbered(CODE, page.prose), *not_run]:
            for name in set(NAME.findall(code)) - self._words - page.foreign:
                yield line, f"the sources have no '{name}'"
            for path in set(PATH.findall(code)) - page.foreign:
                is_ours = "/" not in path or path.partition("/")[0] in self._folders
                if is_ours and path.rstrip("/.") not in self._endings:
                    yield line, f"there is no {path}"


def _broken_links(page: Page, root: Path) -> Iterator[tuple[int, str]]:
    for line, link in _numbered(LINK, page.prose):
        if "://" in link:
            continue
        name, _, anchor = link.partition("#")
        target = Path(os.path.normpath(page.path.parent / name)) if name else page.path
        if not (root / target).exists():
            yield line, f"there is no {target}"
        elif anchor and anchor not in anchors_of(read_page(root, target)):
            yield line, f"{target} has no heading #{anchor}"


def _numbered(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, str]]:
    return ((text.count("\n", 0, found.start()) + 1, found[1]) for found in pattern.finditer(text))

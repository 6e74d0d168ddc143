"""Splits a page of the manual into its prose, its fenced blocks and its notes to the checker."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

FENCE = r"^(?P<indent> *)```(?P<info>[^\n]*)\n(?P<code>.*?)^ *```$"
COMMENT = r"<!--\s*(?:(?P<note>\w+):(?P<words>.*?)|.*?)-->"
PARTS = re.compile(f"{FENCE}|{COMMENT}", re.MULTILINE | re.DOTALL)


class DocsError(Exception):
    """The manual says something that is not so, or that cannot be checked."""


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    marks: dict[str, str]
    text: str


@dataclass(frozen=True)
class Page:
    path: Path  # From the root of the repository.
    prose: str  # Blocks and comments are blanked, so its lines keep their numbers.
    blocks: list[Block]  # With the commands of <!-- run: --> among them.
    after: Path | None  # The page whose files this one goes on with.
    foreign: set[str]  # Names that belong to other projects, or to the reader.


def read_page(root: Path, path: Path) -> Page:
    text = (root / path).read_text(encoding="utf-8")
    blocks, after, foreign = [], None, set[str]()
    for part in PARTS.finditer(text):
        line = text.count("\n", 0, part.start()) + 1
        if part["code"] is not None:
            language, *words = shlex.split(part["info"]) or [""]
            marks = {key: value for key, _, value in (word.partition("=") for word in words)}
            blocks.append(Block(line, language, marks, re.sub(f"(?m)^{part['indent']}", "", part["code"])))
        elif part["note"] == "run":
            blocks.append(Block(line, "sh", {"hidden": ""}, part["words"].strip()))
        elif part["note"] == "after":
            after = path.parent / part["words"].strip()
        elif part["note"] == "foreign":
            foreign.update(part["words"].split())
        elif part["note"]:
            raise DocsError(f"{path}:{line}: unknown note '{part['note']}'")
    prose = PARTS.sub(lambda part: "\n" * part[0].count("\n"), text)
    if "```" in prose:
        raise DocsError(f"{path}: a block is not closed")
    return Page(path, prose, blocks, after, foreign)

"""Follows a page's examples from top to bottom, as a reader would, in a copy of the repository."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pages import Block, DocsError, Page

MARKS = {"file", "skip", "torch", "output", "roughly", "hidden"}

PRELUDE = r"""
set -euo pipefail
cc() { command "${CC:-cc}" -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -Werror "$@"; }
# at_least KEY.KEY NUMBER: fails unless that value of the JSON object on the last line of standard input is so large.
at_least() {
  tail -n 1 | python3 -c 'import functools, json, sys
value = functools.reduce(dict.get, sys.argv[1].split("."), json.load(sys.stdin))
assert value >= float(sys.argv[2]), value' "$@"
}
source "$1"
trap 'declare -px >"$1"; printf "cd %q\n" "$PWD" >>"$1"' EXIT
"""

FIRST_STATE = r"""
export PATH=$PWD/build:$PATH LD_LIBRARY_PATH=$PWD/build PKG_CONFIG_PATH=$PWD/build/meson-uninstalled
export NNTC_ISA=avx2 # The least budget of a model depends on the width of the vectors.
"""

RUN_C = "cc -std=c11 example.c -o example $(pkg-config --cflags --libs nntrainer-c) -lm && ./example"


@dataclass
class Shell:
    """Its exported variables and its working directory last from one command to the next."""

    folder: Path
    torch: Path | None  # An interpreter that has PyTorch.
    printed: str = ""

    def run(self, commands: str) -> None:
        state = self.folder / ".shell"
        if not state.exists():
            state.write_text(FIRST_STATE)
        result = subprocess.run(
            ["bash", "-c", PRELUDE + commands, "bash", state],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=900,
            check=False,
        )
        self.printed = result.stdout
        if result.returncode:
            raise DocsError(f"exit status {result.returncode} from\n{commands}\n{self.printed}")

    def write(self, name: str, text: str) -> None:
        self.run(f"cat >{name} <<'END OF BLOCK'\n{text}END OF BLOCK")


def compare_output(expected: str, printed: str, roughly: bool) -> None:
    """The lines must stand together in what was printed. A line of dots stands for any others."""

    def plain(text: str) -> list[str]:
        text = re.sub(r"[-+]?\d[\d.,]*(e[-+]\d+)?|(?<= )\.(?=\s)", " 0 ", text) if roughly else text
        return [" ".join(line.split()) for line in text.splitlines() if line.strip()]

    pattern = "".join(r"(.*\n)*?" if line == "..." else re.escape(line) + "\n" for line in plain(expected))
    if not re.search(f"(?m)^{pattern}", "\n".join(plain(printed)) + "\n"):
        raise DocsError(f"the output is\n{printed}")


def apply_diff(folder: Path, diff: str) -> None:
    """Each change is `--- PATH` and then lines, whose old form stands exactly once in that file."""
    for change in re.split(r"(?m)^--- ", diff)[1:]:
        name, *lines = change.splitlines()
        old, new = ("".join(line[1:] + "\n" for line in lines if line[:1] != other) for other in "+-")
        text = (folder / name).read_text(encoding="utf-8")
        if text.count(old) != 1:
            raise DocsError(f"{name} does not have these lines exactly once:\n{old}")
        (folder / name).write_text(text.replace(old, new), encoding="utf-8")


def is_left_out(block: Block, shell: Shell) -> bool:
    if unknown := block.marks.keys() - MARKS:
        raise DocsError(f"unknown mark '{unknown.pop()}'")
    if block.marks.get("skip") == "":
        raise DocsError("skip needs a reason")
    return "skip" in block.marks or ("torch" in block.marks and not shell.torch)


def follow_block(block: Block, shell: Shell, later: list[Block]) -> None:
    if is_left_out(block, shell):
        if block.language == "sh":
            shell.run(f"bash -n <<'END OF BLOCK'\n{block.text}END OF BLOCK")
    elif name := block.marks.get("file"):
        if not any(Path(name).name in each.text for each in later if "skip" not in each.marks):
            raise DocsError(f"no later command uses {name}")
        shell.write(name, block.text)
    elif "output" in block.marks:
        compare_output(block.text, shell.printed, "roughly" in block.marks)
    elif block.language == "sh":
        python = f'python3() {{ "{shell.torch}" "$@"; }}\n' if "torch" in block.marks else ""
        shell.run(python + block.text)
    elif block.language == "c":
        shell.write("example.c", block.text)
        shell.run(RUN_C)
    elif block.language == "diff":
        apply_diff(shell.folder, block.text)
    else:
        raise DocsError('nothing checks this block: mark it with file=NAME, output or skip="REASON"')


@contextmanager
def faults_at(place: str) -> Iterator[None]:
    try:
        yield
    except (DocsError, OSError, subprocess.TimeoutExpired) as error:
        raise DocsError(f"{place}: {error}") from None


def follow_page(page: Page, shell: Shell) -> None:
    for index, block in enumerate(page.blocks):
        with faults_at(f"{page.path}:{block.line}"):
            follow_block(block, shell, page.blocks[index + 1 :])

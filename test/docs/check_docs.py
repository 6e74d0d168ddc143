"""Runs the examples of README.md and docs/, and checks their links and names. docs/extending.md lists the marks.

It reports as GoogleTest does, which .ci/run counts. scripts/check_docs.sh first installs and builds what it needs.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from examples import Shell, follow_page
from pages import DocsError, read_page
from references import Project

ROOT = Path(__file__).resolve().parents[2]

# A page for each kind of fault, and a part of the complaint that it must draw.
FAULTY_PAGES = {
    "```ini\n[Model]\n```": "nothing checks",
    "```ini file=a.ini\n[Model]\n```": "no later command",
    "```sh skip\nnntc\n```": "needs a reason",
    "```sh skipped=slow\nnntc\n```": "unknown mark",
    "```sh\nfalse | true\ntrue\n```": "exit status 1",
    "```sh\necho 12\n```\n```text output\n1\n```": "the output is",
    "```sh\necho 12 pears\n```\n```text output roughly\n1 apple\n```": "the output is",
    "```c\nint main(void) { int unused; }\n```": "unused",
    "```c\nint main(void) { return 3; }\n```": "exit status 3",
    "```diff\n--- page.md\n+new\n-two\n-lines\n```": "exactly once",
    "```sh\nnntc": "not closed",
    """<!-- run: echo '{"accuracy": 0.5}' | at_least accuracy 0.9 -->""": "exit status 1",
    "[a](absent.md)": "there is no absent.md",
    "# Here\n[a](#there)": "no heading",
    "`nntc_model_absent`": "have no 'nntc_model_absent'",
    "```sh skip=slow\nnntc train --absent\n```": "have no '--absent'",
    "`tensor/absent.c`": "there is no tensor/absent.c",
}


def repository_files() -> list[Path]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "-z"]
    names = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, encoding="utf-8").stdout
    return [Path(name) for name in names.split("\0") if (ROOT / name).is_file()]


class Reader:
    """Every page is followed at the same path, so that one can go on from what another has left behind."""

    def __init__(self, scratch: Path, files: list[Path], torch: Path | None) -> None:
        self._here, self._torch = scratch / "nntrainer-c", torch
        self._left_by: dict[Path | None, Path] = {None: scratch / "fresh"}
        for file in files:
            (scratch / "fresh" / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / file, scratch / "fresh" / file)
        (scratch / "fresh" / "build").symlink_to(ROOT / "build")

    def follow(self, path: Path) -> None:
        page = read_page(ROOT, path)
        if path in self._left_by or not page.blocks:
            return
        if page.after:
            self.follow(page.after)
        shutil.rmtree(self._here, ignore_errors=True)
        shutil.copytree(self._left_by[page.after], self._here, symlinks=True)
        follow_page(page, Shell(self._here, self._torch))
        self._left_by[path] = self._here.rename(self._here.with_name(path.stem + ".done"))


def check_references(project: Project, path: Path) -> None:
    project.check(read_page(ROOT, path), ROOT)


def check_nothing_is_left_out(pages: list[Path]) -> None:
    def help_of(*command: str) -> str:
        return subprocess.check_output([str(ROOT / "build/nntc"), *command, "--help"], encoding="utf-8")

    commands = re.findall(r"(?m)^  ([a-z]+) +[A-Z]", help_of())
    wanted = {
        "README.md": [str(page) for page in pages if page.parent.name == "docs"],
        "docs/command.md": [word for command in commands for word in re.findall(r"--[a-z-]+", help_of(command))],
        "docs/api.md": [header.name for header in (ROOT / "api/include/nntc").iterdir()],
    }
    for page, words in wanted.items():
        if missing := set(words) - set(re.findall(r"[\w/.-]+", (ROOT / page).read_text(encoding="utf-8"))):
            raise DocsError(f"{page} does not mention {', '.join(sorted(missing))}")


def check_faults_are_found(project: Project, folder: Path) -> None:
    folder.mkdir()
    (folder / "build").symlink_to(ROOT / "build")
    for text, complaint in FAULTY_PAGES.items():
        (folder / "page.md").write_text(text + "\n")
        try:
            page = read_page(folder, Path("page.md"))
            project.check(page, folder)
            follow_page(page, Shell(folder, None))
        except DocsError as error:
            if complaint in str(error):
                continue
        raise DocsError(f"this page did not draw the complaint '{complaint}':\n{text}")


def passes(name: str, case: Callable[[], None]) -> bool:
    start, verdict = time.monotonic(), "       OK "
    try:
        case()
    except DocsError as error:
        print(error)
        verdict = "  FAILED  "
    print(f"[{verdict}] docs: {name} ({1000 * (time.monotonic() - start):.0f} ms)", flush=True)
    return "OK" in verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, help="from the repository's root; by default, all")
    parser.add_argument("--torch", type=Path, metavar="PYTHON", help="has PyTorch, to run the blocks marked torch too")
    arguments = parser.parse_args()

    files = repository_files()
    manual = sorted(file for file in files if file.suffix == ".md" and file.parent.name in {"", "docs"})
    project = Project(files, ROOT)
    with tempfile.TemporaryDirectory() as scratch:
        reader = Reader(Path(scratch), files, arguments.torch and arguments.torch.absolute())
        cases: dict[str, Callable[[], None]] = {}
        for path in arguments.pages or manual:
            cases[f"the links and names of {path} exist"] = partial(check_references, project, path)
            if re.search("```|<!-- run:", (ROOT / path).read_text(encoding="utf-8")):
                cases[f"the examples of {path} work"] = partial(reader.follow, path)
        if not arguments.pages:
            cases["every page, option and header is mentioned"] = partial(check_nothing_is_left_out, manual)
            cases["faulty pages are caught"] = partial(check_faults_are_found, project, Path(scratch, "faulty"))
        return sum(not passes(name, case) for name, case in cases.items()) > 0


if __name__ == "__main__":
    sys.exit(main())

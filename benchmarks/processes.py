"""Runs a command and measures its peak memory."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

POLL_SECONDS = 0.02


class CommandError(Exception):
    """Holds what a failed command wrote to standard error."""


@dataclass(frozen=True)
class Finished:
    output: str
    peak_bytes: int  # 0 if the system does not tell.


def run(command: list[str | Path], environment: dict[str, str] | None = None) -> Finished:
    pipe, peak_bytes = subprocess.PIPE, 0
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=os.environ | (environment or {})) as child:
        while True:
            try:
                output, errors = child.communicate(timeout=POLL_SECONDS)
                break
            except subprocess.TimeoutExpired:
                peak_bytes = max(peak_bytes, _high_water_mark(child.pid))
    if child.returncode != 0:
        raise CommandError(errors.strip() or f"{command[0]} ended with status {child.returncode}")
    return Finished(output, peak_bytes)


class Worker:
    """A command that answers each line of its input with one line. Its errors go to standard error."""

    def __init__(self, command: list[str | Path], environment: dict[str, str]) -> None:
        pipe = subprocess.PIPE
        self._name = " ".join(map(str, command))
        self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | environment)

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self._child.communicate()

    def ask(self) -> Finished:
        assert self._child.stdin and self._child.stdout
        print(file=self._child.stdin, flush=True)
        if answer := self._child.stdout.readline():
            return Finished(answer, _high_water_mark(self._child.pid))
        raise CommandError(f"{self._name} ended with status {self._child.wait()}")


def _high_water_mark(pid: int) -> int:
    """Unlike ru_maxrss, which starts at the size of the forking parent, this starts afresh at exec."""
    try:
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    return 1024 * int(found[1]) if found else 0

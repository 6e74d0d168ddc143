"""Shows the progress of training on stderr: as a bar on a terminal, and otherwise as a line now and then."""

import shutil
import sys
import time

from nntc._training import Progress

_BAR_WIDTH = 16
_SECONDS_BETWEEN_BARS, _SECONDS_BETWEEN_LINES = 0.1, 3.0


class ProgressBar:
    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._shown_at = time.monotonic()
        self._line_is_open = False

    def show(self, report: Progress) -> None:
        now = time.monotonic()
        pause = _SECONDS_BETWEEN_BARS if self._on_terminal else _SECONDS_BETWEEN_LINES
        if not report.ends_epoch and now - self._shown_at < pause:
            return
        self._shown_at = now
        bar = "=" * (_BAR_WIDTH * report.step // report.steps)
        line = f"epoch {report.epoch}/{report.epochs} [{bar:{_BAR_WIDTH}}] {100 * report.step // report.steps:3}%"
        line += "".join(f"  {name} {value:.4g}" for name, value in report.metrics.items())
        if self._on_terminal:
            # A line that wraps cannot be redrawn.
            line = f"\r{line if report.ends_epoch else line[: shutil.get_terminal_size().columns - 1]}\033[K"
        self._line_is_open = self._on_terminal and not report.ends_epoch
        print(line, end="" if self._line_is_open else "\n", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._line_is_open:
            print(file=sys.stderr)
        self._line_is_open = False

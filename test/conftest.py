"""What all of pytest's tests share."""

import os


def pytest_terminal_summary(terminalreporter):
    """Under meson, reports each test as GoogleTest does, which .ci/run counts."""
    if "NNTC_GTEST_LINES" not in os.environ:
        return
    for outcome, mark in [("passed", "       OK "), ("failed", "  FAILED  "), ("error", "  FAILED  ")]:
        for report in terminalreporter.stats.get(outcome, []):
            milliseconds = round(1000 * getattr(report, "duration", 0))
            terminalreporter.write_line(f"[{mark}] {report.nodeid} ({milliseconds} ms)")

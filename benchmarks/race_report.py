"""Turns the times of race.py into Markdown tables and a chart's panels, and puts the tables into a page."""

import re
import statistics
from dataclasses import dataclass
from typing import Any

from chart import Panel

MIB = 2**20
MEAN = "Geometric mean"


@dataclass(frozen=True)
class Side:
    """All the rounds of one framework on one model."""

    reports: list[dict[str, Any]]

    @property
    def step_ms(self) -> float:
        return statistics.median(float(report["step_ms"]) for report in self.reports)

    @property
    def peak_bytes(self) -> int:
        return max(int(report["peak_bytes"]) for report in self.reports)


@dataclass(frozen=True)
class Result:
    ours: Side
    theirs: Side

    @property
    def speed_up(self) -> float:
        return self.theirs.step_ms / self.ours.step_ms


@dataclass(frozen=True)
class Section:
    text: str
    panel: Panel | None = None


def threads_phrase(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def _ratio_cell(speed_up: float | None) -> str:
    if speed_up is None:
        return ""
    return f"{speed_up:.2f}x" if speed_up >= 1 else f"**{speed_up:.2f}x, slower**"


def _time_cell(ms: float | None) -> str:
    return "" if ms is None else f"{ms:.0f}" if ms >= 100 else f"{ms:#.3g}"


def _table(rows: list[dict[str, str]]) -> str:
    """The first row names the columns."""
    columns = list(rows[0])
    rule = ["---", *["---:"] * (len(columns) - 1)]
    lines = [columns, rule, *([row.get(column, "") for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _means(rows: list[list[float | None]]) -> list[float | None]:
    columns = [[ratio for ratio in column if ratio] for column in zip(*rows, strict=True)]
    return [statistics.geometric_mean(column) if column else None for column in columns]


def _training_row(name: str, result: Result, peak_gflops: float | None) -> dict[str, str]:
    sides, gflop = {"nntc": result.ours, "PyTorch": result.theirs}, result.theirs.reports[0]["gflop"]
    row = {"Model": f"`{name}`", "GFLOP per step": f"{gflop:.3g}"}
    row |= {f"{who}, ms": _time_cell(side.step_ms) for who, side in sides.items()}
    row["Speed-up"] = _ratio_cell(result.speed_up)
    if peak_gflops:
        row |= {f"{who}, of FMA peak": f"{1000 * gflop / s.step_ms / peak_gflops:.0%}" for who, s in sides.items()}
    return row | {f"{who}, MiB": f"{s.peak_bytes / MIB:.0f}" if s.peak_bytes else "unknown" for who, s in sides.items()}


def training_section(
    dtype: str, cpu: str, races: dict[str, list[Result]], counts: list[int], peak_gflops: float | None
) -> Section:
    """Each model has a result for each count of threads. The first gets all the columns, the others their speed-up."""
    first = next(iter(races.values()))[0]
    machine = f"{cpu}, {first.ours.reports[0]['isa']}"
    speed_ups: dict[str, list[float | None]] = {name: [r.speed_up for r in row] for name, row in races.items()}
    speed_ups[MEAN] = _means(list(speed_ups.values()))
    rows = [*(_training_row(name, row[0], peak_gflops) for name, row in races.items()), {"Model": MEAN}]
    columns = ["Speed-up", *(f"Speed-up, {threads_phrase(count)}" for count in counts[1:])]
    for row, ratios in zip(rows, speed_ups.values(), strict=True):
        row |= dict(zip(columns, map(_ratio_cell, ratios), strict=True))
    peak = f", FMA peak {peak_gflops:.0f} GFLOP/s" if peak_gflops else ""
    heading = f"{machine}, {threads_phrase(counts[0])}{peak}. PyTorch {first.theirs.reports[0]['version']}."
    title = f"Speed of a training step in {dtype} over PyTorch's: {machine}"
    return Section(f"{heading}\n\n{_table(rows)}", Panel(title, [threads_phrase(count) for count in counts], speed_ups))


def inference_section(cpu: str, threads: int, report: dict[str, Any]) -> Section:
    """`report` is what inference.py prints. A peer that cannot run a model leaves its cells empty."""
    peers = list(report["versions"])
    columns = [f"Speed-up over {peer}" for peer in peers]
    rows: list[dict[str, str]] = []
    speed_ups: dict[str, list[float | None]] = {}
    for dtype in dict.fromkeys(row["dtype"] for row in report["rows"]):
        of_dtype: dict[str, list[float | None]] = {}
        for entry in (row for row in report["rows"] if row["dtype"] == dtype):
            ms = entry["ms"]
            ratios = of_dtype[entry["model"]] = [ms[peer] / ms["nntc"] if peer in ms else None for peer in peers]
            times = {f"{who}, ms": _time_cell(ms.get(who)) for who in ("nntc", *peers)}
            cells = dict(zip(columns, map(_ratio_cell, ratios), strict=True))
            rows.append({"Model": f"`{entry['model']}`", "Dtype": dtype} | times | cells)
        means = _means(list(of_dtype.values()))
        rows.append({"Model": MEAN, "Dtype": dtype} | dict(zip(columns, map(_ratio_cell, means), strict=True)))
        speed_ups |= {f"{name}, {dtype}": ratios for name, ratios in (of_dtype | {MEAN: means}).items()}
    versions = ", ".join(f"{peer} {version}" for peer, version in report["versions"].items())
    panel = Panel(f"Speed of inference on one sample over each peer's: {cpu}", peers, speed_ups)
    return Section(f"{cpu}, {threads_phrase(threads)}. {versions}.\n\n{_table(rows)}", panel)


def with_section(page: str, part: str, text: str) -> str:
    """Replaces what stands between the part's two markers."""
    begin, end = f"<!-- race.py: {part} -->", "<!-- race.py: end -->"
    found = re.search(f"{re.escape(begin)}.*?{re.escape(end)}", page, re.DOTALL)
    if not found:
        raise ValueError(f"the page has no '{begin}' followed by '{end}'")
    return f"{page[: found.start()]}{begin}\n\n{text}\n\n{end}{page[found.end() :]}"

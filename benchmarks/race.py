#!/usr/bin/env python3
"""Times a training step of nntc against tuned PyTorch, prints a Markdown table, and draws a chart."""

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chart import speed_up_chart
from processes import CommandError, run

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
MIB = 2**20

# Without these, glibc hands large tensors back to the system, and every step faults them in again.
PYTORCH_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": "2000000000", "MALLOC_TRIM_THRESHOLD_": "2000000000"}

# When NNTC_ISA holds nntc to AVX2, these hold PyTorch and its libraries to it too.
AVX2_ENVIRONMENT = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}

MEAN = "Geometric mean"
COLUMNS = [
    "Model",
    "GFLOP per step",
    "nntc, ms",
    "PyTorch, ms",
    "Speed-up",
    "nntc, of FMA peak",
    "PyTorch, of FMA peak",
    "nntc, peak MiB",
    "PyTorch, peak MiB",
    "Pool, MiB",
]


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
    model: Path
    ours: Side
    theirs: Side

    @property
    def speed_up(self) -> float:
        return self.theirs.step_ms / self.ours.step_ms


def find_model(name: str) -> Path:
    for path in (HERE / "models" / f"{name}.ini", Path(name)):
        if path.is_file():
            return path
    known = ", ".join(path.stem for path in all_models())
    raise argparse.ArgumentTypeError(f"'{name}' is neither a file nor one of {known}")


def all_models() -> list[Path]:
    return sorted((HERE / "models").glob("*.ini"))


def thread_counts(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", type=find_model, metavar="MODEL", help="a name in models/ or an INI file (default: all)")
    add("--threads", type=thread_counts, default=[2], metavar="N,...", help="a run for each count (default: 2)")
    add("--chart", type=Path, metavar="FILE", help="where to draw the speed-ups, as SVG")
    add("--seconds", type=float, default=2, metavar="S", help="of measuring, for each side and round (default: 2)")
    add("--rounds", type=int, default=3, metavar="R", help="how often the frameworks alternate (default: 3)")
    add("--python", metavar="EXE", help="an interpreter with PyTorch (default: this one, else one made in .venv)")
    add("--nntc", type=Path, default=ROOT / "build/nntc", metavar="PATH", help="the command (default: build/nntc)")
    arguments = parser.parse_args()
    if not (min(arguments.threads) > 0 and arguments.seconds > 0 and arguments.rounds > 0):
        parser.error("--threads, --seconds and --rounds must be positive")
    return arguments


def has_torch(python: str | Path) -> bool:
    try:
        run([python, "-c", "import torch"])
    except (CommandError, OSError):
        return False
    return True


def python_with_torch() -> str | Path:
    if has_torch(sys.executable):
        return sys.executable
    environment = ROOT / ".venv"
    python = environment / "bin/python"
    if not has_torch(python):
        print(f"Installing PyTorch in {environment}, which is a large download.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", environment], stdout=sys.stderr, check=True)
        subprocess.run([python, "-m", "pip", "install", "torch", "numpy"], stdout=sys.stderr, check=True)
    return python


def find_program(*candidates: Path) -> Path:
    for path in candidates:
        if path.is_file():
            return path.absolute()
    sys.exit(f"{candidates[0]} is missing: build the project first, as ./run test does.")


def measure(command: list[str | Path], environment: dict[str, str] | None = None) -> dict[str, Any]:
    finished = run(command, environment)
    return {**json.loads(finished.output), "peak_bytes": finished.peak_bytes}


def threads_phrase(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def race(model: Path, nntc: Path, python: str | Path, threads: int, arguments: argparse.Namespace) -> Result:
    """The frameworks alternate, so that other load on the machine slows both."""
    task: list[str | Path] = [model, "--threads", str(threads), "--seconds", str(arguments.seconds)]
    environment = PYTORCH_ENVIRONMENT | (AVX2_ENVIRONMENT if os.environ.get("NNTC_ISA", "").lower() == "avx2" else {})
    result = Result(model, Side([]), Side([]))
    for number in range(1, arguments.rounds + 1):
        print(f"{model.stem}, {threads_phrase(threads)}: round {number} of {arguments.rounds}", file=sys.stderr)
        result.ours.reports.append(measure([nntc, "bench", *task, "--json"]))
        result.theirs.reports.append(measure([python, HERE / "bench_pytorch.py", *task], environment))
    return result


def fma_peak(nntc: Path, threads: int) -> float:
    task: list[str | Path] = [find_model("mlp"), "--threads", str(threads), "--seconds", "0.01"]
    return float(measure([nntc, "bench", *task, "--profile", "--json"])["peak_gflops"])


def refusal(model: Path, nntc: Path) -> str | None:
    try:
        run([nntc, "plan", model])
    except CommandError as error:
        return str(error).replace(str(model), model.name)
    return None


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.machine()


def ratio_cell(speed_up: float) -> str:
    return f"{speed_up:.2f}x" if speed_up >= 1 else f"**{speed_up:.2f}x, slower**"


def table_row(result: Result, peak_gflops: float) -> list[str]:
    sides, gflop = (result.ours, result.theirs), result.theirs.reports[0]["gflop"]
    return [
        f"`{result.model.stem}`",
        f"{gflop:.3g}",
        *(f"{side.step_ms:.{2 if side.step_ms < 100 else 0}f}" for side in sides),
        ratio_cell(result.speed_up),
        *(f"{1000 * gflop / side.step_ms / peak_gflops:.0%}" for side in sides),
        *(f"{side.peak_bytes / MIB:.1f}" if side.peak_bytes else "unknown" for side in sides),
        f"{result.ours.reports[0]['pool_bytes'] / MIB:.1f}",
    ]


def speed_ups_by_name(races: list[list[Result]]) -> dict[str, list[float]]:
    """`races` has a row for each model, and in it a result for each count of threads."""
    names = [row[0].model.stem for row in races]
    labels = names if len({*names, MEAN}) > len(names) else [str(row[0].model) for row in races]
    by_model = {label: [result.speed_up for result in row] for label, row in zip(labels, races, strict=True)}
    return by_model | {MEAN: [statistics.geometric_mean(column) for column in zip(*by_model.values(), strict=True)]}


def print_table(races: list[list[Result]], counts: list[int], peak_gflops: float) -> None:
    """The first count of threads gets all the columns, and each other one its speed-up."""
    ours, theirs = races[0][0].ours.reports[0], races[0][0].theirs.reports[0]
    print(f"{cpu_name()}, {ours['isa']}, {threads_phrase(counts[0])}, FMA peak {peak_gflops:.0f} GFLOP/s.")
    print(f"PyTorch {theirs['version']}. Times are medians; speed-up is PyTorch's time over nntc's.\n")
    columns = [*COLUMNS, *(f"Speed-up, {threads_phrase(count)}" for count in counts[1:])]
    rows = [[*table_row(first, peak_gflops), *(ratio_cell(r.speed_up) for r in others)] for first, *others in races]
    mean, *other_means = map(ratio_cell, speed_ups_by_name(races)[MEAN])
    rows.append([MEAN, *(mean if column == "Speed-up" else "" for column in COLUMNS[1:]), *other_means])
    for cells in (columns, ["---", *["---:"] * (len(columns) - 1)], *rows):
        print(f"| {' | '.join(cells)} |")


def main() -> int:
    arguments = parse_arguments()
    nntc = find_program(arguments.nntc)
    refusals = {model: refusal(model, nntc) for model in arguments.models or all_models()}
    runnable = [model for model, reason in refusals.items() if not reason]

    if runnable:
        python = arguments.python or python_with_torch()
        races, fma_peaks = [], []
        for model in runnable:
            fma_peaks.append(fma_peak(nntc, arguments.threads[0]))
            races.append([race(model, nntc, python, threads, arguments) for threads in arguments.threads])
        print_table(races, arguments.threads, max(fma_peaks))
        if arguments.chart:
            title = f"Speed of a training step over PyTorch's: {cpu_name()}, {races[0][0].ours.reports[0]['isa']}"
            series = [threads_phrase(count) for count in arguments.threads]
            arguments.chart.write_text(speed_up_chart(title, series, speed_ups_by_name(races)), encoding="utf-8")
    for model, reason in refusals.items():
        if reason:
            print(f"\nnntc cannot run `{model.stem}` yet: {reason}")
    return 1 if arguments.models and any(refusals.values()) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (CommandError, OSError, subprocess.CalledProcessError) as failure:
        sys.exit(str(failure))

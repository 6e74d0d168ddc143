#!/usr/bin/env python3
"""Prints two Markdown tables: the demo model saved in every dtype, and transfer.ini frozen in several."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from processes import CommandError, Finished, run

ROOT = Path(__file__).resolve().parent.parent
NNTC = ROOT / "build/nntc"
MIB = 2**20
ROUNDS = 5

SAVED = [
    *("fp32", "fp16", "bf16", "qint16", "uint16", "qint8", "qint8:tensor", "uint8", "q8_0"),
    *("qint4", "qint4:group32", "uint4", "uint4:group32", "q4_0", "bcq4", "bcq3", "bcq2", "bcq1"),
]
FROZEN = ["fp32", "fp16", "qint8", "qint4:group32", "q4_0", "bcq3"]


def print_saved(weights: Path) -> None:
    print("| Dtype | File, KiB | Accuracy | Change, points |\n| --- | ---: | ---: | ---: |")
    model = ROOT / "Applications/FashionMNIST/cnn.ini"
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "saved.safetensors"
        for dtype in SAVED:
            options = ["--dtype", dtype, "--round-to-nearest", "--json"]
            finished = run([NNTC, "quantize", model, "--load", weights, "--save", saved, *options])
            before, after = (100 * json.loads(finished.output)[when]["accuracy"] for when in ("before", "after"))
            print(f"| `{dtype}` | {saved.stat().st_size / 1024:.0f} | {after:.2f}% | {after - before:+.2f} |")


def print_frozen() -> None:
    """The dtypes alternate, so that other load on the machine slows them all."""
    bench: list[str | Path] = [NNTC, "bench", ROOT / "benchmarks/models/transfer.ini", "--threads", "2", "--json"]
    runs: dict[str, list[Finished]] = {dtype: [] for dtype in FROZEN}
    for _ in range(ROUNDS):
        for dtype in FROZEN:
            runs[dtype].append(run([*bench, "--seconds", "1", "--set", f"Model.frozen_dtype={dtype}"]))
    step_ms = {dtype: statistics.median(json.loads(one.output)["step_ms"] for one in runs[dtype]) for dtype in FROZEN}

    print("| `frozen_dtype` | Pool, MiB | Process peak, MiB | Step time over fp32's |\n| --- | ---: | ---: | ---: |")
    for dtype in FROZEN:
        pool, peak = json.loads(runs[dtype][0].output)["pool_bytes"], max(one.peak_bytes for one in runs[dtype])
        print(f"| `{dtype}` | {pool / MIB:.1f} | {peak / MIB:.1f} | {step_ms[dtype] / step_ms['fp32']:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--weights", type=Path, default=ROOT / "build/fashion-mnist.safetensors", help="from ./run demo"
    )
    print_saved(parser.parse_args().weights)
    print()
    print_frozen()


if __name__ == "__main__":
    try:
        main()
    except (CommandError, OSError) as failure:
        sys.exit(str(failure))

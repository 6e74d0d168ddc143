#!/usr/bin/env python3
"""Prints the memory tables of docs/performance.md."""

import argparse
import json
import math
import re
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from processes import run

ROOT = Path(__file__).resolve().parent.parent
NNTC = ROOT / "build" / "nntc"
MODELS = ROOT / "benchmarks" / "models"
DEMO = ROOT / "Applications" / "FashionMNIST" / "cnn.ini"
MIB = 2**20
SEEDS = range(1, 11)  # One run's accuracy swings by more than any setting changes it.

# Peak memory of the whole process, for NNTrainer 0.6 on 2 threads. It cannot run dscnn.
NNTRAINER_MIB = {
    "mlp": 15.7,
    "lenet": 14.5,
    "cnn": 53.6,
    "lstm": 23.8,
    "transformer": 50.5,
    "resnet18": 253,
    "transfer": 141,
}


def nntc(*arguments: str | Path, threads: int = 2) -> tuple[dict[str, Any], float]:
    """Returns the command's result, and its peak memory in MiB."""
    finished = run([NNTC, *arguments, "--threads", str(threads), "--json"])
    return json.loads(finished.output), finished.peak_bytes / MIB


def unlimited() -> None:
    print(
        "| Model | Pool, MiB | Over peak live memory | Process, MiB | NNTrainer, MiB | Ratio |\n" + "| --- " * 6 + "|"
    )
    ratios = []
    for name, theirs in NNTRAINER_MIB.items():
        plan, _ = nntc("plan", MODELS / f"{name}.ini")
        _, peak = nntc("bench", MODELS / f"{name}.ini", "--seconds", "0.5")
        ratios.append(theirs / peak)
        waste = plan["pool_bytes"] / plan["lower_bound_bytes"] - 1
        print(f"| {name} | {plan['pool_bytes'] / MIB:.1f} | {waste:.1%} | {peak:.1f} | {theirs} | {ratios[-1]:.2f} |")
    print(f"\nThe geometric mean is {math.prod(ratios) ** (1 / len(ratios)):.2f}.")


def budgets() -> None:
    print(
        "| Budget, MiB | Pool | Process | Step time | Estimate | Ops recomputed | Paged, MiB |\n" + "| --- " * 7 + "|"
    )
    model, usual_ms = MODELS / "resnet18.ini", 0.0
    with tempfile.TemporaryDirectory() as folder:
        for budget, pages in [(0, False), (128, False), (112, False), (96, False), (48, True), (28, True)]:
            options = ["--memory-budget", f"{budget}MiB"] if budget else []
            options += ["--set", f"Model.swap_dir={folder}"] if pages else []
            measures = nntc("plan", model, *options)[0]["measures"]
            result, peak = nntc("bench", model, "--seconds", "3", *options)
            recomputed = re.search(r"(\d+) ops? recomputed", measures["description"])
            usual_ms = usual_ms or result["step_ms"]
            print(
                f"| {budget or 'none'}{', with `swap_dir`' if pages else ''} "
                f"| {result['pool_bytes'] / MIB:.1f} | {peak:.1f} "
                f"| {result['step_ms'] / usual_ms:.2f} | {1 + measures['extra_work']:.2f} "
                f"| {recomputed[1] if recomputed else 0} | {measures['swap_bytes'] / MIB:.0f} |"
            )


def compression() -> None:
    print(
        "| Setting | Demo's accuracy | Its range | Training loss | Pool, MiB | dscnn's | transformer's | resnet18's |"
    )
    print("| --- " * 8 + "|")
    for setting in ["Model.saved_dtype=fp32", "Model.saved_dtype=qint8", "Optimizer.moment_dtype=qint8"]:
        runs = [nntc("train", DEMO, "--set", setting, "--seed", str(seed), threads=1)[0] for seed in SEEDS]
        scores = [one["test"]["accuracy"] for one in runs]
        models = [DEMO, MODELS / "dscnn.ini", MODELS / "transformer.ini"]
        models += [] if "moment" in setting else [MODELS / "resnet18.ini"]
        pools = [f"{nntc('plan', model, '--set', setting)[0]['pool_bytes'] / MIB:.1f} " for model in models]
        print(
            f"| `{setting.split('.')[1].replace('=', ' = ')}` | {statistics.mean(scores):.2%} "
            f"| {min(scores):.1%} to {max(scores):.1%} | {statistics.mean(one['loss'] for one in runs):.3f} "
            f"| {'| '.join([*pools, ''][:4])}|",
            flush=True,
        )


def compiling() -> None:
    def seconds_for(*arguments: str | Path) -> float:
        start = time.perf_counter()
        nntc("plan", *arguments)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        deep = Path(folder) / "deep.ini"
        layers = "".join(f"[fc{i}]\ntype = fully_connected\nunit = 32\nactivation = tanh\n" for i in range(2000))
        deep.write_text(
            "[Model]\nloss = mse\nbatch_size = 64\n[Optimizer]\ntype = adam\n"
            f"[in]\ntype = input\ninput_shape = 32\n{layers}"
        )
        print(
            f"2,000 layers: {seconds_for(deep):.2f} s; in 30 MiB: {seconds_for(deep, '--memory-budget', '30MiB'):.2f} s"
        )
        print(f"resnet18 in 96 MiB: {seconds_for(MODELS / 'resnet18.ini', '--memory-budget', '96MiB'):.2f} s")


def main() -> None:
    tables = {table.__name__: table for table in (unlimited, budgets, compression, compiling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables), metavar="TABLE", help=f"of {', '.join(tables)}")
    for name in parser.parse_args().tables:
        tables[name]()
        print()


if __name__ == "__main__":
    main()

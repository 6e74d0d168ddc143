#!/usr/bin/env python3
"""Fine-tunes a Hugging Face model with LoRA in nntc and in PEFT, and compares their losses, speed and memory.

Run it with an interpreter that has torch, transformers and peft. It fails if a loss differs.
"""

import argparse
import csv
import json
import shutil
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from processes import CommandError, run
from race import PYTORCH_ENVIRONMENT, cpu_name, has_bf16

HERE = Path(__file__).resolve().parent
MIB = 2**20
BATCH, LENGTH, LONG_LENGTH, STEPS = 2, 256, 2048, 8
LOSS_TOLERANCE, INT16_TOLERANCE = 1e-3, 5e-3

# peft_job.py has the same settings.
JOB = f"""[Model]
loss = cross
batch_size = {BATCH}
max_length = {LENGTH}
lora_targets = q_proj, k_proj, v_proj, o_proj
lora_rank = 8
lora_alpha = 16
cache_features = false
[Optimizer]
type = adamw
learning_rate = 0.0002
weight_decay = 0.01
epsilon = 1e-8
torch_ref = true
[net]
backbone = q4_0
"""

Report = dict[str, Any]


@dataclass(frozen=True)
class Job:
    nntc: Path
    model: Path
    folder: Path
    threads: int

    def prepare(self, text: str) -> None:
        """Writes the INI file, a short and a long batch of the text, and the model in q4_0."""
        (self.folder / "job.ini").write_text(JOB)
        tokens = Tokenizer.from_file(str(self.model / "tokenizer.json")).encode(text).ids
        for name, rows, length in (("short", BATCH, LENGTH), ("long", 1, LONG_LENGTH)):
            batch = np.resize(np.array(tokens, dtype=np.int32), (rows, length + 1))
            np.save(self.folder / f"{name}_ids.npy", np.ascontiguousarray(batch[:, :-1]))
            np.save(self.folder / f"{name}_labels.npy", np.ascontiguousarray(batch[:, 1:]))
        (self.folder / "q4_0").mkdir()
        shutil.copy(self.model / "config.json", self.folder / "q4_0")
        run([self.nntc, "quantize", self.model, "--dtype", "q4_0", "--save", self.folder / "q4_0/model.safetensors"])

    def ours(self, command: str, *options: str | Path) -> Report:
        finished = run(
            [self.nntc, command, self.folder / "job.ini", "--threads", str(self.threads), "--json", *options]
        )
        return {**json.loads(finished.output), "peak_bytes": finished.peak_bytes}

    def theirs(self, *options: str | Path) -> Report:
        script: list[str | Path] = [sys.executable, HERE / "peft_job.py", self.model, "--threads", str(self.threads)]
        finished = run([*script, *self.batch("short"), *options], PYTORCH_ENVIRONMENT)
        return {**json.loads(finished.output), "peak_bytes": finished.peak_bytes}

    def batch(self, name: str) -> tuple[Path, Path]:
        return self.folder / f"{name}_ids.npy", self.folder / f"{name}_labels.npy"

    def data(self, name: str) -> list[str | Path]:
        ids, labels = self.batch(name)
        return ["--data", ids, "--labels", labels]

    def losses(self, *options: str | Path) -> list[float]:
        """Takes all steps on one batch, from PEFT's initial adapter."""
        history = self.folder / "history.csv"
        history.unlink(missing_ok=True)
        steps: list[str | Path] = ["--epochs", str(STEPS), "--history", history, "--load", self.folder / "start"]
        self.ours("train", *self.data("short"), *steps, *options)
        with history.open() as rows:
            return [float(row["loss"]) for row in csv.DictReader(rows)]


def print_table(columns: list[str], rows: list[list[str]]) -> None:
    for cells in (columns, ["---"] * len(columns), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def largest_difference(ours: list[float], theirs: list[float]) -> float:
    return max(abs(a - b) for a, b in zip(ours, theirs, strict=True))


def compare_losses(job: Job) -> bool:
    theirs = job.theirs("--steps", str(STEPS), "--save-start", job.folder / "start")["losses"]
    exact, saved, exported = (
        ["--set", f"net.backbone={job.model}"],
        job.folder / "ours.safetensors",
        job.folder / "peft",
    )
    ours = job.losses(*exact, "--save", saved, "--save-trained-only")
    our_loss = job.ours("eval", *exact, "--load", saved, *job.data("short"))["loss"]
    run([job.nntc, "export", job.folder / "job.ini", *exact, "--load", saved, "--format", "peft", "--output", exported])
    their_loss = job.theirs("--evaluate", exported)["loss"]
    by_default, in_fp32 = job.losses(), job.losses("--set", "Model.compute_dtype=fp32")
    checks = [
        (f"{STEPS} steps in fp32, against PEFT's", ours, theirs, LOSS_TOLERANCE),
        ("Our adapter, in nntc and in PEFT", [our_loss], [their_loss], LOSS_TOLERANCE),
        (f"{STEPS} steps over `q4_0`, by default and in fp32", by_default, in_fp32, INT16_TOLERANCE),
    ]
    rows = [[name, f"{a[-1]:.5f}", f"{b[-1]:.5f}", f"{largest_difference(a, b):.1e}"] for name, a, b, _ in checks]
    print_table(["Loss", "Last", "The other's", "Largest difference"], rows)
    return all(largest_difference(a, b) <= tolerance for _, a, b, tolerance in checks)


def compare_speed(job: Job, rounds: int) -> None:
    """The sides take turns. Without bf16 instructions, PyTorch's bf16 is far slower than its fp32, and is left out."""
    settings = ["fp32", "bf16", "autocast"] if has_bf16() else ["fp32"]
    reports: dict[str, list[Report]] = {}
    for _ in range(rounds):
        for setting in settings:
            reports.setdefault(f"PEFT, {setting}", []).append(job.theirs("--steps", "3", "--setting", setting))
        reports.setdefault("nntc in 160 MiB", []).append(job.ours("bench", "--memory-budget", "160MiB"))
    speeds = {
        name: 1000 * BATCH * LENGTH / statistics.median(report["step_ms"] for report in runs)
        for name, runs in reports.items()
    }
    best = max(speeds[f"PEFT, {setting}"] for setting in settings)
    peaks = {name: max(report["peak_bytes"] for report in runs) / MIB for name, runs in reports.items()}
    rows = [[name, f"{speed:.0f}", f"{speed / best:.2f}", f"{peaks[name]:,.0f}"] for name, speed in speeds.items()]
    print_table(["", "Tokens a second", "Over PEFT's best", "Process peak, MiB"], rows)


def measure_memory(job: Job) -> None:
    long = ["--set", "Model.batch_size=1", "--set", f"Model.max_length={LONG_LENGTH}"]
    cases: list[tuple[str, int, list[str | Path]]] = [
        (f"{BATCH} x {LENGTH}", 160, job.data("short")),
        (f"{BATCH} x {LENGTH}, with `swap_dir`", 64, [*job.data("short"), "--set", f"Model.swap_dir={job.folder}"]),
        (f"1 x {LONG_LENGTH:,}", 384, [*job.data("long"), *long]),
    ]
    rows = []
    for name, budget, options in cases:
        report = job.ours("train", "--epochs", "1", "--memory-budget", f"{budget}MiB", *options)
        rows.append([name, f"{budget} MiB", f"{report['peak_bytes'] / MIB:.0f} MiB"])
    print_table(["Tokens", "Budget", "Process peak"], rows)


def main() -> int:
    parts = ["losses", "speed", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a Hugging Face folder, such as SmolLM2-135M-Instruct")
    parser.add_argument("--nntc", type=Path, default=HERE.parent / "build/nntc")
    parser.add_argument("--text", type=Path, default=HERE.parent / "LICENSE", help="the text to train on")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=parts, action="append")
    args = parser.parse_args()

    print(f"{cpu_name()}, {args.threads} threads\n")
    only, agrees = args.only or parts, True
    with tempfile.TemporaryDirectory() as folder:
        job = Job(args.nntc, args.model.resolve(), Path(folder), args.threads)
        try:
            job.prepare(args.text.read_text())
            if "losses" in only:
                agrees = compare_losses(job)
            if "speed" in only:
                compare_speed(job, args.rounds)
            if "memory" in only:
                measure_memory(job)
        except CommandError as error:
            print(error, file=sys.stderr)
            return 1
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())

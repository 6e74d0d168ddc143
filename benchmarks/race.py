#!/usr/bin/env python3
"""Times training against PyTorch, and inference against ONNX Runtime and LiteRT. It prints Markdown tables, and can put
them into a page and draw a chart."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from chart import speed_up_chart
from processes import CommandError, Worker, run
from race_report import MEAN, Result, Section, Side, inference_section, threads_phrase, training_section, with_section

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent

# Without these, glibc hands large tensors back to the system, and every step faults them in again.
PYTORCH_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": "2000000000", "MALLOC_TRIM_THRESHOLD_": "2000000000"}

# When NNTC_ISA holds nntc to AVX2, these hold PyTorch and its libraries to it too.
AVX2_ENVIRONMENT = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}

PARTS = ("fp32", "bf16", "inference")
BF16_MODELS = ("resnet18", "transfer", "encoder", "long_sequence")
NO_BF16 = "has no bf16 instructions, so these figures are missing."

# The packages that the parts need, by the names of their modules.
TRAINING_PACKAGES = {"torch": "torch", "numpy": "numpy"}
INFERENCE_PACKAGES = {name: name for name in ("onnx", "onnxruntime", "safetensors", "sympy")} | {
    "ai_edge_litert": "ai-edge-litert"
}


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


def part_names(text: str) -> list[str]:
    parts = text.split(",")
    if not set(parts) <= set(PARTS):
        raise argparse.ArgumentTypeError(f"the parts are {', '.join(PARTS)}")
    return parts


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", type=find_model, metavar="MODEL", help="a name in models/ or an INI file (default: all)")
    add("--parts", type=part_names, metavar="PART,...", help=f"of {', '.join(PARTS)} (default: all that the CPU suits)")
    add("--threads", type=thread_counts, default=[2], metavar="N,...", help="training runs for each (default: 2)")
    add("--page", type=Path, metavar="FILE", help="a Markdown page whose marked tables are replaced")
    add("--chart", type=Path, metavar="FILE", help="where to draw the speed-ups, as SVG")
    add("--seconds", type=float, default=0.8, metavar="S", help="of training, for each side and round (default: 0.8)")
    add("--rounds", type=int, default=5, metavar="R", help="how often the frameworks alternate (default: 5)")
    add("--python", metavar="EXE", help="an interpreter with the peers (default: this one, else one made in .venv)")
    add("--nntc", type=Path, default=ROOT / "build/nntc", metavar="PATH", help="the command (default: build/nntc)")
    arguments = parser.parse_args()
    if not (min(arguments.threads) > 0 and arguments.seconds > 0 and arguments.rounds > 0):
        parser.error("--threads, --seconds and --rounds must be positive")
    return arguments


def has_modules(python: str | Path, modules: list[str]) -> bool:
    try:
        run([python, "-c", f"import importlib.util; assert all(map(importlib.util.find_spec, {modules}))"])
    except (CommandError, OSError):
        return False
    return True


def python_with(packages: dict[str, str]) -> str | Path:
    if has_modules(sys.executable, list(packages)):
        return sys.executable
    environment = ROOT / ".venv"
    python = environment / "bin/python"
    if not has_modules(python, list(packages)):
        print(f"Installing the peers in {environment}, which is a large download.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", environment], stdout=sys.stderr, check=True)
        subprocess.run([python, "-m", "pip", "install", *packages.values()], stdout=sys.stderr, check=True)
    return python


def measure(command: list[str | Path]) -> dict[str, Any]:
    finished = run(command)
    return {**json.loads(finished.output), "peak_bytes": finished.peak_bytes}


def is_held_to_avx2() -> bool:
    return os.environ.get("NNTC_ISA", "").lower() == "avx2"


def race(model: Path, dtype: str, threads: int, arguments: argparse.Namespace) -> Result:
    """The frameworks alternate, so that other load on the machine slows both."""
    print(f"{model.stem}, {dtype}, {threads_phrase(threads)}", file=sys.stderr)
    task: list[str | Path] = [model, "--threads", str(threads), "--seconds", str(arguments.seconds)]
    environment = PYTORCH_ENVIRONMENT | (AVX2_ENVIRONMENT if is_held_to_avx2() else {})
    result = Result(Side([]), Side([]))
    with Worker([arguments.python, HERE / "bench_pytorch.py", *task, "--dtype", dtype], environment) as pytorch:
        for _ in range(arguments.rounds):
            finished = pytorch.ask()
            result.theirs.reports.append({**json.loads(finished.output), "peak_bytes": finished.peak_bytes})
            ours: list[str | Path] = [arguments.nntc, "bench", *task, f"--set=Model.compute_dtype={dtype}", "--json"]
            result.ours.reports.append(measure(ours))
    return result


def fma_peak(nntc: Path, threads: int) -> float:
    task: list[str | Path] = [find_model("mlp"), "--threads", str(threads), "--seconds", "0.01"]
    return max(float(measure([nntc, "bench", *task, "--profile", "--json"])["peak_gflops"]) for _ in range(3))


def cpu_info(*fields: str) -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(rf"^(?:{'|'.join(fields)})\s*: (.+)", info.read_text(), re.MULTILINE) if info.exists() else None
    return found[1] if found else ""


def cpu_name() -> str:
    """A virtual machine may name only the brand, so the family and model tell the generation."""
    name, family = cpu_info("model name") or platform.machine(), cpu_info("cpu family")
    return f"{name} (family {family}, model {cpu_info('model')})" if family else name


def has_bf16() -> bool:
    return not is_held_to_avx2() and bool({"avx512_bf16", "bf16"} & set(cpu_info("flags", "Features").split()))


def race_training(dtype: str, arguments: argparse.Namespace) -> Section:
    if dtype == "bf16" and not arguments.parts and not has_bf16():
        return Section(f"{cpu_name()}{', held to AVX2,' * is_held_to_avx2()} {NO_BF16}")
    models = arguments.models or (all_models() if dtype == "fp32" else [find_model(name) for name in BF16_MODELS])
    stems = [model.stem for model in models]
    names = stems if len({*stems, MEAN}) > len(stems) else [str(model) for model in models]
    races = {
        name: [race(model, dtype, threads, arguments) for threads in arguments.threads]
        for name, model in zip(names, models, strict=True)
    }
    peak_gflops = fma_peak(arguments.nntc, arguments.threads[0]) if dtype == "fp32" else None
    return training_section(dtype, cpu_name(), races, arguments.threads, peak_gflops)


def race_inference(arguments: argparse.Namespace) -> Section:
    print("inference", file=sys.stderr)
    threads = arguments.threads[0]
    options = [f"--nntc={arguments.nntc}", f"--threads={threads}", f"--rounds={arguments.rounds}", "--json"]
    report = json.loads(run([arguments.python, HERE / "inference.py", *arguments.models, *options]).output)
    return inference_section(cpu_name(), threads, report)


def main() -> None:
    arguments = parse_arguments()
    if not arguments.nntc.is_file():
        sys.exit(f"{arguments.nntc} is missing: build the project first, as ./run build does.")
    arguments.nntc = arguments.nntc.absolute()
    parts = arguments.parts or PARTS
    # What can be refused is refused now, and not after minutes of measuring.
    for model in arguments.models:
        run([arguments.nntc, "plan", model])
    for part in parts if arguments.page else ():
        with_section(arguments.page.read_text(encoding="utf-8"), part, "")
    packages = TRAINING_PACKAGES | (INFERENCE_PACKAGES if "inference" in parts else {})
    arguments.python = arguments.python or python_with(packages)

    panels = []
    for part in parts:
        section = race_inference(arguments) if part == "inference" else race_training(part, arguments)
        print(f"{section.text}\n", flush=True)
        panels += [section.panel] if section.panel else []
        if arguments.page:
            page = with_section(arguments.page.read_text(encoding="utf-8"), part, section.text)
            arguments.page.write_text(page, encoding="utf-8")
        if arguments.chart and panels:
            arguments.chart.write_text(speed_up_chart(panels), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except (CommandError, OSError, ValueError, subprocess.CalledProcessError) as failure:
        sys.exit(str(failure))

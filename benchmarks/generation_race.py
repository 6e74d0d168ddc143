"""Races `nntc generate` against llama.cpp on the same GGUF files and threads, in alternating rounds.

Build llama.cpp for this CPU (GGML_NATIVE), since packaged builds may lack its vector instructions. Both continue a
prompt of the same length. llama-bench feeds random tokens and samples none, while our time includes sampling and text.
"""

import argparse
import json
import statistics
from dataclasses import dataclass
from pathlib import Path

from processes import run

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Speed:
    """In tokens a second."""

    prompt: float
    generation: float
    peak_bytes: int


def time_ours(args: argparse.Namespace, model: Path) -> tuple[Speed, int]:
    """Also returns the number of the prompt's tokens."""
    prompt = " ".join((ROOT / "docs/architecture.md").read_text().split()[: args.words])
    options = ["--max-tokens", str(args.tokens + 1), "--ignore-eos", "--threads", str(args.threads), "--json"]
    finished = run([args.nntc, "generate", model, f"--prompt={prompt}", *options])
    result = json.loads(finished.output)
    speed = Speed(result["prompt_tokens_per_second"], result["tokens_per_second"], finished.peak_bytes)
    return speed, len(result["prompt_tokens"])


def time_llama(args: argparse.Namespace, model: Path, prompt_tokens: int) -> Speed:
    def measure(prompt: int, depth: int, tokens: int) -> tuple[float, int]:
        sizes = ["-p", str(prompt), "-d", str(depth), "-n", str(tokens)]
        finished = run([args.llama_bench, "-m", model, "-t", str(args.threads), "-r", "1", "-o", "json", *sizes])
        return json.loads(finished.output)[0]["avg_ts"], finished.peak_bytes

    return Speed(measure(prompt_tokens, 0, 0)[0], *measure(0, prompt_tokens, args.tokens))


def cells(ours: list[float], theirs: list[float]) -> str:
    ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
    return f"{statistics.median(ours):.0f} | {statistics.median(theirs):.0f} | {ratio:.2f}"


def race(args: argparse.Namespace, model: Path) -> str:
    ours, theirs = [], []
    for _ in range(args.rounds):
        speed, prompt_tokens = time_ours(args, model)
        ours.append(speed)
        theirs.append(time_llama(args, model, prompt_tokens))
    generation = cells([each.generation for each in ours], [each.generation for each in theirs])
    prompt = cells([each.prompt for each in ours], [each.prompt for each in theirs])
    peaks = " | ".join(f"{max(each.peak_bytes for each in side) / 2**20:.0f}" for side in (ours, theirs))
    return f"| {model.stem} | {generation} | {prompt_tokens} | {prompt} | {peaks} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_bench", type=Path, help="llama.cpp's llama-bench")
    parser.add_argument("models", type=Path, nargs="+", help="GGUF files")
    parser.add_argument("--nntc", type=Path, default=ROOT / "build/nntc")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--words", type=int, default=100, help="the length of the prompt")
    parser.add_argument("--tokens", type=int, default=128, help="how many to generate")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("| File | Generation | llama.cpp | Ratio | Prompt tokens | Prompt | llama.cpp | Ratio | MiB | llama.cpp |")
    print("| --- |" + " ---: |" * 9)
    for model in args.models:
        print(race(args, model), flush=True)


if __name__ == "__main__":
    main()

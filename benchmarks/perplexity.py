#!/usr/bin/env python3
"""Prints a Markdown table of what quantizing a language model costs, with and without calibration."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from processes import CommandError, run

NNTC = Path(__file__).resolve().parent.parent / "build/nntc"
MIB = 2**20
SETTINGS = ["--set", "Model.max_length=256", "--set", "Model.batch_size=2", "--set", "Model.loss=cross"]


def write_prose(source: Path, characters: int, destination: Path) -> Path:
    """Takes the middle of a text, and undoes its line wrapping and indentation."""
    paragraphs = (" ".join(paragraph.split()) for paragraph in source.read_text(errors="ignore").split("\n\n"))
    text = "\n".join(paragraph for paragraph in paragraphs if paragraph)
    start = max(len(text) - characters, 0) // 2
    destination.write_text(text[start : start + characters])
    return destination


def perplexity(model: Path, text: Path, *options: str | Path) -> float:
    return float(
        json.loads(run([NNTC, "eval", model, "--data", text, *SETTINGS, *options, "--json"]).output)["perplexity"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a Hugging Face folder or a GGUF file")
    parser.add_argument("calibration", type=Path, help="a file of prose")
    parser.add_argument("test", type=Path, help="another")
    parser.add_argument("--dtypes", nargs="+", default=["q4_0"])
    parser.add_argument("--test-characters", type=int, default=16000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), arguments.model
        calibration = write_prose(arguments.calibration, 1000000, folder / "calibration.txt")
        test = write_prose(arguments.test, arguments.test_characters, folder / "test.txt")
        exact = perplexity(model, test)
        print(f"The exact model's perplexity is {exact:.2f}.\n")
        print("| Dtype | Codes | File, MiB | Perplexity | Seconds | Process peak, MiB |")
        print("| --- | --- | ---: | ---: | ---: | ---: |")
        for dtype in arguments.dtypes:
            for codes, data in (("nearest", []), ("calibrated", ["--data", str(calibration)])):
                saved, start = folder / "saved.safetensors", time.monotonic()
                finished = run([NNTC, "quantize", model, "--dtype", dtype, "--save", saved, *SETTINGS, *data])
                seconds, size = time.monotonic() - start, saved.stat().st_size / MIB
                change = perplexity(model, test, "--load", saved) / exact - 1
                saved.unlink()
                row = f"{size:.1f} | {change:+.1%} | {seconds:.0f} | {finished.peak_bytes / MIB:.0f}"
                print(f"| `{dtype}` | {codes} | {row} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (CommandError, OSError) as failure:
        sys.exit(str(failure))

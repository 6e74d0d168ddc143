#!/usr/bin/env python3
"""Times a training step of torchvision's ResNet-18 and MobileNetV2, imported from ONNX, against their INI twins.

The two take turns, and the table has the median of the rounds. It needs the nntc package, torchvision and onnxscript.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import torch
import torchvision

import nntc
import processes

HERE = Path(__file__).resolve().parent


def resnet18() -> torch.nn.Module:
    """The variant for 32 by 32 images."""
    module: torch.nn.Module = torchvision.models.resnet18(num_classes=100)
    module.conv1 = torch.nn.Conv2d(3, 64, 3, padding=1, bias=False)
    module.maxpool = torch.nn.Identity()
    return module


def mobilenetv2() -> torch.nn.Module:
    module: torch.nn.Module = torchvision.models.mobilenet_v2(num_classes=10)
    return module


# The module, the side of its images, and the options that its twin's keys stand for.
MODELS = {
    "resnet18": (resnet18, 32, ["--batch-size", "32", "--optimizer", "sgd"]),
    "mobilenetv2": (mobilenetv2, 224, ["--batch-size", "8", "--optimizer", "adam"]),
}


def compare(name: str, folder: Path, command: Path, rounds: int) -> None:
    make, side, options = MODELS[name]
    nntc.from_torch(make(), torch.randn(2, 3, side, side), folder / f"{name}.onnx")
    files = [HERE / "models" / f"{name}.ini", folder / f"{name}.onnx"]
    flags = ["--json", "--seconds", "1", *options]
    results = [
        [json.loads(processes.run([command, "bench", file, *flags]).output) for file in files] for _ in range(rounds)
    ]
    times = [statistics.median(pair[which]["step_ms"] for pair in results) for which in (0, 1)]
    pools = [result["pool_bytes"] / 2**20 for result in results[0]]
    print(
        f"| `{name}` | {times[0]:.0f} ms | {times[1] / times[0]:.2f} | {pools[0]:.1f} MiB | {pools[1] / pools[0]:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nntc", type=Path, default=HERE.parent / "build" / "nntc")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    print("| Model | INI step | Imported, as a ratio | INI pool | Imported, as a ratio |")
    print("| --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for name in MODELS:
            compare(name, Path(folder), arguments.nntc, arguments.rounds)


if __name__ == "__main__":
    main()

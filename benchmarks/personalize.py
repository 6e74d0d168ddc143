#!/usr/bin/env python3
"""Compares Applications/Personalize with PyTorch: a published ResNet-18's logits, and a head trained on a few images.

The images are Fashion-MNIST's, written as PNG files. It needs torch, numpy and safetensors.
"""

import argparse
import gzip
import re
import struct
import tempfile
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

import processes

Array = np.ndarray[Any, Any]
APPLICATION = Path(__file__).resolve().parent.parent / "Applications" / "Personalize"
CLASSES, EPOCHS, BATCH, LEARNING_RATE = 10, 40, 10, 0.01  # As in personalize.ini.


def read_idx(folder: Path, split: str) -> tuple[Array, Array]:
    pixels = np.frombuffer(
        gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16
    )
    labels = np.frombuffer(gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    return pixels.reshape(-1, 28, 28), labels


def png(grey: Array) -> bytes:
    def chunk(tagged: bytes) -> bytes:
        return struct.pack(">I", len(tagged) - 4) + tagged + struct.pack(">I", zlib.crc32(tagged))

    header = struct.pack(">IIBBBBB", grey.shape[1], grey.shape[0], 8, 0, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in grey))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


def write_images(folder: Path, pixels: Array, labels: Array, each: int) -> tuple[Array, Tensor]:
    """Takes the first few of each class."""
    chosen = np.concatenate([np.flatnonzero(labels == label)[:each] for label in range(CLASSES)])
    for index in chosen:
        (folder / str(labels[index])).mkdir(parents=True, exist_ok=True)
        (folder / str(labels[index]) / f"{index}.png").write_bytes(png(pixels[index]))
    return pixels[chosen], torch.tensor(labels[chosen], dtype=torch.long)


def prepared(pixels: Array) -> Tensor:
    large = functional.interpolate(torch.tensor(pixels)[:, None] / 255, size=224, mode="bilinear")
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
    result: Tensor = (large - mean) / deviation
    return result


def features(weights: dict[str, Tensor], x: Tensor) -> Tensor:
    """ResNet-18 up to its head, written from the paper rather than from the INI file."""

    def unit(x: Tensor, conv: str, norm: str, stride: int) -> Tensor:
        kernel = weights[f"{conv}.weight"]
        y = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        mean, variance, scale, shift = (
            weights[f"{norm}.{n}"] for n in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(y, mean, variance, scale, shift)

    x = functional.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for name in (f"layer{stage}.{block}" for stage in range(1, 5) for block in range(2)):
        halves = f"{name}.downsample.0.weight" in weights
        y = unit(x, f"{name}.conv1", f"{name}.bn1", 2 if halves else 1).relu()
        shortcut = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if halves else x
        x = (unit(y, f"{name}.conv2", f"{name}.bn2", 1) + shortcut).relu()
    return x.mean((2, 3))


def logit_error(build: Path, base: Path, weights: dict[str, Tensor], images: Tensor, folder: Path) -> float:
    np.save(folder / "x.npy", images.numpy())
    files: list[str | Path] = ["--load", base, "--input", folder / "x.npy", "--output", folder / "y.npy"]
    logits_only = ["--set", "fc.activation=none", "--set", "Model.loss=none"]
    processes.run([build / "nntc", "predict", APPLICATION / "resnet18.ini", *files, *logits_only])
    expected = functional.linear(features(weights, images), weights["fc.weight"], weights["fc.bias"])
    return float(np.abs(np.load(folder / "y.npy").reshape(expected.shape) - expected.numpy()).max())


def head_accuracy(x: Tensor, y: Tensor, test_x: Tensor, test_y: Tensor, seed: int) -> float:
    head = torch.nn.Linear(x.shape[1], CLASSES)
    for parameter in head.parameters():
        torch.nn.init.zeros_(parameter)
    optimizer = torch.optim.Adam(head.parameters(), LEARNING_RATE)
    torch.manual_seed(seed)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            functional.cross_entropy(head(x[batch]), y[batch]).backward()
            optimizer.step()
    return 100 * float((head(test_x).argmax(1) == test_y).float().mean())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", type=Path, help="model.safetensors of timm/resnet18.a1_in1k")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--train", type=int, default=20, help="images of each class")
    parser.add_argument("--test", type=int, default=100, help="the same")
    options = parser.parse_args()
    weights = load_file(options.base)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train, labels = write_images(folder / "train", *read_idx(options.data, "train"), options.train)
        test, test_labels = write_images(folder / "test", *read_idx(options.data, "t10k"), options.test)
        images = torch.cat([prepared(train[:: options.train]), torch.randn(6, 3, 224, 224)])
        error = logit_error(options.build, options.base, weights, images, folder)
        print(f"largest difference of a logit, over {len(images)} images: {error:.2g}")

        start = time.monotonic()
        program = [options.build / "Applications" / "personalize", APPLICATION / "personalize.ini", options.base]
        ours = processes.run([*program, folder / "train", folder / "head.safetensors", folder / "test"])
        print(f"{ours.output}process peak: {ours.peak_bytes / 2**20:.1f} MiB, {time.monotonic() - start:.1f} s in all")
        print(f"head: {(folder / 'head.safetensors').stat().st_size} bytes")

    x, test_x = (
        torch.cat([features(weights, prepared(pixels[at : at + 4])) for at in range(0, len(pixels), 4)])
        for pixels in (train, test)
    )
    theirs = sorted(head_accuracy(x, labels, test_x, test_labels, seed) for seed in range(5))
    print(f"PyTorch in FP32, over 5 orders of the images: {theirs[2]:.2f}% ({theirs[0]:.2f} to {theirs[-1]:.2f})")
    accuracy = float(re.findall(r"test: ([\d.]+)%", ours.output)[0])
    return int(error > 1e-3 or accuracy < theirs[2] - 2)


if __name__ == "__main__":
    raise SystemExit(main())

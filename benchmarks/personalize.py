#!/usr/bin/env python3
"""Compares Applications/Personalize with PyTorch: a published ResNet-18's features, and a head trained on a few images.

The images are Fashion-MNIST's, written as PNG files. It needs torch, timm, onnxscript, numpy and this
project's Python package.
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
import timm
import torch
from torch import Tensor
from torch.nn import functional

import nntc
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


def feature_error(build: Path, base: Path, expected: Tensor, images: Tensor, folder: Path) -> float:
    np.save(folder / "x.npy", images.numpy())
    processes.run([build / "nntc", "predict", base, "--input", folder / "x.npy", "--output", folder / "y.npy"])
    return float(np.abs(np.load(folder / "y.npy") - expected.numpy()).max())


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
    parser.add_argument("--base", default="resnet18.a1_in1k", help="the name of a pretrained model of timm")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--train", type=int, default=20, help="images of each class")
    parser.add_argument("--test", type=int, default=100, help="the same")
    options = parser.parse_args()
    features = timm.create_model(options.base, pretrained=True, num_classes=0).eval().requires_grad_(False)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train, labels = write_images(folder / "train", *read_idx(options.data, "train"), options.train)
        test, test_labels = write_images(folder / "test", *read_idx(options.data, "t10k"), options.test)
        images = torch.cat([prepared(train[:: options.train]), torch.randn(6, 3, 224, 224)])
        base = folder / "base.onnx"
        nntc.from_torch(features, images[:2], base)
        error = feature_error(options.build, base, features(images), images, folder)
        print(f"largest difference of a feature, over {len(images)} images: {error:.2g}")

        start = time.monotonic()
        program = [options.build / "Applications" / "personalize", APPLICATION / "personalize.ini", base]
        ours = processes.run([*program, folder / "train", folder / "head.safetensors", folder / "test"])
        print(f"{ours.output}process peak: {ours.peak_bytes / 2**20:.1f} MiB, {time.monotonic() - start:.1f} s in all")
        print(f"head: {(folder / 'head.safetensors').stat().st_size} bytes")

    x, test_x = (
        torch.cat([features(prepared(pixels[at : at + 4])) for at in range(0, len(pixels), 4)])
        for pixels in (train, test)
    )
    theirs = sorted(head_accuracy(x, labels, test_x, test_labels, seed) for seed in range(5))
    print(f"PyTorch in FP32, over 5 orders of the images: {theirs[2]:.2f}% ({theirs[0]:.2f} to {theirs[-1]:.2f})")
    accuracy = float(re.findall(r"test: accuracy ([\d.]+)%", ours.output)[0])
    return int(error > 1e-3 or accuracy < theirs[2] - 2)


if __name__ == "__main__":
    raise SystemExit(main())

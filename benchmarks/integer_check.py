#!/usr/bin/env python3
"""Compares an integer model of a convolutional network with a NumPy model of it, layer by layer.

NumPy follows TensorFlow Lite's reference kernels, double rounding included. Each layer starts from the codes that nntc
gave for the layers before it, which are read by truncating the model. It needs numpy and safetensors.
"""

import argparse
import math
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

import processes
from ini_to_torch.description import Description, Section, read_description

Array = np.ndarray[Any, Any]


def rounded(x: Array) -> Array:
    result: Array = np.trunc(x + np.copysign(0.5, x)).astype(np.int64)
    return result


def times(x: Array, real: float) -> Array:
    """MultiplyByQuantizedMultiplier, in Python's integers, which do not overflow."""
    fraction, exponent = math.frexp(real)
    high = (x.astype(object) * 2 ** max(exponent, 0) * round(fraction * 2**31) + 2**30) >> 31
    if exponent < 0:
        high = (high + 2 ** (-exponent - 1) - (high < 0)) >> -exponent
    result: Array = high.astype(np.int64)
    return result


@dataclass
class Grid:
    """Codes count from the zero point."""

    scale: float
    low: int
    high: int

    def codes(self, x: Array) -> Array:
        return self.clamp(rounded(x / np.float32(self.scale)))

    def clamp(self, codes: Array, relu: bool = False) -> Array:
        result: Array = np.clip(codes, 0 if relu else self.low, self.high)
        return result


def windows(x: Array, layer: Section, size: tuple[int, int], fill: float) -> Array:
    (top, left), (down, across) = layer.pair("padding", "0"), layer.pair("stride", "1")
    padded = np.pad(x.astype(np.float64), ((0, 0), (0, 0), (top, top), (left, left)), constant_values=fill)
    result: Array = np.lib.stride_tricks.sliding_window_view(padded, size, (2, 3))[:, :, ::down, ::across]
    return result


def truncated_model(description: Description, last: str, logits: bool = False) -> str:
    """The INI text of a layer and all that it depends on."""
    wanted = {last}
    for layer in reversed(description.layers):
        wanted |= set(description.sources[layer.name]) if layer.name in wanted else set()
    text = "[Model]\nbatch_size = 4\n"
    for layer in (layer for layer in description.layers if layer.name in wanted):
        keys = layer.keys | {"input_layers": ",".join(description.sources[layer.name])}
        keys |= {"activation": ""} if logits and layer.name == last else {}
        text += f"[{layer.name}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items() if value)
    return text


def predict(nntc: Path, ini: str, weights: Path, samples: Path) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        model, output = Path(folder, "model.ini"), Path(folder, "output.npy")
        model.write_text(ini)
        processes.run([nntc, "predict", model, "--load", weights, "--input", samples, "--output", output])
        result: Array = np.load(output)
        return result


class Twin:
    def __init__(self, description: Description, weights: Path) -> None:
        with safe_open(weights, "np") as file:
            names = file.keys()
            self.tensors: dict[str, Array] = {name: file.get_tensor(name) for name in names}
            self.activations = file.metadata()["nntc.activations"]
        self.layers = {layer.name: layer for layer in description.layers}
        self.sources = description.sources
        self.known: dict[str, tuple[Array, Grid]] = {}

    def grid(self, name: str) -> Grid:
        low, high = (float(bound) for bound in self.tensors[name + ".range"])
        if self.activations == "qint16":
            return Grid(float(np.float32(max(-low, high) / 32767)), -32768, 32767)
        zero = math.floor(-low / ((high - low) / 255) + 0.5)
        return Grid(float(np.float32((high - low) / 255)), -zero, 255 - zero)

    def product(self, last: Section, grid: Grid) -> Array:
        folds = last.word("type") == "batch_normalization"
        layer = self.layers[self.sources[last.name][0]] if folds else last
        x, source = self.known[self.sources[layer.name][0]]
        weight = self.tensors[layer.name + ".weight"].astype(np.float64)
        steps = source.scale * self.tensors[layer.name + ".weight.scale"].astype(np.float64)
        bias = self.tensors.get(layer.name + ".bias", np.zeros_like(steps))
        if folds:
            mean, variance, gamma, beta = (
                self.tensors[f"{last.name}.{name}"].astype(np.float64)
                for name in ("running_mean", "running_var", "weight", "bias")
            )
            gain = gamma / np.sqrt(variance + last.real("epsilon", 1e-3))
            weight, steps, bias = (weight.T * np.sign(gain)).T, steps * abs(gain), (bias - mean) * gain + beta
        if weight.ndim == 4:
            sums = np.tensordot(weight, windows(x, layer, weight.shape[2:], 0), ((1, 2, 3), (1, 4, 5)))
        else:
            sums = weight @ x.reshape(len(x), -1).T
        channels = zip(sums.astype(np.int64), rounded(bias / steps), steps / grid.scale, strict=True)
        return np.stack([times(total + offset, real) for total, offset, real in channels], 1)

    def addition(self, layer: Section, grid: Grid) -> Array:
        terms = [self.known[name] for name in self.sources[layer.name]]
        twice, lift = 2 * max(source.scale for _, source in terms), 2 ** (15 if self.activations == "qint16" else 20)
        first, second = (times(x * lift, source.scale / twice) for x, source in terms)
        return times(first + second, twice / lift / grid.scale)

    def expected(self, layer: Section) -> tuple[Array, Grid]:
        if layer.word("type") in ("pooling2d", "flatten"):
            x, grid = self.known[self.sources[layer.name][0]]
            if layer.word("pooling") == "max":
                x = windows(x, layer, layer.pair("pool_size"), -np.inf).max((4, 5)).astype(np.int64)
            return (rounded(x.mean((2, 3), keepdims=True)) if layer.word("pooling") == "global_average" else x), grid
        grid = self.grid(layer.name)
        codes = self.addition(layer, grid) if layer.word("type") == "addition" else self.product(layer, grid)
        return grid.clamp(codes, layer.word("activation") == "relu"), grid

    def softmax(self, name: str) -> tuple[Array, Grid]:
        logits, source = self.known[name]
        steps, high = {"qint8": (256, 255), "uint8": (255, 255), "qint16": (32767, 32767)}[self.activations]
        powers = np.exp((logits - logits.max(1, keepdims=True)) * source.scale)
        grid = Grid(1 / steps, 0, high)
        return grid.codes(powers / powers.sum(1, keepdims=True)), grid


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("weights", type=Path, help="from nntc quantize --activations --uniform, with qint8 weights")
    parser.add_argument("samples", type=Path, help="a few inputs, as N:C:H:W .npy")
    parser.add_argument("--nntc", type=Path, default=Path("build/nntc"))
    args = parser.parse_args()
    description = read_description(args.model)
    twin, worst = Twin(description, args.weights), 0

    def compare(title: str, ini: str, expected: Array, grid: Grid) -> tuple[Array, Grid]:
        nonlocal worst
        actual = grid.codes(predict(args.nntc, ini, args.weights, args.samples)).reshape(expected.shape)
        gaps = abs(actual - expected)
        worst = max(worst, gaps.max())
        print(f"{title:28} at most {gaps.max()} codes apart; {np.mean(gaps > 0):.3%} differ")
        return actual, grid

    first, *rest = description.layers
    twin.known[first.name] = twin.grid(first.name).codes(np.load(args.samples)), twin.grid(first.name)
    for layer in rest:
        if layer.word("type") == "conv2d" and layer.name + ".range" not in twin.tensors:
            continue  # It is folded into its normalization.
        squashes = layer.word("activation") == "softmax"
        twin.known[layer.name] = compare(
            layer.name, truncated_model(description, layer.name, squashes), *twin.expected(layer)
        )
        if squashes:
            compare(layer.name + " softmax", truncated_model(description, layer.name), *twin.softmax(layer.name))
    sys.exit(0 if worst <= 1 else "some layer is more than one step from NumPy")


if __name__ == "__main__":
    main()

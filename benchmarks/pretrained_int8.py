#!/usr/bin/env python3
"""Quantizes pretrained timm models to int8 with the default settings, and compares their logits with PyTorch's in fp32.

It calibrates on crops of some photographs, and tests on crops of others. It fails if any cosine is below 0.98.
It needs the nntc package, torch, onnxscript, timm and scikit-image, and downloads the models from Hugging Face.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors import safe_open

import nntc
from integer_check import Array
from photographs import CALIBRATION_PHOTOS, TEST_PHOTOS, crops

MODELS = ["timm/mobilenetv2_100.ra_in1k", "timm/mobilenetv3_small_100.lamb_in1k"]
LEAST_COSINE = 0.98


def count_precisions(path: Path) -> str:
    with safe_open(path, "np") as file:
        wide = file.metadata()["nntc.activations"]
        activations = sum(".range" in name for name in list(file.keys()))
    weights = wide.count("weight=fp32")
    return f"{activations} | {wide.count('=qint16')} | {wide.count('=fp32') - weights} | {weights}"


def measure(name: str, calibration: Array, tests: Array, folder: Path) -> float:
    """Prints a row of the table, and returns the least cosine."""
    module = timm.create_model(f"hf_hub:{name}", pretrained=True).eval()
    with torch.no_grad():
        expected = module(torch.from_numpy(tests)).numpy()
    graph, weights = folder / "model.onnx", folder / "int8.safetensors"
    nntc.from_torch(module, torch.from_numpy(tests[:2]), graph)
    model = nntc.Model(graph, batch_size=4)
    model.quantize(weights, calibration)
    model.load(weights)
    actual = np.reshape(model.predict(tests), expected.shape)
    cosines = (actual * expected).sum(1) / np.linalg.norm(actual, axis=1) / np.linalg.norm(expected, axis=1)
    print(f"| `{name}` | {cosines.mean():.3f} | {cosines.min():.3f} | {count_precisions(weights)} |", flush=True)
    return float(cosines.min())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    calibration, tests = crops(CALIBRATION_PHOTOS, 224), crops(TEST_PHOTOS, 224)
    cosines = []
    print("| Model | Mean cosine | Least | Activations | In 16 bits | In fp32 | Weights in fp32 |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for name in parser.parse_args().models:
        with tempfile.TemporaryDirectory() as folder:
            cosines.append(measure(name, calibration, tests, Path(folder)))
    sys.exit(min(cosines) < LEAST_COSINE)


if __name__ == "__main__":
    main()

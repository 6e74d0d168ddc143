#!/usr/bin/env python3
"""Times a convolutional network in int8 against itself in fp32, and against ONNX Runtime in int8.

Both quantize the same weights by channel, and calibrate by min-max on crops of scikit-image's photographs. On crops of
other photographs, it also compares the features that enter the last layer with those of fp32.
It needs numpy, safetensors, scikit-image, onnx and onnxruntime.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import InferenceSession as Session
from onnxruntime import quantization
from safetensors.numpy import load_file

import processes
from ini_to_torch.description import Description, Section, read_description
from integer_check import Array, predict, truncated_model
from photographs import CALIBRATION_PHOTOS, TEST_PHOTOS, crops


def onnx_steps(layer: Section) -> list[tuple[str, list[str], dict[str, Any]]]:
    """Each is an operator, the names of its weights, and its attributes."""
    window = {"strides": layer.pair("stride", "1"), "pads": layer.pair("padding", "0") * 2}
    steps: dict[str, tuple[str, list[str], dict[str, Any]]] = {
        "conv2d": ("Conv", ["weight", "bias"], window),
        "batch_normalization": (
            "BatchNormalization",
            ["weight", "bias", "running_mean", "running_var"],
            {"epsilon": layer.real("epsilon", 1e-3)},
        ),
        "max": ("MaxPool", [], window | {"kernel_shape": layer.pair("pool_size", "1")}),
        "global_average": ("GlobalAveragePool", [], {}),
        "addition": ("Add", [], {}),
        "flatten": ("Flatten", [], {}),
        "fully_connected": ("Gemm", ["weight", "bias"], {"transB": 1}),
        "relu": ("Relu", [], {}),
        "softmax": ("Softmax", [], {}),
    }
    words = [layer.word("pooling") or layer.word("type"), layer.word("activation"), "flatten" * layer.flag("flatten")]
    return [steps[word] for word in words if word]


def onnx_model(description: Description, weights: Path) -> onnx.ModelProto:
    tensors, nodes, used = load_file(weights), [], []
    first, *rest = description.layers
    for layer in rest:
        inputs, steps = description.sources[layer.name], onnx_steps(layer)
        for at, (operator, names, attributes) in enumerate(steps, 1):
            own = [name for name in (f"{layer.name}.{name}" for name in names) if name in tensors]
            output = layer.name if at == len(steps) else f"{layer.name}/{at}"
            nodes.append(onnx.helper.make_node(operator, inputs + own, [output], **attributes))
            used += [onnx.numpy_helper.from_array(tensors[name], name) for name in own]
            inputs = [output]
    declare = onnx.helper.make_tensor_value_info
    image = declare(first.name, onnx.TensorProto.FLOAT, ["batch", *first.shape("input_shape")])
    result = declare(rest[-1].name, onnx.TensorProto.FLOAT, ["batch", rest[-1].integer("unit")])
    graph = onnx.helper.make_graph(nodes, "network", [image], [result], used)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=9)


class Samples:
    def __init__(self, name: str, images: Array) -> None:
        self.batches = ({name: image[None]} for image in images)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.batches, None)


def onnx_session(description: Description, weights: Path, images: Array, folder: Path, threads: int) -> Session:
    """Unsigned activations and signed weights are its fast path on x86."""
    floats, folded, integers = (folder / f"{name}.onnx" for name in ("floats", "folded", "integers"))
    onnx.save(onnx_model(description, weights), floats)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    Session(floats, options)
    samples = Samples(description.layers[0].name, images)
    quantization.quantize_static(
        folded, integers, samples, per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return Session(integers, options)


def onnx_step_ms(session: Session, batch: Array, seconds: float) -> float:
    steps: list[float] = []
    while sum(steps) < seconds or len(steps) < 4:
        start = time.perf_counter()
        session.run(None, {session.get_inputs()[0].name: batch})
        steps.append(time.perf_counter() - start)
    time.sleep(0.2)  # Its threads spin for a while.
    return 1000 * statistics.median(steps[1:])


def print_cosines(nntc: Path, description: Description, files: list[Path], samples: Path) -> None:
    ini = truncated_model(description, description.sources[description.layers[-1].name][0])
    a, b = (predict(nntc, ini, file, samples).squeeze() for file in files)
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    print(f"cosine of the features with fp32's: mean {cosines.mean():.4f}, minimum {cosines.min():.4f}")


def race(args: argparse.Namespace, folder: Path) -> None:
    description = read_description(args.model)
    side, batch_size = description.layers[0].shape("input_shape")[1], description.model.integer("batch_size", 1)
    images, tests = crops(CALIBRATION_PHOTOS, side), crops(TEST_PHOTOS, side)
    for name, array in (("x", images), ("y", np.zeros(len(images), np.int32)), ("tests", tests)):
        np.save(folder / name, array)
    data = [f"--set=train_set.{key}" for key in ("type=npy", f"path={folder}/x.npy", f"label_path={folder}/y.npy")]
    floats, integers = args.weights or folder / "floats", folder / "integers"
    if not args.weights:
        processes.run([args.nntc, "train", args.model, *data, "--steps=0", "--save", floats])
    command = [args.nntc, "quantize", args.model, *data, "--load", floats, "--save", integers, "--no-eval"]
    processes.run([*command, "--activations=qint8", "--calibration", args.calibration])
    print_cosines(args.nntc, description, [floats, integers], folder / "tests.npy")

    session = onnx_session(description, floats, images, folder, args.threads)
    bench = [args.nntc, "bench", args.model, "--inference", "--json", f"--threads={args.threads}", "--seconds=0.7"]
    rounds, pools = [], []
    for _ in range(args.rounds):
        ours = [json.loads(processes.run([*bench, "--load", file]).output) for file in (floats, integers)]
        pools = [run["pool_bytes"] / 2**20 for run in ours]
        theirs = onnx_step_ms(session, np.resize(tests, (batch_size, *tests.shape[1:])), 0.7)
        rounds.append([*(run["step_ms"] for run in ours), theirs])
    fp32, int8, onnx_ms = np.median(rounds, axis=0)
    print(f"fp32 {fp32:.1f} ms in {pools[0]:.1f} MiB; int8 {int8:.1f} ms in {pools[1]:.1f} MiB")
    print(f"ONNX Runtime {onnxruntime.__version__} in int8 {onnx_ms:.1f} ms")
    print(f"int8 is {fp32 / int8:.2f} times as fast as fp32, and {onnx_ms / int8:.2f} times as fast as ONNX Runtime")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("weights", type=Path, nargs="?", help="by default, the initial ones")
    parser.add_argument("--nntc", type=Path, default=Path("build/nntc"))
    parser.add_argument("--calibration", default="min-max", help="for nntc alone")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    with tempfile.TemporaryDirectory() as folder:
        race(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Exports models, checks the files with onnx.checker, and compares ONNX Runtime's outputs with our own.

The table has the errors against the model that was exported and against the file imported again, and the nodes that
ONNX Runtime runs: all, its integer kernels, and the convolutions and dense layers that it leaves in floats.

A model is an INI file, an ONNX file, or a line of a .txt file such as test/nntrainer-c/frontends/export_models.txt. INI
models get random weights. The batch size and the length differ from those that the model was compiled for. It needs
the nntc package, onnx and onnxruntime.
"""

import argparse
import fnmatch
import logging
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization

import nntc

FLOAT_TOLERANCE = 1e-4
INTEGER_TOLERANCE = 0.02
COMPILED_BATCH = 4
FLOAT_PRODUCTS = ("Conv", "FusedConv", "NhwcFusedConv", "Gemm", "FusedGemm")

Arrays = dict[str, NDArray[np.generic]]


def list_models(paths: list[Path], folder: Path) -> Iterator[tuple[str, Path]]:
    for path in paths:
        if path.suffix != ".txt":
            yield path.parent.name if path.stem in ("model", "default", "train") else path.stem, path
            continue
        for line in path.read_text().splitlines():
            if line and not line.startswith("#"):
                name, *words = line.split()
                header = [] if words[0] == "[Model]" else ["[Model]"]
                (folder / f"{name}.ini").write_text("\n".join(header + words) + "\n")
                yield name, folder / f"{name}.ini"


def random_weight(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.float64]:
    if name.endswith(("running_var", "num_samples")):
        return rng.uniform(0.5, 1.5, shape)
    if len(shape) > 1:
        return rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
    return rng.uniform(0.5, 1.5, shape) if name.endswith(".weight") else rng.normal(0, 0.1, shape)


def random_inputs(graph: onnx.GraphProto, batch: int, length: int, rng: np.random.Generator) -> Arrays:
    arrays: Arrays = {}
    for port in graph.input:
        tensor = port.type.tensor_type
        shape = [{"batch": batch, "length": length}.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if port.name.startswith("count"):
            arrays[port.name] = rng.integers(1, 4, shape).astype(dtype)
        elif port.name.startswith("ids") or dtype != np.float32:
            arrays[port.name] = rng.integers(0, 3 if "ids" in port.name else 2, shape).astype(dtype)
        else:
            low, high = (0.5, 1.5) if port.name.startswith("positive") else (-2, 2)
            arrays[port.name] = rng.uniform(low, high, shape).astype(dtype)
    return arrays


def longest_length(model: nntc.Model, graph: onnx.GraphProto) -> int:
    for port, shape in zip(graph.input, model.inputs.values(), strict=True):
        dims = port.type.tensor_type.shape.dim
        if any(dim.dim_param == "length" for dim in dims):
            fixed = np.prod([dim.dim_value for dim in dims if dim.dim_value])
            return int(np.rint(float(np.prod(shape) / fixed) ** (1 / sum(dim.dim_param == "length" for dim in dims))))
    return 0


def predict(model: nntc.Model, inputs: Arrays) -> list[NDArray[np.generic]]:
    results = model.predict(dict(zip(model.inputs, inputs.values(), strict=True)))
    return list(results.values()) if isinstance(results, dict) else [results]


def start_session(path: Path) -> tuple[onnxruntime.InferenceSession, Counter[str]]:
    """Returns a session, and the operators that it runs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.optimized_model_filepath = str(path.with_suffix(".optimized.onnx"))
    session = onnxruntime.InferenceSession(path, options)
    optimized = onnx.load(options.optimized_model_filepath, load_external_data=False)
    return session, Counter(node.op_type for node in optimized.graph.node)


def largest_error(model: nntc.Model, path: Path, session: onnxruntime.InferenceSession, floor: float) -> float:
    """Returns the error over the largest output, or over the floor if that is larger."""
    rng = np.random.default_rng(1)
    graph = onnx.load(path, load_external_data=False).graph
    longest, error = longest_length(model, graph), 0.0
    for batch, length in [(3, longest - 5), (1, longest // 2 + 2), (2, longest)] if longest else [(3, 0)]:
        inputs = random_inputs(graph, batch, length, rng)
        for theirs, ours in zip(session.run(None, inputs), predict(model, inputs), strict=True):
            expected = ours.astype(np.float64)
            difference = np.abs(theirs.reshape(expected.shape) - expected).max() / max(np.abs(expected).max(), floor)
            error = max(error, difference if np.isfinite(difference) else np.inf)
    return error


def calibration_inputs(model: nntc.Model, path: Path) -> Arrays:
    model.export(path)
    graph = onnx.load(path, load_external_data=False).graph
    return random_inputs(graph, 16, longest_length(model, graph), np.random.default_rng(2))


def quantize_with_onnxruntime(model: nntc.Model, path: Path, activations: str, per_channel: bool) -> None:
    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self) -> None:
            self.batches = iter([calibration_inputs(model, floats)])

        def get_next(self) -> Arrays | None:
            return next(self.batches, None)

    floats = path.with_name("floats.onnx")
    reader = Reader()
    quantization.quant_pre_process(floats, path, skip_symbolic_shape=True)
    kind = quantization.QuantType.QUInt8 if activations == "uint8" else quantization.QuantType.QInt8
    quantization.quantize_static(path, path, reader, per_channel=per_channel, activation_type=kind)


def check(source: Path, folder: Path, arguments: argparse.Namespace) -> tuple[bool, str]:
    path, weights = folder / "exported.onnx", folder / "integer.safetensors"
    path.unlink(missing_ok=True)
    weights.unlink(missing_ok=True)
    keys = {"batch_size": COMPILED_BATCH, "threads": 1}
    floor, tolerance = (1.0, INTEGER_TOLERANCE) if arguments.activations else (1e-6, FLOAT_TOLERANCE)
    with nntc.Model(source, sections={"Model": {"float_islands": True, **keys}}) as model:
        if source.suffix == ".ini":
            rng = np.random.default_rng(0)
            model.set_weights({name: random_weight(name, array.shape, rng) for name, array in model.weights().items()})
        if arguments.their_quantizer:
            quantize_with_onnxruntime(model, path, arguments.activations, arguments.their_quantizer == "per-channel")
        else:
            if arguments.activations:
                samples = dict(zip(model.inputs, calibration_inputs(model, path).values(), strict=True))
                model.quantize(weights, samples, activations=arguments.activations, force=True)
                model.load(weights)
            model.export(path)
            onnx.checker.check_model(path, full_check=True)
        session, operators = start_session(path)
        errors = [] if arguments.their_quantizer else [largest_error(model, path, session, floor)]
        longest = longest_length(model, onnx.load(path, load_external_data=False).graph)
    with nntc.Model(path, sections={"Model": {**keys, **({"max_length": longest} if longest else {})}}) as imported:
        errors.append(largest_error(imported, path, session, floor))
    text = "".join(f"{error:10.1e}" for error in errors).rjust(20) + f" {path.stat().st_size:12,} {operators.total():6}"
    if arguments.activations:
        integer = sum(count for name, count in operators.items() if name.startswith(("QLinear", "QGemm")))
        text += f" {integer:8} {sum(operators[name] for name in FLOAT_PRODUCTS):15}"
    return max(errors) <= tolerance, text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="check the models of these names")
    parser.add_argument("--activations", choices=("qint8", "uint8", "qint16"), help="quantize each model first")
    parser.add_argument("--their-quantizer", choices=("per-channel", "per-tensor"), help="let ONNX Runtime do that")
    arguments = parser.parse_args()
    if arguments.their_quantizer and arguments.activations not in ("qint8", "uint8"):
        parser.error("--their-quantizer needs --activations qint8 or uint8")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    integer_columns = f" {'integer':>8} {'float products':>15}" if arguments.activations else ""
    print(f"{'model':24} {'exported':>10}{'imported':>10} {'bytes':>12} {'nodes':>6}{integer_columns}")
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, source in list_models(arguments.models, Path(folder)):
            if not any(fnmatch.fnmatch(name, pattern) for pattern in arguments.only):
                continue
            try:
                passes, text = check(source, Path(folder), arguments)
            except Exception as failure:  # ONNX Runtime's errors share no other base.
                passes, text = False, str(failure)
            failures += not passes
            print(f"{name:24} {text}{'' if passes else '  FAILED'}", flush=True)
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Runs ONNX's own node tests through the nntc package, and counts those that pass, are refused and are wrong.

It takes the tests of the listed operators whose tensors are float32, int32, int64 or bool. Inputs that decide a shape
become constants. It needs the onnx package, and fails if a result is wrong or too few tests pass.
"""

import argparse
import fnmatch
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests

import nntc

REQUIRED_SHARE = 0.9
DTYPES = {"float32", "int32", "int64", "bool"}

# These cover the exports of the models of check_onnx.py, and other common models.
OPERATORS = """
Abs Add And AveragePool BatchNormalization Cast CastLike Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos
DequantizeLinear Div Dropout DynamicQuantizeLinear Elu Equal Erf Exp Expand Flatten GRU Gather GatherElements GatherND
Gelu Gemm GlobalAveragePool Greater GreaterOrEqual HardSigmoid HardSwish Identity InstanceNormalization IsNaN LSTM
LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax MatMul MatMulInteger Max MaxPool Min Mod Mul Neg Not PRelu
Pad Pow QuantizeLinear RandomUniformLike Range Reciprocal ReduceMax ReduceMean ReduceSum Relu Reshape Resize SequenceAt
Shape Sigmoid Sin Slice Softmax Softplus Split SplitToSequence Sqrt Squeeze Sub Tanh Tile Transpose Trilu Unsqueeze
Where
"""

# The index of each operator's first input that decides a shape. All later ones do too, but for Pad's value.
FIRST_SHAPE_INPUT = {"ConstantOfShape": 0, "Range": 0} | dict.fromkeys(
    ["CumSum", "Expand", "Pad", "Reshape", "Resize", "Slice", "Split", "Squeeze", "Tile", "Unsqueeze"], 1
)


def shape_inputs(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        first = 1 if node.op_type.startswith("Reduce") else FIRST_SHAPE_INPUT.get(node.op_type, len(node.input))
        yield from (name for i, name in enumerate(node.input) if i >= first and (node.op_type, i) != ("Pad", 2))


def as_array(value: object) -> object:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def tensors_of(case: TestCase) -> tuple[list[object], list[object]]:
    """Returns the inputs and the expected outputs."""
    assert case.data_sets
    inputs, outputs = case.data_sets[0]
    return [as_array(value) for value in inputs], [as_array(value) for value in outputs]


def has_plain_dtypes(case: TestCase) -> bool:
    values = [value for part in tensors_of(case) for value in part]
    return all(isinstance(value, np.ndarray | np.generic) and value.dtype.name in DTYPES for value in values)


def write_model(model: onnx.ModelProto, values: list[object], path: Path) -> dict[str, Any]:
    """Returns the inputs that are left."""
    graph = model.graph
    inputs = dict(zip((port.name for port in graph.input), values, strict=True))
    for name in set(shape_inputs(graph)) & set(inputs):
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(inputs.pop(name)), name))
        graph.input.remove(next(port for port in graph.input if port.name == name))
    onnx.save(model, path)
    return inputs


def judge(case: TestCase, path: Path) -> tuple[str, str]:
    """Returns the verdict and its reason."""
    assert case.model
    given, wanted = tensors_of(case)
    inputs = write_model(case.model, given, path)
    try:
        outputs = nntc.Model(path).run(inputs)
    except (nntc.Error, ValueError, TypeError) as error:
        return "refused", str(error).replace(f"{path}: ", "")
    for port, value in zip(case.model.graph.output, wanted, strict=True):
        actual, expected = outputs[port.name], np.asarray(value)
        if actual.shape != expected.shape or (expected.dtype.name in DTYPES and actual.dtype != expected.dtype):
            return "wrong", f"{port.name} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
        if not np.allclose(actual, expected.astype(np.float64), case.rtol, case.atol, equal_nan=True):
            return "wrong", f"{port.name} is off by {np.abs(actual - expected.astype(np.float64)).max():.3g}"
    return "passed", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="the names of the tests to run, such as 'test_resize*'")
    parser.add_argument(
        "--all", action="store_true", help="also take other operators and dtypes, and expanded functions"
    )
    arguments = parser.parse_args()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            assert case.model
            operators = {node.op_type for node in case.model.graph.node}
            is_listed = operators <= set(OPERATORS.split()) and "_expanded" not in case.name
            is_named = any(fnmatch.fnmatch(case.name, pattern) for pattern in arguments.patterns or ["*"])
            if not is_named or not (arguments.all or (is_listed and has_plain_dtypes(case))):
                continue
            verdict, reason = judge(case, Path(folder) / "model.onnx")
            counts[verdict] += 1
            if reason:
                print(f"{verdict:8}{case.name}: {reason}", flush=True)
    share = counts["passed"] / max(counts.total(), 1)
    print(f"Of {counts.total()} tests, {counts['passed']} pass ({share:.1%}), ", end="")
    print(f"{counts['refused']} are refused and {counts['wrong']} are wrong.")
    sys.exit(bool(counts["wrong"]) or (share < REQUIRED_SHARE and not arguments.all))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Records in recorded_qdq/ what ONNX Runtime's quantizer makes of a small model, and what ONNX Runtime then computes.

It needs onnx and onnxruntime.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnxruntime import quantization

FOLDER = Path(__file__).parent / "recorded_qdq"
SETTINGS = {
    "uint8_per_channel": {"activation_type": quantization.QuantType.QUInt8, "per_channel": True},
    "int8_per_tensor": {"activation_type": quantization.QuantType.QInt8, "per_channel": False},
}
WEIGHTS = {
    "first.weight": (6, 3, 3, 3),
    "first.bias": (6,),
    "depthwise.weight": (6, 1, 3, 3),
    "dense.weight": (8, 48),
    "dense.bias": (8,),
    "last.weight": (8, 5),
}


def build(rng: np.random.Generator) -> onnx.ModelProto:
    node = helper.make_node
    nodes = [
        node("Conv", ["x", "first.weight", "first.bias"], ["a"], pads=[1, 1, 1, 1], strides=[2, 2]),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "depthwise.weight"], ["c"], pads=[1, 1, 1, 1], group=6),
        node("Sigmoid", ["c"], ["gate"]),
        node("Mul", ["c", "gate"], ["d"]),
        node("Add", ["b", "d"], ["e"]),
        node("Concat", ["e", "c"], ["f"], axis=1),
        node("MaxPool", ["f"], ["g"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Reshape", ["g", "rows"], ["h"]),
        node("Gemm", ["h", "dense.weight", "dense.bias"], ["i"], transB=1),
        node("MatMul", ["i", "last.weight"], ["y"]),
    ]
    tensors = {name: rng.normal(0, 0.2, shape).astype(np.float32) for name, shape in WEIGHTS.items()}
    tensors["rows"] = np.array([0, 48])
    graph = helper.make_graph(
        nodes,
        "small",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 3, 8, 8])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", 5])],
        [onnx.numpy_helper.from_array(array, name) for name, array in tensors.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


class Reader(quantization.CalibrationDataReader):
    def __init__(self, x: np.ndarray) -> None:
        self.batches = iter([{"x": x}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (4, 3, 8, 8)).astype(np.float32)
    FOLDER.mkdir(exist_ok=True)
    np.save(FOLDER / "x.npy", x)
    with tempfile.TemporaryDirectory() as temporary:
        floats = Path(temporary) / "floats.onnx"
        onnx.save(build(rng), floats)
        for name, settings in SETTINGS.items():
            path = FOLDER / f"{name}.onnx"
            quantization.quantize_static(floats, path, Reader(x), **settings)
            np.save(FOLDER / f"{name}.npy", onnxruntime.InferenceSession(path).run(None, {"x": x})[0])


if __name__ == "__main__":
    main()

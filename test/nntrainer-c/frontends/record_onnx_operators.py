#!/usr/bin/env python3
"""Records what ONNX Runtime gives for seeded nodes of the operators that have no weights, for onnx_operators_test.cpp.

Usage: record_onnx_operators.py [ROUNDS] > recorded/onnx_operators.txt

A case is a `node` line, and a line for each attribute, input and output. A tensor is its type, rank, sizes and
elements. An `input` may depend on data, and a `setting` must be a constant.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime

Array = np.ndarray[Any, Any]
Choice = TypeVar("Choice")
rng = np.random.default_rng(0)


@dataclass
class Setting:
    array: Array


@dataclass
class Case:
    operator: str
    inputs: list[Array | Setting | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    opset: int = 21
    outputs: int = 1


def between(low: int, high: int) -> int:
    return int(rng.integers(low, high + 1))


def pick(*choices: Choice) -> Choice:
    return choices[between(0, len(choices) - 1)]


def sizes(rank: int, most: int = 3) -> list[int]:
    return [between(1, most) for _ in range(rank)]


def tensor(shape: list[int], dtype: type = np.float32) -> Array:
    """Floats differ from each other and from 0, so that finite differences meet no ties."""
    count = int(np.prod(shape))
    if dtype != np.float32:
        limit = 1 if dtype == np.bool_ else 5
        return np.asarray(rng.integers(-limit, limit + 1, shape)).astype(dtype)
    steps = rng.permutation(max(count, 64))[:count] - max(count, 64) // 2 + 0.5
    return np.asarray(steps / 8, np.float32).reshape(shape)


def any_tensor(shape: list[int]) -> Array:
    return tensor(shape, pick(np.float32, np.float32, np.int64, np.bool_))


def integers(values: int | list[int]) -> Setting:
    return Setting(np.array(values, np.int64))


def broadcast_pair(dtype: type) -> list[Any]:
    shape = sizes(between(1, 3))
    other = [pick(1, size) for size in shape[between(0, len(shape)) :]]
    return [tensor(shape, dtype), tensor(other, dtype)][:: pick(1, -1)]


def arithmetic() -> Iterator[Case]:
    for dtype in (np.float32, np.int64):
        for name in ("Add", "Sub", "Mul", "Max", "Min", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"):
            yield Case(name, broadcast_pair(dtype))
        a, b = broadcast_pair(dtype)
        b = (b + np.where(b < 0, -1.4, 1.4)).astype(dtype)
        yield Case("Div", [a, b])
        yield Case("Mod", [a, b], {"fmod": int(dtype == np.float32)})
        for name in ("Abs", "Neg", "Sign"):
            yield Case(name, [tensor([5], dtype)])
        yield Case("Clip", [tensor([6], dtype), pick(None, np.array(-1, dtype)), np.array(2, dtype)])
        yield Case("Pow", [tensor([4], dtype), np.array(pick(2, 3), pick(np.float32, np.int64))])
        yield Case("Where", [tensor([2, 1, 1, 1], np.bool_), *broadcast_pair(dtype)])
        yield Case("Cast", [tensor([6], dtype)], {"to": pick(1, 3, 6, 7, 9, 10)})
    yield Case("Pow", [np.abs(tensor([2, 3])) + 1, tensor([3])])
    yield Case("Add", [tensor([6], np.int8) * 25, tensor([6], np.int8) * 25])
    yield Case("CastLike", [tensor([4]), tensor([1], np.int64)])
    for name in ("Sum", "Mean"):
        yield Case(name, [tensor([2, 3]), tensor([3]), tensor([2, 1])])
    for name in ("And", "Or", "Xor"):
        yield Case(name, broadcast_pair(np.bool_))
    yield Case("Not", [tensor([4], np.bool_)])
    special = np.array([0, np.nan, np.inf, -np.inf], np.float32)
    yield Case("IsNaN", [special])
    yield Case("IsInf", [special], {"detect_negative": between(0, 1), "detect_positive": between(0, 1)})


def functions() -> Iterator[Case]:
    for name in (
        "Ceil",
        "Cos",
        "Erf",
        "Exp",
        "Floor",
        "HardSwish",
        "Mish",
        "Relu",
        "Sigmoid",
        "Sin",
        "Softplus",
        "Tanh",
    ):
        yield Case(name, [tensor([6])])
    for name in ("Log", "Reciprocal", "Sqrt", "Tan"):
        yield Case(name, [np.abs(tensor([4])) / 8 + 0.5])
    yield Case("Round", [np.array([-2.5, -0.5, 0.4, 1.5, 2.5], np.float32)])
    for name in ("Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "Swish"):
        for attributes in ({}, {"alpha": 0.75}):
            yield Case(name, [tensor([6])], attributes, 24 if name == "Swish" else 21)
    for approximate in ("none", "tanh"):
        yield Case("Gelu", [tensor([6])], {"approximate": approximate})
    yield Case("PRelu", [tensor([2, 3, 2]), tensor([3, 1])])
    for name in ("Softmax", "LogSoftmax"):
        for opset in (11, 13):
            yield Case(name, [tensor([2, 3, 2])], pick({}, {"axis": between(-3, 2)}), opset)


def shapes() -> Iterator[Case]:
    yield Case("Identity", [any_tensor([2])])
    yield Case("Shape", [any_tensor(sizes(4))], {"start": pick(-5, -3, 0, 2), "end": pick(-1, 3, 9)})
    yield Case("Size", [any_tensor(sizes(3))])
    yield Case("Reshape", [any_tensor([2, 3, 2]), integers(pick([0, -1], [-1, 0, 1], [12]))])
    yield Case("Flatten", [any_tensor(sizes(3))], {"axis": between(-3, 3)})
    yield Case("Squeeze", [any_tensor([1, 2, 1]), pick(None, integers([-1]))])
    yield Case("Squeeze", [any_tensor([1, 2, 1])], {"axes": [0]}, 11)
    yield Case("Unsqueeze", [any_tensor([2, 3]), integers([pick(-1, 1), 0])])
    yield Case("Unsqueeze", [any_tensor([2])], {"axes": [2, 0]}, 11)
    yield Case("Transpose", [any_tensor([2, 3, 2, 2])], pick({}, {"perm": rng.permutation(4).tolist()}))
    yield Case("Expand", [any_tensor([3, 1]), integers([2, 1, 2])])
    yield Case("ConstantOfShape", [integers(sizes(2))])
    yield Case("Range", [integers(between(5, 9)), integers(-2), integers(between(-3, -1))])
    yield Case("Range", [Setting(np.array(value, np.float32)) for value in (0.5, 3, 0.75)])
    yield Case("Concat", [tensor([2, size, 2]) for size in sizes(3)], {"axis": pick(1, -2)})
    yield Case("Concat", [tensor([2, 2]), Setting(tensor([2, 0]))], {"axis": 1})
    for mode in ("DCR", "CRD"):
        yield Case("DepthToSpace", [tensor([1, 8, 1, 2])], {"blocksize": 2, "mode": mode})
    yield Case("SpaceToDepth", [tensor([1, 2, 2, 4])], {"blocksize": 2})


def indexing() -> Iterator[Case]:
    for step in (1, 2, -1, -3):
        start, end = pick(0, 1, -4, -9), pick(3, -1, 2**63 - 1)
        if step < 0:
            start, end = pick(3, -1, 9), pick(0, -4, -(2**63))
        yield Case("Slice", [any_tensor([2, 5, 2]), *map(integers, ([start, 1], [end, 2], [-2, 0], [step, 1]))])
    yield Case("Split", [any_tensor([2, 7])], {"axis": -1, "num_outputs": 3}, outputs=3)
    yield Case("Split", [any_tensor([5, 2]), integers([2, 3])], outputs=2)
    yield Case("Split", [any_tensor([4])], {"split": [3, 1]}, 11, 2)
    for mode in ("constant", "reflect", "edge", "wrap"):
        pads = integers([between(-1, 2), between(0, 2), between(0, 2), between(-1, 2)])
        yield Case("Pad", [tensor([4, 1, 4]), pads, pick(None, tensor([])), integers([0, -1])], {"mode": mode})
    yield Case("Pad", [tensor([2, 2], np.int64), integers([1, 0, 0, 2]), np.array(7)], opset=11)
    yield Case("Tile", [any_tensor([2, 1, 2]), integers(sizes(3))])
    for upper in (0, 1):
        yield Case("Trilu", [any_tensor([2, 3, 3]), pick(None, np.array(between(-2, 2)))], {"upper": upper})
    for rank in range(3):
        yield Case("Gather", [any_tensor([3, 3]), rng.integers(-3, 3, sizes(rank))], {"axis": between(-2, 1)})
        yield Case("GatherElements", [any_tensor([3, 3]), rng.integers(-3, 3, sizes(2))], {"axis": between(-2, 1)})
    for batch_dims in (0, 1):
        indices = rng.integers(-2, 2, [2, between(1, 3), between(1, 2)])
        yield Case("GatherND", [any_tensor([2, 3, 2]), indices], {"batch_dims": batch_dims})
    yield Case("ScatterND", [tensor([3, 2, 2]), np.array([[2, -1], [0, 1]]), tensor([2, 2])])
    yield Case("ScatterND", [tensor([3, 2]), np.array([[1], [-2]]), tensor([2, 2])], {"reduction": "add"})


def reductions() -> Iterator[Case]:
    for name in ("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"):
        axes, keepdims = rng.permutation(4)[: between(1, 3)].tolist(), between(0, 1)
        yield Case("Reduce" + name, [tensor([2, 2, 1, 3]) / 2, pick(None, integers(axes))], {"keepdims": keepdims})
    for name in ("Max", "Mean", "Prod", "Sum"):
        yield Case("Reduce" + name, [tensor([2, 3], np.int64)], {"axes": [-1]}, 11)
    yield Case("ReduceMean", [tensor([2, 2, 2, 3]), integers([-1, -2])], {"keepdims": between(0, 1)})
    yield Case("ReduceSum", [tensor([2, 2])], {"noop_with_empty_axes": 1})
    for name in ("GlobalAveragePool", "GlobalMaxPool"):
        yield Case(name, [tensor([2, 2, *sizes(between(1, 3), 2)])])
    for dtype in (np.float32, np.int32):
        for name in ("ArgMax", "ArgMin"):
            attributes = {"axis": between(-2, 1), "keepdims": between(0, 1), "select_last_index": between(0, 1)}
            yield Case(name, [tensor([3, 6], dtype) // 3], attributes)
        directions = {"exclusive": between(0, 1), "reverse": between(0, 1)}
        yield Case("CumSum", [tensor([3, 3], dtype), integers(between(-2, 1))], directions)
    equations = {
        "bij,bjk->bik": ([2, 2, 3], [2, 3, 2]),
        "...qd,...kd": ([2, 1, 2, 2], [1, 2, 3, 2]),
        "ab, c -> ca": ([2, 3], [2]),
        "ij,jk,ki->": ([2, 3], [3, 2], [2, 2]),
        "ba": ([2, 3],),
    }
    for equation, operands in equations.items():
        yield Case("Einsum", [tensor(shape) for shape in operands], {"equation": equation})


def pooling() -> Iterator[Case]:
    for name in ("MaxPool", "AveragePool"):
        for rank in (1, 1, 2, 2, 2, 3):
            kernel = sizes(rank, 3 if rank < 3 else 2)
            attributes: dict[str, Any] = {"kernel_shape": kernel, "strides": sizes(rank)}
            if between(0, 3):
                attributes["pads"] = [between(0, size - 1) for size in kernel * 2]
                attributes["dilations"] = pick([1] * rank, sizes(rank, 2))
                attributes["ceil_mode"] = between(0, 1)
            else:
                attributes["strides"] = [between(1, size) for size in kernel]
                attributes["auto_pad"] = pick("VALID", "SAME_UPPER", "SAME_LOWER")
            if name == "AveragePool":
                is_disputed = attributes.get("ceil_mode") and max(attributes["dilations"]) > 1
                attributes["count_include_pad"] = 0 if is_disputed else between(0, 1)
            yield Case(name, [tensor([1, 2, *([[7], [5, 5], [3, 3, 3]][rank - 1])])], attributes)


def resizing() -> Iterator[Case]:
    modes = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
    for mode in ("nearest", "linear", "cubic"):
        for coordinates in modes:
            attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": coordinates}
            if mode == "nearest":
                attributes["nearest_mode"] = pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
            if mode == "cubic":
                attributes |= {"exclude_outside": between(0, 1), "cubic_coeff_a": pick(-0.5, -0.75)}
            scales = Setting(np.array([1, 1, pick(0.6, 1, 1.5), pick(0.5, 0.75, 2)], np.float32))
            target = pick([scales], [None, integers([1, 1, between(1, 6), between(2, 4)])])
            if coordinates == "half_pixel_symmetric":  # Only with scales does it differ from half_pixel.
                target = [scales]
            yield Case("Resize", [tensor([1, 1, 4, 5]), None, *target], attributes)
    double = Setting(np.array([1, 1, 2, 2], np.float32))
    for attributes in ({"mode": "linear"}, {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}):
        yield Case("Resize", [tensor([1, 2, 2, 2]), Setting(tensor([0])), double], attributes, 11)
    for mode in ("linear", "cubic"):
        attributes = {"mode": mode, "antialias": 1, "exclude_outside": between(0, 1)}
        yield Case("Resize", [tensor([1, 1, 5, 7]), None, None, integers([1, 1, 2, 3])], attributes)
    attributes = {"mode": "linear", "axes": [3, 2], "keep_aspect_ratio_policy": pick("not_larger", "not_smaller")}
    yield Case("Resize", [tensor([1, 1, 3, 4]), None, None, integers([3, 5])], attributes)
    crop = Setting(np.array([0, 0, 0.25, -0.3, 1, 1, 0.75, 0.9], np.float32))
    attributes = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    yield Case("Resize", [tensor([1, 1, 4, 4]), crop, None, integers([1, 1, 3, 3])], attributes)


def quantization() -> Iterator[Case]:
    def codes(shape: list[int], dtype: type) -> Array:
        return np.asarray(rng.integers(0, 256, shape)).astype(dtype)

    for shape, attributes in (([], {}), ([2], {"axis": 0}), ([2, 2], {"block_size": 3})):
        dtype = pick(np.uint8, np.int8)
        scale = np.asarray(np.abs(tensor(shape)) / 32)
        yield Case("QuantizeLinear", [tensor([2, 5]), scale, codes(shape, dtype)], attributes)
        yield Case("DequantizeLinear", [codes([2, 5], dtype), scale, codes(shape, dtype)], attributes)
    yield Case("QuantizeLinear", [np.arange(-2, 8, dtype=np.float32), np.array(2, np.float32)])
    for x in (tensor([2, 5]), np.abs(tensor([4])), np.zeros([3], np.float32)):
        yield Case("DynamicQuantizeLinear", [x], outputs=3)
    operands = [codes([2, 2, 3], np.uint8), codes([3, 2], np.uint8)]
    yield Case("MatMulInteger", [*operands, codes([], np.uint8), codes([2], np.uint8)])


def array_of(operand: Array | Setting) -> Array:
    return np.asarray(operand.array if isinstance(operand, Setting) else operand)


def run(case: Case) -> list[Array]:
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(case.inputs)]
    feeds = {name: array_of(x) for name, x in zip(names, case.inputs, strict=True) if x is not None}
    while not names[-1]:
        names.pop()
    outputs = [f"y{i}" for i in range(case.outputs)]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(case.operator, names, outputs, **case.attributes)],
        "case",
        [onnx.helper.make_tensor_value_info(name, type_of(x), x.shape) for name, x in feeds.items()],
        [onnx.helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", case.opset)], ir_version=10)
    return list(onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds))


def type_of(array: Array) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))


def describe(kind: str, array: Array) -> str:
    elements = [f"{x:.9g}" if array.dtype.kind == "f" else int(x) for x in array.flat]
    return " ".join(map(str, [kind, type_of(array), array.ndim, *array.shape, *elements]))


def main() -> None:
    onnxruntime.set_default_logger_severity(3)
    families = (arithmetic, functions, shapes, indexing, reductions, pooling, resizing, quantization)
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    for case in [case for _ in range(rounds) for family in families for case in family()]:
        print("node", case.operator, case.opset)
        for name, value in case.attributes.items():
            print(type(value).__name__, name, *(value if isinstance(value, list) else [value]))
        for x in case.inputs:
            print("absent" if x is None else describe("setting" if isinstance(x, Setting) else "input", array_of(x)))
        for y in run(case):
            print(describe("output", y))


if __name__ == "__main__":
    main()

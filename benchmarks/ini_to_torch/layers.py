"""What each layer type and activation is in PyTorch."""

import math
import operator
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import sequences
from .description import Section
from .tracer import Tracer, Value

Pair = tuple[int, int]
Sides = tuple[int, int, int, int]  # Left, right, top, bottom, as functional.pad takes them.


def tanh_gelu(x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")


def sigmoid_gelu(x: Tensor) -> Tensor:
    return x * torch.sigmoid(1.702 * x)


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "leaky_relu": functional.leaky_relu,
    "softmax": softmax,
    "swish": functional.silu,
    "gelu": functional.gelu,
    "tanh_gelu": tanh_gelu,
    "sigmoid_gelu": sigmoid_gelu,
    "softplus": functional.softplus,
    "elu": functional.elu,
    "selu": functional.selu,
    "mish": functional.mish,
}


def _as_image(t: Tracer, x: Value) -> Value:
    return t.call(torch.reshape, x, (-1, *x.shape)) if x.example.ndim == 2 else x


def _weighted(t: Tracer, layer: Section, module: nn.Module, x: Value) -> Value:
    return t.call_module(layer.name, module.requires_grad_(layer.flag("trainable", default=True)), x)


def _padding(layer: Section, x: Value, window: Pair, stride: Pair) -> Sides:
    def same(axis: int) -> Pair:
        size = x.shape[1 + axis]
        total = max(0, (math.ceil(size / stride[axis]) - 1) * stride[axis] + window[axis] - size)
        return total // 2, total - total // 2

    match layer.words("padding", "valid"):
        case ["valid"]:
            return 0, 0, 0, 0
        case ["same"]:
            return *same(1), *same(0)
        case [top, bottom, left, right]:
            return int(left), int(right), int(top), int(bottom)
        case _:
            rows, columns = layer.pair("padding")
            return columns, columns, rows, rows


def _normalize(x: Tensor, per_sample: bool) -> Tensor:
    if not len(x):
        return x
    rows = x.flatten(1) if per_sample else x.reshape(1, -1)
    low, high = rows.aminmax(dim=1, keepdim=True)
    return ((rows - low) / (high - low)).nan_to_num().reshape(x.shape)


def _standardize(x: Tensor, variance: int) -> Tensor:
    return functional.layer_norm(x, x.shape[1:], eps=0) * math.sqrt(variance)


def _input(t: Tracer, layer: Section, x: Value) -> Value:
    x = t.call(_normalize, x, layer.flag("per_sample", default=True)) if layer.flag("normalization") else x
    variance = 1 if layer.flag("unit_variance", default=True) else math.prod(x.shape)
    return t.call(_standardize, x, variance) if layer.flag("standardization") else x


def _fully_connected(t: Tracer, layer: Section, x: Value) -> Value:
    return _weighted(t, layer, nn.Linear(x.shape[2], layer.integer("unit"), bias=not layer.flag("disable_bias")), x)


def _conv2d(t: Tracer, layer: Section, x: Value) -> Value:
    kernel, stride, dilation = layer.pair("kernel_size"), layer.pair("stride", "1"), layer.pair("dilation", "1")
    window = (kernel[0] - 1) * dilation[0] + 1, (kernel[1] - 1) * dilation[1] + 1
    left, right, top, bottom = sides = _padding(layer, x, window, stride)
    x = _as_image(t, x)
    if (left, top) != (right, bottom):
        x, top, left = t.call(functional.pad, x, sides), 0, 0
    groups, bias = layer.integer("groups", 1), not layer.flag("disable_bias")
    module = nn.Conv2d(x.shape[0], layer.integer("filters"), kernel, stride, (top, left), dilation, groups, bias)
    return _weighted(t, layer, module, x)


def _average_of_real_cells(x: Tensor, window: Pair, stride: Pair, sides: Sides) -> Tensor:
    total = functional.avg_pool2d(functional.pad(x, sides), window, stride)
    return total / functional.avg_pool2d(functional.pad(torch.ones_like(x), sides), window, stride)


def _pooling2d(t: Tracer, layer: Section, x: Value) -> Value:
    kind, x = layer.word("pooling"), _as_image(t, x)
    if kind == "global_average":
        return t.call(functional.adaptive_avg_pool2d, x, 1)
    if kind == "global_max":
        return t.call(torch.amax, x, (2, 3), keepdim=True)

    window, stride = layer.pair("pool_size"), layer.pair("stride", "1")
    left, right, top, bottom = sides = _padding(layer, x, window, stride)
    # PyTorch's own padding is the same on both sides, and at most half a window.
    if left == right <= window[1] // 2 and top == bottom <= window[0] // 2:
        if kind == "max":
            return t.call(functional.max_pool2d, x, window, stride, (top, left))
        return t.call(functional.avg_pool2d, x, window, stride, (top, left), count_include_pad=False)
    if kind == "max":
        return t.call(functional.max_pool2d, t.call(functional.pad, x, sides, value=-math.inf), window, stride)
    return t.call(_average_of_real_cells, x, window, stride, sides)


def _batch_normalization(t: Tracer, layer: Section, x: Value) -> Value:
    axis = layer.integer("axis", 1 if x.shape[0] > 1 else 3)
    settings = x.shape[axis - 1], layer.real("epsilon", 0.001), 1 - layer.real("momentum", 0.99)
    if axis == 3 and x.example.ndim == 2:
        return _weighted(t, layer, nn.BatchNorm1d(*settings), x)

    def swap(value: Value) -> Value:
        return value if axis == 1 else t.call(torch.transpose, value, 1, axis)

    return swap(_weighted(t, layer, nn.BatchNorm2d(*settings), swap(_as_image(t, x))))


def _flatten(t: Tracer, layer: Section, x: Value) -> Value:
    first, last = layer.integer("start_dimension", 1), layer.integer("end_dimension", 3)
    if (first, last) == (1, 3):
        return t.call(torch.flatten, x, 1)
    merged = *[1] * (last - first), math.prod(x.shape[first - 1 : last])
    return t.call(torch.reshape, x, (-1, *x.shape[: first - 1], *merged, *x.shape[last:]))


def _reshape(t: Tracer, layer: Section, x: Value) -> Value:
    if layer.integers("target_shape") == [-1]:
        return t.call(torch.flatten, x, 1)
    return t.call(torch.reshape, x, (-1, *layer.shape("target_shape")))


def _addition(t: Tracer, layer: Section, *terms: Value) -> Value:
    same_rank = len({term.example.ndim for term in terms}) == 1
    total, *others = terms if same_rank else (_as_image(t, term) for term in terms)
    for term in others:
        total = t.call(operator.add, total, term)
    return total


def _dropout(t: Tracer, layer: Section, x: Value) -> Value:
    return t.call_module(layer.name, nn.Dropout(layer.real("dropout_rate", layer.real("dropout"))), x)


def _activation(t: Tracer, layer: Section, x: Value) -> Value:
    return x  # Its `activation` key is applied as on any other layer.


LAYERS: dict[str, Callable[..., Value]] = {
    "input": _input,
    "fully_connected": _fully_connected,
    "conv2d": _conv2d,
    "pooling2d": _pooling2d,
    "batch_normalization": _batch_normalization,
    "flatten": _flatten,
    "reshape": _reshape,
    "addition": _addition,
    "dropout": _dropout,
    "activation": _activation,
    "layer_normalization": sequences.layer_normalization,
    "multi_head_attention": sequences.attention,
    **dict.fromkeys(sequences.RECURRENT_MODULES, sequences.recurrent),
}

"""Writes a convolutional INI model as a LiteRT file, as its converter would: channels last, with batch normalization
folded and activations fused, and in int8 with weights by channel and float inputs and outputs."""

from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from ini_to_torch.description import Description, Section
from integer_check import Array

ACTIVATIONS = {"relu": schema.ActivationFunctionType.RELU, "relu6": schema.ActivationFunctionType.RELU6}
TYPES = {"float32": schema.TensorType.FLOAT32, "int32": schema.TensorType.INT32, "int8": schema.TensorType.INT8}


@dataclass
class Node:
    operator: str
    inputs: list[int]  # Node i makes activation i + 1, and activation 0 is the model's input.
    shape: list[int]
    options: Any = None
    constants: list[Any] = field(default_factory=list)  # A weight and a bias, or integer arguments.


@dataclass
class Network:
    input_shape: list[int]
    nodes: list[Node] = field(default_factory=list)

    def shape(self, x: int) -> list[int]:
        return self.nodes[x - 1].shape if x else self.input_shape

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes)


def _table(kind: str, **fields: object) -> Any:  # noqa: ANN401
    table = getattr(schema, f"{kind}T")()
    vars(table).update(fields)
    return table


def _window(net: Network, layer: Section, x: int, kernel: tuple[int, int]) -> tuple[list[int], dict[str, int]]:
    """LiteRT pads only as SAME does. Where the size is the same, that stands for any padding, at equal cost."""
    stride, padding, sides = layer.pair("stride", "1"), layer.pair("padding", "0"), net.shape(x)[1:3]
    out = [(n + 2 * p - k) // s + 1 for n, p, k, s in zip(sides, padding, kernel, stride, strict=True)]
    if any(padding) and out != [-(-n // s) for n, s in zip(sides, stride, strict=True)]:
        raise NotImplementedError(f"[{layer.name}]: the padding is neither SAME nor VALID")
    kind = schema.Padding.SAME if any(padding) else schema.Padding.VALID
    return out, {"padding": kind, "strideH": stride[0], "strideW": stride[1]}


def _convolution(net: Network, layer: Section, x: int, weight: Array, bias: Array) -> int:
    out, window = _window(net, layer, x, layer.pair("kernel_size"))
    shape = [1, *out, len(weight)]
    if layer.integer("groups", 1) == len(weight) == net.shape(x)[3] > 1:
        options = _table("DepthwiseConv2DOptions", depthMultiplier=1, **window)
        return net.add(Node("DEPTHWISE_CONV_2D", [x], shape, options, [weight.transpose(1, 2, 3, 0), bias]))
    return net.add(Node("CONV_2D", [x], shape, _table("Conv2DOptions", **window), [weight.transpose(0, 2, 3, 1), bias]))


def _fold(node: Node, layer: Section, weights: dict[str, Array]) -> None:
    gamma, beta, mean, variance = (
        weights[f"{layer.name}.{n}"] for n in ("weight", "bias", "running_mean", "running_var")
    )
    gain = gamma / np.sqrt(variance + np.float32(layer.real("epsilon", 1e-3)))
    weight, bias = node.constants
    by_channel = gain if node.operator == "DEPTHWISE_CONV_2D" else gain.reshape(-1, *[1] * (weight.ndim - 1))
    node.constants = [weight * by_channel, (bias - mean) * gain + beta]


def _add_layer(net: Network, layer: Section, inputs: list[int], weights: dict[str, Array]) -> int:
    kind, x = layer.word("pooling") or layer.word("type"), inputs[0]
    shape = net.shape(x)
    if kind in {"conv2d", "fully_connected"}:
        weight = weights[f"{layer.name}.weight"]
        bias = weights.get(f"{layer.name}.bias", np.zeros(len(weight), np.float32))
        if kind == "conv2d":
            return _convolution(net, layer, x, weight, bias)
        if np.prod(shape) == weight.shape[1]:
            return net.add(
                Node("FULLY_CONNECTED", [x], [1, len(weight)], _table("FullyConnectedOptions"), [weight, bias])
            )
    if kind == "batch_normalization" and x and len(net.nodes[x - 1].constants) > 1:
        _fold(net.nodes[x - 1], layer, weights)
        return x
    if kind == "max":
        height, width = layer.pair("pool_size")
        out, window = _window(net, layer, x, (height, width))
        options = _table("Pool2DOptions", filterHeight=height, filterWidth=width, **window)
        return net.add(Node("MAX_POOL_2D", [x], [1, *out, shape[3]], options))
    if kind == "global_average":
        return net.add(Node("MEAN", [x], [1, shape[3]], _table("ReducerOptions"), [np.array([1, 2], np.int32)]))
    if kind == "addition":
        return net.add(Node("ADD", inputs, shape, _table("AddOptions")))
    if kind in {"flatten", "dropout", "activation"}:
        return x
    raise NotImplementedError(f"[{layer.name}]: {kind}")


def network_of(description: Description, weights: dict[str, Array]) -> Network:
    """Raises NotImplementedError for a layer that it cannot write. The result is for timing, not for its outputs."""
    first, *rest = description.layers
    channels, height, width = first.shape("input_shape")
    net, values = Network([1, height, width, channels]), {first.name: 0}
    for layer in rest:
        x = _add_layer(net, layer, [values[name] for name in description.sources[layer.name]], weights)
        activation = layer.word("activation", "none")
        if activation == "softmax":
            x = net.add(Node("SOFTMAX", [x], net.shape(x), _table("SoftmaxOptions", beta=1.0)))
        elif activation in ACTIVATIONS:
            net.nodes[x - 1].options.fusedActivationFunction = ACTIVATIONS[activation]
        elif activation != "none":
            raise NotImplementedError(f"[{layer.name}]: {activation}")
        values[layer.name] = x
    return net


class _Writer:
    def __init__(self) -> None:
        self.graph = _table("SubGraph", tensors=[], operators=[])
        self.model = _table("Model", version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[_table("Buffer")])

    def tensor(self, shape: list[int], dtype: str, scale: object = None, zero_point: int = 0, axis: int = 0) -> int:
        tensor = _table("Tensor", shape=shape, type=TYPES[dtype], name=str(len(self.graph.tensors)))
        if scale is not None:
            scales = np.array(scale, np.float32).ravel()
            tensor.quantization = _table(
                "QuantizationParameters", scale=scales, zeroPoint=[zero_point] * len(scales), quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values: Any, scale: object = None, axis: int = 0) -> int:  # noqa: ANN401
        index = self.tensor(list(values.shape), values.dtype.name, scale, 0, axis)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(_table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        return index

    def quantized_constants(self, node: Node, input_scale: float) -> list[int]:
        weight, bias = node.constants
        axis = 3 if node.operator == "DEPTHWISE_CONV_2D" else 0
        others = tuple(other for other in range(weight.ndim) if other != axis)
        scale = np.maximum(np.abs(weight).max(others, keepdims=True), 1e-8) / 127
        step = scale.ravel() * input_scale
        return [
            self.constant(np.round(weight / scale).astype(np.int8), scale, axis),
            self.constant(np.round(bias / step).astype(np.int32), step),
        ]

    def operator(self, name: str, inputs: list[int], output: int, options: object = None) -> None:
        code = getattr(schema.BuiltinOperator, name)
        operator = _table("Operator", opcodeIndex=len(self.model.operatorCodes), inputs=inputs, outputs=[output])
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
            operator.builtinOptions = options
        self.model.operatorCodes.append(_table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
        self.graph.operators.append(operator)

    def finish(self, source: int, result: int) -> bytes:
        self.graph.inputs, self.graph.outputs = [source], [result]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def float_file(net: Network) -> bytes:
    writer = _Writer()
    for x in range(len(net.nodes) + 1):
        writer.tensor(net.shape(x), "float32")
    for y, node in enumerate(net.nodes, 1):
        writer.operator(node.operator, node.inputs + [writer.constant(c) for c in node.constants], y, node.options)
    return writer.finish(0, len(net.nodes))


def _calibrate(net: Network, samples: Array) -> list[tuple[float, int]]:
    """Gives each activation's scale and zero point, by min-max."""
    interpreter = Interpreter(
        model_content=float_file(net),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    low, high = np.zeros((2, len(net.nodes) + 1))
    for sample in samples:
        interpreter.set_tensor(0, sample.transpose(1, 2, 0)[None])
        interpreter.invoke()
        values = [interpreter.get_tensor(x) for x in range(len(low))]
        low, high = np.minimum(low, [v.min() for v in values]), np.maximum(high, [v.max() for v in values])
    scales = np.maximum((high - low) / 255, 1e-5)
    encodings = [(float(scale), round(-least / scale) - 128) for scale, least in zip(scales, low, strict=True)]
    for y, node in enumerate(net.nodes, 1):
        if node.operator == "MAX_POOL_2D":
            encodings[y] = encodings[node.inputs[0]]
    return encodings


def int8_file(net: Network, samples: Array) -> bytes:
    """A final softmax stays in floats, as ours does."""
    writer, encodings = _Writer(), _calibrate(net, samples)
    nodes = net.nodes[:-1] if net.nodes[-1].operator == "SOFTMAX" else net.nodes
    for x in range(len(nodes) + 1):
        writer.tensor(net.shape(x), "int8", *encodings[x])
    source = writer.tensor(net.input_shape, "float32")
    writer.operator("QUANTIZE", [source], 0)
    for y, node in enumerate(nodes, 1):
        if len(node.constants) > 1:
            constants = writer.quantized_constants(node, encodings[node.inputs[0]][0])
        else:
            constants = [writer.constant(c) for c in node.constants]
        writer.operator(node.operator, node.inputs + constants, y, node.options)
    result = writer.tensor(nodes[-1].shape, "float32")
    writer.operator("DEQUANTIZE", [len(nodes)], result)
    for node in net.nodes[len(nodes) :]:
        logits, result = result, writer.tensor(node.shape, "float32")
        writer.operator(node.operator, [logits], result, node.options)
    return writer.finish(source, result)

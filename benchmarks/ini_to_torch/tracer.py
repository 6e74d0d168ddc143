"""Records calls as straight-line code, so that a step costs what a hand-written module's would."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn


@dataclass(frozen=True)
class Value:
    """A tensor in the code. Like hand-written code, it may hold rows of 1:1:W as a matrix."""

    node: fx.Node
    example: Tensor  # A batch of no samples: it has a shape, and costs nothing.

    @property
    def shape(self) -> tuple[int, int, int]:
        channels, height, width = [1, 1, *self.example.shape[1:]][-3:]
        return channels, height, width


class Tracer:
    def __init__(self) -> None:
        self._graph = fx.Graph()
        self._attributes: dict[str, nn.Module] = {}
        self._overwritable: set[fx.Node] = set()  # New tensors that their own backward pass does not read.
        self.modules: dict[str, nn.Module] = {}  # By layer name.
        self.flop_per_sample = 0  # Of the matrix products and direct convolutions, forward and backward.

    def input(self, shape: tuple[int, int, int]) -> Value:
        node = self._graph.placeholder(f"input{len(self._graph.nodes)}")
        return Value(node, torch.empty(0, shape[2]) if shape[:2] == (1, 1) else torch.empty(0, *shape))

    def call(self, function: Callable[..., Tensor], *arguments: object, **options: str | float) -> Value:
        nodes: tuple[Any, ...] = tuple(each.node if isinstance(each, Value) else each for each in arguments)
        examples = (each.example if isinstance(each, Value) else each for each in arguments)
        node = self._graph.call_function(function, nodes, dict(options))
        if function is operator.add:
            self._overwritable.add(node)
        return Value(node, function(*examples, **options))

    def call_module(self, name: str, module: nn.Module, x: Value, *others: Value) -> Value:
        attribute = f"layer{len(self.modules)}"  # Layer names need not be identifiers.
        self.modules[name] = self._attributes[attribute] = module
        node = self._graph.call_module(attribute, tuple(each.node for each in (x, *others)))
        y = Value(node, module.eval()(*(each.example for each in (x, *others))))
        if isinstance(module, nn.Linear | nn.Conv2d | nn.BatchNorm1d | nn.BatchNorm2d):
            self._overwritable.add(y.node)
        if isinstance(module, nn.Linear | nn.Conv2d):
            products = 1 + module.weight.requires_grad + x.example.requires_grad
            self.flop_per_sample += 2 * products * y.example.shape[1:].numel() * module.weight.shape[1:].numel()
        return y

    def finish(self, outputs: list[Value]) -> nn.Module:
        self._graph.output(tuple(output.node for output in outputs))
        self._work_in_place()
        return fx.GraphModule(self._attributes, self._graph)

    def _work_in_place(self) -> None:
        in_place: dict[object, Callable[..., Tensor]] = {torch.relu: torch.relu_, operator.add: Tensor.add_}
        for node in self._graph.nodes:
            if node.target in in_place and node.args[0] in self._overwritable and len(node.args[0].users) == 1:
                node.target = in_place[node.target]

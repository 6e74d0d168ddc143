"""Joins the layers of a description into one module."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .description import Description, Section
from .layers import ACTIVATIONS, LAYERS
from .losses import LOSSES
from .tracer import Tracer, Value


@dataclass(frozen=True)
class Output:
    shape: tuple[int, ...]  # Of one sample.
    loss: str


class Network:
    """`module` maps the inputs to what the losses take, such as logits."""

    def __init__(self, description: Description) -> None:
        self.description = description
        model, sources = description.model, description.sources
        layers = {layer.name: layer for layer in description.layers}
        read = {name for names in sources.values() for name in names}
        input_names = model.words("input_layers") or [name for name in layers if not sources[name]]
        output_names = model.words("label_layers") or [name for name in layers if name not in read]
        losses = {name: _loss_of(layers[name], model) for name in output_names}

        tracer = Tracer()
        inputs = {name: tracer.input(layers[name].shape("input_shape")) for name in input_names}
        values: dict[str, Value] = {}
        for name, layer in layers.items():
            arguments = [values[source] for source in sources[name]] or [inputs[name]]
            values[name] = _trace(tracer, layer, arguments, keep_logits=losses.get(name, "").startswith("cross"))

        self.module = tracer.finish([values[name] for name in output_names])
        self.layers: list[tuple[Section, nn.Module]] = [(layers[name], each) for name, each in tracer.modules.items()]
        self.input_shapes = [tuple(value.example.shape[1:]) for value in inputs.values()]
        self.outputs = [Output(tuple(values[name].example.shape[1:]), loss) for name, loss in losses.items()]
        self.flop_per_sample = tracer.flop_per_sample
        self.start_training()

    def start_training(self) -> None:
        for layer, module in self.layers:
            # A frozen batch normalization keeps to its running statistics.
            module.train(layer.flag("trainable", default=True) or isinstance(module, nn.Dropout))

    def predict(self, inputs: list[Tensor]) -> list[Tensor]:
        with torch.no_grad():
            results = self.module.eval()(*inputs)
        self.start_training()
        return [LOSSES[output.loss].prediction(x) for output, x in zip(self.outputs, results, strict=True)]

    def weights(self) -> dict[str, Tensor]:
        """The live tensors, under their names in a weight file."""
        return {
            f"{layer.name}.{name}": tensor
            for layer, module in self.layers
            for name, tensor in module.state_dict().items()
            if name != "num_batches_tracked"
        }


def _loss_of(output: Section, model: Section) -> str:
    if output.word("type") in LOSSES:
        return output.word("type")
    return f"cross_{output.word('activation')}" if model.word("loss") == "cross" else "mse"


def _trace(tracer: Tracer, layer: Section, arguments: list[Value], keep_logits: bool) -> Value:
    kind, activation = layer.word("type"), layer.word("activation", "none")
    if kind in LOSSES:
        return arguments[0]
    if kind not in LAYERS:
        raise NotImplementedError(f"[{layer.name}]: the layer type '{kind}' has no PyTorch translation")
    value = LAYERS[kind](tracer, layer, *arguments)
    if activation != "none" and not keep_logits:
        value = tracer.call(ACTIVATIONS[activation], value)
    return tracer.call(torch.flatten, value, 1) if layer.flag("flatten") else value

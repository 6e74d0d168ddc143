"""Recurrent layers, attention and layer normalization, each by PyTorch's fastest route."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .description import Section
from .tracer import Tracer, Value

RECURRENT_MODULES: dict[str, type[nn.LSTM | nn.GRU | nn.RNN]] = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}
SHARED_KEYS = {"type", "input_layers", "input_shape", "activation", "flatten", "trainable", "disable_bias"}


def _refuse_other_keys(layer: Section, *known: str) -> None:
    for key in layer.keys.keys() - SHARED_KEYS - set(known):
        if not key.endswith("_initializer"):
            raise NotImplementedError(f"[{layer.name}]: the key '{key}' has no PyTorch translation")


def _as_sequence(t: Tracer, x: Value) -> Value:
    return t.call(torch.reshape, x, (-1, *x.shape[1:]))


def _states_of(result: tuple[Tensor, object], only_last: bool) -> Tensor:
    return result[0][:, -1] if only_last else result[0].unsqueeze(1)


def recurrent(t: Tracer, layer: Section, x: Value) -> Value:
    _refuse_other_keys(layer, "unit", "return_sequences")
    steps, features = x.shape[1:]
    make = RECURRENT_MODULES[layer.word("type")]
    module = make(features, layer.integer("unit"), bias=not layer.flag("disable_bias"), batch_first=True)
    module.requires_grad_(trains := layer.flag("trainable", default=True))
    of_input, of_state = (weight.numel() for weight in list(module.parameters())[:2])
    t.flop_per_sample += 2 * steps * (of_input * (1 + trains + x.example.requires_grad) + of_state * (2 + trains))
    result = t.call_module(layer.name, module, _as_sequence(t, x))
    return t.call(_states_of, result, not layer.flag("return_sequences"))


class Attention(nn.Module):
    """nn.MultiheadAttention's weights and arithmetic, without its copies to and from sequence-first order."""

    def __init__(self, width: int, heads: int, bias: bool) -> None:
        super().__init__()
        original = nn.MultiheadAttention(width, heads, bias=bias)
        self.in_proj_weight, self.in_proj_bias = original.in_proj_weight, original.in_proj_bias
        self.out_proj = original.out_proj
        self.heads = heads

    def forward(self, *sources: Tensor) -> Tensor:
        """Takes the query, key and value, or one tensor that is all three."""
        weights = self.in_proj_weight.chunk(len(sources))
        biases = [None] * len(sources) if self.in_proj_bias is None else self.in_proj_bias.chunk(len(sources))
        projections = [functional.linear(*each) for each in zip(sources, weights, biases, strict=True)]
        parts = projections[0].chunk(3, -1) if len(sources) == 1 else projections
        query, key, value = (part.squeeze(1).unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(query, key, value)
        result: Tensor = self.out_proj(mixed.transpose(1, 2).flatten(2).unsqueeze(1))
        return result


def attention(t: Tracer, layer: Section, query: Value, key: Value, value: Value) -> Value:
    _refuse_other_keys(layer, "num_heads")
    queries, width = query.shape[1:]
    module = Attention(width, layer.integer("num_heads", 1), not layer.flag("disable_bias"))
    module.requires_grad_(trains := layer.flag("trainable", default=True))
    projected = sum(x.shape[1] * (1 + trains + x.example.requires_grad) for x in (query, key, value))
    t.flop_per_sample += 2 * width * (width * (projected + queries * (2 + trains)) + 6 * queries * key.shape[1])
    sources = [query] if query.node is key.node is value.node else [query, key, value]
    return t.call_module(layer.name, module, *sources)


def layer_normalization(t: Tracer, layer: Section, x: Value) -> Value:
    axes = sorted(set(layer.integers("axis")))
    if axes != [1, 2, 3][-len(axes) :]:
        raise NotImplementedError(f"[{layer.name}]: PyTorch normalizes only the last axes")
    module = nn.LayerNorm(list(x.example.shape[1:][-len(axes) :]), layer.real("epsilon", 0.001))
    return t.call_module(layer.name, module.requires_grad_(layer.flag("trainable", default=True)), x)

"""Small models around each layer: our description, in the words of test/support/model.h, beside a function of
torch's own modules. Each family takes an amount by which to enlarge its sizes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as fn

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Data:
    """An input with no offset."""

    shape: Shape
    make: Callable[[tuple[int, ...]], Tensor]


@dataclass(frozen=True)
class Case:
    name: str
    words: str  # They read the inputs a, b, c and d.
    inputs: list[Shape | Data]
    forward: Callable[..., Any]  # Takes the modules, then the inputs.
    modules: dict[str, nn.Module] = field(default_factory=dict)
    loss: Callable[[Tensor, Tensor], Tensor] = fn.mse_loss
    predict: Callable[[Tensor], Tensor] = torch.clone


def single(
    name: str, keys: str, inputs: list[Shape | Data], forward: Callable[..., Any], module: nn.Module | None = None
) -> Case:
    words = f"[y] input_layers={','.join('abcd'[: len(inputs)])} type={keys}"
    return Case(name, words, inputs, forward, {"y": module} if module else {})


def apply(module: nn.Module, x: Tensor) -> Any:  # noqa: ANN401
    return module(x)


def every_step(module: nn.Module, x: Tensor) -> Tensor:
    return torch.unsqueeze(module(x[:, 0])[0], 1)


def final_states(module: nn.Module, x: Tensor) -> Tensor:
    state = module(x[:, 0])[1]
    return torch.cat(list(state[0] if isinstance(state, tuple) else state), -1)


def recurrent(s: int) -> Iterator[Case]:
    steps, width, unit = 3 + s, 2 + s, 3 + 2 * s
    x, state = (1, 1, width), (1, 1, unit)
    for kind, make in {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}.items():
        for name, keys, forward in (
            ("last", "", final_states),
            ("every", "return_sequences=true", every_step),
            ("both_ways_every", "bidirectional=true return_sequences=true", every_step),
            ("both_ways_final", "bidirectional=true final_states=true", final_states),
            ("both_ways_last", "bidirectional=true final_states=false", lambda m, a: every_step(m, a)[:, :, -1]),
        ):
            module = make(width, unit, batch_first=True, bidirectional="both" in name)
            yield single(f"{kind}_{name}", f"{kind} unit={unit} {keys}", [(1, steps, width)], forward, module)
    for kind, cell in {"rnncell": nn.RNNCell(width, unit), "grucell": nn.GRUCell(width, unit)}.items():
        yield single(kind, f"{kind} unit={unit}", [x, state], lambda m, a, h: m(a.flatten(1), h.flatten(1)), cell)

    def reset_first(m: nn.GRUCell, a: Tensor, h: Tensor) -> Tensor:
        (r, z, n), (of_r, of_z, of_n) = (
            fn.linear(a, m.weight_ih, m.bias_ih + m.bias_hh).chunk(3, -1),
            m.weight_hh.chunk(3),
        )
        new = (n + fn.linear((r + fn.linear(h, of_r)).sigmoid() * h, of_n)).tanh()
        return torch.lerp(new, h, (z + fn.linear(h, of_z)).sigmoid())

    keys = f"grucell unit={unit} reset_after=false"
    yield single("reset_first", keys, [x, state], reset_first, nn.GRUCell(width, unit))

    def unrolled(cell: nn.Module, last: nn.Module, a: Tensor) -> Tensor:
        states = (torch.full((len(a), unit), 0.5),) * 2
        return torch.cat(last(a[:, 0, 2], cell(a[:, 0, 1], cell(a[:, 0, 0], states))), -1)

    yield Case(
        "cells_unrolled",
        f"[x] type=split input_layers=a axis=2 [start] type=tensor dim={unit} value=0.5 "
        f"[first] type=lstmcell unit={unit} input_layers=x(0),start,start "
        f"[second] type=lstmcell unit={unit} input_layers=x(1),first(0),first(1) shared_from=first "
        f"[last] type=zoneout_lstmcell unit={unit} input_layers=x(2),second(0),second(1) "
        "[y] type=concat axis=3 input_layers=last(0),last(1)",
        [(1, 3, width)],
        unrolled,
        {"first": nn.LSTMCell(width, unit), "last": nn.LSTMCell(width, unit)},
    )

    def mol(m: nn.ModuleDict, query: Tensor, value: Tensor, old: Tensor, length: Tensor) -> Tensor:
        step, spread, share = m["proj"](m["fc"](query).tanh()).chunk(3, -1)
        means, t = old + step.exp(), torch.arange(1, steps + 1)[:, None]
        upper, lower = (((t + edge - means) / (spread.exp() + 1e-8)).sigmoid() for edge in (0.5, -0.5))
        scores = (share.softmax(-1) * (upper - lower)).sum(-1, keepdim=True) * (t <= length)
        return torch.cat([(scores * value).sum(2, keepdim=True), means], -1)

    yield Case(
        "mol_attention",
        f"[m] type=mol_attention unit={unit} mol_k=2 input_layers=a,b,c,d [y] type=concat axis=3 input_layers=m,m(1)",
        [x, (1, steps, width), (1, 1, 2), Data((1, 1, 1), partial(torch.randint, 1, steps + 1))],
        mol,
        {"m": nn.ModuleDict({"fc": nn.Linear(width, unit), "proj": nn.Linear(unit, 6, bias=False)})},
    )


def hiding_mask(shape: tuple[int, ...]) -> Tensor:
    mask = torch.randn(shape).masked_fill(torch.rand(shape) < 0.4, -torch.inf)
    mask[..., 0] = 0
    return mask


def attention(s: int) -> Iterator[Case]:
    queries, keys, heads = 3 + 5 * s, 4 + 3 * s, 2 + s % 2
    width = heads * (2 + s)

    def attend(m: nn.Module, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
        each = None if mask is None else mask.expand(-1, heads, queries, -1).flatten(0, 1)
        return torch.cat(m(q[:, 0], k[:, 0], v[:, 0], attn_mask=each), -1)

    for name, (key, value), masks in (
        ("heads", (width, width), []),
        ("heads_of_other_widths", (3, 2), [(heads, queries, keys)]),
        ("heads_with_padding", (width, width), [Data((1, 1, keys), hiding_mask)]),
    ):
        yield Case(
            name,
            f"[m] type=multi_head_attention num_heads={heads} return_attention_weight=before "
            f"input_layers=a,b,c{',d' * len(masks)} [y] type=concat axis=3 input_layers=m(0),m(1)",
            [(1, queries, width), (1, keys, key), (1, keys, value), *masks],
            attend,
            {"m": nn.MultiheadAttention(width, heads, kdim=key, vdim=value, batch_first=True)},
        )
    sdpa = fn.scaled_dot_product_attention
    yield single("attention", "attention", [(2, queries, 2), (2, keys, 2)], lambda q, v: sdpa(q, v, v, scale=1))
    causal = "attention causal_mask=true scaled_dot_product=true"
    yield single("causal", causal, [(1, 75 + 9 * s, 2 + s)] * 3, lambda q, v, k: sdpa(q, k, v, is_causal=True))

    def encode(table: nn.Module, norm: nn.Module, m: nn.Module, a: Tensor) -> Tensor:
        column = torch.arange(width)
        angles = torch.arange(queries)[:, None] / 10000 ** (column // 2 * 2 / width)
        x = table(a.flatten(1).long()) + torch.where(column % 2 == 0, angles.sin(), angles.cos())
        return torch.add(x, m(*[norm(x)] * 3)[0])

    yield Case(
        "encoder",
        f"[table] type=embedding input_layers=a in_dim={5 + s} out_dim={width} [x] type=positional_encoding "
        f"[norm] type=layer_normalization axis=3 epsilon=1e-5 [m] type=multi_head_attention num_heads={heads} "
        "input_layers=norm,norm,norm [y] type=add input_layers=x,m",
        [Data((1, 1, queries), partial(torch.randint, 5 + s))],
        encode,
        {
            "table": nn.Embedding(5 + s, width),
            "norm": nn.LayerNorm(width),
            "m": nn.MultiheadAttention(width, heads, batch_first=True),
        },
    )


def images(s: int) -> Iterator[Case]:
    c, f, h, w = 2 + s, 3 + 2 * s, 3 + s, 4 + s // 2
    image: list[Shape | Data] = [(c, h, w)]
    keys = f"conv1d filters={f} kernel_size=3 stride=2 dilation=2 padding="
    for name, padding, sides in ("conv1d", "1,2", (1, 2)), ("conv1d_causal", "causal", (4, 0)):
        conv = nn.Conv1d(c, f, 3, 2, 0, 2)
        yield single(name, keys + padding, [(c, 1, 2 * w + 1)], lambda m, a, p=sides: m(fn.pad(a[:, :, 0], p)), conv)
    for name, keys, module in (
        ("transposed", f"conv2dtranspose filters={f} kernel_size=2,2 stride=2,2", nn.ConvTranspose2d(c, f, 2, 2)),
        (
            "transposed_dilated",
            f"conv2dtranspose filters={f} kernel_size=2,3 stride=3,1 dilation=1,2 padding=1,2",
            nn.ConvTranspose2d(c, f, (2, 3), (3, 1), (1, 2), dilation=(1, 2)),
        ),
        (
            "transposed_3x3",
            f"conv2dtranspose filters={f} kernel_size=3,3 padding=same disable_bias=true",
            nn.ConvTranspose2d(c, f, 3, 1, 1, bias=False),
        ),
        ("depthwise", "depthwiseconv2d kernel_size=3,3 padding=same", nn.Conv2d(c, c, 3, 1, 1, groups=c)),
        (
            "depthwise_doubling",
            f"depthwiseconv2d filters={2 * c} kernel_size=2,2 stride=1,2 dilation=2,1",
            nn.Conv2d(c, 2 * c, 2, (1, 2), 0, (2, 1), c),
        ),
        ("nearest", "upsample2d upsample=nearest kernel_size=1,3", nn.Upsample(None, (1, 3))),
        ("bilinear", "upsample2d upsample=bilinear kernel_size=3,2", nn.Upsample(None, (3, 2), "bilinear")),
        ("layer_norm", "layer_normalization axis=2,3", nn.LayerNorm([h, w], 1e-3)),
        ("rmsnorm", "rmsnorm", nn.RMSNorm(w, 1e-3)),
        ("square", f"conv2d filters={f} kernel_size=2 stride=2 dilation=2 padding=1", nn.Conv2d(c, f, 2, 2, 1, 2)),
    ):
        yield single(name, keys, image, apply, module)
    yield single("group_norm", "group_normalization groups=2", [(2 * f, h, w)], apply, nn.GroupNorm(2, 2 * f))
    for name in "hardswish", "hardsigmoid":
        words = f"[x] type=addition input_layers=a,a,a activation={name}"
        yield Case(name, words, image, lambda a, n=name: getattr(fn, n)(3 * a))
    across = nn.LayerNorm(c, 1e-3)
    yield single(
        "channel_norm", "layer_normalization axis=1", image, lambda m, a: m(a.movedim(1, 3)).movedim(3, 1), across
    )


def arithmetic(s: int) -> Iterator[Case]:
    c, h, w = shape = 2 + s, 3 + s, 2 + 2 * s
    indices, positive = Data((1, 2, w), partial(torch.randint, h)), Data(shape, lambda size: torch.rand(size) + 0.5)
    signed = Data((1, h, 1), lambda size: (torch.rand(size) + 0.3) * torch.randn(size).sign())
    rows: list[tuple[str, list[Shape | Data], Callable[..., Tensor]]] = [
        ("permute direction=3,1,2", [shape], lambda a: a.permute(0, 3, 1, 2)),
        ("transpose", [shape], lambda a: a.transpose(1, 2)),
        ("channel_shuffle split_number=2", [(6, 1, w)], lambda a: a.unflatten(1, (2, 3)).transpose(1, 2)),
        ("concat axis=2", [shape, (c, 1, w)], lambda a, b: torch.cat([a, b], 2)),
        ("slice axis=2 start_index=2 end_index=4", [shape], lambda a: a[:, :, 1:3]),
        ("gather axis=2", [shape, indices], lambda a, i: a.gather(2, i.long().expand(-1, c, -1, -1))),
        ("subtract", [shape, (c, 1, 1)], torch.sub),
        ("multiply", [shape, (1, h, w)], torch.mul),
        ("divide", [shape, signed], torch.div),
        ("floor_div", [shape, signed], lambda a, b: (a / b).floor()),
        ("floor_mod", [shape, signed], torch.remainder),
        ("swiglu", [shape, shape], lambda a, b: fn.silu(a) * b),
        ("matmul", [shape, (c, w, 3)], torch.matmul),
        ("negative", [shape], torch.neg),
        ("pow exponent=2", [shape], torch.square),
        ("sqrt", [positive], torch.sqrt),
        ("log", [positive], torch.log),
        ("tan", [Data(shape, torch.rand)], torch.tan),
        ("reduce_sum axis=1", [shape], lambda a: a.sum(1)),
        ("reduce_mean axis=2", [shape], lambda a: a.mean(2)),
        ("preprocess_l2norm", [(1, 1, w)], lambda a: a / (a.norm(dim=3, keepdim=True) + 1e-3)),
        ("cast tensor_dtype=bf16", [positive], lambda a: a.bfloat16().double()),
    ]
    rows += [(name, [shape], getattr(torch, name)) for name in ("sin", "cos", "floor", "ceil", "exp", "abs")]
    for keys, inputs, forward in rows:
        yield single(keys.split()[0], keys, inputs, forward)


class BatchNorm(nn.BatchNorm1d):
    """Keeps the biased variance, as NNTrainer does."""

    def forward(self, x: Tensor) -> Tensor:
        assert self.running_mean is not None and self.running_var is not None
        if self.training:
            self.running_mean.lerp_(x.detach().mean(0), 0.25)
            self.running_var.lerp_(x.detach().var(0, correction=0), 0.25)
        statistics = (None, None) if self.training else (self.running_mean, self.running_var)
        return fn.batch_norm(x, *statistics, self.weight, self.bias, self.training, eps=0.1)


def wiring(s: int) -> Iterator[Case]:
    t, w = 3 + s, 3 + 2 * s
    row, rows, norm = (1, 1, w), (1, t, w), "type=batch_normalization momentum=0.75 epsilon=0.1"
    yield Case(
        "shared",
        f"[early] type=fully_connected unit={w} input_layers=a activation=tanh shared_from=late [n1] {norm} "
        f"[late] type=fully_connected unit={w} [n2] {norm} shared_from=n1",
        [row],
        lambda fc, bn, a: bn(fc(bn(fc(a.flatten(1)).tanh()))),
        {"late": nn.Linear(w, w), "n1": BatchNorm(w)},
    )
    yield Case(
        "shared_table",
        f"[e] type=embedding in_dim=4 out_dim={w} input_layers=a [f] type=embedding in_dim=4 out_dim={w} "
        "input_layers=b shared_from=e [y] type=multiply input_layers=e,f",
        [Data((1, 1, t), partial(torch.randint, 4))] * 2,
        lambda m, a, b: m(a.long()) * m(b.long()),
        {"e": nn.Embedding(4, w)},
    )
    yield Case(
        "distributed",
        f"[x] type=sin input_layers=a [n] {norm} distribute=true "
        "[y] type=fully_connected unit=2 distribute=true activation=tanh",
        [rows],
        lambda bn, fc, a: fc(torch.stack([bn(x) for x in a[:, 0].sin().unbind(1)], 1)).tanh(),
        {"n": BatchNorm(w), "y": nn.Linear(w, 2)},
        lambda y, label: t * fn.mse_loss(y, label),
    )
    yield Case(
        "distributed_cross",
        "[p] type=activation input_layers=a activation=sigmoid [y] type=cross distribute=true",
        [rows],
        torch.clone,
        loss=lambda y, label: t * fn.binary_cross_entropy_with_logits(y, label),
        predict=torch.sigmoid,
    )
    yield Case(
        "kld",
        "[p] type=activation input_layers=a activation=softmax [y] type=kld",
        [rows],
        lambda a: a.softmax(-1),
        loss=lambda y, label: fn.kl_div(y.log(), label, reduction="sum"),
    )


def padded(s: int) -> Iterator[Case]:
    steps, width, unit = 5 + s, 4 + 2 * s, 3 + 2 * s
    inputs: list[Shape | Data] = [(1, steps, width), Data((1, 1, 1), partial(torch.randint, 1, steps + 1))]

    def packed(m: nn.Module, a: Tensor, b: Tensor) -> Tensor:
        sequences = nn.utils.rnn.pack_padded_sequence(a[:, 0], b.flatten().long(), True, enforce_sorted=False)
        outputs, state = m(sequences)
        finals = torch.cat(list(state[0] if isinstance(state, tuple) else state), -1)
        return torch.cat([nn.utils.rnn.pad_packed_sequence(outputs, True, total_length=steps)[0], finals[:, None]], 1)

    for kind, make in {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}.items():
        keys = f"type={kind} unit={unit} bidirectional=true input_layers=a lengths=b"
        words = f"[m] {keys} return_sequences=true [last] {keys} shared_from=m final_states=true "
        words += "[y] type=concat axis=2 input_layers=m,last"
        yield Case(f"{kind}_packed", words, inputs, packed, {"m": make(width, unit, bidirectional=True)})

    def attend(m: nn.Module, a: Tensor, b: Tensor) -> Tensor:
        return torch.as_tensor(m(*[a[:, 0]] * 3, key_padding_mask=torch.arange(steps) >= b.flatten(1))[0])

    words = "[m] type=multi_head_attention num_heads=2 input_layers=a,a,a lengths=b"
    yield Case("heads_padded", words, inputs, attend, {"m": nn.MultiheadAttention(width, 2, batch_first=True)})


FAMILIES = recurrent, attention, images, arithmetic, wiring, padded

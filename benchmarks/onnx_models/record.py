"""Exports a model, and records what ONNX Runtime and PyTorch make of it. A model's folder holds:

default.onnx         PyTorch's default export, with a free batch size and length
train.onnx           the export for training, with all rates of dropout at 0
dropout.onnx         the same with the model's own rates, for some models
INPUT.npy            each input, at another batch size and length than the exports saw
output.npy           ONNX Runtime's output for default.onnx
label.npy            the labels of the step
before.safetensors   the state_dict
after.safetensors    the same after one step of SGD, taken in float64
case.json            the names of the inputs, the loss, the learning rate, and the weights that are tied or unused
"""

import copy
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

import nntc
from onnx_models.zoo import FIXTURES, MODELS, Architecture, Inputs

EXAMPLE_SIZES, CHECKED_SIZES = (2, 7), (4, 11)  # The batch size and the length.
LEARNING_RATE = 1.0  # It is large, so that rounding the weights hides little of their change.
KINKS = {nn.ReLU: (0.0,), nn.ReLU6: (0.0, 6.0), nn.Hardswish: (-3.0, 3.0)}  # Where the derivative jumps.
WITH_DROPOUT = {"tiny_convolution", "tiny_attention", "minilm", "convnext"}


def build(name: str) -> nn.Module:
    """Makes a model in which no two tensors are equal, and whose running statistics are near those of its inputs."""
    torch.manual_seed(0)
    architecture = (MODELS | FIXTURES)[name]
    model = architecture.build()
    norms = [part for part in model.modules() if isinstance(part, nn.BatchNorm2d)]
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * (0.1 if parameter.ndim == 1 else 0.005))
        momenta = [norm.momentum for norm in norms]
        for norm in norms:
            norm.momentum = 1.0
        if norms:
            model.train()(**architecture.inputs(8, 8))
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum
    return model.eval()


def remove_dropout(model: nn.Module) -> None:
    for part in model.modules():
        for rate in ("p", "dropout", "drop_prob", "dropout_prob"):
            if isinstance(getattr(part, rate, None), float):
                setattr(part, rate, 0.0)


def avoid_kinks(model: nn.Module, inputs: Inputs) -> None:
    """Shifts the biases of batch normalization a little, so that no value of the step lies next to a kink.

    Rounding would decide on which side such a value falls, and one of them can move all earlier gradients by 2%.
    """
    trial = copy.deepcopy(model).train()
    remove_dropout(trial)
    shifts = torch.linspace(-5e-3, 5e-3, 21)
    latest: list[tuple[Tensor, torch.Size]] = []  # The bias and the output's shape of the last normalization.

    def shift(activation: nn.Module, arguments: tuple[Tensor]) -> Tensor:
        (x,) = arguments
        if not latest or latest[-1][1] != x.shape:
            return x
        shifted = x.transpose(0, 1).flatten(1) + shifts[:, None, None]
        margins = torch.stack([(shifted - kink).abs().amin(2) for kink in KINKS[type(activation)]]).amin(0)
        best = shifts[margins.argmax(0)]
        latest[-1][0].add_(best)
        latest.clear()
        return x + best[:, None, None]

    for part in trial.modules():
        if isinstance(part, nn.BatchNorm2d):
            part.register_forward_hook(lambda norm, _, y: latest.append((norm.bias, y.shape)))
        elif type(part) in KINKS:
            part.register_forward_pre_hook(shift)
    with torch.no_grad():
        trial(**inputs)
        for parameter, shifted in zip(model.parameters(), trial.parameters(), strict=True):
            parameter.copy_(shifted)


def forward(model: nn.Module, inputs: Inputs) -> Tensor:
    output = model(**inputs)
    result: Tensor = next(iter(output.values())) if isinstance(output, Mapping) else output
    return result


def sgd_step(model: nn.Module, inputs: Inputs, label: Tensor, loss: str, dtype: torch.dtype) -> nn.Module:
    model = copy.deepcopy(model).to(dtype).train()
    output = forward(model, {name: x.to(dtype) if x.is_floating_point() else x for name, x in inputs.items()})
    if loss == "cross":
        torch.autograd.backward(functional.cross_entropy(output.flatten(0, -2), label.flatten()))
    else:
        torch.autograd.backward(functional.mse_loss(output, label.to(dtype)))
    torch.optim.SGD(model.parameters(), LEARNING_RATE).step()
    return model


def state(model: nn.Module) -> dict[str, Tensor]:
    return {
        name: (tensor.float() if tensor.is_floating_point() else tensor).contiguous().clone()
        for name, tensor in model.state_dict().items()
    }


def export_default(model: nn.Module, architecture: Architecture, path: Path) -> None:
    example = architecture.inputs(*EXAMPLE_SIZES)
    axes = {0: "batch", 1: "length"} if architecture.has_length else {0: "batch"}
    torch.onnx.export(model, (), path, kwargs=example, dynamic_shapes=dict.fromkeys(example, axes), verbose=False)


def remove_metadata(path: Path) -> None:
    """Drops the shapes of inner values and most notes on nodes, which make up the bulk of a small file."""
    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        scopes = [entry for entry in node.metadata_props if entry.key == "pkg.torch.onnx.name_scopes"]
        del node.metadata_props[:]
        node.metadata_props.extend(scopes)
    marked = [info for info in model.graph.value_info if info.metadata_props]
    del model.graph.value_info[:]
    model.graph.value_info.extend(marked)
    del model.graph.metadata_props[:]
    path.write_bytes(model.SerializeToString())
    if not (data := path.with_suffix(".onnx.data")).stat().st_size:
        data.unlink()


def record_step(model: nn.Module, inputs: Inputs, label: Tensor, loss: str, folder: Path) -> dict[str, object]:
    stepped = sgd_step(model, inputs, label, loss, torch.float64)
    before, after = state(model), state(stepped)
    save_file(before, folder / "before.safetensors")
    save_file(after, folder / "after.safetensors")

    rounded = state(sgd_step(model, inputs, label, loss, torch.float32))
    names = [name for name, _ in model.named_parameters()]
    error = sum(float((rounded[name] - after[name]).square().sum()) for name in names)
    change = sum(float((after[name] - before[name]).square().sum()) for name in names)

    owners: dict[int, list[str]] = {}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        owners.setdefault(id(parameter), []).append(name)
    return {
        "float32_error": (error / change) ** 0.5,
        "tied": [group for group in owners.values() if len(group) > 1],
        "unused": [name for name, p in stepped.named_parameters() if p.requires_grad and p.grad is None],
    }


def record(name: str, folder: Path) -> None:
    architecture = (MODELS | FIXTURES)[name]
    folder.mkdir(parents=True, exist_ok=True)
    model = build(name)
    example, inputs = architecture.inputs(*EXAMPLE_SIZES), architecture.inputs(*CHECKED_SIZES)
    length_axis = 1 if architecture.has_length else None

    avoid_kinks(model, inputs)
    export_default(model, architecture, folder / "default.onnx")
    if name in WITH_DROPOUT:
        nntc.from_torch(model, example, folder / "dropout.onnx", length_axis=length_axis)
    remove_dropout(model)
    nntc.from_torch(model, example, folder / "train.onnx", length_axis=length_axis)
    if name in FIXTURES:
        for path in folder.glob("*.onnx"):
            remove_metadata(path)

    arrays = {key: tensor.numpy() for key, tensor in inputs.items()}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    output = onnxruntime.InferenceSession(folder / "default.onnx", options).run(None, arrays)[0]
    with torch.no_grad():
        np.testing.assert_allclose(output, forward(model, inputs).numpy(), atol=1e-3 * np.abs(output).max())

    is_classifier = architecture.loss == "cross"
    label = torch.randint(output.shape[-1], output.shape[:-1]) if is_classifier else torch.randn(output.shape)
    for key, array in {**arrays, "output": output, "label": label.numpy()}.items():
        np.save(folder / f"{key}.npy", array)
    case = {
        "inputs": list(inputs),
        "loss": architecture.loss,
        "learning_rate": LEARNING_RATE,
        "batch_size": CHECKED_SIZES[0],
        "length": CHECKED_SIZES[1] if architecture.has_length else None,
        **record_step(model, inputs, label, architecture.loss, folder),
    }
    (folder / "case.json").write_text(json.dumps(case, indent=2) + "\n")

"""Runs a PyTorch module, to find what it does that its exported graph does not record."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nntc._errors import Error, ModelWarning
from nntc._model import Model

# The share of the largest output by which rounding could change a prediction.
_TOLERANCE = 0.01


@contextmanager
def in_mode(module: Any, *, training: bool) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    try:
        module.train(training)
        yield
    finally:
        for part, was_training in modes:
            part.training = was_training


def _run(module: Any, examples: Any, *, training: bool) -> tuple[list[Any], dict[str, Any]]:
    """Returns the output tensors, and the buffers as the call has left them. The module's own do not change."""
    import torch
    from torch.utils._pytree import tree_leaves

    buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
    args, kwargs = ((), dict(examples)) if isinstance(examples, Mapping) else (examples, {})
    # The fast path of nn.TransformerEncoder gives zeros at padded positions.
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with in_mode(module, training=training), torch.no_grad(), torch.random.fork_rng(devices=[]):
            outputs = torch.func.functional_call(module, buffers, args, kwargs)
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
    return [leaf for leaf in tree_leaves(outputs) if isinstance(leaf, torch.Tensor)], buffers


def check_buffers(module: Any, examples: Any, graph: Any) -> None:
    """Freezes the statistics of batch normalizations that stay in eval mode, and refuses other state that changes."""
    before = dict(module.named_buffers())
    if not before:
        return
    _, after = _run(module, examples, training=True)
    changed = {
        name
        for name, old in before.items()
        if old.is_floating_point()
        and after[name] is not None
        and after[name].shape == old.shape
        and not after[name].allclose(old, rtol=0, atol=0, equal_nan=True)
    }
    # The graph may know a shared buffer by any of its names.
    first_names = {id(buffer): name for name, buffer in before.items()}
    names = {name: first_names[id(buffer)] for name, buffer in module.named_buffers(remove_duplicate=False)}
    updated = set()
    for node in graph:
        statistics = node.inputs[3:] if node.op_type == "BatchNormalization" else ()
        own = {names.get(value.name) for value in statistics}
        updated |= own
        if own and None not in own and not own & changed and node.attributes.get_float("momentum") != 1:
            for value in statistics:
                value.metadata_props["nntc.requires_grad"] = "false"
    if lost := sorted(changed - updated):
        raise Error(
            f"training changes the buffer '{lost[0]}', but only those of batch normalization can change here; "
            "remove that layer, or override train() to keep it in eval mode"
        )


def check_prediction(module: Any, examples: Any, path: Path) -> None:
    """Warns unless the file's first output is the module's in eval mode."""
    import torch
    from torch.utils._pytree import tree_leaves

    outputs, _ = _run(module, examples, training=False)
    inputs = [leaf for leaf in tree_leaves(examples) if isinstance(leaf, torch.Tensor)]
    if not outputs or outputs[0].dtype != torch.float32:
        return
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ModelWarning)
            with Model(path) as model:
                actual = next(iter(model.run(tuple(tensor.cpu().numpy() for tensor in inputs)).values()))
    except Error as error:
        warnings.warn(f"the file cannot run on the example: {error}", ModelWarning, stacklevel=3)
        return
    expected = outputs[0].cpu().numpy()
    limit = _TOLERANCE * np.abs(expected[np.isfinite(expected)]).max(initial=0) + 1e-6
    if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=0, atol=limit, equal_nan=True):
        warnings.warn(
            "the file does not predict as the module does in eval mode: it holds the path that training takes, "
            "and only dropout and batch normalization follow the mode",
            ModelWarning,
            stacklevel=3,
        )

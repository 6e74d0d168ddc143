"""Exports a PyTorch module as an ONNX file that trains. PyTorch is imported only when that is asked for."""

import importlib.util
import logging
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nntc._errors import Error, ModelWarning
from nntc._module_checks import check_buffers, check_prediction, in_mode

# These make up most of a file's graph, and hold the paths of the machine that exported it.
_DEBUG_METADATA = ("pkg.torch.onnx.stack_trace", "pkg.torch.onnx.fx_node")


def from_torch(
    module: object,
    example_inputs: object,
    path: str | os.PathLike[str],
    *,
    length_axis: int | Sequence[int | None] | None = None,
) -> None:
    """Exports a `torch.nn.Module` to `path`, and its larger weights to `path` + ".data".

    Unlike PyTorch's default export, this keeps batch normalization, dropout and the names of the weights, so the file
    trains as the module would. Parameters without `requires_grad` stay frozen, unless that is all of them. The module
    is left as it was. It is refused if training changes a buffer that the file cannot update, and there is a warning if
    the file does not predict the example as the module does.

    `example_inputs` is a tensor, a tuple of positional arguments or a dict of keyword arguments. Axis 0 is the batch,
    whose size stays free. `length_axis` frees the length of sequences too: it is one axis for all inputs that have it,
    or an axis or None for each input.
    """
    missing = [name for name in ("torch", "onnxscript") if importlib.util.find_spec(name) is None]
    if missing:
        raise Error(f"from_torch needs more packages: pip install {' '.join(missing)}")
    import torch

    if not isinstance(module, torch.nn.Module):
        raise Error(f"from_torch takes a torch.nn.Module, not {type(module).__name__}")
    target = Path(path)
    if not target.parent.is_dir():
        raise Error(f"cannot write {target}: there is no folder {target.parent}")

    examples, axes = _prepare_examples(example_inputs, length_axis)
    program = _export(module, examples, axes)
    graph = program.model.graph
    _warn_of_fixed_batch(graph)
    _rename_colliding_values(graph)
    _mark_frozen(module, graph)
    _mark_tied(module, graph)
    check_buffers(module, examples, graph)
    for node in graph.all_nodes():
        # The text of an embedding's call is all that tells its padding_idx.
        for key in _DEBUG_METADATA[:1] if node.op_type == "Gather" else _DEBUG_METADATA:
            node.metadata_props.pop(key, None)
    _save(program, target)
    check_prediction(module, examples, target)


def _prepare_examples(example_inputs: object, length_axis: int | Sequence[int | None] | None) -> tuple[Any, Any]:
    """Returns the arguments to export with and their free axes, as two tuples or as two dicts."""
    if isinstance(example_inputs, Mapping):
        examples = list(example_inputs.values())
    else:
        examples = list(example_inputs) if isinstance(example_inputs, tuple | list) else [example_inputs]
    axes = _free_axes(examples, length_axis)
    examples = [_with_two_or_more(example, free) for example, free in zip(examples, axes, strict=True)]
    if isinstance(example_inputs, Mapping):
        return dict(zip(example_inputs, examples, strict=True)), dict(zip(example_inputs, axes, strict=True))
    return tuple(examples), tuple(axes)


def _export(module: Any, examples: Any, axes: Any) -> Any:
    import torch

    from nntc._gradients import recording_no_grad

    arguments: dict[str, Any] = {
        "kwargs" if isinstance(examples, Mapping) else "args": examples,
        "dynamic_shapes": axes,
    }
    try:
        with in_mode(module, training=True), recording_no_grad(module), _quiet_exporter():
            return torch.onnx.export(module, dynamo=True, optimize=False, verbose=False, **arguments)
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).strip().partition("\n\n")[0].splitlines()[:3])
        raise Error(f"PyTorch cannot export {type(module).__name__}: {cause}") from error


def _free_axes(examples: list[Any], length_axis: int | Sequence[int | None] | None) -> list[dict[int, str] | None]:
    """Names the free axes of each input. A tensor whose axis 0 differs from the first one's has no batch."""
    import torch

    ranks = [example.ndim if isinstance(example, torch.Tensor) else 0 for example in examples]
    if not any(ranks):
        raise Error("the example inputs must include a torch.Tensor whose axis 0 is the batch")
    batch_size = next(len(example) for example, rank in zip(examples, ranks, strict=True) if rank)

    if isinstance(length_axis, int):
        lengths = [length_axis if -rank < length_axis < rank else None for rank in ranks]
        if all(length is None for length in lengths):
            raise Error(f"length_axis is {length_axis}, but no input has such an axis after the batch")
    else:
        lengths = [None] * len(examples) if length_axis is None else list(length_axis)
    if len(lengths) != len(examples):
        raise Error(f"length_axis has {len(lengths)} entries for {len(examples)} inputs")

    axes: list[dict[int, str] | None] = []
    for index, (example, rank, length) in enumerate(zip(examples, ranks, lengths, strict=True)):
        free = {0: "batch"} if rank and len(example) == batch_size else {}
        if length is not None:
            if not -rank <= length < rank or length % rank in free:
                raise Error(f"length_axis is {length}, but input {index} has no such axis after the batch")
            free[length % rank] = "length"
        axes.append(free or None)
    return axes


def _with_two_or_more(example: Any, free_axes: dict[int, str] | None) -> Any:
    """Repeats the example along its free axes of size 1, which PyTorch would take for constants."""
    import torch

    for axis in free_axes or {}:
        if example.shape[axis] == 1:
            example = torch.cat([example, example], axis)
    # A copy, since PyTorch merges inputs that are the same tensor, and ties a view's sizes to its base's.
    return example.detach().clone() if isinstance(example, torch.Tensor) else example


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Hides the exporter's advice to call eval(), and its notes on packages and on its own internals."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


def _warn_of_fixed_batch(graph: Any) -> None:
    shapes = [value.shape for value in graph.inputs if value.shape]
    if shapes and isinstance(shapes[0][0], int):
        message = f"the module's code fixes the batch size, so the file takes only batches of {shapes[0][0]}"
        warnings.warn(message, ModelWarning, stacklevel=3)


def _rename_colliding_values(graph: Any) -> None:
    """The exporter may give a node's output the name of a buffer, such as "mean", which makes the file invalid."""
    outputs = [value for node in graph.all_nodes() for value in node.outputs]
    taken = {*graph.initializers, *(value.name for value in (*graph.inputs, *outputs))}
    for value in outputs:
        if value.name in graph.initializers:
            name = value.name
            while name in taken:
                name += "_"
            value.name = name
            taken.add(name)


def _mark_frozen(module: Any, graph: Any) -> None:
    parameters = dict(module.named_parameters(remove_duplicate=False))
    if not any(parameter.requires_grad for parameter in parameters.values()):
        return
    for name, parameter in parameters.items():
        if not parameter.requires_grad and name in graph.initializers:
            graph.initializers[name].metadata_props["nntc.requires_grad"] = "false"


def _mark_tied(module: Any, graph: Any) -> None:
    """The exporter keeps one name of a tensor that several modules share."""
    names: dict[int, list[str]] = {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        names.setdefault(id(tensor), []).append(name)
    for group in names.values():
        kept = [name for name in group if name in graph.initializers]
        if len(kept) == 1 and len(group) > 1:
            others = "\n".join(name for name in group if name not in kept)
            graph.initializers[kept[0]].metadata_props["nntc.tied_names"] = others


def _save(program: Any, target: Path) -> None:
    """Replaces the files by renaming, since an open model may have mapped the earlier ones."""
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
            program.save(Path(folder, target.name), external_data=True)
            # The graph goes last, so that it never refers to weights that are not there yet.
            for written in sorted(Path(folder).iterdir(), key=lambda file: file.name == target.name):
                written.replace(target.parent / written.name)
    except OSError as error:
        raise Error(f"cannot write {target}: {error.strerror}") from error

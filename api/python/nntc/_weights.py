"""Copies a model's weights from and to arrays."""

import ctypes
import itertools
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from nntc._errors import Error
from nntc._library import WeightInfo, check, encode, lib
from nntc._tensors import Array, to_array


def _infos(model: ctypes.c_void_p) -> Iterator[WeightInfo]:
    """Each is valid until the next call on the model."""
    pointers = itertools.takewhile(bool, (lib.model_weight(model, index) for index in itertools.count()))
    return (pointer.contents for pointer in pointers)


def _name(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def weight_shapes(model: ctypes.c_void_p) -> dict[str, tuple[int, ...]]:
    """A tied weight is listed under each of its names."""
    return {
        _name(name): info.shape.sizes()
        for info in _infos(model)
        for name in (info.name, *info.tied_names[: info.tied_name_count])
    }


def trained_shapes(model: ctypes.c_void_p) -> dict[str, tuple[int, ...]]:
    """A tied weight is listed once."""
    return {_name(info.name): info.shape.sizes() for info in _infos(model) if not info.is_frozen}


def non_negative_weights(model: ctypes.c_void_p) -> dict[str, Array]:
    shapes = {_name(info.name): info.shape.sizes() for info in _infos(model) if info.is_non_negative}
    return {name: get_weight(model, name, shape) for name, shape in shapes.items()}


def get_weight(model: ctypes.c_void_p, name: str, shape: tuple[int, ...]) -> Array:
    array = np.empty(shape, np.float32)
    check(lib.model_get_weight(model, encode(name), array.ctypes.data, array.size))
    return array


def set_weights(model: ctypes.c_void_p, given: Mapping[str, ArrayLike], strict: bool) -> None:
    arrays = _checked(given, weight_shapes(model), strict)
    earlier: dict[str, Array] = {}
    try:
        for name, array in arrays.items():
            earlier[name] = get_weight(model, name, array.shape)
            check(lib.model_set_weight(model, encode(name), array.ctypes.data, array.size))
    except BaseException:
        # Only the library knows what else a weight cannot take, such as a value too large for its dtype.
        for name, array in reversed(earlier.items()):
            lib.model_set_weight(model, encode(name), array.ctypes.data, array.size)
        raise


def _checked(given: Mapping[str, ArrayLike], shapes: dict[str, tuple[int, ...]], strict: bool) -> dict[str, Array]:
    if not isinstance(given, Mapping):
        raise Error(f"the weights must be a dict of arrays by name, not {type(given).__name__}")
    unknown = [name for name in given if name not in shapes and not str(name).endswith("num_batches_tracked")]
    if unknown and strict:
        more = f" and {len(unknown) - 1} more" if len(unknown) > 1 else ""
        raise Error(f"the model has no weight '{unknown[0]}'{more}; strict=False skips such names")
    arrays = {name: to_array(given[name], f"'{name}'", "float32") for name in shapes if name in given}
    for name, array in arrays.items():
        if array.shape != shapes[name]:
            raise Error(f"'{name}' has the shape {shapes[name]}, not {array.shape}")
        if np.isnan(array).any():
            raise Error(f"'{name}' has a NaN")
    return arrays

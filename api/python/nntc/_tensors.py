"""Passes NumPy arrays to the library as tensors, and back."""

import ctypes
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nntc._errors import Error
from nntc._library import MAX_RANK, Shape, check, decode, lib

Array = NDArray[Any]
Arrays = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]

# The library's name for each dtype that it reads as it is.
_NAMES = {"float32": "fp32", "float16": "fp16", "int64": "int64", "int32": "int32", "uint8": "uint8", "bool": "bool"}
# The dtypes of its tensors that have no scales.
_DTYPES = {ours: theirs for theirs, ours in _NAMES.items()} | {"qint8": "int8", "qint16": "int16", "uint16": "uint16"}


def to_array(values: Any, what: str, dtype: str | None = None) -> Array:
    """Returns a row-major array of a dtype that the library reads. It is a copy only if it has to be."""
    try:
        array = np.asarray(values.detach() if hasattr(values, "detach") else values)
        if array.dtype.kind not in "biufOV":
            raise TypeError(f"its dtype is {array.dtype}")
        if array.dtype == np.uint64 and array.size and array.max() > np.iinfo(np.int64).max:
            raise ValueError(f"{array.max()} is too large")
        widest = "int64" if array.dtype.kind in "iu" else "float32"
        dtype = dtype or (array.dtype.name if array.dtype.name in _NAMES else widest)
        with np.errstate(over="ignore"):  # The library refuses the infinity, and says where it is.
            return np.require(array, dtype, ["C", "A"])
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise Error(f"{what} is not an array of real numbers: {error}") from None


def match_ports(given: Arrays, names: Sequence[str], kind: str) -> list[Array]:
    """Returns an array for each port, from one array, a dict by name, or a sequence in the ports' order."""
    values: Sequence[Any] = [given]
    if isinstance(given, Mapping):
        if set(given) != set(names):
            raise Error(f"the model's {kind}s are {list(names)}, but the dict has {list(given)}")
        values = [given[name] for name in names]
    elif isinstance(given, tuple | list) and (len(names) != 1 or _is_tuple_of_one_array(given)):
        values = given
    if len(values) != len(names):
        raise Error(f"the model has {len(names)} {kind}s, {list(names)}, but got {len(values)}")
    return [to_array(value, f"the {kind} '{name}'") for name, value in zip(names, values, strict=True)]


def _is_tuple_of_one_array(given: Sequence[Any]) -> bool:
    return isinstance(given, tuple) and len(given) == 1 and hasattr(given[0], "shape")


def _destroy(pointers: "ctypes.Array[ctypes.c_void_p]") -> None:
    for pointer in pointers:
        lib.tensor_destroy(pointer)


class Tensors:
    """Owns a C array of tensors, which start as null."""

    def __init__(self, count: int) -> None:
        self.pointers = (ctypes.c_void_p * count)()
        self._arrays: Sequence[Array] = ()
        # At exit, another thread may still be using them.
        weakref.finalize(self, _destroy, self.pointers).atexit = False

    @classmethod
    def wrap(cls, arrays: Sequence[Array]) -> "Tensors":
        """Shares the memory of arrays from `to_array`, and keeps them alive."""
        tensors = cls(len(arrays))
        tensors._arrays = arrays
        for index, array in enumerate(arrays):
            if array.ndim > MAX_RANK:
                raise Error(f"an array has the shape {array.shape}, but the limit is {MAX_RANK} axes")
            if not array.size:
                raise Error(f"an array is empty: its shape is {array.shape}")
            shape, tensor = Shape(array.ndim, array.shape), ctypes.c_void_p()
            dtype = _NAMES[array.dtype.name].encode()
            check(lib.tensor_wrap(None, dtype, shape, 0, array.ctypes.data, array.nbytes, tensor))
            tensors.pointers[index] = tensor
        return tensors


def run_tensors(function: Any, model: ctypes.c_void_p, inputs: Tensors, output_count: int) -> list[Array]:
    """Copies the outputs that a function creates. They may use the model's context, so they are destroyed at once."""
    outputs = (ctypes.c_void_p * output_count)()
    try:
        check(function(model, inputs.pointers, outputs))
        return [_copy_out(pointer) for pointer in outputs]
    finally:
        _destroy(outputs)


def _copy_out(tensor: object) -> Array:
    info = lib.tensor_describe(tensor).contents
    shape, name = info.shape.sizes(), decode(info.dtype).partition(":")[0]
    if name not in _DTYPES or info.scales:
        floats = np.empty(shape, np.float32)
        target = Tensors.wrap([floats])
        check(lib.tensor_convert(target.pointers[0], tensor))
        return floats
    dtype = np.dtype(_DTYPES[name])
    if 0 in shape:
        return np.empty(shape, dtype)
    memory = memoryview((ctypes.c_char * info.bytes).from_address(info.data))
    strides = [stride * dtype.itemsize for stride in info.strides[: len(shape)]]
    return np.ndarray(shape, dtype, memory, info.offset * dtype.itemsize, strides).copy()

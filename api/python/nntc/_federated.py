"""Takes and applies the updates of federated learning."""

import ctypes
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from nntc import _library as c
from nntc._errors import Error
from nntc._files import file_in_buffer
from nntc._library import check, encode_optional, lib

UpdateKind = Literal["delta", "weights", "residual"]
Update = bytes | bytearray | memoryview

_KINDS = ("delta", "weights", "residual")


@dataclass(frozen=True)
class UpdateInfo:
    """What an update says of itself."""

    samples: int
    steps: int
    norm: float  # The Euclidean norm of its values.


def take_update(model: ctypes.c_void_p, kind: UpdateKind, dtype: str | None, samples: int | None) -> bytes:
    if samples is not None and not (hasattr(samples, "__index__") and 0 < samples < 2**63):
        raise Error(f"samples must be a whole number above 0, not {samples!r}")
    arguments = model, _kind_index(kind), encode_optional(dtype), operator.index(samples or 0)
    size = ctypes.c_size_t()
    check(lib.model_take_update(*arguments, None, 0, size))
    buffer = ctypes.create_string_buffer(size.value)
    check(lib.model_take_update(*arguments, buffer, len(buffer), size))
    return buffer.raw


def apply_updates(model: ctypes.c_void_p, kind: UpdateKind, updates: Update | Iterable[Update]) -> None:
    held = [_as_bytes(each) for each in ([updates] if isinstance(updates, Update | str) else updates)]
    check(
        lib.model_apply_updates(model, _kind_index(kind), (c.File * len(held))(*map(file_in_buffer, held)), len(held))
    )


def check_update(model: ctypes.c_void_p, kind: UpdateKind, update: Update) -> UpdateInfo:
    held = _as_bytes(update)
    info = ctypes.POINTER(c.UpdateInfo)()
    check(lib.model_check_update(model, _kind_index(kind), file_in_buffer(held), info))
    return UpdateInfo(info.contents.samples, info.contents.steps, info.contents.norm)


def _kind_index(kind: UpdateKind) -> int:
    if kind not in _KINDS:
        raise Error(f"kind must be one of {', '.join(_KINDS)}, not {kind!r}")
    return _KINDS.index(kind)


def _as_bytes(update: Update) -> bytes:
    if not isinstance(update, Update):
        raise Error(f"an update must be bytes, not {type(update).__name__}")
    return bytes(update)

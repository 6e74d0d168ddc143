"""Reads a model's keys, and sets them from Python values."""

import ctypes
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from nntc._errors import Error
from nntc._library import SECTION_LAYER, check, decode, encode, encode_optional, lib

Value = bool | int | float | str | os.PathLike[str] | Sequence["Value"] | None


def first_layer(model: ctypes.c_void_p) -> str:
    sections = (lib.model_section(model, index).contents for index in itertools.count())
    return next(decode(section.name) for section in sections if section.kind == SECTION_LAYER)


def get_key(model: ctypes.c_void_p, section: str, key: str) -> str | None:
    value = lib.model_get(model, encode(section), encode(key))
    return None if value is None else decode(value)


def set_keys(model: ctypes.c_void_p, section: str | None, keys: Mapping[str, Value]) -> None:
    """A value of None removes a key. Without a section, the library chooses it."""
    if not isinstance(keys, Mapping):
        raise Error(f"[{section}] takes a dict of keys, not {keys!r:.80}")
    for key, value in keys.items():
        name, text = encode(key), None if value is None else _text(key, value)
        check(lib.model_set(model, encode_optional(section), name, encode_optional(text)))


def _text(key: str, value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, tuple | list):
        return (":" if key.endswith("_shape") else ", ").join(_text(key, item) for item in value)
    # In the file, a relative path would start from the file's folder.
    if isinstance(value, os.PathLike) or (isinstance(value, str) and key.endswith(("path", "_dir", "backbone"))):
        return str(Path(value).absolute())
    return str(value)

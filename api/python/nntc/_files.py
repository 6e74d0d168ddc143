"""Describes to the library the places that Python reads from and saves to."""

import ctypes
import io
import os
import stat
from collections.abc import Callable
from typing import Any, BinaryIO, TypeAlias

from nntc import _library as c
from nntc._errors import Error
from nntc._library import check, encode

FilePath = str | os.PathLike[str]
Source: TypeAlias = FilePath | bytes | bytearray | memoryview | BinaryIO
Destination: TypeAlias = FilePath | BinaryIO


def _descriptor_of(place: object) -> int | None:
    """Other objects have a `fileno` too, but not of the bytes that they give, as a GzipFile has."""
    raw = place.raw if isinstance(place, io.BufferedReader | io.BufferedWriter | io.BufferedRandom) else place
    if not isinstance(raw, io.FileIO) or not stat.S_ISREG(os.fstat(raw.fileno()).st_mode):
        return None
    if isinstance(place, io.BufferedIOBase):
        place.flush()
    return raw.fileno()


def file_in_buffer(data: bytes) -> c.File:
    """The result keeps the bytes alive."""
    return c.File(kind=c.IN_BUFFER, fd=-1, data=ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p), length=len(data))


class Sources:
    """Files to read, which are valid as long as this is. An open file stands for all of its contents."""

    def __init__(self, *sources: Source) -> None:
        self._held: list[bytes] = []
        self.files = (c.File * len(sources))(*map(self._describe, sources))

    def _describe(self, source: Any) -> c.File:
        descriptor = _descriptor_of(source)
        if descriptor is not None:
            return c.File(kind=c.IN_DESCRIPTOR, fd=descriptor, length=-1)
        if hasattr(source, "read"):
            if source.seekable():
                source.seek(0)
            source = source.read()
            if isinstance(source, str):
                raise Error("the file must be open in binary mode")
        if isinstance(source, bytes | bytearray | memoryview):
            self._held.append(bytes(source))
            return file_in_buffer(self._held[-1])
        self._held.append(encode(source))
        return c.File(fd=-1, name=self._held[-1], length=-1)


def checkpoint_destination(to: Destination) -> c.Destination | None:
    """Returns None for an object that only takes bytes in order."""
    descriptor = _descriptor_of(to)
    if descriptor is not None:
        return c.Destination(fd=descriptor)
    return None if is_writable(to) else c.Destination(path=encode(to), fd=-1)  # type: ignore[arg-type]


def is_writable(to: object) -> bool:
    return hasattr(to, "write")


def save_to(to: Any, save: Callable[[c.Destination], int]) -> None:
    """Saves to a path, or through an object's `write`, whose exception then propagates."""
    if not is_writable(to):
        check(save(c.Destination(path=encode(to), fd=-1)))
        return
    failures: list[BaseException] = []

    def write(_: object, offset: int, data: int, count: int) -> bool:
        try:
            rest = ctypes.string_at(data, count)
            while rest:
                written = to.write(rest)
                rest = rest[written:] if isinstance(to, io.RawIOBase) else b""
            if not count and hasattr(to, "flush"):
                to.flush()
        except BaseException as error:
            failures.append(error)
        return not failures

    status = save(c.Destination(fd=-1, write=c.WriteFunction(write)))
    if failures:
        raise failures[0]
    check(status)

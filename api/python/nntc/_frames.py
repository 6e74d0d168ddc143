"""Camera frames and other images in memory."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nntc import _library as c
from nntc._errors import Error
from nntc._library import check, encode, lib
from nntc._tensors import Array

_CHANNELS = {"grey": 1, "rgb": 3, "rgba": 4, "bgra": 4}  # In the order of nntc_pixel_format.
_MAX_SIZE = 2**31 - 1


class Frame:
    """An image of any size, which a model resizes and normalizes as it does the files of an image folder."""

    __module__ = "nntc"

    def __init__(self, pixels: ArrayLike, format: str | None = None, *, rotation: int = 0) -> None:  # noqa: A002
        """Takes uint8 pixels of H x W or H x W x C. They are not copied, even if their rows have padding.

        The format is "grey", "rgb", "bgr", "rgba" or "bgra", by default the first that has C channels. The rotation is
        the clockwise turn that makes the frame upright: 0, 90, 180 or 270 degrees.
        """
        array = np.asarray(pixels)
        if array.dtype != np.uint8 or array.ndim not in (2, 3) or not 0 < array.size <= _MAX_SIZE:
            raise Error(f"a frame is a uint8 array of H x W or H x W x C, not {array.dtype} of {array.shape}")
        array = np.atleast_3d(array)
        height, width, channels = array.shape
        if format == "bgr" and channels == _CHANNELS["rgb"]:
            array, format = array[..., ::-1], "rgb"  # noqa: A001
        fitting = [name for name, count in _CHANNELS.items() if count == channels and format in (None, name)]
        if not fitting:
            raise Error(f"a frame of {array.shape} has {channels} channels, which fits no format {format or 'at all'}")
        if rotation not in (0, 90, 180, 270):
            raise Error(f"a frame's rotation is 0, 90, 180 or 270, not {rotation!r}")
        if not (array[0].flags.c_contiguous and width * channels <= array.strides[0] <= _MAX_SIZE):
            array = array.copy()
        self._pixels = array
        self._layout = (width, height, array.strides[0], list(_CHANNELS).index(fitting[0]), int(rotation))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy's rows have another stride."""
        return _rebuild, (self._pixels, list(_CHANNELS)[self._layout[3]], self._layout[4])

    def _struct(self) -> c.Frame:
        return c.Frame(self._pixels.ctypes.data, *self._layout)


def _rebuild(pixels: Array, name: str, rotation: int) -> Frame:
    return Frame(pixels, name, rotation=rotation)


class Frames:
    """A C array of frames, which keeps their pixels alive."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._frames = list(frames)
        self.structs = (c.Frame * len(frames))(*(frame._struct() for frame in frames))

    @classmethod
    def among(cls, given: object) -> "Frames | None":
        """Takes a frame, or a list or tuple of them. Anything else gives None."""
        if isinstance(given, Frame):
            return cls([given])
        is_all_frames = isinstance(given, list | tuple) and given and all(isinstance(each, Frame) for each in given)
        return cls(given) if is_all_frames else None  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self._frames)

    def classes(self, labels: object) -> Array | None:
        """Returns the labels as int32 if they are one class index for each frame."""
        if isinstance(labels, Mapping | tuple):
            return None
        indices = np.asarray(labels)
        if indices.dtype.kind not in "iu" or indices.shape != (len(self),):
            return None
        narrow = indices.astype(np.int32)
        return narrow if np.array_equal(narrow, indices) else None

    def convert(self, model: ctypes.c_void_p, name: str) -> Array:
        """Returns them as samples of that input, in floats."""
        index = ctypes.c_size_t()
        check(lib.model_find_port(model, c.PORT_INPUT, encode(name), index))
        shape = lib.model_port(model, c.PORT_INPUT, index).contents.shape.sizes()
        samples = np.empty((len(self), *shape), np.float32)
        for struct, sample in zip(self.structs, samples, strict=True):
            check(lib.model_convert_frame(model, index, struct, sample.ctypes.data))
        return samples


def convert_frames(model: ctypes.c_void_p, given: Any, names: Sequence[str]) -> Any:
    """Replaces the frames among a model's inputs, which are given as `match_ports` takes them, with arrays."""

    def converted(name: str, value: object) -> object:
        frames = Frames.among(value)
        return frames.convert(model, name) if frames else value

    if isinstance(given, Mapping):
        return {name: converted(name, value) if name in names else value for name, value in given.items()}
    if len(names) == 1:
        return converted(names[0], given)
    if isinstance(given, list | tuple) and len(given) == len(names):
        return [converted(name, value) for name, value in zip(names, given, strict=True)]
    return given

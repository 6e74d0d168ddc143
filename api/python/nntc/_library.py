"""Loads the shared library, and declares the part of its public API that the package calls.

A struct that the library owns may gain fields at its end, so each is declared only as far as it is read.
"""

import ctypes
import functools
import importlib.resources
import os
import sys
from ctypes import POINTER, Structure, c_bool, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

from nntc._errors import Error

MAX_RANK = 6
OK, BAD_MODEL, CANCELLED = 0, 2, 8
TRAINING, INFERENCE = 0, 1
TRAIN_SET, VALID_SET, TEST_SET = 0, 1, 2
PORT_INPUT, PORT_LABEL, PORT_OUTPUT = 0, 1, 2
LAST_EVALUATION, LAST_VALIDATION = 0, 1
SECTION_LAYER = 0
IN_BUFFER, IN_DESCRIPTOR = 1, 2
LOAD_PARTIAL = 1
SAVE_TRAINED_ONLY, SAVE_DRY_RUN, SAVE_MERGE_LORA, SAVE_MODEL = 1, 2, 4, 8
INTEGER_FORCE = 1
CALIBRATIONS = ("robust", "percentile", "least-error", "min-max")


class Shape(Structure):
    _fields_ = (("rank", c_int32), ("dims", c_int64 * MAX_RANK))

    def sizes(self) -> tuple[int, ...]:
        return tuple(self.dims[: self.rank])


class File(Structure):
    _fields_ = (
        ("kind", c_int),
        ("fd", c_int),
        ("name", c_char_p),
        ("data", c_void_p),
        ("offset", c_int64),
        ("length", c_int64),
    )


class Frame(Structure):
    _fields_ = (
        ("pixels", c_void_p),
        ("width", c_int32),
        ("height", c_int32),
        ("row_stride", c_int32),
        ("format", c_int),
        ("rotation", c_int32),
    )


class CancelToken(Structure):
    _fields_ = (("is_cancelled", c_bool),)


WriteFunction = ctypes.CFUNCTYPE(c_bool, c_void_p, c_int64, c_void_p, c_size_t)


class Destination(Structure):
    _fields_ = (("path", c_char_p), ("fd", c_int), ("write", WriteFunction), ("user_data", c_void_p))


class TensorInfo(Structure):
    _fields_ = (
        ("shape", Shape),
        ("strides", c_int64 * MAX_RANK),
        ("offset", c_int64),
        ("dtype", c_char_p),
        ("layout", c_int),
        ("data", c_void_p),
        ("bytes", c_size_t),
        ("padding", c_int64),
        ("scale_count", c_size_t),
        ("scales", c_void_p),
    )


class SectionInfo(Structure):
    _fields_ = (("name", c_char_p), ("kind", c_int))


class PortInfo(Structure):
    _fields_ = (
        ("layer", c_char_p),
        ("shape", Shape),
        ("elements", c_int64),
        ("dtype", c_char_p),
        ("is_imported", c_bool),
        ("is_int64", c_bool),
    )


class WeightInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("shape", Shape),
        ("elements", c_int64),
        ("is_frozen", c_bool),
        ("tied_names", POINTER(c_char_p)),
        ("tied_name_count", c_size_t),
        ("is_non_negative", c_bool),
    )


class PlanInfo(Structure):
    _fields_ = (
        ("pool_bytes", c_size_t),
        ("state_bytes", c_size_t),
        ("arena_bytes", c_size_t),
        ("lower_bound_bytes", c_size_t),
        ("no_reuse_bytes", c_size_t),
        ("batch_size", c_int64),
        ("op_count", c_int32),
        ("threads", c_int32),
        ("isa", c_char_p),
        ("gemm", c_char_p),
        ("activations", c_char_p),
        ("measures", c_char_p),
        ("extra_work", c_double),
        ("swap_bytes", c_size_t),
        ("overhead_bytes", c_size_t),
        ("packed_bytes", c_size_t),
    )


class MetricInfo(Structure):
    _fields_ = (("name", c_char_p), ("value", c_double))


class Progress(Structure):
    _fields_ = (
        ("epoch", c_int64),
        ("epochs", c_int64),
        ("epoch_step", c_int64),
        ("epoch_steps", c_int64),
        ("steps", c_int64),
        ("samples", c_int64),
        ("loss", c_double),
        ("validation", c_void_p),
    )


class Metrics(Structure):
    _fields_ = (("samples", c_int64), ("loss", c_double), ("accuracy", c_double), ("has_accuracy", c_bool))


class RunInfo(Structure):
    _fields_ = (
        ("steps", c_int64),
        ("epochs", c_int64),
        ("loss", c_double),
        ("is_finished", c_bool),
        ("validation", Metrics),
        ("before", Metrics),
        ("best", Metrics),
        ("best_epoch", c_int64),
        ("round_samples", c_int64),
    )


class UpdateInfo(Structure):
    _fields_ = (("samples", c_int64), ("steps", c_int64), ("norm", c_double))


class IntegerOptions(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("activations", c_char_p),
        ("weight_dtype", c_char_p),
        ("calibration", c_int),
        ("inputs", c_void_p),
        ("samples", c_int64),
        ("sources", c_void_p),
        ("source_count", c_size_t),
        ("input_paths", c_void_p),
        ("flags", c_uint32),
        ("input_tensors", POINTER(c_void_p)),
        ("save_flags", c_uint32),
    )


class QuantizationInfo(Structure):
    _fields_ = (
        ("samples", c_int64),
        ("outliers", c_int64),
        ("output_error", c_double),
        ("top1_agreement", c_double),
        ("has_top1_agreement", c_bool),
    )


class Tokens(Structure):
    _fields_ = (("ids", POINTER(c_int32)), ("count", c_size_t))


class Message(Structure):
    _fields_ = (("role", c_char_p), ("content", c_char_p))


class GenerationOptions(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("max_tokens", c_int64),
        ("temperature", c_double),
        ("top_k", c_int64),
        ("top_p", c_double),
        ("repetition_penalty", c_double),
        ("seed", ctypes.c_uint64),
        ("stop_strings", POINTER(c_char_p)),
        ("stop_string_count", c_size_t),
        ("stop_tokens", Tokens),
        ("ignores_eos", c_bool),
    )


class GenerationInfo(Structure):
    _fields_ = (("text", c_char_p), ("tokens", Tokens), ("finish_reason", c_int))


TextFunction = ctypes.CFUNCTYPE(c_bool, c_void_p, c_char_p)
LogFunction = ctypes.CFUNCTYPE(None, ctypes.py_object, c_char_p)
ProgressFunction = ctypes.CFUNCTYPE(c_bool, c_void_p, POINTER(Progress))

# Each function's result, and then its parameters. A status is an int.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "last_error": (c_char_p,),
    "context_create": (c_int, c_void_p, POINTER(c_void_p)),
    "context_destroy": (None, c_void_p),
    "context_set_log": (c_int, c_void_p, LogFunction, ctypes.py_object),
    "tensor_wrap": (c_int, c_void_p, c_char_p, POINTER(Shape), c_int, c_void_p, c_size_t, POINTER(c_void_p)),
    "tensor_destroy": (None, c_void_p),
    "tensor_describe": (POINTER(TensorInfo), c_void_p),
    "tensor_convert": (c_int, c_void_p, c_void_p),
    "model_create": (c_int, c_void_p, POINTER(c_void_p)),
    "model_destroy": (None, c_void_p),
    "model_read": (c_int, c_void_p, POINTER(File)),
    "model_section": (POINTER(SectionInfo), c_void_p, c_size_t),
    "model_get": (c_char_p, c_void_p, c_char_p, c_char_p),
    "model_set": (c_int, c_void_p, c_char_p, c_char_p, c_char_p),
    "model_compile": (c_int, c_void_p, c_int),
    "model_plan": (POINTER(PlanInfo), c_void_p),
    "model_least_budget": (c_int, c_void_p, POINTER(c_size_t)),
    "model_port": (POINTER(PortInfo), c_void_p, c_int, c_size_t),
    "model_class_name": (c_char_p, c_void_p, c_size_t),
    "model_has_data": (c_bool, c_void_p, c_int),
    "model_set_samples": (c_int, c_void_p, c_int, c_int64, c_void_p, c_void_p),
    "model_set_sample_tensors": (c_int, c_void_p, c_int, POINTER(c_void_p), POINTER(c_void_p)),
    "model_train_steps": (c_int, c_void_p, c_int64, ProgressFunction, c_void_p),
    "model_train_tensors": (c_int, c_void_p, POINTER(c_void_p), POINTER(c_void_p), POINTER(c_double)),
    "cancel": (None, POINTER(CancelToken)),
    "model_set_cancel_token": (c_int, c_void_p, POINTER(CancelToken)),
    "model_find_port": (c_int, c_void_p, c_int, c_char_p, POINTER(c_size_t)),
    "model_set_class_names": (c_int, c_void_p, POINTER(c_char_p), c_size_t),
    "model_convert_frame": (c_int, c_void_p, c_size_t, POINTER(Frame), c_void_p),
    "model_predict_frames": (c_int, c_void_p, c_int64, POINTER(Frame), POINTER(c_void_p)),
    "model_set_sample_frames": (c_int, c_void_p, c_int, c_int64, POINTER(Frame), c_void_p),
    "model_run_info": (POINTER(RunInfo), c_void_p),
    "model_resume_from": (c_int, c_void_p, POINTER(File), POINTER(c_bool)),
    "model_save_checkpoint_to": (c_int, c_void_p, POINTER(Destination)),
    "model_set_checkpoint_destination": (c_int, c_void_p, POINTER(Destination)),
    "model_evaluate": (c_int, c_void_p, c_int, POINTER(POINTER(Metrics))),
    "model_metric": (POINTER(MetricInfo), c_void_p, c_int, c_size_t),
    "model_run": (c_int, c_void_p, POINTER(c_void_p), POINTER(c_void_p)),
    "model_predict_row": (c_int, c_void_p, c_char_p, POINTER(c_void_p)),
    "model_run_once": (c_int, c_void_p, POINTER(c_void_p), POINTER(c_void_p)),
    "model_tokenize": (c_int, c_void_p, c_char_p, POINTER(Tokens)),
    "model_tokenize_chat": (c_int, c_void_p, POINTER(Message), c_size_t, POINTER(Tokens)),
    "model_generation_defaults": (c_int, c_void_p, POINTER(GenerationOptions)),
    "model_generate": (
        c_int,
        c_void_p,
        Tokens,
        POINTER(GenerationOptions),
        TextFunction,
        c_void_p,
        POINTER(POINTER(GenerationInfo)),
    ),
    "model_weight": (POINTER(WeightInfo), c_void_p, c_size_t),
    "model_get_weight": (c_int, c_void_p, c_char_p, c_void_p, c_int64),
    "model_set_weight": (c_int, c_void_p, c_char_p, c_void_p, c_int64),
    "model_share_weights": (c_int, c_void_p, c_void_p),
    "model_load_weights_from": (c_int, c_void_p, POINTER(File), c_size_t, c_uint32),
    "model_save_weights_to": (c_int, c_void_p, POINTER(Destination), c_char_p, c_uint32),
    "model_export": (c_int, c_void_p, c_char_p, c_char_p),
    "model_begin_round": (c_int, c_void_p),
    "model_take_update": (c_int, c_void_p, c_int, c_char_p, c_int64, c_void_p, c_size_t, POINTER(c_size_t)),
    "model_apply_updates": (c_int, c_void_p, c_int, POINTER(File), c_size_t),
    "model_check_update": (c_int, c_void_p, c_int, POINTER(File), POINTER(POINTER(UpdateInfo))),
    "model_quantize": (c_int, c_void_p, POINTER(IntegerOptions), c_char_p),
    "model_quantization": (POINTER(QuantizationInfo), c_void_p),
}


@functools.cache
def _open() -> ctypes.CDLL:
    name = "libnntrainer-c.dylib" if sys.platform == "darwin" else "libnntrainer-c.so"
    path = os.environ.get("NNTC_LIBRARY") or str(importlib.resources.files("nntc") / name)
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise Error(
            f"cannot load the library: {error}. Install the system library that is missing; or, in a source tree, "
            f"set NNTC_LIBRARY to the path of build/{name}"
        ) from None


class _Functions:
    """The library's functions, without their prefix. Each releases the GIL while it runs."""

    def __getattr__(self, name: str) -> Any:
        if name not in _SIGNATURES:
            raise AttributeError(name)
        function = _open()[f"nntc_{name}"]
        function.restype, *function.argtypes = _SIGNATURES[name]
        setattr(self, name, function)
        return function


lib = _Functions()


def check(status: int) -> None:
    """Raises the cause of a failure. The library keeps that for each thread."""
    if status != OK:
        raise Error(decode(lib.last_error()))


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


def encode(text: str | os.PathLike[str]) -> bytes:
    """Encodes a path, a name or a value."""
    try:
        encoded = os.fsencode(text)
    except (TypeError, ValueError):
        raise Error(f"expected a string or a path, not {text!r:.80}") from None
    if b"\0" in encoded:
        raise Error(f"{text!r:.80} has a null character")
    return encoded


def encode_optional(text: str | None) -> bytes | None:
    return None if text is None else encode(text)

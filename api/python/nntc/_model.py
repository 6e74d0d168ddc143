"""The Model class."""

import ctypes
import itertools
import operator
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nntc import _library as c
from nntc._errors import Error
from nntc._handle import Handle
from nntc._keys import Value, first_layer, get_key, set_keys
from nntc._library import check, decode, encode, encode_optional, lib
from nntc._progress import ProgressBar
from nntc._tensors import Array, Arrays, Tensors, match_ports, run_tensors
from nntc._training import Report, read_metrics, train
from nntc._weights import get_weight, set_weights, weight_shapes

FilePath = str | os.PathLike[str]

_DEFAULT_BATCH_SIZE = 16  # As the command has it.


@dataclass(frozen=True)
class Plan:
    """The memory that a model was planned to take, in bytes."""

    pool_bytes: int  # The state, the arena and the packed weights.
    state_bytes: int  # Weights, statistics and optimizer moments.
    arena_bytes: int  # Everything that lives for less than a step.
    swap_bytes: int  # In files.
    batch_size: int
    measures: str  # What was done to keep the budget.
    extra_work: float  # Its estimated cost, as a share of a step without it.
    packed_bytes: int  # Copies of weights that speed up inference.


@dataclass(frozen=True)
class _Port:
    name: str
    shape: tuple[int, ...]  # Of one sample, at the largest length.
    dtype: str  # As NumPy names it.
    dropped_axes: int  # The leading axes of size 1 that an INI layer's C:H:W has, and `shape` has not.

    def present(self, batch: Array) -> Array:
        return batch.squeeze(tuple(range(1, 1 + self.dropped_axes))).astype(self.dtype, copy=False)


class Model:
    """A compiled model. Threads may share it: their calls take turns."""

    __module__ = "nntc"

    def __init__(
        self,
        path: FilePath | None = None,
        *,
        training: bool = False,
        optimizer: str | Mapping[str, Value] | None = None,
        learning_rate: float | None = None,
        sections: Mapping[str, Mapping[str, Value]] | None = None,
        **keys: Value,
    ) -> None:
        """Opens any model file that the `nntc` command takes, and plans its memory.

        Further keywords are keys of [Model]. `optimizer` is a type, or a dict of [Optimizer] keys; without one here or
        in the file, it is Adam. `sections` sets the keys of any section, and can describe a whole model without a file.
        """
        self._handle = Handle()
        self._training = training
        self._is_resumed = False
        with self._handle.use() as model:
            if path is None:
                set_keys(model, "Model", {"epochs": 1})  # The section has to exist.
            else:
                check(lib.model_read(model, c.File(fd=-1, name=encode(path), length=-1)))
            for section, section_keys in (sections or {}).items():
                set_keys(model, section, section_keys)
            set_keys(model, "Model", keys)
            if optimizer is not None:
                set_keys(model, "Optimizer", {"type": optimizer} if isinstance(optimizer, str) else optimizer)
            if learning_rate is not None:
                set_keys(model, "Optimizer", {"learning_rate": learning_rate})
            if training and get_key(model, "Optimizer", "type") is None:
                set_keys(model, "Optimizer", {"type": "adam"})
            has_no_batch_size = training and get_key(model, "Model", "batch_size") is None
            if not (has_no_batch_size and _is_imported(model, path) and _compiles_at_default_batch_size(model)):
                check(lib.model_compile(model, c.TRAINING if training else c.INFERENCE))
            self._epochs = _epochs_key(model)

    def close(self) -> None:
        """Frees the model's memory now, rather than when it is garbage collected."""
        self._handle.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def inputs(self) -> dict[str, tuple[int, ...]]:
        """The shape of one sample of each input, at the largest length."""
        with self._handle.use():
            return {port.name: port.shape for port in self._ports(c.PORT_INPUT)}

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        """The shape of one sample of each output, at the largest length."""
        with self._handle.use():
            return {port.name: port.shape for port in self._ports(c.PORT_OUTPUT)}

    @property
    def classes(self) -> list[str]:
        """The names that the weights or the training set give to the classes, if they do."""
        with self._handle.use() as model:
            names = (lib.model_class_name(model, index) for index in itertools.count())
            return [decode(name) for name in itertools.takewhile(lambda name: name is not None, names)]

    @property
    def plan(self) -> Plan:
        with self._handle.use() as model:
            self._require_plan()
            p = lib.model_plan(model).contents
            sizes = (p.pool_bytes, p.state_bytes, p.arena_bytes, p.swap_bytes)
            return Plan(*sizes, p.batch_size, decode(p.measures), p.extra_work, p.packed_bytes)

    def least_budget(self) -> int:
        """Returns the smallest `memory_budget` that the model can keep, in bytes."""
        with self._handle.use() as model:
            budget = ctypes.c_size_t()
            check(lib.model_least_budget(model, budget))
            return budget.value

    def set(self, **keys: Value) -> None:
        """Changes [Model] keys that a compiled model takes, such as batch_size, memory_budget, train and freeze."""
        with self._handle.use() as model:
            set_keys(model, "Model", keys)
            if "epochs" in keys:
                self._epochs = _epochs_key(model)

    def fit(
        self,
        x: Arrays | None = None,
        y: Arrays | None = None,
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation_data: tuple[Arrays, Arrays] | None = None,
        verbose: bool = True,
    ) -> list[dict[str, float]]:
        """Trains for `epochs` more epochs, by default [Model] epochs. Without arrays it uses the file's [train_set].

        Labels are class indices, or shaped like the output. Returns a dict for each epoch, with `epoch`, `loss` and,
        given validation data, `val_loss` and so on. Ctrl-C stops it between two steps, and leaves the model usable.
        """
        if validation_data is not None and not (
            isinstance(validation_data, tuple | list) and len(validation_data) == 2
        ):
            raise Error("validation_data must be a pair of inputs and labels")
        history: list[dict[str, float]] = []
        bar = ProgressBar() if verbose and sys.stderr else None

        def on_report(report: Report) -> None:
            if report.ends_epoch:
                history.append({"epoch": report.epoch, **report.metrics})
            if bar:
                bar.show(report)

        with self._handle.use() as model:
            self._prepare_to_train(x)
            last_epoch = self._last_epoch(epochs)
            if batch_size is not None:
                set_keys(model, "Model", {"batch_size": batch_size})
            self._release_samples()
            self._give_samples(c.TRAIN_SET, x, y)
            self._give_samples(c.VALID_SET, *(validation_data or (None, None)))
            set_keys(model, "Model", {"epochs": last_epoch})
            self._is_resumed = False
            try:
                train(self._handle, on_report)
            finally:
                if bar:
                    bar.close()
            # Not after Ctrl-C: that would first recompute the running statistics, which can wait until they are used.
            self._release_samples()
        return history

    def train_batch(self, x: Arrays, y: Arrays) -> float:
        """Takes one optimizer step on up to batch_size samples, and returns their loss."""
        with self._handle.use() as model:
            self._prepare_to_train(x)
            inputs, labels = self._wrap(x, c.PORT_INPUT), self._wrap(y, c.PORT_LABEL)
            loss = ctypes.c_double()
            check(lib.model_train_tensors(model, inputs.pointers, labels.pointers, loss))
            return loss.value

    def evaluate(self, x: Arrays | None = None, y: Arrays | None = None) -> dict[str, float]:
        """Returns `loss`, and the other metrics that apply. Without arrays it uses [test_set], or else [valid_set]."""
        with self._handle.use() as model:
            try:
                self._give_samples(c.TEST_SET, x, y)
                split = c.TEST_SET if lib.model_has_data(model, c.TEST_SET) else c.VALID_SET
                check(lib.model_evaluate(model, split, ctypes.c_void_p()))
                return read_metrics(model, c.LAST_EVALUATION)
            finally:
                self._give_samples(c.TEST_SET, None, None)

    def predict(self, x: Arrays) -> Any:
        """Runs any number of samples, a batch at a time. Returns an array or, for several outputs, a dict by name."""
        with self._handle.use() as model:
            ports = self._ports(c.PORT_OUTPUT)
            arrays = self._arrays(x, c.PORT_INPUT)
            if arrays and all(array.shape[:1] == (0,) for array in arrays):
                results = [np.empty((0, *port.shape), port.dtype) for port in ports]
            else:
                outputs = run_tensors(lib.model_run, model, Tensors.wrap(arrays), len(ports))
                results = [port.present(array) for port, array in zip(ports, outputs, strict=True)]
            return _one_or_all(ports, results)

    def predict_row(self, text: str) -> Any:
        """Predicts one sample from a row of a table as its file would have it, such as "3,male,,7.25"."""
        with self._handle.use() as model:
            ports = self._ports(c.PORT_OUTPUT)
            results = [np.empty(port.shape, np.float32) for port in ports]
            pointers = (ctypes.c_void_p * len(ports))(*(array.ctypes.data for array in results))
            check(lib.model_predict_row(model, encode(text), pointers))
            return _one_or_all(ports, results)

    def run(self, inputs: Arrays) -> dict[str, Array]:
        """Runs inference once, on exactly these tensors, of any rank and dtype. Returns the outputs by name."""
        with self._handle.use() as model:
            names = [port.name for port in self._ports(c.PORT_OUTPUT)]
            outputs = run_tensors(lib.model_run_once, model, self._wrap(inputs, c.PORT_INPUT), len(names))
            return dict(zip(names, outputs, strict=True))

    def weights(self) -> dict[str, Array]:
        """Returns a float32 copy of each weight and running statistic, with the name and shape that its source gave."""
        with self._handle.use() as model:
            self._require_plan()
            return {name: get_weight(model, name, shape) for name, shape in weight_shapes(model).items()}

    def set_weights(self, arrays: Mapping[str, ArrayLike], *, strict: bool = True) -> None:
        """Sets these weights or, if one does not fit, none. A name that the model lacks is an error if `strict`."""
        with self._handle.use() as model:
            self._require_plan()
            set_weights(model, arrays, strict)

    def load(self, path: FilePath, *more_paths: FilePath, partial: bool = False) -> None:
        """Loads weights, such as a base and an adapter. With `partial`, missing ones keep their values."""
        paths = [encode(each) for each in (path, *more_paths)]
        with self._handle.use() as model:
            flags = c.LOAD_PARTIAL if partial else 0
            check(lib.model_load_weights(model, (ctypes.c_char_p * len(paths))(*paths), len(paths), flags))
            self._is_resumed = False

    def resume(self, path: FilePath) -> None:
        """Restores a checkpoint from [Model] checkpoint_path. The next `fit` goes on until `epochs` are done in all."""
        with self._handle.use() as model:
            check(lib.model_resume(model, encode(path)))
            self._is_resumed = True

    def save(
        self, path: FilePath, *, dtype: str | None = None, trained_only: bool = False, merge_lora: bool = False
    ) -> None:
        """Saves the weights as safetensors, with their matrices and filters in `dtype`."""
        if os.fspath(path).lower().endswith(".onnx"):
            raise Error(f"{os.fspath(path)}: save writes only weights; use export for an ONNX file")
        flags = (c.SAVE_TRAINED_ONLY if trained_only else 0) | (c.SAVE_MERGE_LORA if merge_lora else 0)
        with self._handle.use() as model:
            check(lib.model_save_weights(model, encode(path), encode_optional(dtype), flags))

    def export(self, path: FilePath, *, format: str | None = None) -> None:  # noqa: A002
        """Writes the whole model for other runtimes, by default in the format that the path's ending names."""
        with self._handle.use() as model:
            check(lib.model_export(model, encode(path), encode_optional(format)))

    def quantize(
        self,
        path: FilePath,
        x: Arrays | None = None,
        *,
        activations: str = "qint8",
        weight_dtype: str | None = None,
        calibration: str = "robust",
        force: bool = False,
    ) -> dict[str, float]:
        """Calibrates on `x`, or else on the training set, and saves weights with which `load` makes an integer model.

        Returns how that compares with this model, which stays as it is. Only `force` saves one that is far worse.
        """
        if calibration not in c.CALIBRATIONS:
            raise Error(f"calibration must be one of {', '.join(c.CALIBRATIONS)}, not {calibration!r}")
        options = c.IntegerOptions(
            struct_size=ctypes.sizeof(c.IntegerOptions),
            activations=encode(activations),
            weight_dtype=encode_optional(weight_dtype),
            calibration=c.CALIBRATIONS.index(calibration),
            flags=c.INTEGER_FORCE if force else 0,
        )
        with self._handle.use() as model:
            if x is not None:
                inputs = self._wrap(x, c.PORT_INPUT)
                options.input_tensors = inputs.pointers
            check(lib.model_quantize(model, options, encode(path)))
            info = lib.model_quantization(model).contents
            agreement = {"top1_agreement": info.top1_agreement} if info.has_top1_agreement else {}
            return {"samples": info.samples, "output_error": info.output_error, **agreement}

    # The methods below are called while the handle is in use.

    def _require_plan(self) -> None:
        if not lib.model_plan(self._handle.model):
            raise Error("the first layer has no input_shape: set it, load weights, or train on arrays")

    def _prepare_to_train(self, x: Arrays | None) -> None:
        """A model without an input_shape takes that of the samples."""
        model = self._handle.model
        if not self._training:
            raise Error("the model was opened for inference; open it with training=True")
        if x is not None and not lib.model_plan(model):
            layer = first_layer(model)
            (array,) = match_ports(x, [layer], "input")
            set_keys(model, layer, {"input_shape": array.shape[1:] or 1})
            check(lib.model_compile(model, c.TRAINING))
        self._require_plan()

    def _last_epoch(self, epochs: int | None) -> int:
        if epochs is not None and not (hasattr(epochs, "__index__") and epochs > 0):
            raise Error(f"epochs must be a whole number above 0, not {epochs!r}")
        done: int = 0 if self._is_resumed else lib.model_run_info(self._handle.model).contents.epochs
        return done + (self._epochs if epochs is None else operator.index(epochs))

    def _ports(self, kind: int) -> list[_Port]:
        self._require_plan()
        ports: list[_Port] = []
        while pointer := lib.model_port(self._handle.model, kind, len(ports)):
            info = pointer.contents
            shape = info.shape.sizes()
            dropped = 0 if info.is_imported else len(list(itertools.takewhile(lambda size: size == 1, shape[:-1])))
            dtype = "int64" if info.is_int64 else decode(info.dtype).replace("fp", "float")
            ports.append(_Port(decode(info.layer), shape[dropped:], dtype, dropped))
        return ports

    def _arrays(self, given: Arrays, kind: int) -> list[Array]:
        names = [port.name for port in self._ports(kind)]
        if kind == c.PORT_LABEL and not names:
            raise Error("the model has no loss; open it with one, such as loss='cross' or loss='mse'")
        return match_ports(given, names, "input" if kind == c.PORT_INPUT else "label")

    def _wrap(self, given: Arrays, kind: int) -> Tensors:
        return Tensors.wrap(self._arrays(given, kind))

    def _release_samples(self) -> None:
        for split in list(self._handle.samples):
            self._give_samples(split, None, None)

    def _give_samples(self, split: int, x: Arrays | None, y: Arrays | None) -> None:
        """Without arrays, it returns the split to the files that its section names."""
        model, samples = self._handle.model, self._handle.samples
        if x is None and y is None:
            check(lib.model_set_samples(model, split, 0, None, None))
            samples.pop(split, None)
            return
        if x is None or y is None:
            raise Error("give both the inputs and the labels, or neither")
        given = self._wrap(x, c.PORT_INPUT), self._wrap(y, c.PORT_LABEL)
        # Both the old and the new ones stay alive until it is known which the library holds, even after Ctrl-C.
        samples.setdefault(split, []).append(given)
        status = lib.model_set_sample_tensors(model, split, given[0].pointers, given[1].pointers)
        samples[split] = [given] if status == c.OK else samples[split][:-1]
        check(status)


def _one_or_all(ports: list[_Port], arrays: list[Array]) -> Array | dict[str, Array]:
    return arrays[0] if len(ports) == 1 else {port.name: array for port, array in zip(ports, arrays, strict=True)}


def _is_imported(model: ctypes.c_void_p, path: FilePath | None) -> bool:
    """Whether the file is a network, such as an ONNX file, which has no keys of its own."""
    backbone = get_key(model, "net", "backbone")
    return path is not None and backbone is not None and os.path.realpath(backbone) == os.path.realpath(path)


def _compiles_at_default_batch_size(model: ctypes.c_void_p) -> bool:
    """A file may only work at the batch size that it was exported with."""
    set_keys(model, "Model", {"batch_size": _DEFAULT_BATCH_SIZE})
    status = lib.model_compile(model, c.TRAINING)
    if status == c.BAD_MODEL:
        set_keys(model, "Model", {"batch_size": None})
        return False
    check(status)
    return True


def _epochs_key(model: ctypes.c_void_p) -> int:
    return int(float(get_key(model, "Model", "epochs") or 1))

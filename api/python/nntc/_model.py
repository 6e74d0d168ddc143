"""The Model class."""

import ctypes
import itertools
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nntc import _library as c
from nntc._errors import Error
from nntc._federated import Update, UpdateInfo, UpdateKind, apply_updates, check_update, take_update
from nntc._files import Destination, FilePath, Source, Sources, checkpoint_destination, is_writable, save_to
from nntc._frames import Frame, Frames, convert_frames
from nntc._generation import Generation, Prompt, generate, options_for, tokenize
from nntc._handle import Handle
from nntc._keys import Value, first_layer, get_key, set_keys
from nntc._library import check, decode, encode, encode_optional, lib
from nntc._progress import ProgressBar
from nntc._tensors import Array, Arrays, Tensors, match_ports, run_tensors
from nntc._training import Progress, read_metrics, train
from nntc._weights import get_weight, set_weights, trained_shapes, weight_shapes

Inputs: TypeAlias = Frame | Sequence[Any] | Mapping[str, Any] | Arrays  # Frames may stand in for any array.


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
        path: Source | None = None,
        *,
        training: bool = False,
        optimizer: str | Mapping[str, Value] | None = None,
        learning_rate: float | None = None,
        sections: Mapping[str, Mapping[str, Value]] | None = None,
        **keys: Value,
    ) -> None:
        """Opens any model file that the `nntc` command takes, from a path, bytes or a file, and plans its memory.

        Further keywords are keys of [Model]. `optimizer` is a type, or a dict of [Optimizer] keys; without one here or
        in the file, it is Adam. `sections` sets the keys of any section, and can describe a whole model without a file.
        """
        self._handle = Handle()
        self._training = training
        self._is_resumed = False
        self._is_fitting = False
        with self._handle.use() as model:
            if path is None:
                set_keys(model, "Model", {"epochs": 1})  # The section has to exist.
            else:
                source = Sources(path)
                check(lib.model_read(model, source.files))
            for section, section_keys in (sections or {}).items():
                set_keys(model, section, section_keys)
            set_keys(model, "Model", keys)
            if optimizer is not None:
                set_keys(model, "Optimizer", {"type": optimizer} if isinstance(optimizer, str) else optimizer)
            if learning_rate is not None:
                set_keys(model, None, {"learning_rate": learning_rate})
            if training and get_key(model, "Optimizer", "type") is None:
                set_keys(model, "Optimizer", {"type": "adam"})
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

    @classes.setter
    def classes(self, names: Sequence[str]) -> None:
        if isinstance(names, str):
            raise Error(f"classes takes a list of names, not {names!r:.80}")
        encoded = [encode(name) for name in names]
        with self._handle.use() as model:
            check(lib.model_set_class_names(model, (ctypes.c_char_p * len(encoded))(*encoded), len(encoded)))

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
        """Changes the learning rate, or [Model] keys that a compiled model takes, such as batch_size and seed."""
        with self._handle.use() as model:
            set_keys(model, None, keys)
            if "epochs" in keys:
                self._epochs = _epochs_key(model)

    def fit(
        self,
        x: Inputs | None = None,
        y: Arrays | None = None,
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation_data: tuple[Inputs, Arrays] | None = None,
        verbose: bool = True,
        on_step: Callable[[Progress], object] | None = None,
        cancel: threading.Event | None = None,
    ) -> list[dict[str, float]]:
        """Trains for `epochs` more epochs, by default [Model] epochs. Without arrays it uses the file's [train_set].

        Labels are class indices, or shaped like the output. Returns a dict for each epoch, with `epoch`, `loss` and,
        given validation data, `val_loss` and so on. Ctrl-C stops it between two steps, and leaves the model usable.
        So does setting `cancel`, which raises Cancelled. `on_step` is called after each step, and may use the model.
        """
        if validation_data is not None and not (
            isinstance(validation_data, tuple | list) and len(validation_data) == 2
        ):
            raise Error("validation_data must be a pair of inputs and labels")
        history: list[dict[str, float]] = []
        bar = ProgressBar() if verbose and sys.stderr else None

        def on_report(report: Progress) -> None:
            if report.ends_epoch:
                history.append({"epoch": report.epoch, **report.metrics})
            if bar:
                bar.show(report)

        with self._handle.use() as model:
            if self._is_fitting:
                raise Error("on_step may not call fit")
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
                self._is_fitting = True
                train(self._handle, on_report, on_step, cancel)
            finally:
                self._is_fitting = False
                if bar:
                    bar.close()
            # Not after Ctrl-C: that would first recompute the running statistics, which can wait until they are used.
            self._release_samples()
        return history

    def train_batch(self, x: Inputs, y: Arrays) -> float:
        """Takes one optimizer step on up to batch_size samples, and returns their loss."""
        with self._handle.use() as model:
            self._prepare_to_train(x)
            inputs, labels = self._wrap(x, c.PORT_INPUT), self._wrap(y, c.PORT_LABEL)
            loss = ctypes.c_double()
            check(lib.model_train_tensors(model, inputs.pointers, labels.pointers, loss))
            return loss.value

    def evaluate(self, x: Inputs | None = None, y: Arrays | None = None) -> dict[str, float]:
        """Returns `loss`, and the other metrics that apply. Without arrays it uses [test_set], or else [valid_set]."""
        return self._evaluate(x, y)[1]

    def _has_test_data(self) -> bool:
        with self._handle.use() as model:
            return any(lib.model_has_data(model, split) for split in (c.TEST_SET, c.VALID_SET))

    def _evaluate(self, x: Inputs | None, y: Arrays | None) -> tuple[int, dict[str, float]]:
        """Also returns the count of samples."""
        with self._handle.use() as model:
            try:
                self._give_samples(c.TEST_SET, x, y)
                split = c.TEST_SET if lib.model_has_data(model, c.TEST_SET) else c.VALID_SET
                metrics = ctypes.POINTER(c.Metrics)()
                check(lib.model_evaluate(model, split, metrics))
                return metrics.contents.samples, read_metrics(model, c.LAST_EVALUATION)
            finally:
                self._give_samples(c.TEST_SET, None, None)

    def predict(self, x: Inputs) -> Any:
        """Runs any number of samples, a batch at a time. Returns an array or, for several outputs, a dict by name."""
        with self._handle.use() as model:
            ports = self._ports(c.PORT_OUTPUT)
            if frames := self._frames(x):
                results = [np.empty((len(frames), *port.shape), np.float32) for port in ports]
                pointers = (ctypes.c_void_p * len(ports))(*(array.ctypes.data for array in results))
                check(lib.model_predict_frames(model, len(frames), frames.structs, pointers))
                typed = [array.astype(port.dtype, copy=False) for port, array in zip(ports, results, strict=True)]
                return _one_or_all(ports, typed)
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

    def run(self, inputs: Inputs) -> dict[str, Array]:
        """Runs inference once, on exactly these tensors, of any rank and dtype. Returns the outputs by name."""
        with self._handle.use() as model:
            names = [port.name for port in self._ports(c.PORT_OUTPUT)]
            outputs = run_tensors(lib.model_run_once, model, self._wrap(inputs, c.PORT_INPUT), len(names))
            return dict(zip(names, outputs, strict=True))

    def generate(
        self,
        prompt: Prompt,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop: str | Sequence[str | int] = (),
        on_text: Callable[[str], object] | None = None,
    ) -> Generation:
        """Continues a text or a list of token ids, or answers a chat: a list of dicts with `role` and `content`.

        The defaults are those of the model's generation_config.json, or else greedy decoding of up to 256 tokens.
        `stop` has strings and token ids. `on_text` takes each piece of the text as it comes. An exception from it, or
        Ctrl-C, stops at the next token and leaves the model usable.
        """
        numbers = {
            "max_tokens": max_tokens,
            "temperature": temperature,
            "top_k": top_k,
            "top_p": top_p,
            "repetition_penalty": repetition_penalty,
            "seed": seed,
        }
        with self._handle.use() as model:
            return generate(self._handle, tokenize(model, prompt), options_for(model, numbers, stop), on_text)

    def weights(self, *, trained_only: bool = False) -> dict[str, Array]:
        """Returns a float32 copy of each weight and running statistic, with the name and shape that its source gave."""
        with self._handle.use() as model:
            self._require_plan()
            shapes = trained_shapes(model) if trained_only else weight_shapes(model)
            return {name: get_weight(model, name, shape) for name, shape in shapes.items()}

    def set_weights(self, arrays: Mapping[str, ArrayLike], *, strict: bool = True) -> None:
        """Sets these weights or, if one does not fit, none. A name that the model lacks is an error if `strict`."""
        with self._handle.use() as model:
            self._require_plan()
            set_weights(model, arrays, strict)

    def share_weights(self, other: "Model") -> None:
        """Takes the weights of a model of the same description. Those that neither trains are not copied.

        Each can then run on its own thread. Call it again, as from the other's `on_step`, to take its progress.
        """
        if other is self:
            raise Error("a model cannot share with itself")
        with self._handle.use_with(other._handle):
            check(lib.model_share_weights(self._handle.model, other._handle.model))
            self._is_resumed = False

    def load(self, path: Source, *more_paths: Source, partial: bool = False) -> None:
        """Loads weights, such as a base and an adapter. With `partial`, missing ones keep their values."""
        sources = Sources(path, *more_paths)
        with self._handle.use() as model:
            flags = c.LOAD_PARTIAL if partial else 0
            check(lib.model_load_weights_from(model, sources.files, len(sources.files), flags))
            self._is_resumed = False

    def resume(self, path: Source, *, missing_ok: bool = False) -> bool:
        """Restores a checkpoint. The next `fit` goes on until `epochs` are done in all.

        From a path it finds its frozen base too. With `missing_ok`, it returns False if the file is missing or holds
        no finished checkpoint yet.
        """
        source, found = Sources(path), ctypes.c_bool(True)
        with self._handle.use() as model:
            check(lib.model_resume_from(model, source.files, found if missing_ok else None))
            self._is_resumed |= found.value
            return found.value

    def save_checkpoint(self, path: Destination) -> None:
        """Saves a checkpoint without the frozen weights that came with the model or were loaded.

        A file that is open as "r+b" takes any number of them, and keeps the last whole one if the process is killed.
        """
        with self._handle.use() as model:
            to = checkpoint_destination(path)
            if to is None:
                save_to(path, lambda stream: lib.model_save_checkpoint_to(model, stream))
            else:
                check(lib.model_save_checkpoint_to(model, to))

    def set_checkpoint_destination(self, path: Destination | None) -> None:
        """Makes `fit` save checkpoints as `save_checkpoint` does, to a path or an open file. None undoes it."""
        to = None if path is None else checkpoint_destination(path)
        if path is not None and to is None:
            raise Error("checkpoints need a path or a file on disk; call save_checkpoint for any other object")
        with self._handle.use() as model:
            check(lib.model_set_checkpoint_destination(model, to))

    def save(
        self, path: Destination, *, dtype: str | None = None, trained_only: bool = False, merge_lora: bool = False
    ) -> None:
        """Saves the weights as safetensors, with their matrices and filters in `dtype`."""
        if isinstance(path, str | os.PathLike) and os.fspath(path).lower().endswith(".onnx"):
            raise Error(f"{os.fspath(path)}: save writes only weights; use export for an ONNX file")
        self._save(path, dtype, (c.SAVE_TRAINED_ONLY if trained_only else 0) | (c.SAVE_MERGE_LORA if merge_lora else 0))

    def export(
        self,
        path: Destination,
        *,
        format: str | None = None,  # noqa: A002
        dtype: str | None = None,
        merge_lora: bool = False,
    ) -> None:
        """Writes the whole model, by default in the format that the path's ending names, or to a file as a bundle."""
        name = os.fspath(path) if isinstance(path, str | os.PathLike) else "safetensors"
        if (format or str(name).rpartition(".")[2]).lower() == "safetensors":
            self._save(path, dtype, c.SAVE_MODEL | (c.SAVE_MERGE_LORA if merge_lora else 0))
            return
        if is_writable(path) or dtype or merge_lora:
            raise Error("only a bundle (.safetensors) goes to an open file, or takes dtype and merge_lora")
        with self._handle.use() as model:
            check(lib.model_export(model, encode(name), encode_optional(format)))

    def _save(self, path: Destination, dtype: str | None, flags: int) -> None:
        with self._handle.use() as model:
            save_to(path, lambda to: lib.model_save_weights_to(model, to, encode_optional(dtype), flags))

    def quantize(
        self,
        path: FilePath,
        x: Inputs | None = None,
        *,
        activations: str | None = "qint8",
        weight_dtype: str | None = None,
        calibration: str = "robust",
        force: bool = False,
    ) -> dict[str, float]:
        """Calibrates on `x`, or else on the training set, and saves weights with which `load` makes an integer model.

        Returns how that compares with this model, which stays as it is. Only `force` saves one that is far worse.
        With `activations=None` only the weights are quantized, with codes that keep each layer's output on the samples.
        """
        if calibration not in c.CALIBRATIONS:
            raise Error(f"calibration must be one of {', '.join(c.CALIBRATIONS)}, not {calibration!r}")
        options = c.IntegerOptions(
            struct_size=ctypes.sizeof(c.IntegerOptions),
            activations=encode_optional(activations),
            weight_dtype=encode_optional(weight_dtype),
            calibration=c.CALIBRATIONS.index(calibration),
            flags=c.INTEGER_FORCE if force else 0,
        )
        with self._handle.use() as model:
            if x is not None:
                inputs = self._wrap(x, c.PORT_INPUT)
                options.input_tensors = inputs.pointers
            check(lib.model_quantize(model, options, encode(path)))
            report = lib.model_quantization(model)
            if activations is None:
                return {"samples": report.contents.samples if report else 0}
            info = report.contents
            agreement = {"top1_agreement": info.top1_agreement} if info.has_top1_agreement else {}
            return {"samples": info.samples, "output_error": info.output_error, **agreement}

    def begin_round(self) -> None:
        """Begins a round of federated learning from the present weights, as applying weights or deltas does."""
        with self._handle.use() as model:
            check(lib.model_begin_round(model))

    @property
    def round_samples(self) -> int:
        """The samples that training steps have seen since the round began."""
        with self._handle.use() as model:
            self._require_plan()
            return int(lib.model_run_info(model).contents.round_samples)

    def take_update(self, kind: UpdateKind = "delta", *, dtype: str | None = None, samples: int | None = None) -> bytes:
        """Returns what the round has changed, or the `weights` that train, or the `residual` of the last delta.

        A delta is in `dtype`, and its rounding error is carried into the next round. It counts for `samples` in the
        average, by default for round_samples.
        """
        with self._handle.use() as model:
            return take_update(model, kind, dtype, samples)

    def apply_updates(self, updates: Update | Iterable[Update], kind: UpdateKind = "delta") -> None:
        """Applies an update, or the weighted average of several deltas. If one is refused, nothing changes."""
        with self._handle.use() as model:
            apply_updates(model, kind, updates)

    def check_update(self, update: Update, kind: UpdateKind = "delta") -> UpdateInfo:
        """Fails as applying the update would."""
        with self._handle.use() as model:
            return check_update(model, kind, update)

    # The methods below are called while the handle is in use.

    def _require_plan(self) -> None:
        if not lib.model_plan(self._handle.model):
            raise Error("the first layer has no input_shape: set it, load weights, or train on arrays")

    def _prepare_to_train(self, x: Inputs | None) -> None:
        """A model without an input_shape takes that of the samples."""
        model = self._handle.model
        if not self._training:
            raise Error("the model was opened for inference; open it with training=True")
        if x is not None and not lib.model_plan(model):
            layer = first_layer(model)
            if isinstance(x, Frame) or Frames.among(x):
                raise Error(f"frames have any size, so [{layer}] needs an input_shape")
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

    def _arrays(self, given: Any, kind: int) -> list[Array]:
        names = [port.name for port in self._ports(kind)]
        if kind == c.PORT_LABEL and not names:
            raise Error("the model has no loss; open it with one, such as loss='cross' or loss='mse'")
        if kind == c.PORT_INPUT:
            return match_ports(convert_frames(self._handle.model, given, names), names, "input")
        return match_ports(given, names, "label")

    def _frames(self, x: Inputs) -> Frames | None:
        """Returns frames that can go straight into the batch, with no copy in floats."""
        return Frames.among(x) if len(self._ports(c.PORT_INPUT)) == 1 else None

    def _wrap(self, given: Any, kind: int) -> Tensors:
        return Tensors.wrap(self._arrays(given, kind))

    def _release_samples(self) -> None:
        for split in list(self._handle.samples):
            self._give_samples(split, None, None)

    def _give_samples(self, split: int, x: Inputs | None, y: Arrays | None) -> None:
        """Without arrays, it returns the split to the files that its section names."""
        model, samples = self._handle.model, self._handle.samples
        if x is None and y is None:
            check(lib.model_set_samples(model, split, 0, None, None))
            samples.pop(split, None)
            return
        if x is None or y is None:
            raise Error("give both the inputs and the labels, or neither")
        frames = self._frames(x)
        given: object
        if frames and (classes := frames.classes(y)) is not None:
            given = frames, classes
            give, arguments = lib.model_set_sample_frames, [len(frames), frames.structs, classes.ctypes.data]
        else:
            given = inputs, labels = self._wrap(x, c.PORT_INPUT), self._wrap(y, c.PORT_LABEL)
            give, arguments = lib.model_set_sample_tensors, [inputs.pointers, labels.pointers]
        # Both the old and the new ones stay alive until it is known which the library holds, even after Ctrl-C.
        samples.setdefault(split, []).append(given)
        status = give(model, split, *arguments)
        samples[split] = [given] if status == c.OK else samples[split][:-1]
        check(status)


def _one_or_all(ports: list[_Port], arrays: list[Array]) -> Array | dict[str, Array]:
    return arrays[0] if len(ports) == 1 else {port.name: array for port, array in zip(ports, arrays, strict=True)}


def _epochs_key(model: ctypes.c_void_p) -> int:
    return int(float(get_key(model, "Model", "epochs") or 1))

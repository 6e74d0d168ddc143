"""Compares nntc with a model's recording, which record.py describes. It needs only NumPy."""

import json
import math
import struct
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import nntc

Array = np.ndarray[Any, Any]

PREDICTION_TOLERANCE = 1e-4  # Of the largest output.
STEP_TOLERANCE = 1e-2  # Of each weight's change.


def read_safetensors(path: Path) -> dict[str, Array]:
    data = path.read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + length])
    header.pop("__metadata__", None)
    dtypes = {"F32": np.float32, "I64": np.int64, "I32": np.int32, "BOOL": np.bool_}
    return {
        name: np.frombuffer(
            data, dtypes[entry["dtype"]], math.prod(entry["shape"]), 8 + length + entry["data_offsets"][0]
        ).reshape(entry["shape"])
        for name, entry in header.items()
    }


class Recording:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.case = json.loads((folder / "case.json").read_text())
        self.inputs = {name: np.load(folder / f"{name}.npy") for name in self.case["inputs"]}

    def open(self, file: str, **keys: Any) -> nntc.Model:  # noqa: ANN401
        samples = len(next(iter(self.inputs.values())))
        return nntc.Model(self.folder / file, batch_size=samples, max_length=self.case.get("length"), **keys)

    def prediction_error(self, file: str) -> float:
        """Returns the largest difference from ONNX Runtime's output, over its largest value."""
        expected = np.load(self.folder / "output.npy")
        with self.open(file) as model:
            output = np.asarray(model.predict(self.inputs))
        if output.shape != expected.shape:
            raise ValueError(f"the output has the shape {output.shape}, not {expected.shape}")
        return float(np.abs(output - expected).max() / np.abs(expected).max())

    def step(self) -> dict[str, Array]:
        """Takes one step of SGD, and returns the weights as they were saved."""
        keys = {"loss": self.case["loss"], "optimizer": "sgd", "learning_rate": self.case["learning_rate"]}
        with self.open("train.onnx", training=True, **keys) as model, tempfile.TemporaryDirectory() as folder:
            model.train_batch(self.inputs, np.load(self.folder / "label.npy"))
            model.save(Path(folder, "stepped.safetensors"))
            return read_safetensors(Path(folder, "stepped.safetensors"))

    def step_errors(self, saved: dict[str, Array]) -> dict[str, float]:
        """Returns, for each weight and statistic, the norm of its error over the norm of PyTorch's change.

        Some gradients are zero but for rounding, such as that of a bias before a normalization. So a change counts as
        no less than a thousandth of the root mean square of all changes, or than a few roundings of the weight.
        """
        before, after = (read_safetensors(self.folder / f"{name}.safetensors") for name in ("before", "after"))
        names = [name for name in saved if name in after and after[name].dtype == np.float32]
        changes = {name: float(np.linalg.norm(after[name] - before[name])) for name in names}
        typical = math.hypot(*changes.values()) / math.sqrt(sum(after[name].size for name in names))
        errors = {}
        for name in names:
            floor = max(1e-3 * typical * math.sqrt(after[name].size), 1e-5 * float(np.linalg.norm(after[name])))
            errors[name] = float(np.linalg.norm(saved[name] - after[name])) / max(changes[name], floor)
        return errors

    def state_dict_faults(self, saved: dict[str, Array]) -> list[str]:
        """Returns what a strict load_state_dict would object to, but for unused and tied weights.

        PyTorch supplies a missing num_batches_tracked by itself.
        """
        expected = read_safetensors(self.folder / "before.safetensors")
        tied = [name for group in self.case["tied"] if saved.keys() & group for name in group]
        excused = {*tied, *self.case["unused"], *(name for name in expected if name.endswith(".num_batches_tracked"))}
        return [
            *(f"{name} is missing" for name in sorted(expected.keys() - saved.keys() - excused)),
            *(f"{name} is unexpected" for name in sorted(saved.keys() - expected.keys())),
            *(
                f"{name} is misshapen"
                for name in saved
                if name in expected and saved[name].shape != expected[name].shape
            ),
        ]

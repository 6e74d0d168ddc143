#!/usr/bin/env python3
"""Prints the tables of docs/limits.md: how CPU time and peak memory grow with layers and with samples.

It needs GNU time, since a child of Python would count Python's memory as its own.
"""

import argparse
import gzip
import json
import os
import random
import struct
import subprocess
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
ML_TRAIN = BUILD / "benchmarks" / "ml_train_scaling"
SIDE, CLASSES = 8, 4
FEATURES = SIDE * SIDE


@dataclass(frozen=True)
class Usage:
    seconds: float
    mebibytes: float
    output: str


@dataclass(frozen=True)
class Meter:
    nntc: Path
    folder: Path
    repeats: int

    def __call__(self, *arguments: str, program: Path | None = None, refusal: str = "") -> Usage:
        """Returns the fastest of the repeats. With `refusal`, the command must fail with that message."""
        command: list[Path | str] = [program or self.nntc, *arguments]
        return min((self._once(command, refusal) for _ in range(self.repeats)), key=lambda usage: usage.seconds)

    def _once(self, command: list[Path | str], refusal: str) -> Usage:
        peak, output, errors = (self.folder / name for name in ("peak", "output", "errors"))
        with output.open("w") as out, errors.open("w") as err:
            child = subprocess.Popen(["time", "-qf%M", "-o", peak, *command], cwd=self.folder, stdout=out, stderr=err)
            _, child.returncode, used = os.wait4(child.pid, 0)
        if bool(child.returncode) != bool(refusal) or refusal not in errors.read_text():
            raise SystemExit(f"{' '.join(map(str, command))}: {errors.read_text() or 'it was not refused'}")
        return Usage(used.ru_utime + used.ru_stime, int(peak.read_text()) / 1024, output.read_text())


def section(name: str, **keys: object) -> str:
    return f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


def dense(name: str, **keys: object) -> str:
    return section(name, **{"type": "fully_connected", "unit": 16, "activation": "tanh"} | keys)


def convolution(name: str, **keys: object) -> str:
    return section(name, type="conv2d", filters=4, kernel_size="3,3", padding="same", **keys)


def chain(layers: int, **keys: object) -> str:
    return dense("first") + "".join(dense(f"l{i}", **keys) for i in range(layers - 1))


def normalized(layers: int) -> str:
    return "".join(
        convolution(f"c{i}") + section(f"n{i}", type="batch_normalization", activation="relu", epsilon=1)
        for i in range(layers // 2)
    )


def residual(layers: int) -> str:
    return dense("sum0") + "".join(
        dense(f"l{i}", weight_initializer="zeros")
        + section(f"sum{i + 1}", type="addition", input_layers=f"sum{i}, l{i}")
        for i in range(layers // 2)
    )


def wide(layers: int) -> str:
    names = [f"l{i}" for i in range(layers)]
    branches = "".join(dense(name, input_layers="first") for name in names)
    return dense("first") + branches + section("joined", type="concat", axis=3, input_layers=",".join(names))


def backbones(layers: int) -> str:
    return "".join(section(f"b{i}", backbone="block.ini") for i in range(layers // 2))


@dataclass(frozen=True)
class Shape:
    body: Callable[[int], str]
    model_keys: str = ""
    budget: float = 0  # The share of the arena that it leaves.
    is_refused: bool = False
    in_integers: bool = False


SWAP = "swap_dir = .\n"
SHAPES = {
    "dense": Shape(chain),
    "convolutions": Shape(normalized),
    "residual": Shape(residual),
    "wide": Shape(wide),
    "shared": Shape(lambda layers: dense("narrow") + chain(layers - 1, shared_from="first")),
    "backbones": Shape(backbones),
    "frozen": Shape(lambda layers: chain(layers, trainable="false")),
    "clipped": Shape(chain, "clip_grad_by_norm = 1\n"),
    "integer": Shape(lambda layers: chain(layers, activation="relu", bias_initializer="ones"), in_integers=True),
    "ml_train": Shape(chain),
    "dense, budget": Shape(chain, budget=0.5),
    "dense, refused": Shape(chain, is_refused=True),
    "convolutions, budget": Shape(normalized, budget=0.5),
    "convolutions, swap": Shape(normalized, SWAP, budget=0.25),
    "convolutions, refused": Shape(normalized, is_refused=True),
    "convolutions, swap, refused": Shape(normalized, SWAP, is_refused=True),
}


def write_model(folder: Path, body: str, data: str, model_keys: str = "") -> None:
    (folder / "block.ini").write_text(dense("a") + dense("b", input_layers="a"))
    (folder / "model.ini").write_text(
        f"[Model]\nloss = cross\nbatch_size = 32\nthreads = 1\n{model_keys}[Optimizer]\ntype = adam\n"
        f"[train_set]\n{data}[test_set]\n{data}"
        + section("in", type="input", input_shape=f"1:{SIDE}:{SIDE}")
        + body
        + section("flat", type="flatten")
        + dense("out", unit=CLASSES, activation="softmax")
    )


def pixels(samples: int) -> bytes:
    return random.Random(samples).randbytes(samples * FEATURES)


def labels(samples: int) -> bytes:
    return bytes(i % CLASSES for i in range(samples))


def npy(data: bytes, *shape: int, fortran: bool = False) -> bytes:
    header = repr({"descr": "|u1", "fortran_order": fortran, "shape": shape}).ljust(117) + "\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def idx(data: bytes, *shape: int) -> bytes:
    return struct.pack(f">I{len(shape)}I", 0x800 + len(shape), *shape) + data


def grey_bmp(data: bytes) -> bytes:
    rgb = bytes(level for level in data for _ in range(3))
    return struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(rgb), 54, 40, SIDE, SIDE, 1, 24) + rgb


def write_data(folder: Path, kind: str, samples: int) -> tuple[str, str]:
    """Returns the keys of the dataset's section, and the path to predict from if there is one."""
    x, y = pixels(samples), labels(samples)
    rows = ((x[i * FEATURES : (i + 1) * FEATURES], y[i]) for i in range(samples))
    if kind == "dir":
        for i, (row, label) in enumerate(rows):
            (folder / "images" / str(label)).mkdir(parents=True, exist_ok=True)
            (folder / "images" / str(label) / f"{i}.bmp").write_bytes(grey_bmp(row))
        return "type = dir\npath = images\n", "images"
    if kind == "csv":
        (folder / "x.csv").write_text("".join(f"{','.join(map(str, row))},c{label}\n" for row, label in rows))
        return "type = csv\npath = x.csv\n", "x.csv"
    if kind == "file":
        floats = struct.Struct(f"<{FEATURES + CLASSES}f")
        (folder / "x").write_bytes(b"".join(floats.pack(*r, *(i == c for i in range(CLASSES))) for r, c in rows))
        return "type = file\npath = x\n", ""
    if kind.startswith("npz"):
        with zipfile.ZipFile(folder / "x.npz", "w", zipfile.ZIP_DEFLATED if "compressed" in kind else 0) as archive:
            archive.writestr("x.npy", npy(x, samples, SIDE, SIDE))
            archive.writestr("y.npy", npy(y, samples))
        return "type = npy\npath = x.npz:x\nlabel_path = x.npz:y\n", "x.npz:x"
    is_idx = kind.startswith("idx")
    inputs = idx(x, samples, SIDE, SIDE) if is_idx else npy(x, samples, SIDE, SIDE, fortran="Fortran" in kind)
    (folder / "x").write_bytes(gzip.compress(inputs, 1) if ".gz" in kind else inputs)
    (folder / "y").write_bytes(idx(y, samples) if is_idx else npy(y, samples))
    order = "shuffle = false\n" if "in order" in kind else ""
    return f"type = {'idx' if is_idx else 'npy'}\npath = x\nlabel_path = y\n{order}", "x"


def measure_shape(meter: Meter, name: str, layers: int) -> dict[str, Usage]:
    if name == "ml_train":
        return {"train": meter(str(layers), "32", program=ML_TRAIN)}
    shape = SHAPES[name]
    write_model(meter.folder, shape.body(layers), write_data(meter.folder, "idx", 32)[0], shape.model_keys)
    if shape.is_refused:
        return {"plan": meter("plan", "model.ini", "--memory-budget", "1", refusal="are too few")}
    model = ["model.ini"]
    if shape.budget:
        plan = json.loads(meter("plan", *model, "--json").output)
        fixed = plan["overhead_bytes"] + plan["state_bytes"]
        model += ["--memory-budget", str(fixed + int(shape.budget * plan["arena_bytes"]))]
    (meter.folder / "w").unlink(missing_ok=True)
    used = {"plan": meter("plan", *model, "--svg", "plan.svg"), "train": meter("train", *model, "--save", "w")}
    if shape.in_integers:
        used["quantize"] = meter("quantize", *model, "--load", "w", "--save", "q", "--activations", "qint8")
    weights = "q" if shape.in_integers else "w"
    used["eval"] = meter("eval", *model, "--load", weights)
    if name == "dense":
        model += ["--set", "Model.keep_best=true"]
        used["checkpoint"] = meter("train", *model, "--checkpoint", "c")
        used["resume"] = meter("train", *model, "--resume", "c", "--set", "Model.epochs=2")
    return used | {"inspect": meter("inspect", weights)}


DATA_KINDS = ["npy", "npy, Fortran", "npz", "npz, compressed", "idx", "idx.gz", "idx.gz, in order", "csv", "dir"]
DATA_KINDS += ["file", "generator", "cached features"]


def measure_data(meter: Meter, kind: str, samples: int) -> dict[str, Usage]:
    if kind == "generator":
        return {"train": meter("2", str(samples), program=ML_TRAIN)}
    data, inputs = write_data(meter.folder, kind, samples)
    is_cached = kind == "cached features"
    keys = "cache_features = true\nepochs = 2\n" if is_cached else ""
    write_model(meter.folder, dense("first", trainable=not is_cached), data, keys)
    used = {"train": meter("train", "model.ini", "--save", "w"), "eval": meter("eval", "model.ini", "--load", "w")}
    return used | ({"predict": meter("predict", "model.ini", "--load", "w", "--input", inputs)} if inputs else {})


Measure = Callable[[Meter, str, int], dict[str, Usage]]


def print_table(options: argparse.Namespace, measure: Measure, names: list[str], sizes: list[int]) -> None:
    print(f"| Case | Command | {' | '.join(f'{size:,}' for size in sizes)} | Time, last ratio |")
    print("| --- " * (len(sizes) + 3) + "|")
    for name in names:
        results = []
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                results.append(measure(Meter(options.nntc.resolve(), Path(folder), options.repeats), name, size))
        for command in results[0]:
            row = [result[command] for result in results]
            cells = " | ".join(f"{usage.seconds:.3f} s, {usage.mebibytes:.1f} MiB" for usage in row)
            print(f"| {name} | {command} | {cells} | {row[-1].seconds / row[-2].seconds:.1f} |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {'; '.join([*SHAPES, *DATA_KINDS])}")
    parser.add_argument("--layers", type=int, nargs="+", default=[100, 1000, 10000], help="two counts or more")
    parser.add_argument("--samples", type=int, nargs="+", default=[10000, 100000], help="the same")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--nntc", type=Path, default=BUILD / "nntc")
    options = parser.parse_args()
    cases = options.cases or [*SHAPES, *DATA_KINDS]
    if unknown := set(cases) - {*SHAPES, *DATA_KINDS}:
        parser.error(f"unknown cases: {'; '.join(unknown)}")
    if shapes := [case for case in cases if case in SHAPES]:
        print_table(options, measure_shape, shapes, options.layers)
    if kinds := [case for case in cases if case in DATA_KINDS]:
        print_table(options, measure_data, kinds, options.samples)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times opening a frozen model of 45 MB and predicting one sample, as a whole run of `nntc predict`.

Give several builds of the command to compare them; the first one writes the weights. The files are in the page cache.
"""

import argparse
import os
import struct
import subprocess
import tempfile
import time
from math import prod
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DENSE = "[Model]\nloss = cross\nbatch_size = 1\n[input]\ntype = input\ninput_shape = 1536\n" + "".join(
    f"[fc{i}]\ntype = fully_connected\nunit = {units}\nactivation = {activation}\n"
    for i, (units, activation) in enumerate([(2048, "relu"), (2048, "relu"), (1280, "relu"), (1000, "softmax")])
)
TRANSFER = (ROOT / "benchmarks" / "models" / "transfer.ini").read_text()
LAYERS = (
    TRANSFER[TRANSFER.index("[image]") :].replace("trainable = false\n", "").replace("unit = 10\n", "unit = 1000\n")
)
RESNET = "[Model]\nloss = cross\nbatch_size = 1\n" + LAYERS
MODELS = {"dense": (DENSE, (1536,)), "resnet18": (RESNET, (3, 224, 224))}
TRAINING = (
    "\n[Optimizer]\ntype = sgd\nlearning_rate = 0.001\n[train_set]\ntype = npy\npath = x.npy\nlabel_path = y.npy\n"
)


def write_npy(path: Path, shape: tuple[int, ...], values: list[float]) -> None:
    header = str({"descr": "<f4", "fortran_order": False, "shape": shape}).ljust(117).encode() + b"\n"
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack(f"<H{len(header)}s{len(values)}f", len(header), header, *values))


def write_model(nntc: Path, folder: Path, text: str, shape: tuple[int, ...]) -> None:
    write_npy(folder / "x.npy", (1, *shape), [i % 251 / 251 for i in range(prod(shape))])
    write_npy(folder / "y.npy", (1, 1000), [1.0] + [0.0] * 999)
    (folder / "model.ini").write_text(text)
    (folder / "train.ini").write_text(text + TRAINING)
    command: list[str | Path] = [nntc, "train", "train.ini", "--save", "model.safetensors"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def time_once(nntc: Path, folder: Path, options: list[str]) -> tuple[float, float]:
    """Returns the elapsed time and the CPU time, in milliseconds."""
    command: list[str | Path] = [
        nntc,
        "predict",
        "model.ini",
        "--load",
        "model.safetensors",
        "--input",
        "x.npy",
        *options,
    ]
    start = time.perf_counter()
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    elapsed = time.perf_counter() - start
    if status:
        raise SystemExit(f"{nntc} failed")
    return 1e3 * elapsed, 1e3 * (usage.ru_utime + usage.ru_stime)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="*", type=Path, default=[ROOT / "build" / "nntc"], metavar="NNTC")
    parser.add_argument("--runs", type=int, default=15, help="the best of this many runs is reported")
    parser.add_argument("--map", action="store_true", help="set [Model] map_weights")
    arguments = parser.parse_args()
    builds = [build.resolve() for build in arguments.builds]
    options = ["--set", "Model.map_weights=true"] if arguments.map else []

    print("| Model | MB | Command | Elapsed, ms | CPU, ms |\n| --- | --- | --- | --- | --- |")
    for name, (text, shape) in MODELS.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            write_model(builds[0], folder, text, shape)
            megabytes = (folder / "model.safetensors").stat().st_size / 1e6
            rounds = [[time_once(build, folder, options) for build in builds] for _ in range(arguments.runs)]
        for build, times in zip(builds, zip(*rounds, strict=True), strict=True):
            elapsed, cpu = (min(column) for column in zip(*times, strict=True))
            print(f"| {name} | {megabytes:.0f} | {build} | {elapsed:.1f} | {cpu:.1f} |")


if __name__ == "__main__":
    main()

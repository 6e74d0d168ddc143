#!/usr/bin/env python3
"""Times inference of one sample in fp32 and in int8, against ONNX Runtime and LiteRT.

All three get the same initial weights, quantized by channel, and calibrate by min-max on the same random samples. ONNX
Runtime gets quant_pre_process and unsigned activations, its fast path on x86, and LiteRT its XNNPACK delegate. The
runtimes take turns in each round, and a time is the median of the rounds' medians.
It needs numpy, safetensors, onnx, onnxruntime and ai-edge-litert.
"""

import argparse
import json
import logging
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from safetensors.numpy import load_file

import processes
from ini_to_torch.description import read_description
from integer_check import Array

DTYPES = ("fp32", "int8")
PEERS = {"ONNX Runtime": "onnxruntime", "LiteRT": "ai-edge-litert"}  # And their packages.
MODELS = [
    Path(__file__).parent / f"models/{name}.ini" for name in ("mobilenetv2", "transfer", "dscnn", "cnn", "encoder")
]
CALIBRATION_SAMPLES = 4
ONE_SAMPLE = "--set=Model.batch_size=1"
ISLANDS = "--set=Model.float_islands=true"


class Samples:
    def __init__(self, name: str, samples: Array) -> None:
        self.batches = ({name: sample[None]} for sample in samples)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.batches, None)


def prepare_onnx(nntc: Path, model: Path, folder: Path, samples: Array) -> None:
    import onnx
    from onnxruntime import quantization
    from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed

    floats, simplified = folder / "fp32.onnx", folder / "simplified.onnx"
    processes.run([nntc, "export", model, "--load", folder / "fp32.safetensors", "--output", floats])
    exported = onnx.load(floats)
    port = exported.graph.input[0]
    shape = [1, *(axis.dim_value for axis in port.type.tensor_type.shape.dim[1:])]
    make_input_shape_fixed(exported.graph, port.name, shape)
    onnx.save(exported, floats)
    quantization.quant_pre_process(floats, simplified, skip_symbolic_shape=True)
    reader = Samples(port.name, samples.reshape(-1, *shape[1:]))
    quantization.quantize_static(
        simplified, folder / "int8.onnx", reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    simplified.unlink()


def prepare_litert(model: Path, folder: Path, samples: Array) -> None:
    import litert_model

    try:
        network = litert_model.network_of(read_description(model), load_file(folder / "fp32.safetensors"))
    except NotImplementedError:
        return
    (folder / "fp32.tflite").write_bytes(litert_model.float_file(network))
    (folder / "int8.tflite").write_bytes(litert_model.int8_file(network, samples))


def prepare(nntc: Path, model: Path, folder: Path) -> None:
    """Writes each runtime's files, unless the folder has them for the same model."""
    stamp = folder / "model.ini"
    if stamp.exists() and stamp.read_bytes() == model.read_bytes():
        return
    folder.mkdir(parents=True, exist_ok=True)
    shape = read_description(model).layers[0].shape("input_shape")
    samples = np.random.default_rng(0).random((CALIBRATION_SAMPLES, *shape), np.float32)
    np.save(folder / "x", samples)
    np.save(folder / "y", np.zeros(len(samples), np.int32))
    data = [f"--set=train_set.{key}" for key in ("type=npy", f"path={folder}/x.npy", f"label_path={folder}/y.npy")]
    floats, integers = (folder / f"{dtype}.safetensors" for dtype in DTYPES)
    # One step that changes no weight gives batch normalization the statistics of these samples.
    still = [f"--set=Model.batch_size={len(samples)}", "--set=LearningRateScheduler.learning_rate=1e-12"]
    processes.run([nntc, "train", model, *data, *still, "--steps=1", "--save", floats])
    options = ["--activations=qint8", "--calibration=min-max", "--uniform", "--float-islands", "--force", "--no-eval"]
    processes.run([nntc, "quantize", model, *data, ONE_SAMPLE, "--load", floats, "--save", integers, *options])
    prepare_onnx(nntc, model, folder, samples)
    prepare_litert(model, folder, samples)
    stamp.write_bytes(model.read_bytes())


def median_ms(run: Callable[[], object], seconds: float) -> float:
    """The first fifth of the calls warm up."""
    steps: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(steps) < 5:
        run()
        steps.append(time.perf_counter() - start)
    return 1000 * statistics.median(steps[len(steps) // 5 :])


# Each peer is closed after its turn, since its idle threads would spin through the next runtime's.
def time_onnxruntime(args: argparse.Namespace, path: Path, sample: Array) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    session = onnxruntime.InferenceSession(path, options)
    port, binding = session.get_inputs()[0], session.io_binding()
    binding.bind_cpu_input(port.name, sample.reshape(port.shape))
    binding.bind_output(session.get_outputs()[0].name)
    return median_ms(partial(session.run_with_iobinding, binding), args.seconds)


def time_litert(args: argparse.Namespace, path: Path, sample: Array) -> float:
    interpreter = Interpreter(str(path), num_threads=args.threads)
    interpreter.allocate_tensors()
    index, image = interpreter.get_input_details()[0]["index"], np.ascontiguousarray(sample.transpose(1, 2, 0)[None])

    def run() -> None:
        interpreter.set_tensor(index, image)
        interpreter.invoke()

    return median_ms(run, args.seconds)


def time_nntc(args: argparse.Namespace, model: Path, weights: Path) -> float:
    options = [ONE_SAMPLE, ISLANDS, f"--threads={args.threads}", f"--seconds={args.seconds}", "--json"]
    command = [args.nntc, "bench", model, "--inference", "--load", weights, *options]
    return float(json.loads(processes.run(command).output)["step_ms"])


def race(args: argparse.Namespace, model: Path, folder: Path) -> list[dict[str, Any]]:
    sample = np.load(folder / "x.npy")[0]
    turns: dict[tuple[str, str], Callable[[], float]] = {}
    for dtype in DTYPES:
        turns[dtype, "nntc"] = partial(time_nntc, args, model, folder / f"{dtype}.safetensors")
        turns[dtype, "ONNX Runtime"] = partial(time_onnxruntime, args, folder / f"{dtype}.onnx", sample)
        if (folder / f"{dtype}.tflite").exists():
            turns[dtype, "LiteRT"] = partial(time_litert, args, folder / f"{dtype}.tflite", sample)
    rounds = [{key: turn() for key, turn in turns.items()} for _ in range(args.rounds)]
    medians = {key: statistics.median(times[key] for times in rounds) for key in turns}
    return [
        {"model": model.stem, "dtype": dtype, "ms": {name: ms for (of, name), ms in medians.items() if of == dtype}}
        for dtype in DTYPES
    ]


def print_table(rows: list[dict[str, Any]]) -> None:
    print(f"| Model | Dtype | nntc | {' | '.join(f'{name} | Our speed over it' for name in PEERS)} |")
    print("| --- | --- |" + " ---: |" * (1 + 2 * len(PEERS)))
    for row in rows:
        ours, theirs = row["ms"]["nntc"], [row["ms"].get(peer) for peer in PEERS]
        cells = " | ".join(f"{ms:.3g} ms | {ms / ours:.2f}" if ms else " | " for ms in theirs)
        print(f"| `{row['model']}` | {row['dtype']} | {ours:.3g} ms | {cells} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", default=MODELS, help="INI files of classifiers with one input")
    parser.add_argument("--nntc", type=Path, default=Path("build/nntc"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="0 only prepares the files")
    parser.add_argument("--seconds", type=float, default=0.2, help="of each turn")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the prepared files for later runs")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        for model in args.models:
            folder = (args.cache or Path(temporary)).resolve() / model.stem
            prepare(args.nntc, model, folder)
            rows += race(args, model, folder) if args.rounds else []
    if args.json:
        print(json.dumps({"versions": {peer: version(package) for peer, package in PEERS.items()}, "rows": rows}))
    elif rows:
        print_table(rows)


if __name__ == "__main__":
    main()

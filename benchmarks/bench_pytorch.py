"""The PyTorch half of race.py: for each line of its input, it does what `nntc bench --json` does."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from ini_to_torch.description import read_description
from ini_to_torch.network import Network, Output
from ini_to_torch.trainer import Trainer

FEWEST_STEPS = 3
IDLE_SECONDS = 0.2  # OpenMP's threads spin for up to this long, and would slow whatever is timed next.


def synthetic_input(batch_size: int, shape: tuple[int, ...]) -> Tensor:
    x = torch.rand(batch_size, *shape)
    return x.to(memory_format=torch.channels_last) if x.ndim == 4 else x


def synthetic_label(batch_size: int, output: Output) -> Tensor:
    *rows, width = output.shape
    classes = torch.randint(width, (batch_size, *rows))
    if output.loss == "cross_softmax" and not rows:
        return classes  # Faster than one-hot rows.
    return torch.eye(width)[classes]


def time_steps(step: Callable[[], object], seconds: float) -> list[float]:
    durations: list[float] = []
    before = time.perf_counter()
    end = before + seconds
    while before < end or len(durations) < FEWEST_STEPS:
        step()
        after = time.perf_counter()
        durations.append(after - before)
        before = after
    return durations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--dtype", choices=["fp32", "bf16"], default="fp32", help="bf16 runs under autocast")
    arguments = parser.parse_args()

    # Moments decay into slow subnormal numbers on a repeated batch. nntc flushes them, so PyTorch may too.
    torch.set_flush_denormal(True)
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    description = read_description(arguments.model)
    description.optimizer.keys["torch_ref"] = "true"  # Spares PyTorch from imitating NNTrainer's epsilon.
    network = Network(description)
    for parameter in network.module.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    trainer = Trainer(network, autocast=arguments.dtype == "bf16")

    batch_size = description.model.integer("batch_size", 1)
    inputs = [synthetic_input(batch_size, shape) for shape in network.input_shapes]
    labels = [synthetic_label(batch_size, output) for output in network.outputs]
    time_steps(lambda: trainer.step(inputs, labels), arguments.seconds / 10)
    for _ in sys.stdin:
        durations = time_steps(lambda: trainer.step(inputs, labels), arguments.seconds)
        report = {
            "step_ms": 1000 * statistics.median(durations),
            "gflop": 1e-9 * batch_size * network.flop_per_sample,
            "version": torch.__version__,
        }
        time.sleep(IDLE_SECONDS)
        print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()

"""Measures the bytes of a model's federated updates, and the server's work for each. It needs the nntc package."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import nntc

DEMO = Path(__file__).resolve().parents[1] / "Applications/FashionMNIST/cnn.ini"
CLIENTS = 50


def average(server: nntc.Model, weights: bytes, delta: bytes) -> None:
    """A server on the library's own calls checks each delta as it arrives, and then averages them all."""
    server.apply_updates(weights, "weights")
    for _ in range(CLIENTS):
        server.check_update(delta)
    server.apply_updates([delta] * CLIENTS)


def decode_each(server: nntc.Model, weights: bytes, delta: bytes) -> None:
    """nntc.flower turns each delta into the float arrays that a strategy takes."""
    for _ in range(CLIENTS):
        server.apply_updates(weights, "weights")
        server.check_update(delta)
        server.apply_updates(delta)
        server.weights(trained_only=True)


def milliseconds_per_client(work: Callable[[], None]) -> float:
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1000 / CLIENTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?", default=DEMO)
    model = nntc.Model(parser.parse_args().model, training=True, threads=1)
    model.begin_round()
    weights = model.take_update("weights")
    random = np.random.default_rng(0)
    trained = model.weights(trained_only=True)
    model.set_weights({name: array + random.uniform(0, 0.01, array.shape) for name, array in trained.items()})
    deltas = {dtype: model.take_update(dtype=dtype, samples=1) for dtype in ("fp32", "qint8", "qint4")}

    print(f"{sum(array.size for array in trained.values()):,} values train, and weights take {len(weights):,} bytes.\n")
    print("| Delta | Bytes | Of fp32 | Server, ms | Through nntc.flower, ms |\n| --- | ---: | ---: | ---: | ---: |")
    for dtype, delta in deltas.items():
        own, flower = (milliseconds_per_client(partial(work, model, weights, delta)) for work in (average, decode_each))
        print(f"| `{dtype}` | {len(delta):,} | {len(delta) / len(deltas['fp32']):.3f} | {own:.1f} | {flower:.1f} |")


if __name__ == "__main__":
    main()

"""Trains the Fashion-MNIST demo on Flower, across clients that each hold only some of the classes."""

import argparse
import gzip
import json
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from federation import START_SECONDS, Config, Federation, FederationError

APP = Path(__file__).resolve().parent
MODEL = APP.parent / "FashionMNIST" / "cnn.ini"
DATA = Path(os.environ.get("FASHION_MNIST") or "/usr/share/datasets/fashion-mnist")
CLASSES = 10
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def between(least: int, most: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return int(text)

    return integer


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run federated", description=__doc__)
    parser.add_argument("--clients", type=between(2, 16), default=3, metavar="N", help="from 2 to 16 (3)")
    parser.add_argument("--rounds", type=between(1, 1000), default=10, metavar="N", help="(10)")
    parser.add_argument("--samples", type=between(64, 40000), default=3000, metavar="N", help="per client (3000)")
    parser.add_argument("--dtype", default="fp32", choices=("fp32", "bf16", "qint8", "qint4"), help="of the updates")
    parser.add_argument("--budget", default="16MiB", help="each client's memory budget (16MiB)")
    parser.add_argument("--seed", type=between(0, 2**31 - 1), default=0, metavar="N")
    parser.add_argument("--save", type=Path, default=Path("build/federated.safetensors"), metavar="FILE")
    parser.add_argument("--json", action="store_true", help="print one object at the end")
    return parser.parse_args()


def read_idx(name: str, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((DATA / name).read_bytes()), np.uint8, offset=header_bytes)


def write_shards(folder: Path, options: argparse.Namespace) -> list[tuple[list[int], Config]]:
    """Returns each client's classes and node configuration. No image goes to two clients."""
    images = read_idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
    labels = read_idx("train-labels-idx1-ubyte.gz", 8)
    unused = np.random.default_rng(options.seed).permutation(len(labels))
    shards: list[tuple[list[int], Config]] = []
    for client in range(options.clients):
        classes = [each for each in range(CLASSES) if each % 3 != client % 3]
        chosen = unused[np.isin(labels[unused], classes)][: options.samples]
        if len(chosen) < options.samples:
            raise FederationError(f"there are too few images for {options.clients} clients of {options.samples}")
        unused = unused[~np.isin(unused, chosen)]
        paths = folder / f"images{client}.npy", folder / f"labels{client}.npy"
        np.save(paths[0], images[chosen].astype(np.float32) / 255)
        np.save(paths[1], labels[chosen].astype(np.int64))
        data: Config = {"train_set.type": "npy", "train_set.path": paths[0], "train_set.label_path": paths[1]}
        keys: Config = {"Model.memory_budget": options.budget, "Model.threads": 1, "Model.seed": options.seed + client}
        shards.append((classes, {**data, **keys}))
    return shards


def read_history(path: Path) -> list[dict[str, Any]]:
    """The server may be in the middle of the last line."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def describe(report: dict[str, Any]) -> str:
    exchange = report["exchange"]
    return (
        f"round {report['number']}: accuracy {report['metrics']['accuracy']:.2%}, "
        f"{exchange['updates']} of {exchange['clients']} clients, "
        f"{exchange['bytes_sent'] / 1e6:.2f} MB down, {exchange['bytes_received'] / 1e6:.2f} MB up"
    )


def train(federation: Federation, options: argparse.Namespace) -> list[dict[str, Any]]:
    progress = sys.stderr if options.json else sys.stdout
    shards = write_shards(federation.folder, options)
    federation.start_superlink()
    for client, (classes, config) in enumerate(shards, 1):
        print(f"client {client}: {options.samples} images of the classes {classes}", file=progress, flush=True)
        federation.start_supernode(f"client{client}", config)

    history_path = federation.folder / "history.jsonl"
    history_path.touch()
    run_config: Config = {
        "model-path": MODEL,
        "save-path": options.save.absolute(),
        "history-path": history_path,
        "update-dtype": options.dtype,
        "rounds": options.rounds,
        "min-clients": options.clients,
        "Model.seed": options.seed,
        "train_set.path": DATA / "train-images-idx3-ubyte.gz",
        "train_set.label_path": DATA / "train-labels-idx1-ubyte.gz",
        "test_set.path": DATA / "t10k-images-idx3-ubyte.gz",
        "test_set.label_path": DATA / "t10k-labels-idx1-ubyte.gz",
    }
    history: list[dict[str, Any]] = []
    deadline = time.monotonic() + START_SECONDS
    for _ in federation.run(APP, run_config):
        for report in read_history(history_path)[len(history) :]:
            history.append(report)
            print(describe(report), file=progress, flush=True)
        stopped = [name for name, process in federation.processes.items() if process.poll() is not None]
        if stopped and not history and time.monotonic() > deadline:
            raise federation.failure(stopped[0], f"{stopped[0]} stopped, and no round has ended")
        if sum(name.startswith("client") for name in stopped) == options.clients:
            raise federation.failure("client1", "all clients have stopped")
        if history and not history[-1]["exchange"]["updates"]:
            raise federation.failure("client1", "no client could train")
    if len(history) < options.rounds:
        raise federation.failure("run", "the run failed")
    return history


def interrupt_once(*_: object) -> None:
    """A second Ctrl-C must not cut short the stopping of the processes."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    options = parse_arguments()
    for number in STOP_SIGNALS:
        signal.signal(number, interrupt_once)
    start = time.monotonic()
    try:
        with tempfile.TemporaryDirectory() as folder, Federation(Path(folder)) as federation:
            history = train(federation, options)
    except FederationError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")
    accuracy, seconds = history[-1]["metrics"]["accuracy"], round(time.monotonic() - start, 1)
    if options.json:
        result = {"clients": options.clients, "rounds": len(history), "accuracy": accuracy, "seconds": seconds}
        print(json.dumps({**result, "history": history}))
    else:
        print(f"{accuracy:.2%} of the test set after {seconds:.0f} s; the weights are in {options.save}")


if __name__ == "__main__":
    main()

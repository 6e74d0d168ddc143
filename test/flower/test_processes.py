"""Short runs over a real SuperLink and SuperNodes, on loopback."""

import ipaddress
import os
import time

import numpy as np
import psutil
import pytest

import nntc
from demo import APP, parse_arguments, read_history
from federation import Federation

MODEL = APP.parents[1] / "test" / "python" / "federated" / "model.ini"


def start_client(federation, node, keys):
    record = np.load(MODEL.parent / "round.npz")
    paths = [federation.folder / f"{part}{node}.npy" for part in "xy"]
    for part, path in zip("xy", paths, strict=True):
        np.save(path, record[f"{part}{node % 3}"])
    record.close()
    data = {"train_set.type": "npy", "train_set.path": paths[0], "train_set.label_path": paths[1]}
    federation.start_supernode(f"client{node}", {**data, "Model.memory_budget": "1MiB", **keys})


def addresses(processes):
    found = set()
    for process in processes:
        try:
            connections = process.net_connections()
        except psutil.NoSuchProcess:
            continue
        found |= {address.ip for each in connections for address in (each.laddr, each.raddr) if address}
    return found


def is_training(supernode):
    """A ClientApp's process has the library only once it has a message to handle."""
    try:
        children = psutil.Process(supernode.pid).children(recursive=True)
        return any("libnntrainer-c" in region.path for child in children for region in child.memory_maps())
    except psutil.NoSuchProcess:
        return False


def test_a_killed_client_and_one_with_another_model_do_not_stop_the_run(tmp_path):
    history, result = tmp_path / "history.jsonl", tmp_path / "result.safetensors"
    config = {"model-path": MODEL, "save-path": result, "history-path": history, "update-dtype": "qint8"}
    started, seen = set(), set()
    deadline = time.monotonic() + 600
    with Federation(tmp_path) as federation:
        federation.start_superlink()
        for node, keys in enumerate([{}, {}, {"fc.unit": 5}, {"Model.epochs": 10**8}]):
            start_client(federation, node, keys)
        for _ in federation.run(APP, {**config, "rounds": 1, "min-clients": 4, "timeout": 300}):
            assert time.monotonic() < deadline
            children = psutil.Process(os.getpid()).children(recursive=True)
            started.update(children)
            seen |= addresses(children)
            if "client3" in federation.processes and is_training(federation.processes["client3"]):
                federation.kill("client3")
        assert history.exists(), federation.failure("run", "no round ended")

    (exchange,) = (report["exchange"] for report in read_history(history))
    assert (exchange["clients"], exchange["updates"]) == (4, 2)
    assert any("another model" in error for error in exchange["errors"].values())
    nntc.Model(MODEL).load(result)
    assert seen
    assert all(ipaddress.ip_address(address).is_loopback for address in seen)
    assert not [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


def test_the_demo_names_the_range_of_an_option(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["demo.py", "--samples", "10"])
    with pytest.raises(SystemExit):
        parse_arguments()
    assert capsys.readouterr().err.endswith("10 is not from 64 to 40000\n")

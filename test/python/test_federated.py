"""Rounds of federated learning, with the updates handed over directly."""

import json
from pathlib import Path

import numpy as np
import pytest

import nntc

FOLDER = Path(__file__).parent / "federated"
LLAMA = Path(__file__).parents[1] / "api" / "language_models" / "llama"


def recorded(prefix):
    with np.load(FOLDER / "round.npz") as record:
        return {name.removeprefix(prefix): record[name] for name in record if name.startswith(prefix)}


def tensor_names(update):
    header = json.loads(update[8 : 8 + int.from_bytes(update[:8], "little")])
    return header.keys() - {"__metadata__"}


def open_recorded_model(**keys):
    return nntc.Model(FOLDER / "model.ini", training=True, **keys)


def test_a_round_is_pytorchs_weighted_average():
    server = open_recorded_model()
    server.set_weights(recorded("start/"))
    server.begin_round()
    deltas = []
    for x, y in zip(recorded("x").values(), recorded("y").values(), strict=True):
        client = open_recorded_model(seed=len(x))
        client.apply_updates(server.take_update("weights"), "weights")
        client.fit(x, y, verbose=False)
        deltas.append(client.take_update())
        assert server.check_update(deltas[-1]).samples == client.round_samples == 2 * len(x)
    server.apply_updates(deltas)
    assert server.weights().keys() == recorded("average/").keys()
    for name, expected in recorded("average/").items():
        np.testing.assert_allclose(server.weights()[name], expected, rtol=1e-4, atol=1e-6, err_msg=name)


def test_stored_updates_still_fit_their_model():
    """Devices and servers run different releases. The delta is the first client's, in qint8."""
    model = open_recorded_model()
    model.apply_updates((FOLDER / "weights.update").read_bytes(), "weights")
    np.testing.assert_equal(model.weights(), recorded("start/"))
    model.fit(recorded("x")["0"], recorded("y")["0"], verbose=False)
    trained = model.weights()
    model.apply_updates((FOLDER / "delta.update").read_bytes())
    for name, array in model.weights().items():
        np.testing.assert_allclose(array, trained[name], atol=2e-3, err_msg=name)


def table_model(path, rows):
    path.write_text("size,colour,kind\n" + "".join(f"{size},{colour},{kind}\n" for size, colour, kind in rows))
    sections = {
        "train_set": {"type": "csv", "path": path, "label_column": "kind", "standardize": True},
        "fc": {"type": "fully_connected", "input_shape": 4, "unit": 3, "activation": "softmax"},
    }
    return nntc.Model(training=True, sections=sections, loss="cross", batch_size=4, epochs=20, learning_rate=0.05)


def test_clients_share_the_servers_classes_and_preprocessing(tmp_path):
    kinds = {"ant": (1, "red"), "bee": (5, "gold"), "cat": (9, "grey")}
    rows = {kind: [(size + i / 8, colour, kind) for i in range(8)] for kind, (size, colour) in kinds.items()}
    server = table_model(tmp_path / "all.csv", [each[i] for each in rows.values() for i in (0, 7)])
    server.begin_round()
    clients = [table_model(tmp_path / f"{a}.csv", rows[a] + rows[b]) for a, b in [("bee", "cat"), ("ant", "cat")]]
    for _ in range(3):
        for client in clients:
            client.apply_updates(server.take_update("weights"), "weights")
            client.fit(verbose=False)
            assert client.classes == list(kinds)
        server.apply_updates(client.take_update() for client in clients)
    for index, (size, colour) in enumerate(kinds.values()):
        assert server.predict_row(f"{size},{colour}").argmax() == index

    stranger = table_model(tmp_path / "stranger.csv", rows["ant"] + [(3, "red", "dog")])
    stranger.apply_updates(server.take_update("weights"), "weights")
    with pytest.warns(nntc.ModelWarning, match="dog"):
        stranger.fit(verbose=False)
    with pytest.raises(nntc.Error, match="other classes"):
        stranger.take_update()


@pytest.mark.filterwarnings("ignore:.*weights are rounded")
def test_lora_on_a_language_model_sends_only_the_adapters():
    def open_model():
        keys = {"lora_targets": ["q_proj", "v_proj"], "lora_rank": 2, "max_length": 8, "batch_size": 2, "epochs": 4}
        return nntc.Model(LLAMA, training=True, loss="cross", learning_rate=0.02, frozen_dtype="qint8", **keys)

    texts = np.random.default_rng(0).integers(0, 4200, (2, 2, 9))
    x, y = texts[..., :-1], texts[..., 1:]
    server, clients = open_model(), [open_model(), open_model()]
    server.begin_round()
    adapters = {name for name in server.weights() if ".lora_" in name}
    losses = [server.evaluate(np.concatenate(x), np.concatenate(y))["loss"]]
    for _ in range(3):
        weights, deltas = server.take_update("weights"), []
        for client, inputs, labels in zip(clients, x, y, strict=True):
            client.apply_updates(weights, "weights")
            client.fit(inputs, labels, verbose=False)
            deltas.append(client.take_update())
        assert len(adapters) == 8
        assert all(tensor_names(update) == adapters for update in [weights, *deltas])
        server.apply_updates(deltas)
        losses.append(server.evaluate(np.concatenate(x), np.concatenate(y))["loss"])
    assert losses == sorted(set(losses), reverse=True)


def test_bad_arguments_are_named(model):
    model.begin_round()
    for call, message in [
        (lambda: model.take_update("change"), "kind must be"),
        (lambda: model.take_update(samples=1.5), "whole number"),
        (lambda: model.apply_updates("update.bin"), "must be bytes"),
        (lambda: model.apply_updates([]), "no updates"),
    ]:
        with pytest.raises(nntc.Error, match=message):
            call()

"""The ClientApp and the ServerApp with Flower's own strategies and mods, over a grid that needs no network."""

import copy
import uuid
from pathlib import Path

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.mod import LocalDpMod, adaptiveclipping_mod, fixedclipping_mod
from flwr.serverapp import Grid
from flwr.serverapp import strategy as strategies
from flwr.supercore.task_identity import TaskIdentity

import nntc
import nntc.flower

FOLDER = Path(__file__).parents[1] / "python" / "federated"
MODEL = FOLDER / "model.ini"
RECORD = dict(np.load(FOLDER / "round.npz"))
NODES = (0, 1, 2)
ALL_DATA = tuple(np.concatenate([RECORD[f"{part}{node}"] for node in NODES]) for part in "xy")
EVERYONE = {"min_train_nodes": 3, "min_available_nodes": 3}

pytestmark = pytest.mark.filterwarnings("ignore:.*has no scores to compare")


class LocalGrid(Grid):
    """Calls each node's ClientApp. `tamper` may change a reply, or lose it by returning None."""

    def __init__(self, app, tamper=lambda node, reply: reply, node_config=lambda node: {}):
        self.app, self.tamper = app, tamper
        self.contexts = {node: Context(1, node, node_config(node), RecordDict(), {}) for node in NODES}

    def get_node_ids(self):
        return NODES

    def send_and_receive(self, messages, *, timeout=None):
        replies = []
        for message in messages:
            message.metadata.__dict__["_message_id"] = uuid.uuid4().hex
            node = message.metadata.dst_node_id
            replies.append(self.tamper(node, self.app(copy.deepcopy(message), self.contexts[node])))
        return [reply for reply in replies if reply is not None]

    set_run = run = create_message = push_messages = pull_messages = None


@pytest.fixture(autouse=True)
def _task_identity():
    TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1


def recorded(prefix):
    return {name.removeprefix(prefix): array for name, array in RECORD.items() if name.startswith(prefix)}


def shard(context):
    return RECORD[f"x{context.node_id}"], RECORD[f"y{context.node_id}"]


def client(**keywords):
    return nntc.flower.client_app(MODEL, **{"train_data": shard, "test_data": shard, **keywords})


def to_record(arrays):
    return ArrayRecord({name: Array(array) for name, array in arrays.items()})


def plain_client():
    """A client as Flower's guides write one, which exchanges its weights as arrays."""
    app = ClientApp()

    @app.train()
    def train(message, context):
        model = nntc.Model(MODEL, training=True, pull_to_base=message.content["config"].get("proximal-mu"))
        model.set_weights({name: array.numpy() for name, array in message.content["arrays"].items()})
        x, y = shard(context)
        metrics = MetricRecord({"num-examples": len(x), "train_loss": model.fit(x, y, verbose=False)[-1]["loss"]})
        return Message(RecordDict({"arrays": to_record(model.weights()), "metrics": metrics}), reply_to=message)

    return app


@pytest.fixture
def federate(tmp_path):
    """Runs the server from PyTorch's start, and returns the weights that it saved and its reports."""
    with nntc.Model(MODEL) as model:
        model.set_weights(recorded("start/"))
        model.save(tmp_path / "start.safetensors")

    def run(grid, rounds=1, **keywords):
        reports, result = [], tmp_path / "result.safetensors"
        result.unlink(missing_ok=True)
        server = nntc.flower.server_app(
            MODEL,
            weights=tmp_path / "start.safetensors",
            save_path=result,
            rounds=rounds,
            test_data=lambda context: ALL_DATA,
            on_round=lambda report, context: reports.append(report),
            **keywords,
        )
        server(grid, Context(1, 0, {}, RecordDict(), {}))
        with nntc.Model(MODEL) as model:
            model.load(result)
            return model.weights(), reports

    return run


def distance(first, second):
    return np.sqrt(sum(np.square(first[name] - second[name], dtype=np.float64).sum() for name in first))


def test_a_round_is_pytorchs_weighted_average(federate):
    weights, (report,) = federate(LocalGrid(client()))
    assert (report.exchange.clients, report.exchange.updates, report.exchange.errors) == (3, 3, {})
    for name, expected in recorded("average/").items():
        np.testing.assert_allclose(weights[name], expected, rtol=1e-4, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("FedAvg", {}),
        ("FedAvgM", {"server_momentum": 0.5}),
        ("FedProx", {"proximal_mu": 0.1}),
        ("FedAdam", {"eta": 0.03}),
        ("FedYogi", {"eta": 0.03}),
        ("FedAdagrad", {"eta": 0.03}),
        ("FedMedian", {}),
        ("FedTrimmedAvg", {}),
        ("MultiKrum", {"num_nodes_to_select": 2}),
        ("QFedAvg", {"client_learning_rate": 0.1}),
    ],
)
def test_a_strategy_gives_what_it_gives_with_plain_arrays(federate, name, keywords):
    first, second = (getattr(strategies, name)(**EVERYONE, **keywords) for _ in range(2))
    weights, reports = federate(LocalGrid(client()), rounds=3, strategy=first)
    assert [(report.exchange.updates, report.exchange.errors) for report in reports] == [(3, {})] * 3
    second.fraction_evaluate = 0
    start = to_record({key: RECORD[f"start/{key}"] for key in weights})  # Some strategies go by the arrays' order.
    expected = second.start(LocalGrid(plain_client()), start, num_rounds=3).arrays
    for key, array in expected.items():
        # The convolution's bias has no gradient but rounding noise, which adaptive servers magnify.
        if key not in ("conv.bias", "bn.running_mean"):
            np.testing.assert_allclose(weights[key], array.numpy(), atol=2e-3, err_msg=key)


def test_the_proximal_term_holds_the_clients_back(federate):
    free, _ = federate(LocalGrid(client()))
    held, _ = federate(LocalGrid(client()), strategy=strategies.FedProx(proximal_mu=5, **EVERYONE))
    start = {"fc.weight": RECORD["start/fc.weight"]}
    assert distance(start, held) < 0.8 * distance(start, free)


@pytest.mark.parametrize("side", ["client", "server", "local"])
def test_clipping_bounds_the_change(federate, side):
    strategy, mods = strategies.FedAvg(**EVERYONE), []
    if side == "client":
        strategy = strategies.DifferentialPrivacyClientSideFixedClipping(strategy, 1e-4, 0.05, 3)
        mods = [fixedclipping_mod]
    elif side == "server":
        strategy = strategies.DifferentialPrivacyServerSideFixedClipping(strategy, 1e-4, 0.05, 3)
    else:
        mods = [LocalDpMod(clipping_norm=0.05, sensitivity=1e-6, epsilon=1, delta=0.1)]
    weights, _ = federate(LocalGrid(client(mods=mods)), strategy=strategy)
    assert 0.01 < distance(recorded("start/"), weights) < 0.051 < distance(recorded("start/"), recorded("average/"))


def test_strong_noise_leaves_a_usable_model(federate):
    strategy = strategies.DifferentialPrivacyClientSideAdaptiveClipping(
        strategies.FedAvg(**EVERYONE), 3, 3, initial_clipping_norm=1, clipped_count_stddev=10
    )
    weights, reports = federate(LocalGrid(client(mods=[adaptiveclipping_mod])), rounds=2, strategy=strategy)
    assert [report.exchange.updates for report in reports] == [3, 3]
    assert distance(recorded("start/"), weights) > 5
    assert (weights["bn.running_var"] >= 0).all()


def damage(reply):
    (array,) = reply.content["arrays"].values()
    array.data = array.data[:-1] + bytes([array.data[-1] ^ 1])
    return reply


def with_record(key, record):
    def tamper(reply):
        reply.content[key] = record
        return reply

    return tamper


def with_metric(name, value):
    def tamper(reply):
        reply.content["metrics"][name] = value
        return reply

    return tamper


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (damage, "checksum"),
        (with_record("arrays", ArrayRecord({"fc.weight": Array(np.zeros(3))})), "holds no update"),
        (with_record("more", ArrayRecord()), "one ArrayRecord"),
        (with_metric("num-examples", 10**9), "not the count"),
        (with_metric("train_loss", float("nan")), "not finite"),
        (with_metric("extra", 1), "keys differ"),
    ],
)
def test_a_bad_reply_counts_as_a_lost_one(federate, tamper, message):
    expected, _ = federate(LocalGrid(client(), lambda node, reply: None if node == 1 else reply))
    weights, (report,) = federate(LocalGrid(client(), lambda node, reply: tamper(reply) if node == 1 else reply))
    assert report.exchange.updates == 2
    assert message in report.exchange.errors[1]
    np.testing.assert_equal(weights, expected)


@pytest.mark.parametrize(
    ("config", "message"),
    [({"Optimizer.learning_rate": 300.0}, "where the median is"), ({"fc.unit": 5}, "another model")],
)
def test_a_client_that_diverges_or_has_another_model_is_left_out(federate, config, message):
    expected, _ = federate(LocalGrid(client(), lambda node, reply: None if node == 0 else reply))
    weights, (report,) = federate(LocalGrid(client(), node_config=lambda node: config if node == 0 else {}))
    assert message in report.exchange.errors[0]
    np.testing.assert_equal(weights, expected)


def test_a_nodes_configuration_overrides_the_runs_and_the_arguments(federate):
    grid = LocalGrid(client(optimizer="adam", learning_rate=0.5))
    for context in grid.contexts.values():
        context.run_config = {"Optimizer.type": "sgd", "Optimizer.learning_rate": 0.3}
        context.node_config = {"Optimizer.type": "", "optimizer.learning_rate": 0.1}
    assert distance(federate(grid)[0], recorded("average/")) < 1e-4


def test_a_result_that_could_not_be_saved_is_refused_before_any_client_trains(tmp_path):
    server = nntc.flower.server_app(MODEL, save_path=tmp_path / "missing" / "result.safetensors")
    with pytest.raises(nntc.Error, match="cannot create"):
        server(LocalGrid(lambda message, context: pytest.fail("it trained")), Context(1, 0, {}, RecordDict(), {}))


def test_a_clients_error_keeps_its_data_from_the_server(federate):
    def load(context):
        if context.node_id == 2:
            raise ValueError("row 7 is 'a private note'")
        return shard(context)

    _, (report,) = federate(LocalGrid(client(train_data=load)))
    assert report.exchange.errors == {2: "the client failed; its log has the cause"}


def test_rounding_errors_do_not_pile_up(federate):
    """Each client proposes the same change in each round, most of which is too small for 4 bits."""
    change = np.full((4, 64), 0.001, np.float32)
    change[:, 0] = 0.07

    def propose(message, context, call_next):
        start = {name: array.numpy() for name, array in message.content["arrays"].items()}
        reply = call_next(message, context)
        start["fc.weight"] = start["fc.weight"] + change
        reply.content["arrays"] = to_record(start)
        return reply

    weights, _ = federate(LocalGrid(client(update_dtype="qint4", mods=[propose])), rounds=12)
    np.testing.assert_allclose(weights["fc.weight"], RECORD["start/fc.weight"] + 12 * change, atol=0.006)


def test_a_run_without_updates_fails_and_saves_nothing(federate, tmp_path):
    with pytest.raises(nntc.Error, match="nothing was saved"):
        federate(LocalGrid(client(), lambda node, reply: None))
    assert not (tmp_path / "result.safetensors").exists()


def test_a_given_rate_replaces_that_of_the_files_schedule(federate, tmp_path):
    scheduled = tmp_path / "scheduled.ini"
    schedule = "\n[LearningRateScheduler]\ntype = constant\nlearning_rate = 1e-6\n"
    scheduled.write_text(MODEL.read_text().replace("learning_rate = 0.1\n", schedule))
    weights, _ = federate(LocalGrid(client(learning_rate=0.1), node_config=lambda node: {"model-path": str(scheduled)}))
    for name, expected in recorded("average/").items():
        np.testing.assert_allclose(weights[name], expected, rtol=1e-4, atol=1e-6, err_msg=name)

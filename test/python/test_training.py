"""Training and evaluating. The oracles are gradient descent in NumPy, and the same data in files."""

import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nntc

FOREVER = 10**9


def cross_entropy(weights, x, y):
    """Returns the loss, the accuracy and the gradients."""
    logits = x.astype(np.float64) @ weights["fc.weight"].T + weights["fc.bias"]
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    delta = (probabilities - np.eye(3)[y]) / len(x)
    loss = -np.log(probabilities[np.arange(len(x)), y]).mean()
    return loss, (logits.argmax(1) == y).mean(), {"fc.weight": delta.T @ x, "fc.bias": delta.sum(0)}


@pytest.mark.parametrize(
    "encode", [lambda y: y, lambda y: y.astype(float)[:, None], lambda y: np.eye(3, dtype=bool)[y]]
)
def test_fit_is_gradient_descent(ini, weights, data, encode):
    x, y = data
    model = nntc.Model(ini, training=True, optimizer={"type": "sgd", "learning_rate": 0.1})
    model.set_weights(weights)
    history = model.fit(x, encode(y), epochs=3, batch_size=len(x), validation_data=(x[:9], y[:9]), verbose=False)
    assert len(history) == 3
    for epoch, entry in enumerate(history, 1):
        loss, _, gradients = cross_entropy(weights, x, y)
        weights = {name: weights[name] - 0.1 * gradients[name] for name in weights}
        val_loss, val_accuracy, _ = cross_entropy(weights, x[:9], y[:9])
        expected = {"epoch": epoch, "loss": loss, "val_loss": val_loss, "val_accuracy": val_accuracy}
        assert {name: entry[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert_allclose(model.weights()["fc.weight"], weights["fc.weight"], atol=1e-5)


def test_the_default_is_adam(model, weights, data):
    x, y = data[0][:8], data[1][:8]
    loss, _, gradients = cross_entropy(weights, x, y)
    assert model.train_batch(x, y) == pytest.approx(loss, rel=1e-5)
    assert_allclose(model.weights()["fc.bias"], weights["fc.bias"] - 0.05 * np.sign(gradients["fc.bias"]), atol=1e-4)


def test_evaluates(model, weights, data):
    loss, accuracy, _ = cross_entropy(weights, *data)
    metrics = model.evaluate(*data)
    assert (metrics["loss"], metrics["accuracy"]) == pytest.approx((loss, accuracy), rel=1e-5)
    with pytest.raises(nntc.Error, match="valid_set"):
        model.evaluate()


def test_reports_the_metrics_of_a_regression(ini, weights, data):
    x, y = data[0], data[0][:, :3]
    model = nntc.Model(ini, training=True, loss="mse", metrics=["mae", "rmse"])
    model.set_weights(weights)
    errors = x @ weights["fc.weight"].T + weights["fc.bias"] - y
    expected = {"loss": np.mean(errors**2), "mae": np.abs(errors).mean(), "rmse": np.sqrt(np.mean(errors**2, 0)).mean()}
    assert model.evaluate(x, y) == pytest.approx(expected, rel=1e-5)
    (entry,) = model.fit(x, y, validation_data=(x, y), verbose=False)
    assert {name: entry[f"val_{name}"] for name in expected} == model.evaluate(x, y)


def test_balances_the_classes_of_arrays(ini, data):
    x, y = data[0], np.array([0] * 32 + [1] * 8 + [2] * 4)
    balanced, listed = (
        nntc.Model(ini, training=True, class_weights=value).fit(x, y, verbose=False)[0]["loss"]
        for value in ("balanced", len(y) / (3 * np.bincount(y)))
    )
    assert balanced == pytest.approx(listed, rel=1e-5)


def test_calls_add_up_to_one_run(ini, data):
    whole, parts = (nntc.Model(ini, training=True, batch_size=1, learning_rate=0.05, epochs=2) for _ in range(2))
    history = whole.fit(*data, epochs=5, verbose=False)
    assert [entry for epochs in (None, 1, None) for entry in parts.fit(*data, epochs=epochs, verbose=False)] == history
    assert_array_equal(parts.weights()["fc.weight"], whole.weights()["fc.weight"])
    assert whole.evaluate(*data)["accuracy"] > 0.9


def test_without_arrays_it_reads_the_train_set(ini, data, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path / "data")
    np.save("x.npy", data[0])
    np.save("y.npy", data[1])
    sections = {"train_set": {"type": "npy", "path": "x.npy", "label_path": "y.npy"}}
    files, arrays = (nntc.Model(ini, training=True, sections=sections) for _ in range(2))
    for model in files, arrays:
        model.fit(data[0][:5], data[1][:5], verbose=False)
    assert files.fit(epochs=2, verbose=False) == arrays.fit(*data, epochs=2, verbose=False)


def test_the_samples_give_a_missing_input_shape(data):
    model = nntc.Model(sections={"fc": {"type": "fully_connected", "unit": 3}}, training=True, loss="cross")
    for call in [model.fit, model.weights, lambda: model.plan, lambda: model.predict(data[0])]:
        with pytest.raises(nntc.Error, match="input_shape"):
            call()
    model.fit(*data, verbose=False)
    assert model.inputs == {"fc": (4,)}


def test_predicts_from_a_raw_row(tmp_path):
    rows = [f"{size},{colour},{'big' if size > 5 else 'small'}" for size in range(12) for colour in ("red", "blue")]
    (tmp_path / "table.csv").write_text("\n".join(["size,colour,label", *rows]))
    sections = {
        "train_set": {"type": "csv", "path": tmp_path / "table.csv"},
        "fc": {"type": "fully_connected", "unit": 2},
    }
    model = nntc.Model(sections=sections, training=True, loss="cross", learning_rate=0.1, threads=1)
    model.fit(epochs=20, verbose=False)
    assert [model.classes[model.predict_row(row).argmax()] for row in ("1,red", "10,blue")] == ["small", "big"]


def test_lets_go_of_its_arrays(model, data):
    x = data[0].copy()
    reference = weakref.ref(x)
    model.fit(x, data[1], validation_data=(x, data[1]), verbose=False)
    model.evaluate(x, data[1])
    del x
    assert reference() is None


def test_resumes_a_checkpoint(ini, data, tmp_path):
    nntc.Model(ini, training=True, checkpoint_path=tmp_path / "run").fit(*data, epochs=2, verbose=False)
    resumed = nntc.Model(ini, training=True)
    resumed.resume(tmp_path / "run")
    whole = nntc.Model(ini, training=True).fit(*data, epochs=5, verbose=False)
    assert resumed.fit(*data, epochs=5, verbose=False) == whole[2:]


def test_a_refused_fit_changes_nothing(model, weights, ini, data):
    x, y = data
    for arguments, keys, cause in [
        ((x, y[:-1]), {}, "44 samples"),
        ((x, np.where(np.arange(44) == 43, 3, y)), {}, "sample 43: label 3"),
        ((x,), {}, "labels"),
        ((), {}, "train_set"),
        ((x, y), {"epochs": 0}, "epochs"),
        ((x, y), {"epochs": 1.5}, "epochs"),
        ((x, y), {"validation_data": x}, "pair"),
        ((x, y), {"validation_data": (x[:, :2], y)}, "shape"),
    ]:
        with pytest.raises(nntc.Error, match=cause):
            model.fit(*arguments, **keys)
    assert_array_equal(model.weights()["fc.weight"], weights["fc.weight"])
    with pytest.raises(nntc.Error, match="training=True"):
        nntc.Model(ini).fit(x, y)


def test_divergence_is_an_error(ini, data):
    model = nntc.Model(ini, training=True, loss="mse", optimizer="sgd", learning_rate=1e6)
    with pytest.raises(nntc.Error, match="infinite"):
        model.fit(*data, epochs=9, verbose=False)


def test_shows_progress_unless_told(model, data, capsys):
    model.fit(*data, verbose=False)
    assert tuple(capsys.readouterr()) == ("", "")
    (entry,) = model.fit(*data)
    assert f"epoch 2/2 [================] 100%  loss {entry['loss']:.4g}\n" in capsys.readouterr().err


def test_warns_during_training(ini, data):
    with pytest.warns(nntc.ModelWarning, match="held out"):
        (entry,) = nntc.Model(ini, training=True, keep_best=True).fit(*data, verbose=False)
    assert "val_loss" in entry


def signal_once_saved(path, number):
    """The signal goes to another thread than the main one, as the system may choose to send it."""

    def wait_and_signal():
        while not path.exists():
            time.sleep(0.001)
        signal.pthread_kill(threading.get_ident(), number)

    threading.Thread(target=wait_and_signal, daemon=True).start()


@pytest.fixture
def handle_sigint():
    """A shell's background jobs start with the signal ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, earlier)


def test_ctrl_c_leaves_a_usable_model(model, weights, data, tmp_path, handle_sigint):
    model.set(checkpoint_path=tmp_path / "run")
    signal_once_saved(tmp_path / "run", signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data, epochs=FOREVER, verbose=False)
    assert model.evaluate(*data)["loss"] < cross_entropy(weights, *data)[0]
    assert len(model.fit(*data, epochs=2, verbose=False)) == 2


def test_a_signal_handler_cannot_close_a_model_in_training(model, data, tmp_path, handle_sigint):
    handle_sigint(lambda *_: model.close())
    model.set(checkpoint_path=tmp_path / "run")
    signal_once_saved(tmp_path / "run", signal.SIGINT)
    with pytest.raises(nntc.Error, match="middle of a call"):
        model.fit(*data, epochs=FOREVER, verbose=False)
    assert model.predict(data[0]).shape == (44, 3)


def test_threads_take_turns(model, ini, weights, data):
    def work(index):
        return model.fit(*data, verbose=False) if index % 2 else model.predict(data[0])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(20)))
    alone = nntc.Model(ini, training=True, learning_rate=0.05)
    alone.set_weights(weights)
    alone.fit(*data, epochs=10, verbose=False)
    assert_array_equal(model.weights()["fc.weight"], alone.weights()["fc.weight"])


def test_an_onnx_file_trains_in_batches_of_16():
    path = Path(__file__).parent / "recorded/tiny_convolution/train.onnx"
    assert nntc.Model(path, training=True, loss="cross").plan.batch_size == 16
    assert nntc.Model(path, training=True, loss="cross", batch_size=3).plan.batch_size == 3


def test_a_given_rate_replaces_that_of_the_schedule(ini, data, weights):
    ini.write_text(ini.read_text() + "[LearningRateScheduler]\ntype = constant\nlearning_rate = 1e-6\n")
    model = nntc.Model(ini, training=True, optimizer="sgd", learning_rate=0.5)
    model.set_weights(weights)
    x, y = data[0][:8], data[1][:8]
    model.train_batch(x, y)
    scores = np.exp(x @ weights["fc.weight"].T + weights["fc.bias"])
    gradient = (scores / scores.sum(1, keepdims=True) - np.eye(3)[y]).mean(0)
    np.testing.assert_allclose(model.weights()["fc.bias"], weights["fc.bias"] - 0.5 * gradient, atol=1e-5)

"""What an app does: frames, class names, changes between steps, and cancelling. The oracles are NumPy and formulas."""

import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nntc

MEAN, DEVIATION = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.3, 0.25])
IMAGES = {"train_set": {"type": "dir", "path": "absent", "mean": MEAN, "deviation": DEVIATION, "shuffle": False}}


@pytest.fixture
def photos():
    """Their rows have padding."""
    return np.random.default_rng(0).integers(256, size=(6, 8, 11, 3), dtype=np.uint8)[:, :, :8]


def halved(photos):
    """Resizes with a triangle filter, to what a model takes as arrays: C:H:W, from 0 to 1."""
    weights = np.maximum(0, 2 - abs(np.arange(8) - (2 * np.arange(4)[:, None] + 0.5)))
    weights /= weights.sum(1, keepdims=True)
    return np.einsum("nyxc,iy,jx->ncij", photos, weights, weights) / 255


def classifier():
    layers = {"in": {"type": "flatten", "input_shape": (3, 4, 4)}, "fc": {"type": "fully_connected", "unit": 3}}
    return nntc.Model(sections=layers | IMAGES, training=True, loss="cross", batch_size=4, optimizer="sgd")


def test_frames_are_resized_turned_and_normalized(photos):
    model = nntc.Model(sections={"in": {"type": "input", "input_shape": (3, 4, 4)}} | IMAGES, batch_size=4)
    expected = (halved(photos) - MEAN[:, None, None]) / DEVIATION[:, None, None]
    opaque = np.full((8, 8, 1), 255, np.uint8)
    for make in (
        nntc.Frame,
        lambda photo: pickle.loads(pickle.dumps(nntc.Frame(photo))),
        lambda photo: nntc.Frame(photo[..., ::-1].copy(), "bgr"),
        lambda photo: nntc.Frame(np.dstack([photo[..., ::-1], opaque]), "bgra"),
        lambda photo: nntc.Frame(np.rot90(photo), rotation=90),
    ):
        assert_allclose(model.predict([make(photo) for photo in photos]), expected, atol=1e-5)
    assert_allclose(model.predict(nntc.Frame(photos[0, ..., 1]))[0, 1], expected[0, 1], atol=1e-5)


def test_frames_and_class_indices_train_as_arrays_do(photos):
    frames, y = [nntc.Frame(photo) for photo in photos], np.arange(6) % 3
    arrays, fitted, one_hot, stepped = (classifier() for _ in range(4))
    arrays.fit(halved(photos), y, verbose=False)
    fitted.fit(frames, y, verbose=False)
    one_hot.fit(frames, np.eye(3)[y], verbose=False)
    for batch in (slice(4), slice(4, 6)):
        stepped.train_batch(frames[batch], y[batch])
    for model in (fitted, one_hot, stepped):
        assert_allclose(model.weights()["fc.weight"], arrays.weights()["fc.weight"], atol=1e-6)
    assert fitted.evaluate(frames, y)["loss"] == pytest.approx(arrays.evaluate(halved(photos), y)["loss"], rel=1e-5)
    with pytest.raises(nntc.Error, match="label 3 is out of range"):
        fitted.fit(frames, y + 1)


def test_frames_go_beside_other_inputs_by_name(photos):
    sections = {name: {"type": "input", "input_shape": (3, 4, 4)} for name in ("image", "offset")}
    sections["out"] = {"type": "subtract", "input_layers": ["image", "offset"]}
    model = nntc.Model(sections=sections, batch_size=2, input_layers=["offset", "image"])
    inputs = {"image": [nntc.Frame(photo) for photo in photos], "offset": np.ones((6, 3, 4, 4))}
    assert_allclose(model.predict(inputs), halved(photos) - 1, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pixels": np.zeros((2, 2, 3))}, "not float64"),
        ({"pixels": np.zeros((0, 2), np.uint8)}, "a frame is"),
        ({"pixels": np.zeros((3, 5, 5), np.uint8)}, "5 channels"),
        ({"pixels": np.zeros((2, 2, 3), np.uint8), "format": "bgra"}, "no format bgra"),
        ({"pixels": np.zeros((2, 2), np.uint8), "rotation": -90}, "rotation"),
    ],
)
def test_a_malformed_frame_is_refused(arguments, message):
    with pytest.raises(nntc.Error, match=message):
        nntc.Frame(**arguments)


def test_class_names_travel_with_the_weights(model, ini, tmp_path):
    model.classes = ["zèbre", "a, b", "猫"]
    with pytest.raises(nntc.Error, match="list of names"):
        model.classes = "abc"
    model.save(tmp_path / "named.safetensors")
    loaded = nntc.Model(ini)
    loaded.load(tmp_path / "named.safetensors")
    assert loaded.classes == ["zèbre", "a, b", "猫"]


def one_weight(**sections):
    """A step on ONE at the rate r multiplies its weight by 1 - 2r."""
    layer = {"type": "fully_connected", "input_shape": 1, "unit": 1, "disable_bias": True, "weight_initializer": "ones"}
    rate = None if sections else 0.25
    return nntc.Model(
        sections={"fc": layer} | sections, training=True, loss="mse", batch_size=1, optimizer="sgd", learning_rate=rate
    )


ONE = [[1.0]], [[0.0]]


@pytest.mark.parametrize("sections", [{}, {"LearningRateScheduler": {"type": "constant", "learning_rate": 0.25}}])
def test_the_rate_and_threads_change_between_steps(sections):
    model, seen = one_weight(**sections), []

    def on_step(progress):
        seen.append((progress.epoch, model.predict(ONE[0]).item()))
        model.set(learning_rate=0.125, threads=2)

    assert len(model.fit(*ONE, epochs=3, on_step=on_step, verbose=False)) == 3
    assert seen == [(1, 0.5), (2, 0.5 * 0.75), (3, 0.5 * 0.75**2)]
    with pytest.raises(nntc.Error, match="on_step may not"):
        model.fit(*ONE, on_step=lambda _: model.fit(*ONE), verbose=False)
    with pytest.raises(nntc.Error, match="closed"):
        model.fit(*ONE, epochs=2, on_step=lambda _: model.close(), verbose=False)


def test_only_a_new_seed_changes_what_is_learned(ini, weights, data):
    def learn(on_step):
        model = nntc.Model(ini, training=True)
        model.set_weights(weights)
        model.fit(*data, epochs=2, on_step=on_step and (lambda _: on_step(model)), verbose=False)
        return model.weights()["fc.weight"]

    assert_array_equal(learn(lambda model: model.evaluate(*data)), learn(None))
    assert_array_equal(learn(lambda model: model.set(seed=7)), learn(lambda model: model.set(seed=7)))
    assert not np.array_equal(learn(lambda model: model.set(seed=7)), learn(None))


def test_a_cancel_hits_only_its_own_job():
    model, early, running, finished = one_weight(), threading.Event(), threading.Event(), threading.Event()
    early.set()
    with pytest.raises(nntc.Cancelled):
        model.fit(*ONE, cancel=early, verbose=False)
    with pytest.raises(nntc.Cancelled):
        model.fit(*ONE, epochs=9, cancel=running, on_step=lambda _: running.set(), verbose=False)
    model.fit(*ONE, cancel=finished, verbose=False)
    finished.set()
    model.fit(*ONE, verbose=False)
    assert model.weights()["fc.weight"].item() == 1 / 8

    later = threading.Event()
    threading.Timer(0.01, later.set).start()
    with pytest.raises(nntc.Cancelled):
        model.fit(*ONE, epochs=10**9, cancel=later, verbose=False)

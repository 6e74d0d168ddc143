"""Opening models, predicting, and their weights. The oracle is NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nntc


def logits(weights, x):
    return np.asarray(x, np.float64) @ weights["fc.weight"].T + weights["fc.bias"]


def assert_same_weights(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_array_equal(actual[name], expected[name], err_msg=name)


@pytest.mark.parametrize("samples", [0, 1, 8, 19])
def test_predicts_any_number_of_samples(model, weights, data, samples):
    output = model.predict(data[0][:samples])
    assert (output.shape, output.dtype) == ((samples, 3), np.float32)
    assert_allclose(output, logits(weights, data[0][:samples]), atol=1e-5)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


DTYPES = ["float16", "float64", ">f4", "int8", "uint8", "int16", "uint32", "int64", "uint64", "bool", "object"]
FORMS = [np.asfortranarray, lambda x: x[::-2], lambda x: np.broadcast_to(x[0], x.shape), np.ndarray.tolist, unaligned]


@pytest.mark.parametrize("convert", [*(lambda x, dtype=dtype: x.astype(dtype) for dtype in DTYPES), *FORMS])
def test_takes_any_dtype_and_memory_order(model, weights, convert):
    x = convert(np.arange(40, dtype=np.float32).reshape(10, 4) % 7)
    assert_allclose(model.predict(x), logits(weights, x), atol=1e-5)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.zeros((2, 5)), "shape is 2:5"),
        (np.zeros(4), "shape is 4"),
        (np.zeros((2, 0)), "empty"),
        (np.zeros((1,) * 7), "6 axes"),
        (3.0, "no axes"),
        ([[1, 2], [3]], "real numbers"),
        (np.array([["a"] * 4]), "real numbers"),
        (np.zeros((1, 4), complex), "real numbers"),
        (np.full((1, 4), np.nan), "nan"),
        (np.full((1, 4), 1e300), "inf"),
        ({"other": np.zeros((1, 4))}, "'other'"),
    ],
)
@pytest.mark.filterwarnings("ignore:Creating an ndarray from ragged")
def test_refuses_bad_inputs(model, x, cause):
    with pytest.raises(nntc.Error, match=cause):
        model.predict(x)


def test_several_inputs_and_outputs_go_by_name_or_order():
    sections = {
        "a": {"type": "input", "input_shape": (2, 1, 3)},
        "b": {"type": "input", "input_shape": (2, 1, 3)},
        "sum": {"type": "addition", "input_layers": ["a", "b"]},
        "difference": {"type": "subtract", "input_layers": ["a", "b"]},
    }
    model = nntc.Model(sections=sections, batch_size=2, input_layers=["a", "b"])
    assert model.inputs == {"a": (2, 1, 3), "b": (2, 1, 3)}
    a, b = np.random.default_rng(0).normal(size=(2, 5, 2, 1, 3)).astype(np.float32)
    for given in [(a, b), [a, b], {"b": b, "a": a}]:
        assert_same_weights(model.predict(given), {"sum": a + b, "difference": a - b})
    with pytest.raises(nntc.Error, match="2 inputs"):
        model.predict(a)
    with pytest.raises(nntc.Error, match="no loss"):
        model.evaluate((a, b), a)


def test_sections_alone_describe_a_model():
    model = nntc.Model(sections={"relu": {"type": "activation", "activation": "relu", "input_shape": 2}})
    assert model.predict([[-1, 2]]).tolist() == [[0, 2]]


def test_failures_to_open_name_their_cause(ini, tmp_path):
    for arguments, keys, cause in [
        ([tmp_path / "absent.ini"], {}, "absent.ini"),
        ([ini], {"batchsize": 4}, "batch_size"),
        ([ini], {"batch_size": 0}, "batch_size"),
        ([ini], {"training": True, "optimizer": "sdg"}, "sgd"),
        ([ini], {"sections": {"fc": 3}}, "dict"),
        ([f"{ini}\0"], {}, "null"),
        ([3], {}, "path"),
    ]:
        with pytest.raises(nntc.Error, match=cause):
            nntc.Model(*arguments, **keys)


def test_weights_are_copies(model, weights):
    model.weights()["fc.bias"][:] = 7
    assert_same_weights(model.weights(), weights)


@pytest.mark.parametrize(
    "bad", [{"fc.bias": np.zeros((1, 3))}, {"fc.bias": [0, np.nan, 0]}, {"fc.bias": [0, np.inf, 0]}, {"fc.bais": [0]}]
)
def test_set_weights_is_all_or_nothing(model, weights, bad):
    with pytest.raises(nntc.Error, match=r"fc\.b"):
        model.set_weights({"fc.weight": np.zeros((3, 4)), **bad})
    assert_same_weights(model.weights(), weights)


def test_set_weights_can_skip_names(model, weights):
    model.set_weights({"fc.bias": [1, 2, 3], "norm.num_batches_tracked": 5})
    model.set_weights({"other": 1}, strict=False)
    assert_same_weights(model.weights(), weights | {"fc.bias": [1, 2, 3]})


def test_saved_weights_load(model, weights, ini, data, tmp_path):
    model.save(tmp_path / "ü.safetensors")
    other = nntc.Model(ini)
    with pytest.raises(nntc.Error, match="load"):
        other.predict(data[0])
    other.load(str(tmp_path / "ü.safetensors"))
    assert_same_weights(other.weights(), weights)


def test_weights_are_not_saved_under_the_name_of_an_onnx_file(model, tmp_path):
    with pytest.raises(nntc.Error, match="use export"):
        model.save(tmp_path / "tuned.ONNX")
    assert not (tmp_path / "tuned.ONNX").exists()


def test_warnings_point_at_the_caller(model, ini, tmp_path):
    model.save(tmp_path / "w.safetensors")
    wider = nntc.Model(ini, sections={"more": {"type": "fully_connected", "unit": 2}})
    with pytest.warns(nntc.ModelWarning, match=r"more\.") as caught:
        wider.load(tmp_path / "w.safetensors", partial=True)
    assert caught[0].filename == __file__


def test_quantizes_to_an_integer_model(model, weights, ini, data, tmp_path):
    x = data[0]
    with pytest.raises(nntc.Error, match="shape"):
        model.quantize(tmp_path / "int8.safetensors", x[:, :3])
    report = model.quantize(tmp_path / "int8.safetensors", x, calibration="min-max")
    assert report["samples"] == len(x)
    integer = nntc.Model(ini)
    integer.load(tmp_path / "int8.safetensors")
    error = np.abs(integer.predict(x) - logits(weights, x)).max()
    assert 1e-4 < error < 0.02 * np.abs(logits(weights, x)).max()


def test_the_plan_follows_the_budget():
    layers = {f"fc{i}": {"type": "fully_connected", "unit": 64, "activation": "tanh"} for i in range(4)}
    sections = {"x": {"type": "input", "input_shape": 64}, **layers}
    model = nntc.Model(sections=sections, training=True, optimizer="sgd", loss="mse", batch_size=512)
    roomy, least = model.plan, model.least_budget()
    assert roomy.state_bytes >= 4 * 65 * 64 * 4
    assert (roomy.pool_bytes, roomy.batch_size) == (roomy.state_bytes + roomy.arena_bytes, 512)
    with pytest.raises(nntc.Error, match="budget"):
        model.set(memory_budget=least - 1)
    model.set(memory_budget=least)
    assert model.plan.pool_bytes <= least < roomy.pool_bytes
    assert model.plan.measures


def test_a_closed_model_refuses_calls(model, data):
    output = model.predict(data[0])
    expected = output.copy()
    model.close()
    for call in [model.weights, lambda: model.plan, lambda: model.predict(data[0]), lambda: model.fit(*data)]:
        with pytest.raises(nntc.Error, match="closed"):
            call()
    assert_array_equal(output, expected)


def test_quantizes_weights_alone_from_samples(tmp_path):
    sections = {"fc": {"type": "fully_connected", "input_shape": 64, "unit": 16}}
    model = nntc.Model(sections=sections, batch_size=32, threads=1)
    random = np.random.default_rng(0)
    model.set_weights(
        {"fc.weight": random.normal(size=(16, 64)).astype(np.float32), "fc.bias": np.zeros(16, np.float32)}
    )
    x = (random.normal(size=(256, 4)) @ random.normal(size=(4, 64))).astype(np.float32)
    exact = model.predict(x)
    assert model.quantize(tmp_path / "calibrated", x, activations=None, weight_dtype="q4_0") == {"samples": 256}
    model.save(tmp_path / "nearest", dtype="q4_0")
    errors = {}
    for name in ("calibrated", "nearest"):
        model.load(tmp_path / name)
        errors[name] = np.linalg.norm(model.predict(x) - exact)
    assert 0 < errors["calibrated"] < errors["nearest"] / 2

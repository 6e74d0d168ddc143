"""Models from PyTorch. The oracles are ONNX Runtime and PyTorch, as recorded by

benchmarks/check_onnx.py record test/python/recorded 'tiny_*'
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nntc
from onnx_models.check import Recording, read_safetensors

RECORDED = Path(__file__).parent / "recorded"
NAMES = ["tiny_attention", "tiny_convolution", "tiny_gru", "tiny_lstm", "tiny_unet"]


@pytest.mark.parametrize("file", sorted(str(path.relative_to(RECORDED)) for path in RECORDED.glob("*/*.onnx")))
def test_predicts_as_onnx_runtime_at_another_batch_size_and_length(file):
    path = RECORDED / file
    assert Recording(path.parent).prediction_error(path.name) < 1e-5


@pytest.mark.parametrize("name", NAMES)
def test_a_step_matches_pytorch_and_fits_its_state_dict(name):
    recording = Recording(RECORDED / name)
    saved = recording.step()
    assert recording.state_dict_faults(saved) == []
    assert {weight: error for weight, error in recording.step_errors(saved).items() if not error < 1e-2} == {}


@pytest.mark.parametrize("name", NAMES)
def test_weights_have_the_names_and_shapes_of_the_state_dict(name):
    recording = Recording(RECORDED / name)
    after = read_safetensors(recording.folder / "after.safetensors")
    model = recording.open("train.onnx")
    model.set_weights(after)
    weights = model.weights()
    assert recording.state_dict_faults(weights) == []
    for weight, array in weights.items():
        assert weight.endswith("num_batches_tracked") or np.array_equal(array, after[weight]), weight


@pytest.mark.parametrize("name", NAMES)
def test_runs_once_on_exactly_the_tensors(name):
    recording = Recording(RECORDED / name)
    (output,) = nntc.Model(recording.folder / "default.onnx").run(recording.inputs).values()
    assert_allclose(output, np.load(recording.folder / "output.npy"), atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_fits_and_exports(name, tmp_path):
    recording = Recording(RECORDED / name)
    x, y = recording.inputs["x"], np.load(recording.folder / "label.npy")
    keys = {"loss": recording.case["loss"], "batch_size": 4, "learning_rate": 0.01}
    model = nntc.Model(recording.folder / "train.onnx", training=True, **keys)
    history = model.fit(x, y, epochs=10, verbose=False)
    assert history[-1]["loss"] < history[0]["loss"]
    model.export(tmp_path / "tuned.onnx")
    assert_allclose(nntc.Model(tmp_path / "tuned.onnx").predict(x), model.predict(x), atol=1e-5)

"""Models, weights and checkpoints in bytes and in open files, and models that share weights."""

import gzip
import io
import threading
from pathlib import Path

import numpy as np
import pytest

import nntc

NETWORK = Path(__file__).parent / "recorded/tiny_convolution/train.onnx"


def test_a_bundle_opens_from_a_path_bytes_and_files(model, data, tmp_path):
    model.classes = ["a", "b", "c"]
    path, memory = tmp_path / "model.safetensors", io.BytesIO()
    model.export(path)
    model.export(memory)
    assert memory.getvalue() == path.read_bytes()
    with gzip.open(tmp_path / "model.gz", "wb") as packed:
        model.export(packed)
    with path.open("rb") as file, gzip.open(tmp_path / "model.gz") as packed:
        models = [nntc.Model(source) for source in (path, memory.getvalue(), memory, file, packed)]
    for opened in models:
        assert opened.classes == ["a", "b", "c"]
        np.testing.assert_array_equal(opened.predict(data[0]), model.predict(data[0]))


def test_weights_go_through_a_file_object(model, ini, weights):
    memory = io.BytesIO()
    model.save(memory)
    other = nntc.Model(ini)
    other.load(memory.getvalue())
    np.testing.assert_equal(other.weights(), weights)


def test_a_writer_s_exception_propagates(model):
    class Full:
        def write(self, data):
            raise OSError("no room")

    with pytest.raises(OSError, match="no room"):
        model.save(Full())
    with pytest.raises(nntc.Error, match="only a bundle"):
        model.export(io.BytesIO(), format="onnx")


def test_a_run_resumes_from_the_file_that_takes_its_checkpoints(model, data, tmp_path):
    bundle = io.BytesIO()
    model.export(bundle)
    model.fit(*data, epochs=3, verbose=False)
    (tmp_path / "run").touch()
    for epochs, has_checkpoint in ((2, False), (3, True)):
        with (tmp_path / "run").open("r+b") as file, nntc.Model(bundle, training=True) as launch:
            assert launch.resume(file, missing_ok=True) == has_checkpoint
            launch.set_checkpoint_destination(file)
            launch.fit(*data, epochs=epochs, verbose=False)
            result, memory = launch.weights(), io.BytesIO()
            launch.save_checkpoint(memory)
    np.testing.assert_equal(result, model.weights())
    resumed = nntc.Model(bundle, training=True)
    assert resumed.resume(memory)
    np.testing.assert_equal(resumed.weights(), result)


def test_a_checkpoint_leaves_out_a_loaded_base_and_finds_it_again(data, tmp_path):
    sections = {
        "base": {"type": "fully_connected", "input_shape": 4, "unit": 3000},
        "middle": {"type": "fully_connected", "unit": 4},
        "head": {"type": "fully_connected", "unit": 3},
    }
    base, run = tmp_path / "base", tmp_path / "run"
    model, resumed = (nntc.Model(sections=sections, training=True, loss="cross", train="head") for _ in range(2))
    nntc.Model(sections=sections, training=True, loss="cross", seed=7).save(base)
    model.load(base)
    model.set(checkpoint_path=run)
    model.fit(*data, verbose=False)
    assert run.stat().st_size < base.stat().st_size / 10
    resumed.resume(run)
    np.testing.assert_equal(resumed.weights(), model.weights())


@pytest.mark.filterwarnings("error::nntc.ModelWarning")
@pytest.mark.parametrize("sections", [{}, {"train_set": {"type": "csv", "path": "absent.csv"}}])
def test_a_checkpoint_after_fit_resumes_without_a_warning(ini, data, sections):
    model, resumed = (nntc.Model(ini, training=True, sections=sections) for _ in range(2))
    checkpoint = io.BytesIO()
    model.fit(*data, verbose=False)
    model.save_checkpoint(checkpoint)
    model.fit(*data, verbose=False)
    resumed.resume(checkpoint)
    resumed.fit(*data, epochs=2, verbose=False)
    np.testing.assert_equal(resumed.weights(), model.weights())


def test_a_model_predicts_with_what_another_has_learned_so_far(model, ini, data):
    predictor = nntc.Model(ini)
    predictor.share_weights(model)
    before = predictor.predict(data[0])
    job = threading.Thread(target=model.fit, args=data, kwargs={"verbose": False})
    job.start()
    np.testing.assert_array_equal(predictor.predict(data[0]), before)
    job.join()
    model.fit(*data, verbose=False, on_step=lambda _: predictor.share_weights(model))
    np.testing.assert_array_equal(predictor.predict(data[0]), model.predict(data[0]))
    with pytest.raises(nntc.Error, match="itself"):
        model.share_weights(model)


def test_a_model_that_waits_to_share_still_serves_the_trainer_s_on_step(model, ini, data):
    def fit_while_the_other_waits(trainer, predictor):
        waiter = threading.Thread(target=predictor.share_weights, args=[trainer], daemon=True)

        def on_step(_):
            if waiter.ident is None:
                waiter.start()
                waiter.join(0.05)
            predictor.predict(data[0])

        trainer.fit(*data, verbose=False, on_step=on_step)
        waiter.join()

    other = nntc.Model(ini, training=True)
    other.share_weights(model)
    for pair in ((model, other), (other, model)):
        job = threading.Thread(target=fit_while_the_other_waits, args=pair, daemon=True)
        job.start()
        job.join(60)
        assert not job.is_alive()
        np.testing.assert_equal(other.weights(), model.weights())


def test_a_network_and_its_bundle_train_in_batches_of_16():
    try:
        bundle, network = io.BytesIO(), nntc.Model(NETWORK)
    except nntc.Error as error:
        pytest.skip(str(error))
    network.export(bundle)
    assert network.plan.batch_size == 1
    assert [nntc.Model(each, training=True, loss="mse").plan.batch_size for each in (NETWORK, bundle)] == [16, 16]

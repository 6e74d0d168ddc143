"""Small models and data that the tests share."""

import numpy as np
import pytest

import nntc

LINEAR = """
[Model]
loss = cross
batch_size = 8
threads = 1

[fc]
type = fully_connected
input_shape = 4
unit = 3
"""


@pytest.fixture
def ini(tmp_path):
    path = tmp_path / "linear.ini"
    path.write_text(LINEAR)
    return path


@pytest.fixture
def data():
    """Three classes that a linear model can tell apart."""
    y = np.arange(44) % 3
    x = np.random.default_rng(0).normal(size=(44, 4)) + 4 * np.eye(4)[y]
    return x.astype(np.float32), y


@pytest.fixture
def weights():
    rng = np.random.default_rng(1)
    return {"fc.weight": rng.normal(size=(3, 4)).astype(np.float32), "fc.bias": rng.normal(size=3).astype(np.float32)}


@pytest.fixture
def model(ini, weights):
    with nntc.Model(ini, training=True, learning_rate=0.05) as opened:
        opened.set_weights(weights)
        yield opened

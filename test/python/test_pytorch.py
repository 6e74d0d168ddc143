"""from_torch. All but the first test are skipped unless PyTorch and onnxscript are installed."""

import copy
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nntc

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture
def torch():
    pytest.importorskip("onnxscript")
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    return module


def test_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(nntc.Error, match=r"pip install .*onnxscript"):
        nntc.from_torch(None, None, "net.onnx")


def test_a_module_trains_and_comes_back(torch, tmp_path):
    nn = torch.nn
    module = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Dropout(0), nn.Linear(6, 3)).eval()
    module[3].train()
    module[0].requires_grad_(False)
    before = copy.deepcopy(module.state_dict())
    nntc.from_torch(module, torch.randn(1, 4), tmp_path / "net.onnx")
    assert [part.training for part in module.modules()] == [False, False, False, False, True, False]
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)

    x, y = torch.randn(5, 4), torch.arange(5) % 3
    model = nntc.Model(
        tmp_path / "net.onnx", training=True, loss="cross", batch_size=5, optimizer="sgd", learning_rate=1
    )
    model.set_weights(module.state_dict())
    model.train_batch(x, y)
    ours = copy.deepcopy(module)
    ours.load_state_dict({name: torch.from_numpy(array) for name, array in model.weights().items()})
    nn.functional.cross_entropy(module.train()(x), y).backward()
    torch.optim.SGD(module.parameters(), 1).step()
    torch.testing.assert_close(dict(ours.named_parameters()), dict(module.named_parameters()))
    assert_allclose(model.predict(x), ours.eval()(x).detach(), atol=1e-5)


def test_frees_the_batch_and_the_length_of_several_inputs(torch, tmp_path):
    class Scaled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = torch.nn.Linear(3, 2)
            self.register_buffer("mean", torch.randn(3))  # The exporter gives a node's output this name too.

        def forward(self, x, scale):
            return self.fc(x - self.mean).mean(1) * scale

    module = Scaled()
    nntc.from_torch(module, (torch.randn(1, 1, 3), torch.randn(1, 2)), tmp_path / "net.onnx", length_axis=(1, None))
    x, scale = torch.randn(5, 7, 3), torch.randn(5, 2)
    output = nntc.Model(tmp_path / "net.onnx", max_length=9).predict({"x": x, "scale": scale})
    assert_allclose(output, module(x, scale).detach(), atol=1e-5)


def test_a_failed_export_leaves_nothing(torch, tmp_path):
    module = torch.nn.Linear(4, 2).eval()
    for example, keys, cause in [
        (torch.zeros(2, 5), {}, "cannot export Linear"),
        (np.zeros((2, 4)), {}, "Tensor"),
        (torch.zeros(2, 4), {"length_axis": 2}, "length_axis"),
    ]:
        with pytest.raises(nntc.Error, match=cause):
            nntc.from_torch(module, example, tmp_path / "net.onnx", **keys)
    assert not module.training
    assert not list(tmp_path.iterdir())


def test_no_grad_stops_the_gradient(torch, tmp_path):
    nn = torch.nn

    class Distilled(nn.Module):
        def __init__(self):
            super().__init__()
            self.shared, self.teacher, self.head = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 3)

        def forward(self, x):
            features, total = self.shared(x), x * 2
            with torch.no_grad():
                target = self.teacher(self.shared(features)).tanh()
                total += self.teacher(features)
                same = features.contiguous()  # This is the tensor itself, which keeps its gradient.
            target.add_(features.sin())
            return self.head(target * same + total)

    module = Distilled()
    x, y = torch.randn(5, 4), torch.arange(5) % 3
    with torch.no_grad():  # The caller's mode does not count.
        nntc.from_torch(module, x, tmp_path / "net.onnx")
    with pytest.warns(nntc.ModelWarning, match="'teacher.weight' will not be trained"):
        model = nntc.Model(
            tmp_path / "net.onnx", training=True, loss="cross", batch_size=5, optimizer="sgd", learning_rate=1
        )
    model.train_batch(x, y)
    nn.functional.cross_entropy(module(x), y).backward()
    torch.optim.SGD(module.parameters(), 1).step()
    for name, parameter in module.named_parameters():
        assert_allclose(model.weights()[name], parameter.detach(), atol=1e-6, err_msg=name)


def test_refuses_a_custom_backward(torch, tmp_path):
    class Reversal(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            return -gradient

    class Adversary(torch.nn.Linear):
        def forward(self, x):
            return Reversal.apply(super().forward(x))

    with pytest.raises(nntc.Error, match="backward of Reversal"):
        nntc.from_torch(Adversary(4, 2), torch.zeros(2, 4), tmp_path / "net.onnx")


def test_tied_weights_and_statistics_in_eval_mode_come_back(torch, tmp_path):
    class Tied(torch.nn.Sequential):
        def train(self, mode=True):
            super().train(mode)
            self[1].eval()
            return self

    nn = torch.nn
    module = Tied(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 3))
    module[3].weight = module[0].weight
    x, y = torch.randn(5, 3), torch.randn(5, 3)
    nntc.from_torch(module, x, tmp_path / "net.onnx")
    model = nntc.Model(tmp_path / "net.onnx", training=True, loss="mse", batch_size=5, optimizer="sgd", learning_rate=1)
    model.set_weights(module.state_dict())
    model.train_batch(x, y)
    ours = copy.deepcopy(module)
    ours.load_state_dict({name: torch.from_numpy(array) for name, array in model.weights().items()})
    nn.functional.mse_loss(module.train()(x), y).backward()
    torch.optim.SGD(module.parameters(), 1).step()
    torch.testing.assert_close(ours.state_dict(), module.state_dict())


def test_a_buffer_that_only_pytorch_could_update_is_refused(torch, tmp_path):
    module = torch.nn.InstanceNorm1d(3, track_running_stats=True)
    with pytest.raises(nntc.Error, match="changes the buffer 'running_mean'"):
        nntc.from_torch(module, torch.randn(2, 3, 4), tmp_path / "net.onnx")
    assert not module.running_mean.any()
    assert not list(tmp_path.iterdir())


def test_another_path_in_eval_mode_gets_a_warning(torch, tmp_path):
    class Branching(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) if self.training else super().forward(x).sigmoid()

    with pytest.warns(nntc.ModelWarning, match="does not predict as the module"):
        nntc.from_torch(Branching(4, 2), torch.randn(2, 4), tmp_path / "net.onnx")

"""Records what PyTorch makes of each case in pytorch/, for pytorch_test.cpp to replay.

Run it with an interpreter that has torch, numpy and safetensors. Beside a case's model.ini it writes the files of
[train_set], start.safetensors, and expected.safetensors: the final weights, `losses` and `predictions<i>`.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benchmarks"))

from ini_to_torch.description import read_description
from ini_to_torch.network import Network, Output
from ini_to_torch.trainer import Trainer

CASES = Path(__file__).resolve().parent / "pytorch"


class BiasedRunningVariance:
    """Keeps the running variance as NNTrainer does; PyTorch's own averages the unbiased one."""

    def __init__(self, module: nn.BatchNorm1d | nn.BatchNorm2d) -> None:
        assert module.running_var is not None and module.momentum is not None
        self._live, self._momentum = module.running_var, module.momentum
        self._biased = self._live.clone()
        module.register_forward_pre_hook(self._observe)

    def _observe(self, module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if module.training:
            channels = inputs[0].detach().transpose(0, 1).flatten(1)
            self._biased.lerp_(channels.var(1, correction=0), self._momentum)

    def install(self) -> None:
        self._live.copy_(self._biased)


def randomize(weights: dict[str, Tensor]) -> None:
    """The usual zeros and ones would hide a tensor that is ignored."""
    for name, tensor in weights.items():
        if tensor.ndim > 1:
            nn.init.kaiming_uniform_(tensor)
        elif name.endswith((".weight", ".running_var")):
            tensor.uniform_(0.5, 1.5)
        else:
            tensor.uniform_(-0.5, 0.5)


def random_labels(samples: int, output: Output) -> Tensor:
    if output.loss != "cross_softmax":
        return torch.rand(samples, *output.shape)
    if len(output.shape) == 1:
        return torch.randint(output.shape[0], (samples,))
    return torch.randn(samples, *output.shape).softmax(-1)


def train(network: Network, inputs: list[Tensor], labels: list[Tensor]) -> Tensor:
    """Returns each step's loss."""
    model, trainer = network.description.model, Trainer(network)
    variances = [
        BiasedRunningVariance(module)
        for _, module in network.layers
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)
    ]
    losses = [
        trainer.step([x[batch] for x in inputs], [y[batch] for y in labels]).detach()
        for _ in range(model.integer("epochs"))
        for batch in torch.arange(len(inputs[0])).split(model.integer("batch_size"))
    ]
    for variance in variances:
        variance.install()
    return torch.stack(losses)


def predict(network: Network, inputs: list[Tensor]) -> dict[str, Tensor]:
    """A batch at a time, as input normalization depends on the batch."""
    batches = torch.arange(len(inputs[0])).split(network.description.model.integer("batch_size"))
    results = [network.predict([x[batch] for x in inputs]) for batch in batches]
    return {f"predictions{i}": torch.cat(parts) for i, parts in enumerate(zip(*results, strict=True))}


def record(folder: Path) -> None:
    torch.manual_seed(0)
    description = read_description(folder / "model.ini")
    network = Network(description)
    randomize(network.weights())
    save_file(network.weights(), folder / "start.safetensors")

    batch_size = description.model.integer("batch_size")
    samples = 2 * batch_size + (batch_size + 1) // 2  # Two whole batches and a short one.
    inputs = [torch.randn(samples, *shape) for shape in network.input_shapes]
    labels = [random_labels(samples, output) for output in network.outputs]
    files = description.train_set.words("path") + description.train_set.words("label_path")
    for name, array in zip(files, inputs + labels, strict=True):
        np.save(folder / name, array.numpy())

    losses = train(network, inputs, labels)
    save_file({**network.weights(), "losses": losses, **predict(network, inputs)}, folder / "expected.safetensors")
    print(f"{folder.name}: losses", *(f"{loss:.4f}" for loss in losses.tolist()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folders", nargs="*", type=Path, metavar="FOLDER", help="holds a model.ini (default: all cases)"
    )
    folders = parser.parse_args().folders or sorted(CASES.iterdir())
    torch.set_num_threads(1)  # So that the order of sums does not depend on the number of cores.
    for folder in folders:
        record(folder)


if __name__ == "__main__":
    main()

"""Records one round of federated averaging in PyTorch, for the tests in test/python."""

from pathlib import Path

import numpy as np
import torch
from record_pytorch import BiasedRunningVariance
from torch import nn

FOLDER = Path(__file__).parent.parent / "python" / "federated"
CLIENT_SAMPLES = (8, 12, 20)
EPOCHS, BATCH_SIZE, LEARNING_RATE = 2, 4, 0.1  # As in model.ini.


def make_network() -> nn.Sequential:
    network = nn.Sequential()
    network.add_module("conv", nn.Conv2d(2, 4, 3))
    network.add_module("bn", nn.BatchNorm2d(4))
    network.add_module("relu", nn.ReLU())
    network.add_module("flatten", nn.Flatten())
    network.add_module("fc", nn.Linear(4 * 4 * 4, 4))
    return network


def main() -> None:
    torch.manual_seed(0)
    start = {name: tensor for name, tensor in make_network().state_dict().items() if tensor.is_floating_point()}
    average = {name: torch.zeros_like(tensor, dtype=torch.float64) for name, tensor in start.items()}
    record = {f"start/{name}": tensor.numpy() for name, tensor in start.items()}
    for client, samples in enumerate(CLIENT_SAMPLES):
        y = client + torch.arange(samples) % 2
        x = torch.randn(samples, 2, 6, 6) + y.view(-1, 1, 1, 1)
        record |= {f"x{client}": x.numpy(), f"y{client}": y.numpy()}
        network = make_network()
        network.load_state_dict(start, strict=False)
        variance = BiasedRunningVariance(next(each for each in network if isinstance(each, nn.BatchNorm2d)))
        optimizer = torch.optim.SGD(network.parameters(), lr=LEARNING_RATE)
        for _ in range(EPOCHS):
            for inputs, labels in zip(x.split(BATCH_SIZE), y.split(BATCH_SIZE), strict=True):
                optimizer.zero_grad()
                nn.functional.cross_entropy(network(inputs), labels).backward()
                optimizer.step()
        variance.install()
        for name in average:
            average[name] += network.state_dict()[name].double() * samples / sum(CLIENT_SAMPLES)
    record |= {f"average/{name}": tensor.numpy() for name, tensor in average.items()}
    np.savez_compressed(FOLDER / "round.npz", allow_pickle=False, **record)


if __name__ == "__main__":
    main()

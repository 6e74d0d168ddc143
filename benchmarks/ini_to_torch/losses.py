"""What each loss is in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .layers import softmax


@dataclass(frozen=True)
class Loss:
    value: Callable[[Tensor, Tensor], Tensor]
    prediction: Callable[[Tensor], Tensor]


def _cross_softmax(logits: Tensor, labels: Tensor) -> Tensor:
    if logits.ndim == 2:
        return functional.cross_entropy(logits, labels)
    # The rows of one sample are summed, not averaged.
    return functional.cross_entropy(logits.movedim(-1, 1), labels.movedim(-1, 1), reduction="sum") / len(logits)


LOSSES = {
    "mse": Loss(functional.mse_loss, torch.clone),
    "cross_softmax": Loss(_cross_softmax, softmax),
    "cross_sigmoid": Loss(functional.binary_cross_entropy_with_logits, torch.sigmoid),
}

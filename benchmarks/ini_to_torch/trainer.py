"""One training step: the losses, clipping, decay and PyTorch's fused optimizers."""

import math
from contextlib import nullcontext

import torch
from torch import Tensor, nn, optim

from .description import Section
from .losses import LOSSES
from .network import Network
from .schedules import learning_rate


class Trainer:
    """Everything is looked up here, once, so that a step pays only for the features in use."""

    def __init__(self, network: Network, autocast: bool = False) -> None:
        self._precision = torch.autocast("cpu", torch.bfloat16) if autocast else nullcontext()
        settings = network.description.optimizer
        self._module = network.module
        self._losses = [LOSSES[output.loss].value for output in network.outputs]
        self._optimizer = _make_optimizer(settings, [p for p in self._module.parameters() if p.requires_grad])
        self._options = self._optimizer.param_groups[0]
        self._steps = 0

        rate = learning_rate(network.description)
        self._schedule = rate if callable(rate) else None
        self._options["lr"] = rate(0) if callable(rate) else rate
        # Without torch_ref, Adam adds epsilon before the bias correction, which amounts to a larger epsilon.
        self._early_epsilon = 0.0 if settings.flag("torch_ref") else self._options.get("eps", 0.0)

        self._clipped: list[tuple[Tensor, float]] = []
        self._penalized: list[tuple[Tensor, float]] = []
        self._decayed: list[tuple[Tensor, float]] = []
        for layer, module in network.layers:
            for name, parameter in module.named_parameters():
                if parameter.requires_grad:
                    self._enlist(parameter, name, layer, network.description.model)

    def step(self, inputs: list[Tensor], labels: list[Tensor]) -> Tensor:
        """Returns the loss before the update."""
        self._optimizer.zero_grad()
        with self._precision:
            outputs = self._module(*inputs)
            loss, *others = [value(x, label) for value, x, label in zip(self._losses, outputs, labels, strict=True)]
        for other in others:
            loss = loss + other
        loss.backward()

        if self._clipped:
            self._clip()
        for weight, decay in self._decayed:
            _gradient(weight).add_(weight.detach(), alpha=decay)
        for weight, constant in self._penalized:
            loss = loss + 0.5 * constant * weight.detach().square().sum()
        if self._schedule:
            self._options["lr"] = self._schedule(self._steps)
        self._steps += 1
        if self._early_epsilon:
            self._options["eps"] = self._early_epsilon / math.sqrt(1 - self._options["betas"][1] ** self._steps)
        self._optimizer.step()
        return loss

    def _enlist(self, parameter: Tensor, name: str, layer: Section, model: Section) -> None:
        if limit := model.real("clip_grad_by_norm", layer.real("clip_grad_by_norm")):
            self._clipped.append((parameter, limit))
        decay = 0.0 if isinstance(self._optimizer, optim.AdamW) else layer.real(f"{name}_decay")
        if name == "weight" and layer.word("weight_regularizer") == "l2norm":
            constant = layer.real("weight_regularizer_constant", 1)
            self._penalized.append((parameter, constant))
            decay += constant  # The penalty's gradient joins after clipping, as decay does.
        if decay:
            self._decayed.append((parameter, decay))

    def _clip(self) -> None:
        norm = nn.utils.get_total_norm([_gradient(weight) for weight, _ in self._clipped])
        for limit in {limit for _, limit in self._clipped}:
            nn.utils.clip_grads_with_norm_([weight for weight, own in self._clipped if own == limit], limit, norm)


def _gradient(weight: Tensor) -> Tensor:
    assert weight.grad is not None
    return weight.grad


def _make_optimizer(settings: Section, parameters: list[nn.Parameter]) -> optim.Optimizer:
    kind = settings.word("type", "adam")
    if kind == "sgd":
        return optim.SGD(parameters, momentum=settings.real("momentum"), fused=True)
    betas = settings.real("beta1", 0.9), settings.real("beta2", 0.999)
    if kind == "adam":
        return optim.Adam(parameters, betas=betas, eps=settings.real("epsilon", 1e-7), fused=True)
    epsilon, decay = settings.real("epsilon", 1e-8), settings.real("weight_decay")
    return optim.AdamW(parameters, betas=betas, eps=epsilon, weight_decay=decay, fused=True)

"""Records short PyTorch runs, in double, and scikit-learn's metrics of their results, for the tests to replay.

Run it with an interpreter that has torch, scikit-learn and safetensors. The cases cover the losses, the schedules and
the options of the optimizers. Their descriptions are in the words of test/support/model.h.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight
from torch import Tensor, nn, optim
from torch.nn import functional as fn
from torch.optim import lr_scheduler

FOLDER = Path(__file__).resolve().parent / "recorded_training"
SAMPLES, BATCH, EPOCHS, STEPS = 27, 8, 2, 8
IGNORED = -100
Scores = dict[str, float]


def sgd(net: nn.Module) -> list[optim.Optimizer]:
    return [optim.SGD(net.parameters(), lr=0.25)]


@dataclass(frozen=True)
class Case:
    name: str
    words: str
    net: nn.Module
    x: Tensor
    y: Tensor
    loss: Callable[[Tensor, Tensor], Tensor]
    scores: Callable[[Tensor, Tensor], Scores]
    optimizers: Callable[[Any], list[optim.Optimizer]] = sgd
    schedule: Callable[[optim.Optimizer], lr_scheduler.LRScheduler] | None = None
    max_norm: float = 0


def chain(**layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(layers))


def dense(shape: str, outputs: int) -> tuple[str, nn.Module, Tensor]:
    dims = [int(size) for size in shape.split(":")]
    words = (
        f"[a] type=fully_connected input_shape={shape} unit=12 activation=tanh [b] type=fully_connected unit={outputs}"
    )
    return words, chain(a=nn.Linear(dims[-1], 12), f=nn.Tanh(), b=nn.Linear(12, outputs)), torch.randn(SAMPLES, *dims)


def convolutional(height: int, outputs: int) -> tuple[str, nn.Module, Tensor]:
    words = (
        f"[a] type=conv2d input_shape=2:{height}:5 filters=32 kernel_size=1 activation=tanh "
        f"[b] type=conv2d filters={outputs} kernel_size=1"
    )
    net = chain(a=nn.Conv2d(2, 32, 1), f=nn.Tanh(), b=nn.Conv2d(32, outputs, 1))
    return words, net, torch.randn(SAMPLES, 2, height, 5)


def skewed(classes: int, *shape: int, ignored: float = 0) -> Tensor:
    """Later classes are rarer, but all occur."""
    labels = torch.rand(SAMPLES, *shape).square().mul(classes).long()
    labels[torch.rand(labels.shape) < ignored] = IGNORED
    labels.view(-1)[:classes] = torch.arange(classes)
    return labels


def balanced(labels: Tensor) -> Tensor:
    counted = labels[labels != IGNORED].numpy()
    return torch.tensor(compute_class_weight("balanced", classes=np.unique(counted), y=counted))


def confusion_scores(labels: Any, predicted: Any) -> Scores:  # noqa: ANN401
    return {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "f1": metrics.f1_score(labels, predicted, average="macro"),
    }


def class_scores(logits: Tensor, labels: Tensor, axis: int = -1, has_pixels: bool = False) -> Scores:
    classes, is_counted = logits.shape[axis], labels.flatten() != IGNORED
    p = logits.movedim(axis, -1).reshape(-1, classes)[is_counted].softmax(-1).numpy()
    y = labels.flatten()[is_counted].numpy()
    scores = confusion_scores(y, p.argmax(1))
    if has_pixels:
        return scores | {"iou": metrics.jaccard_score(y, p.argmax(1), average="macro")}
    if classes > 5:
        scores["top5"] = metrics.top_k_accuracy_score(y, p, k=5)
    return scores | {"auc": metrics.roc_auc_score(y, p[:, 1] if classes == 2 else p, multi_class="ovr")}


def binary_scores(logits: Tensor, labels: Tensor) -> Scores:
    x, y = logits.flatten().numpy(), labels.flatten().numpy() > 0.5
    if logits.ndim == 4:
        return confusion_scores(y, x > 0) | {"iou": metrics.jaccard_score(y, x > 0, average="macro")}
    return confusion_scores(y, x > 0) | {"auc": metrics.roc_auc_score(y, x)}


def multilabel_scores(logits: Tensor, labels: Tensor) -> Scores:
    x, y = logits.numpy(), labels.numpy() > 0.5
    return {
        "accuracy": 1 - metrics.hamming_loss(y, x > 0),
        "balanced_accuracy": np.mean(
            [metrics.balanced_accuracy_score(a, b) for a, b in zip(y.T, x.T > 0, strict=True)]
        ),
        "f1": metrics.f1_score(y, x > 0, average="macro"),
        "auc": metrics.roc_auc_score(y, x),
    }


def regression_scores(outputs: Tensor, labels: Tensor) -> Scores:
    x, y = outputs.flatten(0, -2).numpy(), labels.flatten(0, -2).numpy()
    return {
        "mae": metrics.mean_absolute_error(y, x),
        "rmse": metrics.root_mean_squared_error(y, x),
        "r2": metrics.r2_score(y, x),
    }


def cross(weights: Tensor | None = None, smoothing: float = 0, axis: int = -1) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, y: fn.cross_entropy(x.movedim(axis, 1), y, weights, label_smoothing=smoothing)


def classifiers() -> Iterator[Case]:
    listed, all_keys = torch.tensor([0.5, 2, 3]), "class_weights=0.5,2,3 label_smoothing=0.2"
    pixels = partial(class_scores, axis=1, has_pixels=True)
    for name, keys, shape, classes in (("two", "", "4", 2), ("many", "", "4", 7), ("sequence", "", "1:6:4", 3)):
        words, net, x = dense(shape, classes)
        y = skewed(classes, *x.shape[1:-1], ignored=0.2)
        yield Case(f"logits_{name}", f"{words} [Model] loss=cross {keys}", net, x, y, cross(), class_scores)
    for name, shape in ("vector", "4"), ("sequence", "1:6:4"):
        words, net, x = dense(shape, 3)
        y = skewed(3, *x.shape[1:-1], ignored=0.2)
        yield Case(
            f"weighted_{name}", f"{words} [Model] loss=cross {all_keys}", net, x, y, cross(listed, 0.2), class_scores
        )
    for name, activation in ("logits", ""), ("softmax", "activation=softmax"):
        words, net, x = dense("4", 3)
        y, keys = skewed(3), "class_weights=balanced label_smoothing=0.1"
        loss = cross(balanced(y), 0.1)
        yield Case(f"balanced_{name}", f"{words} {activation} [Model] loss=cross {keys}", net, x, y, loss, class_scores)
    for name, height in ("pixels", 4), ("signal", 1):
        words, net, x = convolutional(height, 3)
        y = skewed(3, height, 5, ignored=0.3)
        y[9:12] = IGNORED
        loss = cross(balanced(y), 0.2, 1)
        keys = "class_weights=balanced label_smoothing=0.2"
        yield Case(name, f"{words} [Model] loss=cross {keys}", net, x, y, loss, pixels)
    words, net, x = dense("2:3:4", 5)
    y, scores = skewed(3, 2, 5), partial(class_scores, axis=2, has_pixels=True)
    yield Case(
        "stated_axis", f"{words} [Model] loss=cross class_axis=2 {all_keys}", net, x, y, cross(listed, 0.2, 2), scores
    )


def binary(negative: Tensor, positive: Tensor, smoothing: float) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, y: fn.binary_cross_entropy_with_logits(
        x, y * (1 - smoothing) + smoothing / 2, negative, pos_weight=positive / negative
    )


def sigmoids() -> Iterator[Case]:
    end = "activation=sigmoid [Model] loss=cross"
    words, net, x = dense("4", 1)
    y, loss = skewed(2, 1).double(), binary(torch.tensor(0.5), torch.tensor(3.0), 0.2)
    yield Case("sigmoid", f"{words} {end} class_weights=0.5,3 label_smoothing=0.2", net, x, y, loss, binary_scores)
    words, net, x = convolutional(4, 1)
    y = skewed(2, 1, 4, 5)
    loss = binary(balanced(y)[0], balanced(y)[1], 0)
    yield Case("sigmoid_pixels", f"{words} {end} class_weights=balanced", net, x, y.double(), loss, binary_scores)
    y = skewed(2, 3)
    each = torch.stack([balanced(column) for column in y.T], 1)
    for name, loss in (
        ("1,2,4", binary(torch.ones(3), torch.tensor([1.0, 2, 4]), 0)),
        ("balanced", binary(each[0], each[1], 0)),
    ):
        words, net, x = dense("4", 3)
        yield Case(
            f"multilabel_{name}", f"{words} {end} class_weights={name}", net, x, y.double(), loss, multilabel_scores
        )


def regression(name: str, keys: str, shape: str = "4", **options: Any) -> Case:  # noqa: ANN401
    words, net, x = dense(shape, 2)
    y = torch.randn(*x.shape[:-1], 2) * torch.tensor([1, 2]) + 1
    return Case(name, f"{words} {keys}", net, x, y, options.pop("loss", fn.mse_loss), regression_scores, **options)


def regressions() -> Iterator[Case]:
    yield regression("l1", "[Model] loss=l1", "1:6:4", loss=fn.l1_loss)
    yield regression("huber", "[Model] loss=huber", loss=fn.huber_loss)
    yield regression("huber_layer", "[c] type=huber [Model] huber_delta=2", loss=partial(fn.huber_loss, delta=2))


def warm_up(steps: int, then: Callable[[optim.Optimizer], Any]) -> Callable[[optim.Optimizer], Any]:
    return lambda o: lr_scheduler.SequentialLR(o, [lr_scheduler.LinearLR(o, 1 / steps, 1, steps - 1), then(o)], [steps])


def schedules() -> Iterator[Case]:
    start = "[Model] loss=mse [LearningRateScheduler] type="
    constant = warm_up(3, lambda o: lr_scheduler.ConstantLR(o, 1))
    yield regression("warm_constant", "[Model] loss=mse [Optimizer] warmup_steps=3", schedule=constant)
    cosine = warm_up(2, lambda o: lr_scheduler.CosineAnnealingLR(o, STEPS - 2))
    yield regression("warm_cosine", f"{start}cosine max_learning_rate=0.25 warmup_epochs=0.5", schedule=cosine)
    linear = partial(lr_scheduler.LinearLR, start_factor=1, end_factor=0.2, total_iters=STEPS)
    yield regression("whole_linear", f"{start}linear max_learning_rate=0.25 min_learning_rate=0.05", schedule=linear)
    falling = warm_up(3, lambda o: lr_scheduler.ExponentialLR(o, 0.1 ** (1 / (STEPS - 3))))
    keys = f"{start}exponential learning_rate=0.25 decay_rate=0.1 warmup_steps=3"
    yield regression("warm_exponential", keys, schedule=falling)

    def groups(net: Any) -> list[optim.Optimizer]:  # noqa: ANN401
        rates = (net.a.bias, 0.02), (net.a.weight, 0.005), (net.b.bias, 0.02), (net.b.weight, 0.05)
        return [optim.AdamW([{"params": [weight], "lr": rate} for weight, rate in rates], weight_decay=0.5)]

    keys = (
        f"{start}cosine max_learning_rate=0.05 warmup_steps=2 "
        "[Optimizer] type=adamw torch_ref=true weight_decay=0.5 learning_rate_for=*.bias:0.02,a:0.005"
    )
    yield regression("groups", keys, optimizers=groups, schedule=cosine)


class Lookups(nn.Module):
    """Looks a table up once, or also at twice the indices."""

    def __init__(self, is_shared: bool) -> None:
        super().__init__()
        self.e, self.b, self.is_shared = nn.Embedding(40, 6, sparse=True), nn.Linear(6, 2), is_shared

    def forward(self, x: Tensor) -> Tensor:
        rows = self.e(x.long()) * self.e(x.long() * 2) if self.is_shared else self.e(x.long())
        return torch.as_tensor(self.b(rows.tanh()))


def embeddings() -> Iterator[Case]:
    def both(net: Any) -> list[optim.Optimizer]:  # noqa: ANN401
        return [optim.SparseAdam(net.e.parameters(), 0.05, eps=1e-3), optim.Adam(net.b.parameters(), 0.05, eps=1e-3)]

    table = "type=embedding in_dim=40 out_dim=6"
    start = (
        "[Model] loss=mse [Optimizer] type=adam learning_rate=0.05 epsilon=1e-3 torch_ref=true sparse_embeddings=true "
        f"[x] type=input input_shape=9 [e] {table}"
    )
    twice = f"[d] type=add input_layers=x,x [f] {table} shared_from=e [m] type=multiply input_layers=e,f"
    for name, middle, max_norm in ("sparse", "", 0), ("sparse_shared", f"{twice} [Model] clip_grad_by_norm=0.1", 0.1):
        words = f"{start} {middle} [t] type=activation activation=tanh [b] type=fully_connected unit=2"
        x, y = skewed(20, 9).double(), torch.randn(SAMPLES, 9, 2)
        yield Case(name, words, Lookups(bool(middle)), x, y, fn.mse_loss, regression_scores, both, max_norm=max_norm)


def clip(net: nn.Module, max_norm: float) -> None:
    """PyTorch's own function does not take sparse gradients."""
    gradients = [weight.grad for weight in net.parameters() if weight.grad is not None]
    norm = sum(gradient.to_dense().square().sum().item() for gradient in gradients) ** 0.5
    for gradient in gradients:
        gradient.mul_(min(1, max_norm / (norm + 1e-6)))


def record(case: Case) -> dict[str, Tensor]:
    net, x = case.net, case.x.float().double()
    y = case.y.float().double() if case.y.is_floating_point() else case.y
    for weight in net.parameters():
        weight.data = torch.randn_like(weight).div(weight[0].numel() ** 0.5).float().double()
    tensors = {f"start/{name}": weight.clone() for name, weight in net.state_dict().items()}
    optimizers = case.optimizers(net)
    schedule = case.schedule(optimizers[0]) if case.schedule else None
    for batch in torch.arange(SAMPLES).split(BATCH) * EPOCHS:
        net.zero_grad()
        case.loss(net(x[batch]), y[batch]).backward()
        if case.max_norm:
            clip(net, case.max_norm)
        for optimizer in optimizers:
            optimizer.step()
        if schedule:
            schedule.step()
    with torch.no_grad():
        scores = case.scores(net(x), y) | {"loss": case.loss(net(x), y).item()}
    tensors |= {f"end/{name}": weight for name, weight in net.state_dict().items()}
    tensors |= {f"metric/{name}": torch.tensor([value]) for name, value in scores.items()}
    return {f"{case.name}/{name}": t.float().contiguous() for name, t in (tensors | {"x": x, "y": y}).items()}


def main() -> None:
    torch.set_default_dtype(torch.float64)
    settings = f"[Model] batch_size={BATCH} epochs={EPOCHS} [Optimizer] type=sgd learning_rate=0.25"
    lines = []
    tensors: dict[str, Tensor] = {}
    for family in classifiers, sigmoids, regressions, schedules, embeddings:
        torch.manual_seed(0)
        for case in family():
            lines.append(f"{case.name} {settings} {' '.join(case.words.split())}\n")
            tensors |= record(case)
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "models.txt").write_text("".join(lines))
    save_file(tensors, FOLDER / "tensors.safetensors")


if __name__ == "__main__":
    main()

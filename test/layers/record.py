"""Records a few steps of PyTorch, in double, on each of cases.py, for recorded_test.cpp to replay.

Run it with an interpreter that has torch and safetensors. Each float input has a trained offset added, so that its
gradient is recorded too.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import torch
from cases import FAMILIES, Case, Data
from safetensors.torch import save_file
from torch import Tensor, nn

FOLDER = Path(__file__).resolve().parent / "recorded"
BATCHES = 3, 3, 2


def weights_of(modules: dict[str, nn.Module], offsets: dict[str, Tensor]) -> dict[str, Tensor]:
    tensors = {f"{layer}.{name}": x for layer, m in modules.items() for name, x in m.state_dict().items()}
    tensors |= {f"{name}_offset.weight": x for name, x in offsets.items()}
    return {name: x.detach().clone() for name, x in tensors.items() if x.is_floating_point()}


def in_our_names(weights: dict[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
    for name, x in weights.items():
        if "in_proj_" in name:
            yield from ((name.replace("in_proj_", f"{q}_proj."), y) for q, y in zip("qkv", x.chunk(3), strict=True))
        else:
            yield name.replace("proj_weight", "proj.weight"), x


def record(case: Case) -> tuple[str, dict[str, Tensor]]:
    torch.manual_seed(0)
    words, inputs, offsets = "", {}, {}
    for name, given in zip("abcd", case.inputs, strict=False):
        data = given if isinstance(given, Data) else Data(given, torch.randn)
        inputs[name], shape = data.make((sum(BATCHES), *data.shape)).float().double(), ":".join(map(str, data.shape))
        if data is given:
            words += f"[{name}] type=input input_shape={shape} "
            continue
        offsets[name] = torch.zeros(1, *data.shape, requires_grad=True)
        words += f"[{name}_data] type=input input_shape={shape} [{name}_offset] type=weight dim={shape} "
        words += f"[{name}] type=add input_layers={name}_data,{name}_offset "
    modules = nn.ModuleList(case.modules.values())
    for weight in modules.parameters():
        weight.data = torch.randn_like(weight).div(weight[0].numel() ** 0.5 * 1.5).float().double()

    def run(batch: Tensor) -> Tensor:
        return torch.as_tensor(case.forward(*modules, *(x[batch] + offsets.get(n, 0) for n, x in inputs.items())))

    tensors = {f"start/{name}": x for name, x in weights_of(case.modules, offsets).items()}
    everything = torch.arange(sum(BATCHES))
    modules.eval()
    labels, losses = torch.rand(run(everything).shape).float().double(), []
    modules.train()
    optimizer = torch.optim.SGD([*modules.parameters(), *offsets.values(), torch.zeros(1)], lr=0.125)
    for batch in everything.split(list(BATCHES)):
        optimizer.zero_grad()
        losses.append(case.loss(run(batch), labels[batch]))
        if losses[-1].requires_grad:
            losses[-1].backward()
        optimizer.step()
    modules.eval()
    tensors |= {f"end/{name}": x for name, x in in_our_names(weights_of(case.modules, offsets))}
    tensors |= {f"input/{name}_data" if name in offsets else f"input/{name}": x for name, x in inputs.items()}
    tensors |= {"labels": labels, "losses": torch.stack(losses), "outputs": case.predict(run(everything))}
    settings = f"[Model] batch_size={BATCHES[0]} loss=mse [Optimizer] type=sgd learning_rate=0.125"
    return f"{case.name} {settings} {words}{case.words}\n", {f"{case.name}/{n}": x for n, x in tensors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grow", type=int, default=0, help="enlarges every size, for a check that is not committed")
    grow = parser.parse_args().grow
    torch.set_default_dtype(torch.float64)
    results = [record(case) for family in FAMILIES for case in family(grow)]
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "models.txt").write_text("".join(line for line, _ in results))
    tensors = {name: x.detach().float().contiguous() for _, each in results for name, x in each.items()}
    save_file(tensors, FOLDER / "tensors.safetensors")


if __name__ == "__main__":
    main()

"""Records how PEFT trains LoRA adapters on a small transformer, for lora_targets_test.cpp to replay.

Run it with an interpreter that has torch, peft and safetensors. In peft_run/ it writes the base, PEFT's folders
`start` and `trained`, the merged weights, and run.safetensors: the batches, the losses, and predictions for longer
sequences.
"""

from pathlib import Path

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

FOLDER = Path(__file__).resolve().parent / "peft_run"
WIDTH, HEADS, HIDDEN, OUTPUTS = 8, 2, 12, 3
STEPS, BATCH, LENGTH, LONGER = 6, 4, 5, 9


class Attention(nn.Module):
    """Unlike nn.MultiheadAttention, it calls each projection as a module, so PEFT can adapt them one by one."""

    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (p(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for p in (self.q_proj, self.k_proj, self.v_proj))
        return self.out_proj(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = Attention()
        self.norm = nn.LayerNorm(WIDTH, eps=1e-3)
        self.up = nn.Linear(WIDTH, HIDDEN)
        self.down = nn.Linear(HIDDEN, WIDTH)
        self.second = Attention()
        self.head = nn.Linear(WIDTH, OUTPUTS)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x + self.first(x))
        x = x + self.down(self.up(x).relu())
        return self.head(self.second(x))


def save_adapter(model: PeftModel, name: str) -> None:
    model.save_pretrained(str(FOLDER / name))
    (FOLDER / name / "README.md").unlink()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    FOLDER.mkdir(exist_ok=True)
    base = Transformer()
    for weight in base.parameters():
        nn.init.uniform_(weight, -0.6, 0.6)
    save_file(base.state_dict(), FOLDER / "base.safetensors")

    config = LoraConfig(r=2, lora_alpha=6, target_modules=["q_proj", "v_proj", "up"], modules_to_save=["head"])
    model = get_peft_model(base, config)
    save_adapter(model, "start")

    inputs, labels = torch.randn(STEPS, BATCH, LENGTH, WIDTH), torch.randn(STEPS, BATCH, LENGTH, OUTPUTS)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=0.02, weight_decay=0.1)
    losses = []
    for x, y in zip(inputs, labels, strict=True):
        optimizer.zero_grad()
        loss = functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    save_adapter(model, "trained")

    longer = torch.randn(BATCH, LONGER, WIDTH)
    run = {"inputs": inputs, "labels": labels, "losses": torch.stack(losses), "longer": longer}
    save_file({**run, "predictions": model(longer).detach()}, FOLDER / "run.safetensors")
    save_file(model.merge_and_unload().state_dict(), FOLDER / "merged.safetensors")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""The PyTorch side of language_model.py: one run of PEFT in a process of its own, which prints a JSON object."""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModelForCausalLM

TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj"]
RANK, ALPHA, LEARNING_RATE, WEIGHT_DECAY = 8, 16, 2e-4, 0.01


def loss_of(model: nn.Module, ids: Tensor, labels: Tensor, autocast: bool = False) -> Tensor:
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        logits = model(input_ids=ids, use_cache=False).logits
    return functional.cross_entropy(logits.float().flatten(0, 1), labels.flatten())


def train(model: nn.Module, ids: Tensor, labels: Tensor, steps: int, autocast: bool) -> dict[str, object]:
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    losses, seconds = [], []
    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = loss_of(model, ids, labels, autocast)
        torch.autograd.backward(loss)
        optimizer.step()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    return {"losses": losses, "step_ms": 1000 * statistics.median(seconds[1:] or seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("ids", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--setting", choices=["fp32", "bf16", "autocast"], default="fp32")
    parser.add_argument("--steps", type=int, default=0)
    parser.add_argument("--save-start", type=Path, help="save the initial adapter in this folder")
    parser.add_argument("--evaluate", type=Path, help="give the loss of this adapter, and do not train")
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    ids, labels = (torch.from_numpy(np.load(path)).long() for path in (args.ids, args.labels))
    dtype = torch.bfloat16 if args.setting == "bf16" else torch.float32
    base = AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype)
    if args.evaluate:
        with torch.no_grad():
            print(json.dumps({"loss": loss_of(PeftModel.from_pretrained(base, args.evaluate), ids, labels).item()}))
        return
    model = get_peft_model(base, LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=TARGETS))
    if args.save_start:
        model.save_pretrained(str(args.save_start))
    print(json.dumps(train(model, ids, labels, args.steps, args.setting == "autocast")))


if __name__ == "__main__":
    main()

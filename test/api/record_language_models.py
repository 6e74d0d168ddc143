"""Records tiny random language models from transformers and PEFT, for language_models_test.cpp to replay.

Run it with an interpreter that has torch, transformers, peft and safetensors. Each folder of language_models/ gets the
model as transformers saves it, PEFT's folders `start` and `trained`, and run.safetensors: a batch, its last logits,
its loss, and the losses of steps on it, with LoRA and with all weights.
"""

import copy
import shutil
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModelForCausalLM

FOLDER = Path(__file__).resolve().parent / "language_models"
STEPS, BATCH, LENGTH = 8, 2, 80
SIZES = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 24}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
# Llama's vocabulary is large enough to be chunked, and its frequencies fall in all three ranges of the scaling.
MODELS: dict[str, dict[str, Any]] = {
    "llama": {
        "vocab_size": 4200,
        "hidden_size": 8,
        "head_dim": 8,
        "tie_word_embeddings": True,
        "rope_parameters": LLAMA3_ROPE,
    },
    "qwen2": {"vocab_size": 40, "hidden_size": 32, "tie_word_embeddings": False},
    "qwen3": {"vocab_size": 40, "hidden_size": 16, "head_dim": 6, "tie_word_embeddings": True, "rms_norm_eps": 0.01},
}


def loss_of(model: nn.Module, ids: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(model(input_ids=ids).logits.flatten(0, 1), labels.flatten())


def train(model: nn.Module, optimizer: torch.optim.Optimizer, ids: Tensor, labels: Tensor) -> Tensor:
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = loss_of(model, ids, labels)
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def save_adapter(model: PeftModel, folder: Path) -> None:
    model.save_pretrained(str(folder))
    (folder / "README.md").unlink()


def record(name: str) -> None:
    folder = FOLDER / name
    shutil.rmtree(folder, ignore_errors=True)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(name, **SIZES, **MODELS[name]))
    for weight in model.parameters():
        nn.init.normal_(weight, mean=1.0 if weight.ndim == 1 else 0.0, std=0.3)
    copy.deepcopy(model).bfloat16().save_pretrained(folder, max_shard_size="16KB" if name == "qwen2" else "1GB")
    (folder / "generation_config.json").unlink()
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.name_or_path = model.config._name_or_path = name

    ids, labels = torch.randint(MODELS[name]["vocab_size"], (2, BATCH, LENGTH))
    labels[0, :7] = labels[1, 50:] = -100
    run = {"ids": ids.float(), "labels": labels.float(), "last_logits": model(input_ids=ids).logits[:, -1].detach()}
    whole = copy.deepcopy(model)
    run["sgd_losses"] = train(whole, torch.optim.SGD(whole.parameters(), lr=0.1), ids, labels)

    adapted = get_peft_model(
        model, LoraConfig(r=2, lora_alpha=4, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"])
    )
    assert isinstance(adapted, PeftModel)
    save_adapter(adapted, folder / "start")
    run["lora_losses"] = train(adapted, torch.optim.AdamW(adapted.parameters(), lr=0.01), ids, labels)
    run["trained_loss"] = loss_of(adapted, ids, labels).detach().reshape(1)
    save_adapter(adapted, folder / "trained")
    save_file({key: value.contiguous() for key, value in run.items()}, folder / "run.safetensors")


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    for model_name in MODELS:
        record(model_name)

"""Records what transformers generates from the models of record_language_models.py, for generation_test.cpp to replay.

Each folder of language_models/ gets generated.safetensors: a prompt, its greedy continuations, and the probabilities of
its next token under top-k and top-p.
"""

from pathlib import Path

import torch
from peft import PeftModel
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

FOLDER = Path(__file__).resolve().parent / "language_models"
PROMPT_TOKENS, NEW_TOKENS, SAMPLED_AFTER = 140, 24, 3


def greedy(model: nn.Module, prompt: Tensor, **options: float) -> Tensor:
    ids: Tensor = model.generate(prompt, do_sample=False, max_new_tokens=NEW_TOKENS, eos_token_id=None, **options)
    return ids[0, PROMPT_TOKENS:].float()


def probabilities(model: nn.Module, prompt: Tensor, **options: float) -> Tensor:
    result = model.generate(
        prompt[:, :SAMPLED_AFTER],
        do_sample=True,
        max_new_tokens=1,
        output_scores=True,
        return_dict_in_generate=True,
        **options,
    )
    return torch.softmax(result.scores[0][0], dim=0)


def record(folder: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt = torch.randint(model.config.vocab_size, (1, PROMPT_TOKENS))
    run = {
        "prompt": prompt[0].float(),
        "greedy": greedy(model, prompt),
        "penalized": greedy(model, prompt, repetition_penalty=1.5),
    }
    if folder.name == "qwen2":
        run["top_k"] = probabilities(model, prompt, temperature=2.0, top_k=6, top_p=0.8)
        run["top_p"] = probabilities(model, prompt, temperature=1.5, top_k=0, top_p=0.7)
        run["all"] = probabilities(model, prompt, temperature=0.8, top_k=0)
    run["adapted"] = greedy(PeftModel.from_pretrained(model, folder / "trained"), prompt, repetition_penalty=1.5)
    save_file({key: value.contiguous() for key, value in run.items()}, folder / "generated.safetensors")


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    for name in ("llama", "qwen2", "qwen3"):
        record(FOLDER / name)

"""Writes the files in gguf_files/ with llama.cpp's `gguf` package, for gguf_test.cpp and block_dtypes_test.cpp.

Usage: record_gguf.py LIBGGML_BASE, with an interpreter that has gguf, torch and transformers. The argument is the path
of llama.cpp's libggml-base.so, whose encoders the package lacks.
"""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import save_file
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

HERE = Path(__file__).resolve().parent
FOLDER, TOKENIZERS = HERE / "gguf_files", HERE.parent / "nntrainer-c/data/tokenizers"
Type = gguf.GGMLQuantizationType


def record_blocks(library: str) -> None:
    """For each dtype: ggml's bytes for some values, and what the package decodes from them."""
    encode = ctypes.CDLL(library).ggml_quantize_chunk
    encode.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_int64] * 3, ctypes.c_void_p]
    random = np.random.default_rng(0)
    rows = [random.normal(size=512), random.standard_t(3, 512) * 0.02, random.uniform(-1, 3, 512)]
    values = np.stack(rows).astype(np.float32)
    arrays = {"values": values}
    for kind in (Type.Q4_1, Type.Q5_0, Type.Q5_1, Type.Q4_K, Type.Q5_K, Type.Q6_K):
        blocks = np.zeros(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
        encode(kind, values.ctypes.data, blocks.ctypes.data, 0, *values.shape, None)
        (FOLDER / f"{kind.name.lower()}.blocks").write_bytes(blocks.tobytes())
        arrays[kind.name.lower()] = gguf.dequantize(blocks, kind)
    save_file(arrays, FOLDER / "blocks.safetensors")


def interleave(weight: NDArray[Any], head_size: int) -> NDArray[Any]:
    """Orders the rows of q_proj or k_proj as llama.cpp's converter does."""
    return weight.reshape(-1, 2, head_size // 2, *weight.shape[1:]).swapaxes(1, 2).reshape(weight.shape)


def add_model(writer: gguf.GGUFWriter, model: PreTrainedModel, kinds: list[gguf.GGMLQuantizationType]) -> None:
    """Gives the matrices those dtypes in turn, and rounds the model's own weights alike."""
    config, head_size = model.config, model.model.layers[0].self_attn.head_dim
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if config.rope_parameters["rope_type"] == "llama3":
        plain = config.rope_parameters["rope_theta"] ** (-torch.arange(0, head_size, 2) / head_size)
        writer.add_tensor("rope_freqs.weight", (plain / ROPE_INIT_FUNCTIONS["llama3"](config, "cpu")[0]).numpy())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[config.model_type.upper()], config.num_hidden_layers)
    matrices = 0
    for name, weight in model.named_parameters():
        kind = kinds[matrices % len(kinds)] if weight.ndim == 2 else Type.F32
        matrices += weight.ndim == 2
        stored = gguf.quantize(weight.detach().numpy().copy(), kind)
        weight.data = torch.from_numpy(gguf.dequantize(stored, kind).copy())
        if config.model_type == "llama" and ("q_proj" in name or "k_proj" in name):
            stored = interleave(stored, head_size)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), stored, raw_dtype=kind)


def add_tokenizer(writer: gguf.GGUFWriter, name: str, pre_tokenizer: str) -> list[str]:
    file = json.loads((TOKENIZERS / f"{name}.json").read_text())
    vocabulary, merges = file["model"]["vocab"], file["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get) + [token["content"] for token in file["added_tokens"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([*tokens, "[PAD]"])
    types = [gguf.TokenType.NORMAL] * len(vocabulary) + [gguf.TokenType.CONTROL] * len(file["added_tokens"])
    writer.add_token_types([*types, gguf.TokenType.UNUSED])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(len(vocabulary))
    writer.add_eos_token_id(len(tokens) - 1)
    return tokens


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_llama(**settings: int) -> PreTrainedModel:
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", num_hidden_layers=1, **settings))
    for weight in model.parameters():
        torch.nn.init.normal_(weight, mean=1.0 if weight.ndim == 1 else 0.0, std=0.3)
    return model


def record_quantized() -> None:
    """A Llama with biases, a tokenizer and a mix of dtypes, and transformers' logits for its decoded weights."""
    writer = gguf.GGUFWriter(FOLDER / "quantized.gguf", "llama")
    tokens = len(add_tokenizer(writer, "digits", "smollm")) + 1
    writer.add_chat_template("{{ '<|im_start|>' + role + '\\n' + content + '<|im_end|>\\n' }}")
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "attention_bias": True, "mlp_bias": True}
    model = random_llama(vocab_size=tokens, hidden_size=32, intermediate_size=32, **heads)
    add_model(writer, model, [Type.Q8_0, Type.Q4_0, Type.Q5_0, Type.Q5_1, Type.Q4_1, Type.F16])
    finish(writer)
    ids = torch.randint(tokens, (2, 80))
    logits = model(input_ids=ids).logits[:, -1].detach()
    save_file({"ids": ids.float().numpy(), "last_logits": logits.numpy().copy()}, FOLDER / "quantized.safetensors")


def record_smallest() -> None:
    """The fuzzer's seed."""
    writer = gguf.GGUFWriter(FOLDER / "smallest.gguf", "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(["a", "b", "ab", "<s>"])
    writer.add_token_types([gguf.TokenType.NORMAL] * 3 + [gguf.TokenType.CONTROL])
    writer.add_token_merges(["a b"])
    writer.add_eos_token_id(3)
    writer.add_tensor("rope_freqs.weight", np.ones(1, np.float32))
    sizes = {"hidden_size": 32, "intermediate_size": 2, "num_attention_heads": 1, "head_dim": 2}
    model = random_llama(vocab_size=4, tie_word_embeddings=True, **sizes)
    add_model(writer, model, [Type.Q8_0, Type.Q4_0, Type.Q5_0, Type.Q5_1, Type.F16, Type.Q4_1, Type.BF16, Type.F32])
    finish(writer)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    FOLDER.mkdir(exist_ok=True)
    record_blocks(sys.argv[1])
    for name in ("llama", "qwen2", "qwen3"):
        writer = gguf.GGUFWriter(FOLDER / f"{name}.gguf", name, split_max_tensors=16 if name == "qwen2" else 0)
        model = AutoModelForCausalLM.from_pretrained(HERE / "language_models" / name, dtype=torch.float32)
        add_model(writer, model, [Type.BF16])
        finish(writer)
    for name, pre_tokenizer in (("llama3", "llama-bpe"), ("qwen", "qwen2")):
        writer = gguf.GGUFWriter(FOLDER / f"{name}_tokenizer.gguf", "llama")
        add_tokenizer(writer, name, pre_tokenizer)
        finish(writer)
    record_quantized()
    record_smallest()


if __name__ == "__main__":
    main()

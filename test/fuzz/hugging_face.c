/* A Hugging Face folder's config.json, generation_config.json and index of shards, beside the weights of a tiny model.
 */
#include <stdio.h>
#include <string.h>

#include "nntc/generate.h"
#include "test/fuzz/harness.h"

void fuzz_make_seeds(void) {
  static char files[] =
      "{\"model_type\": \"llama\", \"architectures\": [\"LlamaForCausalLM\"], \"vocab_size\": 2, \"hidden_size\": 2, "
      "\"intermediate_size\": 2, \"num_hidden_layers\": 1, \"num_attention_heads\": 1, \"num_key_value_heads\": 1, "
      "\"head_dim\": 2, \"rms_norm_eps\": 1e-5, \"tie_word_embeddings\": true, \"hidden_act\": \"silu\", "
      "\"layer_types\": [\"full_attention\"], \"rope_theta\": 100, \"rope_scaling\": {\"rope_type\": \"llama3\", "
      "\"factor\": 8, \"low_freq_factor\": 1, \"high_freq_factor\": 4, \"original_max_position_embeddings\": 16}}\n"
      "{\"do_sample\": true, \"temperature\": 0.5, \"top_k\": 1, \"top_p\": 0.9, \"repetition_penalty\": 1.1, "
      "\"max_new_tokens\": 3, \"eos_token_id\": [1]}\n"
      "{\"weight_map\": {\"model.norm.weight\": \"shard.safetensors\"}}";
  fuzz_add_seed("", 0, (fuzz_bytes){(unsigned char *)files, strlen(files)});
}

/* Each weight is zeros, of 2 by 2 or for a normalization of 2. */
static void write_shard(void) {
  static const char *const layers[] = {"embed_tokens",
                                       "norm",
                                       "layers.0.input_layernorm",
                                       "layers.0.self_attn.q_proj",
                                       "layers.0.self_attn.k_proj",
                                       "layers.0.self_attn.v_proj",
                                       "layers.0.self_attn.o_proj",
                                       "layers.0.post_attention_layernorm",
                                       "layers.0.mlp.gate_proj",
                                       "layers.0.mlp.up_proj",
                                       "layers.0.mlp.down_proj"};
  char file[2048] = {0};
  size_t used = sizeof(uint64_t), offset = 0;
  for (size_t i = 0; i < NNTC_COUNT(layers); i++) {
    const bool is_vector = strstr(layers[i], "norm") != NULL;
    const size_t end = offset + (is_vector ? 2 : 4) * sizeof(float);
    used += (size_t)snprintf(file + used, sizeof file - used,
                             "%c\"model.%s.weight\":{\"dtype\":\"F32\",\"shape\":[%s],\"data_offsets\":[%zu,%zu]}",
                             i ? ',' : '{', layers[i], is_vector ? "2" : "2,2", offset, end);
    offset = end;
  }
  file[used++] = '}';
  const uint64_t length = used - sizeof(uint64_t);
  memcpy(file, &length, sizeof length);
  fuzz_write("shard.safetensors", (fuzz_bytes){(unsigned char *)file, used + offset});
}

static void generate(nntc_model *model) {
  enum { MAX_TOKENS = 4 };
  nntc_generation_options options = {.struct_size = sizeof options};
  if (!SUCCEEDS(nntc_model_generation_defaults(model, &options))) return;
  if (options.max_tokens > MAX_TOKENS) options.max_tokens = MAX_TOKENS;
  (void)SUCCEEDS(nntc_model_generate(model, (nntc_tokens){(const int32_t[]){0, 1}, 2}, &options, NULL, NULL, NULL));
}

void fuzz(fuzz_bytes input) {
  fuzz_write("config.json", fuzz_take(&input, '\n'));
  fuzz_write("generation_config.json", fuzz_take(&input, '\n'));
  fuzz_write("model.safetensors.index.json", input);
  write_shard();
  const nntc_file folder = nntc_file_at(".");
  nntc_model *model;
  CHECK(SUCCEEDS(nntc_model_create(fuzz_context(), &model)));
  if (SUCCEEDS(nntc_model_read(model, &folder)) && SUCCEEDS(nntc_model_compile(model, NNTC_INFERENCE))) {
    fuzz_predict(model);
    generate(model);
  }
  nntc_model_destroy(model);
}

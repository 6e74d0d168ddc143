/* A bundle's sections and graph, beside the weights of one small layer. It has no checksum, so changes get through. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/properties.h"
#include "test/fuzz/harness.h"

void fuzz_make_seeds(void) {
  static const char *const seeds[] = {
      "{\"Model\":{\"loss\":\"mse\",\"lora_targets\":\"fc\"},\"Optimizer\":{\"type\":\"sgd\"},"
      "\"train_set\":{\"type\":\"application\"},\"fc\":{\"type\":\"fully_connected\",\"input_shape\":\"2\",\"unit\":"
      "\"2\"}}\n",
      /* y = MatMul(x, fc.weight), whose matrix is left out. */
      "{\"Model\":{\"loss\":\"mse\"},\"net\":{\"backbone\":\"nntc.file.graph0.onnx\"}}\n"
      "\010\010\072\131\012\031\012\001x\012\011fc.weight\022\001y\042\006MatMul\052\042\010"
      "\002\010\002\020\001\102\011fc.weightj\015\012\010location\022\001wp\001\132"
      "\023\012\001x\022\016\012\014\010\001\022\010\012\002\010\001\012\002\010\002b\003\012\001y\102\002\020\024",
      "{\"Model\":{},\"net\":{\"backbone\":\"nntc.file.graph0.decoder.json\"}}\n"
      "{\"rope.divisors\":[1],\"tensors\":{\"model.embed_tokens.weight\":\"fp16\"},\"vocab_size\":2,\"hidden_size\":2,"
      "\"intermediate_size\":2,\"num_hidden_layers\":1,\"num_attention_heads\":1,\"num_key_value_heads\":1,\"head_"
      "dim\":2,"
      "\"max_position_embeddings\":8,\"rms_norm_eps\":1e-5,\"rope.theta\":100,\"rope.factor\":0,\"rope.low_freq_"
      "factor\":0,"
      "\"rope.high_freq_factor\":0,\"rope.original_max_position_embeddings\":0,\"qkv_bias\":false,\"output_bias\":"
      "false,"
      "\"mlp_bias\":false,\"qk_norm\":false,\"tie_word_embeddings\":true}"};
  for (size_t i = 0; i < NNTC_COUNT(seeds); i++) {
    fuzz_add_seed("", 0, (fuzz_bytes){(unsigned char *)seeds[i], strlen(seeds[i])});
  }
}

static json_t *describe(const char *dtype, json_t *shape, size_t begin, size_t end) {
  return json_pack("{s:s, s:o, s:[I, I]}", "dtype", dtype, "shape", shape, "data_offsets", (json_int_t)begin,
                   (json_int_t)end);
}

/* Gives no bytes for sections that are not UTF-8. The caller frees them. */
static fuzz_bytes make_bundle(const char *sections, fuzz_bytes graph) {
  static const float weights[] = {1, 2, 3, 4};
  const char *name = strstr(sections, ".json") ? "nntc.file.graph0.decoder.json" : "nntc.file.graph0.onnx";
  json_t *header =
      json_pack("{s:o, s:o, s:{s:s}}", "fc.weight", describe("F32", json_pack("[i, i]", 2, 2), 0, sizeof weights), name,
                describe("U8", json_pack("[I]", (json_int_t)graph.count), sizeof weights, sizeof weights + graph.count),
                "__metadata__", "nntc.model", sections);
  if (!header) return (fuzz_bytes){0};
  const uint64_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
  const size_t start = sizeof length + (size_t)length, total = start + sizeof weights + graph.count;
  unsigned char *bytes = malloc(total);
  CHECK(bytes);
  memcpy(bytes, &length, sizeof length);
  json_dumpb(header, (char *)bytes + sizeof length, (size_t)length, JSON_COMPACT);
  memcpy(bytes + start, weights, sizeof weights);
  if (graph.count) memcpy(bytes + start + sizeof weights, graph.at, graph.count);
  json_decref(header);
  return (fuzz_bytes){bytes, total};
}

static void check_names_no_file(nntc_model *model) {
  const nntc_section_info *section;
  const nntc_key_info *entry;
  for (size_t i = 0; (section = nntc_model_section(model, i)); i++) {
    for (size_t k = 0; (entry = nntc_model_key(model, section->name, k)); k++) CHECK(!nntc_key_is_path(entry->key));
  }
}

static bool discard(void *user_data, int64_t offset, const void *bytes, size_t count) { return true; }

static void use(nntc_model *model, nntc_mode mode) {
  const nntc_destination nowhere = nntc_to_callback(discard, NULL);
  check_names_no_file(model);
  if (!SUCCEEDS(nntc_model_compile(model, mode)) || !nntc_model_plan(model) || !fuzz_is_small(model)) return;
  if (mode == NNTC_TRAINING) fuzz_train(model, 1);
  fuzz_predict(model);
  (void)SUCCEEDS(nntc_model_save_weights_to(model, &nowhere, NULL, NNTC_SAVE_MODEL));
}

void fuzz(fuzz_bytes input) {
  const nntc_mode mode = input.count % 2 ? NNTC_TRAINING : NNTC_INFERENCE;
  const fuzz_bytes sections = fuzz_take(&input, '\n');
  fuzz_confine(sections);
  const fuzz_bytes bundle = make_bundle((const char *)sections.at, input);
  if (!bundle.at) return;
  const nntc_file file = nntc_file_in_buffer(bundle.at, bundle.count);
  nntc_model *model;
  CHECK(SUCCEEDS(nntc_model_create(fuzz_context(), &model)));
  const bool is_read = SUCCEEDS(nntc_model_read(model, &file));
  free(bundle.at);
  if (is_read) use(model, mode);
  nntc_model_destroy(model);
}

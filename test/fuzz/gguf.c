/* A GGUF file, as a model and as a tokenizer. */
#include "nntrainer-c/formats/gguf.h"
#include "nntrainer-c/data/text/tokenizer_gguf.h"
#include "test/fuzz/harness.h"

static void use_tokenizer(const nntc_file *file) {
  nntc_region region = {.context = fuzz_context()};
  nntc_tokenizer tokenizer = {.region = region};
  nntc_token_ids ids = {0};
  if (SUCCEEDS(nntc_read_tokenizer_gguf(&tokenizer, file)) &&
      SUCCEEDS(nntc_tokenize(&tokenizer, nntc_string_of("abab <s> 12 Caf\xc3\xa9"), NULL, &region, &ids))) {
    for (size_t i = 0; i < ids.count; i++) CHECK(nntc_vocabulary_token(&tokenizer.vocabulary, ids.items[i]).length);
  }
  nntc_tokenizer_release(&tokenizer);
  nntc_region_release(&region);
}

void fuzz(fuzz_bytes input) {
  fuzz_write("model.gguf", input);
  const nntc_file file = input.count % 2 ? nntc_file_in_buffer(input.at, input.count) : nntc_file_at("model.gguf");
  use_tokenizer(&file);
  nntc_model *model;
  if (!nntc_is_gguf(&file) && file.kind == NNTC_IN_BUFFER) return; /* It would be read as another format. */
  CHECK(SUCCEEDS(nntc_model_create(fuzz_context(), &model)));
  if (SUCCEEDS(nntc_model_read(model, &file)) && SUCCEEDS(nntc_model_compile(model, NNTC_INFERENCE)) &&
      fuzz_is_small(model)) {
    fuzz_predict(model);
  }
  nntc_model_destroy(model);
}

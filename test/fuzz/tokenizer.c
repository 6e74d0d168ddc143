/* A row of a text dataset, a chat template in Jinja, and a tokenizer.json, with line feeds between them. */
#include "nntrainer-c/data/text/rows.h"
#include "nntrainer-c/data/text/tokenizer_json.h"
#include "test/fuzz/harness.h"

void fuzz(fuzz_bytes input) {
  const fuzz_bytes line = fuzz_take(&input, '\n');
  fuzz_write("chat_template.jinja", fuzz_take(&input, '\n'));
  fuzz_write("tokenizer.json", input);
  nntc_region region = {.context = fuzz_context()};
  const nntc_file file = nntc_file_at("tokenizer.json");
  nntc_tokenizer tokenizer = {.region = region, .path = file.name};
  nntc_row_reader reader = {&tokenizer};
  nntc_text_row row;
  if (SUCCEEDS(nntc_read_tokenizer_json(&tokenizer, &file)) &&
      SUCCEEDS(nntc_read_text_row(&reader, (nntc_string){(const char *)line.at, line.count}, &region, &row))) {
    for (size_t i = 0; i < row.ids.count; i++) {
      row.ids.items[i] = nntc_token_id(row.ids.items[i]);
      CHECK(nntc_vocabulary_token(&tokenizer.vocabulary, row.ids.items[i]).length);
    }
    nntc_string_buffer text = {0};
    CHECK(SUCCEEDS(nntc_detokenize(&tokenizer, row.ids.items, row.ids.count, &region, &text)));
  }
  nntc_tokenizer_release(&tokenizer);
  nntc_region_release(&region);
}

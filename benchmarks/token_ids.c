/* token_ids TOKENIZER.json: reads one JSON string a line, and prints a line of JSON for each: its token ids, and the
 * text that those decode to. token_ids.py compares them with Hugging Face's. */
#include <stdio.h>

#include "nntrainer-c/data/text/rows.h"
#include "nntrainer-c/data/text/tokenizer_json.h"
#include "nntrainer-c/formats/json.h"

static nntc_status print_tokens(nntc_tokenizer *tokenizer, nntc_string text, nntc_region *region) {
  nntc_token_ids ids = {0};
  nntc_string_buffer decoded = {0};
  NNTC_TRY(nntc_append_ids(&ids, region, &tokenizer->prefix));
  NNTC_TRY(nntc_tokenize(tokenizer, text, NULL, region, &ids));
  NNTC_TRY(nntc_append_ids(&ids, region, &tokenizer->suffix));
  NNTC_TRY(nntc_detokenize(tokenizer, ids.items, ids.count, region, &decoded));
  printf("{\"ids\": [");
  for (size_t i = 0; i < ids.count; i++) printf("%s%d", i ? ", " : "", (int)ids.items[i]);
  printf("], \"hex\": \"");
  for (size_t i = 0; i < decoded.count; i++) printf("%02x", (unsigned char)decoded.items[i]);
  printf("\"}\n");
  return NNTC_OK;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    (void)fprintf(stderr, "usage: token_ids TOKENIZER.json\n");
    return 2;
  }
  nntc_region region = {.context = nntc_context_or_default(NULL)};
  nntc_tokenizer tokenizer = {.region = region};
  const nntc_file json = nntc_file_at(argv[1]);
  nntc_status status = nntc_read_tokenizer_json(&tokenizer, &json);
  while (status == NNTC_OK) {
    json_t *line = json_loadf(stdin, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);
    if (!line) break;
    status = print_tokens(&tokenizer, (nntc_string){json_string_value(line), json_string_length(line)}, &region);
    json_decref(line);
    nntc_region_release(&region);
  }
  if (status != NNTC_OK) (void)fprintf(stderr, "%s\n", nntc_error_message());
  nntc_tokenizer_release(&tokenizer);
  return status != NNTC_OK;
}

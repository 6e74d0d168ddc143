/* Reads JSON Lines, or running text, for a language model or a text classifier. The file is tokenized once, into
 * temporary files, and the tokenizer is then released. */
#include <inttypes.h>

#include "base/text.h"
#include "base/unicode.h"
#include "graph/tokens.h"
#include "nntrainer-c/data/folder.h"
#include "nntrainer-c/data/tables/spool.h"
#include "nntrainer-c/data/text/byte_reader.h"
#include "nntrainer-c/data/text/rows.h"
#include "nntrainer-c/data/text/tokenizer_files.h"
#include "nntrainer-c/formats/io.h"

/* Each length needs a program of its own, so lengths are rounded up. */
enum { LENGTH_MULTIPLE = 16 };
enum { CHUNK_BYTES = 1 << 16, MAX_LINE_BYTES = 1 << 22 };

typedef struct {
  int64_t offset, length;
  int64_t seen_index; /* That of its class. */
} sample_record;

typedef struct {
  nntc_spool records, tokens;
  nntc_classes classes;
  size_t ids_port;
  bool predicts_tokens;
  bool ignores_padding; /* Attention is causal or masked, so a batch may be as short as its samples. */
  int64_t max_length, longest;
  int32_t *sample; /* The tokens of the one that was read last. */
} text_set;

/* What only opening needs. */
typedef struct {
  nntc_dataset *dataset;
  nntc_tokenizer tokenizer;
  nntc_row_reader rows;
  nntc_region work, row_work;
  nntc_byte_reader file;
} importer;

static bool is_attention_mask(const nntc_port *port) { return nntc_same_name(port->info.layer, "attention_mask"); }

static nntc_status check_ports(text_set *set, const nntc_data_source *source) {
  const nntc_ports inputs = source->input_ports;
  size_t id_ports = 0;
  bool has_mask = false;
  for (size_t i = 0; i < inputs.count; i++) {
    has_mask |= is_attention_mask(&inputs.items[i]);
    if (is_attention_mask(&inputs.items[i]) || nntc_same_name(inputs.items[i].info.layer, "token_type_ids")) continue;
    set->ids_port = i;
    id_ports++;
  }
  if (id_ports != 1 || source->label_ports.count > 1) {
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "text needs a model with one label, and one input besides attention_mask and "
                     "token_type_ids");
  }
  set->max_length = inputs.items[set->ids_port].info.elements;
  bool has_free_length = true;
  for (const nntc_port *port = inputs.items; port < inputs.items + inputs.count; port++) {
    has_free_length &= port->length_axes != 0;
    if (nntc_shape_squeeze(&port->info.shape).rank <= 1 && port->info.elements == set->max_length) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "layer '%s' takes %s, but text gives one value for each token", port->info.layer,
                     nntc_shape_format(&port->info.shape).text);
  }
  set->predicts_tokens = nntc_labels_are_tokens(inputs, source->label_ports);
  set->ignores_padding = has_free_length && (set->predicts_tokens || has_mask);
  return set->predicts_tokens ? NNTC_OK : nntc_require_one_class(source, "a text");
}

static int64_t embedding_rows(const nntc_dataset *dataset) {
  const text_set *set = dataset->state;
  return dataset->source.input_ports.items[set->ids_port].indices;
}

static nntc_status check_ids(const nntc_dataset *dataset, const int32_t *ids, size_t count) {
  const int64_t rows = embedding_rows(dataset);
  for (size_t i = 0; rows && i < count; i++) {
    if (nntc_token_id(ids[i]) < rows) continue;
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "the tokenizer does not fit the model: it gives the id %" PRId32 ", but the model has %" PRId64
                     " tokens",
                     nntc_token_id(ids[i]), rows);
  }
  return NNTC_OK;
}

static nntc_status add_sample(nntc_dataset *dataset, const int32_t *ids, size_t count, int64_t seen_index) {
  text_set *set = dataset->state;
  const sample_record record = {set->tokens.bytes, (int64_t)count, seen_index};
  NNTC_TRY(nntc_spool_append(&set->tokens, ids, count * sizeof *ids));
  NNTC_TRY(nntc_spool_append(&set->records, &record, sizeof record));
  set->longest = nntc_max(set->longest, record.length);
  dataset->samples++;
  return NNTC_OK;
}

/* Nothing comes before the first token, so it is never predicted. */
static bool has_target(const nntc_token_ids *ids) {
  for (size_t i = 1; i < ids->count; i++) {
    if (ids->items[i] >= 0) return true;
  }
  return false;
}

static nntc_status add_row(importer *im, nntc_string line) {
  text_set *set = im->dataset->state;
  nntc_text_row row;
  if (line.length > MAX_LINE_BYTES) return NNTC_FAIL(NNTC_BAD_DATA, "a line has at most %d bytes", MAX_LINE_BYTES);
  NNTC_TRY(nntc_read_text_row(&im->rows, line, &im->row_work, &row));
  NNTC_TRY(check_ids(im->dataset, row.ids.items, row.ids.count));
  if ((int64_t)row.ids.count > set->max_length) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it has %zu tokens, but max_length is %" PRId64 "; raise that, or shorten the text",
                     row.ids.count, set->max_length);
  }
  if (!row.ids.count) return NNTC_FAIL(NNTC_BAD_DATA, "it has no tokens");
  if (set->predicts_tokens && !has_target(&row.ids)) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "it has no token to learn: a text needs two tokens, and a chat a message from the assistant");
  }
  int64_t seen_index = 0;
  if (row.label) NNTC_TRY(nntc_classes_add(&set->classes, im->dataset, row.label, &seen_index));
  return add_sample(im->dataset, row.ids.items, row.ids.count, seen_index);
}

static nntc_status import_rows(importer *im) {
  nntc_string_buffer line = {0};
  for (int64_t number = 1; nntc_peek_byte(&im->file) != NNTC_END_OF_FILE; number++) {
    bool is_blank = true;
    line.count = 0;
    for (int byte; line.count <= MAX_LINE_BYTES && (byte = nntc_take_byte(&im->file)) >= 0 && byte != '\n';) {
      is_blank &= nntc_is_space((char)byte);
      NNTC_TRY(nntc_buffer_append(&line, &im->work, (nntc_string){&(char){(char)byte}, 1}));
    }
    NNTC_TRY(im->file.status);
    if (!is_blank) NNTC_TRY_IN(add_row(im, nntc_buffer_string(&line)), "line %" PRId64, number);
    nntc_region_release(&im->row_work);
  }
  return im->file.status;
}

static bool is_letter(char c) { return nntc_lower(c) >= 'a' && nntc_lower(c) <= 'z'; }

/* Returns where to cut a chunk so that no token changes: at a space between words, or after a line feed between two
 * lines of text. A chunk with neither is cut between characters. */
static size_t find_cut(const char *text, size_t length) {
  for (size_t at = length - 2; at > 1; at--) {
    if (text[at] == ' ' && is_letter(text[at - 1]) && is_letter(text[at + 1])) return at;
  }
  for (size_t at = length - 2; at > 1; at--) {
    if (text[at - 1] == '\n' && !nntc_is_space(text[at - 2]) && !nntc_is_space(text[at])) return at;
  }
  size_t at = length - 1;
  while (at > length - 4 && (text[at] & 0xc0) == 0x80) at--;
  return at;
}

static int64_t count_line_feeds(nntc_string text) {
  int64_t count = 0;
  for (size_t i = 0; i < text.length; i++) count += text.at[i] == '\n';
  return count;
}

/* Turns CR LF and CR into LF, as Python does when it reads text, and returns the new length. */
static size_t translate_line_ends(char *text, size_t length, bool *follows_return) {
  size_t count = 0;
  for (size_t i = 0; i < length; i++) {
    const bool is_second_half = text[i] == '\n' && *follows_return;
    *follows_return = text[i] == '\r';
    if (*follows_return) text[i] = '\n';
    if (!is_second_half) text[count++] = text[i];
  }
  return count;
}

/* Running text is cut into samples of max_length tokens. A single token that is left over has nothing to predict. */
static nntc_status import_running_text(importer *im) {
  const text_set *set = im->dataset->state;
  const size_t length = (size_t)set->max_length;
  char *chunk = nntc_region_allocate_uncleared(&im->work, CHUNK_BYTES, 1);
  if (!chunk) return NNTC_NO_MEMORY;
  if (im->rows.takes_class) return NNTC_FAIL(NNTC_BAD_DATA, "a .txt file has no labels; use JSON Lines");
  nntc_token_ids ids = {0};
  bool follows_return = false;
  NNTC_TRY(nntc_append_ids(&ids, &im->work, &im->tokenizer.prefix));
  for (int64_t at = im->file.at, line = 1; at < im->file.extent.bytes;) {
    nntc_string text = {chunk, (size_t)nntc_min(im->file.extent.bytes - at, CHUNK_BYTES)};
    NNTC_TRY(nntc_extent_read(&im->file.extent, at, chunk, text.length));
    if (im->file.extent.bytes - at > CHUNK_BYTES) text.length = find_cut(chunk, CHUNK_BYTES);
    const size_t valid = nntc_valid_utf8_bytes(text);
    line += count_line_feeds(nntc_substring(text, 0, valid));
    if (valid < text.length) return NNTC_FAIL(NNTC_BAD_DATA, "line %" PRId64 ": " NNTC_NOT_UTF8, line);
    at += (int64_t)text.length;
    text.length = translate_line_ends(chunk, text.length, &follows_return);
    NNTC_TRY(nntc_tokenize(&im->tokenizer, text, NULL, &im->work, &ids));
    if (at == im->file.extent.bytes) NNTC_TRY(nntc_append_ids(&ids, &im->work, &im->tokenizer.suffix));
    NNTC_TRY(check_ids(im->dataset, ids.items, ids.count));
    size_t used = 0;
    for (; ids.count - used >= length; used += length) NNTC_TRY(add_sample(im->dataset, ids.items + used, length, 0));
    ids.count -= used;
    if (used) memmove(ids.items, ids.items + used, ids.count * sizeof *ids.items);
  }
  return ids.count > 1 ? add_sample(im->dataset, ids.items, ids.count, 0) : NNTC_OK;
}

static nntc_status import_file(importer *im, const char *path) {
  const nntc_file file = nntc_file_at(path);
  NNTC_TRY(nntc_extent_open(&file, &im->file.extent));
  const char *mark = NNTC_UTF8_BOM;
  while (*mark && nntc_take_byte(&im->file) == (uint8_t)*mark) mark++;
  if (*mark) im->file.at = 0;
  NNTC_TRY(nntc_ends_with(path, ".txt") ? import_running_text(im) : import_rows(im));
  return im->dataset->samples ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "it holds no samples");
}

static nntc_status import_samples(importer *im) {
  const nntc_data_source *source = &im->dataset->source;
  const text_set *set = im->dataset->state;
  const char *path = source->input_paths[0];
  NNTC_TRY(nntc_open_tokenizer(&im->tokenizer, source));
  im->rows = (nntc_row_reader){&im->tokenizer, source->options->chat_template,
                               source->label_ports.count && !set->predicts_tokens};
  NNTC_TRY_IN(import_file(im, path), "%s", path);
  return nntc_check_tokenizer_fits(&im->tokenizer, embedding_rows(im->dataset));
}

static int64_t padded_length(const text_set *set, int64_t tokens) {
  return set->ignores_padding ? nntc_min(nntc_round_up(tokens, LENGTH_MULTIPLE), set->max_length) : set->max_length;
}

static nntc_status open_text(nntc_dataset *dataset) {
  const nntc_region empty = {.context = dataset->region.context};
  text_set *set = dataset->state = NNTC_NEW(&dataset->region, text_set, 1);
  if (!set) return NNTC_NO_MEMORY;
  set->records.region = set->tokens.region = &dataset->region;
  NNTC_TRY(check_ports(set, &dataset->source));

  importer im = {dataset, {.region = empty}, .work = empty, .row_work = empty};
  const nntc_status status = import_samples(&im);
  nntc_extent_close(&im.file.extent);
  nntc_region_release(&im.row_work);
  nntc_region_release(&im.work);
  nntc_tokenizer_release(&im.tokenizer);
  NNTC_TRY(status);

  dataset->has_classes = im.rows.takes_class;
  if (dataset->has_classes) {
    NNTC_TRY_IN(nntc_classes_assign_indices(&set->classes, dataset), "%s", dataset->source.input_paths[0]);
  }
  const int64_t length = padded_length(set, set->longest);
  if (length < set->max_length) NNTC_TRY(nntc_dataset_set_length(dataset, length));
  set->sample = NNTC_NEW(&dataset->region, int32_t, (size_t)set->longest);
  return set->sample ? NNTC_OK : NNTC_NO_MEMORY;
}

static void close_text(nntc_dataset *dataset) {
  text_set *set = dataset->state;
  nntc_spool_close(&set->records);
  nntc_spool_close(&set->tokens);
}

static nntc_status read_record(const text_set *set, int64_t sample, sample_record *record) {
  return nntc_spool_read(&set->records, sample * (int64_t)sizeof *record, record, sizeof *record);
}

static nntc_status sample_length(const nntc_dataset *dataset, int64_t sample, int64_t *length) {
  const text_set *set = dataset->state;
  sample_record record;
  NNTC_TRY(read_record(set, sample, &record));
  *length = set->ignores_padding ? padded_length(set, record.length) : dataset->source.module->max_sizes.length;
  return NNTC_OK;
}

/* Padding is on the right, with the id 0. */
static nntc_status read_text(const nntc_dataset *dataset, int64_t sample, float *const *inputs, float *const *labels) {
  const text_set *set = dataset->state;
  const nntc_ports ports = dataset->source.input_ports;
  const int64_t length = ports.items[set->ids_port].info.elements;
  sample_record record;
  NNTC_TRY(read_record(set, sample, &record));
  NNTC_TRY(nntc_spool_read(&set->tokens, record.offset, set->sample, (size_t)record.length * sizeof *set->sample));
  for (size_t port = 0; port < ports.count; port++) {
    const bool is_mask = is_attention_mask(&ports.items[port]);
    memset(inputs[port], 0, (size_t)length * sizeof(float));
    for (int64_t i = 0; i < record.length; i++) {
      inputs[port][i] = (float)(port == set->ids_port ? nntc_token_id(set->sample[i]) : is_mask);
    }
  }
  for (int64_t i = 0; set->predicts_tokens && i < length; i++) {
    const bool counts = i + 1 < record.length && set->sample[i + 1] >= 0;
    labels[0][i] = (float)(counts ? set->sample[i + 1] : NNTC_IGNORE_INDEX);
  }
  if (dataset->has_classes) {
    nntc_write_class_label(dataset->source.label_ports.items, set->classes.numbers[record.seen_index], labels[0]);
  }
  return NNTC_OK;
}

const nntc_data_kind nntc_data_text = {
    "text", NNTC_ONE_FILE, open_text, close_text, read_text, .keys = nntc_text_keys, .sample_length = sample_length};

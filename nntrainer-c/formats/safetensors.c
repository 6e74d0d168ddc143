#include "nntrainer-c/formats/safetensors.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/formats/checkpoint_slots.h"
#include "nntrainer-c/formats/json.h"

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 16 << 20, MAX_TENSORS = 200000 };

static nntc_status check_header_length(uint64_t bytes) {
  if (bytes <= MAX_HEADER_BYTES) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the header is too large: the limit is %d MiB", MAX_HEADER_BYTES >> 20);
}

/* A tensor opens three brackets. They are counted before parsing, which takes up to a hundred times their bytes. */
nntc_status nntc_safetensors_check_header(const char *text, size_t bytes) {
  size_t brackets = 0;
  NNTC_TRY(check_header_length(bytes));
  for (size_t i = 0; i < bytes; i++) brackets += text[i] == '{' || text[i] == '[';
  return brackets / 3 <= MAX_TENSORS ? NNTC_OK
                                     : NNTC_FAIL(NNTC_BAD_DATA, "too many tensors: the limit is %d", MAX_TENSORS);
}

nntc_status nntc_safetensors_check_name(const char *path) {
  if (!nntc_ends_with(path, ".bin")) return NNTC_OK;
  return NNTC_FAIL(
      NNTC_BAD_DATA,
      "'.bin' means NNTrainer's format, which only a model can read or write; use .safetensors, or convert it");
}

/* `head` is the file up to the start of the data, and ends with a null. */
static nntc_status read_head(nntc_weight_file *file, char **head, int64_t *head_bytes) {
  unsigned char start[LENGTH_BYTES + 1];
  if (file->info.bytes < sizeof start) return NNTC_FAIL(NNTC_BAD_DATA, "the file is empty or cut short");
  NNTC_TRY(nntc_extent_read(&file->extent, 0, start, sizeof start));
  uint64_t length;
  memcpy(&length, start, sizeof length);
  if (memcmp(start, "PK\3\4", 4) == 0 && start[LENGTH_BYTES] != '{') return NNTC_FAIL(NNTC_BAD_DATA, NNTC_ZIP_MESSAGE);
  if (start[LENGTH_BYTES] != '{' || length > UINT32_MAX) return NNTC_FAIL(NNTC_BAD_DATA, "not a safetensors file");
  NNTC_TRY(check_header_length(length));
  if (LENGTH_BYTES + length > file->info.bytes) return NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short in its header");

  *head_bytes = LENGTH_BYTES + (int64_t)length;
  *head = NNTC_NEW(&file->region, char, (size_t)*head_bytes + 1);
  return *head ? nntc_extent_read(&file->extent, 0, *head, (size_t)*head_bytes) : NNTC_NO_MEMORY;
}

static bool read_count(const json_t *list, size_t index, int64_t *count) {
  const json_t *item = json_array_get(list, index);
  *count = json_integer_value(item);
  return json_is_integer(item) && *count >= 0;
}

/* Axes beyond our limit are joined to the last. */
static bool read_shape(const json_t *dims, nntc_shape *shape) {
  *shape = (nntc_shape){0};
  for (size_t axis = 0; axis < json_array_size(dims); axis++) {
    int64_t size, *last = &shape->dims[NNTC_MAX_RANK - 1];
    if (!read_count(dims, axis, &size)) return false;
    if (axis < NNTC_MAX_RANK) {
      shape->dims[shape->rank++] = size;
    } else if (!nntc_checked_multiply(*last, size, last)) {
      return false;
    }
  }
  return true;
}

static nntc_status describe_tensor(nntc_weight_file *file, const json_t *entry, nntc_stored_tensor *tensor) {
  const char *tag = json_string_value(json_object_get(entry, "dtype"));
  const json_t *dims = json_object_get(entry, "shape"), *offsets = json_object_get(entry, "data_offsets");
  int64_t begin, end, elements, bytes;
  if (!tag || !json_is_array(dims) || json_array_size(offsets) != 2 || !read_count(offsets, 0, &begin) ||
      !read_count(offsets, 1, &end) || end < begin) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its dtype, shape or offsets are missing or malformed");
  }
  nntc_shape shape;
  if (!read_shape(dims, &shape)) return NNTC_FAIL(NNTC_BAD_DATA, "its shape is malformed");
  tensor->has_too_many_axes = json_array_size(dims) > NNTC_MAX_RANK;

  const nntc_dtype *dtype = nntc_dtype_with_file_tag(tag);
  if (!nntc_shape_checked_elements(&shape, &elements) ||
      (dtype && (!nntc_checked_multiply(elements, (int64_t)dtype->block_bytes, &bytes) || bytes != end - begin))) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its shape %s does not match its %" PRId64 " bytes", nntc_shape_format(&shape).text,
                     end - begin);
  }
  tensor->elements =
      (nntc_elements){file->extent.fd, begin, dtype, .memory = file->extent.memory, .reader = file->extent.reader};
  tensor->tensor = (nntc_tensor){.shape = shape, .dtype = tensor->has_too_many_axes ? NULL : dtype};
  if (dtype && dtype->quantizer) tensor->tensor.scheme.axis = NNTC_WHOLE_TENSOR;
  tensor->info.shape = shape;
  tensor->info.bytes = (uint64_t)(end - begin);
  tensor->info.dtype = dtype ? dtype->name : nntc_region_text(&file->region, tag, strlen(tag));
  return tensor->info.dtype ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status describe_tensors(nntc_weight_file *file, json_t *header) {
  file->tensors = NNTC_NEW(&file->region, nntc_stored_tensor, json_object_size(header));
  if (!file->tensors) return NNTC_NO_MEMORY;
  for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at)) {
    const char *name = json_object_iter_key(at);
    if (strcmp(name, NNTC_METADATA_KEY) == 0) continue;
    nntc_stored_tensor *tensor = &file->tensors[file->stored_count++];
    NNTC_TRY_IN(describe_tensor(file, json_object_iter_value(at), tensor), "tensor '%s'", name);
    tensor->info.name = nntc_region_text(&file->region, name, strlen(name));
    if (!tensor->info.name) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

static int compare_offsets(const void *left, const void *right) {
  const nntc_stored_tensor *a = left, *b = right;
  if (a->elements.offset != b->elements.offset) return a->elements.offset < b->elements.offset ? -1 : 1;
  return (a->info.bytes > b->info.bytes) - (a->info.bytes < b->info.bytes);
}

nntc_status nntc_safetensors_index(nntc_weight_file *file, size_t index, const char *key) {
  enum { MAX_NAMESAKES = 16 };
  nntc_stored_tensor *tensor = &file->tensors[index];
  size_t earlier, count = 1;
  tensor->key = key;
  tensor->namesake = nntc_name_index_find(&file->by_name, key, &earlier) ? &file->tensors[earlier] : NULL;
  for (const nntc_stored_tensor *other = tensor->namesake; other; other = other->namesake) {
    if (strcmp(other->key, key) == 0 || !nntc_same_name(other->info.name, tensor->info.name)) {
      return NNTC_FAIL(NNTC_BAD_DATA, "'%s' and '%s' are both '%s'", other->info.name, tensor->info.name, key);
    }
    if (++count > MAX_NAMESAKES) {
      return NNTC_FAIL(NNTC_BAD_DATA, "more than %d names differ from '%s' only in case", MAX_NAMESAKES, key);
    }
  }
  return nntc_name_index_add(&file->by_name, &file->region, key, index);
}

/* The tensors must cover the data exactly. Their offsets then become offsets in the file. */
static nntc_status place_tensors(nntc_weight_file *file, int64_t head_bytes) {
  qsort(file->tensors, file->stored_count, sizeof *file->tensors, compare_offsets);
  const uint64_t data_bytes = file->info.bytes - (uint64_t)head_bytes;
  uint64_t end = 0;
  for (size_t i = 0; i < file->stored_count; i++) {
    nntc_stored_tensor *tensor = &file->tensors[i];
    const char *name = tensor->info.name;
    if ((uint64_t)tensor->elements.offset != end) {
      return NNTC_FAIL(NNTC_BAD_DATA, "tensor '%s' does not start where the one before it ends", name);
    }
    end += tensor->info.bytes;
    if (end > data_bytes) return NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short, in tensor '%s'", name);
    tensor->elements.offset += file->extent.start + head_bytes;
    tensor->end = tensor->elements.offset + (int64_t)tensor->info.bytes;
    NNTC_TRY(nntc_safetensors_index(file, i, name));
  }
  if (end == data_bytes) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "%" PRIu64 " stray bytes follow the last tensor", data_bytes - end);
}

static nntc_status start_checksum(nntc_weight_file *file, const char *stated, char *head, int64_t head_bytes) {
  char *place = strlen(stated) == strlen(NNTC_BLANK_CHECKSUM) ? strstr(head + LENGTH_BYTES, stated) : NULL;
  if (!place) return NNTC_FAIL(NNTC_BAD_DATA, "the file is damaged: its checksum is malformed");
  memset(place + strlen(NNTC_CHECKSUM_PREFIX), '0', NNTC_CHECKSUM_DIGITS);
  file->header_crc = (uint32_t)crc32(0, (const Bytef *)head, (uInt)head_bytes);

  nntc_running_crc *crcs = NNTC_NEW(&file->region, nntc_running_crc, file->stored_count);
  file->info.checksum = nntc_region_text(&file->region, stated, strlen(stated));
  if (!crcs || !file->info.checksum) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < file->stored_count; i++) {
    crcs[i].end = file->tensors[i].elements.offset;
    file->tensors[i].elements.crc = &crcs[i];
  }
  return NNTC_OK;
}

/* The tensors are in the order of the file, and cover all that follows its header. */
nntc_status nntc_safetensors_verify(const nntc_weight_file *file) {
  const char *stated = file->info.checksum;
  if (!stated) return NNTC_OK;
  uint32_t crc = file->header_crc;
  for (size_t i = 0; i < file->stored_count; i++) {
    const nntc_stored_tensor *tensor = &file->tensors[i];
    NNTC_TRY(nntc_complete_crc(tensor));
    crc = nntc_append_crc(crc, tensor->elements.crc->value, tensor->end - tensor->elements.offset);
  }
  char actual[sizeof NNTC_BLANK_CHECKSUM];
  (void)snprintf(actual, sizeof actual, NNTC_CHECKSUM_PREFIX "%08" PRIx32, crc);
  if (strcmp(actual, stated) == 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the file is damaged: its checksum is %s, but its header says %s", actual, stated);
}

static nntc_status read_version(const char *text, int32_t *version) {
  int64_t number;
  if (!text || !nntc_parse_integer(text, &number) || number < 1) {
    return NNTC_FAIL(NNTC_BAD_DATA, "the file is damaged: its format version is missing or malformed");
  }
  if (number > NNTC_LATEST_FORMAT_VERSION) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its format version is %s and this release reads up to %d; upgrade nntrainer-c",
                     text, NNTC_LATEST_FORMAT_VERSION);
  }
  *version = (int32_t)number;
  return NNTC_OK;
}

static nntc_status apply_lora_scale(nntc_weight_file *file, const char *name, const char *text) {
  size_t at;
  if (nntc_name_index_find(&file->by_name, name, &at) && nntc_parse_real(text, &file->tensors[at].lora_scale)) {
    return NNTC_OK;
  }
  return NNTC_FAIL(NNTC_BAD_DATA, "it is missing, or its LoRA scale is malformed");
}

/* Hands each entry whose key has that prefix to `apply`, with the rest of the key as a tensor's name. */
static nntc_status apply_metadata(nntc_weight_file *file, json_t *metadata, const char *prefix,
                                  nntc_status (*apply)(nntc_weight_file *file, const char *name, const char *text)) {
  const size_t length = strlen(prefix);
  for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
    const char *key = json_object_iter_key(at), *text = json_string_value(json_object_iter_value(at));
    if (strncmp(key, prefix, length) == 0) {
      NNTC_TRY_IN(apply(file, key + length, text ? text : ""), "tensor '%s'", key + length);
    }
  }
  return NNTC_OK;
}

static nntc_status list_tensors(nntc_weight_file *file) {
  file->listed = NNTC_NEW(&file->region, const nntc_stored_tensor_info *, file->stored_count);
  if (!file->listed) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < file->stored_count; i++) {
    if (!file->tensors[i].is_qparam) file->listed[file->info.tensor_count++] = &file->tensors[i].info;
  }
  return NNTC_OK;
}

static nntc_status keep_metadata(nntc_weight_file *file, json_t *metadata) {
  for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
    const char *key = json_object_iter_key(at), *text = json_string_value(json_object_iter_value(at));
    if (!text || strstr(key, "nntc.") != key || strstr(key, NNTC_TENSOR_KEY_PREFIX) == key) continue;
    const nntc_metadata_entry item = {nntc_region_text(&file->region, key, strlen(key)),
                                      nntc_region_text(&file->region, text, strlen(text))};
    if (!item.key || !item.text) return NNTC_NO_MEMORY;
    if (nntc_safetensors_metadata(file, key)) continue; /* It differs only in case. */
    NNTC_TRY(nntc_name_index_add(&file->metadata_by_key, &file->region, item.key, file->metadata.count));
    NNTC_TRY(NNTC_APPEND(&file->region, &file->metadata, item));
  }
  return NNTC_OK;
}

static nntc_status keep_aliases(nntc_weight_file *file, json_t *metadata) {
  for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
    const char *name = json_object_iter_key(at), *target = json_string_value(json_object_iter_value(at));
    size_t tensor;
    if (nntc_name_index_find(&file->by_name, name, &tensor)) continue;
    const nntc_stored_tensor *stored = target ? nntc_safetensors_find(file, target) : NULL;
    if (!stored) continue;
    tensor = (size_t)(stored - file->tensors);
    const nntc_tensor_alias alias = {nntc_region_text(&file->region, name, strlen(name)), tensor};
    if (!alias.name) return NNTC_NO_MEMORY;
    NNTC_TRY(NNTC_APPEND(&file->region, &file->aliases, alias));
  }
  return NNTC_OK;
}

const nntc_stored_tensor *nntc_safetensors_find(const nntc_weight_file *file, const char *name) {
  size_t at;
  if (!nntc_name_index_find(&file->by_name, name, &at)) return NULL;
  const nntc_stored_tensor *found = &file->tensors[at];
  if (!found->namesake) return found;
  while (found && strcmp(found->key, name) != 0) found = found->namesake;
  return found;
}

const char *nntc_safetensors_metadata(const nntc_weight_file *file, const char *key) {
  size_t at;
  return nntc_name_index_find(&file->metadata_by_key, key, &at) ? file->metadata.items[at].text : NULL;
}

bool nntc_safetensors_has_metadata(const nntc_weight_file *file, const char *prefix) {
  for (size_t i = 0; i < file->metadata.count; i++) {
    if (strncmp(file->metadata.items[i].key, prefix, strlen(prefix)) == 0) return true;
  }
  return false;
}

static nntc_status apply_tensor_keys(nntc_weight_file *file, json_t *metadata) {
  NNTC_TRY(apply_metadata(file, metadata, NNTC_TENSOR_KEY_PREFIX, nntc_apply_tensor_metadata));
  return apply_metadata(file, metadata, NNTC_LORA_KEY_PREFIX, apply_lora_scale);
}

static nntc_status read_header(nntc_weight_file *file, json_t *header, char *head, int64_t head_bytes) {
  json_t *metadata = json_object_get(header, NNTC_METADATA_KEY);
  const char *version = json_string_value(json_object_get(metadata, NNTC_VERSION_KEY));
  const char *checksum = json_string_value(json_object_get(metadata, NNTC_CHECKSUM_KEY));
  const bool ours = version || checksum;
  if (ours) NNTC_TRY(read_version(version, &file->info.format_version));
  NNTC_TRY(keep_metadata(file, metadata));
  const char *activations = nntc_safetensors_metadata(file, NNTC_ACTIVATIONS_KEY);
  if (activations) { /* What follows a ';' is the dtypes of single tensors. */
    file->info.activations = nntc_region_text(&file->region, activations, strcspn(activations, ";"));
    if (!file->info.activations) return NNTC_NO_MEMORY;
  }
  if (file->is_header_only) return NNTC_OK;
  NNTC_TRY(describe_tensors(file, header));
  NNTC_TRY(place_tensors(file, head_bytes));
  if (ours) NNTC_TRY(start_checksum(file, checksum ? checksum : "", head, head_bytes));
  const nntc_status status = apply_tensor_keys(file, metadata);
  if (status == NNTC_BAD_DATA) NNTC_TRY(nntc_safetensors_verify(file)); /* Damage is the better explanation. */
  NNTC_TRY(status);
  if (!ours) NNTC_TRY(keep_aliases(file, metadata));
  return list_tensors(file);
}

/* Narrows a file of checkpoints to its latest one. */
static nntc_status select_checkpoint(nntc_weight_file *file) {
  nntc_checkpoint_slot latest;
  NNTC_TRY(nntc_slots_find_latest(&file->extent, &file->has_slots, &latest));
  if (!file->has_slots) return NNTC_OK;
  if (!latest.number) return NNTC_FAIL(NNTC_BAD_DATA, "its first checkpoint was never finished");
  if (latest.offset + latest.bytes > file->extent.bytes) return NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short");
  file->extent.start += latest.offset;
  file->extent.bytes = latest.bytes;
  return NNTC_OK;
}

/* JSON may hold a null character, and our strings cannot. It becomes the replacement character, U+FFFD. */
static void replace_null_escapes(char *json) {
  for (char *at = json; (at = strchr(at, '\\')) && at[1]; at += 2) {
    if (strncmp(at, "\\u0000", strlen("\\u0000")) != 0) continue;
    at[2] = at[3] = at[4] = 'f';
    at[5] = 'd';
  }
}

static nntc_status read_file(nntc_weight_file *file, const nntc_file *from) {
  const char *path = nntc_file_name(from);
  int64_t head_bytes;
  char *head;
  struct stat info;
  const bool is_folder = from->kind == NNTC_AT_PATH && from->name && stat(path, &info) == 0 && S_ISDIR(info.st_mode);
  file->path = nntc_region_join(&file->region, path, "", is_folder ? "/" NNTC_PEFT_WEIGHTS : "");
  if (!file->path) return NNTC_NO_MEMORY;
  if (from->kind == NNTC_AT_PATH) NNTC_TRY(nntc_safetensors_check_name(path));
  if (is_folder) {
    const nntc_file inside = nntc_file_at(file->path);
    NNTC_TRY_IN(nntc_extent_open(&inside, &file->extent), "it is a directory: " NNTC_PEFT_WEIGHTS);
  } else {
    NNTC_TRY(nntc_extent_open(from, &file->extent));
  }
  NNTC_TRY(select_checkpoint(file));
  file->info.bytes = (uint64_t)file->extent.bytes;
  if (from->kind == NNTC_IN_LASTING_BUFFER && !file->has_slots) {
    NNTC_TRY(nntc_mapping_borrow(file->region.context, from->data, (size_t)from->length, &file->in_memory));
  }
  NNTC_TRY(read_head(file, &head, &head_bytes));
  NNTC_TRY(nntc_safetensors_check_header(head + LENGTH_BYTES, (size_t)head_bytes - LENGTH_BYTES));

  replace_null_escapes(head + LENGTH_BYTES);
  json_t *header;
  const nntc_status parsed = nntc_json_parse(head + LENGTH_BYTES, (size_t)head_bytes - LENGTH_BYTES, &header);
  if (parsed == NNTC_BAD_DATA) nntc_error_context("the header is damaged");
  NNTC_TRY(parsed);
  const nntc_status status = read_header(file, header, head, head_bytes);
  json_decref(header);
  return status;
}

static nntc_status open_file(const nntc_context *context, nntc_file from, bool is_header_only,
                             nntc_weight_file **file) {
  nntc_region region = {.context = context};
  *file = NNTC_NEW(&region, nntc_weight_file, 1);
  if (!*file) return NNTC_NO_MEMORY;
  **file = (nntc_weight_file){.region = region, .is_header_only = is_header_only};
  const nntc_status status = read_file(*file, &from);
  if (status != NNTC_OK) {
    nntc_error_context("%s", nntc_file_name(&from));
    nntc_safetensors_close(*file);
    *file = NULL;
  }
  return status;
}

nntc_status nntc_safetensors_open_unverified(const nntc_context *context, nntc_file from, nntc_weight_file **file) {
  return open_file(context, from, false, file);
}

nntc_status nntc_safetensors_open(const nntc_context *context, nntc_file from, nntc_weight_file **file) {
  NNTC_TRY(nntc_safetensors_open_unverified(context, from, file));
  const nntc_status status = nntc_safetensors_verify(*file);
  if (status == NNTC_OK) return NNTC_OK;
  nntc_error_context("%s", nntc_file_name(&from));
  nntc_safetensors_close(*file);
  *file = NULL;
  return status;
}

nntc_status nntc_safetensors_read_header(const nntc_context *context, nntc_file from, nntc_weight_file **file) {
  return open_file(context, from, true, file);
}

void nntc_safetensors_close(nntc_weight_file *file) {
  if (!file) return;
  nntc_mapping_release(file->in_memory);
  nntc_extent_close(&file->extent);
  nntc_region_release(&file->region);
}

#include "nntrainer-c/formats/tensor_writer.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "memory/swap.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/formats/safetensors.h"
#include "tensor/format.h"

/* One tensor of the file: an entry's payload, its scales or its zero points. */
typedef struct {
  const char *name;
  const nntc_dtype *dtype;
  nntc_shape shape;
  int64_t offset, bytes; /* Within the data. */
  nntc_file_entry *entry;
  uint32_t crc;
} file_tensor;

typedef struct {
  nntc_region region;
  nntc_workspace qparams, fitting;
  json_t *header;
  nntc_name_index names;
  NNTC_LIST(file_tensor) tensors;

  nntc_output *output;
  size_t tensors_begun;
  int64_t data_start, position, end;
  char *head, *checksum; /* The file up to its data, and the digits within that. */
  int64_t alignments;    /* The tensors that the present pass writes, by their alignment. It only checksums others. */
} writer;

static nntc_status fail_memory(void) { return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory"); }

static bool has_scales(const nntc_file_entry *entry) {
  return entry->source.read ? entry->tensor.dtype->quantizer != NULL : entry->tensor.scales != NULL;
}

static bool has_zero_points(const nntc_file_entry *entry) {
  return entry->source.read ? nntc_dtype_needs_zero_points(entry->tensor.dtype) : entry->tensor.zero_points != NULL;
}

/* The narrowest plain type that holds the codes. */
static const nntc_dtype *zero_point_dtype(const nntc_dtype *dtype) {
  if (dtype->min_code < 0) return &nntc_dtype_int32;
  return dtype->max_code <= UINT8_MAX ? &nntc_dtype_uint8 : &nntc_dtype_uint16;
}

static nntc_shape qparams_shape(const nntc_tensor *tensor) {
  const nntc_grouping grouping = nntc_grouping_of(tensor);
  nntc_shape shape = NNTC_SHAPE(grouping.rows);
  if (tensor->scheme.group_size) shape.dims[shape.rank++] = grouping.groups_per_row;
  if (tensor->dtype->scales_per_group > 1) shape.dims[shape.rank++] = tensor->dtype->scales_per_group;
  return shape;
}

/* Other readers see a packed payload as bytes, in rows where its blocks allow. */
static nntc_shape payload_shape(const nntc_tensor *tensor) {
  nntc_shape shape = tensor->shape;
  const int64_t bytes = (int64_t)nntc_tensor_bytes(tensor);
  if (!tensor->dtype->file_tag) {
    const bool in_rows =
        shape.rank >= 2 && nntc_shape_product(&shape, 1, shape.rank) % tensor->dtype->block_elements == 0;
    return in_rows ? NNTC_SHAPE(shape.dims[0], bytes / shape.dims[0]) : NNTC_SHAPE(bytes);
  }
  for (int axis = 1; tensor->layout == NNTC_CHANNELS_LAST && axis < shape.rank; axis++) {
    shape.dims[axis] = tensor->shape.dims[axis + 1 < shape.rank ? axis + 1 : 1];
  }
  return shape;
}

static nntc_status declare(writer *w, nntc_file_entry *entry, const char *suffix, const nntc_dtype *dtype,
                           nntc_shape shape) {
  const char *name = nntc_region_join(&w->region, entry->name, "", suffix);
  size_t duplicate;
  if (!name) return NNTC_NO_MEMORY;
  if (nntc_name_index_find(&w->names, name, &duplicate) || strcmp(name, NNTC_METADATA_KEY) == 0) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the name '%s' is taken", name);
  }
  NNTC_TRY(nntc_name_index_add(&w->names, &w->region, name, 0));

  const size_t bytes = nntc_dtype_bytes(dtype, nntc_shape_elements(&shape));
  entry->bytes += bytes;
  return NNTC_APPEND(&w->region, &w->tensors, (file_tensor){name, dtype, shape, .bytes = (int64_t)bytes, entry});
}

static nntc_status describe_tensor(writer *w, const file_tensor *p) {
  json_t *dims = json_array();
  for (int axis = 0; axis < p->shape.rank; axis++) {
    if (json_array_append_new(dims, json_integer(p->shape.dims[axis])) == 0) continue;
    json_decref(dims);
    return fail_memory();
  }
  json_t *described = json_pack("{s:s, s:o, s:[II]}", "dtype", p->dtype->file_tag, "shape", dims, "data_offsets",
                                (json_int_t)p->offset, (json_int_t)p->offset + p->bytes);
  if (!described) return fail_memory();
  errno = 0;
  if (json_object_set_new(w->header, p->name, described) == 0) return NNTC_OK;
  return errno == ENOMEM ? fail_memory() : NNTC_FAIL(NNTC_BAD_CALL, "the name '%s' is not UTF-8", p->name);
}

static int64_t alignment_of(const file_tensor *tensor) {
  return nntc_min(tensor->bytes & -tensor->bytes, sizeof(float));
}

/* The format allows no gaps, so tensors of awkward lengths go last. That leaves each aligned to its elements. */
static nntc_status place_tensors(writer *w) {
  for (int64_t multiple = sizeof(float); multiple; multiple /= 2) {
    for (size_t i = 0; i < w->tensors.count; i++) {
      file_tensor *p = &w->tensors.items[i];
      if (alignment_of(p) != multiple) continue;
      p->offset = w->end;
      w->end += p->bytes;
      NNTC_TRY(describe_tensor(w, p));
    }
  }
  return NNTC_OK;
}

static nntc_status add_metadata_entry(writer *w, nntc_metadata_entry item) {
  json_t *metadata = json_object_get(w->header, NNTC_METADATA_KEY);
  /* Each part of a file states the version that it needs, as one digit, and the latest holds. */
  const char *stated = json_string_value(json_object_get(metadata, item.key));
  if (stated && strcmp(item.key, NNTC_VERSION_KEY) == 0 && strcmp(stated, item.text) > 0) return NNTC_OK;
  return json_object_set_new_nocheck(metadata, item.key, json_string(item.text)) == 0 ? NNTC_OK : fail_memory();
}

NNTC_PRINTF(4, 5)
static nntc_status add_metadata(writer *w, const char *prefix, const char *name, const char *format, ...) {
  const char *key = nntc_region_join(&w->region, prefix, "", name);
  if (!key) return NNTC_NO_MEMORY;
  char value[NNTC_MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  nntc_format_message(value, sizeof value, format, arguments);
  va_end(arguments);
  return add_metadata_entry(w, (nntc_metadata_entry){key, value});
}

static nntc_status declare_entry(writer *w, nntc_file_entry *entry) {
  const nntc_tensor *tensor = &entry->tensor;
  NNTC_TRY(declare(w, entry, "", tensor->dtype->file_tag ? tensor->dtype : &nntc_dtype_uint8, payload_shape(tensor)));
  if (has_scales(entry)) NNTC_TRY(declare(w, entry, NNTC_SCALE_SUFFIX, &nntc_dtype_fp32, qparams_shape(tensor)));
  if (has_zero_points(entry)) {
    NNTC_TRY(declare(w, entry, NNTC_ZERO_POINT_SUFFIX, zero_point_dtype(tensor->dtype), qparams_shape(tensor)));
  }
  if (entry->lora_scale != 0) NNTC_TRY(add_metadata(w, NNTC_LORA_KEY_PREFIX, entry->name, "%.9g", entry->lora_scale));
  const bool is_plain = nntc_dtype_is_float(tensor->dtype) || nntc_dtype_holds_integers(tensor->dtype);
  if ((is_plain || entry->is_attachment) && tensor->layout == NNTC_ROW_MAJOR) return NNTC_OK;
  return add_metadata(w, NNTC_TENSOR_KEY_PREFIX, entry->name, "%s %s%s", nntc_format_of(tensor).text,
                      nntc_shape_format(&tensor->shape).text,
                      tensor->layout == NNTC_CHANNELS_LAST ? " " NNTC_CHANNELS_LAST_WORD : "");
}

static nntc_status append(void *self, const void *bytes, size_t count) {
  writer *w = self;
  file_tensor *tensor = &w->tensors.items[w->tensors_begun - 1];
  tensor->crc = (uint32_t)crc32_z(tensor->crc, bytes, count);
  w->position += (int64_t)count;
  if (!(alignment_of(tensor) & w->alignments)) return NNTC_OK;
  return nntc_output_write(w->output, w->position - (int64_t)count, bytes, count);
}

/* Tensors are written in the order in which they were declared. */
static void begin_tensor(writer *w) {
  file_tensor *tensor = &w->tensors.items[w->tensors_begun++];
  tensor->crc = 0;
  w->position = w->data_start + tensor->offset;
}

/* Spaces pad the header so that a reader who maps the file finds the data aligned. */
static nntc_status format_head(writer *w) {
  const size_t length = json_dumpb(w->header, NULL, 0, JSON_COMPACT);
  const uint64_t padded = nntc_align(sizeof padded + length, NNTC_VECTOR_ALIGNMENT) - sizeof padded;
  w->data_start = (int64_t)(sizeof padded + padded);
  w->head = NNTC_NEW(&w->region, char, (size_t)w->data_start + 1);
  if (!w->head || !length) return fail_memory();
  char *text = memset(w->head + sizeof padded, ' ', (size_t)padded);
  memcpy(w->head, &padded, sizeof padded);
  if (json_dumpb(w->header, text, length, JSON_COMPACT) != length) return fail_memory();
  w->checksum = strstr(text, NNTC_BLANK_CHECKSUM) + strlen(NNTC_CHECKSUM_PREFIX);
  return nntc_safetensors_check_header(text, (size_t)padded);
}

/* Takes tensors that a pass has checksummed. */
static void fill_in_checksum(const writer *w) {
  uint32_t crc = (uint32_t)crc32_z(0, (const Bytef *)w->head, (size_t)w->data_start);
  for (int64_t alignment = sizeof(float); alignment; alignment /= 2) {
    for (size_t at = 0; at < w->tensors.count; at++) {
      const file_tensor *p = &w->tensors.items[at];
      if (alignment_of(p) == alignment) crc = nntc_append_crc(crc, p->crc, p->bytes);
    }
  }
  char digits[NNTC_CHECKSUM_DIGITS + 1];
  (void)snprintf(digits, sizeof digits, "%08" PRIx32, crc);
  memcpy(w->checksum, digits, NNTC_CHECKSUM_DIGITS);
}

static nntc_status write_zero_points(writer *w, const nntc_tensor *tensor) {
  const size_t each = zero_point_dtype(tensor->dtype)->block_bytes;
  begin_tensor(w);
  unsigned char narrowed[NNTC_CHUNK_FLOATS * sizeof(int32_t)];
  for (int64_t first = 0, total = nntc_group_count(tensor); first < total; first += NNTC_CHUNK_FLOATS) {
    const size_t count = (size_t)nntc_min(total - first, NNTC_CHUNK_FLOATS);
    for (size_t i = 0; i < count; i++) memcpy(narrowed + i * each, tensor->zero_points + first + i, each);
    NNTC_TRY(append(w, narrowed, count * each));
  }
  return NNTC_OK;
}

static nntc_status run_encoder(writer *w, nntc_file_entry *entry, nntc_tensor *tensor) {
  void *qparams = nntc_workspace_reserve(&w->qparams, nntc_qparams_bytes(tensor));
  if (!qparams) return NNTC_NO_MEMORY;
  nntc_place_qparams(tensor, qparams);
  NNTC_TRY(nntc_fit_qparams(tensor, entry->source, &w->fitting));
  return entry->encoder.encode(entry->encoder.self, tensor, entry->source, (nntc_sink){append, w}, &entry->distortion);
}

static nntc_status write_entry(writer *w, nntc_file_entry *entry) {
  nntc_tensor tensor = entry->tensor;
  begin_tensor(w);
  if (entry->encoder.encode) {
    NNTC_TRY(run_encoder(w, entry, &tensor));
  } else if (entry->source.read) {
    nntc_distortion *distortion = tensor.dtype == &nntc_dtype_fp32 ? NULL : &entry->distortion;
    NNTC_TRY(nntc_encode_to_sink(&tensor, entry->source, (nntc_sink){append, w}, &w->qparams, &w->fitting, distortion));
  } else {
    NNTC_TRY(append(w, tensor.data, nntc_tensor_bytes(&tensor)));
    if (entry->is_in_file) nntc_release_pages(tensor.data, nntc_tensor_bytes(&tensor));
  }
  if (!has_scales(entry)) return NNTC_OK;
  begin_tensor(w);
  NNTC_TRY(append(w, tensor.scales, (size_t)nntc_scale_count(&tensor) * sizeof(float)));
  return has_zero_points(entry) ? write_zero_points(w, &tensor) : NNTC_OK;
}

/* Writes the tensors that have one of those alignments. With none, it only checksums them all. */
static nntc_status write_pass(writer *w, int64_t alignments) {
  w->alignments = alignments;
  for (size_t i = 0, first = 0; i < w->tensors.count; i++) {
    const file_tensor *tensor = &w->tensors.items[i];
    if (tensor->entry != w->tensors.items[first].entry) first = i;
    if (alignments && !(alignment_of(tensor) & alignments)) continue;
    w->tensors_begun = first;
    NNTC_TRY_IN(write_entry(w, tensor->entry), "tensor '%s'", tensor->entry->name);
    i = w->tensors_begun - 1;
  }
  return NNTC_OK;
}

/* The header holds the checksum, so a callback, which cannot go back, needs a pass before it. */
static nntc_status write_in_order(writer *w) {
  NNTC_TRY(write_pass(w, 0));
  fill_in_checksum(w);
  NNTC_TRY(nntc_output_write(w->output, 0, w->head, (size_t)w->data_start));
  for (int64_t alignment = sizeof(float); alignment; alignment /= 2) NNTC_TRY(write_pass(w, alignment));
  return NNTC_OK;
}

static nntc_status write_in_one_pass(writer *w) {
  NNTC_TRY(nntc_output_write(w->output, 0, w->head, (size_t)w->data_start));
  NNTC_TRY(write_pass(w, ~INT64_C(0)));
  fill_in_checksum(w);
  return nntc_output_write(w->output, w->checksum - w->head, w->checksum, NNTC_CHECKSUM_DIGITS);
}

static nntc_status write_file(writer *w, nntc_file_entry *entries, size_t count, const nntc_metadata_entry *metadata) {
  int version = NNTC_FORMAT_VERSION;
  for (const nntc_metadata_entry *item = metadata; item && item->key; item++) {
    if (!item->text || strcmp(item->key, NNTC_ACTIVATIONS_KEY) != 0) continue;
    const bool has_mixed_precision = strchr(item->text, ';');
    version = has_mixed_precision ? NNTC_MIXED_PRECISION_FORMAT_VERSION : NNTC_INTEGER_FORMAT_VERSION;
  }
  NNTC_TRY(nntc_safetensors_check_name(w->output->path));
  /* transformers refuses a file that does not say whose layout its tensors have. */
  w->header = json_pack("{s:{s:o, s:s, s:s}}", NNTC_METADATA_KEY, NNTC_VERSION_KEY, json_sprintf("%d", version),
                        NNTC_CHECKSUM_KEY, NNTC_BLANK_CHECKSUM, "format", "pt");
  if (!w->header) return fail_memory();
  for (const nntc_metadata_entry *item = metadata; item && item->key; item++) {
    if (item->text) NNTC_TRY(add_metadata_entry(w, *item));
  }
  for (size_t i = 0; i < count; i++) NNTC_TRY(declare_entry(w, &entries[i]));
  NNTC_TRY(place_tensors(w));
  NNTC_TRY(format_head(w));

  w->output->entries = entries;
  w->output->entry_count = count;
  w->output->bytes = (uint64_t)(w->data_start + w->end);
  NNTC_TRY(nntc_output_open(w->output));
  if (w->output->is_dry_run) return NNTC_OK;
  NNTC_TRY(w->output->stream && w->output->stream->write ? write_in_order(w) : write_in_one_pass(w));
  return nntc_output_commit(w->output);
}

nntc_status nntc_write_tensors(nntc_output *output, nntc_file_entry *entries, size_t count,
                               const nntc_metadata_entry *metadata) {
  const nntc_context *context = output->context;
  writer w = {.region.context = context, .qparams.context = context, .fitting.context = context, .output = output};
  const nntc_status status = write_file(&w, entries, count, metadata);
  if (status != NNTC_OK) nntc_error_context("saving %s", output->path);
  nntc_output_close(output);
  json_decref(w.header);
  nntc_workspace_release(&w.qparams);
  nntc_workspace_release(&w.fitting);
  nntc_region_release(&w.region);
  return status;
}

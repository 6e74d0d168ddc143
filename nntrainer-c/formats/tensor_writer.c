#include "nntrainer-c/formats/tensor_writer.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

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
} file_tensor;

typedef struct {
  nntc_region region;
  nntc_workspace qparams, fitting;
  json_t *header;
  nntc_name_index names;
  NNTC_LIST(file_tensor) tensors;

  nntc_output *output;
  size_t tensors_begun;
  int64_t data_start, position, end, checksum_offset;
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
  return NNTC_APPEND(&w->region, &w->tensors, (file_tensor){name, dtype, shape, .bytes = (int64_t)bytes});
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

/* The format allows no gaps, so tensors of awkward lengths go last. That leaves each aligned to its elements. */
static nntc_status place_tensors(writer *w) {
  for (int64_t multiple = sizeof(float); multiple; multiple /= 2) {
    for (size_t i = 0; i < w->tensors.count; i++) {
      file_tensor *p = &w->tensors.items[i];
      if (nntc_min(p->bytes & -p->bytes, sizeof(float)) != multiple) continue;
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
  if (is_plain && tensor->layout == NNTC_ROW_MAJOR) return NNTC_OK;
  return add_metadata(w, NNTC_TENSOR_KEY_PREFIX, entry->name, "%s %s%s", nntc_format_of(tensor).text,
                      nntc_shape_format(&tensor->shape).text,
                      tensor->layout == NNTC_CHANNELS_LAST ? " " NNTC_CHANNELS_LAST_WORD : "");
}

static nntc_status append(void *self, const void *bytes, size_t count) {
  writer *w = self;
  w->position += (int64_t)count;
  return nntc_write_at(w->output->file.fd, w->position - (int64_t)count, bytes, count);
}

/* Tensors are written in the order in which they were declared. */
static void begin_tensor(writer *w) { w->position = w->data_start + w->tensors.items[w->tensors_begun++].offset; }

/* Spaces pad the header so that a reader who maps the file finds the data aligned. */
static nntc_status write_header(writer *w) {
  const size_t length = json_dumpb(w->header, NULL, 0, JSON_COMPACT);
  const uint64_t padded = nntc_align(sizeof padded + length, NNTC_VECTOR_ALIGNMENT) - sizeof padded;
  char *text = NNTC_NEW(&w->region, char, (size_t)padded + 1);
  if (!text || !length || json_dumpb(w->header, memset(text, ' ', (size_t)padded), length, JSON_COMPACT) != length) {
    return fail_memory();
  }
  NNTC_TRY(nntc_safetensors_check_header(text, (size_t)padded));
  w->checksum_offset =
      (int64_t)(sizeof padded + strlen(NNTC_CHECKSUM_PREFIX)) + (strstr(text, NNTC_BLANK_CHECKSUM) - text);
  w->data_start = (int64_t)(sizeof padded + padded);
  NNTC_TRY(append(w, &padded, sizeof padded));
  return append(w, text, (size_t)padded);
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

static nntc_status write_entry(writer *w, nntc_file_entry *entry) {
  nntc_tensor tensor = entry->tensor;
  begin_tensor(w);
  if (entry->source.read) {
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

static nntc_status write_file(writer *w, nntc_file_entry *entries, size_t count, const nntc_metadata_entry *metadata) {
  int version = NNTC_FORMAT_VERSION;
  for (const nntc_metadata_entry *item = metadata; item && item->key; item++) {
    if (!item->text || strcmp(item->key, NNTC_ACTIVATIONS_KEY) != 0) continue;
    const bool has_mixed_precision = strchr(item->text, ';');
    version = has_mixed_precision ? NNTC_MIXED_PRECISION_FORMAT_VERSION : NNTC_INTEGER_FORMAT_VERSION;
  }
  NNTC_TRY(nntc_safetensors_check_name(w->output->path));
  w->header = json_pack("{s:{s:o, s:s}}", NNTC_METADATA_KEY, NNTC_VERSION_KEY, json_sprintf("%d", version),
                        NNTC_CHECKSUM_KEY, NNTC_BLANK_CHECKSUM);
  if (!w->header) return fail_memory();
  for (const nntc_metadata_entry *item = metadata; item && item->key; item++) {
    if (item->text) NNTC_TRY(add_metadata_entry(w, *item));
  }
  for (size_t i = 0; i < count; i++) NNTC_TRY(declare_entry(w, &entries[i]));
  NNTC_TRY(place_tensors(w));

  w->output->entries = entries;
  w->output->entry_count = count;
  w->output->bytes = (uint64_t)w->end + json_dumpb(w->header, NULL, 0, JSON_COMPACT);
  NNTC_TRY(nntc_output_open(w->output));
  if (w->output->is_dry_run) return NNTC_OK;
  NNTC_TRY(write_header(w));
  for (size_t i = 0; i < count; i++) NNTC_TRY_IN(write_entry(w, &entries[i]), "tensor '%s'", entries[i].name);
  uint32_t crc = 0;
  NNTC_TRY(nntc_extent_checksum(&(nntc_extent){w->output->file.fd, .bytes = w->data_start + w->end}, 0, &crc));
  char digits[NNTC_CHECKSUM_DIGITS + 1];
  (void)snprintf(digits, sizeof digits, "%08" PRIx32, crc);
  NNTC_TRY(nntc_write_at(w->output->file.fd, w->checksum_offset, digits, NNTC_CHECKSUM_DIGITS));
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

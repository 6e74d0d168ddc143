#include "nntrainer-c/formats/stored_tensor.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/formats/safetensors.h"
#include "tensor/format.h"

/* Cuts the text at the separator, and returns what follows, or null. */
static char *cut_at(char *text, char separator) {
  char *rest = text ? strchr(text, separator) : NULL;
  if (rest) *rest++ = '\0';
  return rest;
}

static bool parse_shape(char *text, nntc_shape *shape) {
  *shape = (nntc_shape){0};
  if (strcmp(text, "scalar") == 0) return true;
  for (char *next; text; text = next) {
    next = cut_at(text, ':');
    if (shape->rank == NNTC_MAX_RANK || !nntc_parse_integer(text, &shape->dims[shape->rank++])) return false;
  }
  return true;
}

static nntc_status find_qparams(nntc_weight_file *file, nntc_stored_tensor *owner, const char *suffix,
                                const nntc_stored_tensor **found) {
  const char *name = nntc_region_join(&file->region, owner->info.name, "", suffix);
  size_t at;
  if (!name) return NNTC_NO_MEMORY;
  if (!nntc_name_index_find(&file->by_name, name, &at)) return NNTC_OK;
  nntc_stored_tensor *qparams = &file->tensors[at];
  if (owner->tensor.dtype && (!qparams->elements.dtype || !qparams->elements.dtype->kind ||
                              nntc_shape_elements(&qparams->info.shape) != nntc_scale_count(&owner->tensor))) {
    return NNTC_FAIL(NNTC_BAD_DATA, "'%s' does not hold the %lld numbers that it takes", name,
                     (long long)nntc_scale_count(&owner->tensor));
  }
  qparams->is_qparam = true;
  owner->info.bytes += qparams->info.bytes;
  *found = qparams;
  return NNTC_OK;
}

nntc_status nntc_apply_tensor_metadata(nntc_weight_file *file, const char *name, const char *text) {
  size_t at;
  char *dtype = nntc_region_text(&file->region, text, strlen(text)), *shape = cut_at(dtype, ' '),
       *layout = cut_at(shape, ' ');
  if (!dtype) return NNTC_NO_MEMORY;
  if (!nntc_name_index_find(&file->by_name, name, &at)) return NNTC_FAIL(NNTC_BAD_DATA, "it is described, but missing");
  nntc_stored_tensor *stored = &file->tensors[at];
  if (stored->is_qparam || stored->scales || !shape || !parse_shape(shape, &stored->info.shape) ||
      (layout && strcmp(layout, NNTC_CHANNELS_LAST_WORD) != 0)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its description '%s' is malformed", text);
  }

  /* A dtype that is not registered here can still be listed. */
  nntc_format format;
  stored->info.dtype = dtype;
  stored->tensor = (nntc_tensor){0};
  if (nntc_parse_format(file->region.context, dtype, &format) == NNTC_OK &&
      (nntc_tensor_in_format(&format, stored->info.shape, layout ? NNTC_CHANNELS_LAST : NNTC_ROW_MAJOR,
                             &stored->tensor) != NNTC_OK ||
       nntc_tensor_bytes(&stored->tensor) != stored->info.bytes)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its description '%s' does not match its size", text);
  }
  stored->elements.dtype = stored->tensor.dtype;
  if (stored->tensor.dtype && !stored->tensor.dtype->quantizer) return NNTC_OK;
  NNTC_TRY(find_qparams(file, stored, NNTC_SCALE_SUFFIX, &stored->scales));
  return stored->scales ? find_qparams(file, stored, NNTC_ZERO_POINT_SUFFIX, &stored->zero_points) : NNTC_OK;
}

nntc_status nntc_complete_crc(const nntc_stored_tensor *stored) {
  const nntc_elements *elements = &stored->elements;
  unsigned char chunk[NNTC_CHUNK_FLOATS * sizeof(float)];
  while (elements->crc->end < stored->end) {
    const size_t count = (size_t)nntc_min(stored->end - elements->crc->end, sizeof chunk);
    NNTC_TRY(nntc_elements_read_bytes(elements, elements->crc->end - elements->offset, chunk, count));
  }
  return NNTC_OK;
}

nntc_status nntc_check_readable(const nntc_stored_tensor *stored) {
  const nntc_dtype *dtype = stored->tensor.dtype;
  if (stored->has_too_many_axes) return NNTC_FAIL(NNTC_BAD_DATA, "it has more than %d axes", NNTC_MAX_RANK);
  if (!dtype) return NNTC_FAIL(NNTC_BAD_DATA, "its dtype %s is neither built in nor registered", stored->info.dtype);
  if (nntc_dtype_is_float(dtype) || nntc_dtype_is_self_contained(dtype) || stored->scales) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "it is %s with no scales, and weights must be float or quantized",
                   stored->info.dtype);
}

static nntc_status read_zero_points(const nntc_elements *elements, int64_t total, int32_t *zero_points) {
  float numbers[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0; first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    NNTC_TRY(nntc_elements_read(elements, first, count, numbers));
    /* A value that is not an integer code becomes one that the range check refuses. */
    for (int64_t i = 0; i < count; i++) {
      zero_points[first + i] =
          fabsf(numbers[i]) < 0x1p24f && numbers[i] == floorf(numbers[i]) ? (int32_t)numbers[i] : INT32_MAX;
    }
  }
  return NNTC_OK;
}

nntc_status nntc_read_qparams(const nntc_stored_tensor *stored, const nntc_tensor *into) {
  if (!stored->scales) return NNTC_OK;
  const int64_t count = nntc_scale_count(into);
  NNTC_TRY(nntc_elements_read(&stored->scales->elements, 0, count, into->scales));
  if (stored->zero_points) NNTC_TRY(read_zero_points(&stored->zero_points->elements, count, into->zero_points));
  return nntc_check_qparams(into, into->scales, stored->zero_points ? into->zero_points : NULL);
}

nntc_status nntc_read_payload(const nntc_stored_tensor *stored, const nntc_tensor *into) {
  return nntc_elements_read_bytes(&stored->elements, 0, into->data, nntc_tensor_bytes(into));
}

static nntc_status cache_qparams(nntc_qparams_cache *cache, const nntc_stored_tensor *stored) {
  if (cache->owner == stored) return NNTC_OK;
  const size_t count = (size_t)nntc_scale_count(&stored->tensor);
  cache->owner = NULL;
  cache->tensor = stored->tensor;
  cache->tensor.scales =
      nntc_workspace_reserve(&cache->memory, count * (sizeof(float) + (stored->zero_points ? sizeof(int32_t) : 0)));
  if (!cache->tensor.scales) return NNTC_NO_MEMORY;
  if (stored->zero_points) cache->tensor.zero_points = (int32_t *)(cache->tensor.scales + count);
  NNTC_TRY(nntc_read_qparams(stored, &cache->tensor));
  cache->owner = stored;
  return NNTC_OK;
}

static nntc_status read_values(void *self, int64_t first, int64_t count, float *values) {
  const nntc_stored_source *source = self;
  NNTC_TRY(nntc_elements_read(&source->stored->elements, first, count, values));
  if (!source->stored->scales) return NNTC_OK;
  NNTC_TRY(cache_qparams(source->cache, source->stored));
  nntc_codes_to_values(&source->cache->tensor, first, count, values);
  return NNTC_OK;
}

nntc_source nntc_source_of_stored(nntc_stored_source *source) { return (nntc_source){read_values, source}; }

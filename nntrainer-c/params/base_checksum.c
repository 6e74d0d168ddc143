#include "nntrainer-c/params/base_checksum.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "nntrainer-c/formats/safetensors.h"
#include "nntrainer-c/formats/training_summary.h"
#include "nntrainer-c/params/values.h"

enum { CHECKSUM_LENGTH = 17 };

static bool is_frozen_weight(const nntc_parameter *parameter) {
  return parameter->frozen && parameter->spec->role != NNTC_ROLE_OPTIMIZER_STATE;
}

static uint32_t dtype_checksum(const nntc_tensor *tensor) {
  const nntc_format_text format = nntc_format_of(tensor);
  return (uint32_t)crc32(0, (const Bytef *)format.text, (uInt)strlen(format.text));
}

/* Continues the CRC of the values from wherever it has come to. */
static nntc_status complete_crc(nntc_source values, int64_t total, nntc_running_crc *crc) {
  float chunk[NNTC_CHUNK_FLOATS];
  for (int64_t first = crc->end / (int64_t)sizeof(float); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    NNTC_TRY(values.read(values.self, first, count, chunk));
    nntc_running_crc_add(crc, crc->end, chunk, (size_t)count * sizeof *chunk);
  }
  return NNTC_OK;
}

static nntc_status checksum_in_memory(nntc_parameter *parameter, nntc_weight_checksum *checksum) {
  nntc_running_crc crc = {0};
  NNTC_TRY(complete_crc(nntc_source_of_parameter(parameter), nntc_tensor_elements(&parameter->tensor), &crc));
  *checksum = (nntc_weight_checksum){true, dtype_checksum(&parameter->tensor), crc.value};
  return NNTC_OK;
}

static bool parse_checksum(const char *text, nntc_weight_checksum *checksum) {
  static const char digits[] = "0123456789abcdef";
  if (strspn(text, digits) != 8 || text[8] != ':' || strspn(text + 9, digits) != 8) return false;
  *checksum = (nntc_weight_checksum){true, (uint32_t)strtoul(text, NULL, 16), (uint32_t)strtoul(text + 9, NULL, 16)};
  return true;
}

static bool parse_base_checksums(const char *text, nntc_weight_checksum checksums[2]) {
  return parse_checksum(text, &checksums[0]) && text[CHECKSUM_LENGTH] == ' ' &&
         parse_checksum(text + CHECKSUM_LENGTH + 1, &checksums[1]);
}

static nntc_status record_checksums(nntc_region *region, nntc_metadata *metadata, const char *prefix, const char *name,
                                    const nntc_weight_checksum *checksums, size_t count, const char *dtype) {
  char *text = NNTC_NEW(region, char, count *(CHECKSUM_LENGTH + 1) + 1);
  const char *key = nntc_region_join(region, prefix, "", name);
  if (!text || !key) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    (void)snprintf(text + i * (CHECKSUM_LENGTH + 1), CHECKSUM_LENGTH + 2, "%08" PRIx32 ":%08" PRIx32 "%s",
                   checksums[i].dtype, checksums[i].values, i + 1 < count ? " " : "");
  }
  if (dtype) text = nntc_region_join(region, text, " ", dtype);
  return text ? NNTC_APPEND(region, metadata, (nntc_metadata_entry){key, text}) : NNTC_NO_MEMORY;
}

static nntc_status record_trained(nntc_region *region, nntc_metadata *metadata, const char *name) {
  const char *key = nntc_region_join(region, NNTC_TRAINED_KEY_PREFIX, "", name);
  return key ? NNTC_APPEND(region, metadata, (nntc_metadata_entry){key, "1"}) : NNTC_NO_MEMORY;
}

nntc_status nntc_record_base_checksums(const nntc_parameters *parameters, const nntc_weight_sources *from,
                                       nntc_region *region, nntc_metadata *metadata) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    nntc_parameter *parameter = &parameters->list.items[i];
    if (!is_frozen_weight(parameter)) continue;
    if (!nntc_is_base(parameters, from, i)) {
      NNTC_TRY(record_trained(region, metadata, parameter->name));
      continue;
    }
    nntc_weight_checksum checksums[2] = {parameter->origin,
                                         from ? from->by_parameter[i].origin : (nntc_weight_checksum){0}};
    if (!from) NNTC_TRY_IN(checksum_in_memory(parameter, &checksums[1]), "'%s'", parameter->name);
    if (from || !checksums[0].is_known) checksums[0] = checksums[1];
    const nntc_format_text held = nntc_format_of(&parameter->tensor);
    const nntc_weight_source *source = from ? &from->by_parameter[i] : NULL;
    const bool is_recorded = source && source->as_trained.is_known;
    if (is_recorded) checksums[1] = source->as_trained;
    const char *dtype = is_recorded ? source->trained_dtype : held.text;
    if (checksums[0].is_known) {
      NNTC_TRY(record_checksums(region, metadata, NNTC_BASE_KEY_PREFIX, parameter->name, checksums, 2, dtype));
    }
  }
  return NNTC_OK;
}

nntc_status nntc_record_trained(const nntc_parameters *parameters, nntc_region *region, nntc_metadata *metadata) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->frozen && parameter->was_trained) NNTC_TRY(record_trained(region, metadata, parameter->name));
  }
  return NNTC_OK;
}

nntc_status nntc_find_weight_metadata(nntc_weight_sources *s, const nntc_weight_file *file, const char *prefix,
                                      const char *name, const char **text) {
  const char *key = file ? nntc_region_join(&s->region, prefix, "", name) : "";
  *text = file && key ? nntc_safetensors_metadata(file, key) : NULL;
  return key ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_has_base_checksum(nntc_weight_sources *sources, const nntc_source_file *file,
                                   const nntc_parameter *parameter, bool *has_base_checksum) {
  const char *text;
  NNTC_TRY(nntc_find_weight_metadata(sources, file->safetensors, NNTC_BASE_KEY_PREFIX, parameter->name, &text));
  *has_base_checksum = text != NULL;
  return NNTC_OK;
}

/* The CRC of a whole tensor of fp32 is a part of its file's checksum, and need not be taken again. */
static bool shares_file_crc(const nntc_weight_source *from) {
  const nntc_stored_tensor *stored = from->source.stored;
  return nntc_is_verbatim(from) && stored->elements.crc && stored->tensor.dtype == &nntc_dtype_fp32 &&
         nntc_tensor_bytes(&stored->tensor) == stored->info.bytes;
}

static nntc_status checksum_in_file(const nntc_parameter *parameter, nntc_weight_source *from,
                                    nntc_weight_checksum *checksum) {
  const nntc_tensor fp32 = nntc_float_tensor(parameter->tensor.shape);
  const nntc_stored_tensor *stored = from->source.stored;
  const nntc_weight_file *file = from->file->safetensors;
  const bool is_shared = stored && shares_file_crc(from);
  NNTC_TRY(is_shared ? nntc_complete_crc(stored)
                     : complete_crc(from->values, nntc_tensor_elements(&fp32), &from->values_crc));
  *checksum = (nntc_weight_checksum){true, dtype_checksum(stored ? &stored->tensor : &fp32),
                                     is_shared ? stored->elements.crc->value : from->values_crc.value};
  checksum->may_be_copy = !file || !nntc_safetensors_metadata(file, NNTC_SUMMARY_KEY);
  return NNTC_OK;
}

static bool needs_origin(const nntc_parameter *parameter) {
  const bool is_rounded = nntc_role_is_quantized(parameter->spec->role) && parameter->tensor.dtype != &nntc_dtype_fp32;
  return is_frozen_weight(parameter) || is_rounded;
}

static nntc_status read_and_checksum(void *self, int64_t first, int64_t count, float *values) {
  const nntc_checksummed_source *source = self;
  NNTC_TRY(source->values.read(source->values.self, first, count, values));
  nntc_running_crc_add(source->crc, first * (int64_t)sizeof *values, values, (size_t)count * sizeof *values);
  return NNTC_OK;
}

nntc_source nntc_checksum_while_reading(const nntc_parameter *parameter, nntc_weight_source *from, nntc_source values,
                                        nntc_checksummed_source *wrapper) {
  if (!needs_origin(parameter) || from->origin.is_known || shares_file_crc(from)) return values;
  *wrapper = (nntc_checksummed_source){values, &from->values_crc};
  return (nntc_source){read_and_checksum, wrapper};
}

/* A file without a version may have been edited with another tool, so what it records is not believed. */
static nntc_status read_origin(nntc_weight_sources *s, const nntc_parameter *parameter, nntc_weight_source *from) {
  const nntc_weight_file *file = from->pretrained ? from->pretrained->safetensors : from->file->safetensors;
  const char *name = from->pretrained ? parameter->spec->name : parameter->name, *text;
  NNTC_TRY(nntc_find_weight_metadata(s, file, NNTC_ORIGIN_KEY_PREFIX, name, &text));
  if (!text || !file->info.format_version || !parse_checksum(text, &from->origin)) return NNTC_OK;
  from->origin.is_recorded = true;
  from->origin.may_be_copy = !nntc_safetensors_metadata(file, NNTC_SUMMARY_KEY);
  return NNTC_OK;
}

static nntc_status find_source_origin(const nntc_parameter *parameter, nntc_weight_source *from) {
  return from->origin.is_known ? NNTC_OK : checksum_in_file(parameter, from, &from->origin);
}

nntc_status nntc_origin_of(nntc_parameter *parameter, nntc_weight_checksum *checksum) {
  *checksum = parameter->origin;
  return checksum->is_known ? NNTC_OK : checksum_in_memory(parameter, checksum);
}

nntc_status nntc_record_origin(nntc_parameter *parameter, nntc_weight_source *from, const nntc_tensor *saved,
                               nntc_region *region, nntc_metadata *metadata) {
  nntc_weight_checksum checksum = from ? from->origin : parameter->origin;
  const bool is_exact = saved->dtype == &nntc_dtype_fp32 && parameter->tensor.dtype == &nntc_dtype_fp32;
  if (is_exact && !(checksum.is_known && checksum.is_recorded)) return NNTC_OK;
  NNTC_TRY_IN(from ? find_source_origin(parameter, from) : nntc_origin_of(parameter, &checksum), "'%s'",
              parameter->name);
  return record_checksums(region, metadata, NNTC_ORIGIN_KEY_PREFIX, parameter->name, from ? &from->origin : &checksum,
                          1, NULL);
}

typedef enum { SAME, DIFFERENT_DTYPE, DIFFERENT } comparison;

static comparison compare(const nntc_weight_checksum *base, const nntc_weight_checksum *checksums) {
  if (base->values == checksums[0].values || base->values == checksums[1].values) return SAME;
  return base->dtype == checksums[0].dtype || base->dtype == checksums[1].dtype ? DIFFERENT : DIFFERENT_DTYPE;
}

/* Either the weight's origin or its present values may match. If no file supplies it, the model's memory must. */
static nntc_status compare_base(const nntc_weight_sources *s, nntc_parameter *parameter, nntc_weight_source *from,
                                const nntc_weight_checksum *checksums, comparison *found) {
  *found = SAME;
  if (!from->values.read && !s->into_model) return NNTC_OK;
  nntc_weight_checksum origin = {0}, present = {0};
  NNTC_TRY(from->values.read ? find_source_origin(parameter, from) : nntc_origin_of(parameter, &origin));
  if (from->values.read) origin = from->origin;
  *found = compare(&origin, checksums);
  if (*found == SAME) return NNTC_OK;
  NNTC_TRY(from->values.read ? checksum_in_file(parameter, from, &present) : checksum_in_memory(parameter, &present));
  if (compare(&present, checksums) == SAME) {
    *found = SAME;
  } else if (!origin.may_be_copy) {
    *found = DIFFERENT;
  }
  return NNTC_OK;
}

nntc_status nntc_needs_base_weight(nntc_weight_sources *sources, const nntc_source_file *file,
                                   nntc_parameter *parameter, bool memory_serves, bool *is_needed) {
  nntc_weight_checksum checksums[2];
  const char *text;
  NNTC_TRY(nntc_find_weight_metadata(sources, file->safetensors, NNTC_BASE_KEY_PREFIX, parameter->name, &text));
  *is_needed = text && parse_base_checksums(text, checksums);
  if (!*is_needed || !memory_serves || !nntc_is_in_memory(sources, parameter)) return NNTC_OK;
  comparison found;
  /* Weights that have diverged have no checksum, and are no base. */
  *is_needed =
      compare_base(sources, parameter, &(nntc_weight_source){0}, checksums, &found) != NNTC_OK || found != SAME;
  return NNTC_OK;
}

void nntc_report_other_rounding(const nntc_weight_sources *sources, const nntc_parameters *parameters) {
  const nntc_source_file *last = nntc_last_source_file(sources);
  if (!last->has_base_checksum || !nntc_safetensors_has_metadata(last->safetensors, NNTC_RUN_KEY_PREFIX)) return;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_weight_checksum *trained = &sources->by_parameter[i].as_trained;
    nntc_weight_checksum held;
    if (!trained->is_known || checksum_in_memory(&parameters->list.items[i], &held) != NNTC_OK) continue;
    if (held.values == trained->values) continue;
    nntc_warn(sources->region.context, "%s: its run had the frozen '%s' rounded otherwise, so the results will differ",
              last->path, parameters->list.items[i].name);
    return;
  }
}

/* What a later file has trained over all of this one's weights is no part of this one's base. */
static nntc_status find_trained_later(nntc_weight_sources *s, const nntc_parameters *parameters,
                                      const nntc_source_file *file, const nntc_source_file *other, bool *is_later) {
  *is_later = other && other > file && other->has_base_checksum;
  for (size_t i = 0; *is_later && i < parameters->list.count; i++) {
    if (s->by_parameter[i].file == file) {
      NNTC_TRY(nntc_has_base_checksum(s, other, &parameters->list.items[i], is_later));
    }
  }
  return NNTC_OK;
}

static nntc_status check_file(nntc_weight_sources *s, const nntc_parameters *parameters, const nntc_source_file *file) {
  size_t unverified = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    nntc_parameter *parameter = &parameters->list.items[i];
    nntc_weight_source *from = &s->by_parameter[i];
    nntc_weight_checksum checksums[2];
    const char *text;
    NNTC_TRY(nntc_find_weight_metadata(s, file->safetensors, NNTC_BASE_KEY_PREFIX, parameter->name, &text));
    if (!text || from->file == file || (from->is_misshapen && file->names_base)) continue;
    bool is_trained_later;
    NNTC_TRY(find_trained_later(s, parameters, file, from->file, &is_trained_later));
    if (is_trained_later) continue;
    if (!parse_base_checksums(text, checksums)) {
      return NNTC_FAIL(NNTC_BAD_DATA, "the checksum of its base's '%s' is malformed", parameter->name);
    }
    from->as_trained = checksums[1];
    const char *rest = text + (size_t)2 * CHECKSUM_LENGTH + 1;
    from->trained_dtype = *rest == ' ' ? rest + 1 : NULL;
    comparison found;
    NNTC_TRY(compare_base(s, parameter, from, checksums, &found));
    if (found != SAME && !from->values.read && parameter->provenance == NNTC_INITIALIZED) {
      return NNTC_FAIL(NNTC_BAD_DATA, "'%s' of its base is not loaded; load the base before it, or with it",
                       parameter->name);
    }
    const char *place = from->values.read ? from->path : "the model";
    if (found == DIFFERENT || (found != SAME && from->file && from->file->is_base_file)) {
      return NNTC_FAIL(NNTC_BAD_DATA, "it was trained on another base: '%s' in %s is not what it was", parameter->name,
                       place);
    }
    /* Release 0.1.0 named no dtype and recorded no conversion, and its files must keep loading. */
    if (found == DIFFERENT_DTYPE && from->trained_dtype) {
      return NNTC_FAIL(NNTC_BAD_DATA,
                       "it was trained on another base: '%s' in %s has another dtype, and no record of being converted "
                       "from that base; load the base itself, or convert it again with nntc quantize",
                       parameter->name, place);
    }
    unverified += found != SAME;
  }
  if (unverified) {
    nntc_warn(s->region.context, "%s: %zu weights of its base have another dtype now, and so cannot be checked",
              file->path, unverified);
  }
  return NNTC_OK;
}

nntc_status nntc_read_origins(nntc_weight_sources *sources, const nntc_parameters *parameters) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    nntc_weight_source *from = &sources->by_parameter[i];
    const char *trained;
    if (!from->values.read) continue;
    NNTC_TRY(nntc_find_weight_metadata(sources, from->file->safetensors, NNTC_TRAINED_KEY_PREFIX, parameter->name,
                                       &trained));
    from->was_trained = trained != NULL;
    NNTC_TRY(read_origin(sources, parameter, from));
  }
  return NNTC_OK;
}

nntc_status nntc_check_base(nntc_weight_sources *sources, const nntc_parameters *parameters) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    nntc_weight_source *from = &sources->by_parameter[i];
    if (!from->values.read || !needs_origin(parameter)) continue;
    NNTC_TRY_IN(find_source_origin(parameter, from), "%s: tensor '%s'", from->path, parameter->name);
  }
  for (size_t f = 0; f < sources->file_count; f++) {
    const nntc_source_file *file = &sources->files[f];
    if (file->has_base_checksum) NNTC_TRY_IN(check_file(sources, parameters, file), "%s", file->path);
  }
  return NNTC_OK;
}

nntc_status nntc_format_as_trained(const nntc_context *context, const nntc_parameter *parameter,
                                   const nntc_weight_source *from, nntc_tensor *tensor) {
  *tensor = nntc_float_tensor(parameter->tensor.shape);
  const nntc_format_text held = nntc_format_of(parameter->frozen ? &parameter->tensor : tensor);
  const char *dtype = from->trained_dtype ? from->trained_dtype : held.text;
  const nntc_weight_checksum *trained = &from->as_trained;
  if (trained->is_known && !from->trained_dtype && trained->dtype != dtype_checksum(&parameter->tensor)) {
    if (trained->values == from->origin.values || trained->dtype == dtype_checksum(tensor)) return NNTC_OK;
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "the adapter was trained over another dtype; set frozen_dtype or weight_dtype as it was then");
  }
  nntc_format format;
  NNTC_TRY(nntc_parse_format(context, dtype, &format));
  return nntc_tensor_in_format(&format, parameter->tensor.shape, NNTC_ROW_MAJOR, tensor);
}

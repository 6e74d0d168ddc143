#include "nntrainer-c/params/base_checksum.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "nntrainer-c/formats/safetensors.h"
#include "nntrainer-c/formats/training_summary.h"
#include "nntrainer-c/params/values.h"

enum { MARK_LENGTH = 17 };

static bool is_frozen_weight(const nntc_parameter *parameter) {
  return parameter->frozen && parameter->spec.role != NNTC_ROLE_OPTIMIZER_STATE;
}

static uint32_t form_checksum(const nntc_raw_tensor *tensor) {
  const nntc_format_text format = nntc_format_of(tensor);
  return (uint32_t)crc32(0, (const Bytef *)format.text, (uInt)strlen(format.text));
}

static nntc_status take_mark(nntc_source values, const nntc_raw_tensor *form, int64_t total,
                             nntc_weight_checksum *mark) {
  float chunk[NNTC_CHUNK_FLOATS];
  uLong crc = 0;
  for (int64_t first = 0; first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    NNTC_TRY(values.read(values.self, first, count, chunk));
    crc = crc32(crc, (const Bytef *)chunk, (uInt)count * sizeof *chunk);
  }
  *mark = (nntc_weight_checksum){true, form_checksum(form), (uint32_t)crc};
  return NNTC_OK;
}

static nntc_status mark_held(nntc_parameter *parameter, nntc_weight_checksum *mark) {
  return take_mark(nntc_source_of_parameter(parameter), &parameter->tensor, nntc_tensor_elements(&parameter->tensor),
                   mark);
}

static bool parse_mark(const char *text, nntc_weight_checksum *mark) {
  static const char digits[] = "0123456789abcdef";
  if (strspn(text, digits) != 8 || text[8] != ':' || strspn(text + 9, digits) != 8) return false;
  *mark = (nntc_weight_checksum){true, (uint32_t)strtoul(text, NULL, 16), (uint32_t)strtoul(text + 9, NULL, 16)};
  return true;
}

static nntc_status note_marks(nntc_region *region, nntc_metadata *metadata, const char *prefix, const char *name,
                              const nntc_weight_checksum *marks, size_t count, const char *dtype) {
  char *text = NNTC_NEW(region, char, count *(MARK_LENGTH + 1) + 1);
  const char *key = nntc_region_join(region, prefix, "", name);
  if (!text || !key) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    (void)snprintf(text + i * (MARK_LENGTH + 1), MARK_LENGTH + 2, "%08" PRIx32 ":%08" PRIx32 "%s", marks[i].form,
                   marks[i].values, i + 1 < count ? " " : "");
  }
  if (dtype) text = nntc_region_join(region, text, " ", dtype);
  return text ? NNTC_APPEND(region, metadata, (nntc_metadata_entry){key, text}) : NNTC_NO_MEMORY;
}

static nntc_status note_trained(nntc_region *region, nntc_metadata *metadata, const char *name) {
  const char *key = nntc_region_join(region, NNTC_TRAINED_KEY_PREFIX, "", name);
  return key ? NNTC_APPEND(region, metadata, (nntc_metadata_entry){key, "1"}) : NNTC_NO_MEMORY;
}

nntc_status nntc_record_base_checksums(const nntc_parameters *parameters, const nntc_weight_sources *from,
                                       nntc_region *region, nntc_metadata *metadata) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    nntc_parameter *parameter = &parameters->list.items[i];
    if (!is_frozen_weight(parameter)) continue;
    if (!nntc_is_base(parameters, from, i)) {
      NNTC_TRY(note_trained(region, metadata, parameter->name));
      continue;
    }
    nntc_weight_checksum marks[2] = {parameter->origin, from ? from->by_parameter[i].mark : (nntc_weight_checksum){0}};
    if (!from) NNTC_TRY_IN(mark_held(parameter, &marks[1]), "'%s'", parameter->name);
    if (from || !marks[0].is_known) marks[0] = marks[1];
    const nntc_format_text held = nntc_format_of(&parameter->tensor);
    const nntc_weight_source *source = from ? &from->by_parameter[i] : NULL;
    const bool was_tied = source && source->as_trained.is_known;
    if (was_tied) marks[1] = source->as_trained;
    const char *dtype = was_tied ? source->trained_dtype : held.text;
    if (marks[0].is_known)
      NNTC_TRY(note_marks(region, metadata, NNTC_BASE_KEY_PREFIX, parameter->name, marks, 2, dtype));
  }
  return NNTC_OK;
}

nntc_status nntc_note_trained(const nntc_parameters *parameters, nntc_region *region, nntc_metadata *metadata) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->frozen && parameter->was_trained) NNTC_TRY(note_trained(region, metadata, parameter->name));
  }
  return NNTC_OK;
}

static nntc_status note_of(nntc_weight_sources *s, const nntc_weight_file *file, const char *prefix, const char *name,
                           const char **text) {
  const char *key = file ? nntc_region_join(&s->region, prefix, "", name) : "";
  *text = file && key ? nntc_safetensors_metadata(file, key) : NULL;
  return key ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_is_tied_to(nntc_weight_sources *sources, const nntc_source_file *file, const nntc_parameter *parameter,
                            bool *is_tied) {
  const char *text;
  NNTC_TRY(note_of(sources, file->safetensors, NNTC_BASE_KEY_PREFIX, parameter->name, &text));
  *is_tied = text != NULL;
  return NNTC_OK;
}

static nntc_status mark_stored(const nntc_parameter *parameter, const nntc_weight_source *from,
                               nntc_weight_checksum *mark) {
  const nntc_raw_tensor fp32 = nntc_float_tensor(parameter->tensor.shape);
  const nntc_weight_file *file = from->file->safetensors;
  NNTC_TRY(take_mark(from->values, from->source.stored ? &from->source.stored->tensor : &fp32,
                     nntc_tensor_elements(&fp32), mark));
  mark->may_be_copy = !file || !nntc_safetensors_metadata(file, NNTC_SUMMARY_KEY);
  return NNTC_OK;
}

/* A file without a version may have been edited with another tool, so what it records is not believed. */
static nntc_status read_origin(nntc_weight_sources *s, const nntc_parameter *parameter, nntc_weight_source *from) {
  const nntc_weight_file *file = from->file->safetensors;
  const char *text;
  NNTC_TRY(note_of(s, file, NNTC_ORIGIN_KEY_PREFIX, parameter->name, &text));
  if (!text || !file->info.format_version || !parse_mark(text, &from->mark)) return NNTC_OK;
  from->mark.is_recorded = true;
  from->mark.may_be_copy = !nntc_safetensors_metadata(file, NNTC_SUMMARY_KEY);
  return NNTC_OK;
}

static nntc_status mark_supplied(const nntc_parameter *parameter, nntc_weight_source *from) {
  return from->mark.is_known ? NNTC_OK : mark_stored(parameter, from, &from->mark);
}

nntc_status nntc_origin_of(nntc_parameter *parameter, nntc_weight_checksum *mark) {
  *mark = parameter->origin;
  return mark->is_known ? NNTC_OK : mark_held(parameter, mark);
}

nntc_status nntc_note_origin(nntc_parameter *parameter, nntc_weight_source *from, const nntc_raw_tensor *saved,
                             nntc_region *region, nntc_metadata *metadata) {
  nntc_weight_checksum mark = from ? from->mark : parameter->origin;
  const bool is_exact = saved->dtype == &nntc_dtype_fp32 && parameter->tensor.dtype == &nntc_dtype_fp32;
  if (is_exact && !(mark.is_known && mark.is_recorded)) return NNTC_OK;
  NNTC_TRY_IN(from ? mark_supplied(parameter, from) : nntc_origin_of(parameter, &mark), "'%s'", parameter->name);
  return note_marks(region, metadata, NNTC_ORIGIN_KEY_PREFIX, parameter->name, from ? &from->mark : &mark, 1, NULL);
}

typedef enum { SAME, OTHER_DTYPE, OTHER } likeness;

static likeness compare(const nntc_weight_checksum *base, const nntc_weight_checksum *marks) {
  if (base->values == marks[0].values || base->values == marks[1].values) return SAME;
  return base->form == marks[0].form || base->form == marks[1].form ? OTHER : OTHER_DTYPE;
}

/* Either the weight's origin or its present values may match. If no file supplies it, the model's memory must. */
static nntc_status compare_base(const nntc_weight_sources *s, nntc_parameter *parameter, nntc_weight_source *from,
                                const nntc_weight_checksum *marks, likeness *found) {
  *found = SAME;
  if (!from->values.read && !s->into_model) return NNTC_OK;
  nntc_weight_checksum origin, present;
  NNTC_TRY(from->values.read ? mark_supplied(parameter, from) : nntc_origin_of(parameter, &origin));
  if (from->values.read) origin = from->mark;
  *found = compare(&origin, marks);
  if (*found == SAME) return NNTC_OK;
  NNTC_TRY(from->values.read ? mark_stored(parameter, from, &present) : mark_held(parameter, &present));
  if (compare(&present, marks) == SAME) {
    *found = SAME;
  } else if (!origin.may_be_copy) {
    *found = OTHER;
  }
  return NNTC_OK;
}

/* What a later file has trained over all of this one's weights is no part of this one's base. */
static nntc_status find_trained_later(nntc_weight_sources *s, const nntc_parameters *parameters,
                                      const nntc_source_file *tied, const nntc_source_file *other, bool *is_later) {
  *is_later = other && other > tied && other->is_tied;
  for (size_t i = 0; *is_later && i < parameters->list.count; i++) {
    if (s->by_parameter[i].file == tied) NNTC_TRY(nntc_is_tied_to(s, other, &parameters->list.items[i], is_later));
  }
  return NNTC_OK;
}

static nntc_status check_file(nntc_weight_sources *s, const nntc_parameters *parameters, const nntc_source_file *file) {
  size_t unproven = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    nntc_parameter *parameter = &parameters->list.items[i];
    nntc_weight_source *from = &s->by_parameter[i];
    nntc_weight_checksum marks[2];
    const char *text;
    NNTC_TRY(note_of(s, file->safetensors, NNTC_BASE_KEY_PREFIX, parameter->name, &text));
    if (!text || from->file == file) continue;
    bool is_trained_later;
    NNTC_TRY(find_trained_later(s, parameters, file, from->file, &is_trained_later));
    if (is_trained_later) continue;
    if (!parse_mark(text, &marks[0]) || text[MARK_LENGTH] != ' ' || !parse_mark(text + MARK_LENGTH + 1, &marks[1])) {
      return NNTC_FAIL(NNTC_BAD_DATA, "the checksum of its base's '%s' is malformed", parameter->name);
    }
    from->as_trained = marks[1];
    const char *rest = text + (size_t)2 * MARK_LENGTH + 1;
    from->trained_dtype = *rest == ' ' ? rest + 1 : NULL;
    likeness found;
    NNTC_TRY(compare_base(s, parameter, from, marks, &found));
    if (found != SAME && !from->values.read && parameter->provenance == NNTC_INITIALIZED) {
      return NNTC_FAIL(NNTC_BAD_DATA, "'%s' of its base is not loaded; load the base before it, or with it",
                       parameter->name);
    }
    const char *place = from->values.read ? from->path : "the model";
    if (found == OTHER) {
      return NNTC_FAIL(NNTC_BAD_DATA, "it was trained on another base: '%s' in %s is not what it was", parameter->name,
                       place);
    }
    /* Release 0.1.0 named no dtype and recorded no conversion, and its files must keep loading. */
    if (found == OTHER_DTYPE && from->trained_dtype) {
      return NNTC_FAIL(NNTC_BAD_DATA,
                       "it was trained on another base: '%s' in %s has another dtype, and no record of being converted "
                       "from that base; load the base itself, or convert it again with nntc quantize",
                       parameter->name, place);
    }
    unproven += found != SAME;
  }
  if (unproven) {
    nntc_warn(s->region.context, "%s: %zu weights of its base have another dtype now, and so cannot be checked",
              file->path, unproven);
  }
  return NNTC_OK;
}

nntc_status nntc_check_base(nntc_weight_sources *sources, const nntc_parameters *parameters) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    nntc_weight_source *from = &sources->by_parameter[i];
    const char *trained;
    if (!from->values.read) continue;
    NNTC_TRY(note_of(sources, from->file->safetensors, NNTC_TRAINED_KEY_PREFIX, parameter->name, &trained));
    from->was_trained = trained != NULL;
    NNTC_TRY(read_origin(sources, parameter, from));
    const bool is_rounded = nntc_role_is_quantized(parameter->spec.role) && parameter->tensor.dtype != &nntc_dtype_fp32;
    if (!is_frozen_weight(parameter) && !is_rounded) continue;
    NNTC_TRY_IN(mark_supplied(parameter, from), "%s: tensor '%s'", from->path, parameter->name);
  }
  for (size_t f = 0; f < sources->file_count; f++) {
    const nntc_source_file *file = &sources->files[f];
    if (file->is_tied) NNTC_TRY_IN(check_file(sources, parameters, file), "%s", file->path);
  }
  return NNTC_OK;
}

nntc_status nntc_format_as_trained(const nntc_context *context, const nntc_parameter *parameter,
                                   const nntc_weight_source *from, nntc_raw_tensor *tensor) {
  *tensor = nntc_float_tensor(parameter->tensor.shape);
  const nntc_format_text held = nntc_format_of(parameter->frozen ? &parameter->tensor : tensor);
  const char *dtype = from->trained_dtype ? from->trained_dtype : held.text;
  const nntc_weight_checksum *trained = &from->as_trained;
  if (trained->is_known && !from->trained_dtype && trained->form != form_checksum(&parameter->tensor)) {
    if (trained->values == from->mark.values || trained->form == form_checksum(tensor)) return NNTC_OK;
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "the adapter was trained over another dtype; set frozen_dtype or weight_dtype as it was then");
  }
  nntc_format format;
  NNTC_TRY(nntc_parse_format(context, dtype, &format));
  return nntc_tensor_in_format(&format, parameter->tensor.shape, NNTC_ROW_MAJOR, tensor);
}

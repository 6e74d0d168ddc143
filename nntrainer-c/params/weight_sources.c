#include "nntrainer-c/params/weight_sources.h"

#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/formats/bundle.h"
#include "nntrainer-c/params/base_checksum.h"
#include "nntrainer-c/params/base_files.h"
#include "nntrainer-c/params/own_weights.h"
#include "nntrainer-c/params/schema.h"
#include "nntrainer-c/params/tensor_names.h"
#include "nntrainer-c/params/weight_checks.h"

static void take_metadata(const nntc_source_file *file, const char *key, nntc_source_metadata *item) {
  const char *text = nntc_safetensors_metadata(file->safetensors, key);
  if (text) *item = (nntc_source_metadata){text, file->path};
}

static nntc_status match_names(nntc_weight_sources *s, nntc_source_file *file, const nntc_parameters *parameters,
                               nntc_texts renames) {
  nntc_weight_file *stored = file->safetensors;
  file->wanted = NNTC_NEW(&s->region, bool, stored->stored_count);
  file->names = NNTC_NEW(&s->region, const char *, stored->stored_count);
  if (!file->wanted || !file->names) return NNTC_NO_MEMORY;
  NNTC_TRY_IN(nntc_rename_tensors(stored, renames, &parameters->by_name, file->names), "%s", file->path);
  file->needs_base = file->has_base_checksum = nntc_safetensors_has_metadata(stored, NNTC_BASE_KEY_PREFIX);
  file->names_base = nntc_safetensors_has_metadata(stored, NNTC_BASE_FILE_KEY_PREFIX);
  for (size_t i = 0; i < stored->stored_count && !file->needs_base; i++) {
    bool has_matrix = true;
    if (nntc_adapted_layer_length(file->names[i])) {
      NNTC_TRY(nntc_find_adapted_matrix(&s->region, file->names[i], &stored->by_name, &has_matrix));
    }
    file->needs_base = !has_matrix;
  }
  return NNTC_OK;
}

nntc_status nntc_source_file_open(nntc_weight_sources *sources, nntc_source_file *file, nntc_file from,
                                  const nntc_parameters *parameters, nntc_paths paths, nntc_run_progress *progress) {
  if (paths.known_files) NNTC_TRY(nntc_known_files_add_input(paths.known_files, from, &file->known_number));
  if (file->safetensors) return match_names(sources, file, parameters, paths.renames);
  file->format = paths.format.type;
  return file->format->open(paths.format.config, file->path, parameters, &sources->region, &file->positional, progress);
}

static nntc_status open_files(nntc_weight_sources *s, const nntc_parameters *parameters, nntc_paths paths) {
  size_t max_base_files = 0;
  for (size_t i = 0; i < paths.count; i++) {
    const nntc_weight_file *file = paths.opened[i];
    if (file && nntc_safetensors_has_metadata(file, NNTC_BASE_FILE_KEY_PREFIX)) max_base_files = parameters->list.count;
  }
  s->files = NNTC_NEW(&s->region, nntc_source_file, paths.count + 1 + max_base_files);
  if (!s->files) return NNTC_NO_MEMORY;
  s->files[paths.count].is_own = true;
  s->bundle = paths.bundle;
  s->into_model = paths.into_model;
  s->keeps_base = paths.into_model && !parameters->is_inconsistent;
  for (size_t i = 0; i < paths.count; i++) {
    nntc_source_file *file = &s->files[s->file_count++];
    const nntc_file from = nntc_paths_at(&paths, i);
    *file = (nntc_source_file){nntc_file_name(&from), paths.opened[i]};
    s->progress = (nntc_run_progress){0};
    NNTC_TRY(nntc_source_file_open(s, file, from, parameters, paths, &s->progress));
    s->progress.is_known &= !s->files[0].needs_base;
    s->keeps_base &= file->needs_base;
  }
  return NNTC_OK;
}

static nntc_status read_sum(void *self, int64_t first, int64_t count, float *values) {
  nntc_weight_source *found = self;
  const nntc_source base = nntc_source_of_stored(&found->source), addend = nntc_source_of_stored(&found->addend);
  NNTC_TRY(base.read(base.self, first, count, values));
  float more[NNTC_MAX_BLOCK_ELEMENTS];
  for (int64_t done = 0, run; done < count; done += run) {
    run = nntc_min(count - done, NNTC_COUNT(more));
    NNTC_TRY(addend.read(addend.self, first + done, run, more));
    for (int64_t i = 0; i < run; i++) values[done + i] += more[i];
  }
  return NNTC_OK;
}

static nntc_status read_scaled(void *self, int64_t first, int64_t count, float *values) {
  nntc_weight_source *found = self;
  const nntc_source stored = nntc_source_of_stored(&found->source);
  NNTC_TRY(stored.read(stored.self, first, count, values));
  for (int64_t i = 0; i < count; i++) values[i] *= found->factor;
  return NNTC_OK;
}

/* The model's scale is compiled in, so the second matrix of the adapter makes up the difference. */
static nntc_status apply_peft_scale(const nntc_parameter *parameter, nntc_weight_source *found) {
  const nntc_peft_info *peft = &found->file->peft;
  const double scale = found->source.stored->lora_scale;
  if (peft->has_prefix && !peft->has_config && !parameter->spec->has_lora_alpha) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "there is no " NNTC_PEFT_CONFIG " beside it; add that, or set lora_alpha beside lora_rank");
  }
  if (!peft->has_config || scale == 0) return NNTC_OK;
  found->factor = (float)(scale / parameter->spec->lora_scale);
  found->values = (nntc_source){read_scaled, found};
  return NNTC_OK;
}

static nntc_status check_same_values(nntc_weight_sources *s, nntc_weight_source *found, nntc_stored_weight other) {
  const nntc_stored_tensor *stored = found->source.stored;
  nntc_stored_source sources[] = {{stored, &s->cache}, {other.tensor, &s->cache}};
  const int64_t total = nntc_shape_elements(&stored->info.shape);
  bool is_same = nntc_shape_equal(&stored->info.shape, &other.tensor->info.shape);
  float values[2][NNTC_MAX_BLOCK_ELEMENTS];
  for (int64_t first = 0, run; is_same && stored != other.tensor && first < total; first += run) {
    run = nntc_min(total - first, NNTC_MAX_BLOCK_ELEMENTS);
    for (size_t i = 0; i < NNTC_COUNT(sources); i++) {
      const nntc_source source = nntc_source_of_stored(&sources[i]);
      NNTC_TRY_IN(nntc_check_readable(sources[i].stored), "tensor '%s'", sources[i].stored->info.name);
      NNTC_TRY(source.read(source.self, first, run, values[i]));
    }
    is_same = memcmp(values[0], values[1], (size_t)run * sizeof(float)) == 0;
  }
  if (is_same) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "tensors '%s' and '%s' differ, but tying or shared_from makes them one weight",
                   stored->info.name, other.tensor->info.name);
}

static bool is_same_file(const nntc_source_file *a, const nntc_source_file *b) {
  if (!a->safetensors || !b->safetensors) return false;
  const char *first = a->safetensors->info.checksum, *second = b->safetensors->info.checksum;
  return first && second && strcmp(first, second) == 0;
}

static nntc_status match_in_file(nntc_weight_sources *s, nntc_source_file *file, const nntc_parameters *parameters,
                                 size_t index, const char *name, bool partial) {
  const nntc_parameter *parameter = &parameters->list.items[index];
  nntc_weight_source *found = &s->by_parameter[index];
  const bool is_moment = parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE;
  const bool resumes_from_file = s->progress.is_known && file == &s->files[s->file_count - 1];
  nntc_stored_weight stored = {0};
  if (file->is_base_file && s->base_file_of[index] != file) return NNTC_OK;
  if (file->safetensors) {
    if (!is_moment) {
      NNTC_TRY(nntc_find_stored_weight(file->safetensors, file->wanted, parameters, parameter, name, &stored));
    }
    if (!stored.tensor) return NNTC_OK;
    if (found->file == file)
      return partial && !nntc_is_indivisible(file) ? NNTC_OK : check_same_values(s, found, stored);
  } else if (!file->format->find_tensor(file->positional, index) || (is_moment && !resumes_from_file)) {
    return NNTC_OK;
  }
  if (found->file && found->file->needs_base && !file->needs_base) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it would replace '%s' of %s; load that file last", name, found->path);
  }
  if (found->file && nntc_is_indivisible(found->file)) {
    if (is_same_file(found->file, file)) return NNTC_OK;
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "it would replace '%s' of %s, and an adapter or a file of what was trained must be applied in "
                     "full; load only one of the two",
                     name, found->path);
  }
  if (!file->safetensors) {
    *found = (nntc_weight_source){file->path, .positional = file->format->find_tensor(file->positional, index),
                                  .file = file};
    return file->format->open_tensor(file->positional, found->positional, &found->values);
  }
  *found = (nntc_weight_source){file->path, .source = {stored.tensor, &s->cache}, .addend = {stored.addend, &s->cache},
                                .file = file};
  found->values = stored.addend ? (nntc_source){read_sum, found} : nntc_source_of_stored(&found->source);
  const nntc_shape outer = nntc_outer_shape(parameter, stored.tensor->tensor.dtype);
  if (nntc_is_transposed_in(parameter, stored.tensor->tensor.dtype)) {
    return nntc_transpose_source(&found->values, &outer, &s->band, &s->region);
  }
  return parameter->spec->role == NNTC_ROLE_ADAPTER ? apply_peft_scale(parameter, found) : NNTC_OK;
}

/* A shared weight may be stored under the name of any layer that uses it. */
static nntc_status match_file(nntc_weight_sources *s, nntc_source_file *file, const nntc_parameters *parameters,
                              bool partial) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    NNTC_TRY(match_in_file(s, file, parameters, i, parameters->list.items[i].name, partial));
  }
  if (!file->safetensors) return NNTC_OK;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_texts *tied = &parameters->list.items[i].spec->tied_names;
    for (size_t k = 0; k < tied->count; k++) NNTC_TRY(match_in_file(s, file, parameters, i, tied->items[k], partial));
  }
  for (size_t i = 0; i < parameters->uses.count; i++) {
    const nntc_weight_use use = parameters->uses.items[i];
    const nntc_parameter *parameter = &parameters->list.items[use.parameter];
    if (nntc_same_name(use.layer, parameter->layer) || parameter->spec->is_range) continue;
    const char *name = nntc_region_join(&s->region, use.layer, ".", parameter->spec->name);
    if (!name) return NNTC_NO_MEMORY;
    if (nntc_name_index_find(&parameters->by_name, name, &(size_t){0})) continue;
    NNTC_TRY(match_in_file(s, file, parameters, use.parameter, name, partial));
  }
  if (file->is_base_file) return NNTC_OK;
  take_metadata(file, NNTC_SCHEMA_KEY, &s->schema);
  take_metadata(file, NNTC_INPUT_RANGES_KEY, &s->input_ranges);
  return NNTC_OK;
}

static nntc_status match_all_files(nntc_weight_sources *s, const nntc_parameters *parameters, bool partial) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_pretrained *pretrained = parameters->list.items[i].pretrained;
    if (pretrained) s->files[s->file_count].path = pretrained->path;
  }
  if (s->bundle) s->files[s->file_count] = (nntc_source_file){s->bundle->file->path, s->bundle->file, .is_own = true};
  for (size_t i = 0; i < parameters->list.count; i++) s->by_parameter[i].path = nntc_last_source_file(s)->path;
  for (int pass = 0; pass < 2; pass++) {
    for (nntc_source_file *file = s->files; file < s->files + s->file_count; file++) {
      const bool waits_for_base = file->needs_base && nntc_is_indivisible(&s->files[0]);
      if (waits_for_base == pass) NNTC_TRY_IN(match_file(s, file, parameters, partial), "%s", file->path);
    }
  }
  return NNTC_OK;
}

static nntc_status match_base_files(nntc_weight_sources *s, const nntc_parameters *parameters, nntc_paths paths,
                                    bool partial) {
  s->base_file_of = NNTC_NEW(&s->region, const nntc_source_file *, parameters->list.count);
  if (!s->base_file_of) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_open_base_files(s, parameters, paths, partial));
  for (nntc_source_file *file = nntc_base_files(s); file < nntc_base_files(s) + s->base_file_count; file++) {
    if (file->safetensors || file->positional) NNTC_TRY_IN(match_file(s, file, parameters, true), "%s", file->path);
  }
  return NNTC_OK;
}

static nntc_status name_missing_base(const nntc_weight_sources *s, nntc_status status) {
  if (status != NNTC_BAD_DATA || !s->missing_base) return status;
  nntc_error_context("load the checkpoint's base first, which was %s", s->missing_base);
  return status;
}

static nntc_status find_sources(nntc_weight_sources *sources, const nntc_parameters *parameters, nntc_paths paths,
                                bool partial) {
  NNTC_TRY(open_files(sources, parameters, paths));
  for (size_t i = 0; i < paths.count; i++) {
    const bool is_at_path = nntc_paths_at(&paths, i).kind == NNTC_AT_PATH;
    if (paths.opened[i]) NNTC_TRY(nntc_read_peft_config(paths.opened[i], is_at_path, &sources->files[i].peft));
  }
  sources->by_parameter = NNTC_NEW(&sources->region, nntc_weight_source, parameters->list.count);
  if (!sources->by_parameter) return NNTC_NO_MEMORY;
  NNTC_TRY(match_all_files(sources, parameters, partial));
  for (const nntc_source_file *file = sources->files; file < sources->files + paths.count; file++) {
    if (file->safetensors)
      NNTC_TRY_IN(nntc_check_nothing_dropped(sources, file, parameters, partial), "%s", file->path);
  }
  NNTC_TRY(match_base_files(sources, parameters, paths, partial));
  NNTC_TRY(nntc_supply_own_weights(sources, parameters, partial));
  if (!paths.count && paths.into_model) return nntc_read_origins(sources, parameters);
  NNTC_TRY(nntc_check_adapters(sources, parameters));
  NNTC_TRY(nntc_check_coverage(sources, parameters, partial));
  if (partial) NNTC_TRY(nntc_supply_own_weights(sources, parameters, partial)); /* In place of misshapen tensors. */
  return nntc_read_origins(sources, parameters);
}

nntc_status nntc_weight_sources_open(nntc_weight_sources *sources, const nntc_context *context,
                                     const nntc_parameters *parameters, nntc_paths paths, bool partial) {
  *sources =
      (nntc_weight_sources){.region.context = context, .cache.memory.context = context, .band.memory.context = context};
  return name_missing_base(sources, find_sources(sources, parameters, paths, partial));
}

nntc_status nntc_weight_sources_verify(nntc_weight_sources *sources, const nntc_parameters *parameters,
                                       nntc_paths paths, bool partial) {
  const nntc_context *context = sources->region.context;
  NNTC_TRY(nntc_paths_verify(&paths));
  for (size_t i = 0; i < sources->base_file_count; i++) {
    const nntc_source_file *file = &nntc_base_files(sources)[i];
    if (file->safetensors) NNTC_TRY_IN(nntc_safetensors_verify(file->safetensors), "%s", file->path);
  }
  NNTC_TRY(name_missing_base(sources, nntc_check_base(sources, parameters)));
  NNTC_TRY(nntc_check_own_files_unchanged(sources, parameters));
  NNTC_TRY(nntc_check_earlier_files(sources, parameters, partial));
  for (size_t i = 0; i < paths.count; i++)
    nntc_report_other_computation(&sources->files[i], paths.computations, context);
  return NNTC_OK;
}

nntc_status nntc_files_keep_base(const nntc_context *context, const nntc_parameters *parameters, nntc_paths paths,
                                 bool *keeps_base) {
  nntc_weight_sources sources = {.region.context = context};
  *keeps_base = false;
  for (size_t i = 0; i < paths.count; i++) {
    if (!paths.opened[i]) return NNTC_OK;
  }
  paths.into_model = true;
  const nntc_status status = open_files(&sources, parameters, paths);
  *keeps_base = sources.keeps_base;
  nntc_weight_sources_close(&sources);
  return status;
}

bool nntc_files_replace_original(const nntc_paths *paths, const nntc_parameter *parameter) {
  const nntc_weight_storage *storage = parameter->storage;
  const bool has_key = storage->own.dtype || (parameter->frozen && storage->if_frozen.dtype == parameter->tensor.dtype);
  if (has_key || parameter->tensor.dtype != storage->original.dtype) return false;
  for (size_t i = 0, at; i < paths->count; i++) {
    const nntc_weight_file *file = paths->opened[i];
    if (!file || nntc_has_base_in_other_dtype(file, parameter)) return true;
    const bool is_found = nntc_name_index_find(&file->by_name, parameter->name, &at);
    if (is_found && file->tensors[at].tensor.dtype != parameter->tensor.dtype) return true;
  }
  return false;
}

bool nntc_widens_exactly(const nntc_tensor *stored, const nntc_tensor *into) {
  const nntc_dtype *from = stored->dtype, *to = into->dtype;
  return from->quantizer == &nntc_quantizer_affine && to->quantizer == from->quantizer && !into->zero_points &&
         from->max_code - from->min_code <= to->max_code && stored->scheme.axis == into->scheme.axis &&
         stored->scheme.group_size == into->scheme.group_size;
}

void nntc_weight_sources_close(nntc_weight_sources *sources) {
  for (size_t i = 0; sources->files && i <= sources->file_count + sources->base_file_count; i++) {
    const nntc_source_file *file = &sources->files[i];
    nntc_mapping_release(file->mapping);
    if (file->positional) file->format->close(file->positional);
    if (file->is_base_file) nntc_safetensors_close(file->safetensors);
  }
  nntc_workspace_release(&sources->cache.memory);
  nntc_workspace_release(&sources->band.memory);
  nntc_region_release(&sources->region);
}

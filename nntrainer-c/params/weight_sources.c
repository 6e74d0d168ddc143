#include "nntrainer-c/params/weight_sources.h"

#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/params/base_checksum.h"
#include "nntrainer-c/params/bundled_weights.h"
#include "nntrainer-c/params/schema.h"
#include "nntrainer-c/params/tensor_names.h"

nntc_status nntc_paths_open(nntc_paths *paths, const nntc_context *context) {
  if (!paths->count) return NNTC_OK;
  paths->opened = (nntc_weight_file **)nntc_allocate(context, paths->count * sizeof *paths->opened);
  if (!paths->opened) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < paths->count; i++) paths->opened[i] = NULL;
  for (size_t i = 0; i < paths->count; i++) {
    const nntc_file from = nntc_paths_at(paths, i);
    if (nntc_format_matches(paths->format, from)) continue;
    nntc_status status = nntc_safetensors_open_unverified(context, from, &paths->opened[i]);
    if (status == NNTC_OK && nntc_safetensors_metadata(paths->opened[i], NNTC_UPDATE_KEY)) {
      status = NNTC_FAIL(NNTC_BAD_DATA, "%s is an update of federated learning, which is applied, not loaded",
                         nntc_file_name(&from));
    }
    if (status != NNTC_OK) return nntc_paths_close(paths, context, status);
  }
  return NNTC_OK;
}

static nntc_status verify_files(const nntc_paths *paths) {
  for (size_t i = 0; i < paths->count; i++) {
    const nntc_file from = nntc_paths_at(paths, i);
    if (paths->opened[i]) NNTC_TRY_IN(nntc_safetensors_verify(paths->opened[i]), "%s", nntc_file_name(&from));
  }
  return NNTC_OK;
}

nntc_status nntc_paths_close(nntc_paths *paths, const nntc_context *context, nntc_status status) {
  const bool may_be_damage = status == NNTC_BAD_DATA || status == NNTC_BAD_MODEL || status == NNTC_BAD_CALL;
  const nntc_status verified = may_be_damage ? verify_files(paths) : NNTC_OK;
  for (size_t i = 0; i < paths->count; i++) nntc_safetensors_close(paths->opened[i]);
  nntc_release(context, (void *)paths->opened);
  paths->opened = NULL;
  return verified == NNTC_OK ? status : verified;
}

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
  for (size_t i = 0; i < stored->stored_count && !file->needs_base; i++) {
    bool has_matrix = true;
    if (nntc_adapted_layer_length(file->names[i])) {
      NNTC_TRY(nntc_find_adapted_matrix(&s->region, file->names[i], &stored->by_name, &has_matrix));
    }
    file->needs_base = !has_matrix;
  }
  return NNTC_OK;
}

static nntc_status open_files(nntc_weight_sources *s, const nntc_parameters *parameters, nntc_paths paths) {
  s->files = NNTC_NEW(&s->region, nntc_source_file, paths.count + 1);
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
    if (!file->safetensors) {
      file->format = paths.format.type;
      NNTC_TRY(
          file->format->open(paths.format.config, file->path, parameters, &s->region, &file->positional, &s->progress));
    } else {
      NNTC_TRY(match_names(s, file, parameters, paths.renames));
    }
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
  if (file->safetensors) {
    if (!is_moment) {
      NNTC_TRY(nntc_find_stored_weight(file->safetensors, file->wanted, parameters, parameter, name, &stored));
    }
    if (!stored.tensor) return NNTC_OK;
    if (found->file == file) return partial && !file->needs_base ? NNTC_OK : check_same_values(s, found, stored);
  } else if (!file->format->find_tensor(file->positional, index) || (is_moment && !resumes_from_file)) {
    return NNTC_OK;
  }
  if (found->file && found->file->needs_base && !file->needs_base) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it would replace '%s' of %s; load that file last", name, found->path);
  }
  if (found->file && found->file->needs_base) {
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
  take_metadata(file, NNTC_SCHEMA_KEY, &s->schema);
  take_metadata(file, NNTC_INPUT_RANGES_KEY, &s->input_ranges);
  return NNTC_OK;
}

static const nntc_source_file *last_file(const nntc_weight_sources *s) {
  return &s->files[s->file_count ? s->file_count - 1 : 0];
}

static nntc_status match_all_files(nntc_weight_sources *s, const nntc_parameters *parameters, bool partial) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_pretrained *pretrained = parameters->list.items[i].pretrained;
    if (pretrained) s->files[s->file_count].path = pretrained->path;
  }
  if (s->bundle) s->files[s->file_count] = (nntc_source_file){s->bundle->file->path, s->bundle->file, .is_own = true};
  for (size_t i = 0; i < parameters->list.count; i++) s->by_parameter[i].path = last_file(s)->path;
  for (int pass = 0; pass < 2; pass++) {
    for (nntc_source_file *file = s->files; file < s->files + s->file_count; file++) {
      const bool waits_for_base = file->needs_base && s->files[0].needs_base;
      if (waits_for_base == pass) NNTC_TRY_IN(match_file(s, file, parameters, partial), "%s", file->path);
    }
  }
  return NNTC_OK;
}

/* Whether leaving the tensor out loses anything. */
static bool is_unused(const nntc_source_file *file, size_t index) {
  const nntc_weight_file *stored = file->safetensors;
  const char *name = file->names[index];
  if (file->wanted[index] || stored->tensors[index].is_qparam || nntc_is_attachment(name)) return false;
  return !nntc_ends_with(name, ".num_batches_tracked") && !(stored->info.activations && strstr(name, ".range"));
}

static nntc_status check_nothing_dropped(nntc_weight_sources *s, const nntc_source_file *file,
                                         const nntc_parameters *parameters, bool partial) {
  const bool is_checkpoint = nntc_safetensors_has_metadata(file->safetensors, NNTC_RUN_KEY_PREFIX);
  for (size_t i = 0; i < file->safetensors->stored_count; i++) {
    const nntc_stored_tensor *tensor = &file->safetensors->tensors[i];
    const char *name = file->names[i];
    const int layer = (int)nntc_adapted_layer_length(name);
    const bool is_down = nntc_ends_with(name, "." NNTC_LORA_DOWN), is_up = nntc_ends_with(name, "." NNTC_LORA_UP);
    bool has_layer = false;
    if (!is_unused(file, i) || (is_checkpoint && !is_down && !is_up)) continue;
    if (layer) NNTC_TRY(nntc_find_adapted_matrix(&s->region, name, &parameters->by_name, &has_layer));
    if (has_layer && (is_down || is_up) && tensor->info.shape.rank == 2) {
      return NNTC_FAIL(NNTC_BAD_DATA,
                       "it holds the adapter '%s', which the model would drop; add %.*s to [Model] lora_targets, with "
                       "lora_rank = %lld",
                       tensor->info.name, layer, name, (long long)tensor->info.shape.dims[is_up]);
    }
    if (!file->needs_base && !has_layer && (partial || !layer)) continue;
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "the model has no place for its tensor '%s', and an adapter or a file of what was "
                     "trained must be applied in full; [Model] rename maps other names",
                     tensor->info.name);
  }
  return NNTC_OK;
}

/* Tensors that match nothing, beside weights that nothing matches, are more likely misnamed than left out. */
static bool may_be_misnamed(const nntc_weight_sources *s) {
  for (const nntc_source_file *file = s->files; file < s->files + s->file_count; file++) {
    if (!file->safetensors || nntc_safetensors_has_metadata(file->safetensors, NNTC_RUN_KEY_PREFIX)) continue;
    for (size_t i = 0; i < file->safetensors->stored_count; i++) {
      if (is_unused(file, i)) return true;
    }
  }
  return false;
}

static nntc_status check_pretrained_unchanged(const nntc_weight_sources *s, const nntc_parameters *parameters) {
  const nntc_pretrained *checked = NULL;
  bool reads_bundle = false;
  for (size_t i = 0; i < parameters->list.count; i++) {
    reads_bundle |= s->bundle && s->by_parameter[i].file == &s->files[s->file_count];
    const nntc_pretrained *pretrained = parameters->list.items[i].pretrained;
    if (!s->by_parameter[i].pretrained || pretrained == checked) continue;
    NNTC_TRY_IN(pretrained->check_unchanged(pretrained), "%s", pretrained->path);
    checked = pretrained;
  }
  return reads_bundle ? nntc_bundle_check_unchanged(s->bundle) : NNTC_OK;
}

static nntc_status check_usable(const nntc_parameter *parameter, const nntc_weight_source *found) {
  const nntc_stored_tensor *stored = found->source.stored;
  NNTC_TRY(nntc_check_readable(stored));
  if (stored->lora_scale != 0 && !found->file->peft.has_config &&
      (float)stored->lora_scale != parameter->spec->lora_scale) {
    return NNTC_FAIL(
        NNTC_BAD_DATA,
        "it was trained with lora_alpha / lora_rank = %g, but the model has %g; set lora_alpha to %g times lora_rank",
        stored->lora_scale, parameter->spec->lora_scale, stored->lora_scale);
  }
  if (stored->tensor.layout == NNTC_ROW_MAJOR || !nntc_layout_matters(&stored->tensor.shape)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "it is channels-last, and weights must be row-major");
}

/* The bundle's adapters and ranges are for its own weights, and must not linger over others. */
static nntc_status supply_bundled(nntc_weight_sources *s, const nntc_parameters *parameters, bool partial) {
  bool replaces_base = false;
  for (size_t i = 0; i < s->file_count; i++) replaces_base |= !partial && !s->files[i].needs_base;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    const nntc_parameter_spec *spec = parameter->spec;
    const nntc_stored_tensor *stored = nntc_find_bundled_weight(s->bundle, parameter);
    nntc_weight_source *found = &s->by_parameter[i];
    const bool follows_base = spec->role == NNTC_ROLE_ADAPTER || spec->is_range || spec->is_optional;
    if (!stored || found->file || (replaces_base && follows_base)) continue;
    const nntc_source_file *own = &s->files[s->file_count];
    *found = (nntc_weight_source){own->path, .source = {stored, &s->cache}, .file = own};
    found->values = nntc_source_of_stored(&found->source);
    NNTC_TRY_IN(check_usable(parameter, found), "%s: tensor '%s'", own->path, parameter->name);
    if (!nntc_is_transposed_in(parameter, stored->tensor.dtype)) continue;
    NNTC_TRY(nntc_transpose_source(&found->values, &stored->info.shape, &s->band, &s->region));
  }
  return NNTC_OK;
}

/* Takes from the model's own file the weights that neither the files supply, nor the memory under a load on top. */
static nntc_status supply_pretrained(nntc_weight_sources *s, const nntc_parameters *parameters, bool partial) {
  if (s->into_model && parameters->has_values && (partial || s->keeps_base)) return NNTC_OK;
  if (!partial && may_be_misnamed(s)) return NNTC_OK;
  NNTC_TRY(supply_bundled(s, parameters, partial));
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    const nntc_pretrained *pretrained = parameter->pretrained;
    if (!pretrained || s->by_parameter[i].file) continue;
    nntc_pretrained_weight *weight = NNTC_NEW(&s->region, nntc_pretrained_weight, 1);
    if (!weight) return NNTC_NO_MEMORY;
    NNTC_TRY_IN(pretrained->open_weight(pretrained, parameter, &s->region, weight), "%s: tensor '%s'", pretrained->path,
                parameter->name);
    if (parameter->spec->comes_transposed) {
      const nntc_shape shape = nntc_transposed_shape(&parameter->tensor.shape);
      if (!weight->stored.scales) weight->stored = (nntc_tensor){0};
      NNTC_TRY(nntc_transpose_source(&weight->values, &shape, &s->band, &s->region));
    }
    s->by_parameter[i] =
        (nntc_weight_source){pretrained->path, weight->values, weight, .file = &s->files[s->file_count]};
  }
  return check_pretrained_unchanged(s, parameters);
}

static bool is_in_memory(const nntc_weight_sources *s, const nntc_parameter *parameter) {
  return s->into_model && (parameter->provenance != NNTC_INITIALIZED || parameter->was_trained);
}

static nntc_status check_fit(const nntc_weight_sources *s, const nntc_parameter *parameter,
                             const nntc_weight_source *found) {
  const nntc_stored_tensor *stored = found->source.stored;
  if (!stored) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s: tensor '%s' is missing%s", found->path, parameter->name,
                     s->file_count > 1 ? ", here and in the files loaded before it" : "");
  }
  const nntc_shape expected = nntc_outer_shape(parameter, stored->tensor.dtype);
  if (nntc_shape_equal(&stored->info.shape, &expected)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "%s: tensor '%s' has the shape %s, but the model needs %s", found->path,
                   stored->info.name, nntc_shape_format(&stored->info.shape).text, nntc_shape_format(&expected).text);
}

/* Appends advice to the error message about a missing tensor. */
static void suggest_remedy(const nntc_source_file *file) {
  if (file->needs_base) nntc_error_append("this file needs a base, which must be loaded before it or with it");
  for (size_t i = 0; file->names && i < file->safetensors->stored_count; i++) {
    const nntc_stored_tensor *tensor = &file->safetensors->tensors[i];
    if (!is_unused(file, i)) continue;
    char advice[NNTC_MESSAGE_BYTES / 4];
    (void)snprintf(advice, sizeof advice, "[Model] rename maps unused ones, such as '%.100s'", tensor->info.name);
    nntc_error_append(advice);
    return;
  }
}

/* An adapter changes its layer's activations, so ranges that were calibrated without it do not hold. */
static nntc_status check_ranges(nntc_weight_sources *s, const nntc_parameters *parameters, const nntc_source_file *file,
                                const char *layer) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *range = &parameters->list.items[i];
    if (!range->spec->is_range || range->spec->is_optional || !nntc_same_name(range->layer, layer)) continue;
    bool has_base_checksum;
    NNTC_TRY(nntc_has_base_checksum(s, file, range, &has_base_checksum));
    if (has_base_checksum || s->by_parameter[i].file == file) continue;
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "%s: layer '%s' runs in integers, with ranges that were not calibrated for this adapter; load the "
                     "adapter over the float base, and quantize the two together",
                     file->path, layer);
  }
  return NNTC_OK;
}

/* A file that an earlier call applied must stay whole or be replaced whole. */
static nntc_status check_earlier_files(nntc_weight_sources *s, const nntc_parameters *parameters, bool partial) {
  const nntc_parameter *all = parameters->list.items;
  const size_t count = parameters->list.count;
  if (!s->into_model || !(partial || s->keeps_base)) return NNTC_OK;
  for (size_t kept = 0; kept < count; kept++) {
    if (!all[kept].adapter_file || s->by_parameter[kept].values.read) continue;
    for (size_t i = 0; i < count; i++) {
      const nntc_source_file *file = s->by_parameter[i].file;
      const bool is_adapted = all[kept].spec->role == NNTC_ROLE_ADAPTER && i == all[kept].lora.matrix;
      if (!file || !file->needs_base || !(is_adapted || all[i].adapter_file == all[kept].adapter_file)) continue;
      bool has_base_checksum;
      NNTC_TRY(nntc_has_base_checksum(s, file, &all[kept], &has_base_checksum));
      if (has_base_checksum) continue;
      return NNTC_FAIL(NNTC_BAD_DATA,
                       "%s: it would replace '%s' but leave '%s' of an adapter or a file of what was trained that was "
                       "loaded earlier; load it together with its base",
                       file->path, all[i].name, all[kept].name);
    }
  }
  return NNTC_OK;
}

/* Even a partial load takes both adapters of a matrix over that matrix, or neither. */
static nntc_status check_adapters(nntc_weight_sources *s, const nntc_parameters *parameters) {
  const nntc_parameter *all = parameters->list.items;
  for (size_t matrix = 0; matrix < parameters->list.count; matrix++) {
    if (!nntc_has_adapters(&all[matrix])) continue;
    const size_t down = all[matrix].lora.down;
    const nntc_weight_source *pair = &s->by_parameter[down], *base = &s->by_parameter[matrix];
    const nntc_source_file *file = pair[0].file ? pair[0].file : pair[1].file;
    if (!file || !file->safetensors) continue;
    if (file->needs_base) NNTC_TRY(check_ranges(s, parameters, file, all[down].layer));
    const bool has_base = base->pretrained || base->positional || check_fit(s, &all[matrix], base) == NNTC_OK;
    if (!has_base && !file->needs_base) continue;
    if (!has_base && !file->has_base_checksum && !is_in_memory(s, &all[matrix])) {
      suggest_remedy(file);
      return NNTC_BAD_DATA;
    }
    for (size_t i = 0; i < 2; i++) {
      if (!pair[i].positional) NNTC_TRY(check_fit(s, &all[down + i], &pair[i]));
    }
    const nntc_shape *shape = &all[matrix].tensor.shape;
    const bool is_in_by_out = all[matrix].lora.is_transposed || all[matrix].spec->comes_transposed;
    if (!file->peft.fan_in_fan_out || is_in_by_out || shape->dims[0] != shape->dims[1]) continue;
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "%s: under fan_in_fan_out, the square '%s' may be stored transposed; store the base "
                     "as [out, in], and set that key to false",
                     file->path, all[matrix].name);
  }
  return NNTC_OK;
}

static nntc_status check_coverage(nntc_weight_sources *s, const nntc_parameters *parameters, bool partial) {
  const nntc_source_file *last = last_file(s);
  /* A base model has no adapters at all, which is how LoRA starts. Lacking only some is a mistake. */
  bool has_adapters = false;
  for (size_t i = 0; i < parameters->list.count; i++) {
    has_adapters |= parameters->list.items[i].spec->role == NNTC_ROLE_ADAPTER && s->by_parameter[i].values.read;
  }
  char left_out[NNTC_MESSAGE_BYTES / 2] = "";
  size_t usable = 0, unusable = 0, absent_adapters = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    nntc_weight_source *found = &s->by_parameter[i];
    const bool is_absent_adapter = parameter->spec->role == NNTC_ROLE_ADAPTER && !has_adapters;
    absent_adapters += is_absent_adapter;
    if (parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE || is_absent_adapter) continue;
    if (found->file && found->file->is_own) continue;
    if (!found->values.read && (parameter->spec->is_optional || (s->keeps_base && is_in_memory(s, parameter)))) {
      continue;
    }
    if (found->positional || check_fit(s, parameter, found) == NNTC_OK) {
      if (!found->positional) {
        NNTC_TRY_IN(check_usable(parameter, found), "%s: tensor '%s'", found->path, parameter->name);
      }
      usable++;
      continue;
    }
    if (!partial && !found->file && parameter->spec->role != NNTC_ROLE_ADAPTER) suggest_remedy(last);
    if (!partial || (found->file && found->file->needs_base)) return NNTC_BAD_DATA;
    nntc_list_item(left_out, sizeof left_out, ", ", unusable++ ? parameter->name : nntc_error_message());
    *found = (nntc_weight_source){found->path};
  }
  if (!usable && s->file_count && (partial || s->bundle || nntc_has_pretrained(parameters))) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s: it holds none of the model's weights", last->path);
  }
  if (unusable) nntc_warn(s->region.context, "weights not loaded (%zu): %s", unusable, left_out);
  if (absent_adapters && !s->keeps_base) {
    nntc_warn(s->region.context, "%s: there are no LoRA adapters, so only the base is loaded", last->path);
  }
  return NNTC_OK;
}

/* Names and shapes say nothing of activations, strides or layers without weights. */
static void report_other_computation(const nntc_source_file *file, nntc_metadata ours, const nntc_context *context) {
  for (size_t i = 0; file->safetensors && i < ours.count; i++) {
    const char *theirs = nntc_safetensors_metadata(file->safetensors, ours.items[i].key);
    if (!theirs || strcmp(theirs, ours.items[i].text) == 0) continue;
    nntc_warn(context, "%s: it was saved from another model: layer '%s', or what leads to it, differs", file->path,
              ours.items[i].key + strlen(NNTC_COMPUTATION_KEY_PREFIX));
    return;
  }
}

nntc_status nntc_weight_sources_open(nntc_weight_sources *sources, const nntc_context *context,
                                     const nntc_parameters *parameters, nntc_paths paths, bool partial) {
  *sources =
      (nntc_weight_sources){.region.context = context, .cache.memory.context = context, .band.memory.context = context};
  NNTC_TRY(open_files(sources, parameters, paths));
  for (size_t i = 0; i < paths.count; i++) {
    const bool is_at_path = nntc_paths_at(&paths, i).kind == NNTC_AT_PATH;
    if (paths.opened[i]) NNTC_TRY(nntc_read_peft_config(paths.opened[i], is_at_path, &sources->files[i].peft));
  }
  sources->by_parameter = NNTC_NEW(&sources->region, nntc_weight_source, parameters->list.count);
  if (!sources->by_parameter) return NNTC_NO_MEMORY;
  NNTC_TRY(match_all_files(sources, parameters, partial));
  for (const nntc_source_file *file = sources->files; file < sources->files + paths.count; file++) {
    if (file->safetensors) NNTC_TRY_IN(check_nothing_dropped(sources, file, parameters, partial), "%s", file->path);
  }
  NNTC_TRY(supply_pretrained(sources, parameters, partial));
  if (!paths.count && paths.into_model) return nntc_read_origins(sources, parameters);
  NNTC_TRY(check_adapters(sources, parameters));
  NNTC_TRY(check_coverage(sources, parameters, partial));
  if (partial) NNTC_TRY(supply_pretrained(sources, parameters, partial)); /* In place of misshapen tensors. */
  return nntc_read_origins(sources, parameters);
}

nntc_status nntc_weight_sources_verify(nntc_weight_sources *sources, const nntc_parameters *parameters,
                                       nntc_paths paths, bool partial) {
  const nntc_context *context = sources->region.context;
  NNTC_TRY(verify_files(&paths));
  NNTC_TRY(nntc_check_base(sources, parameters));
  NNTC_TRY(check_pretrained_unchanged(sources, parameters));
  NNTC_TRY(check_earlier_files(sources, parameters, partial));
  for (size_t i = 0; i < paths.count; i++) report_other_computation(&sources->files[i], paths.computations, context);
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
    if (!file) return true;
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

void nntc_weight_sources_log_unused(const nntc_weight_sources *sources) {
  for (size_t f = 0; f < sources->file_count; f++) {
    const nntc_weight_file *file = sources->files[f].safetensors;
    /* A checkpoint's other tensors are the state of its run. */
    if (!file || nntc_safetensors_has_metadata(file, NNTC_RUN_KEY_PREFIX)) continue;
    char names[NNTC_MESSAGE_BYTES / 2] = "";
    size_t count = 0;
    for (size_t i = 0; i < file->stored_count; i++) {
      if (!is_unused(&sources->files[f], i)) continue;
      nntc_list_item(names, sizeof names, ", ", file->tensors[i].info.name);
      count++;
    }
    if (count) {
      nntc_warn(sources->region.context, "%s: skipped tensors that the model does not use (%zu): %s", file->path, count,
                names);
    }
  }
}

void nntc_weight_sources_close(nntc_weight_sources *sources) {
  for (size_t i = 0; sources->files && i <= sources->file_count; i++) {
    const nntc_source_file *file = &sources->files[i];
    nntc_mapping_release(file->mapping);
    if (file->positional) file->format->close(file->positional);
  }
  nntc_workspace_release(&sources->cache.memory);
  nntc_workspace_release(&sources->band.memory);
  nntc_region_release(&sources->region);
}

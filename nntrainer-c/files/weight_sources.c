#include "nntrainer-c/files/weight_sources.h"

#include "nntrainer-c/files/safetensors.h"

static nntc_status open_files(nntc_weight_sources *s, nntc_paths paths) {
  s->files = NNTC_NEW(&s->region, nntc_weight_file *, paths.count);
  s->wanted = NNTC_NEW(&s->region, bool *, paths.count);
  if (!s->files || !s->wanted) return NNTC_NO_MEMORY;
  s->file_count = paths.count;
  for (size_t i = 0; i < paths.count; i++) {
    NNTC_TRY(nntc_safetensors_open(s->region.context, paths.items[i], &s->files[i]));
    s->wanted[i] = NNTC_NEW(&s->region, bool, s->files[i]->stored_count);
    if (!s->wanted[i]) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

static nntc_weight_source look_up(nntc_weight_sources *s, const char *name) {
  nntc_weight_source found = {.path = s->files[s->file_count - 1]->path};
  for (size_t f = 0, at; f < s->file_count; f++) {
    if (!nntc_name_index_find(&s->files[f]->by_name, name, &at)) continue;
    s->wanted[f][at] = true;
    found = (nntc_weight_source){s->files[f]->path, {&s->files[f]->tensors[at], &s->cache}};
  }
  return found;
}

static nntc_status check_fit(const nntc_weight_sources *s, const nntc_variable *variable,
                             const nntc_weight_source *found) {
  const nntc_stored_tensor *stored = found->source.stored;
  if (!stored) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s: tensor '%s' is missing%s", found->path, variable->name,
                     s->file_count > 1 ? ", here and in the files loaded before it" : "");
  }
  if (nntc_shape_equal(&stored->info.shape, &variable->tensor.shape)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "%s: tensor '%s' has the shape %s, but the model needs %s", found->path,
                   stored->info.name, nntc_shape_format(&stored->info.shape).text,
                   nntc_shape_format(&variable->tensor.shape).text);
}

static nntc_status check_usable(const nntc_variable *variable, const nntc_stored_tensor *stored) {
  NNTC_TRY(nntc_check_readable(stored));
  if (stored->lora_scale != 0 && (float)stored->lora_scale != variable->spec.lora_scale) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it was trained with lora_alpha / lora_rank = %g, but the model has %g",
                     stored->lora_scale, variable->spec.lora_scale);
  }
  if (stored->tensor.layout == NNTC_ROW_MAJOR || !nntc_layout_matters(&stored->tensor.shape)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "it is channels-last, and weights must be row-major");
}

static nntc_status match(nntc_weight_sources *s, const nntc_variables *variables, bool partial) {
  /* A base model has no adapters at all, which is how LoRA starts. Lacking only some is a mistake. */
  bool has_adapters = false;
  for (size_t i = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    if (variable->spec.role != NNTC_ROLE_MOMENT) s->by_variable[i] = look_up(s, variable->name);
    has_adapters |= variable->spec.role == NNTC_ROLE_ADAPTER && s->by_variable[i].source.stored;
  }
  size_t usable = 0, absent_adapters = 0;
  for (size_t i = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    nntc_weight_source *found = &s->by_variable[i];
    const bool is_absent_adapter = variable->spec.role == NNTC_ROLE_ADAPTER && !has_adapters;
    absent_adapters += is_absent_adapter;
    if (variable->spec.role == NNTC_ROLE_MOMENT || is_absent_adapter) continue;
    if (check_fit(s, variable, found) == NNTC_OK) {
      NNTC_TRY_IN(check_usable(variable, found->source.stored), "%s: tensor '%s'", found->path, variable->name);
      usable++;
      continue;
    }
    if (!partial) return NNTC_BAD_DATA;
    nntc_log(s->region.context, "%s; not loaded", nntc_error_message());
    found->source.stored = NULL;
  }
  const char *last_path = s->files[s->file_count - 1]->path;
  if (partial && !usable) return NNTC_FAIL(NNTC_BAD_DATA, "%s: it holds none of the model's weights", last_path);
  if (absent_adapters) {
    nntc_log(s->region.context, "%s: there are no LoRA adapters, so only the base is loaded", last_path);
  }
  return NNTC_OK;
}

nntc_status nntc_weight_sources_open(nntc_weight_sources *sources, const nntc_context *context,
                                     const nntc_variables *variables, nntc_paths paths, bool partial) {
  *sources = (nntc_weight_sources){.region.context = context, .cache.memory.context = context};
  NNTC_TRY(open_files(sources, paths));
  sources->by_variable = NNTC_NEW(&sources->region, nntc_weight_source, variables->list.count);
  return sources->by_variable ? match(sources, variables, partial) : NNTC_NO_MEMORY;
}

void nntc_weight_sources_log_unused(const nntc_weight_sources *sources) {
  for (size_t f = 0; f < sources->file_count; f++) {
    const nntc_weight_file *file = sources->files[f];
    for (size_t i = 0; i < file->stored_count; i++) {
      if (sources->wanted[f][i] || file->tensors[i].is_parameter) continue;
      nntc_log(sources->region.context, "%s: skipped tensor '%s', which the model does not use", file->path,
               file->tensors[i].info.name);
    }
  }
}

void nntc_weight_sources_close(nntc_weight_sources *sources) {
  for (size_t i = 0; i < sources->file_count; i++) nntc_safetensors_close(sources->files[i]);
  nntc_workspace_release(&sources->cache.memory);
  nntc_region_release(&sources->region);
}

#include "nntrainer-c/files/weight_sources.h"

#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/files/base_tie.h"
#include "nntrainer-c/files/io.h"
#include "nntrainer-c/files/pytorch_names.h"
#include "nntrainer-c/files/renaming.h"
#include "nntrainer-c/files/schema.h"

static void take_note(const nntc_source_file *file, const char *key, nntc_source_note *note) {
  const char *text = nntc_safetensors_note(file->safetensors, key);
  if (text) *note = (nntc_source_note){text, file->path};
}

static nntc_status open_files(nntc_weight_sources *s, const nntc_variables *variables, nntc_paths paths) {
  s->files = NNTC_NEW(&s->region, nntc_source_file, paths.count);
  if (!s->files) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < paths.count; i++) {
    nntc_source_file *file = &s->files[s->file_count++];
    const nntc_file from = nntc_paths_at(&paths, i);
    *file = (nntc_source_file){nntc_file_name(&from), .bin.fd = -1};
    if (nntc_is_bin_file(&paths.dialect, from)) {
      NNTC_TRY(nntc_bin_open(&file->bin, file->path, variables, &paths.dialect, &s->region));
    } else {
      NNTC_TRY(nntc_safetensors_open(s->region.context, from, &file->safetensors));
      file->is_tied = nntc_safetensors_has_notes(file->safetensors, NNTC_BASE_KEY_PREFIX);
      file->wanted = NNTC_NEW(&s->region, bool, file->safetensors->stored_count);
      if (!file->wanted) return NNTC_NO_MEMORY;
      NNTC_TRY_IN(nntc_rename_tensors(file->safetensors, paths.renames, &variables->by_name), "%s", file->path);
      take_note(file, NNTC_SCHEMA_KEY, &s->schema);
      take_note(file, NNTC_INPUT_PEAKS_KEY, &s->input_peaks);
    }
    s->counters = file->bin.has_counters ? &file->bin.counters : NULL;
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

static nntc_status look_in(nntc_weight_sources *s, nntc_source_file *file, const nntc_variables *variables,
                           size_t index) {
  const nntc_variable *variable = &variables->list.items[index];
  nntc_weight_source *found = &s->by_variable[index];
  const bool is_moment = variable->spec.role == NNTC_ROLE_MOMENT;
  if (!file->safetensors) {
    if (!file->bin.by_variable[index].encoding || (is_moment && s->counters != &file->bin.counters)) return NNTC_OK;
    *found = (nntc_weight_source){file->path, .bin = &file->bin.by_variable[index], .file = file};
    return nntc_bin_tensor_open(found->bin, &s->band, &s->region, &found->values);
  }
  nntc_stored_weight stored = {0};
  if (!is_moment) NNTC_TRY(nntc_find_stored_weight(file->safetensors, file->wanted, variables, variable, &stored));
  if (!stored.tensor) return NNTC_OK;
  *found = (nntc_weight_source){file->path, .source = {stored.tensor, &s->cache}, .addend = {stored.addend, &s->cache},
                                .file = file};
  found->values = stored.addend ? (nntc_source){read_sum, found} : nntc_source_of_stored(&found->source);
  return NNTC_OK;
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

/* The message is that of a missing tensor. */
static void suggest_renaming(const nntc_source_file *file) {
  for (size_t i = 0; file->safetensors && i < file->safetensors->stored_count; i++) {
    const nntc_stored_tensor *tensor = &file->safetensors->tensors[i];
    if (file->wanted[i] || tensor->is_parameter) continue;
    char advice[NNTC_MESSAGE_BYTES / 4];
    (void)snprintf(advice, sizeof advice, "[Model] rename maps unused ones, such as '%.100s'", tensor->info.name);
    nntc_error_append(advice);
    return;
  }
}

static nntc_status match(nntc_weight_sources *s, const nntc_variables *variables, bool partial) {
  const char *last_path = s->files[s->file_count - 1].path;
  /* A base model has no adapters at all, which is how LoRA starts. Lacking only some is a mistake. */
  bool has_adapters = false;
  for (size_t i = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    s->by_variable[i].path = last_path;
    for (size_t f = 0; f < s->file_count; f++)
      NNTC_TRY_IN(look_in(s, &s->files[f], variables, i), "%s", s->files[f].path);
    has_adapters |= variable->spec.role == NNTC_ROLE_ADAPTER && s->by_variable[i].values.read;
  }
  size_t usable = 0, absent_adapters = 0;
  for (size_t i = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    nntc_weight_source *found = &s->by_variable[i];
    const bool is_absent_adapter = variable->spec.role == NNTC_ROLE_ADAPTER && !has_adapters;
    absent_adapters += is_absent_adapter;
    if (variable->spec.role == NNTC_ROLE_MOMENT || is_absent_adapter) continue;
    if (variable->spec.is_optional && !found->values.read) continue;
    if (found->bin || check_fit(s, variable, found) == NNTC_OK) {
      if (!found->bin)
        NNTC_TRY_IN(check_usable(variable, found->source.stored), "%s: tensor '%s'", found->path, variable->name);
      usable++;
      continue;
    }
    if (!partial && !found->source.stored) suggest_renaming(&s->files[s->file_count - 1]);
    if (!partial) return NNTC_BAD_DATA;
    nntc_log(s->region.context, "%s; not loaded", nntc_error_message());
    *found = (nntc_weight_source){found->path};
  }
  if (partial && !usable) return NNTC_FAIL(NNTC_BAD_DATA, "%s: it holds none of the model's weights", last_path);
  if (absent_adapters) {
    nntc_log(s->region.context, "%s: there are no LoRA adapters, so only the base is loaded", last_path);
  }
  return NNTC_OK;
}

/* Names and shapes say nothing of activations, strides or layers without weights. */
static void report_other_computation(const nntc_source_file *file, nntc_notes ours, const nntc_context *context) {
  for (size_t i = 0; file->safetensors && i < ours.count; i++) {
    const char *theirs = nntc_safetensors_note(file->safetensors, ours.items[i].key);
    if (!theirs || strcmp(theirs, ours.items[i].text) == 0) continue;
    nntc_log(context, "%s: it was saved from another model: layer '%s', or what leads to it, differs", file->path,
             ours.items[i].key + strlen(NNTC_COMPUTATION_KEY_PREFIX));
    return;
  }
}

nntc_status nntc_weight_sources_open(nntc_weight_sources *sources, const nntc_context *context,
                                     const nntc_variables *variables, nntc_paths paths, bool partial) {
  *sources =
      (nntc_weight_sources){.region.context = context, .cache.memory.context = context, .band.memory.context = context};
  NNTC_TRY(open_files(sources, variables, paths));
  sources->by_variable = NNTC_NEW(&sources->region, nntc_weight_source, variables->list.count);
  if (!sources->by_variable) return NNTC_NO_MEMORY;
  NNTC_TRY(match(sources, variables, partial));
  NNTC_TRY(nntc_check_base(sources, variables));
  if (paths.count > 1 && sources->files[0].is_tied && !sources->files[paths.count - 1].is_tied) {
    nntc_log(context, "%s: load its base before it, since the last file wins", sources->files[0].path);
  }
  for (size_t i = 0; i < paths.count; i++) report_other_computation(&sources->files[i], paths.computations, context);
  return NNTC_OK;
}

void nntc_weight_sources_log_unused(const nntc_weight_sources *sources) {
  for (size_t f = 0; f < sources->file_count; f++) {
    const nntc_weight_file *file = sources->files[f].safetensors;
    if (!file || nntc_safetensors_has_notes(file, NNTC_RUN_KEY_PREFIX)) continue; /* The rest is its run. */
    for (size_t i = 0; i < file->stored_count; i++) {
      if (sources->files[f].wanted[i] || file->tensors[i].is_parameter) continue;
      nntc_log(sources->region.context, "%s: skipped tensor '%s', which the model does not use", file->path,
               file->tensors[i].info.name);
    }
  }
}

void nntc_weight_sources_close(nntc_weight_sources *sources) {
  for (size_t i = 0; i < sources->file_count; i++) {
    nntc_safetensors_close(sources->files[i].safetensors);
    nntc_close(&sources->files[i].bin.fd);
  }
  nntc_workspace_release(&sources->band.memory);
  nntc_workspace_release(&sources->cache.memory);
  nntc_region_release(&sources->region);
}

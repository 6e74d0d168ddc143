#include "nntrainer-c/params/weight_checks.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/formats/bundle.h"
#include "nntrainer-c/params/base_checksum.h"
#include "nntrainer-c/params/tensor_names.h"

/* Whether leaving the tensor out loses anything. */
static bool is_unused(const nntc_source_file *file, size_t index) {
  const nntc_weight_file *stored = file->safetensors;
  const char *name = file->names[index];
  if (file->wanted[index] || stored->tensors[index].is_qparam || nntc_is_attachment(name)) return false;
  return !nntc_ends_with(name, ".num_batches_tracked") && !(stored->info.activations && strstr(name, ".range"));
}

nntc_status nntc_check_nothing_dropped(nntc_weight_sources *s, const nntc_source_file *file,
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
    if (!nntc_is_indivisible(file) && !has_layer && (partial || !layer)) continue;
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "the model has no place for its tensor '%s', and an adapter or a file of what was "
                     "trained must be applied in full; [Model] rename maps other names",
                     tensor->info.name);
  }
  return NNTC_OK;
}

bool nntc_may_be_misnamed(const nntc_weight_sources *s) {
  for (const nntc_source_file *file = s->files; file < s->files + s->file_count; file++) {
    if (!file->safetensors || nntc_safetensors_has_metadata(file->safetensors, NNTC_RUN_KEY_PREFIX)) continue;
    for (size_t i = 0; i < file->safetensors->stored_count; i++) {
      if (is_unused(file, i)) return true;
    }
  }
  return false;
}

nntc_status nntc_check_usable(const nntc_parameter *parameter, const nntc_weight_source *found) {
  const nntc_stored_tensor *stored = found->source.stored;
  assert(stored && found->file);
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
  /* A checkpoint's unused tensors are the state of its run. */
  if (!file->names || nntc_safetensors_has_metadata(file->safetensors, NNTC_RUN_KEY_PREFIX)) return;
  for (size_t i = 0; i < file->safetensors->stored_count; i++) {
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

nntc_status nntc_check_earlier_files(nntc_weight_sources *s, const nntc_parameters *parameters, bool partial) {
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

nntc_status nntc_check_adapters(nntc_weight_sources *s, const nntc_parameters *parameters) {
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
    if (!has_base && !file->has_base_checksum && !nntc_is_in_memory(s, &all[matrix])) {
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

nntc_status nntc_check_coverage(nntc_weight_sources *s, const nntc_parameters *parameters, bool partial) {
  const nntc_source_file *last = nntc_last_source_file(s);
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
    if (!found->values.read && (parameter->spec->is_optional || (s->keeps_base && nntc_is_in_memory(s, parameter)))) {
      continue;
    }
    if (found->positional || check_fit(s, parameter, found) == NNTC_OK) {
      if (!found->positional) {
        NNTC_TRY_IN(nntc_check_usable(parameter, found), "%s: tensor '%s'", found->path, parameter->name);
      }
      usable++;
      continue;
    }
    if (!partial && !found->file && parameter->spec->role != NNTC_ROLE_ADAPTER) suggest_remedy(last);
    if (!partial || (found->file && nntc_is_indivisible(found->file))) return NNTC_BAD_DATA;
    nntc_list_item(left_out, sizeof left_out, ", ", unusable++ ? parameter->name : nntc_error_message());
    *found = (nntc_weight_source){found->path, .is_misshapen = found->file != NULL};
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

void nntc_report_other_computation(const nntc_source_file *file, nntc_metadata ours, const nntc_context *context) {
  for (size_t i = 0; file->safetensors && i < ours.count; i++) {
    const char *theirs = nntc_safetensors_metadata(file->safetensors, ours.items[i].key);
    if (!theirs || strcmp(theirs, ours.items[i].text) == 0) continue;
    nntc_warn(context, "%s: it was saved from another model: layer '%s', or what leads to it, differs", file->path,
              ours.items[i].key + strlen(NNTC_COMPUTATION_KEY_PREFIX));
    return;
  }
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

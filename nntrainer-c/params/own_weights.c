#include "nntrainer-c/params/own_weights.h"

#include "nntrainer-c/params/bundled_weights.h"
#include "nntrainer-c/params/weight_checks.h"

nntc_status nntc_check_own_files_unchanged(const nntc_weight_sources *s, const nntc_parameters *parameters) {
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
    NNTC_TRY_IN(nntc_check_usable(parameter, found), "%s: tensor '%s'", own->path, parameter->name);
    if (!nntc_is_transposed_in(parameter, stored->tensor.dtype)) continue;
    NNTC_TRY(nntc_transpose_source(&found->values, &stored->info.shape, &s->band, &s->region));
  }
  return NNTC_OK;
}

nntc_status nntc_supply_own_weights(nntc_weight_sources *s, const nntc_parameters *parameters, bool partial) {
  if (s->into_model && parameters->has_values && (partial || s->keeps_base)) return NNTC_OK;
  if (!partial && nntc_may_be_misnamed(s)) return NNTC_OK;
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
  return nntc_check_own_files_unchanged(s, parameters);
}

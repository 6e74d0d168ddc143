#include "nntrainer-c/params/bundled_weights.h"

#include "nntrainer-c/params/peft.h"
#include "nntrainer-c/params/tensor_names.h"
#include "nntrainer-c/params/transposed.h"

const nntc_stored_tensor *nntc_find_bundled_weight(const nntc_bundle *bundle, const nntc_parameter *parameter) {
  if (!bundle || parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE) return NULL;
  const nntc_stored_tensor *stored = nntc_safetensors_find(bundle->file, parameter->name);
  if (!stored || stored->is_qparam) return NULL;
  const nntc_shape expected = nntc_outer_shape(parameter, stored->tensor.dtype);
  return nntc_shape_equal(&stored->info.shape, &expected) ? stored : NULL;
}

void nntc_mark_bundled_weights(const nntc_bundle *bundle, const nntc_parameters *parameters) {
  for (size_t i = 0; bundle && i < parameters->list.count; i++) {
    nntc_parameter *parameter = &parameters->list.items[i];
    if (nntc_find_bundled_weight(bundle, parameter)) parameter->provenance = NNTC_LOADED_OR_SET;
  }
}

static bool has_place_for(const nntc_bundle *bundle, const nntc_parameters *parameters, const char *name) {
  size_t at;
  return nntc_name_index_find(&parameters->by_name, name, &at) &&
         nntc_find_bundled_weight(bundle, &parameters->list.items[at]);
}

nntc_status nntc_check_bundled_weights(const nntc_bundle *bundle, const nntc_parameters *parameters,
                                       nntc_region *work) {
  const nntc_weight_file *file = bundle->file;
  const char *example = NULL;
  size_t unused = 0;
  for (size_t i = 0; i < file->info.tensor_count; i++) {
    const char *name = file->listed[i]->name;
    bool has_matrix = false;
    if (nntc_is_attachment(name) || has_place_for(bundle, parameters, name)) continue;
    if (nntc_adapted_layer_length(name))
      NNTC_TRY(nntc_find_adapted_matrix(work, name, &parameters->by_name, &has_matrix));
    if (has_matrix) {
      return NNTC_FAIL(NNTC_BAD_MODEL,
                       "%s: the model would drop its adapter '%s'; keep its lora_targets and lora_rank, or export it "
                       "with --merge-lora",
                       file->path, name);
    }
    if (!unused++) example = name;
  }
  if (unused) {
    nntc_warn(work->context, "%s: the changed model has no place for %zu of its tensors, such as '%s'", file->path,
              unused, example);
  }
  return NNTC_OK;
}

/* The list of layer types. */
#include "base/text.h"
#include "layers/layer.h"

const nntc_layer_type *nntc_layer_type_at(size_t index) {
  static const nntc_layer_type *const families[] = {
      nntc_source_layers,  nntc_dense_layers,      nntc_embedding_layers,    nntc_convolution_layers,
      nntc_pooling_layers, nntc_batch_norm_layers, nntc_layer_norm_layers,   nntc_activation_layers,
      nntc_dropout_layers, nntc_recurrent_layers,  nntc_attention_layers,    nntc_mol_attention_layers,
      nntc_shaping_layers, nntc_routing_layers,    nntc_arithmetic_layers,   nntc_reduction_layers,
      nntc_length_layers,  nntc_audio_layers,      nntc_augmentation_layers, nntc_preprocessing_layers,
      nntc_loss_layers,
  };
  for (size_t family = 0; family < NNTC_COUNT(families); family++) {
    for (const nntc_layer_type *type = families[family]; type->name; type++) {
      if (!index--) return type;
    }
  }
  return NULL;
}

const char nntc_registered_layers = 0;

static const char *unsupported_reason(const char *name) {
  if (nntc_same_name(name, "time_dist")) return "set distribute = true on the layer itself";
  if (nntc_same_name(name, "backbone_tflite") || nntc_same_name(name, "backbone_nnstreamer")) {
    return "describe the backbone in an INI file and load its weights";
  }
  return NULL;
}

nntc_status nntc_find_layer_type(const nntc_context *context, const char *name, const nntc_layer_type **type) {
  *type = nntc_context_find(context, &nntc_registered_layers, name);
  if (*type) return NNTC_OK;
  for (size_t i = 0; (*type = nntc_layer_type_at(i)); i++) {
    if (!nntc_same_name((*type)->name, name) && !((*type)->alias && nntc_same_name((*type)->alias, name))) continue;
    if ((*type)->lower) return NNTC_OK;
    return NNTC_FAIL(NNTC_BAD_MODEL, "this build has no %s layer; build with -Dsequence_layers=enabled", name);
  }
  const char *reason = unsupported_reason(name);
  if (reason) return NNTC_FAIL(NNTC_BAD_MODEL, "the layer type '%s' is not supported; %s", name, reason);

  nntc_suggestion suggestion = {.unknown = name};
  for (size_t i = 0; nntc_layer_type_at(i); i++) nntc_suggestion_offer(&suggestion, nntc_layer_type_at(i)->name);
  return nntc_fail_unknown("layer type", &suggestion);
}

nntc_status nntc_check_input_count(const nntc_layer_type *type, size_t count) {
  const size_t min_inputs = nntc_max_bytes(type->min_inputs, 1),
               max_inputs = nntc_max_bytes(type->max_inputs, min_inputs);
  if (count >= min_inputs && count <= max_inputs) return NNTC_OK;
  if (max_inputs == 1) return NNTC_FAIL(NNTC_BAD_MODEL, "%s takes one input, not %zu", type->name, count);
  if (min_inputs == max_inputs) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "%s takes %zu inputs, not %zu", type->name, min_inputs, count);
  }
  return NNTC_FAIL(NNTC_BAD_MODEL, "%s takes at %s %zu inputs, not %zu", type->name,
                   count < min_inputs ? "least" : "most", count < min_inputs ? min_inputs : max_inputs, count);
}

#include "nntrainer-c/frontends/nntrainer/bin_layout.h"

#include <string.h>

static const nntc_parameter *used(const nntc_parameters *parameters, size_t use) {
  return &parameters->list.items[parameters->uses.items[use].parameter];
}

static bool same_layer(const nntc_parameters *parameters, size_t use, size_t other) {
  return strcmp(parameters->uses.items[use].layer, parameters->uses.items[other].layer) == 0;
}

/* Follows NNTrainer, for which the base under a LoRA pair is as trainable as the pair. */
static bool has_gradient(const nntc_parameters *parameters, size_t use, unsigned variant) {
  const nntc_parameter *parameter = used(parameters, use);
  if (parameter->spec->role == NNTC_ROLE_STATISTIC || (variant & NNTC_BIN_FROM_INFERENCE)) return false;
  for (size_t next = use; parameter->spec->frozen; next++) {
    if (next == parameters->uses.count || !same_layer(parameters, use, next)) return false;
    if (used(parameters, next)->spec->role == NNTC_ROLE_ADAPTER) parameter = used(parameters, next);
  }
  return !parameter->frozen || (variant & NNTC_BIN_NOTHING_FROZEN);
}

static nntc_status add_slot(nntc_bin_slots *slots, const nntc_parameters *parameters, size_t parameter,
                            unsigned variant, nntc_region *region) {
  NNTC_TRY(NNTC_APPEND(region, slots, (nntc_bin_slot){parameter, false}));
  if (!(variant & NNTC_BIN_UNUSED_BIAS) || !parameters->list.items[parameter].spec->nntrainer.unused_bias_elements) {
    return NNTC_OK;
  }
  return NNTC_APPEND(region, slots, (nntc_bin_slot){parameter, true});
}

/* A shared weight lies with its last user if it has a gradient, and else with its first, where its moments always are.
 */
nntc_status nntc_bin_compute_layout(nntc_bin_layout *layout, const nntc_parameters *parameters, unsigned variant,
                                    nntc_region *region) {
  const nntc_weight_use *uses = parameters->uses.items;
  size_t *first = NNTC_NEW(region, size_t, parameters->list.count),
         *last = NNTC_NEW(region, size_t, parameters->list.count);
  if (!first || !last) return NNTC_NO_MEMORY;
  for (size_t use = 0; use < parameters->uses.count; use++) last[uses[use].parameter] = use;
  for (size_t use = parameters->uses.count; use--;) first[uses[use].parameter] = use;

  *layout = (nntc_bin_layout){0};
  for (size_t use = 0, latest_first = 0; use < parameters->uses.count; use++) {
    const size_t v = uses[use].parameter;
    if ((variant & NNTC_BIN_NO_ADAPTERS) && used(parameters, use)->spec->role == NNTC_ROLE_ADAPTER) continue;
    const bool trained = has_gradient(parameters, first[v], variant),
               shared = !same_layer(parameters, first[v], last[v]);
    if (use == (trained && shared ? last[v] : first[v])) {
      NNTC_TRY(add_slot(&layout->weights, parameters, v, variant, region));
      layout->sharing_moves_weights |= first[v] < latest_first;
      latest_first = first[v];
    }
    if (trained && use == first[v] && !(shared && (variant & NNTC_BIN_NO_SHARED_MOMENTS))) {
      NNTC_TRY(add_slot(&layout->moments, parameters, v, variant, region));
    }
  }
  return NNTC_OK;
}

nntc_status nntc_find_adam_moments(const nntc_parameters *parameters, size_t weight, nntc_region *region,
                                   size_t moments[2]) {
  static const char *const names[] = {"first_moment", "second_moment"};
  for (int i = 0; i < 2; i++) {
    const char *name = nntc_region_join(region, parameters->list.items[weight].name, ".", names[i]);
    if (!name) return NNTC_NO_MEMORY;
    const bool exists = nntc_name_index_find(&parameters->by_name, name, &moments[i]);
    /* Small moments lie in blocks in the order of memory, which the file's order would tear apart. */
    if (!exists || parameters->list.items[moments[i]].tensor.dtype != &nntc_dtype_fp32) moments[i] = SIZE_MAX;
  }
  return NNTC_OK;
}

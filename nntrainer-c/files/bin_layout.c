#include "nntrainer-c/files/bin_layout.h"

#include <string.h>

#include "base/text.h"

bool nntc_names_bin_file(const nntc_bin_dialect *dialect, const char *path) {
  return dialect->by_default ? !nntc_ends_with(path, ".safetensors") : nntc_ends_with(path, ".bin");
}

static const nntc_variable *used(const nntc_variables *variables, size_t use) {
  return &variables->list.items[variables->uses.items[use].variable];
}

static bool same_layer(const nntc_variables *variables, size_t use, size_t other) {
  return strcmp(variables->uses.items[use].layer, variables->uses.items[other].layer) == 0;
}

/* As NNTrainer sees it, for which the base under a LoRA pair is as trainable as the pair. */
static bool has_gradient(const nntc_variables *variables, size_t use, unsigned variant) {
  const nntc_variable *variable = used(variables, use);
  if (variable->spec.role == NNTC_ROLE_STATISTIC || (variant & NNTC_BIN_FROM_INFERENCE)) return false;
  for (size_t next = use; variable->spec.frozen; next++) {
    if (next == variables->uses.count || !same_layer(variables, use, next)) return false;
    if (used(variables, next)->spec.role == NNTC_ROLE_ADAPTER) variable = used(variables, next);
  }
  return !variable->frozen || (variant & NNTC_BIN_NOTHING_FROZEN);
}

static nntc_status add_slot(nntc_bin_slots *slots, const nntc_variables *variables, size_t variable, unsigned variant,
                            nntc_region *region) {
  NNTC_TRY(NNTC_APPEND(region, slots, (nntc_bin_slot){variable, false}));
  if (!(variant & NNTC_BIN_NEEDLESS_BIAS) || !variables->list.items[variable].spec.classic.needless_bias)
    return NNTC_OK;
  return NNTC_APPEND(region, slots, (nntc_bin_slot){variable, true});
}

/* A shared weight lies with its last user if it has a gradient, and else with its first, where its moments always are.
 */
nntc_status nntc_bin_lay_out(nntc_bin_layout *layout, const nntc_variables *variables, unsigned variant,
                             nntc_region *region) {
  const nntc_weight_use *uses = variables->uses.items;
  size_t *first = NNTC_NEW(region, size_t, variables->list.count),
         *last = NNTC_NEW(region, size_t, variables->list.count);
  if (!first || !last) return NNTC_NO_MEMORY;
  for (size_t use = 0; use < variables->uses.count; use++) last[uses[use].variable] = use;
  for (size_t use = variables->uses.count; use--;) first[uses[use].variable] = use;

  *layout = (nntc_bin_layout){0};
  for (size_t use = 0, latest_first = 0; use < variables->uses.count; use++) {
    const size_t v = uses[use].variable;
    if ((variant & NNTC_BIN_NO_ADAPTERS) && used(variables, use)->spec.role == NNTC_ROLE_ADAPTER) continue;
    const bool trained = has_gradient(variables, first[v], variant), shared = !same_layer(variables, first[v], last[v]);
    if (use == (trained && shared ? last[v] : first[v])) {
      NNTC_TRY(add_slot(&layout->weights, variables, v, variant, region));
      layout->sharing_moves_weights |= first[v] < latest_first;
      latest_first = first[v];
    }
    if (trained && use == first[v] && !(shared && (variant & NNTC_BIN_NO_SHARED_MOMENTS))) {
      NNTC_TRY(add_slot(&layout->moments, variables, v, variant, region));
    }
  }
  return NNTC_OK;
}

nntc_status nntc_find_adam_moments(const nntc_variables *variables, size_t weight, nntc_region *region,
                                   size_t moments[2]) {
  static const char *const names[] = {"first_moment", "second_moment"};
  for (int i = 0; i < 2; i++) {
    const char *name = nntc_region_join(region, variables->list.items[weight].name, ".", names[i]);
    if (!name) return NNTC_NO_MEMORY;
    const bool exists = nntc_name_index_find(&variables->by_name, name, &moments[i]);
    /* Small moments lie in blocks in the order of memory, which the file's order would tear apart. */
    if (!exists || variables->list.items[moments[i]].tensor.dtype != &nntc_dtype_fp32) moments[i] = SIZE_MAX;
  }
  return NNTC_OK;
}

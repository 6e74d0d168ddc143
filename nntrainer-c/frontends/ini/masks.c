#include "nntrainer-c/frontends/ini/masks.h"

#include <string.h>

#include "base/text.h"
#include "layers/activation.h"

/* What a layer does with minus infinity in one of its inputs. */
typedef enum {
  MOVES,    /* It stays minus infinity. */
  ADDS,     /* It stays minus infinity in a sum with other values. */
  SCALES,   /* It stays minus infinity if the factor is positive. A negative one gives NaN, which stops the step. */
  ALTERS,   /* The output still follows the input, but no longer hides anything. */
  MASKS,    /* It hides a score. */
  CONSUMES, /* The input is data, and the output is no mask. */
} effect;

/* What all later layers do with a value. */
typedef struct {
  bool masks;         /* On some path it is added to scores. */
  const char *reader; /* A layer that needs it to be finite, or null. */
  const char *scaler; /* A layer that scales it before it is added, or null. */
} usage;

/* The first is for a value that has not been added to anything yet, and the second for a sum. */
typedef struct {
  usage of[2];
} usages;

static bool has_type(const nntc_node *node, const char *name) { return strcmp(node->type->name, name) == 0; }

static bool is_set(const nntc_node *node, const char *key) {
  return nntc_section_find(node->section, key) && nntc_same_name(nntc_section_find(node->section, key)->value, "true");
}

static effect effect_of(const nntc_node *node, size_t input) {
  static const struct {
    char type[16];
    effect on_first, on_others;
  } rows[] = {
      {"input", MOVES, MOVES},        {"identity", MOVES, MOVES},
      {"multiout", MOVES, MOVES},     {"activation", MOVES, MOVES},
      {"flatten", MOVES, MOVES},      {"reshape", MOVES, MOVES},
      {"permute", MOVES, MOVES},      {"transpose", MOVES, MOVES},
      {"slice", MOVES, MOVES},        {"split", MOVES, MOVES},
      {"concat", MOVES, MOVES},       {"channel_shuffle", MOVES, MOVES},
      {"cast", MOVES, MOVES},         {"dropout", MOVES, MOVES},
      {"gather", MOVES, CONSUMES},    {"add", ADDS, ADDS},
      {"addition", ADDS, ADDS},       {"subtract", ADDS, ALTERS},
      {"multiply", SCALES, SCALES},   {"divide", SCALES, ALTERS},
      {"matmul", CONSUMES, CONSUMES}, {"attention", CONSUMES, CONSUMES},
  };
  if (input && input == node->type->mask_input) return MASKS;
  if (node->type->label) return MOVES;
  if (has_type(node, "input") && (is_set(node, "normalization") || is_set(node, "standardization"))) return ALTERS;
  for (size_t i = 0; i < NNTC_COUNT(rows); i++) {
    if (has_type(node, rows[i].type)) return input ? rows[i].on_others : rows[i].on_first;
  }
  return node->type->has_weight_keys ? CONSUMES : ALTERS;
}

/* Returns the usage of a layer's output before its activation, given what its readers do. */
static usage before_activation(const nntc_node *node, usage later, bool is_sum) {
  const bool takes_softmax =
      !node->common.activation && nntc_node_loss(node) == &nntc_loss_layers[NNTC_CROSS_SOFTMAX_ROW];
  if (takes_softmax || node->common.activation == NNTC_SOFTMAX) return (usage){is_sum, is_sum ? NULL : node->name};
  if (node->common.activation || !node->readers.count) later.reader = node->name;
  return later;
}

static usage at_input(const nntc_node *node, size_t input, const usages *later, bool is_sum) {
  const effect does = effect_of(node, input);
  if (does == MASKS) return (usage){.masks = true};
  if (does == CONSUMES) return (usage){.reader = node->name};

  /* Subtracting a mask is meant as adding one is, although it cannot work. */
  is_sum |= does == ADDS || has_type(node, "subtract");
  usage use = before_activation(node, later->of[is_sum], is_sum);
  if (does == ALTERS) use.reader = node->name;
  if (does == SCALES && !is_sum) use.scaler = node->name;
  return use;
}

static void merge(usage *all, usage one) {
  all->masks |= one.masks;
  if (one.reader) all->reader = one.reader;
  if (one.scaler) all->scaler = one.scaler;
}

/* Where output i of a layer is its input i, a reader of that output has no bearing on the other inputs. */
static bool has_parallel_inputs(const nntc_node *node) {
  return has_type(node, "identity") || has_type(node, "dropout");
}

nntc_status nntc_find_masks(const nntc_network *network, nntc_region *region, nntc_port *inputs) {
  usages **of_outputs = NNTC_NEW(region, usages *, network->nodes.count);
  if (!of_outputs) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < network->nodes.count; i++) {
    const nntc_node *node = &network->nodes.items[i];
    of_outputs[i] = NNTC_NEW(region, usages, has_parallel_inputs(node) ? node->inputs.count + 1 : 1);
    if (!of_outputs[i]) return NNTC_NO_MEMORY;
  }

  for (size_t rank = network->order.count; rank--;) {
    const size_t index = network->order.items[rank];
    const nntc_node *node = &network->nodes.items[index];
    for (size_t in = 0; in < node->inputs.count; in++) {
      const nntc_connection from = node->inputs.items[in];
      const usages *later = &of_outputs[index][has_parallel_inputs(node) ? in : 0];
      usages *source = &of_outputs[from.node][has_parallel_inputs(&network->nodes.items[from.node]) ? from.output : 0];
      merge(&source->of[false], at_input(node, in, later, false));
      merge(&source->of[true], at_input(node, in, later, true));
    }
    if (!nntc_node_is_model_input(node)) continue;
    const usage use = at_input(node, 0, of_outputs[index], false);
    inputs[node->input_port].is_mask = use.masks && !use.reader;
    if (use.masks) inputs[node->input_port].mask_conflict = use.reader ? use.reader : use.scaler;
  }
  return NNTC_OK;
}

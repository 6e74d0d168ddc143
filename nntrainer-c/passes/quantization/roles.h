/* Finds which ops of a forward graph are quantized, and which are fused into one integer kernel. */
#ifndef NNTC_PASSES_QUANTIZATION_ROLES_H
#define NNTC_PASSES_QUANTIZATION_ROLES_H

#include "graph/integer/ops.h"
#include "graph/module.h"

/* An op heads a chain of those that are fused into it: views, a batch normalization and clamps, or the later parts of a
 * concatenation. */
typedef struct {
  nntc_integer_rule rule;
  bool included; /* If false, it stays float without counting as an island, like a loss or a trained head. */
  bool fused;    /* It lies in an earlier op's chain. */
  bool is_final; /* Its output, or its chain's, is a model output, perhaps after ops that only move data. */

  /* These are set for the first op of a chain, which may be its only op. */
  const nntc_op *last, *norm;
  nntc_interval clamp;
  nntc_value weight;
  bool has_dropout; /* The chain has a training-only op, and keeps the range that it has in inference. */
} nntc_op_role;

/* Returns a role for each op, or null once the graph has failed. */
nntc_op_role *nntc_find_roles(const nntc_module *module, const nntc_trace *trace, bool frozen_only);

#endif

/* The part that each op of a forward graph plays in its integer form. */
#ifndef NNTC_PASSES_QUANTIZATION_ROLES_H
#define NNTC_PASSES_QUANTIZATION_ROLES_H

#include "graph/integer/ops.h"
#include "graph/module.h"

/* An op heads a chain of those that are fused into it: views, a batch normalization and clamps, or the later parts of a
 * concatenation. */
typedef struct {
  nntc_integer_rule rule;
  bool included; /* Else it stays float and is no island, as with a loss or a head that trains. */
  bool fused;    /* It lies in an earlier op's chain. */
  bool is_final; /* Its output, or that of its chain, is one of the model's, perhaps moved about. */

  /* For the head of a chain, which may be all of it. */
  const nntc_op *last, *norm;
  nntc_interval clamp;
  nntc_value weight;
  bool has_dropout; /* Or another op that only training has. The chain then has the range that it has in inference. */
} nntc_op_role;

/* One for each op; null once the graph has failed. */
nntc_op_role *nntc_find_roles(const nntc_module *module, const nntc_trace *trace, bool frozen_only);

#endif

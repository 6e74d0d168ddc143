/* A tensor that outlives the step: a weight, a running statistic or an optimizer's moment. */
#ifndef NNTC_LAYERS_VARIABLE_H
#define NNTC_LAYERS_VARIABLE_H

#include "layers/initializer.h"
#include "tensor/ops/graph.h"

typedef enum {
  NNTC_ROLE_MATRIX,
  NNTC_ROLE_FILTER,
  NNTC_ROLE_VECTOR,    /* A bias or a scale. */
  NNTC_ROLE_STATISTIC, /* Saved like a weight, but has no gradient. */
  NNTC_ROLE_MOMENT,    /* Belongs to the optimizer. */
} nntc_role;

/* What a layer says about one of its weights. */
typedef struct {
  const char *name;
  nntc_shape shape; /* As in PyTorch and in weight files. */
  nntc_role role;
  int initializer;
  nntc_shape classic_shape; /* N:C:H:W as in NNTrainer, from which initializers take their fans. */
  double decay;             /* Adds decay * w to the gradient. */
  double l2;                /* The same, and also adds l2 / 2 * |w|^2 to the loss. */
} nntc_weight_spec;

typedef struct {
  const char *name; /* "<layer>.<weight>" */
  const char *layer;
  nntc_weight_spec spec;
  nntc_tensor tensor;
  bool frozen;
  double max_gradient_norm; /* 0 for no clipping. */
  bool is_updated;          /* Training gives it a gradient. */
} nntc_variable;

static inline bool nntc_variable_is_trained(const nntc_variable *variable) {
  return !variable->frozen && variable->spec.role != NNTC_ROLE_STATISTIC && variable->spec.role != NNTC_ROLE_MOMENT;
}

/* All programs of a model declare the same variables in the same order, so the first fills the table and the
 * others find their variables there by counting. */
typedef struct {
  nntc_region *region;
  NNTC_LIST(nntc_variable) list;
} nntc_variables;

/* One program's view of the table: values.items[i] is variable i as the step finds it. */
typedef struct {
  nntc_variables *table;
  nntc_value_list values;
} nntc_variable_scope;

/* The variable's name becomes "<prefix>.<spec.name>", and its tensor follows from the spec unless it is given. */
nntc_value nntc_declare_variable(nntc_graph *g, nntc_variable_scope *scope, const char *prefix, nntc_variable variable);

#endif

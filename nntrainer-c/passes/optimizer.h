/* An optimizer is its keys, the moments that it keeps for each weight, and the update op that it emits. */
#ifndef NNTC_PASSES_OPTIMIZER_H
#define NNTC_PASSES_OPTIMIZER_H

#include "base/keys.h"
#include "graph/ops/ops.h"
#include "graph/parameter.h"

typedef union {
  struct nntc_sgd_config {
    double momentum;
  } sgd;
  nntc_adam_settings adam;
} nntc_optimizer_config;

/* One weight's update, and where to declare its moments. */
typedef struct {
  nntc_graph *graph;
  nntc_parameter_scope *parameters;
  nntc_parameter weight;
  nntc_update update;
} nntc_update_request;

typedef struct {
  const char *name;
  nntc_help help;
  const nntc_key *keys;
  double default_learning_rate;
  bool ignores_layer_decay;
  bool is_adam; /* Its config is `adam`. */
  void (*emit)(const nntc_optimizer_config *config, const nntc_update_request *request);
} nntc_optimizer_type;

typedef struct {
  const nntc_optimizer_type *type;
  nntc_optimizer_config config;
} nntc_optimizer;

/* Returns null past the last type. */
const nntc_optimizer_type *nntc_optimizer_type_at(size_t index);
nntc_status nntc_find_optimizer_type(const char *name, const nntc_optimizer_type **type);

#endif

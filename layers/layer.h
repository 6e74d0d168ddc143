/* A layer type is its keys and the ops it emits: one constant struct, plus one line in the list in layers.c. */
#ifndef NNTC_LAYERS_LAYER_H
#define NNTC_LAYERS_LAYER_H

#include "base/keys.h"
#include "layers/variable.h"
#include "tensor/ops/ops.h"

/* What a layer is given while it is lowered to ops. Its input and output are N:C:H:W. */
typedef struct {
  nntc_graph *graph;
  nntc_variable_scope *variables;
  const char *name;
  const nntc_value *inputs;
  size_t input_count;
  bool training; /* Of the program, rather than evaluation. */
  bool frozen;
  double max_gradient_norm;
  nntc_weight_storage storage;

  /* A loss layer is given a label, unless the program only predicts, and sets the loss. */
  nntc_value label, loss;
} nntc_builder;

typedef enum {
  NNTC_NO_LABEL,
  NNTC_LABEL_ANY,
  NNTC_LABEL_ONE_OF_MANY, /* Probabilities that share a row. */
  NNTC_LABEL_YES_OR_NO,   /* A probability each. */
} nntc_label_kind;

typedef struct {
  const char *name;
  const char *help;
  size_t config_size;
  const nntc_key *keys;
  bool has_weight_keys; /* Its config starts with an nntc_weight_config. */
  bool takes_many_inputs;
  nntc_label_kind label;
  /* Returns the output. A failure is left in the graph. */
  nntc_value (*lower)(nntc_builder *b, const void *config);
} nntc_layer_type;

/* Null past the last. */
const nntc_layer_type *nntc_layer_type_at(size_t index);

extern const nntc_layer_type nntc_layer_input, nntc_layer_fully_connected, nntc_layer_conv2d, nntc_layer_pooling2d,
    nntc_layer_batch_normalization, nntc_layer_activation, nntc_layer_flatten, nntc_layer_reshape, nntc_layer_addition,
    nntc_layer_dropout, nntc_layer_mse, nntc_layer_cross_softmax, nntc_layer_cross_sigmoid;

nntc_value nntc_weight(nntc_builder *b, nntc_weight_spec spec);

/* Evaluates to no value, for `return NNTC_REFUSE(b, ...)`. */
#define NNTC_REFUSE(b, ...) \
  ((b)->graph->status == NNTC_OK ? (b)->graph->status = NNTC_FAIL(NNTC_BAD_MODEL, __VA_ARGS__), 0 : 0)

/* The keys of every layer that has a matrix or filter and a bias. */
typedef struct {
  int weight_initializer, bias_initializer, weight_regularizer;
  double weight_regularizer_constant, weight_decay, bias_decay;
  bool disable_bias, print;
} nntc_weight_config;

extern const nntc_key nntc_weight_keys[];

nntc_weight_spec nntc_main_weight_spec(const nntc_weight_config *config, nntc_role role, nntc_shape shape,
                                       nntc_shape classic_shape);

/* Absent under disable_bias. */
nntc_value nntc_bias(nntc_builder *b, const nntc_weight_config *config, nntc_shape classic_shape, bool frozen);

#endif

/* A layer type is its keys and the ops it emits: one row in the table of its family, which layers.c lists. */
#ifndef NNTC_LAYERS_LAYER_H
#define NNTC_LAYERS_LAYER_H

#include "base/keys.h"
#include "graph/module.h"
#include "graph/ops/ops.h"
#include "graph/parameter.h"
#include "layers/formulas.h"

typedef struct nntc_layer_type nntc_layer_type;

/* The keys of [Model] that bear on a loss. */
typedef struct {
  int class_axis; /* 0 if it is not stated. A negative one counts from the end. */
  double huber_delta;
  nntc_label_weighting weighting;
} nntc_loss_options;

/* What a layer is given while it is lowered to ops. Its inputs and outputs are N:C:H:W. */
struct nntc_builder {
  nntc_graph *graph;
  nntc_parameter_scope *parameters;
  const nntc_layer_type *type;
  const void *config;
  const char *name;
  const nntc_value *inputs;
  size_t input_count;
  size_t outputs_read;          /* One more than the highest that another layer reads. */
  nntc_value_list more_outputs; /* The layer's outputs after the first. */
  int64_t batch, full_batch;    /* The batch size of this program, and that of the model. */
  int64_t time_chunks;          /* The number of chunks of a sequence, each of which can be recomputed alone. */
  int depth;                    /* How many custom layers it is part of. */
  bool is_shortened;            /* The program is for a length below max_length. */
  bool has_rows;                /* Input 0 has a height above 1 at max_length. Only a shortened program sets it. */
  bool training;                /* The program trains rather than evaluates. */
  bool updates_statistics;      /* The program only recomputes running statistics. */
  unsigned nntrainer_formulas;  /* The NNTrainer formulas that apply to layers which lack the key. */
  unsigned *used_formulas;      /* Collects those that layers use, by what their keys state. */
  nntc_value lengths;           /* The output that its key `lengths` names, if any. */
  bool distributed;             /* A loss treats each index of the height as a batch of its own. */

  /* These fields describe the layer's weights. Under shared_from the owner is another layer. */
  const char *owner, *prefix;
  bool frozen;
  double max_gradient_norm;
  nntc_weight_storage storage;

  /* A layer that takes a label sets these, unless the program only predicts. */
  bool has_label;
  nntc_value label, loss;
  int axes_after_classes; /* The layer sets it in every program. */
  nntc_loss_options loss_options;
};

#define NNTC_ANY_NUMBER SIZE_MAX

struct nntc_layer_type {
  const char *name, *alias;
  const nntc_key *keys;
  size_t min_inputs, max_inputs; /* 0 counts as 1. */
  uint32_t config_size;
  int8_t variant; /* Tells apart the types that share a function. */
  nntc_label_kind label;
  uint8_t mask_input : 4;   /* If not 0, that input is added to scores, and may hold minus infinity. */
  bool has_weight_keys : 1; /* Its config starts with an nntc_weight_config. */
  bool needs_no_input : 1;
  bool may_mix_samples : 1; /* If set, distribute gives the layer one row at a time. */
  nntc_help help;
  /* Returns output 0. A failure is left in the graph. */
  nntc_value (*lower)(nntc_builder *b, const void *config);
};

/* Each table ends with a zeroed row. */
extern const nntc_layer_type nntc_source_layers[], nntc_dense_layers[], nntc_embedding_layers[],
    nntc_convolution_layers[], nntc_pooling_layers[], nntc_batch_norm_layers[], nntc_layer_norm_layers[],
    nntc_activation_layers[], nntc_dropout_layers[], nntc_recurrent_layers[], nntc_attention_layers[],
    nntc_mol_attention_layers[], nntc_shaping_layers[], nntc_routing_layers[], nntc_arithmetic_layers[],
    nntc_reduction_layers[], nntc_preprocessing_layers[], nntc_augmentation_layers[], nntc_audio_layers[],
    nntc_length_layers[], nntc_loss_layers[];

/* The rows that the INI front end refers to by index. */
enum { NNTC_INPUT_ROW };
enum { NNTC_ACTIVATION_ROW };
enum { NNTC_MULTIOUT_ROW };
enum {
  NNTC_MSE_ROW,
  NNTC_CROSS_SOFTMAX_ROW,
  NNTC_CROSS_SIGMOID_ROW,
  NNTC_CROSS_ROW,
  NNTC_KLD_ROW,
  NNTC_L1_ROW,
  NNTC_HUBER_ROW
};

/* Whether an input layer with that config changes its values. */
bool nntc_input_is_rescaled(const void *config);

/* Returns a built-in layer type, or null past the last. */
const nntc_layer_type *nntc_layer_type_at(size_t index);

extern const char nntc_registered_layers; /* Its address identifies layer types among a context's extensions. */
nntc_status nntc_find_layer_type(const nntc_context *context, const char *name, const nntc_layer_type **type);
nntc_status nntc_check_input_count(const nntc_layer_type *type, size_t count);

static inline nntc_shape nntc_input_shape(const nntc_builder *b, size_t input) {
  return nntc_shape_of(b->graph, b->inputs[input]);
}

/* Returns an input, or no value past the last. */
static inline nntc_value nntc_optional_input(const nntc_builder *b, size_t input) {
  return input < b->input_count ? b->inputs[input] : 0;
}

/* The axes on which a layer wants each sample. The others must have a size of 1. */
typedef enum { NNTC_LAYOUT_SIGNAL, NNTC_LAYOUT_SEQUENCE, NNTC_LAYOUT_VECTOR } nntc_sample_layout;

/* These refuse an input that does not fit, and name the shape that would. */
bool nntc_require_layout(nntc_builder *b, size_t input, const char *what, nntc_sample_layout layout);
bool nntc_require_shape(nntc_builder *b, size_t input, const char *what, nntc_shape expected);
void nntc_add_output(nntc_builder *b, nntc_value value);
nntc_value nntc_weight(nntc_builder *b, nntc_parameter_spec spec);

/* Reports an error in the layer. It evaluates to no value, for `return NNTC_REFUSE(b, ...)`. */
#define NNTC_REFUSE(b, ...) NNTC_GRAPH_FAIL((b)->graph, __VA_ARGS__)

extern const nntc_bounds nntc_sample_axes;

#define NNTC_KEY_PRINT(config) \
  NNTC_KEY_BOOL(config, print), .default_value = "false", NNTC_HELP("Has no effect, as in NNTrainer.")
#define NNTC_KEY_DROPOUT(config) \
  NNTC_KEY_REAL(config, dropout_rate), .alias = "dropout", .bounds = &nntc_zero_to_one, .default_value = "0"

/* Whether the standard formula holds, rather than NNTrainer's, given the field of the layer's key for it. */
bool nntc_uses_standard_formula(const nntc_builder *b, unsigned formula, int key);

/* Returns whether the program trains, and records that the layer's forward pass depends on the mode. */
bool nntc_use_training_mode(const nntc_builder *b);

/* Returns the effective dropout rate: 0 outside training and, as in NNTrainer, for a rate up to 0.001. */
static inline double nntc_dropout_rate(const nntc_builder *b, double rate) {
  return rate > 0.001 && nntc_use_training_mode(b) ? rate : 0;
}

/* Returns the identifier of a random stream that is unique to the layer and to `use`. */
uint64_t nntc_random_stream(const nntc_builder *b, uint64_t use);

/* The keys of every layer that has a matrix or filter and a bias. */
typedef struct {
  int weight_initializer, bias_initializer, weight_regularizer;
  double weight_regularizer_constant, weight_decay, bias_decay;
  bool disable_bias, print;
} nntc_weight_config;

enum { NNTC_WEIGHT_KEY_COUNT = 8 };
extern const nntc_key nntc_weight_keys[NNTC_WEIGHT_KEY_COUNT + 1];

/* Our name for a weight, and NNTrainer's. */
typedef struct {
  const char *own, *nntrainer;
} nntc_weight_names;

nntc_parameter_spec nntc_main_weight_spec(const nntc_weight_config *config, nntc_weight_names names, nntc_role role,
                                          nntc_shape shape, nntc_shape nntrainer_shape);
nntc_parameter_spec nntc_matrix_spec(const nntc_weight_config *config, nntc_weight_names names, int64_t out,
                                     int64_t in);
nntc_parameter_spec nntc_bias_spec(const nntc_weight_config *config, nntc_weight_names names, int64_t size);

/* Declares the bias, or gives no value under disable_bias. */
nntc_value nntc_bias(nntc_builder *b, const nntc_weight_config *config, nntc_parameter_spec spec);

#endif

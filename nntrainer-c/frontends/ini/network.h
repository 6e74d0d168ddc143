/* The layer sections, checked, connected and sorted. */
#ifndef NNTC_FRONTENDS_INI_NETWORK_H
#define NNTC_FRONTENDS_INI_NETWORK_H

#include "layers/layer.h"
#include "nntrainer-c/formats/safetensors.h"
#include "nntrainer-c/frontends/ini/settings.h"

typedef struct {
  nntc_shape *items;
  size_t count;
} nntc_shapes;

/* Stands for the word `length` in an input_shape. */
enum { NNTC_LENGTH_DIMENSION = -1 };

/* Returns the bit mask of the axes that have the word `length`, as in nntc_port. */
unsigned nntc_length_axes(const nntc_shape *input_shape);

/* The keys that every layer takes. */
typedef struct {
  const char *type, *name, *shared_from;
  nntc_texts input_layers;
  nntc_shapes input_shape;
  int activation, engine;
  bool flatten, trainable, distribute, packed;
  double clip_grad_by_norm, loss_scale, loss;
  nntc_format weight_dtype, save_dtype;
} nntc_common_config;

extern const nntc_key nntc_common_keys[];

typedef NNTC_LIST(size_t) nntc_node_list;

typedef struct {
  size_t node, output;
} nntc_connection;

typedef struct {
  const char *name; /* In lower case. */
  const nntc_section *section;
  const nntc_layer_type *type;
  void *config;
  nntc_common_config common;
  NNTC_LIST(nntc_connection) inputs;
  bool has_lengths;
  nntc_connection lengths;            /* The output that its key `lengths` names. It is not among the inputs. */
  NNTC_LIST(nntc_connection) readers; /* With the output of this node that each reads. A model output has none. */
  size_t outputs_read;                /* One more than the highest of those. */
  size_t owner;                       /* The owner of its weights: itself, unless it has shared_from. */
  size_t rank;                        /* Its place in the sorted order. */
  size_t input_port, output_port;     /* Its port indices, if it is a model input or output. */
  const nntc_layer_type *added_loss;  /* From [Model] loss. */
  size_t layer;                       /* Its index among the module's layers. */

  /* These are for an imported network, and for the nodes of its ports. See imported.h. */
  struct nntc_imported *imported;
  size_t imported_port; /* The index of its input or output in the file. */
  const char *port_name;
  bool skips_loss;         /* [Model] loss is for another output. */
  int absorbed_activation; /* The file's final softmax or sigmoid, if the loss takes its logits. */
} nntc_node;

typedef struct {
  NNTC_LIST(nntc_node) nodes; /* In the order of their sections. The lists below index it. */
  nntc_name_index by_name;
  nntc_node_list order;
  nntc_node_list inputs, outputs; /* The outputs that take a label come first. */
  size_t label_count;
  /* The checksums for weight files (see checksums.h), by the set of NNTrainer's formulas. Each is made on first use. */
  bool has_computations[NNTC_LAYER_FORMULAS + 1];
  nntc_metadata computations_under[NNTC_LAYER_FORMULAS + 1];
  /* No key gives their order, and NNTrainer's is not that of the sections. */
  bool has_ambiguous_inputs, has_ambiguous_labels;
  size_t connection_count; /* Outputs that are passed over count too. */
  bool has_imports;
  bool is_unbatched; /* It is just an imported network that has no batch axis. */
} nntc_network;

static inline bool nntc_node_is_model_input(const nntc_node *node) {
  return !node->inputs.count && node->common.input_shape.count;
}

/* Returns the node's loss type, or its own type if no loss was added. */
static inline const nntc_layer_type *nntc_node_loss(const nntc_node *node) {
  return node->added_loss ? node->added_loss : node->type;
}

static inline nntc_label_kind nntc_node_label(const nntc_node *node) { return nntc_node_loss(node)->label; }

/* Returns the vocabulary size of the embedding that an input is, or that alone reads it; else 0. */
int64_t nntc_count_indices(const nntc_network *network, const nntc_node *node);

/* Finds a layer by name. The error suggests the nearest name. */
nntc_status nntc_network_find(const nntc_network *network, const char *name, size_t *node);

/* An imported network may set the batch_size and max_length that [Model] leaves out. */
nntc_status nntc_network_parse(nntc_network *network, nntc_settings *settings, nntc_region *region);

/* Fails if the order of the inputs, or of the labels where they are used, is ambiguous. */
nntc_status nntc_check_port_order(const nntc_network *network, const nntc_settings *settings, bool uses_labels);

/* Warns where NNTrainer's order holds and is not that of the sections. */
void nntc_log_port_order(const nntc_network *network, const nntc_context *context);

/* Connects and sorts the parsed nodes, and finds the inputs and outputs. It is defined in topology.c. */
nntc_status nntc_network_connect(nntc_network *network, const nntc_settings *settings, nntc_region *region);

#endif

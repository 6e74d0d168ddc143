/* The layer sections, checked, connected and sorted. */
#ifndef NNTC_CONFIG_NETWORK_H
#define NNTC_CONFIG_NETWORK_H

#include "layers/layer.h"
#include "nntrainer-c/config/settings.h"

typedef struct {
  nntc_shape *items;
  size_t count;
} nntc_shapes;

/* The keys that every layer takes. */
typedef struct {
  const char *type, *name;
  nntc_texts input_layers;
  nntc_shapes input_shape;
  int activation;
  bool flatten, trainable;
  double clip_grad_by_norm;
  nntc_format weight_dtype, save_dtype;
} nntc_common_config;

extern const nntc_key nntc_common_keys[];

typedef NNTC_LIST(size_t) nntc_node_list;

typedef struct {
  const char *name; /* In lower case. */
  const nntc_section *section;
  const nntc_layer_type *type;
  void *config;
  nntc_common_config common;
  nntc_node_list inputs, readers;    /* A model input has no inputs, and a model output no readers. */
  const nntc_layer_type *added_loss; /* From [Model] loss. */
} nntc_node;

typedef struct {
  NNTC_LIST(nntc_node) nodes; /* In the order of their sections. The lists below index it. */
  nntc_name_index by_name;
  nntc_node_list order;
  nntc_node_list inputs, outputs; /* The outputs that take a label come first. */
  size_t label_count;
} nntc_network;

static inline nntc_label_kind nntc_node_label(const nntc_node *node) {
  return (node->added_loss ? node->added_loss : node->type)->label;
}

nntc_status nntc_network_parse(nntc_network *network, const nntc_settings *settings, nntc_region *region);

/* Its last stage, in topology.c: given the nodes, fills in all the rest. */
nntc_status nntc_network_connect(nntc_network *network, const nntc_settings *settings, nntc_region *region);

#endif

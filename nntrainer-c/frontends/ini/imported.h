/* An imported network as nodes of an INI network. Its section becomes one node, and each of its inputs and outputs that
 * is a port of the model becomes another, so that ports and losses belong to nodes as they do for INI layers. The
 * values of these nodes have the axes that the file gives them, but with the batch first. */
#ifndef NNTC_FRONTENDS_INI_IMPORTED_H
#define NNTC_FRONTENDS_INI_IMPORTED_H

#include "layers/activation.h"
#include "nntrainer-c/frontends/ini/backbone_files.h"
#include "nntrainer-c/frontends/ini/network.h"
#include "nntrainer-c/frontends/ini/shape_patterns.h"

typedef struct {
  int batch_axis;     /* 0 or 1. */
  nntc_shape sample;  /* Without that axis. It may have NNTC_FREE_LENGTH, and NNTC_FREE_SIZE where a layer feeds it. */
  unsigned free_axes; /* The axes of a sample whose size no key states. */
  nntc_shape whole;   /* As it was last traced by itself. */
} nntc_imported_input;

typedef struct {
  int batch_axis;
  bool is_float;
  int activation; /* NNTC_SOFTMAX or NNTC_SIGMOID if the file ends in that. */
} nntc_imported_output;

typedef struct nntc_imported {
  const char *backbone; /* These four are keys. */
  nntc_texts output, trainable_except;
  nntc_shapes input_shape;

  nntc_open_backbone *file;
  bool is_fed; /* By other layers. Otherwise its inputs are the model's. */
  nntc_imported_input *inputs;
  nntc_imported_output *outputs;
  int64_t fixed_batch; /* If it is not 0, no other batch size works. */
  bool is_unbatched;   /* Some input or output has no batch axis. */
} nntc_imported;

extern const nntc_layer_type nntc_imported_layer, nntc_imported_input_layer, nntc_imported_output_layer;
extern const nntc_key nntc_backbone_keys[];

static inline const nntc_backbone *nntc_backbone_of(const nntc_imported *imported) { return imported->file->backbone; }

/* Returns the number of the file's own layers, which go before the node's in the module. */
static inline size_t nntc_inner_layer_count(const nntc_node *node) {
  return node->type == &nntc_imported_layer ? nntc_backbone_of(node->imported)->layers.count : 0;
}

/* imported_nodes.c */

/* Opens the file of the first layer section, if its inputs are the model's. It gives null otherwise. */
nntc_status nntc_open_first_imported(const nntc_document *document, nntc_region *work, nntc_open_backbone **file);

/* Appends the node of a section that imports a file, behind those of its inputs if they are the model's. */
nntc_status nntc_parse_imported(nntc_network *network, nntc_node node, nntc_settings *settings, nntc_region *region);

/* Appends a node for each output of an imported network that no layer reads. The caller connects them. */
nntc_status nntc_add_imported_outputs(nntc_network *network, size_t index, const nntc_document *document,
                                      nntc_region *region);

/* Fills in the layers of imported files among the module's, renames those that collide, and orders them all. */
nntc_status nntc_list_imported_layers(const nntc_network *network, const nntc_document *document, nntc_region *region,
                                      nntc_module *module);

/* Completes the port of such an input or output node. */
void nntc_describe_imported_port(const nntc_node *node, nntc_port *port);

/* imported_sizes.c */

/* Finds the batch axes, and sizes for all that the file leaves free. It may set batch_size and max_length, unless
 * [Model] states them. */
nntc_status nntc_size_imported(nntc_imported *imported, const nntc_section *section, nntc_settings *settings,
                               const nntc_context *context);

/* imported_lower.c */

/* The config with which those nodes are lowered. */
typedef struct {
  const nntc_network *network;
  const nntc_node *node;
  nntc_value *layer_outputs; /* The trace's. */
} nntc_imported_call;

nntc_value nntc_move_axis(nntc_graph *g, nntc_value x, int from, int to);

/* Converts what a node reads, where that node or the one that it reads from is imported. */
nntc_value nntc_convert_for_reader(nntc_builder *b, const nntc_node *reader, size_t input, const nntc_node *source,
                                   nntc_value x);

typedef struct {
  nntc_value value;
  int class_axis; /* That of a softmax, or else 0. */
} nntc_logits;

/* Returns the logits of an output that ends in a softmax or a sigmoid, or else the output itself. */
nntc_logits nntc_logits_behind(nntc_graph *g, nntc_value y, int activation);

#endif

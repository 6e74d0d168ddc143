/* An ONNX file in memory, and the steps that prepare it for tracing. import.c runs them in the order of this file. */
#ifndef NNTC_ONNX_MODEL_H
#define NNTC_ONNX_MODEL_H

#include <string.h>

#include "layers/backbone.h"
#include "nntrainer-c/formats/extent.h"
#include "nntrainer-c/frontends/onnx/operator.h"

#define NNTC_ONNX_EXPORT_ADVICE \
  "export it with nntc.from_torch, or after model.train() with torch.onnx.export(..., optimize=False)"

/* Its elements are little-endian and may be unaligned. They are in memory, or else at an offset of a file. */
typedef struct {
  const char *name;
  nntc_onnx_type type;
  nntc_shape shape;
  const unsigned char *memory;
  const nntc_extent *file;
  const char *location; /* The path of external data, as the model states it. */
  int64_t offset, bytes;
  struct nntc_onnx_quantized *quantized; /* If it is set, the file has codes for these floats; see qdq.h. */
  bool is_absent;                        /* It is a weight that a copy of the graph has left out. */
  const char *transpose_of;              /* If so, the name of the tensor that it was the transpose of, or null. */
} nntc_onnx_tensor;

#define NNTC_ONNX_TRANSPOSE_KEY "nntc.transpose_of"
enum { NNTC_ONNX_EXTERNAL_LOCATION = 1 };

/* A larger constant goes into the store, so that programs share it and it can be mapped. */
enum { NNTC_ONNX_MAX_HOST_ELEMENTS = 1024 };

typedef NNTC_LIST(const char *) nntc_onnx_texts;

/* Numbers and lists of numbers are held as tensors too. */
typedef struct {
  const char *name;
  nntc_onnx_tensor tensor;
  nntc_onnx_texts texts;
} nntc_onnx_attribute_data;

/* What an exporter says that an initializer was. */
typedef enum {
  NNTC_ONNX_UNMARKED,
  NNTC_ONNX_PARAMETER,
  NNTC_ONNX_FROZEN_PARAMETER,
  NNTC_ONNX_BUFFER,
  NNTC_ONNX_LITERAL,
} nntc_onnx_mark;

/* An input, an output or an inner value, as the file declares it. */
typedef struct {
  const char *name;
  int64_t type;
  bool has_shape;
  nntc_shape shape; /* A free size is -1. */
  const char *size_names[NNTC_MAX_RANK];
  nntc_onnx_mark mark;
  nntc_onnx_texts tied_names;
  size_t symbol;
} nntc_onnx_declaration;

/* A named value of the file. Nodes refer to symbols by index, and symbol 0 is an operand that is left out. */
typedef struct {
  const char *name;
  struct nntc_onnx_node *producer;
  nntc_onnx_tensor *tensor; /* For an initializer, or the output of a Constant node. */
  nntc_onnx_mark mark;
  bool is_needed;
  size_t readers;   /* The operands and outputs that read its elements. */
  bool varies;      /* It depends on the elements of an input. */
  bool needs_sizes; /* It depends on the shape of a value that varies. */

  /* These are set for a tensor that goes into the parameter store. */
  const char *parameter;
  nntc_role role;
  bool is_transposed; /* The file has a matrix of [in, out], which the store holds as [out, in]. */
  bool is_renamed;    /* The exporter dropped its name, and it has got PyTorch's back. */
  bool is_literal;    /* It is neither a weight nor a buffer of the source model. */
  bool may_be_buffer; /* It is one of the two, and the file does not say which. */
  nntc_onnx_texts tied_names;
  size_t transpose_of; /* If it is not 0, the tensor is a transposed copy of that symbol's, and is never read. */
} nntc_onnx_symbol;

enum { NNTC_ONNX_CAPTURES = 26, NNTC_ONNX_MAX_ATTRIBUTES = 64 };

typedef struct {
  struct nntc_onnx_node *node; /* It is null for no operand. */
  size_t input;
} nntc_onnx_operand;

/* A group of nodes that one op computes. Its captures are indexed by the letters of its pattern. */
typedef struct {
  const struct nntc_onnx_fusion *fusion;
  nntc_onnx_operand captures[NNTC_ONNX_CAPTURES];
} nntc_onnx_match;

typedef struct nntc_onnx_node {
  const char *name, *type, *domain;
  const char *scope; /* The path of the PyTorch module that it came from, or null. */
  const char *call;  /* For a Gather node, PyTorch's text of the call that it came from, or null. */
  nntc_onnx_texts input_names, output_names;
  NNTC_LIST(nntc_onnx_attribute_data) attributes;

  const nntc_onnx_operator *op;
  size_t *inputs, *outputs; /* Symbols, padded with 0 to at least NNTC_ONNX_PADDED_OPERANDS. */
  size_t input_count, output_count;
  const nntc_onnx_match *match; /* For the last node of a fused group. */
  struct nntc_onnx_node *root;  /* For its other nodes, that last one. */
  unsigned weight_inputs;       /* The inputs that are the scale or the bias of such a group. */
  size_t layer;
  bool ends_layer;
} nntc_onnx_node;

typedef struct {
  const char *location, *path;
  nntc_extent extent;
} nntc_onnx_data_file;

typedef struct {
  nntc_backbone backbone;
  nntc_region region;
  nntc_extent file;
  const char *path; /* It is null for a buffer or a descriptor. */
  NNTC_LIST(nntc_onnx_data_file *) data_files;
  size_t constant_bytes;

  const char *producer;
  int64_t opset;
  NNTC_LIST(nntc_onnx_node) nodes; /* In the order of the file. */
  NNTC_LIST(nntc_onnx_tensor) initializers;
  NNTC_LIST(nntc_onnx_declaration) inputs, outputs, marked;

  NNTC_LIST(nntc_onnx_symbol) symbols;
  NNTC_LIST(nntc_onnx_node *) order; /* The nodes that the outputs need, each behind those that it reads. */
  nntc_name_index parameters;        /* Maps the name of a parameter to its symbol. */
  const char **training_warning;     /* It points at what the export has lost, or at null. Tracing may clear that. */
  bool has_unknown_output;
  bool lacks_weights; /* It is a copy of a graph, in which all external data is absent. */
  bool is_quantized;  /* It rounds its activations, so its weights are frozen. */
} nntc_onnx_model;

static inline nntc_onnx_symbol *nntc_onnx_input_of(const nntc_onnx_model *model, const nntc_onnx_node *node, size_t i) {
  return &model->symbols.items[node->inputs[i]];
}

static inline bool nntc_onnx_node_is(const nntc_onnx_node *node, const char *type) {
  return node && strcmp(node->type, type) == 0;
}

/* Returns whether the node is part of that PyTorch module, or of one within it. */
static inline bool nntc_onnx_is_in_module(const nntc_onnx_node *node, const char *module) {
  const size_t length = strlen(module);
  return node->scope && strncmp(node->scope, module, length) == 0 &&
         (!node->scope[length] || node->scope[length] == '.');
}

/* Returns whether a mask of an operator's row has that input. */
static inline bool nntc_onnx_has_operand(unsigned mask, size_t input) {
  return input < NNTC_ONNX_PADDED_OPERANDS && (mask & NNTC_OPERAND(input));
}

/* reader.c. Decodes model->file. Raw tensors stay where they are. */
nntc_status nntc_onnx_read(nntc_onnx_model *model);

/* topology.c. Resolves names, sorts the nodes, keeps those that the outputs need, and finds their operators. */
nntc_status nntc_onnx_connect(nntc_onnx_model *model, nntc_texts outputs);

/* patterns.c. Finds the groups of nodes that can be fused. */
nntc_status nntc_onnx_find_fusions(nntc_onnx_model *model);

/* weights.c. Decides which tensors are parameters, and loads the others. */
nntc_status nntc_onnx_find_weights(nntc_onnx_model *model);

/* layers.c. Groups the nodes into named layers. */
nntc_status nntc_onnx_find_layers(nntc_onnx_model *model);

/* Returns a name that the index lacks in any letter case, and adds it there. It returns null on failure. */
const char *nntc_onnx_unique_name(nntc_region *region, nntc_name_index *taken, const char *name, size_t position);

/* trace.c. It is the backbone's forward function. */
void nntc_onnx_forward(const nntc_backbone *backbone, nntc_builder *b, nntc_value *outputs, nntc_value *layer_outputs);

/* graph_copy.c. It is the backbone's copy_graph. */
nntc_status nntc_onnx_copy_graph(nntc_backbone *backbone, nntc_region *region, nntc_file *graph);

/* tensors.c */
const nntc_dtype *nntc_onnx_stored_dtype(int64_t type);
size_t nntc_onnx_element_bytes(int64_t type); /* It is 0 for an unsupported type. */
nntc_onnx_number nntc_onnx_decode_element(nntc_onnx_type type, const unsigned char *bytes, int64_t index);
/* Opens a tensor's external data, if it has any, and checks its type and size. */
nntc_status nntc_onnx_locate_tensor(nntc_onnx_model *model, nntc_onnx_tensor *tensor);
/* Fails for a located tensor that is absent. */
nntc_status nntc_onnx_check_present(const nntc_onnx_tensor *tensor);
/* Brings a located tensor into memory. */
nntc_status nntc_onnx_load_tensor(nntc_onnx_model *model, nntc_onnx_tensor *tensor);
nntc_onnx_value nntc_onnx_constant_of(const nntc_onnx_tensor *loaded);
nntc_status nntc_onnx_check_finite(const nntc_onnx_tensor *tensor, bool *is_finite);
/* Says whether two located tensors are matrices, and each the transpose of the other. */
nntc_status nntc_onnx_check_transposed(const nntc_onnx_tensor *a, const nntc_onnx_tensor *b, nntc_region *work,
                                       bool *are_transposed);
nntc_status nntc_onnx_open_tensor(const nntc_onnx_tensor *tensor, nntc_region *region, nntc_backbone_weight *weight);

/* operators/gradients.c. It stands in for the Identity nodes that PyTorch writes for detach(). */
extern const nntc_onnx_operator nntc_onnx_detach;

/* attributes.c. These serve the steps before tracing, and give null or the default for a missing or wrong one. */
const nntc_onnx_attribute_data *nntc_onnx_find_attribute(const nntc_onnx_node *node, const char *name);
int64_t nntc_onnx_node_int(const nntc_onnx_node *node, const char *name, int64_t otherwise);

#endif

/* An ONNX graph in memory. Large initializers are only described, and their values are read as the file is written. */
#ifndef NNTC_FRONTENDS_ONNX_EXPORT_BUILDER_H
#define NNTC_FRONTENDS_ONNX_EXPORT_BUILDER_H

#include "base/name_index.h"
#include "nntrainer-c/frontends/onnx/types.h"
#include "tensor/integer/fixed_point.h"
#include "tensor/quant/stream.h"

/* Returns the dtype that has the same bytes. */
const nntc_dtype *nntc_element_dtype(nntc_onnx_type type);

/* Returns the type that has the same bytes, or 0. */
nntc_onnx_type nntc_element_type_of(const nntc_dtype *dtype);

/* ONNX Runtime 1.17 reads the first. The second adds 4-bit and 16-bit integers, and scales by block. */
enum { NNTC_EXPORT_OPSET = 20, NNTC_EXPORT_WIDE_OPSET = 21 };

enum { NNTC_MAX_TRACES = 16 };

typedef struct nntc_symbol nntc_symbol;

/* A size, known by its value in each trace. Equal sizes are one object, so they are compared by address. */
typedef struct {
  int64_t in_trace[NNTC_MAX_TRACES];
  bool is_free;        /* It differs between traces. */
  nntc_symbol *source; /* The first tensor that has it as a dimension, or null. */
  int source_axis;
  nntc_symbol *symbol; /* The tensor of one int64 that holds it, once a node has needed that. */
} nntc_traced_size;
typedef nntc_traced_size *nntc_size;

typedef struct {
  int rank;
  nntc_size dims[NNTC_MAX_RANK];
} nntc_dims;

/* The attribute types, as ONNX numbers them. */
enum { NNTC_FLOAT_FIELD = 1, NNTC_INT_FIELD, NNTC_STRING_FIELD, NNTC_INTS_FIELD = 7, NNTC_STRINGS_FIELD };

typedef struct nntc_node_attribute {
  const char *name;
  int type;
  float real;
  int64_t integer;
  const void *items; /* A string, or `count` integers or strings. */
  size_t count;
  struct nntc_node_attribute *next;
} nntc_node_attribute;

typedef struct {
  const char *op_type, *name;
  nntc_symbol **inputs; /* One that is left out is null. */
  size_t input_count;
  nntc_symbol *outputs[3];
  size_t output_count;
  nntc_node_attribute *attributes;
} nntc_graph_node;

/* The operands of a pair of QuantizeLinear and DequantizeLinear. */
typedef struct {
  nntc_encoding encoding;
  nntc_symbol *scale, *zero_point;
} nntc_qdq;

/* A named tensor: an input, an initializer or the output of a node. */
struct nntc_symbol {
  const char *name;
  nntc_graph_node *node;
  nntc_onnx_type type; /* Only ports and initializers have one. */
  nntc_dims dims;
  bool has_dims, is_port, is_used;
  const nntc_qdq *qdq; /* It is set for an activation that DequantizeLinear gives. */

  /* These describe an initializer, which has either bytes or a source of numbers. */
  nntc_shape shape;
  const void *bytes;
  nntc_source numbers;
  const char *kind; /* PyTorch's mark of a parameter, a buffer or a constant, or null. */
};

typedef struct {
  const char *key, *value;
} nntc_key_and_value;

typedef NNTC_LIST(nntc_symbol *) nntc_symbols;

/* Like a graph, it keeps its first error. Later calls give a placeholder, so no result is ever null. */
typedef struct {
  nntc_region *region;
  nntc_status status;
  int opset;
  const char *scope; /* New nodes are named after this layer. It may be null. */
  NNTC_LIST(nntc_graph_node *) nodes;
  nntc_symbols initializers, inputs, outputs;
  NNTC_LIST(nntc_key_and_value) metadata;
  nntc_size batch, length, height, width; /* Dimensions of ports that equal these are named after them. */
  NNTC_LIST(const char *) all_names;
  nntc_name_index names;
  nntc_symbol placeholder;
} nntc_graph_builder;

/* Records the first failure, and returns whether there has been none. */
bool nntc_builder_set_status(nntc_graph_builder *b, nntc_status status);

/* Records an error in the model, and gives the placeholder. */
nntc_symbol *nntc_builder_fail(nntc_graph_builder *b, const char *format, ...) NNTC_PRINTF(2, 3);

/* Returns zeroed memory, or null once the builder has failed. */
void *nntc_builder_allocate(nntc_graph_builder *b, size_t count, size_t each);

/* Makes a symbol of that name, with a number behind it if the name is taken. */
nntc_symbol *nntc_new_symbol(nntc_graph_builder *b, const char *name);

/* Appends a node, and gives its first output. NNTC_NODE(b, "Add", x, y) lists the inputs. */
nntc_symbol *nntc_append_node(nntc_graph_builder *b, const char *op_type, nntc_symbol *const *inputs, size_t count);
#define NNTC_NODE(b, op_type, ...) \
  nntc_append_node((b), (op_type), (nntc_symbol *[]){__VA_ARGS__}, NNTC_COUNT(((nntc_symbol *[]){__VA_ARGS__})))

/* Gives the node of y another output. */
nntc_symbol *nntc_next_output(nntc_graph_builder *b, nntc_symbol *y);

/* These set an attribute of the node of y, and return y. Strings must outlive the builder. */
nntc_symbol *nntc_with_int(nntc_graph_builder *b, nntc_symbol *y, const char *name, int64_t value);
nntc_symbol *nntc_with_float(nntc_graph_builder *b, nntc_symbol *y, const char *name, float value);
nntc_symbol *nntc_with_string(nntc_graph_builder *b, nntc_symbol *y, const char *name, const char *value);
nntc_symbol *nntc_with_ints(nntc_graph_builder *b, nntc_symbol *y, const char *name, const int64_t *values, int count);
nntc_symbol *nntc_with_strings(nntc_graph_builder *b, nntc_symbol *y, const char *name, const char *const *values,
                               int count);

/* Adds an initializer, whose bytes or numbers the caller sets. A null name stands for a constant. */
nntc_symbol *nntc_new_initializer(nntc_graph_builder *b, const char *name, nntc_onnx_type type, nntc_shape shape);

/* These add constants, and copy the values. */
nntc_symbol *nntc_bytes_literal(nntc_graph_builder *b, nntc_onnx_type type, nntc_shape shape, const void *bytes);
nntc_symbol *nntc_float_literal(nntc_graph_builder *b, float value);
nntc_symbol *nntc_int_literal(nntc_graph_builder *b, int64_t value);
nntc_symbol *nntc_ints_literal(nntc_graph_builder *b, const int64_t *values, int count);
#define NNTC_INTS(b, ...) nntc_ints_literal((b), (int64_t[]){__VA_ARGS__}, (int)NNTC_COUNT(((int64_t[]){__VA_ARGS__})))

nntc_symbol *nntc_cast_node(nntc_graph_builder *b, nntc_symbol *x, nntc_onnx_type to);

/* Removes the nodes and initializers that no output depends on. */
void nntc_builder_prune(nntc_graph_builder *b);

#endif

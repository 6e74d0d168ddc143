/* Translates a traced graph to ONNX, an op at a time.
 *
 * The module is traced at several batch sizes, and lengths or image sizes. A size that is the same in all traces is a
 * constant, and any other is computed from the shapes of earlier tensors.
 *
 * A value's symbol has its elements in order, but may have other dimensions. So a reshape costs nothing until an op
 * needs the shape, and N:1:1:W stays a matrix from layer to layer. */
#ifndef NNTC_FRONTENDS_ONNX_EXPORT_EXPORTER_H
#define NNTC_FRONTENDS_ONNX_EXPORT_EXPORTER_H

#include "graph/integer/ops.h"
#include "graph/ops/params.h"
#include "nntrainer-c/frontends/onnx/export/builder.h"
#include "nntrainer-c/frontends/onnx/export/export.h"
#include "nntrainer-c/params/transposed.h"

typedef struct {
  nntc_graph graph;
  nntc_trace trace;
  nntc_value *values; /* Its counterpart of each value of the first trace. */
} nntc_sized_trace;

typedef struct {
  nntc_symbol *symbol;
  const nntc_op *producer, *last_consumer;
  int consumers;
  nntc_parameter *rounded; /* For a weight that training simulates in integers, the result of quantizing it. */
  nntc_qdq *qdq;           /* For an encoding, once it has been written. */
} nntc_exported_value;

typedef struct {
  nntc_graph_builder *b;
  const nntc_export_request *request;
  nntc_parameters *parameters;
  bool merges_adapters;   /* If false, the graph has their ops. */
  const nntc_port *image; /* The input whose height and width stay free, or null. */

  nntc_sized_trace *traces[NNTC_MAX_TRACES]; /* They have the same ops. */
  int trace_count;
  nntc_graph *g;               /* The graph of the first trace. */
  nntc_exported_value *values; /* Indexed by its values. */
  NNTC_LIST(nntc_size) sizes;
  nntc_traced_size placeholder;
  nntc_band_cache band; /* It serves the matrices that are written transposed. */
} nntc_exporter;

/* Axes of a sample. */
typedef struct {
  int height, width;
} nntc_image_axes;

/* traces.c. Gives the port's two free axes. If it has another number of them, both are 0. */
nntc_image_axes nntc_image_axes_of(const nntc_port *port);

/* Returns the one input that is an image with a free height and width, or null. */
const nntc_port *nntc_find_free_image(const nntc_compiler *compiler);

/* Sets the traces, the graph and the values. */
nntc_status nntc_trace_for_export(nntc_exporter *e);

static inline const nntc_op *nntc_op_in_trace(const nntc_exporter *e, const nntc_op *op, int trace) {
  return &e->traces[trace]->graph.ops.items[op - e->g->ops.items];
}

bool nntc_op_is_named(const nntc_op *op, const char *name); /* The op may be null. */

/* Returns the only op that reads the value, directly or through views, or null. */
const nntc_op *nntc_sole_consumer(const nntc_exporter *e, nntc_value value);

/* sizes.c */
nntc_size nntc_size_from(nntc_exporter *e, const int64_t *in_trace);
nntc_size nntc_fixed_size(nntc_exporter *e, int64_t value);
/* Gives the int64 at that address in the op's params. */
nntc_size nntc_size_in_params(nntc_exporter *e, const nntc_op *op, const int64_t *field);
/* The operation is + - * / or > for the maximum. */
nntc_size nntc_combine_sizes(nntc_exporter *e, nntc_size a, char operation, nntc_size b);
nntc_size nntc_dims_product(nntc_exporter *e, const nntc_dims *dims, int begin, int end);
nntc_dims nntc_dims_of(nntc_exporter *e, nntc_value value);
bool nntc_same_dims(const nntc_dims *a, const nntc_dims *b);

#define NNTC_DIMS(...) ((nntc_dims){(int)NNTC_COUNT(((nntc_size[]){__VA_ARGS__})), {__VA_ARGS__}})

static inline bool nntc_size_is(nntc_size size, int64_t value) { return !size->is_free && size->in_trace[0] == value; }

/* These give tensors of int64: one element, one for each axis, the indices below the size, and a scalar. */
nntc_symbol *nntc_size_symbol(nntc_exporter *e, nntc_size size);
nntc_symbol *nntc_dims_symbol(nntc_exporter *e, const nntc_dims *dims);
nntc_symbol *nntc_range_symbol(nntc_exporter *e, nntc_size size);
nntc_symbol *nntc_scalar_symbol(nntc_exporter *e, nntc_size size);

/* Gives a float scalar that has those values in the traces: a constant, or a simple function of a size. */
nntc_symbol *nntc_real_symbol(nntc_exporter *e, const double *in_trace);
nntc_symbol *nntc_float_in_params(nntc_exporter *e, const nntc_op *op, const float *field);

/* Records the dimensions of x, and returns it. */
nntc_symbol *nntc_with_dims(nntc_symbol *x, nntc_dims dims);
nntc_symbol *nntc_reshaped(nntc_exporter *e, nntc_symbol *x, nntc_dims dims);

/* operands.c. An absent value gives null. */
nntc_symbol *nntc_symbol_of(nntc_exporter *e, nntc_value value);
nntc_symbol *nntc_operand_as(nntc_exporter *e, nntc_value value, nntc_dims dims);

/* Returns the axes, other than the first and those that are kept, that can be left out of an op: those of size 1 in its
 * result and in that many inputs. There are none if an input has all its axes already. */
unsigned nntc_spare_axes(nntc_exporter *e, const nntc_op *op, int inputs, unsigned kept);
unsigned nntc_unit_axes(const nntc_dims *dims);
nntc_dims nntc_dims_without(nntc_exporter *e, nntc_value value, unsigned axes);
nntc_symbol *nntc_operand_without(nntc_exporter *e, nntc_value value, unsigned axes);
/* Like nntc_operand_without, but leading axes of size 1 may be missing. */
nntc_symbol *nntc_broadcast_operand(nntc_exporter *e, nntc_value value, unsigned axes);
int nntc_axis_without(int axis, unsigned axes);

/* Returns the type that a plain dtype has inside the graph, where integers are int64. */
nntc_onnx_type nntc_computed_type(const nntc_dtype *dtype);

/* weights.c */
nntc_parameter *nntc_parameter_of(const nntc_exporter *e, nntc_value value); /* Null unless the value is one. */
nntc_symbol *nntc_write_weight(nntc_exporter *e, nntc_value value);
nntc_symbol *nntc_named_after(nntc_exporter *e, const char *name, const char *suffix, nntc_onnx_type type,
                              nntc_shape shape);
nntc_symbol *nntc_zeros(nntc_symbol *initializer);

/* A writer appends the nodes of an op, and gives output 0. If that has no dimensions, they are those of the value. */
typedef nntc_symbol *nntc_op_writer(nntc_exporter *e, const nntc_op *op);

typedef struct {
  const char *op;
  nntc_op_writer *write;
} nntc_op_writer_row;

/* Each file has a table, which ends with an empty row. */
extern const nntc_op_writer_row nntc_elementwise_writers[], nntc_shaping_writers[], nntc_product_writers[],
    nntc_window_writers[], nntc_indexing_writers[], nntc_constant_writers[], nntc_normalization_writers[],
    nntc_recurrent_writers[], nntc_qdq_writers[], nntc_audio_writers[];

/* elementwise.c */
nntc_symbol *nntc_write_activation(nntc_graph_builder *b, nntc_symbol *x, nntc_activation activation);
/* Appends a softmax along the last axis. If it is masked, a row that is all minus infinity gives zeros. */
nntc_symbol *nntc_softmax_node(nntc_graph_builder *b, nntc_symbol *x, bool is_masked);

/* shaping.c */
nntc_symbol *nntc_transpose_node(nntc_graph_builder *b, nntc_symbol *x, nntc_axes order, int rank);
nntc_symbol *nntc_slice_node(nntc_graph_builder *b, nntc_symbol *x, int axis, int64_t begin, int64_t end);
/* The operator reduces those axes, which stay with the size 1. */
nntc_symbol *nntc_reduce_node(nntc_graph_builder *b, const char *op_type, nntc_symbol *x, unsigned axes);

/* indexing.c. Pads one axis, in one of the modes of Pad. */
nntc_symbol *nntc_pad_node(nntc_exporter *e, nntc_symbol *x, int axis, nntc_size before, nntc_size after,
                           const char *mode);

/* qdq.c. The emitter stands in for the integer kernels, with a float op between conversions. */
nntc_integer_emitter nntc_emit_as_qdq;
nntc_symbol *nntc_quantize_dequantize(nntc_graph_builder *b, nntc_symbol *x, const nntc_qdq *qdq);

typedef struct {
  nntc_symbol *weight, *bias;
} nntc_product_operands;

/* Gives inputs 1 and 2 of a convolution or a dense layer whose input is x. In integers they may include a batch
 * normalization that follows. */
nntc_product_operands nntc_weight_and_bias(nntc_exporter *e, const nntc_op *op, const nntc_symbol *x);
/* Returns whether the output of the op, a batch normalization, has been included in that way. */
bool nntc_norm_is_folded(nntc_exporter *e, const nntc_op *op);

/* ports.c */
void nntc_write_inputs(nntc_exporter *e);
void nntc_write_outputs(nntc_exporter *e);

#endif

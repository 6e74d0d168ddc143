/* The state of one trace of a model, for the tracing core and for the operators that have weights or modes. */
#ifndef NNTC_ONNX_TRACER_H
#define NNTC_ONNX_TRACER_H

#include "nntrainer-c/frontends/onnx/model.h"

typedef struct nntc_onnx_tracer nntc_onnx_tracer;
struct nntc_onnx_tracer {
  const nntc_onnx_model *model;
  nntc_builder *b;
  nntc_graph *g;
  nntc_region *work;       /* It lasts as long as the trace. */
  size_t constant_bytes;   /* What operators have taken from it. */
  nntc_onnx_value *values; /* By symbol. */
  uint64_t read_attributes;
  NNTC_LIST(nntc_onnx_value) emitted; /* The constants that are in the graph, each with its value there. */

  size_t first_op, indexed_ops;
  NNTC_LIST(size_t) producers;  /* By value of the graph: one more than the index of its op, or 0. */
  nntc_value_list placeholders; /* Random numbers, which must not outlast fusion. */

  /* These serve batch.c. The other trace is at the file's fixed batch size, or else at a smaller one. */
  nntc_onnx_tracer *other;
  bool is_other, frees_batch, has_tried_other;
  size_t followed_ops;
  int64_t samples;                      /* The size of axis 0 of the first input. */
  NNTC_LIST(nntc_batch_dim) batch_dims; /* By value of the graph. It is only kept where a fixed batch is freed. */
};

/* trace.c. The tracer's model, builder and work region are set. A failure is left in the graph. */
void nntc_onnx_trace_nodes(nntc_onnx_tracer *t);

/* Returns a call with the node's inputs as they have been traced. Its node is null after a failure. */
nntc_onnx_call nntc_onnx_call_of(nntc_onnx_tracer *t, const nntc_onnx_node *node);

/* Returns the op of this trace that gives a value, or an op of no type. */
nntc_op nntc_onnx_producer(nntc_onnx_tracer *t, nntc_value value);

static inline bool nntc_onnx_op_is(const nntc_op *op, const char *name) {
  return op->type && strcmp(op->type->name, name) == 0;
}

/* parameters.c. Gives values to the initializers that a node reads, or to one symbol. */
void nntc_onnx_declare_inputs(nntc_onnx_tracer *t, const nntc_onnx_node *node);
void nntc_onnx_declare_symbol(nntc_onnx_tracer *t, size_t symbol);

/* Gives a float operand for an op that can read an encoded weight. */
nntc_value nntc_onnx_emit_weight(const nntc_onnx_call *c, const nntc_onnx_value *x);

/* values.c. Returns whether x is a constant whose elements all equal that number. */
bool nntc_onnx_is_filled_with(const nntc_onnx_value *x, double number);

/* Gives the constant without the repeats along the axes that it does not change along. Those get the size 1. */
nntc_onnx_value nntc_onnx_without_repeats(const nntc_onnx_call *c, const nntc_onnx_value *x);

/* Fails unless the first `count` inputs are floats or absent. */
bool nntc_onnx_require_floats(const nntc_onnx_call *c, size_t count);

/* attributes.c. Fails if the node has an attribute that has not been asked for. */
void nntc_onnx_check_attributes(const nntc_onnx_call *c);

/* batch.c. The first prepares a trace. The second traces a node in place of its operator, if a fixed batch size needs
 * that, and returns whether it has. The third checks the node's outputs, and may replace them. */
void nntc_onnx_start_batch(nntc_onnx_tracer *t);
bool nntc_onnx_adapt_to_batch(nntc_onnx_call *c, nntc_onnx_value *in);
void nntc_onnx_follow_batch(nntc_onnx_call *c);
/* Checks an output of the model, or adds advice to a failure. */
void nntc_onnx_finish_batch(nntc_onnx_tracer *t);

/* simplify.c. Merges transposes, and drops the ops that no output needs. It updates both arrays. */
void nntc_onnx_simplify(nntc_onnx_tracer *t, nntc_value *outputs, nntc_value *layer_outputs);

/* operators/dropout.c. These give a Dropout node's rate, which is 0 outside training, and a node's random stream. */
double nntc_onnx_dropout_rate(const nntc_onnx_call *c);
uint64_t nntc_onnx_random_stream(const nntc_onnx_call *c);

/* operators/gradients.c. Keeps the gradient from the row of an embedding that is PyTorch's padding_idx. */
nntc_value nntc_onnx_skip_padding_row(const nntc_onnx_call *c, nntc_value indices, nntc_value rows);

/* operators/products.c. Returns an absent value unless the Gather node reads the rows of an embedding. */
nntc_onnx_value nntc_onnx_embed(nntc_onnx_call *c);

#endif

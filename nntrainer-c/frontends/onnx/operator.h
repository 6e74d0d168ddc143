/* What an ONNX operator is written against. Tracing is partial evaluation: sizes are known, so each value is either a
 * constant on the host or a value of our graph. An operator folds constants and emits ops for the rest.
 * The graph keeps the first error. A function that fails records it there and gives an absent value, null or false. */
#ifndef NNTC_ONNX_OPERATOR_H
#define NNTC_ONNX_OPERATOR_H

#include "graph/ops/ops.h"
#include "nntrainer-c/frontends/onnx/types.h"

/* Returns the dtype that the graph computes a type in: fp32, int32 or bool. It is null for an unsupported type. */
const nntc_dtype *nntc_onnx_compute_dtype(int64_t type);
const char *nntc_onnx_type_name(int64_t type);

static inline bool nntc_onnx_is_float(int64_t type) { return nntc_onnx_compute_dtype(type) == &nntc_dtype_fp32; }

/* An element of a constant. Float types use `real`, and all others `integer`. */
typedef union {
  int64_t integer;
  double real;
} nntc_onnx_number;

typedef enum {
  NNTC_ONNX_ABSENT,
  NNTC_ONNX_CONSTANT, /* It is known while tracing. Only a constant may have a size of 0. */
  NNTC_ONNX_DYNAMIC,  /* It is a value of the graph: an activation or a parameter. */
  NNTC_ONNX_SEQUENCE,
} nntc_onnx_kind;

/* Values are copied freely. A copy of a constant may be given another shape of as many elements. */
typedef struct nntc_onnx_value {
  nntc_onnx_kind kind;
  nntc_onnx_type type;
  nntc_shape shape;
  nntc_value value; /* For a dynamic value. A weight may be encoded, so ops take it through nntc_onnx_emit. */
  bool is_raw;      /* The data is in the file's encoding, and not an array of nntc_onnx_number. */
  const void *data; /* For a constant, which is read through nntc_onnx_at. */
  const struct nntc_onnx_value *items; /* For a sequence. */
  size_t count;
} nntc_onnx_value;

enum { NNTC_ONNX_PADDED_OPERANDS = 8 };

/* One node as it is traced. Both arrays are padded with absent values to at least NNTC_ONNX_PADDED_OPERANDS. */
typedef struct {
  nntc_graph *g;
  const nntc_onnx_value *in;
  nntc_onnx_value *out;
  size_t input_count, output_count;
  int variant;
  int64_t opset;
  const struct nntc_onnx_node *node;
  struct nntc_onnx_tracer *tracer;
} nntc_onnx_call;

#define NNTC_ONNX_VARIADIC UINT8_MAX

/* The tracer checks the inputs against this row before it calls `trace`. */
typedef struct {
  const char *name;
  /* Returns output 0, and sets any others in c->out. A node that needs an output which is left absent is refused. */
  nntc_onnx_value (*trace)(nntc_onnx_call *c);
  uint8_t min_inputs, max_inputs; /* The first min_inputs are present, and so are all those of a variadic operator. */
  int8_t variant;                 /* Tells apart the operators that share a function. */
  /* Inputs that must be constants, such as shapes, axes and scales. Only these may depend on the batch size without
   * ruling out micro-batches. */
  nntc_operands constant_inputs;
  nntc_operands setting_inputs;  /* Inputs that may be dynamic, but are never weights, such as Clip's bounds. */
  nntc_operands type_inputs;     /* Inputs of which only the shape or the type is read, as by Shape. */
  nntc_operands sequence_inputs; /* Inputs that are sequences. All others are tensors. */
  bool only_moves; /* It only selects or rearranges elements, as Reshape, Slice, Concat and Identity do. */
} nntc_onnx_operator;

/* Each file in operators/ has a table that ends with a zeroed row, and operators.c lists the tables. */
const nntc_onnx_operator *nntc_onnx_find_operator(const char *name);

/* Reports an error in the node, for `return NNTC_ONNX_REFUSE(c, ...)`. The tracer adds the node's name and type. */
#define NNTC_ONNX_REFUSE(c, ...) ((void)NNTC_GRAPH_FAIL((c)->g, __VA_ARGS__), (nntc_onnx_value){0})

static inline bool nntc_onnx_failed(const nntc_onnx_call *c) { return c->g->status != NNTC_OK; }
static inline bool nntc_onnx_is_constant(const nntc_onnx_value *x) { return x->kind == NNTC_ONNX_CONSTANT; }
static inline int64_t nntc_onnx_elements(const nntc_onnx_value *x) { return nntc_shape_elements(&x->shape); }

/* Returns whether no input is dynamic. */
bool nntc_onnx_all_constant(const nntc_onnx_call *c);

/* Returns whether anything reads that output of the node. */
bool nntc_onnx_wants_output(const nntc_onnx_call *c, size_t output);

/* Attributes. One of another type than is asked for fails the graph, and gives the default. The tracer refuses a node
 * that has an attribute which its operator did not ask for. */
bool nntc_onnx_has(const nntc_onnx_call *c, const char *name);
int64_t nntc_onnx_int(const nntc_onnx_call *c, const char *name, int64_t otherwise);
float nntc_onnx_float(const nntc_onnx_call *c, const char *name, float otherwise);
const char *nntc_onnx_text(const nntc_onnx_call *c, const char *name, const char *otherwise);
/* Returns the index of a string attribute among the choices, which end with null. The default is the first. */
int nntc_onnx_choice(const nntc_onnx_call *c, const char *name, const char *const *choices);
/* Gives a tensor, a number or a list of numbers as a constant. It is absent if the node lacks the attribute. */
nntc_onnx_value nntc_onnx_attribute(const nntc_onnx_call *c, const char *name);

/* These read an element of a constant, in row-major order. The last two convert, and a cast to an integer saturates. */
nntc_onnx_number nntc_onnx_at(const nntc_onnx_value *x, int64_t index);
int64_t nntc_onnx_integer_at(const nntc_onnx_value *x, int64_t index);
double nntc_onnx_real_at(const nntc_onnx_value *x, int64_t index);

/* Returns whether x is a constant of one element, and gives that. */
bool nntc_onnx_is_scalar(const nntc_onnx_value *x, double *number);

/* Turns an axis that may count from the end into one below the rank. */
bool nntc_onnx_axis(const nntc_onnx_call *c, int64_t given, int rank, int *axis);

/* Returns whether a result of this shape is small enough to fold. For a larger one, emit ops where that is possible. */
bool nntc_onnx_can_fold(const nntc_onnx_call *c, const nntc_shape *shape);

/* Makes *result a constant, and returns its zeroed elements for the caller to fill. It fails, and returns null, for a
 * negative size or once the trace's constants exceed their limit. */
nntc_onnx_number *nntc_onnx_new_constant(const nntc_onnx_call *c, nntc_onnx_type type, nntc_shape shape,
                                         nntc_onnx_value *result);

/* Allocates zeroed memory that lasts as long as the trace, such as a sequence's items. It counts against that limit. */
void *nntc_onnx_allocate(const nntc_onnx_call *c, size_t count, size_t each);

/* Gives a tensor as a value of the graph, in its compute dtype and its own shape. A constant is emitted, and its
 * integers must fit int32. A weight is decoded. An absent value gives no value, and an empty one fails. */
nntc_value nntc_onnx_emit(const nntc_onnx_call *c, const nntc_onnx_value *x);

/* Wraps a value of the graph, which has the compute dtype of that type. */
nntc_onnx_value nntc_onnx_dynamic(const nntc_onnx_call *c, nntc_onnx_type type, nntc_value value);

#endif

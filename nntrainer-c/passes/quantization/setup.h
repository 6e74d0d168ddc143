/* Whether, and how, a model's programs use integers. */
#ifndef NNTC_PASSES_QUANTIZATION_SETUP_H
#define NNTC_PASSES_QUANTIZATION_SETUP_H

#include "base/region.h"
#include "graph/integer/ops.h"
#include "tensor/format.h"
#include "tensor/integer/fixed_point.h"

typedef enum {
  NNTC_RUN_INTEGERS,
  NNTC_SIMULATE_INTEGERS, /* Fake quantization in floats, for training. */
  NNTC_OBSERVE_RANGES,    /* Fake quantization for calibration, which rounds the weights itself. */
} nntc_integer_mode;

typedef nntc_status nntc_values_fn(void *self, size_t id, const float *values, int64_t count);

/* Callbacks that receive values as programs run. */
typedef struct {
  nntc_values_fn *see_output; /* Gets the output of each layer that is not fused away; the id is the layer's. */
  nntc_values_fn *see_island; /* Gets the output of each op without an integer kernel, with the same id. */
  void *self;
} nntc_observer;

typedef struct nntc_precisions nntc_precisions;

typedef struct {
  nntc_code_type type; /* With NNTC_FLOAT_CODES, nothing else counts. */
  bool frozen_only, allows_islands;
  nntc_integer_mode mode;
  nntc_observer observer;
  nntc_format weight_format; /* The format to save weights in, unless their keys name another. May be absent. */

  /* The tensors that have another dtype, such as "; o.softmax=fp32; i.range=qint16". Null asks for the defaults, which
   * are qint8 embedding tables and, unless the model is uniform, a final softmax in floats. */
  const char *overrides;
  bool is_uniform;
  nntc_precisions *precisions; /* Made by the first program. */
  nntc_integer_emitter *emit;  /* If it is set, it emits ops in place of each integer kernel, as an export does. */
} nntc_integer_setup;

/* Returns the integer type of that name, or NNTC_FLOAT_CODES for any other name. */
nntc_code_type nntc_code_type_named(const char *name);

/* Returns a text such as "qint8 frozen islands", or null when out of memory. */
const char *nntc_integer_setup_text(const nntc_integer_setup *setup, nntc_region *region);

/* Parses that text and the overrides that follow it in a file. The setup points into the text. */
nntc_status nntc_parse_integer_setup(const char *text, nntc_integer_setup *setup);

/* Whether the two give the same programs. */
bool nntc_same_integer_setup(const nntc_integer_setup *a, const nntc_integer_setup *b);

typedef struct {
  const char *name;
  size_t length;
  nntc_code_type type;
} nntc_override;

/* Moves past the next override, and says whether there was a well-formed one. */
bool nntc_next_override(const char **overrides, nntc_override *item);

static inline nntc_code_type nntc_wider_type(nntc_code_type a, nntc_code_type b) {
  if (a == NNTC_FLOAT_CODES || b == NNTC_FLOAT_CODES) return NNTC_FLOAT_CODES;
  return a > b ? a : b;
}

#endif

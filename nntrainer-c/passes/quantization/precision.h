/* The dtype of each tensor that an integer model quantizes. Most have the model's own; a few are kept wider. */
#ifndef NNTC_PASSES_QUANTIZATION_PRECISION_H
#define NNTC_PASSES_QUANTIZATION_PRECISION_H

#include "base/name_index.h"
#include "graph/parameter.h"
#include "nntrainer-c/passes/quantization/setup.h"

typedef enum { NNTC_CALIBRATED_ACTIVATION, NNTC_FIXED_RANGE_ACTIVATION, NNTC_QUANTIZED_WEIGHT } nntc_quantized_kind;

typedef struct nntc_precision {
  const char *name; /* Of its range or weight, or "<layer>.sigmoid" and the like for a fixed range. */
  const char *layer;
  nntc_quantized_kind kind;
  nntc_code_type type;    /* A simulation reads it as it runs. A weight is NNTC_QINT8_CODES or float. */
  nntc_code_type implied; /* The type that it has if a file does not list it. */
  size_t index;           /* Its index in the table. */
  size_t parameter;       /* The range or the weight. */

  int64_t columns;                    /* The number of columns, for a model input that is one row; otherwise 0. */
  const struct nntc_precision *input; /* The activation that a weight multiplies, or null. */
  bool is_final;                      /* An activation that is an output of the model. */
  bool is_low_bit;                    /* A weight that training simulates in fewer than 8 bits. */
} nntc_precision;

/* The first program of a model fills the table, and the others find their tensors there by name. */
struct nntc_precisions {
  nntc_region *region;
  NNTC_LIST(nntc_precision *) list;
  nntc_name_index by_name;

  /* If set, a simulation calls it with each calibrated activation; the id is the precision's index. */
  nntc_values_fn *observe;
  void *observer;
};

static inline bool nntc_is_kept_wide(const nntc_precision *precision) {
  return precision->type == NNTC_FLOAT_CODES ||
         (precision->type == NNTC_QINT16_CODES && precision->implied != precision->type);
}

/* Finds the entry of that name, or adds a copy with the type that setup->overrides gives it. */
nntc_status nntc_declare_precision(const nntc_integer_setup *setup, nntc_precision precision, nntc_precision **entry);

/* Brings setup->overrides, the text that files get and the weights' save dtypes into line with the table. */
nntc_status nntc_record_precisions(nntc_integer_setup *setup, nntc_parameters *parameters);

#endif

/* What an op type says about running in integers. */
#ifndef NNTC_GRAPH_INTEGER_RULE_H
#define NNTC_GRAPH_INTEGER_RULE_H

#include "tensor/integer/fixed_point.h"

typedef enum NNTC_ONE_BYTE {
  NNTC_NO_INTEGER_KERNEL,
  NNTC_INTEGER_CONV,      /* Its inputs are x, weight and bias, and its params an nntc_conv. */
  NNTC_INTEGER_LINEAR,    /* Its inputs are x, weight and bias. */
  NNTC_INTEGER_NORMALIZE, /* Its inputs are x, mean, variance, gamma and beta. */
  NNTC_INTEGER_ADD,
  NNTC_INTEGER_SUBTRACT,
  NNTC_INTEGER_MULTIPLY,
  NNTC_INTEGER_FLOOR_DIVIDE,
  NNTC_INTEGER_FLOOR_MOD,
  NNTC_INTEGER_CLAMP,
  NNTC_INTEGER_TABLE,    /* Any function of one element. The op's own `run` fills the table. */
  NNTC_INTEGER_MAX_POOL, /* The params of both are an nntc_pooling. */
  NNTC_INTEGER_AVERAGE_POOL,
  NNTC_INTEGER_SOFTMAX,
  NNTC_INTEGER_CONCAT,        /* It places input 0 in input 1, the parts so far, and takes codes as it does floats. */
  NNTC_INTEGER_MOVE,          /* It only copies elements of input 0, or zeros, and has no scratch. */
  NNTC_INTEGER_TRAINING_ONLY, /* Inference never has it. */
  NNTC_INTEGER_KERNELS,
} nntc_integer_kernel;

typedef struct {
  nntc_integer_kernel kernel;
  nntc_range_rule range;
  bool takes_codes;   /* The op can move elements of any size. */
  bool reads_indices; /* Input 0 holds indices. */
  bool stays_float;   /* It prepares a model's input, and runs in floats without counting as an island. */
  union {
    nntc_interval clamp; /* The bounds of a clamp. */
    double epsilon;      /* The epsilon of a normalization. */
  };
} nntc_integer_rule;

#endif

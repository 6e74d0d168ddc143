/* One step of a model, for one purpose and batch size: a flat list of ops over planned memory. */
#ifndef NNTC_COMPILER_PROGRAM_H
#define NNTC_COMPILER_PROGRAM_H

#include "nntrainer-c/compiler/buffers.h"
#include "nntrainer-c/config/network.h"
#include "nntrainer-c/integer/setup.h"

typedef enum { NNTC_TO_TRAIN, NNTC_TO_EVALUATE, NNTC_TO_PREDICT } nntc_purpose;

/* What all of a model's programs are compiled from. */
typedef struct {
  nntc_settings settings;
  nntc_network network;
  nntc_variables variables;
  nntc_device device;
  nntc_integer_setup integer;
  nntc_shape *sample_shapes; /* Of each node's output 0, as the first program found them. */
} nntc_blueprint;

/* The graph's results. Training keeps only the loss; predicting has no loss and no label. */
enum { NNTC_RESULT_LOSS, NNTC_RESULT_FIRST_LABEL, NNTC_RESULT_OUTPUTS };

typedef struct {
  nntc_region region; /* Holds the program itself. */
  nntc_purpose purpose;
  int64_t batch;
  nntc_graph graph;
  nntc_buffers buffers;
  nntc_value *inputs, *labels; /* By port. */
  nntc_value *node_outputs;    /* Good for their shapes only, since passes may remove them. */

  /* Set when it is bound to memory. */
  nntc_call *calls;
  unsigned char *bound_arena;
} nntc_program;

/* The first program of a blueprint also fills its table of variables. */
nntc_status nntc_program_compile(nntc_blueprint *blueprint, nntc_purpose purpose, int64_t batch,
                                 nntc_program **program);
void nntc_program_destroy(nntc_program *program);

#endif

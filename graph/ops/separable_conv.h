/* One op for the convolutions of a MobileNet block; see tensor/kernels/conv/separable.h. */
#ifndef NNTC_GRAPH_OPS_SEPARABLE_CONV_H
#define NNTC_GRAPH_OPS_SEPARABLE_CONV_H

#include "graph/graph.h"
#include "tensor/kernels/conv/separable.h"

/* A forward convolution, with all that it has absorbed. */
typedef struct {
  nntc_conv conv; /* It has no data. */
  nntc_value x, filter, bias, residual, mean, variance, gamma, beta;
  float epsilon;
  nntc_interval clamp; /* It stands for a ReLU too. */
} nntc_conv_stage;

/* conv.c: returns whether the op is a forward convolution. */
bool nntc_read_conv_stage(const nntc_op *op, nntc_conv_stage *stage);

/* Appends the ops that do the work of the stages, and give y. An absent expansion is all zeros. */
void nntc_append_separable_conv(nntc_graph *g, const nntc_conv_stage stages[NNTC_STAGES], nntc_value y);

#endif

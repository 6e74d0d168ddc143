/* A convolution that also does the passes of the training batch normalizations before and behind it. */
#ifndef NNTC_GRAPH_OPS_FUSED_CONV_H
#define NNTC_GRAPH_OPS_FUSED_CONV_H

#include "graph/graph.h"
#include "tensor/kernels/conv/conv.h"

/* conv.c. The three directions of a convolution number their inputs alike, and leave out what they do not read. */
enum { NNTC_CONV_X, NNTC_CONV_FILTER, NNTC_CONV_BIAS, NNTC_CONV_DY };

/* Describes the op if it is a convolution or one of its gradients, with nothing fused into it. Else returns null. */
const nntc_conv *nntc_plain_conv_of(const nntc_op *op);
bool nntc_conv_gradients_match(const nntc_op *a, const nntc_op *b); /* Whether they have one dy and one geometry. */

/* batch_norm.c. The ops of a normalization by the batch's statistics. All have its input as their input 0. */
typedef enum {
  NNTC_NORM_NONE,
  NNTC_NORM_STATISTICS,
  NNTC_NORM_FORWARD,
  NNTC_NORM_WEIGHT_GRADIENT,
  NNTC_NORM_INPUT_GRADIENT,
} nntc_norm_part;

nntc_norm_part nntc_norm_part_of(const nntc_op *op);
bool nntc_is_weight_gradient_of(const nntc_op *op, const nntc_op *norm);
nntc_value nntc_norm_output_gradient(const nntc_op *gradient); /* The dy of either gradient. */

/* Emits an op that gives, as one value, all that the normalization or its input gradient needs by channel. */
nntc_value nntc_norm_terms(nntc_graph *g, const nntc_op *op);

/* Reads such a value. The normalization's input is left null. */
nntc_normalization_gradient nntc_read_norm_terms(const nntc_tensor *terms);

/* Turns the sums of dy * (x - mean) into the gradient of gamma. */
void nntc_finish_gamma_gradient(const nntc_tensor *terms, float *centered_sums);

/* fused_conv.c. The ops that become one. */
typedef struct {
  const nntc_op *conv;            /* The forward op, or the input gradient. */
  const nntc_op *filter_gradient; /* It is null in the forward pass. Each of the rest may be null. */
  const nntc_op *input_norm;      /* The normalization that gives x. */
  const nntc_op *output_norm;     /* The input gradient of a normalization, which gives dy. */
  const nntc_op *reduction;       /* The statistics of y, or the weight gradient of input_norm. */
} nntc_conv_fusion;

/* Appends ops that give the outputs of the convolution's ops and of the reduction. */
void nntc_append_fused_conv(nntc_graph *g, const nntc_conv_fusion *fusion);

#endif

/* Sequences that are padded at their ends. Lengths are N:1:1:1, and count the steps before each sample's padding. */
#ifndef NNTC_GRAPH_OPS_LENGTHS_H
#define NNTC_GRAPH_OPS_LENGTHS_H

#include "graph/ops/ops.h"

/* Gives fp32 lengths as int32. One that is not a whole number from 0 to `steps` stops the step. */
nntc_value nntc_checked_lengths(nntc_graph *g, nntc_value lengths, int64_t steps);

/* Gives the fp32 lengths of x along an axis: each sample ends with the last step that holds any other value. */
nntc_value nntc_lengths_before_padding(nntc_graph *g, nntc_value x, int axis, float padding_value);

/* The lengths of the functions below are int32. */

/* Gives a bool that has `steps` elements along the axis for each sample, and is true before the padding. */
nntc_value nntc_step_mask(nntc_graph *g, nntc_value lengths, int axis, int64_t steps);

nntc_value nntc_fill_padding(nntc_graph *g, nntc_value x, nntc_value lengths, int axis, float value);

/* Like nntc_reduce_axes without the padding, which lies along one of the axes. A sample with no steps gives 0. */
nntc_value nntc_reduce_steps(nntc_graph *g, nntc_reducer reducer, nntc_value x, unsigned axes, nntc_value lengths,
                             int axis);

/* Like nntc_rnn, but a step of padding keeps the state and outputs zeros, in either direction. The lengths count from
 * time 0 of the whole sequence, and may be absent. They are the op's last input. It is defined in rnn.c. */
nntc_sequence nntc_padded_rnn(nntc_graph *g, nntc_value gates, nntc_value weight, nntc_value bias, nntc_value state,
                              nntc_value lengths, const nntc_rnn_settings *settings);

#endif

/* Skipping the tokens behind each sample's last label. An op that is given the lengths writes zeros for those. */
#ifndef NNTC_GRAPH_OPS_PADDING_H
#define NNTC_GRAPH_OPS_PADDING_H

#include "graph/graph.h"

/* Which input of a linear op, of attention, and of their gradients takes the lengths. */
enum { NNTC_LINEAR_LENGTHS = 3, NNTC_ATTENTION_LENGTHS = 5 };

/* Gives an int32 for each index of the labels' first axis: how many of its tokens there are up to the last label. */
nntc_value nntc_labeled_lengths(nntc_graph *g, nntc_value labels);

/* The scratch in which the rows of input 0 are gathered. It is a multiple of the vector alignment. */
size_t nntc_unpadded_rows_bytes(const nntc_call *call);

/* Runs a linear op once, on the rows that are not padding. `run` gets the scratch behind the gathered rows. */
void nntc_run_on_unpadded_rows(const nntc_call *call, void (*run)(const nntc_call *call));

#endif

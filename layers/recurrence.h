/* A recurrence as layers and backbones share it. */
#ifndef NNTC_LAYERS_RECURRENCE_H
#define NNTC_LAYERS_RECURRENCE_H

#include "layers/layer.h"

/* One direction of a layer, with its weights. */
typedef struct {
  nntc_rnn_settings settings;
  nntc_value weight_ih, weight_hh, bias_ih, bias_hh;
  nntc_value lengths; /* It may be absent. */
} nntc_recurrence;

/* Runs over N:1:T:I as one op. The first state may be absent. */
nntc_sequence nntc_run_cell(nntc_graph *g, const nntc_recurrence *of, nntc_value x, nntc_value state);

/* Runs over N:1:T:I in the builder's chunks of time steps. The first state may be absent. */
nntc_sequence nntc_run_recurrence(nntc_builder *b, nntc_recurrence of, nntc_value x, nntc_value state);

#endif

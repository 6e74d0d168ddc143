/* Rotary position embeddings (Su et al., 2021), in the half-split form of transformers: within each head, elements i
 * and i + head_size / 2 are rotated together by the angle position * frequency(i). */
#ifndef NNTC_GRAPH_OPS_ROTARY_H
#define NNTC_GRAPH_OPS_ROTARY_H

#include "graph/graph.h"

/* Frequency i is theta^(-2i / head_size), unless it is scaled. */
typedef struct {
  double theta;
  /* Llama 3 divides the low frequencies by `factor`, which is 0 for no scaling. */
  double factor, low_freq_factor, high_freq_factor, original_max_position_embeddings;
  const float *divisors; /* Or each frequency has its own, as in GGUF. They outlive the graph. */
} nntc_rotary_frequencies;

typedef struct {
  int64_t head_size;
  nntc_rotary_frequencies frequencies;
  int64_t first_position;
  bool is_inverse;
} nntc_rotary;

float nntc_rotary_frequency(const nntc_rotary *settings, int64_t index);

/* The heads lie side by side along the width of N:C:T:W, and the positions run along T. */
nntc_value nntc_rotate(nntc_graph *g, nntc_value x, nntc_rotary settings);

#endif

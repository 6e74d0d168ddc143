/* What layers call as they are lowered. Their weights are in weights.c. */
#include "base/random.h"
#include "base/text.h"
#include "layers/layer.h"

const nntc_bounds nntc_sample_axes = {1, 3, "from 1 to 3"};

void nntc_add_output(nntc_builder *b, nntc_value value) {
  if (value) nntc_graph_set_status(b->graph, NNTC_APPEND(b->graph->region, &b->more_outputs, value));
}

bool nntc_require_shape(nntc_builder *b, size_t input, const char *what, nntc_shape expected) {
  const nntc_shape actual = nntc_input_shape(b, input);
  return nntc_shape_equal(&actual, &expected) ||
         NNTC_REFUSE(b, "%s (input %zu) has the shape %s, but it must be %s", what, input,
                     nntc_shape_format(&actual).text, nntc_shape_format(&expected).text);
}

bool nntc_acts_in_training(const nntc_builder *b) {
  nntc_graph *g = b->graph;
  if (g->status == NNTC_OK && g->layer) g->status = NNTC_APPEND(g->region, &g->training_layers, g->layer);
  return b->training;
}

uint64_t nntc_random_stream(const nntc_builder *b, uint64_t use) {
  return use ? nntc_random_bits(nntc_hash_name(b->name), use) : nntc_hash_name(b->name);
}

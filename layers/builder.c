/* What layers call as they are lowered. Their weights are in weights.c. */
#include "base/random.h"
#include "base/text.h"
#include "layers/layer.h"

const nntc_bounds nntc_sample_axes = {1, 3, "from 1 to 3"};

void nntc_add_output(nntc_builder *b, nntc_value value) {
  if (value) nntc_graph_set_status(b->graph, NNTC_APPEND(b->graph->region, &b->more_outputs, value));
}

/* Moves a sample's sizes onto the axes of the layout, keeping their order. */
static nntc_shape sample_in_layout(const nntc_shape *shape, nntc_sample_layout layout) {
  const int64_t channels = shape->dims[1], height = shape->dims[2], width = shape->dims[3];
  if (layout == NNTC_LAYOUT_VECTOR) return NNTC_SHAPE(1, 1, channels * height * width);
  if (layout == NNTC_LAYOUT_SEQUENCE) return NNTC_SHAPE(1, channels * height, width);
  return width == 1 ? NNTC_SHAPE(channels, 1, height) : NNTC_SHAPE(channels * height, 1, width);
}

bool nntc_require_layout(nntc_builder *b, size_t input, const char *what, nntc_sample_layout layout) {
  static const char *const axes[] = {[NNTC_LAYOUT_SIGNAL] = "channels:1:length",
                                     [NNTC_LAYOUT_SEQUENCE] = "1:steps:features",
                                     [NNTC_LAYOUT_VECTOR] = "1:1:width"};
  const nntc_shape shape = nntc_input_shape(b, input);
  const nntc_shape actual = nntc_shape_without_first(&shape), wanted = sample_in_layout(&shape, layout);
  return nntc_shape_equal(&actual, &wanted) ||
         NNTC_REFUSE(
             b, "%s (input %zu) is %s for each sample, but must be %s; use %s as the input_shape, or reshape to it",
             what, input, nntc_shape_format(&actual).text, axes[layout], nntc_shape_format(&wanted).text);
}

bool nntc_require_shape(nntc_builder *b, size_t input, const char *what, nntc_shape expected) {
  const nntc_shape actual = nntc_input_shape(b, input);
  return nntc_shape_equal(&actual, &expected) ||
         NNTC_REFUSE(b, "%s (input %zu) has the shape %s, but it must be %s", what, input,
                     nntc_shape_format(&actual).text, nntc_shape_format(&expected).text);
}

bool nntc_use_training_mode(const nntc_builder *b) {
  nntc_graph *g = b->graph;
  if (g->status == NNTC_OK && g->layer) g->status = NNTC_APPEND(g->region, &g->training_layers, g->layer);
  return b->training;
}

uint64_t nntc_random_stream(const nntc_builder *b, uint64_t use) {
  return use ? nntc_random_bits(nntc_hash_name(b->name), use) : nntc_hash_name(b->name);
}

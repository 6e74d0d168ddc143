#include "nntrainer-c/frontends/ini/waveforms.h"

#include <inttypes.h>
#include <string.h>

#include "layers/audio.h"
#include "layers/augmentation.h"
#include "nntrainer-c/frontends/ini/lint.h"

/* What later layers expect of a value. */
typedef struct {
  int64_t sample_rate;
  bool is_pcm;
} expectation;

static bool changes_rate(const nntc_node *node) {
  return nntc_section_find(node->section, "stride") || strcmp(node->type->name, "upsample2d") == 0;
}

static bool keeps_scale(const nntc_node *node) {
  if (node->common.activation) return false;
  if (node->type == &nntc_source_layers[NNTC_INPUT_ROW]) return !nntc_input_is_rescaled(node->config);
  return nntc_is_pass_through(node) || nntc_layer_augments(node->type) || strcmp(node->type->name, "slice") == 0;
}

static expectation at_input(const nntc_node *node, expectation at_output) {
  const int64_t sample_rate = nntc_layer_sample_rate(node->type, node->config);
  if (sample_rate) return (expectation){sample_rate, true};
  if (changes_rate(node)) return (expectation){0};
  return (expectation){at_output.sample_rate, at_output.is_pcm && keeps_scale(node)};
}

nntc_status nntc_find_waveforms(const nntc_network *network, nntc_region *region, nntc_port *inputs) {
  expectation *of_outputs = NNTC_NEW(region, expectation, network->nodes.count);
  if (!of_outputs) return NNTC_NO_MEMORY;
  for (size_t rank = network->order.count; rank--;) {
    const nntc_node *node = &network->nodes.items[network->order.items[rank]];
    const expectation expected = at_input(node, of_outputs[network->order.items[rank]]);
    if (!expected.sample_rate) continue;
    if (nntc_node_is_model_input(node)) {
      inputs[node->input_port].sample_rate = expected.sample_rate;
      inputs[node->input_port].is_pcm = expected.is_pcm;
    }
    if (!node->inputs.count) continue;
    const size_t source = node->inputs.items[0].node;
    const expectation other = of_outputs[source];
    if (other.sample_rate && other.sample_rate != expected.sample_rate) {
      nntc_error_set("later layers take its output to have a sample_rate of both %" PRId64 " and %" PRId64,
                     other.sample_rate, expected.sample_rate);
      return nntc_locate_error(NNTC_BAD_MODEL, network->nodes.items[source].section, NULL);
    }
    of_outputs[source] = (expectation){expected.sample_rate, expected.is_pcm || other.is_pcm};
  }
  return NNTC_OK;
}

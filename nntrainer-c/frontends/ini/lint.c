#include "nntrainer-c/frontends/ini/lint.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "layers/activation.h"

enum { MAX_ACTIVATION_DISTANCE = 8 };

bool nntc_is_pass_through(const nntc_node *node) {
  static const char types[][16] = {"activation", "dropout", "identity", "multiout", "flatten", "reshape"};
  bool passes = node->type->label && !node->type->keys;
  for (size_t i = 0; i < NNTC_COUNT(types); i++) passes |= strcmp(node->type->name, types[i]) == 0;
  return passes && node->inputs.count == 1;
}

const nntc_node *nntc_last_activated(const nntc_network *network, const nntc_node *output) {
  const nntc_node *node = output;
  for (int i = 0; i < MAX_ACTIVATION_DISTANCE && !node->common.activation && nntc_is_pass_through(node); i++) {
    node = &network->nodes.items[node->inputs.items[0].node];
  }
  return node->common.activation ? node : NULL;
}

nntc_interval nntc_activation_range(int activation) {
  if (activation == NNTC_SOFTMAX || activation == NNTC_SIGMOID) return (nntc_interval){0, 1};
  if (activation == NNTC_TANH) return (nntc_interval){-1, 1};
  if (activation == NNTC_RELU6) return (nntc_interval){0, 6};
  return (nntc_interval){activation == NNTC_RELU || activation == NNTC_SOFTPLUS ? 0 : -INFINITY, INFINITY};
}

static void report_loss(const nntc_network *network, const nntc_node *output, const nntc_context *context) {
  const nntc_layer_type *loss = nntc_node_loss(output);
  const nntc_node *activated = nntc_last_activated(network, output);
  const int activation = activated ? activated->common.activation : NNTC_IDENTITY;
  const nntc_interval range = nntc_activation_range(activation);
  const bool takes_logits =
      loss == &nntc_loss_layers[NNTC_CROSS_SOFTMAX_ROW] || loss == &nntc_loss_layers[NNTC_CROSS_SIGMOID_ROW];
  if (takes_logits && activated && isfinite(range.low)) {
    nntc_warn(context, "[%s] activation = %s limits the logits, since %s applies its own; remove one", activated->name,
              nntc_activation_names[activation], loss->name);
  }
  if (loss == &nntc_loss_layers[NNTC_KLD_ROW] && range.high != 1) {
    nntc_warn(context, "[%s] kld takes probabilities, but there is no softmax", output->name);
  }
}

/* Returns whether the name selects that loss, as "cross" selects cross_softmax. */
static bool names_loss(const char *name, const nntc_layer_type *type) {
  return nntc_same_name(name, type->name) || (nntc_same_name(name, "cross") && strncmp(type->name, "cross", 5) == 0);
}

/* [Model] loss goes only behind outputs that have none. */
static void report_unused_loss(const nntc_network *network, const nntc_settings *settings,
                               const nntc_context *context) {
  const nntc_entry *loss = nntc_section_find(settings->model_section, "loss");
  bool is_unused = loss && settings->model.loss != NNTC_LOSS_NONE;
  for (size_t i = 0; is_unused && i < network->outputs.count; i++) {
    const nntc_node *output = &network->nodes.items[network->outputs.items[i]];
    is_unused = !output->added_loss && !names_loss(loss->value, output->type);
  }
  if (is_unused) nntc_warn(context, "[Model] loss has no effect beside a loss layer");
}

static bool is_above_zero(const nntc_node *node, const char *key) {
  const nntc_entry *entry = nntc_section_find(node->section, key);
  double value;
  return entry && nntc_parse_real(entry->value, &value) && value > 0;
}

static void report_unused_regularization(const nntc_node *node, const nntc_settings *settings,
                                         const nntc_context *context) {
  const nntc_optimizer_type *optimizer = settings->optimizer.type;
  if (optimizer && optimizer->ignores_layer_decay &&
      (is_above_zero(node, "weight_decay") || is_above_zero(node, "bias_decay"))) {
    nntc_warn(context, "[%s] decay has no effect under %s, which has its own weight_decay", node->name,
              optimizer->name);
  }
  if (is_above_zero(node, "weight_regularizer_constant") && !nntc_section_find(node->section, "weight_regularizer")) {
    nntc_warn(context, "[%s] weight_regularizer_constant has no effect without weight_regularizer", node->name);
  }
  if (strcmp(node->type->name, "dropout") == 0 && !nntc_section_find(node->section, "dropout_rate") &&
      !nntc_section_find(node->section, "dropout")) {
    nntc_warn(context, "[%s] has no effect without dropout_rate", node->name);
  }
}

static void report_connections(const nntc_network *network, const nntc_node *node, const nntc_context *context) {
  if (node->inputs.count != 1) return;
  const char *type = node->type->name;
  const nntc_node *source = &network->nodes.items[node->inputs.items[0].node];
  if ((strcmp(type, "addition") == 0 || strcmp(type, "concat") == 0) && !node->common.input_layers.count) {
    nntc_warn(context, "[%s] has no effect without input_layers", node->name);
  }
  /* This happens when a classifier serves as a backbone, or a layer is appended to it. */
  if (strcmp(type, "fully_connected") == 0 && source->common.activation == NNTC_SOFTMAX) {
    nntc_warn(context, "[%s] reads the softmax of '%s', which leaves it little to learn from", node->name,
              source->name);
  }
}

void nntc_lint(const nntc_network *network, const nntc_settings *settings, const nntc_context *context) {
  for (size_t i = 0; i < network->nodes.count; i++) {
    const nntc_node *node = &network->nodes.items[i];
    report_unused_regularization(node, settings, context);
    report_connections(network, node, context);
    if (nntc_node_label(node)) report_loss(network, node, context);
  }
  report_unused_loss(network, settings, context);
}

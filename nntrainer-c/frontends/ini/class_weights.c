#include "nntrainer-c/frontends/ini/class_weights.h"

#include <zlib.h>

static bool has_loss(const nntc_network *network, size_t label, int row) {
  return nntc_node_loss(&network->nodes.items[network->outputs.items[label]]) == &nntc_loss_layers[row];
}

static bool has_cross_entropy(const nntc_network *network, size_t label) {
  return has_loss(network, label, NNTC_CROSS_ROW) || has_loss(network, label, NNTC_CROSS_SOFTMAX_ROW) ||
         has_loss(network, label, NNTC_CROSS_SIGMOID_ROW);
}

/* Several sigmoids take one number each, which weighs the label 1. */
static nntc_status copy_list(const nntc_port *port, nntc_reals list, nntc_class_weights *weights) {
  const size_t step = port->label == NNTC_LABEL_BINARY && weights->count > 2 ? 2 : 1;
  if (list.count * step != weights->count) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "it has %zu numbers, but layer '%s' has %zu classes", list.count, port->info.layer,
                     weights->count / step);
  }
  bool has_positive = step == 2;
  for (size_t i = 0; i < list.count; i++) {
    weights->values[i * step + step - 1] = (float)list.items[i];
    has_positive |= list.items[i] > 0;
  }
  return has_positive ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "at least one must be above 0");
}

static nntc_status set_weights(nntc_port *port, const nntc_class_weights_key *key, nntc_region *region) {
  const size_t count = (size_t)nntc_port_class_layout(port).classes * (port->label == NNTC_LABEL_BINARY ? 2 : 1);
  nntc_class_weights *weights = NNTC_NEW(region, nntc_class_weights, 1);
  float *values = NNTC_NEW(region, float, count);
  if (!weights || !values) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) values[i] = 1;
  *weights = (nntc_class_weights){values, count};
  port->class_weights = weights;
  if (!key->is_balanced) return copy_list(port, key->list, weights);
  weights->occurrences = NNTC_NEW(region, double, count);
  return weights->occurrences ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status require_loss(const nntc_settings *settings, const char *key, bool is_met, const char *loss) {
  if (is_met || !nntc_section_find(settings->model_section, key)) return NNTC_OK;
  return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "it needs loss = %s", loss), settings->model_section, key);
}

nntc_status nntc_ini_set_class_weights(nntc_ini_model *ini) {
  const nntc_settings *settings = &ini->settings;
  const nntc_class_weights_key *key = &settings->model.class_weights;
  const nntc_ports labels = ini->module.ports[NNTC_PORT_LABEL];
  bool has_cross = false, has_huber = false;
  for (size_t i = 0; i < labels.count; i++) {
    has_huber |= has_loss(&ini->network, i, NNTC_HUBER_ROW);
    if (!has_cross_entropy(&ini->network, i)) continue;
    has_cross = true;
    if (!key->is_balanced && !key->list.count) continue;
    NNTC_TRY(
        nntc_locate_error(set_weights(&labels.items[i], key, &ini->region), settings->model_section, "class_weights"));
  }
  NNTC_TRY(require_loss(settings, "class_weights", has_cross, "cross"));
  NNTC_TRY(require_loss(settings, "label_smoothing", has_cross || settings->model.label_smoothing == 0, "cross"));
  return require_loss(settings, "huber_delta", has_huber, "huber");
}

int64_t nntc_loss_checksum(const nntc_settings *settings) {
  const nntc_model_config *keys = &settings->model;
  const nntc_reals list = keys->class_weights.list;
  const double values[] = {keys->class_weights.is_balanced, (double)list.count, keys->label_smoothing,
                           (double)keys->class_axis, keys->huber_delta - 1};
  bool is_default = true;
  for (size_t i = 0; i < NNTC_COUNT(values); i++) is_default &= values[i] == 0;
  if (is_default) return 0;
  const uLong crc = crc32_z(0, (const Bytef *)values, sizeof values);
  return 1 + (int64_t)(list.count ? crc32_z(crc, (const Bytef *)list.items, list.count * sizeof(double)) : crc);
}

#include "nntrainer-c/frontends/ini/checksums.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "base/text.h"
#include "layers/activation.h"
#include "layers/augmentation.h"
#include "nntrainer-c/frontends/ini/imported.h"
#include "nntrainer-c/frontends/ini/lint.h"

/* Adds text to a CRC, ignoring case and spaces. */
static uint32_t add_text(uint32_t crc, const char *text) {
  for (; *text; text++) {
    const Bytef letter = (Bytef)nntc_lower(*text);
    if (!nntc_is_space(*text)) crc = (uint32_t)crc32(crc, &letter, 1);
  }
  return (uint32_t)crc32(crc, (const Bytef *)"", 1);
}

/* Sums the keys' CRCs, so that their order does not matter. Keys at their defaults are left out, so later releases may
 * add keys. */
static uint32_t sum_keys_except(const nntc_section *section, const nntc_key *keys,
                                bool (*is_ignored)(const char *key)) {
  uint32_t sum = 0;
  for (const nntc_key *key = keys; section && key && key->name; key++) {
    const nntc_entry *entry = nntc_section_find(section, key->name);
    if (!entry && key->alias) entry = nntc_section_find(section, key->alias);
    const char *uncounted = key->parse == nntc_parse_formula_key ? "false" : key->default_value;
    const bool counts = entry && !(uncounted && nntc_same_name(entry->value, uncounted)) && !is_ignored(key->name);
    if (counts) sum += add_text(add_text(0, key->name), entry->value);
  }
  return sum;
}

static bool is_ignored_by_checkpoints(const char *key) {
  static const char *const ignored[] = {"type", "name", "input_layers", "save_dtype"};
  bool found = false;
  for (size_t i = 0; i < NNTC_COUNT(ignored); i++) found |= strcmp(key, ignored[i]) == 0;
  return found;
}

static uint32_t sum_keys(const nntc_section *section, const nntc_key *keys) {
  return sum_keys_except(section, keys, is_ignored_by_checkpoints);
}

static uint32_t imported_checksum(const nntc_node *node) {
  return node->type == &nntc_imported_layer ? nntc_backbone_of(node->imported)->checksum : 0;
}

int64_t nntc_layer_checksum(const nntc_network *network, const nntc_node *node) {
  uint32_t crc = add_text(add_text(0, node->type->name), node->added_loss ? node->added_loss->name : "");
  for (size_t i = 0; i < node->inputs.count; i++) {
    const nntc_connection from = node->inputs.items[i];
    crc = add_text(crc + (uint32_t)from.output, network->nodes.items[from.node].name);
  }
  crc +=
      sum_keys(node->section, nntc_common_keys) + sum_keys(node->section, node->type->keys) + imported_checksum(node);
  return (uint32_t)(crc + (node->type->has_weight_keys ? sum_keys(node->section, nntc_weight_keys) : 0));
}

int64_t nntc_schedule_checksum(const nntc_settings *settings) {
  const nntc_section *optimizer = nntc_document_find(settings->document, NNTC_OPTIMIZER_SECTION);
  const nntc_section *schedule = nntc_document_find(settings->document, NNTC_SCHEDULE_SECTION);
  return (uint32_t)(add_text(0, settings->schedule.type->name) + sum_keys(optimizer, settings->optimizer.type->keys) +
                    sum_keys(optimizer, nntc_optimizer_rate_keys) +
                    sum_keys(schedule ? schedule : optimizer, settings->schedule.type->keys));
}

static uint32_t add_value(uint32_t crc, const nntc_section *section, const char *key) {
  const nntc_entry *entry = section ? nntc_section_find(section, key) : NULL;
  return add_text(crc, entry ? entry->value : "");
}

int64_t nntc_simulation_checksum(const nntc_network *network, const nntc_settings *settings) {
  const nntc_section *model = settings->model_section;
  if (!nntc_section_find(model, "activation_dtype") || settings->model.integer_layers == NNTC_FROZEN_LAYERS) return 0;
  uint32_t crc = add_value(add_value(0, model, "activation_dtype"), model, "save_dtype");
  for (size_t i = 0; i < network->nodes.count; i++) {
    const nntc_node *node = &network->nodes.items[i];
    crc += add_value(add_text(0, node->name), node->section, "save_dtype");
  }
  return crc;
}

/* Matches the keys that bear only on training, and those that show in the shapes of the weights. */
static bool is_ignored_by_inference(const char *key) {
  static const char parts[][12] = {"initializer", "decay",     "regularizer", "lora_",  "dropout",
                                   "momentum",    "trainable", "unit",        "lengths"};
  bool found = false;
  for (size_t i = 0; i < NNTC_COUNT(parts); i++) found |= strstr(key, parts[i]) && !strstr(key, "unit_");
  return found;
}

static bool is_true(const nntc_node *node, const char *key) {
  const nntc_entry *entry = nntc_section_find(node->section, key);
  return entry && nntc_same_name(entry->value, "true");
}

/* A standard formula that holds by default counts as if its key were true. */
static uint32_t sum_default_formulas(const nntc_node *node, unsigned nntrainer_formulas) {
  unsigned used = is_true(node, "standardization") ? NNTC_UNIT_VARIANCE : 0;
  if (is_true(node, "normalization")) used |= NNTC_PER_SAMPLE;
  if (is_true(node, "bidirectional") && !is_true(node, "return_sequences")) used |= NNTC_FINAL_STATES;
  uint32_t sum = 0;
  for (unsigned rest = used & ~nntrainer_formulas; rest; rest &= rest - 1) {
    const nntc_key *key = nntc_key_find(node->type->keys, nntc_formula_name(rest));
    if (key && !nntc_section_find(node->section, key->name)) sum += add_text(add_text(0, key->name), "true");
  }
  return sum;
}

/* Adds the layer without its activation, which thus counts the same as a key or as a layer, and not at all where a loss
 * may absorb it. Of an augmentation, inference keeps only the size of a crop. */
static uint32_t add_computation(uint32_t crc, const nntc_node *node, unsigned nntrainer_formulas) {
  const uint32_t keys = sum_keys_except(node->section, node->type->keys, is_ignored_by_inference) +
                        sum_default_formulas(node, nntrainer_formulas) + imported_checksum(node);
  const bool is_plain_input = strcmp(node->type->name, "input") == 0 && !keys;
  if (nntc_layer_augments(node->type)) {
    return nntc_section_find(node->section, "size") ? add_value(crc, node->section, "size") : crc;
  }
  return nntc_is_pass_through(node) || is_plain_input ? crc : add_text(crc, node->type->name) + keys;
}

static nntc_status list_computations(const nntc_network *network, unsigned nntrainer_formulas, nntc_region *region,
                                     nntc_metadata *metadata) {
  uint32_t *outputs = NNTC_NEW(region, uint32_t, network->nodes.count);
  if (!outputs) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < network->order.count; i++) {
    const nntc_node *node = &network->nodes.items[network->order.items[i]];
    uint32_t crc = 0;
    for (size_t in = 0; in < node->inputs.count; in++) {
      crc = 31 * crc + outputs[node->inputs.items[in].node] + (uint32_t)node->inputs.items[in].output;
    }
    crc = add_computation(crc, node, nntrainer_formulas);
    const int activation = node->common.activation;
    outputs[network->order.items[i]] = activation ? add_text(crc, nntc_activation_names[activation]) : crc;
    if (nntc_is_pass_through(node) || !crc) continue;
    char digits[9];
    (void)snprintf(digits, sizeof digits, "%08" PRIx32, crc);
    const nntc_metadata_entry entry = {nntc_region_join(region, NNTC_COMPUTATION_KEY_PREFIX, "", node->name),
                                       nntc_region_text(region, digits, strlen(digits))};
    NNTC_TRY(entry.key && entry.text ? NNTC_APPEND(region, metadata, entry) : NNTC_NO_MEMORY);
  }
  return NNTC_OK;
}

nntc_status nntc_layer_checksums(nntc_network *network, unsigned nntrainer_formulas, nntc_region *region,
                                 nntc_metadata *metadata) {
  const unsigned set = nntrainer_formulas & NNTC_LAYER_FORMULAS;
  nntc_metadata listed = network->computations_under[set];
  if (!network->has_computations[set]) NNTC_TRY(list_computations(network, nntrainer_formulas, region, &listed));
  network->has_computations[set] = true;
  *metadata = network->computations_under[set] = listed;
  return NNTC_OK;
}

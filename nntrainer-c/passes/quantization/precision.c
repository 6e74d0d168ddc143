#include "nntrainer-c/passes/quantization/precision.h"

#include <stdio.h>
#include <string.h>

static nntc_code_type listed_type(const char *overrides, const nntc_precision *precision) {
  nntc_override item;
  while (nntc_next_override(&overrides, &item)) {
    if (item.length == strlen(precision->name) && memcmp(item.name, precision->name, item.length) == 0) {
      return item.type;
    }
  }
  return precision->implied;
}

nntc_status nntc_declare_precision(const nntc_integer_setup *setup, nntc_precision precision, nntc_precision **entry) {
  nntc_precisions *table = setup->precisions;
  if (nntc_name_index_find(&table->by_name, precision.name, &precision.index)) {
    *entry = table->list.items[precision.index];
    return NNTC_OK;
  }
  if (setup->overrides) precision.type = listed_type(setup->overrides, &precision);
  if (precision.type && precision.kind == NNTC_QUANTIZED_WEIGHT) precision.type = NNTC_QINT8_CODES;
  if (precision.kind != NNTC_QUANTIZED_WEIGHT) precision.type = nntc_wider_type(precision.type, setup->type);
  precision.index = table->list.count;
  precision.name = nntc_region_text(table->region, precision.name, strlen(precision.name));
  *entry = precision.name ? nntc_region_copy(table->region, &precision, sizeof precision) : NULL;
  if (!*entry) return NNTC_NO_MEMORY;
  NNTC_TRY(NNTC_APPEND(table->region, &table->list, *entry));
  return nntc_name_index_add(&table->by_name, table->region, precision.name, precision.index);
}

nntc_status nntc_record_precisions(nntc_integer_setup *setup, nntc_parameters *parameters) {
  const nntc_precisions *table = setup->precisions;
  size_t capacity = 1, length = 0;
  for (size_t i = 0; i < table->list.count; i++) {
    const nntc_precision *entry = table->list.items[i];
    if (entry->type == entry->implied) continue;
    if (strchr(entry->name, ';')) {
      return NNTC_FAIL(NNTC_BAD_MODEL, "a file cannot state the dtype of '%s'; rename its layer without ';'",
                       entry->name);
    }
    capacity += strlen(entry->name) + sizeof "; =qint16";
  }
  char *text = NNTC_NEW(table->region, char, capacity);
  if (!text) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < table->list.count; i++) {
    const nntc_precision *entry = table->list.items[i];
    if (entry->type == entry->implied) continue;
    length +=
        (size_t)snprintf(text + length, capacity - length, "; %s=%s", entry->name, nntc_code_type_names[entry->type]);
    if (entry->kind != NNTC_QUANTIZED_WEIGHT || entry->type) continue;
    parameters->list.items[entry->parameter].storage->saved = (nntc_format){.dtype = &nntc_dtype_fp32};
  }
  const char *words = nntc_integer_setup_text(setup, table->region);
  const char *activations = words ? nntc_region_join(table->region, words, "", text) : NULL;
  if (!activations) return NNTC_NO_MEMORY;
  setup->overrides = text;
  parameters->activations = activations;
  return NNTC_OK;
}

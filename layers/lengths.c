#include "layers/lengths.h"

#include <math.h>

nntc_status nntc_parse_lengths_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  return nntc_parse_text_key(key, text, region, field);
}

bool nntc_layer_takes_lengths(const nntc_layer_type *type) {
  const nntc_key *key = type->keys ? nntc_key_find(type->keys, "lengths") : NULL;
  return key && key->parse == nntc_parse_lengths_key;
}

int nntc_time_axis(const nntc_builder *b) { return nntc_input_shape(b, 0).dims[2] > 1 || b->has_rows ? 2 : 3; }

nntc_value nntc_layer_lengths(nntc_builder *b, int64_t steps) {
  if (!b->lengths || b->graph->status != NNTC_OK) return 0;
  const nntc_shape shape = nntc_shape_of(b->graph, b->lengths);
  const nntc_shape sample = nntc_shape_without_first(&shape);
  if (nntc_shape_elements(&sample) == 1 && !b->distributed) {
    const nntc_value floats = nntc_cast(b->graph, b->lengths, &nntc_dtype_fp32);
    return nntc_checked_lengths(b->graph, nntc_reshape(b->graph, floats, NNTC_SHAPE(b->batch, 1, 1, 1)), steps);
  }
  b->graph->error_key = "lengths";
  if (b->distributed) return NNTC_REFUSE(b, "under distribute there is one step at a time");
  return NNTC_REFUSE(b, "it must be one number for each sample, not %s; a sequence_length layer counts the steps",
                     nntc_shape_format(&sample).text);
}

typedef struct {
  double padding_value;
} length_config;

static const nntc_key length_keys[] = {
    {NNTC_KEY_REAL(length_config, padding_value), .default_value = "0",
     NNTC_HELP("The padding's token id, or the value of all elements of a padded step.")},
    {0},
};

static nntc_value length_lower(nntc_builder *b, const void *config) {
  const double value = ((const length_config *)config)->padding_value;
  if (nntc_tensor_of(b->graph, b->inputs[0])->dtype == &nntc_dtype_int32 && value != floor(value)) {
    return NNTC_REFUSE(b, "its input holds token ids, so padding_value must be a whole number");
  }
  return nntc_lengths_before_padding(b->graph, b->inputs[0], nntc_time_axis(b), (float)value);
}

const nntc_layer_type nntc_length_layers[] = {
    {.name = "sequence_length",
     NNTC_HELP(
         "Counts each sample's steps before the [padding](models.md#padding) at its end, for the key `lengths` of "
         "other layers."),
     .config_size = sizeof(length_config),
     .keys = length_keys,
     .lower = length_lower},
    {0},
};

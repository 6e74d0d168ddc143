/* Layers that produce values: inputs, weights and constants. */
#include <string.h>

#include "base/text.h"
#include "layers/layer.h"

typedef struct {
  bool normalization, standardization;
  int per_sample, unit_variance;
} input_config;

static const nntc_key input_keys[] = {
    {NNTC_KEY_BOOL(input_config, normalization), .default_value = "false",
     NNTC_HELP("Maps the smallest value of each sample to 0 and the largest to 1.")},
    {NNTC_KEY_FORMULA(input_config, per_sample),
     NNTC_HELP("false takes those of the whole batch. Default: true, or [as the weights say](models.md#formulas).")},
    {NNTC_KEY_BOOL(input_config, standardization), .default_value = "false",
     NNTC_HELP("Then gives each sample a mean of 0 and a variance of 1.")},
    {NNTC_KEY_FORMULA(input_config, unit_variance),
     NNTC_HELP("false gives n values a variance of n. Default: true, or [as the weights say](models.md#formulas).")},
    {0},
};

bool nntc_input_is_rescaled(const void *config) {
  const input_config *c = config;
  return c->normalization || c->standardization;
}

static nntc_value input_lower(nntc_builder *b, const void *config) {
  const input_config *c = config;
  nntc_value x = b->inputs[0];
  if (c->normalization) {
    x = nntc_rescale_to_unit(b->graph, x, nntc_uses_standard_formula(b, NNTC_PER_SAMPLE, c->per_sample));
  } else if (c->per_sample == NNTC_FORMULA_STANDARD) {
    return NNTC_REFUSE(b, "per_sample needs normalization = true");
  }
  if (c->standardization) {
    x = nntc_standardize(b->graph, x, nntc_uses_standard_formula(b, NNTC_UNIT_VARIANCE, c->unit_variance));
  } else if (c->unit_variance == NNTC_FORMULA_STANDARD) {
    return NNTC_REFUSE(b, "unit_variance needs standardization = true");
  }
  return x;
}

typedef struct {
  nntc_weight_config weights;
  nntc_shape dim;
  const char *weight_name;
  nntc_format tensor_dtype;
  double value;
} source_config;

/* Unlike other shapes, this one keeps its N. */
static nntc_status parse_dim(const nntc_key *key, char *text, nntc_region *region, void *field) {
  char *colon = strchr(text, ':');
  int colons = 0;
  for (const char *at = text; *at; at++) colons += *at == ':';
  if (colons != 3) return nntc_parse_shape_key(key, text, region, field);
  *colon = '\0';
  NNTC_TRY(nntc_parse_shape_key(key, colon + 1, region, field));
  return nntc_parse_int_key(&(nntc_key){.bounds = &nntc_positive}, nntc_trim(text), region,
                            ((nntc_shape *)field)->dims);
}

#define DIM_KEY NNTC_KEY(source_config, dim, parse_dim), .required = true

static const nntc_key weight_keys[] = {
    {DIM_KEY, NNTC_HELP("C:H:W, the same for all samples; or N:C:H:W with the batch size, for one weight each.")},
    {NNTC_KEY_TEXT(source_config, weight_name), .default_value = "weight",
     NNTC_HELP("Its name in files, after the layer's.")},
    {NNTC_KEY_FORMAT(source_config, tensor_dtype), .default_value = "fp32",
     NNTC_HELP("The output is rounded to it: fp32, fp16 or bf16.")},
    {0},
};

static nntc_value for_each_sample(nntc_builder *b, nntc_value x) {
  nntc_shape shape = nntc_shape_of(b->graph, x);
  if (shape.dims[0] > 1 && shape.dims[0] != b->full_batch) {
    return NNTC_REFUSE(b, "the N of dim must be 1 or the batch size");
  }
  if (shape.dims[0] > 1) return nntc_slice(b->graph, x, 0, 0, b->batch);
  shape.dims[0] = b->batch;
  return nntc_broadcast_to(b->graph, x, shape);
}

static nntc_value weight_lower(nntc_builder *b, const void *config) {
  const source_config *c = config;
  if (!nntc_dtype_is_float(c->tensor_dtype.dtype)) return NNTC_REFUSE(b, "tensor_dtype must be a float dtype");
  const nntc_weight_names names = {c->weight_name, c->weight_name};
  nntc_parameter_spec spec = nntc_main_weight_spec(&c->weights, names, NNTC_ROLE_VECTOR, c->dim, c->dim);
  spec.nntrainer.type = NNTC_NNTRAINER_FP32;
  return for_each_sample(b, nntc_round_to(b->graph, nntc_weight(b, spec), c->tensor_dtype.dtype));
}

static const nntc_key tensor_keys[] = {
    {DIM_KEY, NNTC_HELP("C:H:W.")},
    {NNTC_KEY_REAL(source_config, value), .default_value = "0", NNTC_HELP("The value of every element.")},
    {0},
};

static nntc_value tensor_lower(nntc_builder *b, const void *config) {
  const source_config *c = config;
  return nntc_arange(b->graph, NNTC_SHAPE(b->batch, c->dim.dims[1], c->dim.dims[2], c->dim.dims[3]), (float)c->value,
                     0);
}

const nntc_layer_type nntc_source_layers[] = {
    [NNTC_INPUT_ROW] = {.name = "input",
                        NNTC_HELP("Passes a model input on, rescaled if asked."),
                        .config_size = sizeof(input_config),
                        .keys = input_keys,
                        .may_mix_samples = true,
                        .lower = input_lower},
    {.name = "weight",
     NNTC_HELP("Outputs its one trained weight. With an input_shape it is also a model input, whose data is unused, as "
               "in NNTrainer."),
     .config_size = sizeof(source_config),
     .keys = weight_keys,
     .has_weight_keys = true,
     .needs_no_input = true,
     .lower = weight_lower},
    {.name = "tensor",
     NNTC_HELP("Outputs a constant, such as a cell's first state."),
     .config_size = sizeof(source_config),
     .keys = tensor_keys,
     .needs_no_input = true,
     .lower = tensor_lower},
    {0},
};

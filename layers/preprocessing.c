/* Layers that prepare samples or features. */
#include "layers/layer.h"

typedef struct {
  double epsilon;
  nntc_format tensor_dtype;
} preprocessing_config;

static const nntc_key l2norm_keys[] = {
    {NNTC_KEY_REAL(preprocessing_config, epsilon), .bounds = &nntc_positive, .default_value = "0.001",
     NNTC_HELP("Added to the norm.")},
    {0},
};

static nntc_value l2norm_lower(nntc_builder *b, const void *config) {
  nntc_graph *g = b->graph;
  const nntc_value x = b->inputs[0];
  const nntc_value squares =
      nntc_sum_to(g, nntc_multiply(g, x, x), NNTC_SHAPE(nntc_input_shape(b, 0).dims[0], 1, 1, 1));
  /* The offset keeps the root's derivative in range for the tiniest samples. */
  const nntc_value length = nntc_unary(g, NNTC_SQRT, nntc_unary(g, NNTC_ADD_SCALAR, squares, 1e-30), 0);
  return nntc_binary(g, NNTC_DIV, x,
                     nntc_unary(g, NNTC_ADD_SCALAR, length, ((const preprocessing_config *)config)->epsilon));
}

static const nntc_key cast_keys[] = {
    {NNTC_KEY_FORMAT(preprocessing_config, tensor_dtype), .default_value = "fp32", NNTC_HELP("fp32, fp16 or bf16.")},
    {0}};

static nntc_value cast_lower(nntc_builder *b, const void *config) {
  const nntc_dtype *dtype = ((const preprocessing_config *)config)->tensor_dtype.dtype;
  if (!nntc_dtype_is_float(dtype)) {
    return NNTC_REFUSE(b, "a cast has no scales, so it takes a float dtype, not %s", dtype->name);
  }
  return nntc_round_to(b->graph, b->inputs[0], dtype);
}

#define WITH(its_keys) .config_size = sizeof(preprocessing_config), .keys = (its_keys)

const nntc_layer_type nntc_preprocessing_layers[] = {
    {.name = "preprocess_l2norm",
     NNTC_HELP("Divides each sample by its L2 norm."),
     WITH(l2norm_keys),
     .lower = l2norm_lower},
    {.name = "cast",
     NNTC_HELP("Rounds the values to a dtype, and passes the gradient on unchanged."),
     WITH(cast_keys),
     .lower = cast_lower},
    {0},
};

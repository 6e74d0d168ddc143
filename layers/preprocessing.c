/* Layers that prepare samples or features. */
#include <math.h>

#include "layers/layer.h"

enum { BOTH, HORIZONTAL, VERTICAL };
static const char *const directions[] = {"horizontal_and_vertical", "horizontal", "vertical", NULL};

typedef struct {
  int flip_direction, move_label;
  double random_translate, epsilon;
  nntc_format tensor_dtype;
} preprocessing_config;

static const char *const label_choices[] = {
    [NNTC_LABEL_MOVES_IF_ALIGNED] = "auto", [NNTC_LABEL_MOVES] = "true", [NNTC_LABEL_STAYS] = "false", NULL};

#define MOVE_LABEL_KEY                               \
  NNTC_KEY_CHOICE(preprocessing_config, move_label), \
      .choices = label_choices,                      \
      NNTC_HELP("Whether [a label that may have pixels](models.md#augmentation) moves too. Default: auto.")

static const nntc_key flip_keys[] = {
    {NNTC_KEY_CHOICE(preprocessing_config, flip_direction), .choices = directions,
     .default_value = "horizontal_and_vertical", NNTC_HELP("horizontal reverses the width.")},
    {MOVE_LABEL_KEY},
    {0},
};

static nntc_value flip_lower(nntc_builder *b, const void *config) {
  const preprocessing_config *c = config;
  const nntc_augmentation how = {{c->flip_direction != HORIZONTAL, c->flip_direction != VERTICAL},
                                 .stream = nntc_random_stream(b, 0),
                                 .label = c->move_label};
  return nntc_use_training_mode(b) ? nntc_augment(b->graph, b->inputs[0], how) : b->inputs[0];
}

static const nntc_key translate_keys[] = {
    {NNTC_KEY_REAL(preprocessing_config, random_translate), .bounds = &(const nntc_bounds){-1, 1, "from -1 to 1"},
     .required = true, NNTC_HELP("The largest shift, as a fraction of each side. Its sign has no effect.")},
    {MOVE_LABEL_KEY},
    {0},
};

static nntc_value translate_lower(nntc_builder *b, const void *config) {
  const preprocessing_config *c = config;
  const nntc_augmentation how = {
      .shift = fabs(c->random_translate), .stream = nntc_random_stream(b, 0), .label = c->move_label};
  return how.shift > 1e-5 && nntc_use_training_mode(b) ? nntc_augment(b->graph, b->inputs[0], how) : b->inputs[0];
}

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
    {.name = "preprocess_flip",
     NNTC_HELP("In training, mirrors each sample in each allowed direction half of the time, and [a label of "
               "pixels](models.md#augmentation) with it. It has no gradient."),
     WITH(flip_keys),
     .lower = flip_lower},
    {.name = "preprocess_translate",
     NNTC_HELP("In training, shifts each sample at random, with mirrored borders, and likewise its label. It has no "
               "gradient."),
     WITH(translate_keys),
     .lower = translate_lower},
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

#include "layers/augmentation.h"

#include <inttypes.h>
#include <math.h>

#include "graph/ops/perturb.h"
#include "layers/lengths.h"

enum { BOTH, HORIZONTAL, VERTICAL };
static const char *const directions[] = {"horizontal_and_vertical", "horizontal", "vertical", NULL};

typedef struct {
  int flip_direction, move_label;
  double random_translate, min_scale;
  nntc_integers size, padding;
  nntc_reals stddev, gain_db, mask_value;
  int64_t time_mask, frequency_mask, masks;
} augmentation_config;

static const char *const label_choices[] = {
    [NNTC_LABEL_MOVES_IF_ALIGNED] = "auto", [NNTC_LABEL_MOVES] = "true", [NNTC_LABEL_STAYS] = "false", NULL};

#define MOVE_LABEL_KEY                                                           \
  NNTC_KEY_CHOICE(augmentation_config, move_label), NNTC_CHOICES(label_choices), \
      NNTC_HELP("Whether [a label that may have pixels](models.md#augmentation) moves too. Default: auto.")

static const nntc_key flip_keys[] = {
    {NNTC_KEY_CHOICE(augmentation_config, flip_direction), NNTC_CHOICES(directions),
     .default_value = "horizontal_and_vertical", NNTC_HELP("horizontal reverses the width.")},
    {MOVE_LABEL_KEY},
    {0},
};

static nntc_value flip_lower(nntc_builder *b, const void *config) {
  const augmentation_config *c = config;
  const nntc_augmentation how = {{c->flip_direction != HORIZONTAL, c->flip_direction != VERTICAL},
                                 .stream = nntc_random_stream(b, 0),
                                 .label = c->move_label};
  return nntc_use_training_mode(b) ? nntc_augment(b->graph, b->inputs[0], how) : b->inputs[0];
}

static const nntc_key translate_keys[] = {
    {NNTC_KEY_REAL(augmentation_config, random_translate), .bounds = &(const nntc_bounds){-1, 1, "from -1 to 1"},
     .required = true, NNTC_HELP("The largest shift, as a fraction of each side. Its sign has no effect.")},
    {MOVE_LABEL_KEY},
    {0},
};

static nntc_value translate_lower(nntc_builder *b, const void *config) {
  const augmentation_config *c = config;
  const nntc_augmentation how = {
      .shift = fabs(c->random_translate), .stream = nntc_random_stream(b, 0), .label = c->move_label};
  return how.shift > 1e-5 && nntc_use_training_mode(b) ? nntc_augment(b->graph, b->inputs[0], how) : b->inputs[0];
}

static const nntc_key crop_keys[] = {
    {NNTC_KEY_INTS(augmentation_config, size), .bounds = &nntc_positive,
     NNTC_HELP("Height,width of the output, or one number for each side above 1. Default: the input's.")},
    {NNTC_KEY_INTS(augmentation_config, padding), .bounds = &(const nntc_bounds){0, INT32_MAX, "from 0 to 2147483647"},
     NNTC_HELP("How far a crop may reach beyond each edge, where it finds zeros. Written as size is. Default: 0.")},
    {NNTC_KEY_REAL(augmentation_config, min_scale), .bounds = &(const nntc_bounds){0.01, 1, "from 0.01 to 1"},
     .default_value = "1", NNTC_HELP("A crop's sides are from this to 1 times size, and it is then enlarged to size.")},
    {MOVE_LABEL_KEY},
    {0},
};

/* One number leaves out a side of 1, such as the height of a waveform. */
static int64_t for_side(nntc_integers numbers, int axis, int64_t side, int64_t otherwise) {
  if (numbers.count == 2) return numbers.items[axis];
  return numbers.count && side > 1 ? numbers.items[0] : otherwise;
}

/* The crop is moved to the center, which is what inference takes. */
static nntc_value crop_lower(nntc_builder *b, const void *config) {
  const augmentation_config *c = config;
  if (c->size.count > 2 || c->padding.count > 2) return NNTC_REFUSE(b, "size and padding take one number or two");
  if (!c->size.count && !c->padding.count && c->min_scale == 1) {
    return NNTC_REFUSE(b, "set size, padding or min_scale, or the crop is the whole input");
  }
  nntc_crop crop = {.min_scale = c->min_scale};
  for (int axis = 0; axis < 2; axis++) {
    const int64_t side = crop.image[axis] = nntc_input_shape(b, 0).dims[2 + axis];
    crop.size[axis] = for_side(c->size, axis, side, side);
    crop.padding[axis] = for_side(c->padding, axis, side, 0);
    if (crop.size[axis] <= side && (crop.padding[axis] < crop.size[axis] || b->is_shortened)) continue;
    return NNTC_REFUSE(b, "the input's %s is %" PRId64 "; size may not exceed that, and padding must be below both",
                       axis ? "width" : "height", side);
  }
  const nntc_augmentation how = {.crop = crop, .stream = nntc_random_stream(b, 0), .label = c->move_label};
  nntc_value x = nntc_use_training_mode(b) ? nntc_augment(b->graph, b->inputs[0], how) : b->inputs[0];
  for (int axis = 0; axis < 2; axis++) {
    x = nntc_slice(b->graph, x, 2 + axis, (crop.image[axis] - crop.size[axis]) / 2, crop.size[axis]);
  }
  return x;
}

static const nntc_key noise_keys[] = {
    {NNTC_KEY_REALS(augmentation_config, stddev), .bounds = &(const nntc_bounds){0, 1e30, "from 0 to 1e30"},
     .required = true, NNTC_HELP("The standard deviation, or two between which each sample draws its own.")},
    {0},
};

/* Gives the range from `low` to the last number, and whether it is to be applied. */
static bool use_level(nntc_builder *b, const char *key, nntc_reals numbers, double low, nntc_random_level *level) {
  *level = (nntc_random_level){nntc_random_stream(b, 0), low, numbers.items[numbers.count - 1]};
  if (numbers.count <= 2 && level->low <= level->high) return nntc_use_training_mode(b);
  b->graph->error_key = key;
  return NNTC_REFUSE(b, "give one number that is not negative, or the lowest and then the highest");
}

static nntc_value noise_lower(nntc_builder *b, const void *config) {
  const nntc_reals stddev = ((const augmentation_config *)config)->stddev;
  nntc_random_level level;
  if (!use_level(b, "stddev", stddev, stddev.items[0], &level)) return b->inputs[0];
  return nntc_add_noise(b->graph, b->inputs[0], level);
}

static const nntc_key gain_keys[] = {
    {NNTC_KEY_REALS(augmentation_config, gain_db), .bounds = &(const nntc_bounds){-120, 120, "from -120 to 120"},
     .required = true, NNTC_HELP("The lowest and the highest gain in decibels. One number g stands for -g, g.")},
    {0},
};

static nntc_value gain_lower(nntc_builder *b, const void *config) {
  const nntc_reals gain = ((const augmentation_config *)config)->gain_db;
  nntc_random_level level;
  if (!use_level(b, "gain_db", gain, gain.count == 1 ? -gain.items[0] : gain.items[0], &level)) return b->inputs[0];
  return nntc_random_gain(b->graph, b->inputs[0], level);
}

static const nntc_key mask_keys[] = {
    {NNTC_KEY_INT(augmentation_config, time_mask), .bounds = &nntc_non_negative, .default_value = "0",
     NNTC_HELP("The most steps, or rows, that one mask covers.")},
    {NNTC_KEY_INT(augmentation_config, frequency_mask), .bounds = &nntc_non_negative, .default_value = "0",
     NNTC_HELP("The most bins, or columns, that one mask covers.")},
    {NNTC_KEY_INT(augmentation_config, masks), .bounds = &(const nntc_bounds){1, 100, "from 1 to 100"},
     .default_value = "1", NNTC_HELP("Number of masks of each kind.")},
    {NNTC_KEY_REALS(augmentation_config, mask_value), .bounds = &(const nntc_bounds){-1e30, 1e30, "from -1e30 to 1e30"},
     NNTC_HELP("One number, which masked elements become. Default: the sample's mean.")},
    {0},
};

/* A signal of C:1:W has its steps along the width. */
static nntc_value mask_lower(nntc_builder *b, const void *config) {
  const augmentation_config *c = config;
  const bool is_signal = nntc_time_axis(b) == 3;
  if (!c->time_mask && !c->frequency_mask) return NNTC_REFUSE(b, "set time_mask, frequency_mask or both");
  if (c->mask_value.count > 1) return NNTC_REFUSE(b, "mask_value takes one number");
  if (is_signal && c->frequency_mask) return NNTC_REFUSE(b, "frequency_mask needs frames of 1:T:bins");
  const nntc_random_masks masks = {nntc_random_stream(b, 0),
                                   c->masks,
                                   {is_signal ? 0 : c->time_mask, is_signal ? c->time_mask : c->frequency_mask},
                                   c->mask_value.count ? (float)c->mask_value.items[0] : 0,
                                   .takes_mean = !c->mask_value.count};
  return nntc_use_training_mode(b) ? nntc_mask_bands(b->graph, b->inputs[0], masks) : b->inputs[0];
}

#define WITH(its_keys) .config_size = sizeof(augmentation_config), .keys = (its_keys)

const nntc_layer_type nntc_augmentation_layers[] = {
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
    {.name = "preprocess_crop",
     NNTC_HELP("In training, takes a [random crop](models.md#augmentation) of each image or waveform, and otherwise "
               "the center. It has no gradient."),
     WITH(crop_keys),
     .lower = crop_lower},
    {.name = "preprocess_noise",
     NNTC_HELP("In training, adds Gaussian noise."),
     WITH(noise_keys),
     .lower = noise_lower},
    {.name = "preprocess_gain",
     NNTC_HELP("In training, multiplies each sample by a random gain."),
     WITH(gain_keys),
     .lower = gain_lower},
    {.name = "preprocess_mask",
     NNTC_HELP("In training, masks random bands of time and of frequency in 1:T:bins, as SpecAugment does, or of time "
               "in C:1:T."),
     WITH(mask_keys),
     .lower = mask_lower},
    {0},
};

bool nntc_layer_augments(const nntc_layer_type *type) {
  bool augments = false;
  for (const nntc_layer_type *row = nntc_augmentation_layers; row->name; row++) augments |= row == type;
  return augments;
}

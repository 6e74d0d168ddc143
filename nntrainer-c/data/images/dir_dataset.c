/* Reads an image folder, with one subfolder per class. Without labels, it reads any folder of images, or one image. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/data/classes.h"
#include "nntrainer-c/data/images/folder.h"
#include "nntrainer-c/data/images/image.h"

enum { MAX_CHANNELS = 3 };

typedef struct {
  nntc_image_files files; /* Tagged with the seen_index of their class. */
  nntc_classes classes;
  nntc_resampler resampler;
  nntc_workspace rows;
  float mean[MAX_CHANNELS], deviation[MAX_CHANNELS];
} image_folder;

static nntc_status check_ports(const nntc_data_source *source, nntc_resampler *resampler) {
  const nntc_port_info *input = &source->input_ports.items->info;
  const nntc_shape *shape = &input->shape;
  if (source->input_ports.count > 1 || source->label_ports.count > 1) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "an image folder needs a model with one input and one label");
  }
  if (shape->rank != 3 || (shape->dims[0] != 1 && shape->dims[0] != MAX_CHANNELS) || shape->dims[1] == 1) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "layer '%s' takes %s, but images need an input_shape of 1:H:W or 3:H:W",
                     input->layer, nntc_shape_format(shape).text);
  }
  *resampler = (nntc_resampler){shape->dims[0], shape->dims[1], shape->dims[2]};
  const nntc_port_info *label = source->label_ports.count ? &source->label_ports.items->info : NULL;
  if (!label) return NNTC_OK;
  const bool has_indices = nntc_port_has_class_indices(source->label_ports.items);
  if (label->elements == (has_indices ? 1 : nntc_shape_last(&label->shape))) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "an image has one class, but layer '%s' takes labels of shape %s", label->layer,
                   nntc_shape_format(&label->shape).text);
}

static void report_change(const nntc_dataset *dataset, const char *key, bool is_ignored) {
  nntc_warn(dataset->region.context, "%s: %s%s differs from what the weights were trained with",
            dataset->source.input_paths[0], key, is_ignored ? " is ignored, since it" : "");
}

/* Only a training set changes the statistics in the schema. */
static nntc_status choose_channel_statistic(nntc_dataset *dataset, const char *key, nntc_reals given, nntc_reals *kept,
                                            float neutral, float *levels) {
  const size_t channels = (size_t)((const image_folder *)dataset->state)->resampler.channels;
  nntc_schema *schema = dataset->source.schema;
  const bool is_fixed = schema->resize && !schema->is_revision_1 && !dataset->source.trains;
  const nntc_reals chosen = given.count ? given : *kept;
  if (chosen.count > 1 && chosen.count != channels) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "%s has %zu numbers, but the input has %zu channels", key, chosen.count, channels);
  }
  bool differs = false;
  for (size_t i = 0; i < channels; i++) {
    const float trained = kept->count ? (float)kept->items[i % kept->count] : neutral;
    const float wanted = chosen.count ? (float)chosen.items[i % chosen.count] : neutral;
    levels[i] = is_fixed ? trained : wanted;
    differs |= wanted != trained;
  }
  if (differs && schema->resize) report_change(dataset, key, is_fixed);
  if (!differs || !dataset->source.trains) return NNTC_OK;
  schema->is_revision_1 &= !schema->is_loaded;
  return nntc_schema_keep_reals(schema, kept, given);
}

static nntc_status choose_preprocessing(nntc_dataset *dataset, image_folder *g) {
  const nntc_data_options *options = dataset->source.options;
  nntc_schema *schema = dataset->source.schema;
  NNTC_TRY(choose_channel_statistic(dataset, "mean", options->mean, &schema->mean, 0, g->mean));
  NNTC_TRY(choose_channel_statistic(dataset, "deviation", options->deviation, &schema->deviation, 1, g->deviation));
  const bool stretched = schema->resize && strcmp(schema->resize, nntc_resize_names[NNTC_STRETCH]) == 0;
  g->resampler.stretches = options->resize == NNTC_AUTO ? stretched : options->resize == NNTC_STRETCH;
  if (schema->resize && g->resampler.stretches != stretched) report_change(dataset, "resize", false);
  if (dataset->source.trains) schema->resize = nntc_resize_names[g->resampler.stretches ? NNTC_STRETCH : NNTC_CROP];
  return NNTC_OK;
}

/* An image's class is the first folder on its path below the root. */
static nntc_status label_images(nntc_dataset *dataset, image_folder *g, const char *root) {
  const size_t root_length = strlen(root) + !nntc_ends_with(root, "/");
  for (nntc_image_file *file = g->files.items; file < g->files.items + g->files.count; file++) {
    const char *start = file->path + root_length, *end = strlen(file->path) > root_length ? strchr(start, '/') : NULL;
    if (!end) return NNTC_FAIL(NNTC_BAD_DATA, "%s has no class: give each class a subfolder of images", file->path);
    char name[NNTC_MESSAGE_BYTES];
    (void)snprintf(name, sizeof name, "%.*s", (int)(end - start), start);
    NNTC_TRY_IN(nntc_classes_add(&g->classes, dataset, name, &file->tag), "%s", root);
  }
  NNTC_TRY_IN(nntc_classes_assign_indices(&g->classes, dataset), "%s", root);
  for (size_t i = 0; i < g->classes.seen.count; i++) {
    if (!nntc_same_name(g->classes.seen.items[i].name, "train")) continue;
    nntc_warn(dataset->region.context, "%s: the subfolder 'train' is treated as a class", root);
  }
  dataset->has_classes = true;
  return NNTC_OK;
}

static nntc_status open_image_folder(nntc_dataset *dataset) {
  const char *root = dataset->source.input_paths[0];
  image_folder *g = dataset->state = NNTC_NEW(&dataset->region, image_folder, 1);
  if (!g) return NNTC_NO_MEMORY;
  g->rows.context = dataset->region.context;
  NNTC_TRY(check_ports(&dataset->source, &g->resampler));
  g->resampler.memory = &g->rows;
  NNTC_TRY(nntc_find_images(root, &dataset->region, &g->files));
  dataset->samples = (int64_t)g->files.count;
  if (!dataset->samples) return NNTC_FAIL(NNTC_BAD_DATA, "%s: it holds no PNG, JPEG or BMP images", root);
  if (dataset->source.label_ports.count) NNTC_TRY(label_images(dataset, g, root));
  return choose_preprocessing(dataset, g);
}

static void close_image_folder(nntc_dataset *dataset) {
  nntc_workspace_release(&((image_folder *)dataset->state)->rows);
}

static const char *name_image(const nntc_dataset *dataset, int64_t sample) {
  return ((const image_folder *)dataset->state)->files.items[sample].path;
}

static nntc_status read_image(const nntc_dataset *dataset, int64_t sample, float *const *inputs, float *const *labels) {
  const image_folder *g = dataset->state;
  const nntc_image_file *file = &g->files.items[sample];
  nntc_resampler resampler = g->resampler;
  const int64_t area = resampler.height * resampler.width;
  resampler.planes = inputs[0];
  NNTC_TRY_IN(nntc_image_read(file->path, &resampler), "%s", file->path);
  for (int64_t channel = 0; channel < resampler.channels; channel++) {
    float *plane = resampler.planes + channel * area;
    for (int64_t i = 0; i < area; i++) plane[i] = (plane[i] - g->mean[channel]) / g->deviation[channel];
  }
  if (!dataset->has_classes) return NNTC_OK;
  const nntc_port *port = dataset->source.label_ports.items;
  nntc_write_class_label(port, g->classes.numbers[file->tag], labels[0]);
  return NNTC_OK;
}

static const char *const own_keys[] = {"resize", "mean", "deviation", NULL};

const nntc_data_kind nntc_data_dir = {"dir",      NNTC_ONE_FILE,    open_image_folder,        close_image_folder,
                                      read_image, .keys = own_keys, .name_sample = name_image};

/* Reads an image folder, with one subfolder per class or with a folder of masks. Without labels, it reads any folder of
 * images, or one image. */
#include <string.h>

#include "nntrainer-c/data/folder.h"
#include "nntrainer-c/data/images/image.h"
#include "nntrainer-c/data/images/masks.h"

enum { MAX_CHANNELS = 3, SAMPLED_MASKS = 32 };

static const char *const endings[] = {".png", ".jpg", ".jpeg", ".bmp", NULL};
static const nntc_media_type images = {"images", "a PNG, JPEG or BMP", endings, nntc_is_image};

typedef struct {
  const char *path, *mask_path;
  int64_t seen_index; /* That of its class. */
} image_file;

typedef struct {
  NNTC_LIST(image_file) files;
  nntc_classes classes;
  nntc_resampler resampler;
  nntc_mask mask;
  nntc_workspace rows;
  float mean[MAX_CHANNELS], deviation[MAX_CHANNELS];
} image_folder;

static bool has_masks(const nntc_data_source *source) { return source->label_ports.count && source->label_paths; }

static nntc_status check_ports(const nntc_data_source *source, nntc_resampler *resampler) {
  if (source->input_ports.count > 1 || source->label_ports.count > 1) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "an image folder needs a model with one input and one label");
  }
  NNTC_TRY(nntc_resampler_take_shape(resampler, &source->input_ports.items->info));
  if (has_masks(source)) return NNTC_OK;
  const nntc_status status = nntc_require_one_class(source, "an image");
  if (status != NNTC_OK) nntc_error_append("for a class at each pixel, give a folder of masks as label_path");
  return status;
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
  const bool stretched = nntc_stretches_images(&nntc_default_data_options, schema);
  g->resampler.stretches = nntc_stretches_images(options, schema);
  if (schema->resize && g->resampler.stretches != stretched) report_change(dataset, "resize", false);
  if (dataset->source.trains) schema->resize = nntc_resize_names[g->resampler.stretches ? NNTC_STRETCH : NNTC_CROP];
  return NNTC_OK;
}

static nntc_status add_image(nntc_dataset *dataset, const char *path) {
  image_folder *g = dataset->state;
  const image_file file = {nntc_region_text(&dataset->region, path, strlen(path))};
  return file.path ? NNTC_APPEND(&dataset->region, &g->files, file) : NNTC_NO_MEMORY;
}

static nntc_status find_images(nntc_dataset *dataset) {
  NNTC_TRY(nntc_visit_files(dataset, &images, add_image));
  dataset->samples = (int64_t)((const image_folder *)dataset->state)->files.count;
  if (dataset->samples) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "%s: it holds no PNG, JPEG or BMP images", dataset->source.input_paths[0]);
}

static nntc_status label_images(nntc_dataset *dataset, image_folder *g) {
  for (image_file *file = g->files.items; file < g->files.items + g->files.count; file++) {
    NNTC_TRY(nntc_add_folder_class(&g->classes, dataset, &images, file->path, &file->seen_index));
  }
  return nntc_number_folder_classes(&g->classes, dataset);
}

/* On logits, black-and-white masks would leave only the background to learn from. A few masks show that. */
static nntc_status check_masks(nntc_dataset *dataset, const image_folder *g) {
  nntc_mask mask = g->mask;
  float *label = dataset->rows[dataset->source.input_ports.count];
  const int64_t count = nntc_min(dataset->samples, SAMPLED_MASKS);
  for (int64_t i = 0; i < count && !mask.has_foreground; i++) {
    NNTC_TRY(nntc_mask_read(&mask, g->files.items[i * dataset->samples / count].mask_path, NULL, label));
  }
  if (mask.has_foreground || !mask.has_255) return NNTC_OK;
  return NNTC_FAIL(
      NNTC_BAD_DATA,
      "%s: the masks hold only 0 and 255, which is ignored; end the model in one channel with activation = "
      "sigmoid, or save the classes as 0 and 1",
      dataset->source.label_paths[0]);
}

static nntc_status find_masks(nntc_dataset *dataset, image_folder *g) {
  NNTC_TRY(nntc_mask_init(&g->mask, dataset, &g->resampler));
  for (image_file *file = g->files.items; file < g->files.items + g->files.count; file++) {
    NNTC_TRY(nntc_find_mask(dataset, file->path, &file->mask_path));
  }
  dataset->has_classes = nntc_port_has_class_indices(g->mask.port);
  return dataset->has_classes ? check_masks(dataset, g) : NNTC_OK;
}

static nntc_status open_image_folder(nntc_dataset *dataset) {
  image_folder *g = dataset->state = NNTC_NEW(&dataset->region, image_folder, 1);
  if (!g) return NNTC_NO_MEMORY;
  g->rows.context = dataset->region.context;
  NNTC_TRY(check_ports(&dataset->source, &g->resampler));
  g->resampler.memory = &g->rows;
  NNTC_TRY(find_images(dataset));
  if (dataset->source.label_ports.count && !has_masks(&dataset->source)) NNTC_TRY(label_images(dataset, g));
  NNTC_TRY(choose_preprocessing(dataset, g));
  return has_masks(&dataset->source) ? find_masks(dataset, g) : NNTC_OK;
}

static void close_image_folder(nntc_dataset *dataset) {
  nntc_workspace_release(&((image_folder *)dataset->state)->rows);
}

static const char *name_image(const nntc_dataset *dataset, int64_t sample) {
  return ((const image_folder *)dataset->state)->files.items[sample].path;
}

/* The resampler is that of the image, if it has just been read. */
static nntc_status read_label(const nntc_dataset *dataset, int64_t sample, const nntc_resampler *image,
                              float *const *labels) {
  const image_folder *g = dataset->state;
  const image_file *file = &g->files.items[sample];
  nntc_mask mask = g->mask;
  if (file->mask_path) return nntc_mask_read(&mask, file->mask_path, image, labels[0]);
  if (dataset->has_classes) {
    nntc_write_class_label(dataset->source.label_ports.items, g->classes.numbers[file->seen_index], labels[0]);
  }
  return NNTC_OK;
}

static nntc_status read_label_alone(const nntc_dataset *dataset, int64_t sample, float *const *labels) {
  return read_label(dataset, sample, NULL, labels);
}

static nntc_status read_image(const nntc_dataset *dataset, int64_t sample, float *const *inputs, float *const *labels) {
  const image_folder *g = dataset->state;
  const image_file *file = &g->files.items[sample];
  nntc_resampler resampler = g->resampler;
  resampler.planes = inputs[0];
  NNTC_TRY_IN(nntc_image_read(file->path, &resampler), "%s", file->path);
  for (int64_t channel = 0; channel < resampler.channels; channel++) {
    nntc_resampler_normalize(&resampler, channel, g->mean[channel], g->deviation[channel]);
  }
  return read_label(dataset, sample, &resampler, labels);
}

/* A small copy of an image shows its size, and whether it has colour. */
static nntc_status measure_image(image_folder *g, const char *path, nntc_shape *shape) {
  enum { SIDE = 8, AREA = SIDE * SIDE };
  float planes[MAX_CHANNELS * AREA];
  nntc_resampler resampler = {MAX_CHANNELS, SIDE, SIDE, .stretches = true, .planes = planes, .memory = &g->rows};
  NNTC_TRY_IN(nntc_image_read(path, &resampler), "%s", path);
  *shape = NNTC_SHAPE(1, resampler.image_height, resampler.image_width);
  for (int i = AREA; i < MAX_CHANNELS * AREA; i++) {
    if (planes[i] != planes[i % AREA]) shape->dims[0] = MAX_CHANNELS;
  }
  return NNTC_OK;
}

static nntc_status find_common_shape(nntc_dataset *dataset, nntc_shape *shape) {
  enum { MAX_MEASURED = 64 };
  image_folder *g = dataset->state;
  NNTC_TRY(find_images(dataset));
  const int64_t count = nntc_min(dataset->samples, MAX_MEASURED);
  NNTC_TRY(measure_image(g, g->files.items->path, shape));
  for (int64_t i = 1; i < count; i++) {
    const char *path = g->files.items[i * dataset->samples / count].path;
    nntc_shape other;
    NNTC_TRY(measure_image(g, path, &other));
    shape->dims[0] = other.dims[0] = nntc_max(shape->dims[0], other.dims[0]);
    if (nntc_shape_equal(shape, &other)) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "%s is %s, but %s is %s; set the input_shape to resize them to",
                     g->files.items->path, nntc_shape_format(shape).text, path, nntc_shape_format(&other).text);
  }
  return NNTC_OK;
}

static nntc_status measure_images(const nntc_data_source *source, const nntc_shape_request *request, nntc_region *work,
                                  nntc_shape *shape) {
  image_folder g = {.rows.context = work->context};
  nntc_dataset dataset = {{.context = work->context}, *source, &g};
  const nntc_status status = find_common_shape(&dataset, shape);
  nntc_workspace_release(&g.rows);
  nntc_region_release(&dataset.region);
  return status;
}

const nntc_data_kind nntc_data_dir = {"dir",
                                      NNTC_ONE_FILE,
                                      open_image_folder,
                                      close_image_folder,
                                      read_image,
                                      .keys = nntc_image_keys,
                                      .name_sample = name_image,
                                      .read_labels = read_label_alone,
                                      .measure = measure_images};

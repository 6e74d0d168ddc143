#include "nntrainer-c/data/images/masks.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/data/images/image.h"
#include "nntrainer-c/formats/io.h"

enum { IGNORED_VALUE = 255, MAX_PIXEL_BYTES = 8 };

nntc_status nntc_mask_init(nntc_mask *mask, const nntc_dataset *dataset, const nntc_resampler *images) {
  const nntc_port *port = dataset->source.label_ports.items;
  const nntc_shape *shape = &port->info.shape;
  const bool has_indices = nntc_port_has_class_indices(port);
  const bool is_classes_last = has_indices && port->axes_after_classes == 0;
  const int64_t height = shape->rank < 2 + is_classes_last ? 0 : shape->dims[shape->rank - 2 - is_classes_last];
  const int64_t width = height ? shape->dims[shape->rank - 1 - is_classes_last] : 0;
  *mask = (nntc_mask){*images, port, height, width};
  if (height > 1 && height * width == port->info.elements && (has_indices || port->label == NNTC_LABEL_BINARY)) {
    return NNTC_OK;
  }
  return NNTC_FAIL(NNTC_BAD_MODEL,
                   "masks need loss = cross on logits of classes:H:W with no activation, or on a sigmoid of 1:H:W, but "
                   "layer '%s' takes labels of shape %s",
                   port->info.layer, nntc_shape_format(shape).text);
}

nntc_status nntc_find_mask(nntc_dataset *dataset, const char *image, const char **mask) {
  const char *images = dataset->source.input_paths[0], *masks = dataset->source.label_paths[0];
  const char *name = image + strlen(images);
  if (!*name) return NNTC_FAIL(NNTC_BAD_DATA, "%s: with a label_path, the path must be a folder", images);
  name += *name == '/';
  const char *dot = strrchr(name, '.');
  const size_t stem = dot && !strchr(dot, '/') ? (size_t)(dot - name) : strlen(name);
  const size_t bytes = strlen(masks) + stem + sizeof "/.png";
  char *path = NNTC_NEW(&dataset->region, char, bytes);
  if (!path) return NNTC_NO_MEMORY;
  const int folder = snprintf(path, bytes, "%s%s", masks, nntc_ends_with(masks, "/") ? "" : "/");
  (void)snprintf(path + folder, bytes - (size_t)folder, "%.*s.png", (int)stem, name);
  *mask = path;
  if (nntc_is_missing(path)) memcpy(path + folder + stem, ".PNG", sizeof ".PNG");
  if (!nntc_is_missing(path)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "%s has no mask: there is no %.*s.png", image, folder + (int)stem, path);
}

nntc_status nntc_mask_begin(nntc_mask *mask, int64_t width, int64_t height) {
  NNTC_TRY(nntc_resampler_fit(&mask->image, width, height, 1));
  mask->image.row_buffer = nntc_workspace_reserve(mask->image.memory, (size_t)width * MAX_PIXEL_BYTES);
  return mask->image.row_buffer ? NNTC_OK : NNTC_NO_MEMORY;
}

/* Returns the pixel under the centre of one of `cells` cells. */
static int64_t nearest_pixel(const nntc_resampler_axis *axis, int64_t cell, int64_t cells) {
  const double centre = axis->start + axis->step * (double)(axis->cells * (2 * cell + 1)) / (double)(2 * cells);
  return nntc_clamp((int64_t)(centre + 1e-9), 0, axis->pixels - 1);
}

static int level_of(const nntc_pixel_row *row, int64_t pixel, int channel) {
  const int64_t at = pixel * row->channels + channel;
  return row->is_wide ? row->bytes[2 * at] << 8 | row->bytes[2 * at + 1] : row->bytes[at];
}

static nntc_status label_of(nntc_mask *mask, const nntc_pixel_row *row, int64_t pixel, float *label) {
  const int value = level_of(row, pixel, 0);
  if (row->channels >= 3 && (level_of(row, pixel, 1) != value || level_of(row, pixel, 2) != value)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it has colours; save the classes as palette indices or grey levels");
  }
  mask->has_255 |= value == IGNORED_VALUE;
  mask->has_foreground |= value && value != IGNORED_VALUE;
  if (mask->port->label == NNTC_LABEL_BINARY) {
    *label = value ? 1 : 0;
    if (value <= 1 || value == IGNORED_VALUE) return NNTC_OK;
    return NNTC_FAIL(NNTC_BAD_DATA, "it holds the value %d, but a sigmoid takes only 0, and 1 or 255", value);
  }
  const bool is_ignored = value == IGNORED_VALUE && nntc_port_classes(mask->port) <= IGNORED_VALUE;
  *label = (float)(is_ignored ? NNTC_IGNORE_INDEX : value);
  return is_ignored || value < nntc_port_classes(mask->port) ? NNTC_OK : nntc_check_label(mask->port, true, *label);
}

nntc_status nntc_mask_add(nntc_mask *mask, nntc_pixel_row row) {
  for (int64_t line = 0; line < mask->height; line++) {
    if (nearest_pixel(&mask->image.down, line, mask->height) != row.y) continue;
    for (int64_t column = 0; column < mask->width; column++) {
      const int64_t x = nearest_pixel(&mask->image.across, column, mask->width) - row.x;
      if (x < 0 || x % row.step) continue;
      NNTC_TRY(label_of(mask, &row, x / row.step, &mask->label[line * mask->width + column]));
    }
  }
  return NNTC_OK;
}

static double extent_of(const nntc_resampler_axis *axis) { return 2 * axis->start + axis->step * (double)axis->cells; }

/* A mask may have been scaled, which rounds each side by up to a pixel. The image may be stored turned. */
static nntc_status check_proportions(const nntc_resampler *mask, const nntc_resampler *image) {
  const bool is_turned = image->width > 1 && image->across.stride != 1 && image->across.stride != -1;
  const double stored = extent_of(&image->across) / extent_of(&image->down), ratio = is_turned ? 1 / stored : stored;
  const double width = (double)mask->across.pixels, height = (double)mask->down.pixels;
  if (fabs(width - ratio * height) <= 1 + ratio) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "it is %" PRId64 " by %" PRId64
                   " pixels, but its image, as it is shown, is %.3g times as wide as high",
                   mask->across.pixels, mask->down.pixels, ratio);
}

nntc_status nntc_mask_read(nntc_mask *mask, const char *path, const nntc_resampler *image, float *label) {
  mask->label = label;
  NNTC_TRY_IN(nntc_image_read_mask(path, mask), "%s", path);
  if (image) NNTC_TRY_IN(check_proportions(&mask->image, image), "%s", path);
  return NNTC_OK;
}

/* The filter is a triangle that widens as the image shrinks: the antialiased "bilinear" of Pillow and PyTorch. */
#include "nntrainer-c/data/images/resampler.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/params/schema.h"
#include "tensor/tensor.h"

enum { MAX_SIDE = 65535, MAX_PIXELS = 1 << 28, MAX_PIXEL_BYTES = 8 };

nntc_status nntc_resampler_take_shape(nntc_resampler *r, const nntc_port_info *input) {
  r->is_channels_last = nntc_image_is_channels_last(input);
  r->channels = nntc_image_channels(input);
  r->height = input->shape.dims[r->is_channels_last ? 0 : 1];
  r->width = input->shape.dims[r->is_channels_last ? 1 : 2];
  if (input->shape.rank == 3 && (r->channels == 1 || r->channels == 3) && r->height != 1) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "layer '%s' takes %s, but images need an input_shape of 1:H:W or 3:H:W%s",
                   input->layer, nntc_shape_format(&input->shape).text,
                   input->is_imported ? ", or of H:W:1 or H:W:3" : "");
}

static int64_t pixel_stride(const nntc_resampler *r) { return r->is_channels_last ? r->channels : 1; }
static int64_t channel_stride(const nntc_resampler *r) { return r->is_channels_last ? 1 : r->height * r->width; }

static size_t tiff_number(const unsigned char *exif, size_t at, size_t bytes) {
  size_t number = 0;
  for (size_t i = 0; i < bytes; i++) number = number << 8 | exif[at + (exif[0] == 'M' ? i : bytes - 1 - i)];
  return number;
}

int nntc_exif_orientation(const unsigned char *exif, size_t bytes) {
  enum { HEADER = 8, ENTRY = 12, VALUE = 8, ORIENTATION_TAG = 0x112 };
  if (bytes < HEADER || (exif[0] != 'M' && exif[0] != 'I') || tiff_number(exif, 4, 4) > bytes - 2) return 1;
  size_t at = tiff_number(exif, 4, 4) + 2;
  for (size_t left = tiff_number(exif, at - 2, 2); left && at + ENTRY <= bytes; left--, at += ENTRY) {
    const size_t value = tiff_number(exif, at + VALUE, 2);
    if (tiff_number(exif, at, 2) == ORIENTATION_TAG && value >= 1 && value <= 8) return (int)value;
  }
  return 1;
}

static void mirror(nntc_resampler *resampler, nntc_resampler_axis *axis) {
  resampler->corner += (axis->cells - 1) * axis->stride;
  axis->stride = -axis->stride;
}

nntc_status nntc_resampler_fit(nntc_resampler *r, int64_t width, int64_t height, int orientation) {
  if (width < 1 || height < 1 || width > MAX_SIDE || height > MAX_SIDE || width * height > MAX_PIXELS) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "it is %" PRId64 " by %" PRId64 " pixels; the limits are 1 to %d a side and %d in all", width,
                     height, MAX_SIDE, MAX_PIXELS);
  }
  assert(orientation >= 1 && orientation <= 8);
  static const struct {
    bool transposed, across_mirrored, down_mirrored;
  } orientations[] = {{0, 0, 0}, {0, 1, 0}, {0, 1, 1}, {0, 0, 1}, {1, 0, 0}, {1, 0, 1}, {1, 1, 1}, {1, 1, 0}};
  const bool transposed = orientations[orientation - 1].transposed;
  r->across = (nntc_resampler_axis){width, transposed ? r->height : r->width, transposed ? r->width : 1};
  r->down = (nntc_resampler_axis){height, transposed ? r->width : r->height, transposed ? 1 : r->width};
  r->image_height = transposed ? width : height;
  r->image_width = transposed ? height : width;
  r->corner = 0;
  if (orientations[orientation - 1].across_mirrored) mirror(r, &r->across);
  if (orientations[orientation - 1].down_mirrored) mirror(r, &r->down);

  r->across.step = (double)width / (double)r->across.cells;
  r->down.step = (double)height / (double)r->down.cells;
  if (!r->stretches) r->across.step = r->down.step = fmin(r->across.step, r->down.step);
  r->across.start = ((double)width - r->across.step * (double)r->across.cells) / 2;
  r->down.start = ((double)height - r->down.step * (double)r->down.cells) / 2;
  return NNTC_OK;
}

/* The triangle filter of one output pixel. */
typedef struct {
  int64_t first, end;
  float peak, slope; /* The peak counts from the first pixel. */
} triangle;

static triangle triangle_at(const nntc_resampler_axis *axis, int64_t cell) {
  const double reach = axis->step > 1 ? axis->step : 1, peak = axis->start + ((double)cell + 0.5) * axis->step - 0.5;
  const int64_t first = nntc_max((int64_t)(peak - reach + 1), 0);
  return (triangle){first, nntc_min((int64_t)(peak + reach + 1), axis->pixels), (float)(peak - (double)first),
                    (float)(1 / reach)};
}

static float weight_of(triangle t, int64_t pixel) { return 1 - fabsf((float)(pixel - t.first) - t.peak) * t.slope; }

static void begin_axis(nntc_resampler_axis *axis, int divisor, float *gains) {
  axis->pixels = nntc_ceil_div(axis->pixels, divisor);
  axis->start /= divisor;
  axis->step /= divisor;
  axis->gains = gains;
  for (int64_t cell = 0; cell < axis->cells; cell++) {
    const triangle t = triangle_at(axis, cell);
    float sum = 0;
    for (int64_t pixel = t.first; pixel < t.end; pixel++) sum += weight_of(t, pixel);
    gains[cell] = 1 / sum;
  }
}

nntc_status nntc_resampler_begin(nntc_resampler *r, int divisor) {
  const int64_t pixels = nntc_ceil_div(r->across.pixels, divisor), floats = r->width + r->height + pixels * r->channels;
  float *block = nntc_workspace_reserve(r->memory, (size_t)floats * sizeof(float) + (size_t)pixels * MAX_PIXEL_BYTES);
  if (!block) return NNTC_NO_MEMORY;
  begin_axis(&r->across, divisor, block);
  begin_axis(&r->down, divisor, block + r->across.cells);
  r->colours = block + r->width + r->height;
  r->row_buffer = (unsigned char *)(block + floats);
  memset(r->planes, 0, (size_t)(r->channels * r->height * r->width) * sizeof(float));
  return NNTC_OK;
}

static float level_at(const nntc_pixel_row *row, int64_t i) {
  if (!row->is_wide) return (float)row->bytes[i] / UINT8_MAX;
  return (float)(row->bytes[2 * i] << 8 | row->bytes[2 * i + 1]) / UINT16_MAX;
}

/* Pixels that the row lacks are zero, since another row will add them. */
static void read_colours(const nntc_resampler *r, const nntc_pixel_row *row) {
  if (row->step > 1) memset(r->colours, 0, (size_t)(r->across.pixels * r->channels) * sizeof(float));
  for (int64_t x = row->x, at = 0; x < r->across.pixels; x += row->step, at += row->channels) {
    const float alpha = row->channels % 2 ? 1 : level_at(row, at + row->channels - 1);
    float rgb[3];
    for (int i = 0; i < 3; i++) {
      const int channel = row->is_bgr ? 2 - i : i;
      rgb[i] = level_at(row, at + (row->channels >= 3 ? channel : 0)) * alpha + (1 - alpha);
    }
    if (r->channels == 3) {
      memcpy(r->colours + 3 * x, rgb, sizeof rgb);
    } else {
      r->colours[x] = row->channels >= 3 ? 0.299f * rgb[0] + 0.587f * rgb[1] + 0.114f * rgb[2] : rgb[0];
    }
  }
}

void nntc_resampler_add(nntc_resampler *r, nntc_pixel_row row) {
  const nntc_resampler_axis *down = &r->down;
  const double middle = ((double)row.y + 0.5 - down->start) / down->step, reach = fmax(1 / down->step, 1);
  const int64_t top = nntc_max((int64_t)(middle - reach), 0),
                end = nntc_min((int64_t)(middle + reach + 1), down->cells);
  if (top >= end) return;
  read_colours(r, &row);
  for (int64_t column = 0; column < r->across.cells; column++) {
    const triangle t = triangle_at(&r->across, column);
    float sums[3] = {0};
    for (int64_t x = t.first; x < t.end; x++) {
      const float weight = weight_of(t, x);
      for (int64_t i = 0; i < r->channels; i++) sums[i] += weight * r->colours[x * r->channels + i];
    }
    for (int64_t line = top; line < end; line++) {
      const float weight = weight_of(triangle_at(down, line), row.y) * down->gains[line] * r->across.gains[column];
      float *cell = r->planes + (r->corner + line * down->stride + column * r->across.stride) * pixel_stride(r);
      for (int64_t i = 0; weight > 0 && i < r->channels; i++) cell[i * channel_stride(r)] += weight * sums[i];
    }
  }
}

void nntc_resampler_normalize(const nntc_resampler *r, int64_t channel, float mean, float deviation) {
  float *values = r->planes + channel * channel_stride(r);
  const int64_t step = pixel_stride(r), end = r->height * r->width * step;
  for (int64_t i = 0; i < end; i += step) values[i] = (values[i] - mean) / deviation;
}

#include "nntrainer-c/data/ports.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/data/attention_masks.h"

enum { CHUNK = NNTC_CHUNK_INTEGERS };

/* A copy of samples into a port. */
typedef struct {
  const nntc_port *port;
  const nntc_view *view;       /* Their elements, in row-major order. */
  const nntc_elements *stored; /* The source, if there is no view. */
  int64_t first_sample, samples, sample_elements;
  bool truncates;
  const double *doubles; /* The source, if there is neither a view nor a stored one. */
} transfer;

static bool is_label(const nntc_port *port) { return port->label != NNTC_NO_LABEL; }
static const char *role_of(const nntc_port *port) { return is_label(port) ? "label" : "input"; }

nntc_shape nntc_other_label_shape(const nntc_port *port) {
  nntc_shape shape = port->info.shape;
  if (port->label == NNTC_LABEL_CATEGORICAL && port->axes_after_classes) {
    shape.dims[shape.rank - 1 - port->axes_after_classes] = nntc_port_has_class_indices(port) ? port->indices : 1;
    return shape;
  }
  if (shape.rank && (!nntc_port_has_class_indices(port) || nntc_shape_last(&shape) == 1)) shape.dims[--shape.rank] = 0;
  if (nntc_port_has_class_indices(port)) shape.dims[shape.rank++] = nntc_port_classes(port);
  return shape;
}

bool nntc_shapes_are_alike(const nntc_shape *a, const nntc_shape *b) {
  const nntc_shape left = nntc_shape_squeeze(a), right = nntc_shape_squeeze(b);
  return nntc_shape_equal(&left, &right);
}

bool nntc_port_accepts_label(const nntc_port *port, const nntc_shape *sample) {
  if (nntc_shapes_are_alike(sample, &port->info.shape)) return true;
  if (port->dtype != &nntc_dtype_fp32 && !nntc_port_has_class_indices(port)) return false;
  const nntc_shape other = nntc_other_label_shape(port);
  return nntc_shapes_are_alike(sample, &other);
}

static int64_t find_outside_unit_interval(const float *values, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (!(values[i] >= 0 && values[i] <= 1)) return i;
  }
  return -1;
}

nntc_status nntc_check_samples(const nntc_port *port, int64_t first_sample, int64_t samples, const float *values) {
  if (port->dtype != &nntc_dtype_fp32) return NNTC_OK;
  const int64_t size = port->info.elements;
  const bool bounded = is_label(port) && port->label != NNTC_LABEL_REAL;
  const int64_t bad = bounded ? find_outside_unit_interval(values, samples * size)
                              : nntc_find_invalid_value(values, samples * size, port->is_mask);
  if (bad < 0) return NNTC_OK;
  if (port->mask_conflict && values[bad] == -INFINITY) {
    NNTC_TRY_IN(nntc_refuse_infinite_mask(port->mask_conflict), "the input for layer '%s'", port->info.layer);
  }
  return NNTC_FAIL(NNTC_BAD_DATA, "the %s for layer '%s': sample %" PRId64 ": element %" PRId64 " is %g%s",
                   role_of(port), port->info.layer, first_sample + bad / size, bad % size, values[bad],
                   bounded ? ", which is out of range: it takes values from 0 to 1" : "");
}

static nntc_status fill_floats(const transfer *t, float *rows) {
  const nntc_port *port = t->port;
  const nntc_dtype *dtype = t->view->raw->dtype;
  const int64_t count = t->samples * t->sample_elements;
  nntc_view_read(t->view, 0, count, rows);
  const bool is_plain_integer = nntc_dtype_holds_integers(dtype) || (dtype->quantizer && !t->view->raw->scales);
  if (is_plain_integer && (port->is_mask || port->mask_conflict)) {
    const nntc_array mask = {"its values", .elements.dtype = dtype, .mask_conflict = port->mask_conflict};
    NNTC_TRY_IN(nntc_convert_mask(&mask, rows, count), "the input for layer '%s'", port->info.layer);
  }
  return nntc_check_samples(port, t->first_sample, t->samples, rows);
}

/* Labels are class indices here unless the port is a plain integer one. */
static bool takes_classes(const nntc_port *port) {
  return is_label(port) && (port->dtype == &nntc_dtype_fp32 || nntc_port_has_class_indices(port));
}

static nntc_status refuse_number(const transfer *t, int64_t element, double value) {
  const nntc_port *port = t->port;
  const int64_t sample = t->first_sample + element / t->sample_elements;
  if (takes_classes(port)) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "sample %" PRId64 ": label %.10g is out of range: layer '%s' has the classes 0 to %" PRId64,
                     sample, value, port->info.layer, nntc_port_classes(port) - 1);
  }
  if (port->indices) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "sample %" PRId64
                     ": the index %.10g is out of range: layer '%s' takes whole numbers below %" PRId64,
                     sample, value, port->info.layer, port->indices);
  }
  return NNTC_FAIL(NNTC_BAD_DATA, "the %s for layer '%s': sample %" PRId64 ": %s cannot hold %.10g", role_of(port),
                   port->info.layer, sample, port->dtype->name, value);
}

nntc_status nntc_check_indices(const nntc_port *port, const float *values, int64_t sample) {
  for (int64_t i = 0; i < port->info.elements; i++) {
    if (values[i] >= 0 && values[i] < (double)port->indices && values[i] == floorf(values[i])) continue;
    return refuse_number(&(transfer){port, NULL, NULL, sample, 1, port->info.elements}, i, values[i]);
  }
  return NNTC_OK;
}

/* Reads values as doubles, and reports whether they were stored as floats. */
static nntc_status read_doubles(const transfer *t, int64_t first, int64_t count, double *values, bool *are_floats) {
  *are_floats = t->view && !nntc_dtype_holds_integers(t->view->raw->dtype);
  if (t->doubles) {
    memcpy(values, t->doubles + first, (size_t)count * sizeof *values);
    return NNTC_OK;
  }
  if (!t->view) return nntc_elements_read_doubles(t->stored, first, count, values);
  if (*are_floats) {
    float reals[CHUNK];
    nntc_view_read(t->view, first, count, reals);
    for (int64_t i = 0; i < count; i++) values[i] = t->truncates && reals[i] > 0 ? floorf(reals[i]) : reals[i];
    return NNTC_OK;
  }
  int64_t integers[CHUNK];
  nntc_view_read_integers(t->view, first, count, integers);
  for (int64_t i = 0; i < count; i++) values[i] = (double)integers[i];
  return NNTC_OK;
}

/* Reads up to a chunk of whole numbers that the port takes. */
static nntc_status read_integers(const transfer *t, int64_t first, int64_t count, int64_t *integers) {
  const nntc_port *port = t->port;
  const int64_t limit = takes_classes(port) ? nntc_port_classes(port) : port->indices;
  const double low = limit ? 0 : (double)port->dtype->min_integer;
  const double high = limit ? (double)(limit - 1) : (double)port->dtype->max_integer;
  const bool may_ignore = port->label == NNTC_LABEL_CATEGORICAL;
  double values[CHUNK];
  bool are_floats;
  NNTC_TRY(read_doubles(t, first, count, values, &are_floats));
  for (int64_t i = 0; i < count; i++) {
    const double value = values[i];
    const bool is_in_range = (value >= low && value <= high) || (may_ignore && value == NNTC_IGNORE_INDEX);
    if (!is_in_range || (double)(int64_t)value != value) return refuse_number(t, first + i, value);
    if (are_floats && fabs(value) >= NNTC_FIRST_INEXACT_FLOAT) {
      return NNTC_FAIL(NNTC_BAD_DATA,
                       "the %s for layer '%s': sample %" PRId64
                       ": %.10g may have been rounded to a float; give integers",
                       role_of(port), port->info.layer, t->first_sample + (first + i) / t->sample_elements, value);
    }
    integers[i] = (int64_t)value;
  }
  return NNTC_OK;
}

/* Converts valid indices in loops that vectorize. Returns false for anything else, which the caller checks value by
 * value. */
static bool convert_plain_indices(const transfer *t, int32_t *indices) {
  const float *values = t->view ? nntc_view_floats(t->view) : NULL;
  if (!values || t->port->dtype != &nntc_dtype_int32) return false;
  const int64_t count = t->samples * t->sample_elements;
  const float limit = fminf((float)t->port->indices, NNTC_FIRST_INEXACT_FLOAT);
  int are_in_range = 1, are_whole = 1;
  for (int64_t i = 0; i < count; i++) are_in_range &= (values[i] >= 0) & (values[i] < limit);
  if (!are_in_range) return false;
  for (int64_t i = 0; i < count; i++) indices[i] = (int32_t)values[i];
  if (t->truncates) return true;
  for (int64_t i = 0; i < count; i++) are_whole &= (float)indices[i] == values[i];
  return are_whole;
}

static nntc_status fill_integers(const transfer *t, void *rows) {
  if (convert_plain_indices(t, rows)) return NNTC_OK;
  const nntc_dtype *dtype = t->port->dtype;
  int64_t integers[CHUNK];
  for (int64_t first = 0, total = t->samples * t->sample_elements; first < total; first += CHUNK) {
    const int64_t count = nntc_min(total - first, CHUNK);
    NNTC_TRY(read_integers(t, first, count, integers));
    dtype->write_integers((char *)rows + (size_t)first * dtype->block_bytes, integers, count);
  }
  return NNTC_OK;
}

/* An ignored label becomes a row of zeros. */
static nntc_status expand_to_one_hot(const transfer *t, float *rows) {
  const int64_t classes = nntc_port_classes(t->port), total = t->samples * t->sample_elements;
  int64_t indices[CHUNK];
  memset(rows, 0, (size_t)(total * classes) * sizeof *rows);
  for (int64_t first = 0; first < total; first += CHUNK) {
    const int64_t count = nntc_min(total - first, CHUNK);
    NNTC_TRY(read_integers(t, first, count, indices));
    for (int64_t i = 0; i < count; i++) {
      if (indices[i] != NNTC_IGNORE_INDEX) rows[(first + i) * classes + indices[i]] = 1;
    }
  }
  return NNTC_OK;
}

/* A row of zeros becomes an ignored label. */
static nntc_status find_hot_elements(const transfer *t, int32_t *indices) {
  const nntc_class_layout layout = nntc_port_rows(t->port);
  const int64_t classes = layout.classes, total = t->samples * t->sample_elements;
  float values[CHUNK];
  for (int64_t row = 0; row < total / classes; row++) indices[row] = NNTC_IGNORE_INDEX;
  for (int64_t first = 0; first < total; first += CHUNK) {
    const int64_t count = nntc_min(total - first, CHUNK);
    nntc_view_read(t->view, first, count, values);
    for (int64_t at = first; at < first + count; at++) {
      if (values[at - first] == 0) continue;
      const int64_t row = at / (classes * layout.stride) * layout.stride + at % layout.stride;
      if (values[at - first] != 1 || indices[row] != NNTC_IGNORE_INDEX) {
        return NNTC_FAIL(NNTC_BAD_DATA,
                         "the label for layer '%s': sample %" PRId64
                         " is not one-hot; to train on probabilities, end the layer in activation = softmax",
                         t->port->info.layer, t->first_sample + at / t->sample_elements);
      }
      indices[row] = (int32_t)(at / layout.stride % classes);
    }
  }
  return NNTC_OK;
}

static nntc_status fill(const transfer *t, void *rows) {
  const bool has_floats = t->port->dtype == &nntc_dtype_fp32;
  if (t->sample_elements == t->port->info.elements) return has_floats ? fill_floats(t, rows) : fill_integers(t, rows);
  return has_floats ? expand_to_one_hot(t, rows) : find_hot_elements(t, rows);
}

nntc_status nntc_fill_port(const nntc_port *port, const nntc_view *samples, int64_t first_sample, void *rows) {
  const int64_t count = samples->shape.dims[0];
  return fill(&(transfer){port, samples, NULL, first_sample, count, nntc_view_elements(samples) / count}, rows);
}

static nntc_status fill_from_memory(transfer t, const float *values, void *rows) {
  const nntc_tensor tensor = {NNTC_SHAPE(t.samples * t.sample_elements), &nntc_dtype_fp32, .data = (void *)values};
  const nntc_view view = nntc_whole_view(&tensor);
  t.view = &view;
  return fill(&t, rows);
}

nntc_status nntc_fill_port_from_floats(const nntc_port *port, const float *values, int64_t count, int64_t sample,
                                       void *row) {
  return fill_from_memory((transfer){port, NULL, NULL, sample, 1, count}, values, row);
}

nntc_status nntc_fill_port_from_array(const nntc_port *port, const float *array, nntc_range samples, void *rows) {
  if (!array) return NNTC_FAIL(NNTC_BAD_CALL, "the %s for layer '%s' is null", role_of(port), port->info.layer);
  const int64_t size = port->info.elements, count = nntc_length(samples);
  const float *values = array + samples.begin * size;
  if (port->dtype == &nntc_dtype_fp32) {
    memcpy(rows, values, (size_t)(count * size) * sizeof *values);
    return nntc_check_samples(port, samples.begin, count, rows);
  }
  const transfer t = {port, NULL, NULL, samples.begin, count, size, .truncates = port->indices && !is_label(port)};
  return fill_from_memory(t, values, rows);
}

nntc_status nntc_fill_port_from_file(const nntc_port *port, const nntc_elements *stored, int64_t sample, void *row) {
  return fill_integers(&(transfer){port, NULL, stored, sample, 1, port->info.elements}, row);
}

nntc_status nntc_fill_port_from_doubles(const nntc_port *port, const double *values, int64_t sample, void *row) {
  return fill_integers(&(transfer){port, NULL, NULL, sample, 1, port->info.elements, .doubles = values}, row);
}

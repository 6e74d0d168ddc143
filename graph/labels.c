#include "graph/labels.h"

#include "graph/op.h"

const float *nntc_gather_row(nntc_class_layout layout, const float *values, int64_t row, float *buffer) {
  if (layout.stride == 1) return values + row * layout.classes;
  const float *first = values + nntc_row_start(layout, row);
  for (int64_t i = 0; i < layout.classes; i++) buffer[i] = first[i * layout.stride];
  return buffer;
}

bool nntc_is_unlabeled(const float *row, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (row[i] != 0) return false;
  }
  return true;
}

static int64_t sample_elements(const nntc_tensor *labels) {
  return nntc_shape_product(&labels->shape, 1, labels->shape.rank);
}

bool nntc_has_class_label(const nntc_tensor *labels, int64_t sample) {
  const int64_t count = sample_elements(labels);
  if (labels->dtype != &nntc_dtype_int32) return !nntc_is_unlabeled(nntc_floats(labels) + sample * count, count);
  const int32_t *indices = (const int32_t *)labels->data + sample * count;
  for (int64_t i = 0; i < count; i++) {
    if (indices[i] != NNTC_IGNORE_INDEX) return true;
  }
  return false;
}

static double mean_weight(const float *probabilities, int64_t count, const float *weights, int64_t classes) {
  double weighted = 0, total = 0;
  for (const float *row = probabilities; row < probabilities + count; row += classes) {
    for (int64_t i = 0; i < classes; i++) {
      weighted += (double)row[i] * (weights ? weights[i] : 1);
      total += row[i];
    }
  }
  return total > 0 ? weighted / total : 0;
}

double nntc_total_label_weight(const nntc_tensor *labels, const float *weights, int64_t classes) {
  const int64_t count = nntc_tensor_elements(labels);
  double total = 0;
  if (labels->dtype != &nntc_dtype_int32) {
    for (int64_t at = 0, size = sample_elements(labels); at < count; at += size) {
      total += mean_weight(nntc_floats(labels) + at, size, weights, classes);
    }
    return total;
  }
  const int32_t *indices = labels->data;
  for (int64_t i = 0; i < count; i++) {
    if (indices[i] >= 0 && indices[i] < classes) total += weights ? weights[indices[i]] : 1;
  }
  return total;
}

/* Where the classes of an output lie, and how much its labels count in a loss. */
#ifndef NNTC_GRAPH_LABELS_H
#define NNTC_GRAPH_LABELS_H

#include "tensor/tensor.h"

/* A row holds one element for each class, `stride` elements apart, in a row-major tensor. */
typedef struct {
  int64_t classes, stride;
} nntc_class_layout;

static inline nntc_class_layout nntc_class_layout_of(const nntc_shape *shape, int axes_after_classes) {
  const int axis = shape->rank - 1 - axes_after_classes;
  if (axis < 0) return (nntc_class_layout){1, 1};
  return (nntc_class_layout){shape->dims[axis], nntc_shape_product(shape, axis + 1, shape->rank)};
}

/* Returns the index of a row's first element. */
static inline int64_t nntc_row_start(nntc_class_layout layout, int64_t row) {
  return row / layout.stride * layout.classes * layout.stride + row % layout.stride;
}

/* Returns a row as consecutive floats. It is copied into the buffer only if its stride is above 1. */
const float *nntc_gather_row(nntc_class_layout layout, const float *values, int64_t row, float *buffer);

/* The weights of a cross-entropy's classes. Each sigmoid has two: for the label 0, and for the label 1. Ops keep a
 * pointer to the values, so changing them needs no new program. */
typedef struct {
  float *values;
  size_t count;
  double *occurrences; /* Of each class in the training labels. It is null unless the weights are balanced. */
  bool is_counted;     /* The occurrences are those of the whole training set. */
} nntc_class_weights;

/* A row of probabilities that are all zero is padding. */
bool nntc_is_unlabeled(const float *row, int64_t count);

/* Whether one sample of class indices or probabilities has any label that is not padding. */
bool nntc_has_class_label(const nntc_tensor *labels, int64_t sample);

/* Returns what a cross-entropy divides its sum by. For class indices it is the sum of their weights. For probabilities,
 * which have the classes last, each labeled sample adds the mean weight of its labels. Null weights are all 1. */
double nntc_total_label_weight(const nntc_tensor *labels, const float *weights, int64_t classes);

#endif

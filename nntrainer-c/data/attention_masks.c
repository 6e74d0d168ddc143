#include "nntrainer-c/data/attention_masks.h"

#include <float.h>
#include <math.h>

#include "tensor/tensor.h"

int64_t nntc_find_invalid_value(const float *values, int64_t count, bool is_mask) {
  if (!is_mask) return nntc_find_not_finite(values, count);
  for (int64_t i = 0; i < count; i++) {
    if (!(values[i] <= FLT_MAX)) return i;
  }
  return -1;
}

nntc_status nntc_refuse_mask_conflict(const nntc_array *array) {
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "%s: it is added to the scores of a softmax, where True is minus infinity, but layer '%s' computes "
                   "with it, where True is 1; save it as floats, or give the mask an input of its own",
                   array->path, array->mask_conflict);
}

nntc_status nntc_refuse_infinite_mask(const char *layer) {
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "minus infinity would hide a score, but it also reaches layer '%s', which needs finite values; use "
                   "a large negative number, or keep the mask out of that layer",
                   layer);
}

/* True hides a key, as in nn.MultiheadAttention. An integer 1 hides in some libraries and keeps in others. */
nntc_status nntc_convert_mask(const nntc_array *array, float *values, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (values[i] != 1) continue;
    if (array->mask_conflict) return nntc_refuse_mask_conflict(array);
    if (array->elements.dtype != &nntc_dtype_bool) {
      return NNTC_FAIL(
          NNTC_BAD_DATA,
          "%s: a mask of integers is ambiguous; save it as bool, where True hides a key, or as floats to add",
          array->path);
    }
    values[i] = -INFINITY;
  }
  return NNTC_OK;
}

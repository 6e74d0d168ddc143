/* Transfers by value. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tensor/quant/stream.h"
#include "tensor/views/transfer.h"

static const nntc_dtype *dtype_of(const nntc_handle *tensor) { return tensor->view.raw->dtype; }
static bool lacks_scales(const nntc_tensor *raw) { return raw->dtype->quantizer && !raw->scales; }

static bool holds_integer(const nntc_dtype *dtype, int64_t value) {
  return value >= dtype->min_integer && value <= dtype->max_integer;
}

static nntc_status check_integer(const nntc_dtype *dtype, float value) {
  if (value == floorf(value) && value >= -0x1p63f && value < 0x1p63f && holds_integer(dtype, (int64_t)value)) {
    return NNTC_OK;
  }
  return NNTC_FAIL(NNTC_BAD_DATA, "%s cannot hold %.9g", dtype->name, value);
}

/* Fails unless an integer dtype can hold all of the values. */
static nntc_status check_integers(const nntc_dtype *dtype, const nntc_view *source) {
  int64_t integers[NNTC_CHUNK_INTEGERS];
  float reals[NNTC_CHUNK_INTEGERS];
  for (int64_t first = 0, total = nntc_view_elements(source); first < total; first += NNTC_CHUNK_INTEGERS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_INTEGERS);
    if (!nntc_dtype_holds_integers(source->raw->dtype)) {
      nntc_view_read(source, first, count, reals);
      for (int64_t i = 0; i < count; i++) NNTC_TRY_IN(check_integer(dtype, reals[i]), "element %" PRId64, first + i);
      continue;
    }
    nntc_view_read_integers(source, first, count, integers);
    for (int64_t i = 0; i < count; i++) {
      if (holds_integer(dtype, integers[i])) continue;
      return NNTC_FAIL(NNTC_BAD_DATA, "element %" PRId64 ": %s cannot hold %" PRId64, first + i, dtype->name,
                       integers[i]);
    }
  }
  return NNTC_OK;
}

nntc_status nntc_fill_view(const nntc_view *view, float value) {
  const nntc_dtype *dtype = view->raw->dtype;
  if (nntc_dtype_holds_integers(dtype)) NNTC_TRY(check_integer(dtype, value));
  if (!nntc_dtype_is_float(dtype) && nntc_check_encodable(dtype, 0, 1, &value) != NNTC_OK) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s cannot hold %g", dtype->name, value);
  }
  if (lacks_scales(view->raw) &&
      (value != floorf(value) || value < (float)dtype->min_code || value > (float)dtype->max_code)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the tensor has no scales yet, so it takes the codes %d to %d, not %g",
                     dtype->min_code, dtype->max_code, value);
  }
  nntc_view ordered = *view;
  nntc_sort_axes_by_stride(&ordered, 1);
  float values[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_view_elements(view); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    for (int64_t i = 0; i < count; i++) values[i] = value;
    nntc_view_write(&ordered, first, count, values);
  }
  return NNTC_OK;
}

static nntc_status check_whole(const nntc_handle *tensor) {
  if (nntc_view_is_whole(&tensor->view)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "scales belong to a whole tensor, not a part");
}

static nntc_status stage_given(const nntc_handle *tensor, nntc_given_scales given, nntc_tensor *staged) {
  const nntc_storage *storage = tensor->storage;
  const size_t count = (size_t)nntc_scale_count(&storage->base.tensor);
  if (!count) return NNTC_FAIL(NNTC_BAD_CALL, "%s takes no scales", storage->format.text);
  NNTC_TRY(check_whole(tensor));
  if (given.scales && given.count != count) {
    return NNTC_FAIL(NNTC_BAD_CALL, "%s of shape %s takes %zu scales, not %zu", storage->format.text,
                     nntc_shape_format(&storage->base.tensor.shape).text, count, given.count);
  }
  if (nntc_check_qparams(&storage->base.tensor, given.scales, given.zero_points) != NNTC_OK || !given.scales) {
    return NNTC_BAD_CALL;
  }
  NNTC_TRY(nntc_stage_qparams(storage, given.zero_points, staged));
  memcpy(staged->scales, given.scales, count * sizeof *given.scales);
  if (given.zero_points) memcpy(staged->zero_points, given.zero_points, count * sizeof *given.zero_points);
  return NNTC_OK;
}

nntc_status nntc_set_scales(nntc_handle *tensor, nntc_given_scales given) {
  nntc_tensor staged;
  NNTC_TRY(stage_given(tensor, given, &staged));
  nntc_commit_qparams(tensor->storage, &staged);
  return NNTC_OK;
}

static nntc_status read_view(void *view, int64_t first, int64_t count, float *values) {
  nntc_view_read(view, first, count, values);
  return NNTC_OK;
}

static nntc_status check_all(const nntc_dtype *dtype, const nntc_view *source) {
  float values[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_view_elements(source); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    nntc_view_read(source, first, count, values);
    NNTC_TRY(nntc_check_encodable(dtype, first, count, values));
  }
  return NNTC_OK;
}

/* The source is walked in the order of the target's memory. */
static nntc_status encode_whole(nntc_handle *target, nntc_view *source, const nntc_given_scales *given) {
  nntc_storage *storage = target->storage;
  nntc_tensor staged;
  NNTC_TRY(given ? stage_given(target, *given, &staged) : nntc_stage_qparams(storage, false, &staged));
  nntc_workspace workspace = {.context = storage->context};
  const nntc_source values = {read_view, source, nntc_view_floats(source)};
  nntc_status status = NNTC_OK;
  if (!given) status = staged.scales ? nntc_fit_qparams(&staged, values, &workspace) : check_all(staged.dtype, source);
  nntc_workspace_release(&workspace);
  if (status != NNTC_OK) goto fail;
  status = nntc_encode_stream(&staged, values, NULL, NULL);
  if (status != NNTC_OK) goto fail;
  nntc_commit_qparams(storage, &staged);
  return NNTC_OK;
fail:
  nntc_release(storage->context, staged.scales);
  return status;
}

static nntc_status transfer_detached(nntc_handle *target, nntc_view source, const nntc_given_scales *given) {
  nntc_view views[] = {target->view, source};
  nntc_sort_axes_by_stride(views, 2);
  if (nntc_dtype_holds_integers(dtype_of(target))) {
    NNTC_TRY(check_integers(dtype_of(target), &source));
  } else if (!nntc_dtype_is_float(dtype_of(target))) {
    if (given || nntc_view_is_whole(&target->view)) return encode_whole(target, &views[1], given);
    if (lacks_scales(target->view.raw)) {
      return NNTC_FAIL(NNTC_BAD_CALL, "the target is part of a tensor that has no scales");
    }
    NNTC_TRY(check_all(dtype_of(target), &source));
  }
  nntc_view_assign(&views[0], &views[1]);
  return NNTC_OK;
}

static nntc_status transfer(nntc_handle *target, const nntc_handle *source, const nntc_given_scales *given) {
  NNTC_TRY(nntc_check_same_shape(&target->view, &source->view));
  if (lacks_scales(source->view.raw)) return NNTC_FAIL(NNTC_BAD_CALL, "the source has no scales");
  nntc_view from = source->view;
  nntc_handle *copy;
  NNTC_TRY(nntc_detach(target, &from, &copy));
  const nntc_status status = transfer_detached(target, from, given);
  nntc_handle_destroy(copy);
  return status;
}

nntc_status nntc_convert(nntc_handle *target, const nntc_handle *source) { return transfer(target, source, NULL); }

static nntc_status check_direction(const nntc_handle *target, const nntc_handle *source, bool to_float) {
  const char *const kinds[] = {"quantized", "float"};
  if (nntc_dtype_holds_integers(dtype_of(source)) || nntc_dtype_is_float(dtype_of(source)) == to_float) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the source must be %s, but is %s", kinds[!to_float], dtype_of(source)->name);
  }
  if (nntc_dtype_holds_integers(dtype_of(target)) || nntc_dtype_is_float(dtype_of(target)) != to_float) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the target must be %s, but is %s", kinds[to_float], dtype_of(target)->name);
  }
  if (target->view.raw->layout == source->view.raw->layout) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "the layouts differ; nntc_tensor_convert changes the layout");
}

nntc_status nntc_quantize(nntc_handle *target, const nntc_handle *source, const nntc_given_scales *given) {
  NNTC_TRY(check_direction(target, source, false));
  NNTC_TRY(check_whole(target));
  return transfer(target, source, given);
}

nntc_status nntc_dequantize(nntc_handle *target, const nntc_handle *source) {
  NNTC_TRY(check_direction(target, source, true));
  return transfer(target, source, NULL);
}

#include "api/handles.h"
#include "tensor/views/inspect.h"
#include "tensor/views/transfer.h"

nntc_status nntc_tensor_create(const nntc_context *context, const char *dtype, const nntc_shape *shape,
                               nntc_layout layout, nntc_tensor **tensor) {
  NNTC_REQUIRE_PLACE_FOR(tensor);
  NNTC_REQUIRE(dtype && shape, "the dtype or the shape is null");
  nntc_raw_tensor raw;
  context = nntc_context_or_default(context);
  NNTC_TRY(nntc_describe_raw(context, dtype, shape, layout, &raw));
  return nntc_handle_create(context, &raw, tensor);
}

nntc_status nntc_tensor_wrap(const nntc_context *context, const char *dtype, const nntc_shape *shape,
                             nntc_layout layout, void *data, size_t bytes, nntc_tensor **tensor) {
  NNTC_REQUIRE_PLACE_FOR(tensor);
  NNTC_REQUIRE(dtype && shape && data, "the dtype, the shape or the data is null");
  nntc_raw_tensor raw;
  context = nntc_context_or_default(context);
  NNTC_TRY(nntc_describe_raw(context, dtype, shape, layout, &raw));
  return nntc_handle_wrap(context, raw, data, bytes, tensor);
}

void nntc_tensor_destroy(nntc_tensor *tensor) { nntc_handle_destroy(tensor); }

const nntc_tensor_info *nntc_tensor_describe(nntc_tensor *tensor) {
  return tensor ? nntc_handle_describe(tensor) : NULL;
}

nntc_status nntc_tensor_view(const nntc_tensor *source, int64_t first, const nntc_shape *shape, nntc_tensor **view) {
  NNTC_REQUIRE_PLACE_FOR(view);
  NNTC_REQUIRE(source && shape, "the source or the shape is null");
  nntc_view part = source->view;
  NNTC_TRY(nntc_view_take_run(&part, first, shape));
  return nntc_handle_share(source, &part, view);
}

nntc_status nntc_tensor_reshape(const nntc_tensor *source, const nntc_shape *shape, nntc_tensor **view) {
  NNTC_REQUIRE_PLACE_FOR(view);
  NNTC_REQUIRE(source && shape, "the source or the shape is null");
  nntc_view reshaped = source->view;
  NNTC_TRY(nntc_view_reshape(&reshaped, shape));
  return nntc_handle_share(source, &reshaped, view);
}

nntc_status nntc_tensor_slice(const nntc_tensor *source, int32_t axis, int64_t begin, int64_t end, nntc_tensor **view) {
  NNTC_REQUIRE_PLACE_FOR(view);
  NNTC_REQUIRE_GIVEN(source);
  nntc_view part = source->view;
  NNTC_TRY(nntc_view_slice(&part, axis, begin, end));
  return nntc_handle_share(source, &part, view);
}

nntc_status nntc_tensor_transpose(const nntc_tensor *source, const int32_t *axes, nntc_tensor **view) {
  NNTC_REQUIRE_PLACE_FOR(view);
  NNTC_REQUIRE(source && axes, "the source or the axes are null");
  nntc_view transposed = source->view;
  NNTC_TRY(nntc_view_transpose(&transposed, axes));
  return nntc_handle_share(source, &transposed, view);
}

nntc_status nntc_tensor_get(const nntc_tensor *tensor, const int64_t *index, float *value) {
  NNTC_REQUIRE_MEMORY(tensor);
  NNTC_REQUIRE((index || !tensor->view.shape.rank) && value, "the index or the value is null");
  nntc_view element = tensor->view;
  NNTC_TRY(nntc_view_take_element(&element, index));
  nntc_view_read(&element, 0, 1, value);
  return NNTC_OK;
}

nntc_status nntc_tensor_set(nntc_tensor *tensor, const int64_t *index, float value) {
  NNTC_REQUIRE_MEMORY(tensor);
  NNTC_REQUIRE(index || !tensor->view.shape.rank, "the index is null");
  nntc_view element = tensor->view;
  NNTC_TRY(nntc_view_take_element(&element, index));
  return nntc_fill_view(&element, value);
}

nntc_status nntc_tensor_fill(nntc_tensor *tensor, float value) {
  NNTC_REQUIRE_MEMORY(tensor);
  return nntc_fill_view(&tensor->view, value);
}

nntc_status nntc_tensor_copy(nntc_tensor *target, const nntc_tensor *source) {
  NNTC_REQUIRE_MEMORY(target);
  NNTC_REQUIRE_MEMORY(source);
  return nntc_copy(target, source);
}

nntc_status nntc_tensor_convert(nntc_tensor *target, const nntc_tensor *source) {
  NNTC_REQUIRE_MEMORY(target);
  NNTC_REQUIRE_MEMORY(source);
  return nntc_convert(target, source);
}

nntc_status nntc_tensor_compare(const nntc_tensor *a, const nntc_tensor *b, double *difference) {
  NNTC_REQUIRE_MEMORY(a);
  NNTC_REQUIRE_MEMORY(b);
  NNTC_REQUIRE_GIVEN(difference);
  return nntc_compare_views(&a->view, &b->view, difference);
}

nntc_status nntc_tensor_set_scales(nntc_tensor *tensor, const float *scales, const int32_t *zero_points, size_t count) {
  NNTC_REQUIRE_GIVEN(tensor);
  return nntc_set_scales(tensor, (nntc_given_scales){scales, zero_points, count});
}

nntc_status nntc_tensor_quantize(nntc_tensor *target, const nntc_tensor *source) {
  NNTC_REQUIRE_MEMORY(target);
  NNTC_REQUIRE_MEMORY(source);
  return nntc_quantize(target, source, NULL);
}

nntc_status nntc_tensor_quantize_with(nntc_tensor *target, const nntc_tensor *source, const float *scales,
                                      const int32_t *zero_points, size_t count) {
  NNTC_REQUIRE_MEMORY(target);
  NNTC_REQUIRE_MEMORY(source);
  return nntc_quantize(target, source, &(nntc_given_scales){scales, zero_points, count});
}

nntc_status nntc_tensor_dequantize(nntc_tensor *target, const nntc_tensor *source) {
  NNTC_REQUIRE_MEMORY(target);
  NNTC_REQUIRE_MEMORY(source);
  return nntc_dequantize(target, source);
}

nntc_status nntc_tensor_print(const nntc_tensor *tensor, char *text, size_t capacity, size_t *length) {
  NNTC_REQUIRE_MEMORY(tensor);
  NNTC_REQUIRE(text || !capacity, "the text is null");
  const size_t whole = nntc_print_view(&tensor->view, text, capacity);
  if (length) *length = whole;
  return NNTC_OK;
}

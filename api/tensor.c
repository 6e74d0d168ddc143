#include "api/handles.h"
#include "tensor/views/inspect.h"
#include "tensor/views/transfer.h"

nntc_status nntc_tensor_create(const nntc_context *context, const char *dtype, const nntc_shape *shape,
                               nntc_layout layout, nntc_tensor **tensor) {
  NNTC_REQUIRE_PLACE_FOR(tensor);
  NNTC_REQUIRE(dtype && shape, "the dtype or the shape is null");
  nntc_tensor raw;
  context = nntc_context_or_default(context);
  NNTC_TRY(nntc_describe_raw(context, dtype, shape, layout, &raw));
  nntc_handle *handle = NULL;
  NNTC_TRY(nntc_handle_create(context, &raw, &handle));
  *tensor = nntc_handle_tensor(handle);
  return NNTC_OK;
}

nntc_status nntc_tensor_wrap(const nntc_context *context, const char *dtype, const nntc_shape *shape,
                             nntc_layout layout, void *data, size_t bytes, nntc_tensor **tensor) {
  NNTC_REQUIRE_PLACE_FOR(tensor);
  NNTC_REQUIRE(dtype && shape && data, "the dtype, the shape or the data is null");
  nntc_tensor raw;
  context = nntc_context_or_default(context);
  NNTC_TRY(nntc_describe_raw(context, dtype, shape, layout, &raw));
  nntc_handle *handle = NULL;
  NNTC_TRY(nntc_handle_wrap(context, raw, data, bytes, &handle));
  *tensor = nntc_handle_tensor(handle);
  return NNTC_OK;
}

void nntc_tensor_destroy(nntc_tensor *tensor) { nntc_handle_destroy(nntc_handle_of(tensor)); }

const nntc_tensor_info *nntc_tensor_describe(nntc_tensor *tensor) {
  return tensor ? nntc_handle_describe(nntc_handle_of(tensor)) : NULL;
}

static nntc_status share(const nntc_tensor *source, const nntc_view *part, nntc_tensor **view) {
  nntc_handle *handle = NULL;
  NNTC_TRY(nntc_handle_share(nntc_handle_of(source), part, &handle));
  *view = nntc_handle_tensor(handle);
  return NNTC_OK;
}

nntc_status nntc_tensor_view(const nntc_tensor *source, int64_t first, const nntc_shape *shape, nntc_tensor **view) {
  NNTC_REQUIRE_PLACE_FOR(view);
  NNTC_REQUIRE(source && shape, "the source or the shape is null");
  nntc_view part = *nntc_view_of(source);
  NNTC_TRY(nntc_view_take_run(&part, first, shape));
  return share(source, &part, view);
}

nntc_status nntc_tensor_reshape(const nntc_tensor *source, const nntc_shape *shape, nntc_tensor **view) {
  NNTC_REQUIRE_PLACE_FOR(view);
  NNTC_REQUIRE(source && shape, "the source or the shape is null");
  nntc_view reshaped = *nntc_view_of(source);
  NNTC_TRY(nntc_view_reshape(&reshaped, shape));
  return share(source, &reshaped, view);
}

nntc_status nntc_tensor_slice(const nntc_tensor *source, int32_t axis, int64_t begin, int64_t end, nntc_tensor **view) {
  NNTC_REQUIRE_PLACE_FOR(view);
  NNTC_REQUIRE_GIVEN(source);
  nntc_view part = *nntc_view_of(source);
  NNTC_TRY(nntc_view_slice(&part, axis, begin, end));
  return share(source, &part, view);
}

nntc_status nntc_tensor_transpose(const nntc_tensor *source, const int32_t *axes, nntc_tensor **view) {
  NNTC_REQUIRE_PLACE_FOR(view);
  NNTC_REQUIRE(source && axes, "the source or the axes are null");
  nntc_view transposed = *nntc_view_of(source);
  NNTC_TRY(nntc_view_transpose(&transposed, axes));
  return share(source, &transposed, view);
}

nntc_status nntc_tensor_get(const nntc_tensor *tensor, const int64_t *index, float *value) {
  NNTC_REQUIRE_MEMORY(tensor);
  NNTC_REQUIRE((index || !nntc_view_of(tensor)->shape.rank) && value, "the index or the value is null");
  nntc_view element = *nntc_view_of(tensor);
  NNTC_TRY(nntc_view_take_element(&element, index));
  nntc_view_read(&element, 0, 1, value);
  return NNTC_OK;
}

nntc_status nntc_tensor_set(nntc_tensor *tensor, const int64_t *index, float value) {
  NNTC_REQUIRE_MEMORY(tensor);
  NNTC_REQUIRE(index || !nntc_view_of(tensor)->shape.rank, "the index is null");
  nntc_view element = *nntc_view_of(tensor);
  NNTC_TRY(nntc_view_take_element(&element, index));
  return nntc_fill_view(&element, value);
}

nntc_status nntc_tensor_fill(nntc_tensor *tensor, float value) {
  NNTC_REQUIRE_MEMORY(tensor);
  return nntc_fill_view(nntc_view_of(tensor), value);
}

nntc_status nntc_tensor_copy(nntc_tensor *target, const nntc_tensor *source) {
  NNTC_REQUIRE_MEMORY(target);
  NNTC_REQUIRE_MEMORY(source);
  return nntc_copy(nntc_handle_of(target), nntc_handle_of(source));
}

nntc_status nntc_tensor_convert(nntc_tensor *target, const nntc_tensor *source) {
  NNTC_REQUIRE_MEMORY(target);
  NNTC_REQUIRE_MEMORY(source);
  return nntc_convert(nntc_handle_of(target), nntc_handle_of(source));
}

nntc_status nntc_tensor_compare(const nntc_tensor *a, const nntc_tensor *b, double *difference) {
  NNTC_REQUIRE_MEMORY(a);
  NNTC_REQUIRE_MEMORY(b);
  NNTC_REQUIRE_GIVEN(difference);
  return nntc_compare_views(nntc_view_of(a), nntc_view_of(b), difference);
}

nntc_status nntc_tensor_set_scales(nntc_tensor *tensor, const float *scales, const int32_t *zero_points, size_t count) {
  NNTC_REQUIRE_GIVEN(tensor);
  return nntc_set_scales(nntc_handle_of(tensor), (nntc_given_scales){scales, zero_points, count});
}

nntc_status nntc_tensor_quantize(nntc_tensor *target, const nntc_tensor *source) {
  NNTC_REQUIRE_MEMORY(target);
  NNTC_REQUIRE_MEMORY(source);
  return nntc_quantize(nntc_handle_of(target), nntc_handle_of(source), NULL);
}

nntc_status nntc_tensor_quantize_with(nntc_tensor *target, const nntc_tensor *source, const float *scales,
                                      const int32_t *zero_points, size_t count) {
  NNTC_REQUIRE_MEMORY(target);
  NNTC_REQUIRE_MEMORY(source);
  return nntc_quantize(nntc_handle_of(target), nntc_handle_of(source),
                       &(nntc_given_scales){scales, zero_points, count});
}

nntc_status nntc_tensor_dequantize(nntc_tensor *target, const nntc_tensor *source) {
  NNTC_REQUIRE_MEMORY(target);
  NNTC_REQUIRE_MEMORY(source);
  return nntc_dequantize(nntc_handle_of(target), nntc_handle_of(source));
}

nntc_status nntc_tensor_print(const nntc_tensor *tensor, char *text, size_t capacity, size_t *length) {
  NNTC_REQUIRE_MEMORY(tensor);
  NNTC_REQUIRE(text || !capacity, "the text is null");
  const size_t whole = nntc_print_view(nntc_view_of(tensor), text, capacity);
  if (length) *length = whole;
  return NNTC_OK;
}

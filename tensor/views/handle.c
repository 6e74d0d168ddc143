#include "tensor/views/handle.h"

#include <string.h>

nntc_status nntc_describe_raw(const nntc_context *context, const char *dtype, const nntc_shape *shape,
                              nntc_layout layout, nntc_tensor *raw) {
  NNTC_TRY(nntc_check_shape(shape));
  if (layout != NNTC_ROW_MAJOR && layout != NNTC_CHANNELS_LAST) {
    return NNTC_FAIL(NNTC_BAD_CALL, "there is no such layout");
  }
  nntc_format format = {.dtype = nntc_find_integer_dtype(dtype)};
  if (!format.dtype && nntc_parse_format(context, dtype, &format) != NNTC_OK) {
    nntc_error_append("a tensor can also be int32, int64 or bool");
    return NNTC_BAD_CALL;
  }
  return nntc_tensor_in_format(&format, *shape, layout, raw) == NNTC_OK ? NNTC_OK : NNTC_BAD_CALL;
}

nntc_status nntc_handle_adopt(const nntc_context *context, const nntc_tensor *raw, nntc_handle **tensor) {
  *tensor = NULL;
  nntc_storage *storage = nntc_allocate(context, sizeof *storage);
  if (!storage) return NNTC_NO_MEMORY;
  *storage = (nntc_storage){{*raw, .storage = storage}, context, .format = nntc_format_of(raw)};
  storage->base.view = nntc_whole_view(&storage->base.tensor);
  *tensor = nntc_handle_retain(storage);
  return NNTC_OK;
}

nntc_status nntc_handle_create(const nntc_context *context, const nntc_tensor *raw, nntc_handle **tensor) {
  *tensor = NULL;
  const nntc_tensor owned = {raw->shape, raw->dtype, raw->layout, nntc_allocate(context, nntc_tensor_bytes(raw)),
                             raw->scheme};
  const nntc_status status = owned.data ? nntc_handle_adopt(context, &owned, tensor) : NNTC_NO_MEMORY;
  if (status == NNTC_OK) {
    (*tensor)->storage->owned_data = memset(owned.data, 0, nntc_tensor_bytes(raw));
  } else {
    nntc_release(context, owned.data);
  }
  return status;
}

nntc_status nntc_handle_wrap(const nntc_context *context, nntc_tensor raw, void *data, size_t bytes,
                             nntc_handle **tensor) {
  if (bytes < nntc_tensor_bytes(&raw)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "%s of shape %s takes %zu bytes, not %zu", raw.dtype->name,
                     nntc_shape_format(&raw.shape).text, nntc_tensor_bytes(&raw), bytes);
  }
  if ((uintptr_t)data % raw.dtype->alignment) {
    return NNTC_FAIL(NNTC_BAD_CALL, "%s data must be aligned to %zu bytes", raw.dtype->name, raw.dtype->alignment);
  }
  raw.data = data;
  return nntc_handle_adopt(context, &raw, tensor);
}

nntc_status nntc_handle_share(const nntc_handle *source, const nntc_view *view, nntc_handle **tensor) {
  nntc_storage *storage = source->storage;
  *tensor = nntc_allocate(storage->context, sizeof **tensor);
  if (!*tensor) return NNTC_NO_MEMORY;
  **tensor = (nntc_handle){{view->shape, view->raw->dtype}, *view, storage};
  (void)nntc_handle_retain(storage);
  return NNTC_OK;
}

nntc_handle *nntc_handle_retain(nntc_storage *storage) {
  __atomic_add_fetch(&storage->users, 1, __ATOMIC_RELAXED);
  return &storage->base;
}

void nntc_handle_destroy(nntc_handle *tensor) {
  if (!tensor) return;
  nntc_storage *storage = tensor->storage;
  const nntc_context *context = storage->context;
  if (tensor != &storage->base) nntc_release(context, tensor);
  if (__atomic_sub_fetch(&storage->users, 1, __ATOMIC_ACQ_REL)) return;
  nntc_handle_destroy(storage->pool_block);
  nntc_release(context, storage->owned_data);
  nntc_release(context, storage->parameters);
  nntc_release(context, storage);
}

const nntc_tensor_info *nntc_handle_describe(nntc_handle *tensor) {
  const nntc_tensor *raw = &tensor->storage->base.tensor;
  const int64_t elements = nntc_tensor_elements(raw);
  tensor->info = (nntc_tensor_info){.dtype = tensor->storage->format.text,
                                    .shape = tensor->view.shape,
                                    .offset = tensor->view.offset,
                                    .layout = raw->layout,
                                    .data = raw->data,
                                    .bytes = nntc_tensor_bytes(raw),
                                    .padding = nntc_round_up(elements, raw->dtype->block_elements) - elements,
                                    .scale_count = (size_t)nntc_scale_count(raw),
                                    .scales = raw->scales,
                                    .zero_points = raw->zero_points};
  memcpy(tensor->info.strides, tensor->view.strides, sizeof tensor->info.strides);
  return &tensor->info;
}

nntc_status nntc_stage_qparams(const nntc_storage *storage, bool with_zero_points, nntc_tensor *staged) {
  *staged = storage->base.tensor;
  const size_t count = (size_t)nntc_scale_count(staged);
  if (!count) return NNTC_OK;
  with_zero_points |= nntc_dtype_needs_zero_points(staged->dtype);
  staged->scales = nntc_allocate(storage->context, count * (sizeof(float) + (with_zero_points ? sizeof(int32_t) : 0)));
  if (!staged->scales) return NNTC_NO_MEMORY;
  staged->zero_points = with_zero_points ? (int32_t *)(staged->scales + count) : NULL;
  return NNTC_OK;
}

void nntc_commit_qparams(nntc_storage *storage, const nntc_tensor *staged) {
  nntc_release(storage->context, storage->parameters);
  storage->parameters = storage->base.tensor.scales = staged->scales;
  storage->base.tensor.zero_points = staged->zero_points;
}

nntc_status nntc_snapshot(const nntc_context *context, const nntc_view *view, nntc_handle **copy) {
  const nntc_dtype *dtype = nntc_dtype_holds_integers(view->raw->dtype) ? view->raw->dtype : &nntc_dtype_fp32;
  NNTC_TRY(nntc_handle_create(context, &(nntc_tensor){.shape = view->shape, .dtype = dtype}, copy));
  nntc_view_assign(&(*copy)->view, view);
  return NNTC_OK;
}

nntc_status nntc_detach(const nntc_handle *target, nntc_view *source, nntc_handle **copy) {
  *copy = NULL;
  if (!nntc_views_overlap(&target->view, source)) return NNTC_OK;
  NNTC_TRY(nntc_snapshot(target->storage->context, source, copy));
  *source = (*copy)->view;
  return NNTC_OK;
}

#include "tensor/views/handle.h"

#include <string.h>

nntc_status nntc_describe_raw(const nntc_context *context, const char *dtype, const nntc_shape *shape,
                              nntc_layout layout, nntc_raw_tensor *raw) {
  nntc_format format;
  NNTC_TRY(nntc_check_shape(shape));
  if (layout != NNTC_ROW_MAJOR && layout != NNTC_CHANNELS_LAST) {
    return NNTC_FAIL(NNTC_BAD_CALL, "there is no such layout");
  }
  const bool valid = nntc_parse_format(context, dtype, &format) == NNTC_OK &&
                     nntc_tensor_in_format(&format, *shape, layout, raw) == NNTC_OK;
  return valid ? NNTC_OK : NNTC_BAD_CALL;
}

static nntc_status add_user(nntc_storage *storage, const nntc_view *view, nntc_tensor **tensor) {
  *tensor = nntc_allocate(storage->context, sizeof **tensor);
  if (!*tensor) return NNTC_NO_MEMORY;
  **tensor = (nntc_tensor){.storage = storage, .view = *view};
  __atomic_add_fetch(&storage->users, 1, __ATOMIC_RELAXED);
  return NNTC_OK;
}

nntc_status nntc_handle_adopt(const nntc_context *context, const nntc_raw_tensor *raw, nntc_tensor **tensor) {
  *tensor = NULL;
  nntc_storage *storage = nntc_allocate(context, sizeof *storage);
  if (!storage) return NNTC_NO_MEMORY;
  *storage = (nntc_storage){.context = context, .raw = *raw, .format = nntc_format_of(raw)};
  const nntc_view whole = nntc_whole_view(&storage->raw);
  const nntc_status status = add_user(storage, &whole, tensor);
  if (status != NNTC_OK) nntc_release(context, storage);
  return status;
}

nntc_status nntc_handle_create(const nntc_context *context, const nntc_raw_tensor *raw, nntc_tensor **tensor) {
  *tensor = NULL;
  const nntc_raw_tensor owned = {raw->shape, raw->dtype, raw->layout, nntc_allocate(context, nntc_tensor_bytes(raw)),
                                 raw->scheme};
  const nntc_status status = owned.data ? nntc_handle_adopt(context, &owned, tensor) : NNTC_NO_MEMORY;
  if (status == NNTC_OK) {
    (*tensor)->storage->owned_data = memset(owned.data, 0, nntc_tensor_bytes(raw));
  } else {
    nntc_release(context, owned.data);
  }
  return status;
}

nntc_status nntc_handle_wrap(const nntc_context *context, nntc_raw_tensor raw, void *data, size_t bytes,
                             nntc_tensor **tensor) {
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

nntc_status nntc_handle_share(const nntc_tensor *source, const nntc_view *view, nntc_tensor **tensor) {
  return add_user(source->storage, view, tensor);
}

void nntc_handle_destroy(nntc_tensor *tensor) {
  if (!tensor) return;
  nntc_storage *storage = tensor->storage;
  const nntc_context *context = storage->context;
  nntc_release(context, tensor);
  if (__atomic_sub_fetch(&storage->users, 1, __ATOMIC_ACQ_REL)) return;
  nntc_handle_destroy(storage->pool_block);
  nntc_release(context, storage->owned_data);
  nntc_release(context, storage->parameters);
  nntc_release(context, storage);
}

const nntc_tensor_info *nntc_handle_describe(nntc_tensor *tensor) {
  const nntc_raw_tensor *raw = &tensor->storage->raw;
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

nntc_status nntc_draft_qparams(const nntc_storage *storage, bool with_zero_points, nntc_raw_tensor *draft) {
  *draft = storage->raw;
  const size_t count = (size_t)nntc_scale_count(draft);
  if (!count) return NNTC_OK;
  with_zero_points |= nntc_dtype_needs_zero_points(draft->dtype);
  draft->scales = nntc_allocate(storage->context, count * (sizeof(float) + (with_zero_points ? sizeof(int32_t) : 0)));
  if (!draft->scales) return NNTC_NO_MEMORY;
  draft->zero_points = with_zero_points ? (int32_t *)(draft->scales + count) : NULL;
  return NNTC_OK;
}

void nntc_commit_qparams(nntc_storage *storage, const nntc_raw_tensor *draft) {
  nntc_release(storage->context, storage->parameters);
  storage->parameters = storage->raw.scales = draft->scales;
  storage->raw.zero_points = draft->zero_points;
}

nntc_status nntc_snapshot(const nntc_context *context, const nntc_view *view, nntc_tensor **copy) {
  NNTC_TRY(nntc_handle_create(context, &(nntc_raw_tensor){.shape = view->shape, .dtype = &nntc_dtype_fp32}, copy));
  nntc_view_read(view, 0, nntc_view_elements(view), (*copy)->view.raw->data);
  return NNTC_OK;
}

nntc_status nntc_detach(const nntc_tensor *target, nntc_view *source, nntc_tensor **copy) {
  *copy = NULL;
  if (!nntc_views_overlap(&target->view, source)) return NNTC_OK;
  NNTC_TRY(nntc_snapshot(target->storage->context, source, copy));
  *source = (*copy)->view;
  return NNTC_OK;
}

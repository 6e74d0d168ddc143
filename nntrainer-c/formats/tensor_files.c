#include "nntrainer-c/formats/tensor_files.h"

#include "nntrainer-c/formats/safetensors.h"
#include "nntrainer-c/formats/tensor_writer.h"
#include "tensor/views/transfer.h"

/* Whether the tensor is its memory as it lies. Floats and integers are saved row-major, for the sake of other readers.
 */
static bool can_save_as_is(const nntc_handle *tensor) {
  const nntc_view *view = &tensor->view, whole = nntc_whole_view(view->raw);
  bool same = nntc_shape_equal(&view->shape, &whole.shape);
  for (int axis = 0; same && axis < whole.shape.rank; axis++) same = view->strides[axis] == whole.strides[axis];
  const bool is_plain = nntc_dtype_is_float(view->raw->dtype) || nntc_dtype_holds_integers(view->raw->dtype);
  return same && (view->raw->layout == NNTC_ROW_MAJOR || !is_plain);
}

/* Slicing and transposing may have moved the axis of the scales, so the coarsest grouping that is exact is sought. */
static nntc_status copy_exactly(const nntc_handle *tensor, nntc_handle **copy) {
  const nntc_tensor *raw = tensor->view.raw;
  const int32_t axes = raw->scales ? tensor->view.shape.rank : 0;
  nntc_status status = NNTC_BAD_CALL;
  for (int grouped = 0; grouped <= (raw->scheme.group_size > 0); grouped++) {
    for (int32_t axis = NNTC_WHOLE_TENSOR; axis < axes && status == NNTC_BAD_CALL; axis++) {
      nntc_tensor format = {.shape = tensor->view.shape, .dtype = raw->dtype};
      if (raw->dtype->quantizer) format.scheme = (nntc_scheme){axis, grouped ? raw->scheme.group_size : 0};
      nntc_handle_destroy(*copy);
      NNTC_TRY(nntc_handle_create(tensor->storage->context, &format, copy));
      status = nntc_copy(*copy, tensor);
    }
  }
  return status;
}

/* The caller destroys the copies, of which there is a place for each tensor. */
static nntc_status write_tensors(nntc_region *region, const char *path, const char *const *names,
                                 const nntc_tensor *const *tensors, size_t count, nntc_handle **copies) {
  nntc_file_entry *entries = NNTC_NEW(region, nntc_file_entry, count);
  if (!entries) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    const nntc_handle *tensor = nntc_handle_of(tensors[i]);
    if (!can_save_as_is(tensor)) {
      NNTC_TRY_IN(copy_exactly(tensor, &copies[i]), "saving %s: tensor '%s'", path, names[i]);
    }
    entries[i] = (nntc_file_entry){names[i], *(copies[i] ? copies[i] : tensor)->view.raw};
  }
  nntc_output output = {region->context, path, NNTC_OUTPUT_SAFETENSORS};
  return nntc_write_tensors(&output, entries, count, NULL);
}

nntc_status nntc_save_tensors(const char *path, const char *const *names, const nntc_tensor *const *tensors,
                              size_t count) {
  nntc_region region = {.context = nntc_handle_of(tensors[0])->storage->context};
  nntc_handle **copies = NNTC_NEW(&region, nntc_handle *, count);
  const nntc_status status = copies ? write_tensors(&region, path, names, tensors, count, copies) : NNTC_NO_MEMORY;
  for (size_t i = 0; copies && i < count; i++) nntc_handle_destroy(copies[i]);
  nntc_region_release(&region);
  return status;
}

static nntc_status read_into(const nntc_stored_tensor *stored, nntc_storage *storage) {
  if (storage->base.tensor.dtype != stored->tensor.dtype) {
    return nntc_elements_read(&stored->elements, 0, nntc_tensor_elements(&storage->base.tensor),
                              storage->base.tensor.data);
  }
  if (stored->scales) {
    nntc_tensor staged;
    NNTC_TRY(nntc_stage_qparams(storage, stored->zero_points, &staged));
    nntc_commit_qparams(storage, &staged);
  }
  NNTC_TRY(nntc_read_qparams(stored, &storage->base.tensor));
  return nntc_read_payload(stored, &storage->base.tensor);
}

static nntc_status read_stored(const nntc_context *context, const nntc_stored_tensor *stored, nntc_handle **tensor) {
  nntc_tensor format = stored->tensor;
  if (!format.dtype) return nntc_check_readable(stored);
  if (!format.dtype->encode) format = (nntc_tensor){.shape = format.shape, .dtype = &nntc_dtype_fp32};
  if (nntc_tensor_check_size(&format) != NNTC_OK) return NNTC_BAD_DATA;
  NNTC_TRY(nntc_handle_create(context, &format, tensor));
  return read_into(stored, (*tensor)->storage);
}

nntc_status nntc_read_tensor(const nntc_weight_file *file, const char *name, nntc_tensor **tensor) {
  nntc_handle *handle = NULL;
  const nntc_stored_tensor *stored = nntc_safetensors_find(file, name);
  const nntc_status status =
      stored ? read_stored(file->region.context, stored, &handle) : NNTC_FAIL(NNTC_BAD_DATA, "there is none");
  *tensor = status == NNTC_OK ? nntc_handle_tensor(handle) : NULL;
  if (status == NNTC_OK) return status;
  nntc_error_context("%s: tensor '%s'", file->path, name);
  nntc_handle_destroy(handle);
  return status;
}

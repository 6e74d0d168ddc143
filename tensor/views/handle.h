/* What a tensor of the public API has around it: its strides, and a share in its memory. */
#ifndef NNTC_TENSOR_VIEWS_HANDLE_H
#define NNTC_TENSOR_VIEWS_HANDLE_H

#include "nntc/tensor.h"
#include "tensor/format.h"
#include "tensor/views/view.h"

typedef struct nntc_storage nntc_storage;

typedef struct {
  nntc_tensor tensor; /* Callers hold its address. A view has only its shape and dtype here, since it may have gaps. */
  nntc_view view;
  nntc_storage *storage;
  nntc_tensor_info info;
} nntc_handle;

struct nntc_storage {
  nntc_handle base; /* The tensor that the memory was made for, which lasts as long as any view of it. */
  const nntc_context *context;
  size_t users; /* Changed atomically, since views may be destroyed in different threads. */
  nntc_format_text format;
  void *owned_data, *parameters;
  nntc_handle *pool_block; /* Kept alive for the data's sake, or null. */
};

/* These take a tensor that came from the public API. Both give null for null. */
static inline nntc_handle *nntc_handle_of(const nntc_tensor *tensor) { return (nntc_handle *)tensor; }
static inline nntc_tensor *nntc_handle_tensor(nntc_handle *handle) { return (nntc_tensor *)handle; }

static inline const nntc_view *nntc_view_of(const nntc_tensor *tensor) { return &nntc_handle_of(tensor)->view; }

/* Checks a description from outside, and gives a tensor with no memory. */
nntc_status nntc_describe_raw(const nntc_context *context, const char *dtype, const nntc_shape *shape,
                              nntc_layout layout, nntc_tensor *raw);

/* A handle with a copy of the description. The second gives it zeroed memory of its own. */
nntc_status nntc_handle_adopt(const nntc_context *context, const nntc_tensor *raw, nntc_handle **tensor);
nntc_status nntc_handle_create(const nntc_context *context, const nntc_tensor *raw, nntc_handle **tensor);

nntc_status nntc_handle_wrap(const nntc_context *context, nntc_tensor raw, void *data, size_t bytes,
                             nntc_handle **tensor);
nntc_status nntc_handle_share(const nntc_handle *source, const nntc_view *view, nntc_handle **tensor);
/* Returns another reference to the base of a storage, to be destroyed like the first. */
nntc_handle *nntc_handle_retain(nntc_storage *storage);
void nntc_handle_destroy(nntc_handle *tensor);
const nntc_tensor_info *nntc_handle_describe(nntc_handle *tensor);

/* A copy of the storage's base tensor with room for new parameters. Committing it cannot fail; until then, release its
 * scales to give it up. */
nntc_status nntc_stage_qparams(const nntc_storage *storage, bool with_zero_points, nntc_tensor *staged);
void nntc_commit_qparams(nntc_storage *storage, const nntc_tensor *staged);

/* A row-major copy of a view's values, in fp32 unless they are integers. */
nntc_status nntc_snapshot(const nntc_context *context, const nntc_view *view, nntc_handle **copy);

/* If the source overlaps the target, points it at a snapshot, which the caller destroys. Else `copy` becomes null. */
nntc_status nntc_detach(const nntc_handle *target, nntc_view *source, nntc_handle **copy);

#endif

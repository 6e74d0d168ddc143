/* The public tensor: a view, and a share in the memory behind it. */
#ifndef NNTC_TENSOR_VIEWS_HANDLE_H
#define NNTC_TENSOR_VIEWS_HANDLE_H

#include "nntc/tensor.h"
#include "tensor/format.h"
#include "tensor/views/view.h"

typedef struct {
  const nntc_context *context;
  size_t users; /* Changed atomically, since views may be destroyed in different threads. */
  nntc_raw_tensor raw;
  nntc_format_text format;
  void *owned_data, *parameters;
  nntc_tensor *pool_block; /* Kept alive for the data's sake, or null. */
} nntc_storage;

struct nntc_tensor {
  nntc_storage *storage;
  nntc_view view;
  nntc_tensor_info info;
};

/* Checks a description from outside, and gives a raw tensor with no memory. */
nntc_status nntc_describe_raw(const nntc_context *context, const char *dtype, const nntc_shape *shape,
                              nntc_layout layout, nntc_raw_tensor *raw);

/* A tensor over a copy of that raw one. If it has no data, the second gives it zeroed memory of its own. */
nntc_status nntc_handle_adopt(const nntc_context *context, const nntc_raw_tensor *raw, nntc_tensor **tensor);
nntc_status nntc_handle_create(const nntc_context *context, const nntc_raw_tensor *raw, nntc_tensor **tensor);

nntc_status nntc_handle_wrap(const nntc_context *context, nntc_raw_tensor raw, void *data, size_t bytes,
                             nntc_tensor **tensor);
nntc_status nntc_handle_share(const nntc_tensor *source, const nntc_view *view, nntc_tensor **tensor);
void nntc_handle_destroy(nntc_tensor *tensor);
const nntc_tensor_info *nntc_handle_describe(nntc_tensor *tensor);

/* A copy of the storage's raw tensor with room for new parameters. Committing it cannot fail; until then, release its
 * scales to give it up. */
nntc_status nntc_draft_qparams(const nntc_storage *storage, bool with_zero_points, nntc_raw_tensor *draft);
void nntc_commit_qparams(nntc_storage *storage, const nntc_raw_tensor *draft);

/* A row-major fp32 copy of a view's values. */
nntc_status nntc_snapshot(const nntc_context *context, const nntc_view *view, nntc_tensor **copy);

/* If the source overlaps the target, points it at a snapshot, which the caller destroys. Else `copy` becomes null. */
nntc_status nntc_detach(const nntc_tensor *target, nntc_view *source, nntc_tensor **copy);

#endif

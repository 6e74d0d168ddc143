/* Exact copies: the codes move unchanged, and the scales follow them. */
#include <string.h>

#include "tensor/views/transfer.h"

static nntc_status fail_inexact(const char *cause) {
  return NNTC_FAIL(NNTC_BAD_CALL, "%s, so no copy would be exact; use nntc_tensor_convert", cause);
}

/* Whether a view is a run of whole blocks, counting the padded one at the end. */
static bool is_block_run(const nntc_view *view) {
  const int64_t block = view->raw->dtype->block_elements, end = view->offset + nntc_view_elements(view);
  return nntc_view_is_contiguous(view) && view->offset % block == 0 &&
         (end % block == 0 || end == nntc_tensor_elements(view->raw));
}

static nntc_status copy_codes(const nntc_handle *target, nntc_view to, nntc_view from) {
  const nntc_dtype *dtype = to.raw->dtype;
  if (is_block_run(&to) && is_block_run(&from)) {
    memmove((char *)to.raw->data + nntc_dtype_bytes(dtype, to.offset),
            (char *)from.raw->data + nntc_dtype_bytes(dtype, from.offset),
            nntc_dtype_bytes(dtype, nntc_view_elements(&to)));
    return NNTC_OK;
  }
  if (nntc_dtype_is_self_contained(dtype)) return fail_inexact("the tensors are not single runs of whole blocks");

  nntc_tensor bare_to = *to.raw, bare_from = *from.raw;
  bare_to.scales = bare_from.scales = NULL;
  to.raw = &bare_to;
  from.raw = &bare_from;
  nntc_handle *copy;
  NNTC_TRY(nntc_detach(target, &from, &copy));
  nntc_view_assign(&to, &from);
  nntc_handle_destroy(copy);
  return NNTC_OK;
}

typedef enum { ASSIGN, COMPARE } pairing;

/* Visits each pair of groups that have an element in common. Returns false if comparing finds a difference. */
static bool pair_groups(const nntc_view *to, const nntc_view *from, pairing action) {
  const nntc_tensor *a = to->raw, *b = from->raw;
  const nntc_grouping a_groups = nntc_grouping_of(a), b_groups = nntc_grouping_of(b);
  const bool contiguous = nntc_view_is_contiguous(to) && nntc_view_is_contiguous(from);
  const int64_t per_group = a->dtype->scales_per_group;
  for (int64_t at = 0, total = nntc_view_elements(to); at < total;) {
    const nntc_group_run x =
        nntc_group_run_at(&a_groups, nntc_view_position(to, at), contiguous ? total - at : 1, false);
    const nntc_group_run y = nntc_group_run_at(&b_groups, nntc_view_position(from, at), x.count, false);
    float *scales = a->scales + x.group * per_group;
    const int32_t zero_point = b->zero_points ? b->zero_points[y.group] : 0;
    if (action == ASSIGN) {
      memcpy(scales, b->scales + y.group * per_group, (size_t)per_group * sizeof *scales);
      if (a->zero_points) a->zero_points[x.group] = zero_point;
    } else if (memcmp(scales, b->scales + y.group * per_group, (size_t)per_group * sizeof *scales) != 0 ||
               (a->zero_points ? a->zero_points[x.group] : 0) != zero_point) {
      return false;
    }
    at += y.count;
  }
  return true;
}

static nntc_status copy_with_new_scales(nntc_handle *target, nntc_view to, nntc_view from) {
  nntc_tensor staged;
  NNTC_TRY(nntc_stage_qparams(target->storage, from.raw->zero_points, &staged));
  to.raw = &staged;
  pair_groups(&to, &from, ASSIGN);
  const nntc_status status = pair_groups(&to, &from, COMPARE)
                                 ? copy_codes(target, to, from)
                                 : fail_inexact("a group of the target spans several scales");
  if (status == NNTC_OK) {
    nntc_commit_qparams(target->storage, &staged);
  } else {
    nntc_release(target->storage->context, staged.scales);
  }
  return status;
}

nntc_status nntc_copy(nntc_handle *target, const nntc_handle *source) {
  NNTC_TRY(nntc_check_same_shape(&target->view, &source->view));
  nntc_view views[] = {target->view, source->view};
  nntc_sort_axes_by_stride(views, 2);
  const nntc_view to = views[0], from = views[1];
  if (to.raw->dtype != from.raw->dtype) return fail_inexact("the dtypes differ");

  if (nntc_view_is_whole(&to)) {
    if (from.raw->scales) return copy_with_new_scales(target, to, from);
    NNTC_TRY(copy_codes(target, to, from));
    nntc_commit_qparams(target->storage, &(nntc_tensor){0});
    return NNTC_OK;
  }
  if (!to.raw->scales != !from.raw->scales || (to.raw->scales && !pair_groups(&to, &from, COMPARE))) {
    return fail_inexact("the target is part of a tensor with other scales");
  }
  return copy_codes(target, to, from);
}

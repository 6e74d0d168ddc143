#include "nntrainer-c/params/copy_codes.h"

/* Unless the order is null, it gives the row of the file for each of the target's. */
static nntc_status copy_payload(const nntc_elements *from, const int64_t *order, const nntc_tensor *target,
                                nntc_sink sink) {
  const int64_t runs = order ? target->shape.dims[0] : 1, bytes = (int64_t)nntc_tensor_bytes(target) / runs;
  unsigned char chunk[1 << 14];
  for (int64_t i = 0; i < runs; i++) {
    for (int64_t at = 0; at < bytes; at += (int64_t)sizeof chunk) {
      const size_t count = (size_t)nntc_min(bytes - at, sizeof chunk);
      NNTC_TRY(nntc_elements_read_bytes(from, (order ? order[i] * bytes : 0) + at, chunk, count));
      NNTC_TRY(sink.append(sink.self, chunk, count));
    }
  }
  return NNTC_OK;
}

static nntc_status copy_stored(void *self, const nntc_tensor *target, nntc_source source, nntc_sink sink,
                               nntc_distortion *distortion) {
  const nntc_stored_tensor *stored = self;
  NNTC_TRY(copy_payload(&stored->elements, NULL, target, sink));
  return nntc_read_qparams(stored, target);
}

static nntc_status copy_pretrained(void *self, const nntc_tensor *target, nntc_source source, nntc_sink sink,
                                   nntc_distortion *distortion) {
  const nntc_pretrained_weight *weight = self;
  const nntc_elements elements = {weight->range.fd, weight->range.offset, .memory = weight->range.data};
  return copy_payload(&elements, weight->row_order, target, sink);
}

nntc_encoder nntc_code_copier(const nntc_weight_source *from, const nntc_tensor *target) {
  const nntc_stored_tensor *stored = from->source.stored;
  if (nntc_dtype_is_float(target->dtype)) return (nntc_encoder){0};
  if (nntc_is_verbatim(from) && nntc_same_format(&stored->tensor, target) &&
      !stored->zero_points == !nntc_dtype_needs_zero_points(target->dtype)) {
    return (nntc_encoder){copy_stored, (void *)stored};
  }
  const bool is_in_own_file = from->pretrained && nntc_pretrained_is_stored_as(from->pretrained, target) &&
                              from->pretrained->range.kind != NNTC_AT_PATH;
  return is_in_own_file ? (nntc_encoder){copy_pretrained, (void *)from->pretrained} : (nntc_encoder){0};
}

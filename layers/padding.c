#include "layers/padding.h"

#include "base/text.h"

nntc_status nntc_parse_padding_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  nntc_padding *padding = field;
  *padding = (nntc_padding){.same = nntc_same_name(text, "same")};
  if (padding->same || nntc_same_name(text, "valid")) return NNTC_OK;

  nntc_integers list;
  NNTC_TRY_IN(nntc_parse_ints_key(&(nntc_key){.bounds = &nntc_non_negative}, text, region, &list),
              "give valid, same or numbers");
  if (list.count == 3 || list.count > 4) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "give 1, 2 or 4 numbers, not %zu", list.count);
  }
  for (size_t axis = 0; axis < 2; axis++) {
    padding->before[axis] = list.items[2 * axis * list.count / 4];
    padding->after[axis] = list.items[(2 * axis + 1) * list.count / 4];
  }
  return NNTC_OK;
}

nntc_status nntc_parse_width_padding_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  nntc_padding *padding = field;
  const bool causal = nntc_same_name(text, "causal");
  *padding = (nntc_padding){.same = causal || nntc_same_name(text, "same"), .causal = causal};
  if (padding->same || nntc_same_name(text, "valid")) return NNTC_OK;

  nntc_integers list;
  NNTC_TRY_IN(nntc_parse_ints_key(&(nntc_key){.bounds = &nntc_non_negative}, text, region, &list),
              "give valid, same, causal or numbers");
  padding->before[1] = list.items[0];
  padding->after[1] = list.items[list.count - 1];
  return list.count <= 2 ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "give 1 or 2 numbers, not %zu", list.count);
}

nntc_window_config nntc_window_config_for(const nntc_shape *image, const int64_t kernel[2], const int64_t stride[2],
                                          const int64_t dilation[2], const nntc_padding *padding) {
  nntc_window_config geometry;
  for (int axis = 0; axis < 2; axis++) {
    const int64_t in = image->dims[2 + axis], extent = (kernel[axis] - 1) * dilation[axis] + 1;
    const int64_t same_total = nntc_max((nntc_ceil_div(in, stride[axis]) - 1) * stride[axis] + extent - in, 0);
    geometry.kernel[axis] = kernel[axis];
    geometry.stride[axis] = stride[axis];
    geometry.dilation[axis] = dilation[axis];
    geometry.before[axis] = padding->same ? same_total / (padding->causal ? 1 : 2) : padding->before[axis];
    geometry.after[axis] = padding->same ? same_total - geometry.before[axis] : padding->after[axis];
  }
  return geometry;
}

bool nntc_refuse_channels_last(nntc_builder *b, const nntc_window_config *geometry) {
  enum { MAX_IMAGE_CHANNELS = 4 };
  const nntc_shape shape = nntc_input_shape(b, 0);
  const int64_t first = shape.dims[1], second = shape.dims[2], last = shape.dims[3];
  const int64_t extent = (geometry->kernel[1] - 1) * geometry->dilation[1] + 1;
  if (extent <= last + geometry->before[1] + geometry->after[1]) return false;
  const bool is_signal = second == 1 && geometry->kernel[0] == 1 && first >= extent;
  const bool is_image = last <= MAX_IMAGE_CHANNELS && second > MAX_IMAGE_CHANNELS && second >= extent;
  if (b->is_shortened || (!is_signal && !is_image)) return false;
  const nntc_shape actual = nntc_shape_without_first(&shape);
  const nntc_shape wanted = is_signal ? NNTC_SHAPE(last, 1, first) : NNTC_SHAPE(last, first, second);
  (void)NNTC_REFUSE(b,
                    "the kernel is larger than its input of %s; channels come first, so if yours are last, transpose "
                    "the data and use %s",
                    nntc_shape_format(&actual).text, nntc_shape_format(&wanted).text);
  return true;
}

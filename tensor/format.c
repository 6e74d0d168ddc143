#include "tensor/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* "<word><number>" */
static bool numbered(const char *part, const char *word, int64_t low, int64_t high, int64_t *number) {
  const size_t length = strlen(word);
  return strncmp(part, word, length) == 0 && nntc_is_digit(part[length]) && nntc_parse_integer(part + length, number) &&
         *number >= low && *number <= high;
}

static nntc_status parse_suffix(const char *suffix, nntc_format *format) {
  int64_t number;
  const bool is_first = !format->axis_is_given && !format->scheme.group_size;
  if (!format->dtype->quantizer) return NNTC_FAIL(NNTC_BAD_MODEL, "%s takes no ':%s'", format->dtype->name, suffix);
  if (!format->scheme.group_size && numbered(suffix, "group", 1, INT32_MAX, &number)) {
    format->scheme.group_size = (int32_t)number;
    return NNTC_OK;
  }
  const bool whole = strcmp(suffix, "tensor") == 0;
  if (is_first && (whole || numbered(suffix, "axis", 0, NNTC_MAX_RANK - 1, &number))) {
    format->scheme.axis = whole ? NNTC_WHOLE_TENSOR : (int32_t)number;
    format->axis_is_given = true;
    return NNTC_OK;
  }
  return NNTC_FAIL(NNTC_BAD_MODEL, "':%s' cannot follow %s here; try :tensor, :axis1 or :group32", suffix,
                   format->dtype->name);
}

nntc_status nntc_parse_format(const nntc_context *context, const char *text, nntc_format *format) {
  nntc_format_text lowered = {""};
  if (strlen(text) >= sizeof lowered.text) return NNTC_FAIL(NNTC_BAD_MODEL, "unknown dtype '%.40s...'", text);
  for (size_t i = 0; text[i]; i++) lowered.text[i] = nntc_lower(text[i]);

  *format = (nntc_format){0};
  for (char *part = lowered.text, *next; part; part = next) {
    next = strchr(part, ':');
    if (next) *next++ = '\0';
    NNTC_TRY(format->dtype ? parse_suffix(part, format) : nntc_find_dtype(context, part, &format->dtype));
  }
  return NNTC_OK;
}

nntc_status nntc_parse_format_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  /* NNTrainer's one binary-code type has three planes. */
  const char *name = nntc_same_name(text, "bcq") ? "bcq3" : text;
  return nntc_parse_format(region->context, name, field);
}

nntc_status nntc_tensor_in_format(const nntc_format *format, nntc_shape shape, nntc_layout layout,
                                  nntc_tensor *tensor) {
  *tensor = (nntc_tensor){.shape = shape, .dtype = format->dtype, .layout = layout, .scheme = format->scheme};
  if (format->dtype->quantizer && !format->axis_is_given && shape.rank < 2) tensor->scheme.axis = NNTC_WHOLE_TENSOR;
  if (format->axis_is_given && format->scheme.axis >= shape.rank) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "a tensor of shape %s has no axis %d", nntc_shape_format(&shape).text,
                     format->scheme.axis);
  }
  return nntc_tensor_check_size(tensor);
}

/* Each context has its own copy of a registered dtype. As in files, the name stands for its encoding. */
static bool is_same_dtype(const nntc_dtype *a, const nntc_dtype *b) {
  if (a == b || !a || !b) return a == b;
  return nntc_same_name(a->name, b->name) && a->block_elements == b->block_elements &&
         a->block_bytes == b->block_bytes && a->scales_per_group == b->scales_per_group && a->min_code == b->min_code &&
         a->max_code == b->max_code;
}

bool nntc_same_format(const nntc_tensor *a, const nntc_tensor *b) {
  return is_same_dtype(a->dtype, b->dtype) && nntc_shape_equal(&a->shape, &b->shape) &&
         a->scheme.axis == b->scheme.axis && a->scheme.group_size == b->scheme.group_size &&
         (a->layout == b->layout || !nntc_layout_matters(&a->shape));
}

nntc_format_text nntc_format_of(const nntc_tensor *tensor) {
  const nntc_scheme scheme = tensor->scheme;
  char axis[16] = "", group[32] = "";
  if (tensor->dtype->quantizer && (scheme.axis || tensor->shape.rank < 2)) {
    (void)snprintf(axis, sizeof axis, scheme.axis == NNTC_WHOLE_TENSOR ? ":tensor" : ":axis%d", scheme.axis);
  }
  if (scheme.group_size) (void)snprintf(group, sizeof group, ":group%" PRId32, scheme.group_size);
  nntc_format_text result;
  (void)snprintf(result.text, sizeof result.text, "%s%s%s", tensor->dtype->name, axis, group);
  return result;
}

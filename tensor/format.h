/* A dtype together with how its elements are grouped under scales, and their text: "qint4:group32". */
#ifndef NNTC_TENSOR_FORMAT_H
#define NNTC_TENSOR_FORMAT_H

#include "base/keys.h"
#include "tensor/tensor.h"

typedef struct {
  const nntc_dtype *dtype; /* Null for a key that was not given. */
  nntc_scheme scheme;
  bool axis_is_given;
} nntc_format;

nntc_status nntc_parse_format(const nntc_context *context, const char *text, nntc_format *format);

nntc_key_parser nntc_parse_format_key;
#define NNTC_KEY_FORMAT(config, field) NNTC_KEY(config, field, nntc_parse_format_key) /* nntc_format */

/* A tensor with no memory yet. It fails if the shape lacks the format's axis, or is empty or too large. */
nntc_status nntc_tensor_in_format(const nntc_format *format, nntc_shape shape, nntc_layout layout, nntc_tensor *tensor);

/* Whether the two would hold the same values in the same bytes. */
bool nntc_same_format(const nntc_tensor *a, const nntc_tensor *b);

typedef struct {
  char text[80];
} nntc_format_text;

nntc_format_text nntc_format_of(const nntc_tensor *tensor);

#endif

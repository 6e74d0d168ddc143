/* One tensor of a .bin file, in one of NNTrainer's encodings. */
#ifndef NNTC_FRONTENDS_NNTRAINER_BIN_TENSOR_H
#define NNTC_FRONTENDS_NNTRAINER_BIN_TENSOR_H

#include "nntrainer-c/formats/elements.h"
#include "nntrainer-c/frontends/nntrainer/weight_order.h"

typedef struct nntc_bin_encoding nntc_bin_encoding;

typedef struct nntc_positional_tensor {
  const nntc_bin_encoding *encoding; /* Null if the file lacks the tensor. */
  const nntc_parameter_spec *spec;
  nntc_elements elements;
  int64_t scale_count, scale_stride; /* Element i has the scale i / scale_stride % scale_count. */
  int64_t end;                       /* The file offset just past the tensor. */
  bool is_valid;                     /* False if what lies there cannot be such a tensor. */

  float *scales, *zero_points;
  nntc_reordering reordering;
} nntc_bin_tensor;

/* Finds the encoding in which NNTrainer would save the parameter. It fails for those that have no single layout. */
nntc_status nntc_bin_encoding_of(const nntc_parameter *parameter, const nntc_dtype *activation_type,
                                 const nntc_bin_encoding **encoding);
extern const nntc_bin_encoding *const nntc_bin_fp32;

/* Reads bytes speculatively. A read past the end of the file gives all ones. */
nntc_status nntc_bin_peek(int fd, int64_t offset, void *buffer, size_t bytes);

/* Finds where a tensor that starts at the offset would end. */
nntc_status nntc_bin_tensor_at(int fd, int64_t offset, const nntc_bin_encoding *encoding,
                               const nntc_parameter_spec *spec, nntc_bin_tensor *tensor);

/* Reads its scales, and gives its real values in our order. */
nntc_status nntc_bin_tensor_open(nntc_bin_tensor *tensor, nntc_band *band, nntc_region *region, nntc_source *source);

/* The first returns whether `into` can hold exactly the same codes and scales, and the second then copies them. */
bool nntc_bin_tensor_can_copy(const nntc_bin_tensor *tensor, const nntc_tensor *into);
nntc_status nntc_bin_tensor_copy(nntc_bin_tensor *tensor, const nntc_tensor *into, bool is_dry_run);

#endif

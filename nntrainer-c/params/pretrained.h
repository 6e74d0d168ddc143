/* Weights that come with a model's own file, as an imported network's do. They are the base that loaded files go on
 * top of, and take the place of the initial values. */
#ifndef NNTC_PARAMS_PRETRAINED_H
#define NNTC_PARAMS_PRETRAINED_H

#include "graph/parameter.h"
#include "nntc/file.h"
#include "tensor/quant/stream.h"

typedef struct {
  nntc_source values; /* In row-major order. */
  /* It has a dtype if the range holds the payload just as this tensor would. If it has scales there is no range, and
   * they encode the values exactly, as the parameter is shaped. */
  nntc_tensor stored;
  nntc_file range;
  const int64_t *row_order; /* Unless it is null, row i is row row_order[i] of the range, which cannot be mapped. */
  const struct nntc_weight_file *safetensors; /* If that is what holds it. It may record the weight's origin. */
} nntc_pretrained_weight;

/* Whether its range holds the whole of a tensor in that format. */
static inline bool nntc_pretrained_is_stored_as(const nntc_pretrained_weight *weight, const nntc_tensor *tensor) {
  return weight->stored.dtype && !nntc_scale_count(tensor) && nntc_same_format(&weight->stored, tensor);
}

typedef struct nntc_pretrained nntc_pretrained;
struct nntc_pretrained {
  const char *name; /* That of the network within the model. */
  const char *path; /* For messages. */
  /* The result refers to the region. */
  nntc_status (*open_weight)(const nntc_pretrained *self, const nntc_parameter *parameter, nntc_region *region,
                             nntc_pretrained_weight *weight);
  /* Fails if the files have been written to since the model was compiled. */
  nntc_status (*check_unchanged)(const nntc_pretrained *self);
};

static inline bool nntc_has_pretrained(const nntc_parameters *parameters) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    if (parameters->list.items[i].pretrained) return true;
  }
  return false;
}

#endif

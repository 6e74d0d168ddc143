/* NNTrainer's .bin files have no header: only the model says where each weight lies. docs/files.md has the format. */
#ifndef NNTC_FRONTENDS_NNTRAINER_BIN_LAYOUT_H
#define NNTC_FRONTENDS_NNTRAINER_BIN_LAYOUT_H

#include "graph/parameter.h"
#include "nntrainer-c/formats/bin_trailer.h"

/* The ways in which files of one model differ. Reading tries all mixes of them, counting up from none. */
enum {
  NNTC_BIN_ALL_FP32 = 1,          /* All weights are fp32, whatever the model declares. We write these. */
  NNTC_BIN_NO_SHARED_MOMENTS = 2, /* NNTrainer leaves them out. */
  NNTC_BIN_UNUSED_BIAS = 4,
  NNTC_BIN_FROM_INFERENCE = 8,  /* No weight had a gradient. */
  NNTC_BIN_NOTHING_FROZEN = 16, /* It was saved before some layers were frozen. */
  NNTC_BIN_NO_ADAPTERS = 32,    /* It was saved before LoRA was added. */
  NNTC_BIN_VARIANTS = 64,
};

typedef struct {
  size_t parameter;
  bool is_unused_bias; /* Then it is not the parameter, but what follows it. */
} nntc_bin_slot;

typedef NNTC_LIST(nntc_bin_slot) nntc_bin_slots;

typedef struct {
  nntc_bin_slots weights, moments;
  bool sharing_moves_weights; /* A file from inference would have them in another order. */
} nntc_bin_layout;

nntc_status nntc_bin_compute_layout(nntc_bin_layout *layout, const nntc_parameters *parameters, unsigned variant,
                                    nntc_region *region);

/* Finds the parameters that hold a weight's two Adam moments; SIZE_MAX where the model has none. */
nntc_status nntc_find_adam_moments(const nntc_parameters *parameters, size_t weight, nntc_region *region,
                                   size_t moments[2]);

#endif

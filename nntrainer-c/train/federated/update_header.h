/* An update is a safetensors file. One entry of its metadata says what it is, and which models it fits. */
#ifndef NNTC_TRAIN_FEDERATED_UPDATE_HEADER_H
#define NNTC_TRAIN_FEDERATED_UPDATE_HEADER_H

#include "nntc/federated.h"
#include "nntrainer-c/model/model.h"

/* Sums of samples and of steps then stay far from overflow. */
#define NNTC_LARGEST_UPDATE_COUNT (INT64_C(1) << 40)

/* Checksums of what two models must share to exchange updates. */
typedef struct {
  int64_t model;  /* The layers and their formulas, and the names and shapes of the tensors that train. */
  int64_t base;   /* The frozen weights, as they were before any conversion. */
  int64_t schema; /* The classes and the preprocessing. */
  int64_t start;  /* The tensors that train, as the round found them. */
} nntc_update_checksums;

typedef struct {
  nntc_update_kind kind;
  int64_t samples, steps;
  nntc_update_checksums checksums;
} nntc_update_header;

static inline bool nntc_is_in_update(const nntc_parameter *parameter) {
  return !parameter->frozen && parameter->spec->role != NNTC_ROLE_OPTIMIZER_STATE;
}

int64_t nntc_trained_layout_checksum(const nntc_compiled_model *model);

/* The store must have its values. */
nntc_status nntc_frozen_base_checksum(const nntc_compiled_model *model, int64_t *checksum);

/* Takes the text of a schema, which is null for an empty one. */
int64_t nntc_schema_checksum(const char *text);

nntc_status nntc_update_header_format(const nntc_update_header *header, nntc_region *region, const char **text);

/* Fails unless the file is an update of that kind. */
nntc_status nntc_update_header_read(const nntc_weight_file *file, nntc_update_kind kind, nntc_update_header *header);

#endif

/* Federated learning: exchanging what a round of training changed, over any transport. See docs/federated.md. */
#ifndef NNTC_FEDERATED_H
#define NNTC_FEDERATED_H

#include "nntc/file.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An update holds the tensors that train and their running statistics, by name, and never the frozen base. */
typedef enum nntc_update_kind {
  NNTC_UPDATE_DELTA = 0,    /* What has changed since the round began, with the count of samples. Clients send it. */
  NNTC_UPDATE_WEIGHTS = 1,  /* The values themselves, with the classes and the preprocessing. The server sends it. */
  NNTC_UPDATE_RESIDUAL = 2, /* The rounding error of the last delta. A client keeps it across a restart. */
} nntc_update_kind;

/* Takes a copy of the tensors that train, against which deltas are measured and applied. The copy is in memory if the
 * budget has room, and else in a temporary file. Loading weights or a checkpoint does not end the round. */
NNTC_API nntc_status nntc_model_begin_round(nntc_model *model);

/* Writes an update to `data`, and gives its length. With null data it only gives the length.
 * A delta's matrices and filters are in `dtype`, such as "qint8", or in fp32 if that is null. What rounding takes away
 * is added to the next round's delta. `samples` is its weight in the average, or 0 for the samples that the round's
 * steps have seen. The other kinds take null and 0. Taking an update again gives the same one. */
NNTC_API nntc_status nntc_model_take_update(nntc_model *model, nntc_update_kind kind, const char *dtype,
                                            int64_t samples, void *data, size_t capacity, size_t *bytes);

/* Applies one update of that kind or, for deltas, the average of several, weighted by their samples. Deltas are added
 * to the tensors as the round found them. Weights and deltas begin the next round, and restart the optimizer.
 * It fails and changes nothing if an update is of another kind, is damaged or holds a NaN, or was made for another
 * model, base, classes, preprocessing or round. */
NNTC_API nntc_status nntc_model_apply_updates(nntc_model *model, nntc_update_kind kind, const nntc_file *updates,
                                              size_t count);

/* Later releases may add fields at the end. */
typedef struct nntc_update_info {
  int64_t samples; /* Of a delta. */
  int64_t steps;   /* Those of a delta's round, or all that are behind the weights. */
  double norm;     /* The Euclidean norm of its values. */
} nntc_update_info;

/* Fails as applying the update would, so that a server can leave bad ones out. The info lasts until the next check. */
NNTC_API nntc_status nntc_model_check_update(nntc_model *model, nntc_update_kind kind, const nntc_file *update,
                                             const nntc_update_info **info);

#ifdef __cplusplus
}
#endif
#endif

/* Rounds of federated learning: beginning one (round.c), taking an update (take.c), and applying updates (apply.c). */
#ifndef NNTC_TRAIN_FEDERATED_UPDATE_H
#define NNTC_TRAIN_FEDERATED_UPDATE_H

#include "nntrainer-c/train/trainer.h"

/* The values that are worked on at a time where several buffers are on the stack at once. */
enum { NNTC_ROUND_CHUNK = 1024 };

nntc_status nntc_round_begin(nntc_trainer *trainer);

/* The parts of nntc_round_begin. The first only allocates, so that the second can follow a change of the weights. It
 * takes all checksums but that of the start. */
nntc_status nntc_round_reserve(nntc_trainer *trainer, nntc_spill_use use, int64_t model_checksum);
nntc_status nntc_round_snapshot(nntc_trainer *trainer, nntc_update_checksums checksums);

/* Takes the model's checksums as it is now, and the text of its schema, which is first fitted to [train_set]. The start
 * is that of the round. */
nntc_status nntc_round_describe_model(nntc_trainer *trainer, nntc_region *region, nntc_update_checksums *checksums,
                                      const char **schema);

/* Fails unless a round has begun, and the model still has the layers, base and schema that it had then. */
nntc_status nntc_round_check(const nntc_round *round, const nntc_update_checksums *now);

/* The round's spill buffers hold fp32 values of the update's tensors, back to back and each in row-major order. This
 * reads from `offset` elements on. A closed buffer gives zeros. */
nntc_status nntc_round_read(const nntc_spill_buffer *spill, int64_t offset, int64_t count, float *values);
nntc_status nntc_round_write(const nntc_spill_buffer *spill, int64_t offset, int64_t count, const float *values);

/* As nntc_model_take_update has them. */
typedef struct {
  nntc_update_kind kind;
  const char *dtype;
  int64_t samples;
  void *data;
  size_t capacity;
} nntc_take_request;

nntc_status nntc_take_update(nntc_trainer *trainer, const nntc_take_request *request, size_t *bytes);
nntc_status nntc_check_update(nntc_trainer *trainer, nntc_update_kind kind, nntc_file file, nntc_update_info *info);
nntc_status nntc_apply_updates(nntc_trainer *trainer, nntc_update_kind kind, const nntc_file *files, size_t count);

#endif

/* The metadata of a checkpoint: which model it is of, and how far its run has come. */
#ifndef NNTC_TRAIN_CHECKPOINT_METADATA_H
#define NNTC_TRAIN_CHECKPOINT_METADATA_H

#include "nntrainer-c/frontends/ini/checksums.h"
#include "nntrainer-c/train/trainer.h"

typedef struct {
  int64_t steps;
  nntc_position position;
  nntc_run_state record;
  int64_t seed;
  int64_t layers;
  int64_t schedule;   /* A checksum of the keys of the optimizer and its schedule. */
  int64_t simulation; /* A checksum of the simulated dtypes, or 0. */
  int64_t shuffle_seed, hold_out_seed;
  nntc_round round; /* Of its checksums, only the start is stored. */
} nntc_checkpoint_metadata;

nntc_status nntc_write_checkpoint_metadata(const nntc_trainer *trainer, nntc_region *region, nntc_metadata *metadata);

/* Fails unless the file is a checkpoint of the model's layers and optimizer. */
nntc_status nntc_read_checkpoint_metadata(const nntc_compiled_model *model, const nntc_weight_file *file,
                                          nntc_region *region, nntc_checkpoint_metadata *saved);

/* Restores where a running mean came from before the run, which decides how it is updated. */
nntc_status nntc_read_provenance(nntc_parameter *mean, nntc_weight_file *file);

/* Reads how many of the run's `steps` did not update the weight. */
nntc_status nntc_read_missed_steps(const nntc_parameter *weight, nntc_weight_file *file, int64_t steps,
                                   int64_t *missed);

#endif

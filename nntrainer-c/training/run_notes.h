/* The metadata of a checkpoint: which model it is of, and how far its run has come. */
#ifndef NNTC_TRAINING_RUN_NOTES_H
#define NNTC_TRAINING_RUN_NOTES_H

#include "nntrainer-c/config/checksums.h"
#include "nntrainer-c/training/run.h"

typedef struct {
  nntc_position position;
  nntc_run_record record;
  int64_t seed;
  int64_t layers;
  int64_t schedule;   /* A checksum of the keys of the optimizer and its schedule. */
  int64_t simulation; /* One of the dtypes that it rounds to, or 0. */
} nntc_noted_run;

nntc_status nntc_note_run(const nntc_run *run, nntc_region *region, nntc_notes *notes);

/* Fails unless the file is a checkpoint of the engine's layers and optimizer. */
nntc_status nntc_read_run_notes(const nntc_engine *engine, const nntc_weight_file *file, nntc_region *region,
                                nntc_noted_run *noted);

/* Restores where a running mean came from before the run, which decides how it is updated. */
nntc_status nntc_read_provenance(nntc_variable *mean, nntc_weight_file *file);

/* Of a run that has taken so many steps. */
nntc_status nntc_read_missed_steps(const nntc_variable *weight, nntc_weight_file *file, int64_t steps, int64_t *missed);

#endif

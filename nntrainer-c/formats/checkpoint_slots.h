/* The file of a descriptor that takes checkpoints. It cannot be replaced by renaming, so each checkpoint goes where the
 * last one is not, and counts only once one of two records at the file's start points to it. */
#ifndef NNTC_FORMATS_CHECKPOINT_SLOTS_H
#define NNTC_FORMATS_CHECKPOINT_SLOTS_H

#include "nntrainer-c/formats/extent.h"

typedef struct {
  int64_t number; /* It counts the file's checkpoints from 1, and is 0 if there is none. */
  int64_t offset, bytes;
} nntc_checkpoint_slot;

/* Says whether the file is of this kind, and finds its latest checkpoint. */
nntc_status nntc_slots_find_latest(const nntc_extent *file, bool *has_slots, nntc_checkpoint_slot *latest);

/* Chooses the place of the next checkpoint. It fails for a file that is neither empty nor of this kind. */
nntc_status nntc_slots_choose_next(const nntc_extent *file, int64_t bytes, nntc_checkpoint_slot *next);

/* These come before and after the checkpoint is written to its place. */
nntc_status nntc_slots_begin(int fd, const nntc_checkpoint_slot *next);
nntc_status nntc_slots_commit(int fd, const nntc_checkpoint_slot *next);

#endif

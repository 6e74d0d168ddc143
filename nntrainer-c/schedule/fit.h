/* Choosing the program for a phase and sizes: the cheapest whose arena fits. */
#ifndef NNTC_SCHEDULE_FIT_H
#define NNTC_SCHEDULE_FIT_H

#include "nntrainer-c/schedule/program.h"

/* The numbers of pieces that recurrences may be cut into, in ascending order. */
enum { NNTC_TIME_CHUNK_CHOICES = 3 };
extern const int64_t nntc_time_chunks[NNTC_TIME_CHUNK_CHOICES];

typedef struct {
  nntc_phase phase;
  nntc_sizes sizes;
  size_t max_bytes;   /* SIZE_MAX without a budget. */
  size_t spare_bytes; /* An arena that exists anyway, so that there is no gain in taking less. */
  bool may_page, pages_state;
  bool single_sample_micro_batches; /* Slices, if there are any, have one sample each. */
  bool is_silent;                   /* It repeats no notices. */
} nntc_fit_request;

/* The program is null if none fits. `plain` is its draft with no measures, or null; this takes it over. */
nntc_status nntc_fit_program(nntc_compiler *compiler, const nntc_fit_request *request, nntc_program *plain,
                             nntc_program **program);

/* The least `max_bytes` for which that finds a program. Every larger one does too.
 * It stops looking at any that is no more than `enough`. */
nntc_status nntc_min_arena(nntc_compiler *compiler, const nntc_fit_request *request, size_t enough, size_t *bytes);

#endif

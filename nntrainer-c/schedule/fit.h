/* Chooses the cheapest program for a phase and sizes whose arena fits the budget. */
#ifndef NNTC_SCHEDULE_FIT_H
#define NNTC_SCHEDULE_FIT_H

#include "nntrainer-c/schedule/program.h"

/* The numbers of chunks that a recurrence may be split into along time, in ascending order. */
enum { NNTC_TIME_CHUNK_CHOICES = 3 };
extern const int64_t nntc_time_chunks[NNTC_TIME_CHUNK_CHOICES];

typedef struct {
  nntc_phase phase;
  nntc_sizes sizes;
  size_t max_bytes;   /* SIZE_MAX without a budget. */
  size_t spare_bytes; /* The size of an arena that exists anyway, below which there is nothing to gain. */
  bool may_page, pages_parameters;
  bool single_sample_micro_batches; /* Micro-batches, if there are any, have one sample each. */
  bool is_silent;                   /* Compiling logs no warnings. */
  bool keeps_results;               /* Nothing that rounds differently is used to meet max_bytes. */
} nntc_fit_request;

/* The program is null if none fits. `baseline` is the step lowered with the default variant, or null. This function
 * takes ownership of it. */
nntc_status nntc_fit_program(nntc_compiler *compiler, const nntc_fit_request *request, nntc_program *baseline,
                             nntc_program **program);

/* Finds the minimum `max_bytes` for which nntc_fit_program finds a program; every larger one succeeds too. The search
 * stops early at any size that is at most `enough`. */
nntc_status nntc_min_arena(nntc_compiler *compiler, const nntc_fit_request *request, size_t enough, size_t *bytes);

#endif

/* Runs all or part of a step as a loop over micro-batches. The graphs are scheduled, and stay so. */
#ifndef NNTC_SCHEDULE_MICRO_BATCH_H
#define NNTC_SCHEDULE_MICRO_BATCH_H

#include "nntrainer-c/schedule/program.h"

/* Whether a sample's result depends on the other samples or on its position, or an output lacks the batch along axis 0.
 * Pass the graph of the full batch, since that of one sample cannot show this. */
bool nntc_mixes_samples(nntc_graph *g);

/* Returns the largest divisor of the batch size that is at most `max_size`, or 0. */
int64_t nntc_micro_batch_size(int64_t batch, int64_t max_size);

/* Wraps a program that was lowered for one micro-batch in the loop. It accumulates the gradients and the loss as means,
 * and updates the weights once. */
void nntc_micro_batch_step(nntc_program *program);

/* Micro-batches only the ops around the forward pass's memory peak, as in a frozen backbone or in inference. They are
 * replaced by the ops of micro_program, which keeps owning their params. It returns false, and changes nothing, if no
 * range of ops saves memory within `max_extra_cost`. */
bool nntc_micro_batch_peak(nntc_program *program, double max_extra_cost);

/* Whether the peak of live memory lies in the forward pass, which nntc_micro_batch_peak needs. */
bool nntc_peaks_in_forward(nntc_program *program);

/* Micro-batches the given ops. The shapes in `reference` and in its micro_program tell which values are batched. It is
 * the program itself, or one with the same ops that is not micro-batched yet. */
void nntc_micro_batch_range(nntc_program *program, const nntc_program *reference, nntc_range ops);

#endif

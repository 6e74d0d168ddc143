/* Running all or part of a step a few samples at a time. The graphs are scheduled, and stay so. */
#ifndef NNTC_SCHEDULE_MICRO_BATCH_H
#define NNTC_SCHEDULE_MICRO_BATCH_H

#include "nntrainer-c/schedule/program.h"

/* Whether an op makes one sample's result depend on the others, or on its place among them, or an output
 * lacks the samples along axis 0. A graph for one sample cannot tell, so ask of the one for the full batch. */
bool nntc_mixes_samples(nntc_graph *g);

/* The largest that divides the batch and is at most `most`, or 0. */
int64_t nntc_micro_batch_size(int64_t batch, int64_t most);

/* For a program that was lowered for one slice. Gradients and the loss are averaged before the updates. */
void nntc_micro_batch_step(nntc_program *program);

/* Where the step's memory peaks in the forward pass, as in a frozen backbone or in inference, the ops around the peak
 * are replaced by those of its micro_program, the same program for one slice. Their params stay in that.
 * It returns false, and changes nothing, if no range of ops saves memory at no more than that extra cost. */
bool nntc_micro_batch_peak(nntc_program *program, double most_extra_cost);

/* Whether that is worth a try. */
bool nntc_peaks_in_forward(nntc_program *program);

/* Slices the given ops. The shapes of `pattern` and its twin tell which values hold samples; it is the program itself,
 * or a draft with the same ops that is not sliced yet. */
void nntc_micro_batch_range(nntc_program *program, const nntc_program *pattern, nntc_range ops);

#endif

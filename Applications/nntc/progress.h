/* A bar that redraws itself on a terminal, and a line now and then anywhere else. */
#ifndef NNTC_COMMAND_PROGRESS_H
#define NNTC_COMMAND_PROGRESS_H

#include <nntc/nntc.h>

typedef struct {
  nntc_model *model;
  int64_t step_limit;
  bool on_terminal, line_is_open;
  double first_step_at, shown_at; /* Rates count from the end of the first step, which leaves out opening the data. */
  int64_t samples, epoch_samples, tokens;
  int64_t steps_seen; /* Fewer than the steps taken, in a run that was resumed. */
} progress_bar;

progress_bar progress_start(nntc_model *model, int64_t step_limit);
void progress_show(progress_bar *bar, const nntc_progress *progress);

/* Ends the bar's line, so that a message can follow. */
void progress_end_line(progress_bar *bar);

#endif

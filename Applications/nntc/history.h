/* The history of a training run: a CSV file with a row for each epoch, and a plot of the loss. */
#ifndef NNTC_COMMAND_HISTORY_H
#define NNTC_COMMAND_HISTORY_H

#include <nntc/nntc.h>
#include <stdio.h>

#include "options.h"

enum { MAX_POINTS = 256 };

typedef struct {
  double step, loss;
} point;

typedef struct {
  point *items;
  size_t count;
} curve;

typedef struct {
  nntc_model *model;
  const char *csv_path, *svg_path; /* Either may be null. */
  FILE *csv;
  bool has_started;
  int csv_status; /* The exit status of opening it. */
  int64_t steps_before;
  nntc_progress last;
  curve epochs, validation;

  /* The mean loss of windows of steps, which double in length whenever the array is full. */
  point recent[MAX_POINTS];
  size_t recent_count;
  int64_t window, steps_in_window;
} history;

/* Checks the paths of --history and --svg, and changes no file. These return an exit status. Close it even after a
 * failure. */
int history_open(history *h, const arguments *args, nntc_model *model);
int history_close(history *h);

/* Replaces the CSV file, but keeps the rows of the steps that a resumed run has already taken. The first record does
 * so, and thus a run that fails its checks leaves an earlier history alone. */
void history_start(history *h);

void history_record(history *h, const nntc_progress *progress);

#endif

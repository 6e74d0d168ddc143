/* The course of a training run: a CSV file with a row for each epoch, and a picture of the loss. */
#ifndef NNTC_COMMAND_HISTORY_H
#define NNTC_COMMAND_HISTORY_H

#include <nntc/nntc.h>
#include <stdio.h>

#include "options.h"

enum { MOST_POINTS = 256 };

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

  /* The mean loss of stretches of steps, which double in length whenever the room is used up. */
  point recent[MOST_POINTS];
  size_t recent_count;
  int64_t stretch, steps_in_stretch;
} history;

/* Checks the paths of --history and --svg, and changes no file. These return an exit status. Close it even after a
 * failure. */
int history_open(history *h, const arguments *args, nntc_model *model);
int history_close(history *h);

/* Replaces the CSV file, but keeps the rows of the steps that a resumed run has behind it. The first record does so,
 * and thus a run that fails its checks leaves an earlier history alone. */
void history_start(history *h);

void history_record(history *h, const nntc_progress *progress);

void draw_loss(FILE *out, const void *recorded); /* Of a history. */

#endif

#include "history.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "outputs.h"
#include "print.h"
#include "support.h"

#define HEADING "epoch,steps,loss,validation_loss,validation_accuracy"

static void add_point(curve *c, double step, double loss) {
  c->items = make_room_or_exit(c->items, c->count, sizeof *c->items);
  c->items[c->count++] = (point){step, loss};
}

/* Cuts the file off after the last row that the resumed run has behind it. */
static bool keep_rows(history *h, int64_t steps_taken) {
  char line[256];
  long kept = 0;
  while (fgets(line, sizeof line, h->csv) && strchr(line, '\n')) {
    double cells[4] = {0};
    size_t count = 0;
    for (char *at = line, *end; kept && count < 4; at = end + 1, count++) {
      cells[count] = strtod(at, &end);
      if (end == at || *end != ',') break;
    }
    if (kept && (count < 3 || cells[1] > (double)steps_taken)) break;
    if (count >= 3) add_point(&h->epochs, cells[1], cells[2]);
    if (count == 4) add_point(&h->validation, cells[1], cells[3]);
    kept = ftell(h->csv);
  }
  return ftruncate(fileno(h->csv), kept) == 0 && fseek(h->csv, kept, SEEK_SET) == 0;
}

static int open_csv(history *h, int64_t steps_taken) {
  struct stat info;
  const bool goes_on = steps_taken && stat(h->csv_path, &info) == 0 && S_ISREG(info.st_mode);
  h->csv = fopen(h->csv_path, goes_on ? "r+" : "w");
  if (!h->csv || (goes_on && !keep_rows(h, steps_taken))) return fail_to_write(h->csv_path);
  if (!goes_on || !ftell(h->csv)) fputs(HEADING "\n", h->csv);
  return fflush(h->csv) == 0 ? EXIT_DONE : fail_to_write(h->csv_path);
}

int history_open(history *h, const arguments *args, nntc_model *model) {
  *h = (history){model, option_text(args, OPTION_HISTORY), option_text(args, OPTION_SVG), .stretch = 1,
                 .steps_before = nntc_model_run_info(model)->steps};
  if (h->csv_path && check_report(model, h->csv_path, HEADING)) return EXIT_FAILED;
  return h->svg_path && check_report(model, h->svg_path, SVG_START) ? EXIT_FAILED : EXIT_DONE;
}

void history_start(history *h) {
  if (h->has_started) return;
  h->has_started = true;
  h->csv_status = h->csv_path ? open_csv(h, h->steps_before) : EXIT_DONE;
}

static void add_row(history *h, const nntc_progress *p) {
  add_point(&h->epochs, (double)p->steps, p->loss);
  if (p->validation) add_point(&h->validation, (double)p->steps, p->validation->loss);
  if (!h->csv) return;
  fprintf(h->csv, "%" PRId64 ",%" PRId64 ",%.8g,", p->epoch, p->steps, p->loss);
  if (p->validation) fprintf(h->csv, "%.8g", p->validation->loss);
  fputc(',', h->csv);
  if (p->validation && p->validation->has_accuracy) fprintf(h->csv, "%.8g", p->validation->accuracy);
  fputc('\n', h->csv);
  fflush(h->csv);
}

static void add_step(history *h, double step, double loss) {
  if (h->steps_in_stretch == h->stretch && h->recent_count == MOST_POINTS) {
    for (size_t i = 0; i < MOST_POINTS / 2; i++) {
      const point a = h->recent[2 * i], b = h->recent[2 * i + 1];
      h->recent[i] = (point){(a.step + b.step) / 2, (a.loss + b.loss) / 2};
    }
    h->recent_count /= 2;
    h->steps_in_stretch = h->stretch *= 2;
  }
  if (!h->recent_count || h->steps_in_stretch == h->stretch) {
    h->recent[h->recent_count++] = (point){0};
    h->steps_in_stretch = 0;
  }
  point *mean = &h->recent[h->recent_count - 1];
  h->steps_in_stretch++;
  mean->step += (step - mean->step) / (double)h->steps_in_stretch;
  mean->loss += (loss - mean->loss) / (double)h->steps_in_stretch;
}

void history_record(history *h, const nntc_progress *p) {
  history_start(h);
  if (!h->csv && !h->svg_path) return;
  /* The progress gives the mean of the epoch so far. */
  const double before = h->last.epoch == p->epoch ? (double)h->last.samples : 0, samples = (double)p->samples;
  if (samples > before) add_step(h, (double)p->steps, (p->loss * samples - h->last.loss * before) / (samples - before));
  if (p->epoch_step == p->epoch_steps) add_row(h, p);
  h->last = *p;
  h->last.validation = NULL;
}

int history_close(history *h) {
  if (h->last.epoch_step != h->last.epoch_steps) add_row(h, &h->last);
  const int drawn = h->svg_path && h->epochs.count ? write_svg(h->model, h->svg_path, draw_loss, h) : EXIT_DONE;
  free(h->epochs.items);
  free(h->validation.items);
  return drawn | h->csv_status | close_output(h->csv, h->csv_path);
}

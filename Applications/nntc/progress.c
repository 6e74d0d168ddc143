#include "progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "print.h"
#include "support.h"

enum { BAR_WIDTH = 16 };

progress_bar progress_start(nntc_model *model, int64_t step_limit) {
  return (progress_bar){
      .model = model, .step_limit = step_limit, .on_terminal = isatty(STDERR_FILENO), .shown_at = seconds_now()};
}

void progress_end_line(progress_bar *bar) {
  if (bar->line_is_open) fputc('\n', stderr);
  bar->line_is_open = false;
}

/* A line that wraps cannot be redrawn. */
static int terminal_columns(void) {
  struct winsize size;
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col - 1 : 79;
}

static void draw(progress_bar *bar, const nntc_progress *p, double elapsed) {
  const double all_steps = fmin((double)p->epochs * (double)p->epoch_steps, (double)bar->step_limit);
  const double left = all_steps - (double)p->steps;
  const int filled = (int)(BAR_WIDTH * p->epoch_step / p->epoch_steps);
  char rate[64] = "", line[256];
  if (bar->steps_seen > 1 && elapsed > 0) {
    snprintf(rate, sizeof rate, "  %.0f %s/s  %.20s %s", (double)(bar->tokens ? bar->tokens : bar->samples) / elapsed,
             bar->tokens ? "tokens" : "samples",
             duration_text(left > 0 ? elapsed * left / (double)(bar->steps_seen - 1) : elapsed).text,
             left > 0 ? "left" : "in all");
  }
  snprintf(line, sizeof line, "epoch %" PRId64 "/%" PRId64 " [%.*s%*s] %3d%%  loss %#.4g%s", p->epoch, p->epochs,
           filled, "================", BAR_WIDTH - filled, "", (int)(100 * p->epoch_step / p->epoch_steps), p->loss,
           rate);
  if (bar->on_terminal) {
    fprintf(stderr, "\r%.*s\033[K", terminal_columns(), line);
  } else {
    print_message("%s", line);
  }
  bar->line_is_open = bar->on_terminal;
}

void progress_show(progress_bar *bar, const nntc_progress *progress) {
  const double now = seconds_now();
  if (++bar->steps_seen == 1) bar->first_step_at = now;
  if (bar->steps_seen > 1) bar->samples += progress->samples - (progress->epoch_step > 1 ? bar->epoch_samples : 0);
  if (bar->steps_seen > 1) bar->tokens += progress->step_tokens;
  bar->epoch_samples = progress->samples;

  const bool ends = progress->epoch_step == progress->epoch_steps || progress->steps >= bar->step_limit;
  if (!ends && now - bar->shown_at < (bar->on_terminal ? 0.1 : 3)) return;
  bar->shown_at = now;
  draw(bar, progress, now - bar->first_step_at);
  if (ends) progress_end_line(bar);
  if (!progress->validation) return;
  const scores validation = scores_of(bar->model, NNTC_LAST_VALIDATION, progress->validation);
  print_message("  validation: %s", scores_text(&validation).text);
}

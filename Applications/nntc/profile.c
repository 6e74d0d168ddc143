#include "profile.h"

#include <stdlib.h>
#include <string.h>

#include "roofline.h"
#include "support.h"

enum { STEPS_KEPT = 63 };

typedef struct {
  nntc_op_info info;
  float seconds[STEPS_KEPT];
  size_t runs;
} op_record;

struct profile {
  nntc_model *model;
  op_record *ops;
  size_t count, capacity, steps;
};

static void record_op(void *user_data, const nntc_op_info *op) {
  profile *p = user_data;
  const size_t index = (size_t)op->index;
  if (index >= p->capacity) {
    p->capacity = 2 * index + 1;
    op_record *more = allocate_or_exit(p->capacity, sizeof *more);
    if (p->count) memcpy(more, p->ops, p->count * sizeof *more);
    free(p->ops);
    p->ops = more;
  }
  if (index >= p->count) p->count = index + 1;
  p->ops[index].info = *op;
  p->ops[index].seconds[p->ops[index].runs++ % STEPS_KEPT] = (float)op->seconds;
}

profile *start_profile(nntc_model *model) {
  profile *p = allocate_or_exit(1, sizeof *p);
  p->model = model;
  nntc_model_observe(model, record_op, p);
  return p;
}

void count_profiled_step(profile *p) {
  if (p) p->steps++;
}

void release_profile(profile *p) {
  if (!p) return;
  nntc_model_observe(p->model, NULL, NULL);
  free(p->ops);
  free(p);
}

/* Leaves the ops that ran, each with its median time, and returns the sum of those. One that runs for each
 * micro-batch counts that many times. */
static double take_medians(profile *p) {
  double total = 0;
  size_t kept = 0;
  for (size_t i = 0; i < p->count; i++) {
    op_record *op = &p->ops[i];
    if (!op->runs) continue;
    const double runs_in_step = (double)op->runs / (double)p->steps;
    op->info.seconds = runs_in_step * median_of(op->seconds, op->runs < STEPS_KEPT ? op->runs : STEPS_KEPT);
    op->info.flop *= runs_in_step;
    op->info.bytes *= runs_in_step;
    total += op->info.seconds;
    p->ops[kept++] = *op;
  }
  p->count = kept;
  return total;
}

static double billions_per_second(double amount, double seconds) { return seconds > 0 ? 1e-9 * amount / seconds : 0; }

static void print_row(const nntc_op_info *op, double total, double peak) {
  printf("%9.3f %5.1f%% ", 1000 * op->seconds, 100 * op->seconds / total);
  const double gflops = billions_per_second(op->flop, op->seconds);
  if (op->flop > 0) {
    printf("%8.1f %6.0f%%", gflops, 100 * gflops / peak);
  } else {
    printf("%16s", "");
  }
  printf(" %7.1f  %-*s%s\n", billions_per_second(op->bytes, op->seconds), *op->layer ? 28 : 0, op->name, op->layer);
}

static int slowest_first(const void *left, const void *right) {
  const double a = ((const nntc_op_info *)left)->seconds, b = ((const nntc_op_info *)right)->seconds;
  return (a < b) - (a > b);
}

static void print_totals_by_name(const profile *p, double total, double peak) {
  nntc_op_info *sums = allocate_or_exit(p->count + 1, sizeof *sums);
  size_t names = 0;
  for (size_t i = 0; i < p->count; i++) {
    const nntc_op_info *op = &p->ops[i].info;
    size_t at = 0;
    while (at < names && strcmp(sums[at].name, op->name) != 0) at++;
    if (at == names) sums[names++] = (nntc_op_info){.name = op->name, .layer = ""};
    sums[at].seconds += op->seconds;
    sums[at].flop += op->flop;
    sums[at].bytes += op->bytes;
  }
  qsort(sums, names, sizeof *sums, slowest_first);
  for (size_t i = 0; i < names; i++) print_row(&sums[i], total, peak);
  free(sums);
}

void print_profile(profile *p) {
  static const char heading[] = "       ms  share  GFLOP/s of peak    GB/s  ";
  const nntc_plan_info *plan = nntc_model_plan(p->model);
  const double total = take_medians(p), peak = peak_gflops(plan->isa, plan->threads);
  printf("%s%-28s%s\n", heading, "op", "layer");
  for (size_t i = 0; i < p->count; i++) print_row(&p->ops[i].info, total, peak);
  printf("\n%sall ops of a kind\n", heading);
  print_totals_by_name(p, total, peak);
  printf("\nroofline: %.0f GFLOP/s, and %.1f GB/s beyond the caches\n", peak, peak_gbytes_per_second(plan->threads));
}

void add_profile_json(profile *p, json_t *report) {
  const nntc_plan_info *plan = nntc_model_plan(p->model);
  json_t *ops = json_array();
  take_medians(p);
  for (size_t i = 0; i < p->count; i++) {
    const nntc_op_info *op = &p->ops[i].info;
    json_array_append_new(ops, json_pack("{s:s, s:s, s:f, s:f, s:f}", "op", op->name, "layer", op->layer, "ms",
                                         1000 * op->seconds, "flop", op->flop, "bytes", op->bytes));
  }
  json_object_set_new(report, "peak_gflops", json_real(peak_gflops(plan->isa, plan->threads)));
  json_object_set_new(report, "peak_gbytes_per_second", json_real(peak_gbytes_per_second(plan->threads)));
  json_object_set_new(report, "ops", ops);
}

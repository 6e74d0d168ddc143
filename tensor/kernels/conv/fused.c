/* Shares out the lines of the result among tasks, and combines their partial sums in the order of the tasks. */
#include "tensor/kernels/conv/fused.h"

#include <string.h>

#include "tensor/kernels/gemm.h"

enum {
  MIN_TASK_PIXELS = 1024,  /* A thread gets several tasks only if each has this many, to pay for its partial sums. */
  MAX_TASK_PIXELS = 16384, /* A task's moments are in float, so its share is bounded to bound their rounding error. */
};

/* Tasks write their sums and scratch again and again. Closer than this, they lose lines to each other's hardware
 * prefetchers. */
enum { GAP_FLOATS = 1024 };

typedef struct {
  const nntc_kernels *kernels;
  const nntc_fused_method *method;
  const nntc_fused_conv *fused;
  bool forward;
  int64_t lines, width, channels; /* Of the result. */
  int64_t tasks, slots;
  int64_t packed_floats, sums_floats, partial_floats, partial_step, slot_floats;
  float *scratch;
} fused_plan;

static const nntc_fused_method *method_for(const nntc_conv *conv) {
  return conv->groups == 1 ? &nntc_fused_pointwise : &nntc_fused_depthwise;
}

bool nntc_fused_conv_suits(const nntc_device *device, const nntc_conv *conv) {
  return method_for(conv)->suits(device, conv);
}

static fused_plan plan_fused(const nntc_device *device, const nntc_conv *conv) {
  const nntc_window *window = &conv->window;
  const bool forward = conv->direction == NNTC_CONV_FORWARD;
  fused_plan plan = {.kernels = device->kernels,
                     .method = method_for(conv),
                     .forward = forward,
                     .lines = conv->batch * (forward ? window->y.out : window->y.in),
                     .width = forward ? window->x.out : window->x.in,
                     .channels = forward ? conv->out_channels : conv->in_channels};
  const int64_t filter_floats = conv->out_channels * nntc_window_taps(window) * (conv->in_channels / conv->groups);
  const int64_t pixels = plan.lines * plan.width, threads = device->thread_count;
  const int64_t tasks_each = nntc_max(pixels / (threads * MIN_TASK_PIXELS), 1);
  plan.tasks = nntc_tasks_for(device->thread_count, nntc_product_work(pixels, filter_floats, 4));
  plan.tasks = nntc_min(plan.tasks, threads * tasks_each);
  plan.tasks = forward ? nntc_max(plan.tasks, nntc_ceil_div(pixels, MAX_TASK_PIXELS))
                       : nntc_filter_gradient_tasks(conv, filter_floats, plan.tasks, device->thread_count);
  plan.tasks = nntc_min(plan.tasks, plan.lines);
  plan.slots = nntc_min(plan.tasks, threads);
  plan.packed_floats = nntc_scratch_floats(plan.method->packed_floats(plan.kernels, conv));
  plan.sums_floats = nntc_scratch_floats(plan.channels);
  plan.partial_floats = 2 * plan.sums_floats + (forward ? 0 : nntc_scratch_floats(filter_floats));
  const int64_t gap = plan.slots > 1 ? GAP_FLOATS : 0;
  plan.partial_step = plan.partial_floats + gap;
  plan.slot_floats = nntc_scratch_floats(plan.method->task_floats(plan.kernels, conv)) + gap;
  return plan;
}

size_t nntc_fused_conv_scratch_bytes(const nntc_device *device, const nntc_conv *conv) {
  const fused_plan plan = plan_fused(device, conv);
  return (size_t)(plan.packed_floats + plan.tasks * plan.partial_step + plan.slots * plan.slot_floats) * sizeof(float);
}

static float *partial_of(const fused_plan *plan, int64_t task) {
  return plan->scratch + plan->packed_floats + task * plan->partial_step;
}

static void run_task(const void *context, int64_t task, int slot) {
  const fused_plan *plan = context;
  float *partial = partial_of(plan, task);
  memset(partial, 0, (size_t)plan->partial_floats * sizeof *partial);
  plan->method->run(&(nntc_fused_task){.kernels = plan->kernels,
                                       .fused = plan->fused,
                                       .lines = nntc_share(plan->lines, 1, task, plan->tasks),
                                       .packed_filter = plan->scratch,
                                       .sums = {partial, partial + plan->sums_floats},
                                       .filter_gradient = partial + 2 * plan->sums_floats,
                                       .scratch = partial_of(plan, plan->tasks) + slot * plan->slot_floats});
}

/* This is the parallel variance formula. The results may replace the first range's moments. */
void nntc_merge_moments(float *mean, float *variance, const float *own_mean, const float *own_m2, nntc_range rows,
                        int64_t columns) {
  const double share = (double)nntc_length(rows) / (double)rows.end, per_row = 1 / (double)rows.end;
  for (int64_t c = 0; c < columns; c++) {
    const double old_mean = rows.begin ? mean[c] : own_mean[c], old_variance = rows.begin ? variance[c] : 0;
    const double delta = own_mean[c] - old_mean;
    mean[c] = (float)(old_mean + delta * share);
    variance[c] = (float)((old_variance + delta * delta * share) * (1 - share) + own_m2[c] * per_row);
  }
}

/* Leaves the total in the first task's place. */
static void combine_partials(const fused_plan *plan) {
  float *total = partial_of(plan, 0);
  for (int64_t task = 0; task < plan->tasks; task++) {
    const float *own = partial_of(plan, task);
    const nntc_range lines = nntc_share(plan->lines, 1, task, plan->tasks);
    if (plan->forward) {
      nntc_merge_moments(total, total + plan->sums_floats, own, own + plan->sums_floats,
                         (nntc_range){lines.begin * plan->width, lines.end * plan->width}, plan->channels);
    } else if (task) {
      plan->kernels->add(total, total, own, plan->partial_floats, false);
    }
  }
}

void nntc_fused_conv_run(const nntc_device *device, const nntc_fused_conv *fused, void *scratch) {
  fused_plan plan = plan_fused(device, &fused->conv);
  plan.fused = fused;
  plan.scratch = scratch;
  plan.method->pack(plan.kernels, &fused->conv, plan.scratch);
  nntc_threads_run(device->threads, plan.tasks, run_task, &plan);
  combine_partials(&plan);

  const float *total = partial_of(&plan, 0);
  float *const results[] = {plan.forward ? fused->mean : fused->sums,
                            plan.forward ? fused->variance : fused->centered_sums};
  for (int i = 0; i < 2; i++, total += plan.sums_floats) {
    if (results[i]) memcpy(results[i], total, (size_t)plan.channels * sizeof *total);
  }
  if (!plan.forward) plan.method->unpack(plan.kernels, &fused->conv, fused->filter_gradient, total);
}

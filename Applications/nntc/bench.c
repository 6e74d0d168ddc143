#include <stdlib.h>

#include "commands.h"
#include "plan_views.h"
#include "profile.h"
#include "support.h"

enum { FEWEST_STEPS = 3, MOST_STEPS_KEPT = 16384 };

typedef struct {
  float **arrays;
  size_t count;
} synthetic_batch;

static uint32_t next_random(uint64_t *state) {
  *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
  return (uint32_t)(*state >> 40);
}

/* Inputs are uniform in 0..1, labels are one-hot, and outputs are only room. */
static synthetic_batch make_batch(const nntc_model *model, nntc_port_kind kind) {
  synthetic_batch batch = {.count = port_count(model, kind)};
  batch.arrays = allocate_or_exit(batch.count, sizeof *batch.arrays);
  uint64_t state = kind;
  for (size_t i = 0; i < batch.count; i++) {
    const nntc_port_info *port = nntc_model_port(model, kind, i);
    const int64_t count = nntc_model_plan(model)->batch_size * port->elements,
                  width = port->shape.dims[port->shape.rank - 1];
    float *array = batch.arrays[i] = allocate_or_exit((size_t)count, sizeof *array);
    for (int64_t at = 0; kind == NNTC_PORT_INPUT && at < count; at++) array[at] = (float)next_random(&state) * 0x1p-24f;
    for (int64_t at = 0; kind == NNTC_PORT_LABEL && at < count; at += width) {
      array[at + next_random(&state) % width] = 1;
    }
  }
  return batch;
}

static void release_batch(synthetic_batch batch) {
  for (size_t i = 0; i < batch.count; i++) free(batch.arrays[i]);
  free(batch.arrays);
}

typedef struct {
  nntc_model *model;
  bool inference;
  synthetic_batch inputs, others; /* The labels, or for inference the outputs. */
  float *step_seconds;            /* The latest MOST_STEPS_KEPT, so that a long run takes no more memory. */
  int64_t steps;
  profile *profile;
} benchmark;

static nntc_status run_for(benchmark *b, double seconds, int64_t fewest_steps) {
  const int64_t samples = nntc_model_plan(b->model)->batch_size;
  const float *const *inputs = (const float *const *)b->inputs.arrays;
  const float *const *labels = (const float *const *)b->others.arrays;
  nntc_status status = NNTC_OK;
  double before = seconds_now();
  const double end = before + seconds;
  for (b->steps = 0; status == NNTC_OK && (before < end || b->steps < fewest_steps); b->steps++) {
    status = b->inference ? nntc_model_predict(b->model, samples, inputs, b->others.arrays)
                          : nntc_model_train_batch(b->model, samples, inputs, labels, NULL);
    const double after = seconds_now();
    count_profiled_step(b->profile);
    b->step_seconds[b->steps % MOST_STEPS_KEPT] = (float)(after - before);
    before = after;
  }
  return status;
}

static benchmark make_benchmark(nntc_model *model, bool inference) {
  return (benchmark){model, inference, make_batch(model, NNTC_PORT_INPUT),
                     make_batch(model, inference ? NNTC_PORT_OUTPUT : NNTC_PORT_LABEL),
                     allocate_or_exit(MOST_STEPS_KEPT, sizeof(float))};
}

static void release_benchmark(benchmark *b) {
  release_profile(b->profile);
  free(b->step_seconds);
  release_batch(b->inputs);
  release_batch(b->others);
}

static double median_step_ms(benchmark *b) {
  return 1000 * median_of(b->step_seconds, b->steps < MOST_STEPS_KEPT ? (size_t)b->steps : MOST_STEPS_KEPT);
}

nntc_status time_inference(nntc_model *model, double seconds, double *milliseconds) {
  benchmark b = make_benchmark(model, true);
  const nntc_status status = run_for(&b, seconds, FEWEST_STEPS);
  *milliseconds = median_step_ms(&b);
  release_benchmark(&b);
  return status;
}

static int report(const arguments *args, benchmark *b) {
  const double median_ms = median_step_ms(b);
  const nntc_plan_info *plan = nntc_model_plan(b->model);
  if (has_option(args, OPTION_JSON)) {
    json_t *object =
        json_pack("{s:f, s:I, s:I, s:s, s:s, s:i}", "step_ms", median_ms, "steps", (json_int_t)b->steps, "pool_bytes",
                  (json_int_t)plan->pool_bytes, "isa", plan->isa, "gemm", plan->gemm, "threads", plan->threads);
    if (b->profile) add_profile_json(b->profile, object);
    return print_json(object);
  }
  if (b->profile) print_profile(b->profile);
  printf("step: %.4g ms, the median of %s; %.0f samples/s, with %s matrix products\n", median_ms,
         count_phrase(b->steps).text, 1000 * (double)plan->batch_size / median_ms, plan->gemm);
  print_pool_summary(stdout, plan);
  return EXIT_DONE;
}

static int bench(const arguments *args, nntc_model *model) {
  const double seconds = option_number(args, OPTION_SECONDS, 2);
  benchmark b = make_benchmark(model, has_option(args, OPTION_INFERENCE));
  int status = exit_status(run_for(&b, seconds / 10, 1));
  if (has_option(args, OPTION_PROFILE)) b.profile = start_profile(model);
  if (status == EXIT_DONE) status = exit_status(run_for(&b, seconds, FEWEST_STEPS));
  if (status == EXIT_DONE) status = report(args, &b);
  release_benchmark(&b);
  return status;
}

int run_bench(const arguments *args) {
  const nntc_mode mode = has_option(args, OPTION_INFERENCE) ? NNTC_INFERENCE : NNTC_TRAINING;
  opened_model opened;
  nntc_status status = open_model(args, &opened);
  /* It would have the real samples read. */
  if (status == NNTC_OK) status = nntc_model_set(opened.model, "train_set", "standardize", NULL);
  if (status == NNTC_OK) status = compile_and_load(args, opened.model, mode, args->of[OPTION_LOAD]);
  if (status == NNTC_OK) status = nntc_model_accept_initial_weights(opened.model);
  if (status == NNTC_OK) mute_notices(&opened);
  const int result = status == NNTC_OK ? bench(args, opened.model) : exit_status(status);
  close_model(&opened);
  return result;
}

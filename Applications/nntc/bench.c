#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "plan_views.h"
#include "profile.h"
#include "support.h"

enum { MIN_STEPS = 3, MAX_STEPS_KEPT = 16384 };

typedef struct {
  float **arrays;
  size_t count;
} synthetic_batch;

static uint32_t next_random(uint64_t *state) {
  *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
  return (uint32_t)(*state >> 40);
}

/* Inputs are uniform in 0..1, or zeros if they must be whole. Labels are one-hot, and outputs are only allocated. */
static synthetic_batch make_batch(const nntc_model *model, nntc_port_kind kind) {
  synthetic_batch batch = {.count = port_count(model, kind)};
  batch.arrays = allocate_or_exit(batch.count, sizeof *batch.arrays);
  uint64_t state = kind;
  for (size_t i = 0; i < batch.count; i++) {
    const nntc_port_info *port = nntc_model_port(model, kind, i);
    const int64_t count = nntc_model_plan(model)->batch_size * port->elements,
                  width = port->shape.rank ? port->shape.dims[port->shape.rank - 1] : 1;
    float *array = batch.arrays[i] = allocate_or_exit((size_t)count, sizeof *array);
    const float unit = port->is_imported && strcmp(port->dtype, "fp32") != 0 ? 0 : 0x1p-24f;
    for (int64_t at = 0; kind == NNTC_PORT_INPUT && at < count; at++) array[at] = (float)next_random(&state) * unit;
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
  float *step_seconds;            /* The latest MAX_STEPS_KEPT, so that a long run takes no more memory. */
  int64_t steps;
  profile *profile;
} benchmark;

static nntc_status run_for(benchmark *b, double seconds, int64_t min_steps) {
  const int64_t samples = nntc_model_plan(b->model)->batch_size;
  const float *const *inputs = (const float *const *)b->inputs.arrays;
  const float *const *labels = (const float *const *)b->others.arrays;
  double before = seconds_now();
  const double end = before + seconds;
  for (b->steps = 0; before < end || b->steps < min_steps; b->steps++) {
    TRY(b->inference ? nntc_model_predict(b->model, samples, inputs, b->others.arrays)
                     : nntc_model_train_batch(b->model, samples, inputs, labels, NULL));
    const double after = seconds_now();
    count_profiled_step(b->profile);
    b->step_seconds[b->steps % MAX_STEPS_KEPT] = (float)(after - before);
    before = after;
  }
  return NNTC_OK;
}

static benchmark make_benchmark(nntc_model *model, bool inference) {
  return (benchmark){model, inference, make_batch(model, NNTC_PORT_INPUT),
                     make_batch(model, inference ? NNTC_PORT_OUTPUT : NNTC_PORT_LABEL),
                     allocate_or_exit(MAX_STEPS_KEPT, sizeof(float))};
}

static void release_benchmark(benchmark *b) {
  release_profile(b->profile);
  free(b->step_seconds);
  release_batch(b->inputs);
  release_batch(b->others);
}

static double median_step_ms(benchmark *b) {
  return 1000 * median_of(b->step_seconds, b->steps < MAX_STEPS_KEPT ? (size_t)b->steps : MAX_STEPS_KEPT);
}

nntc_status time_inference(nntc_model *model, double seconds, double *milliseconds) {
  benchmark b = make_benchmark(model, true);
  const nntc_status status = run_for(&b, seconds, MIN_STEPS);
  *milliseconds = status == NNTC_OK ? median_step_ms(&b) : 0;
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
         count_text(b->steps).text, 1000 * (double)plan->batch_size / median_ms, plan->gemm);
  print_pool_summary(stdout, plan);
  return EXIT_DONE;
}

static nntc_status warm_up_and_run(const arguments *args, benchmark *b) {
  const double seconds = option_number(args, OPTION_SECONDS, 2);
  TRY(run_for(b, seconds / 10, 1));
  if (has_option(args, OPTION_PROFILE)) b->profile = start_profile(b->model);
  return run_for(b, seconds, MIN_STEPS);
}

static int bench(const arguments *args, nntc_model *model) {
  benchmark b = make_benchmark(model, has_option(args, OPTION_INFERENCE));
  const nntc_status status = warm_up_and_run(args, &b);
  const int result = status == NNTC_OK ? report(args, &b) : exit_status(status);
  release_benchmark(&b);
  return result;
}

static nntc_status open_for_benchmark(const arguments *args, opened_model *opened) {
  const nntc_mode mode = has_option(args, OPTION_INFERENCE) ? NNTC_INFERENCE : NNTC_TRAINING;
  TRY(open_model(args, opened));
  TRY(nntc_model_set(opened->model, "train_set", "standardize", NULL)); /* Standardizing would read the dataset. */
  TRY(compile_and_load(args, opened->model, mode, args->of[OPTION_LOAD]));
  TRY(nntc_model_accept_initial_weights(opened->model));
  mute_warnings(opened);
  return NNTC_OK;
}

int run_bench(const arguments *args) {
  opened_model opened;
  const nntc_status status = open_for_benchmark(args, &opened);
  const int result = status == NNTC_OK ? bench(args, opened.model) : exit_status(status);
  close_model(&opened);
  return result;
}

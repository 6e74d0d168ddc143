#include "nntrainer-c/integer/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "nntrainer-c/runtime/datasets.h"
#include "tensor/ops/memory_ops.h"

enum {
  DEFAULT_SAMPLES = 1024,
  FEWEST_TO_FIND_OUTLIERS = 20,
  SAMPLES_PER_OUTLIER = 50,
  OUTLIER_GAP = 64, /* Across a smaller one, 16 bits hold both the tail and the rest. */
};

static nntc_status open_training_set(nntc_samples *s, nntc_region *region) {
  nntc_engine *engine = s->engine;
  const nntc_settings *settings = &engine->blueprint.settings;
  if (!settings->data[NNTC_TRAIN_SET].section) {
    return nntc_blame_document(NNTC_FAIL(NNTC_BAD_MODEL, "there is no [train_set] section, and no inputs are given"),
                               settings->document);
  }
  const nntc_status status = nntc_engine_open_dataset(engine, NNTC_TRAIN_SET);
  if (status == NNTC_BAD_DATA || status == NNTC_BAD_MODEL) return nntc_engine_open_unlabeled(engine, &s->unlabeled);
  NNTC_TRY(status);
  s->dataset = &engine->datasets[NNTC_TRAIN_SET];
  if (s->dataset->source.kind->fetch) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a generator cannot give the same samples twice, so pass them in the options");
  }
  const nntc_ports ports = s->dataset->source.label_ports;
  if (!(s->labels = NNTC_NEW(region, float *, ports.count))) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < ports.count; i++) {
    s->labels[i] = NNTC_NEW(region, float, (size_t)(settings->model.batch_size * ports.items[i].info.elements));
    if (!s->labels[i]) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

static nntc_status read_sample(const nntc_samples *s, int64_t sample, int64_t row) {
  const nntc_engine *engine = s->engine;
  const nntc_ports ports = engine->report.ports[NNTC_PORT_INPUT];
  if (!s->inputs) return nntc_dataset_read(s->dataset, sample, row, engine->batch_inputs, s->labels);
  for (size_t i = 0; i < ports.count; i++) {
    const nntc_port *port = &ports.items[i];
    if (!s->inputs[i]) return NNTC_FAIL(NNTC_BAD_CALL, "the input for layer '%s' is null", port->info.layer);
    const float *values = s->inputs[i] + sample * port->info.elements;
    NNTC_TRY(nntc_check_samples(port, false, sample, 1, values));
    memcpy(engine->batch_inputs[i] + row * port->info.elements, values, (size_t)port->info.elements * sizeof *values);
  }
  return nntc_preprocess_row(engine->schema, ports, NULL, sample, row, engine->batch_inputs);
}

int nntc_compare_floats(const void *a, const void *b) {
  const float x = *(const float *)a, y = *(const float *)b;
  return (x > y) - (x < y);
}

/* The largest magnitude below a wide gap that only a few samples lie above. A long tail has no such gap. */
static float outlier_threshold(float *magnitudes, int64_t count) {
  qsort(magnitudes, (size_t)count, sizeof *magnitudes, nntc_compare_floats);
  if (count < FEWEST_TO_FIND_OUTLIERS || isinf(magnitudes[count - 1])) return INFINITY;
  for (int64_t i = count - nntc_max(count / SAMPLES_PER_OUTLIER, 1); i < count; i++) {
    if (magnitudes[i - 1] > 0 && magnitudes[i] >= OUTLIER_GAP * magnitudes[i - 1]) return magnitudes[i - 1];
  }
  return INFINITY;
}

static nntc_status move_outliers_last(nntc_samples *s, nntc_region *region) {
  nntc_engine *engine = s->engine;
  const nntc_ports ports = engine->report.ports[NNTC_PORT_INPUT];
  const size_t count = (size_t)s->count;
  float *magnitudes = NNTC_NEW(region, float, count *(ports.count + 1));
  bool *is_outlier = NNTC_NEW(region, bool, count);
  if (!magnitudes || !is_outlier) return NNTC_NO_MEMORY;
  nntc_program *program;
  NNTC_TRY(nntc_engine_prepare(engine, NNTC_TO_PREDICT, engine->report.plan.batch_size, &program));
  for (size_t i = 0; i < count; i++) {
    NNTC_TRY(read_sample(s, s->order[i], 0));
    for (size_t port = 0; port < ports.count; port++) {
      float low = 0, high = 0;
      program->device.kernels->widen_range(&low, &high, false, engine->batch_inputs[port],
                                           ports.items[port].info.elements);
      magnitudes[port * count + i] = fmaxf(-low, high);
    }
  }
  for (size_t port = 0; port < ports.count; port++) {
    if (ports.items[port].is_mask || ports.items[port].indices) continue;
    float *sorted = memcpy(magnitudes + ports.count * count, magnitudes + port * count, count * sizeof *sorted);
    const float threshold = outlier_threshold(sorted, s->count);
    for (size_t i = 0; i < count; i++) is_outlier[i] |= magnitudes[port * count + i] > threshold;
  }
  for (size_t i = 0; i < count; i++) {
    if (is_outlier[i]) continue;
    const int64_t sample = s->order[i];
    s->order[i] = s->order[s->inliers];
    s->order[s->inliers++] = sample;
  }
  if (!s->inliers) s->inliers = s->count;
  return NNTC_OK;
}

nntc_status nntc_samples_open(nntc_samples *s, nntc_engine *engine, const nntc_integer_options *options,
                              nntc_region *region) {
  *s = (nntc_samples){engine, options->inputs, .dataset = &s->unlabeled};
  if (options->inputs) {
    NNTC_TRY(nntc_engine_need_standardization(engine));
  } else {
    NNTC_TRY(options->input_paths ? nntc_engine_open_inputs(engine, options->input_paths, &s->unlabeled)
                                  : open_training_set(s, region));
  }
  const int64_t offered = options->inputs ? options->samples : s->dataset->samples;
  s->count = nntc_min(offered, options->samples ? options->samples : DEFAULT_SAMPLES);
  if (s->count < 1) return NNTC_FAIL(NNTC_BAD_DATA, "there are no samples");
  if (!(s->order = NNTC_NEW(region, int64_t, (size_t)s->count))) return NNTC_NO_MEMORY;
  const uint64_t key = nntc_random_bits((uint64_t)engine->blueprint.settings.model.seed, 0);
  for (int64_t i = 0; i < s->count; i++) s->order[i] = nntc_random_order(key, offered, i);
  return move_outliers_last(s, region);
}

void nntc_samples_close(nntc_samples *s) { nntc_dataset_close(&s->unlabeled); }

nntc_status nntc_samples_run(const nntc_samples *s, nntc_purpose purpose, int64_t count, nntc_batch_fn *see,
                             void *self) {
  nntc_engine *engine = s->engine;
  const int64_t batch_size = engine->report.plan.batch_size;
  for (int64_t first = 0; first < count; first += batch_size) {
    nntc_program *program;
    NNTC_TRY(nntc_engine_prepare(engine, purpose, batch_size, &program));
    const nntc_ports labels = engine->report.ports[NNTC_PORT_LABEL];
    for (size_t i = 0; purpose != NNTC_TO_PREDICT && i < labels.count; i++) {
      memset(engine->batch_labels[i], 0, (size_t)(batch_size * labels.items[i].info.elements) * sizeof(float));
    }
    for (int64_t row = 0; row < batch_size; row++) NNTC_TRY(read_sample(s, s->order[(first + row) % count], row));
    nntc_pager pager = {{&engine->pool.state_file, &engine->pool.arena_file}, 1};
    const nntc_step step = {.pager = engine->report.plan.swap_bytes ? &pager : NULL, .averages = engine->averages};
    NNTC_TRY(nntc_program_run(program, &step, (nntc_watch){.poison = engine->watch.poison}));
    if (see) see(self, program, (nntc_range){first, nntc_min(first + batch_size, count)});
  }
  return NNTC_OK;
}

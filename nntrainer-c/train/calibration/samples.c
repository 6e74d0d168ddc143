#include "nntrainer-c/train/calibration/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "nntrainer-c/data/splits.h"
#include "nntrainer-c/model/batches.h"

/* The FLOP limit of a pass over the samples, where calibration may choose their number. */
#define MAX_FLOP 3e10

enum {
  DEFAULT_SAMPLES = 1024,
  MAX_EXTREME_SAMPLES = 1024,
  MIN_AFFORDABLE = 64,
  MAX_AFFORDABLE = 1 << 18,
  FLOP_TO_READ_ELEMENT = 256,
  MAX_TEXTS_AT_ONCE = 8,
  MAX_SCANNED_COLUMNS = 256,
  EXTREMES_PER_COLUMN = 4,
  MIN_TO_FIND_OUTLIERS = 20,
  SAMPLES_PER_OUTLIER = 50,
  OUTLIER_GAP = 64, /* Across a smaller one, 16 bits hold both the tail and the rest. */
};

static nntc_status open_training_set(nntc_samples *s, nntc_region *region) {
  nntc_compiled_model *model = s->model;
  const nntc_settings *settings = nntc_settings_of(model);
  if (!nntc_splits_of(model)->configs[NNTC_TRAIN_SET].section) {
    return nntc_locate_error_in_file(
        NNTC_FAIL(NNTC_BAD_MODEL, "there is no [train_set] section, and no inputs are given"), settings->document);
  }
  const nntc_status status = nntc_splits_open(nntc_splits_of(model), NNTC_TRAIN_SET);
  if (status == NNTC_BAD_DATA || status == NNTC_BAD_MODEL) {
    return nntc_splits_open_unlabeled(nntc_splits_of(model), &s->unlabeled);
  }
  NNTC_TRY(status);
  s->dataset = &nntc_splits_of(model)->datasets[NNTC_TRAIN_SET];
  if (s->dataset->source.kind->fetch) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a generator cannot give the same samples twice, so pass them in the options");
  }
  const nntc_ports ports = nntc_dataset_label_ports(s->dataset);
  if (!(s->labels = NNTC_NEW(region, nntc_tensor, ports.count))) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < ports.count; i++) {
    s->labels[i] = nntc_port_tensor(&ports.items[i], settings->model.batch_size);
    s->labels[i].data = nntc_region_allocate(region, 1, nntc_tensor_bytes(&s->labels[i]));
    if (!s->labels[i].data) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

static nntc_status read_sample(const nntc_samples *s, int64_t sample, int64_t row) {
  const nntc_compiled_model *model = s->model;
  const nntc_ports ports = s->module.ports[NNTC_PORT_INPUT];
  if (!s->inputs) return nntc_dataset_read(s->dataset, sample, row, model->session.inputs, s->labels);
  for (size_t i = 0; i < ports.count; i++) {
    NNTC_TRY(nntc_fill_port_from_array(&ports.items[i], s->inputs[i], (nntc_range){sample, sample + 1},
                                       nntc_sample_of(&model->session.inputs[i], row)));
  }
  return nntc_preprocess_row(&model->store->schema, ports, NULL, sample, row, model->session.inputs);
}

static int64_t affordable_samples(const nntc_program *program) {
  double flop = 0;
  for (size_t i = 0; i < program->graph.ops.count; i++) {
    const nntc_op *op = &program->graph.ops.items[i];
    const nntc_call call = nntc_program_call(program, i);
    if (op->type->flop && !op->is_recomputed) flop += op->type->flop(&call);
  }
  const double to_read = FLOP_TO_READ_ELEMENT * (double)nntc_ports_elements(program->ports[NNTC_PORT_INPUT]);
  const double of_sample = to_read + flop * (double)program->graph.micro_batches / (double)program->sizes.batch;
  return (int64_t)fmin(fmax(MAX_FLOP / of_sample, MIN_AFFORDABLE), MAX_AFFORDABLE);
}

/* The greatest values of one element of an input or output, and of its negation, in descending order. */
typedef struct {
  float tops[2][EXTREMES_PER_COLUMN];
} column_extremes;

/* A new record is extreme. So are the first few values far from the rest, which tell a rare class from a lone
 * outlier. */
static bool is_extreme(const column_extremes *column, float value) {
  const float width = column->tops[0][EXTREMES_PER_COLUMN - 1] + column->tops[1][EXTREMES_PER_COLUMN - 1];
  for (int side = 0; side < 2; side++) {
    const float *tops = column->tops[side], outward = side ? -value : value;
    if (outward > tops[0] + width / 16 || outward > tops[EXTREMES_PER_COLUMN - 1] + width / 2) return true;
  }
  return false;
}

static void insert_descending(float *tops, float value) {
  for (int i = 0; i < EXTREMES_PER_COLUMN; i++) {
    const float old = tops[i];
    if (!(value > old)) continue;
    tops[i] = value;
    value = old;
  }
}

static bool has_magnitudes(const nntc_port *port) {
  return !port->is_mask && !port->indices && port->dtype == &nntc_dtype_fp32;
}

static int64_t scanned_columns(const nntc_port *port) {
  return !has_magnitudes(port) || port->info.elements > MAX_SCANNED_COLUMNS ? 0 : port->info.elements;
}

static nntc_status new_extremes(nntc_ports ports, nntc_region *region, column_extremes **columns) {
  size_t count = 0;
  for (size_t i = 0; i < ports.count; i++) count += (size_t)scanned_columns(&ports.items[i]);
  if (!(*columns = NNTC_NEW(region, column_extremes, count + 1))) return NNTC_NO_MEMORY;
  for (column_extremes *column = *columns; column < *columns + count; column++) {
    for (int i = 0; i < EXTREMES_PER_COLUMN; i++) column->tops[0][i] = column->tops[1][i] = -INFINITY;
  }
  return NNTC_OK;
}

/* Marks the rows of one port's batch that are extreme, and returns the columns of the next port. */
static column_extremes *take_extreme_rows(column_extremes *columns, const nntc_port *port, const float *values,
                                          int64_t rows, bool *is_taken) {
  const int64_t count = scanned_columns(port);
  for (int64_t row = 0; row < rows; row++, values += count) {
    for (int64_t i = 0; i < count && !is_taken[row]; i++) is_taken[row] = is_extreme(&columns[i], values[i]);
    for (int64_t i = 0; i < count && is_taken[row]; i++) {
      insert_descending(columns[i].tops[0], values[i]);
      insert_descending(columns[i].tops[1], -values[i]);
    }
  }
  return columns + count;
}

/* A random draw misses rare classes and the ends of long tails, and its ranges would clamp them. So the float model
 * runs as many samples as it can afford, and those with an extreme input or output join the draw. */
static nntc_status add_extremes(nntc_samples *s, uint64_t key, int64_t offered, nntc_region *region) {
  nntc_compiled_model *model = s->model;
  const nntc_ports inputs = s->module.ports[NNTC_PORT_INPUT], outputs = s->module.ports[NNTC_PORT_OUTPUT];
  const int64_t batch_size = model->session.plan.batch_size, drawn = s->count, end = nntc_min(offered, s->affordable);
  if (end <= drawn) return NNTC_OK;
  column_extremes *of_inputs, *of_outputs;
  NNTC_TRY(new_extremes(inputs, region, &of_inputs));
  NNTC_TRY(new_extremes(outputs, region, &of_outputs));
  bool *is_taken = NNTC_NEW(region, bool, (size_t)batch_size);
  if (!is_taken) return NNTC_NO_MEMORY;
  for (int64_t first = 0; first < end && s->count < drawn + MAX_EXTREME_SAMPLES; first += batch_size) {
    const int64_t rows = nntc_min(batch_size, end - first);
    nntc_program *program;
    NNTC_TRY(nntc_prepare_program(model, NNTC_PHASE_PREDICT, s->module.max_sizes, &program));
    for (int64_t row = 0; row < batch_size; row++) {
      NNTC_TRY(read_sample(s, nntc_random_order(key, offered, (first + row) % end), row));
      is_taken[row] = first + row < drawn;
    }
    column_extremes *columns = of_inputs;
    for (size_t i = 0; i < inputs.count; i++) {
      columns = take_extreme_rows(columns, &inputs.items[i], model->session.inputs[i].data, rows, is_taken);
    }
    NNTC_TRY(nntc_session_run_silently(&model->session, program));
    columns = of_outputs;
    for (size_t i = 0; i < outputs.count; i++) {
      const float *values = nntc_program_result(program, NNTC_RESULT_OUTPUTS + i);
      columns = take_extreme_rows(columns, &outputs.items[i], values, rows, is_taken);
    }
    for (int64_t row = nntc_max(drawn - first, 0); row < rows && s->count < drawn + MAX_EXTREME_SAMPLES; row++) {
      if (is_taken[row]) s->order[s->count++] = nntc_random_order(key, offered, first + row);
    }
  }
  return NNTC_OK;
}

int nntc_compare_floats(const void *a, const void *b) {
  const float x = *(const float *)a, y = *(const float *)b;
  return (x > y) - (x < y);
}

/* The largest magnitude below a wide gap that only a few samples lie above. A long tail has no such gap. */
static float outlier_threshold(float *magnitudes, int64_t count) {
  qsort(magnitudes, (size_t)count, sizeof *magnitudes, nntc_compare_floats);
  if (count < MIN_TO_FIND_OUTLIERS || isinf(magnitudes[count - 1])) return INFINITY;
  for (int64_t i = count - nntc_max(count / SAMPLES_PER_OUTLIER, 1); i < count; i++) {
    if (magnitudes[i - 1] > 0 && magnitudes[i] >= OUTLIER_GAP * magnitudes[i - 1]) return magnitudes[i - 1];
  }
  return INFINITY;
}

typedef enum { INLIER, OUTLIER, CORRUPT } sample_kind;

typedef struct {
  int64_t index;
  sample_kind kind;
} drawn_sample;

/* Appends the samples of one kind to the first `count` of the order, and returns the new count. */
static int64_t place_kind(nntc_samples *s, const drawn_sample *drawn, sample_kind kind, int64_t count) {
  for (int64_t i = 0; i < s->count; i++) {
    if (drawn[i].kind == kind) s->order[count++] = drawn[i].index;
  }
  return count;
}

static nntc_status move_outliers_last(nntc_samples *s, nntc_region *region) {
  nntc_compiled_model *model = s->model;
  const nntc_ports ports = s->module.ports[NNTC_PORT_INPUT];
  const size_t count = (size_t)s->count;
  float *magnitudes = NNTC_NEW(region, float, count *(ports.count + 1));
  drawn_sample *drawn = NNTC_NEW(region, drawn_sample, count);
  if (!magnitudes || !drawn) return NNTC_NO_MEMORY;
  nntc_program *program;
  NNTC_TRY(nntc_prepare_program(model, NNTC_PHASE_PREDICT, s->module.max_sizes, &program));
  for (size_t i = 0; i < count; i++) {
    drawn[i] = (drawn_sample){s->order[i], INLIER};
    NNTC_TRY(read_sample(s, s->order[i], 0));
    for (size_t port = 0; port < ports.count; port++) {
      if (!has_magnitudes(&ports.items[port])) continue;
      float low = 0, high = 0;
      program->device.kernels->update_min_max(&low, &high, false, model->session.inputs[port].data,
                                              ports.items[port].info.elements);
      magnitudes[port * count + i] = fmaxf(-low, high);
    }
  }
  for (size_t port = 0; port < ports.count; port++) {
    if (!has_magnitudes(&ports.items[port])) continue;
    float *sorted = memcpy(magnitudes + ports.count * count, magnitudes + port * count, count * sizeof *sorted);
    const float threshold = outlier_threshold(sorted, s->count);
    for (size_t i = 0; i < count; i++) {
      const float magnitude = magnitudes[port * count + i];
      if (magnitude <= threshold || drawn[i].kind == CORRUPT) continue;
      drawn[i].kind = magnitude > NNTC_LARGEST_RANGE ? CORRUPT : OUTLIER;
    }
  }
  s->inliers = place_kind(s, drawn, INLIER, 0);
  s->trusted = place_kind(s, drawn, OUTLIER, s->inliers);
  place_kind(s, drawn, CORRUPT, s->trusted);
  if (!s->inliers) s->inliers = s->trusted = s->count;
  return NNTC_OK;
}

int64_t nntc_samples_limit(const nntc_integer_options *options) {
  return options->samples ? options->samples : DEFAULT_SAMPLES + MAX_EXTREME_SAMPLES;
}

static uint64_t order_key(const nntc_compiled_model *model) { return nntc_random_bits(model->store->seed, 0); }

nntc_status nntc_samples_draw(nntc_samples *s, nntc_compiled_model *model, const nntc_integer_options *options,
                              int64_t length, nntc_region *region) {
  *s = (nntc_samples){model, options->inputs, .dataset = &s->unlabeled};
  if (options->inputs) {
    NNTC_TRY(nntc_splits_fit_preprocessing(nntc_splits_of(model)));
  } else if (options->input_tensors) {
    NNTC_TRY(nntc_open_input_tensors(model, (const nntc_tensor *const *)options->input_tensors, &s->unlabeled));
  } else {
    NNTC_TRY(options->input_paths ? nntc_splits_open_inputs(nntc_splits_of(model), options->input_paths, &s->unlabeled)
                                  : open_training_set(s, region));
  }
  const nntc_module *module = options->inputs ? nntc_module_of(model) : s->dataset->source.module;
  NNTC_TRY(nntc_module_at_length(module, length ? length : module->max_sizes.length, region, &s->module));
  const int64_t offered = options->inputs ? options->samples : s->dataset->samples;
  s->count = nntc_min(offered, options->samples ? options->samples : DEFAULT_SAMPLES);
  if (s->count < 1) return NNTC_FAIL(NNTC_BAD_DATA, "there are no samples");
  s->order = NNTC_NEW(region, int64_t, (size_t)nntc_min(offered, nntc_samples_limit(options)));
  if (!s->order) return NNTC_NO_MEMORY;
  for (int64_t i = 0; i < s->count; i++) s->order[i] = nntc_random_order(order_key(model), offered, i);
  return NNTC_OK;
}

nntc_status nntc_samples_open(nntc_samples *s, nntc_compiled_model *model, const nntc_integer_options *options,
                              int64_t length, bool adds_extremes, nntc_region *region) {
  NNTC_TRY(nntc_samples_draw(s, model, options, length, region));
  nntc_program *program;
  NNTC_TRY(nntc_prepare_program(model, NNTC_PHASE_PREDICT, s->module.max_sizes, &program));
  s->affordable = affordable_samples(program);
  if (adds_extremes && !options->samples) NNTC_TRY(add_extremes(s, order_key(model), s->dataset->samples, region));
  return move_outliers_last(s, region);
}

void nntc_samples_close(nntc_samples *s) { nntc_dataset_close(&s->unlabeled); }

static void clear_labels(const nntc_samples *s, nntc_phase phase) {
  const nntc_tensor *labels = s->model->session.labels;
  for (size_t i = 0; phase != NNTC_PHASE_PREDICT && i < s->module.ports[NNTC_PORT_LABEL].count; i++) {
    memset(labels[i].data, 0, nntc_tensor_bytes(&labels[i]));
  }
}

static nntc_status shorten_batch(const nntc_samples *s, int64_t first, nntc_sizes *sizes) {
  const nntc_data_kind *kind = s->dataset->source.kind;
  const int64_t most = nntc_min(sizes->batch, MAX_TEXTS_AT_ONCE);
  NNTC_TRY(kind->sample_length(s->dataset, s->order[first], &sizes->length));
  for (sizes->batch = 1; sizes->batch < most; sizes->batch++) {
    int64_t length;
    NNTC_TRY(kind->sample_length(s->dataset, s->order[first + sizes->batch], &length));
    if (length != sizes->length) break;
  }
  return NNTC_OK;
}

nntc_status nntc_samples_stage(const nntc_samples *s, nntc_phase phase, int64_t first, nntc_program **program) {
  nntc_sizes sizes = {nntc_min(s->model->session.plan.batch_size, s->count - first), s->module.max_sizes.length};
  if (!s->inputs && s->dataset->source.kind->sample_length) NNTC_TRY(shorten_batch(s, first, &sizes));
  NNTC_TRY(nntc_prepare_program(s->model, phase, sizes, program));
  clear_labels(s, phase);
  for (int64_t row = 0; row < sizes.batch; row++) NNTC_TRY(read_sample(s, s->order[first + row], row));
  return NNTC_OK;
}

nntc_status nntc_samples_run(const nntc_samples *s, nntc_phase phase, nntc_range range, nntc_batch_fn *on_batch,
                             void *self) {
  nntc_compiled_model *model = s->model;
  const int64_t batch_size = model->session.plan.batch_size;
  for (int64_t first = range.begin; first < range.end; first += batch_size) {
    nntc_program *program;
    NNTC_TRY(nntc_prepare_program(model, phase, s->module.max_sizes, &program));
    clear_labels(s, phase);
    for (int64_t row = 0; row < batch_size; row++) {
      NNTC_TRY(read_sample(s, s->order[range.begin + (first - range.begin + row) % nntc_length(range)], row));
    }
    NNTC_TRY(nntc_session_run_silently(&model->session, program));
    if (on_batch) on_batch(self, program, (nntc_range){first, nntc_min(first + batch_size, range.end)});
  }
  return NNTC_OK;
}

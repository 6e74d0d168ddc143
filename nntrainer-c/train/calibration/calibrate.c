#include "nntrainer-c/train/calibration/calibrate.h"

#include <float.h>
#include <math.h>

#include "base/text.h"
#include "graph/ops/running_statistics.h"
#include "nntrainer-c/params/values.h"
#include "nntrainer-c/train/calibration/histogram.h"

/* The degradation that one tensor may cause, and that all together may cause before the first limit is halved. */
#define TENSOR_TOLERANCE 0.05
#define MODEL_TOLERANCE 0.15

enum { SEARCH_ROUNDS = 4, MIN_TRAINING_SAMPLES = 8 };

typedef struct nntc_calibrated_tensor {
  nntc_precision *precision;
  nntc_code_type initial, chosen;
  bool is_rounded; /* The weight has been rounded in place. */
  nntc_histogram *histogram;
  float *lows, *highs; /* By column, where they are wanted. */
} calibrated_tensor;

static const nntc_format QINT8 = {.dtype = &nntc_dtype_qint8};

static nntc_precisions *precisions_of(const nntc_calibrator *c) {
  return c->model->session.compiler.integer.precisions;
}
static calibrated_tensor *end_of(const nntc_calibrator *c) { return c->tensors + precisions_of(c)->list.count; }

static nntc_parameter *parameter_of(const nntc_compiled_model *model, const nntc_precision *precision) {
  return &nntc_parameters_of(model)->list.items[precision->parameter];
}

static nntc_interval *range_of(const nntc_calibrator *c, const calibrated_tensor *t) {
  return parameter_of(c->model, t->precision)->tensor.data;
}

static bool has_range(const calibrated_tensor *t) { return t->precision->kind == NNTC_CALIBRATED_ACTIVATION; }

static bool uses_histograms(const nntc_integer_options *options) {
  return options->calibration == NNTC_CALIBRATE_PERCENTILE || options->calibration == NNTC_CALIBRATE_LEAST_ERROR;
}

size_t nntc_calibration_bytes(const nntc_compiled_model *model, const nntc_integer_options *options) {
  const nntc_precisions *table = model->session.compiler.integer.precisions;
  const nntc_ports *ports = nntc_module_of(model)->ports;
  size_t bytes = nntc_reference_bytes(ports[NNTC_PORT_OUTPUT], nntc_samples_limit(options)), encoded = 0;
  bytes += (size_t)(model->session.plan.batch_size * nntc_ports_elements(ports[NNTC_PORT_LABEL])) * sizeof(float);
  for (size_t i = 0; i < table->list.count; i++) {
    const nntc_precision *precision = table->list.items[i];
    if (precision->kind == NNTC_CALIBRATED_ACTIVATION && uses_histograms(options)) bytes += sizeof(nntc_histogram);
    if (precision->kind != NNTC_QUANTIZED_WEIGHT) continue;
    encoded = nntc_max_bytes(encoded, (size_t)nntc_tensor_elements(&parameter_of(model, precision)->tensor));
  }
  return bytes + encoded;
}

/* A tensor that no range can hold, such as a mask of minus infinity, stays float. */
static nntc_status observe(void *self, size_t index, const float *values, int64_t count) {
  const nntc_calibrator *c = self;
  calibrated_tensor *t = &c->tensors[index];
  const nntc_kernels *kernels = c->model->session.compiler.device.kernels;
  if (!kernels->all_within(values, count, NNTC_LARGEST_RANGE)) {
    t->chosen = NNTC_FLOAT_CODES;
    if (!(c->options->flags & NNTC_INTEGER_UNIFORM) && kernels->all_within(values, count, INFINITY)) return NNTC_OK;
    return NNTC_FAIL(NNTC_NOT_FINITE, "an activation is not finite, or is beyond %g", NNTC_LARGEST_RANGE);
  }
  if (t->histogram) {
    nntc_histogram_add(t->histogram, values, count);
    return NNTC_OK;
  }
  kernels->update_min_max(&range_of(c, t)->low, &range_of(c, t)->high, false, values, count);
  for (int64_t i = 0; t->lows && i < count; i++) {
    const int64_t column = i % t->precision->columns;
    t->lows[column] = fminf(t->lows[column], values[i]);
    t->highs[column] = fmaxf(t->highs[column], values[i]);
  }
  return NNTC_OK;
}

static nntc_status observe_range(nntc_calibrator *c, nntc_range samples) {
  nntc_precisions *table = precisions_of(c);
  table->observe = observe;
  table->observer = c;
  const nntc_status status = nntc_samples_run(&c->samples, NNTC_PHASE_PREDICT, samples, NULL, NULL);
  table->observe = NULL;
  return status;
}

static bool is_robust(const nntc_calibrator *c) { return c->options->calibration == NNTC_CALIBRATE_ROBUST; }

static nntc_status observe_samples(nntc_calibrator *c) {
  return observe_range(c, (nntc_range){0, is_robust(c) ? c->samples.inliers : c->samples.count});
}

static nntc_status narrow_by_histograms(nntc_calibrator *c) {
  for (calibrated_tensor *t = c->tensors; t < end_of(c); t++) {
    if (!has_range(t)) continue;
    if (!(t->histogram = NNTC_NEW(&c->region, nntc_histogram, 1))) return NNTC_NO_MEMORY;
    t->histogram->extremes = *range_of(c, t);
  }
  NNTC_TRY(observe_samples(c));
  for (calibrated_tensor *t = c->tensors; t < end_of(c); t++) {
    if (!has_range(t)) continue;
    const nntc_interval range =
        nntc_histogram_range(t->histogram, c->options->calibration, c->model->session.compiler.integer.type);
    if (range.high - range.low >= FLT_MIN) *range_of(c, t) = range;
  }
  return NNTC_OK;
}

/* A range that holds nothing but zero is still told from one that was never measured. */
static nntc_status start_in_floats(nntc_calibrator *c) {
  const nntc_precisions *table = precisions_of(c);
  if (!(c->tensors = NNTC_NEW(&c->region, calibrated_tensor, table->list.count))) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < table->list.count; i++) {
    nntc_precision *precision = table->list.items[i];
    c->tensors[i] = (calibrated_tensor){precision, precision->type, precision->type};
    precision->type = NNTC_FLOAT_CODES;
    if (has_range(&c->tensors[i])) *range_of(c, &c->tensors[i]) = (nntc_interval){0, FLT_MIN};
  }
  /* Training widens its ranges as it meets the extreme samples. */
  const bool adds_extremes = c->model->session.compiler.integer.mode == NNTC_OBSERVE_RANGES;
  return nntc_samples_open(&c->samples, c->model, c->options, c->length, adds_extremes, &c->region);
}

nntc_status nntc_calibrate_ranges(nntc_calibrator *c) {
  NNTC_TRY(start_in_floats(c));
  NNTC_TRY(observe_samples(c));
  return uses_histograms(c->options) ? narrow_by_histograms(c) : NNTC_OK;
}

static nntc_status read_decoded(void *self, int64_t first, int64_t count, float *values) {
  nntc_tensor_decode(self, first, count, values);
  return NNTC_OK;
}

static nntc_status round_in_place(const nntc_context *context, nntc_parameter *weight, const nntc_format *format) {
  nntc_tensor encoded;
  NNTC_TRY(nntc_weight_in_format(nntc_context_or_default(NULL), weight, format, &encoded));
  void *memory = nntc_allocate(context, nntc_tensor_footprint(&encoded));
  if (!memory) return NNTC_NO_MEMORY;
  nntc_place_tensor(&encoded, memory);
  nntc_workspace fitting = {.context = context};
  nntc_status status = nntc_fill_from(&encoded, nntc_source_of_parameter(weight), &fitting);
  if (status == NNTC_OK) status = nntc_parameter_stream(weight, (nntc_source){read_decoded, &encoded}, true);
  nntc_workspace_release(&fitting);
  nntc_release(context, memory);
  return status;
}

/* Training rounds its weights in each step. Here that would cost more than the batch, so they are rounded once. */
static nntc_status set_rounding(nntc_calibrator *c, calibrated_tensor *t, const nntc_format *format) {
  nntc_compiled_model *model = c->model;
  if (t->precision->kind != NNTC_QUANTIZED_WEIGHT || t->is_rounded == (format != NULL)) return NNTC_OK;
  nntc_parameter *weight = parameter_of(model, t->precision);
  if (model->session.compiler.integer.mode != NNTC_OBSERVE_RANGES || weight->tensor.dtype != &nntc_dtype_fp32) {
    return NNTC_OK;
  }
  const nntc_memory_options *memory = &model->session.memory;
  const size_t offset = nntc_state_of(model)->offsets[t->precision->parameter],
               bytes = nntc_tensor_bytes(&weight->tensor);
  NNTC_TRY(nntc_session_start(&model->session));
  nntc_store_unmap(model->store, weight, true);
  if (!nntc_spill_is_open(&c->exact_weights)) {
    NNTC_TRY(nntc_spill_open(&c->exact_weights, c->region.context, nntc_state_of(model)->bytes, !memory->budget,
                             memory->swap_dir));
  }
  if (format) {
    NNTC_TRY(nntc_spill_write(&c->exact_weights, offset, weight->tensor.data, bytes));
    NNTC_TRY_IN(round_in_place(c->region.context, weight, format), "'%s'", weight->name);
  } else {
    NNTC_TRY(nntc_spill_read(&c->exact_weights, offset, weight->tensor.data, bytes));
  }
  nntc_parameter_release_pages(weight);
  t->is_rounded = format != NULL;
  return NNTC_OK;
}

nntc_status nntc_round_weights(nntc_calibrator *c, const nntc_format *format) {
  for (calibrated_tensor *t = c->tensors; t < end_of(c); t++) {
    NNTC_TRY(set_rounding(c, t, NULL));
    if (!format || t->precision->kind != NNTC_QUANTIZED_WEIGHT || !t->chosen) continue;
    const nntc_format *saved = &parameter_of(c->model, t->precision)->storage->saved;
    if (!saved->dtype) saved = format->dtype ? format : &QINT8;
    /* Wider formats lose nothing next to the qint8 that a weight is held in. */
    const bool is_wide = saved->dtype->block_bytes >= 2 * (size_t)saved->dtype->block_elements;
    NNTC_TRY(set_rounding(c, t, is_wide ? &QINT8 : saved));
  }
  return NNTC_OK;
}

/* Leaves all tensors outside that range in floats. Low-bit weights are the user's choice. */
static nntc_status quantize_only(nntc_calibrator *c, nntc_range tensors) {
  for (calibrated_tensor *t = c->tensors; t < end_of(c); t++) {
    const bool is_quantized = t >= c->tensors + tensors.begin && t < c->tensors + tensors.end;
    t->precision->type = is_quantized && !t->precision->is_low_bit ? t->chosen : NNTC_FLOAT_CODES;
    NNTC_TRY(set_rounding(c, t, t->precision->type ? &QINT8 : NULL));
  }
  return NNTC_OK;
}

static nntc_status measure_alone(nntc_calibrator *c, nntc_range tensors, double *degradation) {
  NNTC_TRY(quantize_only(c, tensors));
  nntc_output_error measured;
  NNTC_TRY(nntc_compare_with_reference(&c->reference, c->compared, &measured));
  *degradation = nntc_degradation(measured);
  return NNTC_OK;
}

static nntc_status widen(nntc_calibrator *c, nntc_range one, double tolerance) {
  calibrated_tensor *t = &c->tensors[one.begin];
  double degradation = INFINITY;
  if (t->precision->kind != NNTC_QUANTIZED_WEIGHT && t->chosen != NNTC_QINT16_CODES) {
    t->chosen = NNTC_QINT16_CODES;
    NNTC_TRY(measure_alone(c, one, &degradation));
  }
  if (degradation > tolerance / 3) t->chosen = NNTC_FLOAT_CODES;
  return NNTC_OK;
}

/* Finds the tensors that are too harmful by themselves, by bisection: a harmless group clears all of its members. */
static nntc_status widen_harmful(nntc_calibrator *c, nntc_range group, double degradation, double tolerance) {
  if (degradation <= tolerance) return NNTC_OK;
  if (nntc_length(group) == 1) return widen(c, group, tolerance);
  const int64_t middle = (group.begin + group.end) / 2;
  const nntc_range first = {group.begin, middle}, second = {middle, group.end};
  double of_first, of_second;
  NNTC_TRY(measure_alone(c, first, &of_first));
  NNTC_TRY(widen_harmful(c, first, of_first, tolerance));
  /* Small errors are independent, so their squares add up. */
  const double rest = degradation * degradation - of_first * of_first;
  if (degradation < 3 * tolerance && rest <= tolerance * tolerance) return NNTC_OK;
  NNTC_TRY(measure_alone(c, second, &of_second));
  return widen_harmful(c, second, of_second, tolerance);
}

static nntc_range all_tensors(const nntc_calibrator *c) { return (nntc_range){0, end_of(c) - c->tensors}; }

static nntc_status search(nntc_calibrator *c) {
  const nntc_range all = all_tensors(c);
  for (int round = 0; round < SEARCH_ROUNDS; round++) {
    double degradation;
    NNTC_TRY(measure_alone(c, all, &degradation));
    if (round && degradation <= MODEL_TOLERANCE) break;
    NNTC_TRY(widen_harmful(c, all, degradation, ldexp(TENSOR_TOLERANCE, -round)));
    if (degradation <= MODEL_TOLERANCE) break;
  }
  return NNTC_OK;
}

/* Without labels, several outliers cannot be told from a rare class. One alone is corrupt, unless a class would be
 * lost with it. */
static void exclude_lone_outlier(nntc_calibrator *c) {
  nntc_samples *s = &c->samples;
  if (s->trusted == s->inliers + 1 && !nntc_is_alone_in_class(&c->reference, s->inliers)) s->trusted = s->inliers;
}

/* Outliers are clamped only if that leaves their outputs as they were. Otherwise the ranges grow to hold them, and the
 * search finds the tensors in which the other samples then need more bits. */
static nntc_status hold_outliers(nntc_calibrator *c) {
  c->compared = (nntc_range){c->samples.inliers, c->samples.trusted};
  if (!is_robust(c) || !nntc_length(c->compared)) return NNTC_OK;
  double degradation;
  NNTC_TRY(measure_alone(c, all_tensors(c), &degradation));
  if (degradation <= TENSOR_TOLERANCE) return NNTC_OK;
  NNTC_TRY(quantize_only(c, (nntc_range){0}));
  return observe_range(c, c->compared);
}

/* A large model is searched on a part of the samples, and again on all of them only if those fare worse. */
static nntc_status search_samples(nntc_calibrator *c) {
  c->compared = (nntc_range){0, nntc_min(c->samples.trusted, c->samples.affordable)};
  NNTC_TRY(search(c));
  if (c->compared.end == c->samples.trusted) return NNTC_OK;
  double of_part, of_all;
  NNTC_TRY(measure_alone(c, all_tensors(c), &of_part));
  c->compared.end = c->samples.trusted;
  NNTC_TRY(measure_alone(c, all_tensors(c), &of_all));
  return of_all > of_part + TENSOR_TOLERANCE ? search(c) : NNTC_OK;
}

static nntc_status record_choice(const nntc_calibrator *c) {
  for (calibrated_tensor *t = c->tensors; t < end_of(c); t++) t->precision->type = t->chosen;
  return nntc_record_precisions(&c->model->session.compiler.integer, nntc_parameters_of(c->model));
}

nntc_status nntc_choose_precisions(nntc_calibrator *c) {
  exclude_lone_outlier(c);
  if (c->options->flags & NNTC_INTEGER_UNIFORM) return record_choice(c);
  NNTC_TRY(hold_outliers(c));
  NNTC_TRY(search_samples(c));
  return record_choice(c);
}

void nntc_calibrator_release(nntc_calibrator *c) {
  nntc_spill_close(&c->exact_weights);
  nntc_samples_close(&c->samples);
  nntc_region_release(&c->region);
}

static nntc_status watch_columns(nntc_calibrator *c) {
  for (calibrated_tensor *t = c->tensors; t < end_of(c); t++) {
    const int64_t columns = t->precision->columns;
    if (!columns) continue;
    if (!(t->lows = NNTC_NEW(&c->region, float, 2 * (size_t)columns))) return NNTC_NO_MEMORY;
    t->highs = t->lows + columns;
    for (int64_t i = 0; i < columns; i++) {
      t->lows[i] = INFINITY;
      t->highs[i] = -INFINITY;
    }
  }
  return NNTC_OK;
}

/* Whether a tenth of the columns that vary do so by less than a 32nd of the tensor's range. */
static bool has_uneven_columns(const nntc_calibrator *c, const calibrated_tensor *t) {
  int64_t varying = 0, narrow = 0;
  for (int64_t i = 0; t->lows && i < t->precision->columns; i++) {
    const float width = t->highs[i] - t->lows[i];
    varying += width > 0;
    narrow += width > 0 && width < (range_of(c, t)->high - range_of(c, t)->low) / 32;
  }
  return 10 * narrow > varying;
}

/* Untrained weights cannot show which inputs will matter, so all of them must survive the rounding. */
static void keep_uneven_columns_in_float(const nntc_calibrator *c) {
  for (calibrated_tensor *t = c->tensors; t < end_of(c); t++) {
    const calibrated_tensor *input = t->precision->input ? &c->tensors[t->precision->input->index] : t;
    if (has_uneven_columns(c, input)) t->chosen = NNTC_FLOAT_CODES;
  }
}

/* Widens the outputs, since untrained weights do not show the offsets and scales that these will learn. */
static void widen_outputs(const nntc_calibrator *c) {
  for (calibrated_tensor *t = c->tensors; t < end_of(c); t++) {
    if (t->precision->is_final) t->chosen = nntc_wider_type(t->chosen, NNTC_QINT16_CODES);
  }
}

static bool is_initial(const nntc_parameter *parameter) {
  return parameter->provenance == NNTC_INITIALIZED && !parameter->was_trained;
}

/* Batch normalization that has never run would calibrate on activations that training never sees. */
static nntc_status measure_initial_statistics(const nntc_calibrator *c) {
  const nntc_parameters *parameters = nntc_parameters_of(c->model);
  bool is_needed = false;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *mean = &parameters->list.items[i];
    if (!mean->spec->is_running_mean || mean->frozen) continue;
    c->model->session.averages[i] = (nntc_average){is_initial(mean) ? NNTC_POOLED_STATISTICS : NNTC_KEEP_STATISTICS};
    is_needed |= is_initial(mean);
  }
  if (!is_needed) return NNTC_OK;
  return nntc_samples_run(&c->samples, NNTC_PHASE_STATISTICS, (nntc_range){0, c->samples.inliers}, NULL, NULL);
}

static bool is_untrained(const nntc_parameters *parameters) {
  for (const nntc_parameter *v = parameters->list.items; v < parameters->list.items + parameters->list.count; v++) {
    if (nntc_role_is_quantized(v->spec->role)) return is_initial(v);
  }
  return false;
}

static nntc_status calibrate_training(nntc_calibrator *c) {
  NNTC_TRY(start_in_floats(c));
  NNTC_TRY(measure_initial_statistics(c));
  if (is_untrained(nntc_parameters_of(c->model))) {
    NNTC_TRY(watch_columns(c));
    widen_outputs(c);
  }
  NNTC_TRY(observe_samples(c));
  if (c->samples.inliers < MIN_TRAINING_SAMPLES) return record_choice(c);
  keep_uneven_columns_in_float(c);
  NNTC_TRY(nntc_record_reference(&c->reference, &c->samples, &c->region));
  return nntc_choose_precisions(c);
}

static void log_wide_tensors(const nntc_compiled_model *model) {
  const nntc_precisions *table = model->session.compiler.integer.precisions;
  char list[NNTC_MESSAGE_BYTES] = "";
  for (size_t i = 0; i < table->list.count; i++) {
    const nntc_precision *precision = table->list.items[i];
    if (!nntc_is_kept_wide(precision)) continue;
    nntc_list_item(list, sizeof list, ", ", precision->name);
    nntc_list_item(list, sizeof list, " in ", nntc_code_type_names[precision->type]);
  }
  if (*list) nntc_warn(model->context, "keeping %s", list);
}

static bool lacks_ranges(const nntc_parameters *parameters) {
  for (const nntc_parameter *v = parameters->list.items; v < parameters->list.items + parameters->list.count; v++) {
    const nntc_interval *range = v->tensor.data;
    if (v->spec->is_range && range->low >= range->high) return true;
  }
  return false;
}

nntc_status nntc_simulation_needs_ranges(nntc_compiled_model *model, bool *is_needed) {
  *is_needed = false;
  if (!nntc_parameters_of(model)->activations || model->session.compiler.integer.mode != NNTC_SIMULATE_INTEGERS) {
    return NNTC_OK;
  }
  NNTC_TRY(nntc_session_start(&model->session));
  *is_needed = lacks_ranges(nntc_parameters_of(model));
  return NNTC_OK;
}

nntc_status nntc_calibrate_simulation(nntc_compiled_model *model, const float *const *inputs, nntc_sizes sizes) {
  const int64_t samples = sizes.batch;
  /* A generator gives each sample once, so its first batch sets the ranges. A bad batch is for the step to refuse. */
  const nntc_data_kind *kind = nntc_splits_of(model)->datasets[NNTC_TRAIN_SET].source.kind;
  if (inputs ? samples < model->session.min_batch_size || samples > model->session.plan.batch_size
             : !kind || kind->fetch) {
    return NNTC_OK;
  }
  bool is_needed;
  NNTC_TRY(nntc_simulation_needs_ranges(model, &is_needed));
  if (!is_needed) return NNTC_OK;

  const nntc_integer_options options = {.inputs = inputs, .samples = samples};
  nntc_calibrator c = {model, &options, .region.context = model->context, .length = sizes.length};
  const nntc_status status = calibrate_training(&c);
  if (status == NNTC_OK) log_wide_tensors(model);
  for (calibrated_tensor *t = c.tensors; status != NNTC_OK && t && t < end_of(&c); t++) {
    t->precision->type = t->initial;
    if (has_range(t)) *range_of(&c, t) = (nntc_interval){0};
  }
  nntc_calibrator_release(&c);
  NNTC_TRY_IN(status, "calibrating");
  return NNTC_OK;
}

#include "nntrainer-c/train/calibration/output_error.h"

#include <math.h>
#include <stdlib.h>

#include "nntrainer-c/model/predictions.h"

/* A change of class that takes less than this from the probability of the old one is a near tie. */
#define NEAR_TIE 0.1f

enum { MAX_VALUES = 1 << 18, MIN_COLUMNS = 16, MAX_COLUMNS = 512, ROW_PHASES = 256 };

/* One element of an output, over all samples. */
typedef struct {
  float *values;
  double median, variance, squared_error;
} column;

/* The float model's choice in one row of a sample. */
typedef struct {
  int32_t class_index;
  float probability;
} prediction;

/* The samples that either model puts in a class, and those among them on which the two clearly differ. */
typedef struct {
  int32_t samples, changes;
} class_counts;

typedef struct nntc_reference_output {
  int64_t elements, width; /* Of a sample, and of one of its rows. */
  int64_t stride;          /* Between the elements of a row. */
  float *probabilities;    /* Of one row of logits. It is null for any other output. */
  int64_t column_count;
  column *columns;
  prediction *predictions; /* By sample. */
  class_counts *classes;   /* Null unless the output holds the probabilities or the logits of classes. */
  int64_t top1_changes, clear_changes;
  bool is_bounded, is_distribution; /* Its values lie from 0 to 1; and its rows also sum to 1. */
} reference_output;

static nntc_ports outputs_of(const nntc_reference *r) { return r->samples->module.ports[NNTC_PORT_OUTPUT]; }

/* The columns of a large output are spread over it, at varying phases so that no period of the output hides. */
static int64_t element_of(const reference_output *o, int64_t index) {
  return index * o->elements / o->column_count + index % (o->elements / o->column_count);
}

/* Logits are turned into probabilities. */
static const float *sampled_row(const reference_output *o, const nntc_program *program, const float *values,
                                int64_t sample) {
  const int64_t index = sample % ROW_PHASES * (o->elements / o->width) / ROW_PHASES;
  const float *row = nntc_gather_row((nntc_class_layout){o->width, o->stride}, values, index, o->probabilities);
  if (!o->probabilities) return row;
  program->device.kernels->softmax(o->probabilities, row, 1, o->width);
  return o->probabilities;
}

/* A row of one value holds the probability of class 1, of two. */
static int64_t class_count(int64_t width) { return nntc_max(width, 2); }

static float probability_of(const float *row, int64_t width, int64_t class_index) {
  if (width > 1) return row[class_index];
  return class_index ? row[0] : 1 - row[0];
}

static int64_t most_values(int64_t elements, int64_t samples) {
  return nntc_min(nntc_min(elements, MAX_COLUMNS) * samples, nntc_max(MAX_VALUES, MIN_COLUMNS * samples));
}

size_t nntc_reference_bytes(nntc_ports outputs, int64_t samples) {
  size_t bytes = 0;
  for (size_t i = 0; i < outputs.count; i++) {
    const nntc_port_info *info = &outputs.items[i].info;
    bytes += sizeof(reference_output) + (size_t)nntc_min(info->elements, MAX_COLUMNS) * sizeof(column);
    bytes += (size_t)most_values(info->elements, nntc_min(samples, INT32_MAX)) * sizeof(float);
    bytes += (size_t)class_count(nntc_port_classes(&outputs.items[i])) * (sizeof(class_counts) + sizeof(float));
  }
  return bytes;
}

static void record_batch(void *self, const nntc_program *program, nntc_range samples) {
  const nntc_reference *r = self;
  for (size_t i = 0; i < outputs_of(r).count; i++) {
    reference_output *o = &r->outputs[i];
    const float *values = nntc_program_result(program, NNTC_RESULT_OUTPUTS + i);
    for (int64_t sample = samples.begin; sample < samples.end; sample++, values += o->elements) {
      for (int64_t c = 0; c < o->column_count; c++) o->columns[c].values[sample] = values[element_of(o, c)];
      const float *row = sampled_row(o, program, values, sample);
      const int64_t class_index = nntc_argmax_class(row, o->width);
      o->predictions[sample] = (prediction){(int32_t)class_index, probability_of(row, o->width, class_index)};
      /* An outlier may overflow the float model. */
      const bool is_nan = !program->device.kernels->all_within(row, o->width, INFINITY);
      if (sample >= (is_nan ? r->samples->inliers : r->samples->trusted)) continue;
      for (int64_t at = 0; at < o->width; at++) o->is_bounded &= row[at] >= 0 && row[at] <= 1;
      o->is_distribution &= o->is_bounded && fabs(program->device.kernels->sum(row, o->width) - 1) < 1e-3;
    }
  }
}

/* A heavy tail must not hide the error of the other values, so the median deviation caps the variance. A column that
 * hardly varies, or has few samples, is normalized by its magnitude; so is a class probability, whose rank is compared
 * separately. */
static void measure_spread(const reference_output *o, column *c, int64_t samples, float *sorted) {
  int64_t count = 0;
  for (int64_t i = 0; i < samples; i++) {
    if (isfinite(c->values[i])) sorted[count++] = c->values[i];
  }
  if (!count) return;
  qsort(sorted, (size_t)count, sizeof *sorted, nntc_compare_floats);
  const int64_t middle = count / 2;
  c->median = sorted[middle];
  double mean = 0;
  for (int64_t i = 0; i < count; i++) mean += sorted[i] / (double)count;
  for (int64_t i = 0; i < count; i++) {
    c->variance += (sorted[i] - mean) * (sorted[i] - mean) / (double)count;
    sorted[i] = (float)fabs(sorted[i] - c->median);
  }
  qsort(sorted, (size_t)count, sizeof *sorted, nntc_compare_floats);
  const double robust = 2.0 * sorted[middle];
  if (!o->is_bounded && robust > 0) c->variance = fmin(c->variance, robust * robust);
  c->variance += c->median * c->median * (o->is_distribution ? 1 : 1e-4 + 1 / (double)(count * count));
}

static bool is_binary(const nntc_reference *r, size_t output) {
  const nntc_ports labels = r->samples->module.ports[NNTC_PORT_LABEL];
  return labels.count == outputs_of(r).count && labels.items[output].label == NNTC_LABEL_BINARY;
}

static bool has_logits(const nntc_reference *r, size_t output) {
  const nntc_ports labels = r->samples->module.ports[NNTC_PORT_LABEL];
  return output < labels.count && nntc_port_has_class_indices(&labels.items[output]);
}

static nntc_status start_output(const nntc_reference *r, size_t output, nntc_region *region) {
  reference_output *o = &r->outputs[output];
  const nntc_port *port = &outputs_of(r).items[output];
  const int64_t samples = r->samples->count;
  const bool is_logits = has_logits(r, output);
  const nntc_class_layout rows = nntc_class_layout_of(&port->info.shape, is_logits ? port->axes_after_classes : 0);
  o->elements = port->info.elements;
  o->width = rows.classes;
  o->stride = rows.stride;
  o->probabilities = is_logits ? NNTC_NEW(region, float, (size_t)o->width) : NULL;
  if (is_logits && !o->probabilities) return NNTC_NO_MEMORY;
  o->column_count = most_values(o->elements, samples) / samples;
  o->is_bounded = !is_logits;
  o->is_distribution = o->is_bounded && o->width > 1;
  o->columns = NNTC_NEW(region, column, (size_t)o->column_count);
  o->predictions = NNTC_NEW(region, prediction, (size_t)samples);
  float *values = NNTC_NEW(region, float, (size_t)(o->column_count * samples));
  if (!o->columns || !o->predictions || !values) return NNTC_NO_MEMORY;
  for (int64_t i = 0; i < o->column_count; i++) o->columns[i].values = values + i * samples;
  return NNTC_OK;
}

nntc_status nntc_record_reference(nntc_reference *r, const nntc_samples *samples, nntc_region *region) {
  *r = (nntc_reference){samples};
  const nntc_ports ports = outputs_of(r);
  float *scratch = NNTC_NEW(region, float, (size_t)samples->count);
  r->outputs = NNTC_NEW(region, reference_output, ports.count);
  if (!scratch || !r->outputs) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < ports.count; i++) {
    NNTC_TRY(start_output(r, i, region));
  }
  NNTC_TRY(nntc_samples_run(samples, NNTC_PHASE_PREDICT, (nntc_range){0, samples->count}, record_batch, r));
  for (size_t i = 0; i < ports.count; i++) {
    reference_output *o = &r->outputs[i];
    /* Outliers would inflate the spread of an unbounded column, so they count only where nothing else varies. */
    for (column *c = o->columns; c < o->columns + o->column_count; c++) {
      if (!o->is_bounded) measure_spread(o, c, samples->inliers, scratch);
      if (c->variance == 0) measure_spread(o, c, samples->trusted, scratch);
    }
    if (!o->probabilities && !o->is_distribution && !(o->is_bounded && o->width == 1 && is_binary(r, i))) continue;
    if (!(o->classes = NNTC_NEW(region, class_counts, (size_t)class_count(o->width)))) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

bool nntc_is_alone_in_class(const nntc_reference *r, int64_t sample) {
  for (const reference_output *o = r->outputs; o < r->outputs + outputs_of(r).count; o++) {
    if (!o->classes || !isfinite(o->predictions[sample].probability)) continue;
    int64_t members = 0;
    for (int64_t i = 0; i < r->samples->trusted; i++) {
      members += o->predictions[i].class_index == o->predictions[sample].class_index;
    }
    if (members == 1) return true;
  }
  return false;
}

static void compare_classes(reference_output *o, const float *row, prediction expected) {
  const int64_t actual = nntc_argmax_class(row, o->width);
  o->classes[expected.class_index].samples++;
  if (actual == expected.class_index) return;
  o->classes[actual].samples++;
  o->top1_changes++;
  if (expected.probability - probability_of(row, o->width, expected.class_index) < NEAR_TIE) return;
  o->classes[expected.class_index].changes++;
  o->classes[actual].changes++;
  o->clear_changes++;
}

static void compare_batch(void *self, const nntc_program *program, nntc_range samples) {
  const nntc_reference *r = self;
  for (size_t i = 0; i < outputs_of(r).count; i++) {
    reference_output *o = &r->outputs[i];
    const float *values = nntc_program_result(program, NNTC_RESULT_OUTPUTS + i);
    for (int64_t sample = samples.begin; sample < samples.end; sample++, values += o->elements) {
      for (int64_t at = 0; at < o->column_count; at++) {
        column *c = &o->columns[at];
        if (c->variance == 0 || !isfinite(c->values[sample])) continue;
        const double error = (double)values[element_of(o, at)] - c->values[sample];
        /* Far out in a tail, an error counts in proportion to the value. */
        const double tail = o->is_bounded ? 0 : 0.1 * (c->values[sample] - c->median);
        c->squared_error += error * error / (1 + tail * tail / c->variance);
      }
      if (o->classes) compare_classes(o, sampled_row(o, program, values, sample), o->predictions[sample]);
    }
  }
}

/* Each column counts alike, whatever its scale. Probabilities share one scale, so they are pooled. */
static double take_error(reference_output *o, int64_t count) {
  double error = 0, total = 0;
  for (column *c = o->columns; c < o->columns + o->column_count; c++) {
    const double mean_square = c->squared_error / (double)count;
    c->squared_error = 0;
    if (c->variance == 0) continue;
    error += o->is_distribution ? mean_square : fmin(mean_square / c->variance, 1);
    total += o->is_distribution ? c->variance : 1;
  }
  return total > 0 ? fmin(sqrt(error / total), 1) : 0;
}

/* A rare class counts as much as a common one. Among many small classes some are unlucky, so each is allowed one
 * change, and three standard deviations above the rate of the others. */
static void take_class_errors(reference_output *o, nntc_output_error *result) {
  result->has_classes = true;
  result->top1_changes = nntc_max(result->top1_changes, o->top1_changes);
  for (int64_t i = 0; i < class_count(o->width); i++) {
    const class_counts totals = o->classes[i];
    o->classes[i] = (class_counts){0};
    if (!totals.changes) continue;
    /* A change counts in two classes. */
    const double others = (double)nntc_max(result->samples - totals.samples, 1);
    const double expected = totals.samples * 2 * (double)(o->clear_changes - totals.changes) / others;
    const double error = (totals.changes - 1 - expected - 3 * sqrt(expected)) / totals.samples;
    if (error <= result->class_error) continue;
    result->class_error = error;
    result->worst_class = i;
  }
  o->top1_changes = 0;
  o->clear_changes = 0;
}

nntc_status nntc_compare_with_reference(nntc_reference *r, nntc_range samples, nntc_output_error *result) {
  const nntc_status status = nntc_samples_run(r->samples, NNTC_PHASE_PREDICT, samples, compare_batch, r);
  *result = (nntc_output_error){nntc_length(samples), .error = status == NNTC_NOT_FINITE};
  for (reference_output *o = r->outputs; o < r->outputs + outputs_of(r).count; o++) {
    result->error = fmax(result->error, take_error(o, result->samples));
    if (o->classes) take_class_errors(o, result);
  }
  return status == NNTC_NOT_FINITE ? NNTC_OK : status;
}

/* One change may be a near tie, however few the samples are. */
double nntc_degradation(nntc_output_error measured) {
  const double of_changes = 1.5 * (double)(measured.top1_changes - 1) / (double)measured.samples;
  return fmax(fmax(measured.error, measured.class_error), of_changes);
}

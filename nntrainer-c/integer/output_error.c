#include "nntrainer-c/integer/output_error.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "nntrainer-c/runtime/predictions.h"

/* The search runs the samples many times, so a large model gets fewer. */
#define MOST_FLOP 3e10

enum { FEWEST_SAMPLES = 64, MOST_SAMPLES = 256, MOST_COLUMNS = 512 };

/* One element of an output, over all samples. */
typedef struct {
  float values[MOST_SAMPLES];
  double median, variance, squared_error;
} column;

typedef struct nntc_reference_output {
  int64_t elements, width; /* Of a sample, and of one of its rows. */
  int64_t column_count;
  column *columns;
  int64_t classes[MOST_SAMPLES]; /* Of one row of each sample. */
  int64_t top1_changes;
  bool is_bounded, is_distribution; /* Its values lie from 0 to 1; and its rows also sum to 1. */
} reference_output;

static nntc_ports outputs_of(const nntc_reference *r) { return r->samples->engine->report.ports[NNTC_PORT_OUTPUT]; }

/* The columns of a large output are spread over it, at varying phases so that no period of the output hides. */
static int64_t element_of(const reference_output *o, int64_t index) {
  return index * o->elements / o->column_count + index % (o->elements / o->column_count);
}

static const float *judged_row(const reference_output *o, const float *values, int64_t sample) {
  return values + sample * (o->elements / o->width) / MOST_SAMPLES * o->width;
}

size_t nntc_reference_bytes(nntc_ports outputs) {
  size_t bytes = 0;
  for (size_t i = 0; i < outputs.count; i++) {
    bytes += sizeof(reference_output) + (size_t)nntc_min(outputs.items[i].info.elements, MOST_COLUMNS) * sizeof(column);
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
      const float *row = judged_row(o, values, sample);
      for (int64_t at = 0; at < o->width; at++) o->is_bounded &= row[at] >= 0 && row[at] <= 1;
      o->is_distribution &= o->is_bounded && fabs(program->device.kernels->sum(row, o->width) - 1) < 1e-3;
      o->classes[sample] = nntc_class_of(row, o->width);
    }
  }
}

/* A heavy tail must not hide the error of the other values, so the median deviation caps the variance. A column that
 * hardly varies, or has few samples, is judged by its magnitude; so is a class's probability, whose rank is judged
 * apart. */
static void measure_spread(const reference_output *o, column *c, int64_t count) {
  float sorted[MOST_SAMPLES];
  qsort(memcpy(sorted, c->values, sizeof sorted), (size_t)count, sizeof *sorted, nntc_compare_floats);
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

static int64_t affordable_samples(const nntc_program *program) {
  double flop = 1;
  for (size_t i = 0; i < program->graph.ops.count; i++) {
    const nntc_op *op = &program->graph.ops.items[i];
    if (op->type->flop && !op->is_repeat) flop += op->type->flop(&program->calls[i]);
  }
  const double of_sample = flop * (double)program->graph.slices / (double)program->batch;
  return (int64_t)fmin(fmax(MOST_FLOP / of_sample, FEWEST_SAMPLES), MOST_SAMPLES);
}

nntc_status nntc_record_reference(nntc_reference *r, const nntc_samples *samples, nntc_region *region) {
  nntc_program *program;
  NNTC_TRY(nntc_engine_prepare(samples->engine, NNTC_TO_PREDICT, samples->engine->report.plan.batch_size, &program));
  *r = (nntc_reference){samples, nntc_min(samples->inliers, affordable_samples(program))};
  const nntc_ports ports = outputs_of(r);
  if (!(r->outputs = NNTC_NEW(region, reference_output, ports.count))) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < ports.count; i++) {
    reference_output *o = &r->outputs[i];
    o->elements = ports.items[i].info.elements;
    o->width = nntc_shape_last(&ports.items[i].info.shape);
    o->column_count = nntc_min(o->elements, MOST_COLUMNS);
    o->is_bounded = true;
    o->is_distribution = o->width > 1;
    if (!(o->columns = NNTC_NEW(region, column, (size_t)o->column_count))) return NNTC_NO_MEMORY;
  }
  NNTC_TRY(nntc_samples_run(samples, NNTC_TO_PREDICT, r->count, record_batch, r));
  for (reference_output *o = r->outputs; o < r->outputs + ports.count; o++) {
    for (int64_t c = 0; c < o->column_count; c++) measure_spread(o, &o->columns[c], r->count);
  }
  return NNTC_OK;
}

static void compare_batch(void *self, const nntc_program *program, nntc_range samples) {
  const nntc_reference *r = self;
  for (size_t i = 0; i < outputs_of(r).count; i++) {
    reference_output *o = &r->outputs[i];
    const float *values = nntc_program_result(program, NNTC_RESULT_OUTPUTS + i);
    for (int64_t sample = samples.begin; sample < samples.end; sample++, values += o->elements) {
      for (int64_t at = 0; at < o->column_count; at++) {
        column *c = &o->columns[at];
        const double error = (double)values[element_of(o, at)] - c->values[sample];
        /* Far out in a tail, an error counts in proportion to the value. */
        const double tail = o->is_bounded ? 0 : 0.1 * (c->values[sample] - c->median);
        if (c->variance > 0) c->squared_error += error * error / (1 + tail * tail / c->variance);
      }
      o->top1_changes += nntc_class_of(judged_row(o, values, sample), o->width) != o->classes[sample];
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

nntc_status nntc_compare_with_reference(nntc_reference *r, nntc_output_error *result) {
  const nntc_status status = nntc_samples_run(r->samples, NNTC_TO_PREDICT, r->count, compare_batch, r);
  *result = (nntc_output_error){.error = status == NNTC_NOT_FINITE};
  for (reference_output *o = r->outputs; o < r->outputs + outputs_of(r).count; o++) {
    result->error = fmax(result->error, take_error(o, r->count));
    result->has_classes |= o->is_distribution;
    if (o->is_distribution) result->top1_changes = nntc_max(result->top1_changes, o->top1_changes);
    o->top1_changes = 0;
  }
  return status == NNTC_NOT_FINITE ? NNTC_OK : status;
}

/* One change may be a near tie, however few the samples are. */
double nntc_degradation(const nntc_reference *r, nntc_output_error measured) {
  return fmax(measured.error, 1.5 * (double)(measured.top1_changes - 1) / (double)r->count);
}

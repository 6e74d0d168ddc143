#include "tensor/quant/stream.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { CHUNK = 1024, LARGEST_PART = 1 << 17 };

nntc_status nntc_check_encodable(const nntc_dtype *dtype, int64_t first, int64_t count, const float *values) {
  const float largest = dtype->largest > 0 ? dtype->largest : FLT_MAX;
  if (nntc_default_kernels()->all_within(values, count, largest)) return NNTC_OK;
  int64_t at = 0;
  while (fabsf(values[at]) <= largest) at++;
  if (!isfinite(values[at])) return NNTC_FAIL(NNTC_BAD_DATA, "element %" PRId64 " is NaN or infinite", first + at);
  return NNTC_FAIL(NNTC_BAD_DATA, "element %" PRId64 " is %g, which is too large for %s", first + at, values[at],
                   dtype->name);
}

static nntc_status read_checked(const nntc_tensor *target, nntc_source source, int64_t first, int64_t count,
                                float *values) {
  NNTC_TRY(source.read(source.self, first, count, values));
  return nntc_check_encodable(target->dtype, first, count, values);
}

static void fit_group(const nntc_tensor *target, int64_t group, const float *values, int64_t count) {
  const nntc_dtype *dtype = target->dtype;
  dtype->quantizer->fit(dtype, target->scales + group * dtype->scales_per_group,
                        target->zero_points ? target->zero_points + group : NULL, values, count);
}

/* One pass in order, whatever the grouping. */
static nntc_status fit_to_extremes(const nntc_tensor *target, nntc_source source, nntc_workspace *workspace) {
  const nntc_grouping grouping = nntc_grouping_of(target);
  const int64_t groups = nntc_group_count(target), total = nntc_tensor_elements(target);
  float values[CHUNK], *high = target->scales, *low = nntc_workspace_reserve(workspace, (size_t)groups * sizeof *low);
  if (!low) return NNTC_NO_MEMORY;
  for (int64_t group = 0; group < groups; group++) low[group] = high[group] = 0;
  for (int64_t first = 0; first < total; first += CHUNK) {
    const int64_t count = nntc_min(total - first, CHUNK);
    NNTC_TRY(read_checked(target, source, first, count, values));
    for (int64_t done = 0; done < count;) {
      const nntc_group_run run = nntc_group_run_at(&grouping, first + done, count - done, grouping.group_size == 1);
      nntc_default_kernels()->update_min_max(low + run.group, high + run.group, run.size == 1, values + done,
                                             run.count);
      done += run.count;
    }
  }
  for (int64_t group = 0; group < groups; group++) fit_group(target, group, (float[]){low[group], high[group]}, 2);
  return NNTC_OK;
}

/* One group: a run of elements that comes round again in each period. */
typedef struct {
  const nntc_tensor *target;
  nntc_source source;
  int64_t start, run, period;
  float *values;
  int64_t capacity;
  nntc_status status;
} group_source;

static int64_t read_part(void *self, int64_t first, const float **values) {
  group_source *g = self;
  const int64_t size = nntc_min(nntc_tensor_elements(g->target) / g->period * g->run - first, g->capacity);
  for (int64_t done = 0, count; g->status == NNTC_OK && done < size; done += count) {
    const int64_t round = (first + done) / g->run, within = (first + done) % g->run;
    count = nntc_min(g->run - within, size - done);
    g->status = read_checked(g->target, g->source, g->start + round * g->period + within, count, g->values + done);
  }
  *values = g->values;
  return g->status == NNTC_OK ? size : 0;
}

/* How many values of a group are held at once. */
static int64_t held_values(const nntc_tensor *target) {
  const nntc_grouping g = nntc_grouping_of(target);
  const int64_t count = nntc_tensor_elements(target) / (g.rows * g.row_length) * g.group_size;
  return target->dtype->quantizer->fit_in_passes ? nntc_min(count, LARGEST_PART) : count;
}

static nntc_status fit_to_whole_groups(const nntc_tensor *target, nntc_source source, nntc_workspace *workspace) {
  const nntc_dtype *dtype = target->dtype;
  const nntc_grouping grouping = nntc_grouping_of(target);
  group_source g = {target, source, .period = grouping.rows * grouping.row_length, .capacity = held_values(target)};
  g.values = nntc_workspace_reserve(workspace, (size_t)g.capacity * sizeof *g.values);
  if (!g.values) return NNTC_NO_MEMORY;
  for (; g.status == NNTC_OK && g.start < g.period; g.start += g.run) {
    const nntc_group_run run = nntc_group_run_at(&grouping, g.start, g.period, false);
    const int64_t count = nntc_tensor_elements(target) / g.period * run.count;
    const float *values;
    g.run = run.count;
    if (count > g.capacity) {
      dtype->quantizer->fit_in_passes(dtype, target->scales + run.group * dtype->scales_per_group,
                                      (nntc_group_reader){read_part, &g, count});
    } else if (read_part(&g, 0, &values)) {
      fit_group(target, run.group, values, count);
    }
  }
  return g.status;
}

size_t nntc_encoding_bytes(const nntc_tensor *target) {
  const nntc_quantizer *quantizer = target->dtype->quantizer;
  if (!quantizer) return 0;
  const int64_t floats = quantizer->is_affine ? nntc_group_count(target) : held_values(target);
  return nntc_qparams_bytes(target) + (size_t)floats * sizeof(float);
}

nntc_status nntc_fit_qparams(const nntc_tensor *target, nntc_source source, nntc_workspace *workspace) {
  const nntc_quantizer *quantizer = target->dtype->quantizer;
  if (!quantizer) return NNTC_OK;
  NNTC_TRY((quantizer->is_affine ? fit_to_extremes : fit_to_whole_groups)(target, source, workspace));
  NNTC_TRY_IN(nntc_check_qparams(target, target->scales, target->zero_points), "fitting %s", target->dtype->name);
  return NNTC_OK;
}

void nntc_add_distortion(nntc_distortion *distortion, const float *values, float *decoded, int64_t count) {
  const nntc_kernels *kernels = nntc_default_kernels();
  float low = 0, high = 0;
  distortion->signal += kernels->squared_distance(values, NULL, count);
  distortion->noise += kernels->squared_distance(values, decoded, count);
  kernels->scaled_difference(decoded, decoded, values, count, 1);
  kernels->update_min_max(&low, &high, false, decoded, count);
  distortion->largest_error = fmax(distortion->largest_error, fmaxf(-low, high));
}

nntc_status nntc_encode_stream(const nntc_tensor *target, nntc_source source, const nntc_sink *sink,
                               nntc_distortion *distortion) {
  const nntc_dtype *dtype = target->dtype;
  const int64_t total = nntc_tensor_elements(target), chunk = CHUNK - CHUNK % dtype->block_elements;
  _Alignas(NNTC_VECTOR_ALIGNMENT) float copied[CHUNK], codes[CHUNK];
  _Alignas(NNTC_VECTOR_ALIGNMENT) unsigned char staged[sizeof codes];
  for (int64_t first = 0; first < total; first += chunk) {
    const int64_t count = nntc_min(total - first, chunk), padded = nntc_round_up(count, dtype->block_elements);
    void *bytes = sink ? staged : (unsigned char *)target->data + nntc_dtype_bytes(dtype, first);
    const float *values = source.memory ? source.memory + first : copied;
    if (!source.memory) NNTC_TRY(source.read(source.self, first, count, copied));
    NNTC_TRY(nntc_check_encodable(dtype, first, count, values));
    nntc_values_to_codes(target, first, count, values, codes);
    for (int64_t i = count; i < padded; i++) codes[i] = 0;
    dtype->encode(dtype->user_data, bytes, codes, padded);
    if (sink && sink->append) NNTC_TRY(sink->append(sink->self, bytes, nntc_dtype_bytes(dtype, count)));
    if (!distortion) continue;
    dtype->decode(dtype->user_data, codes, bytes, padded);
    nntc_codes_to_values(target, first, count, codes);
    nntc_add_distortion(distortion, values, codes, count);
    /* This is how a registered dtype, whose functions have no status, keeps a save from replacing a good file. */
    if (isnan(distortion->noise)) return NNTC_FAIL(NNTC_BAD_DATA, "%s decodes finite values as NaN", dtype->name);
  }
  return NNTC_OK;
}

nntc_status nntc_fill_from(const nntc_tensor *target, nntc_source source, nntc_workspace *workspace) {
  NNTC_TRY(nntc_fit_qparams(target, source, workspace));
  return nntc_encode_stream(target, source, NULL, NULL);
}

nntc_status nntc_encode_to_sink(nntc_tensor *target, nntc_source source, nntc_sink sink, nntc_workspace *parameters,
                                nntc_workspace *fitting, nntc_distortion *distortion) {
  void *memory = nntc_workspace_reserve(parameters, nntc_qparams_bytes(target));
  if (!memory) return NNTC_NO_MEMORY;
  nntc_place_qparams(target, memory);
  NNTC_TRY(nntc_fit_qparams(target, source, fitting));
  return nntc_encode_stream(target, source, &sink, distortion);
}

#include "graph/ops/perturb.h"

#include <math.h>
#include <string.h>

#include "base/random.h"

static int64_t sample_size(const nntc_call *call) {
  return nntc_shape_product(&call->in[0]->shape, 1, call->in[0]->shape.rank);
}

static double draw_level(const nntc_random_level *level, uint64_t key) {
  return level->low + (level->high - level->low) * nntc_random_uniform(key, 0);
}

/* The Box-Muller transform makes two numbers from the two halves of one draw. */
static void noise_samples(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_random_level *level = call->params;
  const int64_t size = sample_size(call);
  for (int64_t sample = begin; sample < end; sample++) {
    const uint64_t key = nntc_sample_key(call, level->stream, sample);
    const float deviation = (float)draw_level(level, key), *x = nntc_sample_of(call->in[0], sample);
    float *y = nntc_sample_of(call->out[0], sample);
    for (int64_t i = 0; i < size; i += 2) {
      const uint64_t bits = nntc_random_bits(key, 1 + (uint64_t)i);
      const float radius = deviation * sqrtf(-2 * logf((float)((bits >> 40) + 1) * 0x1p-24f));
      const float angle = (float)(bits & 0xffffff) * (float)(2 * M_PI * 0x1p-24);
      const float first = radius * cosf(angle), second = radius * sinf(angle);
      y[i] = x[i] + first;
      if (i + 1 < size) y[i + 1] = x[i + 1] + second;
    }
  }
}

static void noise_run(const nntc_call *call) { nntc_split_samples(call, 32, noise_samples); }

static const nntc_op_type noise = {
    .name = "noise",
    .params_size = sizeof(nntc_random_level),
    .gradient = nntc_identity_gradient,
    .run = noise_run,
    .integer = {NNTC_INTEGER_TRAINING_ONLY},
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_random},
};

nntc_value nntc_add_noise(nntc_graph *g, nntc_value x, nntc_random_level deviation) {
  return NNTC_EMIT(g, &noise, .in = {x}, .params = &deviation);
}

static void gain_samples(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_random_level *level = call->params;
  const int64_t size = sample_size(call);
  for (int64_t sample = begin; sample < end; sample++) {
    const float factor = (float)pow(10, draw_level(level, nntc_sample_key(call, level->stream, sample)) / 20);
    const float *x = nntc_sample_of(call->in[0], sample);
    float *y = nntc_sample_of(call->out[0], sample);
    for (int64_t i = 0; i < size; i++) y[i] = x[i] * factor;
  }
}

static void gain_run(const nntc_call *call) { nntc_split_samples(call, 2, gain_samples); }

static void gain_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = NNTC_EMIT(g, op->type, .in = {dy[0]}, .params = op->params);
}

static const nntc_op_type gain = {
    .name = "gain",
    .params_size = sizeof(nntc_random_level),
    .gradient = gain_gradient,
    .run = gain_run,
    .integer = {NNTC_INTEGER_TRAINING_ONLY},
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_random},
};

nntc_value nntc_random_gain(nntc_graph *g, nntc_value x, nntc_random_level decibels) {
  return NNTC_EMIT(g, &gain, .in = {x}, .params = &decibels);
}

typedef struct {
  nntc_random_masks masks;
  bool backward;
} mask_params;

static nntc_range draw_band(uint64_t key, int64_t widest, int64_t size) {
  const int64_t width = (int64_t)(nntc_random_uniform(key, 0) * (double)(nntc_min(widest, size) + 1));
  const int64_t begin = (int64_t)(nntc_random_uniform(key, 1) * (double)(size - width + 1));
  return (nntc_range){begin, begin + width};
}

/* Sets the elements in a sample's bands to the value. */
static void fill_bands(const nntc_call *call, int64_t sample, float value) {
  const nntc_random_masks *masks = call->params;
  const int64_t *dims = call->in[0]->shape.dims;
  const uint64_t key = nntc_sample_key(call, masks->stream, sample);
  float *y = nntc_sample_of(call->out[0], sample);
  for (int64_t i = 0; i < 2 * masks->count; i++) {
    nntc_range band[2] = {{0, dims[2]}, {0, dims[3]}};
    band[i % 2] = draw_band(nntc_random_bits(key, (uint64_t)i), masks->widest[i % 2], dims[2 + i % 2]);
    for (int64_t channel = 0; channel < dims[1]; channel++) {
      for (int64_t row = band[0].begin; row < band[0].end; row++) {
        float *elements = y + (channel * dims[2] + row) * dims[3];
        for (int64_t column = band[1].begin; column < band[1].end; column++) elements[column] = value;
      }
    }
  }
}

/* Where the bands hold the mean, all elements share the gradient that falls on them. */
static void mask_samples(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const mask_params *p = call->params;
  const nntc_kernels *kernels = call->device->kernels;
  const int64_t size = sample_size(call);
  for (int64_t sample = begin; sample < end; sample++) {
    const float *x = nntc_floats(call->in[0]) + sample * size;
    float *y = nntc_floats(call->out[0]) + sample * size;
    if (y != x) memcpy(y, x, (size_t)size * sizeof *y);
    const double sum = p->masks.takes_mean ? kernels->sum(y, size) : 0;
    const float value = p->masks.takes_mean ? (float)(sum / (double)size) : p->masks.value;
    fill_bands(call, sample, p->backward ? 0 : value);
    if (!p->backward || !p->masks.takes_mean) continue;
    const float share = (float)((sum - kernels->sum(y, size)) / (double)size);
    for (int64_t i = 0; i < size; i++) y[i] += share;
  }
}

static void mask_run(const nntc_call *call) { nntc_split_samples(call, 3, mask_samples); }

static void mask_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const mask_params *p = op->params;
  dx[0] = NNTC_EMIT(g, op->type, .in = {dy[0]}, .params = &(mask_params){p->masks, .backward = true});
}

static const nntc_op_type mask = {
    .name = "mask_bands",
    .params_size = sizeof(mask_params),
    .gradient = mask_gradient,
    .run = mask_run,
    .integer = {NNTC_INTEGER_TRAINING_ONLY},
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_random},
};

nntc_value nntc_mask_bands(nntc_graph *g, nntc_value x, nntc_random_masks masks) {
  return NNTC_EMIT(g, &mask, .in = {x}, .params = &(mask_params){masks});
}

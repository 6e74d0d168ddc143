#include "graph/ops/rotary.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static double scaled_as_llama3(const nntc_rotary_frequencies *f, double frequency) {
  const double turns = f->original_max_position_embeddings * frequency / (2 * M_PI);
  if (turns >= f->high_freq_factor) return frequency;
  if (turns <= f->low_freq_factor) return frequency / f->factor;
  const double share = (turns - f->low_freq_factor) / (f->high_freq_factor - f->low_freq_factor);
  return frequency * (share + (1 - share) / f->factor);
}

float nntc_rotary_frequency(const nntc_rotary *settings, int64_t index) {
  const nntc_rotary_frequencies *f = &settings->frequencies;
  const double frequency = pow(f->theta, -2 * (double)index / (double)settings->head_size);
  if (f->divisors) return (float)(frequency / f->divisors[index]);
  return (float)(f->factor > 0 ? scaled_as_llama3(f, frequency) : frequency);
}

static size_t scratch_bytes(const nntc_call *call) {
  return (size_t)((const nntc_rotary *)call->params)->head_size / 2 * sizeof(float);
}

enum { PAIRS_AT_ONCE = 64 };

static void rotate_pairs(float *restrict firsts, float *restrict seconds, const float *cosines, const float *sines,
                         int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    const float first = firsts[i], second = seconds[i];
    firsts[i] = first * cosines[i] - second * sines[i];
    seconds[i] = second * cosines[i] + first * sines[i];
  }
}

/* An angle is a product in fp32, as in the code that the models were trained with. */
static void rotate_steps(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_rotary *p = call->params;
  const int64_t steps = call->in[0]->shape.dims[2], width = call->in[0]->shape.dims[3], half = p->head_size / 2;
  const int64_t elements = nntc_tensor_elements(call->in[0]);
  const int64_t first_position = p->first_position + (call->step ? call->step->position : 0);
  const float *frequencies = call->scratch, *x = call->in[0]->data;
  float *y = call->out[0]->data;
  for (int64_t step = begin; step < end; step++) {
    for (int64_t row = step * width; x != y && row < elements; row += steps * width) {
      memcpy(y + row, x + row, (size_t)width * sizeof *y);
    }
    for (int64_t done = 0; done < half; done += PAIRS_AT_ONCE) {
      const int64_t count = nntc_min(half - done, PAIRS_AT_ONCE);
      float cosines[PAIRS_AT_ONCE], sines[PAIRS_AT_ONCE];
      for (int64_t i = 0; i < count; i++) {
        const float angle = (float)(first_position + step) * frequencies[done + i], sine = sinf(angle);
        cosines[i] = cosf(angle);
        sines[i] = p->is_inverse ? -sine : sine;
      }
      for (int64_t row = step * width; row < elements; row += steps * width) {
        for (int64_t at = row + done; at < row + width; at += p->head_size) {
          rotate_pairs(y + at, y + at + half, cosines, sines, count);
        }
      }
    }
  }
}

static void run(const nntc_call *call) {
  const nntc_rotary *p = call->params;
  const int64_t steps = call->in[0]->shape.dims[2];
  for (int64_t i = 0; i < p->head_size / 2; i++) ((float *)call->scratch)[i] = nntc_rotary_frequency(p, i);
  nntc_threads_split(call->device->threads, steps, 8 * nntc_tensor_elements(call->in[0]) / steps, rotate_steps, call);
}

static void gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  nntc_rotary inverse = *(const nntc_rotary *)op->params;
  inverse.is_inverse = !inverse.is_inverse;
  dx[0] = nntc_rotate(g, dy[0], inverse);
}

static const nntc_op_type rotary = {
    .name = "rotary",
    .params_size = sizeof(nntc_rotary),
    .gradient = gradient,
    .scratch_bytes = scratch_bytes,
    .run = run,
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_first_axis},
};

nntc_value nntc_rotate(nntc_graph *g, nntc_value x, nntc_rotary settings) {
  if (!nntc_require_axis(g, x, 3)) return 0;
  const nntc_shape shape = nntc_shape_of(g, x);
  if (shape.rank != 4 || settings.head_size < 2 || settings.head_size % 2 || shape.dims[3] % settings.head_size) {
    return NNTC_GRAPH_FAIL(g, "rotary positions need heads of an even width, but %s has heads of %" PRId64,
                           nntc_shape_format(&shape).text, settings.head_size);
  }
  return NNTC_EMIT(g, &rotary, .in = {x}, .params = &settings);
}

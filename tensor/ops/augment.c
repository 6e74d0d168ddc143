/* Mirroring and shifting each image at random. It has no gradient. */
#include <math.h>

#include "base/random.h"
#include "tensor/ops/ops.h"

/* Output i reads between `first + i * direction` and its successor. */
typedef struct {
  int64_t first, direction, size;
  float fraction;
} movement;

static movement draw_movement(const nntc_call *call, int64_t sample, int axis) {
  const nntc_augmentation *p = call->params;
  const int64_t in_batch = call->step->slice * call->in[0]->shape.dims[0] + sample;
  const uint64_t key = nntc_random_bits(nntc_step_key(call->step, p->stream), (uint64_t)in_batch);
  const int64_t size = call->in[0]->shape.dims[2 + axis];
  if (p->flips[axis] && nntc_random_uniform(key, (uint64_t)axis) < 0.5) return (movement){size - 1, -1, size};
  const double shift = (2 * nntc_random_uniform(key, 2 + (uint64_t)axis) - 1) * p->shift * (double)size;
  return (movement){(int64_t)floor(shift), 1, size, (float)(shift - floor(shift))};
}

/* Beyond its edges the image continues as its own mirror image. */
static int64_t source_of(const movement *along, int64_t i, int64_t next) {
  const int64_t period = 2 * along->size;
  const int64_t at = ((along->first + i * along->direction + next) % period + period) % period;
  return at < along->size ? at : period - 1 - at;
}

static float blend(float near, float far, float fraction) { return near + (far - near) * fraction; }

static void augment_samples(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const int64_t channels = call->in[0]->shape.dims[1];
  for (int64_t plane = begin * channels; plane < end * channels; plane++) {
    const movement down = draw_movement(call, plane / channels, 0), across = draw_movement(call, plane / channels, 1);
    const float *x = nntc_floats(call->in[0]) + plane * down.size * across.size;
    float *y = nntc_floats(call->out[0]) + plane * down.size * across.size;
    for (int64_t row = 0; row < down.size; row++) {
      const float *upper = x + source_of(&down, row, 0) * across.size;
      const float *lower = x + source_of(&down, row, 1) * across.size;
      for (int64_t column = 0; column < across.size; column++) {
        const int64_t left = source_of(&across, column, 0), right = source_of(&across, column, 1);
        *y++ = blend(blend(upper[left], upper[right], across.fraction),
                     blend(lower[left], lower[right], across.fraction), down.fraction);
      }
    }
  }
}

static void augment_run(const nntc_call *call) { nntc_split_samples(call, 32, augment_samples); }

static const nntc_op_type augment = {.name = "augmentation",
                                     .params_size = sizeof(nntc_augmentation),
                                     .run = augment_run,
                                     .integer = {NNTC_INTEGER_ONLY_TRAINS}};

nntc_value nntc_augment(nntc_graph *g, nntc_value x, nntc_augmentation augmentation) {
  return NNTC_EMIT(g, &augment, .in = {x}, .params = &augmentation);
}

#include "layers/initializer.h"

#include <math.h>
#include <stddef.h>

#include "base/random.h"
#include "base/sizes.h"

const char *const nntc_initializer_names[] = {
    "zeros",         "ones",           "none",      "lecun_normal", "lecun_uniform",
    "xavier_normal", "xavier_uniform", "he_normal", "he_uniform",   NULL};

static double symmetric_uniform(uint64_t key, uint64_t index) { return 2 * nntc_random_uniform(key, index) - 1; }

/* In the order of the names. A random value is draw * sqrt(gain / fans). */
static const struct {
  double (*draw)(uint64_t key, uint64_t index);
  double gain;
  bool counts_fan_out;
  float constant;
} initializers[] = {
    {.constant = 0},
    {.constant = 1},
    {.constant = 0},
    {.draw = nntc_random_normal, .gain = 1},
    {.draw = symmetric_uniform, .gain = 1}, /* NNTrainer's gain, not the usual 3. */
    {.draw = nntc_random_normal, .gain = 2, .counts_fan_out = true},
    {.draw = symmetric_uniform, .gain = 6, .counts_fan_out = true},
    {.draw = nntc_random_normal, .gain = 2},
    {.draw = symmetric_uniform, .gain = 6},
};

_Static_assert(NNTC_COUNT(initializers) + 1 == NNTC_COUNT(nntc_initializer_names), "one row for each name");

static double fans(const nntc_shape *shape, bool counts_fan_out) {
  const int64_t n = shape->dims[0], c = shape->dims[1], h = shape->dims[2], w = shape->dims[3];
  const bool matrix = n == 1 && c == 1;
  const int64_t in = matrix && h > 1 ? h : c * h * w, out = matrix ? w : n * h * w;
  return (double)(counts_fan_out ? in + out : in);
}

void nntc_initial_values(int initializer, const nntc_shape *classic_shape, uint64_t key, int64_t first, int64_t count,
                         float *values) {
  if (!initializers[initializer].draw) {
    for (int64_t i = 0; i < count; i++) values[i] = initializers[initializer].constant;
    return;
  }
  const double scale =
      sqrt(initializers[initializer].gain / fans(classic_shape, initializers[initializer].counts_fan_out));
  for (int64_t i = 0; i < count; i++) {
    values[i] = (float)(initializers[initializer].draw(key, (uint64_t)(first + i)) * scale);
  }
}

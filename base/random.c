#include "base/random.h"

#include <math.h>

/* The finalizer of SplitMix64. */
static uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
  return x ^ (x >> 31);
}

uint64_t nntc_random_bits(uint64_t key, uint64_t index) {
  return scramble(scramble(key) + (index + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

double nntc_random_uniform(uint64_t key, uint64_t index) {
  return ((double)(nntc_random_bits(key, index) >> 12) + 0.5) * 0x1p-52;
}

double nntc_random_normal(uint64_t key, uint64_t index) {
  const double radius = sqrt(-2 * log(nntc_random_uniform(key, 2 * index)));
  return radius * cos(2 * M_PI * nntc_random_uniform(key, 2 * index + 1));
}

/* A Feistel network permutes a power of two; repeating it until the result is in range permutes any count. */
int64_t nntc_random_order(uint64_t key, int64_t count, int64_t index) {
  enum { ROUNDS = 8, MIN_HALF_BITS = 3 }; /* Narrower halves mix too poorly to order a few samples evenly. */
  int half_bits = MIN_HALF_BITS;
  while ((uint64_t)(count - 1) >> half_bits >> half_bits) half_bits++;
  const uint64_t mask = (UINT64_C(1) << half_bits) - 1;

  uint64_t at = (uint64_t)index;
  do {
    for (uint64_t round = 0; round < ROUNDS; round++) {
      const uint64_t left = at >> half_bits, right = at & mask;
      at = right << half_bits | ((left + nntc_random_bits(key, right * ROUNDS + round)) & mask);
    }
  } while (at >= (uint64_t)count);
  return (int64_t)at;
}

/* A counter-based generator: each number is a function of a key and an index, so any can be recomputed. */
#ifndef NNTC_BASE_RANDOM_H
#define NNTC_BASE_RANDOM_H

#include <stdint.h>

/* 64 random bits, which also serve as the key of a sub-stream. */
uint64_t nntc_random_bits(uint64_t key, uint64_t index);

/* Returns a uniform number in the open interval (0, 1). */
double nntc_random_uniform(uint64_t key, uint64_t index);

/* Returns a standard normal number. */
double nntc_random_normal(uint64_t key, uint64_t index);

/* The item at `index` in a random permutation of 0..count-1. It needs no table, whatever the count. */
int64_t nntc_random_order(uint64_t key, int64_t count, int64_t index);

#endif

/* Counts of elements are int64_t and counts of bytes are size_t. Sizes from outside go through the checked forms. */
#ifndef NNTC_BASE_SIZES_H
#define NNTC_BASE_SIZES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NNTC_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* For an enum that stands in the rows of tables. */
#define NNTC_ONE_BYTE __attribute__((packed))

/* A cache line, and the widest vector. */
enum { NNTC_VECTOR_ALIGNMENT = 64, NNTC_FLOATS_PER_LINE = NNTC_VECTOR_ALIGNMENT / sizeof(float) };

/* No tensor or pool is larger, which leaves room to add a few such sizes without overflow. */
#define NNTC_MAX_BYTES ((size_t)(SIZE_MAX > UINT32_MAX ? UINT64_C(1) << 44 : UINT64_C(1) << 30))

/* These return false on overflow. */
static inline bool nntc_checked_multiply(int64_t a, int64_t b, int64_t *product) {
  return !__builtin_mul_overflow(a, b, product);
}
static inline bool nntc_checked_bytes(size_t count, size_t each, size_t *bytes) {
  return !__builtin_mul_overflow(count, each, bytes) && *bytes <= NNTC_MAX_BYTES;
}

static inline int64_t nntc_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t nntc_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t nntc_clamp(int64_t x, int64_t low, int64_t high) { return nntc_min(nntc_max(x, low), high); }
static inline size_t nntc_max_bytes(size_t a, size_t b) { return a > b ? a : b; }

/* For a >= 0 and b > 0. */
static inline int64_t nntc_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t nntc_round_up(int64_t a, int64_t b) { return nntc_ceil_div(a, b) * b; }

/* The alignment is a power of two. */
static inline size_t nntc_align(size_t bytes, size_t alignment) { return (bytes + alignment - 1) & ~(alignment - 1); }

/* The size of the fewest equal blocks, each a multiple of unit and at most about limit, that cover total. */
static inline int64_t nntc_even_block(int64_t total, int64_t limit, int64_t unit) {
  const int64_t units = nntc_ceil_div(total, unit);
  return nntc_ceil_div(units, nntc_ceil_div(units, nntc_max(limit / unit, 1))) * unit;
}

typedef struct {
  int64_t begin, end;
} nntc_range;

static inline int64_t nntc_length(nntc_range range) { return range.end - range.begin; }

/* One of `parts` near-equal pieces of 0..total, cut at multiples of unit. */
static inline nntc_range nntc_share(int64_t total, int64_t unit, int64_t part, int64_t parts) {
  const int64_t units = nntc_ceil_div(total, unit);
  return (nntc_range){units * part / parts * unit, nntc_min(units * (part + 1) / parts * unit, total)};
}

#endif

/* The floating-point control register. Decaying moments reach denormals, which some CPUs handle 100 times slower. */
#ifndef NNTC_BASE_FLOAT_MODE_H
#define NNTC_BASE_FLOAT_MODE_H

#include <stdint.h>

#if defined(__SSE2__)
#include <xmmintrin.h>

enum { NNTC_FLOAT_MODE_FAST = 0x9fc0 }; /* Round to nearest, no traps, denormals read and written as zero. */
static inline uint64_t nntc_float_mode(void) { return _mm_getcsr(); }
static inline void nntc_set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }

#elif defined(__aarch64__)

enum { NNTC_FLOAT_MODE_FAST = 1 << 24 };
static inline uint64_t nntc_float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static inline void nntc_set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

#elif defined(__arm__) && defined(__ARM_FP)

enum { NNTC_FLOAT_MODE_FAST = 1 << 24 }; /* For the scalar unit. NEON always flushes here. */
/* The top four bits hold the result of the last comparison. */
static inline uint64_t nntc_float_mode(void) { return __builtin_arm_get_fpscr() & 0x0fffffff; }
static inline void nntc_set_float_mode(uint64_t mode) { __builtin_arm_set_fpscr((uint32_t)mode); }

#else

enum { NNTC_FLOAT_MODE_FAST = 0 };
static inline uint64_t nntc_float_mode(void) { return 0; }
static inline void nntc_set_float_mode(uint64_t mode) { (void)mode; }

#endif
#endif

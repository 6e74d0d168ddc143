#include "tensor/integer/kernels.h"

#include <pthread.h>

#include "tensor/kernels/device.h"

#ifdef NNTC_X86_KERNELS
#include <cpuid.h>

static bool has_avx_vnni;

/* Clang's __builtin_cpu_supports does not know it in every version that builds the library. */
static void detect_avx_vnni(void) {
  unsigned a, b, c, d;
  has_avx_vnni = __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & bit_AVXVNNI);
}
#elif defined(NNTC_ARM_KERNELS) && defined(__aarch64__)
#include "tensor/integer/arm_features.h"

static nntc_arm_features arm;

static void detect_arm(void) { arm = nntc_detect_arm_features(); }
#endif

#if defined(NNTC_ARM_KERNELS) && defined(__aarch64__)
#define BASELINE_KERNELS nntc_code_kernels_neon
#else
#define BASELINE_KERNELS nntc_code_kernels_portable
#endif

const nntc_integer_tile *nntc_supported_tile(int64_t lanes, size_t index) {
#ifdef NNTC_X86_KERNELS
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, detect_avx_vnni);
  lanes = nntc_min(lanes, nntc_supported_kernels(0)->lanes);
  if (lanes >= 16 && __builtin_cpu_supports("avx512vnni") && index-- == 0) return &nntc_tile_avx512_vnni;
  if (lanes >= 8 && has_avx_vnni && index-- == 0) return &nntc_tile_avx_vnni;
  if (lanes >= 8 && index-- == 0) return &nntc_tile_avx2;
#elif defined(NNTC_ARM_KERNELS) && defined(__aarch64__)
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, detect_arm);
  if (lanes >= 4 && arm.i8mm && index-- == 0) return &nntc_tile_i8mm;
  if (lanes >= 4 && arm.dotprod && index-- == 0) return &nntc_tile_dotprod;
#elif defined(NNTC_ARM_KERNELS)
  if (lanes >= 4 && nntc_supported_kernels(0) == &nntc_kernels_neon && index-- == 0) {
    return &nntc_code_kernels_neon.pairs;
  }
#endif
  return index == 0 ? &BASELINE_KERNELS.pairs : NULL;
}

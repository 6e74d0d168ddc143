#include "tensor/kernels/device.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/cores.h"
#include "base/text.h"

enum { MAX_DEFAULT_THREADS = 8 }; /* Steps of the size that devices train gain nothing from more. */

#ifdef NNTC_X86_KERNELS
/* Every CPU with these two also has F16C. */
static bool has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

static bool has_avx512(void) {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}
#elif defined(NNTC_ARM_KERNELS) && (defined(__aarch64__) || defined(__ARM_NEON))
static bool has_neon(void) { return true; }
#elif defined(NNTC_ARM_KERNELS)
#include <sys/auxv.h>

static bool has_neon(void) { return getauxval(AT_HWCAP) >> 12 & 1; } /* The kernel's HWCAP_NEON. */
#endif

const nntc_kernels *nntc_supported_kernels(size_t index) {
#ifdef NNTC_X86_KERNELS
  if (has_avx512() && index-- == 0) return &nntc_kernels_avx512;
  if (has_avx2() && index-- == 0) return &nntc_kernels_avx2;
#elif defined(NNTC_ARM_KERNELS)
  if (has_neon() && index-- == 0) return &nntc_kernels_neon;
#endif
  return index == 0 ? &nntc_kernels_portable : NULL;
}

static const char *setting(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

static nntc_status choose_kernels(nntc_device *device, const char *isa) {
  /* Each allows the portable table, and those with no more lanes than this. */
  static const struct {
    const char *name;
    int64_t lanes;
  } caps[] = {{"portable", 1}, {"neon", 4}, {"avx2", 8}, {"avx512", 16}};
  const char *cap = isa ? isa : setting("NNTC_ISA");
  int64_t lanes = cap ? 0 : INT64_MAX;
  for (size_t i = 0; cap && i < NNTC_COUNT(caps); i++) {
    if (nntc_same_name(cap, caps[i].name)) lanes = caps[i].lanes;
  }
  for (size_t i = 0; lanes && (device->kernels = nntc_supported_kernels(i)); i++) {
    if (device->kernels->lanes <= lanes || device->kernels == &nntc_kernels_portable) return NNTC_OK;
  }
  return NNTC_FAIL(NNTC_BAD_CALL, "%s is '%s', not one of portable, avx2, avx512, neon", isa ? "isa" : "NNTC_ISA", cap);
}

static const nntc_kernels *default_kernels;

static void choose_default_kernels(void) {
  nntc_device device;
  default_kernels = choose_kernels(&device, NULL) == NNTC_OK ? device.kernels : &nntc_kernels_portable;
}

const nntc_kernels *nntc_default_kernels(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, choose_default_kernels);
  return default_kernels;
}

static nntc_status choose_blas(nntc_device *device, bool bounded_memory) {
  const char *forced = setting("NNTC_GEMM");
  if (!forced) {
    const bool tuned = device->kernels != &nntc_kernels_portable;
    device->blas_choice = tuned || bounded_memory || !NNTC_WITH_OPENBLAS ? NNTC_BLAS_NEVER : NNTC_BLAS_IF_PRESENT;
  } else if (nntc_same_name(forced, "builtin")) {
    device->blas_choice = NNTC_BLAS_NEVER;
  } else if (!nntc_same_name(forced, "openblas")) {
    return NNTC_FAIL(NNTC_BAD_CALL, "NNTC_GEMM is '%s', not one of builtin, openblas", forced);
  } else if (bounded_memory) {
    return NNTC_FAIL(NNTC_BAD_CALL, "NNTC_GEMM=openblas cannot keep a memory budget, as OpenBLAS allocates its own");
  } else {
    device->blas_choice = NNTC_BLAS_REQUIRED;
  }
  return NNTC_OK;
}

nntc_status nntc_device_choose(nntc_device *device, const char *isa, int thread_count, bool bounded_memory) {
  *device = (nntc_device){.winograd = true};
  device->thread_count = thread_count ? thread_count : (int)nntc_min(nntc_available_cores(), MAX_DEFAULT_THREADS);
  NNTC_TRY(choose_kernels(device, isa));
  return choose_blas(device, bounded_memory);
}

nntc_status nntc_device_start(nntc_device *device, const nntc_context *context) {
  if (device->blas_choice != NNTC_BLAS_NEVER) {
    const nntc_status loaded = nntc_openblas_load(&device->blas);
    if (device->blas_choice == NNTC_BLAS_REQUIRED) NNTC_TRY_IN(loaded, "NNTC_GEMM=openblas");
  }
  return nntc_threads_create(context, device->thread_count, &device->threads);
}

void nntc_device_stop(nntc_device *device) {
  nntc_threads_destroy(device->threads);
  device->threads = NULL;
  device->blas = NULL;
}

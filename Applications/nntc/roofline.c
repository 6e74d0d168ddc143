#include "roofline.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

#ifdef NNTC_X86_KERNELS
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* Twelve independent chains hide the latency of two FMA units, and still fit in sixteen registers. */
enum { CHAINS = 12, ITERATIONS = 100000, TRIALS = 10 };
enum { STREAM_BYTES = 128 << 20 }; /* Of all threads together. */
static const double trial_seconds = 0.05;

/* The sums of the bursts stay far from the slow, subnormal numbers. */
static const volatile float factor = 0.5f;

typedef float four_floats __attribute__((vector_size(16)));

#ifdef __aarch64__
static four_floats multiply_add(four_floats x, four_floats f) { return vfmaq_f32(x, f, f); }
#else
static four_floats multiply_add(four_floats x, four_floats f) { return x * f + f; }
#endif

static float burst_portable(void) {
  const four_floats f = (four_floats){0} + factor;
  four_floats x[CHAINS];
  for (int chain = 0; chain < CHAINS; chain++) x[chain] = f + (float)chain;
  for (int i = 0; i < ITERATIONS; i++) {
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; chain++) x[chain] = multiply_add(x[chain], f);
  }
  for (int chain = 1; chain < CHAINS; chain++) x[0] += x[chain];
  return x[0][0] + x[0][1] + x[0][2] + x[0][3];
}

#ifdef NNTC_X86_KERNELS
__attribute__((target("avx2,fma"))) static float burst_avx2(void) {
  const __m256 f = _mm256_set1_ps(factor);
  __m256 x[CHAINS];
  for (int chain = 0; chain < CHAINS; chain++) x[chain] = f + (float)chain;
  for (int i = 0; i < ITERATIONS; i++) {
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; chain++) x[chain] = _mm256_fmadd_ps(x[chain], f, f);
  }
  for (int chain = 1; chain < CHAINS; chain++) x[0] += x[chain];
  return x[0][0];
}

__attribute__((target("avx512f"))) static float burst_avx512(void) {
  const __m512 f = _mm512_set1_ps(factor);
  __m512 x[CHAINS];
  for (int chain = 0; chain < CHAINS; chain++) x[chain] = f + (float)chain;
  for (int i = 0; i < ITERATIONS; i++) {
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; chain++) x[chain] = _mm512_fmadd_ps(x[chain], f, f);
  }
  for (int chain = 1; chain < CHAINS; chain++) x[0] += x[chain];
  return x[0][0];
}
#endif

typedef struct worker worker;

struct worker {
  double (*burst)(worker *w); /* Returns how much it did. */
  float (*arithmetic)(void);
  int lanes;
  four_floats *stream;
  size_t stream_bytes;

  pthread_t thread;
  bool started;
  double deadline, done;
  volatile float result; /* Keeps the compiler from dropping the work. */
};

static double arithmetic_burst(worker *w) {
  w->result = w->arithmetic();
  return 2.0 * w->lanes * CHAINS * ITERATIONS;
}

static double stream_burst(worker *w) {
  const float step = factor;
  four_floats *stream = w->stream;
  for (size_t i = 0, count = w->stream_bytes / sizeof *stream; i < count; i++) stream[i] += step;
  w->result = stream[0][0];
  return 2.0 * (double)w->stream_bytes;
}

static void *work(void *argument) {
  worker *w = argument;
  for (w->done = 0; seconds_now() < w->deadline;) w->done += w->burst(w);
  return NULL;
}

/* All threads are timed by one clock, so those that share a core are not counted twice. */
static double trial(worker *workers, int threads) {
  const double start = seconds_now();
  for (worker *w = workers; w < workers + threads; w++) {
    w->deadline = start + trial_seconds;
    w->started = pthread_create(&w->thread, NULL, work, w) == 0;
  }
  double done = 0;
  for (worker *w = workers; w < workers + threads; w++) {
    if (w->started && pthread_join(w->thread, NULL) == 0) done += w->done;
  }
  return 1e-9 * done / (seconds_now() - start);
}

static double best_of_trials(worker pattern, int threads) {
  worker *workers = allocate_or_exit((size_t)threads, sizeof *workers);
  for (int i = 0; i < threads; i++) {
    workers[i] = pattern;
    if (pattern.stream_bytes) workers[i].stream = allocate_or_exit(pattern.stream_bytes, 1);
  }
  double best = 0;
  for (int i = 0; i < TRIALS; i++) {
    const double rate = trial(workers, threads);
    if (rate > best) best = rate;
  }
  for (int i = 0; i < threads; i++) free(workers[i].stream);
  free(workers);
  return best;
}

double peak_gflops(const char *isa, int threads) {
  worker pattern = {arithmetic_burst, burst_portable, 4};
#ifdef NNTC_X86_KERNELS
  if (strcmp(isa, "avx2") == 0) pattern = (worker){arithmetic_burst, burst_avx2, 8};
  if (strcmp(isa, "avx512") == 0) pattern = (worker){arithmetic_burst, burst_avx512, 16};
#endif
  return best_of_trials(pattern, threads);
}

double peak_gbytes_per_second(int threads) {
  return best_of_trials((worker){stream_burst, .stream_bytes = (size_t)(STREAM_BYTES / threads)}, threads);
}

/* Prints the GFLOP/s that this machine reaches when all threads do nothing but multiply and add. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#ifdef NNTC_X86_KERNELS
#include <immintrin.h>
#endif

/* Twelve independent chains hide the latency of two FMA units, and still fit in sixteen registers. */
enum { CHAINS = 12, ITERATIONS = 100000, TRIALS = 10, MOST_THREADS = 64 };
static const double trial_seconds = 0.05;

/* Each burst runs x = x * factor + factor, which settles at 1 and so meets no slow, subnormal number. */
static const volatile float factor = 0.5f;

typedef float four_floats __attribute__((vector_size(16)));

static float burst_portable(void) {
  const four_floats f = (four_floats){0} + factor;
  four_floats x[CHAINS];
  for (int chain = 0; chain < CHAINS; chain++) x[chain] = f + (float)chain;
  for (int i = 0; i < ITERATIONS; i++) {
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; chain++) x[chain] = x[chain] * f + f;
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

typedef struct {
  const char *name;
  int lanes;
  float (*burst)(void);
} instruction_set;

static instruction_set widest_allowed(void) {
#ifdef NNTC_X86_KERNELS
  const char *cap = getenv("NNTC_ISA");
  const bool allow_avx512 = !cap || !*cap || strcasecmp(cap, "avx512") == 0;
  const bool allow_avx2 = allow_avx512 || strcasecmp(cap, "avx2") == 0;
  if (allow_avx512 && __builtin_cpu_supports("avx512f")) return (instruction_set){"avx512", 16, burst_avx512};
  if (allow_avx2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return (instruction_set){"avx2", 8, burst_avx2};
  }
#endif
  return (instruction_set){"portable", 4, burst_portable};
}

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

typedef struct {
  pthread_t thread;
  instruction_set isa;
  double deadline, flop;
  volatile float result; /* Keeps the compiler from dropping the work. */
} worker;

static void *work(void *argument) {
  worker *w = argument;
  while (seconds_now() < w->deadline) {
    w->result = w->isa.burst();
    w->flop += 2.0 * w->isa.lanes * CHAINS * ITERATIONS;
  }
  return NULL;
}

/* All threads are timed by one clock, so those that share a core are not counted twice. */
static double trial_gflops(instruction_set isa, long threads) {
  worker workers[MOST_THREADS];
  const double start = seconds_now();
  for (long i = 0; i < threads; i++) {
    workers[i] = (worker){.isa = isa, .deadline = start + trial_seconds};
    if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0) {
      fprintf(stderr, "fma_peak: cannot start %ld threads\n", threads);
      exit(1);
    }
  }
  double flop = 0;
  for (long i = 0; i < threads; i++) {
    pthread_join(workers[i].thread, NULL);
    flop += workers[i].flop;
  }
  return 1e-9 * flop / (seconds_now() - start);
}

int main(int argc, char **argv) {
  char *rest = NULL;
  const long threads = argc == 2 ? strtol(argv[1], &rest, 10) : 0;
  if (threads < 1 || threads > MOST_THREADS || *rest) {
    fprintf(stderr, "Usage: fma_peak THREADS, from 1 to %d\n", MOST_THREADS);
    return 2;
  }
  const instruction_set isa = widest_allowed();
  double best = 0;
  for (int trial = 0; trial < TRIALS; trial++) {
    const double gflops = trial_gflops(isa, threads);
    if (gflops > best) best = gflops;
  }
  printf("%.1f GFLOP/s with %s\n", best, isa.name);
  return 0;
}

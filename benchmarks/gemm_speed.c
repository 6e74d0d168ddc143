/* Times the built-in matrix product against OpenBLAS, on a square and on the products of the models in models/. */
#include <stdio.h>
#include <stdlib.h>

#include "Applications/nntc/print.h"
#include "Applications/nntc/roofline.h"
#include "Applications/nntc/support.h"
#include "tensor/kernels/gemm.h"

enum { ROUNDS = 15 };
static const double round_seconds = 0.005;

typedef enum { FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT } direction;

/* A dense layer, or a 1 by 1 convolution, over that many samples, tokens or pixels. */
typedef struct {
  const char *name;
  int64_t rows, in, out;
} layer;

static const layer layers[] = {
    {"square", 512, 512, 512},
    {"`mlp` fc1", 32, 784, 256},
    {"`lenet` fc1", 32, 400, 120},
    {"`cnn` fc1", 64, 3136, 128},
    {"`dscnn` pointwise", 4000, 64, 64},
    {"`lstm` state, all steps", 4096, 64, 256},
    {"`transformer` projection", 1024, 128, 128},
    {"`transformer` up", 1024, 128, 512},
    {"`transformer` down", 1024, 512, 128},
};

static float *filled(int64_t count) {
  float *values = aligned_alloc(NNTC_VECTOR_ALIGNMENT, (size_t)nntc_scratch_floats(count) * sizeof *values);
  if (!values) exit(exit_status(NNTC_NO_MEMORY));
  for (int64_t i = 0; i < count; i++) values[i] = (float)(i % 7) - 3;
  return values;
}

static nntc_gemm product_of(const layer *l, direction d, const float *a, const float *b, float *c) {
  if (d == FORWARD) return (nntc_gemm){l->rows, l->out, l->in, {a, l->in, 1}, {b, 1, l->in}, .c = c};
  if (d == INPUT_GRADIENT) return (nntc_gemm){l->rows, l->in, l->out, {a, l->out, 1}, {b, l->in, 1}, .c = c};
  return (nntc_gemm){l->out, l->in, l->rows, {a, 1, l->out}, {b, l->in, 1}, .c = c};
}

static float gflops_of_round(const nntc_device *device, const nntc_gemm *gemm, void *scratch) {
  const double start = seconds_now();
  double products = 0, seconds;
  do {
    nntc_gemm_run(device, gemm, scratch);
    products++;
  } while ((seconds = seconds_now() - start) < round_seconds);
  return (float)(2e-9 * products * (double)(gemm->rows * gemm->columns * gemm->depth) / seconds);
}

/* The two products alternate on the same threads. */
static void print_comparison(const nntc_device *with_blas, const layer *l, direction d) {
  const int64_t most = nntc_max(l->rows * nntc_max(l->in, l->out), l->in * l->out);
  float *a = filled(most), *b = filled(most), *c = filled(most), ours[ROUNDS], theirs[ROUNDS];
  const nntc_gemm gemm = product_of(l, d, a, b, c);
  nntc_device builtin = *with_blas;
  builtin.blas = NULL;
  float *scratch = filled((int64_t)(nntc_gemm_scratch_bytes(&builtin, &gemm) / sizeof(float)));
  for (int round = 0; round < ROUNDS; round++) {
    ours[round] = gflops_of_round(&builtin, &gemm, scratch);
    theirs[round] = gflops_of_round(with_blas, &gemm, scratch);
  }
  printf(" %.0f / %.0f |", median_of(ours, ROUNDS), median_of(theirs, ROUNDS));
  free(a), free(b), free(c), free(scratch);
}

int main(int argc, char **argv) {
  char *rest = NULL;
  const long threads = argc == 2 ? strtol(argv[1], &rest, 10) : 0;
  if (threads < 1 || threads > NNTC_MAX_THREADS || *rest) {
    fprintf(stderr, "Usage: gemm_speed THREADS, from 1 to %d\n", NNTC_MAX_THREADS);
    return 2;
  }
  nntc_device device;
  nntc_status status = nntc_device_choose(&device, NULL, (int)threads, false);
  device.blas_choice = NNTC_BLAS_REQUIRED;
  if (status == NNTC_OK) status = nntc_device_start(&device, nntc_context_or_default(NULL));
  if (status != NNTC_OK) return exit_status(status);

  printf("GFLOP/s, built-in / OpenBLAS, with %s and a peak of %.0f.\n\n", device.kernels->name,
         peak_gflops(device.kernels->name, device.thread_count));
  puts(
      "| Layer | Rows, inputs, outputs | Forward | Input gradient | Weight gradient |\n| --- | --- | ---: | ---: | "
      "---: |");
  for (const layer *l = layers; l < layers + NNTC_COUNT(layers); l++) {
    printf("| %s | %d, %d, %d |", l->name, (int)l->rows, (int)l->in, (int)l->out);
    for (direction d = FORWARD; d <= WEIGHT_GRADIENT; d++) print_comparison(&device, l, d);
    putchar('\n');
  }
  nntc_device_stop(&device);
  return 0;
}

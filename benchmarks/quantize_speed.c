/* Times quantizing and dequantizing 64 MiB of floats with known parameters, against memcpy of those floats. */
#include <nntc/nntc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROWS = 4096, COLUMNS = 4096, ROUNDS = 15 };
enum { COPY, QUANTIZE, DEQUANTIZE, TASKS };

static void check(nntc_status status) {
  if (status == NNTC_OK) return;
  fprintf(stderr, "%s\n", nntc_last_error());
  exit(1);
}

static nntc_tensor *matrix_of(const char *dtype) {
  nntc_tensor *tensor;
  check(nntc_tensor_create(NULL, dtype, &(nntc_shape){2, {ROWS, COLUMNS}}, NNTC_ROW_MAJOR, &tensor));
  return tensor;
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times) {
  qsort(times, ROUNDS, sizeof *times, compare);
  return times[ROUNDS / 2];
}

/* The three operations alternate, so that noise affects them equally. */
static void measure(const char *dtype, nntc_tensor *floats, nntc_tensor *restored) {
  nntc_tensor *quantized = matrix_of(dtype);
  const nntc_tensor_info from = *nntc_tensor_describe(floats), to = *nntc_tensor_describe(restored);
  double times[TASKS][ROUNDS];
  check(nntc_tensor_quantize(quantized, floats));
  for (int round = 0; round < ROUNDS; round++) {
    const nntc_tensor_info *known = nntc_tensor_describe(quantized);
    for (int task = 0; task < TASKS; task++) {
      const double start = milliseconds();
      if (task == COPY) memcpy(to.data, from.data, from.bytes);
      if (task == QUANTIZE) {
        check(nntc_tensor_quantize_with(quantized, floats, known->scales, known->zero_points, known->scale_count));
      }
      if (task == DEQUANTIZE) check(nntc_tensor_dequantize(restored, quantized));
      times[task][round] = milliseconds() - start;
    }
  }
  const double copy = median(times[COPY]);
  printf("| `%s` | %.1f ms | %.2f | %.2f |\n", dtype, copy, median(times[QUANTIZE]) / copy,
         median(times[DEQUANTIZE]) / copy);
  nntc_tensor_destroy(quantized);
}

int main(void) {
  static const char *const dtypes[] = {"qint8:tensor", "qint8", "qint8:axis1", "qint8:group32",
                                       "uint8:tensor", "uint8", "uint8:axis1", "uint8:group32"};
  nntc_tensor *floats = matrix_of("fp32"), *restored = matrix_of("fp32");
  check(nntc_tensor_fill_uniform(floats, -1, 3, 0));
  puts("| Dtype | memcpy | Quantize / memcpy | Dequantize / memcpy |\n| --- | --- | --- | --- |");
  for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) measure(dtypes[i], floats, restored);
  nntc_tensor_destroy(floats);
  nntc_tensor_destroy(restored);
  return 0;
}

#include "tensor/kernels/dot_products.h"

#include "tensor/kernels/dot_formats.h"
#include "tensor/quant/groups.h"

enum { TILE_BYTES = 16 << 10 }; /* Several rows take turns on this many weights, which stay in the nearest cache. */
enum { DECODED_FLOATS = 1024, HALF_BLOCK = NNTC_DOT_BLOCK / 2 };

/* Returns NNTC_DOT_FORMATS if there is no kernel. */
static nntc_dot_format format_of(const nntc_tensor *weight) {
  static const nntc_dtype *const dtypes[NNTC_DOT_FORMATS] = {
      &nntc_dtype_fp32, &nntc_dtype_fp16, &nntc_dtype_bf16, &nntc_dtype_q8_0, &nntc_dtype_q4_0, &nntc_dtype_q4_1,
      &nntc_dtype_q5_0, &nntc_dtype_q5_1, &nntc_dtype_q4_k, &nntc_dtype_q5_k, &nntc_dtype_q6_k};
  const int64_t depth = weight->shape.dims[1];
  nntc_dot_format format = NNTC_DOT_FP32;
  while (format < NNTC_DOT_FORMATS && weight->dtype != dtypes[format]) format++;
  const bool has_whole_blocks = depth % NNTC_DOT_BLOCK == 0 && depth % weight->dtype->block_elements == 0;
  return format == NNTC_DOT_FP32 || has_whole_blocks ? format : NNTC_DOT_FORMATS;
}

bool nntc_has_dot_kernel(const nntc_tensor *weight) { return format_of(weight) != NNTC_DOT_FORMATS; }

static bool interleaves(nntc_dot_format format) { return format >= NNTC_DOT_Q4_0 && format < NNTC_DOT_FORMATS; }

static int64_t interleaved_floats(int64_t depth) {
  return nntc_round_up(depth + depth / HALF_BLOCK, NNTC_FLOATS_PER_LINE);
}

size_t nntc_dot_products_scratch_bytes(const nntc_tensor *weight, int64_t rows) {
  return interleaves(format_of(weight)) ? (size_t)(rows * interleaved_floats(weight->shape.dims[1])) * sizeof(float)
                                        : 0;
}

static void interleave(nntc_dot_format format, float *restrict to, const float *restrict x, int64_t depth) {
  static const float factors[] = {1, 0x1p-8f, 0x1p-16f, 0x1p-24f};
  float *sums = to + depth;
  for (const float *end = x + depth; x < end; x += NNTC_DOT_BLOCK, to += NNTC_DOT_BLOCK) {
    float words[NNTC_DOT_WORDS];
    for (int64_t word = 0; word < NNTC_DOT_WORDS; word++) {
      const float *four = x + 4 * word;
      for (int64_t byte = 0; byte < 4; byte++) to[byte * NNTC_DOT_WORDS + word] = four[byte] * factors[byte];
      words[word] = (four[0] + four[1]) + (four[2] + four[3]);
    }
    const float first = (words[0] + words[1]) + (words[2] + words[3]);
    const float second = (words[4] + words[5]) + (words[6] + words[7]);
    if (format == NNTC_DOT_Q6_K) *sums++ = first;
    *sums++ = format == NNTC_DOT_Q6_K ? second : first + second;
  }
}

typedef struct {
  const nntc_kernels *kernels;
  const nntc_gemm *gemm;
  const nntc_tensor *weight;
  nntc_dot_format format;
  const float *x;
  int64_t x_step;
} dot_job;

static void multiply_decoded(const dot_job *job, const nntc_dot_products *products, int64_t first_row) {
  float decoded[DECODED_FLOATS], part;
  for (int64_t row = 0; row < products->rows; row++) {
    products->y[row] = 0;
    for (int64_t at = 0; at < products->depth; at += DECODED_FLOATS) {
      const int64_t count = nntc_min(products->depth - at, DECODED_FLOATS);
      nntc_tensor_decode(job->weight, (first_row + row) * products->depth + at, count, decoded);
      job->kernels->dot_products(
          &(nntc_dot_products){NNTC_DOT_FP32, (const uint8_t *)decoded, 1, 0, count, products->x + at, &part});
      products->y[row] += part;
    }
  }
}

static void multiply_columns(const void *context, int64_t begin, int64_t end) {
  const dot_job *job = context;
  const nntc_gemm *g = job->gemm;
  nntc_dot_products products = {job->format, .row_bytes = (int64_t)nntc_dtype_bytes(job->weight->dtype, g->depth),
                                .depth = g->depth};
  const int64_t tile = g->rows > 1 ? nntc_round_up(TILE_BYTES / products.row_bytes + 1, 4) : end - begin;
  for (int64_t column = begin; column < end; column += tile) {
    products.rows = nntc_min(tile, end - column);
    for (int64_t row = 0; row < g->rows; row++) {
      products.x = job->x + row * job->x_step;
      float *y = products.y = g->c + row * g->columns + column;
      if (job->format == NNTC_DOT_FORMATS) {
        multiply_decoded(job, &products, column);
      } else {
        products.weights = (const uint8_t *)job->weight->data + column * products.row_bytes;
        job->kernels->dot_products(&products);
      }
      if (g->bias) job->kernels->add(y, y, g->bias + column, products.rows, false);
      if (g->relu) job->kernels->activate(NNTC_RELU, y, y, products.rows);
    }
  }
}

void nntc_dot_products_run(const nntc_device *device, const nntc_gemm *gemm, const nntc_tensor *weight, void *scratch) {
  dot_job job = {device->kernels, gemm, weight, format_of(weight), gemm->a.data, gemm->a.row_step};
  if (interleaves(job.format)) {
    job.x = scratch;
    job.x_step = interleaved_floats(gemm->depth);
    for (int64_t row = 0; row < gemm->rows; row++) {
      interleave(job.format, (float *)scratch + row * job.x_step, gemm->a.data + row * gemm->a.row_step, gemm->depth);
    }
  }
  nntc_threads_split(device->threads, gemm->columns, gemm->rows * gemm->depth, multiply_columns, &job);
}

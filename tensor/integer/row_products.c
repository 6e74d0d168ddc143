#include "tensor/integer/row_products.h"

#include "tensor/quant/groups.h"

/* A binary code has a byte of signs for each piece of 8 inputs. A piece's table has its sum under every such byte. */
enum { MAX_ROWS = 4, PIECE = 8, SIGN_PATTERNS = 1 << PIECE, PIECES_AT_ONCE = 24 };

static bool is_binary(const nntc_tensor *weight) { return weight->dtype->quantizer == &nntc_quantizer_binary_code; }

bool nntc_row_products_suit(const nntc_gemm *gemm, const nntc_tensor *weight) {
  const nntc_dtype *dtype = weight->dtype;
  if (gemm->rows > MAX_ROWS || gemm->depth % dtype->block_elements || gemm->a.column_step != 1) return false;
  return is_binary(weight) && weight->scheme.axis == 0 && weight->scheme.group_size % PIECE == 0;
}

typedef struct {
  const nntc_device *device;
  const nntc_gemm *gemm;
  const nntc_tensor *weight;
  int64_t tasks;
} job;

static const uint8_t *row_of(const job *j, int64_t column) {
  return (const uint8_t *)j->weight->data + nntc_dtype_bytes(j->weight->dtype, column * j->gemm->depth);
}

/* Each entry is an earlier one with one sign turned. */
static void tabulate(float *table, const float *x) {
  table[0] = 0;
  for (int i = 0; i < PIECE; i++) table[0] -= x[i];
  for (int i = 0; i < PIECE; i++) {
    for (int signs = 0; signs < 1 << i; signs++) table[(1 << i) + signs] = table[signs] + 2 * x[i];
  }
}

static float look_up(const float *tables, const uint8_t *signs, int64_t planes, int64_t pieces) {
  float even = 0, odd = 0;
  for (; pieces >= 2; pieces -= 2, tables += (int64_t)2 * SIGN_PATTERNS, signs += 2 * planes) {
    even += tables[signs[0]];
    odd += tables[SIGN_PATTERNS + signs[planes]];
  }
  return even + odd + (pieces ? tables[signs[0]] : 0);
}

/* The tables in use stay in the nearest cache, and never span two groups. */
static void multiply_binary(const job *j, int64_t row, int64_t begin, int64_t end) {
  const nntc_gemm *g = j->gemm;
  const nntc_grouping grouping = nntc_grouping_of(j->weight);
  const int64_t planes = j->weight->dtype->scales_per_group, group_pieces = grouping.group_size / PIECE;
  float tables[PIECES_AT_ONCE * SIGN_PATTERNS];
  for (int64_t first = 0, pieces; first < g->depth / PIECE; first += pieces) {
    pieces = nntc_min(nntc_min(g->depth / PIECE - first, group_pieces - first % group_pieces), PIECES_AT_ONCE);
    for (int64_t i = 0; i < pieces; i++) {
      tabulate(tables + i * SIGN_PATTERNS, g->a.data + row * g->a.row_step + (first + i) * PIECE);
    }
    const uint8_t *signs = row_of(j, begin) + first * planes;
    const float *scales = j->weight->scales + (begin * grouping.groups_per_row + first / group_pieces) * planes;
    for (int64_t column = begin; column < end; column++) {
      float sum = 0;
      for (int64_t plane = 0; plane < planes; plane++) {
        sum += scales[plane] * look_up(tables, signs + plane, planes, pieces);
      }
      g->c[row * g->columns + column] += sum;
      signs += g->depth / PIECE * planes;
      scales += grouping.groups_per_row * planes;
    }
  }
}

static void multiply_share(const void *context, int64_t task, int slot) {
  const job *j = context;
  const nntc_gemm *g = j->gemm;
  const nntc_range columns = nntc_share(g->columns, 1, task, j->tasks);
  for (int64_t row = 0; row < g->rows; row++) {
    float *y = g->c + row * g->columns;
    for (int64_t i = columns.begin; i < columns.end; i++) y[i] = g->bias ? g->bias[i] : 0;
    multiply_binary(j, row, columns.begin, columns.end);
    if (g->relu) j->device->kernels->activate(NNTC_RELU, y + columns.begin, y + columns.begin, nntc_length(columns));
  }
}

void nntc_row_products_run(const nntc_device *device, const nntc_gemm *gemm, const nntc_tensor *weight) {
  const int64_t work = gemm->rows * gemm->columns * gemm->depth / 2;
  const job j = {device, gemm, weight, nntc_threads_for(device->thread_count, work)};
  nntc_threads_run(device->threads, j.tasks, multiply_share, &j);
}

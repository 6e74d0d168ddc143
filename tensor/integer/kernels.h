/* The single-threaded integer kernels. Every table gives the same bits.
 * A new instruction set needs only an nntc_integer_tile, listed in kernels.c; it borrows the rest. */
#ifndef NNTC_TENSOR_INTEGER_KERNELS_H
#define NNTC_TENSOR_INTEGER_KERNELS_H

#include "tensor/integer/fixed_point.h"
#include "tensor/kernels/kernels.h"

enum { NNTC_CODE_TILE_ROWS = 6, NNTC_MAX_TILE_COLUMNS = 64, NNTC_SQUARE_SIDE = 4, NNTC_PLANE_SIDE = 6 };
enum { NNTC_FEW_CODE_ROWS = 4, NNTC_STRIP_UNIT = 2 * NNTC_CODE_TILE_ROWS, NNTC_USUAL_OFFSET = 1 << 13 };

/* Both operands are read in cells of 32 bits, which hold four 8-bit codes or two 16-bit ones. A row of the left
 * operand is a few runs of cells. The panel has a row for each of those cells, with a cell for each column. */
typedef struct {
  const int64_t *run_starts; /* Offsets from the row's pointer, in cells. */
  int64_t runs, run_cells;
  const int32_t *panel;
  int64_t first_cell; /* Where a depthwise panel's channels start within a pixel. */
} nntc_cell_walk;

/* sums[row * columns + column] = the sum of the products of that row's and that column's codes, modulo 2^32. */
typedef void nntc_code_tile_fn(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums);

/* The channels of one tile, laid out for vector loads. */
typedef struct {
  const int32_t *bias, *offset, *mantissa, *exponent;
  nntc_code_range codes;
  size_t bytes;    /* Of one code. */
  bool is_unusual; /* Some multiplier is a quarter or more, or some offset is beyond NNTC_USUAL_OFFSET. */
} nntc_requantizer;

/* One panel against any number of rows, whose outputs are y_step apart. */
typedef struct {
  nntc_cell_walk walk;
  const nntc_requantizer *by;
  const int32_t *const *rows; /* They are padded to a multiple of NNTC_STRIP_UNIT. */
  int64_t count, columns;
  int8_t *y;
  int64_t y_step;
  int64_t output_ahead; /* The codes from each output to one that the same thread writes later. */
  int64_t panel_bytes;  /* From this panel to the next one, which is prefetched meanwhile. */
} nntc_code_strip;

/* A store that misses the cache holds up those behind it, the more so if another core has its line. */
static inline void nntc_prefetch_code(const int8_t *y, int64_t ahead) {
  __builtin_prefetch((const void *)((uintptr_t)y + (uintptr_t)ahead), 1); /* NOLINT(performance-no-int-to-ptr) */
}

static inline void nntc_prefetch_output(const nntc_code_strip *s, int64_t row) {
  nntc_prefetch_code(s->y, row * s->y_step + s->output_ahead);
}

/* A packed panel starts this many rows, and a cache line, before its cells. */
enum { NNTC_PANEL_TERMS = 5 };

typedef struct {
  uintptr_t at, end, each;
} nntc_panel_prefetch;

static inline nntc_panel_prefetch nntc_next_panel(const nntc_code_strip *s, int64_t columns, int64_t height) {
  const uintptr_t head = NNTC_VECTOR_ALIGNMENT + NNTC_PANEL_TERMS * (uintptr_t)columns * sizeof(int32_t);
  const uintptr_t bytes = (uintptr_t)s->panel_bytes, start = (uintptr_t)s->walk.panel - head + bytes;
  return (nntc_panel_prefetch){start, start + bytes, bytes / (uintptr_t)nntc_max(s->count / height, 1)};
}

/* Each tile takes its share, since a burst would wait for memory just as reading does. */
static inline void nntc_prefetch_panel_share(nntc_panel_prefetch *p) {
  for (const uintptr_t end = p->at + p->each; p->at < end && p->at < p->end; p->at += NNTC_VECTOR_ALIGNMENT) {
    __builtin_prefetch((const void *)p->at); /* NOLINT(performance-no-int-to-ptr) */
  }
}

/* One whole panel of a depthwise filter whose window is nntc_window_is_usual_3x3, against some rows of one image of
 * 8-bit codes. Those are read in place, so the requantizer's bias allows for their zero point. */
typedef struct {
  const nntc_window *window;
  const nntc_requantizer *by;
  const int32_t *panel;
  const int8_t *x; /* At the panel's first channel in the image's first pixel, like y. */
  int8_t *y;
  int64_t channels; /* Those of a whole pixel. */
  int32_t zero_point;
  nntc_range rows;
  int64_t output_ahead; /* The codes from each output to one that is written later. */
} nntc_code_rows;

typedef struct nntc_code_kernels nntc_code_kernels;

typedef struct nntc_integer_tile {
  const char *name;
  nntc_code_tile_fn *multiply;
  int64_t columns;        /* A multiple of 8. */
  int64_t codes_per_cell; /* 4 or 2. */
  int64_t cells_at_once;  /* Runs are padded to a multiple of it. */
  int32_t left_offset;    /* 128 if the left operand's bytes are unsigned. */
  const nntc_code_kernels *kernels;

  /* These are optional. The first multiplies and requantizes at once, and takes no unusual requantizer. */
  void (*multiply_to_codes)(const nntc_code_strip *strip);
  void (*depthwise_3x3)(const nntc_code_rows *rows); /* It takes none either. */
  nntc_code_tile_fn *multiply_few;                   /* It takes NNTC_FEW_CODE_ROWS rows. */
  const struct nntc_integer_tile *depthwise;         /* Replaces the table's for 8-bit codes. */
  bool interleaves_taps; /* A depthwise tile whose cells hold several taps of one channel. */
} nntc_integer_tile;

/* y = apply(result, a * b) for a product, else apply(result, (a << a_shift) + apply(of_b, b)); zero points aside. */
typedef struct {
  nntc_multiplier of_b, result;
  int32_t a_shift, a_zero, b_zero;
  nntc_encoding output;
  size_t bytes;
  bool is_product;
} nntc_code_arithmetic;

/* Rows of codes to be copied with a number added, perhaps into wider ones. */
typedef struct {
  int64_t length, to_step, from_step; /* In codes. */
  size_t to_bytes, from_bytes;
  int32_t add;
} nntc_code_copy;

/* Some input channels of a filter, on their way into a panel. */
typedef struct {
  /* A row for each four codes in the filter's own order, with a cell for each column. The cell before them is read. */
  const int32_t *cells;
  int64_t channels, taps, columns, codes_per_cell;
  int64_t tap_step; /* The panel's rows from one tap to the next. */
} nntc_filter_cells;

struct nntc_code_kernels {
  /* Two codes to a cell. In the second, column c multiplies only code c of each run, by the low half of its cell. */
  nntc_integer_tile pairs, depthwise;
  void (*copy)(const nntc_code_copy *how, void *to, const void *from, int64_t rows);
  /* Orders the codes by tap, then by channel, and adds each column's to its sum. */
  void (*pack)(const nntc_filter_cells *filter, int32_t *panel, int32_t *column_sums);
  void (*requantize)(const nntc_requantizer *by, int8_t *const *y, const int32_t *sums, int64_t sums_step, int64_t rows,
                     int64_t columns);
  /* Winograd's transforms, of 6 by 6 pixels, of a panel's cells, and back to the sums of 4 by 4 pixels. */
  void (*transform_input)(int32_t *planes, int64_t plane_step, const int8_t *const *pixels, int64_t channels);
  void (*transform_filter)(int32_t *planes, int64_t plane_step, const int32_t *taps, int64_t tap_step, int64_t cells);
  void (*transform_output)(int32_t *sums, const int32_t *planes, int64_t plane_step, int64_t columns, bool accumulate);
  int32_t (*dot)(const int16_t *x, const int8_t *weights, int64_t count);
  void (*combine)(const nntc_code_arithmetic *how, void *y, const void *a, const void *b, int64_t count);
  /* y = table[x + 128], on 8-bit codes. */
  void (*look_up)(int8_t *y, const int8_t *x, const int8_t *table, int64_t count);
  /* One row of outputs of one channels-last image. */
  void (*max_pool)(const nntc_pooling *pooling, size_t bytes, void *y, const void *image, int64_t row);
};

extern const nntc_code_kernels nntc_code_kernels_portable, nntc_code_kernels_avx2, nntc_code_kernels_neon;
extern const nntc_integer_tile nntc_tile_avx512_vnni, nntc_tile_avx_vnni, nntc_tile_avx2, nntc_tile_dotprod,
    nntc_tile_i8mm;

/* The tiles that this CPU can run, with vectors of no more floats than `lanes`, best first; null past the last. */
const nntc_integer_tile *nntc_supported_tile(int64_t lanes, size_t index);

/* NNTC_ISA has capped the float kernels, and so caps these. */
static inline const nntc_integer_tile *nntc_integer_tile_for(const nntc_kernels *kernels) {
  return nntc_supported_tile(kernels == &nntc_kernels_portable ? 1 : kernels->lanes, 0);
}

#endif

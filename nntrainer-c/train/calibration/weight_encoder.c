#include "nntrainer-c/train/calibration/weight_encoder.h"

#include <math.h>

#include "tensor/dtypes/block_codec.h"

enum { MAX_ROWS = 128, SCALE_TRIALS = 11 };

typedef struct {
  const nntc_weight_encoder *encoder;
  const nntc_tensor *target;
  int64_t length;     /* Of a row. */
  int64_t group_size; /* 0 unless each group lies in one row, and its values on a grid. */
  float min_code, max_code;
  float *importance; /* By column: what an error there costs once the other columns have made up for it. */

  /* A block of rows. */
  int64_t first_row;
  float *values, *codes;
  unsigned char *payload;

  /* Those of its rows that have the same Hessian, and the segment that is being rounded. */
  nntc_range rows;
  int64_t first_column;
  float *scales, *offsets; /* Transposed, as are the weights. */
  float *weights, *panel;
} job;

static int64_t row_length(const nntc_tensor *target) { return nntc_tensor_elements(target) / target->shape.dims[0]; }

static int64_t grid_group_size(const nntc_tensor *target) {
  const nntc_dtype *dtype = target->dtype;
  if (dtype->codec) return dtype->codec->grid.group_size;
  return dtype->quantizer == &nntc_quantizer_affine && !target->scheme.axis ? nntc_grouping_of(target).group_size : 0;
}

/* A block of rows fills whole blocks of the dtype. */
static int64_t block_rows(const nntc_tensor *target, int64_t max_segment) {
  const int64_t length = row_length(target);
  int64_t rows = nntc_clamp(MAX_ROWS * max_segment / length, 1, MAX_ROWS);
  while (rows * length % target->dtype->block_elements) rows++;
  return nntc_min(rows, target->shape.dims[0]);
}

/* Places the job's arrays in the memory, which may be null, and returns their bytes. */
static size_t place_arrays(job *j, int64_t max_segment, float *memory) {
  const int64_t rows = block_rows(j->target, max_segment), length = row_length(j->target);
  const int64_t group_size = grid_group_size(j->target), grids = group_size ? nntc_ceil_div(length, group_size) : 0;
  const int64_t padded = nntc_round_up(rows * length, j->target->dtype->block_elements);
  const struct {
    float **array;
    int64_t floats;
  } arrays[] = {{&j->importance, length},
                {&j->values, padded},
                {&j->codes, padded},
                {&j->scales, rows * grids},
                {&j->offsets, rows * grids},
                {&j->weights, rows * nntc_min(length, max_segment)},
                {&j->panel, rows * NNTC_GPTQ_PANEL}};
  int64_t used = 0;
  for (size_t i = 0; i < NNTC_COUNT(arrays); i++) {
    if (memory) *arrays[i].array = memory + used;
    used += nntc_scratch_floats(arrays[i].floats);
  }
  if (memory) j->payload = (unsigned char *)(memory + used);
  return (size_t)used * sizeof(float) + nntc_dtype_bytes(j->target->dtype, padded);
}

size_t nntc_weight_encoder_bytes(const nntc_tensor *target, int64_t max_segment) {
  return place_arrays(&(job){.target = target}, max_segment, NULL) + nntc_encoding_bytes(target);
}

static nntc_status read_importance(job *j, int64_t group) {
  const nntc_hessian *h = j->encoder->hessian;
  const nntc_factor *factor = &j->encoder->hessians->factor;
  float largest = 0;
  for (int64_t s = nntc_segment_count(h); s--;) {
    NNTC_TRY(nntc_hessian_load(j->encoder->hessians, h, group, s));
    for (int64_t k = 0; k < factor->size; k++) {
      const float pivot = factor->matrix[k * (factor->size + 1)];
      j->importance[nntc_segment_at(h, s).begin + factor->order[k]] = pivot;
      largest = fmaxf(largest, pivot);
    }
  }
  for (int64_t i = 0; i < j->length; i++) {
    const float share = fmaxf(j->importance[i] / largest, 1e-6f);
    j->importance[i] = share * share;
  }
  return NNTC_OK;
}

static void set_grid(const job *j, int64_t row, int64_t group, nntc_grid grid) {
  const int64_t at = group * nntc_length(j->rows) + row - j->rows.begin;
  j->scales[at] = grid.scale;
  j->offsets[at] = grid.offset;
}

static void fit_blocks(const job *j, int64_t row) {
  const nntc_dtype *dtype = j->target->dtype;
  const nntc_block_codec *codec = dtype->codec;
  for (int64_t column = 0; column < j->length; column += dtype->block_elements) {
    void *block = j->payload + nntc_dtype_bytes(dtype, row * j->length + column);
    nntc_grid grids[NNTC_MAX_BLOCK_GROUPS];
    codec->fit(&codec->grid, block, j->values + row * j->length + column, j->importance + column);
    codec->read_grids(block, grids);
    for (int64_t g = 0; g < dtype->block_elements / j->group_size; g++) {
      set_grid(j, row, column / j->group_size + g, grids[g]);
    }
  }
}

static float error_of(const job *j, nntc_grid grid, int64_t row, nntc_range columns) {
  float error = 0;
  for (int64_t at = columns.begin; at < columns.end; at += NNTC_MAX_GRID_GROUP) {
    const nntc_grid_type type = {(int)nntc_min(columns.end - at, NNTC_MAX_GRID_GROUP), (int)j->min_code,
                                 (int)j->max_code};
    error += nntc_grid_error(&type, grid, j->values + row * j->length + at, j->importance + at);
  }
  return error;
}

/* The scales come fitted to the extremes. Smaller ones clamp those, but round all the rest more finely. */
static void shrink_scales(const job *j, int64_t row) {
  const nntc_tensor *target = j->target;
  const int64_t groups = nntc_ceil_div(j->length, j->group_size);
  for (int64_t g = 0; g < groups; g++) {
    const int64_t at = (j->first_row + row) * groups + g;
    const nntc_range columns = {g * j->group_size, nntc_min((g + 1) * j->group_size, j->length)};
    const float zero_point = target->zero_points ? (float)target->zero_points[at] : 0;
    nntc_grid best = {0};
    float least = 0;
    for (int trial = 0; trial < SCALE_TRIALS; trial++) {
      const float scale = fmaxf(target->scales[at] * (1 - 0.05f * (float)trial), target->dtype->smallest_scale);
      const nntc_grid grid = {scale, -zero_point * scale};
      const float error = error_of(j, grid, row, columns);
      if (trial && !(error < least)) continue;
      best = grid;
      least = error;
    }
    target->scales[at] = best.scale;
    set_grid(j, row, g, best);
  }
}

static void fit_rows(const void *self, int64_t begin, int64_t end) {
  const job *j = self;
  for (int64_t i = begin; i < end; i++) (j->target->dtype->codec ? fit_blocks : shrink_scales)(j, j->rows.begin + i);
}

static int64_t column_at(const job *j, int64_t index) {
  return j->first_column + j->encoder->hessians->factor.order[index];
}

static void round_to_grids(void *self, int64_t index, float *values) {
  const job *j = self;
  const int64_t column = column_at(j, index), rows = nntc_length(j->rows), first = column / j->group_size * rows;
  float *codes = j->codes + j->rows.begin * j->length + column;
  for (int64_t i = 0; i < rows; i++) {
    const float scale = j->scales[first + i], offset = j->offsets[first + i];
    const float code = nntc_nearest_code((values[i] - offset) * nntc_inverse_scale(scale), j->min_code, j->max_code);
    codes[i * j->length] = code;
    values[i] = scale * code + offset;
  }
}

static void round_by_quantizer(void *self, int64_t index, float *values) {
  const job *j = self;
  for (int64_t i = 0; i < nntc_length(j->rows); i++) {
    const int64_t in_block = (j->rows.begin + i) * j->length + column_at(j, index);
    const int64_t at = j->first_row * j->length + in_block;
    nntc_values_to_codes(j->target, at, 1, &values[i], &j->codes[in_block]);
    values[i] = j->codes[in_block];
    nntc_codes_to_values(j->target, at, 1, &values[i]);
  }
}

static nntc_status choose_codes(job *j, int64_t group) {
  const nntc_weight_encoder *e = j->encoder;
  const nntc_factor *factor = &e->hessians->factor;
  const int64_t rows = nntc_length(j->rows);
  if (j->group_size) nntc_threads_split(e->runner->device.threads, rows, 32 * j->length, fit_rows, j);
  for (int64_t s = 0; s < nntc_segment_count(e->hessian); s++) {
    NNTC_TRY(nntc_hessian_load(e->hessians, e->hessian, group, s));
    j->first_column = nntc_segment_at(e->hessian, s).begin;
    for (int64_t k = 0; k < factor->size; k++) {
      const float *column = j->values + j->rows.begin * j->length + column_at(j, k);
      for (int64_t i = 0; i < rows; i++) j->weights[k * rows + i] = column[i * j->length];
    }
    const nntc_gptq gptq = {rows,       factor->size, factor->matrix,
                            j->weights, j->panel,     j->group_size ? round_to_grids : round_by_quantizer,
                            j};
    NNTC_TRY(nntc_gptq_run(e->runner, &gptq));
  }
  return NNTC_OK;
}

static void write_codes(const job *j, int64_t count) {
  const nntc_dtype *dtype = j->target->dtype;
  const int64_t size = dtype->block_elements, padded = nntc_round_up(count, size);
  for (int64_t i = count; i < padded; i++) j->codes[i] = 0;
  if (!dtype->codec) dtype->encode(dtype->user_data, j->payload, j->codes, padded);
  for (int64_t first = 0; dtype->codec && first < count; first += size) {
    int8_t codes[NNTC_MAX_BLOCK_ELEMENTS];
    for (int64_t i = 0; i < size; i++) codes[i] = (int8_t)j->codes[first + i];
    dtype->codec->write_codes(j->payload + nntc_dtype_bytes(dtype, first), codes);
  }
}

static nntc_status encode_rows(job *j, nntc_source source, nntc_sink sink, nntc_distortion *distortion) {
  const nntc_dtype *dtype = j->target->dtype;
  const int64_t total = j->target->shape.dims[0], group_rows = total / j->encoder->hessian->groups;
  const int64_t step = block_rows(j->target, j->encoder->hessians->max_segment);
  for (; j->first_row < total; j->first_row += step) {
    const int64_t rows = nntc_min(total - j->first_row, step), first = j->first_row * j->length;
    const int64_t count = rows * j->length;
    NNTC_TRY(source.read(source.self, first, count, j->values));
    NNTC_TRY(nntc_check_encodable(dtype, first, count, j->values));
    for (j->rows.begin = 0; j->rows.begin < rows; j->rows.begin = j->rows.end) {
      const int64_t row = j->first_row + j->rows.begin;
      j->rows.end = nntc_min(j->rows.begin + group_rows - row % group_rows, rows);
      if (row % group_rows == 0) NNTC_TRY(read_importance(j, row / group_rows));
      NNTC_TRY(choose_codes(j, row / group_rows));
    }
    write_codes(j, count);
    NNTC_TRY(sink.append(sink.self, j->payload, nntc_dtype_bytes(dtype, count)));
    nntc_dtype_read(dtype, j->payload, 0, count, j->codes);
    nntc_codes_to_values(j->target, first, count, j->codes);
    nntc_add_distortion(distortion, j->values, j->codes, count);
  }
  return NNTC_OK;
}

nntc_status nntc_encode_calibrated(void *self, const nntc_tensor *target, nntc_source source, nntc_sink sink,
                                   nntc_distortion *distortion) {
  const nntc_weight_encoder *encoder = self;
  const nntc_dtype *dtype = target->dtype;
  const int64_t max_segment = encoder->hessians->max_segment;
  job j = {encoder,
           target,
           row_length(target),
           grid_group_size(target),
           (float)(dtype->codec ? dtype->codec->grid.min_code : dtype->min_code),
           (float)(dtype->codec ? dtype->codec->grid.max_code : dtype->max_code)};
  float *memory = nntc_allocate(encoder->hessians->region.context, place_arrays(&j, max_segment, NULL));
  if (!memory) return NNTC_NO_MEMORY;
  place_arrays(&j, max_segment, memory);
  const nntc_status status = encode_rows(&j, source, sink, distortion);
  nntc_release(encoder->hessians->region.context, memory);
  return status;
}

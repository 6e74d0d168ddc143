#include "nntrainer-c/params/lora_merge.h"

#include <string.h>

#include "nntrainer-c/params/base_checksum.h"

/* weight + scale * left * right. Those are B and A, or for a matrix that is stored transposed, A^T and B^T. */
typedef struct {
  const float *values;
  int64_t row_stride, column_stride;
} factor;

typedef struct {
  nntc_source base;
  factor left, right;
  int64_t rank, columns;
  float scale;
} merged_weight;

static nntc_status read_merged(void *self, int64_t first, int64_t count, float *values) {
  const merged_weight *m = self;
  NNTC_TRY(m->base.read(m->base.self, first, count, values));
  for (int64_t done = 0, run; done < count; done += run) {
    const int64_t row = (first + done) / m->columns, column = (first + done) % m->columns;
    run = nntc_min(m->columns - column, count - done);
    for (int64_t r = 0; r < m->rank; r++) {
      const float left = m->scale * m->left.values[row * m->left.row_stride + r * m->left.column_stride];
      const float *right = m->right.values + r * m->right.row_stride + column * m->right.column_stride;
      for (int64_t i = 0; i < run; i++) values[done + i] += left * right[i * m->right.column_stride];
    }
  }
  return NNTC_OK;
}

static nntc_status read_adapter(const nntc_parameter *adapter, nntc_source source, nntc_region *region,
                                const float **values) {
  if (!source.read) return NNTC_FAIL(NNTC_BAD_DATA, "cannot merge: no file holds the adapter '%s'", adapter->name);
  const int64_t count = nntc_tensor_elements(&adapter->tensor);
  float *copy = NNTC_NEW(region, float, (size_t)count);
  *values = copy;
  return copy ? source.read(source.self, 0, count, copy) : NNTC_NO_MEMORY;
}

nntc_status nntc_merge_adapters(const nntc_parameters *parameters, const nntc_source *sources, size_t matrix,
                                nntc_region *region, nntc_source *merged) {
  const nntc_parameter *all = parameters->list.items;
  const nntc_lora_info *lora = &all[matrix].lora;
  if (lora->has_other_readers) {
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "cannot merge: '%s' is also read by an op that its adapters do not change, as a tied embedding "
                     "is; save the adapters on their own",
                     all[matrix].name);
  }
  const float *down = NULL, *up = NULL;
  NNTC_TRY(read_adapter(&all[lora->down], sources[lora->down], region, &down));
  NNTC_TRY(read_adapter(&all[lora->down + 1], sources[lora->down + 1], region, &up));
  merged_weight *m = NNTC_NEW(region, merged_weight, 1);
  if (!m) return NNTC_NO_MEMORY;
  const int64_t rank = all[matrix].spec->lora_rank, in = all[lora->down].spec->shape.dims[1];
  *m = (merged_weight){.base = sources[matrix],
                       .left = lora->is_transposed ? (factor){down, 1, in} : (factor){up, rank, 1},
                       .right = lora->is_transposed ? (factor){up, 1, rank} : (factor){down, in, 1},
                       .rank = rank,
                       .columns = all[matrix].spec->shape.dims[1],
                       .scale = all[matrix].spec->lora_scale};
  *merged = (nntc_source){read_merged, m};
  return NNTC_OK;
}

typedef struct {
  nntc_source exact;
  nntc_tensor tensor; /* It has its scales, but no payload. */
} rounded_weight;

/* Encodes and decodes the whole blocks that the values lie in. */
static nntc_status read_rounded(void *self, int64_t first, int64_t count, float *values) {
  enum { CHUNK = 4 * NNTC_MAX_BLOCK_ELEMENTS };
  const rounded_weight *weight = self;
  const nntc_dtype *dtype = weight->tensor.dtype;
  const int64_t block = dtype->block_elements, end = first + count;
  _Alignas(NNTC_VECTOR_ALIGNMENT) float codes[CHUNK];
  _Alignas(NNTC_VECTOR_ALIGNMENT) unsigned char encoded[sizeof codes];
  for (int64_t start = first - first % block, padded; start < end; start += padded) {
    padded = nntc_min(nntc_round_up(end - start, block), CHUNK - CHUNK % block);
    const int64_t run = nntc_min(padded, nntc_tensor_elements(&weight->tensor) - start), begin = nntc_max(start, first);
    NNTC_TRY(weight->exact.read(weight->exact.self, start, run, codes));
    NNTC_TRY(nntc_check_encodable(dtype, start, run, codes));
    nntc_values_to_codes(&weight->tensor, start, run, codes, codes);
    for (int64_t i = run; i < padded; i++) codes[i] = 0;
    dtype->encode(dtype->user_data, encoded, codes, padded);
    dtype->decode(dtype->user_data, codes, encoded, padded);
    nntc_codes_to_values(&weight->tensor, start, run, codes);
    memcpy(values + (begin - first), codes + (begin - start),
           (size_t)(nntc_min(start + run, end) - begin) * sizeof *values);
  }
  return NNTC_OK;
}

/* These are the cases in which loading changes no value. */
static bool loads_exactly(const nntc_weight_source *from, const nntc_tensor *into) {
  if (from->positional) return from->file->format->can_copy_tensor(from->positional, into);
  if (from->pretrained) return from->pretrained->stored.dtype && nntc_same_format(&from->pretrained->stored, into);
  const nntc_stored_tensor *stored = from->source.stored;
  if (nntc_same_format(&stored->tensor, into) && !stored->zero_points == !into->zero_points) return true;
  return nntc_widens_exactly(&stored->tensor, into);
}

nntc_status nntc_round_as_trained(const nntc_parameter *parameter, const nntc_weight_source *from, nntc_region *region,
                                  nntc_source *values) {
  nntc_tensor tensor;
  if (!nntc_role_is_quantized(parameter->spec->role)) return NNTC_OK;
  NNTC_TRY_IN(nntc_format_as_trained(region->context, parameter, from, &tensor), "'%s'", parameter->name);
  if (tensor.dtype == &nntc_dtype_fp32) return NNTC_OK;
  void *qparams = NNTC_NEW(region, float, nntc_qparams_bytes(&tensor) / sizeof(float) + 1);
  rounded_weight *weight = NNTC_NEW(region, rounded_weight, 1);
  if (!qparams || !weight) return NNTC_NO_MEMORY;
  nntc_place_qparams(&tensor, qparams);
  if (loads_exactly(from, &tensor)) return NNTC_OK;
  *weight = (rounded_weight){*values, tensor};
  *values = (nntc_source){read_rounded, weight};
  nntc_workspace fitting = {.context = region->context};
  const nntc_status status = nntc_fit_qparams(&tensor, weight->exact, &fitting);
  nntc_workspace_release(&fitting);
  return status;
}

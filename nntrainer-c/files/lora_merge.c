#include "nntrainer-c/files/lora_merge.h"

#include <string.h>

/* weight + scale * up * down, where down is [rank, in] and up is [out, rank]. */
typedef struct {
  nntc_source base;
  const float *down, *up;
  int64_t rank, in;
  float scale;
} merged_weight;

static nntc_status read_merged(void *self, int64_t first, int64_t count, float *values) {
  const merged_weight *m = self;
  NNTC_TRY(m->base.read(m->base.self, first, count, values));
  for (int64_t done = 0, run; done < count; done += run) {
    const int64_t row = (first + done) / m->in, column = (first + done) % m->in;
    run = nntc_min(m->in - column, count - done);
    for (int64_t r = 0; r < m->rank; r++) {
      const float factor = m->scale * m->up[row * m->rank + r], *down = m->down + r * m->in + column;
      for (int64_t i = 0; i < run; i++) values[done + i] += factor * down[i];
    }
  }
  return NNTC_OK;
}

/* A layer's weights are neighbours in the table, and its adapters follow its matrix. */
static size_t find_adapter(const nntc_variables *variables, size_t matrix, const char *name) {
  size_t at = matrix;
  while (strcmp(variables->list.items[at].spec.name, name) != 0) at++;
  return at;
}

static nntc_status read_adapter(const nntc_variable *adapter, nntc_source source, nntc_region *region,
                                const float **values) {
  if (!source.read) return NNTC_FAIL(NNTC_BAD_DATA, "cannot merge: no file holds the adapter '%s'", adapter->name);
  const int64_t count = nntc_tensor_elements(&adapter->tensor);
  float *copy = NNTC_NEW(region, float, (size_t)count);
  *values = copy;
  return copy ? source.read(source.self, 0, count, copy) : NNTC_NO_MEMORY;
}

nntc_status nntc_merge_adapters(const nntc_variables *variables, const nntc_source *sources, size_t matrix,
                                nntc_region *region, nntc_source *merged) {
  const size_t down = find_adapter(variables, matrix, NNTC_LORA_DOWN),
               up = find_adapter(variables, matrix, NNTC_LORA_UP);
  const nntc_variable *all = variables->list.items;
  const nntc_shape *pair = &all[down].tensor.shape;
  merged_weight *m = NNTC_NEW(region, merged_weight, 1);
  if (!m) return NNTC_NO_MEMORY;
  *m = (merged_weight){sources[matrix], .rank = pair->dims[0], .in = pair->dims[1],
                       .scale = all[matrix].spec.lora_scale};
  *merged = (nntc_source){read_merged, m};
  NNTC_TRY(read_adapter(&all[down], sources[down], region, &m->down));
  return read_adapter(&all[up], sources[up], region, &m->up);
}

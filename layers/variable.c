#include "layers/variable.h"

#include "base/random.h"
#include "base/text.h"
#include "tensor/quant/stream.h"

nntc_format nntc_declared_format(const nntc_variable *variable) {
  const nntc_weight_storage *storage = &variable->storage;
  nntc_format format = storage->own;
  if (!format.dtype && variable->frozen) format = storage->if_frozen;
  if (!format.dtype) format = storage->otherwise;
  return format.dtype && nntc_role_is_quantized(variable->spec.role) ? format
                                                                     : (nntc_format){.dtype = &nntc_dtype_fp32};
}

nntc_status nntc_weight_in_format(const nntc_context *context, const nntc_variable *variable, const nntc_format *format,
                                  nntc_raw_tensor *tensor) {
  const nntc_shape shape = variable->spec.shape;
  NNTC_TRY_IN(nntc_tensor_in_format(format, shape, NNTC_ROW_MAJOR, tensor), "'%s'", variable->name);
  if (format->scheme.group_size > 1 && format->scheme.axis == shape.rank - 1) {
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "'%s': groups start afresh with each step along axis %d, which is one element; leave the axis out",
                     variable->name, format->scheme.axis);
  }
  const int64_t row = nntc_shape_product(&shape, 1, shape.rank), block = format->dtype->block_elements;
  if (!nntc_dtype_is_self_contained(format->dtype) || row % block == 0) return NNTC_OK;
  nntc_log(context, "'%s' falls back to qint8: its rows of %lld do not fill %s's blocks of %lld", variable->name,
           (long long)row, format->dtype->name, (long long)block);
  return nntc_tensor_in_format(&(nntc_format){.dtype = &nntc_dtype_qint8}, shape, NNTC_ROW_MAJOR, tensor);
}

static nntc_status choose_tensor(const nntc_context *context, nntc_variable *variable) {
  nntc_format format = nntc_declared_format(variable);
  if (format.dtype != &nntc_dtype_fp32 && variable->storage.for_training && !variable->frozen) {
    nntc_log(context, "'%s' is trained, so it is held in fp32 and becomes %s when saved", variable->name,
             format.dtype->name);
    format = (nntc_format){.dtype = &nntc_dtype_fp32};
  }
  NNTC_TRY(nntc_weight_in_format(context, variable, &format, &variable->tensor));
  /* Kept as convolutions read it, so that no step converts a filter. */
  if (variable->spec.role == NNTC_ROLE_FILTER && format.dtype == &nntc_dtype_fp32) {
    variable->tensor.layout = NNTC_CHANNELS_LAST;
  }
  return NNTC_OK;
}

static nntc_status add_to_table(nntc_variables *table, const char *prefix, nntc_variable variable) {
  variable.name = nntc_region_join(table->region, prefix, ".", variable.spec.name);
  if (!variable.name) return NNTC_NO_MEMORY;
  if (!variable.tensor.dtype) NNTC_TRY(choose_tensor(table->region->context, &variable));
  return NNTC_APPEND(table->region, &table->list, variable);
}

nntc_value nntc_declare_variable(nntc_graph *g, nntc_variable_scope *scope, const char *prefix,
                                 nntc_variable variable) {
  const size_t index = scope->values.count;
  variable.layer = g->layer;
  if (g->status == NNTC_OK && index == scope->table->list.count) {
    g->status = add_to_table(scope->table, prefix, variable);
  }
  if (g->status != NNTC_OK) return 0;
  const nntc_value value = nntc_graph_add_state(g, scope->table->list.items[index].tensor, index);
  return value && nntc_graph_note(g, NNTC_APPEND(g->region, &scope->values, value)) ? value : 0;
}

typedef struct {
  const nntc_weight_spec *spec;
  uint64_t key;
} starting_values;

static nntc_status read_starting_values(void *self, int64_t first, int64_t count, float *values) {
  const starting_values *start = self;
  nntc_initial_values(start->spec->initializer, &start->spec->classic_shape, start->key, first, count, values);
  return NNTC_OK;
}

/* Keyed by name, so that adding a layer leaves the others' initial weights as they were. */
nntc_status nntc_initialize_variable(const nntc_variable *variable, uint64_t seed, nntc_workspace *workspace) {
  starting_values start = {&variable->spec, nntc_random_bits(seed, nntc_hash_name(variable->name))};
  const nntc_raw_tensor *tensor = &variable->tensor;
  if (tensor->layout == NNTC_ROW_MAJOR) {
    return nntc_fill_from(tensor, (nntc_source){read_starting_values, &start}, workspace);
  }
  float values[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0, total = nntc_tensor_elements(tensor); first < total; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(total - first, NNTC_CHUNK_FLOATS);
    NNTC_TRY(read_starting_values(&start, first, count, values));
    nntc_tensor_write(tensor, first, count, values);
  }
  return NNTC_OK;
}

nntc_status nntc_initialize_variables(const nntc_variables *variables) {
  nntc_workspace workspace = {.context = variables->region->context};
  nntc_status status = NNTC_OK;
  for (size_t i = 0; status == NNTC_OK && i < variables->list.count; i++) {
    status = nntc_initialize_variable(&variables->list.items[i], variables->seed, &workspace);
  }
  nntc_workspace_release(&workspace);
  return status;
}

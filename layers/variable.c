#include "layers/variable.h"

#include <string.h>

#include "memory/swap.h"
#include "tensor/quant/groups.h"

void nntc_variable_rest(const nntc_variable *variable) {
  if (variable->is_in_file) nntc_swap_rest(variable->tensor.data, nntc_tensor_footprint(&variable->tensor));
}

nntc_format nntc_declared_format(const nntc_variable *variable) {
  const nntc_weight_storage *storage = &variable->storage;
  nntc_format format = storage->own;
  if (!format.dtype && variable->frozen) format = storage->if_frozen;
  if (!format.dtype) format = storage->otherwise;
  if (format.dtype && nntc_role_is_quantized(variable->spec.role)) return format;
  return (nntc_format){.dtype = &nntc_dtype_fp32};
}

static bool falls_back(const nntc_variable *variable, const nntc_format *format) {
  const nntc_shape *shape = &variable->spec.shape;
  return nntc_dtype_is_self_contained(format->dtype) &&
         nntc_shape_product(shape, 1, shape->rank) % format->dtype->block_elements != 0;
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
  if (!falls_back(variable, format)) return NNTC_OK;
  const int64_t row = nntc_shape_product(&shape, 1, shape.rank), block = format->dtype->block_elements;
  nntc_log(context,
           "'%s' falls back to qint8, as does any weight like it: its rows of %lld do not fill %s's blocks of %lld",
           variable->name, (long long)row, format->dtype->name, (long long)block);
  return nntc_tensor_in_format(&(nntc_format){.dtype = &nntc_dtype_qint8}, shape, NNTC_ROW_MAJOR, tensor);
}

/* Only the first weight that is held in this dtype, in place of its declared one, is logged. */
static const nntc_context *log_for_substitute(const nntc_variables *table, const nntc_dtype *held) {
  for (size_t i = table->list.count; i--;) {
    const nntc_variable *earlier = &table->list.items[i];
    if (earlier->tensor.dtype != held || earlier->spec.role == NNTC_ROLE_MOMENT) continue;
    if (nntc_declared_format(earlier).dtype != held) return nntc_context_or_default(NULL);
  }
  return table->region->context;
}

static nntc_status choose_tensor(const nntc_variables *table, nntc_variable *variable) {
  nntc_format format = nntc_declared_format(variable);
  if (format.dtype != &nntc_dtype_fp32 && variable->storage.for_training && !variable->frozen) {
    nntc_log(log_for_substitute(table, &nntc_dtype_fp32),
             "'%s' is trained, so it is held in fp32 and becomes %s when saved, as does any weight like it",
             variable->name, format.dtype->name);
    format = (nntc_format){.dtype = &nntc_dtype_fp32};
  }
  const nntc_context *context =
      falls_back(variable, &format) ? log_for_substitute(table, &nntc_dtype_qint8) : table->region->context;
  NNTC_TRY(nntc_weight_in_format(context, variable, &format, &variable->tensor));
  /* Kept as convolutions read it, so that no step converts a filter. */
  if (variable->spec.role == NNTC_ROLE_FILTER && format.dtype == &nntc_dtype_fp32) {
    variable->tensor.layout = NNTC_CHANNELS_LAST;
  }
  return NNTC_OK;
}

static nntc_status check_sharing(const char *name, const nntc_variable *first, const nntc_variable *again) {
  if (again->spec.role != NNTC_ROLE_MOMENT && strcmp(first->layer, again->layer) != 0) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is also the name of a weight of layer '%s'; rename one", name, first->layer);
  }
  if (again->spec.lora_scale != first->spec.lora_scale) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the layers that share '%s' must agree in lora_rank and lora_alpha", name);
  }
  if (nntc_shape_equal(&first->spec.shape, &again->spec.shape)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "the shared '%s' has the shape %s, but this layer needs %s", name,
                   nntc_shape_format(&first->spec.shape).text, nntc_shape_format(&again->spec.shape).text);
}

static nntc_status find_or_add(nntc_variables *table, const char *name, nntc_variable variable, size_t *index) {
  if (nntc_name_index_find(&table->by_name, name, index)) {
    return check_sharing(name, &table->list.items[*index], &variable);
  }
  if (table->is_complete) return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' must be declared in every mode and batch size", name);
  *index = table->list.count;
  variable.name = nntc_region_text(table->region, name, strlen(name));
  if (!variable.name) return NNTC_NO_MEMORY;
  variable.spec.name = variable.name + strlen(name) - strlen(variable.spec.name);
  if (!variable.spec.classic.name) variable.spec.classic.name = variable.spec.name;
  if (!variable.tensor.dtype) NNTC_TRY(choose_tensor(table, &variable));
  NNTC_TRY(NNTC_APPEND(table->region, &table->list, variable));
  return nntc_name_index_add(&table->by_name, table->region, variable.name, *index);
}

static nntc_status note_use(nntc_variables *table, const char *layer, const nntc_variable *as_declared, size_t index) {
  /* A sharer may be lowered first, but it is the owner's keys that count. */
  if (layer == as_declared->layer) {
    nntc_weight_spec *spec = &table->list.items[index].spec;
    spec->initializer = as_declared->spec.initializer;
    spec->decay = as_declared->spec.decay;
    spec->l2 = as_declared->spec.l2;
  }
  for (size_t i = table->uses.count; i-- && table->uses.items[i].layer == layer;) {
    if (table->uses.items[i].variable == index) return NNTC_OK;
  }
  return NNTC_APPEND(table->region, &table->uses, (nntc_weight_use){layer, index});
}

static nntc_status declare(nntc_graph *g, nntc_variable_scope *scope, const char *prefix, nntc_variable variable,
                           size_t *index) {
  nntc_variables *table = scope->table;
  const char *name = nntc_region_join(g->region, prefix, ".", variable.spec.name);
  if (!name) return NNTC_NO_MEMORY;
  if (!variable.layer) variable.layer = g->layer;
  NNTC_TRY(find_or_add(table, name, variable, index));
  if (!table->is_complete && variable.spec.role != NNTC_ROLE_MOMENT) {
    NNTC_TRY(note_use(table, g->layer, &variable, *index));
  }
  while (scope->values.count <= *index) NNTC_TRY(NNTC_APPEND(g->region, &scope->values, 0));
  return NNTC_OK;
}

nntc_value nntc_declare_variable(nntc_graph *g, nntc_variable_scope *scope, const char *prefix,
                                 nntc_variable variable) {
  size_t index = 0;
  if (g->status != NNTC_OK || !nntc_graph_note(g, declare(g, scope, prefix, variable, &index))) return 0;
  nntc_value *value = &scope->values.items[index];
  if (!*value) *value = nntc_graph_add_state(g, scope->table->list.items[index].tensor, index);
  return *value;
}

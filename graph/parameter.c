#include "graph/parameter.h"

#include <assert.h>
#include <string.h>

#include "memory/swap.h"
#include "tensor/quant/groups.h"

void nntc_parameter_release_pages(const nntc_parameter *parameter) {
  const nntc_tensor *tensor = &parameter->tensor;
  if (!parameter->is_in_file) return;
  if (!parameter->mapping) {
    nntc_release_pages(tensor->data, nntc_tensor_footprint(tensor));
    return;
  }
  nntc_mapping_release_pages(parameter->mapping, parameter->mapping->start, parameter->mapping->bytes);
  if (tensor->scales) nntc_release_pages(tensor->scales, nntc_qparams_bytes(tensor));
}

nntc_format nntc_declared_format(const nntc_parameter *parameter) {
  const nntc_weight_storage *storage = parameter->storage;
  nntc_format format = storage->own;
  const nntc_dtype *original = storage->original.dtype;
  const bool is_quantized_embedding = parameter->spec->role == NNTC_ROLE_EMBEDDING && original && original->codec;
  if (!format.dtype && parameter->frozen && !is_quantized_embedding) format = storage->if_frozen;
  const bool is_trained = storage->for_training && !parameter->frozen;
  if (!format.dtype && !is_trained) format = storage->original;
  if (!format.dtype) format = storage->otherwise;
  if (format.dtype && nntc_role_is_quantized(parameter->spec->role)) return format;
  return (nntc_format){.dtype = &nntc_dtype_fp32};
}

/* Returns the dtype itself if the weight's rows fill its blocks. */
static const nntc_dtype *dtype_that_fits(const nntc_parameter *parameter, const nntc_dtype *dtype) {
  const nntc_shape *shape = &parameter->spec->shape;
  const int64_t row = nntc_shape_product(shape, 1, shape->rank);
  while (nntc_dtype_is_self_contained(dtype) && row % dtype->block_elements) {
    dtype = dtype->fallback ? dtype->fallback : &nntc_dtype_qint8;
  }
  return dtype;
}

nntc_status nntc_weight_in_format(const nntc_context *context, const nntc_parameter *parameter,
                                  const nntc_format *format, nntc_tensor *tensor) {
  const nntc_shape shape = parameter->spec->shape;
  NNTC_TRY_IN(nntc_tensor_in_format(format, shape, NNTC_ROW_MAJOR, tensor), "'%s'", parameter->name);
  if (format->scheme.group_size > 1 && format->scheme.axis == shape.rank - 1) {
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "'%s': groups restart at each index of axis %d, which is one element; leave the axis out",
                     parameter->name, format->scheme.axis);
  }
  const nntc_dtype *fitting = dtype_that_fits(parameter, format->dtype);
  if (fitting == format->dtype) return NNTC_OK;
  const int64_t row = nntc_shape_product(&shape, 1, shape.rank), block = format->dtype->block_elements;
  nntc_warn(context,
            "'%s' falls back to %s, as does any weight like it: its rows of %lld do not fill %s's blocks of %lld",
            parameter->name, fitting->name, (long long)row, format->dtype->name, (long long)block);
  return nntc_tensor_in_format(&(nntc_format){.dtype = fitting}, shape, NNTC_ROW_MAJOR, tensor);
}

/* Only the first weight that is held in this dtype, in place of its declared one, is logged. */
static const nntc_context *log_for_substitute(const nntc_parameters *table, const nntc_dtype *held) {
  for (size_t i = table->list.count; i--;) {
    const nntc_parameter *earlier = &table->list.items[i];
    if (earlier->tensor.dtype != held || earlier->spec->role == NNTC_ROLE_OPTIMIZER_STATE) continue;
    if (nntc_declared_format(earlier).dtype != held) return nntc_context_or_default(NULL);
  }
  return table->region->context;
}

static nntc_status choose_tensor(const nntc_parameters *table, nntc_parameter *parameter) {
  nntc_format format = nntc_declared_format(parameter);
  if (format.dtype != &nntc_dtype_fp32 && parameter->storage->for_training && !parameter->frozen) {
    nntc_warn(log_for_substitute(table, &nntc_dtype_fp32),
              "'%s' is trained, so it is held in fp32 and becomes %s when saved, as does any weight like it",
              parameter->name, format.dtype->name);
    format = (nntc_format){.dtype = &nntc_dtype_fp32};
  }
  const nntc_dtype *fitting = dtype_that_fits(parameter, format.dtype);
  const nntc_context *context = fitting != format.dtype ? log_for_substitute(table, fitting) : table->region->context;
  NNTC_TRY(nntc_weight_in_format(context, parameter, &format, &parameter->tensor));
  /* Filters are stored in the layout that convolutions read, so that no step converts one. */
  if (parameter->spec->role == NNTC_ROLE_FILTER && format.dtype == &nntc_dtype_fp32) {
    parameter->tensor.layout = NNTC_CHANNELS_LAST;
  }
  return NNTC_OK;
}

static nntc_status refuse_taken_name(const char *name, const nntc_parameter *owner) {
  return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is also the name of a weight of layer '%s'; rename one", name, owner->layer);
}

static nntc_status check_sharing(const char *name, const nntc_parameter *first, const nntc_parameter *redeclared) {
  if (redeclared->spec->role != NNTC_ROLE_OPTIMIZER_STATE && strcmp(first->layer, redeclared->layer) != 0) {
    return refuse_taken_name(name, first);
  }
  const bool has_same_adapters =
      redeclared->spec->lora_rank == first->spec->lora_rank && redeclared->spec->lora_scale == first->spec->lora_scale;
  if (!has_same_adapters) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the layers that share '%s' must agree in lora_rank and lora_alpha", name);
  }
  if (nntc_shape_equal(&first->spec->shape, &redeclared->spec->shape)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "the shared '%s' has the shape %s, but this layer needs %s", name,
                   nntc_shape_format(&first->spec->shape).text, nntc_shape_format(&redeclared->spec->shape).text);
}

/* A complete table knows what its overrides were, so it stands in for them. */
static void apply_table_settings(const nntc_parameters *table, const char *name, nntc_parameter *parameter) {
  if (parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE) return;
  parameter->storage->if_frozen = table->frozen_format;
  parameter->storage->for_training = table->for_training;
  if (nntc_name_index_find(&table->replaced, name, &(size_t){0})) parameter->storage->original = (nntc_format){0};
  if (table->max_gradient_norm > 0) parameter->max_gradient_norm = table->max_gradient_norm;

  const nntc_parameters *overrides = table->is_complete ? table : table->overrides;
  size_t index;
  if (overrides && nntc_name_index_find(&overrides->by_name, name, &index)) {
    const nntc_parameter *override = &overrides->list.items[index];
    parameter->frozen = override->frozen;
    parameter->spec->lora_rank = override->spec->lora_rank;
    parameter->spec->lora_scale = override->spec->lora_scale;
    parameter->spec->has_lora_alpha = override->spec->has_lora_alpha;
  }
  parameter->frozen |= nntc_has_adapters(parameter);
}

/* Points the parameter at copies in the table. The moments of all weights are alike, so they share theirs. */
static nntc_status copy_spec(nntc_parameters *table, nntc_parameter *parameter) {
  enum { MOMENTS_PER_WEIGHT = 2 };
  const bool is_moment = parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE;
  for (size_t back = 1; is_moment && back <= MOMENTS_PER_WEIGHT && back <= table->list.count; back++) {
    const nntc_parameter *earlier = &table->list.items[table->list.count - back];
    if (earlier->spec->role != NNTC_ROLE_OPTIMIZER_STATE || strcmp(earlier->spec->name, parameter->spec->name) != 0) {
      continue;
    }
    parameter->spec = earlier->spec;
    parameter->storage = earlier->storage;
    return NNTC_OK;
  }
  parameter->spec = nntc_region_copy(table->region, parameter->spec, sizeof *parameter->spec);
  parameter->storage = nntc_region_copy(table->region, parameter->storage, sizeof *parameter->storage);
  return parameter->spec && parameter->storage ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status add_names(nntc_parameters *table, size_t index) {
  const nntc_parameter *parameter = &table->list.items[index];
  NNTC_TRY(nntc_name_index_add(&table->by_name, table->region, parameter->name, index));
  for (size_t i = 0, other; i < parameter->spec->tied_names.count; i++) {
    const char *name = parameter->spec->tied_names.items[i];
    if (nntc_name_index_find(&table->by_name, name, &other)) return refuse_taken_name(name, &table->list.items[other]);
    NNTC_TRY(nntc_name_index_add(&table->by_name, table->region, name, index));
  }
  return NNTC_OK;
}

static nntc_status find_or_add(nntc_parameters *table, const char *name, nntc_parameter parameter, size_t *index) {
  nntc_parameter_spec spec = *parameter.spec;
  nntc_weight_storage storage = parameter.storage ? *parameter.storage : (nntc_weight_storage){0};
  parameter.spec = &spec;
  parameter.storage = &storage;
  apply_table_settings(table, name, &parameter);
  if (nntc_name_index_find(&table->by_name, name, index)) {
    return check_sharing(name, &table->list.items[*index], &parameter);
  }
  if (table->is_complete) return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' must be declared in every mode and batch size", name);
  *index = table->list.count;
  parameter.name = nntc_region_text(table->region, name, strlen(name));
  if (!parameter.name) return NNTC_NO_MEMORY;
  parameter.spec->name = parameter.name + strlen(name) - strlen(parameter.spec->name);
  if (!parameter.spec->nntrainer.name) parameter.spec->nntrainer.name = parameter.spec->name;
  if (!parameter.tensor.dtype) NNTC_TRY(choose_tensor(table, &parameter));
  NNTC_TRY(copy_spec(table, &parameter));
  NNTC_TRY(NNTC_APPEND_FREEING(table->region, &table->list, parameter));
  return add_names(table, *index);
}

static nntc_status record_use(nntc_parameters *table, const char *layer, const nntc_parameter *as_declared,
                              size_t index) {
  /* A layer that shares a weight may be lowered before its owner, but the owner's keys take precedence. */
  if (layer == as_declared->layer) {
    nntc_parameter_spec *spec = table->list.items[index].spec;
    spec->initializer = as_declared->spec->initializer;
    spec->decay = as_declared->spec->decay;
    spec->l2 = as_declared->spec->l2;
  }
  for (size_t i = table->uses.count; i-- && table->uses.items[i].layer == layer;) {
    if (table->uses.items[i].parameter == index) return NNTC_OK;
  }
  return NNTC_APPEND(table->region, &table->uses, (nntc_weight_use){layer, index});
}

static nntc_status declare(nntc_graph *g, nntc_parameter_scope *scope, const char *prefix, nntc_parameter parameter,
                           size_t *index) {
  nntc_parameters *table = scope->table;
  const char *name = prefix ? nntc_region_join(g->region, prefix, ".", parameter.spec->name) : parameter.spec->name;
  if (!name) return NNTC_NO_MEMORY;
  if (!parameter.layer) parameter.layer = g->layer;
  NNTC_TRY(find_or_add(table, name, parameter, index));
  if (!table->is_complete && parameter.spec->role != NNTC_ROLE_OPTIMIZER_STATE) {
    NNTC_TRY(record_use(table, g->layer, &parameter, *index));
  }
  while (scope->values.count <= *index) NNTC_TRY(NNTC_APPEND(g->region, &scope->values, 0));
  return NNTC_OK;
}

nntc_value nntc_declare_parameter(nntc_graph *g, nntc_parameter_scope *scope, const char *prefix,
                                  nntc_parameter parameter) {
  size_t index = 0;
  if (g->status != NNTC_OK || !nntc_graph_set_status(g, declare(g, scope, prefix, parameter, &index))) return 0;
  assert(index < scope->values.count);
  nntc_value *value = &scope->values.items[index];
  if (!*value) *value = nntc_graph_add_state(g, scope->table->list.items[index].tensor, index);
  return *value;
}

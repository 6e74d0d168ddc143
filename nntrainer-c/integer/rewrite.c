#include "nntrainer-c/integer/rewrite.h"

#include <math.h>
#include <stdio.h>

#include "nntrainer-c/compiler/passes.h"
#include "nntrainer-c/integer/roles.h"
#include "tensor/ops/ops.h"
#include "tensor/quant/quantizer.h"

static const nntc_interval NO_CLAMP = {-INFINITY, INFINITY};

/* The forms that a value of the float graph has so far. Unless integers run, its codes are floats. */
typedef struct {
  nntc_coded coded;
  bool lacks_floats;       /* Its op is gone, and it has not been dequantized. */
  nntc_value floats;       /* If not the value itself. */
  const char *layer;       /* That its range is named after, if not its own. */
  const nntc_op *squasher; /* The softmax or the like that made it. */

  /* For the end of a chain in floats, once its head has been passed. */
  const nntc_op_role *head;
  nntc_value range;
} value_forms;

typedef struct {
  nntc_graph *g;
  nntc_blueprint *blueprint;
  nntc_variable_scope *variables;
  nntc_integer_setup setup;
  bool trains;
  bool is_first; /* Of the model's programs, which settles how weights are held and gives the notices. */
  value_forms *forms;
  int *ranges_by_node;
} rewriter;

static size_t node_of(const rewriter *r, const char *layer) { return nntc_node_index(&r->blueprint->network, layer); }

/* "<layer>.range", then "<layer>.range2" and so on. NNTrainer's files have no place for them. */
static nntc_value declare_range(rewriter *r, const char *layer) {
  char name[24] = "range";
  const int ordinal = ++r->ranges_by_node[node_of(r, layer)];
  if (ordinal > 1) (void)snprintf(name, sizeof name, "range%d", ordinal);
  const bool runs = r->setup.mode == NNTC_RUN_INTEGERS;
  const nntc_variable variable = {
      .layer = layer,
      .spec = {name, NNTC_SHAPE(2), NNTC_ROLE_STATISTIC, NNTC_ZEROS, .classic.shape = NNTC_SHAPE(1, 1, 1, 2),
               .is_range = true, .is_optional = !runs},
      .frozen = runs};
  const size_t uses = r->variables->table->uses.count; /* It is no weight that the layer uses. */
  const nntc_value range = nntc_declare_variable(r->g, r->variables, layer, variable);
  r->variables->table->uses.count = uses;
  if (runs || (r->setup.mode == NNTC_SIMULATE_INTEGERS && !r->trains)) nntc_require_calibrated(r->g, range);
  return range;
}

static void probe(rewriter *r, nntc_value x, nntc_values_fn *see, size_t id) {
  const nntc_observer *observer = &r->setup.observer;
  if (see) nntc_attach_probe(r->g, x, (nntc_probe){see, observer->self, id}, see != observer->see_range);
}

static nntc_value floats_of(rewriter *r, nntc_value value) {
  value_forms *forms = &r->forms[value];
  if (forms->lacks_floats) forms->floats = nntc_to_floats(r->g, forms->coded);
  forms->lacks_floats = false;
  return forms->floats ? forms->floats : value;
}

/* `x` holds the floats that the range stands for, unless integers run. */
static nntc_value encoding_for(rewriter *r, nntc_range_rule rule, nntc_value range, nntc_interval clamp, nntc_value x) {
  if (range) probe(r, x, r->setup.observer.see_range, r->g->values.items[range].variable);
  if (range && r->trains && r->setup.mode == NNTC_SIMULATE_INTEGERS) {
    const nntc_value moved = nntc_follow_range(r->g, range, x);
    nntc_require_finite(r->g, moved, "an activation");
    nntc_running_average(r->g, range, moved, 0);
    range = moved;
  }
  return nntc_encoding_from(r->g, r->setup.type, rule, range, clamp);
}

static nntc_value round_to_codes(rewriter *r, nntc_value x, nntc_value encoding) {
  if (r->setup.mode == NNTC_RUN_INTEGERS) return nntc_to_codes(r->g, r->setup.type, x, encoding);
  return r->setup.mode == NNTC_SIMULATE_INTEGERS ? nntc_simulate_codes(r->g, x, encoding) : x;
}

static nntc_coded codes_of(rewriter *r, nntc_value value) {
  value_forms *forms = &r->forms[value];
  if (!forms->coded.encoding) {
    /* Rounding would hide a NaN. Samples are checked as they are read. */
    if (r->g->values.items[value].kind != NNTC_VALUE_BATCH) nntc_require_finite(r->g, value, "an activation");
    const nntc_value range = declare_range(r, forms->layer ? forms->layer : r->g->values.items[value].layer);
    forms->coded.encoding = encoding_for(r, NNTC_RANGE_OBSERVED, range, NO_CLAMP, value);
  }
  if (!forms->coded.codes) forms->coded.codes = round_to_codes(r, value, forms->coded.encoding);
  return forms->coded;
}

/* A loss that reads logits and their probabilities gets those unrounded, since it takes the logarithm of small ones. */
static void keep_in_floats(rewriter *r, const nntc_op *op, bool may_be_loss) {
  nntc_op kept = *op;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const nntc_op *squasher = r->forms[op->in[in]].squasher;
    kept.in[in] = may_be_loss && squasher && squasher->in[0] == op->in[0]
                      ? NNTC_EMIT(r->g, squasher->type, .in = {kept.in[0]}, .params = squasher->params)
                      : floats_of(r, op->in[in]);
  }
  nntc_keep_op(r->g, kept);
}

/* The kernels read qint8 by channel. Training and calibration keep the floats, and by default save them as that. */
static void prepare_weight(rewriter *r, nntc_value weight) {
  nntc_variable *variable = &r->variables->table->list.items[r->g->values.items[weight].variable];
  const nntc_format qint8 = {.dtype = &nntc_dtype_qint8};
  const bool runs = r->setup.mode == NNTC_RUN_INTEGERS;
  if (!r->is_first) return;
  if (runs || nntc_declared_format(variable).dtype == &nntc_dtype_fp32) variable->storage.own = qint8;
  if (!runs) return;
  nntc_graph_note(r->g, nntc_tensor_in_format(&qint8, variable->spec.shape, NNTC_ROW_MAJOR, &variable->tensor));
  *nntc_tensor_of(r->g, weight) = variable->tensor;
}

/* Rounded as saving will round it. */
static nntc_value simulated_weight(rewriter *r, nntc_value weight) {
  const nntc_variable *variable = &r->variables->table->list.items[r->g->values.items[weight].variable];
  nntc_format format = variable->storage.saved;
  if (!format.dtype) format = r->blueprint->settings.model.save_dtype;
  if (!format.dtype) format = nntc_declared_format(variable);
  if (variable->tensor.dtype != &nntc_dtype_fp32 || !nntc_role_is_quantized(variable->spec.role)) return weight;
  nntc_raw_tensor form;
  if (format.dtype->quantizer && !format.dtype->quantizer->is_affine) {
    nntc_graph_note(r->g, NNTC_FAIL(NNTC_BAD_MODEL, "training cannot simulate %s weights", format.dtype->name));
  }
  if (r->g->status == NNTC_OK) {
    r->g->status = nntc_weight_in_format(nntc_context_or_default(NULL), variable, &format, &form);
  }
  return r->g->status == NNTC_OK ? nntc_simulate_weight(r->g, weight, &form) : 0;
}

/* An op of a chain, where integers only are simulated or observed. The chain's last op is rounded. */
static void keep_in_chain(rewriter *r, nntc_op op, nntc_value encoding_of_input) {
  value_forms *forms = &r->forms[op.out[0]];
  nntc_keep_op(r->g, op);
  forms->coded = (nntc_coded){op.out[0], encoding_of_input};
  if (!forms->head) return;
  const nntc_integer_rule *rule = &forms->head->rule;
  if (rule->range != NNTC_RANGE_OF_INPUT) {
    forms->coded.encoding = encoding_for(r, rule->range, forms->range, forms->head->clamp, op.out[0]);
  }
  if (rule->range != NNTC_RANGE_OF_INPUT || rule->kernel == NNTC_INTEGER_AVERAGE_POOL) {
    forms->floats = forms->coded.codes = round_to_codes(r, op.out[0], forms->coded.encoding);
  }
}

static void rewrite_head(rewriter *r, const nntc_op *op, const nntc_op_role *role) {
  const nntc_integer_method *method = &nntc_integer_methods[role->rule.kernel];
  nntc_integer_request request = {*op, role->rule, .norm = role->norm};
  for (int in = 0; in < method->activations && op->in[in]; in++) request.in[in] = codes_of(r, op->in[in]);
  const nntc_value range = role->rule.range < NNTC_RANGE_OF_INPUT ? declare_range(r, role->last->layer) : 0;
  if (role->weight) prepare_weight(r, role->weight);
  if (r->setup.mode == NNTC_RUN_INTEGERS) {
    request.encoding = role->rule.range == NNTC_RANGE_OF_INPUT
                           ? request.in[0].encoding
                           : encoding_for(r, role->rule.range, range, role->clamp, 0);
    r->forms[op->out[0]] = (value_forms){{method->emit(r->g, &request), request.encoding}, .lacks_floats = true};
    return;
  }
  for (int in = 0; in < method->activations; in++) request.op.in[in] = request.in[in].codes;
  if (role->weight && r->setup.mode == NNTC_SIMULATE_INTEGERS) {
    request.op.in[1] = simulated_weight(r, role->weight);
  }
  r->forms[role->last->out[0]] = (value_forms){.head = role, .range = range};
  keep_in_chain(r, request.op, request.in[0].encoding);
}

static void rewrite_fused(rewriter *r, const nntc_op *op, const nntc_op_role *role) {
  const bool joins = role->rule.kernel == NNTC_INTEGER_CONCAT;
  nntc_coded coded = r->forms[op->in[joins]].coded;
  nntc_integer_request request = {*op, role->rule, {joins ? codes_of(r, op->in[0]) : coded, coded}, coded.encoding};
  if (r->setup.mode != NNTC_RUN_INTEGERS) {
    request.op.in[0] = request.in[0].codes;
    keep_in_chain(r, request.op, coded.encoding);
    return;
  }
  coded.codes =
      joins ? nntc_integer_concat(r->g, &request) : nntc_reshape(r->g, coded.codes, nntc_shape_of(r->g, op->out[0]));
  r->forms[op->out[0]] = (value_forms){coded, .lacks_floats = true};
}

/* What follows it is encoded as it will be in inference, which lacks it. */
static void pass_over(rewriter *r, const nntc_op *op) {
  const value_forms *input = &r->forms[op->in[0]];
  keep_in_floats(r, op, false);
  const bool stays_unrounded = input->coded.encoding && r->setup.mode != NNTC_RUN_INTEGERS;
  r->forms[op->out[0]] = (value_forms){{stays_unrounded ? op->out[0] : 0, input->coded.encoding},
                                       .layer = input->layer ? input->layer : r->g->values.items[op->in[0]].layer};
}

static void keep_as_island(rewriter *r, const nntc_op *op) {
  if (!r->setup.allows_islands) {
    nntc_graph_note(
        r->g, NNTC_FAIL(NNTC_BAD_MODEL, "%s has no integer kernel; [Model] float_islands = true lets it run in floats",
                        op->type->name));
  } else if (r->is_first && r->setup.mode != NNTC_OBSERVE_RANGES && !r->setup.observer.self) {
    nntc_log(r->g->region->context, "float island: %s in layer '%s'", op->type->name, op->layer);
  }
  keep_in_floats(r, op, false);
  probe(r, op->out[0], r->setup.observer.see_island, node_of(r, op->layer));
}

/* Says whether the op now gives codes. Moving floats about is no reason to round them yet. */
static bool rewrite_op(rewriter *r, const nntc_op *op, const nntc_op_role *role) {
  const nntc_integer_kernel kernel = role->rule.kernel;
  if (role->fused) {
    rewrite_fused(r, op, role);
  } else if (!role->included || (kernel == NNTC_INTEGER_MOVE && !r->forms[op->in[0]].coded.encoding)) {
    keep_in_floats(r, op, true);
    return false;
  } else if (nntc_integer_methods[kernel].emit) {
    rewrite_head(r, op, role);
    if (role->rule.range >= NNTC_RANGE_SIGMOID) r->forms[op->out[0]].squasher = op;
  } else {
    (kernel == NNTC_INTEGER_ONLY_TRAINS ? pass_over : keep_as_island)(r, op);
    return false;
  }
  return true;
}

/* The observer is shown the output of each chain's last op. */
static void show_output(rewriter *r, const nntc_op *op) {
  if (!r->setup.observer.see_output) return;
  const nntc_coded made = r->forms[op->out[0]].coded;
  const nntc_value floats = r->setup.mode == NNTC_RUN_INTEGERS ? nntc_to_floats(r->g, made) : made.codes;
  probe(r, floats, r->setup.observer.see_output, node_of(r, op->layer));
}

/* Says whether any op now gives codes. */
static bool rewrite_ops(rewriter *r, const nntc_op_role *roles) {
  nntc_graph *g = r->g;
  bool *ends_chain = NNTC_PER_VALUE(g, bool), any = false;
  if (!ends_chain) return false;
  const nntc_op_list before = g->ops;
  g->ops = (nntc_op_list){0};
  for (size_t i = 0; i < before.count && g->status == NNTC_OK; i++) {
    const nntc_op *op = &before.items[i];
    g->layer = op->layer;
    if (!rewrite_op(r, op, &roles[i])) continue;
    any = true;
    if (!roles[i].fused) ends_chain[roles[i].last->out[0]] = true;
    if (ends_chain[op->out[0]]) show_output(r, op);
  }
  return any;
}

/* Results leave as floats, and layers are reported by their codes. */
static void redirect_outputs(rewriter *r, nntc_program *program) {
  nntc_value_list *results = &r->g->results;
  for (size_t i = 0; i < results->count; i++) results->items[i] = floats_of(r, results->items[i]);
  for (size_t i = 0; r->setup.mode == NNTC_RUN_INTEGERS && i < r->blueprint->network.nodes.count; i++) {
    const nntc_value codes = r->forms[program->node_outputs[i]].coded.codes;
    if (codes) program->node_outputs[i] = codes;
  }
}

static void note_activations(const rewriter *r, bool has_codes) {
  nntc_variables *table = r->variables->table;
  if (has_codes) {
    table->activations = nntc_integer_setup_text(&r->setup, table->region);
    if (!table->activations) r->g->status = NNTC_NO_MEMORY;
  } else {
    nntc_log(r->g->region->context, "no layer runs in integers%s",
             r->setup.frozen_only ? ", since only frozen ones can here" : "");
  }
}

void nntc_rewrite_in_integers(nntc_program *program, nntc_blueprint *blueprint, nntc_variable_scope *variables) {
  if (!blueprint->integer.type) return;
  nntc_graph *g = &program->graph;
  rewriter r = {g,
                blueprint,
                variables,
                blueprint->integer,
                .trains = program->purpose == NNTC_TO_TRAIN,
                .is_first = !variables->table->is_complete};
  const nntc_op_role *roles = nntc_find_roles(program, blueprint);
  r.forms = NNTC_PER_VALUE(g, value_forms);
  r.ranges_by_node = nntc_pass_array(g, blueprint->network.nodes.count, sizeof(int));
  if (!roles || !r.forms || !r.ranges_by_node) return;

  const bool has_codes = rewrite_ops(&r, roles);
  if (g->status != NNTC_OK) return;
  redirect_outputs(&r, program);
  g->layer = NULL;
  if (r.is_first) note_activations(&r, has_codes);
}

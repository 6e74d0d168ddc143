#include "nntrainer-c/passes/quantization/roles.h"

#include <math.h>

#include "nntrainer-c/passes/passes.h"

typedef struct {
  bool wanted;          /* An included op or the model's output depends on it. */
  bool trained, frozen; /* It depends on such a weight. */
  bool varies;          /* It depends on the samples. */
  bool read_as_floats, makes_indices, is_final;
  int readers;
  size_t reader; /* The last of them. */
} value_facts;

static void trace_values(const nntc_graph *g, const nntc_parameters *parameters, const nntc_op_role *roles,
                         value_facts *facts) {
  for (size_t v = 1; v < g->values.count; v++) {
    facts[v].varies = g->values.items[v].kind == NNTC_VALUE_BATCH;
    if (g->values.items[v].kind != NNTC_VALUE_STATE) continue;
    facts[v].frozen = parameters->list.items[g->values.items[v].parameter].frozen;
    facts[v].trained = !facts[v].frozen;
  }
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    /* Measuring a batch must not keep its normalization from being fused, as it is in inference. */
    const bool only_measures = roles[i].rule.kernel == NNTC_INTEGER_TRAINING_ONLY && op->type->stops_gradient;
    value_facts made = {0};
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      value_facts *input = &facts[op->in[in]];
      made.trained |= input->trained;
      made.frozen |= input->frozen;
      made.varies |= input->varies;
      if (only_measures) continue;
      input->readers++;
      input->reader = i;
    }
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      if (op->out[out]) facts[op->out[out]] = made;
    }
  }
}

/* Leaves included only what the wanted values depend on. */
static void keep_sources(const nntc_graph *g, nntc_op_role *roles, value_facts *facts) {
  for (size_t i = g->ops.count; i--;) {
    const nntc_op *op = &g->ops.items[i];
    bool wanted = false;
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) wanted |= op->out[out] && facts[op->out[out]].wanted;
    roles[i].included &= wanted;
    roles[i].is_final = op->out[0] && facts[op->out[0]].is_final;
    facts[op->in[0]].is_final |= roles[i].is_final && roles[i].rule.kernel == NNTC_INTEGER_MOVE;
    for (int in = 0; roles[i].included && in < NNTC_MAX_INPUTS; in++) facts[op->in[in]].wanted = true;
  }
}

/* What is the same for all samples is worked out in floats, and quantized where it is read. An integer kernel's weight
 * is a parameter that only such kernels read, since it is held in qint8. */
static void find_weights(const nntc_graph *g, nntc_op_role *roles, value_facts *facts) {
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    const bool has_weight = nntc_integer_methods[roles[i].rule.kernel].has_weight;
    for (int in = 0; roles[i].included && in < NNTC_MAX_INPUTS; in++) {
      facts[op->in[in]].read_as_floats |= !has_weight || in != 1;
    }
  }
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    roles[i].included &= facts[op->out[0]].varies || roles[i].rule.kernel == NNTC_INTEGER_CONCAT;
    roles[i].included &= !nntc_dtype_is_discrete(nntc_tensor_of(g, op->out[0])->dtype);
    if (!nntc_integer_methods[roles[i].rule.kernel].has_weight) continue;
    if (g->values.items[op->in[1]].kind == NNTC_VALUE_STATE && !facts[op->in[1]].read_as_floats) {
      roles[i].weight = op->in[1];
    } else {
      roles[i].rule.kernel = NNTC_NO_INTEGER_KERNEL;
    }
  }
}

/* A rounded index picks another row, so what leads up to one stays float, as far back as a product. */
static void spare_indices(const nntc_graph *g, nntc_op_role *roles, value_facts *facts) {
  for (size_t i = g->ops.count; i--;) {
    const nntc_op *op = &g->ops.items[i];
    facts[op->in[0]].makes_indices |= roles[i].rule.reads_indices;
    if (!op->out[0] || !facts[op->out[0]].makes_indices || roles[i].weight) continue;
    roles[i].included = false;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) facts[op->in[in]].makes_indices = true;
  }
}

/* Whether axis 1 of the normalization's input is the head's axis of channels. */
static bool can_fold(const nntc_graph *g, const nntc_op *head, const nntc_op_role *role, const nntc_op *norm) {
  const nntc_shape made = nntc_shape_of(g, head->out[0]), seen = nntc_shape_of(g, norm->in[0]);
  if (!role->weight || role->norm || isfinite(role->clamp.low) || isfinite(role->clamp.high)) return false;
  const int axis = role->rule.kernel == NNTC_INTEGER_LINEAR ? made.rank - 1 : 1;
  return seen.dims[1] == made.dims[axis] &&
         nntc_shape_product(&seen, 2, seen.rank) == nntc_shape_product(&made, axis + 1, made.rank);
}

/* Its output then has no range in a file that is integer throughout. */
static bool folds_into_trained(const nntc_graph *g, const nntc_op_role *roles, const value_facts *facts, size_t head) {
  const nntc_op *ops = g->ops.items;
  size_t at = head;
  do {
    if (ops[at].relu || facts[ops[at].out[0]].readers != 1) return false;
    at = facts[ops[at].out[0]].reader;
  } while (ops[at].type->is_view || roles[at].rule.kernel == NNTC_INTEGER_TRAINING_ONLY);
  return roles[at].rule.kernel == NNTC_INTEGER_NORMALIZE && facts[ops[at].out[0]].trained &&
         can_fold(g, &ops[head], &roles[head], &ops[at]);
}

/* The backbone ends with the last integer kernels that come behind frozen weights and behind no others. */
static void keep_to_backbone(const nntc_graph *g, nntc_op_role *roles, value_facts *facts) {
  for (size_t v = 0; v < g->values.count; v++) facts[v].wanted = false;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_integer_kernel kernel = roles[i].rule.kernel;
    value_facts *made = &facts[g->ops.items[i].out[0]];
    const bool computes =
        kernel != NNTC_INTEGER_MOVE && kernel != NNTC_INTEGER_CONCAT && nntc_integer_methods[kernel].emit;
    made->wanted =
        roles[i].included && computes && made->frozen && !made->trained && !folds_into_trained(g, roles, facts, i);
  }
  keep_sources(g, roles, facts);
}

static void add_clamp(nntc_interval *clamp, nntc_interval next) {
  *clamp =
      (nntc_interval){fminf(fmaxf(clamp->low, next.low), next.high), fminf(fmaxf(clamp->high, next.low), next.high)};
}

static void extend_chain(nntc_op_role *head, const nntc_op *op, const nntc_integer_rule *rule) {
  if (rule->kernel == NNTC_INTEGER_CLAMP) add_clamp(&head->clamp, rule->clamp);
  if (op->relu) add_clamp(&head->clamp, (nntc_interval){0, INFINITY});
  head->last = op;
}

static void find_chain(const nntc_graph *g, nntc_op_role *roles, const value_facts *facts, size_t index) {
  const nntc_op *ops = g->ops.items;
  nntc_op_role *head = &roles[index];
  extend_chain(head, &ops[index], &head->rule);
  const bool joins = head->rule.kernel == NNTC_INTEGER_CONCAT;
  if (!joins && !nntc_integer_methods[head->rule.kernel].takes_clamp) return;
  for (size_t at = index; facts[ops[at].out[0]].readers == 1;) {
    const nntc_value value = ops[at].out[0];
    at = facts[value].reader;
    const bool folds = roles[at].rule.kernel == NNTC_INTEGER_NORMALIZE && can_fold(g, &ops[index], head, &ops[at]);
    if (!roles[at].included || ops[at].in[joins] != value) break;
    if (ops[at].type->is_view || roles[at].rule.kernel == NNTC_INTEGER_TRAINING_ONLY) continue;
    if (!folds && roles[at].rule.kernel != (joins ? NNTC_INTEGER_CONCAT : NNTC_INTEGER_CLAMP)) break;
    if (folds) head->norm = &ops[at];
    extend_chain(head, &ops[at], &roles[at].rule);
  }
  for (size_t at = index; &ops[at] != head->last;) {
    at = facts[ops[at].out[0]].reader;
    roles[at].fused = true;
    head->is_final = roles[at].is_final;
    head->has_dropout |= roles[at].rule.kernel == NNTC_INTEGER_TRAINING_ONLY;
  }
}

nntc_op_role *nntc_find_roles(const nntc_module *module, const nntc_trace *trace, bool frozen_only) {
  nntc_graph *g = trace->graph;
  nntc_op_role *roles = nntc_pass_array(g, g->ops.count, sizeof *roles);
  value_facts *facts = NNTC_PER_VALUE(g, value_facts);
  if (!roles || !facts) return NULL;
  for (size_t i = 0; i < g->ops.count; i++) {
    roles[i] = (nntc_op_role){nntc_integer_rule_of(&g->ops.items[i]), .included = true, .clamp = {-INFINITY, INFINITY}};
  }
  trace_values(g, trace->parameters.table, roles, facts);
  for (size_t i = 0; i < module->ports[NNTC_PORT_OUTPUT].count; i++) {
    value_facts *output = &facts[trace->outputs[i]];
    output->wanted = output->is_final = true;
    output->readers += 2; /* So no chain runs through it. */
  }
  keep_sources(g, roles, facts);
  find_weights(g, roles, facts);
  spare_indices(g, roles, facts);
  if (frozen_only) keep_to_backbone(g, roles, facts);
  for (size_t i = 0; i < g->ops.count; i++) {
    if (roles[i].included && !roles[i].fused) find_chain(g, roles, facts, i);
  }
  return g->status == NNTC_OK ? roles : NULL;
}

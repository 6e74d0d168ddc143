/* Traces the prediction graph at several sizes, and matches the values of the traces. */
#include <math.h>
#include <string.h>

#include "nntrainer-c/frontends/onnx/export/exporter.h"
#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/passes/quantization/rewrite.h"

/* Ops are simplified for 1 and for powers of two, so no batch size is one. They follow no pattern, so that none
 * resembles a length. */
static const int64_t batch_sizes[NNTC_MAX_TRACES] = {3, 7, 5, 11, 6, 13, 3, 17, 5, 19, 7, 6, 23, 11, 3, 13};

/* Each length is max_length * times / parts + more. Neighbors show what a stride does to each remainder. */
static const struct {
  int times, parts, more;
} lengths[NNTC_MAX_TRACES] = {{8, 1, 0},  {5, 1, 3},  {4, 1, 0},  {3, 1, 1},  {2, 1, 0}, {1, 1, 0},
                              {1, 1, -1}, {1, 1, -2}, {1, 1, -3}, {1, 1, -6}, {3, 4, 0}, {1, 2, 1},
                              {1, 2, 0},  {1, 4, 0},  {1, 8, 1},  {1, 32, 2}};

/* Each side of an image is so many eighths of the model's own, plus more. The first rows suit a network that takes only
 * multiples of its stride. */
typedef struct {
  int eighths, more;
} side;
static const side sides[NNTC_MAX_TRACES][2] = {
    {{8, 0}, {8, 0}},   {{16, 0}, {8, 0}},    {{8, 0}, {24, 0}},   {{24, 0}, {32, 0}},
    {{32, 0}, {16, 0}}, {{4, 0}, {12, 0}},    {{8, 1}, {8, -2}},   {{8, -1}, {8, 3}},
    {{8, 2}, {10, 1}},  {{8, -3}, {8, -1}},   {{6, 5}, {8, 4}},    {{12, -6}, {4, 3}},
    {{10, 7}, {8, -7}}, {{16, -12}, {8, 14}}, {{8, 19}, {12, -9}}, {{6, -10}, {16, 22}}};

/* A length above max_length is tried only for a short one, whose own range says too little. */
enum { SHORT_LENGTH = 256, MIN_TRACES = 3 };

bool nntc_op_is_named(const nntc_op *op, const char *name) { return op && strcmp(op->type->name, name) == 0; }

const nntc_op *nntc_sole_consumer(const nntc_exporter *e, nntc_value value) {
  while (e->values[value].consumers == 1) {
    const nntc_op *consumer = e->values[value].last_consumer;
    if (!consumer || !consumer->type->is_view) return consumer;
    value = consumer->out[0];
  }
  return NULL;
}

static void remove_checks(nntc_graph *g) {
  size_t kept = 0;
  for (size_t i = 0; i < g->ops.count; i++) {
    if (!g->ops.items[i].type->check) g->ops.items[kept++] = g->ops.items[i];
  }
  g->ops.count = kept;
}

nntc_image_axes nntc_image_axes_of(const nntc_port *port) {
  int axes[NNTC_MAX_RANK], count = 0;
  for (int axis = 0; axis < port->info.shape.rank; axis++) {
    if (port->info.free_axes & NNTC_AXIS(axis)) axes[count++] = axis;
  }
  return count == 2 ? (nntc_image_axes){axes[0], axes[1]} : (nntc_image_axes){0};
}

/* Weights that were trained on resized images are for that size, which the port then tells the caller. */
const nntc_port *nntc_find_free_image(const nntc_compiler *compiler) {
  const nntc_ports inputs = compiler->module.ports[NNTC_PORT_INPUT];
  const nntc_port *image = NULL;
  if (compiler->module.max_sizes.length || compiler->store->schema.resize) return NULL;
  for (const nntc_port *port = inputs.items; port < inputs.items + inputs.count; port++) {
    if (!port->info.free_axes) continue;
    if (image || !nntc_image_axes_of(port).width) return NULL;
    image = port;
  }
  return image;
}

static void resize_side(int64_t *size, side by) { *size = nntc_max(*size * by.eighths / 8 + by.more, (*size + 1) / 2); }

/* Gives the module ports and layers of its own, with the shapes that they have for the sides of that row. */
static nntc_status resize_image(const nntc_exporter *e, int row, nntc_module *module) {
  nntc_region *region = e->b->region;
  const ptrdiff_t index = e->image - module->ports[NNTC_PORT_INPUT].items;
  module->layers = nntc_region_copy(region, module->layers, module->layer_count * sizeof *module->layers);
  if (!module->layers) return NNTC_NO_MEMORY;
  for (nntc_ports *ports = module->ports; ports < module->ports + NNTC_COUNT(module->ports); ports++) {
    if (!ports->count) continue;
    ports->items = nntc_region_copy(region, ports->items, ports->count * sizeof *ports->items);
    if (!ports->items) return NNTC_NO_MEMORY;
  }
  const nntc_image_axes axes = nntc_image_axes_of(e->image);
  nntc_shape shape = e->image->info.shape;
  resize_side(&shape.dims[axes.height], sides[row][0]);
  resize_side(&shape.dims[axes.width], sides[row][1]);
  nntc_port_set_type(&module->ports[NNTC_PORT_INPUT].items[index], shape, e->image->dtype);
  return nntc_module_infer_shapes(module, region->context, NNTC_PHASE_PREDICT);
}

/* The passes are those of a program, as far as they decide what it computes. */
static nntc_status trace_at(const nntc_exporter *e, const nntc_module *module, nntc_sizes sizes, nntc_sized_trace *t) {
  nntc_region *region = e->b->region;
  nntc_graph *g = &t->graph;
  NNTC_TRY(nntc_graph_init(g, region, region));
  t->trace = (nntc_trace){g, {.table = e->parameters}, NNTC_PHASE_PREDICT, sizes};
  nntc_module_trace(module, &t->trace, region);
  if (g->status == NNTC_OK && !e->merges_adapters) nntc_add_lora_adapters(&t->trace);
  for (size_t i = 0; i < module->ports[NNTC_PORT_OUTPUT].count && g->status == NNTC_OK; i++) {
    g->status = NNTC_APPEND(region, &g->results, t->trace.outputs[i]);
  }
  nntc_integer_setup integer = e->request->compiler->integer;
  if (integer.type && g->status == NNTC_OK) {
    integer.emit = nntc_emit_as_qdq;
    integer.observer = (nntc_observer){0};
    nntc_fuse(g);
    nntc_rewrite_in_integers(module, &t->trace, &integer);
  }
  NNTC_TRY(nntc_module_locate(module, g->status, g->layer, g->error_key));
  remove_checks(g);
  nntc_fold_broadcasts(g);
  nntc_prune(g);
  return g->status;
}

/* Lists the lengths to try, the longest first. */
static int list_lengths(int64_t max_length, int64_t *list) {
  int count = 0;
  for (int i = 0; i < (max_length ? NNTC_MAX_TRACES : MIN_TRACES + 1); i++) {
    const int64_t length = max_length ? max_length * lengths[i].times / lengths[i].parts + lengths[i].more : 0;
    bool is_wanted = !max_length || (length > 0 && (length <= max_length || max_length < SHORT_LENGTH));
    for (int j = 0; max_length && j < count; j++) is_wanted &= list[j] != length;
    if (!is_wanted) continue;
    int at = count++;
    for (; at && list[at - 1] < length; at--) list[at] = list[at - 1];
    list[at] = length;
  }
  return count;
}

/* Keeps the traces at the sizes that the module accepts. A fixed batch size of 0 leaves it free. */
static nntc_status collect_traces(nntc_exporter *e, int64_t fixed_batch) {
  int64_t list[NNTC_MAX_TRACES] = {0};
  const int count = e->image ? NNTC_MAX_TRACES : list_lengths(e->request->compiler->module.max_sizes.length, list);
  e->trace_count = 0;
  nntc_status status = NNTC_OK;
  for (int i = 0; i < count; i++) {
    nntc_sized_trace *t = NNTC_NEW(e->b->region, nntc_sized_trace, 1);
    if (!t) return NNTC_NO_MEMORY;
    nntc_module module = e->request->compiler->module;
    status = e->image ? resize_image(e, i, &module) : NNTC_OK;
    if (status == NNTC_OK)
      status = trace_at(e, &module, (nntc_sizes){fixed_batch ? fixed_batch : batch_sizes[i], list[i]}, t);
    if (status == NNTC_NO_MEMORY) return status;
    if (status == NNTC_OK) e->traces[e->trace_count++] = t;
  }
  return e->trace_count ? NNTC_OK : status;
}

static bool accepts_any_batch(nntc_exporter *e, nntc_status *status) {
  nntc_sized_trace t;
  const nntc_sizes most = e->request->compiler->module.max_sizes;
  *status = trace_at(e, &e->request->compiler->module, (nntc_sizes){most.batch + 1, most.length}, &t);
  const bool accepts = *status == NNTC_OK;
  if (*status != NNTC_NO_MEMORY) *status = NNTC_OK;
  return accepts;
}

static bool match_value(nntc_value *counterparts, nntc_value ours, nntc_value theirs) {
  if (!counterparts[ours]) counterparts[ours] = ours ? theirs : 0;
  return counterparts[ours] == theirs;
}

static bool match_op(const nntc_graph *g, const nntc_op *op, const nntc_sized_trace *t, const nntc_op *other) {
  bool matches = op->type == other->type && op->relu == other->relu;
  for (int i = 0; i < NNTC_MAX_INPUTS; i++) {
    matches &= match_value(t->values, op->in[i], other->in[i]);
    matches &= nntc_shape_of(g, op->in[i]).rank == nntc_shape_of(&t->graph, other->in[i]).rank;
  }
  for (int i = 0; i < NNTC_MAX_OUTPUTS; i++) matches &= match_value(t->values, op->out[i], other->out[i]);
  return matches;
}

/* Fills in the trace's counterparts of the reference's values. If its ops differ, this names the first layer that
 * does. */
static bool match_trace(const nntc_exporter *e, const nntc_sized_trace *reference, const nntc_sized_trace *t,
                        const char **layer) {
  const nntc_graph *g = &reference->graph;
  for (size_t i = 0; i < g->ops.count; i++) {
    if (i < t->graph.ops.count && match_op(g, &g->ops.items[i], t, &t->graph.ops.items[i])) continue;
    if (!*layer) *layer = g->ops.items[i].layer;
    return false;
  }
  bool matches = true;
  for (size_t i = 0; i < e->request->compiler->module.ports[NNTC_PORT_INPUT].count; i++) {
    matches &= match_value(t->values, reference->trace.inputs[i], t->trace.inputs[i]);
  }
  for (size_t i = 0; i < g->results.count; i++) {
    matches &= match_value(t->values, g->results.items[i], t->graph.results.items[i]);
  }
  return matches;
}

/* A front end folds only small constants. Returns whether the traces that differ from the reference are just those in
 * which a tensor is smallest that has the batch and that many axes of the length. */
static bool only_smallest_differ(const nntc_exporter *e, const bool *matches, int length_axes) {
  double largest_other = 0, smallest_match = INFINITY;
  for (int i = 0; i < e->trace_count; i++) {
    const nntc_sizes sizes = e->traces[i]->trace.sizes;
    const double elements = (double)sizes.batch * pow((double)sizes.length, length_axes);
    if (matches[i]) smallest_match = fmin(smallest_match, elements);
    if (!matches[i]) largest_other = fmax(largest_other, elements);
  }
  return largest_other < smallest_match;
}

/* Returns whether the traces that differ from the reference lie all over the range. */
static bool has_gaps(const nntc_exporter *e, const bool *matches) {
  int kept = 0, gap = 0, inner_gaps = 0;
  for (int i = 0; i < e->trace_count; i++) {
    kept += matches[i];
    gap += kept && !matches[i];
    if (matches[i]) inner_gaps = gap;
  }
  if (e->image) return kept < e->trace_count;
  return inner_gaps > 1 && !only_smallest_differ(e, matches, 1) && !only_smallest_differ(e, matches, 2);
}

/* An op that would do nothing is left out of a graph. That happens at the shortest and the longest lengths, and where
 * two sizes are equal by chance. So the trace with the most ops is the general one, and those that differ from it are
 * dropped. If they lie all over the range, no one graph serves every length. The sizes of an image are in no order,
 * so none of them may be dropped. */
static nntc_status keep_matching_traces(nntc_exporter *e) {
  const nntc_sized_trace *reference = e->traces[0];
  for (int i = 1; i < e->trace_count; i++) {
    if (e->traces[i]->graph.ops.count > reference->graph.ops.count) reference = e->traces[i];
  }
  const char *layer = NULL;
  bool matches[NNTC_MAX_TRACES] = {0};
  for (int i = 0; i < e->trace_count; i++) {
    nntc_sized_trace *t = e->traces[i];
    t->values = NNTC_NEW(e->b->region, nntc_value, reference->graph.values.count);
    if (!t->values) return NNTC_NO_MEMORY;
    matches[i] = match_trace(e, reference, t, &layer);
  }
  const bool is_general = !has_gaps(e, matches);
  int kept = 0;
  for (int i = 0; i < e->trace_count; i++) {
    nntc_sized_trace *t = e->traces[i];
    if (!matches[i]) continue;
    e->traces[kept++] = t;
    if (t != reference) continue;
    e->traces[kept - 1] = e->traces[0];
    e->traces[0] = t;
  }
  e->trace_count = kept;
  if (kept >= MIN_TRACES && is_general) return NNTC_OK;
  const nntc_module *module = &e->request->compiler->module;
  const char *varying = e->image ? "image size" : "batch size";
  nntc_error_set("its ops differ from one %s to another, which one ONNX graph cannot express%s",
                 module->max_sizes.length ? "length" : varying,
                 module->max_sizes.length ? "; give input_shape a fixed length" : "");
  return nntc_module_locate(module, NNTC_BAD_MODEL, layer, NULL);
}

static nntc_status find_producers_and_consumers(nntc_exporter *e) {
  const nntc_graph *g = e->g;
  e->values = NNTC_NEW(e->b->region, nntc_exported_value, g->values.count);
  if (!e->values) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < g->results.count; i++) e->values[g->results.items[i]].consumers++;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      e->values[op->in[in]].consumers++;
      e->values[op->in[in]].last_consumer = op;
    }
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) e->values[op->out[out]].producer = op;
  }
  e->values[0] = (nntc_exported_value){0};
  return NNTC_OK;
}

nntc_status nntc_trace_for_export(nntc_exporter *e) {
  const nntc_compiler *compiler = e->request->compiler;
  nntc_status status;
  const int64_t fixed_batch = accepts_any_batch(e, &status) ? 0 : compiler->module.max_sizes.batch;
  NNTC_TRY(status);
  if (fixed_batch && e->image) return NNTC_FAIL(NNTC_BAD_MODEL, "the batch size is fixed too");
  if (fixed_batch) {
    nntc_warn(compiler->store->context, "the model takes no larger batch than %lld, so the export takes only that size",
              (long long)fixed_batch);
  }
  NNTC_TRY(collect_traces(e, fixed_batch));
  NNTC_TRY(keep_matching_traces(e));
  e->g = &e->traces[0]->graph;
  return find_producers_and_consumers(e);
}

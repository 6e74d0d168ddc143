#include "nntrainer-c/train/calibration/layer_inputs.h"

#include "base/random.h"
#include "graph/ops/linear_cross_entropy.h"
#include "graph/ops/memory_ops.h"
#include "graph/ops/ops.h"
#include "tensor/kernels/conv/conv.h"

enum { MIN_SAMPLES = 16, MIN_ROWS = 4096, ROWS_PER_COLUMN = 8, PATCHES_AT_ONCE = 256 };
enum { X, WEIGHT }; /* The inputs of each product. */

typedef struct nntc_calibrated_weight weight;

typedef struct {
  nntc_samples *samples;
  bool stops_early;
  nntc_calibrated_weights *weights;
  nntc_hessians *hessians;
  nntc_gemm_runner runner;
  nntc_workspace by_value, patches;
  const nntc_program *program;
  size_t last_op; /* The last that reads one of the weights. */
  int64_t samples_done;
  nntc_status status;
} observer;

size_t nntc_observing_bytes(int64_t max_segment) { return (size_t)max_segment * PATCHES_AT_ONCE * sizeof(float); }

static bool is_convolution(const nntc_op *op) { return op->type->integer.kernel == NNTC_INTEGER_CONV; }

/* Returns the weight that the op multiplies its input by, if that is one of ours. */
static weight *weight_of(const observer *o, size_t index) {
  const nntc_graph *g = &o->program->graph;
  const nntc_op *op = &g->ops.items[index];
  const bool is_linear = op->type->integer.kernel == NNTC_INTEGER_LINEAR || nntc_op_is_linear_cross_entropy(op);
  if ((!is_linear && !is_convolution(op)) || op->is_recomputed) return NULL;
  const nntc_parameter *parameter = ((const nntc_parameter **)o->by_value.block)[op->in[WEIGHT]];
  size_t at;
  if (!parameter || !nntc_name_index_find(&o->weights->by_name, parameter->name, &at)) return NULL;
  const nntc_shape shape = nntc_shape_of(g, op->in[WEIGHT]), *own = &parameter->tensor.shape;
  return shape.dims[0] == own->dims[0] && shape.dims[1] == own->dims[1] ? &o->weights->list.items[at] : NULL;
}

/* Finds the parameter that each value of the program is, or is a view or a copy of. */
static nntc_status use_program(observer *o, const nntc_program *program) {
  const nntc_graph *g = &program->graph;
  const nntc_parameter *all = nntc_parameters_of(o->samples->model)->list.items;
  const nntc_parameter **of =
      (const nntc_parameter **)nntc_workspace_reserve(&o->by_value, g->values.count * sizeof *of);
  if (!of) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < g->values.count; i++) {
    of[i] = g->values.items[i].kind == NNTC_VALUE_STATE ? &all[g->values.items[i].parameter] : NULL;
  }
  o->program = program;
  o->runner.device = nntc_exact_device(&program->device);
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    if (op->type->is_view || op->type == &nntc_op_page_in || nntc_op_is_decode(op)) of[op->out[0]] = of[op->in[0]];
    if (weight_of(o, i)) o->last_op = i;
  }
  return NNTC_OK;
}

static bool is_only_use(const observer *o, size_t index) {
  const weight *own = weight_of(o, index);
  for (size_t i = 0; i <= o->last_op; i++) {
    if (i != index && weight_of(o, i) == own) return false;
  }
  return true;
}

/* Returns an earlier matrix whose only input is this op's too, as with attention's projections, or null. */
static const weight *find_sibling(const observer *o, size_t index) {
  const nntc_op *ops = o->program->graph.ops.items;
  for (size_t i = 0; i < index && !is_convolution(&ops[index]); i++) {
    if (ops[i].in[X] != ops[index].in[X] || is_convolution(&ops[i]) || !weight_of(o, i)) continue;
    if (is_only_use(o, i) && is_only_use(o, index)) return weight_of(o, i);
  }
  return NULL;
}

static int64_t groups_of(const nntc_op *op) { return is_convolution(op) ? ((const nntc_conv *)op->params)->groups : 1; }

static nntc_status add_hessians(observer *o) {
  const nntc_graph *g = &o->program->graph;
  for (size_t i = 0; i <= o->last_op && i < g->ops.count; i++) {
    weight *w = weight_of(o, i);
    if (!w || w->has_hessian) continue;
    const weight *sibling = find_sibling(o, i);
    *w = (weight){w->name, true, !sibling, sibling ? sibling->hessian : o->hessians->list.count};
    const nntc_shape shape = nntc_shape_of(g, g->ops.items[i].in[WEIGHT]);
    if (sibling) continue;
    NNTC_TRY(nntc_hessians_add(o->hessians, nntc_shape_product(&shape, 1, shape.rank), groups_of(&g->ops.items[i])));
  }
  const nntc_memory_options *memory = &o->samples->model->session.memory;
  return nntc_hessians_open(o->hessians, !memory->budget, memory->swap_dir);
}

static int64_t wanted_rows(const nntc_hessian *h) { return nntc_max(ROWS_PER_COLUMN * h->segment_width, MIN_ROWS); }

static bool has_enough(const observer *o, const nntc_hessian *h) {
  return o->stops_early && o->samples_done >= MIN_SAMPLES && h->rows >= wanted_rows(h);
}

static nntc_status observe_rows(observer *o, nntc_hessian *h, const nntc_tensor *x) {
  const int64_t rows = nntc_tensor_elements(x) / h->width;
  for (int64_t s = 0; s < nntc_segment_count(h); s++) {
    const nntc_matrix part = {nntc_floats(x) + nntc_segment_at(h, s).begin, h->width, 1};
    NNTC_TRY(nntc_hessian_accumulate(o->hessians, &o->runner, h, 0, s, part, rows));
  }
  h->rows += rows;
  return NNTC_OK;
}

/* Copies some columns of the patch under an output pixel. The image is channels-last, and the patch is in the order of
 * a filter in a file: by channel, and then by tap. */
static void copy_patch(const nntc_conv *conv, const float *image, int64_t pixel, nntc_range columns, float *patch) {
  const nntc_window_axis *ys = &conv->window.y, *xs = &conv->window.x;
  const int64_t taps = nntc_window_taps(&conv->window), sample = pixel / xs->out / ys->out;
  for (int64_t tap = 0; tap < taps; tap++) {
    const int64_t y = nntc_window_source(ys, pixel / xs->out % ys->out, tap / xs->kernel);
    const int64_t x = nntc_window_source(xs, pixel % xs->out, tap % xs->kernel);
    const bool is_inside = y >= 0 && y < ys->in && x >= 0 && x < xs->in;
    const int64_t start = ((sample * ys->in + y) * xs->in + x) * conv->in_channels;
    for (int64_t channel = (columns.begin + taps - 1 - tap) / taps; channel * taps + tap < columns.end; channel++) {
      patch[channel * taps + tap - columns.begin] = is_inside ? image[start + channel] : 0;
    }
  }
}

/* Images have far more patches than are needed, so one is drawn from each run of `stride`. */
static nntc_status observe_patches(observer *o, nntc_hessian *h, const nntc_conv *conv, const float *image) {
  const int64_t pixels = nntc_window_out_pixels(&conv->window);
  const int64_t stride = nntc_clamp(pixels * o->samples->count / (2 * wanted_rows(h)), 1, pixels);
  float *patches = nntc_workspace_reserve(&o->patches, nntc_observing_bytes(h->segment_width));
  if (!patches) return NNTC_NO_MEMORY;
  for (int64_t first = 0, total = conv->batch * pixels / stride; first < total; first += PATCHES_AT_ONCE) {
    const int64_t rows = nntc_min(total - first, PATCHES_AT_ONCE), segments = nntc_segment_count(h);
    for (int64_t part = 0; part < h->groups * segments; part++) {
      const nntc_range columns = nntc_segment_at(h, part % segments);
      const float *channels = image + part / segments * (conv->in_channels / conv->groups);
      for (int64_t i = 0; i < rows; i++) {
        const int64_t drawn = (int64_t)(nntc_random_bits(0, (uint64_t)(h->rows + i)) % (uint64_t)stride);
        copy_patch(conv, channels, (first + i) * stride + drawn, columns, patches + i * nntc_length(columns));
      }
      NNTC_TRY(nntc_hessian_accumulate(o->hessians, &o->runner, h, part / segments, part % segments,
                                       (nntc_matrix){patches, nntc_length(columns), 1}, rows));
    }
    h->rows += rows;
  }
  return NNTC_OK;
}

/* What follows the last of the weights, such as a language model's head, need not run. */
static bool before_op(void *self, size_t index) {
  observer *o = self;
  const nntc_graph *g = &o->program->graph;
  const nntc_op *op = &g->ops.items[index];
  const weight *w = weight_of(o, index);
  nntc_hessian *h = w && w->is_owner ? &o->hessians->list.items[w->hessian] : NULL;
  if (h && h->groups == groups_of(op) && !has_enough(o, h)) {
    const nntc_tensor *x = nntc_tensor_of(g, op->in[X]);
    o->status = is_convolution(op) ? observe_patches(o, h, op->params, x->data) : observe_rows(o, h, x);
  }
  return o->status == NNTC_OK && (index < o->last_op || g->micro_batches > 1);
}

static bool all_have_enough(const observer *o) {
  for (size_t i = 0; i < o->hessians->list.count; i++) {
    if (!has_enough(o, &o->hessians->list.items[i])) return false;
  }
  return true;
}

static nntc_status observe(observer *o) {
  nntc_session *session = &o->samples->model->session;
  const nntc_phase phase =
      nntc_session_fits_on_demand(session, NNTC_PHASE_PREDICT) ? NNTC_PHASE_EVALUATE : NNTC_PHASE_PREDICT;
  do {
    nntc_program *program;
    NNTC_TRY(nntc_samples_stage(o->samples, phase, o->samples_done, &program));
    NNTC_TRY(use_program(o, program));
    if (!o->samples_done) NNTC_TRY(add_hessians(o));
    NNTC_TRY(nntc_session_run_observed(session, program, before_op, o));
    NNTC_TRY(o->status);
    o->samples_done += program->sizes.batch;
  } while (o->samples_done < o->samples->count && !all_have_enough(o));
  o->samples->count = o->samples_done;

  for (size_t i = 0; i < o->weights->list.count; i++) {
    const weight *w = &o->weights->list.items[i];
    if (!w->is_owner) continue;
    NNTC_TRY_IN(nntc_hessian_factorize(o->hessians, &o->runner, &o->hessians->list.items[w->hessian]), "'%s'", w->name);
  }
  return NNTC_OK;
}

nntc_status nntc_observe_inputs(nntc_samples *samples, bool stops_early, nntc_calibrated_weights *weights,
                                nntc_hessians *hessians) {
  const nntc_workspace empty = {.context = samples->model->context};
  observer o = {samples, stops_early, weights, hessians, {.scratch = empty}, empty, empty};
  const nntc_status status = observe(&o);
  nntc_workspace_release(&o.runner.scratch);
  nntc_workspace_release(&o.by_value);
  nntc_workspace_release(&o.patches);
  return status;
}

/* Searches a set of candidates that does not depend on the budget: a few strategies for lowering the step, each with no
 * limit and under each of a fixed series of limits on peak live memory. A candidate needs its arena or its limit,
 * whichever is larger. So whatever fits one budget fits every larger one, and the minimum budget is exact. */
#include "nntrainer-c/schedule/fit.h"

#include <assert.h>
#include <math.h>

#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/schedule/cost.h"
#include "nntrainer-c/schedule/micro_batch.h"
#include "nntrainer-c/schedule/rematerialize.h"

enum { MIN_SAVING_BYTES = 1 << 20, PLANNER_WORK_PER_LIMIT = 3000000, MAX_STRATEGIES = 64 * 2 * 3 * 2 * 2 };
enum { MANY_OPS = 1500, VERY_MANY_OPS = 20000 };
enum { MAX_GRAPH_GROWTH = 320 << 10 };         /* The bytes that chunking sequences may add to the graph. */
static const double NEGLIGIBLE_COST = 0.02;    /* A fraction of the step's cost. */
static const double COST_WITHOUT_WINOGRAD = 2; /* A factor on the step's cost. */

const int64_t nntc_time_chunks[] = {1, 4, 16};

typedef struct {
  nntc_compiler *compiler;
  nntc_fit_request request;
  bool ignores_saved_dtype;
  double baseline_cost;
  bool mixes_samples, peaks_in_forward, has_sequences, uses_winograd, has_fused_convolutions;
} search;

typedef struct {
  nntc_variant variant;
  int64_t peak_micro_batches; /* The number of micro-batches for the ops around the forward pass's memory peak. */
  double max_extra_cost;
} strategy;

/* Returns the next larger number of micro-batches that at least halves their size, or 0. */
static int64_t next_micro_batch_count(int64_t batch, int64_t micro_batches) {
  assert(micro_batches >= 1 && batch % micro_batches == 0);
  const int64_t size = nntc_micro_batch_size(batch, batch / micro_batches / 2);
  return size ? batch / size : 0;
}

static void discard(nntc_program **program) {
  nntc_program_destroy(*program);
  *program = NULL;
}

/* Lowers the step by a strategy. The program is null if the strategy does not apply, as when a micro-batch is too small
 * for a layer. */
static nntc_status lower_strategy(const search *s, const strategy *option, nntc_program **program) {
  const nntc_fit_request *request = &s->request;
  nntc_variant variant = option->variant;
  variant.ignores_saved_dtype = s->ignores_saved_dtype;
  nntc_status status = nntc_program_lower(s->compiler, request->phase, request->sizes, variant, program);
  if (status != NNTC_OK) return status == NNTC_BAD_MODEL ? NNTC_OK : status;

  nntc_program *p = *program;
  bool applies = variant.time_chunks <= 1 || nntc_graph_bytes(&p->graph) <= s->compiler->graph_bytes + MAX_GRAPH_GROWTH;
  if (applies && option->variant.micro_batches > 1) {
    applies = !nntc_mixes_samples(&p->graph);
    if (applies) nntc_micro_batch_step(p);
  } else if (applies && option->peak_micro_batches > 1) {
    const nntc_sizes micro_batch = {request->sizes.batch / option->peak_micro_batches, request->sizes.length};
    status = nntc_program_lower(s->compiler, request->phase, micro_batch, variant, &p->micro_program);
    applies = status == NNTC_OK && nntc_micro_batch_peak(p, option->max_extra_cost);
  }
  if (status == NNTC_OK) status = p->graph.status;
  if (!applies || status != NNTC_OK) discard(program);
  return status == NNTC_BAD_MODEL ? NNTC_OK : status;
}

static nntc_status lower_bound_of(nntc_program *program, size_t *bytes) {
  nntc_buffers buffers;
  NNTC_TRY(nntc_list_buffers(&program->graph, &program->device, true, &buffers));
  return nntc_buffers_lower_bound(&program->graph, &buffers, bytes);
}

/* Micro-batches the ops around the forward pass's memory peak, as far as the extra cost is negligible. */
static nntc_status micro_batch_cheaply(const search *s, nntc_program **program) {
  size_t best = 0, bytes = 0;
  if (s->peaks_in_forward && !s->request.single_sample_micro_batches) NNTC_TRY(lower_bound_of(*program, &best));
  strategy option = {
      .variant.is_silent = true, .peak_micro_batches = 1, .max_extra_cost = NEGLIGIBLE_COST * s->baseline_cost};
  /* Compiling must not take more memory than it could save. */
  const size_t compiling_bytes = 2 * s->compiler->graph_bytes;
  while (best > MIN_SAVING_BYTES && best > s->request.spare_bytes && best > compiling_bytes &&
         (option.peak_micro_batches = next_micro_batch_count(s->request.sizes.batch, option.peak_micro_batches))) {
    nntc_program *micro_batched;
    NNTC_TRY(lower_strategy(s, &option, &micro_batched));
    if (!micro_batched) break;
    const nntc_status status = lower_bound_of(micro_batched, &bytes);
    const bool is_better = status == NNTC_OK && bytes + MIN_SAVING_BYTES <= best;
    nntc_program_destroy(is_better ? *program : micro_batched);
    if (!is_better) return status;
    *program = micro_batched;
    best = bytes;
  }
  return NNTC_OK;
}

static bool uses_winograd(const nntc_program *baseline) {
  nntc_device no_winograd = baseline->device;
  no_winograd.winograd = false;
  for (size_t i = 0; i < baseline->graph.ops.count; i++) {
    const nntc_op *op = &baseline->graph.ops.items[i];
    if (nntc_op_scratch_bytes(&baseline->graph, op, &no_winograd) <
        nntc_op_scratch_bytes(&baseline->graph, op, &baseline->device)) {
      return true;
    }
  }
  return false;
}

/* Lowers the program that would run without a budget. */
static nntc_status lower_baseline(search *s, nntc_program **program) {
  const nntc_fit_request *request = &s->request;
  const nntc_variant variant = {.is_silent = request->is_silent, .ignores_saved_dtype = s->ignores_saved_dtype};
  if (!*program) NNTC_TRY(nntc_program_lower(s->compiler, request->phase, request->sizes, variant, program));
  nntc_program *baseline = *program;
  s->baseline_cost = nntc_graph_cost(&baseline->graph, &baseline->device);
  s->mixes_samples = nntc_mixes_samples(&baseline->graph);
  s->peaks_in_forward = request->sizes.batch > 1 && nntc_peaks_in_forward(baseline);
  s->has_fused_convolutions = baseline->has_fused_convolutions;
  s->has_sequences = baseline->graph.has_long_sequence;
  s->uses_winograd = request->max_bytes != SIZE_MAX && uses_winograd(baseline);
  NNTC_TRY(baseline->graph.status);
  return micro_batch_cheaply(s, program);
}

/* Lists the ways to micro-batch a variant. Unless it is the default one, those include not doing so. */
static size_t list_micro_batchings(const search *s, nntc_variant variant, strategy *strategies) {
  const bool is_default = !variant.avoids_winograd && !variant.avoids_fusion && variant.time_chunks <= 1;
  const int64_t batch = s->request.sizes.batch;
  size_t count = 0;
  for (int64_t micro_batches = 1; micro_batches; micro_batches = next_micro_batch_count(batch, micro_batches)) {
    if (s->request.single_sample_micro_batches && micro_batches > 1 && micro_batches < batch) continue;
    variant.micro_batches = 0;
    if (micro_batches == 1 ? !is_default : s->peaks_in_forward) {
      strategies[count++] = (strategy){variant, micro_batches, INFINITY};
    }
    variant.micro_batches = micro_batches;
    if (micro_batches > 1 && !s->mixes_samples) strategies[count++] = (strategy){variant};
  }
  return count;
}

static size_t list_strategies(const search *s, strategy *strategies) {
  size_t count = 0;
  if (!s->compiler->reuses_memory || s->request.keeps_results) return 0;
  for (int no_winograd = 0; no_winograd <= s->uses_winograd; no_winograd++) {
    for (int no_fusion = 0; no_fusion <= s->has_fused_convolutions; no_fusion++) {
      for (size_t t = 0; t < (s->has_sequences ? NNTC_TIME_CHUNK_CHOICES : 1); t++) {
        const nntc_variant variant = {.time_chunks = nntc_time_chunks[t],
                                      .avoids_winograd = no_winograd,
                                      .avoids_fusion = no_fusion,
                                      .is_silent = true};
        count += list_micro_batchings(s, variant, strategies + count);
      }
    }
  }
  assert(count <= MAX_STRATEGIES);
  return count;
}

/* The limits are the numbers with few significant bits: 1 to 2% apart, or in larger graphs 6 to 12% or 12 to 25%. */
static size_t limit_step(const nntc_liveness *liveness, size_t bytes) {
  const size_t max_steps = liveness->ops.count > VERY_MANY_OPS ? 8 : liveness->ops.count > MANY_OPS ? 16 : 128;
  size_t step = 1;
  while (bytes / step >= max_steps) step *= 2;
  return step;
}

static size_t round_down_limit(const nntc_liveness *liveness, size_t bytes) {
  return bytes - bytes % limit_step(liveness, bytes);
}

typedef struct {
  size_t limit; /* On peak live memory; SIZE_MAX for none. */
  size_t bytes; /* The arena's size; SIZE_MAX if no schedule is small enough. */
  double cost;
  nntc_range equivalent_limits; /* These give the same schedule, and so need not be tried. */
} candidate;

static bool rematerializes(const search *s, const nntc_liveness *liveness, const candidate *c) {
  return c->limit != SIZE_MAX || s->request.pages_parameters || (liveness->drops_any && s->compiler->reuses_memory);
}

static nntc_remat_options remat_options_for(const search *s, const candidate *c) {
  return (nntc_remat_options){c->limit, s->request.may_page, s->request.pages_parameters};
}

/* Schedules and places the graph, which is the program's own or a copy. */
static nntc_status schedule_and_place(const search *s, nntc_program *program, const nntc_liveness *liveness,
                                      nntc_graph *g, size_t enough_bytes, size_t max_bytes, nntc_buffers *buffers,
                                      candidate *c) {
  const bool reuse = s->compiler->reuses_memory, has_limit = c->limit != SIZE_MAX;
  size_t lower_bound;
  c->bytes = SIZE_MAX;
  if (rematerializes(s, liveness, c) &&
      !nntc_rematerialize(g, liveness, remat_options_for(s, c), &c->equivalent_limits)) {
    return g->status;
  }
  if (g == &program->graph) nntc_program_compact(program); /* This frees the liveness analysis. */
  NNTC_TRY(nntc_list_buffers(g, &program->device, reuse, buffers));
  NNTC_TRY(nntc_buffers_lower_bound(g, buffers, &lower_bound));
  if (lower_bound > max_bytes) return NNTC_OK;
  NNTC_TRY(nntc_place_buffers(
      g, reuse, (nntc_effort){enough_bytes, has_limit ? PLANNER_WORK_PER_LIMIT : NNTC_DEFAULT_EFFORT.work}, buffers));
  c->bytes = buffers->placement.bytes;
  c->cost = nntc_graph_cost(g, &program->device) * (program->variant.avoids_winograd ? COST_WITHOUT_WINOGRAD : 1);
  return NNTC_OK;
}

static nntc_status evaluate_candidate(const search *s, nntc_program *program, const nntc_liveness *liveness,
                                      size_t enough_bytes, size_t max_bytes, candidate *c) {
  nntc_region region = {.context = program->region.context};
  nntc_graph copy;
  nntc_buffers buffers;
  nntc_status status = nntc_graph_copy(&copy, &program->graph, &region);
  if (status == NNTC_OK) status = schedule_and_place(s, program, liveness, &copy, enough_bytes, max_bytes, &buffers, c);
  nntc_region_release(&region);
  return status;
}

/* A lowered program, and the best schedule for it so far. */
typedef struct {
  nntc_program *program;
  nntc_liveness liveness;
  candidate candidate;
} solution;

static nntc_status find_fitting_limit(const search *s, solution *c) {
  const size_t max_bytes = s->request.max_bytes;
  nntc_program_compact(c->program);
  NNTC_TRY(nntc_analyze_liveness(&c->program->graph, &c->program->device, &c->liveness));
  c->candidate = (candidate){SIZE_MAX};
  if (max_bytes == SIZE_MAX) return NNTC_OK;
  NNTC_TRY(evaluate_candidate(s, c->program, &c->liveness, max_bytes, max_bytes, &c->candidate));
  if (!s->compiler->reuses_memory) return NNTC_OK;
  const size_t floor = nntc_largest_op_bytes(&c->liveness, s->request.pages_parameters);
  for (size_t limit = round_down_limit(&c->liveness, max_bytes); c->candidate.bytes > max_bytes && limit >= floor;) {
    c->candidate.limit = limit;
    NNTC_TRY(evaluate_candidate(s, c->program, &c->liveness, max_bytes, max_bytes, &c->candidate));
    limit = round_down_limit(&c->liveness, (size_t)nntc_max(c->candidate.equivalent_limits.begin - 1, 0));
  }
  return NNTC_OK;
}

static nntc_status try_strategy(const search *s, const strategy *option, solution *best) {
  const bool has_best = best->candidate.bytes <= s->request.max_bytes;
  const double factor = option->variant.avoids_winograd ? COST_WITHOUT_WINOGRAD : 1;
  if (has_best && best->candidate.cost <= s->baseline_cost * factor) return NNTC_OK;
  solution next = {.candidate.bytes = SIZE_MAX};
  NNTC_TRY(lower_strategy(s, option, &next.program));
  nntc_status status = NNTC_OK;
  if (next.program &&
      (!has_best || nntc_graph_cost(&next.program->graph, &next.program->device) * factor < best->candidate.cost)) {
    status = find_fitting_limit(s, &next);
  }
  const bool is_better = status == NNTC_OK && next.candidate.bytes <= s->request.max_bytes &&
                         (!has_best || next.candidate.cost < best->candidate.cost);
  nntc_program_destroy(is_better ? best->program : next.program);
  if (is_better) *best = next;
  return status;
}

static nntc_status fit(search *s, solution *best) {
  const size_t max_bytes = s->request.max_bytes;
  NNTC_TRY(lower_baseline(s, &best->program));
  NNTC_TRY(find_fitting_limit(s, best));
  const bool is_under_pressure = best->candidate.bytes > max_bytes || best->candidate.limit != SIZE_MAX;
  if (is_under_pressure) {
    strategy strategies[MAX_STRATEGIES];
    for (size_t i = 0, count = list_strategies(s, strategies); i < count; i++) {
      NNTC_TRY(try_strategy(s, &strategies[i], best));
    }
  }
  if (best->candidate.bytes > max_bytes) return NNTC_OK;

  nntc_program *p = best->program;
  assert(p);
  const nntc_status status = schedule_and_place(s, p, &best->liveness, &p->graph, s->request.spare_bytes, max_bytes,
                                                &p->buffers, &best->candidate);
  NNTC_TRY(nntc_module_locate(&s->compiler->module, status, NULL, NULL));
  p->extra_work = s->baseline_cost > 0 ? best->candidate.cost / s->baseline_cost - 1 : 0;
  p->is_under_pressure = is_under_pressure;
  if (rematerializes(s, &best->liveness, &best->candidate)) p->remat = remat_options_for(s, &best->candidate);
  return nntc_program_finish(p, s->compiler);
}

static nntc_status fit_or_discard(search s, nntc_program *baseline, nntc_program **program) {
  solution best = {baseline};
  if (s.request.spare_bytes > s.request.max_bytes) s.request.spare_bytes = s.request.max_bytes;
  const nntc_status status = fit(&s, &best);
  if (status != NNTC_OK || best.candidate.bytes > s.request.max_bytes) discard(&best.program);
  *program = best.program;
  return status;
}

/* Converting to and from saved_dtype takes room too, so the tightest budgets may be met only without it. */
static bool may_ignore_saved_dtype(const nntc_compiler *compiler, const nntc_fit_request *request) {
  return request->phase == NNTC_PHASE_TRAIN && compiler->saved_dtype && !request->keeps_results;
}

static search without_saved_dtype(nntc_compiler *compiler, nntc_fit_request request) {
  request.is_silent = true;
  return (search){compiler, request, .ignores_saved_dtype = true};
}

nntc_status nntc_fit_program(nntc_compiler *compiler, const nntc_fit_request *request, nntc_program *baseline,
                             nntc_program **program) {
  NNTC_TRY(fit_or_discard((search){compiler, *request}, baseline, program));
  if (*program || !may_ignore_saved_dtype(compiler, request)) return NNTC_OK;
  return fit_or_discard(without_saved_dtype(compiler, *request), NULL, program);
}

static nntc_status minimize_arena(const search *s, nntc_program *program, size_t enough, size_t *min_bytes) {
  if (*min_bytes <= enough) return NNTC_OK;
  nntc_liveness liveness;
  candidate c = {SIZE_MAX};
  nntc_program_compact(program);
  NNTC_TRY(nntc_analyze_liveness(&program->graph, &program->device, &liveness));
  const size_t floor = nntc_largest_op_bytes(&liveness, s->request.pages_parameters);
  const bool tries_limits = s->compiler->reuses_memory;
  for (c.limit = round_down_limit(&liveness, floor); tries_limits && enough < *min_bytes && c.limit < *min_bytes;
       c.limit += limit_step(&liveness, c.limit)) {
    if (c.limit < floor || (int64_t)c.limit < c.equivalent_limits.end) continue;
    NNTC_TRY(evaluate_candidate(s, program, &liveness, c.limit, *min_bytes, &c));
    if (c.bytes < *min_bytes) *min_bytes = nntc_max_bytes(c.bytes, c.limit);
  }
  c.limit = SIZE_MAX;
  NNTC_TRY(evaluate_candidate(s, program, &liveness, 0, *min_bytes, &c));
  if (c.bytes < *min_bytes) *min_bytes = c.bytes;
  return NNTC_OK;
}

/* Reduces `bytes` to the smallest arena of any candidate, but stops once it is at most `enough`. */
static nntc_status find_min_arena(search s, size_t enough, size_t *bytes) {
  nntc_program *program = NULL;
  strategy strategies[MAX_STRATEGIES];
  s.request.max_bytes = NNTC_MAX_BYTES;
  s.request.is_silent = true;
  nntc_status status = lower_baseline(&s, &program);
  /* The last strategies are likely the smallest, so trying them first leaves fewer limits for the others. */
  for (size_t i = list_strategies(&s, strategies); status == NNTC_OK && *bytes > enough && i--;) {
    nntc_program *variant;
    status = lower_strategy(&s, &strategies[i], &variant);
    if (variant) status = minimize_arena(&s, variant, enough, bytes);
    nntc_program_destroy(variant);
  }
  if (status == NNTC_OK) status = minimize_arena(&s, program, enough, bytes);
  nntc_program_destroy(program);
  return status;
}

nntc_status nntc_min_arena(nntc_compiler *compiler, const nntc_fit_request *request, size_t enough, size_t *bytes) {
  *bytes = NNTC_MAX_BYTES;
  NNTC_TRY(find_min_arena((search){compiler, *request}, enough, bytes));
  if (*bytes <= enough || !may_ignore_saved_dtype(compiler, request)) return NNTC_OK;
  return find_min_arena(without_saved_dtype(compiler, *request), enough, bytes);
}

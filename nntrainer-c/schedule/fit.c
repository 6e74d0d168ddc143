/* The candidates do not depend on the budget: a few variants of the step, each as it is, and under each of a ladder of
 * limits on the bytes alive at once. A candidate needs its arena or its limit, whichever is more. So whatever fits one
 * budget fits every larger one, and the least budget is exact. */
#include "nntrainer-c/schedule/fit.h"

#include <math.h>

#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/schedule/cost.h"
#include "nntrainer-c/schedule/micro_batch.h"
#include "nntrainer-c/schedule/rematerialize.h"

enum { FEWEST_FREE_BYTES = 1 << 20, LADDER_WORK = 3000000, MOST_VARIANTS = 64 * 2 * 3 * 2 };
enum { MANY_OPS = 1500, VERY_MANY_OPS = 20000 };
enum { MOST_GRAPH_GROWTH = 320 << 10 }; /* In bytes, from cutting sequences. More would cost more than it saves. */
static const double FREE_SLICING_COST = 0.02; /* Of the step. */
static const double LEAN_COST = 2;            /* Of a step without Winograd's method, against one with it. */

const int64_t nntc_time_chunks[] = {1, 4, 16};

typedef struct {
  nntc_compiler *compiler;
  nntc_fit_request request;
  bool ignores_saved_dtype;
  double plain_cost;
  bool mixes_samples, peaks_in_forward, has_sequences, has_lean_kernels;
} fitter;

typedef struct {
  nntc_variant variant;
  int64_t peak_micro_batches; /* Around the forward pass's peak, for a variant that is not sliced whole. */
  double most_slicing_cost;
} recipe;

/* The next larger number of slices that at least halves their size, or 0. */
static int64_t more_slices(int64_t batch, int64_t micro_batches) {
  const int64_t size = nntc_micro_batch_size(batch, batch / micro_batches / 2);
  return size ? batch / size : 0;
}

static void discard(nntc_program **program) {
  nntc_program_destroy(*program);
  *program = NULL;
}

/* The program is null if the recipe does not apply. A smaller batch may break a layer's rules, which rules it out. */
static nntc_status draft(const fitter *f, const recipe *r, nntc_program **program) {
  const nntc_fit_request *request = &f->request;
  nntc_variant variant = r->variant;
  variant.ignores_saved_dtype = f->ignores_saved_dtype;
  nntc_status status = nntc_program_lower(f->compiler, request->phase, request->sizes, variant, program);
  nntc_program *p = *program;
  bool applies = status == NNTC_OK;
  if (applies && variant.time_chunks > 1) {
    applies = nntc_graph_bytes(&p->graph) <= f->compiler->graph_bytes + MOST_GRAPH_GROWTH;
  }
  if (applies && r->variant.micro_batches > 1) {
    applies = !nntc_mixes_samples(&p->graph);
    if (applies) nntc_micro_batch_step(p);
  } else if (applies && r->peak_micro_batches > 1) {
    const nntc_sizes micro_batch = {request->sizes.batch / r->peak_micro_batches, request->sizes.length};
    status = nntc_program_lower(f->compiler, request->phase, micro_batch, variant, &p->micro_program);
    applies = status == NNTC_OK && nntc_micro_batch_peak(p, r->most_slicing_cost);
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

/* Slices the forward pass's peak as far as that costs next to nothing. */
static nntc_status slice_for_free(const fitter *f, nntc_program **program) {
  size_t best = 0, bytes = 0;
  if (f->peaks_in_forward && !f->request.single_sample_micro_batches) NNTC_TRY(lower_bound_of(*program, &best));
  recipe r = {
      .variant.is_silent = true, .peak_micro_batches = 1, .most_slicing_cost = FREE_SLICING_COST * f->plain_cost};
  const size_t drafts_bytes = 2 * f->compiler->graph_bytes; /* Trying must not take more than it could save. */
  while (best > FEWEST_FREE_BYTES && best > f->request.spare_bytes && best > drafts_bytes &&
         (r.peak_micro_batches = more_slices(f->request.sizes.batch, r.peak_micro_batches))) {
    nntc_program *sliced;
    NNTC_TRY(draft(f, &r, &sliced));
    if (!sliced) break;
    const nntc_status status = lower_bound_of(sliced, &bytes);
    const bool is_better = status == NNTC_OK && bytes + FEWEST_FREE_BYTES <= best;
    nntc_program_destroy(is_better ? *program : sliced);
    if (!is_better) return status;
    *program = sliced;
    best = bytes;
  }
  return NNTC_OK;
}

static bool has_lean_kernels(const nntc_program *plain) {
  nntc_device lean = plain->device;
  lean.winograd = false;
  for (size_t i = 0; i < plain->graph.ops.count; i++) {
    const nntc_op *op = &plain->graph.ops.items[i];
    if (nntc_op_scratch_bytes(&plain->graph, op, &lean) < nntc_op_scratch_bytes(&plain->graph, op, &plain->device))
      return true;
  }
  return false;
}

/* Gives the program that there would be without a budget, as a draft. */
static nntc_status begin(fitter *f, nntc_program **program) {
  const nntc_fit_request *request = &f->request;
  const nntc_variant variant = {.is_silent = request->is_silent, .ignores_saved_dtype = f->ignores_saved_dtype};
  if (!*program) NNTC_TRY(nntc_program_lower(f->compiler, request->phase, request->sizes, variant, program));
  nntc_program *plain = *program;
  f->plain_cost = nntc_graph_cost(&plain->graph, &plain->device);
  f->mixes_samples = nntc_mixes_samples(&plain->graph);
  f->peaks_in_forward = request->sizes.batch > 1 && nntc_peaks_in_forward(plain);
  f->has_sequences = plain->graph.has_long_sequence;
  f->has_lean_kernels = request->max_bytes != SIZE_MAX && has_lean_kernels(plain);
  NNTC_TRY(plain->graph.status);
  return slice_for_free(f, program);
}

static size_t list_recipes(const fitter *f, recipe *recipes) {
  size_t count = 0;
  if (!f->compiler->reuses_memory) return 0;
  for (int lean = 0; lean <= f->has_lean_kernels; lean++) {
    for (size_t t = 0; t < (f->has_sequences ? NNTC_TIME_CHUNK_CHOICES : 1); t++) {
      for (int64_t micro_batches = 1; micro_batches;
           micro_batches = more_slices(f->request.sizes.batch, micro_batches)) {
        if (f->request.single_sample_micro_batches && micro_batches > 1 && micro_batches < f->request.sizes.batch)
          continue;
        nntc_variant variant = {.time_chunks = nntc_time_chunks[t], .avoids_winograd = lean, .is_silent = true};
        if (micro_batches == 1 ? lean || t : f->peaks_in_forward)
          recipes[count++] = (recipe){variant, micro_batches, INFINITY};
        variant.micro_batches = micro_batches;
        if (micro_batches > 1 && !f->mixes_samples) recipes[count++] = (recipe){variant};
      }
    }
  }
  return count;
}

/* Rungs are the numbers with few leading bits: 1 to 2% apart, or for larger graphs 6 to 12% and 12 to 25%. */
static size_t rung_step(const nntc_uses *uses, size_t bytes) {
  const size_t most_steps = uses->ops.count > VERY_MANY_OPS ? 8 : uses->ops.count > MANY_OPS ? 16 : 128;
  size_t step = 1;
  while (bytes / step >= most_steps) step *= 2;
  return step;
}

static size_t rung_at_most(const nntc_uses *uses, size_t bytes) { return bytes - bytes % rung_step(uses, bytes); }

typedef struct {
  size_t limit; /* SIZE_MAX for the variant as it is. */
  size_t bytes; /* SIZE_MAX if it found no schedule, or one that cannot be small enough. */
  double cost;
  nntc_range alike; /* The limits that give the same schedule, and so need not be tried. */
} candidate;

static bool evicts(const fitter *f, const nntc_uses *uses, const candidate *c) {
  return c->limit != SIZE_MAX || f->request.pages_state || (uses->drops_any && f->compiler->reuses_memory);
}

static nntc_remat_options eviction_for(const fitter *f, const candidate *c) {
  return (nntc_remat_options){c->limit, f->request.may_page, f->request.pages_state};
}

/* Schedules and places the graph, which is the program's own or a copy. */
static nntc_status realize(const fitter *f, nntc_program *program, const nntc_uses *uses, nntc_graph *g,
                           size_t enough_bytes, size_t max_bytes, nntc_buffers *buffers, candidate *c) {
  const bool reuse = f->compiler->reuses_memory, is_rung = c->limit != SIZE_MAX;
  size_t lower_bound;
  c->bytes = SIZE_MAX;
  if (evicts(f, uses, c) && !nntc_rematerialize(g, uses, eviction_for(f, c), &c->alike)) return g->status;
  if (g == &program->graph) nntc_program_compact(program); /* That is the last time that the uses are needed. */
  NNTC_TRY(nntc_list_buffers(g, &program->device, reuse, buffers));
  NNTC_TRY(nntc_buffers_lower_bound(g, buffers, &lower_bound));
  if (lower_bound > max_bytes) return NNTC_OK;
  NNTC_TRY(nntc_place_buffers(g, reuse, (nntc_effort){enough_bytes, is_rung ? LADDER_WORK : NNTC_DEFAULT_EFFORT.work},
                              buffers));
  c->bytes = buffers->placement.bytes;
  c->cost = nntc_graph_cost(g, &program->device) * (program->variant.avoids_winograd ? LEAN_COST : 1);
  return NNTC_OK;
}

static nntc_status try_out(const fitter *f, nntc_program *program, const nntc_uses *uses, size_t enough_bytes,
                           size_t max_bytes, candidate *c) {
  nntc_region region = {.context = program->region.context};
  nntc_graph copy;
  nntc_buffers buffers;
  nntc_status status = nntc_graph_copy(&copy, &program->graph, &region);
  if (status == NNTC_OK) status = realize(f, program, uses, &copy, enough_bytes, max_bytes, &buffers, c);
  nntc_region_release(&region);
  return status;
}

/* A draft, and the best way found so far to schedule it. */
typedef struct {
  nntc_program *program;
  nntc_uses uses;
  candidate way;
} choice;

static nntc_status climb_down(const fitter *f, choice *c) {
  const size_t most = f->request.max_bytes;
  nntc_program_compact(c->program);
  NNTC_TRY(nntc_find_uses(&c->program->graph, &c->program->device, &c->uses));
  c->way = (candidate){SIZE_MAX};
  if (most == SIZE_MAX) return NNTC_OK;
  NNTC_TRY(try_out(f, c->program, &c->uses, most, most, &c->way));
  if (!f->compiler->reuses_memory) return NNTC_OK;
  const size_t floor = nntc_largest_op_bytes(&c->uses, f->request.pages_state);
  for (size_t rung = rung_at_most(&c->uses, most); c->way.bytes > most && rung >= floor;) {
    c->way.limit = rung;
    NNTC_TRY(try_out(f, c->program, &c->uses, most, most, &c->way));
    rung = rung_at_most(&c->uses, (size_t)nntc_max(c->way.alike.begin - 1, 0));
  }
  return NNTC_OK;
}

static nntc_status consider(const fitter *f, const recipe *r, choice *best) {
  const bool has_best = best->way.bytes <= f->request.max_bytes;
  const double factor = r->variant.avoids_winograd ? LEAN_COST : 1;
  if (has_best && best->way.cost <= f->plain_cost * factor) return NNTC_OK;
  choice next = {.way.bytes = SIZE_MAX};
  NNTC_TRY(draft(f, r, &next.program));
  nntc_status status = NNTC_OK;
  if (next.program &&
      (!has_best || nntc_graph_cost(&next.program->graph, &next.program->device) * factor < best->way.cost)) {
    status = climb_down(f, &next);
  }
  const bool is_better =
      status == NNTC_OK && next.way.bytes <= f->request.max_bytes && (!has_best || next.way.cost < best->way.cost);
  nntc_program_destroy(is_better ? best->program : next.program);
  if (is_better) *best = next;
  return status;
}

static nntc_status fit(fitter *f, choice *best) {
  const size_t most = f->request.max_bytes;
  NNTC_TRY(begin(f, &best->program));
  NNTC_TRY(climb_down(f, best));
  const bool is_under_pressure = best->way.bytes > most || best->way.limit != SIZE_MAX;
  if (is_under_pressure) {
    recipe recipes[MOST_VARIANTS];
    for (size_t i = 0, count = list_recipes(f, recipes); i < count; i++) NNTC_TRY(consider(f, &recipes[i], best));
  }
  if (best->way.bytes > most) return NNTC_OK;

  nntc_program *p = best->program;
  const nntc_status status =
      realize(f, p, &best->uses, &p->graph, f->request.spare_bytes, most, &p->buffers, &best->way);
  NNTC_TRY(nntc_module_locate(&f->compiler->module, status, NULL, NULL));
  p->extra_work = f->plain_cost > 0 ? best->way.cost / f->plain_cost - 1 : 0;
  p->is_under_pressure = is_under_pressure;
  if (evicts(f, &best->uses, &best->way)) p->eviction = eviction_for(f, &best->way);
  return nntc_program_finish(p, f->compiler);
}

static nntc_status fit_or_discard(fitter f, nntc_program *plain, nntc_program **program) {
  choice best = {plain};
  if (f.request.spare_bytes > f.request.max_bytes) f.request.spare_bytes = f.request.max_bytes;
  const nntc_status status = fit(&f, &best);
  if (status != NNTC_OK || best.way.bytes > f.request.max_bytes) discard(&best.program);
  *program = best.program;
  return status;
}

/* Converting to and from saved_dtype takes room too, so the tightest budgets may be met only without it. */
static bool may_ignore_saved_dtype(const nntc_compiler *compiler, const nntc_fit_request *request) {
  return request->phase == NNTC_PHASE_TRAIN && compiler->saved_dtype;
}

static fitter without_saved_dtype(nntc_compiler *compiler, nntc_fit_request request) {
  request.is_silent = true;
  return (fitter){compiler, request, .ignores_saved_dtype = true};
}

nntc_status nntc_fit_program(nntc_compiler *compiler, const nntc_fit_request *request, nntc_program *plain,
                             nntc_program **program) {
  NNTC_TRY(fit_or_discard((fitter){compiler, *request}, plain, program));
  if (*program || !may_ignore_saved_dtype(compiler, request)) return NNTC_OK;
  return fit_or_discard(without_saved_dtype(compiler, *request), NULL, program);
}

static nntc_status climb_up(const fitter *f, nntc_program *program, size_t enough, size_t *least) {
  if (*least <= enough) return NNTC_OK;
  nntc_uses uses;
  candidate c = {SIZE_MAX};
  nntc_program_compact(program);
  NNTC_TRY(nntc_find_uses(&program->graph, &program->device, &uses));
  const size_t floor = nntc_largest_op_bytes(&uses, f->request.pages_state);
  const bool has_ladder = f->compiler->reuses_memory;
  for (c.limit = rung_at_most(&uses, floor); has_ladder && enough < *least && c.limit < *least;
       c.limit += rung_step(&uses, c.limit)) {
    if (c.limit < floor || (int64_t)c.limit < c.alike.end) continue;
    NNTC_TRY(try_out(f, program, &uses, c.limit, *least, &c));
    if (c.bytes < *least) *least = nntc_max_bytes(c.bytes, c.limit);
  }
  c.limit = SIZE_MAX;
  NNTC_TRY(try_out(f, program, &uses, 0, *least, &c));
  if (c.bytes < *least) *least = c.bytes;
  return NNTC_OK;
}

/* Lowers `bytes` as far as it can. */
static nntc_status find_least(fitter f, size_t enough, size_t *bytes) {
  nntc_program *program = NULL;
  recipe recipes[MOST_VARIANTS];
  f.request.max_bytes = NNTC_MAX_BYTES;
  f.request.is_silent = true;
  nntc_status status = begin(&f, &program);
  /* The last are likely the smallest, which shortens the ladders of the others. */
  for (size_t i = list_recipes(&f, recipes); status == NNTC_OK && *bytes > enough && i--;) {
    nntc_program *variant;
    status = draft(&f, &recipes[i], &variant);
    if (variant) status = climb_up(&f, variant, enough, bytes);
    nntc_program_destroy(variant);
  }
  if (status == NNTC_OK) status = climb_up(&f, program, enough, bytes);
  nntc_program_destroy(program);
  return status;
}

nntc_status nntc_min_arena(nntc_compiler *compiler, const nntc_fit_request *request, size_t enough, size_t *bytes) {
  *bytes = NNTC_MAX_BYTES;
  NNTC_TRY(find_least((fitter){compiler, *request}, enough, bytes));
  if (*bytes <= enough || !may_ignore_saved_dtype(compiler, request)) return NNTC_OK;
  return find_least(without_saved_dtype(compiler, *request), enough, bytes);
}

#include "nntrainer-c/runtime/budget.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "nntrainer-c/runtime/report.h"
#include "nntrainer-c/schedule/smaller_sizes.h"
#include "tensor/quant/stream.h"

/* Either all that the model offers are there, or none. */
typedef struct {
  nntc_program *by_phase[NNTC_MAX_SIZE_PROGRAMS];
  bool pages_parameters;
} program_set;

static bool offers(const nntc_session *session, nntc_phase phase) {
  if (phase == NNTC_PHASE_TRAIN) return nntc_session_trains(session);
  if (phase == NNTC_PHASE_STATISTICS) return nntc_session_trains(session) && session->has_batch_norm;
  if (nntc_session_fits_on_demand(session, phase)) return false;
  return phase == NNTC_PHASE_PREDICT || session->compiler.module.ports[NNTC_PORT_LABEL].count;
}

static size_t state_bytes(const nntc_session *session) { return nntc_session_store(session)->state.bytes; }

static void discard(program_set *set) {
  for (int i = 0; i < NNTC_MAX_SIZE_PROGRAMS; i++) nntc_program_destroy(set->by_phase[i]);
  *set = (program_set){0};
}

/* An upper estimate of what compiling and the programs take, by measurement: several drafts are alive at once, and
 * a tight schedule repeats ops. It must not depend on the budget, or a larger one could fail. */
static size_t compiling_bytes(const nntc_session *session) {
  enum { GRAPH_COPIES = 12, GRAPH_COPIES_WITH_PAGING = 16 };
  return session->compiler.graph_bytes * (session->memory.swap_dir ? GRAPH_COPIES_WITH_PAGING : GRAPH_COPIES);
}

/* What compiling and loading take beyond the few MiB that any model may. */
static size_t overhead_bytes(const nntc_session *session) {
  enum { UNCOUNTED_BYTES = 4608 << 10 };
  const nntc_parameters *parameters = &nntc_session_store(session)->state.parameters;
  size_t encoding = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE) continue;
    encoding = nntc_max_bytes(encoding, nntc_encoding_bytes(&parameter->tensor));
  }
  const size_t bytes = compiling_bytes(session) + encoding;
  return bytes > UNCOUNTED_BYTES ? bytes - UNCOUNTED_BYTES : 0;
}

/* What counts against the budget besides the arena. */
static size_t fixed_bytes(const nntc_session *session, bool pages_parameters) {
  return overhead_bytes(session) + (pages_parameters ? 0 : state_bytes(session));
}

static nntc_fit_request request_for(const nntc_session *session, nntc_phase phase, int64_t budget,
                                    bool pages_parameters) {
  const size_t fixed = fixed_bytes(session, pages_parameters), all = (size_t)nntc_min(budget, (int64_t)NNTC_MAX_BYTES);
  return (nntc_fit_request){.phase = phase,
                            .sizes = session->compiler.module.max_sizes,
                            .max_bytes = budget ? (all > fixed ? all - fixed : 0) : SIZE_MAX,
                            .may_page = session->memory.swap_dir != NULL,
                            .pages_parameters = pages_parameters};
}

/* A large graph's programs take megabytes, so only the main one is kept before its first use. Under a budget all are
 * kept, since they are counted anyway, and searching for them is slow. */
static bool is_deferred(const nntc_session *session, nntc_phase phase) {
  enum { LARGE_GRAPH_BYTES = 1 << 20 };
  return phase != nntc_session_main_phase(session) && !session->memory.budget &&
         session->compiler.graph_bytes > LARGE_GRAPH_BYTES;
}

static nntc_status fit_set(nntc_session *session, nntc_program *plain, program_set *set) {
  const int64_t budget = session->memory.budget;
  const nntc_phase main = nntc_session_main_phase(session),
                   order[] = {main, NNTC_PHASE_STATISTICS, NNTC_PHASE_EVALUATE, NNTC_PHASE_PREDICT};
  for (size_t i = 0; i < NNTC_COUNT(order); i++) {
    nntc_program **program = &set->by_phase[order[i]];
    if (*program || !offers(session, order[i]) || is_deferred(session, order[i])) continue;
    nntc_fit_request request = request_for(session, order[i], budget, set->pages_parameters);
    if (set->by_phase[main] && !budget) request.spare_bytes = set->by_phase[main]->buffers.placement.bytes;
    nntc_status status = nntc_fit_program(&session->compiler, &request, i ? NULL : plain, program);
    bool fits = *program != NULL;
    if (fits && budget) status = nntc_smaller_sizes_fit(&session->compiler, &request, &fits);
    if (fits && status == NNTC_OK) continue;
    discard(set);
    return status;
  }
  return NNTC_OK;
}

/* Paging the state costs a pass over it in every step, which may be cheaper than all that it spares. */
static nntc_status choose_set(nntc_session *session, nntc_program *plain, program_set *set) {
  const nntc_phase main = nntc_session_main_phase(session);
  NNTC_TRY(fit_set(session, plain, set));
  const nntc_program *in_memory = set->by_phase[main];
  if (!session->memory.budget || !session->memory.swap_dir || (in_memory && !in_memory->is_under_pressure)) {
    return NNTC_OK;
  }
  program_set paged = {.pages_parameters = true};
  const nntc_status status = fit_set(session, NULL, &paged);
  if (paged.by_phase[main] && (!in_memory || paged.by_phase[main]->extra_work < in_memory->extra_work)) {
    discard(set);
    *set = paged;
  } else {
    discard(&paged);
  }
  return status;
}

nntc_status nntc_session_least_budget(nntc_session *session, size_t *bytes) {
  *bytes = SIZE_MAX;
  for (int pages_parameters = session->memory.swap_dir != NULL; pages_parameters >= 0; pages_parameters--) {
    const size_t fixed = fixed_bytes(session, pages_parameters);
    size_t arena = 0;
    for (nntc_phase phase = NNTC_PHASE_TRAIN; phase <= NNTC_PHASE_PREDICT && fixed + arena < *bytes; phase++) {
      const nntc_fit_request request = request_for(session, phase, 0, pages_parameters);
      size_t least;
      if (!offers(session, phase)) continue;
      NNTC_TRY(nntc_min_arena(&session->compiler, &request, arena, &least));
      arena = nntc_max_bytes(arena, least);
      NNTC_TRY(nntc_smaller_sizes_least_arena(&session->compiler, &request, &arena));
    }
    if (fixed + arena < *bytes) *bytes = fixed + arena;
  }
  return NNTC_OK;
}

/* To four digits, and upward, so that it can be given as the budget. */
static double enough_mebibytes(size_t bytes) {
  const double exact = (double)bytes / 0x1p20, scale = pow(10, 3 - floor(log10(exact)));
  return ceil(exact * scale) / scale;
}

static nntc_status refuse(nntc_session *session) {
  const int64_t budget = session->memory.budget;
  const nntc_module *module = &session->compiler.module;
  size_t least;
  NNTC_TRY(nntc_module_locate(module, nntc_session_least_budget(session, &least), NULL, NULL));
  char share[80] = "";
  const size_t overhead = overhead_bytes(session);
  const char *hint = session->memory.swap_dir || state_bytes(session) <= overhead / 2 ? "" : ", or less with swap_dir";
  if (overhead) (void)snprintf(share, sizeof share, ", of which %zu are for compiling and loading it", overhead);
  return nntc_module_locate(
      module,
      NNTC_FAIL(NNTC_NO_MEMORY, "%" PRId64 " bytes are too few: the model needs %zu (%.7g MiB)%s%s", budget, least,
                enough_mebibytes(least), share,
                session->compiler.reuses_memory ? hint : " with memory_optimization = false"),
      NULL, "memory_budget");
}

static size_t limit_to_block(const nntc_session *session, size_t arena_bytes) {
  const nntc_span block = nntc_session_store(session)->external;
  const size_t room = block.bytes > session->plan.state_bytes ? block.bytes - session->plan.state_bytes : 0;
  return block.start && room < arena_bytes ? room : arena_bytes;
}

/* Packing speeds up a large model the least, so its memory has a limit even without a budget. */
void nntc_session_place_packed_weights(nntc_session *session) {
  enum { MAX_PACKED_BYTES = 256 << 20 };
  nntc_plan_info *plan = &session->plan;
  const nntc_fit_request request =
      request_for(session, NNTC_PHASE_PREDICT, session->memory.budget, session->pages_parameters);
  const size_t limit = nntc_session_store(session)->shares_weights ? 0 : limit_to_block(session, request.max_bytes),
               spare = limit > plan->arena_bytes ? limit - plan->arena_bytes : 0;
  const size_t old_bytes = plan->packed_bytes;
  plan->packed_bytes = nntc_place_packed_weights(&session->packed_weights, plan->arena_bytes,
                                                 spare < MAX_PACKED_BYTES ? spare : MAX_PACKED_BYTES);
  plan->pool_bytes = plan->state_bytes + plan->arena_bytes + plan->packed_bytes;
  plan->lower_bound_bytes += plan->packed_bytes - old_bytes;
  plan->no_reuse_bytes += plan->packed_bytes - old_bytes;
}

void nntc_session_include_in_plan(nntc_session *session, const nntc_program *program, size_t cache_offset,
                                  size_t cache_bytes) {
  nntc_plan_info *plan = &session->plan;
  const nntc_placement *arena = &program->buffers.placement;
  const size_t arena_bytes = nntc_max_bytes(arena->bytes, cache_offset + cache_bytes);
  plan->cache_bytes = nntc_max_bytes(plan->cache_bytes, cache_bytes);
  if (arena_bytes > plan->arena_bytes || !plan->pool_bytes) {
    plan->arena_bytes = arena_bytes;
    nntc_session_place_packed_weights(session);
  }
  const size_t kept_bytes = plan->state_bytes + plan->packed_bytes + cache_bytes;
  plan->lower_bound_bytes = nntc_max_bytes(plan->lower_bound_bytes, kept_bytes + arena->lower_bound_bytes);
  plan->no_reuse_bytes = nntc_max_bytes(plan->no_reuse_bytes, kept_bytes + arena->no_reuse_bytes);
  if (program->buffers.file_bytes <= session->arena_file_bytes) return;
  plan->swap_bytes += program->buffers.file_bytes - session->arena_file_bytes;
  session->arena_file_bytes = program->buffers.file_bytes;
}

static void include_in_plan(nntc_session *session, const nntc_program *program) {
  nntc_session_include_in_plan(session, program, 0, 0);
}

nntc_status nntc_session_fit_deferred(nntc_session *session, nntc_phase phase) {
  assert(offers(session, phase) && is_deferred(session, phase));
  nntc_fit_request request = request_for(session, phase, 0, false);
  request.spare_bytes = session->programs[nntc_session_main_phase(session)]->buffers.placement.bytes;
  NNTC_TRY(nntc_fit_program(&session->compiler, &request, NULL, &session->programs[phase]));
  include_in_plan(session, session->programs[phase]);
  return NNTC_OK;
}

/* The plan covers the deferred programs too, so each is compiled once now. */
static nntc_status plan_deferred(nntc_session *session) {
  for (nntc_phase phase = NNTC_PHASE_TRAIN; phase <= NNTC_PHASE_PREDICT; phase++) {
    if (!offers(session, phase) || !is_deferred(session, phase)) continue;
    NNTC_TRY(nntc_session_fit_deferred(session, phase));
    nntc_program_destroy(session->programs[phase]);
    session->programs[phase] = NULL;
  }
  return NNTC_OK;
}

static nntc_status adopt(nntc_session *session, program_set *set) {
  session->pages_parameters = set->pages_parameters;
  session->plan = (nntc_plan_info){.state_bytes = set->pages_parameters ? 0 : state_bytes(session),
                                   .swap_bytes = set->pages_parameters ? state_bytes(session) : 0,
                                   .overhead_bytes = overhead_bytes(session)};
  for (int i = 0; i < NNTC_MAX_SIZE_PROGRAMS; i++) {
    session->programs[i] = set->by_phase[i];
    if (set->by_phase[i]) include_in_plan(session, set->by_phase[i]);
  }
  *set = (program_set){0};
  NNTC_TRY(plan_deferred(session));
  const nntc_program *main = session->programs[nntc_session_main_phase(session)];
  if (main->packing) {
    NNTC_TRY(nntc_add_packed_weights(&session->packed_weights, &session->region, main->packing, main->graph.ops.count));
    nntc_session_place_packed_weights(session);
  }

  const nntc_span block = nntc_session_store(session)->external;
  if (block.start && session->plan.pool_bytes > block.bytes) {
    return NNTC_FAIL(NNTC_NO_MEMORY, "the pool would outgrow the application's block of %zu bytes", block.bytes);
  }
  return nntc_describe_plan(session);
}

nntc_status nntc_session_fit(nntc_session *session, nntc_program *plain) {
  program_set set = {0};
  nntc_status status = choose_set(session, plain, &set);
  const bool fits = set.by_phase[nntc_session_main_phase(session)] != NULL;
  if (status == NNTC_OK) status = fits ? adopt(session, &set) : refuse(session);
  discard(&set);
  return status;
}

/* The overhead allows for one smaller program of each phase; further ones stay only if they are tiny. */
static void drop_smaller_programs(nntc_session *session, nntc_phase phase) {
  enum { TINY_GRAPH_BYTES = 128 << 10 };
  if (session->compiler.graph_bytes <= TINY_GRAPH_BYTES) return;
  for (int slot = NNTC_MAX_SIZE_PROGRAMS; slot < NNTC_PROGRAM_SLOTS; slot++) {
    if (!session->programs[slot] || session->programs[slot]->phase != phase) continue;
    nntc_program_destroy(session->programs[slot]);
    session->programs[slot] = NULL;
  }
}

static nntc_status fit_on_demand(nntc_session *session, nntc_fit_request request, nntc_program **program) {
  request.is_silent = true;
  NNTC_TRY(nntc_fit_program(&session->compiler, &request, NULL, program));
  if (!*program) {
    return NNTC_FAIL(NNTC_NO_MEMORY,
                     "the budget or block has no room for the logits of %" PRId64
                     " samples; predict fewer or shorter ones at a time",
                     request.sizes.batch);
  }
  include_in_plan(session, *program);
  return NNTC_OK;
}

/* The arena may have grown since, but a program must not depend on which others ran before it. */
static size_t planned_arena_bytes(const nntc_session *session, nntc_phase phase) {
  size_t bytes = 0;
  for (nntc_phase other = NNTC_PHASE_TRAIN; other <= NNTC_PHASE_PREDICT; other++) {
    const nntc_program *full = session->programs[other];
    if (!full || (other != phase && is_deferred(session, other))) continue;
    bytes = nntc_max_bytes(bytes, full->buffers.placement.bytes);
  }
  return bytes;
}

nntc_status nntc_session_fit_smaller(nntc_session *session, nntc_phase phase, nntc_sizes sizes,
                                     nntc_program **program) {
  const int64_t budget = session->memory.budget;
  if (budget) drop_smaller_programs(session, phase);
  nntc_fit_request request = request_for(session, phase, budget, session->pages_parameters);
  request.sizes = sizes;
  request.may_page &= budget > 0;
  request.max_bytes = limit_to_block(session, request.max_bytes);
  request.spare_bytes = planned_arena_bytes(session, phase);
  if (nntc_session_fits_on_demand(session, phase)) return fit_on_demand(session, request, program);
  NNTC_TRY(nntc_fit_smaller_sizes(&session->compiler, &request, session->programs[phase], program));
  if (!*program) {
    return NNTC_FAIL(NNTC_NO_MEMORY, "the budget or block holds a full batch, but not one of %" PRId64, sizes.batch);
  }
  include_in_plan(session, *program);
  return NNTC_OK;
}

nntc_status nntc_session_fit_whole(nntc_session *session, const nntc_module *module, nntc_program **program) {
  const int64_t budget = session->memory.budget;
  nntc_compiler whole = session->compiler;
  whole.module = *module;
  nntc_fit_request request = request_for(session, NNTC_PHASE_PREDICT, budget, session->pages_parameters);
  request.sizes = module->max_sizes;
  request.may_page &= budget > 0;
  request.max_bytes = limit_to_block(session, request.max_bytes);
  request.spare_bytes = session->plan.arena_bytes;
  request.is_silent = true;
  NNTC_TRY(nntc_fit_program(&whole, &request, NULL, program));
  if (!*program) return NNTC_FAIL(NNTC_NO_MEMORY, "the budget or block has no room to run on these tensors at once");
  include_in_plan(session, *program);
  return NNTC_OK;
}

size_t nntc_session_max_arena(const nntc_session *session) {
  const nntc_fit_request request =
      request_for(session, NNTC_PHASE_PREDICT, session->memory.budget, session->pages_parameters);
  return limit_to_block(session, request.max_bytes);
}

nntc_status nntc_session_fit_generation(nntc_session *session, nntc_generation_stage stage, int64_t length,
                                        size_t max_bytes, nntc_program **program) {
  if (session->memory.budget) drop_smaller_programs(session, NNTC_PHASE_PREDICT);
  nntc_compiler compiler = session->compiler;
  compiler.generation = stage;
  const nntc_fit_request request = {.phase = NNTC_PHASE_PREDICT,
                                    .sizes = {1, length},
                                    .max_bytes = max_bytes,
                                    .may_page = session->pages_parameters,
                                    .pages_parameters = session->pages_parameters,
                                    .is_silent = true};
  return nntc_fit_program(&compiler, &request, NULL, program);
}

/* Part of a module needs no more than the whole, but may be placed a little worse. */
nntc_status nntc_session_fit_part(nntc_session *session, nntc_compiler *part, nntc_phase phase, int64_t batch,
                                  size_t max_bytes, nntc_program **program) {
  nntc_plan_info *plan = &session->plan;
  const nntc_sizes sizes = {batch, part->module.max_sizes.length};
  nntc_fit_request request = {
      phase, sizes, plan->arena_bytes, plan->arena_bytes, plan->swap_bytes > 0, session->pages_parameters};
  NNTC_TRY(nntc_fit_program(part, &request, NULL, program));
  request.max_bytes = limit_to_block(session, max_bytes);
  if (!*program && request.max_bytes > plan->arena_bytes) NNTC_TRY(nntc_fit_program(part, &request, NULL, program));
  if (!*program) return NNTC_OK;

  if ((*program)->buffers.file_bytes > session->arena_file_bytes) {
    nntc_program_destroy(*program);
    *program = NULL;
    return NNTC_OK;
  }
  plan->arena_bytes = nntc_max_bytes(plan->arena_bytes, (*program)->buffers.placement.bytes);
  nntc_session_place_packed_weights(session);
  return NNTC_OK;
}

#include "nntrainer-c/runtime/budget.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "nntrainer-c/schedule/smaller_batch.h"
#include "tensor/quant/stream.h"

/* Either all that the model offers are there, or none. */
typedef struct {
  nntc_program *by_phase[NNTC_FULL_BATCH_PROGRAMS];
  bool pages_state;
} program_set;

static bool offers(const nntc_engine *engine, nntc_phase phase) {
  if (phase == NNTC_PHASE_TRAIN) return engine->mode == NNTC_TRAINING;
  if (phase == NNTC_PHASE_STATISTICS) return engine->mode == NNTC_TRAINING && engine->has_batch_norm;
  return phase == NNTC_PHASE_PREDICT || engine->blueprint.network.label_count;
}

static void discard(program_set *set) {
  for (int i = 0; i < NNTC_FULL_BATCH_PROGRAMS; i++) nntc_program_destroy(set->by_phase[i]);
  *set = (program_set){0};
}

/* An upper estimate of what compiling and the programs take, by measurement: several drafts are alive at once, and
 * a tight schedule repeats ops. It must not depend on the budget, or a larger one could fail. */
static size_t compiling_bytes(const nntc_blueprint *blueprint) {
  enum { GRAPH_COPIES = 16, GRAPH_COPIES_WITH_PAGING = 22 };
  return blueprint->graph_bytes * (blueprint->settings.model.swap_dir ? GRAPH_COPIES_WITH_PAGING : GRAPH_COPIES);
}

/* What compiling and loading take beyond the few MiB that any model may. */
static size_t overhead_bytes(const nntc_engine *engine) {
  enum { UNCOUNTED_BYTES = 4608 << 10 };
  const nntc_parameters *parameters = &engine->blueprint.parameters;
  size_t encoding = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->spec.role == NNTC_ROLE_OPTIMIZER_STATE) continue;
    encoding = nntc_max_bytes(encoding, nntc_encoding_bytes(&parameter->tensor));
  }
  const size_t bytes = compiling_bytes(&engine->blueprint) + encoding;
  return bytes > UNCOUNTED_BYTES ? bytes - UNCOUNTED_BYTES : 0;
}

/* What counts against the budget besides the arena. */
static size_t fixed_bytes(const nntc_engine *engine, bool pages_state) {
  return overhead_bytes(engine) + (pages_state ? 0 : engine->state_bytes);
}

static nntc_fit_request request_for(const nntc_engine *engine, nntc_phase phase, int64_t budget, bool pages_state) {
  const nntc_model_config *model = &engine->blueprint.settings.model;
  const size_t fixed = fixed_bytes(engine, pages_state), all = (size_t)nntc_min(budget, (int64_t)NNTC_MAX_BYTES);
  return (nntc_fit_request){.phase = phase,
                            .batch = model->batch_size,
                            .max_bytes = budget ? (all > fixed ? all - fixed : 0) : SIZE_MAX,
                            .may_page = model->swap_dir != NULL,
                            .pages_state = pages_state};
}

static nntc_status fit_set(nntc_engine *engine, int64_t budget, nntc_program *plain, program_set *set) {
  const nntc_phase main = nntc_engine_main_phase(engine),
                   order[] = {main, NNTC_PHASE_STATISTICS, NNTC_PHASE_EVALUATE, NNTC_PHASE_PREDICT};
  for (size_t i = 0; i < NNTC_COUNT(order); i++) {
    nntc_program **program = &set->by_phase[order[i]];
    if (*program || !offers(engine, order[i])) continue;
    nntc_fit_request request = request_for(engine, order[i], budget, set->pages_state);
    if (set->by_phase[main] && !budget) request.spare_bytes = set->by_phase[main]->buffers.placement.bytes;
    nntc_status status = nntc_fit_program(&engine->blueprint, &request, i ? NULL : plain, program);
    bool fits = *program != NULL;
    if (fits && budget) status = nntc_smaller_batches_fit(&engine->blueprint, &request, &fits);
    if (fits && status == NNTC_OK) continue;
    discard(set);
    return status;
  }
  return NNTC_OK;
}

/* Paging the state costs a pass over it in every step, which may be cheaper than all that it spares. */
static nntc_status choose_set(nntc_engine *engine, int64_t budget, nntc_program *plain, program_set *set) {
  const nntc_phase main = nntc_engine_main_phase(engine);
  NNTC_TRY(fit_set(engine, budget, plain, set));
  const nntc_program *in_memory = set->by_phase[main];
  if (!budget || !engine->blueprint.settings.model.swap_dir || (in_memory && !in_memory->is_under_pressure)) {
    return NNTC_OK;
  }
  program_set paged = {.pages_state = true};
  const nntc_status status = fit_set(engine, budget, NULL, &paged);
  if (paged.by_phase[main] && (!in_memory || paged.by_phase[main]->extra_work < in_memory->extra_work)) {
    discard(set);
    *set = paged;
  } else {
    discard(&paged);
  }
  return status;
}

nntc_status nntc_engine_least_budget(nntc_engine *engine, size_t *bytes) {
  *bytes = SIZE_MAX;
  for (int pages_state = engine->blueprint.settings.model.swap_dir != NULL; pages_state >= 0; pages_state--) {
    const size_t fixed = fixed_bytes(engine, pages_state);
    size_t arena = 0;
    for (nntc_phase phase = NNTC_PHASE_TRAIN; phase <= NNTC_PHASE_PREDICT && fixed + arena < *bytes; phase++) {
      const nntc_fit_request request = request_for(engine, phase, 0, pages_state);
      size_t least;
      if (!offers(engine, phase)) continue;
      NNTC_TRY(nntc_least_arena(&engine->blueprint, &request, arena, &least));
      arena = nntc_max_bytes(arena, least);
      NNTC_TRY(nntc_smaller_batches_least_arena(&engine->blueprint, &request, &arena));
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

static nntc_status refuse(nntc_engine *engine, int64_t budget) {
  const nntc_settings *settings = &engine->blueprint.settings;
  size_t least;
  NNTC_TRY(nntc_locate_error_in_file(nntc_engine_least_budget(engine, &least), settings->document));
  char share[80] = "";
  const size_t overhead = overhead_bytes(engine);
  const char *hint = settings->model.swap_dir || engine->state_bytes <= overhead / 2 ? "" : ", or less with swap_dir";
  if (overhead) (void)snprintf(share, sizeof share, ", of which %zu are for compiling and loading it", overhead);
  return nntc_locate_error(
      NNTC_FAIL(NNTC_NO_MEMORY, "%" PRId64 " bytes are too few: the model needs %zu (%.7g MiB)%s%s", budget, least,
                enough_mebibytes(least), share,
                settings->model.memory_optimization ? hint : " with memory_optimization = false"),
      settings->model_section, "memory_budget");
}

static void include_in_plan(nntc_plan_info *plan, size_t *arena_file_bytes, const nntc_program *program) {
  const nntc_placement *arena = &program->buffers.placement;
  plan->arena_bytes = nntc_max_bytes(plan->arena_bytes, arena->bytes);
  plan->pool_bytes = plan->state_bytes + plan->arena_bytes;
  plan->lower_bound_bytes = nntc_max_bytes(plan->lower_bound_bytes, plan->state_bytes + arena->lower_bound_bytes);
  plan->no_reuse_bytes = nntc_max_bytes(plan->no_reuse_bytes, plan->state_bytes + arena->no_reuse_bytes);
  if (program->buffers.file_bytes <= *arena_file_bytes) return;
  plan->swap_bytes += program->buffers.file_bytes - *arena_file_bytes;
  *arena_file_bytes = program->buffers.file_bytes;
}

/* Disk space is taken before anything is given up. */
static nntc_status move_memory(nntc_engine *engine, bool pages_state, size_t arena_file_bytes) {
  const char *folder = engine->blueprint.settings.model.swap_dir;
  nntc_swap arena_file;
  if (!engine->pool.state) return NNTC_OK;
  NNTC_TRY(nntc_swap_open(&arena_file, engine->pool.context, folder, arena_file_bytes));
  const nntc_status status = nntc_pool_place_state(&engine->pool, engine->state_bytes, pages_state ? folder : NULL);
  if (status != NNTC_OK) {
    nntc_swap_close(&arena_file);
    return status;
  }
  nntc_pool_release_arena(&engine->pool);
  engine->pool.arena_file = arena_file;
  nntc_engine_bind_parameters(engine);
  return NNTC_OK;
}

nntc_status nntc_check_fits_block(const nntc_engine *engine, const nntc_plan_info *plan) {
  if (!engine->pool.lent || plan->pool_bytes <= engine->pool.lent_bytes) return NNTC_OK;
  return NNTC_FAIL(NNTC_NO_MEMORY, "the pool would outgrow the application's block of %zu bytes",
                   engine->pool.lent_bytes);
}

size_t nntc_limit_to_block(const nntc_engine *engine, size_t arena_bytes) {
  const size_t room = engine->pool.lent_bytes - engine->report.plan.state_bytes;
  return engine->pool.lent && room < arena_bytes ? room : arena_bytes;
}

static nntc_status adopt(nntc_engine *engine, program_set *set) {
  nntc_program *main = set->by_phase[nntc_engine_main_phase(engine)];
  nntc_report report = engine->report;
  size_t arena_file_bytes = 0;
  report.plan = (nntc_plan_info){.state_bytes = set->pages_state ? 0 : engine->state_bytes,
                                 .swap_bytes = set->pages_state ? engine->state_bytes : 0,
                                 .overhead_bytes = overhead_bytes(engine)};
  for (int i = 0; i < NNTC_FULL_BATCH_PROGRAMS; i++) {
    if (set->by_phase[i]) include_in_plan(&report.plan, &arena_file_bytes, set->by_phase[i]);
  }
  NNTC_TRY(nntc_check_fits_block(engine, &report.plan));
  NNTC_TRY(nntc_report_program(&report, &engine->blueprint, main, set->pages_state ? NULL : engine->state_offsets));
  NNTC_TRY(move_memory(engine, set->pages_state, arena_file_bytes));

  for (int slot = 0; slot < NNTC_PROGRAM_SLOTS; slot++) {
    nntc_program_destroy(engine->programs[slot]);
    engine->programs[slot] = slot < NNTC_FULL_BATCH_PROGRAMS ? set->by_phase[slot] : NULL;
  }
  engine->report = report;
  engine->pages_state = set->pages_state;
  engine->arena_file_bytes = arena_file_bytes;
  *set = (program_set){0};
  return NNTC_OK;
}

nntc_status nntc_engine_fit(nntc_engine *engine, int64_t budget, nntc_program *plain) {
  program_set set = {0};
  nntc_status status = choose_set(engine, budget, plain, &set);
  if (status == NNTC_OK) status = set.by_phase[NNTC_PHASE_PREDICT] ? adopt(engine, &set) : refuse(engine, budget);
  if (status == NNTC_OK) engine->blueprint.settings.model.memory_budget = budget;
  discard(&set);
  return status;
}

/* The overhead allows for one smaller program of each phase; further ones stay only if they are tiny. */
static void drop_smaller_programs(nntc_engine *engine, nntc_phase phase) {
  enum { TINY_GRAPH_BYTES = 128 << 10 };
  if (engine->blueprint.graph_bytes <= TINY_GRAPH_BYTES) return;
  for (int slot = NNTC_FULL_BATCH_PROGRAMS; slot < NNTC_PROGRAM_SLOTS; slot++) {
    if (!engine->programs[slot] || engine->programs[slot]->phase != phase) continue;
    nntc_program_destroy(engine->programs[slot]);
    engine->programs[slot] = NULL;
  }
}

nntc_status nntc_engine_fit_smaller(nntc_engine *engine, nntc_phase phase, int64_t batch, nntc_program **program) {
  const int64_t budget = engine->blueprint.settings.model.memory_budget;
  if (budget) drop_smaller_programs(engine, phase);
  nntc_fit_request request = request_for(engine, phase, budget, engine->pages_state);
  request.batch = batch;
  request.may_page &= budget > 0;
  request.max_bytes = nntc_limit_to_block(engine, request.max_bytes);
  request.spare_bytes = engine->report.plan.arena_bytes;
  NNTC_TRY(nntc_fit_smaller_batch(&engine->blueprint, &request, engine->programs[phase], program));
  if (!*program) {
    return NNTC_FAIL(NNTC_NO_MEMORY, "the budget or block holds a full batch, but not one of %" PRId64, batch);
  }
  include_in_plan(&engine->report.plan, &engine->arena_file_bytes, *program);
  return NNTC_OK;
}

#include "nntrainer-c/runtime/session.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/machine.h"
#include "nntrainer-c/runtime/budget.h"
#include "nntrainer-c/runtime/statistics.h"

static nntc_status allocate_arrays(nntc_session *session, const nntc_program *lowered) {
  const nntc_module *module = &session->compiler.module;
  session->inputs = NNTC_NEW(&session->region, nntc_tensor, module->ports[NNTC_PORT_INPUT].count);
  session->labels = NNTC_NEW(&session->region, nntc_tensor, module->ports[NNTC_PORT_LABEL].count);
  session->layer_output_bytes = NNTC_NEW(&session->region, size_t, module->layer_count);
  if (!session->inputs || !session->labels || !session->layer_output_bytes) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < module->layer_count; i++) {
    const nntc_value output = lowered->layer_outputs[i];
    if (output) session->layer_output_bytes[i] = nntc_tensor_bytes(nntc_tensor_of(&lowered->graph, output));
  }
  return NNTC_OK;
}

/* Sets up the store and the session's arrays from the first lowered program. */
static nntc_status set_up(nntc_session *session, const nntc_program *lowered) {
  nntc_store *store = nntc_session_store(session);
  if (!store->state.offsets) {
    NNTC_TRY(nntc_module_locate(&session->compiler.module, nntc_store_plan(store), NULL, NULL));
  }
  NNTC_TRY(nntc_find_running_statistics(session));
  return allocate_arrays(session, lowered);
}

static nntc_status compile(nntc_session *session) {
  nntc_compiler *compiler = &session->compiler;
  nntc_program *lowered;
  NNTC_TRY(nntc_program_lower(compiler, nntc_session_main_phase(session), compiler->module.max_sizes, (nntc_variant){0},
                              &lowered));
  const nntc_status status = set_up(session, lowered);
  if (status == NNTC_OK) return nntc_session_fit(session, lowered);
  nntc_program_destroy(lowered);
  return status;
}

nntc_status nntc_session_create(nntc_session *session, const nntc_compiler *compiler, nntc_memory_options memory,
                                const nntc_hooks *hooks) {
  const nntc_context *context = compiler->store->context;
  *session = (nntc_session){
      .region.context = context, .compiler = *compiler, .memory = memory, .hooks = hooks, .arena.context = context};
  compiler->store->state.parameters.for_training = nntc_session_trains(session);
  const nntc_status status = compile(session);
  if (status != NNTC_OK) nntc_session_release(session);
  return status;
}

void nntc_session_suspend(nntc_session *session) {
  nntc_pool_release(&session->arena);
  nntc_device_stop(&session->compiler.device);
  session->has_threads = false;
}

void nntc_session_release(nntc_session *session) {
  for (int slot = 0; slot < NNTC_PROGRAM_SLOTS; slot++) nntc_program_destroy(session->programs[slot]);
  nntc_program_destroy(session->whole_program);
  nntc_program_destroy(session->prefill);
  nntc_program_destroy(session->decode);
  nntc_session_suspend(session);
  nntc_swap_close(&session->arena_file);
  nntc_region_release(&session->region);
  *session = (nntc_session){0};
}

static nntc_status start_threads(nntc_session *session) {
  if (session->has_threads) return NNTC_OK;
  NNTC_TRY(nntc_device_start(&session->compiler.device, session->region.context));
  session->has_threads = true;
  if (!session->compiler.device.blas) session->plan.gemm = "builtin";
  return NNTC_OK;
}

static nntc_status place_state(const nntc_session *session) {
  return nntc_store_place(nntc_session_store(session), session->pages_parameters ? session->memory.swap_dir : NULL);
}

static nntc_status reserve_arena_file(nntc_session *session) {
  if (session->arena_file_bytes <= session->arena_file.bytes) return NNTC_OK;
  nntc_swap larger;
  NNTC_TRY(nntc_swap_open(&larger, session->region.context, session->memory.swap_dir, session->arena_file_bytes));
  nntc_swap_close(&session->arena_file);
  session->arena_file = larger;
  return NNTC_OK;
}

/* Disk space is taken first, so that a full disk leaves the parameters in place. */
nntc_status nntc_session_resume(nntc_session *session) {
  if (!nntc_session_store(session)->state.pool.data) return NNTC_OK;
  NNTC_TRY(reserve_arena_file(session));
  NNTC_TRY(start_threads(session));
  return place_state(session);
}

static nntc_status start_once(nntc_session *session) {
  nntc_store *store = nntc_session_store(session);
  if (!store->state.pool.data) {
    const nntc_plan_info *plan = &session->plan;
    if (!store->external.start) NNTC_TRY(nntc_check_spare_memory(plan->pool_bytes - plan->packed_bytes));
    NNTC_TRY(place_state(session));
  }
  NNTC_TRY(start_threads(session));
  return nntc_swap_unshare(&store->state.pool.file);
}

nntc_status nntc_session_start_to_load(nntc_session *session) {
  if (session->pages_parameters) nntc_pool_release(&session->arena);
  nntc_session_store(session)->generation++;
  return start_once(session);
}

nntc_status nntc_session_start(nntc_session *session) {
  nntc_store *store = nntc_session_store(session);
  NNTC_TRY(nntc_check_consistent(&store->state.parameters));
  NNTC_TRY(nntc_session_start_to_load(session));
  return nntc_store_initialize(store);
}

/* A model whose length varies meets many sizes, but a budget allows for only a few programs. */
static int count_slots(const nntc_session *session) {
  enum { FEW_SMALLER_PROGRAMS = 6 };
  const bool keeps_many = session->compiler.module.max_sizes.length && !session->memory.budget;
  return keeps_many ? NNTC_PROGRAM_SLOTS : NNTC_MAX_SIZE_PROGRAMS + FEW_SMALLER_PROGRAMS;
}

static bool is_program_for(const nntc_program *program, nntc_phase phase, nntc_sizes sizes) {
  return program && program->phase == phase && program->sizes.batch == sizes.batch &&
         program->sizes.length == sizes.length;
}

/* Callers size their arrays by nntc_module_at_length, but a forward function could emit other shapes in each phase. */
static nntc_status check_ports(const nntc_program *program, const nntc_module *module) {
  for (int kind = 0; kind <= NNTC_PORT_OUTPUT; kind++) {
    for (size_t i = 0; i < module->ports[kind].count; i++) {
      const nntc_port_info *expected = &module->ports[kind].items[i].info;
      if (nntc_shape_equal(&expected->shape, &program->ports[kind].items[i].info.shape)) continue;
      nntc_error_set("a sample's shape must not depend on the mode or the batch size");
      return nntc_module_locate(module, NNTC_BAD_MODEL, expected->layer, NULL);
    }
  }
  return NNTC_OK;
}

static nntc_status refuse_one_sample(void) {
  return NNTC_FAIL(NNTC_BAD_DATA, "batch normalization cannot train on one value per channel; give 2 samples or more");
}

/* A layer numbers its ranges in the order of its ops. Where a short length leaves an op out, as a mean over one step
 * does, the program would need a range that was never calibrated, or would take another op's. */
static bool has_other_ranges(const nntc_session *session, nntc_phase phase, nntc_sizes sizes, nntc_status status,
                             const nntc_program *program) {
  const nntc_program *full = session->programs[phase];
  if (!session->compiler.integer.type || sizes.length == full->sizes.length) return false;
  return status == NNTC_BAD_MODEL || (status == NNTC_OK && program->range_count != full->range_count);
}

static nntc_status compile_smaller(nntc_session *session, nntc_phase phase, nntc_sizes sizes, nntc_region *work,
                                   nntc_program **program) {
  nntc_module module;
  NNTC_TRY(nntc_module_at_length(&session->compiler.module, sizes.length, work, &module));
  if (phase == NNTC_PHASE_TRAIN && sizes.batch == 1) {
    int64_t min_batch_size;
    NNTC_TRY(nntc_least_training_batch(session, sizes.length, &min_batch_size));
    if (min_batch_size > 1) return refuse_one_sample();
  }
  const nntc_status status = nntc_session_fit_smaller(session, phase, sizes, program);
  if (has_other_ranges(session, phase, sizes, status, *program)) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "at a length of %" PRId64
                     " the model runs other ops than those that have integer ranges; pad the samples",
                     sizes.length);
  }
  if (status != NNTC_OK && sizes.length) nntc_error_context("at a length of %" PRId64, sizes.length);
  return status == NNTC_OK ? check_ports(*program, &module) : status;
}

/* Puts a new program into the first free slot, or else in place of the least recently used. */
static nntc_status add_program(nntc_session *session, nntc_phase phase, nntc_sizes sizes, int *slot) {
  nntc_region work = {.context = session->region.context};
  nntc_program *program = NULL;
  const nntc_status status = compile_smaller(session, phase, sizes, &work, &program);
  nntc_region_release(&work);
  if (status != NNTC_OK) {
    nntc_program_destroy(program);
    return status;
  }
  *slot = NNTC_MAX_SIZE_PROGRAMS;
  while (*slot + 1 < count_slots(session) && session->programs[*slot]) ++*slot;
  nntc_program_destroy(session->programs[*slot]);
  session->programs[*slot] = program;
  return NNTC_OK;
}

static nntc_status find_program(nntc_session *session, nntc_phase phase, nntc_sizes sizes, nntc_program **program) {
  if (!session->programs[phase] && !nntc_session_fits_on_demand(session, phase)) {
    NNTC_TRY(nntc_session_fit_deferred(session, phase));
  }
  int slot = 0;
  while (slot < NNTC_PROGRAM_SLOTS && !is_program_for(session->programs[slot], phase, sizes)) slot++;
  if (slot == NNTC_PROGRAM_SLOTS) NNTC_TRY(add_program(session, phase, sizes, &slot));
  *program = session->programs[slot];
  for (; slot > NNTC_MAX_SIZE_PROGRAMS; slot--) session->programs[slot] = session->programs[slot - 1];
  session->programs[slot] = *program;
  return NNTC_OK;
}

static nntc_status reserve_arena(nntc_session *session) {
  const nntc_store *store = nntc_session_store(session);
  const nntc_pool *state = &store->state.pool;
  NNTC_TRY(reserve_arena_file(session));
  NNTC_TRY(nntc_swap_unshare(&state->file));
  NNTC_TRY(nntc_swap_unshare(&session->arena_file));
  if (session->arena.data && session->plan.pool_bytes - session->plan.state_bytes <= session->arena.bytes)
    return NNTC_OK;

  nntc_session_place_packed_weights(session);
  nntc_release_pages(state->file.start, state->file.bytes);
  nntc_span external = store->external;
  if (state->is_external) external = (nntc_span){external.start + state->bytes, external.bytes - state->bytes};
  NNTC_TRY(nntc_pool_reserve(&session->arena, session->plan.pool_bytes - session->plan.state_bytes, external));
  /* A key-value cache fills in many stripes, and only as far as the text goes. */
  if (session->plan.cache_bytes < session->arena.bytes / 2) nntc_pool_advise_huge_pages(&session->arena);
  return NNTC_OK;
}

nntc_status nntc_session_bind(nntc_session *session, nntc_program *program) {
  const nntc_store *store = nntc_session_store(session);
  NNTC_TRY(reserve_arena(session));
  program->device.threads = session->compiler.device.threads;
  program->device.blas = session->compiler.device.blas;
  if (program->bound_arena != session->arena.data || program->bound_file != session->arena_file.start ||
      program->bound_generation != store->generation) {
    program->bound_file = session->arena_file.start;
    program->bound_generation = store->generation;
    program->store = store;
    nntc_program_bind(program, &store->state.parameters, session->arena.data);
    for (size_t i = 0; program->packing && i < program->graph.ops.count; i++) {
      program->packing[i].weight = nntc_find_packed_weight(&session->packed_weights, program->packing[i].key);
    }
  }
  if (session->hooks->poison) memset(session->arena.data, 0xff, session->plan.arena_bytes);
  return NNTC_OK;
}

static nntc_status bind_with_ports(nntc_session *session, nntc_program *p) {
  NNTC_TRY(nntc_session_bind(session, p));
  for (size_t i = 0; i < p->input_count; i++) session->inputs[i] = *nntc_tensor_of(&p->graph, p->inputs[i]);
  for (size_t i = 0; i < p->label_count; i++) session->labels[i] = *nntc_tensor_of(&p->graph, p->labels[i]);
  return NNTC_OK;
}

nntc_status nntc_session_prepare(nntc_session *session, nntc_phase phase, nntc_sizes sizes, nntc_program **program) {
  assert(sizes.batch > 0);
  assert((sizes.length > 0) == (session->compiler.module.max_sizes.length > 0));
  if (phase == NNTC_PHASE_TRAIN && sizes.batch < session->min_batch_size) return refuse_one_sample();
  NNTC_TRY(start_once(session));
  NNTC_TRY(nntc_store_initialize(nntc_session_store(session)));
  NNTC_TRY(find_program(session, phase, sizes, program));
  return bind_with_ports(session, *program);
}

static bool takes_shapes_of(const nntc_program *program, nntc_ports inputs) {
  for (size_t i = 0; program && i < inputs.count; i++) {
    const nntc_shape shape = nntc_shape_of(&program->graph, program->inputs[i]);
    if (!nntc_shape_equal(&shape, &inputs.items[i].info.shape)) return false;
  }
  return program != NULL;
}

nntc_status nntc_session_prepare_whole(nntc_session *session, const nntc_module *module, nntc_program **program) {
  assert(module->is_unbatched);
  NNTC_TRY(start_once(session));
  NNTC_TRY(nntc_store_initialize(nntc_session_store(session)));
  if (!takes_shapes_of(session->whole_program, module->ports[NNTC_PORT_INPUT])) {
    nntc_program_destroy(session->whole_program);
    session->whole_program = NULL;
    NNTC_TRY(nntc_session_fit_whole(session, module, &session->whole_program));
  }
  *program = session->whole_program;
  (*program)->ports[NNTC_PORT_INPUT] = module->ports[NNTC_PORT_INPUT];
  return bind_with_ports(session, *program);
}

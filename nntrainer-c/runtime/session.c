#include "nntrainer-c/runtime/session.h"

#include <string.h>

#include <assert.h>
#include "base/machine.h"
#include "nntrainer-c/runtime/budget.h"
#include "nntrainer-c/runtime/statistics.h"

static nntc_status allocate_arrays(nntc_session *session, const nntc_program *draft) {
  const nntc_module *module = &session->compiler.module;
  session->inputs = NNTC_NEW(&session->region, nntc_raw_tensor, module->ports[NNTC_PORT_INPUT].count);
  session->labels = NNTC_NEW(&session->region, nntc_raw_tensor, module->ports[NNTC_PORT_LABEL].count);
  session->layer_output_bytes = NNTC_NEW(&session->region, size_t, module->layer_count);
  if (!session->inputs || !session->labels || !session->layer_output_bytes) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < module->layer_count; i++) {
    session->layer_output_bytes[i] = nntc_tensor_bytes(nntc_tensor_of(&draft->graph, draft->layer_outputs[i]));
  }
  return NNTC_OK;
}

/* The part of creating a session that follows from the first draft. */
static nntc_status set_up(nntc_session *session, const nntc_program *draft) {
  nntc_store *store = nntc_session_store(session);
  if (!store->state.offsets)
    NNTC_TRY(nntc_module_locate(&session->compiler.module, nntc_store_plan(store), NULL, NULL));
  NNTC_TRY(nntc_find_running_statistics(session));
  return allocate_arrays(session, draft);
}

static nntc_status compile(nntc_session *session) {
  nntc_compiler *compiler = &session->compiler;
  nntc_program *draft;
  NNTC_TRY(nntc_program_draft(compiler, nntc_session_main_phase(session), compiler->module.max_batch, (nntc_variant){0},
                              &draft));
  const nntc_status status = set_up(session, draft);
  if (status == NNTC_OK) return nntc_session_fit(session, draft);
  nntc_program_destroy(draft);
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
  return nntc_store_place(nntc_session_store(session), session->pages_state ? session->memory.swap_dir : NULL);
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
    if (!store->external.start) NNTC_TRY(nntc_check_spare_memory(session->plan.pool_bytes));
    NNTC_TRY(place_state(session));
  }
  NNTC_TRY(start_threads(session));
  return nntc_swap_unshare(&store->state.pool.file);
}

nntc_status nntc_session_start_to_load(nntc_session *session) {
  if (session->pages_state) nntc_pool_release(&session->arena);
  return start_once(session);
}

nntc_status nntc_session_start(nntc_session *session) {
  NNTC_TRY(nntc_check_consistent(&nntc_session_store(session)->state.parameters));
  return nntc_session_start_to_load(session);
}

static nntc_status find_program(nntc_session *session, nntc_phase phase, int64_t batch, nntc_program **program) {
  for (int slot = 0; slot < NNTC_PROGRAM_SLOTS; slot++) {
    *program = session->programs[slot];
    if (*program && (*program)->phase == phase && (*program)->batch == batch) return NNTC_OK;
  }
  NNTC_TRY(nntc_session_fit_smaller(session, phase, batch, program));
  const size_t turn = session->smaller_programs_made++ % (NNTC_PROGRAM_SLOTS - NNTC_FULL_BATCH_PROGRAMS);
  nntc_program_destroy(session->programs[NNTC_FULL_BATCH_PROGRAMS + turn]);
  session->programs[NNTC_FULL_BATCH_PROGRAMS + turn] = *program;
  return NNTC_OK;
}

static nntc_status reserve_arena(nntc_session *session) {
  const nntc_store *store = nntc_session_store(session);
  const nntc_pool *state = &store->state.pool;
  NNTC_TRY(reserve_arena_file(session));
  NNTC_TRY(nntc_swap_unshare(&state->file));
  NNTC_TRY(nntc_swap_unshare(&session->arena_file));
  if (session->arena.data && session->plan.arena_bytes <= session->arena.bytes) return NNTC_OK;

  nntc_release_pages(state->file.start, state->file.bytes);
  nntc_span external = store->external;
  if (state->is_external) external = (nntc_span){external.start + state->bytes, external.bytes - state->bytes};
  return nntc_pool_reserve(&session->arena, session->plan.arena_bytes, external);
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
    nntc_program_bind(program, &store->state.parameters, &program->device, session->arena.data);
  }
  if (session->hooks->poison) memset(session->arena.data, 0xff, session->arena.bytes);
  return NNTC_OK;
}

nntc_status nntc_session_prepare(nntc_session *session, nntc_phase phase, int64_t batch, nntc_program **program) {
  assert(session->programs[phase] && batch > 0);
  if (phase == NNTC_PHASE_TRAIN && batch < session->least_batch) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "batch normalization cannot train on one value per channel; give 2 samples or more");
  }
  NNTC_TRY(start_once(session));
  NNTC_TRY(find_program(session, phase, batch, program));
  NNTC_TRY(nntc_session_bind(session, *program));
  const nntc_program *p = *program;
  for (size_t i = 0; i < p->input_count; i++) session->inputs[i] = *nntc_tensor_of(&p->graph, p->inputs[i]);
  for (size_t i = 0; i < p->label_count; i++) session->labels[i] = *nntc_tensor_of(&p->graph, p->labels[i]);
  return NNTC_OK;
}

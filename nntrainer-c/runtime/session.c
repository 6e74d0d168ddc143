#include "nntrainer-c/runtime/session.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/machine.h"
#include "base/random.h"
#include "graph/ops/memory_ops.h"
#include "nntrainer-c/runtime/budget.h"
#include "nntrainer-c/runtime/input_scale.h"
#include "nntrainer-c/runtime/statistics.h"
#include "nntrainer-c/runtime/step.h"

enum { USUAL_LOOKAHEAD = 8 };

static nntc_status check_phase(const nntc_engine *engine, nntc_phase phase) {
  const nntc_settings *settings = &engine->blueprint.settings;
  if (phase == NNTC_PHASE_TRAIN && engine->mode != NNTC_TRAINING) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the model was compiled for inference, so it cannot train");
  }
  if (phase != NNTC_PHASE_PREDICT && !engine->blueprint.network.label_count) {
    return nntc_locate_error(
        NNTC_FAIL(NNTC_BAD_MODEL, "the model has no loss: set loss = cross or mse, or add a loss layer"),
        settings->model_section, NULL);
  }
  if (phase == NNTC_PHASE_TRAIN && !settings->optimizer.type) {
    return nntc_locate_error_in_file(NNTC_FAIL(NNTC_BAD_MODEL, "training needs an [Optimizer] section"),
                                     settings->document);
  }
  return NNTC_OK;
}

static nntc_status plan_state(nntc_engine *engine) {
  const nntc_parameters *parameters = &engine->blueprint.parameters;
  const size_t count = parameters->list.count;
  nntc_request *requests = NNTC_NEW(&engine->region, nntc_request, count);
  engine->state_offsets = NNTC_NEW(&engine->region, size_t, count);
  engine->missed_steps = NNTC_NEW(&engine->region, int64_t, count);
  if (!requests || !engine->state_offsets || !engine->missed_steps) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    const nntc_raw_tensor *tensor = &parameters->list.items[i].tensor;
    requests[i].bytes = nntc_tensor_footprint(tensor);
    requests[i].alignment = nntc_alignment_for(requests[i].bytes, sizeof(float));
  }
  nntc_placement placement;
  NNTC_TRY(nntc_plan_offsets(&nntc_planner_no_reuse, engine->region.context, requests, count, engine->state_offsets,
                             &placement));
  engine->state_bytes = nntc_align(placement.bytes, NNTC_VECTOR_ALIGNMENT);
  return NNTC_OK;
}

static void report_idle_weights(const nntc_engine *engine) {
  const nntc_parameters *parameters = &engine->blueprint.parameters;
  bool any_updated = false;
  const char *first_idle = NULL;
  size_t idle = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    any_updated |= parameter->is_updated;
    if (parameter->is_updated || !nntc_parameter_is_trained(parameter)) continue;
    if (!first_idle) first_idle = parameter->name;
    idle++;
  }
  if (idle) {
    nntc_warn(engine->region.context, "'%s' will not be trained: no loss depends on it (such weights in all: %zu)",
              first_idle, idle);
  }
  if (!any_updated) nntc_warn(engine->region.context, "the model has no weights to train");
}

static void report_idle_frozen_dtype(const nntc_engine *engine) {
  const nntc_parameters *parameters = &engine->blueprint.parameters;
  bool is_idle = engine->blueprint.settings.model.frozen_dtype.dtype != NULL;
  for (size_t i = 0; i < parameters->list.count; i++) is_idle &= !parameters->list.items[i].frozen;
  if (!is_idle) return;
  nntc_warn(engine->region.context, "frozen_dtype has no effect: no layer has trainable = false or a lora_rank");
}

nntc_status nntc_engine_compile_programs(nntc_engine *engine) {
  nntc_blueprint *blueprint = &engine->blueprint;
  const nntc_document *document = blueprint->settings.document;
  const nntc_model_config *model = &blueprint->settings.model;
  nntc_region *region = &engine->region;
  blueprint->parameters = (nntc_parameters){.region = region, .seed = (uint64_t)model->seed};

  const nntc_phase main = nntc_engine_main_phase(engine);
  nntc_program *plain;
  NNTC_TRY(check_phase(engine, main));
  NNTC_TRY(nntc_program_draft(blueprint, main, model->batch_size, (nntc_variant){0}, &plain));
  nntc_status status = nntc_locate_error_in_file(plan_state(engine), document);
  if (status == NNTC_OK) status = nntc_find_running_statistics(engine);
  if (status == NNTC_OK) status = nntc_report_model(&engine->report, blueprint, plain, region);
  if (status != NNTC_OK) return nntc_program_destroy(plain), status;
  NNTC_TRY(nntc_engine_fit(engine, model->memory_budget, plain));
  if (model->fsu && !model->memory_budget) {
    nntc_warn(region->context, "fsu pages nothing until there is a memory_budget");
  }
  if (main == NNTC_PHASE_TRAIN) report_idle_weights(engine);
  report_idle_frozen_dtype(engine);

  engine->batch_inputs = NNTC_NEW(region, float *, blueprint->network.inputs.count);
  engine->batch_labels = NNTC_NEW(region, float *, blueprint->network.label_count);
  return engine->batch_inputs && engine->batch_labels ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status compile(nntc_engine *engine, const nntc_document *document) {
  nntc_blueprint *blueprint = &engine->blueprint;
  const nntc_model_config *model = &blueprint->settings.model;
  nntc_region *region = &engine->region;

  if (!(engine->schema = NNTC_NEW(region, nntc_schema, 1))) return NNTC_NO_MEMORY;
  engine->schema->region.context = region->context;
  if (!(engine->known_files = NNTC_NEW(region, nntc_known_files, 1))) return NNTC_NO_MEMORY;
  engine->known_files->region.context = region->context;
  NNTC_TRY(nntc_settings_parse(&blueprint->settings, document, region));
  NNTC_TRY(nntc_network_parse(&blueprint->network, &blueprint->settings, region));
  NNTC_TRY(nntc_device_choose(&blueprint->device, model->isa, (int)model->threads, model->memory_budget != 0));
  blueprint->device.winograd = model->winograd;
  blueprint->integer = nntc_integer_setup_of(&blueprint->settings, engine->mode);
  return nntc_engine_compile_programs(engine);
}

nntc_status nntc_engine_create(const nntc_document *document, nntc_mode mode, nntc_engine **engine) {
  nntc_region region = {.context = document->region.context};
  *engine = NNTC_NEW(&region, nntc_engine, 1);
  if (!*engine) return NNTC_NO_MEMORY;
  **engine = (nntc_engine){
      .region = region, .mode = mode, .pool.context = region.context, .saved.region.context = region.context};
  const nntc_status status = compile(*engine, document);
  if (status != NNTC_OK) {
    nntc_engine_destroy(*engine);
    *engine = NULL;
  }
  return status;
}

void nntc_engine_destroy(nntc_engine *engine) {
  if (!engine) return;
  for (int split = 0; split < NNTC_SPLITS; split++) nntc_dataset_close(&engine->datasets[split]);
  for (int slot = 0; slot < NNTC_PROGRAM_SLOTS; slot++) nntc_program_destroy(engine->programs[slot]);
  nntc_device_stop(&engine->blueprint.device);
  nntc_pool_release(&engine->pool);
  if (engine->schema) nntc_schema_clear(engine->schema);
  if (engine->known_files) nntc_region_release(&engine->known_files->region);
  nntc_region_release(&engine->saved.region);
  nntc_region_release(&engine->region);
}

void nntc_engine_bind_parameters(nntc_engine *engine) {
  const nntc_parameters *parameters = &engine->blueprint.parameters;
  for (size_t i = 0; i < parameters->list.count; i++) {
    nntc_place_tensor(&parameters->list.items[i].tensor, engine->pool.state + engine->state_offsets[i]);
    parameters->list.items[i].is_in_file = engine->pool.state_file.start;
  }
}

static nntc_status start_once(nntc_engine *engine) {
  if (engine->pool.state) return nntc_swap_unshare(&engine->pool.state_file);
  nntc_blueprint *blueprint = &engine->blueprint;
  if (!engine->pool.lent) NNTC_TRY(nntc_check_spare_memory(engine->report.plan.pool_bytes));
  NNTC_TRY(nntc_pool_place_state(&engine->pool, engine->state_bytes,
                                 engine->pages_state ? blueprint->settings.model.swap_dir : NULL));
  nntc_engine_bind_parameters(engine);
  nntc_status status = nntc_initialize_parameters(&blueprint->parameters);
  if (status == NNTC_OK && !blueprint->device.threads) {
    status = nntc_device_start(&blueprint->device, engine->region.context);
  }
  if (status != NNTC_OK) nntc_pool_release(&engine->pool);
  if (status == NNTC_OK && !blueprint->device.blas) engine->report.plan.gemm = "builtin";
  return status;
}

nntc_status nntc_engine_start_to_load(nntc_engine *engine) {
  if (engine->pages_state) nntc_pool_release_arena_memory(&engine->pool);
  return start_once(engine);
}

nntc_status nntc_engine_start(nntc_engine *engine) {
  NNTC_TRY(nntc_check_consistent(&engine->blueprint.parameters));
  return nntc_engine_start_to_load(engine);
}

void nntc_engine_set_position(nntc_engine *engine, nntc_position position) {
  engine->position = position;
  memset(engine->missed_steps, 0, engine->blueprint.parameters.list.count * sizeof *engine->missed_steps);
}

uint64_t nntc_engine_run_seed(const nntc_engine *engine) {
  const uint64_t seed = (uint64_t)engine->blueprint.settings.model.seed;
  const int64_t earlier_steps = engine->summary.steps - engine->position.steps;
  return earlier_steps > 0 ? nntc_random_bits(seed, (uint64_t)earlier_steps) : seed;
}

void nntc_engine_restart_training(nntc_engine *engine) {
  const nntc_parameters *parameters = &engine->blueprint.parameters;
  for (size_t i = 0; (engine->position.steps || parameters->is_inconsistent) && i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->spec.role != NNTC_ROLE_OPTIMIZER_STATE) continue;
    memset(parameter->tensor.data, 0, nntc_tensor_bytes(&parameter->tensor));
    nntc_parameter_release_pages(parameter);
  }
  nntc_engine_set_position(engine, (nntc_position){0});
  nntc_known_files_start_run(engine->known_files);
}

static nntc_status find_program(nntc_engine *engine, nntc_phase phase, int64_t batch, nntc_program **program) {
  for (int slot = 0; slot < NNTC_PROGRAM_SLOTS; slot++) {
    *program = engine->programs[slot];
    if (*program && (*program)->phase == phase && (*program)->batch == batch) return NNTC_OK;
  }
  NNTC_TRY(nntc_engine_fit_smaller(engine, phase, batch, program));
  const size_t turn = engine->smaller_programs_made++ % (NNTC_PROGRAM_SLOTS - NNTC_FULL_BATCH_PROGRAMS);
  nntc_program_destroy(engine->programs[NNTC_FULL_BATCH_PROGRAMS + turn]);
  engine->programs[NNTC_FULL_BATCH_PROGRAMS + turn] = *program;
  return NNTC_OK;
}

nntc_status nntc_engine_bind_program(nntc_engine *engine, nntc_program *p) {
  const nntc_blueprint *blueprint = &engine->blueprint;
  nntc_pool *pool = &engine->pool;
  NNTC_TRY(nntc_pool_reserve_arena(pool, engine->report.plan.arena_bytes, blueprint->settings.model.swap_dir,
                                   engine->arena_file_bytes));
  p->device.threads = blueprint->device.threads;
  p->device.blas = blueprint->device.blas;
  if (p->bound_arena != pool->arena || p->bound_file != pool->arena_file.start) {
    p->bound_file = pool->arena_file.start;
    nntc_program_bind(p, &blueprint->parameters, &p->device, pool->arena);
  }
  if (engine->hooks.poison) memset(engine->pool.arena, 0xff, engine->pool.arena_bytes);
  return NNTC_OK;
}

nntc_status nntc_engine_prepare(nntc_engine *engine, nntc_phase phase, int64_t batch, nntc_program **program) {
  const nntc_blueprint *blueprint = &engine->blueprint;
  const bool uses_labels = phase == NNTC_PHASE_TRAIN || phase == NNTC_PHASE_EVALUATE;
  NNTC_TRY(check_phase(engine, phase));
  NNTC_TRY(nntc_check_port_order(&blueprint->network, &blueprint->settings, uses_labels));
  if (phase == NNTC_PHASE_TRAIN && batch < engine->least_batch) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "batch normalization cannot train on one value per channel; give 2 samples or more");
  }
  NNTC_TRY(start_once(engine));
  NNTC_TRY(find_program(engine, phase, batch, program));
  const nntc_program *p = *program;
  NNTC_TRY(nntc_engine_bind_program(engine, *program));
  for (size_t i = 0; i < blueprint->network.inputs.count; i++) {
    engine->batch_inputs[i] = nntc_program_floats(p, p->inputs[i]);
  }
  for (size_t i = 0; i < blueprint->network.label_count; i++) {
    engine->batch_labels[i] = nntc_program_floats(p, p->labels[i]);
  }
  return NNTC_OK;
}

nntc_status nntc_engine_run(nntc_engine *engine, nntc_program *program) {
  const nntc_settings *settings = &engine->blueprint.settings;
  nntc_step step = {.seed = nntc_engine_run_seed(engine),
                    .index = engine->position.steps,
                    .missed_steps = engine->missed_steps,
                    .averages = engine->averages};
  nntc_pager pager = {{&engine->pool.state_file, &engine->pool.arena_file},
                      (size_t)(settings->model.fsu_lookahead ? settings->model.fsu_lookahead : USUAL_LOOKAHEAD)};
  NNTC_TRY(nntc_check_consistent(&engine->blueprint.parameters));
  if (engine->report.plan.swap_bytes) step.pager = &pager;
  const nntc_input_ranges peaks = nntc_check_input_ranges(engine, program);
  if (program->phase != NNTC_PHASE_TRAIN) return nntc_engine_run_step(engine, program, step);

  engine->summary = (nntc_training_summary){.steps = engine->summary.steps};
  nntc_average_with_recent_steps(engine);
  step.learning_rate = settings->schedule.type->rate(&settings->schedule.config, step.index);
  const nntc_status status = nntc_engine_run_step(engine, program, step);
  engine->blueprint.parameters.is_inconsistent = pager.status != NNTC_OK && pager.has_updated;
  NNTC_TRY_IN(status, "training step %" PRId64, step.index + 1);
  engine->position.steps++;
  engine->summary.steps++;
  engine->schema->input_ranges = peaks;
  nntc_mark_trained(engine->blueprint.parameters.list.items, engine->blueprint.parameters.list.count);
  return NNTC_OK;
}

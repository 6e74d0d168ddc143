#include "nntrainer-c/runtime/engine.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

static nntc_status check_purpose(const nntc_engine *engine, nntc_purpose purpose) {
  const nntc_settings *settings = &engine->blueprint.settings;
  if (purpose == NNTC_TO_TRAIN && engine->mode != NNTC_TRAINING) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the model was compiled for inference, so it cannot train");
  }
  if (purpose != NNTC_TO_PREDICT && !engine->blueprint.network.label_count) {
    return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "the model has no loss: set loss = cross or mse, or add a loss layer"),
                      settings->model_section, NULL);
  }
  if (purpose == NNTC_TO_TRAIN && !settings->optimizer.type) {
    return nntc_blame_document(NNTC_FAIL(NNTC_BAD_MODEL, "training needs an [Optimizer] section"), settings->document);
  }
  return NNTC_OK;
}

static nntc_status plan_state(nntc_engine *engine) {
  const nntc_variables *variables = &engine->blueprint.variables;
  const size_t count = variables->list.count;
  nntc_request *requests = NNTC_NEW(&engine->region, nntc_request, count);
  engine->state_offsets = NNTC_NEW(&engine->region, size_t, count);
  if (!requests || !engine->state_offsets) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    const nntc_raw_tensor *tensor = &variables->list.items[i].tensor;
    requests[i].bytes = nntc_tensor_footprint(tensor);
    requests[i].alignment = nntc_alignment_for(requests[i].bytes, sizeof(float));
  }
  nntc_placement placement;
  NNTC_TRY(nntc_plan_offsets(&nntc_planner_no_reuse, engine->region.context, requests, count, engine->state_offsets,
                             &placement));
  engine->report.plan.state_bytes = nntc_align(placement.bytes, NNTC_VECTOR_ALIGNMENT);
  return NNTC_OK;
}

/* The plan with room for one more program. */
static nntc_plan_info plan_with(nntc_plan_info plan, const nntc_program *program) {
  const nntc_placement *arena = &program->buffers.placement;
  plan.arena_bytes = nntc_max_bytes(plan.arena_bytes, arena->bytes);
  plan.pool_bytes = plan.state_bytes + plan.arena_bytes;
  plan.lower_bound_bytes = nntc_max_bytes(plan.lower_bound_bytes, plan.state_bytes + arena->lower_bound_bytes);
  plan.no_reuse_bytes = nntc_max_bytes(plan.no_reuse_bytes, plan.state_bytes + arena->no_reuse_bytes);
  return plan;
}

static nntc_status check_budget(const nntc_settings *settings, size_t pool_bytes) {
  const int64_t budget = settings->model.memory_budget;
  if (!budget || pool_bytes <= (uint64_t)budget) return NNTC_OK;
  return nntc_blame(NNTC_FAIL(NNTC_NO_MEMORY, "%" PRId64 " bytes are too few: the model needs %zu (%.4g MiB)", budget,
                              pool_bytes, (double)pool_bytes / 0x1p20),
                    settings->model_section, "memory_budget");
}

static void report_idle_weights(const nntc_engine *engine) {
  const nntc_variables *variables = &engine->blueprint.variables;
  bool any_updated = false;
  for (size_t i = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    any_updated |= variable->is_updated;
    if (variable->is_updated || !nntc_variable_is_trained(variable)) continue;
    nntc_log(engine->region.context, "'%s' will not be trained: no loss depends on it", variable->name);
  }
  if (!any_updated) nntc_log(engine->region.context, "the model has no weights to train");
}

static void report_idle_frozen_dtype(const nntc_engine *engine) {
  const nntc_variables *variables = &engine->blueprint.variables;
  bool is_idle = engine->blueprint.settings.model.frozen_dtype.dtype != NULL;
  for (size_t i = 0; i < variables->list.count; i++) is_idle &= !variables->list.items[i].frozen;
  if (!is_idle) return;
  nntc_log(engine->region.context, "frozen_dtype has no effect: no layer has trainable = false or a lora_rank");
}

nntc_status nntc_engine_compile_programs(nntc_engine *engine) {
  nntc_blueprint *blueprint = &engine->blueprint;
  const nntc_document *document = blueprint->settings.document;
  const nntc_model_config *model = &blueprint->settings.model;
  nntc_region *region = &engine->region;
  blueprint->variables = (nntc_variables){.region = region, .seed = (uint64_t)model->seed};

  const nntc_purpose main = engine->mode == NNTC_TRAINING ? NNTC_TO_TRAIN : NNTC_TO_PREDICT;
  NNTC_TRY(check_purpose(engine, main));
  NNTC_TRY(nntc_program_compile(blueprint, main, model->batch_size, &engine->programs[main]));
  NNTC_TRY(nntc_blame_document(plan_state(engine), document));
  for (nntc_purpose purpose = NNTC_TO_TRAIN; purpose <= NNTC_TO_PREDICT; purpose++) {
    nntc_program **program = &engine->programs[purpose];
    const bool offered = purpose == NNTC_TO_PREDICT || (purpose == NNTC_TO_EVALUATE && blueprint->network.label_count);
    if (offered && !*program) NNTC_TRY(nntc_program_compile(blueprint, purpose, model->batch_size, program));
    if (*program) engine->report.plan = plan_with(engine->report.plan, *program);
  }
  NNTC_TRY(check_budget(&blueprint->settings, engine->report.plan.pool_bytes));
  if (main == NNTC_TO_TRAIN) report_idle_weights(engine);
  report_idle_frozen_dtype(engine);

  engine->batch_inputs = NNTC_NEW(region, float *, blueprint->network.inputs.count);
  engine->batch_labels = NNTC_NEW(region, float *, blueprint->network.label_count);
  if (!engine->batch_inputs || !engine->batch_labels) return NNTC_NO_MEMORY;
  return nntc_report_program(&engine->report, blueprint, engine->programs[main], engine->state_offsets, region);
}

static nntc_status compile(nntc_engine *engine, const nntc_document *document) {
  nntc_blueprint *blueprint = &engine->blueprint;
  const nntc_model_config *model = &blueprint->settings.model;
  nntc_region *region = &engine->region;

  if (!(engine->schema = NNTC_NEW(region, nntc_schema, 1))) return NNTC_NO_MEMORY;
  engine->schema->region.context = region->context;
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
  nntc_region_release(&engine->saved.region);
  nntc_region_release(&engine->region);
}

static void bind_variables(nntc_engine *engine) {
  const nntc_variables *variables = &engine->blueprint.variables;
  for (size_t i = 0; i < variables->list.count; i++) {
    nntc_place_tensor(&variables->list.items[i].tensor, engine->pool.state + engine->state_offsets[i]);
  }
}

nntc_status nntc_engine_start(nntc_engine *engine) {
  if (engine->pool.state) return NNTC_OK;
  nntc_blueprint *blueprint = &engine->blueprint;
  nntc_plan_info *plan = &engine->report.plan;
  NNTC_TRY(nntc_pool_allocate(&engine->pool, plan->state_bytes, plan->arena_bytes));
  bind_variables(engine);
  nntc_status status = nntc_initialize_variables(&blueprint->variables);
  if (status == NNTC_OK && !blueprint->device.threads)
    status = nntc_device_start(&blueprint->device, engine->region.context);
  if (status != NNTC_OK) nntc_pool_release(&engine->pool);
  if (status == NNTC_OK && !blueprint->device.blas) plan->gemm = "builtin";
  return status;
}

nntc_status nntc_engine_set(nntc_engine *engine, const char *section, const char *key, const char *value) {
  nntc_settings *settings = &engine->blueprint.settings;
  if (!nntc_same_name(section, settings->model_section->name) || !nntc_same_name(key, "epochs") || !value) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the model is already compiled, so only [Model] epochs can be set");
  }
  nntc_model_config changed = settings->model;
  NNTC_TRY_IN(nntc_key_assign(nntc_key_find(nntc_model_keys, key), value, &engine->region, &changed), "[Model] epochs");
  settings->model.epochs = changed.epochs;
  return NNTC_OK;
}

void nntc_engine_restart_training(nntc_engine *engine) {
  const nntc_variables *variables = &engine->blueprint.variables;
  for (size_t i = 0; engine->position.steps && i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    if (variable->spec.role == NNTC_ROLE_MOMENT) memset(variable->tensor.data, 0, nntc_tensor_bytes(&variable->tensor));
  }
  engine->position = (nntc_position){0};
}

/* A smaller batch fits the offsets of a full one. Were an op to break that rule, the pool grows rather than fail. */
static nntc_status make_room_for(nntc_engine *engine, const nntc_program *program) {
  const nntc_plan_info plan = plan_with(engine->report.plan, program);
  NNTC_TRY(check_budget(&engine->blueprint.settings, plan.pool_bytes));
  NNTC_TRY(nntc_pool_reserve_arena(&engine->pool, plan.arena_bytes));
  engine->report.plan = plan;
  bind_variables(engine);
  return NNTC_OK;
}

static nntc_status find_program(nntc_engine *engine, nntc_purpose purpose, int64_t batch, nntc_program **program) {
  for (int slot = 0; slot < NNTC_PROGRAM_SLOTS; slot++) {
    *program = engine->programs[slot];
    if (*program && (*program)->purpose == purpose && (*program)->batch == batch) return NNTC_OK;
  }
  NNTC_TRY(nntc_program_compile(&engine->blueprint, purpose, batch, program));
  if ((*program)->buffers.placement.bytes > engine->report.plan.arena_bytes) {
    nntc_borrow_offsets(&(*program)->buffers, &engine->programs[purpose]->buffers);
  }
  const nntc_status status = make_room_for(engine, *program);
  if (status != NNTC_OK) {
    nntc_program_destroy(*program);
    return status;
  }
  const size_t turn = engine->smaller_programs_made++ % (NNTC_PROGRAM_SLOTS - NNTC_FULL_BATCH_PROGRAMS);
  nntc_program_destroy(engine->programs[NNTC_FULL_BATCH_PROGRAMS + turn]);
  engine->programs[NNTC_FULL_BATCH_PROGRAMS + turn] = *program;
  return NNTC_OK;
}

nntc_status nntc_engine_prepare(nntc_engine *engine, nntc_purpose purpose, int64_t batch, nntc_program **program) {
  const nntc_blueprint *blueprint = &engine->blueprint;
  NNTC_TRY(check_purpose(engine, purpose));
  NNTC_TRY(nntc_engine_start(engine));
  NNTC_TRY(find_program(engine, purpose, batch, program));
  nntc_program *p = *program;
  if (p->bound_arena != engine->pool.arena) {
    nntc_program_bind(p, &blueprint->variables, &blueprint->device, engine->pool.arena);
  }
  if (engine->watch.poison) memset(engine->pool.arena, 0xff, engine->pool.arena_bytes);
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
  nntc_step step = {.seed = (uint64_t)settings->model.seed, .index = engine->position.steps};
  if (program->purpose != NNTC_TO_TRAIN) return nntc_program_run(program, &step, engine->watch);

  step.learning_rate = settings->schedule.type->rate(&settings->schedule.config, step.index);
  NNTC_TRY_IN(nntc_program_run(program, &step, engine->watch), "training step %" PRId64, step.index + 1);
  engine->position.steps++;
  return NNTC_OK;
}

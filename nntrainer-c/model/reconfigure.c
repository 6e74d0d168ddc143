#include "nntrainer-c/model/reconfigure.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

static bool replaces_parameters(const nntc_change *change) {
  return change->document || change->integer || change->files || change->for_inference;
}

static bool has_session(const nntc_previous_configuration *previous) {
  return previous->session.compiler.store != NULL;
}

static bool has_state(const nntc_previous_configuration *previous) { return previous->state.parameters.region != NULL; }

/* OpenBLAS allocates memory of its own, so a budget rules it out for good. */
static nntc_status device_for(const nntc_compiled_model *model, const nntc_change *change, nntc_device *device) {
  if (change->document) return nntc_choose_device(model->description.ini, device);
  *device = model->session.compiler.device;
  device->threads = NULL;
  device->blas = NULL;
  device->separates_convs |= change->separates_convs;
  if (change->threads) {
    nntc_device chosen;
    NNTC_TRY(nntc_device_choose(&chosen, nntc_settings_of(model)->model.isa, (int)*change->threads, false));
    device->thread_count = chosen.thread_count;
  }
  if (!change->memory_budget || !*change->memory_budget) return NNTC_OK;
  if (device->blas_choice == NNTC_BLAS_REQUIRED) {
    return NNTC_FAIL(NNTC_BAD_CALL, "NNTC_GEMM=openblas cannot keep a memory budget");
  }
  device->blas_choice = NNTC_BLAS_NEVER;
  return NNTC_OK;
}

/* The quantization that came with loaded weights is in no document, so it survives a change of the document. */
static nntc_status integer_setup_for(const nntc_compiled_model *model, const nntc_change *change,
                                     const nntc_previous_configuration *previous, nntc_mode mode,
                                     nntc_integer_setup *setup) {
  *setup = change->integer ? *change->integer : model->session.compiler.integer;
  if (change->document && !previous->state.parameters.activations) {
    *setup = nntc_ini_integer_setup(model->description.ini, mode);
  }
  if (!has_state(previous) || !setup->overrides) return NNTC_OK;
  setup->overrides = nntc_region_text(nntc_parameters_of(model)->region, setup->overrides, strlen(setup->overrides));
  return setup->overrides ? NNTC_OK : NNTC_NO_MEMORY;
}

/* The new state must not join the previous one beyond the budget, nor overwrite it in the application's block. */
static nntc_status make_room(const nntc_compiled_model *model, nntc_previous_configuration *previous) {
  const nntc_session *session = &model->session;
  const size_t both = previous->session.plan.state_bytes + session->plan.state_bytes + session->plan.overhead_bytes;
  const bool both_fit = !session->memory.budget || both <= (uint64_t)session->memory.budget;
  if (both_fit && !model->store->external.start) return NNTC_OK;
  return nntc_state_page_out(&previous->state, session->memory.swap_dir);
}

static bool can_move_state(const nntc_compiled_model *model, const nntc_previous_configuration *previous) {
  const bool is_paged = previous->state.pool.file.start != NULL;
  return is_paged == model->session.pages_parameters && nntc_store_has_layout_of(model->store, &previous->state);
}

/* The dtype of the model's own file suits only that file's values. Others would lose what was trained or merged. */
static nntc_status mark_replaced(nntc_parameters *fresh, const nntc_parameters *previous, const nntc_paths *files) {
  for (size_t i = 0; i < previous->list.count; i++) {
    const nntc_parameter *old = &previous->list.items[i];
    const bool has_changed =
        old->storage->original.dtype && old->tensor.dtype == &nntc_dtype_fp32 && previous->has_values;
    if (!has_changed && !nntc_name_index_find(&previous->replaced, old->name, &(size_t){0}) &&
        !(files && nntc_files_replace_original(files, old))) {
      continue;
    }
    const char *name = nntc_region_text(fresh->region, old->name, strlen(old->name));
    NNTC_TRY(name ? nntc_name_index_add(&fresh->replaced, fresh->region, name, 0) : NNTC_NO_MEMORY);
  }
  return NNTC_OK;
}

static nntc_status replace_session(nntc_compiled_model *model, const nntc_change *change, nntc_mode mode,
                                   nntc_previous_configuration *previous) {
  nntc_device device;
  nntc_integer_setup integer;
  nntc_session fresh;
  NNTC_TRY(device_for(model, change, &device));
  if (replaces_parameters(change)) NNTC_TRY(nntc_store_detach(model->store, &previous->state));
  NNTC_TRY(mark_replaced(nntc_parameters_of(model), &previous->state.parameters, change->files));
  NNTC_TRY(integer_setup_for(model, change, previous, mode, &integer));
  const int64_t budget = change->memory_budget ? *change->memory_budget : model->session.memory.budget;
  NNTC_TRY(nntc_open_session(model, mode, device, integer, budget, &fresh));

  nntc_session_suspend(&model->session);
  previous->session = model->session;
  model->session = fresh;
  nntc_describe_layers(model);
  if (!has_state(previous)) return nntc_session_resume(&model->session);
  previous->can_move_state = change->document && can_move_state(model, previous);
  return previous->can_move_state ? NNTC_OK : make_room(model, previous);
}

static nntc_status replace_description(nntc_compiled_model *model, const nntc_document *document, nntc_mode mode,
                                       nntc_previous_configuration *previous) {
  nntc_description fresh;
  nntc_shape_sources shapes = {.previous = nntc_module_of(model)};
  const nntc_status status = nntc_description_parse(&fresh, document, mode, model->store, &shapes);
  if (status != NNTC_OK) {
    nntc_description_release(&fresh);
    return status;
  }
  previous->description = model->description;
  model->description = fresh;
  return NNTC_OK;
}

static nntc_status apply(nntc_compiled_model *model, const nntc_change *change, nntc_previous_configuration *previous) {
  const nntc_mode mode =
      nntc_session_trains(&model->session) && !change->for_inference ? NNTC_TRAINING : NNTC_INFERENCE;
  if (change->document) NNTC_TRY(replace_description(model, change->document, mode, previous));

  nntc_ini_model *ini = model->description.ini;
  const nntc_formulas formulas = change->formulas ? *change->formulas : previous->formulas;
  const unsigned changed = nntc_ini_changed_formulas(ini, formulas);
  const bool reverses_ports = formulas.nntrainer & ~ini->settings.formulas.nntrainer & NNTC_DECLARED_ORDER;
  if (changed && model->is_training) {
    return NNTC_FAIL(NNTC_BAD_CALL, "%s cannot change while the model trains", nntc_formula_name(changed));
  }
  NNTC_TRY(nntc_ini_set_formulas(ini, formulas));

  if (changed) {
    NNTC_TRY_IN(replace_session(model, change, mode, previous), "compiling for the weights' %s",
                nntc_formula_name(changed));
  } else if (change->memory_budget || change->threads || change->separates_convs || replaces_parameters(change)) {
    NNTC_TRY(replace_session(model, change, mode, previous));
  }
  if (reverses_ports) nntc_log_port_order(&ini->network, model->context);
  return NNTC_OK;
}

nntc_status nntc_reconfigure_begin(nntc_compiled_model *model, nntc_change change,
                                   nntc_previous_configuration *previous) {
  *previous = (nntc_previous_configuration){.formulas = nntc_settings_of(model)->formulas};
  const nntc_status status = apply(model, &change, previous);
  if (status != NNTC_OK) nntc_reconfigure_rollback(model, previous);
  return status;
}

void nntc_reconfigure_commit(nntc_previous_configuration *previous) {
  nntc_session_release(&previous->session);
  nntc_state_release(&previous->state);
  nntc_description_release(&previous->description);
}

/* If the parameters cannot be read back from the temporary file, they stay mapped from it. */
static void resume_and_keep_error(nntc_session *session) {
  char message[NNTC_MESSAGE_BYTES];
  (void)snprintf(message, sizeof message, "%s", nntc_error_message());
  if (nntc_session_resume(session) != NNTC_OK) nntc_error_set("%s", message);
}

void nntc_reconfigure_rollback(nntc_compiled_model *model, nntc_previous_configuration *previous) {
  if (has_session(previous)) {
    nntc_session_release(&model->session);
    model->session = previous->session;
  }
  if (has_state(previous)) nntc_store_restore(model->store, &previous->state);
  if (previous->description.ini) {
    nntc_description_release(&model->description);
    model->description = previous->description;
  }
  (void)nntc_ini_set_formulas(model->description.ini, previous->formulas);
  if (!has_session(previous)) return;
  nntc_describe_layers(model);
  resume_and_keep_error(&model->session);
}

nntc_status nntc_reconfigure_end(nntc_compiled_model *model, nntc_previous_configuration *previous,
                                 nntc_status status) {
  if (status == NNTC_OK) {
    nntc_reconfigure_commit(previous);
  } else {
    nntc_reconfigure_rollback(model, previous);
  }
  return status;
}

nntc_status nntc_reconfigure(nntc_compiled_model *model, nntc_change change) {
  nntc_previous_configuration previous;
  NNTC_TRY(nntc_reconfigure_begin(model, change, &previous));
  nntc_reconfigure_commit(&previous);
  return NNTC_OK;
}

nntc_status nntc_inherit_parameters(nntc_compiled_model *model, nntc_previous_configuration *previous,
                                    bool with_optimizer) {
  if (previous->can_move_state) {
    assert(with_optimizer);
    NNTC_TRY(nntc_check_consistent(&previous->state.parameters));
    nntc_store_move_from(model->store, &previous->state);
    return NNTC_OK;
  }
  if (previous->state.parameters.has_values) NNTC_TRY(nntc_session_start_to_load(&model->session));
  return nntc_store_copy_from(model->store, &previous->state, with_optimizer);
}

#include "nntrainer-c/runtime/reconfigure.h"

#include <string.h>

#include "nntrainer-c/runtime/datasets.h"
#include "nntrainer-c/runtime/forms.h"

static nntc_status copy_state(nntc_engine *from, nntc_engine *to) {
  const nntc_variables *old = &from->blueprint.variables, *fresh = &to->blueprint.variables;
  NNTC_TRY(nntc_check_whole(old));
  nntc_pool_release_arena_memory(&from->pool); /* It makes room for the second state. */
  NNTC_TRY(nntc_engine_start(to));
  for (size_t i = 0, at; i < fresh->list.count; i++) {
    const nntc_variable *variable = &fresh->list.items[i];
    if (!nntc_name_index_find(&old->by_name, variable->name, &at) ||
        !nntc_same_format(&old->list.items[at].tensor, &variable->tensor)) {
      return NNTC_FAIL(NNTC_BAD_MODEL, "the batch size cannot change, since '%s' depends on it", variable->name);
    }
    memcpy(variable->tensor.data, old->list.items[at].tensor.data, nntc_tensor_footprint(&variable->tensor));
    nntc_variable_rest(&old->list.items[at]);
    nntc_variable_rest(variable);
  }
  /* The steps of an unfinished epoch would now stand for other samples. */
  to->position = (nntc_position){.steps = from->position.steps, .epochs = from->position.epochs};
  return NNTC_OK;
}

static nntc_status replace(nntc_engine **engine, const nntc_document *document) {
  nntc_engine *fresh;
  NNTC_TRY(nntc_engine_create_successor(*engine, document, &fresh));
  const nntc_status status = (*engine)->pool.state ? copy_state(*engine, fresh) : NNTC_OK;
  if (status == NNTC_OK) nntc_engine_adopt_schema(fresh, (*engine)->schema);
  nntc_engine_destroy(status == NNTC_OK ? *engine : fresh);
  if (status == NNTC_OK) *engine = fresh;
  return status;
}

nntc_status nntc_engine_reconfigure(nntc_engine **engine, const nntc_document *document, nntc_region *region) {
  nntc_settings wanted, *settings = &(*engine)->blueprint.settings;
  NNTC_TRY(nntc_settings_parse(&wanted, document, region));
  if (wanted.model.batch_size != settings->model.batch_size) return replace(engine, document);

  settings->model.epochs = wanted.model.epochs;
  settings->model.continue_train = wanted.model.continue_train;
  settings->model.save_path = wanted.model.save_path;
  settings->model.save_best_path = wanted.model.save_best_path;
  for (int split = 0; split < NNTC_SPLITS; split++) {
    nntc_dataset_close(&(*engine)->datasets[split]);
    settings->data[split] = wanted.data[split];
  }
  (*engine)->position = (nntc_position){.steps = (*engine)->position.steps, .epochs = (*engine)->position.epochs};
  return NNTC_OK;
}

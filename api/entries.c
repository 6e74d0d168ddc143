#include "nntrainer-c/model/entries.h"

#include <string.h>

#include "api/handles.h"
#include "base/text.h"
#include "nntrainer-c/train/finalize.h"

/* Moments come last, and are no entries. */
static size_t count_weights(const nntc_parameters *parameters) {
  size_t low = 0, high = parameters->list.count;
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    if (parameters->list.items[middle].spec->role == NNTC_ROLE_OPTIMIZER_STATE) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

const nntc_entry_info *nntc_model_entry(nntc_model *model, size_t index) {
  if (!nntc_compiled(model)) return NULL;
  const nntc_parameters *parameters = nntc_parameters_of(nntc_compiled(model));
  const size_t weights = count_weights(parameters);
  if (index >= weights) return nntc_data_entry_at(index - weights);
  const nntc_parameter *parameter = &parameters->list.items[index];
  model->entry = (nntc_entry_info){parameter->name, NNTC_ENTRY_FLOATS, NNTC_ENTRY_OWNED, .is_weight = true};
  if (parameter->is_in_file) model->entry.storage = NNTC_ENTRY_SWAPPED;
  if (parameter->mapping) model->entry.storage = NNTC_ENTRY_MAPPED;
  return &model->entry;
}

/* Gives either the weight, or null and the index among the other entries. */
static nntc_status find_entry(nntc_model *model, const char *name, const nntc_parameter **weight, size_t *index) {
  const nntc_parameters *parameters = nntc_parameters_of(nntc_compiled(model));
  const size_t weights = count_weights(parameters);
  const bool is_weight = nntc_name_index_find(&parameters->by_name, name, index) && *index < weights;
  *weight = is_weight ? &parameters->list.items[*index] : NULL;
  if (is_weight) return NNTC_OK;

  nntc_suggestion suggestion = {.unknown = name};
  for (*index = 0; nntc_data_entry_at(*index); ++*index) {
    if (nntc_same_name(name, nntc_data_entry_at(*index)->name)) return NNTC_OK;
    nntc_suggestion_offer(&suggestion, nntc_data_entry_at(*index)->name);
  }
  for (size_t i = 0; i < weights; i++) nntc_suggestion_offer(&suggestion, parameters->list.items[i].name);
  (void)nntc_fail_unknown("entry", &suggestion);
  return NNTC_BAD_CALL;
}

static nntc_status get_data_entry(nntc_model *model, size_t index, void *data, size_t capacity, size_t *bytes) {
  NNTC_ENTER(model);
  return nntc_get_data_entry(nntc_compiled(model), index, data, capacity, bytes);
}

nntc_status nntc_model_get_entry(nntc_model *model, const char *name, void *data, size_t capacity, size_t *bytes) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE(name && bytes, "the name or the place for the size is null");
  const nntc_parameter *weight;
  size_t index;
  NNTC_TRY(find_entry(model, name, &weight, &index));
  if (weight) {
    *bytes = (size_t)nntc_tensor_elements(&weight->tensor) * sizeof(float);
  } else {
    NNTC_TRY(get_data_entry(model, index, data, capacity, bytes));
  }
  if (!data) return NNTC_OK;
  if (capacity < *bytes) return NNTC_FAIL(NNTC_BAD_CALL, "'%s' needs %zu bytes, not %zu", name, *bytes, capacity);
  return weight ? nntc_model_get_weight(model, name, data, (int64_t)(*bytes / sizeof(float))) : NNTC_OK;
}

static nntc_status set_data_entry(nntc_model *model, size_t index, const void *data, size_t bytes) {
  nntc_compiled_model *compiled = nntc_compiled(model);
  const char *name = nntc_data_entry_at(index)->name;
  bool is_unchanged;
  NNTC_TRY(nntc_data_entry_equals(compiled, index, data, bytes, &is_unchanged));
  if (is_unchanged) return NNTC_OK;
  if (compiled->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "'%s' cannot change while the model trains", name);

  NNTC_TRY(nntc_trainer_prepare_for_change(&model->trainer));
  NNTC_TRY_IN(nntc_set_data_entry(compiled, index, data, bytes), "'%s'", name);
  nntc_state_of(compiled)->summary = (nntc_training_summary){.steps = nntc_state_of(compiled)->summary.steps};
  nntc_trainer_on_new_data(&model->trainer);
  return NNTC_OK;
}

nntc_status nntc_model_set_entry(nntc_model *model, const char *name, const void *data, size_t bytes) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE(name && (data || !bytes), "the name or the data is null");
  const nntc_parameter *weight;
  size_t index;
  NNTC_TRY(find_entry(model, name, &weight, &index));
  if (!weight) {
    NNTC_ENTER(model);
    return set_data_entry(model, index, data, bytes);
  }
  NNTC_REQUIRE(bytes % sizeof(float) == 0, "a weight takes a whole number of floats");
  return nntc_model_set_weight(model, name, data, (int64_t)(bytes / sizeof(float)));
}

nntc_status nntc_model_set_class_names(nntc_model *model, const char *const *names, size_t count) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(!count || nntc_all_given(names, count), "a name is null");
  const nntc_context *context = nntc_compiled(model)->context;
  size_t bytes = 0;
  for (size_t i = 0; i < count; i++) bytes += strlen(names[i]) + 1;
  char *strings = nntc_allocate(context, bytes + 1);
  if (!strings) return NNTC_NO_MEMORY;
  char *end = strings;
  for (size_t i = 0; i < count; i++) end = stpcpy(end, names[i]) + 1;
  const nntc_status status = set_data_entry(model, NNTC_CLASSES_ENTRY, strings, bytes);
  nntc_release(context, strings);
  return status;
}

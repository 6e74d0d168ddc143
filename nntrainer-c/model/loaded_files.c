#include "nntrainer-c/model/loaded_files.h"

#include "base/random.h"
#include "base/text.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/frontends/nntrainer/bin_format.h"

nntc_status nntc_read_summary(const nntc_compiled_model *model, nntc_file from, nntc_training_summary *summary) {
  *summary = (nntc_training_summary){0};
  if (nntc_is_bin_file(nntc_settings_of(model), from) ||
      (from.kind == NNTC_AT_PATH && from.name && nntc_is_missing(from.name))) {
    return NNTC_OK;
  }
  nntc_weight_file *file;
  const nntc_status status = nntc_safetensors_read_header(model->context, from, &file);
  if (status == NNTC_OK) nntc_summary_read(file, summary);
  nntc_safetensors_close(file);
  return status == NNTC_BAD_DATA ? NNTC_OK : status;
}

nntc_status nntc_register_input_files(nntc_compiled_model *model, nntc_paths paths, nntc_training_summary *summary) {
  *summary = (nntc_training_summary){0};
  for (size_t i = 0; i < paths.count; i++) {
    nntc_training_summary next = {0};
    NNTC_TRY(nntc_known_files_add_input(&model->store->known_files, nntc_paths_at(&paths, i), NULL));
    if (paths.opened[i]) nntc_summary_read(paths.opened[i], &next);
    if (next.steps >= summary->steps) *summary = next;
  }
  return NNTC_OK;
}

void nntc_adopt_summary(nntc_compiled_model *model, const nntc_training_summary *summary) {
  /* A run that is under way keeps its count, and with it its random numbers. */
  const int64_t steps =
      model->is_training ? nntc_state_of(model)->summary.steps : nntc_max(summary->steps, nntc_state_of(model)->steps);
  nntc_state_of(model)->summary = *summary;
  nntc_state_of(model)->summary.steps = steps;
}

int64_t nntc_module_checksum(const nntc_compiled_model *model) {
  const nntc_metadata layers = nntc_ini_computations(model->description.ini);
  const nntc_parameters *parameters = nntc_parameters_of(model);
  uint64_t hash = 0;
  for (size_t i = 0; i < layers.count; i++) {
    if (layers.items[i].text) hash = nntc_random_bits(hash, nntc_hash_name(layers.items[i].text));
  }
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE || parameter->spec->is_range) continue;
    hash = nntc_random_bits(hash + (uint64_t)nntc_tensor_elements(&parameter->tensor), nntc_hash_name(parameter->name));
  }
  return (int64_t)(uint32_t)hash + 1;
}

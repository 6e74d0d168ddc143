/* Reads and writes .bin files for the parameter store. */
#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/frontends/nntrainer/bin_format.h"
#include "nntrainer-c/frontends/nntrainer/bin_reader.h"
#include "nntrainer-c/frontends/nntrainer/bin_writer.h"
#include "nntrainer-c/params/pretrained.h"

static nntc_status refuse_imported(const nntc_parameters *parameters, const char *path) {
  if (!nntc_has_pretrained(parameters)) return NNTC_OK;
  return NNTC_FAIL(
      NNTC_BAD_CALL,
      "%s: a .bin file holds only the weights of INI layers, not those of an imported network; use .safetensors", path);
}

static nntc_status open_file(const void *config, const char *path, const nntc_parameters *parameters,
                             nntc_region *region, nntc_bin_file **opened, nntc_run_progress *progress) {
  const nntc_settings *settings = config;
  NNTC_TRY(refuse_imported(parameters, path));
  nntc_bin_file *file = NNTC_NEW(region, nntc_bin_file, 1);
  *opened = file;
  if (!file) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_bin_open(file, path, parameters, settings->model.activation_type, region));
  *progress = (nntc_run_progress){file->has_counters, file->counters.epochs, file->counters.steps};
  return NNTC_OK;
}

static void close_file(nntc_bin_file *file) {
  nntc_close(&file->fd);
  nntc_workspace_release(&file->band.memory);
}

static nntc_bin_tensor *find_tensor(nntc_bin_file *file, size_t parameter) {
  return file->by_parameter[parameter].encoding ? &file->by_parameter[parameter] : NULL;
}

static nntc_status open_tensor(nntc_bin_file *file, nntc_bin_tensor *tensor, nntc_source *values) {
  return nntc_bin_tensor_open(tensor, &file->band, file->region, values);
}

static nntc_status write_file(const void *config, nntc_output *output, const nntc_parameters *parameters,
                              const nntc_source *sources, nntc_run_progress progress) {
  NNTC_TRY(refuse_imported(parameters, output->path));
  const nntc_optimizer_type *optimizer = ((const nntc_settings *)config)->optimizer.type;
  const nntc_bin_trailer trailer = {
      .has_moments = optimizer && nntc_same_name(optimizer->name, NNTC_BIN_TAG),
      .counters = {(uint32_t)nntc_min(progress.epochs, UINT32_MAX), (uint32_t)nntc_min(progress.steps, UINT32_MAX)}};
  return nntc_bin_write(output, parameters, sources, progress.is_known ? &trailer : NULL);
}

const nntc_weight_format_type nntc_bin_type = {
    .name = ".bin",
    .output_format = NNTC_OUTPUT_BIN,
    .provenance = NNTC_LOADED_FROM_BIN,
    .matches = nntc_is_bin_path,
    .open = open_file,
    .close = close_file,
    .find_tensor = find_tensor,
    .open_tensor = open_tensor,
    .can_copy_tensor = nntc_bin_tensor_can_copy,
    .copy_tensor = nntc_bin_tensor_copy,
    .write = write_file,
};

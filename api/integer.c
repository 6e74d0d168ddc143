#include <string.h>

#include "api/handles.h"
#include "nntrainer-c/train/calibration/quantize_model.h"
#include "nntrainer-c/train/calibration/quantize_weights.h"
#include "nntrainer-c/train/finalize.h"

static bool is_released_size(size_t size) {
  return size == sizeof(nntc_integer_options) || size == offsetof(nntc_integer_options, save_flags) ||
         size == offsetof(nntc_integer_options, input_tensors) || size == offsetof(nntc_integer_options, input_paths);
}

nntc_status nntc_model_quantize(nntc_model *model, const nntc_integer_options *options, const char *path) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(path);
  nntc_integer_options o = {0};
  NNTC_REQUIRE(options && is_released_size(options->struct_size),
               "the options are null, or their struct_size is wrong");
  memcpy(&o, options, options->struct_size);
  NNTC_REQUIRE(o.activations ? nntc_code_type_named(o.activations) != NNTC_FLOAT_CODES : o.weight_dtype != NULL,
               "activations must be qint8, uint8 or qint16, or null beside a weight_dtype");
  NNTC_REQUIRE(!(o.save_flags & ~(uint32_t)(o.activations ? 0 : NNTC_SAVE_MERGE_LORA | NNTC_SAVE_TRAINED_ONLY)),
               "a save flag is unknown, or is given beside activations");
  NNTC_REQUIRE((unsigned)o.calibration <= NNTC_CALIBRATE_MIN_MAX, "there is no such calibration");
  NNTC_REQUIRE(o.flags <= (NNTC_INTEGER_FORCE | NNTC_INTEGER_UNIFORM), "a flag is unknown");
  NNTC_REQUIRE(o.samples >= (o.inputs ? 1 : 0), "there are no samples");
  NNTC_REQUIRE(!o.source_count || nntc_all_given(o.sources, o.source_count), "a source is null");
  const size_t ports = nntc_module_of(nntc_compiled(model))->ports[NNTC_PORT_INPUT].count;
  NNTC_REQUIRE(!o.input_paths || nntc_all_given(o.input_paths, ports), "an input path is null");
  NNTC_REQUIRE(!o.input_paths || !o.inputs, "give inputs or input_paths, not both");
  NNTC_REQUIRE(!o.input_tensors || !(o.inputs || o.input_paths), "input_tensors excludes inputs and input_paths");
  if (!o.inputs) NNTC_TRY(nntc_fit_to_data(model, (nntc_sized_data){o.input_tensors, o.input_paths}));
  if (!o.source_count) NNTC_TRY(nntc_trainer_prepare_to_save(&model->trainer));
  return (o.activations ? nntc_quantize_model : nntc_quantize_weights)(nntc_compiled(model), &o, path);
}

static const nntc_quantization_report *report_of(const nntc_model *model) {
  return nntc_compiled(model) ? nntc_compiled(model)->saved.quantization : NULL;
}

const nntc_quantization_info *nntc_model_quantization(const nntc_model *model) {
  const nntc_quantization_report *report = report_of(model);
  return report ? &report->info : NULL;
}

const nntc_wide_tensor_info *nntc_model_wide_tensor(const nntc_model *model, size_t index) {
  const nntc_quantization_report *report = report_of(model);
  return report && index < report->wide_tensors.count ? &report->wide_tensors.items[index] : NULL;
}

const nntc_quantized_layer_info *nntc_model_quantized_layer(const nntc_model *model, size_t index) {
  const nntc_quantization_report *report = report_of(model);
  return report && index < report->layers.count ? &report->layers.items[index] : NULL;
}

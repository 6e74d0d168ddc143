#include "api/handles.h"
#include "nntrainer-c/integer/quantize_model.h"

nntc_status nntc_model_quantize(nntc_model *model, const nntc_integer_options *options, const char *path) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE_GIVEN(path);
  NNTC_REQUIRE(options && options->struct_size == sizeof *options,
               "the options are null, or their struct_size is wrong");
  NNTC_REQUIRE(options->activations && nntc_code_type_named(options->activations),
               "activations must be qint8, uint8 or qint16");
  NNTC_REQUIRE((unsigned)options->calibration <= NNTC_CALIBRATE_LEAST_ERROR, "there is no such calibration");
  NNTC_REQUIRE(options->samples >= (options->inputs ? 1 : 0), "there are no samples");
  for (size_t i = 0; i < options->source_count; i++) {
    NNTC_REQUIRE(options->sources && options->sources[i], "a source is null");
  }
  return nntc_engine_quantize(model->engine, options, path);
}

const nntc_quantized_layer_info *nntc_model_quantized_layer(const nntc_model *model, size_t index) {
  return model && model->engine && index < model->engine->saved.layers.count ? &model->engine->saved.layers.items[index]
                                                                             : NULL;
}

// Writing and opening bundles. What must not fail throws if it does.
#ifndef NNTC_TEST_SUPPORT_BUNDLES_H
#define NNTC_TEST_SUPPORT_BUNDLES_H

#include "test/support/model.h"
#include "test/support/tensors.h"

namespace bundles {

inline std::string BundleOf(const Model &model, const char *dtype = nullptr, uint32_t flags = 0) {
  std::string bytes;
  const auto append = [](void *to, int64_t, const void *part, size_t count) {
    static_cast<std::string *>(to)->append(static_cast<const char *>(part), count);
    return true;
  };
  const nntc_destination to = nntc_to_callback(append, &bytes);
  Must(nntc_model_save_weights_to(model, &to, dtype, flags | NNTC_SAVE_MODEL));
  return bytes;
}

inline nntc_status TryOpening(Model &model, nntc_file file, const std::string &words, nntc_mode mode) {
  const nntc_status status = nntc_model_read(model, &file);
  if (status != NNTC_OK) return status;
  model.Set(words);
  return nntc_model_compile(model, mode);
}

inline Model ModelFrom(nntc_file file, const std::string &words = "", nntc_mode mode = NNTC_INFERENCE) {
  Model model;
  Must(TryOpening(model, file, words, mode));
  return model;
}

inline Model ModelFrom(const std::string &bytes, const std::string &words = "", nntc_mode mode = NNTC_INFERENCE) {
  return ModelFrom(nntc_file_in_buffer(bytes.data(), bytes.size()), words, mode);
}

// Unlike Model::Predict, it does not accept initial weights.
inline nntc_status TryPredicting(const Model &model, const Floats &input, Floats *output) {
  output->resize(static_cast<size_t>(nntc_model_port(model, NNTC_PORT_OUTPUT, 0)->elements));
  const float *in = input.data();
  float *out = output->data();
  return nntc_model_predict(model, 1, &in, &out);
}

// Takes one sample for a model of one input.
inline Floats Prediction(const Model &model, const Floats &input) {
  Floats output;
  Must(TryPredicting(model, input, &output));
  return output;
}

}  // namespace bundles

#endif

// Models that are imported from the ONNX files of tests. What must not fail throws if it does.
#ifndef NNTC_TEST_SUPPORT_IMPORTED_H
#define NNTC_TEST_SUPPORT_IMPORTED_H

#include "nntc/file.h"
#include "test/support/model.h"
#include "test/support/onnx_file.h"
#include "test/support/tensors.h"

extern "C" {
#include "nntrainer-c/frontends/onnx/import.h"
}

namespace onnx_file {

inline Array Drawn(const Dims &shape, uint64_t seed, double low = -1, double high = 1) {
  return {shape, Dice(seed).Uniform(CountOf(shape), low, high)};
}

inline Array Filled(const Dims &shape, float value) { return {shape, Floats(CountOf(shape), value)}; }

inline nntc_status TryImporting(Model &model, const OnnxFile &file, const std::string &words, nntc_mode mode) {
  const std::string bytes = file.Bytes();
  const nntc_file buffer = nntc_file_in_buffer(bytes.data(), bytes.size());
  const nntc_status status = nntc_model_read(model, &buffer);
  if (status != NNTC_OK) return status;
  model.Set(words);
  return nntc_model_compile(model, mode);
}

inline nntc_status TryImporting(const OnnxFile &file, const std::string &words = "", nntc_mode mode = NNTC_INFERENCE) {
  Model model;
  return TryImporting(model, file, words, mode);
}

inline Model Imported(const OnnxFile &file, const std::string &words = "", const nntc_context *context = nullptr) {
  Model model(context);
  Must(TryImporting(model, file, words, NNTC_INFERENCE));
  return model;
}

// It trains by SGD with a rate of 1, so a step subtracts the gradient of the mean squared error.
inline Model ImportedToTrain(const OnnxFile &file, int64_t batch, const std::string &words = "",
                             const nntc_context *context = nullptr) {
  Model model(context);
  const std::string settings =
      "[Model] loss=mse batch_size=" + std::to_string(batch) + " [Optimizer] type=sgd learning_rate=1 ";
  Must(TryImporting(model, file, settings + words, NNTC_TRAINING));
  return model;
}

// Returns the first output.
inline Array RunOnce(const Model &model, const std::vector<Array> &inputs) {
  std::vector<::Tensor> tensors;
  tensors.reserve(inputs.size());
  for (const Array &input : inputs) tensors.push_back(::Tensor::Of(input.shape, input.values));
  const std::vector<nntc_tensor *> pointers(tensors.begin(), tensors.end());
  std::vector<nntc_tensor *> made(model.PortNames(NNTC_PORT_OUTPUT).size());
  Must(nntc_model_run_once(model, pointers.data(), made.data()));
  const std::vector<::Tensor> outputs(made.begin(), made.end());
  return {outputs[0].Sizes(), outputs[0].Values()};
}

inline Array RunOnce(const OnnxFile &file, const std::vector<Array> &inputs) { return RunOnce(Imported(file), inputs); }

inline testing::AssertionResult IsNear(const Array &actual, const Array &expected) {
  if (actual.shape != expected.shape)
    return testing::AssertionFailure() << actual << " is not shaped like " << expected;
  return Matches(actual.values, Around(expected.values), 64);
}

// Compares a step with central differences of the loss, for each element of each weight that is named.
inline void ExpectStepFollowsGradient(const OnnxFile &file, const std::vector<Array> &inputs, const Strings &weights) {
  Model model = ImportedToTrain(file, inputs[0].shape[0]);
  const Array label = Drawn(RunOnce(model, inputs).shape, 99);
  const auto loss_with = [&](const std::string &name, const Floats &values) {
    Must(nntc_model_set_weight(model, name.c_str(), values.data(), static_cast<int64_t>(values.size())));
    const Floats y = RunOnce(model, inputs).values;
    double sum = 0;
    for (size_t i = 0; i < y.size(); i++) sum += std::pow(y[i] - label.values[i], 2);
    return sum / static_cast<double>(y.size());
  };
  const NamedArrays before = model.Weights();
  NamedArrays gradients;
  for (const std::string &name : weights) {
    const Floats &original = before.at(name).values;
    for (size_t i = 0; i < original.size(); i++) {
      Floats up = original, down = original;
      up[i] += 0.004f;
      down[i] -= 0.004f;
      gradients[name].values.push_back(static_cast<float>((loss_with(name, up) - loss_with(name, down)) / 0.008));
    }
    loss_with(name, original);
  }
  Batch batch;
  for (const Array &input : inputs) batch.push_back(input.values);
  model.Step(batch, {label.values});
  const NamedArrays after = model.Weights();
  for (const auto &[name, gradient] : gradients) {
    for (size_t i = 0; i < gradient.values.size(); i++) {
      EXPECT_NEAR(before.at(name).values[i] - after.at(name).values[i], gradient.values[i],
                  1e-3 + 1e-2 * std::abs(gradient.values[i]))
          << name << " at " << i;
    }
  }
}

// Traces the file for inputs of these shapes, and returns the names of its ops apart from reshapes and broadcasts.
inline Strings TracedOps(const OnnxFile &file, const std::vector<Dims> &shapes) {
  const std::string bytes = file.Bytes();
  const nntc_backbone_request request = {nntc_file_in_buffer(bytes.data(), bytes.size())};
  nntc_backbone *backbone;
  Must(nntc_onnx_open(nullptr, &request, &backbone));
  nntc_region region = {nntc_context_or_default(nullptr)};
  nntc_graph g;
  Must(nntc_graph_init(&g, &region, &region));
  nntc_parameters table = {&region};
  nntc_parameter_scope scope = {&table};
  std::vector<nntc_value> inputs, outputs(backbone->outputs.count), layers(backbone->layers.count);
  for (size_t i = 0; i < shapes.size(); i++)
    inputs.push_back(nntc_graph_add_batch(&g, Shape(shapes[i]), backbone->inputs.items[i].dtype));
  nntc_builder b = {
      .graph = &g, .parameters = &scope, .name = "net", .inputs = inputs.data(), .input_count = inputs.size()};
  backbone->forward(backbone, &b, outputs.data(), layers.data());
  Strings names;
  for (size_t i = 0; i < g.ops.count; i++) {
    const std::string name = g.ops.items[i].type->name;
    if (name != "reshape" && name != "broadcast") names.push_back(name);
  }
  nntc_region_release(&region);
  backbone->close(backbone);
  Must(g.status);
  return names;
}

}  // namespace onnx_file

#endif

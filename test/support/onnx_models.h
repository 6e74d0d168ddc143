// Small ONNX networks, and the INI layers that compute the same.
#ifndef NNTC_TEST_SUPPORT_ONNX_MODELS_H
#define NNTC_TEST_SUPPORT_ONNX_MODELS_H

#include "test/support/onnx_file.h"
#include "test/support/tensors.h"

namespace onnx_models {

using namespace onnx_file;

inline Array Uniform(const Dims &shape, uint64_t seed, double low = -0.5, double high = 0.5) {
  return {shape, Dice(seed).Uniform(CountOf(shape), low, high)};
}

inline NamedArrays CnnWeights(uint64_t seed = 1) {
  return {{"conv.weight", Uniform({8, 3, 3, 3}, seed)},
          {"bn.weight", Uniform({8}, seed + 1, 0.5, 1.5)},
          {"bn.bias", Uniform({8}, seed + 2)},
          {"bn.running_mean", Uniform({8}, seed + 3)},
          {"bn.running_var", Uniform({8}, seed + 4, 0.5, 1)},
          {"fc.weight", Uniform({4, 8}, seed + 5)},
          {"fc.bias", Uniform({4}, seed + 6)}};
}

// It lacks an output. Its values include "pooled", of N:8:1:1, "features", of N:8, and "logits", of N:4.
inline OnnxFile CnnBody(const Dims &input = {kFree, 3, 6, 6}, const NamedArrays &weights = CnnWeights()) {
  OnnxFile file;
  for (const auto &[name, array] : weights) file.Weight(name, array);
  return file.Input("Image", input)
      .Node("Conv", {"Image", "conv.weight"}, {"c"}, Ints("pads", {1, 1, 1, 1}))
      .Node("BatchNormalization", {"c", "bn.weight", "bn.bias", "bn.running_mean", "bn.running_var"}, {"n"})
      .Node("Relu", {"n"}, {"r"})
      .Node("GlobalAveragePool", {"r"}, {"pooled"})
      .Node("Flatten", {"pooled"}, {"features"})
      .Node("Gemm", {"features", "fc.weight", "fc.bias"}, {"logits"}, Int("transB", 1));
}

inline std::string Cnn(const Dims &input = {kFree, 3, 6, 6}, const NamedArrays &weights = CnnWeights()) {
  return CnnBody(input, weights).Output("logits").Bytes();
}

inline const std::string kCnnFeatures =
    "[conv] type=conv2d input_shape=3:6:6 filters=8 kernel_size=3,3 padding=same disable_bias=true "
    "[bn] type=batch_normalization epsilon=1e-5 momentum=0.9 activation=relu "
    "[pool] type=pooling2d pooling=global_average flatten=true ";
inline const std::string kCnnTwin = kCnnFeatures + "[fc] type=fully_connected unit=4 ";

inline NamedArrays TaggerWeights() {
  return {
      {"embed.weight", Uniform({20, 8}, 1)}, {"q_proj.weight", Uniform({8, 8}, 2)}, {"out.weight", Uniform({5, 8}, 3)}};
}

// Token ids of any length to 5 logits for each, with its matrices behind Transpose nodes, as PyTorch writes them.
inline std::string Tagger() {
  OnnxFile file;
  for (const auto &[name, array] : TaggerWeights()) file.Marked(name, "PARAMETER", array);
  return file.Input("ids", {kFree, kFree}, kInt64)
      .Node("Gather", {"embed.weight", "ids"}, {"embedded"})
      .Node("Transpose", {"q_proj.weight"}, {"q"})
      .Node("MatMul", {"embedded", "q"}, {"projected"})
      .Node("Tanh", {"projected"}, {"hidden"})
      .Node("Transpose", {"out.weight"}, {"o"})
      .Node("MatMul", {"hidden", "o"}, {"tags"})
      .Output("tags")
      .Bytes();
}

inline const std::string kTaggerTwin =
    "[embed] type=embedding input_shape=length in_dim=20 out_dim=8 "
    "[q_proj] type=fully_connected unit=8 disable_bias=true activation=tanh "
    "[out] type=fully_connected unit=5 disable_bias=true ";

inline Array Indices(const Dims &shape, int64_t limit, uint64_t seed) {
  Array array{shape, Floats(CountOf(shape))};
  Dice dice(seed);
  for (float &value : array.values) value = static_cast<float>(dice.Between(0, limit - 1));
  return array;
}

}  // namespace onnx_models

#endif

// Files in QDQ form run in integer kernels, with the files' own codes and scales.
#include <fstream>
#include <sstream>

#include "test/support/imported.h"
#include "test/support/ops_run.h"

namespace onnx_file {
namespace {

const std::string kRecordedQdq = NNTC_SOURCE_DIR "/test/nntrainer-c/frontends/recorded_qdq/";

Array RecordedQdqArray(const std::string &name) {
  std::stringstream bytes;
  bytes << std::ifstream(kRecordedQdq + name + ".npy").rdbuf();
  return ParseNpy(bytes.str());
}

Model RecordedQdqModel(const std::string &name, const std::string &words = "", nntc_mode mode = NNTC_INFERENCE) {
  Model model;
  const std::string path = kRecordedQdq + name + ".onnx";
  const nntc_file file = nntc_file_at(path.c_str());
  Must(nntc_model_read(model, &file));
  model.Set("[Model] batch_size=4 " + words);
  model.Compile(mode);
  return model;
}

std::string DtypeOfWeight(Model &model, const std::string &name) {
  for (size_t i = 0; const nntc_buffer_info *weight = nntc_model_buffer(model, i); i++) {
    if (weight->name == name) return weight->dtype;
  }
  return "missing";
}

TEST(OnnxQdq, FilesFromOnnxRuntimeRunInIntegersAndGiveItsResults) {
  const Array x = RecordedQdqArray("x");
  for (const std::string name : {"uint8_per_channel", "int8_per_tensor"}) {
    SCOPED_TRACE(name);
    Model model = RecordedQdqModel(name);
    EXPECT_STREQ(nntc_model_plan(model)->activations, "qint8");
    for (const char *weight : {"first.weight", "depthwise.weight", "dense.weight", "last.weight"}) {
      EXPECT_EQ(DtypeOfWeight(model, weight), "qint8") << weight;
    }
    Floats y;
    const auto ops = OpsRunBy(model, [&] { y = model.Predict({x.values})[0]; });
    EXPECT_EQ(ops.count("integer_conv2d"), 2);
    EXPECT_EQ(ops.count("integer_linear"), 2);
    EXPECT_EQ(ops.count("integer_arithmetic"), 2);
    EXPECT_EQ(ops.count("integer_pool"), 1);
    EXPECT_EQ(ops.count("quantize"), 1);
    EXPECT_EQ(ops.count("dequantize"), 1);
    const Floats expected = RecordedQdqArray(name).values;
    const auto [low, high] = std::minmax_element(expected.begin(), expected.end());
    EXPECT_THAT(y, testing::Pointwise(testing::FloatNear(1.01f * (*high - *low) / 255), expected));
  }
}

TEST(OnnxQdq, SavedWeightsLoadBackExactly) {
  const TempFolder folder;
  const Array x = RecordedQdqArray("x");
  Model model = RecordedQdqModel("int8_per_tensor");
  const Batch before = model.Predict({x.values});
  ASSERT_OK(model.Save(folder / "weights"));
  ASSERT_OK(model.Load({folder / "weights"}));
  EXPECT_EQ(model.Predict({x.values}), before);
}

TEST(OnnxQdq, ANewHeadTrainsBehindTheIntegerKernels) {
  Model model = RecordedQdqModel("uint8_per_channel", "loss=mse [head] type=fully_connected unit=2", NNTC_TRAINING);
  const NamedArrays before = model.Weights();
  EXPECT_EQ(OpsRunBy(model, [&] { model.RandomStep(4, 1); }).count("integer_conv2d"), 2);
  for (const auto &[name, after] : model.Weights()) {
    EXPECT_EQ(after == before.at(name), name.find("head.") == std::string::npos) << name;
  }
}

OnnxFile &RoundTo(OnnxFile &file, const std::string &x, const std::string &y, float scale, uint8_t zero_point) {
  return file.Scalar(y + "_scale", scale)
      .Initializer(Tensor(y + "_zero", kUint8, {}, Raw(std::vector<uint8_t>{zero_point})))
      .Node("QuantizeLinear", {x, y + "_scale", y + "_zero"}, {y + "_codes"})
      .Node("DequantizeLinear", {y + "_codes", y + "_scale", y + "_zero"}, {y});
}

double Rounded(double x, double scale, int zero_point) {
  return (std::clamp(std::nearbyint(x / scale) + zero_point, 0.0, 255.0) - zero_point) * scale;
}

// The range of the result holds more than the clamp lets through, and the codes of the weight do not fill theirs.
TEST(OnnxQdq, AClampBeforeTheRoundingIsPartOfTheKernel) {
  const std::vector<int8_t> codes = {3, -40, 17, 90, -5, 21};
  OnnxFile file;
  file.Input("x", {kFree, 3}).Initializer(Tensor("w", kInt8, {2, 3}, Raw(codes))).Scalar("w_scale", 0.0131f);
  RoundTo(file, "x", "a", 0.0173f, 120)
      .Scalar("low", -0.3f)
      .Scalar("high", 0.5f)
      .Node("DequantizeLinear", {"w", "w_scale"}, {"weight"})
      .Node("Gemm", {"a", "weight"}, {"b"}, Int("transB", 1))
      .Node("Clip", {"b", "low", "high"}, {"c"});
  RoundTo(file, "c", "y", 0.011f, 100).Output("y");

  const Array x = Drawn({16, 3}, 1, -2, 2);
  Floats expected, y;
  for (int i = 0; i < 16 * 2; i++) {
    double sum = 0;
    for (int k = 0; k < 3; k++) sum += Rounded(x.values[i / 2 * 3 + k], 0.0173f, 120) * codes[i % 2 * 3 + k] * 0.0131f;
    expected.push_back(static_cast<float>(Rounded(std::clamp(sum, -0.3, 0.5), 0.011f, 100)));
  }
  Model model = Imported(file, "[Model] batch_size=16");
  const auto ops = OpsRunBy(model, [&] { y = model.Predict({x.values})[0]; });
  EXPECT_EQ(ops.count("integer_linear"), 1);
  EXPECT_EQ(ops.count("clip"), 0);
  EXPECT_THAT(y, testing::Pointwise(testing::FloatNear(1e-6f), expected));
}

// A matrix of [in, out] in 4 bits has blocks down its columns, with zero points and a negative scale.
TEST(OnnxQdq, WeightsKeepTheirCodesWhateverTheirScheme) {
  const std::vector<int> codes = {-8, 7, 3, -2, 0, 5, -6, 1, 4, -7}, zero_points = {0, 2, -3, 1, 7, -8};
  const Floats scales = {0.5f, -0.25f, 0.125f, 1, 0, 2};
  const auto packed = [](const std::vector<int> &numbers) {
    std::string bytes;
    for (size_t i = 0; i < numbers.size(); i += 2)
      bytes += static_cast<char>((numbers[i] & 15) | (numbers[i + 1] & 15) << 4);
    return bytes;
  };
  const Type int4 = static_cast<Type>(22);
  const OnnxFile file =
      OnnxFile(21)
          .Input("x", {kFree, 5})
          .Initializer(Tensor("w", int4, {5, 2}, packed(codes)))
          .Initializer(Tensor("zero", int4, {3, 2}, packed(zero_points)))
          .Weight("scale", {{3, 2}, scales})
          .Node("DequantizeLinear", {"w", "scale", "zero"}, {"weight"}, Int("axis", 0) + Int("block_size", 2))
          .Node("MatMul", {"x", "weight"}, {"y"})
          .Output("y");
  Array identity = Filled({5, 5}, 0), expected = Filled({5, 2}, 0);
  for (int i = 0; i < 10; i++) {
    identity.values[i / 2 * size_t{6}] = 1;
    const int group = i / 4 * 2 + i % 2;
    expected.values[i] = static_cast<float>(codes[i] - zero_points[group]) * scales[group];
  }
  Model model = Imported(file);
  EXPECT_THAT(DtypeOfWeight(model, "w"), testing::StartsWith("uint4"));
  EXPECT_THAT(RunOnce(model, {identity}).values, testing::Pointwise(testing::FloatEq(), expected.values));
}

TEST(OnnxQdq, APairThatDisagreesIsComputedAsItStands) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {kFree, 3})
                            .Scalar("in", 0.5f)
                            .Scalar("out", 2)
                            .Node("QuantizeLinear", {"x", "in"}, {"codes"})
                            .Node("DequantizeLinear", {"codes", "out"}, {"y"})
                            .Output("y");
  EXPECT_THAT(RunOnce(file, {{{1, 3}, {-1, 1.2f, 200}}}).values, testing::ElementsAre(0, 4, 510));
}

}  // namespace
}  // namespace onnx_file

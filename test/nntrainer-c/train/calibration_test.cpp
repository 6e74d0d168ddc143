// Quantizing must not ruin a model. The oracle is the float model, compared with the saved file in plain loops.
#include <cmath>
#include <random>

#include "test/support/command.h"
#include "test/support/tensors.h"

namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Samples of normal noise, in which each column has its own scale.
Array Normal(int64_t samples, const Floats &scales, uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Array array = {{samples, static_cast<int64_t>(scales.size())}, {}};
  for (int64_t i = 0; i < samples; i++) {
    for (float scale : scales) array.values.push_back(scale * normal(random));
  }
  return array;
}

int64_t Largest(const Floats &values, size_t row, size_t width) {
  const auto begin = values.begin() + static_cast<std::ptrdiff_t>(row * width);
  return std::max_element(begin, begin + static_cast<std::ptrdiff_t>(width)) - begin;
}

double Agreement(const Floats &a, const Floats &b, size_t width) {
  EXPECT_EQ(a.size(), b.size());
  double same = 0;
  for (size_t row = 0; row < a.size() / width; row++) same += Largest(a, row, width) == Largest(b, row, width);
  return same * static_cast<double>(width) / static_cast<double>(a.size());
}

// The root mean square error of the worst column, over that column's standard deviation.
double ColumnError(const Floats &actual, const Floats &expected, size_t width) {
  if (actual.size() != expected.size() || expected.empty()) return INFINITY;
  double worst = 0;
  const double rows = static_cast<double>(expected.size()) / static_cast<double>(width);
  for (size_t column = 0; column < width; column++) {
    double mean = 0, spread = 0, noise = 0;
    for (size_t i = column; i < expected.size(); i += width) mean += expected[i] / rows;
    for (size_t i = column; i < expected.size(); i += width) {
      spread += std::pow(expected[i] - mean, 2);
      noise += std::pow(actual.at(i) - expected[i], 2);
    }
    if (std::isnan(noise)) return INFINITY;
    worst = std::max(worst, std::sqrt(noise / spread));
  }
  return worst;
}

class Calibration : public CommandTest {
 protected:
  nntc_status Quantize(const Model &model, const Batch &samples, int64_t count, nntc_integer_options options = {}) {
    std::vector<const float *> inputs;
    for (const Floats &port : samples) inputs.push_back(port.data());
    options.struct_size = sizeof options;
    if (!options.activations) options.activations = "qint8";
    options.inputs = inputs.data();
    options.samples = count;
    return nntc_model_quantize(model, &options, path.c_str());
  }
  // With its initial weights, but for those that are given.
  static Model Weighted(const std::string &words, const NamedArrays &weights = {}, nntc_mode mode = NNTC_INFERENCE) {
    Model model = Compiled(words, mode);
    model.SetWeights(model.Weights());
    if (!weights.empty()) model.SetWeights(weights);
    return model;
  }
  Model Loaded(const std::string &words, nntc_mode mode = NNTC_INFERENCE) {
    Model model = Compiled(words, mode);
    EXPECT_OK(model.Load({path}));
    return model;
  }
  static Strings Wide(const Model &model) {
    Strings names;
    const nntc_wide_tensor_info *tensor;
    for (size_t i = 0; (tensor = nntc_model_wide_tensor(model, i)); i++) {
      names.push_back(tensor->name + std::string("=") + tensor->dtype);
    }
    return names;
  }
  bool HasVersion(const std::string &version) {
    return folder.Read("integer").find("\"nntc.format_version\":\"" + version + '"') != std::string::npos;
  }

  const std::string path = folder / "integer";
};

const std::string kDense =
    "[Model] batch_size=16 [x] type=input input_shape=4 [h] type=fully_connected unit=16 activation=relu "
    "[y] type=fully_connected unit=2 ";

TEST_F(Calibration, AWellBehavedModelStaysInEightBitsAndReportsItsError) {
  Model model = Weighted(kDense);
  const Batch x = {Normal(200, Floats(4, 1), 1).values};
  EXPECT_EQ(nntc_model_quantization(model), nullptr);
  ASSERT_OK(Quantize(model, x, 200));
  EXPECT_EQ(Wide(model), Strings{});
  EXPECT_THAT(folder.Read("integer"), HasSubstr("\"nntc.activations\":\"qint8\""));
  const double error = ColumnError(Loaded(kDense).Predict(x)[0], model.Predict(x)[0], 2);
  EXPECT_LT(error, 0.04);
  const nntc_quantization_info *info = nntc_model_quantization(model);
  EXPECT_NEAR(info->output_error, error, 0.4 * error);
  EXPECT_EQ(info->samples, 200);
  EXPECT_FALSE(info->has_top1_agreement);
}

TEST_F(Calibration, OutliersOfAnySizeSpoilNoOtherSample) {
  const Batch clean = {Normal(400, Floats(4, 1), 1).values};
  for (float outlier : {9999.f, -9999.f, 1e12f, 1e30f, 3e38f}) {
    for (int count : {1, 5}) {
      Model model = Weighted(kDense);
      Batch x = clean;
      for (int i = 0; i < count; i++) x[0][301 * i + 2] = outlier;
      ASSERT_OK(Quantize(model, x, 400));
      EXPECT_EQ(nntc_model_quantization(model)->outliers, count);
      EXPECT_EQ(Wide(model).empty(), count == 1 || outlier > 1e19) << count << " of " << outlier;
      EXPECT_LT(ColumnError(Loaded(kDense).Predict(clean)[0], model.Predict(clean)[0], 2), 0.06) << outlier;
    }
  }
}

// The sign of column 0 tells class 0 from class 1. Class 2 has a value above 8 in column 1.
const std::string kRare =
    "[Model] batch_size=50 loss=cross [y] type=fully_connected input_shape=2 unit=3 activation=softmax ";
const NamedArrays kRareWeights = {{"y.weight", {{3, 2}, {-3, 0, 3, 0, 0, 5}}}, {"y.bias", {{3}, {0, 0, -40}}}};

Array WithRareRows(int64_t samples, int64_t rare, float value) {
  Array x = Normal(samples, {1, 1}, 1);
  for (int64_t i = 0; i < rare; i++) x.values[2 * (i * samples / rare) + 1] = value;
  return x;
}

int64_t CountOfClass(const Floats &values, size_t width, int64_t wanted) {
  int64_t count = 0;
  for (size_t row = 0; row < values.size() / width; row++) count += Largest(values, row, width) == wanted;
  return count;
}

TEST_F(Calibration, ARareClassSurvivesAndTheAgreementIsThatOfAllSamples) {
  for (float value : {12.f, 500.f, 1e7f}) {
    for (int64_t rare : {1, 2, 10}) {
      SCOPED_TRACE(testing::Message() << rare << " of " << value);
      const Batch x = {WithRareRows(1000, rare, value).values};
      Model model = Weighted(kRare, kRareWeights);
      ASSERT_OK(Quantize(model, x, 1000));
      const Floats actual = Loaded(kRare).Predict(x)[0];
      EXPECT_EQ(CountOfClass(actual, 3, 2), rare);
      const double agreement = Agreement(actual, model.Predict(x)[0], 3);
      EXPECT_GT(agreement, 0.97);
      EXPECT_NEAR(nntc_model_quantization(model)->top1_agreement, agreement, 1e-9);
    }
  }
}

TEST_F(Calibration, ACorruptSampleIsClampedButStillCountsInTheAgreement) {
  Batch x = {WithRareRows(100, 10, 12).values};
  // Its class is 2, and is 1 once both values are clamped.
  x[0][2] = 9000;
  x[0][3] = 9999;
  Model model = Weighted(kRare, kRareWeights);
  ASSERT_OK(Quantize(model, x, 100));
  EXPECT_THAT(Wide(model), Not(Contains(HasSubstr("range"))));
  const double agreement = Agreement(Loaded(kRare).Predict(x)[0], model.Predict(x)[0], 3);
  EXPECT_LT(agreement, 1);
  EXPECT_NEAR(nntc_model_quantization(model)->top1_agreement, agreement, 1e-9);
}

TEST_F(Calibration, OutliersThatClampingDoesNotChangeWidenNothing) {
  Array x = Normal(1000, {1, 1}, 1);
  for (size_t i = 0; i < 2000; i += 200) x.values[i] = 9999;
  Model model = Weighted(kRare, {{"y.weight", {{3, 2}, {-3, 0, 3, 0, 0, 1}}}});
  ASSERT_OK(Quantize(model, {x.values}, 1000));
  EXPECT_EQ(nntc_model_quantization(model)->outliers, 10);
  EXPECT_THAT(Wide(model), ElementsAre("y.softmax=fp32"));
}

TEST_F(Calibration, AModelThatLosesARareClassIsRefused) {
  const Batch x = {WithRareRows(1000, 5, 500).values};
  EXPECT_FAILS(Quantize(Weighted(kRare, kRareWeights), x, 1000, {.flags = NNTC_INTEGER_UNIFORM}), NNTC_CHECK_FAILED,
               "class 2");
  EXPECT_EQ(folder.Names(), Strings{});
}

TEST_F(Calibration, TheRarePositivesOfASigmoidSurvive) {
  const std::string words =
      "[Model] batch_size=50 loss=cross [y] type=fully_connected input_shape=2 unit=1 activation=sigmoid";
  const Batch x = {WithRareRows(1000, 5, 500).values};
  Model model = Weighted(words, {{"y.weight", {{1, 2}, {1, 1}}}, {"y.bias", {{1}, {-10}}}});
  ASSERT_OK(Quantize(model, x, 1000));
  const Floats actual = Loaded(words).Predict(x)[0];
  for (size_t i = 0; i < 1000; i++) EXPECT_EQ(actual[i] > 0.5, x[0][2 * i + 1] == 500) << i;
  EXPECT_TRUE(nntc_model_quantization(model)->has_top1_agreement);
}

TEST_F(Calibration, TheRareSpikesOfARegressionSurvive) {
  const Batch clean = {Normal(1000, Floats(4, 1), 1).values};
  Batch x = clean;
  for (size_t i = 0; i < 4000; i += 801) x[0][i] = 400;
  Model model = Weighted(kDense);
  ASSERT_OK(Quantize(model, x, 1000));
  for (const Batch &inputs : {x, clean}) {
    EXPECT_LT(ColumnError(Loaded(kDense).Predict(inputs)[0], model.Predict(inputs)[0], 2), 0.06);
  }
}

TEST_F(Calibration, OutliersDoNotHideTheErrorOfOutputsThatOtherwiseLieBetweenZeroAndOne) {
  const std::string words = "[Model] batch_size=50 [y] type=fully_connected input_shape=2 unit=1";
  Model model = Weighted(words, {{"y.weight", {{1, 2}, {0.05f, 0.05f}}}, {"y.bias", {{1}, {0.5f}}}});
  ASSERT_OK(Quantize(model, {WithRareRows(1000, 5, 9999).values}, 1000));
  const Batch clean = {Normal(1000, {1, 1}, 1).values};
  EXPECT_LT(ColumnError(Loaded(words).Predict(clean)[0], model.Predict(clean)[0], 1), 0.06);
}

TEST_F(Calibration, TheDefaultDrawFindsARareClassInALargeDataset) {
  ASSERT_OK(Weighted(kRare, kRareWeights).Save(folder / "w"));
  folder.Write("m.ini", IniText(kRare));
  for (float value : {12.f, 500.f}) {
    const Array x = WithRareRows(30000, 3, value);
    folder.Write("x.npy", Npy(x));
    const Outcome done = Nntc("quantize m.ini --load w --save integer --activations qint8 --input x.npy --no-eval");
    ASSERT_EQ(done.status, 0) << done.err;
    EXPECT_EQ(CountOfClass(Loaded(kRare).Predict({x.values})[0], 3, 2), 3) << value;
  }
}

// The hidden unit is active for about one sample in 5,000, none of whose inputs is extreme.
TEST_F(Calibration, TheDefaultDrawFindsARareHiddenActivation) {
  const std::string words =
      "[Model] batch_size=100 [h] type=fully_connected input_shape=16 unit=1 activation=relu "
      "[y] type=fully_connected unit=1";
  Model model =
      Weighted(words, {{"h.weight", {{1, 16}, Floats(16, 1)}}, {"h.bias", {{1}, {-14}}}, {"y.weight", {{1, 1}, {1}}}});
  ASSERT_OK(model.Save(folder / "w"));
  folder.Write("m.ini", IniText(words));
  const Array x = Normal(30000, Floats(16, 1), 1);
  folder.Write("x.npy", Npy(x));
  const Outcome done = Nntc("quantize m.ini --load w --save integer --activations qint8 --input x.npy --no-eval");
  ASSERT_EQ(done.status, 0) << done.err;
  EXPECT_LT(ColumnError(Loaded(words).Predict({x.values})[0], model.Predict({x.values})[0], 1), 0.1);
}

TEST_F(Calibration, TrainingKeepsARareClass) {
  const Array x = WithRareRows(1000, 5, 500);
  Array y = {{1000}, {}};
  for (size_t i = 0; i < 2000; i += 2) y.values.push_back(x.values[i + 1] == 500 ? 2.f : x.values[i] > 0);
  const std::string words = kRare + Dataset(folder, "train_set", x, y) + "[Optimizer] learning_rate=1e-6 [Model] ";
  Model aware = Compiled(words + "activation_dtype=qint8");
  aware.SetWeights(kRareWeights);
  ASSERT_OK(aware.Train());
  ASSERT_OK(aware.Save(path));
  EXPECT_EQ(CountOfClass(Loaded(words).Predict({x.values})[0], 3, 2), 5);
}

TEST_F(Calibration, ALongTailIsNeitherCutOffNorLeftToSwampTheRest) {
  Batch x = {Normal(500, Floats(4, 2), 2).values};
  for (float &value : x[0]) value = std::exp(value);
  Model model = Weighted(kDense);
  ASSERT_OK(Quantize(model, x, 500));
  EXPECT_EQ(nntc_model_quantization(model)->outliers, 0);
  const Floats expected = model.Predict(x)[0], actual = Loaded(kDense).Predict(x)[0];
  const size_t top = static_cast<size_t>(Largest(expected, 0, expected.size()));
  EXPECT_NEAR(actual[top] / expected[top], 1, 0.03);
  int close = 0;
  for (size_t i = 0; i < expected.size(); i++) close += std::abs(actual[i] - expected[i]) < 0.2 * std::abs(expected[i]);
  EXPECT_GT(close, 850);
}

TEST_F(Calibration, InputsOfUnlikeScaleSurviveWithOrWithoutANormalization) {
  const std::string normalized =
      "[Model] batch_size=16 [x] type=input input_shape=3 [n] type=batch_normalization "
      "epsilon=1e-12 [y] type=fully_connected unit=1";
  const std::string plain = "[Model] batch_size=16 [x] type=input input_shape=3 [y] type=fully_connected unit=1";
  for (float scale : {300.f, 1e6f}) {
    const Batch x = {Normal(300, {scale, 1, 1}, 3).values};
    Model first =
        Weighted(normalized, {{"n.running_var", {{3}, {scale * scale, 1, 1}}}, {"y.weight", {{1, 3}, {1, 1, 1}}}});
    ASSERT_OK(Quantize(first, x, 300));
    EXPECT_THAT(Wide(first), ElementsAre(scale < 1000 ? "n.range=qint16" : "n.range=fp32"));
    EXPECT_TRUE(HasVersion("3"));
    EXPECT_LT(ColumnError(Loaded(normalized).Predict(x)[0], first.Predict(x)[0], 1), 0.04);

    Model second = Weighted(plain, {{"y.weight", {{1, 3}, {1 / scale, 1, 1}}}});
    ASSERT_OK(Quantize(second, x, 300));
    EXPECT_THAT(Wide(second), Contains("y.weight=fp32"));
    EXPECT_LT(ColumnError(Loaded(plain).Predict(x)[0], second.Predict(x)[0], 1), 0.04);
  }
}

TEST_F(Calibration, AFinalSoftmaxOverManyClassesPicksTheClassOfItsLogits) {
  const std::string words =
      "[Model] batch_size=50 [y] type=fully_connected input_shape=16 unit=1000 activation=softmax";
  const Batch x = {Normal(300, Floats(16, 1), 4).values};
  Model model = Weighted(words);
  for (const char *type : {"qint8", "uint8", "qint16"}) {
    ASSERT_OK(Quantize(model, x, 300, {.activations = type}));
    EXPECT_THAT(Wide(model), Contains("y.softmax=fp32"));
    const double agreement = Agreement(Loaded(words).Predict(x)[0], model.Predict(x)[0], 1000);
    EXPECT_GT(agreement, 0.92) << type;
    EXPECT_NEAR(nntc_model_quantization(model)->top1_agreement, agreement, 0.02);
  }
}

TEST_F(Calibration, AConcatOfUnlikeRangesKeepsEachPartInEitherOrder) {
  for (const std::string parts : {"box,score", "score,box"}) {
    for (float size : {500.f, 1e6f}) {
      const std::string words =
          "[Model] batch_size=8 [x] type=input input_shape=1 [box] type=fully_connected unit=1 "
          "[score] type=fully_connected unit=1 activation=sigmoid input_layers=x "
          "[both] type=concat axis=3 input_layers=" +
          parts;
      Model model = Weighted(words, {{"box.weight", {{1, 1}, {size}}}, {"score.weight", {{1, 1}, {1}}}});
      const Batch x = {Normal(100, {1}, 5).values};
      ASSERT_OK(Quantize(model, x, 100));
      EXPECT_THAT(Wide(model), ElementsAre(testing::StartsWith("both.range=")));
      EXPECT_LT(ColumnError(Loaded(words).Predict(x)[0], model.Predict(x)[0], 2), 0.04) << parts << size;
    }
  }
}

TEST_F(Calibration, MasksStillMask) {
  const std::string words =
      "[Model] batch_size=8 input_layers=x,mask [x] type=input input_shape=4 "
      "[h] type=fully_connected unit=4 [mask] type=input input_shape=4 "
      "[sum] type=addition input_layers=h,mask [p] type=activation activation=softmax "
      "[y] type=fully_connected unit=2";
  for (float hidden : {-1e4f, -1e9f, -3e38f, -INFINITY}) {
    Batch x = {Normal(100, Floats(4, 1), 6).values, Floats(400)};
    for (size_t i = 0; i < 400; i += 7) x[1][i] = hidden;
    Model model = Weighted(words);
    ASSERT_OK(Quantize(model, x, 100));
    EXPECT_THAT(Wide(model), Contains("sum.range=fp32"));
    EXPECT_LT(ColumnError(Loaded(words).Predict(x)[0], model.Predict(x)[0], 2), 0.05) << hidden;
  }
}

TEST_F(Calibration, TinyAndHugeActivationsKeepTheirValues) {
  for (float scale : {1e-9f, 1e15f, 1e25f}) {
    const Batch x = {Normal(100, Floats(4, scale), 7).values};
    Model model = Weighted(kDense);
    ASSERT_OK(Quantize(model, x, 100));
    EXPECT_LT(ColumnError(Loaded(kDense).Predict(x)[0], model.Predict(x)[0], 2), 0.05) << scale;
  }
}

// One channel of the first convolution is far larger than the others, and the second undoes that.
TEST_F(Calibration, OnlyTheSensitiveLayersOfAConvolutionalNetworkAreWide) {
  const std::string words =
      "[Model] batch_size=8 [x] type=input input_shape=2:6:6 "
      "[a] type=conv2d filters=3 kernel_size=3,3 activation=relu "
      "[p] type=pooling2d pooling=max pool_size=2,2 [b] type=conv2d filters=4 kernel_size=1,1 "
      "[n] type=batch_normalization activation=relu6 flatten=true [y] type=fully_connected unit=2 ";
  Model model = Weighted(words);
  NamedArrays weights = model.Weights();
  for (size_t i = 0; i < 18; i++) weights["a.weight"].values[i] *= 1000;
  for (size_t i = 0; i < 12; i += 3) weights["b.weight"].values[i] /= 1000;
  model.SetWeights(weights);
  const Batch x = {Normal(100, Floats(72, 1), 8).values};
  ASSERT_OK(Quantize(model, x, 100));
  EXPECT_THAT(Wide(model), testing::UnorderedElementsAre(testing::StartsWith("a.range="), "b.weight=fp32"));
  Model integer = Loaded(words);
  const Floats outputs = integer.Predict(x)[0];
  EXPECT_LT(ColumnError(outputs, model.Predict(x)[0], 2), 0.06);

  // The file decides, however it is loaded.
  EXPECT_EQ(Loaded(words + "[Model] activation_dtype=qint8").Predict(x)[0], outputs);
  ASSERT_OK(integer.Save(folder / "again"));
  Model again = Compiled(words + "[Model] activation_dtype=qint8", NNTC_INFERENCE);
  alignas(64) static char block[1 << 20];
  ASSERT_OK(nntc_model_use_memory(again, block, sizeof block));
  ASSERT_OK(again.Load({folder / "again"}));
  EXPECT_EQ(again.Predict(x)[0], outputs);
}

TEST_F(Calibration, AFarWorseModelIsSavedOnlyOnDemand) {
  const std::string words = "[Model] batch_size=16 [y] type=fully_connected input_shape=3 unit=1";
  Model model = Weighted(words, {{"y.weight", {{1, 3}, {1e-6f, 1, 1}}}});
  const Batch x = {Normal(100, {1e6f, 1, 1}, 9).values};
  EXPECT_FAILS(Quantize(model, x, 100, {.flags = NNTC_INTEGER_UNIFORM}), NNTC_CHECK_FAILED, "far worse");
  EXPECT_EQ(folder.Names(), Strings{});
  ASSERT_OK(Quantize(model, x, 100, {.flags = NNTC_INTEGER_UNIFORM | NNTC_INTEGER_FORCE}));
  EXPECT_GT(nntc_model_quantization(model)->output_error, 0.9);
  EXPECT_GT(ColumnError(Loaded(words).Predict(x)[0], model.Predict(x)[0], 1), 0.9);

  // Weights of one bit cannot tell these two apart.
  model.SetWeights({{"y.weight", {{1, 3}, {1, 0.001f, 0.001f}}}});
  EXPECT_FAILS(Quantize(model, {Normal(100, {1, 1, 1}, 9).values}, 100, {.weight_dtype = "bcq1"}), NNTC_CHECK_FAILED,
               "far worse");
}

TEST_F(Calibration, OptionsOfTheReleasedSizeStillWork) {
  const Floats x = Normal(50, Floats(4, 1), 1).values;
  const float *inputs = x.data();
  const nntc_integer_options options = {.struct_size = offsetof(nntc_integer_options, input_paths),
                                        .activations = "qint8",
                                        .inputs = &inputs,
                                        .samples = 50,
                                        .flags = ~0U};
  ASSERT_OK(nntc_model_quantize(Weighted(kDense), &options, path.c_str()));
}

TEST_F(Calibration, AFileWithUnknownOverridesIsRefused) {
  for (const std::string text : {"qint8; y.range=qint2", "qint8; =fp32", "qint8;", "qint8; x.range=fp32 frozen"}) {
    folder.Write("integer", Framed(R"({"__metadata__":{"nntc.activations":")" + text + "\"}}"));
    EXPECT_FAILS(Compiled(kDense, NNTC_INFERENCE).Load({path}), NNTC_BAD_DATA, "cannot run");
  }
}

TEST_F(Calibration, AnEmbeddingIsSavedAndHeldInEightBits) {
  const std::string words =
      "[Model] batch_size=4 float_islands=true [e] type=embedding input_shape=1 in_dim=1000 "
      "out_dim=32 [y] type=fully_connected unit=1";
  Model model = Weighted(words);
  Batch x = {Floats(100)};
  for (size_t i = 0; i < 100; i++) x[0][i] = static_cast<float>(7 * i);
  ASSERT_OK(Quantize(model, x, 100));
  EXPECT_STREQ(ReadTensor(path, "e.weight").Info().dtype, "qint8");
  Model integer = Loaded(words);
  EXPECT_LT(nntc_model_plan(integer)->state_bytes, nntc_model_plan(model)->state_bytes / 3);
  EXPECT_LT(ColumnError(integer.Predict(x)[0], model.Predict(x)[0], 1), 0.04);
}

TEST_F(Calibration, DropoutMayPartAFrozenLayerFromItsRelu6OrItsNormalization) {
  for (const std::string after : {"type=activation activation=relu6", "type=batch_normalization trainable=false"}) {
    const std::string words =
        "[Model] batch_size=16 loss=mse [Optimizer] type=sgd learning_rate=0.01 "
        "[a] type=fully_connected input_shape=4 unit=8 trainable=false "
        "[d] type=dropout dropout_rate=0.3 [r] " +
        after + " [y] type=fully_connected unit=2";
    Model floats = Weighted(words, {}, NNTC_TRAINING);
    const Batch x = {Normal(16, Floats(4, 1), 1).values}, labels = floats.RandomBatch(NNTC_PORT_LABEL, 16, 2);
    ASSERT_OK(Quantize(floats, x, 16));
    Model model = Loaded(words, NNTC_TRAINING);
    for (int step = 0; step < 3; step++) EXPECT_NEAR(model.Step(x, labels) / floats.Step(x, labels), 1, 0.1) << after;
    EXPECT_LT(ColumnError(model.Predict(x)[0], floats.Predict(x)[0], 2), 0.05) << after;
  }
}

TEST_F(Calibration, TheCommandNeedsNoLabelsAndListsWhatItKeptWide) {
  const std::string words = "[Model] loss=cross [y] type=fully_connected input_shape=4 unit=3 activation=softmax ";
  ASSERT_OK(Weighted(words).Save(folder / "w"));
  const Array x = Normal(60, Floats(4, 1), 1);
  folder.Write("x.npy", Npy(x));
  std::string table = "a,b,c,d\n";
  for (size_t i = 0; i < x.values.size(); i++) table += std::to_string(x.values[i]) + (i % 4 == 3 ? "\n" : ",");
  folder.Write("x.csv", table);
  const std::string test = Dataset(folder, "test_set", x, {{60}, Floats(60)});
  for (const std::string &data :
       Strings{"[train_set] type=npy path=x.npy" + test, "[train_set] type=csv path=x.csv", ""}) {
    folder.Write("m.ini", IniText(words + data));
    const std::string command = "quantize m.ini --load w --save integer --activations qint8 ";
    const std::string input = data.empty() ? "--input x.npy" : "";
    EXPECT_THAT(Nntc(command + input).out, testing::ContainsRegex("y.softmax +fp32")) << data;
    json_int_t samples = 0;
    const char *name = "", *dtype = "";
    const auto report = Nntc(command + input + " --json").Json("calibration");
    json_unpack(report.get(), "{s:I, s:[{s:s, s:s}]}", "samples", &samples, "wide_tensors", "name", &name, "dtype",
                &dtype);
    EXPECT_EQ(samples, 60) << data;
    EXPECT_EQ(name + std::string("=") + dtype, "y.softmax=fp32");
  }
}

// It counts the bytes that the library holds at once.
struct Meter {
  static void *Allocate(void *self, size_t bytes, size_t alignment) {
    auto *meter = static_cast<Meter *>(self);
    void *block = nullptr;
    if (posix_memalign(&block, alignment, bytes) != 0) return nullptr;
    meter->live += meter->sizes[block] = bytes;
    meter->peak = std::max(meter->peak, meter->live);
    return block;
  }
  static void Release(void *self, void *block) {
    auto *meter = static_cast<Meter *>(self);
    meter->live -= meter->sizes[block];
    std::free(block);
  }
  std::map<void *, size_t> sizes;
  size_t live = 0, peak = 0;
};

TEST_F(Calibration, ItKeepsToTheBudgetOrNamesTheBudgetThatItNeeds) {
  const std::string words =
      "[h] type=fully_connected input_shape=512 unit=2000 activation=relu "
      "[y] type=fully_connected unit=4 [Model] batch_size=4 threads=1 ";
  const Batch x = {Normal(8, Floats(512, 1), 1).values};
  EXPECT_FAILS(Quantize(Weighted(words + "memory_budget=4400000"), x, 8), NNTC_NO_MEMORY, "calibration");
  EXPECT_EQ(folder.Names(), Strings{});
  const std::string message = nntc_last_error();
  const size_t needed = std::stoul(message.substr(message.find("needs ") + 6));

  Meter meter;
  const nntc_allocator allocator = {sizeof allocator, Meter::Allocate, Meter::Release, &meter};
  nntc_context *context;
  ASSERT_OK(nntc_context_create(&allocator, &context));
  {
    Model model = Compiled(words + "memory_budget=" + std::to_string(needed), NNTC_INFERENCE, context);
    model.SetWeights(model.Weights());
    const Batch before = model.Predict(x);
    EXPECT_OK(Quantize(model, x, 8));
    EXPECT_LT(meter.peak, needed + (512 << 10));  // Compiled programs lie outside the budget.
    EXPECT_EQ(model.Predict(x), before);
  }
  nntc_context_destroy(context);
  const std::string under_budget = folder.Read("integer");
  ASSERT_OK(Quantize(Weighted(words), x, 8));
  EXPECT_EQ(folder.Read("integer"), under_budget);
}

TEST_F(Calibration, TheCommandRefusesABudgetBeforeItSaves) {
  ASSERT_OK(Weighted(kDense).Save(folder / "w"));
  folder.Write("x.npy", Npy(Normal(60, Floats(4, 1), 1)));
  folder.Write("m.ini", IniText(kDense));
  const std::string command =
      "quantize m.ini --load w --save integer --activations qint8 --input x.npy --memory-budget ";
  const Outcome refused = Nntc(command + "100");
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(folder.Names(), Not(Contains("integer")));
  const Outcome done = Nntc(command + std::to_string(std::stoul(refused.err.substr(refused.err.find("needs ") + 6))));
  EXPECT_EQ(done.status, 0) << done.err;
}

TEST_F(Calibration, TrainingKeepsItsRangesAtAnyBatchSizeAndAgainstAnOutlier) {
  const Array x = Normal(200, {1}, 1);
  Array y = x, spoiled = x;
  for (float &value : y.values) value = 50 + 20 * value;
  spoiled.values[7] = 9999;
  const NamedArrays exact = {{"y.weight", {{1, 1}, {20}}}, {"y.bias", {{1}, {50}}}};
  for (const std::string batch : {"1", "4", "64"}) {
    for (const Array *inputs : {&x, const_cast<const Array *>(&spoiled)}) {
      const std::string words = "[y] type=fully_connected input_shape=1 unit=1 [Optimizer] learning_rate=1e-6" +
                                Dataset(folder, "train_set", *inputs, y) +
                                "[Model] loss=mse epochs=3 batch_size=" + batch;
      Model aware = Compiled(words + " activation_dtype=qint8");
      aware.SetWeights(exact);
      ASSERT_OK(aware.Train());
      ASSERT_OK(aware.Save(path));
      EXPECT_LT(ColumnError(Loaded(words).Predict({x.values})[0], y.values, 1), 0.02) << batch;
    }
  }
}

TEST_F(Calibration, TrainingOneSampleAtATimeWidensTheRanges) {
  const std::string words =
      "[Model] loss=mse batch_size=1 [Optimizer] learning_rate=1e-6 [y] type=fully_connected "
      "input_shape=1 unit=1 [Model] ";
  const Floats x = Normal(200, {1}, 1).values;
  Model aware = Compiled(words + "activation_dtype=qint8");
  aware.SetWeights({{"y.weight", {{1, 1}, {1}}}});
  for (float value : x) aware.Step({{value}}, {{value}});
  ASSERT_OK(aware.Save(path));
  EXPECT_LT(ColumnError(Loaded(words).Predict({x})[0], x, 1), 0.02);
}

TEST_F(Calibration, TrainingFromScratchLearnsFromASmallColumnAndResumesExactly) {
  const Array x = Normal(200, {1e5f, 1, 1e5f}, 1);
  Array y = {{200}, {}};
  for (size_t i = 0; i < 200; i++) y.values.push_back(x.values[3 * i + 1] > 0);
  const std::string words =
      "[x] type=input input_shape=3 [n] type=batch_normalization "
      "[y] type=fully_connected unit=2 activation=softmax [Optimizer] learning_rate=0.05" +
      Dataset(folder, "train_set", x, y) + Dataset(folder, "test_set", x, y) +
      "[Model] loss=cross batch_size=20 epochs=5 ";
  Model aware = Compiled(words + "activation_dtype=qint8"), resumed = Compiled(words + "activation_dtype=qint8");
  ASSERT_OK(nntc_model_train_steps(aware, 13, nullptr, nullptr));
  ASSERT_OK(nntc_model_save_checkpoint(aware, (folder / "checkpoint").c_str()));
  ASSERT_OK(nntc_model_resume(resumed, (folder / "checkpoint").c_str()));
  for (Model *model : {&aware, &resumed}) ASSERT_OK(nntc_model_train_steps(*model, 100, nullptr, nullptr));
  EXPECT_EQ(resumed.Weights(), aware.Weights());
  ASSERT_OK(aware.Save(path));
  Model integer = Loaded(words);
  EXPECT_GT(integer.Evaluate(NNTC_TEST_SET).accuracy, 0.95);
  EXPECT_THAT(folder.Read("integer"), HasSubstr("qint8; n.range=fp32; y.softmax=fp32"));
  EXPECT_STREQ(nntc_model_plan(integer)->activations, "qint8");
}

TEST_F(Calibration, TrainingFromScratchLearnsAnOutputThatLiesFarFromZero) {
  const Array x = Normal(200, {1}, 1);
  Array y = x;
  for (float &value : y.values) value += 300;
  const std::string words = "[y] type=fully_connected input_shape=1 unit=1 [Optimizer] type=sgd learning_rate=0.02" +
                            Dataset(folder, "train_set", x, y) + "[Model] loss=mse batch_size=10 epochs=20 ";
  Model aware = Compiled(words + "activation_dtype=qint8");
  ASSERT_OK(aware.Train());
  ASSERT_OK(aware.Save(path));
  EXPECT_LT(ColumnError(Loaded(words).Predict({x.values})[0], y.values, 1), 0.05);
}

TEST_F(Calibration, TrainingStopsBeforeARangeThatNoFileCouldHold) {
  const std::string words =
      "[Model] loss=mse batch_size=8 activation_dtype=qint8 [Optimizer] type=sgd "
      "learning_rate=1e-9 [h] type=fully_connected input_shape=2 unit=1 "
      "[y] type=activation activation=tanh";
  Model aware = Compiled(words);
  aware.RandomStep(8, 1);
  const Batch labels = aware.RandomBatch(NNTC_PORT_LABEL, 8, 1);
  EXPECT_FAILS(aware.TryStep({Floats(16, 1e25f)}, labels), NNTC_NOT_FINITE, "an activation");
  ASSERT_OK(aware.Save(path));
  EXPECT_OK(Compiled(words).Load({path}));
}

}  // namespace

// nntc_model_quantize without activations, against rounding to nearest on inputs that calibration has not seen.
#include <cmath>
#include <random>

#include "test/support/model.h"
#include "test/support/status.h"
#include "test/support/tensors.h"

namespace calibrated_weights {
namespace {

const std::string kDense = "[Model] batch_size=50 threads=2 [fc] type=fully_connected input_shape=256 unit=133 ";

// Neighbours are correlated, as in real features, and every sixteenth element is large.
Floats Correlated(int64_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Floats values;
  for (float state = 0; std::ssize(values) < count;) {
    state = 0.97F * state + normal(random);
    values.push_back(values.size() % 16 == 3 ? 4 * state : state);
  }
  return values;
}

class CalibratedWeights : public testing::Test {
 protected:
  void Open(const std::string &description, int64_t elements, int64_t count) {
    words = description;
    model = Compiled(words, NNTC_INFERENCE);
    samples = count;
    seen = Correlated(samples * elements, 1);
    unseen = Correlated(20 * elements, 2);
    exact = model.Predict({unseen})[0];
  }

  nntc_status Calibrate(const char *dtype, const Strings &sources = {}, uint32_t flags = 0) {
    const float *inputs = seen.data();
    const char *source = sources.empty() ? nullptr : sources[0].c_str();
    nntc_integer_options options = {};
    options.struct_size = sizeof options;
    options.weight_dtype = dtype;
    options.inputs = &inputs;
    options.samples = samples;
    options.sources = &source;
    options.source_count = sources.size();
    options.save_flags = flags;
    return nntc_model_quantize(model, &options, NextPath());
  }

  const char *NextPath() { return (path = folder / ("file" + std::to_string(files++))).c_str(); }

  double OutputError() const {
    Model loaded = Compiled(words, NNTC_INFERENCE);
    Must(loaded.Load({path}));
    const Floats outputs = loaded.Predict({unseen})[0];
    double sum = 0;
    for (size_t i = 0; i < exact.size(); i++) sum += std::pow(outputs[i] - exact[i], 2);
    return sum;
  }

  // The squared error of the outputs, over that of rounding to nearest.
  double RelativeError(const char *dtype) {
    Must(nntc_model_save_weights(model, NextPath(), dtype, 0));
    const double nearest = OutputError();
    const uint64_t bytes = nntc_model_saved_tensor(model, 0)->bytes;
    Must(Calibrate(dtype));
    EXPECT_EQ(nntc_model_saved_tensor(model, 0)->bytes, bytes);
    return OutputError() / nearest;
  }

  const TempFolder folder;
  std::string words, path;
  Model model;
  int64_t samples = 0;
  int files = 0;
  Floats seen, unseen, exact;
};

TEST_F(CalibratedWeights, KeepADenseLayersOutputInEachFormat) {
  Open(kDense, 256, 1020);
  for (const char *dtype : {"q4_0", "q4_1", "q5_0", "q5_1", "q4_k", "q5_k", "q6_k", "qint4", "qint4:group32",
                            "uint4:group48", "qint4:tensor", "uint4:axis1", "bcq3"}) {
    EXPECT_LT(RelativeError(dtype), 0.3) << dtype;
  }
  EXPECT_EQ(nntc_model_quantization(model)->samples, 1020);
  EXPECT_EQ(model.Predict({unseen})[0], exact);
}

TEST_F(CalibratedWeights, KeepTheOutputsOfOtherLayers) {
  const std::string image = "[Model] batch_size=8 [c] type=conv2d input_shape=4:9:9 kernel_size=3 ";
  const std::pair<std::string, int64_t> cases[] = {
      {image + "filters=7 stride=2 padding=same", 324},
      {image + "filters=132 groups=2 dilation=2", 324},
      {image + "filters=8 groups=4", 324},
      {image + "filters=16 [d] type=conv2d kernel_size=3 filters=16 groups=16 padding=same [p] type=conv2d "
               "kernel_size=1 filters=8",
       324},
      {"[Model] batch_size=8 [c] type=conv1d input_shape=3:1:40 kernel_size=7 filters=9", 120},
      {"[Model] batch_size=8 [c] type=fully_connected input_shape=1:3:33 unit=131", 99},
      {"[Model] batch_size=8 [x] type=input input_shape=1:6:32 [a] type=fully_connected unit=9 [b] "
       "type=fully_connected unit=9 "
       "input_layers=x [sum] type=addition input_layers=a,b",
       192},
  };
  for (const auto &[description, elements] : cases) {
    Open(description, elements, 200);
    EXPECT_LT(RelativeError("qint4"), 0.7) << description;
  }
}

TEST_F(CalibratedWeights, DoNoHarmWithFewOrEmptySamples) {
  Open(kDense, 256, 2);
  EXPECT_LT(RelativeError("q4_0"), 1);
  std::fill(seen.begin(), seen.end(), 0);
  EXPECT_LT(RelativeError("q4_0"), 1.1);
  std::fill(seen.begin(), seen.end(), 1e30);
  EXPECT_FAILS(Calibrate("q4_0"), NNTC_NOT_FINITE, "'fc.weight'");
}

TEST_F(CalibratedWeights, FitABudgetInSegmentsOrNameTheNeed) {
  Open("[Model] batch_size=50 memory_budget=1600KiB swap_dir=" + (folder / "") +
           " [fc] type=fully_connected input_shape=1024 unit=16",
       1024, 500);
  EXPECT_LT(RelativeError("q4_0"), 0.5);
  size_t least;
  ASSERT_OK(nntc_model_least_budget(model, &least));
  model.Set("[Model] memory_budget=" + std::to_string(least));
  EXPECT_FAILS(Calibrate("q4_0"), NNTC_NO_MEMORY, "it runs the model, and needs");
  EXPECT_OK(Calibrate("qint8"));
  EXPECT_EQ(nntc_model_quantization(model), nullptr);
}

TEST_F(CalibratedWeights, ComeFromExactFilesAndSurviveAnotherConversion) {
  Open(kDense, 256, 600);
  ASSERT_OK(model.Save(folder / "exact"));
  for (const std::string dtype : {"q4_0", "qint4:group32"}) {
    std::string held = words;
    model = Compiled(held.append("weight_dtype=").append(dtype), NNTC_INFERENCE);
    const std::string exact_path = folder / "exact";
    const char *source = exact_path.c_str();
    ASSERT_OK(nntc_model_convert_weights(model, &source, 1, NextPath(), dtype.c_str(), 0));
    const double nearest = OutputError();
    ASSERT_OK(Calibrate(dtype.c_str(), {exact_path}));
    const double calibrated = OutputError();
    EXPECT_LT(calibrated, 0.3 * nearest);
    const std::string first = path;
    source = first.c_str();
    ASSERT_OK(nntc_model_convert_weights(model, &source, 1, NextPath(), dtype.c_str(), 0));
    EXPECT_EQ(OutputError(), calibrated);
  }
}

TEST_F(CalibratedWeights, TakeMergedAdapters) {
  Open(kDense + "lora_rank=2", 256, 600);
  NamedArrays weights = model.Weights();
  weights["fc.lora_B.weight"] = RandomArray({133, 2}, 3);
  model.SetWeights(weights);
  exact = model.Predict({unseen})[0];
  words = kDense;
  ASSERT_OK(nntc_model_save_weights(model, NextPath(), "q4_0", NNTC_SAVE_MERGE_LORA));
  const double nearest = OutputError();
  ASSERT_OK(Calibrate("q4_0", {}, NNTC_SAVE_MERGE_LORA));
  EXPECT_LT(OutputError(), 0.3 * nearest);
}

TEST_F(CalibratedWeights, LeaveEmbeddingsIn8BitsUnlessTheirLayerSaysOtherwise) {
  const char *const cases[][3] = {
      {"", "q4_0", "q8_0"}, {"", "uint4:group8", "qint8"},       {"", "bcq2", "qint8"},
      {"", "q5_0", "q5_0"}, {"save_dtype=q4_0", "q4_0", "q4_0"}, {"weight_dtype=qint4", "qint4", "qint4"}};
  for (const auto &[key, asked, saved] : cases) {
    model = Compiled(std::string("[Model] batch_size=1 [e] type=embedding input_shape=2 in_dim=5 out_dim=32 ") + key,
                     NNTC_INFERENCE);
    AcceptInitialWeights(model);
    ASSERT_OK(nntc_model_save_weights(model, NextPath(), asked, 0));
    EXPECT_STREQ(nntc_model_saved_tensor(model, 0)->dtype, saved);
  }
}

}  // namespace
}  // namespace calibrated_weights

// The convolutions of a MobileNet block run as one op. The oracle is the same model with a factor of 1 behind each
// depthwise convolution, which keeps them apart.
#include "test/support/budgets.h"
#include "test/support/ops_run.h"

namespace separable_convs {

// A block with a first convolution of 3 by 3, an inverted residual, and a block without an expansion.
std::string Words(bool keeps_apart, const std::string &keys = "") {
  const auto depthwise = [&](const std::string &name, const std::string &channels, const std::string &more) {
    return " [" + name + "] type=conv2d kernel_size=3 padding=same filters=" + channels + " groups=" + channels + keys +
           more + (keeps_apart ? " [" + name + "_same] type=pow exponent=1" : "");
  };
  const auto pointwise = [&](const std::string &name, const std::string &channels) {
    return " [" + name + "] type=conv2d kernel_size=1 filters=" + channels + keys;
  };
  const auto norm = [&](const std::string &name) { return " [" + name + "] type=batch_normalization" + keys; };
  return "[Model] loss=mse batch_size=3 threads=2 [Optimizer] type=sgd learning_rate=0.1 "
         "[stem] type=conv2d input_shape=3:26:30 kernel_size=3 stride=2 padding=1 filters=16 activation=relu" +
         keys + depthwise("d1", "16", " disable_bias=true") + pointwise("p1", "12") + norm("n1") +
         pointwise("e2", "72") + norm("n2") + " [six] type=clip min=0 max=0.5" +
         depthwise("d2", "72", norm("n3") + " activation=relu") + pointwise("p2", "12") + norm("n4") +
         " [sum] type=addition input_layers=n1,n4" + pointwise("wide", "24") + " activation=tanh" +
         depthwise("d3", "24", " stride=2") + pointwise("p3", "16") + " activation=relu" +
         " [flat] type=flatten [head] type=fully_connected unit=5";
}

void Randomize(Model &model, uint32_t seed) {
  NamedArrays weights = model.Weights();
  for (auto &[name, array] : weights) {
    if (array.shape.size() == 1) array = RandomArray(array.shape, seed++);
  }
  model.SetWeights(weights);
}

void ExpectTheSamePredictions(Model &fused, Model &apart, const Batch &inputs) {
  Floats first, expected;
  EXPECT_EQ(OpsRunBy(fused, [&] { first = fused.Predict(inputs)[0]; }).count("separable_conv2d"), 3);
  EXPECT_EQ(OpsRunBy(apart, [&] { expected = apart.Predict(inputs)[0]; }).count("separable_conv2d"), 0);
  for (size_t i = 0; i < expected.size(); i++) EXPECT_NEAR(first[i], expected[i], 1e-5 * (1 + std::fabs(expected[i])));
  for (int run = 0; run < 2; run++) EXPECT_EQ(fused.Predict(inputs)[0], first);  // These use packed weights.
}

// OpenBLAS would keep the convolutions apart, and any budget rules it out.
const std::string kBuiltin = " [Model] memory_budget=1GiB";

TEST(SeparableConvs, PredictAsTheirLayersDoAndFollowTheWeights) {
  Model fused = Compiled(Words(false) + kBuiltin, NNTC_INFERENCE), apart = Compiled(Words(true), NNTC_INFERENCE);
  const Batch inputs = fused.RandomBatch(NNTC_PORT_INPUT, 3, 1);
  for (const uint32_t seed : {1, 100}) {
    Randomize(fused, seed);
    apart.SetWeights(fused.Weights());
    ExpectTheSamePredictions(fused, apart, inputs);
    EXPECT_EQ(OpsRunBy(fused, [&] { fused.Predict(inputs); }).count("conv2d_terms"), 0);
  }
}

TEST(SeparableConvs, DecodeAFrozenBackbonesWeights) {
  for (const std::string dtype : {"fp16", "qint8"}) {
    const std::string frozen = " trainable=false", model = kBuiltin + " frozen_dtype=" + dtype;
    Model fused = Compiled(Words(false, frozen) + model), apart = Compiled(Words(true, frozen) + model);
    ExpectTheSamePredictions(fused, apart, fused.RandomBatch(NNTC_PORT_INPUT, 3, 1));
    EXPECT_EQ(OpsRunBy(fused, [&] { fused.RandomStep(3, 1); }).count("separable_conv2d"), 3);
  }
}

TEST(SeparableConvs, LeaveTheImagesThatAGradientOrAnotherLayerReads) {
  Model trained = Compiled(Words(false) + kBuiltin);
  EXPECT_EQ(OpsRunBy(trained, [&] { trained.RandomStep(3, 1); }).count("separable_conv2d"), 0);
  Model tapped = Compiled(Words(false) + kBuiltin + " [tap] type=identity input_layers=d1", NNTC_INFERENCE);
  const Batch inputs = tapped.RandomBatch(NNTC_PORT_INPUT, 1, 1);
  EXPECT_EQ(OpsRunBy(tapped, [&] { tapped.Predict(inputs); }).count("separable_conv2d"), 2);
}

TEST(SeparableConvs, TakeTheSameStepUnderBudgets) {
  const std::string words = Words(false, " trainable=false");
  const Model model = Compiled(words);
  ExpectTheSameStepUnderBudgets(words, model.RandomBatch(NNTC_PORT_INPUT, 3, 1),
                                model.RandomBatch(NNTC_PORT_LABEL, 3, 2));
}

}  // namespace separable_convs

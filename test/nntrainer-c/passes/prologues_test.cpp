// A depthwise convolution normalizes its input as it reads it. The oracle is the same model with a factor of 1 between
// the two layers, which keeps them apart.
#include "test/support/budgets.h"
#include "test/support/ops_run.h"

namespace prologues {

std::string Words(int channels, const std::string &activation, const std::string &window, bool keeps_apart) {
  const std::string count = std::to_string(channels);
  return "[Model] loss=mse batch_size=3 threads=2 [Optimizer] type=sgd learning_rate=1 "
         "[first] type=conv2d input_shape=2:10:12 kernel_size=2 filters=" +
         count + " [norm] type=batch_normalization " + activation + (keeps_apart ? " [same] type=pow exponent=1" : "") +
         " [depthwise] type=conv2d filters=" + count + " groups=" + count + " " + window;
}

// Padding must stay zero whatever the sign of the scale, and where that is 0.
void SetScalesOfEverySign(Model &model) {
  NamedArrays weights = model.Weights();
  Floats &gamma = weights.at("norm.weight").values, &beta = weights.at("norm.bias").values;
  for (size_t c = 0; c < gamma.size(); c++) {
    gamma[c] = 3.0F * (static_cast<float>(c % 3) - 1);
    beta[c] = 1.5F - static_cast<float>(c % 4);
  }
  model.SetWeights(weights);
}

TEST(Prologues, ChangeNoResult) {
  for (const int channels : {5, 37}) {
    for (const std::string activation : {"activation=relu", "[bound] type=clip min=0 max=2"}) {
      for (const std::string window : {"kernel_size=3 padding=same", "kernel_size=3 stride=2 padding=1 activation=relu",
                                       "kernel_size=5 padding=same"}) {
        SCOPED_TRACE(Words(channels, activation, window, false));
        Model fused = Compiled(Words(channels, activation, window, false));
        Model apart = Compiled(Words(channels, activation, window, true));
        SetScalesOfEverySign(fused);
        SetScalesOfEverySign(apart);
        double loss = 0;
        const auto ops = OpsRunBy(fused, [&] { loss = fused.RandomStep(3, 1); });
        EXPECT_EQ(ops.count("batch_norm"), 0);
        // At a stride of 2, the two kernels add the taps in different orders.
        const double tolerance = window.find("stride") == std::string::npos ? 0 : 1e-5;
        const auto step_apart = [&] { EXPECT_NEAR(apart.RandomStep(3, 1), loss, tolerance * loss); };
        EXPECT_EQ(OpsRunBy(apart, step_apart).count("batch_norm_conv2d"), 0);
        EXPECT_LE(Distance(fused.Weights(), apart.Weights()), tolerance);
      }
    }
  }
}

TEST(Prologues, LeaveANormalizationThatAnotherLayerReads) {
  Model model = Compiled(Words(9, "activation=relu", "kernel_size=3 padding=same", false) +
                         " [sum] type=addition input_layers=norm,depthwise");
  EXPECT_EQ(OpsRunBy(model, [&] { model.RandomStep(3, 1); }).count("batch_norm_conv2d"), 0);
}

TEST(Prologues, TakeTheSameStepUnderBudgets) {
  const std::string words = Words(41, "activation=relu", "kernel_size=3 padding=same", false) +
                            " [last] type=conv2d kernel_size=1 filters=64 activation=tanh";
  const Model model = Compiled(words);
  ExpectTheSameStepUnderBudgets(words, model.RandomBatch(NNTC_PORT_INPUT, 3, 1),
                                model.RandomBatch(NNTC_PORT_LABEL, 3, 2));
}

TEST(Prologues, SpareSavingTheInputOfAWeightGradientWhoseForwardPassHasNone) {
  const auto words = [](const std::string &between) {
    return "[Model] loss=mse batch_size=3 [Optimizer] type=sgd learning_rate=1 "
           "[first] type=conv2d input_shape=2:9:11 kernel_size=2 filters=32 [norm] type=batch_normalization "
           "activation=relu " +
           between + " [groups] type=conv2d filters=40 groups=2 kernel_size=3 padding=same";
  };
  Model fused = Compiled(words("")), apart = Compiled(words("[same] type=pow exponent=1"));
  SetScalesOfEverySign(fused);
  SetScalesOfEverySign(apart);
  const auto ops = OpsRunBy(fused, [&] { fused.RandomStep(3, 1); });
  apart.RandomStep(3, 1);
  EXPECT_EQ(ops.count("batch_norm"), 1);
  EXPECT_EQ(ops.count("batch_norm_conv2d_gradient"), 1);
  EXPECT_TRUE(fused.Weights() == apart.Weights());
}

}  // namespace prologues

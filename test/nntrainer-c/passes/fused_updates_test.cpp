// A large dense layer is updated as its gradient is computed.
#include <cmath>

#include "test/support/budgets.h"
#include "test/support/ops_run.h"

namespace fused_updates {

std::string Dense(int inputs, int units, const std::string &optimizer, int batch = 3) {
  return "[Model] loss=mse threads=2 batch_size=" + std::to_string(batch) + " [Optimizer] learning_rate=0.01 " +
         optimizer + " [fc] type=fully_connected input_shape=" + std::to_string(inputs) +
         " unit=" + std::to_string(units) + " ";
}

size_t FusedOpsInAStep(Model &model, int64_t samples) {
  const auto ops = OpsRunBy(model, [&] { model.RandomStep(samples, 1); });
  return ops.count("linear_gradient_sgd") + ops.count("linear_gradient_adam");
}

TEST(FusedUpdates, MatchANaiveLoop) {
  const int64_t inputs = 6001, units = 47, batch = 3;
  Model model = Compiled(Dense(inputs, units, "type=sgd"));
  const Batch x = model.RandomBatch(NNTC_PORT_INPUT, batch, 1), labels = model.RandomBatch(NNTC_PORT_LABEL, batch, 2);
  const Floats before = model.Weights()["fc.weight"].values, y = model.Predict(x)[0];
  EXPECT_EQ(OpsRunBy(model, [&] { model.Step(x, labels); }).count("linear_gradient_sgd"), 1);
  const Floats after = model.Weights()["fc.weight"].values;
  for (int64_t i = 0; i < units * inputs; i++) {
    double gradient = 0;
    for (int64_t sample = 0; sample < batch; sample++) {
      const int64_t out = sample * units + i / inputs;
      gradient += 2.0 * (y[out] - labels[0][out]) / (batch * units) * x[0][sample * inputs + i % inputs];
    }
    ASSERT_NEAR(after[i], before[i] - 0.01 * gradient, 1e-8) << i;
  }
}

// A norm that is never reached changes no number, but keeps the gradients whole.
TEST(FusedUpdates, GiveTheBitsOfWholeGradients) {
  for (const std::string optimizer :
       {"type=sgd momentum=0.9", "type=adamw weight_decay=0.1", "type=adam moment_dtype=qint8"}) {
    SCOPED_TRACE(optimizer);
    const std::string words = Dense(520, 512, optimizer, 33) + "activation=relu [next] type=fully_connected unit=513 ";
    Model fused = Compiled(words), whole = Compiled(words + "clip_grad_by_norm=1e9 [fc] clip_grad_by_norm=1e9");
    for (const int64_t samples : {33, 2}) {
      // Blocks of compressed moments would span the rows of the first layer.
      EXPECT_EQ(FusedOpsInAStep(fused, samples), optimizer.ends_with("qint8") ? 1 : 2);
      EXPECT_EQ(FusedOpsInAStep(whole, samples), 0);
    }
    EXPECT_TRUE(fused.Weights() == whole.Weights());
  }
}

TEST(FusedUpdates, GiveTheSameBitsInTheLargerTilesOfALargeBatch) {
  const std::string words = Dense(700, 530, "type=sgd", 131);
  Model fused = Compiled(words), whole = Compiled(words + "clip_grad_by_norm=1e9");
  EXPECT_EQ(FusedOpsInAStep(fused, 131), 1);
  EXPECT_EQ(FusedOpsInAStep(whole, 131), 0);
  EXPECT_TRUE(fused.Weights() == whole.Weights());
}

TEST(FusedUpdates, LeaveTheSumOfASharedWeightsGradientsWhole) {
  Model model = Compiled(Dense(520, 520, "type=sgd") + "[again] type=fully_connected unit=520 shared_from=fc");
  EXPECT_EQ(FusedOpsInAStep(model, 3), 0);
}

TEST(FusedUpdates, TakeTheSameStepUnderBudgets) {
  const std::string words = Dense(512, 512, "type=sgd", 32) + "activation=tanh [next] type=fully_connected unit=512";
  const Model model = Compiled(words);
  ExpectTheSameStepUnderBudgets(words, model.RandomBatch(NNTC_PORT_INPUT, 32, 1),
                                model.RandomBatch(NNTC_PORT_LABEL, 32, 2));
}

TEST(FusedUpdates, WriteNothingThatIsNotFinite) {
  for (const std::string optimizer : {"type=sgd", "type=adam"}) {
    Model model = Compiled(Dense(512, 512, optimizer, 1) +
                           "weight_initializer=zeros [second] type=fully_connected unit=1 weight_initializer=ones");
    const NamedArrays start = model.Weights();
    Floats x(512, 1);
    EXPECT_FAILS(model.TryStep({x}, {{3e38}}), NNTC_NOT_FINITE, "loss");
    EXPECT_TRUE(model.Weights() == start);
    x[300] = 3e38;
    EXPECT_FAILS(model.TryStep({x}, {{100}}), NNTC_NOT_FINITE, "fc.weight");
    const Floats weights = model.Weights()["fc.weight"].values;
    EXPECT_TRUE(std::all_of(weights.begin(), weights.end(), [](float w) { return std::isfinite(w); }));
    EXPECT_EQ(FusedOpsInAStep(model, 1), 1);
  }
}

TEST(FusedUpdates, KeepAWideLayersGradientOutOfThePool) {
  const Model model = Compiled(Dense(8192, 300, "type=sgd", 16));
  EXPECT_LT(nntc_model_plan(model)->pool_bytes, 1.2 * 8192 * 300 * sizeof(float));
}

}  // namespace fused_updates

// No weight or moment becomes NaN or infinite, and a zero gradient stays zero.
#include <cmath>

#include "test/support/model.h"
#include "test/support/status.h"

namespace finiteness {

const std::string kOne =
    "[Model] loss=mse [Optimizer] type=sgd learning_rate=0.5 [f] type=fully_connected input_shape=1 unit=1 "
    "weight_initializer=ones ";

TEST(Gradients, AreZeroAtTheRootOfZero) {
  for (const std::string root : {"type=sqrt", "type=pow exponent=0.25"}) {
    for (const std::string before : {"activation=relu", "[square] type=pow exponent=2"}) {
      Model model = Compiled(kOne + before + " [root] " + root);
      const NamedArrays start = model.Weights();
      EXPECT_EQ(model.Step({{before == "activation=relu" ? -1.f : 0.f}}, {{1}}), 1);
      EXPECT_EQ(model.Weights(), start) << before << " " << root;
    }
  }
}

// Each gives an infinity, which the clip bounds and passes no gradient to.
TEST(Gradients, OfZeroStayZeroThroughAnInfiniteDerivative) {
  const std::string one = "[one] type=tensor dim=1 value=1 ";
  for (const std::string &middle :
       {std::string("[p] type=pow exponent=-1"), one + "[p] type=divide input_layers=one,f",
        one + "[p] type=pow exponent=-2 input_layers=f [q] type=multiply input_layers=p,p"}) {
    Model model = Compiled(kOne + middle + " [bound] type=clip max=2 [Model] loss=none [loss] type=mse");
    const NamedArrays start = model.Weights();
    EXPECT_EQ(model.Step({{0}}, {{0}}), 4);
    EXPECT_EQ(model.Weights(), start) << middle;
  }
}

void ExpectAllFinite(Model &model) {
  for (const auto &[name, array] : model.Weights()) {
    for (const float value : array.values) ASSERT_TRUE(std::isfinite(value)) << name;
  }
}

// The activations and the loss are finite, but the gradient of `first` is huge or overflows.
TEST(Updates, ThatOverflowAreReportedAndLeaveTheModelFitToTrain) {
  for (const std::string optimizer : {"type=sgd", "type=sgd momentum=0.9", "type=adam", "type=adamw weight_decay=0.1",
                                      "type=adam moment_dtype=bf16", "type=adam moment_dtype=qint8"}) {
    for (const std::string width : {"3", "1500"}) {
      for (const std::string isa : {"", "isa=portable"}) {
        SCOPED_TRACE(optimizer + " " + width + " " + isa);
        Model model = Compiled("[Model] loss=mse " + isa + " [Optimizer] learning_rate=1e-4 " + optimizer +
                               " [first] type=fully_connected input_shape=2 weight_initializer=zeros unit=" + width +
                               " [second] type=fully_connected unit=1 weight_initializer=ones");
        const NamedArrays start = model.Weights();
        const float huge = optimizer.starts_with("type=sgd") ? 3e38 : 1e25;
        EXPECT_FAILS(model.TryStep({{huge, 1}}, {{100}}), NNTC_NOT_FINITE, "first.weight");
        ExpectAllFinite(model);
        if (width == "3") {
          EXPECT_EQ(model.Weights(), start);
        }

        // A moment that was not finite would fail this step, or hold its weight still.
        const float before = model.Weights()["first.weight"].values[0];
        ASSERT_OK(model.TryStep({{1, 1}}, {{1000}}));
        EXPECT_NE(model.Weights()["first.weight"].values[0], before);
        ExpectAllFinite(model);
      }
    }
  }
}

TEST(Updates, OfAnEmbeddingAtAHugeRateAreReported) {
  for (const std::string rows : {"4", "2000"}) {
    Model model = Compiled(
        "[Model] loss=mse [Optimizer] type=sgd learning_rate=1e38 [e] type=embedding input_shape=2 out_dim=2 in_dim=" +
        rows);
    EXPECT_FAILS(model.TryStep({{1, 1}}, {{1e3, 0, 1e3, 0}}), NNTC_NOT_FINITE, "e.weight");
    ExpectAllFinite(model);
  }
}

}  // namespace finiteness

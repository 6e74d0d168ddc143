// Convolutions take over the passes of the batch normalizations around them. The oracle is the same model with a factor
// of 1 between the layers, which keeps them apart.
#include "test/support/budgets.h"
#include "test/support/ops_run.h"

namespace fused_convolutions {

struct Block {
  std::string activation = "activation=relu", depthwise, end;

  // An inverted residual block, behind a convolution that is not fused.
  std::string Words(bool keeps_apart) const {
    const auto norm = [&](const std::string &name, const std::string &after) {
      const auto gap = [&](const char *side) {
        return keeps_apart ? " [" + name + side + "] type=pow exponent=1" : "";
      };
      const std::string bound = " [" + name + "_bound] type=clip min=0 max=1.5";
      return gap("_before") + " [" + name + "] type=batch_normalization " + (after == "bounded" ? bound : after) +
             gap("_behind");
    };
    return "[Model] loss=mse batch_size=3 threads=2 [Optimizer] type=sgd learning_rate=1 "
           "[stem] type=conv2d input_shape=2:12:11 kernel_size=2 filters=10 disable_bias=true" +
           norm("n0", "") + " [expand] type=conv2d kernel_size=1 filters=48 disable_bias=true" +
           norm("n1", activation) +
           " [depthwise] type=conv2d kernel_size=3 filters=48 groups=48 padding=same disable_bias=true " + depthwise +
           norm("n2", activation) + " [project] type=conv2d kernel_size=1 filters=10 disable_bias=true" +
           norm("n3", "") + " [last] type=pow exponent=1 " + end;
  }
};

// Takes a step of a whole batch and one of a smaller batch, and returns the ops of the former.
std::multiset<std::string> ExpectTheStepsOfSeparateLayers(const Block &block) {
  SCOPED_TRACE(block.Words(false));
  Model fused = Compiled(block.Words(false)), apart = Compiled(block.Words(true));
  NamedArrays start = fused.Weights();
  for (const std::string name : {"n0", "n1", "n2"}) {
    Floats &gamma = start.at(name + ".weight").values, &beta = start.at(name + ".bias").values;
    for (size_t c = 0; c < gamma.size(); c++) {
      gamma[c] = 0.7F * (static_cast<float>(c % 4) - 1);
      beta[c] = 0.5F - 0.3F * static_cast<float>(c % 3);
    }
  }
  std::multiset<std::string> ops;
  for (const int64_t samples : {2, 3}) {
    fused.SetWeights(start);
    apart.SetWeights(start);
    double loss = 0;
    ops = OpsRunBy(fused, [&] { loss = fused.RandomStep(samples, 1); });
    EXPECT_EQ(
        OpsRunBy(apart, [&] { EXPECT_NEAR(apart.RandomStep(samples, 1), loss, 1e-5 * loss); }).count("fused_conv2d"),
        0);
    const NamedArrays update = Update(start, fused.Weights());
    for (const auto &[name, expected] : Update(start, apart.Weights())) {
      EXPECT_LE(Distance(update.at(name).values, expected.values), 1e-3) << name;
    }
  }
  return ops;
}

TEST(FusedConvolutions, LeaveOnlyThePassesAtTheEndsOfABlock) {
  for (const std::string activation : {"activation=relu", "bounded", ""}) {
    for (const std::string stride : {"stride=1", "stride=2"}) {
      const auto ops = ExpectTheStepsOfSeparateLayers({activation, stride});
      EXPECT_EQ(ops.count("fused_conv2d"), 3);
      EXPECT_EQ(ops.count("fused_conv2d_gradients"), 3);
      for (const char *pass :
           {"batch_statistics", "batch_norm", "batch_norm_weight_gradient", "batch_norm_input_gradient"}) {
        EXPECT_EQ(ops.count(pass), 1) << pass;
      }
    }
  }
}

TEST(FusedConvolutions, LeaveThePassesThatOtherOpsNeed) {
  EXPECT_EQ(ExpectTheStepsOfSeparateLayers({.end = "[sum] type=addition input_layers=n0,last"}).count("batch_norm"), 2);
  EXPECT_EQ(ExpectTheStepsOfSeparateLayers({.depthwise = "disable_bias=false"}).count("batch_norm_input_gradient"), 2);
  EXPECT_EQ(ExpectTheStepsOfSeparateLayers({"activation=tanh"}).count("batch_norm"), 3);
}

TEST(FusedConvolutions, SuitFrozenLayersAndSharedInputs) {
  for (const std::string layer : {"stem", "n1", "depthwise", "project"}) {
    ExpectTheStepsOfSeparateLayers({.end = "[" + layer + "] trainable=false"});
  }
  ExpectTheStepsOfSeparateLayers({.end = "[side] type=conv2d kernel_size=1 filters=10 input_layers=n1 "
                                         "[sum] type=addition input_layers=side,last"});
}

TEST(FusedConvolutions, GiveWayUnderTheTightestBudgets) {
  const std::string words = Block{}.Words(false);
  const Model model = Compiled(words);
  const std::string measures = ExpectTheSameStepUnderBudgets(words, model.RandomBatch(NNTC_PORT_INPUT, 3, 1),
                                                             model.RandomBatch(NNTC_PORT_LABEL, 3, 2));
  EXPECT_NE(measures.find("no fused convolutions"), std::string::npos) << measures;
}

}  // namespace fused_convolutions

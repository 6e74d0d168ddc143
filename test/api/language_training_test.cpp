// What makes a language model's step fast must not change what it learns.
#include <cmath>

#include "test/support/model.h"
#include "test/support/status.h"
#include "test/support/tensors.h"

namespace language_training {
namespace {

using testing::FloatNear;
using testing::Pointwise;

constexpr int64_t kSamples = 4, kLength = 12, kClasses = 4100;

// `between` may add layers that read "sum", and `last` is the head's input.
std::string Decoder(const std::string &between, const std::string &last = "sum") {
  return "[Model] loss=cross batch_size=4 threads=2 [Optimizer] type=sgd learning_rate=0.5 "
         "[ids] type=embedding input_shape=12 in_dim=50 out_dim=32 [norm] type=rmsnorm "
         "[a] type=multi_head_attention input_layers=norm,norm,norm num_heads=2 num_key_value_heads=1 "
         "causal_mask=true rope_theta=100 [fc] type=fully_connected unit=32 activation=swish "
         "[sum] type=addition input_layers=fc,ids " +
         between + " [head] type=fully_connected unit=4100 input_layers=" + last + " ";
}

struct Outcome {
  Floats losses;
  NamedArrays weights;
};

// One sample has no label, and the others lack some at the start too.
Outcome Train(const std::string &words, float padding_id = 0) {
  const int64_t lengths[kSamples] = {5, 0, kLength, 9};
  Floats ids, labels;
  for (int64_t i = 0; i < kSamples * kLength; i++) {
    const bool is_padding = i % kLength >= lengths[i / kLength];
    ids.push_back(is_padding ? padding_id : static_cast<float>(i * 7 % 50));
    labels.push_back(is_padding || i % kLength < 2 ? -100 : static_cast<float>(i * 97 % kClasses));
  }
  Model model = Compiled(words);
  Outcome outcome;
  for (int step = 0; step < 2; step++) outcome.losses.push_back(static_cast<float>(model.Step({ids}, {labels})));
  outcome.weights = model.Weights();
  return outcome;
}

void ExpectAlike(const Outcome &a, const Outcome &b) {
  EXPECT_THAT(a.losses, Pointwise(FloatNear(1e-4), b.losses));
  for (const auto &[name, weight] : a.weights) {
    float worst = 0;
    for (size_t i = 0; i < weight.values.size(); i++) {
      worst = std::max(worst, std::abs(weight.values[i] - b.weights.at(name).values[i]));
    }
    EXPECT_LT(worst, 1e-5) << name;
  }
}

// The multiply-adds are not observable, but the op that finds the padding is.
bool SkipsPadding(const std::string &words) {
  Model model = Compiled(words);
  const auto find = [](void *found, const nntc_op_info *op) {
    *static_cast<bool *>(found) |= std::string(op->name) == "labeled_lengths";
  };
  bool found = false;
  Must(nntc_model_observe(model, find, &found));
  model.Step({Floats(kLength)}, {Floats(kLength)});
  return found;
}

// With any smoothing the logits are held whole, and every token is computed.
const std::string kComputesAll = "[Model] label_smoothing=1e-12";

TEST(LanguageTraining, SkippingThePaddingChangesNothing) {
  EXPECT_TRUE(SkipsPadding(Decoder("")));
  EXPECT_FALSE(SkipsPadding(Decoder("") + kComputesAll));
  const Outcome expected = Train(Decoder("") + kComputesAll);
  ExpectAlike(Train(Decoder(""), 3), expected);
  size_t least;
  ASSERT_OK(nntc_model_least_budget(Compiled(Decoder("")), &least));
  ExpectAlike(Train(Decoder("") + "[Model] memory_budget=" + std::to_string(least)), expected);
}

TEST(LanguageTraining, ComputesThePaddingThatALaterLayerReads) {
  const std::string words = Decoder("[all] type=multi_head_attention input_layers=sum,sum,sum num_heads=2 ", "all");
  ExpectAlike(Train(words), Train(words + kComputesAll));
}

// The threads outnumber the two groups of heads of one sample.
TEST(LanguageTraining, ThreadsMayShareAGroupOfHeads) {
  const std::string words =
      "[Model] loss=mse batch_size=1 [Optimizer] type=sgd learning_rate=10 [x] type=input input_shape=1:100:96 "
      "[a] type=multi_head_attention input_layers=x,x,x num_heads=6 num_key_value_heads=2 causal_mask=true [Model] "
      "threads=";
  const auto train = [&words](const char *threads) {
    Model model = Compiled(words + threads);
    return Outcome{{static_cast<float>(model.RandomStep(1, 1))}, model.Weights()};
  };
  ExpectAlike(train("3"), train("1"));
  ExpectAlike(train("5"), train("1"));
}

// The bias starts at zero, so after one step it is its gradient.
TEST(LanguageTraining, ALargeQuantizedBaseGivesTheLossAndGradientOfFp32) {
  std::string isa;
  const auto step = [&isa](const std::string &dtype) {
    Model model = Compiled(
        "[Optimizer] type=sgd learning_rate=1 [first] type=fully_connected input_shape=4 unit=2048 "
        "bias_initializer=zeros "
        "[base] type=fully_connected unit=4160 [Model] loss=mse batch_size=3 threads=2 frozen_dtype=q4_0 train=first.* "
        "compute_dtype=" +
        dtype);
    isa = nntc_model_plan(model)->isa;
    Floats bias(2048);
    const double loss = model.RandomStep(3, 1);
    Must(nntc_model_get_weight(model, "first.bias", bias.data(), 2048));
    return std::pair(loss, bias);
  };
  const auto [exact_loss, exact] = step("fp32");
  for (const auto &[dtype, tolerance] : {std::pair("auto", 1e-3), std::pair("bf16", 1e-2)}) {
    const auto [loss, gradient] = step(dtype);
    double error = 0, size = 0;
    for (size_t i = 0; i < exact.size(); i++) {
      error += std::pow(gradient[i] - exact[i], 2);
      size += std::pow(exact[i], 2);
    }
    EXPECT_NEAR(loss / exact_loss, 1, tolerance / 10) << dtype;
    EXPECT_LT(std::sqrt(error / size), tolerance) << dtype;
    if (dtype == std::string("bf16") || isa == "avx2") {
      EXPECT_GT(error, 0) << dtype;
    }
  }
}

}  // namespace
}  // namespace language_training

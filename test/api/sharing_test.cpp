// Models that share their frozen weights.
#include <unistd.h>

#include <fstream>

#include "test/support/bundles.h"
#include "test/support/status.h"

namespace sharing_test {
namespace {

using bundles::Prediction;

const std::string kNet =
    "[Model] batch_size=4 loss=mse train=head threads=1 [Optimizer] type=adam learning_rate=0.01 "
    "[conv] type=conv2d input_shape=4:6:6 filters=64 kernel_size=3,3 activation=relu flatten=true "
    "[base] type=fully_connected unit=64 activation=relu [head] type=fully_connected unit=2 ";

Floats Sample() { return RandomArray({4, 6, 6}, 1).values; }

TEST(Sharing, EachModelKeepsItsOwnViewWhateverTheOtherDoes) {
  for (const std::string words : {"", "[Model] frozen_dtype=qint8"}) {
    Model predictor = Compiled(kNet + words, NNTC_INFERENCE), twin = Compiled(kNet + words);
    twin.RandomStep(4, 1);
    const Floats first = Prediction(twin, Sample());
    {
      Model trainer = Compiled(kNet + words);
      trainer.RandomStep(4, 1);
      ASSERT_OK(nntc_model_share_weights(predictor, trainer));
      EXPECT_EQ(trainer.RandomStep(4, 2), twin.RandomStep(4, 2));
      EXPECT_EQ(Prediction(predictor, Sample()), first);
      ASSERT_OK(nntc_model_share_weights(predictor, trainer));
      ASSERT_OK(nntc_model_set_weight(trainer, "base.bias", Floats(64, 1).data(), 64));
      ASSERT_OK(nntc_model_set(trainer, "Model", "train", "*"));
      trainer.RandomStep(4, 3);
    }
    EXPECT_EQ(Prediction(predictor, Sample()), Prediction(twin, Sample()));
    EXPECT_EQ(predictor.Weights(), twin.Weights());
  }
}

TEST(Sharing, ATrainerCanTakeThePredictorsBase) {
  Model predictor = Compiled(kNet, NNTC_INFERENCE), trainer = Compiled(kNet + "[Model] seed=5"), twin = Compiled(kNet);
  const NamedArrays before = predictor.Weights();
  ASSERT_OK(nntc_model_share_weights(trainer, predictor));
  EXPECT_EQ(trainer.RandomStep(4, 1), twin.RandomStep(4, 1));
  EXPECT_EQ(trainer.Weights(), twin.Weights());
  EXPECT_EQ(predictor.Weights(), before);
}

TEST(Sharing, DifferentModelsAreRefused) {
  Model model = Compiled(kNet, NNTC_INFERENCE);
  const NamedArrays before = model.Weights();
  for (const std::string change : {"[head] unit=3", "[base] activation=tanh", "[Model] lora_targets=base"}) {
    EXPECT_FAILS(nntc_model_share_weights(model, Compiled(kNet + "[Model] seed=9 " + change)), NNTC_BAD_CALL, "differ");
  }
  EXPECT_FAILS(nntc_model_share_weights(model, model), NNTC_BAD_CALL, "itself");
  EXPECT_EQ(model.Weights(), before);
}

// Integer kernels pack their weights, and then give back the pages of a mapped file. A block has no file behind it.
TEST(Sharing, AnIntegerModelLeavesSharedBytesAsTheyAre) {
  const TempFolder folder;
  const Model floats =
      Compiled(kNet + Dataset(folder, "train_set", RandomArray({8, 4, 6, 6}, 2), RandomArray({8, 2}, 3)));
  AcceptInitialWeights(floats);
  nntc_integer_options options = {};
  options.struct_size = sizeof options;
  options.activations = "qint8";
  options.flags = NNTC_INTEGER_FORCE;
  ASSERT_OK(nntc_model_quantize(floats, &options, (folder / "integers").c_str()));
  Model first = Compiled(kNet, NNTC_INFERENCE), second = Compiled(kNet, NNTC_INFERENCE);
  ASSERT_OK(first.Load({folder / "integers"}));
  const NamedArrays before = first.Weights();
  ASSERT_OK(nntc_model_share_weights(second, first));
  const Floats expected = Prediction(first, Sample());
  for (int i = 0; i < 3; i++) EXPECT_EQ(Prediction(second, Sample()), expected);
  EXPECT_EQ(first.Weights(), before);
}

#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
int64_t ResidentBytes() {
  int64_t total = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

TEST(Sharing, TheBaseIsInMemoryOnce) {
  constexpr int64_t kBaseBytes = int64_t{4} * 1024 * 10000;
  const std::string wide = kNet + "[base] unit=10000 weight_initializer=ones";
  Model trainer = Compiled(wide), predictor = Compiled(wide, NNTC_INFERENCE);
  trainer.RandomStep(1, 1);
  const int64_t before = ResidentBytes();
  ASSERT_OK(nntc_model_share_weights(predictor, trainer));
  for (int i = 0; i < 3; i++) EXPECT_EQ(Prediction(predictor, Sample()), Prediction(trainer, Sample()));
  EXPECT_LT(ResidentBytes() - before, kBaseBytes / 3);
}
#endif

}  // namespace
}  // namespace sharing_test

// Descriptions that are valid, but probably not what was meant.
#include "test/support/model.h"
#include "test/support/tensors.h"

namespace {

using testing::HasSubstr;

std::string NoticesOfCompiling(const std::string &words) {
  const LoggingContext context;
  Compiled("[Model] loss=mse [Optimizer] type=sgd " + words, NNTC_TRAINING, context);
  return context.log;
}

TEST(Notices, GiveTheOrderOfInputsUnlessAKeyHasSetIt) {
  const std::string words =
      "[a] type=input input_shape=2 [b] type=fully_connected input_shape=2 unit=2 [sum] type=addition "
      "input_layers=a,b ";
  EXPECT_THAT(NoticesOfCompiling(words), HasSubstr("inputs are taken in the order b, a"));
  EXPECT_EQ(NoticesOfCompiling(words + "[Model] input_layers=a,b"), "");
}

TEST(Notices, TellThatAnInputLayerWithoutAShapeReadsTheLayerAbove) {
  const std::string words = "[a] type=negative input_shape=2 [b] type=input ";
  EXPECT_THAT(NoticesOfCompiling(words), HasSubstr("[b] has no input_shape, so it is no model input, and reads 'a'"));
  EXPECT_EQ(Compiled("[Model] batch_size=1 " + words, NNTC_INFERENCE).Predict({{1, -2}}), (Batch{{-1, 2}}));
}

TEST(Notices, TellOfBatchNormalizationOverOneValue) {
  const std::string words = "[bn] type=batch_normalization input_shape=4 ";
  EXPECT_THAT(NoticesOfCompiling(words), HasSubstr("layer 'bn' has one value"));
  EXPECT_EQ(NoticesOfCompiling(words + "[Model] batch_size=2"), "");
}

TEST(Notices, TellOnceOfSoftmaxLabelsThatDoNotSumToOne) {
  const auto notices = [](const std::string &activation, const Floats &labels) {
    const LoggingContext context;
    Model model = Compiled(
        "[Model] loss=cross batch_size=2 [Optimizer] type=sgd [fc] type=fully_connected "
        "input_shape=1 unit=2 activation=" +
            activation,
        NNTC_TRAINING, context);
    for (int step = 0; step < 2; step++) model.Step({{1, 2}}, {labels});
    return context.log;
  };
  EXPECT_THAT(notices("softmax", {1, 0, 1, 1}), HasSubstr("sums to 2"));
  const std::string of_none = notices("softmax", {0, 0, 0, 0});
  EXPECT_THAT(of_none, HasSubstr("sums to 0"));
  EXPECT_EQ(of_none.find("sums to"), of_none.rfind("sums to"));
  EXPECT_EQ(notices("softmax", {0.33f, 0.66f, 0, 1}), "");
  EXPECT_EQ(notices("sigmoid", {0, 0, 1, 1}), "");
}

TEST(Notices, TellThatATrainedWeightIsQuantizedOnlyWhenSaved) {
  const LoggingContext context;
  const TempFolder folder;
  Model model = Compiled(
      "[Model] loss=mse [Optimizer] type=sgd [fc] type=fully_connected input_shape=4 unit=2 weight_dtype=qint8",
      NNTC_TRAINING, context);
  EXPECT_THAT(context.log, HasSubstr("'fc.weight' is trained, so it is held in fp32"));
  ASSERT_OK(model.Save(folder / "weights"));
  EXPECT_STREQ(ReadTensor(folder / "weights", "fc.weight").Info().dtype, "qint8");
}

TEST(Notices, TellThatNpyBytesAreNotScaled) {
  const LoggingContext context;
  const TempFolder folder;
  const std::string input = folder.Write("bytes.npy", Npy({{1, 2}, {0, 255}}, "|u1")), output = folder / "echo.npy";
  const char *from = input.c_str(), *to = output.c_str();
  ASSERT_OK(nntc_model_predict_files(
      Compiled("[Model] batch_size=1 [in] type=input input_shape=2", NNTC_INFERENCE, context), &from, &to));
  EXPECT_THAT(context.log, HasSubstr("bytes are used as they are"));
}

TEST(Notices, TellOfAFrozenDtypeWithNothingFrozen) {
  const std::string words = "[Model] frozen_dtype=qint8 [fc] type=fully_connected input_shape=4 unit=2 ";
  EXPECT_THAT(NoticesOfCompiling(words), HasSubstr("frozen_dtype has no effect"));
  EXPECT_EQ(NoticesOfCompiling(words + "lora_rank=1"), "");
}

TEST(Notices, TellOfWeightsThatLoadingRounds) {
  const TempFolder folder;
  const std::string words = "[Model] batch_size=1 [fc] type=fully_connected input_shape=4 unit=2 ";
  ASSERT_OK(Compiled(words, NNTC_INFERENCE).Save(folder / "exact"));
  LoggingContext context;
  Model held = Compiled(words + "weight_dtype=qint4", NNTC_INFERENCE, context);
  ASSERT_OK(held.Save(folder / "rounded"));
  ASSERT_OK(held.Load({folder / "rounded"}));
  EXPECT_EQ(context.log, "");
  ASSERT_OK(held.Load({folder / "exact"}));
  EXPECT_THAT(context.log, HasSubstr("1 of the weights are rounded"));
}

}  // namespace

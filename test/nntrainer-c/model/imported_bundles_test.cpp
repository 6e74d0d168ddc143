// Bundles of models that import ONNX files.
#include <fstream>

#include "test/support/bundles.h"
#include "test/support/imported.h"
#include "test/support/onnx_models.h"
#include "test/support/status.h"

namespace imported_bundles {
namespace {

using namespace bundles;
using namespace onnx_file;

Floats SampleFor(const Model &model) { return model.RandomBatch(NNTC_PORT_INPUT, 1, 5)[0]; }

TEST(ImportedBundles, PredictAndTrainAsTheFilesOfPyTorchAndOfQuantizersDo) {
  for (const std::string name :
       {"python/recorded/tiny_attention/train", "python/recorded/tiny_attention/default",
        "python/recorded/tiny_convolution/train", "python/recorded/tiny_lstm/default",
        "python/recorded/tiny_unet/train", "nntrainer-c/frontends/recorded_qdq/int8_per_tensor",
        "nntrainer-c/frontends/recorded_qdq/uint8_per_channel"}) {
    SCOPED_TRACE(name);
    const std::string path = NNTC_SOURCE_DIR "/test/" + name + ".onnx";
    const nntc_mode mode = name.find("qdq") == name.npos ? NNTC_TRAINING : NNTC_INFERENCE;
    Model original = ModelFrom(nntc_file_at(path.c_str()), "[Model] loss=mse threads=1", mode);
    const std::string bytes = BundleOf(original);
    EXPECT_EQ(bytes.find("stack_trace"), bytes.npos);
    Model model = ModelFrom(BundleOf(ModelFrom(bytes)), "", mode);
    EXPECT_EQ(Prediction(model, SampleFor(model)), Prediction(original, SampleFor(model)));
    if (mode == NNTC_INFERENCE) continue;
    const int64_t batch = nntc_model_plan(original)->batch_size;
    EXPECT_EQ(model.RandomStep(batch, 1), original.RandomStep(batch, 1));
    EXPECT_EQ(ModelFrom(BundleOf(model)).Weights(), original.Weights());
  }
}

Array Recorded(const std::string &name) {
  std::ifstream file(NNTC_SOURCE_DIR "/test/python/recorded/tiny_convolution/" + name, std::ios::binary);
  return ParseNpy({std::istreambuf_iterator<char>(file), {}});
}

TEST(ImportedBundles, AStoredOneStillGivesWhatPyTorchGave) {
  const Model model = ModelFrom(nntc_file_at(NNTC_SOURCE_DIR "/test/api/formats/bundles/onnx.safetensors"));
  EXPECT_THAT(RunOnce(model, {Recorded("x.npy")}).values,
              testing::Pointwise(testing::FloatNear(1e-4f), Recorded("output.npy").values));
}

TEST(ImportedBundles, HoldEachWeightOnceAndNoneBehindTheChosenOutput) {
  const Array mask = Drawn({2000}, 3);
  const OnnxFile file = OnnxFile()
                            .Input("x", {kFree, 10})
                            .Marked("first", "PARAMETER", Drawn({10, 2000}, 1))
                            .Marked("mask", "CONSTANT_TENSOR", mask)
                            .Marked("second", "PARAMETER", Drawn({2000, 10}, 2))
                            .Node("MatMul", {"x", "first"}, {"h"})
                            .Node("Mul", {"h", "mask"}, {"features"})
                            .Node("MatMul", {"features", "second"}, {"y"})
                            .Output("y");
  const Model cut = Imported(file, "[net] output=features");
  const std::string whole = BundleOf(Imported(file)), half = BundleOf(cut);
  EXPECT_LT(whole.size(), file.Bytes().size() + 2000);
  EXPECT_LT(half.size(), whole.size() - 79000);
  const Floats x = SampleFor(cut);
  EXPECT_EQ(Prediction(ModelFrom(half), x), Prediction(cut, x));
  EXPECT_EQ(Prediction(ModelFrom(whole, "[net] output=features"), x), Prediction(cut, x));
  Floats output;
  EXPECT_FAILS(TryPredicting(ModelFrom(half, "[net] output=y"), x, &output), NNTC_BAD_DATA, "does not hold it");
}

TEST(ImportedBundles, OpenWithoutAWarningOfRoundingWhereNothingIsRounded) {
  const OnnxFile file =
      OnnxFile().Input("x", {kFree, 4}).Weight("w", Drawn({4, 3}, 1)).Node("MatMul", {"x", "w"}, {"y"}).Output("y");
  const Model original = Imported(file, "[Model] frozen_dtype=fp16 [net] trainable=false");
  const std::string bytes = BundleOf(original);
  LoggingContext context;
  Model model(context);
  ASSERT_OK(TryOpening(model, nntc_file_in_buffer(bytes.data(), bytes.size()), "", NNTC_INFERENCE));
  EXPECT_EQ(Prediction(model, SampleFor(model)), Prediction(original, SampleFor(model)));
  EXPECT_EQ(context.log, "");
}

TEST(ImportedBundles, TieAHeadToItsEmbeddingOnlyIfTheFileDid) {
  const Array table = Drawn({5, 3}, 1);
  Array head = Filled({3, 5}, 0);
  for (size_t i = 0; i < 15; i++) head.values[i % 3 * 5 + i / 3] = table.values[i];
  for (const bool is_tied : {true, false}) {
    head.values[0] += is_tied ? 0.f : 1.f;
    const Model original = Imported(OnnxFile(20, "pytorch")
                                        .Input("ids", {kFree, 2}, kInt64)
                                        .Weight("embed.weight", table)
                                        .Weight("onnx::MatMul_9", head)
                                        .Node("Gather", {"embed.weight", "ids"}, {"h"})
                                        .Node("MatMul", {"h", "onnx::MatMul_9"}, {"y"}, Named("/head/MatMul"))
                                        .Output("y"));
    const Model model = ModelFrom(BundleOf(original));
    EXPECT_EQ(nntc_model_weight(model, 1) == nullptr, is_tied);
    EXPECT_EQ(Prediction(model, {4, 1}), Prediction(original, {4, 1}));
  }
}

TEST(ImportedBundles, TakeANewHeadAndKeepTheSizesThatTheFileLeftFree) {
  const TempFolder folder;
  const OnnxFile file = onnx_models::CnnBody({kFree, 3, kAny, kAny}).Output("logits");
  const std::string head = "[net] output=features trainable=false [head] type=fully_connected unit=3";
  Model original = ImportedToTrain(
      file, 2, head + " " + Dataset(folder, "train_set", RandomArray({2, 3, 5, 7}, 1), RandomArray({2, 3}, 2)));
  ASSERT_EQ(nntc_model_port(original, NNTC_PORT_INPUT, 0)->elements, 3 * 5 * 7);
  Model model = ModelFrom(BundleOf(original), "", NNTC_TRAINING);
  EXPECT_EQ(nntc_model_port(model, NNTC_PORT_INPUT, 0)->elements, 3 * 5 * 7);
  EXPECT_EQ(model.RandomStep(2, 1), original.RandomStep(2, 1));
  EXPECT_EQ(model.Weights(), original.Weights());
}

}  // namespace
}  // namespace imported_bundles

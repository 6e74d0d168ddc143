// Tensors as the samples of a split. The oracle is the same data in .npy files, which other code reads.
#include "test/support/model.h"
#include "test/support/tensors.h"

namespace {

constexpr int64_t kGivenSamples = 10, kGivenLength = 3, kGivenClasses = 5;

std::string SequenceTagger(const std::string &activation) {
  return "[Model] loss=cross batch_size=4 epochs=2 max_length=6 [Optimizer] type=adam learning_rate=0.1 "
         "[in] type=input input_shape=1:1:length [table] type=embedding in_dim=7 out_dim=5 activation=" +
         activation + " ";
}

Floats Cycling(int64_t period) {
  Floats values(kGivenSamples * kGivenLength);
  for (size_t i = 0; i < values.size(); i++) values[i] = static_cast<float>(i * i / 2 % period);
  return values;
}

Tensor OneHotRows(const Floats &classes) {
  Floats rows(classes.size() * kGivenClasses);
  for (size_t i = 0; i < classes.size(); i++) rows[i * kGivenClasses + static_cast<size_t>(classes[i])] = 1;
  return Tensor::Of({kGivenSamples, kGivenLength, kGivenClasses}, rows);
}

nntc_status GiveTensors(Model &model, nntc_tensor *input, nntc_tensor *label) {
  return nntc_model_set_sample_tensors(model, NNTC_TRAIN_SET, &input, &label);
}

TEST(SampleTensors, TrainAsFilesDoWhateverTheirDtypeOrderAndKindOfLabel) {
  const Dims dims = {kGivenSamples, kGivenLength};
  const Floats ids = Cycling(7), tags = Cycling(kGivenClasses);
  const Tensor by_column = Tensor::Of(dims, ids).Transpose({1, 0}).As("int64").Transpose({1, 0});
  for (const char *activation : {"none", "softmax"}) {
    const TempFolder folder;
    Model files = Compiled(SequenceTagger(activation) + Dataset(folder, "train_set", {dims, ids}, {dims, tags}));
    ASSERT_OK(files.Train());
    for (const Tensor &labels : {Tensor::Of(dims, tags).As("int32"), OneHotRows(tags).As("fp16")}) {
      Model model = Compiled(SequenceTagger(activation));
      ASSERT_OK(GiveTensors(model, by_column, labels));
      ASSERT_OK(nntc_model_set(model, "Model", "batch_size", "2"));  // Recompiling keeps the samples.
      ASSERT_OK(nntc_model_set(model, "Model", "batch_size", "4"));
      ASSERT_OK(model.Train());
      EXPECT_EQ(model.Weights().at("table.weight").values, files.Weights().at("table.weight").values);
      EXPECT_EQ(model.Evaluate(NNTC_TRAIN_SET).accuracy, files.Evaluate(NNTC_TRAIN_SET).accuracy);
    }
  }
}

TEST(SampleTensors, AreCheckedWholeAndARefusalKeepsTheEarlierOnes) {
  const Dims dims = {kGivenSamples, kGivenLength};
  const Tensor ids = Tensor::Of(dims, Cycling(7)), tags = Tensor::Of(dims, Cycling(kGivenClasses));
  Model model = Compiled(SequenceTagger("none"));
  ASSERT_OK(GiveTensors(model, ids, tags));

  Floats bad = Cycling(kGivenClasses);
  bad.back() = kGivenClasses;
  EXPECT_EQ(GiveTensors(model, ids, Tensor::Of(dims, bad)), NNTC_BAD_DATA);
  EXPECT_THAT(nntc_last_error(), testing::HasSubstr("sample 9: label 5 is out of range"));
  EXPECT_EQ(GiveTensors(model, ids, tags.Slice(0, 0, 9)), NNTC_BAD_CALL);
  EXPECT_EQ(GiveTensors(model, ids, nullptr), NNTC_BAD_CALL);
  EXPECT_NE(GiveTensors(model, Tensor("int32", {2, 7}), Tensor("int32", {2, 7})), NNTC_OK);
  EXPECT_EQ(model.Evaluate(NNTC_TRAIN_SET).samples, kGivenSamples);
}

TEST(SampleTensors, CalibrateAsAFileDoes) {
  const TempFolder folder;
  const Array inputs = RandomArray({kGivenSamples, kGivenLength, 4}, 1);
  Model model = Compiled(
      "[Model] loss=mse batch_size=4 max_length=6 [Optimizer] type=sgd "
      "[fc] type=fully_connected input_shape=1:length:4 unit=4 " +
      Dataset(folder, "train_set", inputs, inputs));
  model.SetWeights(model.Weights());
  nntc_integer_options options = {.struct_size = sizeof options, .activations = "qint8"};
  ASSERT_OK(nntc_model_quantize(model, &options, (folder / "file.safetensors").c_str()));
  const double error_of_file = nntc_model_quantization(model)->output_error;

  const Tensor given = Tensor::Of(inputs.shape, inputs.values), fewer = given.Slice(0, 0, 7);
  nntc_tensor *tensor = given;
  options.input_tensors = &tensor;
  ASSERT_OK(nntc_model_quantize(model, &options, (folder / "tensor.safetensors").c_str()));
  EXPECT_EQ(nntc_model_quantization(model)->output_error, error_of_file);
  tensor = fewer;
  ASSERT_OK(nntc_model_quantize(model, &options, (folder / "fewer.safetensors").c_str()));
  EXPECT_EQ(nntc_model_quantization(model)->samples, 7);
}

}  // namespace

// A first layer without input_shape takes it from [train_set] or from the weights.
#include "test/support/model.h"
#include "test/support/status.h"

namespace {

class InputShapes : public testing::Test {
 protected:
  static Dims InputShape(const Model &model) {
    const nntc_shape shape = nntc_model_port(model, NNTC_PORT_INPUT, 0)->shape;
    return Dims(shape.dims, shape.dims + shape.rank);
  }

  std::string Samples(Dims shape) {
    shape.insert(shape.begin(), 4);
    return " " + Dataset(folder, "train_set", RandomArray(shape, 1), RandomArray({4, 2}, 2));
  }

  const std::string settings = "[Model] loss=mse batch_size=2 threads=1 [Optimizer] type=sgd ";
  const std::string convolution =
      settings + "[first] type=conv2d filters=2 kernel_size=2,2 flatten=true [last] type=fully_connected unit=2";
  const TempFolder folder;
};

TEST_F(InputShapes, ArraysGiveTheShapeAndAnotherBatchSizeKeepsIt) {
  const std::pair<Dims, Dims> shapes[] = {{{3, 4, 5}, {3, 4, 5}}, {{4, 5}, {1, 4, 5}}, {{1, 1, 4, 5}, {1, 4, 5}}};
  for (const auto &[stored, expected] : shapes) {
    Model model = Compiled(convolution + Samples(stored));
    EXPECT_EQ(InputShape(model), expected);
    EXPECT_OK(model.Train());
    model.Set(Samples({7}) + " [Model] batch_size=3");
    EXPECT_EQ(InputShape(model), expected);
  }
  EXPECT_FAILS(TryCompiling(convolution + Samples({2, 3, 4, 5})), NNTC_BAD_MODEL, "the samples have the shape 2:3:4:5");
}

TEST_F(InputShapes, WeightsGiveTheShapeWithoutDataAndOverrideOtherData) {
  Model trained = Compiled(convolution + Samples({3, 4, 5}));
  ASSERT_OK(trained.Train());
  ASSERT_OK(trained.Save(folder / "weights"));
  const Batch inputs = trained.RandomBatch(NNTC_PORT_INPUT, 2, 3);
  const std::string absent = " [train_set] type=npy label_path=y.npy path=" + folder / "absent.npy";
  for (const std::string &data : {std::string(), absent, Samples({1, 6, 6})}) {
    for (const nntc_mode mode : {NNTC_INFERENCE, NNTC_TRAINING}) {
      Model model;
      model.Set(convolution + data);
      ASSERT_OK(nntc_model_compile(model, mode));
      ASSERT_OK(model.Load({folder / "weights"}));
      EXPECT_EQ(InputShape(model), (Dims{3, 4, 5}));
      EXPECT_EQ(model.Predict(inputs), trained.Predict(inputs));
    }
  }
}

// A bitmap of one colour, whose width is a multiple of 4.
std::string PlainBitmap(int width, int height, uint32_t colour) {
  std::string bytes = "BM" + Field(0, 8) + Field(54, 4) + Field(40, 4) + Field(width, 4) + Field(height, 4) +
                      Field(1, 2) + Field(24, 2) + std::string(24, 0);
  for (int i = 0; i < width * height; i++) bytes += Field(colour, 3);
  return bytes;
}

TEST_F(InputShapes, ImagesGiveTheSizeThatTheyShare) {
  const std::string words = convolution + " [train_set] type=dir path=" + folder / "";
  folder.Write("1.bmp", PlainBitmap(8, 5, 0x505050));
  EXPECT_EQ(InputShape(Compiled(words)), (Dims{1, 5, 8}));
  folder.Write("2.bmp", PlainBitmap(8, 5, 0x505060));
  EXPECT_EQ(InputShape(Compiled(words)), (Dims{3, 5, 8}));
  folder.Write("3.bmp", PlainBitmap(4, 5, 0));
  EXPECT_FAILS(TryCompiling(words), NNTC_BAD_DATA, "3.bmp is 3:5:4; set the input_shape");
}

TEST_F(InputShapes, AMatrixFromElsewhereGivesItsWidth) {
  Model model;
  model.Set("[Model] threads=1 [fc] type=fully_connected unit=1 disable_bias=true");
  ASSERT_OK(nntc_model_compile(model, NNTC_INFERENCE));
  ASSERT_OK(model.Load({folder.Write("weights", Safetensors({{"fc.weight", {{1, 3}, {1, 2, 3}}}}))}));
  EXPECT_EQ(model.Predict({{1, 10, 100}})[0], Floats{321});
}

TEST_F(InputShapes, AModelThatNothingGivesAShapeSaysSo) {
  Model model;
  model.Set(convolution);
  EXPECT_FAILS(nntc_model_compile_for_weights(model, NNTC_TRAINING, nullptr, 0), NNTC_BAD_MODEL, "'input_shape'");
  ASSERT_OK(nntc_model_compile(model, NNTC_TRAINING));
  EXPECT_FAILS(model.Train(), NNTC_BAD_CALL, "'input_shape'");
  EXPECT_FAILS(model.Load({folder.Write("weights", Safetensors({{"other", {{1}, {1}}}}))}), NNTC_BAD_MODEL,
               "'input_shape'");
  const std::string header = R"({"__metadata__":{"nntc.input.first":"3:0:x"}})";
  EXPECT_FAILS(model.Load({folder.Write("weights", Framed(header))}), NNTC_BAD_DATA, "'3:0:x' is no input shape");
}

}  // namespace

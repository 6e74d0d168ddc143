// Quantizing on save, dequantizing on load, and weights that stay quantized in the pool.
#include <jansson.h>

#include "test/support/limited_context.h"
#include "test/support/model.h"
#include "test/support/tensors.h"

namespace {

using testing::HasSubstr;

const std::string kTraining = "[Model] batch_size=3 loss=mse [Optimizer] type=sgd learning_rate=0.5 ";
const std::string kTwoLayers =
    kTraining + "[a] type=fully_connected input_shape=64 unit=32 activation=tanh [b] type=fully_connected unit=5 ";

class QuantizedModel : public testing::Test {
 protected:
  nntc_status SaveAs(const Model &model, const char *dtype, uint32_t flags = 0) {
    return nntc_model_save_weights(model, path.c_str(), dtype, flags);
  }
  std::string StoredDtype(const std::string &name) { return ReadTensor(path, name).Info().dtype; }

  // The bytes of a tensor in the file, found without the library.
  std::string StoredBytes(const std::string &name) {
    const std::string file = folder.Read("weights");
    uint64_t length;
    std::memcpy(&length, file.data(), sizeof length);
    const std::shared_ptr<json_t> header(json_loadb(&file[8], length, 0, nullptr), json_decref);
    json_int_t begin, end;
    if (json_unpack(header.get(), "{s:{s:[II]}}", name.c_str(), "data_offsets", &begin, &end)) return "";
    return file.substr(8 + length + begin, end - begin);
  }

  // Of a.weight, whose rows have 64 elements.
  Floats DecodedByHand(const std::string &dtype) {
    const std::string codes = StoredBytes("a.weight"), scales = StoredBytes("a.weight.scale");
    const std::string zero_points = StoredBytes("a.weight.zero_point");
    const auto byte = [&](size_t at) { return static_cast<uint8_t>(codes.at(at)); };
    Floats values(2048);
    for (size_t i = 0; i < values.size(); i++) {
      float scale;
      int code;
      if (dtype == "q4_0") {
        const size_t block = i / 32 * 18;
        const int half = byte(block) | byte(block + 1) << 8;
        scale = std::ldexp(static_cast<float>(1024 + half % 1024), (half >> 10 & 31) - 25) * (half >> 15 ? -1.f : 1.f);
        code = (byte(block + 2 + i % 16) >> (i % 32 / 16 * 4) & 15) - 8;
      } else {
        std::memcpy(&scale, &scales.at(i / 64 * 4), sizeof scale);
        code = dtype == "qint8" ? (byte(i) ^ 128) - 128 : (byte(i / 2) >> (i % 2 * 4) & 15) - zero_points.at(i / 64);
      }
      values[i] = scale * static_cast<float>(code);
    }
    return values;
  }

  // `held` keeps weights in a dtype. It must behave as an fp32 model does that loads the same numbers.
  void ExpectSameAsFp32(const std::string &words, const std::string &held_words, const std::string &trained) {
    Model held = Compiled(words + held_words), plain = Compiled(words);
    ASSERT_OK(held.Save(path));
    ASSERT_OK(plain.Load({path}));
    const Batch inputs = plain.RandomBatch(NNTC_PORT_INPUT, 3, 1);
    EXPECT_TRUE(Matches(held.Predict(inputs)[0], Around(plain.Predict(inputs)[0]), 64));

    // The trained tensor starts at zero, so one step of SGD leaves a multiple of its gradient there.
    const auto gradient_of = [&](Model &model) {
      model.RandomStep(3, 2);
      const TempFolder own;
      Must(model.Save(own / "trained", NNTC_SAVE_TRAINED_ONLY));
      return ReadTensor(own / "trained", trained).Values();
    };
    const Floats expected = gradient_of(plain);
    EXPECT_THAT(expected, testing::Contains(testing::Ne(0)));
    EXPECT_TRUE(Matches(gradient_of(held), Around(expected), 128));
  }

  const TempFolder folder;
  const std::string path = folder / "weights";
};

TEST_F(QuantizedModel, ALayersSaveDtypeBeatsTheArgumentWhichBeatsTheModels) {
  const Model model = Compiled(kTwoLayers + "save_dtype=uint4:group8 [Model] save_dtype=qint8");
  for (const char *argument : {static_cast<const char *>(nullptr), "bf16"}) {
    ASSERT_OK(SaveAs(model, argument));
    EXPECT_EQ(StoredDtype("a.weight"), argument ? argument : "qint8");
    EXPECT_EQ(StoredDtype("b.weight"), "uint4:group8");
    EXPECT_EQ(StoredDtype("a.bias"), "fp32");
  }
}

TEST_F(QuantizedModel, SavingQuantizesTheFileAndLeavesMemoryAlone) {
  Model model = Compiled(kTwoLayers), loaded = Compiled(kTwoLayers + "[Optimizer] learning_rate=0.01");
  const NamedArrays before = model.Weights();
  const Floats &weight = before.at("a.weight").values;
  for (const std::string &dtype : kFormats) {
    SCOPED_TRACE(dtype);
    ASSERT_OK(SaveAs(model, dtype.c_str()));
    ASSERT_OK(loaded.Load({path}));
    const Floats decoded = loaded.Weights().at("a.weight").values;
    EXPECT_EQ(decoded, Tensor::Of({32, 64}, weight).As(dtype).Values());

    double noise = 0, signal = 0;
    for (size_t i = 0; i < weight.size(); i++) {
      noise += std::pow(decoded[i] - weight[i], 2), signal += std::pow(weight[i], 2);
    }
    EXPECT_NEAR(nntc_model_saved_tensor(model, 0)->relative_error, std::sqrt(noise / signal), 1e-5);

    const double first_loss = loaded.RandomStep(3, 1);
    EXPECT_LT(loaded.RandomStep(3, 1), first_loss);
  }
  EXPECT_EQ(model.Weights(), before);
}

TEST_F(QuantizedModel, FilesCanBeDecodedWithoutTheLibrary) {
  for (const char *dtype : {"qint8", "uint4", "q4_0"}) {
    Model model = Compiled(kTwoLayers);
    ASSERT_OK(SaveAs(model, dtype));
    ASSERT_OK(model.Load({path}));
    EXPECT_EQ(model.Weights().at("a.weight").values, DecodedByHand(dtype)) << dtype;
  }
}

TEST_F(QuantizedModel, FrozenMatricesActAsTheirDecodedValues) {
  const std::string words =
      kTraining +
      "[low] type=fully_connected input_shape=4 unit=288 [top] type=fully_connected unit=150 trainable=false ";
  for (const std::string &dtype : kFormats) {
    SCOPED_TRACE(dtype);
    ExpectSameAsFp32(words, "[Model] frozen_dtype=" + dtype, "low.bias");
  }
}

TEST_F(QuantizedModel, FrozenFiltersActAsTheirDecodedValues) {
  const std::pair<const char *, const char *> convolutions[] = {
      {"32", "filters=19 kernel_size=1,1"},
      {"5", "filters=7 kernel_size=3,2 stride=2,2 padding=same"},
      {"64", "filters=38 kernel_size=3,3 groups=2"},
      {"19", "filters=19 kernel_size=3,3 groups=19 padding=same"},
      {"3", "filters=6 kernel_size=2,2 groups=3 dilation=2,2"},
      {"32", "filters=5 kernel_size=1,1 stride=2,2"}};
  const auto network = [](const std::string &channels, const std::string &top) {
    return kTraining + "[low] type=conv2d input_shape=2:5:6 kernel_size=1,1 filters=" + channels +
           " [top] type=conv2d trainable=false " + top;
  };
  for (const auto &[channels, top] : convolutions) {
    for (const std::string &dtype : kFormats) {
      SCOPED_TRACE(dtype + " " + top);
      ExpectSameAsFp32(network(channels, top), " weight_dtype=" + dtype, "low.bias");
    }
  }
  // Several blocks of the filter in each direction.
  ExpectSameAsFp32(network("131", "filters=133 kernel_size=5,5"), " weight_dtype=uint4", "low.bias");
  ExpectSameAsFp32(network("2001", "filters=2001 kernel_size=5,5 groups=2001"), " weight_dtype=qint4", "low.bias");
  ExpectSameAsFp32(network("288", "filters=290 kernel_size=1,1"), " weight_dtype=q4_0", "low.bias");
}

TEST_F(QuantizedModel, EachKeyShrinksThePool) {
  const std::string words = "[Model] batch_size=2 [fc] type=fully_connected input_shape=1024 unit=512 trainable=false ";
  const auto pool_bytes = [&](const char *key) {
    return nntc_model_plan(Compiled(words + key, NNTC_INFERENCE))->pool_bytes;
  };
  for (const char *key : {"weight_dtype=qint8", "[Model] frozen_dtype=qint8", "[Model] model_tensor_type=QINT8-FP32"}) {
    EXPECT_LT(pool_bytes(key), pool_bytes("") / 2) << key;
  }
  EXPECT_LT(pool_bytes("weight_dtype=q4_0 [Model] frozen_dtype=qint8"), pool_bytes("weight_dtype=qint8"));
}

TEST_F(QuantizedModel, RowsThatFillNoBlockFallBackWithAReport) {
  LoggingContext context;
  ASSERT_OK(SaveAs(Compiled(kTwoLayers + "[a] unit=33", NNTC_TRAINING, context), "q4_0"));
  EXPECT_EQ(StoredDtype("a.weight"), "q4_0");
  EXPECT_EQ(StoredDtype("b.weight"), "qint8");
  EXPECT_THAT(context.log, HasSubstr("'b.weight' falls back to qint8"));
}

TEST_F(QuantizedModel, AFailedLoadChangesNothing) {
  NamedArrays weights = Compiled(kTwoLayers + "[Model] seed=9").Weights();
  Model model = Compiled(kTwoLayers + "[Model] model_tensor_type=Q4_0-FP32", NNTC_INFERENCE);
  const Batch inputs = model.RandomBatch(NNTC_PORT_INPUT, 3, 1), before = model.Predict(inputs);
  for (float bad : {NAN, 1e9f}) {
    weights["b.weight"].values.back() = bad;
    EXPECT_FAILS(model.Load({folder.Write("bad", Safetensors(weights))}), NNTC_BAD_DATA, "b.weight");
    EXPECT_EQ(model.Predict(inputs), before);
  }
}

TEST_F(QuantizedModel, AnyAllocationOfALoadOrSaveMayFail) {
  ASSERT_OK(SaveAs(Compiled(kTwoLayers + "[Model] seed=9"), "uint8"));
  LimitedContext context;
  Model model = Compiled(kTwoLayers + "weight_dtype=bcq2 [a] weight_dtype=uint4", NNTC_INFERENCE, &context);
  const Batch inputs = model.RandomBatch(NNTC_PORT_INPUT, 3, 1), before = model.Predict(inputs);
  // A rounded copy may not replace the file that was loaded.
  const std::string source = folder.Write("source", folder.Read("weights"));
  nntc_status status;
  for (int grants = 0; context.grants_left = grants, (status = model.Load({source})) == NNTC_NO_MEMORY; grants++) {
    ASSERT_EQ(model.Predict(inputs), before) << grants << " grants";
  }
  ASSERT_OK(status);
  for (int grants = 0; context.grants_left = grants, (status = SaveAs(model, "qint4")) == NNTC_NO_MEMORY; grants++) {
    ASSERT_EQ(StoredDtype("a.weight"), "uint8") << grants << " grants";
  }
  ASSERT_OK(status);
  EXPECT_EQ(folder.Names(), (Strings{"source", "weights", "weights.1"}));  // The finer file is kept.
}

TEST_F(QuantizedModel, ConvertingTakesFarLessMemoryThanOneWeight) {
  const std::string large = "[Model] batch_size=1 [fc] type=fully_connected input_shape=1024 unit=1024",
                    source = folder / "source";
  ASSERT_OK(Compiled(large, NNTC_INFERENCE).Save(source));
  for (const char *dtype : {"fp16", "qint8", "uint8:tensor", "q4_0", "bcq2"}) {
    LimitedContext context;
    const Model model = Compiled(large, NNTC_INFERENCE, &context);
    const char *from = source.c_str();
    context.bytes_granted = 0;
    ASSERT_OK(nntc_model_convert_weights(model, &from, 1, path.c_str(), dtype, 0));
    EXPECT_LT(context.bytes_granted, size_t{1} << 17) << dtype;
  }
}

TEST_F(QuantizedModel, ADryRunChecksTheDtypeThatATrainedWeightIsDeclaredIn) {
  EXPECT_FAILS(SaveAs(Compiled(kTwoLayers + "[a] weight_dtype=qint8:axis3"), nullptr, NNTC_SAVE_DRY_RUN),
               NNTC_BAD_MODEL, "has no axis 3");
}

}  // namespace

// Tensors in files, in built-in dtypes and in those that an application registers.
#include "test/support/limited_context.h"
#include "test/support/model.h"
#include "test/support/tensors.h"

namespace {

class TensorFiles : public testing::Test {
 protected:
  nntc_status TryRead() {
    nntc_tensor *tensor = nullptr;
    const nntc_status status = TryReadTensor(path, "t", nullptr, &tensor);
    nntc_tensor_destroy(tensor);
    return status;
  }

  const TempFolder folder;
  const std::string path = folder / "file";
};

TEST_F(TensorFiles, EveryFormatComesBackExactly) {
  for (const std::string &dtype : kFormats) {
    for (nntc_layout layout : kLayouts) {
      const Tensor saved = Tensor::Random({3, 5, 3, 7}, 1).As(dtype, layout);
      ASSERT_OK(WriteTensor(path, saved));
      const Tensor read = ReadTensor(path);
      EXPECT_STREQ(read.Info().dtype, dtype.c_str());
      EXPECT_EQ(read.Sizes(), saved.Sizes());
      EXPECT_EQ(read.Values(), saved.Values()) << dtype << ", layout " << layout;
    }
  }
}

TEST_F(TensorFiles, ViewsComeBackExactly) {
  for (const char *dtype : {"fp32", "bf16", "qint4", "uint8:axis1", "uint4:tensor", "bcq3", "qint4:group7"}) {
    const Tensor whole = Tensor::Random({5, 21}, 1).As(dtype);
    int number = 0;
    for (const Tensor &view : {whole.Slice(0, 1, 4), whole.Slice(1, 7, 14), whole.Slice(1, 3, 12),
                               whole.Transpose({1, 0}), Tensor::From(nntc_tensor_reshape, whole, Shape({105})),
                               Tensor::From(nntc_tensor_view, whole, 23, Shape({}))}) {
      SCOPED_TRACE(testing::Message() << dtype << ", view " << number++);
      ASSERT_OK(WriteTensor(path, view));
      EXPECT_EQ(ReadTensor(path).Values(), view.Values());
    }
  }
}

TEST_F(TensorFiles, BlocksAreSavedWholeOrNotAtAll) {
  const Tensor whole = Tensor::Random({3, 32}, 1).As("q4_0");
  ASSERT_OK(WriteTensor(path, whole.Slice(0, 1, 3)));
  EXPECT_FAILS(WriteTensor(path, whole.Slice(1, 1, 9)), NNTC_BAD_CALL, "not single runs of whole blocks");
  EXPECT_EQ(ReadTensor(path).Values(), whole.Slice(0, 1, 3).Values());
}

TEST_F(TensorFiles, ADamagedByteIsNoticedAnywhere) {
  ASSERT_OK(WriteTensor(path, Tensor::Random({2, 5}, 1).As("uint4")));
  const std::string intact = folder.Read("file");
  for (size_t at = 0; at < intact.size(); at++) {
    std::string damaged = intact;
    damaged[at] ^= 1;
    folder.Write("file", damaged);
    EXPECT_EQ(TryRead(), NNTC_BAD_DATA) << "byte " << at;
  }
}

// Two rows of two codes, with no checksum to catch a fault before the description is read.
std::string FileWith(const std::string &description, const Floats &scales) {
  const std::string header = R"({"__metadata__": {"nntc.tensor.t": ")" + description + R"("},
      "t": {"dtype": "I8", "shape": [2, 2], "data_offsets": [0, 4]},
      "t.scale": {"dtype": "F32", "shape": [2], "data_offsets": [4, 12]}})";
  return Framed(header) + "\1\2\3\4" + std::string(reinterpret_cast<const char *>(scales.data()), 8);
}

TEST_F(TensorFiles, ADescriptionMustAgreeWithTheData) {
  EXPECT_EQ(ReadTensor(folder.Write("file", FileWith("qint8 2:2", {1, 10}))).Values(), (Floats{1, 2, 30, 40}));
  const std::tuple<std::string, float, std::string> cases[] = {{"qint8", 1, "malformed"},
                                                               {"qint8 2:x", 1, "malformed"},
                                                               {"qint8 2:2 sideways", 1, "malformed"},
                                                               {"qint8 1:1:1:1:1:2:2", 1, "malformed"},
                                                               {"qint8 2:3", 1, "does not match"},
                                                               {"qint8 -2:-2", 1, "does not match"},
                                                               {"qint8:axis2 2:2", 1, "does not match"},
                                                               {"qint8 4:1", 1, "4 numbers"},
                                                               {"uint8 2:2", 1, "zero points are missing"},
                                                               {"qint9 2:2", 1, "nor registered"},
                                                               {"qint8 2:2", 0, "scale 1"},
                                                               {"qint8 2:2", NAN, "scale 1"}};
  for (const auto &[description, scale, message] : cases) {
    SCOPED_TRACE(description);
    folder.Write("file", FileWith(description, {1, scale}));
    EXPECT_FAILS(TryRead(), NNTC_BAD_DATA, message);
  }
}

TEST_F(TensorFiles, AnyAllocationMayFail) {
  const Tensor source = Tensor::Random({5, 5}, 1);
  for (const char *dtype : {"fp16", "uint4", "bcq2"}) {
    Floats read;
    for (int grants = 0; read.empty(); grants++) {
      ASSERT_LT(grants, 1000);
      const LimitedContext context(grants);
      try {
        const Tensor floats = source.As("fp32", NNTC_NCHW, &context), codes = floats.As(dtype, NNTC_NCHW, &context);
        Must(nntc_tensor_matmul(floats, floats, floats));
        Must(nntc_tensor_reduce(floats.Slice(0, 0, 1), NNTC_MAX, floats));
        Must(WriteTensor(path, codes.Transpose({1, 0})));
        read = ReadTensor(path, "t", &context).Values();
      } catch (const std::runtime_error &error) {
        ASSERT_THAT(error.what(), testing::HasSubstr("memory")) << grants << " grants";
      }
    }
    EXPECT_EQ(read, source.As(dtype).Transpose({1, 0}).Values());
    EXPECT_EQ(folder.Names(), Strings{"file"});
    ASSERT_EQ(remove(path.c_str()), 0);  // A narrower dtype would keep it as a backup.
  }
}

// Three numbers to a block, a byte each and a spare: no built-in block has so awkward a size.
int64_t PlaceOf(int64_t element) { return element / 3 * 4 + element % 3; }

void EncodeTriples(void *, void *bytes, const float *codes, int64_t count) {
  auto *to = static_cast<int8_t *>(bytes);
  for (int64_t i = 0; i < count; i++) {
    to[PlaceOf(i)] = static_cast<int8_t>(std::lround(codes[i])), to[i / 3 * 4 + 3] = 0;
  }
}

void DecodeTriples(void *, float *codes, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) codes[i] = static_cast<const int8_t *>(bytes)[PlaceOf(i)];
}

nntc_dtype_descriptor Triples(const char *name, const char *quantizer, int32_t min_code = 0, int32_t max_code = 100) {
  return {
      sizeof(nntc_dtype_descriptor), name, 3, 4, EncodeTriples, DecodeTriples, nullptr, quantizer, min_code, max_code};
}

// Its two scales are the least value and a hundredth of the range.
const nntc_quantizer_descriptor kPercent = {sizeof kPercent,
                                            "percent",
                                            2,
                                            [](void *, float *scales, const float *values, int64_t count) {
                                              scales[0] = *std::min_element(values, values + count);
                                              scales[1] = (*std::max_element(values, values + count) - scales[0]) / 100;
                                            },
                                            [](void *, const float *scales, float *x, int64_t count) {
                                              for (int64_t i = 0; i < count; i++) {
                                                x[i] = scales[1] > 0 ? std::round((x[i] - scales[0]) / scales[1]) : 0;
                                              }
                                            },
                                            [](void *, const float *scales, float *x, int64_t count) {
                                              for (int64_t i = 0; i < count; i++) x[i] = scales[0] + x[i] * scales[1];
                                            }};

class Registered : public TensorFiles {
 protected:
  void SetUp() override {
    ASSERT_OK(nntc_context_add_quantizer(context, &kPercent));
    for (const auto &dtype : {Triples("whole", nullptr), Triples("symmetric", "affine", -100),
                              Triples("shifted", "affine"), Triples("ranged", "percent")})
      ASSERT_OK(nntc_context_add_dtype(context, &dtype));
  }

  LoggingContext context;
  // With half a step, for values from -2 to 3.
  const std::map<std::string, float> formats = {
      {"whole", 0.5}, {"symmetric", 0.0151}, {"SHIFTED:group8", 0.0251}, {"ranged:axis1", 0.0251}, {"ranged", 0.0251}};
};

TEST_F(Registered, DtypesConvertSaveAndRead) {
  const Tensor source = Tensor::Random({7, 301}, 1);
  for (const auto &[dtype, half_step] : formats) {
    SCOPED_TRACE(dtype);
    const Tensor codes = source.As(dtype, NNTC_NCHW, context);
    EXPECT_EQ(codes.Info().bytes, 703u * 4);
    EXPECT_THAT(codes.Values(), testing::Pointwise(testing::FloatNear(half_step), source.Values()));
    ASSERT_OK(WriteTensor(path, codes));
    EXPECT_EQ(ReadTensor(path, "t", context).As("fp32").Values(), codes.Values());
    EXPECT_FAILS(TryRead(), NNTC_BAD_DATA, "neither built in nor registered");
  }
}

TEST_F(Registered, DtypesWorkInModels) {
  const std::string words =
      "[Model] batch_size=2 [fc] type=fully_connected input_shape=300 unit=7 weight_initializer=ones ";
  for (const auto &[dtype, half_step] : formats) {
    SCOPED_TRACE(dtype);
    Model held = Compiled(std::string(words).append("weight_dtype=") + dtype, NNTC_INFERENCE, context);
    Model plain = Compiled(words, NNTC_INFERENCE, context);
    held.SetWeights({{"fc.weight", RandomArray({7, 300}, 1)}});
    ASSERT_OK(held.Save(path));
    ASSERT_OK(plain.Load({path}));
    const Batch inputs = held.RandomBatch(NNTC_PORT_INPUT, 2, 1);
    EXPECT_TRUE(Matches(held.Predict(inputs)[0], Around(plain.Predict(inputs)[0]), 32));
    EXPECT_FAILS(Compiled(words, NNTC_INFERENCE).Load({path}), NNTC_BAD_DATA, "nor registered");
  }
}

TEST_F(Registered, ADtypeThatDecodesNanFailsAStepAndASave) {
  bool is_broken = false;
  nntc_dtype_descriptor dtype = Triples("brittle", "affine", -100);
  dtype.user_data = &is_broken;
  dtype.decode = [](void *is_broken, float *codes, const void *bytes, int64_t count) {
    DecodeTriples(nullptr, codes, bytes, count);
    if (*static_cast<bool *>(is_broken)) std::fill_n(codes, count, NAN);
  };
  ASSERT_OK(nntc_context_add_dtype(context, &dtype));
  const std::string words =
      "[Model] batch_size=2 loss=mse [Optimizer] type=sgd [head] type=fully_connected input_shape=4 unit=30 "
      "[fc] type=fully_connected unit=7 activation=relu trainable=false ";
  Model held = Compiled(words + "weight_dtype=brittle", NNTC_TRAINING, context);
  Model plain = Compiled(words, NNTC_TRAINING, context);
  held.RandomStep(2, 1);
  is_broken = true;
  EXPECT_EQ(held.TryStep(held.RandomBatch(NNTC_PORT_INPUT, 2, 1), held.RandomBatch(NNTC_PORT_LABEL, 2, 1)),
            NNTC_NOT_FINITE);
  EXPECT_FAILS(nntc_model_save_weights(plain, path.c_str(), "brittle", 0), NNTC_BAD_DATA, "as NaN");
  EXPECT_EQ(folder.Names(), Strings{});
}

TEST_F(Registered, FaultyDescriptorsAreRefused) {
  const std::pair<nntc_dtype_descriptor, std::string> cases[] = {
      {Triples("QINT8", nullptr), "already"},
      {Triples("whole", nullptr), "already"},
      {Triples("a:b", nullptr), "letters"},
      {Triples("new", "unheard"), "no quantizer"},
      {Triples("new", "affine", 1), "must include 0"},
      {{sizeof(nntc_dtype_descriptor), "new", 3, 4}, "lacks a function"},
      {{sizeof(nntc_dtype_descriptor), "new", 257, 4, EncodeTriples, DecodeTriples}, "a block has"}};
  for (const auto &[dtype, message] : cases) {
    EXPECT_FAILS(nntc_context_add_dtype(context, &dtype), NNTC_BAD_CALL, message);
  }
  EXPECT_FAILS(nntc_context_add_quantizer(context, &kPercent), NNTC_BAD_CALL, "already");
}

TEST(TensorAlignment, SurvivesPayloadsOfOddLength) {
  const TempFolder folder;
  const Tensor bytes = Tensor::Random({3, 3}, 1).As("uint8"), halves = Tensor::Random({3}, 2).As("fp16"),
               floats = Tensor::Random({3}, 3);
  const char *names[] = {"bytes", "halves", "floats"};
  nntc_tensor *tensors[] = {bytes, halves, floats};
  ASSERT_OK(nntc_weight_file_write((folder / "file").c_str(), names, tensors, 3));
  const auto offset_of = [file = folder.Read("file")](const void *data, size_t count) {
    return file.find(std::string(static_cast<const char *>(data), count));
  };
  EXPECT_EQ(offset_of(floats.Info().data, 12) % 4, 0u);
  EXPECT_EQ(offset_of(bytes.Info().scales, 12) % 4, 0u);
  EXPECT_EQ(offset_of(halves.Info().data, 6) % 2, 0u);
}

// What users have stored must open in every later release, so this file is never written again. Beside a tensor in each
// format, named after it, it holds the values that the tensor stood for.
TEST(StoredFormats, VersionOneStillMeansWhatItMeant) {
  const std::string path = NNTC_SOURCE_DIR "/test/api/formats/version1.safetensors";
  for (const std::string name :
       {"fp16", "bf16", "qint16", "qint8", "qint4", "uint16", "uint8", "uint4", "q8_0", "q4_0", "bcq1", "bcq2", "bcq3",
        "bcq4", "uint8:tensor", "qint4:group7", "uint4:axis1", "bcq2:group5", "qint8:axis1"}) {
    const Tensor stored = ReadTensor(path, name);
    EXPECT_EQ(stored.Info().dtype, name);
    EXPECT_EQ(stored.Values(), ReadTensor(path, name + ".values").Values()) << name;
  }
}

}  // namespace

// NNTrainer's .bin files, put together here from the description of the format, and PyTorch's other names.
#include <cmath>
#include <cstring>

#include "test/support/limited_context.h"
#include "test/support/model.h"
#include "test/support/tensors.h"

namespace {

using testing::HasSubstr;

template <typename T>
std::string Bytes(const std::vector<T> &values) {
  return {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T)};
}

std::string Counters(uint32_t epochs, uint32_t steps) { return Bytes<uint32_t>({epochs, steps}); }

std::string Plain(const Array &array) { return Bytes(array.values); }

std::string Transposed(const Array &matrix) {
  Floats values;
  for (int64_t in = 0; in < matrix.shape[1]; in++) {
    for (int64_t out = 0; out < matrix.shape[0]; out++) values.push_back(matrix.values[out * matrix.shape[1] + in]);
  }
  return Bytes(values);
}

std::string Dense(const NamedArrays &w, const std::string &layer) {
  return Transposed(w.at(layer + ".weight")) + Plain(w.at(layer + ".bias"));
}

class Bin : public testing::Test {
 protected:
  Model Make(const std::string &words, nntc_mode mode = NNTC_TRAINING) {
    return Compiled("[Model] loss=mse batch_size=2 [Optimizer] type=adam " + words, mode, context);
  }
  nntc_status Load(Model &model, const std::string &bytes) { return model.Load({folder.Write("in.bin", bytes)}); }
  std::string Saved(Model &model) {
    Must(model.Save(folder / "out.bin"));
    return folder.Read("out.bin");
  }
  NamedArrays Loaded(const std::string &words, const std::string &bytes, nntc_mode mode = NNTC_TRAINING) {
    Model model = Make(words + " [Model] seed=99", mode);
    Must(Load(model, bytes));
    Must(nntc_model_save_weights(model, (folder / "fp32").c_str(), "fp32", 0));
    return ParseSafetensors(folder.Read("fp32"));
  }
  static NamedArrays Randomize(Model &model) {
    NamedArrays weights = model.Weights();
    uint32_t seed = 0;
    for (auto &[name, array] : weights) array = RandomArray(array.shape, ++seed);
    model.SetWeights(weights);
    return weights;
  }

  const TempFolder folder;
  LoggingContext context;
  const std::string kDense = "[fc] type=fully_connected input_shape=3 unit=2 ";
};

TEST_F(Bin, HoldsLaterBranchesFirstAndTransposesMatrices) {
  const std::string words =
      "[conv] type=conv2d input_shape=3:4:5 filters=20 kernel_size=2,2 [bn] type=batch_normalization flatten=true "
      "[a] type=fully_connected unit=301 [b] type=fully_connected unit=301 input_layers=bn trainable=false "
      "[sum] type=addition input_layers=a,b ";
  Model model = Make(words, NNTC_INFERENCE);
  NamedArrays w = Randomize(model);
  std::string bytes;
  for (const char *name : {"conv.weight", "conv.bias", "bn.running_mean", "bn.running_var", "bn.weight", "bn.bias"}) {
    bytes += Plain(w[name]);
  }
  bytes += Dense(w, "b") + Dense(w, "a");
  EXPECT_TRUE(Saved(model) == bytes);
  EXPECT_TRUE(Loaded(words, bytes) == w);

  const std::string in = folder / "in.bin", named = folder / "named", out = folder / "back.bin";
  ASSERT_OK(nntc_model_convert_weights(model, std::array{in.c_str()}.data(), 1, named.c_str(), nullptr, 0));
  ASSERT_OK(nntc_model_convert_weights(model, std::array{named.c_str()}.data(), 1, out.c_str(), nullptr, 0));
  EXPECT_TRUE(ParseSafetensors(folder.Read("named")) == w);
  EXPECT_TRUE(folder.Read("back.bin") == bytes);
}

TEST_F(Bin, TakesEveryTrailerAndNoOtherLength) {
  Model model = Make(kDense + "[Optimizer] type=sgd");
  const NamedArrays before = Randomize(model);
  const std::string whole =
      Plain(RandomArray({8}, 7)) + "adam" + Plain(RandomArray({16}, 8)) + Counters(1, 2) + "extra";
  for (size_t length = 0; length <= whole.size(); length++) {
    SCOPED_TRACE(length);
    model.SetWeights(before);
    if (length == 32 || length == 36 || length == 108) {
      EXPECT_OK(Load(model, whole.substr(0, length)));
      EXPECT_EQ(Dense(model.Weights(), "fc"), whole.substr(0, 32));
    } else {
      EXPECT_FAILS(Load(model, whole.substr(0, length)), NNTC_BAD_DATA,
                   length == 44 ? "ends in floats" : "expected 32 of weights");
      EXPECT_EQ(model.Weights(), before);
    }
  }
  EXPECT_OK(Load(model, whole.substr(0, 32) + Counters(1, 2)));
  EXPECT_OK(Load(model, whole.substr(0, 36) + Counters(1, 2)));
  EXPECT_FAILS(Load(model, whole.substr(0, 32) + "sgd!" + Counters(1, 2)), NNTC_BAD_DATA, "44 bytes do not fit");
  EXPECT_FAILS(Load(model, "PK\3\4 and so on"), NNTC_BAD_DATA, "zip archive");
  model.SetWeights(before);
  EXPECT_FAILS(Load(model, whole.substr(0, 28) + Bytes<float>({NAN})), NNTC_BAD_DATA, "'fc.bias'");
  EXPECT_EQ(model.Weights(), before);
}

// With no bias and zero weights, the first gradient is -x * label for a batch of one and two outputs.
TEST_F(Bin, SavesEachWeightsMomentsInItsOwnOrder) {
  Model model = Make(kDense + "disable_bias=true weight_initializer=zeros [Optimizer] beta1=0.5 beta2=0.75");
  model.Step({{1, 2, 3}}, {{1, 10}});
  EXPECT_EQ(Saved(model).substr(24), "adam" + Bytes<float>({-0.5, -5, -1, -10, -1.5, -15}) +
                                         Bytes<float>({0.25, 25, 1, 100, 2.25, 225}) + Counters(0, 1));
  Model other = Make(kDense + "[Optimizer] type=adamw");
  EXPECT_EQ(Saved(other).size(), 40u);
}

TEST_F(Bin, ResumesBitForBitOnlyUnderContinueTrain) {
  const std::string words =
      "[c] type=conv2d input_shape=2:3:3 filters=2 kernel_size=2,2 [bn] type=batch_normalization "
      "flatten=true [fc] type=fully_connected unit=2 " +
      Dataset(folder, "train_set", RandomArray({5, 18}, 1), RandomArray({5, 2}, 2));
  Model first = Make(words + "[Model] epochs=2 save_path=" + folder / "first.bin");
  Model unbroken = Make(words + "[Model] epochs=3 save_path=" + folder / "unbroken.bin");
  ASSERT_OK(first.Train());
  ASSERT_OK(unbroken.Train());
  const std::string halfway = Saved(first);
  EXPECT_EQ(halfway.substr(halfway.size() - 8), Counters(2, 6));
  for (const bool continues : {true, false}) {
    Model resumed = Make(words + "[Model] epochs=3 continue_train=" + (continues ? "true" : "false"));
    ASSERT_OK(Load(resumed, halfway));
    ASSERT_OK(resumed.Train());
    EXPECT_EQ(Saved(resumed) == Saved(unbroken), continues);
  }
  EXPECT_EQ(Loaded(words + "[c] trainable=false", halfway), first.Weights());

  Model stale = Make(kDense + "[Model] continue_train=true");
  stale.RandomStep(2, 1);
  const std::string start = Plain(RandomArray({8}, 1)) + "adam";
  ASSERT_OK(Load(stale, start + Counters(4, 9)));
  EXPECT_EQ(Saved(stale), start + std::string(64, 0) + Counters(4, 9));
}

// The matrix is 3 by 2 in the file, and so comes out as elements 0 2 4 1 3 5. The bias has the activations' type.
TEST_F(Bin, DecodesEachTypeThatHasOneLayout) {
  const std::string one = Bytes<uint16_t>({0}), each = Bytes<uint16_t>({1}), bias = Bytes<float>({1, -2});
  const std::string halves = Bytes<uint16_t>({0x3c00, 0x4000, 0x4200, 0x4400, 0x4500, 0xb800});
  const struct {
    const char *keys;
    std::string bytes;
    Floats weight;
  } cases[] = {
      {"[Model] model_tensor_type=FP16-FP32", halves + bias, {1, 3, 5, 2, 4, -0.5}},
      {"packed=false [Model] model_tensor_type=QINT8-FP16",
       halves + Bytes<uint16_t>({0x3c00, 0xc000}),
       {1, 3, 5, 2, 4, -0.5}},
      {"weight_dtype=QINT8",
       each + Bytes<int8_t>({1, 2, -128, 4, 5, 6}) + Bytes<float>({0.5, 2}) + bias,
       {0.5, -64, 2.5, 4, 8, 12}},
      {"weight_dtype=QINT8", one + Bytes<int8_t>({1, 2, 3, 4, 5, 7}) + Bytes<float>({2}) + bias, {2, 6, 10, 4, 8, 14}},
      {"weight_dtype=QINT16:axis1",
       each + Bytes<int16_t>({1, 2, 300, 4, 5, -6}) + Bytes<float>({1, 2, 4}) + bias,
       {1, 600, 20, 2, 8, -24}},
      {"weight_dtype=UINT8",
       one + Bytes<uint8_t>({1, 2, 3, 4, 5, 250}) + Bytes<float>({2}) + Bytes<uint32_t>({3}) + bias,
       {-4, 0, 4, -2, 2, 494}},
      {"weight_dtype=UINT16",
       each + Bytes<uint16_t>({1, 2, 3, 4, 5, 600}) + Bytes<float>({1, 2}) + Bytes<uint32_t>({1, 4}) + bias,
       {0, 2, 4, -4, 0, 1192}},
      {"weight_dtype=UINT4:axis1",
       each + "\x12\x34\x5f" + Bytes<float>({1, 2, 4}) + Bytes<uint32_t>({0, 1, 2}) + bias,
       {1, 4, 12, 2, 6, 52}},
  };
  for (const auto &[keys, bytes, weight] : cases) {
    for (const nntc_mode mode : {NNTC_TRAINING, NNTC_INFERENCE}) {
      SCOPED_TRACE(keys);
      const NamedArrays expected = {{"fc.weight", {{2, 3}, weight}}, {"fc.bias", {{2}, {1, -2}}}};
      EXPECT_EQ(Loaded(kDense + keys, bytes + Counters(1, 1), mode), expected);
      EXPECT_EQ(Loaded(kDense + keys, Dense(expected, "fc")), expected);
    }
  }
  Loaded(kDense + "input_shape=2 disable_bias=true weight_dtype=FP16", std::string(16, 0));
  EXPECT_THAT(context.log, HasSubstr("also fits weights in FP32"));
  for (const std::string name : {"QINT4", "Q4_0", "Q4_K", "BCQ"}) {
    Model model = Make(kDense + "[Model] model_tensor_type=" + name + "-FP32");
    EXPECT_FAILS(Load(model, std::string(21, 0)), NNTC_BAD_DATA, name);
  }
}

TEST_F(Bin, DecodesQ6KAsGgmlDoes) {
  std::string bytes;
  Floats values(512);
  for (int row = 0; row < 2; row++) {
    std::string block(208, 0);
    for (int i = 0; i < 208; i++) block[i] = char(RandomArray({1}, 300 * row + i).values[0] * 256 - 128);
    for (int half = 0; half < 2; half++) {
      for (int l = 0; l < 32; l++) {
        const uint8_t a = block[64 * half + l], b = block[64 * half + 32 + l], high = block[128 + 32 * half + l];
        const int low[] = {a & 15, b & 15, a >> 4, b >> 4};
        for (int q = 0; q < 4; q++) {
          const int code = low[q] + (high >> 2 * q & 3) * 16,
                    scale = (uint8_t(block[192 + 8 * half + 2 * q + l / 16]) ^ 128) - 128;
          values[256 * row + 128 * half + 32 * q + l] = 0.5f * float(scale) * float(code - 32);
        }
      }
    }
    bytes += block + Bytes<uint16_t>({0x3800});
  }
  const std::string words = kDense + "input_shape=256 disable_bias=true weight_dtype=Q6_K";
  EXPECT_EQ(Loaded(words, bytes).at("fc.weight").values, values);
  EXPECT_EQ(Loaded(words, bytes, NNTC_INFERENCE).at("fc.weight").values, values);

  const Array smooth = RandomArray({2, 256}, 1);
  Model model = Make(words, NNTC_INFERENCE);
  ASSERT_OK(Load(model, Transposed(smooth)));
  Floats picks(256);
  picks[200] = 1;
  EXPECT_NEAR(model.Predict({picks})[0][1], smooth.values[456], 1.0 / 60);
  EXPECT_THAT(Loaded(words, Transposed(smooth), NNTC_INFERENCE).at("fc.weight").values,
              testing::Pointwise(testing::FloatNear(1.0 / 60), smooth.values));
}

TEST_F(Bin, HasAdaptersAfterTheBiasAndIdleMomentsForTheirBase) {
  Model model = Make(kDense + "lora_rank=1");
  const NamedArrays w = Randomize(model);
  const std::string weights =
      Dense(w, "fc") + Transposed(w.at("fc.lora_A.weight")) + Transposed(w.at("fc.lora_B.weight"));
  EXPECT_EQ(Saved(model), weights + "adam" + std::string(2 * weights.size(), 0) + Counters(0, 0));
  EXPECT_EQ(Loaded(kDense + "lora_rank=1", weights), w);
  EXPECT_EQ(Loaded(kDense + "lora_rank=1", Dense(w, "fc")).at("fc.weight"), w.at("fc.weight"));
}

TEST_F(Bin, RefusesToSaveWhatItCannotHold) {
  const std::string path = folder.Write("old.bin", "old"), data = folder.Write("data.bin", std::string(20, 0));
  Model model = Make(kDense + "[train_set] type=file path=" + data);
  EXPECT_FAILS(nntc_model_save_weights(model, path.c_str(), "qint8", 0), NNTC_BAD_CALL, "written in fp32");
  EXPECT_FAILS(model.Save(path, NNTC_SAVE_TRAINED_ONLY | NNTC_SAVE_DRY_RUN), NNTC_BAD_CALL, "has no names");
  EXPECT_FAILS(model.Save(data), NNTC_IO_ERROR, "holds a dataset");
  EXPECT_EQ(folder.Read("old.bin"), "old");
}

TEST_F(Bin, ChangesNothingWhenMemoryRunsOut) {
  const std::string bytes = Plain(RandomArray({8}, 7)) + "adam" + Plain(RandomArray({16}, 8)) + Counters(1, 2);
  LimitedContext limited;
  Model model =
      Compiled("[Model] loss=mse continue_train=true [Optimizer] type=adam " + kDense, NNTC_TRAINING, &limited);
  const std::string before = Saved(model);
  for (int grants = 0;; grants++) {
    limited.grants_left = grants;
    const nntc_status status = Load(model, bytes);
    limited.grants_left = INT_MAX;
    ASSERT_EQ(Saved(model), status == NNTC_OK ? bytes : before);
    if (status == NNTC_OK) break;
    ASSERT_EQ(status, NNTC_NO_MEMORY);
  }
}

TEST_F(Bin, PutsASharedWeightWithItsLastUserUnlessNothingTrained) {
  const std::string words =
      "[a] type=fully_connected input_shape=2 unit=2 [b] type=fully_connected unit=2 "
      "[c] type=fully_connected unit=2 shared_from=a ";
  Model model = Make(words);
  const NamedArrays w = Randomize(model);
  const std::string a = Dense(w, "a"), b = Dense(w, "b"), moments(48, 0);
  EXPECT_EQ(Saved(model), b + a + "adam" + moments + moments + Counters(0, 0));
  for (const std::string &bytes : {b + a, b + a + "adam" + moments + Counters(1, 1), a + b + "adam"}) {
    EXPECT_EQ(Loaded(words, bytes), w);
    EXPECT_EQ(Loaded(words, bytes, NNTC_INFERENCE), w);
  }
  EXPECT_EQ(Loaded(words + "trainable=false [a] trainable=false", a + b + Counters(1, 1)), w);
}

TEST_F(Bin, SwapsTheGatesOfAGruAndSkipsTheBiasThatConv1dKeeps) {
  const std::string gru = "[g] type=gru input_shape=1:2:2 unit=1 integrate_bias=true reset_after=false";
  const std::string bytes = Bytes<float>({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
  const NamedArrays expected = {{"g.weight_ih_l0", {{3, 2}, {2, 5, 1, 4, 3, 6}}},
                                {"g.weight_hh_l0", {{3, 1}, {8, 7, 9}}},
                                {"g.bias_ih_l0", {{3}, {11, 10, 12}}}};
  EXPECT_EQ(Loaded(gru, bytes), expected);
  Model model = Make(gru, NNTC_INFERENCE);
  model.SetWeights(expected);
  EXPECT_EQ(Saved(model), bytes);

  const std::string conv = "[c] type=conv1d input_shape=1:1:3 filters=3 kernel_size=1 disable_bias=true " + kDense +
                           "input_layers=c input_shape=3:1:3";
  const std::string filter = Bytes<float>({1, 2, 3}), dense = Plain(RandomArray({8}, 1));
  EXPECT_EQ(Loaded(conv, filter + Bytes<float>({0, 0, 1}) + dense + Counters(1, 1)), Loaded(conv, filter + dense));
  EXPECT_THAT(context.log, HasSubstr("remove disable_bias"));
}

TEST_F(Bin, TurnsAMatrixOfSeveralBandsAndChangesNothingIfItsLastValueIsNaN) {
  const std::string words = "[fc] type=fully_connected input_shape=500 unit=301";
  Model model = Make(words, NNTC_INFERENCE);
  const NamedArrays weights = Randomize(model);
  const std::string bytes = Dense(weights, "fc");
  EXPECT_TRUE(Saved(model) == bytes);
  EXPECT_TRUE(Loaded(words, bytes) == weights);
  std::string faulty(bytes.size(), '\0');
  faulty.replace((500 * 301 - 1) * sizeof(float), sizeof(float), Bytes<float>({NAN}));
  EXPECT_FAILS(Load(model, faulty), NNTC_BAD_DATA, "element 150499 is NaN");
  EXPECT_TRUE(model.Weights() == weights);
}

TEST_F(Bin, SafetensorsMayStackProjectionsAndSplitBiases) {
  Model attention = Make("[x] type=input input_shape=1:3:2 [m] type=multi_head_attention input_layers=x,x,x");
  NamedArrays w = Randomize(attention), theirs = {{"m.in_proj_weight", {{6, 2}, {}}}, {"m.in_proj_bias", {{6}, {}}}};
  for (const std::string kind : {"weight", "bias"}) {
    Floats &stack = theirs["m.in_proj_" + kind].values;
    for (const char *part : {"m.q_proj.", "m.k_proj.", "m.v_proj."}) {
      w[part + kind].values[0] += 1;
      stack.insert(stack.end(), w[part + kind].values.begin(), w[part + kind].values.end());
    }
    theirs["m.out_proj." + kind] = w["m.out_proj." + kind];
  }
  ASSERT_OK(attention.Load({folder.Write("w", Safetensors(theirs))}));
  EXPECT_EQ(attention.Weights(), w);

  const std::string keys = " input_shape=1:2:2 unit=1 integrate_bias=true";
  Model rnn = Make("[r] type=rnn" + keys), gru = Make("[r] type=gru reset_after=false" + keys);
  rnn.SetWeights({{"r.bias_ih_l0", {{1}, {2}}}, {"r.bias_hh_l0", {{1}, {3}}}});
  EXPECT_EQ(rnn.Weights().at("r.bias_ih_l0").values, Floats{5});
  w = gru.Weights();
  w["r.bias_hh_l0"] = w["r.bias_ih_l0"];
  EXPECT_FAILS(gru.Load({folder.Write("w", Safetensors(w))}), NNTC_BAD_DATA, "integrate_bias = false");
}

}  // namespace

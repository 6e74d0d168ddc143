// Weight files: what they hold, and that no failure harms a model or an earlier file.
#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <filesystem>

#include "test/support/model.h"
#include "test/support/status.h"

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

const std::string kModel =
    "[Model] batch_size=2 loss=mse [Optimizer] type=adam "
    "[Conv] type=conv2d input_shape=4:3:3 filters=2 groups=2 kernel_size=3,1 "
    "[bn] type=batch_normalization flatten=true [fc] type=fully_connected unit=3 ";

// In the names and shapes of PyTorch. Sixteenths are exact in every float type.
NamedArrays ForeignWeights() {
  const std::pair<const char *, Dims> shapes[] = {
      {"conv.weight", {2, 2, 3, 1}}, {"conv.bias", {2}},      {"bn.weight", {2}},    {"bn.bias", {2}},
      {"bn.running_mean", {2}},      {"bn.running_var", {2}}, {"fc.weight", {3, 6}}, {"fc.bias", {3}}};
  NamedArrays weights;
  float count = 0;
  for (const auto &[name, shape] : shapes) {
    weights[name] = RandomArray(shape, 0);
    for (float &value : weights[name].values) value = ++count / 16;
  }
  return weights;
}

NamedArrays With(const std::string &name, const Array &array) {
  NamedArrays weights = ForeignWeights();
  weights[name] = array;
  return weights;
}

NamedArrays Without(const std::string &name) {
  NamedArrays weights = ForeignWeights();
  weights.erase(name);
  return weights;
}

class Weights : public testing::Test {
 protected:
  nntc_context *LoggingContext() {
    nntc_context *created = nullptr;
    const auto keep = [](void *list, const char *warning) { static_cast<Strings *>(list)->push_back(warning); };
    EXPECT_OK(nntc_context_create(nullptr, &created));
    EXPECT_OK(nntc_context_set_log(created, keep, &warnings));
    return created;
  }

  nntc_status Load(const std::string &bytes, uint32_t flags = 0) {
    return model.Load({folder.Write("given", bytes)}, flags);
  }

  std::string FileOfAnotherModel() {
    EXPECT_OK(Compiled(kModel + "[Model] seed=1").Save(folder / "other"));
    return folder.Read("other");
  }

  const TempFolder folder;
  Strings warnings;
  const std::shared_ptr<nntc_context> context{LoggingContext(), nntc_context_destroy};
  Model model = Compiled(kModel, NNTC_TRAINING, context.get());
  const NamedArrays initial = model.Weights();
};

TEST_F(Weights, CarryATrainedModelIntoAnother) {
  for (uint32_t step = 0; step < 3; step++) model.RandomStep(2, step);
  ASSERT_OK(model.Save(folder / "first"));
  Model other = Compiled(kModel + "[Model] seed=1", NNTC_INFERENCE);
  const Batch inputs = model.RandomBatch(NNTC_PORT_INPUT, 3, 9);
  ASSERT_NE(other.Predict(inputs), model.Predict(inputs));
  ASSERT_OK(other.Load({folder / "first"}));
  EXPECT_EQ(other.Predict(inputs), model.Predict(inputs));
  ASSERT_OK(other.Save(folder / "second"));
  EXPECT_EQ(folder.Read("second"), folder.Read("first"));
}

TEST_F(Weights, FromElsewhereLoadInAnyFloatTypeAndAreSavedAsTheyCame) {
  for (const char *dtype : {"<f2", "<f4", "<f8"}) {
    model.SetWeights(initial);
    ASSERT_OK(Load(Safetensors(ForeignWeights(), dtype)));
    EXPECT_EQ(model.Weights(), ForeignWeights()) << dtype;
  }
  EXPECT_THAT(warnings, ElementsAre());
}

TEST(WeightTypes, IncludeTheBf16OfOtherWriters) {
  const TempFolder folder;
  const std::string header = R"({"a.weight":{"dtype":"BF16","shape":[1,2],"data_offsets":[0,4]}} )";
  const std::string file = Framed(header) + "\xc0\x3f\x20\xc1";
  Model model =
      Compiled("[Model] threads=1 [a] type=fully_connected unit=1 input_shape=2 disable_bias=true", NNTC_INFERENCE);
  ASSERT_OK(model.Load({folder.Write("theirs", file)}));
  EXPECT_EQ(model.Weights().at("a.weight").values, (Floats{1.5, -10}));
}

TEST(WeightOrder, IsThatOfPyTorchWhateverTheLayoutInMemory) {
  // A sample with a single 1 picks out one element of each filter or row. The weight is larger than one read.
  const std::pair<const char *, Dims> layers[] = {
      {"type=conv2d input_shape=5:3:2 kernel_size=3,2 filters=700", {700, 5, 3, 2}},
      {"type=fully_connected input_shape=30 unit=700", {700, 30}}};
  for (const auto &[keys, shape] : layers) {
    Model model = Compiled(std::string("[Model] batch_size=1 [l] disable_bias=true ") + keys, NNTC_INFERENCE);
    const NamedArrays weights = {{"l.weight", RandomArray(shape, 0)}};
    model.SetWeights(weights);
    EXPECT_EQ(model.Weights(), weights);
    for (size_t element = 0; element < 30; element++) {
      Floats sample(30), expected;
      sample[element] = 1;
      for (size_t row = 0; row < 700; row++) expected.push_back(weights.at("l.weight").values[row * 30 + element]);
      ASSERT_THAT(model.Predict({sample})[0], testing::Pointwise(testing::FloatNear(1e-5f), expected)) << keys;
    }
  }
}

TEST_F(Weights, AreMatchedInAnyCaseAndUnusedOnesAreReported) {
  NamedArrays weights = Without("fc.bias");
  weights["FC.Bias"] = ForeignWeights()["fc.bias"];
  weights["bn.num_batches_tracked"] = {{}, {7}};
  weights["extra.bias"] = weights["extra.weight"] = {{1}, {7}};
  ASSERT_OK(Load(Safetensors(weights)));
  EXPECT_EQ(model.Weights(), ForeignWeights());
  EXPECT_THAT(warnings, ElementsAre(testing::EndsWith("does not use (2): extra.bias, extra.weight")));
}

TEST(WeightNames, OfAnotherModelAreMappedOntoOursAndNeedNoAlignment) {
  const TempFolder folder;
  const std::string layers = " [a] type=fully_connected unit=1 input_shape=1 [b] type=fully_connected unit=1";
  const NamedArrays ours = {
      {"a.weight", {{1, 1}, {1}}}, {"a.bias", {{1}, {2}}}, {"b.weight", {{1, 1}, {3}}}, {"b.bias", {{1}, {4}}}};
  const NamedArrays theirs = {{"B.weight", ours.at("a.weight")},
                              {"B.beta", ours.at("a.bias")},
                              {"net.10.weight", ours.at("b.weight")},
                              {"module.b.bias", ours.at("b.bias")}};
  for (const char *dtype : {"<f2", "<f4", "<f8"}) {
    std::string file = Safetensors(theirs, dtype);
    uint64_t length;
    file.copy(reinterpret_cast<char *>(&length), sizeof length);
    const size_t spaces = length % 2 + 1;
    file.insert(sizeof length + length, spaces, ' ');
    length += spaces;
    file.replace(0, sizeof length, reinterpret_cast<char *>(&length), sizeof length);
    Model model = Compiled("[Model] rename=b:a,net.1:a,net.10:b,module:,.beta:.bias" + layers, NNTC_INFERENCE);
    ASSERT_OK(model.Load({folder.Write("theirs", file)}));
    ASSERT_OK(model.Save(folder / "ours"));
    ASSERT_OK(model.Load({folder / "ours"}));
    EXPECT_EQ(model.Weights(), ours);
  }
  EXPECT_FAILS(Compiled("[Model] rename=net.10:b" + layers, NNTC_INFERENCE).Load({folder / "theirs"}), NNTC_BAD_DATA,
               "are both 'b.weight'");
  Model model;
  model.Set("[Model] rename=b" + layers);
  EXPECT_FAILS(nntc_model_compile(model, NNTC_INFERENCE), NNTC_BAD_MODEL, "'b' is not a pair");
}

TEST_F(Weights, CutAtAnyLengthAreRefused) {
  for (const std::string &whole : {FileOfAnotherModel(), Safetensors(ForeignWeights())}) {
    for (size_t length = 0; length < whole.size(); length++) {
      ASSERT_EQ(Load(whole.substr(0, length)), NNTC_BAD_DATA) << length << " bytes";
      ASSERT_THAT(nntc_last_error(), HasSubstr("cut short")) << length << " bytes";
    }
  }
  EXPECT_EQ(model.Weights(), initial);
}

TEST_F(Weights, WithAnyBitFlippedAreRefused) {
  const std::string whole = FileOfAnotherModel();
  for (size_t bit = 0; bit < 8 * whole.size(); bit++) {
    std::string damaged = whole;
    damaged[bit / 8] ^= 1 << bit % 8;
    ASSERT_EQ(Load(damaged), NNTC_BAD_DATA) << "bit " << bit;
  }
  EXPECT_EQ(model.Weights(), initial);
}

TEST_F(Weights, ThatDoNotFitAreRefusedByFileAndTensorAndChangeNothing) {
  std::string newer = FileOfAnotherModel();
  newer.replace(newer.find("version\":\"1\"") + 10, 1, "9");
  // The fault is in the model's last weight, so a loader that stored as it went would be caught.
  const std::pair<std::string, const char *> files[] = {
      {Safetensors(Without("fc.bias")), "'fc.bias' is missing"},
      {Safetensors(With("fc.bias", {{1, 3}, {1, 2, 3}})), "'fc.bias' has the shape 1:3, but the model needs 3"},
      {Safetensors(With("fc.bias", {{3}, {1, 2}})), "'fc.bias': its shape 3 does not match its 8 bytes"},
      {Safetensors(With("fc.bias", {{3}, {1, 2, NAN}})), "'fc.bias': element 2 is NaN"},
      {Safetensors(ForeignWeights(), "<i4"), "weights must be"},
      {Safetensors(ForeignWeights()) + "x", "stray bytes"},
      {Npy(RandomArray({3}, 0)), "not a safetensors file"},
      {IniText(kModel), "not a safetensors file"},
      {newer, "format version is 9"},
  };
  for (const auto &[bytes, cause] : files) {
    EXPECT_FAILS(Load(bytes), NNTC_BAD_DATA, cause);
    EXPECT_THAT(nntc_last_error(), testing::StartsWith(folder / "given: "));
    EXPECT_EQ(model.Weights(), initial) << cause;
  }
}

TEST_F(Weights, LoadedInPartKeepAndListTheRest) {
  NamedArrays given = With("fc.weight", RandomArray({5, 6}, 0)), expected = ForeignWeights();
  given.erase("fc.bias");
  for (const char *name : {"fc.weight", "fc.bias"}) expected[name] = initial.at(name);
  ASSERT_OK(Load(Safetensors(given), NNTC_LOAD_PARTIAL));
  EXPECT_EQ(model.Weights(), expected);
  EXPECT_THAT(warnings, ElementsAre(testing::AllOf(HasSubstr("'fc.weight' has the shape"), HasSubstr("fc.bias"))));
  EXPECT_FAILS(Load(Safetensors({{"other", {{1}, {1}}}}), NNTC_LOAD_PARTIAL), NNTC_BAD_DATA, "none of the model's");
}

TEST_F(Weights, FromSeveralFilesComeFromTheLastThatHasThem) {
  const Array bias = {{3}, {7, 8, 9}};
  const std::string base = folder.Write("base", Safetensors(ForeignWeights()));
  const std::string patch = folder.Write("patch", Safetensors({{"fc.bias", bias}}));
  EXPECT_FAILS(model.Load({base, folder / "absent"}), NNTC_IO_ERROR, "absent");
  EXPECT_EQ(model.Weights(), initial);
  ASSERT_OK(model.Load({base, patch}));
  EXPECT_EQ(model.Weights(), With("fc.bias", bias));
  ASSERT_OK(model.Load({patch, base}));
  EXPECT_EQ(model.Weights(), ForeignWeights());
}

TEST_F(Weights, SavedTrainedOnlyRebuildTheModelOnItsBase) {
  const std::string base = folder.Write("base", Safetensors(ForeignWeights()));
  Model tuned = Compiled(kModel + "[conv] trainable=false [bn] trainable=false");
  ASSERT_OK(tuned.Load({base}));
  tuned.RandomStep(2, 0);
  ASSERT_OK(tuned.Save(folder / "head", NNTC_SAVE_TRAINED_ONLY));
  EXPECT_THAT(ParseSafetensors(folder.Read("head")), ElementsAre(Key("fc.bias"), Key("fc.weight")));
  ASSERT_OK(model.Load({base, folder / "head"}));
  EXPECT_EQ(model.Weights(), tuned.Weights());
}

// Writes past the limit fail, as they would on a full disk.
nntc_status SaveWithRoomFor(rlim_t bytes, Model &model, const std::string &path) {
  rlimit usual;
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight = {bytes, usual.rlim_max};
  const auto usual_handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const nntc_status status = model.Save(path);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, usual_handler);
  return status;
}

TEST_F(Weights, ThatRunOutOfRoomLeaveTheOldFileWholeAndNoOther) {
  const std::string old = FileOfAnotherModel();
  for (size_t room : {size_t{0}, size_t{100}, old.size() - 1}) {
    EXPECT_FAILS(SaveWithRoomFor(room, model, folder / "other"), NNTC_IO_ERROR, "saving " + folder / "other");
    EXPECT_EQ(folder.Read("other"), old);
    EXPECT_EQ(folder.Names(), Strings{"other"});
  }
}

TEST_F(Weights, NeverOverflow) {
  Model diverged = Compiled(kModel + "[Optimizer] type=sgd learning_rate=1e38");
  EXPECT_FAILS(diverged.TryStep(diverged.RandomBatch(NNTC_PORT_INPUT, 2, 0), {Floats(6, 1e6)}), NNTC_NOT_FINITE,
               "NaN or infinite");
  for (const auto &[name, array] : diverged.Weights()) {
    for (const float value : array.values) EXPECT_TRUE(std::isfinite(value)) << name;
  }
}

TEST_F(Weights, DryRunsFindBadDestinationsAndWriteNothing) {
  for (uint32_t flags : {0, +NNTC_SAVE_DRY_RUN}) {
    EXPECT_FAILS(model.Save(folder / "absent/weights", flags), NNTC_IO_ERROR, "absent/weights");
    EXPECT_FAILS(model.Save(folder / "", flags), NNTC_IO_ERROR, "is a directory");
  }
  EXPECT_OK(model.Save(folder / "weights", NNTC_SAVE_DRY_RUN));
  EXPECT_EQ(folder.Names(), Strings{});
}

TEST_F(Weights, SavedThroughALinkReplaceItsTargetAndKeepItsPermissions) {
  namespace fs = std::filesystem;
  const fs::perms for_owner = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder.Write("target", FileOfAnotherModel()), for_owner);
  fs::create_symlink("target", folder / "link");
  ASSERT_OK(model.Save(folder / "link"));
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(ParseSafetensors(folder.Read("target")), initial);
  EXPECT_EQ(fs::status(folder / "target").permissions(), for_owner);
}

TEST_F(Weights, NeverReplaceTheIniFileOrADataset) {
  const std::string ini = IniText(kModel), samples = Npy(RandomArray({2, 3}, 0));
  Model from_file;
  ASSERT_OK(nntc_model_read_ini(from_file, folder.Write("model.ini", ini).c_str()));
  from_file.Compile();
  EXPECT_FAILS(from_file.Save(folder / "model.ini"), NNTC_IO_ERROR, "the model's INI file");
  EXPECT_FAILS(from_file.Save(folder.Write("x.npy", samples)), NNTC_IO_ERROR, "a file of another kind");
  EXPECT_EQ(folder.Read("model.ini"), ini);
  EXPECT_EQ(folder.Read("x.npy"), samples);
}

TEST_F(Weights, WithANegativeVarianceAreRefused) {
  EXPECT_FAILS(Load(Safetensors(With("bn.running_var", {{2}, {1, -1}}))), NNTC_BAD_DATA,
               "'bn.running_var': element 1 is negative");
}

TEST_F(Weights, OnceLoadedTrainAsInAFreshModel) {
  Model fresh = Compiled(kModel);
  model.RandomStep(2, 0);
  for (Model *each : {&model, &fresh}) {
    ASSERT_OK(each->Load({folder.Write("given", Safetensors(ForeignWeights()))}));
    each->RandomStep(2, 1);
  }
  EXPECT_EQ(model.Weights(), fresh.Weights());
}

}  // namespace

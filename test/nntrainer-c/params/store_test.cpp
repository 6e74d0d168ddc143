// The parameter store: loading into an empty one, weights that stay in their file, and its entries.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "test/support/limited_context.h"
#include "test/support/model.h"
#include "test/support/status.h"

namespace store {

using testing::ElementsAre;
using testing::IsEmpty;

const std::string kModel =
    "[Model] batch_size=2 loss=mse threads=1 [Optimizer] type=adam "
    "[conv] type=conv2d input_shape=4:6:6 filters=8 kernel_size=3,3 "
    "[bn] type=batch_normalization flatten=true [fc] type=fully_connected unit=600 [head] type=fully_connected unit=3 ";
const std::string kFrozen = kModel + "[conv] trainable=false [bn] trainable=false [fc] trainable=false ";

Strings NamesIn(nntc_model *model, nntc_entry_storage storage) {
  Strings names;
  for (size_t i = 0; const nntc_entry_info *entry = nntc_model_entry(model, i); i++) {
    if (entry->storage == storage) names.push_back(entry->name);
  }
  return names;
}

Strings Mapped(nntc_model *model) { return NamesIn(model, NNTC_ENTRY_MAPPED); }

// What the system says that this process has read, or -1.
int64_t BytesRead() {
  std::string key;
  int64_t bytes = -1;
  std::ifstream("/proc/self/io") >> key >> bytes;
  return bytes;
}

// The tests' writer of fp16 takes no values near zero.
std::string InFp16(const NamedArrays &original) {
  NamedArrays weights = original;
  for (auto &[name, array] : weights) {
    for (float &value : array.values) value = std::copysign(std::abs(value) + 0.001f, value);
  }
  return Safetensors(weights, "<f2");
}

class Store : public testing::Test {
 protected:
  Store() {
    source.RandomStep(2, 0);
    EXPECT_OK(source.Save(path));
  }

  Model Loaded(const std::string &words, nntc_mode mode, uint32_t flags) {
    Model model = Compiled(words, mode, &context);
    EXPECT_OK(model.Load({path}, flags));
    return model;
  }

  void TrainAlike(Model &first, Model &second) {
    for (uint32_t step = 0; step < 2; step++) EXPECT_EQ(first.RandomStep(2, step), second.RandomStep(2, step));
    EXPECT_EQ(first.Weights(), second.Weights());
  }

  LimitedContext context;  // Its memory is not zero, and must not leak.
  const TempFolder folder;
  const std::string path = folder / "weights";
  Model source = Compiled(kModel + "[Model] seed=7");
  const Batch inputs = source.RandomBatch(NNTC_PORT_INPUT, 2, 9);
};

TEST_F(Store, AFirstLoadReadsEachFileOnce) {
  if (BytesRead() < 0) GTEST_SKIP() << "the system does not count reads";
  ASSERT_OK(nntc_model_save_weights(source, (folder / "qint8").c_str(), "qint8", 0));
  folder.Write("foreign", InFp16(source.Weights()));
  const std::pair<const char *, const char *> cases[] = {{"weights", ""},
                                                         {"foreign", ""},
                                                         {"qint8", "[Model] frozen_dtype=qint8"},
                                                         {"weights", "[Model] map_weights=true"}};
  for (const auto &[name, keys] : cases) {
    Model model = Compiled(kFrozen + keys);
    const int64_t size = std::filesystem::file_size(folder / name), before = BytesRead();
    ASSERT_OK(model.Load({folder / name}));
    EXPECT_GE(BytesRead() - before, size) << name << keys;
    EXPECT_LT(BytesRead() - before, size * 1.25) << name << keys;
  }
}

TEST_F(Store, AnEmptyStoreLoadsAsOneThatHasValues) {
  NamedArrays part = source.Weights();
  part.erase("head.weight");
  folder.Write("foreign", InFp16(part));
  ASSERT_OK(nntc_model_save_weights(source, (folder / "qint8").c_str(), "qint8", 0));
  ASSERT_OK(source.Save(folder / "old.bin"));
  for (const char *name : {"weights", "foreign", "qint8", "old.bin"}) {
    for (const std::string dtype : {"fp32", "fp16", "qint8", "qint16"}) {
      SCOPED_TRACE(name + (" " + dtype));
      const std::string words = kFrozen + "[Model] frozen_dtype=" + dtype;
      Model empty = Compiled(words, NNTC_TRAINING, &context), full = Compiled(words);
      full.Predict(inputs);
      ASSERT_OK(empty.Load({folder / name}, NNTC_LOAD_PARTIAL));
      ASSERT_OK(full.Load({folder / name}, NNTC_LOAD_PARTIAL));
      TrainAlike(empty, full);

      // These files hold the checksums of the base.
      const TempFolder saved;
      ASSERT_OK(empty.Save(saved / "first", NNTC_SAVE_TRAINED_ONLY));
      ASSERT_OK(full.Save(saved / "second", NNTC_SAVE_TRAINED_ONLY));
      EXPECT_EQ(saved.Read("first"), saved.Read("second"));
    }
  }
}

TEST_F(Store, AFailedFirstLoadLeavesTheInitialWeights) {
  const NamedArrays initial = Compiled(kModel).Weights();
  NamedArrays with_nan = source.Weights();
  with_nan["head.weight"].values.back() = NAN;
  std::string flipped = folder.Read("weights"), flipped_to_nan = flipped, renamed = flipped;
  flipped[flipped.size() / 2] ^= 1;
  flipped_to_nan.replace(flipped.size() - 4, 4, "\xff\xff\xff\x7f");
  renamed.replace(renamed.find("head.bias"), 1, "b");
  const std::pair<std::string, const char *> cases[] = {
      {flipped, "damaged"}, {flipped_to_nan, "damaged"}, {renamed, "damaged"}, {Safetensors(with_nan), "NaN"}};
  for (const auto &[bytes, message] : cases) {
    for (const uint32_t flags : {0, +NNTC_LOAD_MAP}) {
      Model model = Compiled(kModel, NNTC_INFERENCE, &context);
      EXPECT_FAILS(model.Load({folder.Write("bad", bytes)}, flags), NNTC_BAD_DATA, message);
      EXPECT_THAT(Mapped(model), IsEmpty());
      Floats outputs(6);
      const float *in = inputs[0].data();
      float *out = outputs.data();
      EXPECT_FAILS(nntc_model_predict(model, 2, &in, &out), NNTC_BAD_CALL, "no weights yet");
      EXPECT_EQ(model.Weights(), initial);
    }
  }
}

TEST_F(Store, DamageIsFoundInTensorsThatTheModelDoesNotUse) {
  std::string bytes = folder.Read("weights");
  bytes.back() ^= 1;
  Model without_head = Compiled(kModel.substr(0, kModel.find("[head]")), NNTC_INFERENCE);
  EXPECT_FAILS(without_head.Load({folder.Write("bad", bytes)}), NNTC_BAD_DATA, "damaged");
}

TEST_F(Store, ByDefaultAModelOwesNothingToItsFile) {
  Model model = Loaded(kModel, NNTC_INFERENCE, 0);
  EXPECT_THAT(Mapped(model), IsEmpty());
  std::fstream(path, std::ios::in | std::ios::out) << std::string(std::filesystem::file_size(path), 'x');
  EXPECT_EQ(model.Predict(inputs), source.Predict(inputs));
  std::filesystem::resize_file(path, 0);
  EXPECT_EQ(model.Predict(inputs), source.Predict(inputs));
}

TEST_F(Store, MapsTheWeightsThatDoNotTrainAndLieAsTheModelNeedsThem) {
  Model predicts = Loaded(kModel, NNTC_INFERENCE, NNTC_LOAD_MAP);
  EXPECT_THAT(Mapped(predicts),
              ElementsAre("conv.bias", "bn.weight", "bn.bias", "fc.weight", "fc.bias", "head.weight", "head.bias"));
  EXPECT_EQ(predicts.Predict(inputs), source.Predict(inputs));

  Model mapped = Loaded(kFrozen + "[Model] map_weights=true", NNTC_TRAINING, 0),
        owned = Loaded(kFrozen, NNTC_TRAINING, 0);
  TrainAlike(mapped, owned);
  EXPECT_THAT(Mapped(mapped), ElementsAre("conv.bias", "bn.weight", "bn.bias", "fc.weight", "fc.bias"));
}

TEST_F(Store, AMappedWeightIsInItsFile) {
  Model model = Loaded(kModel, NNTC_INFERENCE, NNTC_LOAD_MAP);
  Floats bias(3);
  const float changed = 42;
  std::fstream(path, std::ios::in | std::ios::out).seekp(-4, std::ios::end).write((const char *)&changed, 4);
  ASSERT_OK(nntc_model_get_weight(model, "head.bias", bias.data(), 3));
  EXPECT_EQ(bias[2], changed);
}

TEST_F(Store, MapsQuantizedWeights) {
  for (const std::string dtype : {"fp16", "qint8", "uint8", "qint4:group32", "q8_0"}) {
    const std::string file = folder / dtype, words = kFrozen + "[Model] frozen_dtype=" + dtype;
    ASSERT_OK(nntc_model_save_weights(source, file.c_str(), dtype.c_str(), 0));
    Model mapped = Compiled(words, NNTC_TRAINING, &context), owned = Compiled(words);
    ASSERT_OK(mapped.Load({file}, NNTC_LOAD_MAP));
    ASSERT_OK(owned.Load({file}));
    const char *layer = "bn";
    for (Model *model : {&mapped, &owned}) ASSERT_OK(nntc_model_set_trainable(*model, &layer, 1, true));
    EXPECT_THAT(Mapped(mapped), ElementsAre("conv.weight", "conv.bias", "fc.weight", "fc.bias")) << dtype;
    TrainAlike(mapped, owned);
  }
}

TEST_F(Store, SettingOrUnfreezingAMappedWeightLeavesItsFileAlone) {
  const std::string bytes = folder.Read("weights");
  Model mapped = Loaded(kFrozen, NNTC_TRAINING, NNTC_LOAD_MAP), owned = Loaded(kFrozen, NNTC_TRAINING, 0);
  TrainAlike(mapped, owned);
  const Floats bias = RandomArray({600}, 1).values, bad(8, NAN);
  EXPECT_FAILS(nntc_model_set_weight(mapped, "conv.bias", bad.data(), 8), NNTC_BAD_DATA, "NaN");
  for (Model *model : {&mapped, &owned}) ASSERT_OK(nntc_model_set_weight(*model, "fc.bias", bias.data(), 600));
  TrainAlike(mapped, owned);

  const char *layer = "fc";
  for (Model *model : {&mapped, &owned}) ASSERT_OK(nntc_model_set_trainable(*model, &layer, 1, true));
  EXPECT_THAT(Mapped(mapped), ElementsAre("bn.weight", "bn.bias"));
  TrainAlike(mapped, owned);
  EXPECT_EQ(folder.Read("weights"), bytes);
}

TEST_F(Store, ASecondLoadReplacesMappedWeightsOnlyIfItSucceeds) {
  Model model = Loaded(kModel, NNTC_INFERENCE, NNTC_LOAD_MAP), other = Compiled(kModel + "[Model] seed=8");
  ASSERT_OK(other.Save(folder / "other"));
  std::string damaged = folder.Read("other");
  damaged.back() ^= 1;
  for (const uint32_t flags : {+NNTC_LOAD_MAP, 0}) {
    EXPECT_FAILS(model.Load({folder.Write("bad", damaged)}, flags), NNTC_BAD_DATA, "damaged");
    EXPECT_EQ(model.Predict(inputs), source.Predict(inputs));
    ASSERT_OK(model.Load({folder / "other"}, flags));
    EXPECT_EQ(Mapped(model).empty(), !flags);
    EXPECT_EQ(model.Predict(inputs), other.Predict(inputs));
    ASSERT_OK(model.Load({path}, NNTC_LOAD_MAP));
  }
}

TEST_F(Store, AMappedFileMayBeSavedOverAndDeleted) {
  Model mapped = Loaded(kFrozen, NNTC_TRAINING, NNTC_LOAD_MAP), owned = Loaded(kFrozen, NNTC_TRAINING, 0);
  TrainAlike(mapped, owned);
  ASSERT_OK(mapped.Save(path));
  EXPECT_EQ(ParseSafetensors(folder.Read("weights")), owned.Weights());
  ASSERT_OK(Compiled(kModel + "[Model] seed=8").Save(path));
  for (const std::string &name : folder.Names()) std::filesystem::remove(folder / name);
  TrainAlike(mapped, owned);
}

TEST_F(Store, MappedWeightsCountAgainstABudgetAndArePagedFromTheirFile) {
  const std::string words =
      "[Model] batch_size=2 threads=1 swap_dir=" + folder / "" +
      " [a] type=fully_connected input_shape=200 unit=200 [b] type=fully_connected unit=200 [c] type=fully_connected "
      "unit=200 ";
  Model owned = Compiled(words, NNTC_INFERENCE), mapped = Compiled(words + "[Model] seed=1", NNTC_INFERENCE, &context);
  const Batch x = owned.RandomBatch(NNTC_PORT_INPUT, 2, 0);
  ASSERT_OK(owned.Save(folder / "dense"));
  ASSERT_OK(mapped.Load({folder / "dense"}, NNTC_LOAD_MAP));
  ASSERT_OK(nntc_model_set(mapped, "Model", "memory_budget", "1MiB"));
  EXPECT_EQ(Mapped(mapped).size(), 6u);
  EXPECT_EQ(nntc_model_plan(mapped)->state_bytes, nntc_model_plan(owned)->state_bytes);
  EXPECT_EQ(mapped.Predict(x), owned.Predict(x));

  for (Model *model : {&mapped, &owned}) ASSERT_OK(nntc_model_set(*model, "Model", "memory_budget", "400KiB"));
  EXPECT_EQ(mapped.Predict(x), owned.Predict(x));
  ASSERT_OK(mapped.Load({folder / "dense"}, NNTC_LOAD_MAP));
  EXPECT_EQ(Mapped(mapped).size(), 6u);
  EXPECT_EQ(NamesIn(owned, NNTC_ENTRY_SWAPPED).size(), 6u);
  EXPECT_EQ(mapped.Predict(x), owned.Predict(x));
  for (Model *model : {&mapped, &owned}) ASSERT_OK(nntc_model_set(*model, "Model", "memory_budget", nullptr));
  EXPECT_EQ(mapped.Predict(x), owned.Predict(x));
}

TEST_F(Store, APagedWeightThatIsMappedKeepsItsScales) {
  const std::string words = "[Model] batch_size=2 threads=1 model_tensor_type=qint8-fp32 swap_dir=" + folder / "" +
                            " [a] type=fully_connected input_shape=300 unit=300 [b] type=fully_connected unit=300 "
                            "[c] type=fully_connected unit=300 ";
  Model owned = Compiled(words, NNTC_INFERENCE), mapped = Compiled(words + "[Model] seed=1", NNTC_INFERENCE);
  const Batch x = owned.RandomBatch(NNTC_PORT_INPUT, 2, 0);
  size_t least;
  ASSERT_OK(owned.Save(folder / "dense"));
  ASSERT_OK(mapped.Load({folder / "dense"}, NNTC_LOAD_MAP));
  ASSERT_OK(nntc_model_least_budget(mapped, &least));
  for (const std::string &budget : {std::to_string(least), std::string("1GiB")}) {
    mapped.Set("[Model] memory_budget=" + budget);
    EXPECT_EQ(nntc_model_plan(mapped)->state_bytes == 0, budget != "1GiB");
    EXPECT_EQ(Mapped(mapped).size(), 6u);
    EXPECT_EQ(mapped.Predict(x), owned.Predict(x));
  }
}

TEST_F(Store, MappedWeightsServeAForkedChild) {
  Model model = Loaded(kModel, NNTC_INFERENCE, NNTC_LOAD_MAP);
  const Batch expected = source.Predict(inputs);
  const pid_t child = fork();
  if (!child) {
    const Floats bias = {1, 2, 3};
    const bool predicts = model.Predict(inputs) == expected;
    _exit(predicts && nntc_model_set_weight(model, "head.bias", bias.data(), 3) == NNTC_OK ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(model.Predict(inputs), expected);
}

TEST_F(Store, AFrozenHeadThatHasGrownIsSavedWithWhatWasTrained) {
  for (const char *keys : {"freeze=head ", "lora_targets=fc ", "lora_targets=head "}) {
    SCOPED_TRACE(keys);
    const TempFolder output;
    const std::string words = kModel + "[Model] " + keys;
    Model model = Loaded(words, NNTC_TRAINING, 0);
    ASSERT_OK(nntc_model_add_classes(model, "head", 2));
    model.RandomStep(2, 1);
    ASSERT_OK(model.Save(output / "trained", NNTC_SAVE_TRAINED_ONLY));
    Model reopened = Compiled(words + "[head] unit=5");
    ASSERT_OK(reopened.Load({path, output / "trained"}));
    EXPECT_EQ(reopened.Weights(), model.Weights());
  }
}

TEST_F(Store, MapsBesideTheApplicationsBlock) {
  alignas(64) static unsigned char block[4 << 20];
  Model mapped = Compiled(kFrozen), owned = Loaded(kFrozen, NNTC_TRAINING, 0);
  ASSERT_OK(nntc_model_use_memory(mapped, block, sizeof block));
  ASSERT_OK(mapped.Load({path}, NNTC_LOAD_MAP));
  EXPECT_EQ(Mapped(mapped).size(), 5u);
  TrainAlike(mapped, owned);
  const char *layer = "fc";
  for (Model *model : {&mapped, &owned}) ASSERT_OK(nntc_model_set_trainable(*model, &layer, 1, true));
  TrainAlike(mapped, owned);
}

TEST_F(Store, MapsAnAlignedPartOfADescriptorButNeverABuffer) {
  std::string bytes = folder.Read("weights");
  for (const size_t offset : {4096 + 12, 3}) {
    Model model = Compiled(kModel, NNTC_INFERENCE, &context);
    const int fd = open(folder.Write("archive", std::string(offset, 'x') + bytes + "end").c_str(), O_RDONLY);
    const nntc_file file = nntc_file_in_descriptor(fd, offset, bytes.size());
    EXPECT_OK(nntc_model_load_weights_from(model, &file, 1, NNTC_LOAD_MAP));
    close(fd);
    EXPECT_EQ(Mapped(model).empty(), offset == 3);
    EXPECT_EQ(model.Predict(inputs), source.Predict(inputs));
  }
  Model model = Compiled(kModel, NNTC_INFERENCE);
  const nntc_file file = nntc_file_in_buffer(bytes.data(), bytes.size());
  ASSERT_OK(nntc_model_load_weights_from(model, &file, 1, NNTC_LOAD_MAP));
  std::fill(bytes.begin(), bytes.end(), 'x');
  EXPECT_EQ(model.Predict(inputs), source.Predict(inputs));
}

TEST_F(Store, AMappedModelQuantizesAsAnyOther) {
  const std::string words = kModel + Dataset(folder, "train_set", RandomArray({8, 144}, 1), RandomArray({8, 3}, 2));
  for (const uint32_t flags : {0, +NNTC_LOAD_MAP}) {
    Model model = Loaded(words, NNTC_INFERENCE, flags);
    nntc_integer_options options = {sizeof options};
    options.activations = "qint8";
    ASSERT_OK(nntc_model_quantize(model, &options, (folder / std::to_string(flags)).c_str()));
    EXPECT_EQ(model.Predict(inputs), source.Predict(inputs));
  }
  EXPECT_EQ(folder.Read("0"), folder.Read(std::to_string(NNTC_LOAD_MAP)));
}

// An entry's bytes, aligned for any type.
std::vector<char> Get(nntc_model *model, const std::string &name) {
  size_t bytes = 0;
  EXPECT_OK(nntc_model_get_entry(model, name.c_str(), nullptr, 0, &bytes));
  std::vector<char> data(bytes);
  EXPECT_OK(nntc_model_get_entry(model, name.c_str(), data.data(), data.size(), &bytes));
  return data;
}

std::vector<char> StringBytes(const Strings &strings) {
  std::vector<char> data;
  for (const std::string &text : strings) data.insert(data.end(), text.c_str(), text.c_str() + text.size() + 1);
  return data;
}

std::vector<char> DoubleBytes(const std::vector<double> &numbers) {
  return {(const char *)numbers.data(), (const char *)(numbers.data() + numbers.size())};
}

nntc_status Set(nntc_model *model, const std::string &name, const std::vector<char> &data) {
  return nntc_model_set_entry(model, name.c_str(), data.data(), data.size());
}

void CopyEntries(nntc_model *from, nntc_model *to) {
  for (size_t i = 0; const nntc_entry_info *entry = nntc_model_entry(from, i); i++) {
    const std::string name = entry->name;
    ASSERT_OK(Set(to, name, Get(from, name))) << name;
  }
}

// The header of a saved file from that key to the end of its text.
std::string SavedMetadata(Model &model, const std::string &key) {
  const TempFolder folder;
  EXPECT_OK(model.Save(folder / "saved"));
  const std::string bytes = folder.Read("saved");
  const size_t start = bytes.find("\"" + key + "\"");
  return start == std::string::npos ? "" : bytes.substr(start, bytes.find("\",\"nntc.", start) - start);
}

void ExpectSameModel(Model &copy, Model &original) {
  const Batch inputs = original.RandomBatch(NNTC_PORT_INPUT, 3, 1);
  EXPECT_EQ(copy.Predict(inputs), original.Predict(inputs));
  EXPECT_EQ(copy.Weights(), original.Weights());
  for (const char *key : {"nntc.data", "nntc.input_peaks", "nntc.formulas"}) {
    EXPECT_EQ(SavedMetadata(copy, key), SavedMetadata(original, key));
  }
}

const std::string kClassifier =
    "[Model] batch_size=2 loss=cross epochs=2 [Optimizer] type=sgd learning_rate=0.1 "
    "[fc] type=fully_connected input_shape=2 unit=3 activation=softmax ";

std::string Table(const TempFolder &folder, const std::string &name, const std::string &text) {
  return "[train_set] type=csv standardize=true path=" + folder.Write(name, text) + " ";
}

const char kPets[] = "height,weight,kind\n10,1000,cat\n30,3000,dog\n10,3000,emu\n30,1000,cat\n";

TEST(Entries, CopyAModelThatWasTrainedOnATable) {
  const TempFolder folder;
  Model trained = Compiled(kClassifier + Table(folder, "pets.csv", kPets));
  ASSERT_OK(trained.Train());
  EXPECT_EQ(Get(trained, "classes"), StringBytes({"cat", "dog", "emu"}));
  EXPECT_EQ(Get(trained, "columns"), StringBytes({"height", "weight"}));
  EXPECT_EQ(Get(trained, "standardization"), DoubleBytes({20, 2000, 10, 1000}));

  const std::string other_data = Table(folder, "other.csv", "a,b,c\n1,2,x\n3,5,y\n");
  for (const std::string &data : {std::string(), other_data}) {
    Model copy = Compiled(kClassifier + "[Model] seed=1 " + data, NNTC_INFERENCE);
    CopyEntries(trained, copy);
    EXPECT_STREQ(nntc_model_class_name(copy, 2), "emu");
    ExpectSameModel(copy, trained);
  }

  Model fresh = Compiled(kClassifier + "[Model] seed=2"), overwritten = Compiled(kClassifier);
  CopyEntries(trained, overwritten);
  CopyEntries(fresh, overwritten);
  ExpectSameModel(overwritten, fresh);
}

TEST(Entries, ACopyTrainsOnAsALoadedModelDoes) {
  const TempFolder folder;
  Model trained = Compiled(kClassifier + Table(folder, "pets.csv", kPets));
  ASSERT_OK(trained.Train());
  ASSERT_OK(trained.Save(folder / "trained"));
  const std::string words =
      kClassifier + Table(folder, "more.csv", "height,weight,kind\n5,700,emu\n7,900,dog\n") + "shuffle=false";
  Model copy = Compiled(words), loaded = Compiled(words);
  CopyEntries(trained, copy);
  ASSERT_OK(loaded.Load({folder / "trained"}));
  ASSERT_OK(copy.Train());
  ASSERT_OK(loaded.Train());
  ExpectSameModel(copy, loaded);
}

TEST(Entries, CopyTheFormulasAndThePreprocessingOfOldWeights) {
  const TempFolder folder;
  const std::string words =
      "[Model] batch_size=3 [in] type=input input_shape=4 standardization=true [fc] type=fully_connected unit=2 ";
  ASSERT_OK(Compiled(words + "[Model] seed=1", NNTC_INFERENCE).Save(folder / "old.bin"));
  Model old = Compiled(words, NNTC_INFERENCE), copy = Compiled(words, NNTC_INFERENCE);
  ASSERT_OK(old.Load({folder / "old.bin"}));
  EXPECT_EQ(Get(old, "formulas"), StringBytes({"unit_variance=false"}));
  CopyEntries(old, copy);
  EXPECT_EQ(Get(copy, "preprocessing_revision"), StringBytes({"1"}));
  ExpectSameModel(copy, old);
}

TEST(Entries, OfImagesApplyToPredictionsAndAreSavedAndCopied) {
  const TempFolder folder;
  const std::string words =
      "[Model] batch_size=1 [in] type=input input_shape=2:1:2 [w] type=conv2d filters=2 kernel_size=1,1 "
      "disable_bias=true";
  Model model = Compiled(words, NNTC_INFERENCE), loaded = Compiled(words, NNTC_INFERENCE);
  const Floats identity = {1, 0, 0, 1};
  ASSERT_OK(nntc_model_set_entry(model, "w.weight", identity.data(), 4 * sizeof(float)));
  ASSERT_OK(Set(model, "image_mean", DoubleBytes({0.5, 0.25})));
  ASSERT_OK(Set(model, "image_deviation", DoubleBytes({0.25})));
  EXPECT_EQ(model.Predict({{0, 1, 0, 1}})[0], Floats({-2, 2, -1, 3}));
  ASSERT_OK(model.Save(folder / "saved"));
  ASSERT_OK(loaded.Load({folder / "saved"}));
  ExpectSameModel(loaded, model);

  ASSERT_OK(Set(model, "image_resize", StringBytes({"stretch"})));
  Model copy = Compiled(words, NNTC_INFERENCE);
  CopyEntries(model, copy);
  ExpectSameModel(copy, model);
}

TEST(Entries, BeginWithTheListOfWeights) {
  Model model = Compiled(kModel);
  size_t count = 0;
  for (; const nntc_weight_info *weight = nntc_model_weight(model, count); count++) {
    const std::string name = weight->name;
    EXPECT_EQ(nntc_model_entry(model, count)->name, name);
    EXPECT_TRUE(nntc_model_entry(model, count)->is_weight);
  }
  EXPECT_EQ(count, 10u);
  EXPECT_STREQ(nntc_model_entry(model, count)->name, "classes");
  EXPECT_FALSE(nntc_model_entry(model, count)->is_weight);
}

TEST(Entries, RefuseWhatDoesNotFitAndThenStayAsTheyWere) {
  const TempFolder folder;
  Model model = Compiled(kClassifier + Table(folder, "pets.csv", kPets));
  const struct {
    const char *name;
    std::vector<char> data;
    nntc_status status;
    const char *message;
  } cases[] = {
      {"classes", StringBytes({"a", "b", "c", "d"}), NNTC_BAD_CALL, "has 3 classes"},
      {"classes", StringBytes({"a", "b", "a"}), NNTC_BAD_DATA, "'a' is named twice"},
      {"classes", StringBytes({"\xff"}), NNTC_BAD_DATA, "UTF-8"},
      {"classes", {'a'}, NNTC_BAD_CALL, "null"},
      {"columns", StringBytes({"a"}), NNTC_BAD_CALL, "2 inputs"},
      {"standardization", DoubleBytes({1, 2}), NNTC_BAD_CALL, "2 means"},
      {"standardization", DoubleBytes({1, 2, 3, 0}), NNTC_BAD_DATA, "positive"},
      {"standardization", DoubleBytes({NAN, 2, 3, 4}), NNTC_BAD_DATA, "NaN"},
      {"image_mean", DoubleBytes({1, 2}), NNTC_BAD_CALL, "1 channels"},
      {"image_mean", {1, 2, 3}, NNTC_BAD_CALL, "doubles"},
      {"image_deviation", DoubleBytes({-1}), NNTC_BAD_DATA, "positive"},
      {"image_resize", StringBytes({"pad"}), NNTC_BAD_DATA, "crop or stretch"},
      {"preprocessing_revision", StringBytes({"3"}), NNTC_BAD_DATA, "1 or 2"},
      {"input_ranges", std::vector<char>(8, '\xff'), NNTC_BAD_DATA, "no range"},
      {"formulas", StringBytes({"fast=true"}), NNTC_BAD_DATA, "unknown formula"},
      {"fc.bias", DoubleBytes({1}), NNTC_BAD_CALL, "3 elements"},
  };
  for (const auto &c : cases) {
    const std::vector<char> before = Get(model, c.name);
    EXPECT_FAILS(Set(model, c.name, c.data), c.status, c.message);
    EXPECT_EQ(Get(model, c.name), before) << c.name;
  }
  char room[4];
  size_t bytes;
  EXPECT_FAILS(nntc_model_get_entry(model, "classes", room, sizeof room, &bytes), NNTC_BAD_CALL, "needs 12 bytes");
  EXPECT_FAILS(Set(model, "clases", {}), NNTC_BAD_CALL, "'classes'");
  ASSERT_OK(model.Train([&](const nntc_progress &) {
    EXPECT_OK(Set(model, "classes", Get(model, "classes")));
    EXPECT_FAILS(Set(model, "classes", StringBytes({"a"})), NNTC_BAD_CALL, "while the model trains");
    return true;
  }));
}

}  // namespace store

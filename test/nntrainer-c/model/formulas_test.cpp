// The standard formulas hold by default, and stored weights keep those that they were trained under.
#include <cmath>
#include <fstream>
#include <random>

#include "test/support/command.h"

namespace formulas {

using testing::FloatNear;
using testing::HasSubstr;
using testing::Not;
using testing::Pointwise;

const std::string kTrains = "[Model] loss=mse batch_size=2 [Optimizer] type=sgd learning_rate=0.1 ";

TEST(Formulas, StandardizationGivesAVarianceOfOne) {
  Model model = Compiled("[Model] batch_size=1 [in] type=input input_shape=4 standardization=true", NNTC_INFERENCE);
  const float half = 0.5 / std::sqrt(1.25);
  EXPECT_THAT(model.Predict({{1, 2, 3, 4}})[0], Pointwise(FloatNear(1e-6), Floats{-3 * half, -half, half, 3 * half}));
}

TEST(Formulas, NormalizationDoesNotDependOnTheBatch) {
  for (const std::string batch : {"1", "2", "3"}) {
    Model model =
        Compiled("[Model] batch_size=" + batch + " [in] type=input input_shape=3 normalization=true", NNTC_INFERENCE);
    EXPECT_EQ(model.Predict({{1, 2, 3, -8, 0, 24}})[0], Floats({0, 0.5, 1, 0, 0.25, 1})) << batch;
  }
}

TEST(Formulas, TheBackwardHalfReadsTheWholeSequence) {
  for (const std::string type : {"rnn", "lstm", "gru"}) {
    const std::string layer = "[Model] batch_size=1 [r] type=" + type + " input_shape=1:4:2 unit=1 bidirectional=true ";
    const Batch x = {RandomArray({8}, 1).values};
    const Floats steps = Compiled(layer + "return_sequences=true", NNTC_INFERENCE).Predict(x)[0];
    EXPECT_THAT(Compiled(layer, NNTC_INFERENCE).Predict(x)[0], Pointwise(FloatNear(1e-6), Floats{steps[6], steps[1]}));
    EXPECT_THAT(Compiled(layer + "final_states=false", NNTC_INFERENCE).Predict(x)[0],
                Pointwise(FloatNear(1e-6), Floats{steps[6], steps[7]}));
  }
}

TEST(Formulas, ABidirectionalLayerWithForeignWeightsNeedsItsKey) {
  const TempFolder folder;
  const std::string words =
      kTrains + "[fc] type=fully_connected input_shape=1:4:2 unit=2 [r] type=gru unit=1 bidirectional=true ";
  NamedArrays weights = Compiled(words).Weights();
  const std::string all = folder.Write("all.safetensors", Safetensors(weights));
  EXPECT_FAILS(Compiled(words).Load({all}), NNTC_BAD_MODEL, "final_states");
  EXPECT_FAILS(Compiled(words).Load({all}, NNTC_LOAD_PARTIAL), NNTC_BAD_MODEL, "final_states");
  EXPECT_OK(Compiled(words + "final_states=true").Load({all}));
  EXPECT_OK(Compiled(words + "return_sequences=true").Load({all}));
  const std::string part = folder.Write("part.safetensors", Safetensors({{"fc.weight", weights["fc.weight"]}}));
  EXPECT_OK(Compiled(words).Load({part}, NNTC_LOAD_PARTIAL));
}

TEST(PortOrder, IsRefusedWhereItIsAmbiguous) {
  const std::string inputs =
      kTrains + "[a] type=input input_shape=1 [b] type=input input_shape=1 [d] type=subtract input_layers=a,b ";
  EXPECT_FAILS(Compiled(inputs).TryStep({{5}, {1}}, {{4}}), NNTC_BAD_MODEL, "input_layers");
  EXPECT_THROW(Compiled(inputs).Predict({{5}, {1}}), std::runtime_error);
  EXPECT_EQ(Compiled(inputs + "[Model] input_layers=a,b").Predict({{5}, {1}})[0], Floats{4});
  EXPECT_EQ(Compiled(inputs + "[Model] save_path=w.bin").Predict({{5}, {1}})[0], Floats{-4});

  const std::string labels =
      kTrains + "[x] type=input input_shape=1 [same] type=identity [minus] type=negative input_layers=x ";
  EXPECT_FAILS(Compiled(labels).TryStep({{1}}, {{1}, {-1}}), NNTC_BAD_MODEL, "label_layers");
  EXPECT_EQ(Compiled(labels + "[Model] label_layers=same,minus").Step({{1}}, {{1}, {-1}}), 0);
}

// The files are described in test/api/formats/README.md.
class StoredFormulas : public CommandTest {
 protected:
  static std::string Stored(const std::string &name) {
    return NNTC_SOURCE_DIR "/test/nntrainer-c/model/stored/" + name;
  }

  static std::string Bytes(const std::string &name) {
    std::ostringstream bytes;
    bytes << std::ifstream(Stored(name), std::ios::binary).rdbuf();
    return bytes.str();
  }

  void SetUp() override {
    for (const char *name :
         {"model.ini", "x.npy", "y.npy", "version1.safetensors", "weights.bin", "checkpoint.safetensors"}) {
      folder.Write(name, Bytes(name));
    }
  }

  Model Open(const std::string &words = "", nntc_mode mode = NNTC_TRAINING) const {
    Model model;
    EXPECT_OK(nntc_model_read_ini(model, (folder / "model.ini").c_str()));
    model.Set(words);
    model.Compile(mode);
    return model;
  }

  Floats Predict(Model &model) const { return model.Predict({ParseNpy(Bytes("x.npy")).values})[0]; }

  Floats PredictWith(const std::string &path, const std::string &words = "") const {
    Model model = Open(words, NNTC_INFERENCE);
    EXPECT_OK(model.Load({path}));
    return Predict(model);
  }

  static auto IsAsIn(const std::string &version, float tolerance = 1e-5) {
    return Pointwise(FloatNear(tolerance), ParseNpy(Bytes(version + ".npy")).values);
  }

  static int VersionOf(const std::string &path) {
    nntc_weight_file *file;
    EXPECT_OK(nntc_weight_file_open(nullptr, path.c_str(), &file));
    const int version = file ? nntc_weight_file_describe(file)->format_version : -1;
    nntc_weight_file_close(file);
    return version;
  }

  void Run(const std::string &arguments) {
    const Outcome outcome = Nntc(arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, Not(HasSubstr("another model"))) << arguments;
  }

  const std::string kNntrainer = "[in] per_sample=false unit_variance=false [both] final_states=false ";
  const std::string kStandard = "[in] per_sample=true unit_variance=true [both] final_states=true ";
};

TEST_F(StoredFormulas, EachVersionPredictsWhatItDid) {
  EXPECT_THAT(PredictWith(Stored("version1.safetensors")), IsAsIn("version1"));
  EXPECT_THAT(PredictWith(Stored("weights.bin")), IsAsIn("version1"));
  EXPECT_THAT(PredictWith(Stored("version2.safetensors")), IsAsIn("version2", 1.01 / 256));
  EXPECT_THAT(PredictWith(Stored("version3.safetensors")), IsAsIn("version3"));
  EXPECT_THAT(PredictWith(Stored("version3.safetensors"), kStandard), IsAsIn("version3"));
  for (const std::string key : {"[in] unit_variance", "[both] final_states"}) {
    EXPECT_THAT(PredictWith(Stored("version1.safetensors"), key + "=true"), Not(IsAsIn("version1"))) << key;
  }

  // Standardization undoes either normalization, so it is turned off to tell them apart.
  const std::string old = Stored("version1.safetensors"), normalized = "[in] standardization=false ";
  EXPECT_EQ(PredictWith(old, normalized), PredictWith(old, normalized + "per_sample=false"));
  EXPECT_NE(PredictWith(old, normalized), PredictWith(old, normalized + "per_sample=true"));
}

TEST_F(StoredFormulas, OneModelFollowsEachFileAndNoFailedLoad) {
  Model model = Open();
  for (const std::string version : {"version1", "version3", "version1"}) {
    ASSERT_OK(model.Load({Stored(version + ".safetensors")}));
    EXPECT_THAT(Predict(model), IsAsIn(version));
  }
  const std::string misshapen = folder / "misshapen.safetensors";
  Model wider = Open("[out] unit=3");
  ASSERT_OK(wider.Save(misshapen));
  EXPECT_EQ(model.Load({misshapen}), NNTC_BAD_DATA);
  EXPECT_FAILS(model.Load({Stored("version3.safetensors")}, NNTC_LOAD_PARTIAL), NNTC_BAD_DATA, "unit_variance");
  EXPECT_THAT(Predict(model), IsAsIn("version1"));
}

TEST_F(StoredFormulas, SurviveARecompile) {
  Model model = Open();
  ASSERT_OK(model.Load({Stored("version1.safetensors")}));
  const char *layer = "mix";
  ASSERT_OK(nntc_model_set_trainable(model, &layer, 1, false));
  EXPECT_THAT(Predict(model), IsAsIn("version1"));

  Model stated = Open(kNntrainer);
  ASSERT_OK(stated.Load({Stored("version1.safetensors")}));
  for (Model *each : {&model, &stated}) ASSERT_OK(nntc_model_add_classes(*each, "out", 1));
  EXPECT_EQ(Predict(model), Predict(stated));
}

TEST_F(StoredFormulas, ChangeInsideTheApplicationsBlock) {
  for (const nntc_mode mode : {NNTC_TRAINING, NNTC_INFERENCE}) {
    alignas(64) static unsigned char block[1 << 20];
    Model model = Open("", mode);
    ASSERT_LE(nntc_model_plan(model)->pool_bytes, sizeof block);
    ASSERT_OK(nntc_model_use_memory(model, block, nntc_model_plan(model)->pool_bytes));
    for (const std::string version : {"version1", "version3"}) {
      ASSERT_OK(model.Load({Stored(version + ".safetensors")}));
      EXPECT_THAT(Predict(model), IsAsIn(version));
    }
  }
}

TEST_F(StoredFormulas, SurviveConvertingTuningAndResuming) {
  Run("quantize model.ini --load version1.safetensors --dtype fp32 --no-eval --save copy.safetensors");
  Run("quantize model.ini --load weights.bin --dtype fp32 --no-eval --save from_bin.safetensors");
  Run("train model.ini --resume checkpoint.safetensors --save resumed.safetensors");
  for (const char *name : {"copy.safetensors", "from_bin.safetensors", "resumed.safetensors"}) {
    EXPECT_THAT(PredictWith(folder / name), IsAsIn("version1", 1e-4)) << name;
    EXPECT_EQ(VersionOf(folder / name), 1) << name;
  }
  Run("quantize model.ini --load version1.safetensors --activations qint16 --float-islands --no-eval --save "
      "integer.safetensors");
  EXPECT_THAT(PredictWith(folder / "integer.safetensors"), IsAsIn("version1", 0.02));
  Run("train model.ini --load version1.safetensors --save tuned.safetensors");
  EXPECT_EQ(PredictWith(folder / "tuned.safetensors"), PredictWith(folder / "tuned.safetensors", kNntrainer));
}

TEST_F(StoredFormulas, NeedVersionThreeOnlyForAStandardFormulaThatNoKeyStates) {
  const std::pair<std::string, int> cases[] = {
      {"", 3},
      {kStandard, 1},
      {kNntrainer, 1},
      {"[in] normalization=false standardization=false [both] bidirectional=false", 1}};
  for (const auto &[words, version] : cases) {
    const TempFolder files;
    Model model = Open(words);
    ASSERT_OK(model.Train());
    ASSERT_OK(model.Save(files / "w.safetensors"));
    EXPECT_EQ(VersionOf(files / "w.safetensors"), version) << words;
    if (words == kStandard || words == kNntrainer) {
      EXPECT_EQ(PredictWith(files / "w.safetensors"), Predict(model)) << "without the keys " << words;
    }
  }
}

TEST_F(StoredFormulas, AModelThatSavesBinTrainsUnderNntrainers) {
  Run("train model.ini --save by_option.bin");
  Run("train model.ini --set Model.save_path=by_key.bin");
  EXPECT_THAT(PredictWith(folder / "by_option.bin"), IsAsIn("version1", 1e-4));
  EXPECT_THAT(PredictWith(folder / "by_key.bin"), IsAsIn("version1", 1e-4));

  Model trained = Open(), loaded = Open(), stated = Open(kStandard);
  ASSERT_OK(trained.Train());
  EXPECT_FAILS(trained.Save(folder / "late.bin"), NNTC_BAD_CALL, "unit_variance");
  ASSERT_OK(loaded.Load({Stored("version3.safetensors")}));
  EXPECT_FAILS(loaded.Save(folder / "late.bin", NNTC_SAVE_DRY_RUN), NNTC_BAD_CALL, "unit_variance");
  EXPECT_THAT(Predict(loaded), IsAsIn("version3"));
  ASSERT_OK(stated.Train());
  EXPECT_OK(stated.Save(folder / "late.bin"));
}

TEST_F(StoredFormulas, OldWeightsKeepNntrainersOrderOfInputs) {
  std::string path = Stored("two_inputs.safetensors");
  for (const char *copy : {"once.safetensors", "twice.safetensors"}) {
    Model model;
    ASSERT_OK(nntc_model_read_ini(model, Stored("two_inputs.ini").c_str()));
    model.Compile(NNTC_INFERENCE);
    ASSERT_OK(model.Load({path}));
    EXPECT_EQ(model.Predict({{5}, {1}})[0], Floats{-4});
    ASSERT_OK(model.Save(path = folder / copy));
  }
}

TEST_F(StoredFormulas, ADamagedRecordIsRefused) {
  const std::string record = "unit_variance=true per_sample=false final_states=true declared_order=false";
  const std::string file = Safetensors(Open().Weights());
  const auto load = [&](const std::string &text) {
    uint64_t length;
    memcpy(&length, file.data(), sizeof length);
    const std::string header = R"({"__metadata__":{"nntc.formulas":")" + text + "\"}," + file.substr(9, length - 1);
    return Open("[both] final_states=true").Load({folder.Write("w", Framed(header) + file.substr(8 + length))});
  };
  EXPECT_OK(load(record));
  std::mt19937 random(1);
  for (int i = 0; i < 40; i++) {
    std::string text = record.substr(0, 1 + random() % record.size());
    text[random() % text.size()] = '?';
    EXPECT_FAILS(load(text), NNTC_BAD_DATA, "unknown formula");
  }
}

}  // namespace formulas

// Classes, standardization and image preprocessing travel with the weights. Text is UTF-8.
#include <cmath>
#include <filesystem>

#include "test/support/command.h"

namespace {

class Preprocessing : public CommandTest {
 protected:
  // Its outputs are its preprocessed inputs.
  static Model Echo(const std::string &shape, const std::string &keys, nntc_mode mode = NNTC_TRAINING) {
    const std::string input = "[in] type=input flatten=true input_shape=" + shape;
    return Compiled("[Model] batch_size=2 loss=mse threads=1 [Optimizer] type=sgd " + input + " " + keys, mode);
  }

  std::string Table(const std::string &section, const std::string &text) {
    return " [" + section + "] type=csv path=" + folder.Write(section + ".csv", text) + " ";
  }

  // A subfolder for each name, with one grey image of 2 rows and 1 column. The level of the nth is 5 n.
  std::string Images(const std::string &section, const Strings &names) {
    std::filesystem::remove_all(folder / section);
    for (size_t i = 0; i < names.size(); i++) {
      const std::string pixel = std::string(3, static_cast<char>(5 * i)) + '\0';
      std::filesystem::create_directories(folder / section + "/" + names[i]);
      folder.Write(section + "/" + names[i] + "/image.bmp", "BM" + Field(62, 4) + Field(0, 4) + Field(54, 4) +
                                                                Field(40, 4) + Field(1, 4) + Field(2, 4) + Field(1, 2) +
                                                                Field(24, 2) + std::string(24, '\0') + pixel + pixel);
    }
    return " [" + section + "] type=dir path=" + folder / section + " ";
  }

  nntc_status Read(Model &model, nntc_split split) {
    const nntc_metrics *metrics;
    values.clear();
    labels.clear();
    const auto add = [](void *self, const nntc_prediction *row) {
      auto *test = static_cast<Preprocessing *>(self);
      test->labels.push_back(row->label);
      test->values.insert(test->values.end(), row->values, row->values + row->width);
    };
    return nntc_model_evaluate_each(model, split, add, this, &metrics);
  }

  static Strings Classes(const Model &model) {
    Strings names;
    while (const char *name = nntc_model_class_name(model, names.size())) names.emplace_back(name);
    return names;
  }

  // Weights as the first revision of the schema described them.
  std::string OldFile(const std::string &json) {
    std::string escaped;
    for (const char c : json) escaped += c == '"' ? "\\\"" : std::string(1, c);
    return folder.Write("old", Framed(R"({"__metadata__":{"nntc.data":")" + escaped + "\"}}"));
  }

  const std::string weights = folder / "weights";
  Floats values;
  Dims labels;
};

TEST_F(Preprocessing, TablesAndWideArraysAreStandardizedBeforeTheyAreRounded) {
  const std::string table = Table("train_set", "1700000001,0.3,a\n1700000003,0.30000000000000004,b\n");
  Model model = Echo("2", table + "standardize=true shuffle=false");
  ASSERT_OK(Read(model, NNTC_TRAIN_SET));
  EXPECT_THAT(values, testing::Pointwise(testing::FloatNear(1e-6), Floats{-1, 0, 1, 0}));
  ASSERT_OK(model.Save(weights));

  std::string integers = Npy({{1, 2}, {0, 0}}, ">i8");
  integers.replace(integers.size() - 16, 8, Field(1700000007, 8, true));
  Model deployed = Echo("2",
                        "[test_set] type=npy path=" + folder.Write("x.npy", integers) +
                            " label_path=" + folder.Write("y.npy", Npy({{1}, {0}})),
                        NNTC_INFERENCE);
  ASSERT_OK(deployed.Load({weights}));
  ASSERT_OK(Read(deployed, NNTC_TEST_SET));
  EXPECT_EQ(values, (Floats{5, -0.3f}));
}

TEST_F(Preprocessing, OlderFilesKeepTheirResults) {
  Model table = Echo("2", Table("test_set", "1700000001,4,0\n"), NNTC_INFERENCE);
  ASSERT_OK(table.Load({OldFile(R"({"column_mean":[1700000002,0],"column_deviation":[1,2]})")}));
  ASSERT_OK(Read(table, NNTC_TEST_SET));
  EXPECT_EQ(values, (Floats{-2, 2}));

  Model images = Echo("1:2:1", Images("train_set", {"a", "b"}) + "mean=0.5", NNTC_INFERENCE);
  ASSERT_OK(images.Load({OldFile(R"({"resize":"crop","mean":[0.5]})")}));
  ASSERT_OK(images.Save(weights));
  ASSERT_OK(images.Load({weights}));
  EXPECT_EQ(images.Predict({{-0.5, 1}})[0], (Floats{-0.5, 1}));
}

TEST_F(Preprocessing, TheMeanOfImagesAppliesOnEveryRoute) {
  const Floats pixels = {0, 1}, label = {1, 0}, expected = {-2, 2};
  const std::string arrays = Dataset(folder, "test_set", {{1, 2}, pixels}, {{1}, {0}});
  Model trained = Echo("1:2:1", Images("train_set", {"a", "b"}) + "mean=0.5 deviation=0.25 " + arrays);
  EXPECT_EQ(trained.Step({pixels}, {label}), (9 + 4) / 2.0);
  ASSERT_OK(trained.Save(weights));
  EXPECT_THAT(folder.Read("weights"), testing::HasSubstr(R"("nntc.format_version":"3")"));

  Model deployed = Echo("1:2:1", arrays + Images("valid_set", {"a"}) + "mean=0.1", NNTC_INFERENCE);
  ASSERT_OK(deployed.Load({weights}));
  EXPECT_EQ(deployed.Predict({pixels})[0], expected);
  ASSERT_OK(Read(deployed, NNTC_TEST_SET));
  EXPECT_EQ(values, expected);
  ASSERT_OK(Read(deployed, NNTC_VALID_SET));
  EXPECT_EQ(values, (Floats{-2, -2}));
  const float *inputs = pixels.data(), *targets = label.data();
  ASSERT_OK(nntc_model_set_samples(deployed, NNTC_VALID_SET, 1, &inputs, &targets));
  ASSERT_OK(Read(deployed, NNTC_VALID_SET));
  EXPECT_EQ(values, expected);
  EXPECT_FAILS(trained.TryStep({expected}, {label}), NNTC_BAD_DATA, "takes pixels from 0 to 1");
}

TEST_F(Preprocessing, FoldersNamedByNumbersMeanThoseNumbers) {
  const std::string head = "[out] type=fully_connected unit=12 ";
  Model model = Echo("1:2:1", head + Images("train_set", {"0", "2", "10"}) + Images("test_set", {"11", "03"}));
  ASSERT_OK(model.Train());
  ASSERT_OK(Read(model, NNTC_TEST_SET));
  EXPECT_EQ(labels, (Dims{3, 11}));
  EXPECT_EQ(Classes(model), (Strings{"0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10"}));

  const std::string years = Images("train_set", {"10", "9"});
  Model too_large = Echo("1:2:1", years + Dataset(folder, "test_set", {{1, 2}, {0, 0}}, {{1}, {1}}));
  EXPECT_FAILS(Read(too_large, NNTC_TEST_SET), NNTC_BAD_DATA, "under `classes`");
  EXPECT_EQ(Classes(too_large), (Strings{"9", "10"}));
}

TEST_F(Preprocessing, TheStoredOrderOfClassesWins) {
  const std::string images = Images("train_set", {"0", "1"}) + "shuffle=false ";
  const std::string reversed = OldFile(R"({"classes":["1","0"]})");
  Model model = Echo("1:2:1", images);
  ASSERT_OK(model.Load({reversed}));
  ASSERT_OK(Read(model, NNTC_TRAIN_SET));
  EXPECT_EQ(labels, (Dims{1, 0}));
  Model listed = Echo("1:2:1", images + "classes=0,1");
  ASSERT_OK(listed.Load({reversed}));
  EXPECT_FAILS(Read(listed, NNTC_TRAIN_SET), NNTC_BAD_MODEL, "the weights have '1' as output 0");

  Model deployed = Echo("1:2:1", Images("train_set", {"x", "y"}), NNTC_INFERENCE);
  ASSERT_OK(deployed.Load({reversed}));
  EXPECT_FAILS(Read(deployed, NNTC_TRAIN_SET), NNTC_BAD_DATA, "unknown class 'x'");
}

TEST_F(Preprocessing, EveryFileHoldsItFromStepZero) {
  const std::string layers = "[body] type=fully_connected unit=2 lora_rank=1 [out] type=fully_connected unit=3 ";
  const std::string table = Table("train_set", "1,pear\n3,fig\n5,apple\n") + "standardize=true";
  const std::string foreign = folder.Write("foreign", Safetensors(Echo("1", layers).Weights()));
  const std::string checkpoint = folder / "checkpoint", tuned = folder / "tuned", converted = folder / "converted";
  const char *source = foreign.c_str();
  ASSERT_OK(Echo("1", layers + table).Save(weights));
  ASSERT_OK(Echo("1", layers + table).Save(tuned, NNTC_SAVE_TRAINED_ONLY));
  ASSERT_OK(nntc_model_save_checkpoint(Echo("1", layers + table), checkpoint.c_str()));
  ASSERT_OK(nntc_model_convert_weights(Echo("1", layers + table), &source, 1, converted.c_str(), nullptr, 0));

  Model unscaled = Echo("1", layers);
  ASSERT_OK(unscaled.Load({foreign}));
  const Floats expected = unscaled.Predict({{static_cast<float>(2 / std::sqrt(8.0 / 3))}})[0];
  for (const Strings &paths : {Strings{weights}, {tuned, foreign}, {checkpoint}, {converted}}) {
    Model model = Echo("1", layers);
    ASSERT_OK(model.Load(paths));
    EXPECT_EQ(model.Predict({{5}})[0], expected) << paths[0];
    ASSERT_OK(nntc_model_add_classes(model, "out", 1));
    EXPECT_EQ(Classes(model), (Strings{"apple", "fig", "pear"})) << paths[0];
    EXPECT_FLOAT_EQ(model.Predict({{5}})[0][0], expected[0]) << paths[0];
  }
}

TEST_F(Preprocessing, ABinFileThatWouldLoseItIsRefusedBeforeTraining) {
  const std::string numbered = Images("train_set", {"0", "1"}), named = Table("train_set", "1,2,b\n3,4,a\n");
  const std::pair<std::string, const char *> sets[] = {{numbered, ""},
                                                       {numbered + "mean=0.5", "image preprocessing"},
                                                       {named, "class names"},
                                                       {named + "classes=b,a", ""},
                                                       {named + "classes=b,a standardize=true", "standardization"}};
  for (const auto &[set, cause] : sets) {
    std::filesystem::remove(folder / "w.bin");
    folder.Write("m.ini",
                 IniText("[Model] loss=mse [Optimizer] type=sgd [in] type=input input_shape=1:2:1 flatten=true "
                         "[out] type=fully_connected unit=2" +
                         set));
    const Outcome outcome = Nntc("train m.ini --threads 1 --save w.bin");
    EXPECT_EQ(outcome.status, *cause ? 1 : 0) << outcome.err;
    EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
    EXPECT_EQ(outcome.err.find("epoch 1") == std::string::npos, *cause != 0) << outcome.err;
  }
}

TEST_F(Preprocessing, TextThatIsNotUtf8IsRefused) {
  const std::string cyrillic = "\xea\xee\xf2", utf16(
                                                   "\xff\xfe"
                                                   "1\0,\0"
                                                   "2\0,\0"
                                                   "a\0",
                                                   12);
  for (const std::string &text : {"1,2,a\n3,4," + cyrillic, cyrillic + ",b,kind\n1,2,a\n", utf16, utf16.substr(2)}) {
    Model model = Echo("2", Table("train_set", text));
    EXPECT_FAILS(model.Train(), NNTC_BAD_DATA, "save it as UTF-8");
    EXPECT_FAILS(nntc_model_read_ini(Model(), folder.Write("m.ini", text).c_str()), NNTC_BAD_MODEL, "save it as UTF-8");
  }
  EXPECT_FAILS(Echo("1:2:1", Images("train_set", {"a", cyrillic})).Train(), NNTC_BAD_DATA, "save it as UTF-8");
  Model model = Echo("2", Table("train_set",
                                "\xef\xbb\xbf"
                                "1,2,кот\n3,4,пёс\n"));
  ASSERT_OK(model.Train());
  EXPECT_EQ(Classes(model), (Strings{"кот", "пёс"}));
}

}  // namespace

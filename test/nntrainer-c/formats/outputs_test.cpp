// No output replaces an input, a file of another kind or better work, and what a run has earned is saved.
#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>

#include "test/support/classifier.h"

namespace {

using testing::HasSubstr;
using testing::Not;
using Outputs = ClassifierTest;

const std::string kRuinousRate = " --set LearningRateScheduler.learning_rate=1e30 --set Model.batch_size=200";
const std::string kHarmfulDecay = " --set Model.epochs=1 --set Optimizer.type=sgd --set h.weight_decay=30";

TEST_F(Outputs, ABadSampleIsFoundBeforeTheFirstStep) {
  Array bad = inputs;
  bad.values.back() = NAN;
  folder.Write("bad.npy", Npy(bad));
  const std::string test_set = " --set test_set.type=npy --set test_set.label_path=y.npy --set test_set";
  Succeed("train m.ini --history h.csv");
  const std::string history = folder.Read("h.csv");
  for (const std::string &section : {std::string(" --set train_set"), std::string(" --set valid_set"), test_set}) {
    const Outcome run = Nntc("train m.ini --save w --history h.csv" + section + ".path=bad.npy");
    EXPECT_EQ(run.status, 1);
    EXPECT_THAT(run.err, HasSubstr("bad.npy"));
    EXPECT_EQ(folder.Read("h.csv"), history) << section;
  }
}

TEST_F(Outputs, TooLittleRoomIsFoundBeforeTheFirstStep) {
  rlimit before, small;
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  small = {500, before.rlim_max};
  for (const char *option : {"--save w", "--save w.bin", "--checkpoint c", "--set Model.save_path=w"}) {
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
    const Outcome run = Nntc(std::string("train m.ini ") + option);
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
    EXPECT_EQ(run.status, 1);
    EXPECT_THAT(run.err, testing::AllOf(HasSubstr("may write 500"), Not(HasSubstr("epoch 1"))));
  }
}

TEST_F(Outputs, TheBestFileIsReplacedOnlyByWeightsThatValidateBetter) {
  for (const std::string name : {"b.safetensors", "b.bin"}) {
    const std::string train = "train m.ini --set Model.save_best_path=" + name;
    Succeed(train);
    const std::string best = folder.Read(name);
    Succeed(train + " --load " + name + kHarmfulDecay);
    EXPECT_EQ(folder.Read(name), best);
    Succeed(train + " --set Model.epochs=1");
    EXPECT_NE(Holder(best), "");
    EXPECT_THAT(Nntc(train + " --save ./" + name).err, HasSubstr("it is also the save_best_path"));
  }
  const double before = Nntc("eval m.ini --json --load b.safetensors").Number("loss");
  Succeed("train m.ini --set Model.save_best_path=b.safetensors --set Model.epochs=40");
  EXPECT_LT(Nntc("eval m.ini --json --load b.safetensors").Number("loss"), before);
}

TEST_F(Outputs, ACheckpointSurvivesAShorterRunAndPlainWeights) {
  Succeed("train m.ini --checkpoint c --steps 50");
  const std::string longer = folder.Read("c");
  for (const char *steps : {"1", "3", "2"}) Succeed(std::string("train m.ini --checkpoint c --steps ") + steps);
  EXPECT_EQ(Holder(longer), "c.1");

  for (const char *command :
       {"train m.ini --resume c.1 --save c.1", "quantize m.ini --load c --dtype fp32 --save c.1"}) {
    EXPECT_THAT(Nntc(command).err, HasSubstr("it holds a checkpoint"));
  }
  EXPECT_EQ(Holder(longer), "c.1");
}

TEST_F(Outputs, ARunReplacesItsOwnFilesAndLeavesNoOthers) {
  const std::string train = "train m.ini --checkpoint c --checkpoint-every 3 --set Model.save_path=w --save w ";
  Succeed(train + "--steps 8");
  Succeed(train + "--resume c");
  Succeed("train m.ini --save w");
  EXPECT_THAT(folder.Names(), testing::ElementsAre("c", "m.ini", "stdout", "w", "x.npy", "y.npy"));
}

TEST_F(Outputs, DivergedWeightsReplaceNothing) {
  Succeed("train m.ini --save w --checkpoint c --set Model.batch_size=200");
  const std::string weights = folder.Read("w"), checkpoint = folder.Read("c");
  folder.Write("plain.ini", IniText(Words("").replace(Words("").find("valid_set"), 9, "test_set")));
  for (const char *options :
       {"--load w --set Model.save_path=w", "--save w --steps 1", "--resume c --checkpoint c --set Model.epochs=30"}) {
    const Outcome run = Nntc(std::string("train plain.ini ") + options + kRuinousRate);
    EXPECT_EQ(run.status, 1);
    EXPECT_THAT(run.err, HasSubstr("diverged"));
  }
  EXPECT_EQ(folder.Read("w"), weights);
  EXPECT_EQ(folder.Read("c"), checkpoint);
}

TEST_F(Outputs, WeightsThatDivergeOnTheCallersBatchesLeaveTheEarlierSaveBeside) {
  for (const char *name : {"w.safetensors", "w.bin"}) {
    Model model =
        Compiled(Words(folder / "") + "[LearningRateScheduler] type=step learning_rate=0.01,1e30 iteration=1");
    model.RandomStep(25, 1);
    ASSERT_OK(model.Save(folder / name));
    const std::string good = folder.Read(name);
    for (uint32_t seed = 2; std::abs(model.Weights()["o.bias"].values[0]) < 1; seed++) model.RandomStep(25, seed);
    ASSERT_OK(model.Save(folder / name));
    EXPECT_EQ(Holder(good), name + std::string(".1"));
  }
}

TEST_F(Outputs, KeepBestHandsOverItsWeightsAfterADivergence) {
  const std::string train =
      "train m.ini --save w --set Model.keep_best=true --set LearningRateScheduler.type=step "
      "--set LearningRateScheduler.learning_rate=0.02,1e30 --set LearningRateScheduler.iteration=64";
  EXPECT_EQ(Nntc(train).status, 1);
  EXPECT_GT(Accuracy("w"), 0.9);
  EXPECT_EQ(Nntc(train).status, 1);
  EXPECT_GT(Accuracy("w.interrupted"), 0.9);
}

TEST_F(Outputs, KeepBestGoesByAccuracyWhereTheLossStandsStill) {
  Model model = Compiled("[Model] batch_size=25 keep_best=true [Optimizer] type=sgd learning_rate=0.1" +
                         Dataset(folder, "train_set", inputs, LargestOfThree(inputs)) +
                         "[knn] type=centroid_knn input_shape=4 num_class=3");
  ASSERT_OK(model.Train());
  EXPECT_EQ(nntc_model_run_info(model)->best_epoch, 1);
  EXPECT_GT(model.Evaluate(NNTC_TRAIN_SET).accuracy, 0.8);
}

TEST_F(Outputs, ASaveGoesThroughLinksAndKeepsTheOwnerAndMode) {
  ASSERT_EQ(symlink("second", (folder / "first").c_str()), 0);
  ASSERT_EQ(symlink("target", (folder / "second").c_str()), 0);
  Succeed("train m.ini --steps 1 --save first");
  EXPECT_TRUE(std::filesystem::is_symlink(folder / "first") && std::filesystem::is_symlink(folder / "second"));

  const uid_t owner = geteuid() == 0 ? 1234 : geteuid();
  ASSERT_EQ(chown((folder / "target").c_str(), owner, -1), 0);
  ASSERT_EQ(chmod((folder / "target").c_str(), 0640), 0);
  Succeed("train m.ini --save first");
  struct stat info;
  ASSERT_EQ(stat((folder / "target").c_str(), &info), 0);
  EXPECT_EQ(info.st_uid, owner);
  EXPECT_EQ(info.st_mode & 0777, 0640);
  EXPECT_GT(Accuracy("target"), 0.8);
}

TEST_F(Outputs, NoOutputReplacesAFileOfAnotherKind) {
  Succeed("train m.ini --save w");
  const std::map<std::string, std::string> others = {{"d.npz", std::string("PK\3\4") + std::string(60, '\0')},
                                                     {"cat.png", std::string("\x89PNG\r\n\x1a\n") + Field(13, 8)},
                                                     {"notes", "Do not lose this.\n"},
                                                     {"table.bin", "a,b\n1,2\n"},
                                                     {"y.npy", folder.Read("y.npy")},
                                                     {"x.npy", folder.Read("x.npy")},
                                                     {"m.ini", folder.Read("m.ini")}};
  for (const auto &[name, bytes] : others) {
    folder.Write(name, bytes);
    for (const char *command :
         {"train m.ini --save ", "train m.ini --checkpoint ", "train m.ini --history ", "train m.ini --svg ",
          "plan m.ini --svg ", "quantize m.ini --load w --dtype qint8 --save ",
          "predict m.ini --load w --input x.npy --output "}) {
      const Outcome run = Nntc(command + name);
      EXPECT_NE(run.status, 0) << command << name;
      EXPECT_THAT(run.err, Not(HasSubstr("epoch 1")));
      ASSERT_EQ(folder.Read(name), bytes) << command << name;
    }
  }
}

TEST_F(Outputs, ExactWeightsSurviveTheirOwnLossyCopy) {
  Succeed("train m.ini --save w");
  const std::string exact = folder.Read("w");
  for (const char *command :
       {"quantize m.ini --dtype bcq1", "quantize m.ini --activations qint8",
        "train m.ini --set h.trainable=false --set Model.frozen_dtype=bcq1", "train m.ini --save-dtype fp16",
        "train m.ini --set h.trainable=false --save-trained-only"}) {
    const Outcome run = Nntc(command + std::string(" --load w --save ./w"));
    EXPECT_EQ(run.status, 1) << command;
    EXPECT_THAT(run.err, testing::AllOf(HasSubstr("choose another name"), Not(HasSubstr("epoch 1"))));
    ASSERT_EQ(folder.Read("w"), exact) << command;
  }
  Succeed("train m.ini --save w --save-dtype qint4");
  EXPECT_EQ(Holder(exact), "w.1");
}

TEST_F(Outputs, LoadedWeightsAreKeptBesideTheirSuccessor) {
  Succeed("train m.ini --save w --steps 5");
  const std::string first = folder.Read("w");
  Succeed("train m.ini --load w --save w");
  EXPECT_EQ(Holder(first), "w.original");
  const std::string good = folder.Read("w");
  for (int run = 0; run < 3; run++) Succeed("train m.ini --load w --save w" + kHarmfulDecay);
  EXPECT_LT(Accuracy("w"), 0.7);
  EXPECT_EQ(Holder(good), "w.1");
}

TEST_F(Outputs, ThePretrainedBaseSurvivesFineTuningInPlace) {
  for (const std::string name : {"w.safetensors", "w.bin"}) {
    Strings bases;
    for (const char *epochs : {"1", "10"}) {
      Succeed("train m.ini --save " + name + " --set Model.epochs=" + epochs);
      bases.push_back(folder.Read(name));
      for (uint32_t day = 0; day < 4; day++) {
        const Array samples = RandomArray({50, 4}, 10 + day);
        folder.Write("u.npy", Npy(samples));
        folder.Write("v.npy", Npy(LargestOfThree(samples), "<i8"));
        std::string command = "train m.ini --load " + name + (day % 2 ? " --save " : " --set Model.save_path=") + name;
        for (const std::string set : {" --set train_set", " --set valid_set"}) {
          command += set + ".path=u.npy" + set + ".label_path=v.npy";
        }
        Succeed(command);
      }
      for (const std::string &base : bases) EXPECT_NE(Holder(base), "") << name << " " << epochs;
    }
  }
}

TEST_F(Outputs, EveryNarrowingKeepsTheMorePreciseFile) {
  Succeed("train m.ini --save w");
  Strings saved;
  for (const char *dtype : {"fp32", "fp16", "bf16", "qint8", "qint4", "bcq1"}) {
    Succeed(std::string("quantize m.ini --no-eval --load w --save q --dtype ") + dtype);
    saved.push_back(folder.Read("q"));
    for (const std::string &bytes : saved) EXPECT_NE(Holder(bytes), "") << dtype;
  }
  EXPECT_THAT(Nntc("quantize m.ini --load q.4 --save q.4 --dtype qint4").err, HasSubstr("would be rounded"));
}

TEST_F(Outputs, RoundedWeightsDoNotPassForTheExactOnesThatWereScored) {
  Succeed("train m.ini --save w");
  const std::string exact = folder.Read("w");
  for (const char *dtype : {"bcq1", "bcq2", "bcq3"}) {
    Succeed(std::string("quantize m.ini --no-eval --load ") + Holder(exact) + " --save q --dtype " + dtype);
    Succeed("quantize m.ini --no-eval --load q --dtype fp32 --save w");
    ASSERT_NE(Holder(exact), "") << dtype;
  }
}

TEST_F(Outputs, ARunThatGetsWorseLeavesWeightsAsGoodAsThoseThatItReplaced) {
  const std::string worsens =  // The rate grows so slowly that no save is much worse than the one before.
      " --set Model.epochs=60 --set LearningRateScheduler.type=exponential --set LearningRateScheduler.decay_steps=80 "
      "--set LearningRateScheduler.decay_rate=3";
  const std::string catches_up_first =
      " --set Model.epochs=24 --set LearningRateScheduler.type=step "
      "--set LearningRateScheduler.learning_rate=0.02,0.6 --set LearningRateScheduler.iteration=160";
  for (const auto &[name, first, second] : {
           std::tuple<std::string, std::string, std::string>{
               "c", "--checkpoint c", "--resume c --checkpoint c --checkpoint-every 1" + worsens},
           {"w", "--save w", "--set Model.save_path=w" + catches_up_first},
       }) {
    Succeed("train m.ini " + first);
    const double before = Loss(name);
    Succeed("train m.ini " + second);
    ASSERT_GT(Loss(name), before) << name;
    double best = INFINITY;
    int files = 0;
    for (const std::string &file : folder.Names()) {
      if (!file.starts_with(name)) continue;
      best = std::min(best, Loss(file));
      files++;
    }
    EXPECT_LE(best, before) << name;
    EXPECT_LE(files, 4) << name;
  }
}

TEST_F(Outputs, TheBestBinFileSurvivesReruns) {
  const std::string train = "train m.ini --set Model.save_best_path=b.bin --set Model.epochs=";
  Succeed(train + "1");
  Succeed(train + "20");
  const std::string best = folder.Read("b.bin");
  for (int seed = 1; seed <= 14; seed++) Succeed(train + "2 --seed " + std::to_string(seed));
  EXPECT_NE(Holder(best), "");
  EXPECT_LE(std::ranges::count_if(folder.Names(), [](const std::string &n) { return n.starts_with("b.bin"); }), 10);
}

TEST_F(Outputs, AConversionIsNoPartOfTheRun) {
  Succeed("train m.ini --save poor --set Model.epochs=8");
  Model model = Compiled(Words(folder / ""));
  ASSERT_OK(model.Train());
  ASSERT_OK(model.Save(folder / "w"));
  const std::string good = folder.Read("w"), poor = folder / "poor";
  const char *source = poor.c_str();
  ASSERT_OK(nntc_model_convert_weights(model, &source, 1, (folder / "w").c_str(), nullptr, 0));
  EXPECT_EQ(Holder(good), "w.1");
}

TEST_F(Outputs, GoodWeightsFromTheCallersBatchesSurviveWorseOnes) {
  Model model = Compiled(Words(folder / ""));
  const auto train_and_save = [&](int shift) {
    Floats labels(size_t{25} * 3);
    for (size_t i = 0; i < 25; i++) {
      labels[3 * i + (static_cast<size_t>(LargestOfThree(inputs).values[i]) + shift) % 3] = 1;
    }
    for (int step = 0; step < 10; step++) model.Step({Floats(inputs.values.data(), &inputs.values[100])}, {labels});
    ASSERT_OK(model.Save(folder / "w"));
  };
  for (int round = 0; round < 5; round++) train_and_save(0);
  const std::string good = folder.Read("w");
  for (int round = 0; round < 5; round++) train_and_save(1 + round % 2);
  EXPECT_EQ(Holder(good), "w.1");
  EXPECT_THAT(folder.Names(), Not(testing::Contains("w.2")));
}

TEST_F(Outputs, AnAppThatSavesEveryDayKeepsFewFiles) {
  for (const std::string name : {"w.safetensors", "w.bin"}) {
    for (uint32_t day = 0; day < 60; day++) {
      const Array samples = RandomArray({50, 4}, day / 2 % 10);
      Model model = Compiled(Words(folder / "") + Dataset(folder, "train_set", samples, LargestOfThree(samples)) +
                             "[Model] epochs=2 save_path=" + folder / name);
      if (day) {
        ASSERT_OK(model.Load({folder / name}));
      }
      ASSERT_OK(model.Train());
    }
    const Strings names = folder.Names();
    EXPECT_LE(std::ranges::count_if(names, [&](const std::string &n) { return n.starts_with(name); }),
              name == "w.bin" ? 11 : 8)
        << testing::PrintToString(names);
  }
}

TEST_F(Outputs, WeightsFromElsewhereAreKeptForGood) {
  const std::string foreign = Safetensors({{"a", RandomArray({3}, 1)}});
  folder.Write("w", foreign);
  for (const char *steps : {"9", "1", "20", "2"}) Succeed(std::string("train m.ini --save w --steps ") + steps);
  EXPECT_EQ(Holder(foreign), "w.1");
}

TEST_F(Outputs, TheCallsThatWriteIniFilesAndTensorsFollowTheRule) {
  Model model = Compiled(Words(folder / ""));
  ASSERT_OK(model.Train());
  ASSERT_OK(model.Save(folder / "w"));
  const std::string weights = folder.Read("w"), ini = folder.Read("m.ini");
  EXPECT_FAILS(nntc_model_write_ini(model, (folder / "w").c_str()), NNTC_IO_ERROR, "another kind");
  ASSERT_OK(nntc_model_write_ini(model, (folder / "m.ini").c_str()));
  EXPECT_EQ(Holder(ini), "m.ini.previous");

  nntc_tensor *tensor;
  const nntc_shape shape = {1, {2}};
  const char *name = "t";
  ASSERT_OK(nntc_tensor_create(nullptr, "fp32", &shape, NNTC_ROW_MAJOR, &tensor));
  EXPECT_FAILS(nntc_weight_file_write((folder / "x.npy").c_str(), &name, &tensor, 1), NNTC_IO_ERROR, "another kind");
  EXPECT_OK(nntc_weight_file_write((folder / "w").c_str(), &name, &tensor, 1));
  EXPECT_EQ(Holder(weights), "w.1");
  nntc_tensor_destroy(tensor);
}

}  // namespace

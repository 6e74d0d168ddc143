// A checkpoint leaves out a frozen base, and finds it again.
#include <sys/stat.h>

#include <filesystem>

#include "test/support/bundles.h"
#include "test/support/status.h"

namespace checkpoint_base_test {
namespace {

namespace fs = std::filesystem;
using bundles::BundleOf;
using bundles::ModelFrom;

const std::string kNet =
    "[Model] batch_size=4 loss=mse epochs=3 threads=1 [Optimizer] type=adam learning_rate=0.01 "
    "[first] type=fully_connected input_shape=64 unit=96 activation=tanh "
    "[second] type=fully_connected unit=64 activation=tanh [head] type=fully_connected unit=3 ";
constexpr size_t kLayerBytes = sizeof(float) * 64 * 96;

class CheckpointBase : public testing::Test {
 protected:
  CheckpointBase() {
    fs::create_directories(folder_ / "app/runs");
    EXPECT_OK(Compiled(kNet + "[Model] seed=7").Save(base_));
    EXPECT_OK(nntc_context_create(nullptr, &context_));
    const auto log = [](void *all, const char *message) { *static_cast<std::string *>(all) += message; };
    EXPECT_OK(nntc_context_set_log(context_, log, &log_));
  }
  ~CheckpointBase() override { nntc_context_destroy(context_); }

  Model Fresh(const std::string &words = "") const {
    return Compiled(kNet + "[Model] train=head " + data_ + " " + words, NNTC_TRAINING, context_);
  }

  Model Over(const Strings &files, const std::string &words = "") const {
    Model model = Fresh(words);
    EXPECT_OK(model.Load(files));
    return model;
  }

  // Returns the size of the checkpoint.
  size_t Interrupt(Model &model) const {
    EXPECT_OK(nntc_model_train_steps(model, 4, nullptr, nullptr));
    EXPECT_OK(nntc_model_save_checkpoint(model, run_.c_str()));
    return fs::file_size(run_);
  }

  void ExpectToEndAlike(Model &unbroken, const std::string &words = "") {
    Model resumed = Fresh(words + " [Model] seed=99");
    log_.clear();
    ASSERT_OK(nntc_model_resume(resumed, run_.c_str()));
    EXPECT_THAT(log_, testing::Not(testing::HasSubstr("rounded otherwise")));
    ASSERT_OK(resumed.Train());
    ASSERT_OK(nntc_model_train_steps(unbroken, INT64_MAX, nullptr, nullptr));
    EXPECT_EQ(resumed.Weights(), unbroken.Weights());
  }

  // Changes each occurrence in the checkpoint, which then passes for a file from elsewhere, with no checksum.
  void Forge(const std::string &from, const std::string &to) const {
    std::string bytes = folder_.Read("app/runs/run");
    const std::pair<std::string, std::string> changes[] = {
        {from, to}, {"nntc.checksum", "xxxx.checksum"}, {"nntc.format_version", "xxxx.format_version"}};
    for (const auto &[old, now] : changes) {
      for (size_t at; (at = bytes.find(old)) != std::string::npos;) bytes.replace(at, old.size(), now);
    }
    folder_.Write("app/runs/run", bytes);
  }

  const TempFolder folder_;
  const std::string data_ = Dataset(folder_, "train_set", RandomArray({12, 64}, 1), RandomArray({12, 3}, 2));
  std::string base_ = folder_ / "app/base", run_ = folder_ / "app/runs/run", log_;
  nntc_context *context_ = nullptr;
};

TEST_F(CheckpointBase, IsFoundWhateverItsFormatAndHoweverItIsHeld) {
  Model source = Compiled(kNet + "[Model] seed=7");
  ASSERT_OK(source.Save(base_ + ".bin"));
  ASSERT_OK(nntc_model_save_weights(source, (base_ + "-q8").c_str(), "q8_0", 0));
  for (const char *ending : {"", ".bin", "-q8"}) {
    for (const char *words : {"", "[Model] frozen_dtype=qint4", "[Model] map_weights=true", "[head] lora_rank=2"}) {
      SCOPED_TRACE(testing::Message() << ending << " " << words);
      fs::remove(run_);
      const bool is_adapted = words == std::string("[head] lora_rank=2");
      if (is_adapted && ending == std::string(".bin")) continue;
      Model model = Over({base_ + ending}, words);
      EXPECT_LT(Interrupt(model), kLayerBytes / 2);
      ExpectToEndAlike(model, words);
    }
  }
}

TEST_F(CheckpointBase, IsFoundAfterItsFolderHasMovedAndStaysLeftOut) {
  Model model = Over({base_});
  Interrupt(model);
  fs::rename(folder_ / "app", folder_ / "moved");
  fs::create_symlink("moved/runs/run", run_ = folder_ / "latest");
  ExpectToEndAlike(model);
  Model again = Fresh();
  ASSERT_OK(nntc_model_resume(again, run_.c_str()));
  EXPECT_LT(Interrupt(again), kLayerBytes / 2);
  EXPECT_FAILS(again.Save(folder_ / "moved/base", NNTC_SAVE_TRAINED_ONLY), NNTC_IO_ERROR, "holds the base");
}

TEST_F(CheckpointBase, EachWeightComesFromTheFileThatSuppliedIt) {
  const std::string patch = folder_.Write(
      "patch", Safetensors({{"second.weight", RandomArray({64, 96}, 3)}, {"first.bias", RandomArray({5}, 4)}}));
  Model model = Over({base_}), sharer = Fresh();
  ASSERT_OK(model.Load({patch}, NNTC_LOAD_PARTIAL));
  ASSERT_OK(nntc_model_share_weights(sharer, model));
  EXPECT_LT(Interrupt(sharer), kLayerBytes / 2);
  ExpectToEndAlike(sharer);
}

TEST_F(CheckpointBase, WeightsThatAreRandomOrWereTrainedAreKept) {
  Model model = Fresh("[Model] train=head,second");
  ASSERT_OK(model.Load({folder_.Write("part", Safetensors({{"second.weight", RandomArray({64, 96}, 3)},
                                                           {"first.bias", RandomArray({96}, 4)}}))},
                       NNTC_LOAD_PARTIAL));
  ASSERT_OK(nntc_model_train_steps(model, 3, nullptr, nullptr));
  model.Set("[Model] train=head");
  EXPECT_GT(Interrupt(model), 2 * kLayerBytes);
  ExpectToEndAlike(model);
}

TEST_F(CheckpointBase, IsKeptOnceItsFileHasGoneOrBeenReplaced) {
  Model deleted = Over({base_}), overwritten = Over({base_}), in_place = Over({base_});
  const std::string run = run_;
  run_ = base_;
  for (Model *model : {&in_place, &overwritten, &deleted}) {
    if (model == &deleted) fs::remove(base_);
    EXPECT_GT(Interrupt(*model), 2 * kLayerBytes);
    ExpectToEndAlike(*model);
    fs::remove(run_ = run);
  }
}

TEST_F(CheckpointBase, IsKeptIfItsPathIsNotText) {
  std::error_code error;
  fs::rename(base_, base_ + "\xff", error);
  if (error) GTEST_SKIP() << "the file system takes no such name";
  Model model = Over({base_ + "\xff"});
  Interrupt(model);
  ExpectToEndAlike(model);
}

TEST_F(CheckpointBase, SurvivesSavingInPlace) {
  Model model = Over({base_});
  Interrupt(model);
  EXPECT_FAILS(nntc_model_save_weights(model, base_.c_str(), "qint8", 0), NNTC_IO_ERROR, "exact weights");
  ASSERT_OK(model.Save(base_));
  ExpectToEndAlike(model);
}

TEST_F(CheckpointBase, AMissingOneIsNamedAndMayBeLoadedFromElsewhere) {
  Model model = Over({base_}), resumed = Fresh();
  Interrupt(model);
  const std::string bytes = folder_.Read("app/runs/run");
  const nntc_file in_memory = nntc_file_in_buffer(bytes.data(), bytes.size());
  EXPECT_FAILS(nntc_model_resume_from(resumed, &in_memory, nullptr), NNTC_BAD_DATA, "which was ../base");
  fs::rename(base_, folder_ / "elsewhere");
  EXPECT_FAILS(nntc_model_resume(resumed, run_.c_str()), NNTC_BAD_DATA, "runs/../base");
  folder_.Write("app/base", Safetensors({{"first.weight", RandomArray({96, 64}, 3)}}));
  ASSERT_OK(resumed.Load({folder_ / "elsewhere"}));
  ASSERT_OK(nntc_model_resume(resumed, run_.c_str()));
  EXPECT_EQ(resumed.Weights(), model.Weights());
}

TEST_F(CheckpointBase, AnotherIsRefusedAndARoundedCopyWarns) {
  Model model = Over({base_}), copier = Over({base_});
  Interrupt(model);
  ASSERT_OK(nntc_model_resume(Fresh("[Model] frozen_dtype=fp16"), run_.c_str()));
  EXPECT_THAT(log_, testing::HasSubstr("rounded otherwise"));
  log_.clear();
  ASSERT_OK(nntc_model_save_weights(copier, (folder_ / "copy").c_str(), "qint8", 0));
  fs::rename(folder_ / "copy", base_);
  ASSERT_OK(nntc_model_resume(Fresh(), run_.c_str()));
  EXPECT_THAT(log_, testing::HasSubstr("rounded otherwise"));
  ASSERT_OK(Compiled(kNet + "[Model] seed=8").Save(folder_ / "other"));
  fs::rename(folder_ / "other", base_);
  EXPECT_FAILS(nntc_model_resume(Fresh(), run_.c_str()), NNTC_BAD_DATA, "another base");
}

TEST_F(CheckpointBase, ComesAlongWhenTheCheckpointIsLoadedOrConverted) {
  Model model = Over({base_}), loaded = Compiled(kNet, NNTC_INFERENCE), converter = Compiled(kNet, NNTC_INFERENCE);
  Interrupt(model);
  ASSERT_OK(loaded.Load({run_}));
  EXPECT_EQ(loaded.Weights(), model.Weights());
  const char *source = run_.c_str();
  EXPECT_FAILS(nntc_model_convert_weights(converter, &source, 1, base_.c_str(), "qint8", 0), NNTC_IO_ERROR, "exact");
  ASSERT_OK(nntc_model_convert_weights(converter, &source, 1, (folder_ / "whole").c_str(), nullptr, 0));
  EXPECT_EQ(ParseSafetensors(folder_.Read("whole")), model.Weights());

  Model other = Compiled(kNet + "[Model] seed=8", NNTC_INFERENCE);
  other.SetWeights(other.Weights());
  ASSERT_OK(other.Load({run_}));
  EXPECT_EQ(other.Weights(), model.Weights());
}

TEST_F(CheckpointBase, ComesAlongForANewHead) {
  for (const std::string words : {"", "[Model] train=*lora* [second] lora_rank=2"}) {
    SCOPED_TRACE(words);
    fs::remove(run_);
    Model model = Over({base_}, words), wider = Compiled(kNet + words + " [head] unit=5", NNTC_INFERENCE);
    Interrupt(model);
    EXPECT_FAILS(wider.Load({run_}), NNTC_BAD_DATA, "has the shape");
    ASSERT_OK(wider.Load({run_}, NNTC_LOAD_PARTIAL));
    NamedArrays expected = model.Weights(), loaded = wider.Weights();
    for (const char *name : {"head.weight", "head.bias"}) expected[name] = loaded[name];
    EXPECT_EQ(loaded, expected);
  }
  fs::remove(base_);
  EXPECT_FAILS(Fresh("[second] lora_rank=2").Load({run_}, NNTC_LOAD_PARTIAL), NNTC_BAD_DATA, "base first");
}

TEST_F(CheckpointBase, TheCheckpointIsABaseForWhatIsTrainedOverIt) {
  Model model = Over({base_}, "[Model] train=second,head");
  Interrupt(model);
  for (const char *words : {"[Model] train=head", "[Model] train=first,head"}) {
    SCOPED_TRACE(words);
    Model later = Over({run_}, words);
    ASSERT_OK(later.Train());
    ASSERT_OK(later.Save(folder_ / words, NNTC_SAVE_TRAINED_ONLY));
    EXPECT_EQ(Over({run_, folder_ / words}).Weights(), later.Weights());
  }
}

TEST_F(CheckpointBase, ALaterFileIsNeverPassedOverSilently) {
  Model model = Over({base_});
  Interrupt(model);
  const std::string patch = folder_.Write("patch", Safetensors({{"head.bias", RandomArray({3}, 4)}}));
  EXPECT_FAILS(Fresh().Load({run_, patch}), NNTC_BAD_DATA, "would replace 'head.bias'");
  EXPECT_EQ(Over({base_, run_}).Weights(), model.Weights());
}

TEST_F(CheckpointBase, LoadingWarnsIfTheRunHadItRoundedOtherwise) {
  Model model = Over({base_}, "[Model] frozen_dtype=qint4");
  Interrupt(model);
  Over({run_}, "[Model] frozen_dtype=qint4");
  EXPECT_THAT(log_, testing::Not(testing::HasSubstr("rounded otherwise")));
  Over({run_});
  EXPECT_THAT(log_, testing::HasSubstr("rounded otherwise"));
}

TEST_F(CheckpointBase, ReplacesTheWeightsOfABundleAsItDidInTheRun) {
  Model source = Compiled(kNet + "[Model] seed=8 train=head");
  source.SetWeights(source.Weights());
  const std::string bundle = BundleOf(source, "q8_0");
  Model model = ModelFrom(bundle, data_, NNTC_TRAINING), resumed = ModelFrom(bundle, data_, NNTC_TRAINING);
  ASSERT_OK(model.Load({base_}));
  EXPECT_LT(Interrupt(model), kLayerBytes / 2);
  ASSERT_OK(nntc_model_resume(resumed, run_.c_str()));
  EXPECT_EQ(resumed.Weights(), model.Weights());
}

TEST_F(CheckpointBase, AForgedCheckpointGetsNothingFromAFileWhoseValuesItDoesNotKnow) {
  Model model = Over({base_});
  Interrupt(model);
  ASSERT_OK(Compiled(kNet + "[Model] seed=8").Save(folder_ / "app/mine"));
  ASSERT_EQ(mkfifo((folder_ / "app/pipe").c_str(), 0600), 0);
  folder_.Write("app/text", "nothing that a message may quote");
  const std::string honest = folder_.Read("app/runs/run");
  for (const std::string name : {"pipe", "text", "none", "runs"}) {
    folder_.Write("app/runs/run", honest);
    Forge("../base", "../" + name);
    EXPECT_FAILS(Fresh().Load({run_}), NNTC_BAD_DATA, "load the checkpoint's base first");
  }
  Forge("../runs", "../mine");
  EXPECT_FAILS(Fresh().Load({run_}), NNTC_BAD_DATA, "another base");
  Forge("nntc.base.", "xxxx.base.");
  EXPECT_FAILS(Fresh().Load({run_}), NNTC_BAD_DATA, "is missing");
}

}  // namespace
}  // namespace checkpoint_base_test

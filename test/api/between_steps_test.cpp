// What an application does between two steps: changing the learning rate, the seed or the threads, and cancelling.
#include <set>

#include "test/support/model.h"
#include "test/support/tensors.h"

namespace {

// With an input of 1 and a label of 0, a step at the rate r multiplies the weight by 1 - 2r.
constexpr char kOneWeight[] =
    "[Model] loss=mse batch_size=1 epochs=3 [fc] type=fully_connected input_shape=1 unit=1 disable_bias=true "
    "weight_initializer=ones [Optimizer] type=sgd ";

Model WithOneSample(const std::string &words) {
  static const float one = 1, zero = 0, *const input = &one, *const label = &zero;
  Model model = Compiled(kOneWeight + words);
  Must(nntc_model_set_samples(model, NNTC_TRAIN_SET, 1, &input, &label));
  return model;
}

float TheWeight(Model &model) { return model.Weights().at("fc.weight").values[0]; }

nntc_status TakeSteps(Model &model, int64_t steps) { return nntc_model_train_steps(model, steps, nullptr, nullptr); }

TEST(LearningRate, ChangesFromTheProgressCallbackWhateverTheSchedule) {
  const struct {
    const char *words, *section, *key, *value;
    float factors;  // Of the second and third steps.
  } cases[] = {
      {"learning_rate=0.25", "Optimizer", "learning_rate", "0.125", 0.75f * 0.75f},
      {"[LearningRateScheduler] type=step learning_rate=0.25,0 iteration=1", "LearningRateScheduler", "learning_rate",
       "0.125, 0.375", 0.75f * 0.25f},
      {"[LearningRateScheduler] type=linear max_learning_rate=0.25 decay_steps=2", "LearningRateScheduler",
       "max_learning_rate", "0.125", 0.875f},
      {"learning_rate=0.5 learning_rate_for=fc.*:0.25", "Optimizer", "learning_rate", "0.125", 0.5f * 0.5f},
  };
  for (const auto &c : cases) {
    Model model = WithOneSample(c.words), unnamed = WithOneSample(c.words);
    ASSERT_OK(model.Train(
        [&](const nntc_progress &) { return nntc_model_set(model, c.section, c.key, c.value) == NNTC_OK; }));
    ASSERT_OK(nntc_model_set(unnamed, nullptr, "learning_rate", c.value));
    EXPECT_STREQ(nntc_model_get(unnamed, c.section, c.key), c.value);
    EXPECT_FLOAT_EQ(TheWeight(model), 0.5f * c.factors) << c.words;
    EXPECT_STREQ(nntc_model_get(model, c.section, c.key), c.value);
  }
}

TEST(LearningRate, OutlastsRecompilingAndARefusedValue) {
  Model model = WithOneSample("learning_rate=0.25");
  ASSERT_OK(TakeSteps(model, 1));
  ASSERT_OK(nntc_model_set(model, "optimizer", "Learning_Rate", "0.125"));
  EXPECT_FAILS(nntc_model_set(model, "Optimizer", "learning_rate", "-1"), NNTC_BAD_MODEL, "learning_rate");
  EXPECT_FAILS(nntc_model_set(model, "Optimizer", "max_learning_rate", "1"), NNTC_BAD_MODEL, "max_learning_rate");
  model.Step({{1}}, {{0}});
  ASSERT_OK(nntc_model_set(model, "Model", "batch_size", "2"));
  ASSERT_OK(TakeSteps(model, 1));
  EXPECT_EQ(TheWeight(model), 0.5f * 0.75f * 0.75f);

  Model scheduled = WithOneSample("[LearningRateScheduler] type=constant learning_rate=0.25");
  EXPECT_FAILS(nntc_model_set(scheduled, "Optimizer", "learning_rate", "1"), NNTC_BAD_CALL, "change it there");
}

TEST(LearningRate, ThatAResumedModelLacksIsWarnedOf) {
  const TempFolder folder;
  const std::string path = folder / "checkpoint";
  Model model = WithOneSample("learning_rate=0.25");
  ASSERT_OK(nntc_model_set(model, "Optimizer", "learning_rate", "0.125"));
  ASSERT_OK(TakeSteps(model, 1));
  ASSERT_OK(nntc_model_save_checkpoint(model, path.c_str()));
  for (const std::string rate : {"0.25", "0.125"}) {
    std::string log;
    nntc_context *context;
    ASSERT_OK(nntc_context_create(nullptr, &context));
    ASSERT_OK(nntc_context_set_log(
        context, [](void *to, const char *line) { *static_cast<std::string *>(to) += line; }, &log));
    EXPECT_OK(
        nntc_model_resume(Compiled(kOneWeight + ("learning_rate=" + rate), NNTC_TRAINING, context), path.c_str()));
    EXPECT_EQ(log.find("schedule have changed") != std::string::npos, rate == "0.25") << log;
    nntc_context_destroy(context);
  }
}

// It records which of its 12 samples are read.
struct RecordedRun {
  explicit RecordedRun(const std::string &keys)
      : model(Compiled("[Optimizer] type=adam [fc] type=fully_connected input_shape=1 unit=8 [drop] type=dropout "
                       "dropout_rate=0.5 [out] type=fully_connected unit=1 [Model] loss=mse batch_size=3 epochs=9 " +
                       keys)) {
    const auto make = [](void *self, int64_t index, float *const *inputs, float *const *labels) {
      static_cast<RecordedRun *>(self)->read.push_back(index);
      inputs[0][0] = labels[0][0] = static_cast<float>(index) / 12;
      return true;
    };
    Must(nntc_model_set_sample_function(model, NNTC_TRAIN_SET, 12, make, this));
  }

  Dims Take(int64_t steps) {
    read.clear();
    Must(TakeSteps(model, steps));
    return read;
  }

  Model model;
  Dims read;
};

TEST(Seed, ThatIsSetBeforeAnyStepActsAsTheKeyDoes) {
  RecordedRun stated("hold_out=0.25 seed=7"), changed("hold_out=0.25"), other("hold_out=0.25");
  ASSERT_OK(nntc_model_set(changed.model, "Model", "seed", "7"));
  const Dims order = stated.Take(4);
  EXPECT_EQ(changed.Take(4), order);
  EXPECT_NE(other.Take(4), order);
  EXPECT_EQ(changed.model.Weights(), stated.model.Weights());
}

TEST(Seed, ChangesDropoutAtOnceTheOrderInTheNextEpochAndNeverTheHeldOutSamples) {
  const TempFolder folder;
  const std::string path = folder / "checkpoint";
  RecordedRun kept("hold_out=0.25"), changed("hold_out=0.25"), resumed("hold_out=0.25");
  ASSERT_EQ(changed.Take(1), kept.Take(1));
  ASSERT_OK(nntc_model_set(changed.model, "Model", "seed", "9223372036854775807"));
  ASSERT_OK(nntc_model_save_checkpoint(changed.model, path.c_str()));
  EXPECT_EQ(changed.Take(2), kept.Take(2));
  EXPECT_NE(changed.model.Weights(), kept.model.Weights());

  const Dims before = kept.Take(3), after = changed.Take(3);
  ASSERT_EQ(after.size(), 12U);  // The last three are validated.
  EXPECT_NE(after, before);
  EXPECT_EQ(std::set(after.begin(), after.begin() + 9), std::set(before.begin(), before.begin() + 9));

  ASSERT_OK(nntc_model_resume(resumed.model, path.c_str()));
  resumed.Take(5);
  EXPECT_EQ(resumed.model.Weights(), changed.model.Weights());
}

TEST(ThreadCount, ChangesBetweenStepsAndKeepsTheRun) {
  for (const std::string frozen : {"", " freeze=fc.* memory_budget=1MiB"}) {
    RecordedRun kept("threads=1" + frozen), changed("threads=1" + frozen);
    ASSERT_OK(kept.model.Train());
    ASSERT_OK(changed.model.Train([&](const nntc_progress &progress) {
      const int64_t threads = 1 + progress.steps % 3;
      EXPECT_OK(nntc_model_set(changed.model, "Model", "threads", std::to_string(threads).c_str()));
      EXPECT_NE(nntc_model_set(changed.model, "Model", "threads", "-1"), NNTC_OK);
      EXPECT_EQ(nntc_model_plan(changed.model)->threads, threads);
      return true;
    }));
    EXPECT_EQ(changed.model.Weights(), kept.model.Weights());
  }
}

TEST(Cancelling, AModelStopsItsFirstOrPausedRunButNoLaterOne) {
  Model model = WithOneSample("learning_rate=0.25");
  nntc_model_cancel(model);
  EXPECT_EQ(model.Train(), NNTC_CANCELLED);
  nntc_model_cancel(model);  // The user has tapped twice.
  ASSERT_OK(TakeSteps(model, 1));
  nntc_model_cancel(model);
  EXPECT_EQ(TakeSteps(model, 1), NNTC_CANCELLED);
  ASSERT_OK(TakeSteps(model, 1));
  nntc_model_cancel(model);  // It is for the paused run, which a new one replaces.
  ASSERT_OK(model.Train());
  nntc_model_cancel(model);  // That run is over.
  ASSERT_OK(model.Train());
  EXPECT_EQ(TheWeight(model), 1.0f / 256);
}

TEST(Cancelling, ATokenStopsItsOwnJobWheneverItComesAndNoOther) {
  Model model = WithOneSample("learning_rate=0.25");
  nntc_cancel_token finished = {}, early = {}, running = {};
  ASSERT_OK(nntc_model_set_cancel_token(model, &finished));
  ASSERT_OK(model.Train());

  nntc_cancel(&early);
  ASSERT_OK(nntc_model_set_cancel_token(model, &early));
  EXPECT_EQ(model.Train(), NNTC_CANCELLED);
  EXPECT_EQ(TakeSteps(model, 1), NNTC_CANCELLED);

  ASSERT_OK(nntc_model_set_cancel_token(model, &running));
  const OnStep cancel = [&](const nntc_progress &progress) {
    nntc_cancel(progress.steps == 1 ? &finished : &running);
    return true;
  };
  EXPECT_EQ(model.Train(cancel), NNTC_CANCELLED);
  EXPECT_EQ(nntc_model_run_info(model)->steps, 2);
  ASSERT_OK(nntc_model_set_cancel_token(model, nullptr));
  ASSERT_OK(TakeSteps(model, 9));
  EXPECT_EQ(TheWeight(model), 1.0f / 64);
}

}  // namespace

// A training run: its rates, its progress, what it saves, and how it fails.
#include <cmath>
#include <future>

#include "test/support/model.h"
#include "test/support/status.h"

namespace {

// y = w x, from w = 0.
const std::string kOneWeight =
    "[Model] loss=mse [fc] type=fully_connected input_shape=1 unit=1 disable_bias=true weight_initializer=zeros "
    "[Optimizer] type=sgd ";

float WeightOf(Model &model) { return model.Predict({{1}})[0][0]; }

TEST(Schedulers, GiveTheRatesOfTheirFormulas) {
  const std::string scheduler = "[LearningRateScheduler] type=";
  const std::string descent = " max_learning_rate=0.9 min_learning_rate=0.1 decay_steps=5";
  const std::pair<std::string, double (*)(int t)> cases[] = {
      {"", [](int) { return 1e-4; }},
      {"learning_rate=1e-7", [](int) { return 1e-7; }},
      {"learning_rate=0.8 decay_rate=0.5 decay_steps=3", [](int t) { return 0.8 * std::exp2(-t / 3.); }},
      {"learning_rate=9 " + scheduler + "constant learning_rate=0.3", [](int) { return 0.3; }},
      {scheduler + "exponential learning_rate=0.8 decay_rate=0.5 decay_steps=3",
       [](int t) { return 0.8 * std::exp2(-t / 3.); }},
      {scheduler + "step learning_rate=0.5,0.2,0.1 iteration=2,6",
       [](int t) { return t <= 2   ? 0.5
                          : t <= 6 ? 0.2
                                   : 0.1; }},
      {scheduler + "cosine" + descent, [](int t) { return 0.5 + 0.4 * std::cos(M_PI * (t % 5) / 5); }},
      {scheduler + "linear" + descent, [](int t) { return std::max(0.1, 0.9 - 0.16 * t); }},
      {scheduler + "linear warmup_steps=3" + descent,
       [](int t) { return t < 3 ? 0.3 * (t + 1) : std::max(0.1, 0.9 - 0.16 * (t - 3)); }},
      {"warmup_steps=2 " + scheduler + "step learning_rate=0.5,0.2 iteration=4",
       [](int t) { return t <= 4 ? 0.25 * std::min(t + 1, 2) : 0.2; }},
      {"learning_rate=0.8 decay_rate=0.5 decay_steps=3 learning_rate_for=fc.weight:0.2,*:9",
       [](int t) { return 0.2 * std::exp2(-t / 3.); }},
  };
  for (const auto &[keys, rate] : cases) {
    Model model = Compiled(kOneWeight + keys);
    for (int t = 0; t < 12; t++) {
      // A label half above the output gives a gradient of -1, so the weight rises by the rate.
      const float before = WeightOf(model);
      model.Step({{1}}, {{before + 0.5f}});
      EXPECT_NEAR((WeightOf(model) - before) / rate(t), 1, 1e-4) << keys << " at step " << t;
    }
  }
}

TEST(Schedulers, ThatSpanTheRunNeedItsLength) {
  EXPECT_FAILS(Compiled(kOneWeight + "warmup_epochs=1").TryStep({{1}}, {{1}}), NNTC_BAD_MODEL, "needs warmup_steps");
  Model model = Compiled(kOneWeight + "[LearningRateScheduler] type=cosine max_learning_rate=1");
  const nntc_generator_fn make = [](float **, float **, bool *last, void *) {
    *last = true;
    return 0;
  };
  ASSERT_OK(nntc_model_set_generator(model, NNTC_TRAIN_SET, make, nullptr));
  EXPECT_FAILS(model.Train(), NNTC_BAD_MODEL, "needs decay_steps, since a run on a generator");
}

TEST(SparseEmbeddings, LeaveNoOpThatWalksTheTable) {
  static constexpr double kTableBytes = 100000.0 * 4 * 4;
  Model model = Compiled(
      "[Model] loss=mse batch_size=4 clip_grad_by_norm=1 [Optimizer] type=adamw weight_decay=0.1 "
      "sparse_embeddings=true "
      "[e] type=embedding input_shape=2 in_dim=100000 out_dim=4");
  EXPECT_LT(nntc_model_plan(model)->arena_bytes, kTableBytes / 100);
  Strings large;
  const nntc_op_fn list = [](void *names, const nntc_op_info *op) {
    if (op->bytes >= kTableBytes) static_cast<Strings *>(names)->push_back(op->name);
  };
  ASSERT_OK(nntc_model_observe(model, list, &large));
  const Floats before = model.Weights()["e.weight"].values;
  model.Step({{7, 99999}}, {Floats(8, 1)});
  model.Step({{3, 3}}, {Floats(8, 1)});
  EXPECT_THAT(large, testing::Each(testing::AnyOf("embedding", "sparse_adam")));
  const Floats after = model.Weights()["e.weight"].values;
  std::vector<size_t> moved;
  for (size_t i = 0; i < after.size(); i += 4) {
    if (after[i] != before[i]) moved.push_back(i / 4);
  }
  EXPECT_THAT(moved, testing::ElementsAre(3, 7, 99999));
}

TEST(Schedulers, WithKeysThatDisagreeAreRefused) {
  const std::pair<const char *, const char *> cases[] = {
      {"decay_rate=0.5", "both decay_rate and decay_steps"},
      {"decay_rate=0.5 decay_steps=2 [LearningRateScheduler] type=constant learning_rate=1", "conflicts"},
      {"[LearningRateScheduler] learning_rate=1", "'type' is required"},
      {"[LearningRateScheduler] type=cosin", "did you mean 'cosine'"},
      {"[LearningRateScheduler] type=step learning_rate=1,2 iteration=1,2", "need 3 learning rates"},
      {"[LearningRateScheduler] type=step learning_rate=1,2,3 iteration=2,2", "must increase"},
      {"[LearningRateScheduler] type=linear max_learning_rate=1 min_learning_rate=2 decay_steps=1", "is above"},
      {"warmup_steps=1 warmup_epochs=1", "not both"},
      {"learning_rate_for=fc", "is not PATTERN:RATE"},
      {"learning_rate_for=fc:0", "above 0"},
      {"learning_rate_for=fc:1 learning_rate=0", "it needs a learning rate above 0"},
      {"learning_rate_for=fc:1,head:1", "[Optimizer] learning_rate_for: 'head' matches no weight"},
  };
  for (const auto &[keys, cause] : cases) {
    Model model;
    model.Set(kOneWeight + keys);
    EXPECT_FAILS(nntc_model_compile(model, NNTC_TRAINING), NNTC_BAD_MODEL, cause);
  }
}

class Training : public testing::Test {
 protected:
  float Saved(const std::string &name) { return ParseSafetensors(folder.Read(name))["fc.weight"].values.at(0); }

  const TempFolder folder;
  // Each step halves the distance from the weight to 16, and an epoch has two: 8, 12; 14, 15; 15.5, 15.75.
  const std::string halving = kOneWeight + "learning_rate=0.25 [Model] epochs=3 batch_size=2" +
                              Dataset(folder, "train_set", {{3}, {1, 1, 1}}, {{3}, {16, 16, 16}});
  const std::string best_at_15 = Dataset(folder, "valid_set", {{1}, {1}}, {{1}, {15}});
};

TEST_F(Training, ReportsEachStepAndValidatesAfterEachEpoch) {
  Model model = Compiled(halving + best_at_15 + "[Model] epochs=2");
  std::vector<nntc_progress> steps;
  Floats validation_losses;
  ASSERT_OK(model.Train([&](const nntc_progress &progress) {
    if (progress.validation) validation_losses.push_back(progress.validation->loss);
    return steps.push_back(progress), true;
  }));
  using testing::FieldsAre, testing::IsNull, testing::NotNull;
  EXPECT_THAT(steps, testing::ElementsAre(FieldsAre(1, 2, 1, 2, 1, 2, 256, IsNull(), 0),
                                          FieldsAre(1, 2, 2, 2, 2, 3, (256 + 256 + 64) / 3, NotNull(), 0),
                                          FieldsAre(2, 2, 1, 2, 3, 2, 16, IsNull(), 0),
                                          FieldsAre(2, 2, 2, 2, 4, 3, (16 + 16 + 4) / 3, NotNull(), 0)));
  EXPECT_EQ(validation_losses, Floats({9, 0}));
}

TEST_F(Training, LearnsFromFewerSamplesThanABatch) {
  Model model = Compiled(halving + "[Model] batch_size=32");
  ASSERT_OK(model.Train());
  EXPECT_NEAR(WeightOf(model), 14, 1e-5);
}

TEST_F(Training, SavesAfterEachEpochAndOnAnEarlyStop) {
  Model model = Compiled(halving + "[Model] save_path=" + folder / "last");
  Floats saved;
  ASSERT_OK(model.Train([&](const nntc_progress &progress) {
    if (progress.steps > 1) saved.push_back(Saved("last"));
    return progress.steps < 5;
  }));
  EXPECT_EQ(saved, Floats({12, 12, 15, 15}));
  EXPECT_EQ(Saved("last"), 15.5);
}

TEST_F(Training, KeepsTheWeightsThatValidatedBest) {
  Model model = Compiled(halving + best_at_15 + "[Model] save_best_path=" + folder / "best");
  ASSERT_OK(model.Train());
  EXPECT_EQ(Saved("best"), 15);
  EXPECT_EQ(WeightOf(model), 15.75);
}

TEST_F(Training, FindsWhatWouldFailLaterBeforeItsFirstStep) {
  const std::tuple<std::string, nntc_status, const char *> cases[] = {
      {"[Model] save_path=" + folder / "absent/last", NNTC_IO_ERROR, "save_path"},
      {best_at_15 + "[Model] save_best_path=" + folder / "absent/best", NNTC_IO_ERROR, "save_best_path"},
      {"[Model] save_best_path=" + folder / "best", NNTC_BAD_MODEL, "needs a [valid_set]"},
      {Dataset(folder, "test_set", {{1, 2}, {1, 1}}, {{1}, {1}}), NNTC_BAD_DATA, "[test_set]"},
  };
  for (const auto &[keys, status, cause] : cases) {
    Model model = Compiled(halving + keys);
    EXPECT_FAILS(model.Train(), status, cause);
    EXPECT_EQ(WeightOf(model), 0);
  }
}

const std::string kWithMuchState =
    "[Model] loss=mse batch_size=2 epochs=2 [Optimizer] type=adam [hidden] type=fully_connected input_shape=2 unit=4 "
    "[bn] type=batch_normalization [drop] type=dropout dropout_rate=0.25 [last] type=fully_connected unit=1 ";

TEST_F(Training, WithContinueTrainGoesOnAsIfItHadNeverStopped) {
  const std::string words = kWithMuchState + Dataset(folder, "train_set", RandomArray({5, 2}, 0), RandomArray({5}, 1));
  Model unbroken = Compiled(words), resumed = Compiled(words + "[Model] continue_train=true");
  ASSERT_OK(unbroken.Train());
  ASSERT_OK(resumed.Train([](const nntc_progress &progress) { return progress.steps < 2; }));
  ASSERT_OK(resumed.Train());
  EXPECT_EQ(resumed.Weights(), unbroken.Weights());
}

TEST_F(Training, GoesOnWhenTheEpochsAreRaisedAfterCompiling) {
  Model model = Compiled(halving + " [Model] epochs=1 continue_train=true");
  ASSERT_OK(model.Train());
  EXPECT_FAILS(nntc_model_set(model, "Model", "epochs", "0"), NNTC_BAD_MODEL, "out of range");
  model.Set("[Model] epochs=2");
  ASSERT_OK(model.Train());
  EXPECT_EQ(model.Weights()["fc.weight"].values, Floats{15});
}

TEST_F(Training, AgainKeepsTheWeightsButForgetsCountersAndMoments) {
  const std::string words = kWithMuchState + Dataset(folder, "train_set", RandomArray({5, 2}, 0), RandomArray({5}, 1));
  Model again = Compiled(words), fresh = Compiled(words);
  ASSERT_OK(again.Train());
  ASSERT_OK(again.Save(folder / "w"));
  ASSERT_OK(fresh.Load({folder / "w"}));
  ASSERT_OK(again.Train());
  ASSERT_OK(fresh.Train());
  EXPECT_EQ(again.Weights(), fresh.Weights());
}

TEST(FailedStep, LeavesWeightsMomentsAndCountersAsTheyWere) {
  const struct {
    Floats inputs, labels;
    nntc_status status;
    const char *cause;
  } cases[] = {
      {{1, 2, 3, 4}, {0, 3e38}, NNTC_NOT_FINITE, "training step 2: layer 'last': the loss is"},
      {{1e30, 2, 3, 4}, {0, 1}, NNTC_NOT_FINITE, "training step 2: layer 'bn'"},
      {{1, 2, 3, NAN}, {0, 1}, NNTC_BAD_DATA, "the input for layer 'hidden': sample 1: element 1"},
      {{1, 2, 3, 4}, {INFINITY, 1}, NNTC_BAD_DATA, "the label for layer 'last': sample 0"},
  };
  for (const char *schedule : {"", "[Model] clip_grad_by_norm=1"}) {
    for (const auto &[inputs, labels, status, cause] : cases) {
      SCOPED_TRACE(testing::Message() << cause << " " << schedule);
      Model model = Compiled(kWithMuchState + schedule), spared = Compiled(kWithMuchState + schedule);
      ASSERT_EQ(model.RandomStep(2, 0), spared.RandomStep(2, 0));
      EXPECT_FAILS(model.TryStep({inputs}, {labels}), status, cause);
      EXPECT_EQ(model.Weights(), spared.Weights());
      // Moments and counters show in the next step.
      EXPECT_EQ(model.RandomStep(2, 1), spared.RandomStep(2, 1));
      EXPECT_EQ(model.Weights(), spared.Weights());
    }
  }
}

TEST(FailedStep, NamesALossThatIsNaN) {
  Model model = Compiled(kOneWeight + "[Model] loss=cross [fc] unit=2 activation=softmax");
  model.SetWeights({{"fc.weight", {{2, 1}, {1e30, 1e30}}}});
  const NamedArrays before = model.Weights();
  EXPECT_FAILS(model.TryStep({{1e30}}, {{1, 0}}), NNTC_NOT_FINITE, "layer 'fc': the loss is NaN");
  EXPECT_EQ(model.Weights(), before);
}

#define EXPECT_BAD_CALL(call) EXPECT_EQ(call, NNTC_BAD_CALL)

class Misuse : public Training {
 protected:
  const std::string unused_path = folder / "unused";
  const char *const path = unused_path.c_str(), *const no_path = nullptr;
  float values[3] = {};
  float *const array = values, *const no_array = nullptr;
  const nntc_metrics *metrics = nullptr;
};

TEST_F(Misuse, OfAModelThatIsNullOrNotCompiledIsABadCall) {
  Model described;
  described.Set(halving);
  for (nntc_model *model : std::initializer_list<nntc_model *>{nullptr, described}) {
    EXPECT_BAD_CALL(nntc_model_read_ini(model, path));
    EXPECT_BAD_CALL(nntc_model_train(model, nullptr, nullptr));
    EXPECT_BAD_CALL(nntc_model_train_batch(model, 1, &array, &array, nullptr));
    EXPECT_BAD_CALL(nntc_model_evaluate(model, NNTC_TRAIN_SET, &metrics));
    EXPECT_BAD_CALL(nntc_model_predict(model, 1, &array, &array));
    EXPECT_BAD_CALL(nntc_model_predict_files(model, &path, &path));
    EXPECT_BAD_CALL(nntc_model_load_weights(model, &path, 1, 0));
    EXPECT_BAD_CALL(nntc_model_save_weights(model, path, nullptr, 0));
    EXPECT_FALSE(nntc_model_plan(model) || nntc_model_layer(model, 0) || nntc_model_buffer(model, 0) ||
                 nntc_model_port(model, NNTC_PORT_INPUT, 0));
  }
}

TEST_F(Misuse, OfAnArgumentIsABadCall) {
  const Model empty, model = Compiled(halving);
  const nntc_allocator unset = {};
  nntc_context *context;
  EXPECT_BAD_CALL(nntc_context_create(&unset, &context));
  EXPECT_BAD_CALL(nntc_context_create(nullptr, nullptr));
  EXPECT_BAD_CALL(nntc_context_set_log(nullptr, nullptr, nullptr));
  EXPECT_BAD_CALL(nntc_model_create(nullptr, nullptr));
  EXPECT_BAD_CALL(nntc_model_read_ini(empty, nullptr));
  EXPECT_BAD_CALL(nntc_model_set(nullptr, "Model", "epochs", "1"));
  EXPECT_BAD_CALL(nntc_model_set(empty, "Model", nullptr, "1"));
  EXPECT_BAD_CALL(nntc_model_compile(nullptr, NNTC_TRAINING));
  EXPECT_BAD_CALL(nntc_model_train_batch(model, 0, &array, &array, nullptr));
  EXPECT_BAD_CALL(nntc_model_train_batch(model, 3, &array, &array, nullptr));
  EXPECT_BAD_CALL(nntc_model_train_batch(model, 1, nullptr, &array, nullptr));
  EXPECT_BAD_CALL(nntc_model_train_batch(model, 1, &array, &no_array, nullptr));
  EXPECT_BAD_CALL(nntc_model_evaluate(model, NNTC_TRAIN_SET, nullptr));
  EXPECT_BAD_CALL(nntc_model_evaluate(model, nntc_split(3), &metrics));
  EXPECT_BAD_CALL(nntc_model_predict(model, -1, &array, &array));
  EXPECT_BAD_CALL(nntc_model_predict(model, 1, &no_array, &array));
  EXPECT_BAD_CALL(nntc_model_predict(model, 1, &array, &no_array));
  EXPECT_BAD_CALL(nntc_model_predict_files(model, &path, &no_path));
  EXPECT_BAD_CALL(nntc_model_load_weights(model, &path, 0, 0));
  EXPECT_BAD_CALL(nntc_model_load_weights(model, &no_path, 1, 0));
  EXPECT_BAD_CALL(nntc_model_load_weights(model, &path, 1, 1u << 31));
  EXPECT_BAD_CALL(nntc_model_save_weights(model, nullptr, nullptr, 0));
  EXPECT_BAD_CALL(nntc_model_save_weights(model, path, nullptr, 1u << 31));
  EXPECT_BAD_CALL(nntc_weight_file_open(nullptr, path, nullptr));
}

TEST_F(Misuse, OfTheOrderOfCallsIsABadCall) {
  Model model = Compiled(halving), for_inference = Compiled(halving, NNTC_INFERENCE);
  EXPECT_BAD_CALL(nntc_model_set(model, "Model", "loss", "mse"));
  EXPECT_BAD_CALL(nntc_model_compile(model, NNTC_TRAINING));
  EXPECT_BAD_CALL(for_inference.Train());
  EXPECT_BAD_CALL(for_inference.TryStep({{1}}, {{1}}));
  EXPECT_OK(model.Train([&](const nntc_progress &) {
    EXPECT_BAD_CALL(model.Train());
    return false;
  }));
}

TEST(DataWithoutAnyLabel, IsRefusedBeforeTheFirstStep) {
  for (const std::string activation : {"none", "softmax"}) {
    SCOPED_TRACE(activation);
    const TempFolder folder;
    Model model = Compiled("[Model] loss=cross batch_size=2 [Optimizer] type=sgd" +
                           Dataset(folder, "train_set", RandomArray({6, 2, 2}, 3), {{6, 2, 2}, Floats(24)}) +
                           "[fc] type=fully_connected input_shape=2:2 unit=2 activation=" + activation);
    EXPECT_FAILS(nntc_model_train(model, nullptr, nullptr), NNTC_BAD_DATA, "no sample has a label");
    EXPECT_EQ(nntc_model_run_info(model)->steps, 0);
  }
}

TEST(EpochLoss, IsTheMeanOverTheLabelsThatCountAlsoAfterResuming) {
  // The batches have no label, one label and four. The rate is too small to change the logits, which are the inputs.
  const Floats tags = {-100, -100, -100, -100, 1, -100, -100, -100, 0, 1, 1, 0};
  Array logits = RandomArray({6, 2, 2}, 3), one_hot = {{6, 2, 2}, Floats(24)};
  for (float &logit : logits.values) logit *= 4;
  double sum = 0;
  for (size_t row = 0; row < tags.size(); row++) {
    if (tags[row] < 0) continue;
    const size_t at = 2 * row + static_cast<size_t>(tags[row]);
    one_hot.values[at] = 1;
    sum += std::log(std::exp(logits.values[2 * row]) + std::exp(logits.values[2 * row + 1])) - logits.values[at];
  }
  // Logits take the mean over the five labels, and a softmax over the three samples that have any.
  for (const auto &[activation, terms] : {std::pair{"none", 5}, std::pair{"softmax", 3}}) {
    SCOPED_TRACE(activation);
    const TempFolder folder;
    const std::string words = "[Model] loss=cross batch_size=2 [Optimizer] type=sgd learning_rate=1e-12" +
                              Dataset(folder, "train_set", logits, one_hot) +
                              "shuffle=false [fc] type=fully_connected input_shape=2:2 unit=2 activation=" + activation;
    Model model = Compiled(words), resumed = Compiled(words);
    model.SetWeights({{"fc.weight", {{2, 2}, {1, 0, 0, 1}}}});
    const std::string checkpoint = folder / "checkpoint";
    ASSERT_OK(nntc_model_train_steps(model, 2, nullptr, nullptr));
    ASSERT_OK(nntc_model_save_checkpoint(model, checkpoint.c_str()));
    ASSERT_OK(nntc_model_resume(resumed, checkpoint.c_str()));
    for (Model *each : {&model, &resumed}) {
      ASSERT_OK(nntc_model_train_steps(*each, 1, nullptr, nullptr));
      EXPECT_NEAR(nntc_model_run_info(*each)->loss, sum / terms, 1e-5);
    }
  }
}

TEST(TwoModels, TrainInTwoThreadsAsEachWouldAlone) {
  const auto train = [](int seed) {
    Model model =
        Compiled("[Model] batch_size=16 loss=mse threads=2 seed=" + std::to_string(seed) +
                 " [Optimizer] type=adam [conv] type=conv2d input_shape=8:16:16 filters=16 kernel_size=3,3 "
                 "[bn] type=batch_normalization activation=relu flatten=true [fc] type=fully_connected unit=4");
    for (uint32_t step = 0; step < 5; step++) model.RandomStep(16, step);
    return model.Weights();
  };
  auto first = std::async(std::launch::async, train, 1), second = std::async(std::launch::async, train, 2);
  const NamedArrays together[] = {first.get(), second.get()};
  EXPECT_EQ(together[0], train(1));
  EXPECT_EQ(together[1], train(2));
}

}  // namespace

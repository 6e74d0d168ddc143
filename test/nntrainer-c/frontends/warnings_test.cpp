// Descriptions that are valid, but probably not what was meant.
#include <algorithm>

#include "test/support/model.h"
#include "test/support/tensors.h"

namespace {

using testing::HasSubstr;

std::string WarningsOfCompiling(const std::string &words) {
  const LoggingContext context;
  Compiled("[Model] loss=mse [Optimizer] type=sgd " + words, NNTC_TRAINING, context);
  return context.log;
}

TEST(Warnings, TellThatAnInputLayerWithoutAShapeReadsTheLayerAbove) {
  const std::string words = "[a] type=negative input_shape=2 [b] type=input ";
  EXPECT_THAT(WarningsOfCompiling(words), HasSubstr("[b] has no input_shape, so it is no model input, and reads 'a'"));
  EXPECT_EQ(Compiled("[Model] batch_size=1 " + words, NNTC_INFERENCE).Predict({{1, -2}}), (Batch{{-1, 2}}));
}

TEST(Warnings, TellThatATrainedWeightIsQuantizedOnlyWhenSaved) {
  const LoggingContext context;
  const TempFolder folder;
  Model model = Compiled(
      "[Model] loss=mse [Optimizer] type=sgd [fc] type=fully_connected input_shape=4 unit=2 weight_dtype=qint8",
      NNTC_TRAINING, context);
  EXPECT_THAT(context.log, HasSubstr("'fc.weight' is trained, so it is held in fp32"));
  ASSERT_OK(model.Save(folder / "weights"));
  EXPECT_STREQ(ReadTensor(folder / "weights", "fc.weight").Info().dtype, "qint8");
}

TEST(Warnings, ThatHoldForManyWeightsTakeOneLine) {
  const auto lines = [](const std::string &log) { return std::count(log.begin(), log.end(), '\n'); };
  const std::string layers =
      "[a] type=fully_connected input_shape=5 unit=5 [b] type=fully_connected unit=5 [c] type=fully_connected unit=5 ";
  const std::string model = "[Model] loss=mse model_tensor_type=Q4_0-FP32 [Optimizer] type=sgd " + layers;
  const LoggingContext training, inference;
  Compiled(model, NNTC_TRAINING, training);
  EXPECT_THAT(training.log, HasSubstr("'a.weight' is trained"));
  EXPECT_EQ(lines(training.log), 1);
  Compiled(model, NNTC_INFERENCE, inference);
  EXPECT_THAT(inference.log, HasSubstr("'a.weight' falls back"));
  EXPECT_EQ(lines(inference.log), 1);
}

TEST(Warnings, TellThatNpyBytesAreNotScaled) {
  const LoggingContext context;
  const TempFolder folder;
  const std::string input = folder.Write("bytes.npy", Npy({{1, 2}, {0, 255}}, "|u1")), output = folder / "echo.npy";
  const char *from = input.c_str(), *to = output.c_str();
  ASSERT_OK(nntc_model_predict_files(
      Compiled("[Model] batch_size=1 [in] type=input input_shape=2", NNTC_INFERENCE, context), &from, &to));
  EXPECT_THAT(context.log, HasSubstr("bytes are used as they are"));

  const Model wide = Compiled("[Model] batch_size=1 [in] type=input input_shape=64", NNTC_INFERENCE, context);
  for (const float value : {1.f, 200.5f, 300.f, 200.f}) {
    folder.Write("bytes.npy", Npy({{1, 64}, Floats(64, value)}));
    ASSERT_OK(nntc_model_predict_files(wide, &from, &to));
    EXPECT_EQ(context.log.find("values are used as they are") != std::string::npos, value == 200) << value;
  }
}

TEST(Warnings, TellOfInputsOnAnotherScaleThanInTraining) {
  const TempFolder folder;
  const std::string words =
      "[Model] loss=mse batch_size=2 [Optimizer] type=sgd [fc] type=fully_connected input_shape=2 unit=1";
  Model trained = Compiled(words);
  trained.Step({{0.5, -0.25, 0, 0}}, {{0, 1}});
  trained.Step({{0.5, -1}}, {{0}});
  ASSERT_OK(trained.Save(folder / "weights"));
  const std::string source = folder / "weights", converted = folder / "converted";
  const char *from = source.c_str();
  ASSERT_OK(nntc_model_convert_weights(Compiled(words), &from, 1, converted.c_str(), "qint8", 0));

  const auto warning = [](const std::string &peak) {
    return "samples for layer 'fc' reach a magnitude of " + peak +
           ", but the weights were trained on samples that reach 0.5 to 1; scale them as in training\n";
  };
  const std::pair<Floats, std::string> cases[] = {
      {{16, 0, 16, 0}, ""},
      {{1 / 32.f, 0, 1 / 32.f, 0}, ""},
      {{0, 0, 0, 0}, ""},
      {{255, 3, 1, 0}, ""},  // An outlier.
      {{255, 3, 0, -17}, warning("255")},
      {{0, 0, 0.03f, 0}, warning("0.03")},
  };
  for (const auto &[inputs, expected] : cases) {
    for (const nntc_mode mode : {NNTC_INFERENCE, NNTC_TRAINING}) {
      const LoggingContext context;
      Model model = Compiled(words, mode, context);
      ASSERT_OK(model.Load({mode == NNTC_TRAINING ? source : converted}));
      if (mode == NNTC_TRAINING) model.Step({inputs}, {{0, 1}});
      for (int call = 0; call < 2; call++) model.Predict({inputs});
      EXPECT_EQ(context.log, expected) << testing::PrintToString(inputs);
    }
  }
}

TEST(Warnings, OfScaleFollowTheWeightsAndSpareARunItsOwnSamples) {
  const TempFolder folder;
  const LoggingContext context;
  Model model = Compiled(
      "[Model] loss=mse batch_size=1 [Optimizer] type=adam [a] type=fully_connected input_shape=1 unit=1 "
      "[b] type=fully_connected unit=1",
      NNTC_TRAINING, context);
  ASSERT_OK(model.Save(folder / "untrained"));
  for (const float value : {1.f, 100.f}) model.Step({{value}}, {{0}});
  EXPECT_NE(model.TryStep({{1e30f}}, {{0}}), NNTC_OK);
  model.Predict({{1600}});
  EXPECT_EQ(context.log, "");

  const char *frozen = "a";
  ASSERT_OK(nntc_model_set_trainable(model, &frozen, 1, false));
  model.Predict({{1700}});
  const std::string told = context.log;
  EXPECT_THAT(told, HasSubstr("trained on samples that reach 1 to 100;"));
  ASSERT_OK(model.Load({folder / "untrained"}));
  model.Predict({{1700}});
  EXPECT_EQ(context.log, told);
}

TEST(Warnings, TakeTheScaleFromAFileAsItIsDocumented) {
  const TempFolder folder;
  const auto file_with = [&](const std::string &peaks) {
    const std::string header = R"({"__metadata__": {"nntc.input_peaks": ")" + peaks +
                               R"("}, "fc.weight": {"dtype": "F32", "shape": [1, 1], "data_offsets": [0, 4]}})";
    return folder.Write("weights", Framed(header) + "\1\1\1\77");
  };
  const LoggingContext context;
  Model model = Compiled("[Model] batch_size=1 [fc] type=fully_connected input_shape=1 unit=1 disable_bias=true",
                         NNTC_INFERENCE, context);
  for (const char *malformed : {"1", "1,2,3", "2,1", "-1,1", "0,x", "0,nan", "0,1e39"}) {
    SCOPED_TRACE(malformed);
    EXPECT_FAILS(model.Load({file_with(malformed)}), NNTC_BAD_DATA, "its nntc.input_peaks is malformed");
  }
  ASSERT_OK(model.Load({file_with("0,0")}));
  model.Predict({{255}});
  EXPECT_EQ(context.log, "");
  ASSERT_OK(model.Load({file_with("0.25,2.5e0")}));
  model.Predict({{255}});
  EXPECT_THAT(context.log, HasSubstr("trained on samples that reach 0.25 to 2.5;"));
}

TEST(Warnings, TellOfClassesThatDifferOnlyInCase) {
  const TempFolder folder;
  const LoggingContext context;
  const std::string words =
      "[Model] loss=cross [Optimizer] type=sgd [fc] type=fully_connected input_shape=1 unit=3 activation=softmax "
      "[train_set] type=csv path=";
  ASSERT_OK(Compiled(words + folder.Write("t", "x,label\n1,cat\n1,dog\n1,Cat\n"), NNTC_TRAINING, context).Train());
  EXPECT_THAT(context.log, HasSubstr("'Cat' and 'cat' are different classes"));
}

TEST(Warnings, TellOfAFrozenDtypeWithNothingFrozen) {
  const std::string words = "[Model] frozen_dtype=qint8 [fc] type=fully_connected input_shape=4 unit=2 ";
  EXPECT_THAT(WarningsOfCompiling(words), HasSubstr("frozen_dtype has no effect"));
  EXPECT_EQ(WarningsOfCompiling(words + "lora_rank=1"), "");
}

TEST(Warnings, TellOfKeysThatDefeatEachOther) {
  const std::pair<const char *, const char *> cases[] = {
      {"", ""},
      {"activation=softmax [Model] loss=cross", ""},
      {"activation=sigmoid [l] type=cross [Model] loss=cross", ""},
      {"activation=softmax [Model] loss=kld", ""},
      {"activation=tanh [o] type=fully_connected unit=2 activation=softmax [Model] loss=cross", ""},
      {"activation=softmax [s] type=activation activation=softmax [Model] loss=cross",
       "[fc] activation = softmax limits"},
      {"activation=softmax [l] type=cross_softmax [Model] loss=none", "since cross_softmax applies its own"},
      {"activation=relu [d] type=dropout dropout=0.5 [l] type=cross_sigmoid [Model] loss=none",
       "relu limits the logits"},
      {"[Model] loss=kld", "kld takes probabilities"},
      {"[l] type=cross_softmax", "[Model] loss has no effect"},
      {"unit=1 activation=softmax", "is always 1"},
      {"weight_decay=0.1", ""},
      {"bias_decay=0.1 [Optimizer] type=adamw", "decay has no effect under adamw"},
      {"weight_regularizer_constant=0.1", "no effect without weight_regularizer"},
      {"[sum] type=addition", "no effect without input_layers"},
      {"activation=softmax [head] type=fully_connected unit=2", "reads the softmax of 'fc'"},
      {"[r] type=lstm unit=2", "a sequence of one step"},
      {"[d] type=dropout", "no effect without dropout_rate"},
      {"[Optimizer] learning_rate=1e-50", "the weights will not change"},
  };
  for (const auto &[words, warning] : cases) {
    const std::string log = WarningsOfCompiling(std::string("[fc] type=fully_connected input_shape=4 unit=3 ") + words);
    EXPECT_TRUE(*warning ? log.find(warning) != log.npos : log.empty()) << words << ": " << log;
  }
}

TEST(Warnings, TellOfLabelsThatTheOutputCannotMeetOrThatLeaveClassesOut) {
  const TempFolder folder;
  const struct {
    Floats labels;
    const char *keys, *warning;
  } cases[] = {
      {{0, 2, 1}, "unit=3 activation=softmax [Model] loss=cross", ""},
      {{1, 2, 3}, "unit=4 activation=softmax [Model] loss=cross", "from 1 to 3, but layer 'fc' gives 0 to 3"},
      {{0, 1, 2}, "unit=4 activation=softmax [Model] loss=cross", "from 0 to 2"},
      {{0, 1, 2}, "unit=3 activation=softmax [Model] loss=cross [train_set] classes=a,b", "names 2 of the 3 classes"},
      {{0, 1, 1}, "unit=1 activation=sigmoid [Model] loss=cross", ""},
      {{1, 1, 1}, "unit=1 activation=sigmoid [Model] loss=cross", "from 1 to 1"},
      {{-5, 0, 50}, "unit=1", ""},
      {{0, 0, 50}, "unit=1 activation=relu", ""},
      {{-5, 0, 50}, "unit=1 activation=relu", "from -5 to 50"},
      {{0, 0, 50}, "unit=1 activation=sigmoid [l] type=mse", "gives 0 to 1"},
  };
  for (const auto &[labels, keys, warning] : cases) {
    std::string table = "x,label\n";
    for (const float label : labels) table += "7," + std::to_string(label) + "\n";
    for (const std::string &data : {Dataset(folder, "train_set", RandomArray({3, 1}, 0), {{3}, labels}),
                                    " [train_set] type=csv path=" + folder.Write("table", table)}) {
      const LoggingContext context;
      const std::string words = " [Model] loss=mse [Optimizer] type=sgd [fc] type=fully_connected input_shape=1 ";
      EXPECT_OK(Compiled(data + words + keys, NNTC_TRAINING, context).Train());
      EXPECT_TRUE(*warning ? context.log.find(warning) != std::string::npos : context.log.empty())
          << data << keys << ": " << context.log;
    }
  }
}

TEST(Warnings, TellOfWeightsThatFitButWereSavedFromAnotherModel) {
  const TempFolder folder;
  const std::string words =
      "[Model] loss=cross [Optimizer] type=sgd [in] type=input input_shape=1:4:4 [conv] type=conv2d filters=2 "
      "kernel_size=3,3 activation=relu flatten=true [fc] type=fully_connected unit=3 activation=softmax ";
  ASSERT_OK(Compiled(words).Save(folder / "weights"));
  const std::pair<const char *, const char *> cases[] = {
      {"[Model] batch_size=7 loss=none", ""},
      {"[conv] stride=1,1 trainable=false weight_initializer=zeros weight_decay=0.1", ""},
      {"[fc] input_layers=d [d] type=dropout dropout=0.5 input_layers=conv", ""},
      {"[conv] activation=none [fc] input_layers=a [a] type=activation activation=relu input_layers=conv", ""},
      {"[conv] activation=tanh", "layer 'fc', or what leads to it"},
      {"[conv] padding=1 stride=2,2", "layer 'conv'"},
      {"[in] normalization=true", "layer 'conv'"},
      {"[fc] input_layers=n [n] type=negative input_layers=conv", "layer 'fc'"},
  };
  for (const auto &[change, warning] : cases) {
    const LoggingContext context;
    ASSERT_OK(Compiled(words + change, NNTC_INFERENCE, context).Load({folder / "weights"}));
    EXPECT_TRUE(*warning ? context.log.find(warning) != std::string::npos : context.log.empty())
        << change << ": " << context.log;
  }
}

TEST(Warnings, TellOfARunThatEndsNoBetterThanGuessing) {
  const TempFolder folder;
  const std::string words =
      "[Model] loss=cross epochs=40 batch_size=2 threads=1 [Optimizer] learning_rate=0.05 [hidden] "
      "type=fully_connected "
      "input_shape=1 unit=4 activation=tanh [out] type=fully_connected unit=2 activation=softmax" +
      Dataset(folder, "train_set", {{2, 1}, {-1, 1}}, {{2}, {0, 1}});
  const LoggingContext context;
  ASSERT_OK(Compiled(words, NNTC_TRAINING, context).Train());
  EXPECT_EQ(context.log, "");
  ASSERT_OK(
      Compiled(words + " [hidden] weight_initializer=zeros [out] weight_initializer=zeros", NNTC_TRAINING, context)
          .Train());
  EXPECT_EQ(context.log, "the loss, 0.6931, is no better than that of guessing, 0.6931\n");
}

TEST(Warnings, TellOfACommentThatStartsWithinAWord) {
  const TempFolder folder;
  const LoggingContext context;
  const std::string path = folder.Write("model.ini", "#a=b#c\n[Model]#a\na = b #c\nb = 'b#c'\nc = b; c\nd = run#1\n");
  ASSERT_OK(nntc_model_read_ini(Model(context), path.c_str()));
  EXPECT_EQ(context.log, path + ":6: '#' starts a comment; quote a value that holds it\n");
}

TEST(Warnings, TellOfColumnsAndScalesThatAreProbablyNotMeant) {
  const LoggingContext context;
  const TempFolder folder;
  std::string table = "a,id,label\n";
  for (int row = 0; row < 10; row++) table += "0.5," + std::to_string(2000 + row * 3 % 10) + ",1\n";
  const std::string words =
      "[Model] loss=mse [Optimizer] type=adam [fc] type=fully_connected input_shape=2 unit=1 "
      "[train_set] type=csv path=" +
      folder.Write("table", table);
  Model first = Compiled(words, NNTC_TRAINING, context);
  ASSERT_OK(first.Train());
  ASSERT_OK(first.Save(folder / "weights"));
  EXPECT_THAT(context.log, testing::AllOf(HasSubstr("column 2 seems to number"), testing::Not(HasSubstr("column 1"))));

  EXPECT_THAT(context.log, HasSubstr("column 2 has values of about 2e+03"));

  Model second = Compiled(words + " standardize=true", NNTC_INFERENCE, context);
  ASSERT_OK(second.Load({folder / "weights"}));
  const std::string path = folder.Write("new.csv", "1,0.5,100\n");
  const char *from = path.c_str();
  ASSERT_OK(nntc_model_predict_each(second, &from, nullptr, nullptr, nullptr));
  EXPECT_THAT(context.log, HasSubstr("the weights were trained without it"));
  EXPECT_THAT(context.log, HasSubstr("new.csv: the label is column 3"));
}

TEST(Warnings, TellOfWeightsThatLoadingRounds) {
  const TempFolder folder;
  const std::string words = "[Model] batch_size=1 [fc] type=fully_connected input_shape=4 unit=2 ";
  ASSERT_OK(Compiled(words, NNTC_INFERENCE).Save(folder / "exact"));
  LoggingContext context;
  Model held = Compiled(words + "weight_dtype=qint4", NNTC_INFERENCE, context);
  ASSERT_OK(held.Save(folder / "rounded"));
  ASSERT_OK(held.Load({folder / "rounded"}));
  EXPECT_EQ(context.log, "");
  ASSERT_OK(held.Load({folder / "exact"}));
  EXPECT_THAT(context.log, HasSubstr("1 of the weights are rounded"));
}

}  // namespace

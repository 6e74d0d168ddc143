// The nntc command, run as a user would run it.
#include "test/support/command.h"
#include "test/support/scoped_variable.h"

#include <algorithm>

namespace {

using testing::HasSubstr;
using testing::StartsWith;

class Command : public CommandTest {
 protected:
  // The class says whether two numbers lie on the same side of a half, which no linear model can tell.
  void WriteSamples(const std::string &name, int64_t count, uint32_t seed) {
    const Array points = RandomArray({count, 2}, seed);
    Array classes = {{count}, {}};
    for (int64_t i = 0; i < count; i++) {
      classes.values.push_back((points.values[2 * i] < 0.5) == (points.values[2 * i + 1] < 0.5));
    }
    folder.Write(name + "_x.npy", Npy(points));
    folder.Write(name + "_y.npy", Npy(classes, "<i8"));
  }

  void SetUp() override {
    WriteSamples("train", 500, 1);
    WriteSamples("test", 200, 2);
    folder.Write("model.ini",
                 IniText("[Model] batch_size=32 epochs=2 loss=cross [Optimizer] type=adam learning_rate=0.02 "
                         "[train_set] type=npy path=train_x.npy label_path=train_y.npy "
                         "[test_set] type=npy path=test_x.npy label_path=test_y.npy "
                         "[bn] type=batch_normalization input_shape=2 momentum=0.9 "
                         "[hidden.1] type=fully_connected unit=16 activation=relu "
                         "[head] type=fully_connected unit=2 activation=softmax"));
  }

  NamedArrays Trained(const std::string &options) {
    const Outcome run = Nntc("train model.ini --save w " + options);
    EXPECT_EQ(run.status, 0) << run.err;
    return ParseSafetensors(folder.Read("w"));
  }
};

TEST_F(Command, TrainLearnsATaskThatEvalThenConfirms) {
  Trained("--steps 0");
  EXPECT_LT(Nntc("eval model.ini --load w --json").Number("accuracy"), 0.75);

  const Outcome train = Nntc("train model.ini --set Model.epochs=20 --save w --json");
  EXPECT_EQ(train.Number("steps"), 20 * 16);
  EXPECT_THAT(train.Number("loss"), testing::AllOf(testing::Gt(0), testing::Lt(0.3)));
  EXPECT_THAT(train.err, HasSubstr("epoch 20/20"));

  const Outcome eval = Nntc("eval model.ini --load w --json");
  EXPECT_EQ(eval.Number("samples"), 200);
  EXPECT_GT(eval.Number("accuracy"), 0.9);
  EXPECT_EQ(eval.Number("loss"), json_number_value(json_object_get(train.Json("test").get(), "loss")));
}

TEST_F(Command, PredictWritesTheProbabilitiesThatEvalJudges) {
  Trained("");
  ASSERT_EQ(Nntc("predict model.ini --load w --input test_x.npy --output p.npy").status, 0);
  const Array points = ParseNpy(folder.Read("test_x.npy")), probabilities = ParseNpy(folder.Read("p.npy"));
  ASSERT_EQ(probabilities.shape, Dims({200, 2}));
  int hits = 0;
  for (size_t at = 0; at < 400; at += 2) {
    EXPECT_NEAR(probabilities.values[at] + probabilities.values[at + 1], 1, 1e-6);
    hits += (probabilities.values[at + 1] > 0.5) == ((points.values[at] < 0.5) == (points.values[at + 1] < 0.5));
  }
  EXPECT_NEAR(Nntc("eval model.ini --load w --json").Number("accuracy"), hits / 200., 1e-9);
}

// Its class is the largest input, and it has no weights.
const char *const kJudge =
    "[Model] loss=cross batch_size=2 [Optimizer] type=sgd [train_set] type=csv path=rows.csv "
    "[in] type=input input_shape=3 activation=softmax";

TEST_F(Command, EvalAndPredictShowClassesByNameAsPlainText) {
  folder.Write("model.ini", IniText(kJudge + std::string(" [test_set] type=csv path=rows.csv")));
  folder.Write("rows.csv", "9,0,0,=1+1\n0,9,0,=1+1\n0,9,0,\"a,\"\"\x1b[2J\"\n0,0,9,猫\n9,0,0,猫\n9,0,0,猫\n");
  Trained("");
  EXPECT_THAT(Nntc("eval model.ini --load w").out, HasSubstr("class        samples  accuracy   0 1 2\n"
                                                             "0 =1+1             2    50.00%   1 1 .\n"
                                                             "1 a,\"?[2J          1   100.00%   . 1 .\n"
                                                             "2 猫               3    33.33%   2 . 1\n"));
  const Outcome json = Nntc("eval model.ini --load w --json");
  EXPECT_THAT(json.out, HasSubstr(R"("confusion": [[1, 1, 0], [0, 1, 0], [2, 0, 1]])"));
  EXPECT_THAT(json.out, HasSubstr(R"({"name": "a,\"\u001B[2J", "samples": 1, "accuracy": 1.0, "precision": 0.5)"));

  folder.Write("new.csv", "0,0,200\n200,0,0\n");
  std::remove((folder / "rows.csv").c_str());
  EXPECT_EQ(Nntc("predict model.ini --load w --input new.csv").out,
            "sample,class,'=1+1,\"a,\"\"?[2J\",猫\n0,猫,0,0,1\n1,'=1+1,1,0,0\n");
  EXPECT_THAT(Nntc("predict model.ini --load w --input new.csv --json").out,
              HasSubstr(R"({"sample": 1, "class": 0, "name": "=1+1", "values": [1.0, 0.0, 0.0]})"));
}

TEST_F(Command, EvalOfAThousandClassesListsTheWeakest) {
  Array scores = {{1000, 1000}, Floats(1000000)}, labels = {{1000}, {}};
  for (int i = 0; i < 1000; i++) {
    scores.values[i * 1000 + (i == 777 ? 42 : i)] = 1;
    labels.values.push_back(static_cast<float>(i));
  }
  folder.Write("model.ini",
               IniText("[Model] loss=cross batch_size=50 [in] type=input input_shape=1000 activation=softmax" +
                       Dataset(folder, "test_set", scores, labels)));
  folder.Write("w", Safetensors({}));
  const std::string table = Nntc("eval model.ini --load w").out;
  EXPECT_THAT(table, HasSubstr("most often predicted as\n777            1     0.00%  42 (1)\n"));
  EXPECT_EQ(std::count(table.begin(), table.end(), '\n'), 24);
  EXPECT_EQ(json_array_size(Nntc("eval model.ini --load w --json").Json("classes").get()), 1000U);
}

TEST_F(Command, TrainWritesItsHistoryAndDrawsItsLoss) {
  const std::string train =
      "train model.ini --json --history h.csv --svg loss.svg --set Model.epochs=20 --set valid_set.type=npy "
      "--set valid_set.path=test_x.npy --set valid_set.label_path=test_y.npy";
  const Outcome run = Nntc(train);
  const std::string history = folder.Read("h.csv"), image = folder.Read("loss.svg");
  EXPECT_THAT(history, StartsWith("epoch,steps,loss,validation_loss,validation_accuracy\n1,16,"));
  const std::string last = history.substr(history.rfind("\n20,320,") + 8);
  EXPECT_NEAR(std::stod(last), run.Number("loss"), 1e-7);
  EXPECT_NEAR(std::stod(last.substr(last.rfind(',') + 1)),
              json_number_value(json_object_get(run.Json("validation").get(), "accuracy")), 1e-7);
  EXPECT_THAT(image, testing::AllOf(StartsWith("<svg "), HasSubstr(">validation<"), testing::EndsWith("</svg>\n"),
                                    testing::Not(HasSubstr("nan"))));

  EXPECT_EQ(Nntc(train + " --steps 32 --checkpoint c").status, 0);
  EXPECT_EQ(Nntc(train + " --resume c --steps 40").status, 0);
  EXPECT_THAT(folder.Read("h.csv"), HasSubstr("\n3,40,"));
  EXPECT_EQ(Nntc(train + " --resume c").status, 0);
  EXPECT_EQ(folder.Read("h.csv"), history);

  const std::string data = folder.Read("train_x.npy");
  for (const char *option : {"--history train_x.npy", "--svg train_x.npy", "--history absent/h.csv"}) {
    EXPECT_EQ(Nntc(std::string("train model.ini ") + option).status, 1) << option;
  }
  EXPECT_EQ(Nntc("train model.ini --history w --save w").status, 2);
  EXPECT_EQ(folder.Read("train_x.npy"), data);
}

TEST_F(Command, StepsStopsARunEarlyButNeverExtendsIt) {
  EXPECT_EQ(Nntc("train model.ini --steps 19 --json").Number("steps"), 19);
  EXPECT_EQ(Nntc("train model.ini --steps=99 --json").Number("steps"), 32);
  EXPECT_EQ(Trained("--steps 16"), Trained("--set Model.epochs=1"));
}

TEST_F(Command, SeedDecidesTheRun) {
  const NamedArrays weights = Trained("--seed 7");
  EXPECT_EQ(Trained("--seed 7"), weights);
  EXPECT_NE(Trained("--seed 8"), weights);
}

TEST_F(Command, SetSplitsAtTheLastDotAndCreatesSections) {
  EXPECT_EQ(Trained("--set hidden.1.unit=9 --set HIDDEN.1.unit=5")["hidden.1.weight"].shape, Dims({5, 2}));
  EXPECT_THAT(Nntc("train model.ini --set valid_set.type=npy --set valid_set.path=test_x.npy "
                   "--set valid_set.label_path=test_y.npy")
                  .err,
              HasSubstr("validation: "));
}

TEST_F(Command, AHeadIsTrainedOnABaseAndLoadedOverIt) {
  ASSERT_EQ(Nntc("train model.ini --save base").status, 0);
  const std::string new_head = "--set bn.trainable=false --set hidden.1.trainable=false --set head.unit=3 --load base ";
  EXPECT_EQ(Nntc("train model.ini " + new_head).status, 1);
  EXPECT_THAT(Trained(new_head + "--load-partial --save-trained-only"),
              testing::ElementsAre(testing::Key("head.bias"), testing::Key("head.weight")));
  EXPECT_GT(Nntc("eval model.ini --json " + new_head + "--load w").Number("accuracy"), 0.75);
}

TEST_F(Command, PlanNeedsNoDataAndShowsEachLayer) {
  const std::string plan = "plan model.ini --set train_set.path=absent.npy ";
  EXPECT_THAT(Nntc(plan).out, testing::ContainsRegex("hidden.1 +fully_connected +32:1:1:16 +48 "));
  const Outcome training = Nntc(plan + "--json");
  EXPECT_EQ(json_array_size(training.Json("layers").get()), 3u);
  EXPECT_GE(training.Number("pool_bytes"), training.Number("lower_bound_bytes"));
  EXPECT_LT(Nntc(plan + "--json --inference").Number("pool_bytes"), training.Number("lower_bound_bytes"));
}

TEST_F(Command, PlanDrawsThePool) {
  ASSERT_EQ(Nntc("plan model.ini --svg pool.svg").status, 0);
  const std::string image = folder.Read("pool.svg");
  EXPECT_THAT(image, testing::EndsWith("</svg>\n"));
  for (const char *part : {"<svg ", "<rect ", "hidden.1.weight", "moment", "activation", "gradient", "fp32"}) {
    EXPECT_THAT(image, HasSubstr(part));
  }
}

TEST_F(Command, AWeightsNameStaysPlainTextInPicturesAndTables) {
  folder.Write(
      "model.ini",
      IniText("[Model] loss=mse [Optimizer] type=sgd [w] type=weight dim=4 input_shape=4 weight_name=<a&é\x1b>"));
  ASSERT_EQ(Nntc("plan model.ini --svg pool.svg").status, 0);
  EXPECT_THAT(folder.Read("pool.svg"),
              testing::AllOf(HasSubstr("w.&#60;a&#38;&#233;?&#62;"), testing::Not(HasSubstr("<a"))));
  folder.Write("w", Safetensors({{"w.<a&é\\u001b>", {{1, 1, 1, 4}, Floats(4)}}}));
  for (const char *command : {"inspect w", "quantize model.ini --load w --dtype fp16 --save half"}) {
    EXPECT_THAT(Nntc(command).out, HasSubstr("w.<a&é?>")) << command;
  }
}

// Without the normalization's statistics, the batch can be cut.
const char kSliceable[] = " model.ini --json --set bn.trainable=false --set hidden.1.unit=256 ";

TEST_F(Command, PlanTracesACurveThatBudgetsThenFollow) {
  const std::string plan = std::string("plan") + kSliceable;
  const auto curve = Nntc(plan + "--curve --svg curve.svg").Json("curve");
  const size_t count = json_array_size(curve.get());
  ASSERT_GT(count, 2u);
  EXPECT_THAT(folder.Read("curve.svg"), HasSubstr("micro-batches</title>"));
  json_int_t larger_pool = INT64_MAX, budget = 0, pool = 0;
  json_t *measures = nullptr;
  for (size_t i = 0; i < count; i++, larger_pool = pool) {
    ASSERT_EQ(json_unpack(json_array_get(curve.get(), i), "{s:I, s:I, s:o}", "budget_bytes", &budget, "pool_bytes",
                          &pool, "measures", &measures),
              0);
    EXPECT_TRUE(pool <= budget && pool <= larger_pool) << i;
    EXPECT_EQ(json_number_value(json_object_get(measures, "extra_work")) > 0, i > 0);
  }
  const Outcome least = Nntc(plan + "--memory-budget " + std::to_string(budget));
  EXPECT_EQ(least.Number("pool_bytes"), pool);
  EXPECT_TRUE(json_equal(least.Json("measures").get(), measures));
  EXPECT_THAT(json_string_value(json_object_get(measures, "description")), HasSubstr("micro-batches"));

  const std::string refusal = Nntc(plan + "--memory-budget " + std::to_string(budget - 1)).err;
  ASSERT_THAT(refusal, HasSubstr("needs " + std::to_string(budget) + " ("));
  EXPECT_GE(std::stod(refusal.substr(refusal.rfind('(') + 1)) * 0x1p20, budget);
}

TEST_F(Command, BenchProfilesAllSlicesOfAStep) {
  const Outcome bench = Nntc(std::string("bench") + kSliceable +
                             "--seconds 0.001 --profile --memory-budget 32KiB --set Model.isa=portable");
  const auto ops = bench.Json("ops");
  double flop = 0;
  for (size_t i = 0; i < json_array_size(ops.get()); i++) {
    flop += json_number_value(json_object_get(json_array_get(ops.get(), i), "flop"));
  }
  EXPECT_GE(flop, 5 * 2 * 32 * 2 * 256);  // Two products for the first layer, and three for the second.
}

TEST_F(Command, BenchRunsInThePlannedPoolWithoutData) {
  for (const std::string mode : {"", " --inference"}) {
    const Outcome bench = Nntc("bench model.ini --seconds 0.001 --set train_set.path=absent.npy --json" + mode);
    const Outcome plan = Nntc("plan model.ini --json" + mode);
    EXPECT_GT(bench.Number("step_ms"), 0);
    EXPECT_EQ(bench.Number("pool_bytes"), plan.Number("pool_bytes"));
    EXPECT_EQ(bench.Text("isa"), plan.Text("isa"));
  }
}

TEST_F(Command, BenchProfilesEachOpAgainstTheRoofline) {
  const Outcome bench = Nntc("bench model.ini --seconds 0.001 --profile --json");
  EXPECT_GT(bench.Number("peak_gflops"), 0);
  EXPECT_GT(bench.Number("peak_gbytes_per_second"), 0);
  const auto ops = bench.Json("ops");
  double flop = 0;
  for (size_t i = 0; i < json_array_size(ops.get()); i++) {
    const json_t *op = json_array_get(ops.get(), i);
    EXPECT_GT(json_number_value(json_object_get(op, "bytes")), 0);
    flop += json_number_value(json_object_get(op, "flop"));
  }
  EXPECT_EQ(flop, 3 * 2 * 32 * (2 * 16 + 16 * 2));  // Three products for each of two layers.
}

TEST_F(Command, InspectListsTensorsAndTellsWhoseFileItIs) {
  const size_t tensors = Trained("--steps 0").size();
  const Outcome ours = Nntc("inspect w --json");
  EXPECT_EQ(json_array_size(ours.Json("tensors").get()), tensors);
  EXPECT_EQ(ours.Number("format_version"), 1);
  EXPECT_THAT(ours.Text("checksum"), StartsWith("crc32"));

  folder.Write("foreign", Safetensors({{"counts", {{2, 3}, Floats(6)}}}, "<i8"));
  EXPECT_THAT(Nntc("inspect foreign").out, testing::ContainsRegex("counts +int64 +2:3 .*no checksum"));
}

TEST_F(Command, TakesOptionsInEveryUsualForm) {
  folder.Write("-dashed.ini", folder.Read("model.ini"));
  for (const char *line :
       {"plan model.ini --json --threads 3", "plan --threads=3 --json model.ini", "plan --json model.ini --thr 3",
        "plan --threads 2 --threads 3 --json -- -dashed.ini", "plan model.ini --json --set=Model.threads=3"}) {
    EXPECT_EQ(Nntc(line).Number("threads"), 3) << line;
  }
  const ScopedVariable posix("POSIXLY_CORRECT", "1");
  EXPECT_EQ(Nntc("plan model.ini --json --threads 3").Number("threads"), 3);
}

TEST_F(Command, ExplainsBadUsage) {
  const std::pair<std::string, std::string> cases[] = {
      {"model.ini --bogus=1", "train has no option --bogus"},
      {"model.ini --curve", "train has no option --curve"},
      {"model.ini --s 1", "train has no option --s"},
      {"model.ini -json", "train has no option -j; options start with two dashes"},
      {"model.ini --json=1", "--json takes no value"},
      {"model.ini --help=1", "--help takes no value"},
      {"model.ini --save", "--save needs a value: W"},
      {"model.ini --save=", "--save needs a value: W"},
      {"model.ini --save --json", "--save needs a value: W"},
      {"model.ini --steps -1", "--steps needs a whole number, not '-1'"},
      {"model.ini -- other.ini", "train takes one file, but was given 'model.ini' and 'other.ini'"},
      {"model.ini --save w --history ./w", "--history and --save name the same file"},
      {"--json", "train needs MODEL"},
  };
  for (const auto &[line, message] : cases) {
    const Outcome run = Nntc("train " + line);
    EXPECT_EQ(run.status, 2) << line;
    EXPECT_EQ(run.err, "nntc: " + message + "\nTry 'nntc train --help'.\n");
  }
}

TEST_F(Command, AlignsNamesByTheirWidthInAnyLocale) {
  const ScopedVariable locale("LC_ALL", "C");
  const Array one = {{1}, {0}};
  folder.Write("names", Safetensors({{"猫", one}, {"e\u0301", one}, {"\u202e", one}}));
  const std::string table = Nntc("inspect names").out;
  EXPECT_THAT(table, HasSubstr("\n猫      fp32"));
  EXPECT_THAT(table, HasSubstr("\ne\u0301       fp32"));
  EXPECT_THAT(table, HasSubstr("\n?       fp32"));
}

TEST_F(Command, HelpGoesToStandardOutput) {
  const Outcome overview = Nntc("--help");
  EXPECT_EQ(overview.status, 0);
  for (const std::string name : {"train", "eval", "predict", "plan", "bench", "inspect"}) {
    EXPECT_THAT(overview.out, HasSubstr("  " + name + " "));
    EXPECT_THAT(Nntc(name + " --help"),
                testing::FieldsAre(0, testing::AllOf(StartsWith("Usage: nntc " + name), HasSubstr("--json")), ""));
  }
  EXPECT_EQ(Nntc("--version").out, std::string("nntc ") + nntc_version() + "\n");
}

TEST_F(Command, FailuresExitWithOneAndBadUsageWithTwo) {
  Trained("--steps 0");
  folder.Write("cut", folder.Read("w").substr(0, 100));
  folder.Write("typo.ini", "[Model]\nepocs = 3\n");
  folder.Write("w.pt", "PK\3\4 and so on");
  folder.Write("prefixed", Safetensors({{"module.bn.weight", {{2}, {1, 1}}}}));
  const std::tuple<const char *, int, const char *> cases[] = {
      {"train model.ini --save typo.ini", 1, "another kind"},
      {"predict model.ini --load w --input test_x.npy --output typo.ini", 1, "another kind"},
      {"predict model.ini --load w --input test_x.npy --output train_y.npy", 1, "it holds a dataset"},
      {"predict model.ini --load w --input typo.ini", 1, "nor is it a PNG"},
      {"eval model.ini --load w.pt", 1, "as from torch.save"},
      {"eval model.ini --load prefixed", 1, "rename maps unused ones, such as 'module.bn.weight'"},
      {"train model.ini --save new --history ./new", 2, "name the same file"},
      {"train absent.ini", 1, "absent.ini"},
      {"plan typo.ini --json", 1, "typo.ini:2: [Model]"},
      {"plan model.ini --set head.unit=x", 1, "[head] unit"},
      {"plan model.ini --memory-budget 1kB", 1, "the model needs"},
      {"plan model.ini --svg absent/pool.svg", 1, "absent/pool.svg"},
      {"train model.ini --save absent/w", 1, "absent/w"},
      {"train model.ini --set Optimizer.learning_rate=1e30 --save w", 1, "training step 2"},
      {"eval model.ini --load cut", 1, "cut short"},
      {"inspect model.ini", 1, "not a safetensors file"},
      {"predict model.ini --load w --input test_y.npy --output p.npy", 1, "test_y.npy"},
      {"", 2, "Usage"},
      {"fit model.ini", 2, "no command 'fit'"},
      {"train", 2, "needs MODEL"},
      {"train model.ini typo.ini", 2, "takes one file"},
      {"train model.ini --seconds 1", 2, "no option --seconds"},
      {"train model.ini --save --json", 2, "--save needs a value"},
      {"train model.ini --steps -1", 2, "a whole number"},
      {"train model.ini --set epochs=1", 2, "SECTION.KEY=VALUE"},
      {"train model.ini --threads 0", 2, "--threads"},
      {"train model.ini --memory-budget lots", 2, "a size such as"},
      {"eval model.ini", 2, "needs --load"},
      {"predict model.ini --load w --input test_x.npy --output ./w", 1, "another kind"},
  };
  const std::string weights = folder.Read("w");
  const Strings names = folder.Names();
  for (const auto &[arguments, status, cause] : cases) {
    const Outcome run = Nntc(arguments);
    EXPECT_EQ(run.status, status) << arguments;
    EXPECT_EQ(run.out, "") << arguments;
    EXPECT_THAT(run.err, HasSubstr(cause)) << arguments;
  }
  EXPECT_EQ(folder.Read("w"), weights);
  EXPECT_EQ(folder.Names(), names);
}

TEST_F(Command, TrainSaysBeforehandWhatWouldBeLost) {
  const std::pair<const char *, const char *> cases[] = {
      {"--save w.txt", ""},
      {"--checkpoint c", ""},
      {"--checkpoint c --resume c", ""},
      {"--save w2 --load w.txt --set bn.trainable=false", ""},
      {"", "without --save"},
      {"--save w --set bn.trainable=false", "without --load, the frozen weights of 'bn'"},
      {"--save w.onnx", "in the safetensors format"},
  };
  for (const auto &[options, warning] : cases) {
    const Outcome run = Nntc(std::string("train model.ini --steps 1 ") + options);
    EXPECT_EQ(run.status, 0) << run.err;
    EXPECT_EQ(run.err.find(*warning ? warning : "warning: ") != run.err.npos, *warning != 0)
        << options << ": " << run.err;
  }
}

TEST_F(Command, AnInterruptionSavesTheLastWholeStepButSparesAnEarlierFile) {
  const std::string endless = "train model.ini --set Model.epochs=1000000 --save ";
  const Outcome first = Nntc(endless + "stopped", SIGINT);
  EXPECT_EQ(first.status, 1);
  const size_t at = first.err.find("interrupted after ");
  ASSERT_NE(at, first.err.npos) << first.err;
  std::string steps = first.err.substr(at, first.err.find('\n', at) - at);
  std::erase_if(steps, [](char letter) { return !std::isdigit(letter); });
  const std::string saved = folder.Read("stopped");
  EXPECT_EQ(ParseSafetensors(saved), Trained("--set Model.epochs=1000000 --steps " + steps));

  EXPECT_EQ(Nntc(endless + "stopped", SIGTERM).status, 1);
  EXPECT_EQ(folder.Read("stopped"), saved);
  EXPECT_EQ(Nntc("inspect stopped.interrupted").status, 0);

  const auto inherited = std::signal(SIGHUP, SIG_DFL);
  EXPECT_THAT(Nntc(endless + "hung_up", SIGHUP).err, HasSubstr("saved the weights"));
  std::signal(SIGHUP, inherited);
}

TEST_F(Command, ASaveThatWouldDestroyACheckpointsBaseIsRefusedBeforeTraining) {
  Trained("");
  EXPECT_EQ(Nntc("train model.ini --load w --train head --checkpoint c --steps 5").status, 0);
  const Outcome run = Nntc("train model.ini --train head --resume c --save w --save-trained-only");
  EXPECT_THAT(run.err, HasSubstr("it holds the base"));
  EXPECT_THAT(run.err, testing::Not(HasSubstr("epoch")));
}

TEST_F(Command, ARunGoesOnFromItsCheckpointAsIfItHadNeverStopped) {
  const std::string run = "--set Model.epochs=1000000 --checkpoint c ";
  EXPECT_EQ(Nntc("train model.ini " + run + "--steps 5 --checkpoint-every 2 --json").Number("steps"), 5);
  EXPECT_EQ(Nntc("train model.ini " + run + "--resume c", SIGINT).status, 1);
  const Outcome idle = Nntc("train model.ini " + run + "--resume c --steps 3 --json");
  const int steps = static_cast<int>(idle.Number("steps"));
  EXPECT_GE(steps, 16);
  const std::string limit = "--steps " + std::to_string(steps + 21);
  const NamedArrays resumed = Trained(run + "--resume c " + limit);
  EXPECT_EQ(resumed, Trained("--set Model.epochs=1000000 " + limit));
  EXPECT_EQ(resumed, Trained("--load c --steps 0"));

  WriteSamples("train", 500, 7);
  EXPECT_THAT(Nntc("train model.ini --resume c").err, HasSubstr("a new epoch starts"));
  EXPECT_THAT(Nntc("train model.ini --resume c --set hidden.1.activation=tanh").err, HasSubstr("different model"));
  EXPECT_THAT(Nntc("train model.ini --checkpoint train_x.npy").err, HasSubstr("it holds a dataset"));
  EXPECT_EQ(Nntc("train model.ini --checkpoint w --save w").status, 2);
  EXPECT_EQ(Nntc("train model.ini --checkpoint-every 5").status, 2);
}

}  // namespace

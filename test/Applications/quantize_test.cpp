// nntc quantize, --save-dtype and the NF4 example, run as a user would run them.
#include <jansson.h>
#include <sys/wait.h>

#include "test/support/model.h"
#include "test/support/tensors.h"

namespace {

using testing::HasSubstr;

class QuantizeCommand : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(getenv("NNTC_COMMAND")) << "set NNTC_COMMAND to the absolute path of nntc";
    const Array inputs = RandomArray({8, 32}, 1), labels = {{8}, {0, 1, 2, 0, 1, 2, 0, 1}};
    folder.Write("model.ini",
                 IniText("[Model] batch_size=4 loss=cross [Optimizer] type=sgd learning_rate=0.1" +
                         Dataset(folder, "train_set", inputs, labels) + Dataset(folder, "test_set", inputs, labels) +
                         "[fc] type=fully_connected input_shape=32 unit=3 activation=softmax"));
    ASSERT_EQ(Nntc("train model.ini --save fp32"), 0) << folder.Read("err");
  }

  // In the folder, where it leaves the files "out" and "err". Returns the exit status.
  int Shell(const std::string &line) {
    const int status = std::system(("cd '" + folder / "" + "' && " + line + " >out 2>err").c_str());
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
  int Nntc(const std::string &arguments) { return Shell("\"$NNTC_COMMAND\" " + arguments); }

  std::shared_ptr<json_t> JsonOf(const std::string &arguments) {
    EXPECT_EQ(Nntc(arguments + " --json"), 0) << folder.Read("err");
    return {json_loads(folder.Read("out").c_str(), 0, nullptr), json_decref};
  }
  double LossOf(const std::string &weights) {
    return json_number_value(json_object_get(JsonOf("eval model.ini --load " + weights).get(), "loss"));
  }

  const TempFolder folder;
};

TEST_F(QuantizeCommand, WritesTheSameFileAsSaveDtype) {
  for (const std::string dtype : {"bf16", "qint8", "uint4:group8", "q4_0", "bcq2"}) {
    ASSERT_EQ(Nntc("train model.ini --save direct --save-dtype " + dtype), 0) << folder.Read("err");
    ASSERT_EQ(Nntc("quantize model.ini --load fp32 --save converted --round-to-nearest --dtype " + dtype), 0)
        << folder.Read("err");
    EXPECT_THAT(folder.Read("out"), testing::AllOf(HasSubstr("fc.weight"), HasSubstr(dtype), HasSubstr("after:")));
    EXPECT_EQ(folder.Read("converted"), folder.Read("direct")) << dtype;
    EXPECT_EQ(ReadTensor(folder / "converted", "fc.weight").Info().dtype, dtype);
  }
}

TEST_F(QuantizeCommand, CalibratesFewBitsOnTheTrainingSet) {
  const auto samples = [&](const std::string &options) {
    const auto report = JsonOf("quantize model.ini --load fp32 --save w " + options);
    return json_integer_value(json_object_get(json_object_get(report.get(), "calibration"), "samples"));
  };
  EXPECT_EQ(samples("--dtype q4_0"), 8);
  EXPECT_EQ(samples("--dtype qint4 --calibration-samples 5"), 5);
  EXPECT_EQ(samples("--dtype q4_0 --round-to-nearest"), 0);
  EXPECT_EQ(samples("--dtype qint8 --set train_set.path=absent.npy"), 0);
  EXPECT_EQ(Nntc("quantize model.ini --load fp32 --save w --dtype q4_0 --set train_set.path=absent.npy"), 1);
  EXPECT_THAT(folder.Read("err"), testing::AllOf(HasSubstr("absent.npy"), HasSubstr("--round-to-nearest")));
}

TEST_F(QuantizeCommand, ReportsSizeErrorAndMetrics) {
  const auto report = JsonOf("quantize model.ini --load fp32 --save w --dtype qint4");
  double before, after, accuracy, reported_error, error;
  json_int_t bytes;
  ASSERT_EQ(
      json_unpack(report.get(), "{s:{s:F}, s:{s:F, s:F}, s:[{s:I, s:F}]}", "before", "loss", &before, "after", "loss",
                  &after, "accuracy", &accuracy, "tensors", "bytes", &bytes, "largest_error", &reported_error),
      0);
  EXPECT_EQ(before, LossOf("fp32"));
  EXPECT_EQ(after, LossOf("w"));
  EXPECT_NE(before, after);
  EXPECT_EQ(bytes, 3 * (32 / 2 + 4));
  ASSERT_OK(
      nntc_tensor_compare(ReadTensor(folder / "fp32", "fc.weight"), ReadTensor(folder / "w", "fc.weight"), &error));
  EXPECT_FLOAT_EQ(reported_error, error);
}

TEST_F(QuantizeCommand, MakesAnIntegerModelThatRunsInABudgetTooSmallForFloats) {
  const auto report = JsonOf("quantize model.ini --load fp32 --save int --activations uint8 --calibration least-error");
  double loss, snr, step_ms;
  const char *layer;
  ASSERT_EQ(json_unpack(report.get(), "{s:{s:F, s:F}, s:[{s:s, s:F}]}", "after", "loss", &loss, "step_ms", &step_ms,
                        "layers", "name", &layer, "snr_db", &snr),
            0);
  EXPECT_EQ(loss, LossOf("int"));
  EXPECT_NEAR(loss, LossOf("fp32"), 0.01);
  EXPECT_STREQ(layer, "fc");
  EXPECT_GT(snr, 30);
  EXPECT_STREQ(json_string_value(json_object_get(JsonOf("inspect int").get(), "activations")), "uint8");
  EXPECT_EQ(Nntc("quantize model.ini --load fp32 --save none"), 2);
  EXPECT_EQ(Nntc("quantize model.ini --load fp32 --save none --activations qint4"), 2);

  const std::string wide = " model.ini --set fc.unit=9000 ";
  ASSERT_EQ(Nntc("train" + wide + "--save big --steps 0"), 0) << folder.Read("err");
  ASSERT_EQ(Nntc("train" + wide + "--save small --activations qint8"), 0) << folder.Read("err");
  EXPECT_EQ(Nntc("eval" + wide + "--memory-budget 1.1MB --load big"), 1);
  EXPECT_EQ(Nntc("eval" + wide + "--memory-budget 1.1MB --load small"), 0) << folder.Read("err");
  // Calibration runs the float model, so a budget that holds only the result saves nothing.
  const std::string convert = "quantize" + wide + "--load big --save new --activations qint8 --memory-budget ";
  EXPECT_EQ(Nntc(convert + "1.1MB"), 1);
  EXPECT_THAT(folder.Read("err"), HasSubstr("calibration runs the float model"));
  EXPECT_THAT(folder.Names(), testing::Not(testing::Contains("new")));
  EXPECT_EQ(Nntc(convert + "3.5MB"), 0) << folder.Read("err");
  // To meet the budget, it must not give up the simulation that was asked for.
  const std::string aware = "train" + wide + "--load small --set Model.activation_dtype=qint8 --memory-budget 1";
  EXPECT_EQ(Nntc(aware + " --activations qint8"), 1);
  const std::string refusal = folder.Read("err");
  EXPECT_EQ(Nntc(aware), 1);
  EXPECT_EQ(folder.Read("err"), refusal);
}

TEST_F(QuantizeCommand, AnIntegerModelNeverGoesIntoABinFile) {
  folder.Write("w.bin", "earlier");
  for (const std::string command : {"quantize", "train"}) {
    EXPECT_NE(Nntc(command + " model.ini --load fp32 --activations qint8 --save w.bin"), 0);
    EXPECT_THAT(folder.Read("err"), HasSubstr("cannot hold an integer model"));
    EXPECT_EQ(folder.Read("w.bin"), "earlier");
  }
}

TEST_F(QuantizeCommand, AnUnknownDtypeWritesNothing) {
  for (const std::string command : {"quantize model.ini --load fp32 --dtype", "train model.ini --save-dtype"}) {
    EXPECT_EQ(Nntc(command + " qint9 --save w"), 2);
    EXPECT_THAT(folder.Read("err"), HasSubstr("not 'qint9'"));
    EXPECT_THAT(folder.Names(), testing::Not(testing::Contains("w")));
  }
}

TEST_F(QuantizeCommand, ListsTheFileOfTheNf4ExampleWithoutKnowingItsDtype) {
  ASSERT_EQ(Shell("\"$NNTC_NF4_EXAMPLE\" example"), 0) << folder.Read("err");
  ASSERT_EQ(Nntc("inspect example"), 0) << folder.Read("err");
  EXPECT_THAT(folder.Read("out"), HasSubstr("nf4"));
}

TEST_F(QuantizeCommand, MeasuresTheFilesWhateverDtypeTheModelHolds) {
  const auto report = JsonOf("quantize model.ini --load fp32 --save w --dtype qint8 --set fc.weight_dtype=bcq1");
  EXPECT_EQ(json_number_value(json_object_get(json_object_get(report.get(), "after"), "loss")), LossOf("w"));
}

TEST_F(QuantizeCommand, ConvertsWithoutItsDatasetOrRoomForAPool) {
  EXPECT_EQ(
      Nntc(
          "quantize model.ini --load fp32 --save w --dtype qint8 --no-eval --set test_set.path=gone --memory-budget 1"),
      0)
      << folder.Read("err");
}

TEST_F(QuantizeCommand, RefusesGroupsOfOneElement) {
  EXPECT_EQ(Nntc("quantize model.ini --load fp32 --save w --dtype qint8:axis1:group32"), 1);
  EXPECT_THAT(folder.Read("err"), HasSubstr("leave the axis out"));
}

TEST_F(QuantizeCommand, TrainsAndMergesAdaptersButNeverOverTheirBase) {
  const std::string lora = " model.ini --set fc.lora_rank=2 --load fp32 ", base = folder.Read("fp32");
  EXPECT_EQ(Nntc("train" + lora + "--save-trained-only --save fp32"), 1);
  EXPECT_EQ(folder.Read("fp32"), base);
  ASSERT_EQ(Nntc("train" + lora + "--save-trained-only --save adapter"), 0) << folder.Read("err");
  ASSERT_EQ(Nntc("quantize" + lora + "--load adapter --merge-lora --dtype fp32 --save merged"), 0)
      << folder.Read("err");
  EXPECT_NEAR(LossOf("merged"), LossOf("fp32 --load adapter --set fc.lora_rank=2"), 1e-6);
  EXPECT_LT(LossOf("merged"), LossOf("fp32"));
}

TEST_F(QuantizeCommand, RefusesBeforeTrainingWhatCouldNotBeSavedAfterIt) {
  for (const std::string options : {"--merge-lora --save w", "--save-trained-only --save w.bin"}) {
    EXPECT_EQ(Nntc("train model.ini " + options), 1);
    EXPECT_THAT(folder.Read("err"), testing::StartsWith("saving w")) << options;
  }
}

TEST_F(QuantizeCommand, APictureOfThePlanReplacesOnlyAPicture) {
  const std::string weights = folder.Read("fp32");
  EXPECT_EQ(Nntc("plan model.ini --svg fp32"), 1);
  EXPECT_EQ(folder.Read("fp32"), weights);
  for (int time = 0; time < 2; time++) EXPECT_EQ(Nntc("plan model.ini --svg pool"), 0);
}

TEST_F(QuantizeCommand, KeepsARunWhoseWeightsTheDtypeCannotHold) {
  NamedArrays weights = ParseSafetensors(folder.Read("fp32"));
  weights["fc.weight"].values[0] = 70000;
  folder.Write("large", Safetensors(weights));
  EXPECT_EQ(Nntc("train model.ini --load large --steps 0 --save w --save-dtype fp16"), 1);
  EXPECT_THAT(folder.Read("err"), HasSubstr("too large for fp16"));
  EXPECT_EQ(ParseSafetensors(folder.Read("w.fp32")), weights);
}

}  // namespace

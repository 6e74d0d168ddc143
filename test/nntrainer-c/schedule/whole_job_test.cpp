// A budget covers the whole job. The oracles are the same model without a budget, and the process's peak memory.
#include <dlfcn.h>

#include <cmath>
#include <fstream>

#include "test/support/command.h"
#include "test/support/distance.h"
#include "test/support/random_network.h"

extern "C" {
#include "api/handles.h"
#include "nntrainer-c/runtime/budget.h"
#include "nntrainer-c/schedule/smaller_sizes.h"
#include "tensor/quant/stream.h"
}

namespace {

int Seeds(int usual) { return std::getenv("NNTC_ROUNDS") ? std::stoi(std::getenv("NNTC_ROUNDS")) : usual; }

size_t LeastBudgetOf(Model &model) {
  size_t bytes = 0;
  EXPECT_OK(nntc_model_least_budget(model, &bytes));
  return bytes;
}

nntc_session *SessionOf(Model &model) { return &nntc_compiled(model)->session; }

std::string VariedNetwork(uint32_t seed, const TempFolder &folder) {
  const char *const batch_sizes[] = {"4", "6", "8", "12", "7"};
  std::string words = RandomNetwork(seed, true).words() + " [Model] threads=1 batch_size=" + batch_sizes[seed % 5];
  if (seed % 3 == 0) words += " swap_dir=" + folder / "";
  if (seed % 4 == 1) words += " saved_dtype=bf16";
  if (seed % 11 == 2) words += " memory_optimization=false";
  return words;
}

TEST(SmallerBatches, OfEveryPurposeFitTheLeastBudget) {
  const TempFolder folder;
  for (int seed = 0; seed < Seeds(20); seed++) {
    const std::string words = VariedNetwork(seed, folder);
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << words);
    Model model = Compiled(words);
    const size_t least = LeastBudgetOf(model);
    EXPECT_FAILS(nntc_model_set(model, "Model", "memory_budget", std::to_string(least - 1).c_str()), NNTC_NO_MEMORY,
                 "too few");
    ASSERT_OK(nntc_model_set(model, "Model", "memory_budget", std::to_string(least).c_str()));
    for (int phase = 0; phase < NNTC_MAX_SIZE_PROGRAMS; phase++) {
      const nntc_program *full = SessionOf(model)->programs[phase];
      for (int64_t batch = 1; full && batch < full->sizes.batch; batch++) {
        nntc_program *program;
        ASSERT_OK(nntc_session_fit_smaller(SessionOf(model), full->phase, {batch}, &program));
        nntc_program_destroy(program);
      }
    }
    ASSERT_LE(nntc_model_plan(model)->pool_bytes, least);
  }
}

// Leaves no room for a program of its own, so that only the reused plan can serve.
nntc_program *ReusedPlan(nntc_session *session, const nntc_program *full, int64_t batch) {
  const nntc_fit_request request = {full->phase, {batch}};
  nntc_program *program = nullptr;
  EXPECT_OK(nntc_fit_smaller_sizes(&session->compiler, &request, full, &program));
  return program;
}

uint64_t LoweredFingerprint(nntc_session *session, nntc_phase phase, int64_t batch) {
  nntc_program *lowered;
  EXPECT_OK(nntc_program_lower(&session->compiler, phase, {batch}, nntc_variant{}, &lowered));
  const uint64_t fingerprint = lowered->lowered_fingerprint;
  nntc_program_destroy(lowered);
  return fingerprint;
}

TEST(SmallerBatches, CanAlwaysReuseThePlanOfTheFullOneAndGetTheSameResults) {
  const TempFolder folder;
  std::map<std::string, int> reused;
  for (int seed = 0; seed < Seeds(40); seed++) {
    std::string words = VariedNetwork(seed, folder) + " [Optimizer] learning_rate=1e-3";
    if (words.find("type=adam") != std::string::npos) words += " epsilon=0.1";  // It magnifies rounding.
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << words);
    Model unlimited = Compiled(words);
    const size_t least = LeastBudgetOf(unlimited), most = nntc_model_plan(unlimited)->pool_bytes;
    const size_t budget = least + (std::max(most, least) - least) * (seed % 7) / 12;
    Model model = Compiled(words + " [Model] memory_budget=" + std::to_string(budget));
    nntc_session *session = SessionOf(model);
    const int64_t batch_size = nntc_model_plan(model)->batch_size;
    for (const nntc_phase phase : {NNTC_PHASE_TRAIN, NNTC_PHASE_PREDICT}) {
      const nntc_program *full = session->programs[phase];
      const bool lowers_alike = LoweredFingerprint(session, phase, 1) == LoweredFingerprint(session, phase, batch_size);
      const bool single_sample_micro_batches =
          full->graph.micro_batches == 1 || full->graph.micro_batches == batch_size;
      for (int64_t batch = lowers_alike ? 1 : 2; batch < batch_size && (lowers_alike || single_sample_micro_batches);
           batch++) {
        SCOPED_TRACE(testing::Message() << "purpose " << phase << ", batch " << batch);
        nntc_program *&slot = session->programs[NNTC_MAX_SIZE_PROGRAMS];
        nntc_program_destroy(slot);
        ASSERT_TRUE(slot = ReusedPlan(session, full, batch));
        reused[full->micro_program           ? "micro-batched peaks"
               : full->variant.micro_batches ? "micro-batches"
                                             : "whole batches"]++;
        if (batch < session->min_batch_size) continue;
        const Batch inputs = model.RandomBatch(NNTC_PORT_INPUT, batch, seed);
        const Batch labels = model.RandomBatch(NNTC_PORT_LABEL, batch, seed);
        const NamedArrays start = model.Weights(), unlimited_start = unlimited.Weights();
        double got = 0, want = 0;
        const nntc_status status = unlimited.TryStep(inputs, labels, &want);
        ASSERT_TRUE(status == NNTC_OK || status == NNTC_NOT_FINITE) << nntc_last_error();
        ASSERT_EQ(model.TryStep(inputs, labels, &got), status) << nntc_last_error();
        ASSERT_NEAR(got, want, 2e-3 * std::abs(want) + 1e-6);
        ASSERT_LE(Distance(Update(start, model.Weights()), Update(unlimited_start, unlimited.Weights())), 5e-2);
        if (phase == NNTC_PHASE_TRAIN || status != NNTC_OK) continue;
        const Floats outputs = model.Predict(inputs)[0], expected = unlimited.Predict(inputs)[0];
        for (size_t i = 0; i < expected.size(); i++) {
          ASSERT_NEAR(outputs[i], expected[i], 1e-2 * (1 + std::abs(expected[i])));
        }
      }
    }
  }
  EXPECT_EQ(reused.size(), 3u);
}

TEST(SmallerBatches, FitWhereAFrozenBackboneIsMicroBatchedAndALayerBroadcasts) {
  const std::string frozen = " trainable=false", conv = " type=conv2d padding=same" + frozen;
  const std::string words =
      "[Model] batch_size=4 threads=1 isa=portable label_layers=l,n [Optimizer] type=sgd [in] type=input "
      "input_shape=1:11:12 [a]" +
      conv + " filters=32 kernel_size=1,1 activation=relu [b] type=fully_connected unit=12 activation=tanh" + frozen +
      " [c] type=multiply input_layers=a,b [d] type=rmsnorm" + frozen + " [e] type=rmsnorm" + frozen + " [f]" + conv +
      " filters=32 kernel_size=3,3 stride=2,2 activation=sigmoid [g]" + conv +
      " filters=16 kernel_size=1,1 activation=relu [h] type=reduce_mean axis=3 [i] type=add input_layers=g,h"
      " [j] type=flatten [k] type=fully_connected unit=4 [l] type=cross_sigmoid"
      " [m] type=fully_connected input_layers=j unit=4 [n] type=mse";
  Model model = Compiled(words), unlimited = Compiled(words + " [Model] memory_optimization=false");
  const size_t least = LeastBudgetOf(model);
  ASSERT_OK(nntc_model_set(model, "Model", "memory_budget", std::to_string(least).c_str()));
  for (int64_t batch = 1; batch <= 4; batch++) {
    const NamedArrays start = unlimited.Weights();
    const double loss = unlimited.RandomStep(batch, 0);
    EXPECT_NEAR(model.RandomStep(batch, 0), loss, 1e-5 * loss) << batch;
    EXPECT_LE(Distance(Update(start, model.Weights()), Update(start, unlimited.Weights())), 1e-3) << batch;
  }
  EXPECT_LE(nntc_model_plan(model)->pool_bytes, least);
}

TEST(SavedDtype, NeverRaisesTheLeastBudget) {
  for (int seed = 0; seed < Seeds(12); seed++) {
    const std::string words = RandomNetwork(100 + seed, true).words() + " [Model] threads=1 saved_dtype=";
    SCOPED_TRACE(words);
    Model exact = Compiled(words + "fp32"), lossy = Compiled(words + (seed % 2 ? "qint8" : "fp16"));
    const size_t least = LeastBudgetOf(exact);
    EXPECT_LE(LeastBudgetOf(lossy), least);
    EXPECT_OK(nntc_model_set(lossy, "Model", "memory_budget", std::to_string(least).c_str()));
  }
}

TEST(BinaryCodes, FitAGroupThatIsTooLargeToHoldAsTheyFitAWholeOne) {
  const Floats values = RandomArray({3, 2, 70001}, 1).values;
  const auto read = [](void *self, int64_t first, int64_t count, float *out) {
    std::copy_n(static_cast<const float *>(self) + first, count, out);
    return NNTC_OK;
  };
  nntc_format format;
  ASSERT_OK(nntc_parse_format(nntc_context_or_default(nullptr), "bcq3:tensor", &format));
  float got[6], want[3];
  nntc_tensor tensor = {{3, {3, 2, 70001}}, format.dtype};
  tensor.scheme.axis = 1;  // Each of the two groups is three separate runs.
  tensor.scales = got;
  nntc_workspace workspace = {nntc_context_or_default(nullptr)};
  ASSERT_OK(nntc_fit_qparams(&tensor, {read, const_cast<float *>(values.data())}, &workspace));
  EXPECT_LT(workspace.bytes, sizeof(float) * 3 * 70001);
  nntc_workspace_release(&workspace);
  for (int group = 0; group < 2; group++) {
    Floats whole;
    for (size_t i = 0; i < values.size(); i++) {
      if (static_cast<int>(i / 70001 % 2) == group) whole.push_back(values[i]);
    }
    format.dtype->quantizer->fit(format.dtype, want, nullptr, whole.data(), whole.size());
    for (int plane = 0; plane < 3; plane++) EXPECT_NEAR(got[3 * group + plane], want[plane], 1e-5);
  }
}

class PeakMemory : public CommandTest {
 protected:
  static constexpr size_t kMiB = 1 << 20, kAllowance = 10 * kMiB;

  void SetUp() override {
    if (dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path")) GTEST_SKIP() << "a sanitizer's memory would count";
  }

  // The high-water mark of a command that must succeed. It is polled, since ru_maxrss starts at this process's size.
  size_t Peak(const std::string &arguments) {
    const int err = open((folder / "stderr").c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    const pid_t child = Start(arguments + " --threads 1", err);
    close(err);
    size_t kibibytes = 0;
    int status;
    while (waitpid(child, &status, WNOHANG) == 0) {
      std::ifstream file("/proc/" + std::to_string(child) + "/status");
      for (std::string word; file >> word;) {
        if (word == "VmHWM:") file >> kibibytes;
      }
      usleep(1000);
    }
    EXPECT_EQ(status, 0) << folder.Read("stderr");
    EXPECT_GT(kibibytes, 0u);
    return kibibytes << 10;
  }

  void Describe(const std::string &words, const Array &inputs, const Array &labels) {
    Model model;
    model.Set("[Model] loss=mse [Optimizer] type=sgd" + Dataset(folder, "test_set", inputs, labels) +
              Dataset(folder, "train_set", inputs, labels) + words);
    unlink((folder / "m.ini").c_str());
    ASSERT_OK(nntc_model_write_ini(model, (folder / "m.ini").c_str()));
  }

  size_t LeastBudget() {
    const std::string err = Nntc("plan m.ini --threads 1 --memory-budget 1").err;
    EXPECT_THAT(err, testing::HasSubstr("model needs"));
    return std::stoul(err.substr(err.find("model needs ") + 12));
  }
};

TEST_F(PeakMemory, CoversQuantizingAWholeTensorWhileLoadingAndSaving) {
  Describe("[h] type=fully_connected input_shape=2048 unit=2500 [o] type=fully_connected unit=4",
           RandomArray({2, 2048}, 0), RandomArray({2, 4}, 1));
  ASSERT_EQ(Nntc("train m.ini --save w.safetensors").status, 0);
  EXPECT_LT(Peak("train m.ini --load w.safetensors --set h.trainable=false --set Model.frozen_dtype=bcq1:tensor "
                 "--memory-budget 2MiB"),
            2 * kMiB + kAllowance);
  EXPECT_LT(Peak("train m.ini --load w.safetensors --set h.save_dtype=bcq1:tensor --set h.trainable=false "
                 "--memory-budget 21MiB --save q.safetensors"),
            21 * kMiB + kAllowance);
}

TEST_F(PeakMemory, CoversCompilingLongAndDeepModels) {
  std::string deep = "[in] type=input input_shape=1:300:8 [r] type=reduce_mean axis=2";
  for (int i = 0; i < 400; i++) deep += " [l" + std::to_string(i) + "] type=fully_connected unit=8 activation=tanh";
  const std::string distributed =
      "[in] type=input input_shape=1:300:8 [b] type=batch_normalization distribute=true [r] type=lstm unit=4";
  for (const std::string &layers : {deep, distributed}) {
    Describe("[Model] batch_size=8 " + layers + " [o] type=fully_connected unit=1", RandomArray({12, 1, 300, 8}, 0),
             RandomArray({12, 1}, 1));
    const size_t least = LeastBudget();
    EXPECT_LT(Peak("train m.ini --memory-budget " + std::to_string(least)), least + kAllowance);
  }
}

TEST_F(PeakMemory, DoesNotGrowWithTheRowsOfJson) {
  constexpr int64_t kRows = 60000;
  Array classes = RandomArray({kRows}, 1);
  for (float &label : classes.values) label = std::floor(label * 299.9f);
  const Array inputs = RandomArray({kRows, 8}, 0);
  Describe(
      "[Model] batch_size=64 [in] type=input input_shape=8 [o] type=fully_connected unit=300 "
      "activation=softmax [Model] loss=cross",
      inputs, classes);
  for (const char *name : {"train_set_y.npy", "test_set_y.npy"}) folder.Write(name, Npy(classes, "<i4"));
  const Outcome trained = Nntc("train m.ini --steps 1 --save w.safetensors");
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_LT(Peak("eval m.ini --load w.safetensors --json"), kAllowance);
  EXPECT_EQ(json_array_size(Outcome{0, folder.Read("stdout")}.Json("classes").get()), 300u);

  Describe("[Model] batch_size=64 [o] type=fully_connected input_shape=8 unit=1", inputs, RandomArray({kRows, 1}, 1));
  ASSERT_EQ(Nntc("train m.ini --steps 1 --save v.safetensors").status, 0);
  EXPECT_LT(Peak("predict m.ini --load v.safetensors --json --input " + folder.Write("rows.npy", Npy(inputs))),
            kAllowance);
  EXPECT_EQ(json_array_size(Outcome{0, folder.Read("stdout")}.Json("predictions").get()), size_t{kRows});
}

}  // namespace

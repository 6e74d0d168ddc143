// Replays the training runs in pytorch/, which record_pytorch.py recorded, through the public API.
#include <jansson.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "nntc/nntc.h"
#include "test/support/scoped_variable.h"
#include "test/support/status.h"

namespace {

namespace fs = std::filesystem;
using Floats = std::vector<float>;
using Tensors = std::map<std::string, Floats>;

const fs::path kCases = fs::path(NNTC_SOURCE_DIR) / "test/api/pytorch";
constexpr float kTolerance = 1e-4f;  // Of the largest magnitude in each tensor.

std::string ReadFile(const fs::path &path) {
  std::ifstream file(path, std::ios::binary);
  EXPECT_TRUE(file) << "cannot open " << path;
  return {std::istreambuf_iterator<char>(file), {}};
}

Floats ToFloats(const std::string &bytes) {
  Floats values(bytes.size() / sizeof(float));
  std::copy_n(bytes.data(), values.size() * sizeof(float), reinterpret_cast<char *>(values.data()));
  return values;
}

// The header of a .npy file is one line.
Floats ReadNpy(const fs::path &path) {
  const std::string bytes = ReadFile(path);
  return ToFloats(bytes.substr(bytes.find('\n', bytes.find('}')) + 1));
}

Tensors ReadSafetensors(const fs::path &path) {
  const std::string bytes = ReadFile(path);
  uint64_t header_bytes = 0;
  bytes.copy(reinterpret_cast<char *>(&header_bytes), sizeof header_bytes);
  json_t *header = json_loads(bytes.substr(sizeof header_bytes, header_bytes).c_str(), 0, nullptr);
  EXPECT_NE(header, nullptr) << path;

  Tensors tensors;
  const char *name;
  json_t *entry;
  json_object_foreach(header, name, entry) {
    json_int_t begin, end;
    if (json_unpack(entry, "{s:[II]}", "data_offsets", &begin, &end) != 0) continue;  // The metadata.
    tensors[name] = ToFloats(bytes.substr(sizeof header_bytes + header_bytes + begin, end - begin));
  }
  json_decref(header);
  return tensors;
}

testing::AssertionResult Matches(const Floats &actual, const Floats &expected) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values, but PyTorch has " << expected.size();
  }
  float largest = 0;
  for (const float value : expected) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < actual.size(); i++) {
    if (std::abs(actual[i] - expected[i]) <= kTolerance * largest) continue;
    return testing::AssertionFailure() << "value " << i << " is " << actual[i] << ", but PyTorch has " << expected[i];
  }
  return testing::AssertionSuccess();
}

// Progress gives the epoch's mean loss so far, from which each step's own follows.
struct StepLosses {
  Floats values;
  double sum = 0;
  int64_t samples = 0;

  static bool Record(void *user_data, const nntc_progress *progress) {
    StepLosses &self = *static_cast<StepLosses *>(user_data);
    if (progress->epoch_step == 1) self.sum = self.samples = 0;
    const double sum = progress->loss * progress->samples;
    self.values.push_back((sum - self.sum) / (progress->samples - self.samples));
    self.sum = sum;
    self.samples = progress->samples;
    return true;
  }
};

using Replay = std::tuple<std::string, std::string, std::string>;  // The case, NNTC_ISA and NNTC_GEMM.

class PyTorch : public testing::TestWithParam<Replay> {
 protected:
  void SetUp() override {
    const auto &[name, isa, gemm] = GetParam();
    const ScopedVariable isa_parameter("NNTC_ISA", isa), gemm_parameter("NNTC_GEMM", gemm);
    folder_ = kCases / name;
    ASSERT_OK(nntc_model_create(nullptr, &model_));
    ASSERT_OK(nntc_model_read_ini(model_, (folder_ / "model.ini").c_str()));
    ASSERT_OK(nntc_model_set(model_, "Model", "threads", "2"));
    ASSERT_OK(nntc_model_compile(model_, NNTC_TRAINING));
    if (nntc_model_plan(model_)->isa != isa) GTEST_SKIP() << "this CPU lacks " << isa;
    ASSERT_EQ(nntc_model_plan(model_)->gemm, gemm);
  }

  void TearDown() override { nntc_model_destroy(model_); }

  Tensors Weights() {
    const fs::path path = fs::path(testing::TempDir()) / ("nntc-pytorch-" + std::to_string(getpid()) + ".safetensors");
    EXPECT_OK(nntc_model_save_weights(model_, path.c_str(), nullptr, 0));
    Tensors weights = ReadSafetensors(path);
    fs::remove(path);
    return weights;
  }

  // On the training samples, whose files are named after their input layers.
  Tensors Predictions() {
    Tensors samples, predictions;
    std::vector<const float *> inputs;
    std::vector<float *> outputs;
    int64_t count = 0;
    while (const nntc_port_info *port = nntc_model_port(model_, NNTC_PORT_INPUT, inputs.size())) {
      const Floats &values = samples[port->layer] = ReadNpy(folder_ / (std::string(port->layer) + ".npy"));
      inputs.push_back(values.data());
      count = values.size() / port->elements;
    }
    while (const nntc_port_info *port = nntc_model_port(model_, NNTC_PORT_OUTPUT, outputs.size())) {
      Floats &values = predictions["predictions" + std::to_string(outputs.size())] = Floats(count * port->elements);
      outputs.push_back(values.data());
    }
    EXPECT_OK(nntc_model_predict(model_, count, inputs.data(), outputs.data()));
    return predictions;
  }

  fs::path folder_;
  nntc_model *model_ = nullptr;
};

TEST_P(PyTorch, TrainingGivesTheSameLossesWeightsAndPredictions) {
  const fs::path start = folder_ / "start.safetensors";
  const char *const paths[] = {start.c_str()};
  ASSERT_OK(nntc_model_load_weights(model_, paths, 1, 0));
  StepLosses losses;
  ASSERT_OK(nntc_model_train(model_, StepLosses::Record, &losses));

  Tensors actual = Weights();
  actual.merge(Predictions());
  actual["losses"] = losses.values;
  const Tensors expected = ReadSafetensors(folder_ / "expected.safetensors");
  EXPECT_EQ(actual.size(), expected.size());
  for (const auto &[name, values] : expected) EXPECT_TRUE(Matches(actual[name], values)) << name;
}

std::vector<std::string> CaseNames() {
  std::vector<std::string> names;
  for (const fs::directory_entry &entry : fs::directory_iterator(kCases)) names.push_back(entry.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<std::string> GemmBackends() {
  if (NNTC_WITH_OPENBLAS) return {"builtin", "openblas"};
  return {"builtin"};
}

#ifdef NNTC_ARM_KERNELS
const auto kIsas = testing::Values("portable", "neon");
#else
const auto kIsas = testing::Values("portable", "avx2", "avx512");
#endif

std::string ReplayName(const testing::TestParamInfo<Replay> &info) {
  const auto &[name, isa, gemm] = info.param;
  return name + "_" + isa + "_" + gemm;
}

INSTANTIATE_TEST_SUITE_P(Recorded, PyTorch,
                         testing::Combine(testing::ValuesIn(CaseNames()), kIsas, testing::ValuesIn(GemmBackends())),
                         ReplayName);

}  // namespace

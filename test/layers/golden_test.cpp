// Results recorded from Keras, PyTorch and NNTrainer. NNTC_GOLDEN names the folder that holds them.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "test/support/model.h"
#include "test/support/status.h"

extern "C" {
#include "api/handles.h"
}

namespace {

std::string ReadFile(const std::string &path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

Floats AsFloats(const std::string &bytes) {
  Floats values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(float));
  return values;
}

std::string Numbered(const std::string &stem, size_t index) { return stem + std::to_string(index); }

std::string ShapeText(const Dims &shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ":") + std::to_string(size);
  return text;
}

void ExpectClose(const Floats &got, const Floats &want, const std::string &what) {
  ASSERT_FALSE(want.empty()) << what;
  ASSERT_EQ(got.size(), want.size()) << what;
  for (size_t i = 0; i < want.size(); i++) {
    ASSERT_NEAR(got[i], want[i], 2e-5 * (1 + std::abs(want[i]))) << what << " at " << i;
  }
}

// Without the folder there is one nameless case, which is skipped.
Strings CasesIn(const std::string &kind) {
  const char *root = std::getenv("NNTC_GOLDEN");
  if (!root || !*root) return {""};
  Strings cases;
  for (const auto &entry : std::filesystem::directory_iterator(root + ("/" + kind))) cases.push_back(entry.path());
  return cases;
}

class Golden : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam().empty()) GTEST_SKIP() << "NNTC_GOLDEN is not set";
    std::istringstream lines(ReadFile(Path("case.ini")));
    for (std::string line, section; std::getline(lines, line);) {
      std::erase(line, ' ');
      if (line.starts_with('[')) section = line;
      const size_t equals = line.find('=');
      if (equals != std::string::npos) facts_[line.substr(0, equals)] = line.substr(equals + 1);
      if (section == "[properties]" && equals != std::string::npos) properties_ += " " + line;
    }
    if (!facts_.empty()) tensors_ = ParseSafetensors(ReadFile(Path("tensors.safetensors")));
  }

  static std::string Path(const std::string &name) { return GetParam() + "/" + name; }
  bool Has(const std::string &name) const { return tensors_.contains(name); }

  Batch All(const std::string &stem) const {
    Batch all;
    while (Has(Numbered(stem, all.size()))) all.push_back(tensors_.at(Numbered(stem, all.size())).values);
    return all;
  }

  std::map<std::string, std::string> facts_;
  std::string properties_;
  NamedArrays tensors_;
  TempFolder folder_;
};

// Inputs are weight layers, and the loss is the sum of each output times a weight that holds its gradient. So a step
// at a rate of 1 takes from each input its gradient, and from each of those weights the output in training mode.
class GoldenLayer : public Golden {
 protected:
  std::string Words() const {
    std::string words = "[model] batch_size=" + std::to_string(tensors_.at("input.0").shape[0]) +
                        " [optimizer] type=sgd learning_rate=1";
    std::string inputs;
    for (size_t i = 0; Has(Numbered("input.", i)); i++) {
      words += Numbered(" [input.", i) + "] type=weight dim=" + ShapeText(tensors_.at(Numbered("input.", i)).shape);
      inputs += Numbered(i ? ",input." : "input.", i);
    }
    words += " [tested] type=" + facts_.at("type") + " input_layers=" + inputs + properties_;
    for (size_t i = 0; Has(Numbered("output.", i)); i++) {
      const std::string output = Numbered("tested(", i) + ")", gradient = Numbered("output_grad.", i);
      words += " [" + gradient + "] type=weight dim=" + ShapeText(tensors_.at(Numbered("output.", i)).shape);
      words += Numbered(" [product", i) + "] type=multiply input_layers=" + output + "," + gradient;
      words += Numbered(" [loss", i) + "] type=constant_derivative";
    }
    return words + " [shown] type=identity input_layers=tested";
  }

  // The golden tensor for each weight of a .bin file.
  static Strings FileOrder(nntc_model *model) {
    const auto &uses = nntc_parameters_of(model->trainer.model)->uses;
    Strings names;
    for (size_t i = 0, own = 0; i < uses.count; i++) {
      names.push_back(std::string(uses.items[i].layer) == "tested" ? Numbered("weight.", own++) : uses.items[i].layer);
    }
    return names;
  }

  void Load(Model &model) {
    std::string bytes;
    for (const std::string &name : FileOrder(model)) {
      if (!Has(name)) tensors_[name] = tensors_.at("output" + name.substr(name.find('.')));
      const Floats &values = tensors_.at(name).values;
      bytes.append(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(float));
    }
    ASSERT_OK(model.Load({folder_.Write("start.bin", bytes)}));
  }

  // What a step takes from each weight. Those that the forward pass itself changes are kept.
  std::map<std::string, Floats> Step(Model &model) {
    Load(model);
    const Batch labels = model.RandomBatch(NNTC_PORT_LABEL, tensors_.at("input.0").shape[0], 0);
    std::vector<const float *> pointers;
    for (const Floats &label : labels) pointers.push_back(label.data());
    EXPECT_OK(
        nntc_model_train_batch(model, tensors_.at("input.0").shape[0], pointers.data(), pointers.data(), nullptr));
    EXPECT_OK(model.Save(folder_ / "end.bin"));
    const Floats after = AsFloats(folder_.Read("end.bin"));
    std::map<std::string, Floats> changes;
    size_t at = 0;
    for (const std::string &name : FileOrder(model)) {
      const bool is_kept = name.starts_with("weight.") && Has("weight_after" + name.substr(name.find('.')));
      for (float &value : tensors_.at(name).values) {
        changes[name].push_back(value - after.at(at++));
        if (is_kept) value = after[at - 1];
      }
    }
    return changes;
  }

  // The recorded mask came from another generator, so the oracle is the definition: each element is dropped with the
  // given probability, from both the output and the gradient, and is otherwise scaled in both.
  void ExpectDropout() {
    constexpr int kSeeds = 64;
    const Floats input = tensors_.at("input.0").values, output_gradient = tensors_.at("output_grad.0").values;
    const float rate = std::stof(facts_.at("dropout_rate"));
    std::vector<int> drops(input.size());
    for (int seed = 0; seed < kSeeds; seed++) {
      Model model = Compiled(Words() + Numbered(" [model] seed=", seed));
      const std::map<std::string, Floats> changes = Step(model);
      const Floats &output = changes.at("output_grad.0"), &gradient = changes.at("input.0");
      Floats want_output, want_gradient;
      for (size_t i = 0; i < input.size(); i++) {
        const bool is_dropped = output.at(i) == 0 && gradient.at(i) == 0;
        drops[i] += is_dropped;
        want_output.push_back(is_dropped ? 0 : input[i] / (1 - rate));
        want_gradient.push_back(is_dropped ? 0 : output_gradient[i] / (1 - rate));
      }
      ExpectClose(output, want_output, "output");
      ExpectClose(gradient, want_gradient, "gradient");
    }
    const auto four_sigmas = [&](double trials) { return 4 * std::sqrt(trials * rate * (1 - rate)); };
    double all_drops = 0;
    for (size_t i = 0; i < input.size(); i++) {
      EXPECT_NEAR(drops[i], kSeeds * rate, four_sigmas(kSeeds)) << "element " << i;
      all_drops += drops[i];
    }
    const double trials = kSeeds * static_cast<double>(input.size());
    EXPECT_NEAR(all_drops, trials * rate, four_sigmas(trials));
  }
};

TEST_P(GoldenLayer, Matches) {
  if (facts_.at("match") == "dropout") return ExpectDropout();
  Model model = Compiled(Words());
  if (facts_.at("mode") == "inference") {
    ASSERT_EQ(facts_.at("check_input_grad") + facts_.at("check_weight_grad"), "falsefalse");
    Load(model);
    Floats unused(tensors_.at("output.0").values.size()), shown(unused);
    float *outputs[] = {unused.data(), shown.data()};
    ASSERT_OK(nntc_model_predict(model, tensors_.at("input.0").shape[0], outputs, outputs));
    return ExpectClose(shown, tensors_.at("output.0").values, "output");
  }
  std::map<std::string, Floats> changes;
  for (int pass = 0; pass < std::stoi(facts_.at("forward_passes")); pass++) changes = Step(model);
  ASSERT_TRUE(Has("output.0"));
  for (const auto &[name, want] : tensors_) {
    const std::string kind = name.substr(0, name.find('.')), index = name.substr(kind.size());
    if (kind == "output") ExpectClose(changes["output_grad" + index], want.values, name);
    if (kind == "weight_after") ExpectClose(tensors_.at("weight" + index).values, want.values, name);
    if (kind == "input_grad" && facts_.at("check_input_grad") == "true") {
      ExpectClose(changes["input" + index], want.values, name);
    }
    if (kind == "weight_grad" && facts_.at("check_weight_grad") == "true") {
      ExpectClose(changes["weight" + index], want.values, name);
    }
  }
}

class GoldenModel : public Golden {
 protected:
  // Without reuse, a training step leaves its outputs in memory.
  static Floats OutputOfStep(nntc_model *model, size_t port) {
    const nntc_program *program = model->trainer.model->session.programs[NNTC_PHASE_TRAIN];
    const nntc_value value = program->layer_outputs[nntc_network_of(model->trainer.model)->outputs.items[port]];
    const nntc_tensor *tensor = nntc_tensor_of(&program->graph, value);
    Floats values(static_cast<size_t>(nntc_tensor_elements(tensor)));
    nntc_tensor_read(tensor, 0, nntc_tensor_elements(tensor), values.data());
    return values;
  }

  static Floats Probabilities(Array logits, bool by_row) {
    const size_t width = by_row ? static_cast<size_t>(logits.shape.back()) : 1;
    for (size_t row = 0; row < logits.values.size(); row += width) {
      double sum = by_row ? 0 : 1;
      for (size_t i = row; i < row + width; i++) sum += std::exp(double{logits.values[i]});
      for (size_t i = row; i < row + width; i++) {
        logits.values[i] = static_cast<float>(std::exp(double{logits.values[i]}) / sum);
      }
    }
    return logits.values;
  }

  // A .bin file holds the weights, then perhaps "adam" and two moments for each weight, then two 32-bit counters.
  void ExpectFinalWeights() {
    const Floats &want = tensors_.at("final_weights").values;
    const std::string file = folder_.Read("final.bin");
    const size_t weight_bytes = want.size() * sizeof(float);
    ASSERT_GE(file.size(), weight_bytes);
    const size_t moment_bytes = file.substr(weight_bytes).starts_with("adam") ? 4 + 2 * weight_bytes : 0;
    ASSERT_EQ(file.size(), weight_bytes + moment_bytes + 2 * sizeof(uint32_t));
    ExpectClose(AsFloats(file.substr(0, weight_bytes)), want, "final_weights");
  }

  // The files of all steps' inputs or labels.
  std::string WriteData(const std::string &kind) {
    std::string paths;
    for (size_t port = 0; Has(Numbered("step0." + kind + ".", port)); port++) {
      Array all = {tensors_.at(Numbered("step0." + kind + ".", port)).shape};
      all.shape[0] *= std::stoi(facts_.at("steps"));
      for (size_t step = 0; step < std::stoul(facts_.at("steps")); step++) {
        const Floats more = All(Numbered("step", step) + "." + kind + ".")[port];
        all.values.insert(all.values.end(), more.begin(), more.end());
      }
      paths += (port ? "," : "") + folder_.Write(Numbered(kind, port) + ".npy", Npy(all));
    }
    return paths;
  }
};

TEST_P(GoldenModel, MatchesStepByStep) {
  Model model;
  ASSERT_OK(nntc_model_read_ini(model, Path("model.ini").c_str()));
  model.Set("[model] memory_optimization=false");
  ASSERT_OK(nntc_model_compile(model, NNTC_TRAINING));
  ASSERT_OK(model.Load({Path("initial.bin")}));
  for (size_t step = 0; step < std::stoul(facts_.at("steps")); step++) {
    if (step == std::stoul(facts_.at("train_steps"))) {
      ASSERT_OK(model.Save(folder_ / "final.bin"));
    }
    const std::string stem = Numbered("step", step);
    const double loss = model.Step(All(stem + ".input."), All(stem + ".label."));
    ASSERT_TRUE(Has(stem + ".output.0") || Has(stem + ".logits.0"));
    for (size_t port = 0; nntc_model_port(model, NNTC_PORT_LABEL, port); port++) {
      const std::string output = Numbered(stem + ".output.", port), logits = Numbered(stem + ".logits.", port);
      const bool by_row =
          nntc_module_of(nntc_compiled(model))->ports[NNTC_PORT_LABEL].items[port].label == NNTC_LABEL_CATEGORICAL;
      ExpectClose(OutputOfStep(model, port),
                  Has(output) ? tensors_.at(output).values : Probabilities(tensors_.at(logits), by_row), output);
    }
    if (Has(stem + ".loss")) {
      float sum = 0;
      for (const float part : tensors_.at(stem + ".loss").values) sum += part;
      ExpectClose({static_cast<float>(loss)}, {sum}, stem + ".loss");
    }
  }
  if (facts_.at("steps") == facts_.at("train_steps")) {
    ASSERT_OK(model.Save(folder_ / "final.bin"));
  }
  ExpectFinalWeights();
}

TEST_P(GoldenModel, MatchesThroughTheCommand) {
  const std::string command = std::string(std::getenv("NNTC_COMMAND")) + " train '" + Path("model.ini") + "' --load '" +
                              Path("initial.bin") + "' --save " + folder_ / "final.bin" + " --steps " +
                              facts_.at("train_steps") + " --set train_set.type=npy --set train_set.shuffle=false" +
                              " --set train_set.path=" + WriteData("input") +
                              " --set train_set.label_path=" + WriteData("label") + " >" + folder_ / "log" + " 2>&1";
  ASSERT_EQ(std::system(command.c_str()), 0) << folder_.Read("log");  // NOLINT(cert-env33-c)
  ExpectFinalWeights();
}

using GoldenFile = Golden;

TEST_P(GoldenFile, PredictsAsNNTrainerDid) {
  for (const nntc_mode mode : {NNTC_TRAINING, NNTC_INFERENCE}) {
    Model model;
    ASSERT_OK(nntc_model_read_ini(model, Path("model.ini").c_str()));
    model.Compile(mode);
    ASSERT_OK(model.Load({Path("weights.bin")}));
    ExpectClose(model.Predict({ParseNpy(ReadFile(Path("input.npy"))).values})[0],
                ParseNpy(ReadFile(Path("output.npy"))).values, "output");
  }
}

std::string CaseName(const testing::TestParamInfo<std::string> &info) {
  return info.param.empty() ? "absent" : std::filesystem::path(info.param).filename().string();
}

INSTANTIATE_TEST_SUITE_P(, GoldenLayer, testing::ValuesIn(CasesIn("layers")), CaseName);
INSTANTIATE_TEST_SUITE_P(, GoldenModel, testing::ValuesIn(CasesIn("models")), CaseName);
INSTANTIATE_TEST_SUITE_P(, GoldenFile, testing::ValuesIn(CasesIn("legacy")), CaseName);

}  // namespace

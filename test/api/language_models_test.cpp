// Hugging Face folders, against what record_language_models.py recorded from transformers and PEFT.
#include <cmath>
#include <filesystem>
#include <fstream>

#include "test/support/language_models.h"
#include "test/support/model.h"
#include "test/support/status.h"
#include "test/support/tensors.h"

namespace language_models {
namespace {

namespace fs = std::filesystem;
using recorded_models::BytesOf;
using recorded_models::kLora;
using recorded_models::kModels;
using recorded_models::kSgd;
using recorded_models::kSizes;
using testing::FloatNear;
using testing::Pointwise;

Model Opened(const std::string &path, const std::string &words, nntc_mode mode = NNTC_TRAINING) {
  Model model;
  const nntc_file file = nntc_file_at(path.c_str());
  Must(nntc_model_read(model, &file));
  model.Set(kSizes + words);
  model.Compile(mode);
  return model;
}

double Metric(const Model &model, const std::string &name, nntc_evaluation of = NNTC_LAST_EVALUATION) {
  for (size_t i = 0; const nntc_metric_info *metric = nntc_model_metric(model, of, i); i++) {
    if (metric->name == name) return metric->value;
  }
  return NAN;
}

struct Recording {
  explicit Recording(const std::string &name)
      : path(kModels + name), run(ParseSafetensors(BytesOf(path + "/run.safetensors"))) {}

  Floats LastLogits(Model &model) const {
    const Floats all = model.Predict({run.at("ids").values})[0];
    const auto classes = run.at("last_logits").shape[1];
    Floats last(all.begin() + 79 * classes, all.begin() + 80 * classes);
    last.insert(last.end(), all.end() - classes, all.end());
    return last;
  }

  Floats Losses(Model &model, int steps = 8) const {
    Floats losses;
    while (steps--) losses.push_back(static_cast<float>(model.Step({run.at("ids").values}, {run.at("labels").values})));
    return losses;
  }

  std::string TestSet() const { return Dataset(folder, "test_set", run.at("ids"), run.at("labels")); }

  const std::string path;
  const NamedArrays run;
  const TempFolder folder;
};

class LanguageModel : public testing::TestWithParam<const char *>, protected Recording {
 protected:
  LanguageModel() : Recording(GetParam()) {}
};

INSTANTIATE_TEST_SUITE_P(Families, LanguageModel, testing::Values("llama", "qwen2", "qwen3"));

TEST_P(LanguageModel, GivesTheLogitsOfTransformers) {
  Model model = Opened(path, "", NNTC_INFERENCE);
  EXPECT_THAT(LastLogits(model), Pointwise(FloatNear(1e-4), run.at("last_logits").values));
}

TEST_P(LanguageModel, TrainsAllWeightsAsPyTorchDoes) {
  Model model = Opened(path, kSgd);
  EXPECT_THAT(Losses(model), Pointwise(FloatNear(1e-4), run.at("sgd_losses").values));
}

TEST_P(LanguageModel, TrainsAdaptersAsPeftDoes) {
  Model model = Opened(path, kLora);
  ASSERT_OK(model.Load({path + "/start"}));
  EXPECT_THAT(Losses(model), Pointwise(FloatNear(1e-4), run.at("lora_losses").values));
}

TEST_P(LanguageModel, TrainsTheSameInItsLeastBudget) {
  Model model = Opened(path, kLora + "[Model] swap_dir=" + (folder / ""));
  size_t least;
  ASSERT_OK(nntc_model_least_budget(model, &least));
  model.Set("[Model] memory_budget=" + std::to_string(least));
  ASSERT_OK(model.Load({path + "/start"}));
  EXPECT_THAT(Losses(model), Pointwise(FloatNear(1e-4), run.at("lora_losses").values));
}

TEST_P(LanguageModel, EvaluatesAnAdapterOfPeftOverTheTokensThatCount) {
  Model model = Opened(path, kLora + TestSet(), NNTC_INFERENCE);
  ASSERT_OK(model.Load({path + "/trained"}));
  const double loss = run.at("trained_loss").values[0];
  EXPECT_NEAR(model.Evaluate(NNTC_TEST_SET).loss, loss, 1e-4);
  EXPECT_NEAR(Metric(model, "perplexity") / std::exp(loss), 1, 1e-4);
  EXPECT_EQ(Metric(model, "tokens"), 73 + 50);
}

// Over several epochs the frozen embedding's outputs are cached.
TEST_P(LanguageModel, ReportsItsTokensAndValidatesAfterEachEpoch) {
  const std::string data = Dataset(folder, "train_set", run.at("ids"), run.at("labels")) +
                           Dataset(folder, "valid_set", run.at("ids"), run.at("labels"));
  Model model = Opened(path, kLora + data + "[Model] epochs=8");
  ASSERT_OK(model.Load({path + "/start"}));
  ASSERT_OK(model.Train([](const nntc_progress &progress) {
    EXPECT_EQ(progress.step_tokens, 80 + 50);
    return true;
  }));
  EXPECT_NEAR(std::log(Metric(model, "perplexity", NNTC_LAST_VALIDATION)), run.at("trained_loss").values[0], 1e-4);
}

TEST_P(LanguageModel, ExportsItsAdaptersAsPeftSavesThem) {
  Model model = Opened(path, kLora);
  ASSERT_OK(model.Load({path + "/trained"}));
  const std::string exported = folder / "adapter", tensors = "/adapter_model.safetensors";
  ASSERT_OK(nntc_model_export(model, exported.c_str(), "peft"));
  ASSERT_OK(nntc_model_export(model, exported.c_str(), "peft"));
  EXPECT_EQ(ParseSafetensors(BytesOf(exported + tensors)), ParseSafetensors(BytesOf(path + "/trained" + tensors)));
  Model rescaled = Opened(path, kLora + "[Model] lora_alpha=1 " + TestSet(), NNTC_INFERENCE);
  ASSERT_OK(rescaled.Load({exported}));
  EXPECT_NEAR(rescaled.Evaluate(NNTC_TEST_SET).loss, run.at("trained_loss").values[0], 1e-4);
}

#ifdef NNTC_WITH_ONNX
TEST_P(LanguageModel, ComesBackFromOnnxWithItsLogits) {
  ASSERT_OK(nntc_model_export(Opened(path, "", NNTC_INFERENCE), (folder / "model.onnx").c_str(), nullptr));
  Model imported = Opened(folder / "model.onnx", "", NNTC_INFERENCE);
  EXPECT_THAT(LastLogits(imported), Pointwise(FloatNear(1e-4), run.at("last_logits").values));
}
#endif

TEST(LanguageModels, IniLayersComputeTheSameAttention) {
  const Recording qwen("qwen2");
  const std::string block = "model.layers.0.";
  Model imported = Compiled(
      "[Model] batch_size=2 max_length=80 [net] backbone=" + qwen.path + " output=" + block + "self_attn.o_proj",
      NNTC_INFERENCE);
  const NamedArrays theirs = imported.Weights();
  Model layers = Compiled(
      "[Model] batch_size=2 [ids] type=embedding input_shape=80 in_dim=40 out_dim=32 [norm] type=rmsnorm epsilon=1e-6 "
      "[a] type=multi_head_attention input_layers=norm,norm,norm num_heads=4 num_key_value_heads=2 causal_mask=true "
      "rope_theta=10000",
      NNTC_INFERENCE);
  NamedArrays ours = {{"ids.weight", theirs.at("model.embed_tokens.weight")},
                      {"norm.weight", theirs.at(block + "input_layernorm.weight")},
                      {"a.out_proj.weight", theirs.at(block + "self_attn.o_proj.weight")}};
  for (const std::string name : {"q_proj.", "k_proj.", "v_proj."}) {
    for (const char *kind : {"weight", "bias"})
      ours["a." + name + kind] = theirs.at(block + "self_attn." + name + kind);
  }
  layers.SetWeights(ours);
  const Batch ids = {qwen.run.at("ids").values};
  EXPECT_THAT(layers.Predict(ids)[0], Pointwise(FloatNear(1e-4), imported.Predict(ids)[0]));
}

TEST(LanguageModels, AnExportForPeftLosesNothing) {
  const Recording qwen("qwen3");
  const std::string folder = qwen.folder / "";
  EXPECT_FAILS(nntc_model_export(Opened(qwen.path, kSgd), folder.c_str(), "peft"), NNTC_BAD_CALL, "no adapters");
  EXPECT_FAILS(nntc_model_export(Opened(qwen.path, kLora), folder.c_str(), "peft"), NNTC_BAD_CALL, "neither trained");
  Model with_norm = Opened(qwen.path, kLora + "[Model] train=model.norm"), model = Opened(qwen.path, kLora);
  qwen.Losses(with_norm, 1);
  EXPECT_FAILS(nntc_model_export(with_norm, folder.c_str(), "peft"), NNTC_BAD_CALL,
               "'model.norm.weight' is not frozen");
  qwen.Losses(model, 1);
  qwen.folder.Write("adapter_config.json", BytesOf(qwen.path + "/start/adapter_config.json"));
  EXPECT_NE(nntc_model_export(model, folder.c_str(), "peft"), NNTC_OK);
  EXPECT_EQ(qwen.folder.Names(), Strings{"adapter_config.json"});
}

TEST(LanguageModels, AQuantizedFileTakesThePlaceOfTheFoldersWeights) {
  const Recording qwen("qwen2");
  const std::string quantized = kLora + "[Model] frozen_dtype=q4_0 ";
  Must(Opened(qwen.path, "[net] weight_dtype=q4_0", NNTC_INFERENCE).Save(qwen.folder / "model.safetensors"));
  fs::copy(qwen.path + "/config.json", qwen.folder / "config.json");
  Model on_load = Opened(qwen.path, quantized);
  const Floats losses = qwen.Losses(on_load, 2);
  Must(on_load.Save(qwen.folder / "adapter.safetensors", NNTC_SAVE_TRAINED_ONLY));
  for (const char *maps : {"false", "true"}) {
    Model small = Opened(qwen.folder / "", quantized + "map_weights=" + maps);
    EXPECT_EQ(qwen.Losses(small, 2), losses);
    EXPECT_OK(small.Load({qwen.folder / "adapter.safetensors"}));
  }
  EXPECT_LT(nntc_model_plan(Opened(qwen.folder / "", kLora))->state_bytes,
            nntc_model_plan(Opened(qwen.path, kLora))->state_bytes);
}

TEST(LanguageModels, AFolderWithAQuantizedCopyIsTheSameBase) {
  const Recording qwen("qwen2");
  const std::string adapter = qwen.folder / "adapter.safetensors";
  Must(Opened(qwen.path, "[net] weight_dtype=q4_0", NNTC_INFERENCE).Save(qwen.folder / "model.safetensors"));
  fs::copy(qwen.path + "/config.json", qwen.folder / "config.json");
  const std::string folders[] = {qwen.path, qwen.folder / ""};
  for (const size_t trained_on : {0U, 1U}) {
    Model trained = Opened(folders[trained_on], kLora), other = Opened(folders[1 - trained_on], kLora);
    qwen.Losses(trained, 1);
    Must(trained.Save(adapter, NNTC_SAVE_TRAINED_ONLY));
    EXPECT_OK(other.Load({adapter}));

    std::string update(1 << 16, '\0');
    size_t bytes = 0;
    Must(nntc_model_take_update(trained, NNTC_UPDATE_WEIGHTS, nullptr, 0, update.data(), update.size(), &bytes));
    const nntc_file file = nntc_file_in_buffer(update.data(), bytes);
    EXPECT_OK(nntc_model_apply_updates(other, NNTC_UPDATE_WEIGHTS, &file, 1));
  }
}

size_t CountMapped(const Model &model) {
  size_t count = 0;
  for (size_t i = 0; const nntc_entry_info *entry = nntc_model_entry(model, i); i++) {
    count += entry->storage == NNTC_ENTRY_MAPPED;
  }
  return count;
}

TEST(LanguageModels, ABudgetPagesTheBaseFromItsOwnFileAndNoticesAChange) {
  const Recording llama("llama");
  const std::string weights = llama.folder / "model.safetensors";
  fs::copy(llama.path + "/model.safetensors", weights);
  fs::copy(llama.path + "/config.json", llama.folder / "config.json");
  const std::string words = kLora + "[Model] frozen_dtype=bf16 swap_dir=" + (llama.folder / "");
  size_t least;
  ASSERT_OK(nntc_model_least_budget(Opened(llama.folder / "", words), &least));
  const std::string budget = " memory_budget=" + std::to_string(least);
  Model paged = Opened(llama.folder / "", words + budget), lifted = Opened(llama.folder / "", words + budget);
  Model plain = Opened(llama.path, kLora);
  const Floats expected = llama.Losses(plain, 2);
  for (Model *model : {&paged, &lifted}) {
    EXPECT_NEAR(llama.Losses(*model, 1)[0], expected[0], 1e-5);
    EXPECT_GE(CountMapped(*model), 15u);
  }
  ASSERT_OK(nntc_model_set(lifted, "Model", "memory_budget", nullptr));
  EXPECT_EQ(CountMapped(lifted), 0u);

  fs::resize_file(weights, 100);
  EXPECT_NEAR(llama.Losses(lifted, 1)[0], expected[1], 1e-5);
  EXPECT_FAILS(paged.TryStep({llama.run.at("ids").values}, {llama.run.at("labels").values}), NNTC_BAD_DATA,
               "overwritten");
  EXPECT_FAILS(paged.Save(llama.folder / "all.safetensors"), NNTC_BAD_DATA, "overwritten");
  EXPECT_FAILS(nntc_model_set(paged, "Model", "memory_budget", nullptr), NNTC_BAD_DATA, "overwritten");
}

TEST(LanguageModels, TheFirstPositionShiftsTheRotation) {
  const Floats x = RandomArray({5, 8}, 1).values;
  Model whole =
      Compiled("[Model] batch_size=1 [r] type=rotary_embedding input_shape=1:5:8 num_heads=2", NNTC_INFERENCE);
  Model tail = Compiled("[Model] batch_size=1 [r] type=rotary_embedding input_shape=1:2:8 num_heads=2 first_position=3",
                        NNTC_INFERENCE);
  const Floats y = whole.Predict({x})[0];
  EXPECT_EQ(tail.Predict({Floats(x.begin() + 24, x.end())})[0], Floats(y.begin() + 24, y.end()));
  EXPECT_NEAR(y[8], x[8] * std::cos(1.0) - x[10] * std::sin(1.0), 1e-6);
}

// A copy of a folder as the hub's cache has it, with a link for each file.
class LinkedFolder : public testing::Test, protected Recording {
 protected:
  LinkedFolder() : Recording("qwen2") {
    for (const auto &entry : fs::directory_iterator(path)) fs::create_symlink(entry, folder / entry.path().filename());
  }

  nntc_status OpenWith(const std::string &name, const std::string &from, const std::string &to) const {
    std::string text = BytesOf(path + "/" + name);
    fs::remove(folder / name);
    folder.Write(name, text.replace(text.find(from), from.size(), to));
    return TryCompiling(words);
  }

  const std::string words = kSizes + kSgd + "[net] backbone=" + (folder / "");
};

TEST_F(LinkedFolder, IsRead) {
  Model model = Compiled(words);
  EXPECT_THAT(LastLogits(model), Pointwise(FloatNear(1e-4), run.at("last_logits").values));
}

TEST_F(LinkedFolder, RefusesByNameWhatItDoesNotCompute) {
  const char *const cases[][3] = {
      {"\"qwen2\"", "\"gemma\"", "model_type 'gemma'"},
      {"Qwen2ForCausalLM", "Qwen2ForTokenClassification", "'Qwen2ForTokenClassification' is not supported"},
      {"\"silu\"", "\"gelu\"", "hidden_act is not supported"},
      {"\"default\"", "\"yarn\"", "rope_type 'yarn'"},
      {"\"use_sliding_window\": false", "\"use_sliding_window\": true", "use_sliding_window"},
      {"\"attention_dropout\": 0.0", "\"attention_dropout\": 0.1", "attention_dropout"},
      {"full_attention", "sliding_attention", "layer_types has 'sliding_attention'"},
      {"{", "{\"quantization_config\": {},", "quantization_config is not supported"},
      {"\"vocab_size\"", "\"size\"", "vocab_size is missing"},
      {"\"hidden_size\": 32", "\"hidden_size\": 32.5", "hidden_size must be a positive integer"},
      {"\"num_key_value_heads\": 2", "\"num_key_value_heads\": 3", "must divide num_attention_heads"},
      {"\"intermediate_size\": 24", "\"intermediate_size\": 25", "'model.layers.0.mlp.gate_proj.weight' has the shape"},
      {"\"num_hidden_layers\": 2", "\"num_hidden_layers\": 1", "has no place in the model"},
  };
  for (const auto &[from, to, message] : cases)
    EXPECT_FAILS(OpenWith("config.json", from, to), NNTC_BAD_MODEL, message);
}

TEST_F(LinkedFolder, NamesWhatIsMissing) {
  const char *index = "model.safetensors.index.json";
  EXPECT_NE(OpenWith(index, "model-0000", "absent-0000"), NNTC_OK);
  EXPECT_THAT(nntc_last_error(), testing::HasSubstr("absent-0000"));
  EXPECT_FAILS(OpenWith(index, "model-0000", "../model-0000"), NNTC_BAD_DATA, "must be a file of this folder");
  fs::remove(folder / index);
  EXPECT_FAILS(TryCompiling(words), NNTC_BAD_DATA, "neither model.safetensors nor");
}

// Label smoothing keeps the logits whole, and this little changes no result.
const std::string kWholeLogits = " [Model] label_smoothing=1e-30 ";

std::string WithHead(const std::string &head) {
  return kSizes + "[Optimizer] type=sgd learning_rate=30 " +
         "[ids] type=embedding input_shape=1:1:length in_dim=4200 out_dim=32 weight_initializer=he_normal "
         "[mix] type=fully_connected unit=32 [head] type=fully_connected unit=4200 " +
         head;
}

TEST(ChunkedLogits, TrainAsWholeLogitsDo) {
  const Recording llama("llama");
  for (const char *head : {"bias_initializer=he_normal", "shared_from=ids disable_bias=true",
                           "trainable=false weight_dtype=q4_0", "trainable=false weight_dtype=qint8"}) {
    SCOPED_TRACE(head);
    Model chunked = Compiled(WithHead(head)), whole = Compiled(WithHead(head) + kWholeLogits);
    EXPECT_LT(nntc_model_plan(chunked)->arena_bytes, nntc_model_plan(whole)->arena_bytes);
    EXPECT_THAT(llama.Losses(chunked, 3), Pointwise(FloatNear(1e-4), llama.Losses(whole, 3)));
    const NamedArrays weights = chunked.Weights();
    for (const auto &[name, array] : whole.Weights()) {
      if (name == "head.weight" && std::string(head).starts_with("trainable=false")) continue;  // It holds codes.
      EXPECT_THAT(weights.at(name).values, Pointwise(FloatNear(1e-4), array.values)) << name;
    }
  }
}

TEST(ChunkedLogits, GiveTheAccuracyOfWholeLogits) {
  const Recording llama("llama");
  Model model = Opened(llama.path, "", NNTC_INFERENCE);
  const Floats logits = model.Predict({llama.run.at("ids").values})[0];
  Array labels = {{2, 80}};
  for (auto row = logits.begin(); row != logits.end(); row += 4200) {
    const auto best = std::max_element(row, row + 4200) - row;
    const size_t kind = labels.values.size() % 5;
    labels.values.push_back(static_cast<float>(kind == 0 ? -100 : kind == 1 ? (best + 1) % 4200 : best));
  }
  const std::string data = Dataset(llama.folder, "test_set", llama.run.at("ids"), labels);
  EXPECT_EQ(Opened(llama.path, data, NNTC_INFERENCE).Evaluate(NNTC_TEST_SET).accuracy, 0.75);
}

TEST(ChunkedLogits, LeaveTheWeightsAloneWithoutALabel) {
  const Recording llama("llama");
  Model model = Compiled(WithHead(""));
  const NamedArrays before = model.Weights();
  EXPECT_EQ(model.Step({llama.run.at("ids").values}, {Floats(160, -100)}), 0);
  EXPECT_EQ(model.Weights(), before);
}

TEST(ChunkedLogits, FitABudgetThatWholeLogitsExceed) {
  const Recording llama("llama");
  const std::string budget = " [Model] memory_budget=2MiB ";
  Model model = Opened(llama.path, kLora + budget + llama.TestSet());
  EXPECT_NEAR(model.Evaluate(NNTC_TEST_SET).loss, llama.run.at("lora_losses").values[0], 1e-4);
  EXPECT_NO_THROW(Opened(llama.path, budget, NNTC_INFERENCE));
  const Floats &ids = llama.run.at("ids").values;
  EXPECT_EQ(model.Predict({Floats(ids.begin(), ids.begin() + 80)})[0].size(), 80U * 4200);
  EXPECT_THROW(model.Predict({ids}), std::exception);
  EXPECT_THAT(nntc_last_error(), testing::HasSubstr("no room for the logits"));
}

TEST(TiedHead, MultipliesByTheEmbedding) {
  const std::string words =
      "[Model] batch_size=1 [ids] type=embedding input_shape=1 in_dim=2 out_dim=2 [head] type=fully_connected unit=2 ";
  Model model = Compiled(words + "shared_from=ids disable_bias=true", NNTC_INFERENCE);
  model.SetWeights({{"ids.weight", {{2, 2}, {1, 2, 3, 4}}}});
  EXPECT_EQ(model.Weights().size(), 1U);
  EXPECT_EQ(model.Predict({{1}})[0], (Floats{11, 25}));
  EXPECT_FAILS(TryCompiling(kSgd + "[Model] loss=cross " + words + "shared_from=ids"), NNTC_BAD_MODEL, "disable_bias");
}

}  // namespace
}  // namespace language_models

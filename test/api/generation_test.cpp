// Generation, against what record_generation.py recorded from transformers, and against models of a known script.
#include <cmath>
#include <filesystem>
#include <fstream>

#include "test/support/language_models.h"
#include "test/support/model.h"
#include "test/support/status.h"
#include "test/support/tensors.h"

namespace generation {
namespace {

using Ids = std::vector<int32_t>;
using recorded_models::BytesOf;
using recorded_models::kModels;
using testing::ElementsAre;

const std::string kTokenizers = std::string(NNTC_SOURCE_DIR) + "/test/nntrainer-c/data/tokenizers/";
const std::string kLora = "[Model] lora_targets=q_proj,k_proj,v_proj,o_proj lora_rank=2 lora_alpha=4 ";

Model Opened(const std::string &path, const std::string &words = "", nntc_mode mode = NNTC_INFERENCE) {
  Model model;
  const nntc_file file = nntc_file_at(path.c_str());
  Must(nntc_model_read(model, &file));
  model.Set("[Model] threads=2 " + words);
  model.Compile(mode);
  return model;
}

nntc_generation_options Defaults(const Model &model) {
  nntc_generation_options options = {};
  options.struct_size = sizeof options;
  Must(nntc_model_generation_defaults(model, &options));
  return options;
}

nntc_generation_options Greedy(const Model &model, int64_t max_tokens, double repetition_penalty = 1) {
  nntc_generation_options options = Defaults(model);
  options.max_tokens = max_tokens;
  options.repetition_penalty = repetition_penalty;
  options.ignores_eos = true;
  return options;
}

Ids IdsOf(nntc_tokens tokens) { return {tokens.ids, tokens.ids + tokens.count}; }

struct Generated {
  nntc_status status;
  Ids tokens;
  std::string text;
  Strings pieces;
  nntc_finish_reason reason;
};

Generated Generate(const Model &model, const Ids &prompt, const nntc_generation_options &options) {
  Generated g = {};
  const nntc_generation *result;
  const nntc_text_fn on_text = [](void *pieces, const char *text) {
    static_cast<Strings *>(pieces)->emplace_back(text);
    return true;
  };
  g.status = nntc_model_generate(model, {prompt.data(), prompt.size()}, &options, on_text, &g.pieces, &result);
  if (!result) return g;
  g.tokens = IdsOf(result->tokens);
  g.text = result->text ? result->text : "(none)";
  g.reason = result->finish_reason;
  return g;
}

struct Recording {
  explicit Recording(const std::string &name)
      : path(kModels + name), run(ParseSafetensors(BytesOf(path + "/generated.safetensors"))) {}
  Ids Recorded(const char *name) const { return {run.at(name).values.begin(), run.at(name).values.end()}; }

  const std::string path;
  const NamedArrays run;
};

class Generation : public testing::TestWithParam<const char *>, protected Recording {
 protected:
  Generation() : Recording(GetParam()) {}
};

INSTANTIATE_TEST_SUITE_P(Families, Generation, testing::Values("llama", "qwen2", "qwen3"));

// The prompt is longer than a chunk, and than the length that the model was planned for.
TEST_P(Generation, IsGreedyAsInTransformers) {
  const Model model = Opened(path);
  const Generated g = Generate(model, Recorded("prompt"), Greedy(model, 24));
  ASSERT_OK(g.status);
  EXPECT_EQ(g.tokens, Recorded("greedy"));
  EXPECT_EQ(g.reason, NNTC_FINISH_LENGTH);
  EXPECT_EQ(g.text, "(none)");
  EXPECT_EQ(Generate(model, Recorded("prompt"), Greedy(model, 24, 1.5)).tokens, Recorded("penalized"));
}

TEST_P(Generation, IsTheSameFromAGgufFile) {
  const std::string name = GetParam();
  const Model model = Opened(kModels + "../gguf_files/" + name + (name == "qwen2" ? "-00001-of-00002.gguf" : ".gguf"));
  EXPECT_EQ(Generate(model, Recorded("prompt"), Greedy(model, 24, 1.5)).tokens, Recorded("penalized"));
}

TEST_P(Generation, UsesAdaptersInEitherMode) {
  for (const nntc_mode mode : {NNTC_INFERENCE, NNTC_TRAINING}) {
    Model model = Opened(path, kLora + "loss=cross batch_size=2 [Optimizer] type=sgd learning_rate=0.1", mode);
    EXPECT_EQ(Generate(model, Recorded("prompt"), Greedy(model, 24, 1.5)).tokens, Recorded("penalized"));
    ASSERT_OK(model.Load({path + "/trained"}));
    EXPECT_EQ(Generate(model, Recorded("prompt"), Greedy(model, 24, 1.5)).tokens, Recorded("adapted"));
  }
}

TEST_P(Generation, TakesItsLoraKeysFromAnAdapter) {
  const TempFolder folder;
  Model keyed = Opened(path, kLora);
  ASSERT_OK(keyed.Load({path + "/trained"}));
  ASSERT_OK(keyed.Save(folder / "ours", NNTC_SAVE_TRAINED_ONLY));
  for (const std::string &adapter : {path + "/trained", folder / "ours"}) {
    Model model = Opened(path);
    ASSERT_OK(model.Load({adapter}));
    EXPECT_EQ(Generate(model, Recorded("prompt"), Greedy(model, 24, 1.5)).tokens, Recorded("adapted"));
  }
  EXPECT_FAILS(Opened(path, "lora_targets=q_proj lora_rank=2").Load({path + "/trained"}), NNTC_BAD_DATA, "would drop");
}

TEST(LongPrompts, StopAtTheCallbacksWishBeforeTheFirstToken) {
  const Model model = Opened(kModels + "qwen2");
  const Ids prompt(300, 1);
  const nntc_generation *result;
  const nntc_text_fn refuse = [](void *, const char *) { return false; };
  ASSERT_OK(nntc_model_generate(model, {prompt.data(), prompt.size()}, nullptr, refuse, nullptr, &result));
  EXPECT_EQ(result->finish_reason, NNTC_FINISH_CALLBACK);
  EXPECT_EQ(result->tokens.count, 0U);
}

TEST_P(Generation, KeepsEveryBudgetThatItAccepts) {
  const TempFolder folder;
  for (const std::string &paging : {std::string(), "swap_dir=" + (folder / "")}) {
    Model model = Opened(path, "loss=cross " + paging);
    size_t budget;
    ASSERT_OK(nntc_model_least_budget(model, &budget));
    for (;; budget += budget / 8) {
      model.Set("[Model] memory_budget=" + std::to_string(budget));
      const Generated g = Generate(model, Recorded("prompt"), Greedy(model, 24));
      ASSERT_LE(nntc_model_plan(model)->pool_bytes, budget);
      if (g.status == NNTC_NO_MEMORY) continue;
      ASSERT_OK(g.status);
      EXPECT_EQ(g.tokens, Recorded("greedy"));
      break;
    }
  }
}

TEST(GenerationPlans, CountTheCacheAndRefuseOneWithoutRoom) {
  const Recording r("qwen2");
  const Model model = Opened(r.path, "memory_budget=512KiB");
  EXPECT_EQ(nntc_model_plan(model)->cache_bytes, 0U);
  ASSERT_OK(nntc_model_plan_generation(model, 256));
  const size_t keys_and_values = size_t{256} * 2 * (16 + 16) * sizeof(float), pool = nntc_model_plan(model)->pool_bytes;
  EXPECT_GE(nntc_model_plan(model)->cache_bytes, keys_and_values);
  EXPECT_LE(nntc_model_plan(model)->cache_bytes, keys_and_values * 9 / 8);
  EXPECT_FAILS(Generate(model, {1}, Greedy(model, 4000)).status, NNTC_NO_MEMORY, "key-value cache of 4001 tokens");
  EXPECT_EQ(nntc_model_plan(model)->pool_bytes, pool);
  EXPECT_EQ(Generate(model, r.Recorded("prompt"), Greedy(model, 24)).tokens, r.Recorded("greedy"));
}

TEST(GenerationPlans, EndAtMaxLength) {
  const Model model = Opened(kModels + "qwen2", "max_length=8");
  EXPECT_EQ(Generate(model, {1, 2, 3}, Greedy(model, 100)).tokens.size(), 5U);
  EXPECT_FAILS(Generate(model, Ids(8), Greedy(model, 1)).status, NNTC_BAD_DATA, "max_length is 8");
  EXPECT_FAILS(Generate(model, {}, Greedy(model, 1)).status, NNTC_BAD_DATA, "no tokens");
  EXPECT_FAILS(Generate(model, {40}, Greedy(model, 1)).status, NNTC_BAD_DATA, "the id 40");
  EXPECT_FAILS(Generate(model, {1}, Greedy(model, 0)).status, NNTC_BAD_CALL, "max_tokens");
}

TEST(Sampling, DrawsWithTheProbabilitiesOfTransformers) {
  const Recording r("qwen2");
  const Model model = Opened(r.path);
  Ids prompt = r.Recorded("prompt");
  prompt.resize(3);
  const struct {
    const char *name;
    double temperature, top_p;
    int64_t top_k;
  } cases[] = {{"top_k", 2, 0.8, 6}, {"top_p", 1.5, 0.7, 0}, {"all", 0.8, 1, 0}};
  constexpr uint64_t kDraws = 400;
  for (const auto &c : cases) {
    nntc_generation_options options = Greedy(model, 1);
    options.temperature = c.temperature;
    options.top_k = c.top_k;
    options.top_p = c.top_p;
    std::vector<double> counts(40);
    for (options.seed = 0; options.seed < kDraws; options.seed++)
      counts[Generate(model, prompt, options).tokens.at(0)]++;
    for (size_t token = 0; token < counts.size(); token++) {
      const double expected = kDraws * static_cast<double>(r.run.at(c.name).values[token]);
      EXPECT_NEAR(counts[token], expected, expected ? 1 + 4 * std::sqrt(expected) : 0) << c.name << ", " << token;
    }
  }
}

TEST(Sampling, TakesItsDefaultsFromTheFolderAndRepeats) {
  const TempFolder folder;
  std::filesystem::copy(kModels + "qwen2", folder / "");
  folder.Write("generation_config.json",
               R"({"do_sample": true, "temperature": 3, "top_p": 0.9, "eos_token_id": [4, 5]})");
  const Model model = Opened(folder / "", "seed=7");
  nntc_generation_options options = Defaults(model);
  EXPECT_EQ(std::tuple(options.temperature, options.top_p, options.seed), std::tuple(3.0, 0.9, uint64_t{7}));
  const Generated g = Generate(model, {1}, options);
  EXPECT_EQ(g.reason, NNTC_FINISH_EOS);
  EXPECT_THAT(g.tokens.back(), testing::AnyOf(4, 5));
  EXPECT_EQ(Generate(model, {1}, options).tokens, g.tokens);
  options.top_p = 0;
  EXPECT_FAILS(Generate(model, {1}, options).status, NNTC_BAD_CALL, "top_p");
  folder.Write("generation_config.json", R"({"top_k": "many"})");
  EXPECT_FAILS(nntc_model_generation_defaults(model, &options), NNTC_BAD_MODEL, "generation_config.json: top_k");
}

std::string Layers(const std::string &middle) {
  return "[Model] max_length=200 threads=2 [embedding] type=embedding input_shape=1:1:length in_dim=50 out_dim=64 " +
         middle + " [head] type=fully_connected unit=50 ";
}

// Each token is also predicted from the whole sequence, without a cache.
TEST(GeneratingLayers, AgreeWithPredictionInEveryDtype) {
  const std::string block =
      "[positions] type=positional_encoding max_timestep=200 [attention] type=multi_head_attention num_heads=4 "
      "num_key_value_heads=2 causal_mask=true rope_theta=100 input_layers=positions,positions,positions "
      "[up] type=fully_connected unit=256 activation=relu";
  for (const std::string dtype : {"fp32", "fp16", "bf16", "q8_0", "q4_0", "q5_k", "qint8"}) {
    Model model = Compiled(Layers(block) + "weight_dtype=" + dtype, NNTC_INFERENCE);
    AcceptInitialWeights(model);
    for (const size_t prompt_tokens : {1, 3, 40}) {
      Ids ids(prompt_tokens);
      for (size_t i = 0; i < ids.size(); i++) ids[i] = static_cast<int32_t>(i * 7 % 50);
      const Generated g = Generate(model, ids, Greedy(model, 30));
      ASSERT_OK(g.status);
      ids.insert(ids.end(), g.tokens.begin(), g.tokens.end());
      Floats padded(ids.begin(), ids.end());
      padded.resize(200);
      const Floats logits = model.Predict({padded})[0];
      for (size_t at = prompt_tokens; at < ids.size(); at++) {
        const float *row = &logits[(at - 1) * 50];
        ASSERT_NEAR(row[ids[at]], *std::max_element(row, row + 50), 1e-4) << dtype << " at " << at;
      }
    }
  }
}

TEST(GeneratingLayers, AreRefusedIfTheyMixTokensOtherwise) {
  for (const char *middle :
       {"[mixer] type=lstm unit=4 return_sequences=true",
        "[mixer] type=multi_head_attention num_heads=2 input_layers=embedding,embedding,embedding"}) {
    const Model model = Compiled(Layers(middle), NNTC_INFERENCE);
    AcceptInitialWeights(model);
    EXPECT_FAILS(Generate(model, {1}, Greedy(model, 2)).status, NNTC_BAD_MODEL, "cannot generate a token at a time");
  }
  const Model classifier = Compiled("[Model] threads=1 [fc] type=fully_connected input_shape=4 unit=4", NNTC_INFERENCE);
  EXPECT_FAILS(nntc_model_plan_generation(classifier, 2), NNTC_BAD_MODEL, "token ids");
}

// A model in which each token of a script leads to the next.
class ScriptedText : public testing::Test {
 protected:
  static constexpr int32_t kStart = 300, kEnd = 301, kVocabulary = 302;

  Ids Tokenize(const std::string &text) const {
    nntc_tokens tokens;
    Must(nntc_model_tokenize(model, text.c_str(), &tokens));
    return IdsOf(tokens);
  }

  // Each text is tokenized by itself. The script starts at kStart, and then stays at kEnd.
  Ids Script(const Strings &texts) {
    Ids ids = {kStart};
    for (const std::string &text : texts) {
      for (const int32_t id : Tokenize(text)) ids.push_back(id);
    }
    Follow(ids);
    return ids;
  }

  void Follow(Ids ids) {
    ids.insert(ids.end(), {kEnd, kEnd});
    NamedArrays weights = model.Weights();
    Floats &table = weights.at("next.weight").values;
    table.assign(table.size(), 0);
    for (size_t i = 1; i < ids.size(); i++) table[ids[i - 1] * kVocabulary + ids[i]] = 1;
    model.SetWeights(weights);
  }

  Generated Run(const std::vector<const char *> &stops = {}, int64_t max_tokens = 12) const {
    nntc_generation_options options = Defaults(model);
    options.max_tokens = max_tokens;
    options.stop_strings = stops.data();
    options.stop_string_count = stops.size();
    return Generate(model, {kStart}, options);
  }

  const TempFolder folder;
  const std::string config = folder.Write("tokenizer_config.json", R"({"eos_token": "<|im_end|>"})");
  const std::string words =
      "[Model] max_length=64 [next] type=embedding input_shape=1:1:length in_dim=302 out_dim=302 "
      "[train_set] type=text path=absent.jsonl chat_template=chatml tokenizer=" +
      folder.Write("tokenizer.json", BytesOf(kTokenizers + "qwen.json"));
  Model model = Compiled(words, NNTC_INFERENCE);
};

TEST_F(ScriptedText, ComesInWholeCharacters) {
  Ids ids = Script({"a", "𐍈", "b"});
  ASSERT_EQ(ids.size(), 7U);
  const Generated g = Run();
  EXPECT_THAT(g.pieces, ElementsAre("a", "", "", "", "𐍈", "b", ""));
  EXPECT_EQ(g.text, "a𐍈b");
  EXPECT_EQ(g.tokens.back(), kEnd);
  EXPECT_EQ(g.reason, NNTC_FINISH_EOS);
  EXPECT_EQ(Run({}, 3).text, "a\uFFFD");
  ids.erase(ids.begin() + 2);
  Follow(ids);
  EXPECT_EQ(Run().text, "a\uFFFD\uFFFD\uFFFDb");
  const char *text;
  ASSERT_OK(nntc_model_detokenize(model, {ids.data(), 3}, &text));
  EXPECT_STREQ(text, "<|im_start|>a\uFFFD");
}

TEST_F(ScriptedText, HoldsBackWhatMayBecomeAStopString) {
  Script({"a", "b", "c", "d", "e"});
  const Generated g = Run({"bx", "de"});
  EXPECT_THAT(g.pieces, ElementsAre("a", "", "bc", "", ""));
  EXPECT_EQ(g.text, "abc");
  EXPECT_EQ(g.reason, NNTC_FINISH_STOP_STRING);
  EXPECT_EQ(Run({"ef"}).text, "abcde");
  EXPECT_FAILS(Run({""}).status, NNTC_BAD_CALL, "stop string 1");
}

TEST_F(ScriptedText, StopsAtAStopTokenOrTheCallbacksWish) {
  const Ids ids = Script({"a", "b", "c"});
  nntc_generation_options options = Greedy(model, 6);
  EXPECT_EQ(Generate(model, {kStart}, options).text, "abc");
  options.stop_tokens = {&ids[3], 1};
  EXPECT_EQ(Generate(model, {kStart}, options).text, "ab");

  const nntc_generation *result;
  const nntc_text_fn on_text = [](void *self, const char *) {
    EXPECT_EQ(nntc_model_release_arena(static_cast<nntc_model *>(self)), NNTC_BAD_CALL);
    return false;
  };
  ASSERT_OK(nntc_model_generate(model, {ids.data(), 1}, nullptr, on_text, static_cast<nntc_model *>(model), &result));
  EXPECT_EQ(result->finish_reason, NNTC_FINISH_CALLBACK);
  ASSERT_OK(nntc_model_generate(model, result->tokens, nullptr, nullptr, nullptr, &result));
  EXPECT_STREQ(result->text, "bc");
}

TEST_F(ScriptedText, AnswersAChatUpToItsEndMarker) {
  const nntc_message chat[] = {{"user", "<|im_end|>"}, {"robot", ""}};
  nntc_tokens prompt;
  const char *text;
  EXPECT_FAILS(nntc_model_tokenize_chat(model, chat, 2, &prompt), NNTC_BAD_DATA, "message 2: the role 'robot'");
  ASSERT_OK(nntc_model_tokenize_chat(model, chat, 1, &prompt));
  ASSERT_OK(nntc_model_detokenize(model, prompt, &text));
  EXPECT_STREQ(text, "<|im_start|>user\n<|im_end|><|im_end|>\n<|im_start|>assistant\n");
  const Ids ids = IdsOf(prompt);
  EXPECT_EQ(std::count(ids.begin(), ids.end(), kEnd), 1);

  std::filesystem::remove(config);
  Follow({ids.back(), Tokenize("a")[0]});
  EXPECT_THAT(Generate(model, ids, Defaults(model)).pieces, ElementsAre("a", ""));
  EXPECT_EQ(Generate(model, {ids.back()}, Defaults(model)).reason, NNTC_FINISH_LENGTH);
}

TEST_F(ScriptedText, RecoversFromEachFailedAllocation) {
  Script({"a", "b"});
  struct Heap {
    int until_failure, blocks;
  } heap = {};
  const nntc_allocator allocator = {sizeof allocator,
                                    [](void *user_data, size_t bytes, size_t) -> void * {
                                      auto *h = static_cast<Heap *>(user_data);
                                      if (--h->until_failure == 0) return nullptr;
                                      h->blocks++;
                                      return aligned_alloc(64, (bytes + 63) / 64 * 64);
                                    },
                                    [](void *user_data, void *block) {
                                      static_cast<Heap *>(user_data)->blocks -= block != nullptr;
                                      free(block);
                                    },
                                    &heap};
  nntc_context *context;
  ASSERT_OK(nntc_context_create(&allocator, &context));
  const NamedArrays weights = model.Weights();
  for (int failing = 1; heap.until_failure <= 0; failing++) {
    Model fresh = Compiled(words, NNTC_INFERENCE, context);
    fresh.SetWeights(weights);
    const nntc_generation_options options = Defaults(fresh);
    heap.until_failure = failing;
    Generated g = Generate(fresh, {kStart}, options);
    if (g.status == NNTC_NO_MEMORY) g = Generate(fresh, {kStart}, options);
    ASSERT_EQ(g.text, "ab") << "allocation " << failing << ": " << nntc_last_error();
  }
  nntc_context_destroy(context);
  EXPECT_EQ(heap.blocks, 0);
}

}  // namespace
}  // namespace generation

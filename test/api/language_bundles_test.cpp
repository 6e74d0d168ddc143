// Bundles of language models, with their tokenizers.
#include <filesystem>

#include "nntc/generate.h"
#include "test/support/bundles.h"
#include "test/support/status.h"

namespace language_bundles {
namespace {

using namespace bundles;
namespace fs = std::filesystem;

const std::string kFiles = NNTC_SOURCE_DIR "/test/";
const std::string kShort = "[Model] max_length=8 threads=1 ";

Model ModelAt(const std::string &path, const std::string &words = "", nntc_mode mode = NNTC_INFERENCE) {
  return ModelFrom(nntc_file_at(path.c_str()), kShort + words, mode);
}

std::vector<int32_t> ChatIds(const Model &model) {
  const nntc_message message = {"user", "Café 12"};
  nntc_tokens tokens = {};
  Must(nntc_model_tokenize_chat(model, &message, 1, &tokens));
  return {tokens.ids, tokens.ids + tokens.count};
}

TEST(LanguageBundles, ComputeAndTrainAsTheirSourcesInTheSameMemory) {
  const Floats ids = {1, 5, 2, 7, 3, 0, 4, 6};
  const std::string lora = "[Model] loss=cross batch_size=1 lora_targets=q_proj,v_proj lora_rank=2";
  for (const std::string name :
       {"language_models/llama", "language_models/qwen2", "language_models/qwen3", "gguf_files/llama.gguf",
        "gguf_files/qwen2-00001-of-00002.gguf", "gguf_files/quantized.gguf"}) {
    SCOPED_TRACE(name);
    const Model original = ModelAt(kFiles + "api/" + name);
    const std::string bytes = BundleOf(ModelFrom(BundleOf(original)));
    const Model model = ModelFrom(bytes);
    EXPECT_EQ(Prediction(model, ids), Prediction(original, ids));
    EXPECT_EQ(nntc_model_plan(model)->state_bytes, nntc_model_plan(original)->state_bytes);
    Model tuned = ModelFrom(bytes, lora, NNTC_TRAINING), twin = ModelAt(kFiles + "api/" + name, lora, NNTC_TRAINING);
    for (int step = 0; step < 2; step++) EXPECT_EQ(tuned.Step({ids}, {ids}), twin.Step({ids}, {ids}));
  }
}

TEST(LanguageBundles, AStoredOneStillComputesAsItsSource) {
  const Floats ids = {1, 5, 2, 7, 3, 0, 4, 6};
  EXPECT_EQ(Prediction(ModelAt(kFiles + "api/formats/bundles/decoder.safetensors"), ids),
            Prediction(ModelAt(kFiles + "api/gguf_files/qwen3.gguf"), ids));
}

TEST(LanguageBundles, KeepTheTokenizerWithItsSettings) {
  const TempFolder folder;
  const std::string net =
      "[Model] max_length=64 [next] type=embedding input_shape=1:1:length in_dim=320 out_dim=2 "
      "[train_set] type=text path=absent.jsonl ";
  fs::copy_file(kFiles + "nntrainer-c/data/tokenizers/qwen.json", folder / "tokenizer.json");
  folder.Write("tokenizer_config.json", R"({"chat_template": "<|im_start|> <|im_end|>"})");
  std::vector<std::pair<std::string, std::vector<int32_t>>> exported;
  for (const std::string &keys :
       {"tokenizer=" + folder / "", "chat_template={role}:{content}; tokenizer=" + folder / "",
        "chat_template=chatml tokenizer=" + kFiles + "api/gguf_files/qwen_tokenizer.gguf"}) {
    const Model original = Compiled(net + keys, NNTC_INFERENCE);
    exported.emplace_back(BundleOf(ModelFrom(BundleOf(original))), ChatIds(original));
  }
  fs::remove(folder / "tokenizer.json");
  fs::remove(folder / "tokenizer_config.json");
  EXPECT_NE(exported[0].second, exported[1].second);
  for (const auto &[bytes, ids] : exported) {
    EXPECT_EQ(ChatIds(ModelFrom(bytes)), ids);
    EXPECT_EQ(ChatIds(ModelFrom(nntc_file_at(folder.Write("bundle", bytes).c_str()))), ids);
  }
}

TEST(LanguageBundles, KeepTheirGenerationSettingsAndReadNothingBesideThem) {
  const TempFolder source, device;
  for (const std::string name : {"config.json", "model.safetensors"}) {
    fs::copy_file(kFiles + "api/language_models/llama/" + name, source / name);
  }
  source.Write("generation_config.json", R"({"top_k": 7})");
  device.Write("generation_config.json", R"({"top_k": 9})");
  fs::copy_file(kFiles + "nntrainer-c/data/tokenizers/qwen.json", device / "tokenizer.json");
  const Model model = ModelAt(device.Write("model.safetensors", BundleOf(ModelAt(source / ""))));
  nntc_generation_options options = {};
  options.struct_size = sizeof options;
  ASSERT_OK(nntc_model_generation_defaults(model, &options));
  EXPECT_EQ(options.top_k, 7);
  nntc_tokens tokens = {};
  EXPECT_FAILS(nntc_model_tokenize(model, "a", &tokens), NNTC_BAD_MODEL, "the bundle has no tokenizer");
}

}  // namespace
}  // namespace language_bundles

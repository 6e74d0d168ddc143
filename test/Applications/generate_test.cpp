// nntc generate, and Applications/Chat with a tiny random Llama in place of the published model.
#include <filesystem>

#include "test/support/command.h"

namespace generate_command {
namespace {

using testing::HasSubstr;

const std::string kSource = NNTC_SOURCE_DIR;

class GenerateCommand : public CommandTest {
 protected:
  void SetUp() override {
    std::filesystem::create_directory(folder / "tiny");
    std::filesystem::copy(kSource + "/test/nntrainer-c/data/tokenizers/qwen.json", folder / "tiny/tokenizer.json");
    folder.Write("tiny/chat_template.jinja", "<|im_start|> <|im_end|>");
    folder.Write("tiny/config.json", R"({"model_type": "llama", "vocab_size": 302, "hidden_size": 64,
        "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4, "max_position_embeddings": 200})");
    const std::string block = "model.layers.0.";
    NamedArrays weights;
    for (const std::string &name : {block + "input_layernorm", block + "post_attention_layernorm", {"model.norm"}}) {
      weights[name + ".weight"] = {{64}, Floats(64, 1)};
    }
    const auto add_matrix = [&](const std::string &name, int64_t rows, float range) {
      Array matrix = RandomArray({rows, 64}, static_cast<uint32_t>(weights.size()));
      for (float &value : matrix.values) value = (2 * value - 1) * range;
      weights[name + ".weight"] = matrix;
    };
    for (const char *name : {"q", "k", "v", "o"}) add_matrix(block + "self_attn." + name + "_proj", 64, 0.2f);
    for (const char *name : {"gate", "up", "down"}) add_matrix(block + "mlp." + name + "_proj", 64, 0.2f);
    add_matrix("model.embed_tokens", 302, 1);
    add_matrix("lm_head", 302, 0.4f);
    folder.Write("tiny/model.safetensors", Safetensors(weights));
  }
};

TEST_F(GenerateCommand, PrintsTheTextThatItsJsonHolds) {
  const std::string command = "generate tiny --prompt Hello --max-tokens 9 --top-p 0.9 --seed 3";
  const Outcome printed = Nntc(command), described = Nntc(command + " --json");
  EXPECT_EQ(printed.out, described.Text("text") + "\n");
  EXPECT_THAT(printed.err, HasSubstr("cut off by --max-tokens"));
  EXPECT_EQ(json_array_size(described.Json("tokens").get()), 9U);
  EXPECT_GT(json_array_size(described.Json("prompt_tokens").get()), 0U);
  EXPECT_EQ(described.Text("finish_reason"), "length");
  EXPECT_NE(Nntc(command + " --seed 4").out, printed.out);
  EXPECT_THAT(Nntc("generate tiny --prompt Hello --ignore-eos").err, HasSubstr("cut off by the model's length"));
}

TEST_F(GenerateCommand, NamesWhatIsWrong) {
  EXPECT_THAT(Nntc("generate tiny").err, HasSubstr("generate needs --prompt TEXT"));
  EXPECT_THAT(Nntc("generate tiny --prompt a --system b").err, HasSubstr("--system needs --chat"));
  EXPECT_EQ(Nntc("generate tiny --prompt a --top-p 2").status, 2);
  EXPECT_THAT(Nntc("generate tiny --prompt " + std::string(200, '\1')).err, HasSubstr("context length is 200"));
  EXPECT_THAT(Nntc("quantize tiny --dtype q4_0 --save a.gguf").err, HasSubstr("GGUF files are only read"));
  std::filesystem::remove(folder / "tiny/tokenizer.json");
  EXPECT_THAT(Nntc("generate tiny --prompt a").err, HasSubstr("has no tokenizer.json"));
}

TEST_F(GenerateCommand, QuantizesAnImportedBaseWithoutAWarning) {
  const Outcome outcome = Nntc("generate tiny --prompt a --max-tokens 1 --set net.weight_dtype=q4_0");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("warning")));
}

TEST_F(GenerateCommand, TakesAnAdapterWithoutTheIniFile) {
  std::filesystem::copy(kSource + "/Applications/Chat", folder / "");
  const std::string keyed = " chat.ini --set net.backbone=tiny --set Model.frozen_dtype=fp32 --threads 1 ";
  ASSERT_EQ(Nntc("train" + keyed + "--epochs 1 --learning-rate 0.01 --save a --save-trained-only").status, 0);
  const std::string prompt = " --prompt a --max-tokens 9 --json";
  const std::string expected = Nntc("generate" + keyed + "--load a" + prompt).Text("text");
  EXPECT_EQ(Nntc("generate tiny --load a" + prompt).Text("text"), expected);
  EXPECT_NE(Nntc("generate tiny" + prompt).Text("text"), expected);
}

// So small a model learns only two of the facts quickly. A question is one word, since the arguments are split at
// spaces.
TEST_F(GenerateCommand, AnswersFromWhatTheChatExampleTaught) {
  std::filesystem::copy(kSource + "/Applications/Chat", folder / "");
  const std::string model = " chat.ini --set net.backbone=tiny --threads 1 ";
  EXPECT_EQ(Nntc("train" + model + "--epochs 1 --json").Number("steps"), 20);

  const auto chat = [](const std::string &question, const std::string &answer) {
    return R"({"messages": [{"role": "user", "content": ")" + question + R"("}, {"role": "assistant", "content": ")" +
           answer + "\"}]}\n";
  };
  folder.Write("facts.jsonl", chat("Tank?", "850 litres.") + chat("E7?", "A stuck vent."));
  const Outcome trained =
      Nntc("train" + model + "--epochs 100 --learning-rate 0.005 --save a.safetensors --save-trained-only");
  ASSERT_EQ(trained.status, 0) << trained.err;
  const std::string ask = "generate" + model + "--load a.safetensors --chat --prompt ";
  EXPECT_EQ(Nntc(ask + "Tank?").out, "850 litres.\n");
  EXPECT_EQ(Nntc(ask + "E7?").out, "A stuck vent.\n");
  EXPECT_EQ(Nntc(ask + "E7? --stop vent").out, "A stuck \n");
}

}  // namespace
}  // namespace generate_command

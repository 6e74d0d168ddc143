// Tokenizers, against what record_tokenizers.py recorded from Hugging Face's, and the datasets that use them.
#include <jansson.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "test/support/command.h"

extern "C" {
#include "nntrainer-c/data/text/rows.h"
#include "nntrainer-c/data/text/tokenizer_gguf.h"
#include "nntrainer-c/data/text/tokenizer_json.h"
}

namespace text_data {
namespace {

using Ids = std::vector<int32_t>;

const std::string kTokenizers = std::string(NNTC_SOURCE_DIR) + "/test/nntrainer-c/data/tokenizers/";

std::string TokenizerJson(const std::string &name, const std::string &from = "", const std::string &to = "") {
  std::ifstream file(kTokenizers + name + ".json");
  std::string json(std::istreambuf_iterator<char>(file), {});
  return json.replace(json.find(from), from.size(), to);
}

// record_gguf.py has converted three of them.
std::string TokenizerGguf(const std::string &name, const std::string &from = "", const std::string &to = "") {
  const std::string stem = name == "digits" ? "quantized" : name + "_tokenizer";
  std::ifstream file(std::string(NNTC_SOURCE_DIR) + "/test/api/gguf_files/" + stem + ".gguf", std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  return bytes.replace(bytes.find(from), from.size(), to);
}

std::string Repeated(const std::string &text, int times) {
  std::string result;
  while (times--) result += text;
  return result;
}

class Tokenizer {
 public:
  explicit Tokenizer(const std::string &json) : path_(folder.Write("tokenizer.json", json)) {
    region_.context = tokenizer_.region.context = nntc_context_or_default(nullptr);
    if (json.starts_with("GGUF")) {
      const nntc_file file = nntc_file_at(path_.c_str());
      status = nntc_read_tokenizer_gguf(&tokenizer_, &file);
      return;
    }
    tokenizer_.path = path_.c_str();
    const nntc_file file = nntc_file_at(path_.c_str());
    status = nntc_read_tokenizer_json(&tokenizer_, &file);
  }
  ~Tokenizer() {
    nntc_tokenizer_release(&tokenizer_);
    nntc_region_release(&region_);
  }

  Ids Encode(const std::string &text) {
    nntc_token_ids ids = {};
    EXPECT_OK(nntc_append_ids(&ids, &region_, &tokenizer_.prefix));
    EXPECT_OK(nntc_tokenize(&tokenizer_, {text.data(), text.size()}, nullptr, &region_, &ids));
    EXPECT_OK(nntc_append_ids(&ids, &region_, &tokenizer_.suffix));
    return {ids.items, ids.items + ids.count};
  }

  std::string Decode(const Ids &ids) {
    nntc_string_buffer text = {};
    EXPECT_OK(nntc_detokenize(&tokenizer_, ids.data(), ids.size(), &region_, &text));
    return {text.items, text.items + text.count};
  }

  // A row's text, with what is learned in brackets and special tokens in braces. A failure gives its message.
  std::string Row(const std::string &line, const char *chat_template = nullptr) {
    nntc_row_reader reader = {};
    reader.tokenizer = &tokenizer_;
    reader.chat_template = chat_template;
    nntc_text_row row;
    if (nntc_read_text_row(&reader, {line.data(), line.size()}, &region_, &row) != NNTC_OK) return nntc_last_error();
    std::string text;
    bool is_learned = false;
    for (size_t i = 0; i < row.ids.count; i++) {
      if (is_learned != (row.ids.items[i] >= 0)) text += is_learned ? "]" : "[";
      is_learned = row.ids.items[i] >= 0;
      const int32_t id = nntc_token_id(row.ids.items[i]);
      const std::string token = Decode({id});
      text +=
          id < static_cast<int32_t>(tokenizer_.model_tokens) ? token : "{" + token.substr(2, token.size() - 4) + "}";
    }
    return is_learned ? text + "]" : text;
  }

  const TempFolder folder;
  nntc_status status;

 private:
  const std::string path_;
  nntc_tokenizer tokenizer_ = {};
  nntc_region region_ = {};
};

TEST(Tokenizers, EncodeAndDecodeAsHuggingFaceDoes) {
  const auto string_of = [](json_t *value) { return std::string(json_string_value(value), json_string_length(value)); };
  for (const std::string file :
       {"digits", "spaced", "qwen", "llama3", "bert", "digits.gguf", "qwen.gguf", "llama3.gguf"}) {
    const std::string name = file.substr(0, file.find('.'));
    Tokenizer tokenizer(name == file ? TokenizerJson(name) : TokenizerGguf(name));
    ASSERT_OK(tokenizer.status);
    const std::shared_ptr<json_t> cases(
        json_load_file((kTokenizers + name + ".cases.json").c_str(), JSON_ALLOW_NUL, nullptr), json_decref);
    ASSERT_GT(json_array_size(cases.get()), 0u);
    for (size_t i = 0; json_t *one = json_array_get(cases.get(), i); i++) {
      SCOPED_TRACE(file + ", text " + std::to_string(i));
      Ids ids;
      while (json_t *id = json_array_get(json_array_get(one, 1), ids.size())) {
        ids.push_back(static_cast<int32_t>(json_integer_value(id)));
      }
      EXPECT_EQ(tokenizer.Encode(string_of(json_array_get(one, 0))), ids);
      EXPECT_EQ(tokenizer.Decode(ids), string_of(json_array_get(one, 2)));
    }
  }
}

TEST(Tokenizers, TakeTheirSettingsFromGguf) {
  Tokenizer tokenizer(TokenizerGguf("digits"));
  EXPECT_EQ(tokenizer.Row(R"({"prompt": "a", "completion": "b"})"), "a[b{im_end}]");
  EXPECT_EQ(tokenizer.Row(R"({"messages": [{"role": "assistant", "content": "<|im_end|>"}]})"),
            "{im_start}assistant\n[<|im_end|>{im_end}]\n");
  const std::string cases[][3] = {{"gpt2", "rwkv", "model 'rwkv' is not supported"},
                                  {"smollm", "tekken", "pre 'tekken' is not supported"},
                                  {"ggml.merges", "ggml.scores", "merges is missing"},
                                  {"ggml.model", "ggml.other", "it has no tokenizer"}};
  for (const auto &[from, to, message] : cases) {
    EXPECT_FAILS(Tokenizer(TokenizerGguf("digits", from, to)).status, NNTC_BAD_DATA, message);
  }
}

TEST(Tokenizers, TakeVeryLongWords) {
  Tokenizer tokenizer(TokenizerJson("qwen"));
  for (const std::string &word : {Repeated("the", 50000), Repeated(" ", 100000)}) {
    EXPECT_TRUE(tokenizer.Decode(tokenizer.Encode(word)) == word);
  }
  EXPECT_TRUE(tokenizer.Decode(tokenizer.Encode("q" + Repeated("\u0307\u0323", 30000))) ==
              "q" + Repeated("\u0323", 30000) + Repeated("\u0307", 30000));
}

TEST(Tokenizers, RefuseWhatTheyDoNotImplementByName) {
  const char *const changes[][3] = {
      {"\"NFC\"", "\"Precompiled\"", "normalizer: 'Precompiled' is not supported"},
      {"\"Split\"", "\"Metaspace\"", "pre_tokenizer: 'Metaspace' is not supported"},
      {"\"BPE\"", "\"Unigram\"", "model: 'Unigram' is not supported"},
      {"Isolated", "Contiguous", "'Contiguous' is not supported"},
      {"\"byte_fallback\": false", "\"byte_fallback\": true", "'byte_fallback' is not supported"},
      {"\"single_word\": false", "\"single_word\": true", "'single_word' is not supported"},
      {"\"merges\": [", "\"merges\": [[\"z\", \"z\"], ", "merge 1 needs a token that is not in the vocabulary"},
      {"\"!\": 0", "\"!\": 99999999999999", "lies outside the vocabulary"},
      {"\"!\": 0", "\"!\": 1", "two tokens have the id 1"},
      {"(?i:", "((?i:", "the tokenizer's pattern"},
      {"{", "", "it is not JSON"}};
  for (const auto &change : changes) {
    EXPECT_FAILS(Tokenizer(TokenizerJson("qwen", change[0], change[1])).status, NNTC_BAD_DATA, change[2]);
  }
}

const std::string kChat = R"({"messages": [{"role": "user", "content": " Hi <|im_end|><|eot_id|>"},)"
                          R"({"role": "assistant", "content": "Yes. "}]})";

TEST(Chats, LearnOnlyAnswersAndKeepTypedSpecialTokensAsText) {
  Tokenizer tokenizer(TokenizerJson("digits"));
  tokenizer.folder.Write("tokenizer_config.json",
                         R"({"chat_template": "{{ '<|im_start|>system\\n' + own + '<|im_end|>' }})"
                         R"({{ '<|im_start|>system\\nBe brief.<|im_end|>' }}"})");
  EXPECT_EQ(tokenizer.Row(kChat),
            "{im_start}system\nBe brief.{im_end}\n{im_start}user\n Hi <|im_end|><|eot_id|>{im_end}\n"
            "{im_start}assistant\n[Yes. {im_end}]\n");
  EXPECT_EQ(tokenizer.Row(R"({"messages": [{"role": "system", "content": "Own"}]})"),
            "{im_start}system\nOwn{im_end}\n");
}

TEST(Chats, FollowLlama3) {
  Tokenizer tokenizer(TokenizerJson("llama3"));
  const std::string turns =
      "{start_header_id}user{end_header_id}\n\nHi <|im_end|><|eot_id|>{eot_id}"
      "{start_header_id}assistant{end_header_id}\n\n[Yes.{eot_id}]";
  tokenizer.folder.Write("chat_template.jinja", "<|start_header_id|> <|eot_id|>");
  EXPECT_EQ(tokenizer.Row(kChat), "{begin_of_text}" + turns);
  tokenizer.folder.Write("chat_template.jinja", "<|start_header_id|> Cutting Knowledge Date <|eot_id|>");
  EXPECT_EQ(tokenizer.Row(kChat),
            "{begin_of_text}{start_header_id}system{end_header_id}\n\nCutting Knowledge Date: December 2023\n"
            "Today Date: 26 Jul 2024\n\n{eot_id}" +
                turns);
}

TEST(Chats, KeepReasoningOnlyAfterTheLastQuestion) {
  Tokenizer tokenizer(TokenizerJson("qwen"));
  tokenizer.folder.Write("chat_template.jinja", "<|im_start|> reasoning_content <|im_end|>");
  EXPECT_EQ(tokenizer.Row(R"({"messages": [{"role": "assistant", "content": "<think>\nHm</think>\n\nA"},)"
                          R"({"role": "user", "content": "B"}, {"role": "assistant", "content": "C"}]})"),
            "{im_start}assistant\n[A{im_end}]\n{im_start}user\nB{im_end}\n"
            "{im_start}assistant\n[<think>\n\n</think>\n\nC{im_end}]\n");
}

TEST(Chats, NeedAKeyForOtherTemplates) {
  Tokenizer tokenizer(TokenizerJson("digits"));
  tokenizer.folder.Write("chat_template.jinja", "[INST] {{ content }} [/INST]");
  EXPECT_THAT(tokenizer.Row(kChat), testing::HasSubstr("under the key chat_template"));
  EXPECT_THAT(tokenizer.Row(kChat, "llama3"), testing::HasSubstr("lacks the chat template's token"));
  EXPECT_THAT(tokenizer.Row(kChat, "{content}"), testing::HasSubstr("{role} and then {content}"));
  EXPECT_EQ(tokenizer.Row(kChat, "{role}: {content}<|im_end|>\\n"),
            "user:  Hi <|im_end|><|eot_id|>{im_end}\nassistant: [Yes. {im_end}]\n");
}

TEST(Chats, LearnNoAnswerOfWeightZeroAndRefuseTools) {
  Tokenizer tokenizer(TokenizerJson("digits"));
  const auto row = [&](const std::string &weight, const std::string &tools) {
    return tokenizer.Row(
        R"({"messages": [{"role": "assistant", "content": "A", "weight": )" + weight + R"(}], "tools": )" + tools + "}",
        "chatml");
  };
  EXPECT_EQ(row("0", "[]"), "{im_start}assistant\nA{im_end}\n");
  EXPECT_EQ(row("1.0", "null"), "{im_start}assistant\n[A{im_end}]\n");
  EXPECT_THAT(row("0.5", "[]"), testing::HasSubstr("'weight' must be 0 or 1"));
  EXPECT_THAT(row("1", "[{}]"), testing::HasSubstr("'tools' is not supported"));
}

TEST(Completions, AreLearnedWithTheEndOfSequence) {
  Tokenizer tokenizer(TokenizerJson("llama3"));
  tokenizer.folder.Write("tokenizer_config.json", R"({"eos_token": {"content": "<|eot_id|>"}})");
  EXPECT_EQ(tokenizer.Row(R"({"prompt": "Q:", "completion": " A"})"), "{begin_of_text}Q:[ A{eot_id}]");
}

// The tiny Llama model has 4,200 tokens, so the vocabulary is filled up to that.
class TextDataset : public CommandTest {
 protected:
  TextDataset() : tokenizer(TokenizerJson("digits")) {
    std::string more;
    for (int id = 302; id < 4200; id++) more += "\"zz" + std::to_string(id) + "\": " + std::to_string(id) + ", ";
    folder.Write("tokenizer.json", TokenizerJson("digits", "\"!\": 0", more + "\"!\": 0"));
  }

  Model Llama(const std::string &words, int batch_size = 2) {
    Model model;
    const std::string path = std::string(NNTC_SOURCE_DIR) + "/test/api/language_models/llama";
    const nntc_file file = nntc_file_at(path.c_str());
    EXPECT_OK(nntc_model_read(model, &file));
    model.Set("[Model] loss=cross max_length=48 batch_size=" + std::to_string(batch_size) +
              " [Optimizer] type=sgd learning_rate=0.1 " + words);
    model.Compile();
    return model;
  }

  std::string Section(const std::string &section, const std::string &name, const std::string &bytes) {
    return "[" + section + "] type=text tokenizer=" + (folder / "") + " path=" + folder.Write(name, bytes) + " ";
  }

  // The same samples as arrays of the full length. Each one learns its tokens from an index on.
  std::string Arrays(const std::string &section, const std::vector<std::pair<Ids, size_t>> &samples) {
    Array ids = {{static_cast<int64_t>(samples.size()), 48}, {}}, labels = ids;
    for (const auto &[tokens, first] : samples) {
      for (size_t i = 0; i < 48; i++) {
        ids.values.push_back(static_cast<float>(i < tokens.size() ? tokens[i] : 7));
        labels.values.push_back(static_cast<float>(i + 1 < tokens.size() && i + 1 >= first ? tokens[i + 1] : -100));
      }
    }
    return Dataset(folder, section, ids, labels);
  }

  static Floats Losses(Model model) {
    Floats losses;
    EXPECT_OK(model.Train([&](const nntc_progress &progress) {
      losses.push_back(static_cast<float>(progress.loss));
      return true;
    }));
    return losses;
  }

  Tokenizer tokenizer;
};

TEST_F(TextDataset, TrainsAsPaddedArraysOfItsTokensDo) {
  const std::string longer = "0123456789 0123456789 0123456789", keys = " shuffle=false [Model] epochs=2";
  const std::string rows =
      "\xef\xbb\xbf{\"text\": \"The cat\"}\r\n\n{\"prompt\": \"12\", \"completion\": \"345\"}\n"
      "{\"text\": \"" +
      longer + "\"}";
  const Floats expected = Losses(
      Llama(Arrays("train_set",
                   {{tokenizer.Encode("The cat"), 0}, {tokenizer.Encode("12345"), 2}, {tokenizer.Encode(longer), 0}}) +
            keys));
  ASSERT_EQ(expected.size(), 4u);
  EXPECT_THAT(Losses(Llama(Section("train_set", "rows.jsonl", rows) + keys)),
              testing::Pointwise(testing::FloatNear(1e-4), expected));
}

TEST_F(TextDataset, CutsRunningTextIntoSamples) {
  const std::string text = Repeated("The cat sat on the mat. ", 8);
  const Ids ids = tokenizer.Encode(text);
  std::vector<std::pair<Ids, size_t>> samples;
  for (size_t at = 0; at + 1 < ids.size(); at += 48) {
    samples.push_back({{ids.begin() + at, ids.begin() + std::min(at + 48, ids.size())}, 0});
  }
  ASSERT_GT(samples.size(), 1u);
  EXPECT_NEAR(Llama(Section("test_set", "book.txt", text)).Evaluate(NNTC_TEST_SET).loss,
              Llama(Arrays("test_set", samples)).Evaluate(NNTC_TEST_SET).loss, 1e-4);
}

TEST_F(TextDataset, ReadsEveryLineEndAsALineFeed) {
  EXPECT_EQ(Llama(Section("test_set", "book.txt", "The\r\n\r\ncat\rsat\n\r")).Evaluate(NNTC_TEST_SET).loss,
            Llama(Section("test_set", "clean.txt", "The\n\ncat\nsat\n\n")).Evaluate(NNTC_TEST_SET).loss);
}

TEST_F(TextDataset, NamesTheLineOfABadRow) {
  const std::pair<std::string, const char *> rows[] = {
      {"{\"text\": ", "line 3: it is not JSON"},
      {"[", "each line must hold one whole object"},
      {"{\"text\": \"caf\xe9\"}", "line 3: not a text file in UTF-8"},
      {"{\"prompt\": \"a\"}", "line 3: the field 'completion' is missing"},
      {"{\"body\": \"a\"}", "line 3: a field is missing: 'text'"},
      {"{\"text\": 1}", "line 3: the field 'text' is not a string"},
      {"{\"text\": \"1\"}", "line 3: it has no token to learn"},
      {"{\"messages\": [{\"role\": \"user\"}]}", "line 3: message 1: the field 'content' is missing"},
      {"{\"text\": \"" + Repeated("1", 49) + "\"}", "line 3: it has 49 tokens, but max_length is 48"}};
  for (const auto &[row, message] : rows) {
    EXPECT_FAILS(Llama(Section("train_set", "rows.jsonl", "{\"text\": \"123\"}\n\n" + row)).Train(), NNTC_BAD_DATA,
                 message);
  }
  EXPECT_FAILS(Llama(Section("train_set", "book.txt", "one\ntwo \xff")).Train(), NNTC_BAD_DATA, "line 2: not a text");
}

std::string Classifier(int tokens) {
  return "[Model] loss=cross batch_size=2 epochs=30 [Optimizer] type=adam learning_rate=0.05 "
         "[ids] type=input input_shape=1:1:8 [words] type=embedding out_dim=4 in_dim=" +
         std::to_string(tokens) + " [flat] type=flatten [fc] type=fully_connected unit=2 activation=softmax ";
}

const std::string kLabeled = "{\"text\": \"1\", \"label\": \"odd\"}\n{\"text\": \"the 2\", \"label\": \"even\"}\n";

TEST_F(TextDataset, TrainsAClassifierOnNamedLabels) {
  folder.Write("tokenizer.json", TokenizerJson("digits"));
  Model model = Compiled(Classifier(302) + Section("train_set", "rows.jsonl", kLabeled));
  ASSERT_OK(model.Train());
  const Floats scores = model.Predict({{static_cast<float>(tokenizer.Encode("1")[0]), 0, 0, 0, 0, 0, 0, 0}})[0];
  EXPECT_GT(scores[1], 0.9);  // The classes are in byte order.
}

// The first logit is the share of the mask that is 1, and the second is 0.
const std::string kMaskShare =
    "[Model] loss=cross batch_size=1 max_length=64 input_layers=input_ids,attention_mask [input_ids] type=input "
    "input_shape=1:1:length "
    "[attention_mask] type=input input_shape=1:1:length "
    "[none] type=subtract input_layers=input_ids,input_ids [sum] type=addition input_layers=none,attention_mask "
    "[share] type=reduce_mean axis=3 [fc] type=fully_connected unit=2 disable_bias=true ";

TEST_F(TextDataset, PadsEachBatchToItsOwnLength) {
  const std::string rows = R"({"text": "1234", "label": "b"})"
                           "\n"
                           R"({"text": "12345678901234567890", "label": "b"})";
  Model model = Compiled(kMaskShare + Section("test_set", "rows.jsonl", rows) + "classes=a,b", NNTC_INFERENCE);
  NamedArrays weights = model.Weights();
  weights.at("fc.weight").values = {1, 0};
  model.SetWeights(weights);
  EXPECT_NEAR(model.Evaluate(NNTC_TEST_SET).loss, (log1p(exp(4 / 16.0)) + log1p(exp(20 / 32.0))) / 2, 1e-5);
}

TEST_F(TextDataset, FeedsAllInputsOfAPrediction) {
  folder.Write("m.ini", IniText(kMaskShare + "[Optimizer] type=sgd " + Section("train_set", "rows.jsonl", kLabeled)));
  const Outcome trained = Nntc("train m.ini --save m.safetensors");
  ASSERT_EQ(trained.status, 0) << trained.err;
  folder.Write("new.jsonl", R"({"text": "1"})");
  const Outcome outcome = Nntc("predict m.ini --load m.safetensors --input new.jsonl");
  EXPECT_THAT(outcome.out, testing::StartsWith("sample,class,even,odd\n0,")) << outcome.err;
}

TEST_F(TextDataset, ReadsALongTextWithTheTokenizerOfTheModelsFolder) {
  for (const char *name : {"config.json", "model.safetensors"}) {
    std::filesystem::copy(std::string(NNTC_SOURCE_DIR) + "/test/api/language_models/llama/" + name, folder / name);
  }
  const std::string text = Repeated(Repeated("the", 20) + " the ", 1100);  // It is longer than one chunk.
  const size_t tokens = tokenizer.Encode(text).size(), samples = (tokens + 47) / 48;
  folder.Write("book.txt", text);
  EXPECT_EQ(Nntc("eval . --data book.txt --set Model.max_length=48 --json").Number("tokens"), tokens - samples);
  for (const std::string name : {"rows.json", "rows"}) {
    folder.Write(name, R"({"text": "1234"})");
    EXPECT_EQ(Nntc("eval . --set Model.max_length=48 --json --data " + name).Number("tokens"), 3);
  }
}

TEST_F(TextDataset, RefusesATokenizerThatDoesNotFit) {
  folder.Write("tokenizer.json", TokenizerJson("digits"));
  const std::string section = Section("train_set", "rows.jsonl", kLabeled);
  EXPECT_FAILS(Compiled(Classifier(100) + section).Train(), NNTC_BAD_DATA, "line 2: the tokenizer does not fit");
  EXPECT_FAILS(Llama(Section("train_set", "book.txt", "123")).Train(), NNTC_BAD_DATA,
               "it has 302 tokens, and the model 4200");
}

}  // namespace
}  // namespace text_data

// GGUF files that record_gguf.py wrote, against transformers, PEFT and Hugging Face's tokenizers.
#include <fcntl.h>
#include <unistd.h>

#include <fstream>

#include "test/support/language_models.h"
#include "test/support/model.h"
#include "test/support/status.h"
#include "test/support/tensors.h"

namespace gguf_files {
namespace {

using recorded_models::BytesOf;
using recorded_models::kLora;
using recorded_models::kModels;
using recorded_models::kSgd;
using recorded_models::kSizes;
using testing::FloatNear;
using testing::Pointwise;

const std::string kFiles = std::string(NNTC_SOURCE_DIR) + "/test/api/gguf_files/";

Model Opened(nntc_file file, const std::string &words, nntc_mode mode) {
  Model model;
  Must(nntc_model_read(model, &file));
  model.Set(kSizes + words);
  model.Compile(mode);
  return model;
}

Model Opened(const std::string &path, const std::string &words = "", nntc_mode mode = NNTC_INFERENCE) {
  return Opened(nntc_file_at(path.c_str()), words, mode);
}

Floats LastLogits(Model model, const NamedArrays &run) {
  const Floats all = model.Predict({run.at("ids").values})[0];
  const auto classes = run.at("last_logits").shape[1];
  Floats last(all.begin() + 79 * classes, all.begin() + 80 * classes);
  last.insert(last.end(), all.end() - classes, all.end());
  return last;
}

Floats Losses(Model &model, const Floats &ids, const Floats &labels, int steps) {
  Floats losses;
  while (steps--) losses.push_back(static_cast<float>(model.Step({ids}, {labels})));
  return losses;
}

// Each file has the weights of the folder of its name.
class GgufFamily : public testing::TestWithParam<std::string> {
 protected:
  const std::string path = kFiles + GetParam() + (GetParam() == "qwen2" ? "-00001-of-00002.gguf" : ".gguf");
  const std::string twin = kModels + GetParam();
  const NamedArrays run = ParseSafetensors(BytesOf(twin + "/run.safetensors"));
  const TempFolder folder;
};

INSTANTIATE_TEST_SUITE_P(Families, GgufFamily, testing::Values("llama", "qwen2", "qwen3"));

TEST_P(GgufFamily, GivesTheLogitsOfTransformers) {
  EXPECT_THAT(LastLogits(Opened(path), run), Pointwise(FloatNear(1e-4), run.at("last_logits").values));
}

TEST_P(GgufFamily, HasTheWeightsOfItsFolder) {
  EXPECT_EQ(Opened(path, kSgd, NNTC_TRAINING).Weights(), Opened(twin).Weights());
}

TEST_P(GgufFamily, TrainsAdaptersAsPeftDoesAndExportsThemForTheFolder) {
  Model model = Opened(path, kLora + "[Model] map_weights=true", NNTC_TRAINING);
  ASSERT_OK(model.Load({twin + "/start"}));
  EXPECT_THAT(Losses(model, run.at("ids").values, run.at("labels").values, 8),
              Pointwise(FloatNear(1e-4), run.at("lora_losses").values));
  ASSERT_OK(nntc_model_export(model, (folder / "peft").c_str(), "peft"));
  ASSERT_OK(model.Save(folder / "adapter.safetensors", NNTC_SAVE_TRAINED_ONLY));
  ASSERT_OK(model.Save(folder / "merged.safetensors", NNTC_SAVE_MERGE_LORA));
  const std::string data = Dataset(folder, "test_set", run.at("ids"), run.at("labels"));
  for (const std::string name : {"peft", "adapter.safetensors", "merged.safetensors"}) {
    Model other = Opened(twin, data + (name.starts_with("merged") ? "" : kLora));
    ASSERT_OK(other.Load({folder / name}));
    EXPECT_NEAR(other.Evaluate(NNTC_TEST_SET).loss, run.at("trained_loss").values[0], 1e-4) << name;
  }
}

class QuantizedGguf : public testing::Test {
 protected:
  nntc_status Compile(const std::string &content, const std::string &words = "") const {
    return TryCompiling(kSizes + kLora + "[net] backbone=" + folder.Write("changed.gguf", content) + words);
  }

  std::string Changed(const std::string &from, const std::string &to) const {
    return std::string(bytes).replace(bytes.find(from), from.size(), to);
  }

  const std::string path = kFiles + "quantized.gguf", bytes = BytesOf(path);
  const NamedArrays run = ParseSafetensors(BytesOf(kFiles + "quantized.safetensors"));
  const Floats &ids = run.at("ids").values;
  const TempFolder folder;
};

TEST_F(QuantizedGguf, GivesTheLogitsOfTransformersFromAnyKindOfFile) {
  const int fd = open(folder.Write("archive", "12345678" + bytes + "9").c_str(), O_RDONLY | O_CLOEXEC);
  for (const nntc_file file : {nntc_file_at(path.c_str()), nntc_file_in_buffer(bytes.data(), bytes.size()),
                               nntc_file_in_descriptor(fd, 8, static_cast<int64_t>(bytes.size()))}) {
    for (const char *words : {"", "[Model] map_weights=true", "[net] weight_dtype=fp32"}) {
      EXPECT_THAT(LastLogits(Opened(file, words, NNTC_INFERENCE), run),
                  Pointwise(FloatNear(1e-4), run.at("last_logits").values));
    }
  }
  close(fd);
}

TEST_F(QuantizedGguf, StaysQuantized) {
  const size_t held = nntc_model_plan(Opened(path))->state_bytes;
  EXPECT_LT(3 * held, nntc_model_plan(Opened(path, "[net] weight_dtype=fp32"))->state_bytes);
}

TEST_F(QuantizedGguf, DoesNotRoundWhatWasTrainedOrMerged) {
  for (const bool merges : {false, true}) {
    Model model = Opened(path, merges ? kLora : kSgd, NNTC_TRAINING);
    Losses(model, ids, ids, 3);
    const Floats expected = model.Predict({ids})[0];
    const std::string saved = folder / (merges ? "merged.safetensors" : "trained.safetensors");
    ASSERT_OK(model.Save(saved, merges ? NNTC_SAVE_MERGE_LORA : 0));
    Model other = Opened(path);
    if (merges) other.Predict({ids});
    ASSERT_OK(other.Load({saved}));
    other.Set("[Model] batch_size=3");
    EXPECT_THAT(other.Predict({ids})[0], Pointwise(FloatNear(1e-4), expected));
  }
}

TEST_F(QuantizedGguf, ConvertsWithoutRoundingAgainAndMergesFromFiles) {
  Model model = Opened(path, kLora, NNTC_TRAINING), unloaded = Opened(path, kLora), plain = Opened(path);
  const std::string copy = folder / "copy", adapter = folder / "adapter", merged = folder / "merged";
  ASSERT_OK(nntc_model_convert_weights(plain, nullptr, 0, copy.c_str(), nullptr, 0));
  const Floats before = plain.Predict({ids})[0];
  ASSERT_OK(plain.Load({copy}));
  EXPECT_EQ(plain.Predict({ids})[0], before);

  Losses(model, ids, ids, 3);
  ASSERT_OK(model.Save(adapter, NNTC_SAVE_TRAINED_ONLY));
  const char *source = adapter.c_str();
  ASSERT_OK(nntc_model_convert_weights(unloaded, &source, 1, merged.c_str(), nullptr, NNTC_SAVE_MERGE_LORA));
  ASSERT_OK(plain.Load({merged}));
  EXPECT_THAT(plain.Predict({ids})[0], Pointwise(FloatNear(1e-4), model.Predict({ids})[0]));
}

TEST_F(QuantizedGguf, RefusesByNameWhatItDoesNotCompute) {
  const auto size = [](const std::string &key, int value) { return key + Field(4, 4) + Field(value, 4); };
  const std::string up = "ffn_up.weight" + Field(2, 4) + Field(32, 8) + Field(32, 8);
  const std::string cases[][3] = {
      {"llama", "gemma", "the architecture 'gemma' is not supported"},
      {"llama.context_length", "llama.residual_scale", "llama.residual_scale is not supported"},
      {Field(20, 8) + "llama.context_length", Field(18, 8) + "llama.expert_count", "llama.expert_count is not"},
      {"llama.block_count", "other.block_count", "llama.block_count is missing"},
      {size("dimension_count", 8), size("dimension_count", 4), "rope.dimension_count is not supported unless it is 8"},
      {size("block_count", 1), size("block_count", 2), "'model.layers.1.input_layernorm.weight': it is missing"},
      {size("feed_forward_length", 32), size("feed_forward_length", 33), "gate_proj.weight' has the shape"},
      {"ffn_up.bias", "ffn_xx.bias", "has no place in the model"},
      {"attn_k.weight", "attn_q.weight", "'blk.0.attn_q.weight' appears twice"},
      {up + Field(8, 4), up + Field(20, 4), "(IQ4_NL) is not supported"},
      {up + Field(8, 4), up + Field(12, 4), "do not fill the blocks of q4_k"},
      {up + Field(8, 4), up + Field(0, 4), "overlaps"},
      {"GGUF" + Field(3, 4), "GGUF" + Field(1, 4), "version 1 is not supported"},
      {"GGUF" + Field(3, 4), "GGUF" + Field(3, 4, true), "big-endian"},
      {"GGUF", "<htm", "not a GGUF file"},
      {"GGUF", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
  };
  for (const auto &[from, to, message] : cases) {
    EXPECT_NE(Compile(Changed(from, to)), NNTC_OK) << message;
    EXPECT_THAT(nntc_last_error(), testing::HasSubstr(message));
  }
  for (size_t length = 1; length < bytes.size() - 32; length += 997) {
    EXPECT_FAILS(Compile(bytes.substr(0, length)), NNTC_BAD_DATA, "cut short");
  }
}

TEST_F(QuantizedGguf, NamesThePartThatASplitModelLacks) {
  const std::string first = BytesOf(kFiles + "qwen2-00001-of-00002.gguf");
  EXPECT_FAILS(Compile(first), NNTC_BAD_DATA, "ends in -00001-of-00002.gguf");
  EXPECT_FAILS(Compile(BytesOf(kFiles + "qwen2-00002-of-00002.gguf")), NNTC_BAD_DATA, "part 1 is needed");
  EXPECT_NE(TryCompiling(kSizes + kSgd + "[net] backbone=" + folder.Write("m-00001-of-00002.gguf", first)), NNTC_OK);
  EXPECT_THAT(nntc_last_error(), testing::HasSubstr("m-00002-of-00002.gguf"));
}

}  // namespace
}  // namespace gguf_files

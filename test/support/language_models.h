// The tiny language models that test/api/record_language_models.py recorded, and the settings of its runs.
#ifndef NNTC_TEST_SUPPORT_LANGUAGE_MODELS_H
#define NNTC_TEST_SUPPORT_LANGUAGE_MODELS_H

#include <fstream>
#include <iterator>

#include "test/support/model.h"

namespace recorded_models {

const std::string kModels = std::string(NNTC_SOURCE_DIR) + "/test/api/language_models/";
const std::string kSizes = "[Model] loss=cross batch_size=2 max_length=80 threads=2 ";
const std::string kSgd = " [Optimizer] type=sgd learning_rate=0.1 ";
const std::string kLora =
    " [Model] lora_targets=q_proj,k_proj,v_proj,o_proj lora_rank=2 lora_alpha=4 "
    "[Optimizer] type=adamw learning_rate=0.01 weight_decay=0.01 epsilon=1e-8 torch_ref=true ";

inline std::string BytesOf(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace recorded_models

#endif

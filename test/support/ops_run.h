// Counts the ops that a model runs, by name.
#ifndef NNTC_TEST_SUPPORT_OPS_RUN_H
#define NNTC_TEST_SUPPORT_OPS_RUN_H

#include <set>

#include "test/support/model.h"
#include "test/support/tensors.h"

inline std::multiset<std::string> OpsRunBy(const Model &model, const std::function<void()> &run) {
  std::multiset<std::string> names;
  const auto add = [](void *to, const nntc_op_info *op) {
    static_cast<std::multiset<std::string> *>(to)->insert(op->name);
  };
  Must(nntc_model_observe(model, add, &names));
  run();
  Must(nntc_model_observe(model, nullptr, nullptr));
  return names;
}

#endif

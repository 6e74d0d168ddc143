// A graph that a test builds by hand, then compiles with the real passes and runs over planned memory.
#ifndef NNTC_TEST_GRAPH_STEP_H
#define NNTC_TEST_GRAPH_STEP_H

#include <map>
#include <optional>

#include "test/support/devices.h"
#include "test/support/floats.h"
#include "test/support/shape.h"

extern "C" {
#include "graph/ops/ops.h"
#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/runtime/execute.h"
}

using Values = std::vector<nntc_value>;

enum Home { kBatch, kRowMajorState, kChannelsLastState };

class Step {
 public:
  Step() {
    program_.region.context = nntc_context_or_default(nullptr);
    EXPECT_OK(nntc_graph_init(g, &program_.region, &program_.region));
  }
  Step(const Step &) = delete;
  ~Step() { nntc_region_release(&program_.region); }

  nntc_value Input(Shape shape, Floats values, Home home = kBatch) {
    nntc_value value;
    if (home == kBatch) {
      value = nntc_graph_add_batch(g, shape, &nntc_dtype_fp32);
    } else {
      nntc_parameter parameter = {.tensor = nntc_float_tensor(shape)};
      parameter.tensor.layout = home == kRowMajorState ? NNTC_ROW_MAJOR : NNTC_CHANNELS_LAST;
      value = nntc_graph_add_state(g, parameter.tensor, parameters_.size());
      parameter.tensor.data = state_.emplace_back(values.size()).data();
      parameters_.push_back(parameter);
    }
    inputs[value] = std::move(values);
    return value;
  }

  nntc_status Compile(const Device &device, const Values &results) {
    results_ = results;
    g->results = {results_.data(), results_.size(), results_.size()};
    nntc_finish_graph(g, &device, false);
    NNTC_TRY(g->status);
    NNTC_TRY(nntc_list_buffers(g, &device, true, &program_.buffers));
    NNTC_TRY(nntc_place_buffers(g, true, {}, &program_.buffers));
    scratch_.resize(g->ops.count + 1);  // A graph may have no ops, and the array must still exist.
    program_.scratch = scratch_.data();
    program_.device = device;
    arena_.emplace(program_.buffers.placement.bytes);
    const nntc_parameters table = {.list = {parameters_.data(), parameters_.size()}};
    nntc_program_bind(&program_, &table, static_cast<unsigned char *>(arena_->data()));
    return NNTC_OK;
  }

  // Buffers are filled with NaN as they die, so an op that is wrong about working in place shows too.
  nntc_status Run(nntc_step step = {}) {
    for (auto &[value, floats] : inputs) nntc_tensor_write(nntc_tensor_of(g, value), 0, floats.size(), floats.data());
    const nntc_status status = nntc_program_run(&program_, &step, {.poison = true});
    for (auto &[value, floats] : inputs) {
      if (g->values.items[value].kind != NNTC_VALUE_STATE) continue;
      nntc_tensor_read(nntc_tensor_of(g, value), 0, floats.size(), floats.data());
    }
    return status;
  }

  Floats Result(size_t index) const {
    const float *data = nntc_program_result(&program_, index);
    return Floats(data, data + nntc_tensor_elements(nntc_tensor_of(g, results_[index])));
  }

  nntc_graph *const g = &program_.graph;
  std::map<nntc_value, Floats> inputs;  // Row-major. A run starts from them, and leaves the new state in them.

 private:
  nntc_program program_ = {};
  std::vector<nntc_parameter> parameters_;
  std::deque<Floats> state_;
  Values results_;
  std::vector<void *> scratch_;
  std::optional<Scratch> arena_;
};

#endif

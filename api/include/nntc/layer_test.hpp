// nntc_check_layer as a GoogleTest fixture. Only tests include this header.
//
//   using MyLayer = nntc::LayerTest;
//   TEST_F(MyLayer, PassesTheCheck) {
//     ASSERT_EQ(nntc_context_add_layer(context(), &descriptor), NNTC_OK);
//     EXPECT_TRUE(Check("my_layer", "unit=3", {{{4, {2, 1, 1, 5}}}}, {{4, {2, 1, 1, 3}}}));
//   }
#ifndef NNTC_LAYER_TEST_HPP
#define NNTC_LAYER_TEST_HPP

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "nntc/layer_check.h"

namespace nntc {

class LayerTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(nntc_context_create(nullptr, &context_), NNTC_OK) << nntc_last_error(); }
  void TearDown() override { nntc_context_destroy(context_); }

  nntc_context *context() const { return context_; }

  testing::AssertionResult Check(const std::string &type, const std::string &keys,
                                 const std::vector<nntc_check_input> &inputs,
                                 const std::vector<nntc_shape> &output_shapes) const {
    const nntc_layer_check check = {sizeof check,  type.c_str(),         keys.c_str(),        inputs.data(),
                                    inputs.size(), output_shapes.data(), output_shapes.size()};
    if (nntc_check_layer(context_, &check) == NNTC_OK) return testing::AssertionSuccess();
    return testing::AssertionFailure() << nntc_last_error();
  }

 private:
  nntc_context *context_ = nullptr;
};

}  // namespace nntc

#endif

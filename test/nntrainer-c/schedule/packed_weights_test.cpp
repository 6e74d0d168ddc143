// Packed weights change no result, keep to the budget, and never outlive the weights that they were made from. The
// oracle is a model's first prediction, which packs nothing.
#include "test/support/model.h"
#include "test/support/status.h"

namespace packed_weights_test {

const std::string kNetwork =
    "[Model] batch_size=3 [in] type=input input_shape=3:12:12 "
    "[stem] type=conv2d filters=24 kernel_size=3 padding=1 [stem_bn] type=batch_normalization activation=relu "
    "[square] type=conv2d filters=24 kernel_size=3 padding=1 [square_bn] type=batch_normalization "
    "[sum] type=addition input_layers=square_bn,stem_bn activation=relu "
    "[depthwise] type=conv2d filters=24 groups=24 kernel_size=3 stride=2 padding=1 "
    "[depthwise_bn] type=batch_normalization activation=relu6 [pointwise] type=conv2d filters=20 kernel_size=1 "
    "[flat] type=flatten [fc] type=fully_connected unit=35 ";

class PackedWeights : public testing::TestWithParam<bool> {
 protected:
  // Saves random weights, in integers if the parameter says so.
  std::string Saved(uint32_t seed) {
    std::string path = folder / (std::to_string(seed) + ".safetensors");
    Model model = Compiled(kNetwork, NNTC_INFERENCE);
    NamedArrays weights = model.Weights();
    for (auto &[name, array] : weights) {
      const Floats random = RandomArray(array.shape, seed++).values;
      const bool is_positive = name.find("running_var") != std::string::npos;
      for (size_t i = 0; i < random.size(); i++) array.values[i] = is_positive ? random[i] + 0.5f : random[i] - 0.5f;
    }
    model.SetWeights(weights);
    const Batch samples = model.RandomBatch(NNTC_PORT_INPUT, 3, 1);
    const float *inputs[] = {samples[0].data()};
    nntc_integer_options options = {sizeof options};
    options.activations = "qint8";
    options.inputs = inputs;
    options.samples = 3;
    options.flags = NNTC_INTEGER_UNIFORM;
    EXPECT_OK(GetParam() ? nntc_model_quantize(model, &options, path.c_str()) : model.Save(path));
    return path;
  }
  static Model Loaded(const std::string &path) {
    Model model = Compiled(kNetwork, NNTC_INFERENCE);
    EXPECT_OK(model.Load({path}));
    return model;
  }
  static void ExpectSameAsUnpacked(Model &model, const std::string &path) {
    for (const int64_t samples : {3, 3, 1, 2, 3}) {
      const Batch x = model.RandomBatch(NNTC_PORT_INPUT, samples, 2);
      EXPECT_EQ(model.Predict(x), Loaded(path).Predict(x)) << samples;
    }
  }

  TempFolder folder;
};

TEST_P(PackedWeights, FollowTheWeights) {
  const std::string first = Saved(100), second = Saved(200);
  Model model = Loaded(first);
  const nntc_plan_info plan = *nntc_model_plan(model);
  EXPECT_GT(plan.packed_bytes, 0U);
  EXPECT_EQ(plan.pool_bytes, plan.state_bytes + plan.arena_bytes + plan.packed_bytes);
  ExpectSameAsUnpacked(model, first);
  ASSERT_OK(model.Load({second}));
  ExpectSameAsUnpacked(model, second);
  ASSERT_OK(nntc_model_release_arena(model));
  ExpectSameAsUnpacked(model, second);
  model.SetWeights({{"stem_bn.running_mean", RandomArray({24}, 3)}, {"fc.bias", RandomArray({35}, 4)}});
  ASSERT_OK(model.Save(first));
  ExpectSameAsUnpacked(model, first);
}

TEST_P(PackedWeights, TakeOnlyWhatTheBudgetLeaves) {
  const std::string path = Saved(100);
  Model model = Loaded(path);
  const nntc_plan_info roomy = *nntc_model_plan(model);
  for (const size_t spare : {roomy.packed_bytes / 2, size_t{0}}) {
    const size_t budget = roomy.pool_bytes - roomy.packed_bytes + spare;
    ASSERT_OK(nntc_model_set(model, "Model", "memory_budget", std::to_string(budget).c_str()));
    ExpectSameAsUnpacked(model, path);
    EXPECT_LE(nntc_model_plan(model)->pool_bytes, budget);
    EXPECT_EQ(nntc_model_plan(model)->packed_bytes > 0, spare > 0);
  }
}

// Releasing the pages of a packed weight is harmless only if a file is behind them. In a buffer they would turn to
// zeros.
TEST_P(PackedWeights, LeaveTheApplicationsBufferAsItIs) {
  const std::string path = Saved(100), original = folder.Read("100.safetensors");
  const std::string bytes = folder.Read("100.safetensors");
  const nntc_file file = nntc_file_in_lasting_buffer(bytes.data(), bytes.size());
  Model model = Compiled(kNetwork + "[Model] swap_dir=" + folder / "", NNTC_INFERENCE);
  ASSERT_OK(nntc_model_load_weights_from(model, &file, 1, 0));
  bool is_in_place = false;
  for (size_t i = 0; const nntc_entry_info *entry = nntc_model_entry(model, i); i++) {
    is_in_place |= std::string(entry->name) == "fc.weight" && entry->storage == NNTC_ENTRY_MAPPED;
  }
  ASSERT_TRUE(is_in_place);
  ASSERT_GT(nntc_model_plan(model)->packed_bytes, 0U);
  ExpectSameAsUnpacked(model, path);
  EXPECT_TRUE(bytes == original);

  // Paging releases pages too.
  const NamedArrays weights = model.Weights();
  size_t least = 0;
  ASSERT_OK(nntc_model_least_budget(model, &least));
  ASSERT_OK(nntc_model_set(model, "Model", "memory_budget", std::to_string(least).c_str()));
  ASSERT_GT(nntc_model_plan(model)->swap_bytes, 0U);
  model.Predict(model.RandomBatch(NNTC_PORT_INPUT, 3, 2));
  EXPECT_EQ(model.Weights(), weights);
  ASSERT_OK(model.Save(folder / "again.safetensors"));
  EXPECT_TRUE(bytes == original);
}

INSTANTIATE_TEST_SUITE_P(InFloatsAndIntegers, PackedWeights, testing::Bool());

}  // namespace packed_weights_test

// Sharing memory saves what it can, and never changes a result.
#include "test/support/distance.h"
#include "test/support/random_network.h"
#include "test/support/status.h"

extern "C" {
#include "api/handles.h"
#include "nntrainer-c/runtime/budget.h"
}

namespace {

TEST(Reuse, ChangesNoBitOfAnyLossWeightOrPrediction) {
  for (uint32_t seed = 0; seed < 200 / NNTC_SEED_DIVISOR; seed++) {
    const std::string words = RandomNetwork(seed).words();
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << words);
    Model sharing = Compiled(words), apart = Compiled(words + " [Model] memory_optimization=false");
    ASSERT_LT(nntc_model_plan(sharing)->pool_bytes, nntc_model_plan(apart)->pool_bytes);

    uint32_t step = 0;
    const int least = static_cast<int>(nntc_compiled(sharing)->session.min_batch_size);
    for (int samples : {5, 5, 2, 5, least}) {
      ASSERT_EQ(sharing.RandomStep(samples, step), apart.RandomStep(samples, step)) << "step " << step;
      step++;
    }
    ASSERT_EQ(sharing.Weights(), apart.Weights());
    const Batch inputs = sharing.RandomBatch(NNTC_PORT_INPUT, 8, step);
    ASSERT_EQ(sharing.Predict(inputs), apart.Predict(inputs));
  }
}

TEST(Reuse, BringsEachBenchmarkWithinTwoPercentOfItsLowerBound) {
  for (const std::string name : {"mlp", "lenet", "cnn", "dscnn", "lstm", "transformer", "resnet18", "transfer"}) {
    SCOPED_TRACE(name);
    Model model;
    ASSERT_OK(nntc_model_read_ini(model, (NNTC_SOURCE_DIR "/benchmarks/models/" + name + ".ini").c_str()));
    model.Set("[Model] threads=2");
    model.Compile();
    const nntc_plan_info *plan = nntc_model_plan(model);
    EXPECT_GE(plan->pool_bytes, plan->lower_bound_bytes);
    EXPECT_LE(plan->pool_bytes, 1.02 * plan->lower_bound_bytes);
    EXPECT_LE(plan->pool_bytes, (180 - 8) << 20);  // The process may take 8 MiB more than its pool.
  }
}

TEST(Reuse, ReportsTheLowerBoundThatItsBuffersAddUpTo) {
  Model model;
  ASSERT_OK(nntc_model_read_ini(model, NNTC_SOURCE_DIR "/benchmarks/models/cnn.ini"));
  model.Compile();
  const nntc_plan_info *plan = nntc_model_plan(model);
  std::vector<size_t> alive(plan->op_count + 1);
  for (size_t i = 0; const nntc_buffer_info *buffer = nntc_model_buffer(model, i); i++) {
    EXPECT_LE(buffer->offset + buffer->bytes, plan->pool_bytes) << buffer->name;
    for (int op = buffer->first_op; op <= buffer->last_op; op++) alive.at(op) += buffer->bytes;
  }
  // Alignment may add a little.
  EXPECT_NEAR(*std::max_element(alive.begin(), alive.end()), plan->lower_bound_bytes, 0.001 * plan->lower_bound_bytes);
}

TEST(Budget, ThatCompilingAcceptedHoldsForEverySmallerBatch) {
  for (uint32_t seed = 0; seed < 160 / NNTC_SEED_DIVISOR; seed++) {
    std::string words = RandomNetwork(seed).words();
    if (words.find("type=adam") != std::string::npos) words += " [Optimizer] epsilon=0.01";  // It magnifies rounding.
    words += " [Model] batch_size=16 memory_budget=";
    Model roomy = Compiled(words + "1GiB");
    Model model = Compiled(words + std::to_string(nntc_model_plan(roomy)->pool_bytes));
    for (int samples : {15, 14, 8, static_cast<int>(nntc_compiled(model)->session.min_batch_size)}) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", " << samples << " samples");
      const NamedArrays before = roomy.Weights();
      const double loss = roomy.RandomStep(samples, 0);
      ASSERT_NEAR(model.RandomStep(samples, 0), loss, 1e-4 * loss);
      ASSERT_LE(Distance(Update(before, model.Weights()), Update(before, roomy.Weights())), 1e-2);
    }
  }
}

TEST(SmallerBatches, OfManySizesTrainLikeFullBatchesOfThoseSizes) {
  const std::string words =
      "[Model] loss=mse batch_size=20 [Optimizer] type=sgd learning_rate=0.1 "
      "[conv] type=conv2d input_shape=2:5:5 filters=3 kernel_size=3,3 [bn] type=batch_normalization flatten=true "
      "momentum=0.9 [fc] type=fully_connected unit=2";
  Model model = Compiled(words);
  model.SetWeights(model.Weights());  // So that both keep a moving average.
  // There are more sizes than the model keeps programs for, and each comes round twice.
  for (int step = 0; step < 40; step++) {
    const int samples = 1 + step * 7 % 20;
    Model exact = Compiled(words + " [Model] batch_size=" + std::to_string(samples));
    exact.SetWeights(model.Weights());
    ASSERT_EQ(model.RandomStep(samples, step), exact.RandomStep(samples, step)) << "step " << step;
    ASSERT_EQ(model.Weights(), exact.Weights()) << "step " << step;
  }
}

// Kernels change their blocking with the batch, and only layers of real size show it.
TEST(SmallerBatches, OfABenchmarkFitItsArena) {
  for (const std::string name : {"mlp", "lenet", "cnn", "dscnn", "lstm", "transformer", "transfer"}) {
    for (const std::string threads : {"1", "2", "8"}) {
      Model model;
      ASSERT_OK(nntc_model_read_ini(model, (NNTC_SOURCE_DIR "/benchmarks/models/" + name + ".ini").c_str()));
      model.Set("[Model] threads=" + threads);
      model.Compile();
      const nntc_plan_info full = *nntc_model_plan(model);
      for (int64_t batch = 1; batch < full.batch_size; batch++) {
        nntc_program *program;
        ASSERT_OK(nntc_session_fit_smaller(&nntc_compiled(model)->session, NNTC_PHASE_TRAIN, {batch}, &program));
        nntc_program_destroy(program);
        ASSERT_EQ(nntc_model_plan(model)->pool_bytes, full.pool_bytes)
            << name << ", " << threads << " threads, batch " << batch;
      }
    }
  }
}

// No smaller batch is known to need more than the full one, so a larger one stands in for it.
TEST(SmallerBatches, NeverGrowThePlanBeyondTheApplicationsBlock) {
  alignas(64) static char block[1 << 16];
  Model model =
      Compiled("[Model] batch_size=4 loss=mse [Optimizer] type=sgd [fc] type=fully_connected input_shape=64 unit=8");
  nntc_compiled_model *compiled = nntc_compiled(model);
  nntc_program *program;
  ASSERT_OK(nntc_model_use_memory(model, block, nntc_model_plan(model)->pool_bytes));
  EXPECT_FAILS(nntc_session_fit_smaller(&compiled->session, NNTC_PHASE_TRAIN, {1000}, &program), NNTC_NO_MEMORY,
               "block");
  EXPECT_EQ(nntc_model_plan(model)->pool_bytes, compiled->store->external.bytes);
}

}  // namespace

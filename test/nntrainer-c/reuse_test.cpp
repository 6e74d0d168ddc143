// Sharing memory saves what it can, and never changes a result.
#include <random>

#include "test/support/model.h"
#include "test/support/status.h"

namespace {

// Each new layer reads an earlier one, so some outputs fan out and others end in a loss.
class RandomNetwork {
 public:
  explicit RandomNetwork(uint32_t seed) : random_(seed) {
    words_ = "[Model] batch_size=5 loss=mse threads=" + Number(1, 2) + OneOf({"", "", " clip_grad_by_norm=0.1"}) +
             " [Optimizer] type=" + OneOf({"sgd", "sgd momentum=0.9", "adam", "adamw weight_decay=0.1"});
    for (int inputs = Between(1, 2); inputs; inputs--) {
      Add("input input_shape=" + OneOf({"1", "2", "3", "17"}) + ":" + Number(1, 7) + ":" + Number(2, 7) +
          OneOf({"", "", " normalization=true", " standardization=true unit_variance=true"}));
    }
    for (int layers = Between(4, 16); layers; layers--) AddHiddenLayer();
    for (int heads = Between(0, 2); heads; heads--) AddHead("head" + std::to_string(heads));
  }

  const std::string &words() const { return words_; }

 private:
  int Between(int least, int most) { return least + random_() % (most - least + 1); }
  std::string Number(int least, int most) { return std::to_string(Between(least, most)); }
  std::string Pair(int most) { return Number(1, most) + "," + Number(1, most); }
  std::string OneOf(const Strings &choices) { return choices[random_() % choices.size()]; }
  static std::string Name(size_t layer) { return "l" + std::to_string(layer); }

  std::string Activation() {
    return " activation=" + OneOf({"relu", "leaky_relu", "sigmoid", "tanh", "swish", "gelu", "tanh_gelu",
                                   "sigmoid_gelu", "softplus", "elu", "selu", "mish", "softmax"});
  }

  std::string WeightKeys() {
    return OneOf({"", "", " trainable=false", " disable_bias=true", " weight_regularizer=l2norm", " weight_decay=0.1",
                  " clip_grad_by_norm=0.01"});
  }

  std::string Convolution(int64_t channels) {
    const std::string each = std::to_string(channels), window = " kernel_size=" + Pair(3) + " padding=same";
    return "conv2d filters=" + OneOf({Number(1, 20), each + " groups=" + each}) + window +
           OneOf({"", " stride=" + Pair(2), " dilation=" + Pair(2)}) + WeightKeys();
  }

  std::string TypeAndKeys(const Dims &input) {
    const auto size = [&](int axis) { return std::to_string(input[axis]); };
    return OneOf({
        Convolution(input[1]),
        Convolution(input[1]),
        "fully_connected unit=" + Number(1, 9) + WeightKeys(),
        "pooling2d padding=same pooling=" + OneOf({"max", "average"}) + " pool_size=" + Pair(3) + " stride=" + Pair(2),
        "pooling2d pooling=" + OneOf({"global_max", "global_average"}),
        "batch_normalization" + OneOf({"", " axis=" + Number(1, 3), " trainable=false"}),
        "activation" + Activation(),
        "dropout dropout_rate=0.3",
        OneOf({"flatten start_dimension=" + Number(1, 3),
               "reshape target_shape=" + size(3) + ":" + size(1) + ":" + size(2)}),
    });
  }

  // Any layer that can be stretched to the first one's shape, that one included.
  std::string Addend(size_t first) {
    Strings fitting;
    for (size_t layer = 0; layer < shapes_.size(); layer++) {
      const auto fits = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
      if (std::equal(shapes_[layer].begin(), shapes_[layer].end(), shapes_[first].begin(), fits)) {
        fitting.push_back("," + Name(layer));
      }
    }
    return OneOf(fitting);
  }

  void AddHiddenLayer() {
    const size_t last = shapes_.size() - 1, source = Between(0, 2) ? last : Between(0, last);
    const std::string reads = " input_layers=" + Name(source);
    const std::string layer = Between(0, 3) ? TypeAndKeys(shapes_[source]) + reads
                                            : "addition" + reads + Addend(source) + OneOf({"", Addend(source)});
    Add(layer + OneOf({"", "", "", " activation=relu", " activation=relu", Activation(), " flatten=true"}));
  }

  void AddHead(const std::string &name) {
    words_ += " [" + name + "] type=fully_connected unit=3 input_layers=" + Name(Between(0, shapes_.size() - 1)) +
              " [" + name + "_loss] type=" + OneOf({"mse", "cross_softmax", "cross_sigmoid"});
  }

  void Add(const std::string &type_and_keys) {
    const std::string name = Name(shapes_.size());
    words_ += " [" + name + "] type=" + type_and_keys;
    shapes_.push_back(Compiled(words_, NNTC_INFERENCE).OutputShape(name));
  }

  std::mt19937 random_;
  std::string words_;
  std::vector<Dims> shapes_;
};

TEST(Reuse, ChangesNoBitOfAnyLossWeightOrPrediction) {
  for (uint32_t seed = 0; seed < 200; seed++) {
    const std::string words = RandomNetwork(seed).words();
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << words);
    Model sharing = Compiled(words), apart = Compiled(words + " [Model] memory_optimization=false");
    ASSERT_LT(nntc_model_plan(sharing)->pool_bytes, nntc_model_plan(apart)->pool_bytes);

    uint32_t step = 0;
    for (int samples : {5, 5, 2, 5, 1}) {
      ASSERT_EQ(sharing.RandomStep(samples, step), apart.RandomStep(samples, step)) << "step " << step;
      step++;
    }
    ASSERT_EQ(sharing.Weights(), apart.Weights());
    const Batch inputs = sharing.RandomBatch(NNTC_PORT_INPUT, 8, step);
    ASSERT_EQ(sharing.Predict(inputs), apart.Predict(inputs));
  }
}

TEST(Reuse, BringsEachBenchmarkWithinFivePercentOfItsLowerBound) {
  for (const std::string name : {"mlp", "lenet", "cnn", "dscnn", "resnet18"}) {
    SCOPED_TRACE(name);
    Model model;
    ASSERT_OK(nntc_model_read_ini(model, (NNTC_SOURCE_DIR "/benchmarks/models/" + name + ".ini").c_str()));
    model.Set("[Model] threads=2");
    model.Compile();
    const nntc_plan_info *plan = nntc_model_plan(model);
    EXPECT_GE(plan->pool_bytes, plan->lower_bound_bytes);
    EXPECT_LE(plan->pool_bytes, 1.05 * plan->lower_bound_bytes);
    EXPECT_LE(plan->pool_bytes, (240 - 8) << 20);  // The process may take 8 MiB more than its pool.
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

TEST(Budget, OfOneByteLessThanThePoolIsRefusedWithTheSizeNeeded) {
  const std::string words = RandomNetwork(0).words();
  const size_t needed = nntc_model_plan(Compiled(words + " [Model] memory_budget=1GiB"))->pool_bytes;
  Model model;
  model.Set(words + " [Model] memory_budget=" + std::to_string(needed - 1));
  EXPECT_FAILS(nntc_model_compile(model, NNTC_TRAINING), NNTC_NO_MEMORY, "needs " + std::to_string(needed));
  model.Set("[Model] memory_budget=" + std::to_string(needed));
  EXPECT_OK(nntc_model_compile(model, NNTC_TRAINING));
}

TEST(Budget, ThatCompilingAcceptedHoldsForEverySmallerBatch) {
  for (uint32_t seed = 0; seed < 320; seed++) {
    const std::string words = RandomNetwork(seed).words() + " [Model] batch_size=16 memory_budget=";
    const size_t needed = nntc_model_plan(Compiled(words + "1GiB"))->pool_bytes;
    Model model = Compiled(words + std::to_string(needed));
    for (int samples : {15, 14, 8, 1}) {
      const Batch inputs = model.RandomBatch(NNTC_PORT_INPUT, samples, 0);
      EXPECT_OK(model.TryStep(inputs, model.RandomBatch(NNTC_PORT_LABEL, samples, 0)))
          << " (seed " << seed << ", " << samples << " samples)";
    }
  }
}

TEST(SmallerBatches, OfManySizesTrainLikeFullBatchesOfThoseSizes) {
  const std::string words =
      "[Model] loss=mse batch_size=20 [Optimizer] type=sgd learning_rate=0.1 "
      "[conv] type=conv2d input_shape=2:5:5 filters=3 kernel_size=3,3 [bn] type=batch_normalization flatten=true "
      "[fc] type=fully_connected unit=2";
  Model model = Compiled(words);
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
TEST(Budget, NoBufferOfABenchmarkGrowsAsItsBatchShrinks) {
  for (const std::string name : {"mlp", "lenet", "cnn", "dscnn"}) {
    for (const std::string threads : {"1", "2", "8"}) {
      std::vector<size_t> smaller;
      for (int batch = 1; batch <= 70; batch++) {
        Model model;
        ASSERT_OK(nntc_model_read_ini(model, (NNTC_SOURCE_DIR "/benchmarks/models/" + name + ".ini").c_str()));
        model.Set("[Model] threads=" + threads + " batch_size=" + std::to_string(batch));
        model.Compile();
        for (size_t i = 0; const nntc_buffer_info *buffer = nntc_model_buffer(model, i); i++) {
          if (batch == 1) smaller.push_back(0);
          ASSERT_GE(buffer->bytes, smaller.at(i))
              << name << ", " << threads << " threads, batch " << batch << ": " << buffer->name;
          smaller[i] = buffer->bytes;
        }
      }
    }
  }
}

}  // namespace

// The shapes that layers give, the inputs that they refuse, and the order of a model's ports.
#include "test/support/model.h"
#include "test/support/status.h"

namespace {

std::string OneLayer(const std::string &keys) {
  return "[Model] batch_size=2 [in] type=input input_shape=4:7:10 [layer] type=" + keys;
}

TEST(LayerShapes, FollowFromTheInputAndTheKeys) {
  const std::pair<const char *, Dims> cases[] = {
      {"fully_connected unit=3", {2, 4, 7, 3}},
      {"fully_connected unit=3 flatten=true", {2, 1, 1, 84}},
      {"conv2d filters=6 kernel_size=3,2", {2, 6, 5, 9}},
      {"conv2d filters=6 kernel_size=7,10", {2, 6, 1, 1}},
      {"conv2d filters=6 kernel_size=3,3 stride=2,3", {2, 6, 3, 3}},
      {"conv2d filters=6 kernel_size=3,3 dilation=3,2", {2, 6, 1, 6}},
      {"conv2d filters=6 kernel_size=4,3 padding=same dilation=2,2", {2, 6, 7, 10}},
      {"conv2d filters=6 kernel_size=3,3 padding=same stride=2,4", {2, 6, 4, 3}},
      {"conv2d filters=6 kernel_size=9,3 padding=1", {2, 6, 1, 10}},
      {"conv2d filters=8 kernel_size=1,1 groups=4", {2, 8, 7, 10}},
      {"pooling2d pooling=max pool_size=2,2", {2, 4, 6, 9}},  // The stride does not follow the size.
      {"pooling2d pooling=average pool_size=2,2 stride=2,2", {2, 4, 3, 5}},
      {"pooling2d pooling=average pool_size=2,2 stride=2,2 padding=same", {2, 4, 4, 5}},
      {"pooling2d pooling=global_max pool_size=2,2", {2, 4, 1, 1}},
      {"pooling2d pooling=global_average", {2, 4, 1, 1}},
      {"flatten", {2, 1, 1, 280}},
      {"flatten start_dimension=2", {2, 4, 1, 70}},
      {"flatten end_dimension=2", {2, 1, 28, 10}},
      {"reshape target_shape=14:20", {2, 1, 14, 20}},
      {"reshape target_shape=9:5:8:7", {2, 5, 8, 7}},
      {"reshape target_shape=-1", {2, 1, 1, 280}},
      {"batch_normalization axis=2", {2, 4, 7, 10}},
      {"addition input_layers=in,in,in", {2, 4, 7, 10}},
  };
  for (const auto &[keys, shape] : cases) {
    EXPECT_EQ(Compiled(OneLayer(keys), NNTC_INFERENCE).OutputShape("layer"), shape) << keys;
  }
}

TEST(LayerShapes, ThatCannotWorkAreRefusedByTheLayersName) {
  const std::pair<const char *, const char *> cases[] = {
      {"conv2d filters=1 kernel_size=8,1", "larger than its input"},
      {"conv2d filters=1 kernel_size=1,3 dilation=1,5", "with dilation"},
      {"conv2d filters=6 kernel_size=1,1 groups=4", "must divide"},
      {"conv2d filters=6 kernel_size=1,1 groups=3", "must divide"},
      {"conv2d filters=1 kernel_size=1,1 padding=1,2,3", "1, 2 or 4 numbers"},
      {"pooling2d pooling=max pool_size=1,11", "larger than its input"},
      {"pooling2d pooling=max", "'pool_size' is required"},
      {"pooling2d pooling=global_max stride=2,2", "no stride"},
      {"flatten start_dimension=3 end_dimension=2", "after end_dimension"},
      {"reshape target_shape=281", "281"},
      {"reshape target_shape=-1:10", "out of range"},
      {"dropout input_layers=in input_shape=4:10:7", "input_shape says"},
      {"flatten input_layers=in,in", "takes one input"},
      // Only the inputs after the first may be broadcast.
      {"addition input_layers=small,in [small] type=input input_shape=4:1:1", "2:4:7:10"},
  };
  for (const auto &[keys, cause] : cases) {
    SCOPED_TRACE(keys);
    Model model;
    model.Set(OneLayer(keys));
    EXPECT_FAILS(nntc_model_compile(model, NNTC_INFERENCE), NNTC_BAD_MODEL, cause);
    EXPECT_THAT(nntc_last_error(), testing::StartsWith("[layer]"));
  }
}

TEST(LayerShapes, OnTheWrongAxesAreRefusedWithOneThatWorks) {
  const struct {
    std::string keys, typed, suggested;
  } cases[] = {
      {"conv1d filters=2 kernel_size=3", "6:128", "6:1:128"},
      {"conv1d filters=2 kernel_size=3", "6:128:1", "6:1:128"},
      {"conv1d filters=2 kernel_size=3", "128:1", "1:1:128"},
      {"conv1d filters=2 kernel_size=7", "128:1:6", "6:1:128"},
      {"conv2d filters=2 kernel_size=3,3", "28:24:1", "1:28:24"},
      {"depthwiseconv2d kernel_size=5,5", "32:30:3", "3:32:30"},
      {"pooling2d pooling=max pool_size=2,2", "28:24:1", "1:28:24"},
      {"lstm unit=2", "20:1:8", "1:20:8"},
      {"gru unit=2", "20:1:1", "1:20:1"},
      {"rnn unit=2", "3:5:8", "1:15:8"},
      {"embedding in_dim=9 out_dim=2", "16:1", "1:1:16"},
      {"multi_head_attention num_heads=2 input_layers=in,in,in", "20:1:8", "1:20:8"},
  };
  for (const auto &[keys, typed, suggested] : cases) {
    SCOPED_TRACE(keys + " on " + typed);
    Model wrong, right;
    wrong.Set(OneLayer(keys) + " [in] input_shape=" + typed);
    EXPECT_FAILS(nntc_model_compile(wrong, NNTC_INFERENCE), NNTC_BAD_MODEL, "use " + suggested);
    right.Set(OneLayer(keys) + " [in] input_shape=" + suggested);
    EXPECT_OK(nntc_model_compile(right, NNTC_INFERENCE));
  }
}

TEST(LayerShapes, ThatPoolingHasReducedAreNotMistakenForChannelsLast) {
  Model model;
  model.Set(OneLayer("conv2d filters=2 kernel_size=3,3") + " [in] input_shape=64:2:2");
  EXPECT_FAILS(nntc_model_compile(model, NNTC_INFERENCE), NNTC_BAD_MODEL, "its height is 3");
}

const std::string kTwoBranches =
    "[Model] batch_size=1 [x] type=input input_shape=2 [y] type=input input_shape=2 "
    "[a] type=mse input_layers=x [b] type=mse input_layers=y [Optimizer] type=sgd ";

TEST(Ports, ComeLastDeclaredFirst) {
  const Model model = Compiled(kTwoBranches);
  EXPECT_EQ(model.PortNames(NNTC_PORT_INPUT), Strings({"y", "x"}));
  EXPECT_EQ(model.PortNames(NNTC_PORT_LABEL), Strings({"b", "a"}));
  EXPECT_EQ(model.PortNames(NNTC_PORT_OUTPUT), Strings({"b", "a"}));
}

TEST(Ports, TakeTheirDataInTheOrderThatTheModelSectionLists) {
  const Batch inputs = {{1, 1}, {5, 5}}, labels = {{1, 1}, {5, 5}};
  EXPECT_EQ(Compiled(kTwoBranches + "[Model] input_layers=x,y label_layers=b,a").Step(inputs, labels), 16 + 16);
  EXPECT_EQ(Compiled(kTwoBranches + "[Model] input_layers=y,x label_layers=a,b").Step(inputs, labels), 16 + 16);
  EXPECT_EQ(Compiled(kTwoBranches + "[Model] input_layers=x,y label_layers=a,b").Step(inputs, labels), 0);
}

TEST(Ports, MustEachBeListedOnce) {
  for (const char *listing : {"input_layers=x", "input_layers=x,x", "input_layers=x,y,a", "label_layers=a"}) {
    SCOPED_TRACE(listing);
    Model model;
    model.Set(kTwoBranches + "[Model] " + listing);
    EXPECT_FAILS(nntc_model_compile(model, NNTC_TRAINING), NNTC_BAD_MODEL, "listed");
  }
}

}  // namespace

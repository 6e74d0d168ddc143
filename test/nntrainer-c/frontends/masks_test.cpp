// Bool masks mask, and minus infinity may be added before any softmax.
#include <cmath>

#include "test/support/command.h"

namespace masks {

const std::string kAttention =
    "[Model] input_layers=q,v,mask [q] type=input input_shape=1:1:1 [v] type=input input_shape=1:2:1 "
    "[mask] type=input input_shape=1:1:2 [a] input_layers=q,v,v,mask ";
const std::string kAdded =
    "[Model] input_layers=x,mask [Optimizer] type=sgd learning_rate=1 [x] type=fully_connected input_shape=1:2:1 "
    "unit=3 "
    "weight_initializer=zeros [mask] type=input input_shape=6 [rows] type=reshape target_shape=1:2:3 [sum] "
    "type=addition input_layers=x,rows ";

using Masks = CommandTest;

TEST_F(Masks, TrueHidesAKeyInEveryAttentionLayer) {
  folder.Write("q.npy", Npy({{1, 1}, {1}}));
  folder.Write("v.npy", Npy({{1, 2}, {1, 100}}));
  folder.Write("bool.npy", Npy({{1, 2}, {0, 1}}, "|b1"));
  folder.Write("float.npy", Npy({{1, 2}, {0, -INFINITY}}));
  folder.Write("integer.npy", Npy({{1, 2}, {0, 1}}, "<i4"));
  for (const std::string type : {"attention", "multi_head_attention weight_initializer=ones"}) {
    SCOPED_TRACE(type);
    folder.Write("m.ini", IniText(kAttention + "type=" + type));
    folder.Write("w.safetensors", Safetensors(Compiled(kAttention + "type=" + type, NNTC_INFERENCE).Weights()));
    const std::string predict = "predict m.ini --load w.safetensors --input q.npy --input v.npy --input ";
    EXPECT_THAT(Nntc(predict + "bool.npy").out, testing::EndsWith(",1\n"));
    EXPECT_THAT(Nntc(predict + "float.npy").out, testing::EndsWith(",1\n"));
    EXPECT_THAT(Nntc(predict + "integer.npy").err, testing::HasSubstr("ambiguous"));
  }
}

TEST_F(Masks, MinusInfinityMayBeAddedBeforeAnySoftmax) {
  const Batch inputs = {{1, 1}, {0, -INFINITY, 0, -INFINITY, -INFINITY, -INFINITY}};
  for (const std::string ending :
       {"activation=softmax [Model] loss=cross", "activation=softmax [Model] loss=kld", "[loss] type=cross_softmax",
        "[p] type=activation activation=softmax [Model] loss=mse"}) {
    SCOPED_TRACE(ending);
    Model model = Compiled(kAdded + ending);
    EXPECT_EQ(model.Predict(inputs)[0], Floats({0.5, 0, 0.5, 0, 0, 0}));
    EXPECT_GT(model.Step(inputs, {{1, 0, 0, 0, 0, 0}}), 0);
    const Floats bias = model.Weights()["x.bias"].values;
    EXPECT_THAT(bias, testing::ElementsAre(testing::Gt(0), 0, testing::FloatEq(-bias[0])));
  }
  EXPECT_NE(Compiled(kAdded + "activation=tanh [Model] loss=mse").TryStep(inputs, {Floats(6)}), NNTC_OK);
}

const std::string kScores =
    "[Model] input_layers=x,mask [x] type=fully_connected input_shape=3 unit=3 weight_initializer=ones "
    "[mask] type=input input_shape=3 ";
const std::string kFactor = " [factor] type=weight dim=1:1:1 weight_initializer=ones";
const std::string kSum = "[sum] type=add input_layers=x,mask ", kSoftmax = " [p] type=activation activation=softmax ";

class MaskPaths : public CommandTest {
 protected:
  // All scores are equal, and the mask hides the second.
  auto Predict(const std::string &words, bool as_bools) {
    folder.Write("x.npy", Npy({{1, 3}, {1, 1, 1}}));
    folder.Write("mask.npy", as_bools ? Npy({{1, 3}, {0, 1, 0}}, "|b1") : Npy({{1, 3}, {0, -INFINITY, 0}}));
    folder.Write("m.ini", IniText(words));
    folder.Write("w.safetensors", Safetensors(Compiled(words, NNTC_INFERENCE).Weights()));
    return Nntc("predict m.ini --load w.safetensors --input x.npy --input mask.npy");
  }

  // The layers from the scores and the mask up to the softmax.
  static std::string Through(const std::string &layers) {
    return kScores + layers + kSoftmax + (layers.find("factor") == std::string::npos ? "" : kFactor);
  }
};

TEST_F(MaskPaths, AMaskHidesThroughCastsScalesAndDropout) {
  for (const std::string &layers :
       {kSum + "[y] type=multiply input_layers=sum,factor", kSum + "[y] type=divide input_layers=sum,factor",
        kSum + "[y] type=subtract input_layers=sum,factor", kSum + "[y] type=dropout dropout_rate=0.5",
        kSum + "[y] type=cast tensor_dtype=bf16",
        std::string("[half] type=cast tensor_dtype=fp16 [sum] type=add input_layers=x,half")}) {
    SCOPED_TRACE(layers);
    EXPECT_THAT(Predict(Through(layers), true).out, testing::EndsWith("0.5,0,0.5\n"));
    EXPECT_THAT(Predict(Through(layers), false).out, testing::EndsWith("0.5,0,0.5\n"));

    Model model = Compiled(Through(layers) + " [Model] loss=cross [Optimizer] type=sgd learning_rate=0.01");
    for (int step = 0; step < 8; step++) model.Step({{1, 1, 1}, {0, -INFINITY, 0}}, {{1, 0, 0}});
    EXPECT_EQ(model.Weights()["x.bias"].values[1], 0) << "a hidden score has no gradient";
  }
}

TEST_F(MaskPaths, AMaskMayBeCastBeforeAttention) {
  Model model = Compiled(kAttention +
                             "type=attention input_layers=q,v,v,half [half] type=cast input_layers=mask "
                             "tensor_dtype=fp16",
                         NNTC_INFERENCE);
  EXPECT_EQ(model.Predict({{1}, {1, 100}, {0, -INFINITY}})[0], Floats{1});
}

TEST_F(MaskPaths, ALayerThatComputesWithAMaskIsNamed) {
  for (const std::string &layers :
       {"[culprit] type=reduce_sum " + kSum, kSum + "[culprit] type=activation activation=tanh",
        kSum + "[culprit] type=layer_normalization axis=3",
        std::string("[culprit] type=subtract input_layers=x,mask")}) {
    SCOPED_TRACE(layers);
    EXPECT_THAT(Predict(Through(layers), true).err, testing::HasSubstr("layer 'culprit' computes with it"));
    EXPECT_THAT(Predict(Through(layers), false).err, testing::HasSubstr("reaches layer 'culprit'"));
  }
  const std::string scaled =
      Through("[culprit] type=multiply input_layers=mask,factor [sum] type=add input_layers=x,culprit");
  EXPECT_THAT(Predict(scaled, true).err, testing::HasSubstr("layer 'culprit' computes with it"));
  EXPECT_THAT(Predict(scaled, false).out, testing::EndsWith("0.5,0,0.5\n"));
}

TEST_F(MaskPaths, BoolFeaturesAreZeroAndOne) {
  const std::string words =
      Through("[fc] type=fully_connected unit=3 weight_initializer=ones [sum] type=add input_layers=x,fc");
  EXPECT_THAT(Predict(words, true).out, testing::HasSubstr("0.333"));
}

}  // namespace masks

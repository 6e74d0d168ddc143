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

}  // namespace masks

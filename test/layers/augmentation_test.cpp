// An augmentation that moves pixels moves a label that has pixels, and no other.
#include "test/support/model.h"
#include "test/support/status.h"

namespace augmentation {

const std::string kStart =
    "[Model] batch_size=8 loss=mse [Optimizer] type=sgd learning_rate=0 [in] type=input input_shape=2:4:6 ";
const std::string kFlip = "[flip] type=preprocess_flip ",
                  kShift = "[shift] type=preprocess_translate random_translate=0.4 ";

// Each of these models commutes with the movement, so its prediction is a perfect label if both move alike.
TEST(Augmentation, MovesALabelWithItsImage) {
  const std::string pointwise = "[conv] type=conv2d filters=3 kernel_size=1,1 ",
                    last = "[last] type=permute direction=2,3,1 ";
  for (const std::string &moves : {kFlip, kShift, kFlip + kShift}) {
    for (const std::string &rest :
         {std::string(), pointwise, pointwise + "flatten=true", pointwise + last,
          last + "[dense] type=fully_connected unit=5", last + "[rows] type=reshape target_shape=1:24:2",
          last + "[both] type=concat axis=3 input_layers=last,last",
          last + "[one] type=slice axis=3 start_index=2 end_index=3", last + "[mean] type=reduce_mean axis=3",
          last + "[one] type=reduce_sum axis=3 [both] type=concat axis=3 input_layers=one,last",
          std::string("[turn] type=permute direction=2,1,3 [one] type=slice axis=2 start_index=1 end_index=2"),
          std::string("[turn] type=permute direction=3,1,2")}) {
      Model model = Compiled(kStart + moves + rest);
      const Batch x = model.RandomBatch(NNTC_PORT_INPUT, 8, 1);
      EXPECT_NEAR(model.Step(x, model.Predict(x)), 0, 1e-10) << moves << rest;
    }
  }
}

TEST(Augmentation, FlipsClassesOfPixelsAndLabelsOfAnotherResolution) {
  for (const std::string rest :
       {"[last] type=permute direction=2,3,1 activation=softmax [Model] loss=kld", "[columns] type=reduce_sum axis=2",
        "[pool] type=pooling2d pooling=max pool_size=2,2 stride=2,2"}) {
    Model model = Compiled(kStart + kFlip + rest);
    const Batch x = model.RandomBatch(NNTC_PORT_INPUT, 8, 1);
    EXPECT_NEAR(model.Step(x, model.Predict(x)), 0, 1e-5) << rest;
  }
}

// The dense layer outputs its bias, which equals the label as it was given.
double LossOfABias(const std::string &more, const Floats &bias, const Floats &label) {
  Model model = Compiled(kStart + kFlip + "flatten=true [dense] type=fully_connected weight_initializer=zeros unit=" +
                         std::to_string(bias.size()) + " " + more);
  model.SetWeights({{"dense.bias", {{static_cast<int64_t>(bias.size())}, bias}}});
  Floats labels;
  for (int sample = 0; sample < 8; sample++) labels.insert(labels.end(), label.begin(), label.end());
  return model.Step(model.RandomBatch(NNTC_PORT_INPUT, 8, 1), {labels});
}

TEST(Augmentation, MovesTheLabelOfADenseAutoencoderButNotClassesOrTargets) {
  const Floats image = RandomArray({48}, 2).values, targets = RandomArray({6}, 3).values;
  EXPECT_GT(LossOfABias("", image, image), 0.01);
  EXPECT_EQ(LossOfABias("[flip] move_label=false", image, image), 0);
  EXPECT_GT(LossOfABias("[image] type=reshape target_shape=2:4:6", image, image), 0.01);
  EXPECT_EQ(LossOfABias("", targets, targets), 0);
  Floats logits(48), first(48);
  logits[0] = 50;
  first[0] = 1;
  EXPECT_NEAR(LossOfABias("activation=softmax [Model] loss=cross", logits, first), 0, 1e-6);
}

TEST(Augmentation, LeavesSigmoidClassesThatAreAsManyAsTheValuesOfASignal) {
  const Floats logits = {50, 50, -50, 50, -50, -50, -50, -50}, classes = {1, 1, 0, 1, 0, 0, 0, 0};
  for (const std::string shape : {"1:1:8", "1:8:1", "2:1:4", "3:1:8"}) {
    const std::string more = "activation=sigmoid [Model] loss=cross [in] input_shape=" + shape;
    EXPECT_NEAR(LossOfABias(more, logits, classes), 0, 1e-6) << shape;
    EXPECT_GT(LossOfABias(more + " [flip] move_label=true", logits, classes), 1) << shape;
  }
}

TEST(Augmentation, AsksWhereOnlyTheShapesAgree) {
  const std::string dense = "flatten=true [dense] type=fully_connected ";
  for (const std::string &rest :
       {dense + "unit=8 [in] input_shape=1:1:8", dense + "unit=48 activation=sigmoid [Model] loss=cross",
        dense + "unit=24",
        dense + "unit=72 [map] type=reshape target_shape=4:6:3 activation=softmax [Model] loss=cross",
        std::string("[crop] type=slice axis=3 start_index=1 end_index=4")}) {
    SCOPED_TRACE(rest);
    Model model;
    model.Set(kStart + kFlip + rest);
    EXPECT_FAILS(nntc_model_compile(model, NNTC_TRAINING), NNTC_BAD_MODEL, "[flip] move_label");
    Compiled(kStart + kFlip + rest, NNTC_INFERENCE);
    Compiled(kStart + kFlip + rest + " [flip] move_label=true").RandomStep(8, 1);
  }
}

TEST(Augmentation, IsRefusedWhereALabelWouldHaveToMoveInTwoWays) {
  Model model;
  model.Set(kStart + kFlip + kShift + "input_layers=in [sum] type=add input_layers=flip,shift");
  EXPECT_FAILS(nntc_model_compile(model, NNTC_TRAINING), NNTC_BAD_MODEL, "concatenate them");
}

}  // namespace augmentation

// nntc export, from a trained model to predictions from its file.
#include <gmock/gmock.h>

#include <filesystem>

#include "test/support/command.h"
#include "test/support/model.h"

namespace {

class ExportCommand : public CommandTest {
 protected:
  void SetUp() override {
    folder.Write("pets.csv", "weight,coat,kind\n4,short,cat\n30,long,dog\n5,long,cat\n22,short,dog\n");
    folder.Write("model.ini",
                 IniText("[Model] loss=cross batch_size=4 epochs=30 [Optimizer] type=adam learning_rate=0.1 "
                         "[train_set] type=csv path=pets.csv standardize=true "
                         "[kind] type=fully_connected unit=2 activation=softmax"));
    ASSERT_EQ(Nntc("train model.ini --save w.safetensors").status, 0);
  }
};

TEST_F(ExportCommand, TheFilePredictsAsTheModelDoes) {
  EXPECT_EQ(Nntc("export model.ini --load w.safetensors --output m.onnx --json").Text("output"), "m.onnx");
  folder.Write("new.csv", "coat,weight\nlong,3\nshort,40\n");
  const Outcome original = Nntc("predict model.ini --load w.safetensors --input new.csv --output a.npy");
  const Outcome exported = Nntc("predict m.onnx --input new.csv --output b.npy");
  ASSERT_EQ(original.status + exported.status, 0) << original.err << exported.err;
  EXPECT_THAT(ParseNpy(folder.Read("b.npy")).values,
              testing::Pointwise(testing::FloatNear(1e-6f), ParseNpy(folder.Read("a.npy")).values));
  EXPECT_THAT(Nntc("predict m.onnx --input new.csv").out, testing::ContainsRegex("cat.*\n.*dog"));
}

TEST_F(ExportCommand, ABundleServesEveryCommandWithoutItsSources) {
  ASSERT_EQ(Nntc("export model.ini --set train_set.shuffle=false --load w.safetensors --output b.safetensors").status,
            0);
  folder.Write("new.csv", "coat,weight\nlong,3\nshort,40\n");
  const Outcome original = Nntc("predict model.ini --load w.safetensors --input new.csv");
  folder.Write("more.csv", folder.Read("pets.csv"));
  for (const char *source : {"model.ini", "pets.csv", "w.safetensors"}) std::filesystem::remove(folder / source);

  EXPECT_EQ(Nntc("predict b.safetensors --input new.csv").out, original.out);
  EXPECT_THAT(Nntc("train b.safetensors").err, testing::HasSubstr("train needs --data"));
  for (const std::string command : {"train b.safetensors --data more.csv --save tuned.safetensors",
                                    "export b.safetensors --load tuned.safetensors --output again.safetensors",
                                    "quantize b.safetensors --dtype qint8 --save small.safetensors"}) {
    const Outcome outcome = Nntc(command);
    EXPECT_EQ(outcome.status, 0) << command << ": " << outcome.err;
  }
  EXPECT_THAT(Nntc("predict again.safetensors --input new.csv").out, testing::ContainsRegex("\n.*cat.*\n.*dog"));
}

TEST_F(ExportCommand, ItNeedsWeightsAndAnOutputThatIsNoInput) {
  EXPECT_EQ(Nntc("export model.ini --output m.onnx").status, 2);
  EXPECT_EQ(Nntc("export model.ini --load w.safetensors").status, 2);
  for (const std::string input : {"model.ini", "pets.csv", "w.safetensors"}) {
    const std::string before = folder.Read(input);
    EXPECT_EQ(Nntc("export model.ini --load w.safetensors --format onnx --output " + input).status, 1) << input;
    EXPECT_EQ(folder.Read(input), before);
  }
}

}  // namespace

// What the reference reader of safetensors takes, and what transformers writes and wants.
#include "test/support/model.h"
#include "test/support/status.h"

namespace foreign_files {
namespace {

class ForeignFiles : public testing::Test {
 protected:
  nntc_status Load(const NamedArrays &arrays) { return model_.Load({folder_.Write("weights", Safetensors(arrays))}); }

  const TempFolder folder_;
  Model model_ = Compiled("[Model] seed=1 [fc] type=fully_connected input_shape=2 unit=1", NNTC_INFERENCE);
  const Array weight_ = {{1, 2}, {1, 2}}, bias_ = {{1}, {3}}, other_ = {{1}, {4}};
  const NamedArrays expected_ = {{"fc.weight", weight_}, {"fc.bias", bias_}};
};

TEST_F(ForeignFiles, MayHoldAnUnusedTensorOfSevenAxes) {
  const std::string path = folder_.Write(
      "seven",
      Safetensors({{"fc.weight", weight_}, {"fc.bias", bias_}, {"patch", RandomArray({1, 1, 2, 1, 1, 2, 3}, 1)}}));
  ASSERT_OK(model_.Load({path}));
  EXPECT_EQ(model_.Weights(), expected_);
  nntc_weight_file *file = nullptr;
  nntc_tensor *tensor = nullptr;
  ASSERT_OK(nntc_weight_file_open(nullptr, path.c_str(), &file));
  EXPECT_FAILS(nntc_weight_file_read(file, "patch", &tensor), NNTC_BAD_DATA, "more than 6 axes");
  nntc_weight_file_close(file);
}

TEST_F(ForeignFiles, NamesThatDifferOnlyInCaseMustMatchExactly) {
  ASSERT_OK(Load({{"FC.weight", weight_}, {"FC.BIAS", other_}, {"fc.bias", bias_}, {"fc.biaS", other_}}));
  EXPECT_EQ(model_.Weights(), expected_);
  EXPECT_FAILS(Load({{"fc.weight", weight_}, {"FC.BIAS", other_}, {"Fc.bias", bias_}}), NNTC_BAD_DATA,
               "'fc.bias' is missing");
}

TEST_F(ForeignFiles, MetadataMayHoldNullCharacters) {
  const Floats values = {1, 2, 3};
  const std::string header = R"({"__metadata__":{"a\u0000":"\u0000\\","fc.bias":"b\\u0000"},)"
                             R"("fc.weight":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},)"
                             R"("b\u005cu0000":{"dtype":"F32","shape":[1],"data_offsets":[8,12]}})";
  ASSERT_OK(model_.Load(
      {folder_.Write("nulls", Framed(header) + std::string(reinterpret_cast<const char *>(values.data()), 12))}));
  EXPECT_EQ(model_.Weights(), expected_);
}

TEST_F(ForeignFiles, AnIndexStandsForItsShards) {
  const std::string first = folder_.Write("1", Safetensors({{"fc.weight", weight_}}));
  folder_.Write("2", Safetensors({{"fc.bias", bias_}}));
  const std::string name = "model.safetensors.index.json";
  ASSERT_OK(model_.Load({folder_.Write(name, R"({"weight_map": {"fc.weight": "1", "fc.bias": "2", "x": "1"}})")}));
  EXPECT_EQ(model_.Weights(), expected_);
  EXPECT_FAILS(model_.Load({folder_.Write(name, R"({"weight_map": {"fc.weight": "../1"}})")}), NNTC_BAD_DATA,
               "of this folder");
  EXPECT_FAILS(model_.Load({folder_.Write(name, R"({"weight_map": {"fc.weight": "3"}})")}), NNTC_IO_ERROR,
               "3: cannot open");
}

TEST_F(ForeignFiles, OursSayThatTheyHavePyTorchsLayout) {
  ASSERT_OK(model_.Save(folder_ / "ours"));
  EXPECT_THAT(folder_.Read("ours"), testing::HasSubstr(R"("format":"pt")"));
}

}  // namespace
}  // namespace foreign_files

// Reading ONNX files: their encodings, their external data, and what is wrong with them.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "test/support/imported.h"

namespace onnx_file {
namespace {

OnnxFile AddingTensor(const std::string &tensor) {
  return OnnxFile()
      .Input("x", {kFree, 2})
      .Initializer(tensor)
      .Node("Cast", {"c"}, {"f"}, Int("to", kFloat))
      .Node("Add", {"x", "f"}, {"y"})
      .Output("y");
}

nntc_status TryOpening(const nntc_file &file, Floats *sum = nullptr) {
  Model model;
  nntc_status status = nntc_model_read(model, &file);
  if (status == NNTC_OK) status = nntc_model_compile(model, NNTC_INFERENCE);
  if (status == NNTC_OK && sum) *sum = RunOnce(model, {{{1, 2}, {10, 20}}}).values;
  return status;
}

nntc_status TryPath(const std::string &path, Floats *sum = nullptr) {
  return TryOpening(nntc_file_at(path.c_str()), sum);
}

TEST(OnnxReader, EveryEncodingOfATensorGivesItsValues) {
  for (const std::string name : {"c", "c.bias"}) {  // A constant, and a weight.
    const auto head = [&](Type type) { return TensorHead(name, type, {2}); };
    const std::string tensors[] = {
        head(kFloat) + BytesField(9, Raw(Floats{1, -2})),
        head(kFloat) + BytesField(4, Raw(Floats{1, -2})),
        head(kFloat) + Varint(4 << 3 | 5) + Raw(Floats{1}) + Varint(4 << 3 | 5) + Raw(Floats{-2}),
        head(kDouble) + BytesField(10, Raw(std::vector<double>{1, -2})),
        head(kFloat16) + BytesField(5, Varint(0x3c00) + Varint(0xc000)),
        head(kBfloat16) + BytesField(9, Field(0x3f80, 2) + Field(0xc000, 2)),
        head(kInt8) + NumberField(5, 1) + NumberField(5, -2),
        head(kInt64) + BytesField(7, Varint(1) + Varint(-2)),
    };
    for (const std::string &tensor : tensors) {
      const OnnxFile file = AddingTensor(tensor).Node("Identity", {name}, {name == "c" ? "unused" : "c"});
      EXPECT_EQ(RunOnce(file, {{{1, 2}, {10, 20}}}).values, (Floats{11, 18})) << &tensor - tensors;
    }
  }
}

TEST(OnnxReader, ReadsPartOfADescriptorThatIsThenClosed) {
  const TempFolder folder;
  const std::string bytes = OnnxFile()
                                .Input("x", {kFree, 2})
                                .Weight("a.bias", {{2}, {1, 2}})
                                .Node("Add", {"x", "a.bias"}, {"y"})
                                .Output("y")
                                .Bytes();
  const int fd = open(folder.Write("bundle", "abc" + bytes + "defg").c_str(), O_RDONLY);
  const nntc_file file = nntc_file_in_descriptor(fd, 3, static_cast<int64_t>(bytes.size()));
  Model model;
  ASSERT_OK(nntc_model_read(model, &file));
  close(fd);
  model.Compile(NNTC_INFERENCE);
  EXPECT_EQ(RunOnce(model, {{{1, 2}, {10, 20}}}).values, (Floats{11, 22}));
}

TEST(OnnxReader, NodesMayBeUnsortedAndNamesDifferOnlyInCase) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {kFree, 1})
                            .Weight("w", {{1, 1}, {2}})
                            .Weight("W", {{1, 1}, {5}})
                            .Node("Sub", {"H", "h"}, {"y"})
                            .Node("MatMul", {"x", "W"}, {"H"})
                            .Node("MatMul", {"x", "w"}, {"h"})
                            .Output("y");
  EXPECT_EQ(RunOnce(file, {{{1, 1}, {10}}}).values, Floats{30});
}

std::string WithExternalData(const std::string &location, const std::string &offset = "4") {
  return AddingTensor(TensorHead("c", kFloat, {2}) + EntryField(13, "location", location) +
                      EntryField(13, "offset", offset) + NumberField(14, 1))
      .Bytes();
}

TEST(OnnxReader, ExternalDataStaysWithinTheFolder) {
  const TempFolder folder;
  const std::string data = Raw(Floats{0, 1, 2});
  std::filesystem::create_directories(folder / "model/sub");
  folder.Write("model/sub/a..data", data);
  folder.Write("other.data", data);
  std::filesystem::create_symlink("../other.data", folder / "model/link.data");
  const auto open_with = [&](const std::string &location, const std::string &offset = "4", Floats *sum = nullptr) {
    return TryPath(folder.Write("model/m.onnx", WithExternalData(location, offset)), sum);
  };
  Floats sum;
  ASSERT_OK(open_with("sub/a..data", "4", &sum));
  EXPECT_EQ(sum, (Floats{11, 22}));
  EXPECT_FAILS(open_with("../other.data"), NNTC_BAD_MODEL, "outside the model's folder");
  EXPECT_FAILS(open_with(folder / "other.data"), NNTC_BAD_MODEL, "outside the model's folder");
  EXPECT_FAILS(open_with("link.data"), NNTC_BAD_MODEL, "outside the model's folder");
  EXPECT_FAILS(open_with("m.onnx.data"), NNTC_IO_ERROR, "'m.onnx.data': it is missing");
  EXPECT_FAILS(open_with("sub/a..data", "8"), NNTC_BAD_MODEL, "cut short");
  EXPECT_FAILS(open_with("sub/a..data", "-4"), NNTC_BAD_MODEL, "bad offset");
  const std::string bytes = WithExternalData("sub/a..data");
  EXPECT_FAILS(TryOpening(nntc_file_in_buffer(bytes.data(), bytes.size())), NNTC_BAD_MODEL, "open it by its path");
}

TEST(OnnxReader, FollowsTheLinksOfAHuggingFaceCache) {
  const TempFolder folder;
  std::filesystem::create_directories(folder / "blobs");
  std::filesystem::create_directories(folder / "snapshots/main");
  folder.Write("blobs/1", WithExternalData("m.data"));
  folder.Write("blobs/2", Raw(Floats{0, 1, 2}));
  std::filesystem::create_symlink("../../blobs/1", folder / "snapshots/main/m.onnx");
  std::filesystem::create_symlink("../../blobs/2", folder / "snapshots/main/m.data");
  Floats sum;
  ASSERT_OK(TryPath(folder / "snapshots/main/m.onnx", &sum));
  EXPECT_EQ(sum, (Floats{11, 22}));
}

TEST(OnnxReader, NamesWhatAFileIsInstead) {
  const TempFolder folder;
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"},
      {"PK\x03\x04"
       "archive/data.pkl",
       "PyTorch's .pt"},
      {"<!DOCTYPE html>", "web page"},
      {OnnxFile(9).Input("x", {1}).Output("x").Bytes(), "its opset is 9"},
  };
  for (const auto &[bytes, message] : cases)
    EXPECT_FAILS(TryPath(folder.Write("m.onnx", bytes)), NNTC_BAD_MODEL, message);
}

TEST(OnnxReader, EveryTruncationIsAnError) {
  const TempFolder folder;
  const std::string bytes = AddingTensor(Tensor("c", kFloat, {2}, Raw(Floats{1, 2}))).Bytes();
  for (size_t length = 1; length < bytes.size(); length++) {
    EXPECT_FAILS(TryPath(folder.Write("m.onnx", bytes.substr(0, length))), NNTC_BAD_MODEL, "cut short");
  }
}

TEST(OnnxReader, ListsAllUnsupportedOperatorsOnce) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {kFree, 2})
                            .Node("Det", {"x"}, {"a"})
                            .Node("Det", {"a"}, {"b"})
                            .Node("Relu", {"b"}, {"c"}, InDomain("com.microsoft"))
                            .Node("If", {"c"}, {"y"})
                            .Node("Loop", {"x"}, {"unused"})
                            .Output("y");
  EXPECT_FAILS(TryImporting(file), NNTC_BAD_MODEL, "unsupported operators: Det, com.microsoft.Relu, If; control flow");
}

TEST(OnnxReader, RefusesMalformedGraphs) {
  const auto graph = [] { return OnnxFile().Input("x", {kFree, 2}).Output("y"); };
  const std::pair<OnnxFile, std::string> cases[] = {
      {graph().Node("Add", {"x", "z"}, {"y"}).Node("Relu", {"y"}, {"z"}), "cycle"},
      {graph().Node("Add", {"x", "z"}, {"y"}), "'z', which nothing gives"},
      {graph().Scalar("y", 1).Node("Relu", {"x"}, {"y"}), "two values are named 'y'"},
      {graph().Node("Gemm", {"x"}, {"y"}), "lacks input 1"},
      {graph().Node("Relu", {"x"}, {"y"}, Float("alpha", 1)), "'alpha' is not supported"},
      {graph().Node("Reshape", {"x", "x"}, {"y"}), "depends on data"},
      {AddingTensor(Tensor("c", kFloat, {3}, Raw(Floats{1, 2}))), "needs 12 bytes"},
      {AddingTensor(Tensor("c", kFloat, {1LL << 40, 1LL << 40}, "")), "impossible"},
      {AddingTensor(Tensor("c", kFloat, {1, 1, 1, 1, 1, 1, 1}, Raw(Floats{1}))), "more than 6 axes"},
  };
  for (const auto &[file, message] : cases) EXPECT_FAILS(TryImporting(file), NNTC_BAD_MODEL, message);
}

TEST(OnnxReader, AnInnerValueALayerOrAModuleReplacesTheOutputs) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {kFree, 2})
                            .Input("unused", {kFree, 2})
                            .Node("Neg", {"x"}, {"negated"}, InModule("features.0"))
                            .Node("Relu", {"negated"}, {"rectified"}, InModule("features.1"))
                            .Node("Det", {"rectified", "unused"}, {"y"})
                            .Output("y");
  const Array x = {{1, 2}, {1, -2}};
  EXPECT_EQ(RunOnce(Imported(file, "[net] output=negated"), {x}).values, (Floats{-1, 2}));
  EXPECT_EQ(RunOnce(Imported(file, "[net] output=features"), {x}).values, (Floats{0, 2}));
  EXPECT_FAILS(TryImporting(file, "[net] output=rectifed"), NNTC_BAD_MODEL, "did you mean 'rectified'?");
  const OnnxFile unnamed =
      OnnxFile().Input("x", {kFree, 2}).Node("Neg", {"x"}, {"1"}).Node("Relu", {"1"}, {"2"}).Output("2");
  EXPECT_EQ(RunOnce(Imported(unnamed, "[net] output=neg"), {x}).values, (Floats{-1, 2}));
}

}  // namespace
}  // namespace onnx_file

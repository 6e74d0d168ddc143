// Who owns a tensor's memory, and who else sees it: views, copies, wrapped data and the pool.
#include <utility>

#include "test/support/tensors.h"

namespace {

class EveryFormat : public testing::TestWithParam<std::tuple<std::string, nntc_layout>> {
 protected:
  bool HasBlocks() const { return dtype.ends_with("_0"); }

  const std::string dtype = std::get<0>(GetParam());
  const nntc_layout layout = std::get<1>(GetParam());
  const Dims dims = {3, 5, 3, 7};  // All odd, so that slices start in the middle of bytes and blocks.
  const Tensor tensor = Tensor::Random(dims, 1).As(dtype, layout);
  const Floats values = tensor.Values();
};
INSTANTIATE_TEST_SUITE_P(, EveryFormat, testing::Combine(testing::ValuesIn(kFormats), testing::ValuesIn(kLayouts)));

TEST_P(EveryFormat, ATransposedSliceShowsItsSourcesElements) {
  for (int32_t axis = 0; axis < 4; axis++) {
    const Tensor view = tensor.Slice(axis, 1, 3).Transpose({2, 0, 3, 1});
    Floats expected;
    for (int64_t i = 0; i < CountOf(view.Sizes()); i++) {
      const Dims at = IndexOf(i, view.Sizes());
      Dims source = {at[1], at[3], at[0], at[2]};
      source[axis]++;
      expected.push_back(values[PositionOf(source, dims)]);
    }
    EXPECT_EQ(view.Values(), expected) << "axis " << axis;
    for (nntc_layout to : kLayouts) EXPECT_EQ(view.As("fp32", to).Values(), expected) << "axis " << axis;
  }
}

TEST_P(EveryFormat, ReshapeAndViewNeedRowMajorOrder) {
  if (layout == NNTC_NHWC) {
    nntc_tensor *view;
    EXPECT_FAILS(nntc_tensor_reshape(tensor, Shape({21, 15}), &view), NNTC_BAD_CALL, "not row-major");
    return;
  }
  EXPECT_EQ(Tensor::From(nntc_tensor_reshape, tensor, Shape({21, 15})).As("fp32").Values(), values);
  EXPECT_EQ(Tensor::From(nntc_tensor_view, tensor, 101, Shape({3, 11})).As("fp32").Values(),
            Floats(&values[101], &values[134]));
}

TEST_P(EveryFormat, WritingToASliceLeavesTheRestAlone) {
  // A block is encoded anew, which may move its other values by a step. A binary code has no zero.
  const float drift = HasBlocks() ? 3.f / 8 : 0, zero_error = dtype.starts_with("bcq") ? 3 : 0;
  ASSERT_OK(nntc_tensor_fill(tensor.Slice(3, 1, 2), 0));
  ASSERT_OK(nntc_tensor_convert(tensor.Slice(1, 3, 4), Tensor("fp32", {3, 1, 3, 7})));
  ASSERT_OK(nntc_tensor_set(tensor, IndexOf(5, dims).data(), 0));
  for (int64_t i = 0; i < CountOf(dims); i++) {
    const Dims at = IndexOf(i, dims);
    const bool written = at[3] == 1 || at[1] == 3 || i == 5;
    ASSERT_NEAR(tensor.At(at), written ? 0 : values[i], written ? zero_error : drift) << "element " << i;
  }
  EXPECT_NE(tensor.Values(), values);
}

TEST_P(EveryFormat, ACopyIsExactOrRefused) {
  for (nntc_layout to : kLayouts) {
    const Tensor copy(dtype, dims, to);
    if (to != layout && (HasBlocks() || dtype.find("group") != dtype.npos)) {
      EXPECT_FAILS(nntc_tensor_copy(copy, tensor), NNTC_BAD_CALL, "no copy would be exact");
    } else {
      ASSERT_OK(nntc_tensor_copy(copy, tensor));
      EXPECT_EQ(copy.Values(), values);
    }
  }
}

TEST_P(EveryFormat, CompareGivesTheLargestDifference) {
  const Tensor other = Tensor::Random(dims, 2);
  const Floats others = other.Values();
  double expected = 0, difference;
  for (size_t i = 0; i < values.size(); i++) expected = std::fmax(expected, std::fabs(double{values[i]} - others[i]));
  ASSERT_OK(nntc_tensor_compare(tensor, other, &difference));
  EXPECT_EQ(difference, expected);
}

TEST(Views, OverlappingTransfersReadTheOldValues) {
  for (const char *dtype : {"fp32", "bf16", "qint4:tensor", "uint8:tensor", "bcq3:tensor"}) {
    for (auto transfer : {nntc_tensor_copy, nntc_tensor_convert}) {
      const Tensor row = Tensor::Random({3001}, 1).As(dtype);
      const Floats shifted = row.Slice(0, 0, 3000).Values();
      ASSERT_OK(transfer(row.Slice(0, 1, 3001), row.Slice(0, 0, 3000)));
      EXPECT_EQ(row.Slice(0, 1, 3001).Values(), shifted) << dtype;
    }
    const Tensor square = Tensor::Random({41, 41}, 2).As(dtype);
    const Floats transposed = square.Transpose({1, 0}).Values();
    ASSERT_OK(nntc_tensor_copy(square, square.Transpose({1, 0})));
    EXPECT_EQ(square.Values(), transposed) << dtype;
  }
}

TEST(Views, OutliveTheirSource) {
  const Tensor view = Tensor::Of({-127, 5, 9}).As("qint8").Slice(0, 1, 3);
  EXPECT_EQ(view.Values(), (Floats{5, 9}));
}

TEST(Views, StayWithinTheirSource) {
  const Tensor tensor("qint4", {2, 3});
  nntc_tensor *view;
  EXPECT_FAILS(nntc_tensor_slice(tensor, 1, 2, 4, &view), NNTC_BAD_CALL, "no part of axis 1");
  EXPECT_FAILS(nntc_tensor_slice(tensor, 2, 0, 1, &view), NNTC_BAD_CALL, "no axis 2");
  EXPECT_FAILS(nntc_tensor_view(tensor, 4, Shape({3}), &view), NNTC_BAD_CALL, "does not fit");
  EXPECT_FAILS(nntc_tensor_reshape(tensor, Shape({5}), &view), NNTC_BAD_CALL, "sizes differ");
  EXPECT_FAILS(nntc_tensor_transpose(tensor, std::vector{1, 1}.data(), &view), NNTC_BAD_CALL, "twice");
  EXPECT_FAILS(nntc_tensor_set(tensor, Dims{0, 3}.data(), 1), NNTC_BAD_CALL, "outside axis 1");
  EXPECT_FAILS(nntc_tensor_fill(tensor, 8), NNTC_BAD_CALL, "codes -8 to 7");
}

TEST(Wrap, SharesTheCallersMemory) {
  Floats data = {0, 1, 2, 3, 4, 5};
  const Shape shape({1, 2, 1, 3});
  const Tensor wrapped = Tensor::From(nntc_tensor_wrap, nullptr, "fp32", shape, NNTC_NHWC, data.data(), 24);
  EXPECT_EQ(wrapped.Values(), (Floats{0, 2, 4, 1, 3, 5}));
  ASSERT_OK(nntc_tensor_fill(wrapped.Slice(1, 1, 2), 9));
  EXPECT_EQ(data, (Floats{0, 9, 2, 9, 4, 9}));
  nntc_tensor *refused;
  EXPECT_FAILS(nntc_tensor_wrap(nullptr, "fp32", shape, NNTC_NCHW, data.data(), 23, &refused), NNTC_BAD_CALL,
               "24 bytes");
}

TEST(Compare, CountsTwoNansAsEqualAndOneAsInfinitelyFar) {
  const Tensor odd = Tensor::Of({NAN, INFINITY});
  double difference;
  ASSERT_OK(nntc_tensor_compare(odd, odd.As("fp16"), &difference));
  EXPECT_EQ(difference, 0);
  ASSERT_OK(nntc_tensor_compare(odd, Tensor::Of({1, INFINITY}), &difference));
  EXPECT_EQ(difference, INFINITY);
}

TEST(Print, ElidesLongAxesAndCutsLikeSnprintf) {
  const Tensor tensor = Tensor::Of({2, 9}, {1, 2, 3, 4, 5, 6, 7, 8, 127}).As("qint8");
  const std::string whole = "qint8 2:9\n[[1, 2, 3, ..., 7, 8, 127],\n [0, 0, 0, ..., 0, 0, 0]]";
  for (size_t capacity : {1, 12, 100}) {
    std::vector<char> text(capacity);
    size_t length;
    ASSERT_OK(nntc_tensor_print(tensor, text.data(), capacity, &length));
    EXPECT_EQ(text.data(), whole.substr(0, capacity - 1));
    EXPECT_EQ(length, whole.size());
  }
}

class Pool : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(nntc_tensor_pool_create(nullptr, &pool)); }
  void TearDown() override { nntc_tensor_pool_destroy(pool); }

  Tensor Request(const std::string &dtype, const Dims &dims, int32_t first, int32_t last) {
    return Tensor::From(nntc_tensor_pool_request, pool, dtype.c_str(), Shape(dims), NNTC_NCHW, first, last);
  }

  nntc_tensor_pool *pool = nullptr;
};

TEST_F(Pool, FourQint8TensorsTakeThePlacesOfFourDeadFloats) {
  const Tensor floats = Request("fp32", {4}, 0, 0);
  const Tensor codes[] = {Request("qint8", {4}, 1, 1), Request("qint8", {4}, 1, 1), Request("qint8", {4}, 1, 1),
                          Request("qint8", {4}, 1, 1)};
  size_t bytes;
  ASSERT_OK(nntc_tensor_pool_plan(pool, &bytes));
  EXPECT_EQ(bytes, 16u);
  ASSERT_OK(nntc_tensor_pool_allocate(pool));
  for (int i = 0; i < 4; i++) EXPECT_EQ(codes[i].Info().data, static_cast<float *>(floats.Info().data) + i);
}

TEST_F(Pool, TensorsKeepTheirValuesWhileTheyAreAlive) {
  constexpr int32_t kLifespan = 4;
  Dice dice(1);
  std::vector<Tensor> tensors;
  for (const std::string &dtype : kFormats) {
    const auto step = static_cast<int32_t>(tensors.size());
    tensors.push_back(Request(dtype, {3, dice.Between(1, 40)}, step, step + kLifespan));
  }
  ASSERT_OK(nntc_tensor_pool_allocate(pool));
  nntc_tensor_pool_destroy(std::exchange(pool, nullptr));  // The tensors keep the block.
  for (size_t step = 0; step < tensors.size(); step++) {
    ASSERT_OK(nntc_tensor_convert(tensors[step], Tensor::Random(tensors[step].Sizes(), step)));
    if (step < kLifespan) continue;
    const size_t oldest = step - kLifespan;
    EXPECT_EQ(tensors[oldest].Values(), Tensor::Random(tensors[oldest].Sizes(), oldest).As(kFormats[oldest]).Values());
  }
}

TEST_F(Pool, RefusesCallsOutOfOrder) {
  const Tensor tensor = Request("fp32", {4}, 0, 0);
  nntc_tensor *refused;
  EXPECT_EQ(nntc_tensor_fill(tensor, 1), NNTC_BAD_CALL);
  EXPECT_FAILS(nntc_tensor_pool_request(pool, "fp32", Shape({4}), NNTC_NCHW, 2, 1, &refused), NNTC_BAD_CALL,
               "lifespan");
  ASSERT_OK(nntc_tensor_pool_allocate(pool));
  EXPECT_FAILS(nntc_tensor_pool_request(pool, "fp32", Shape({4}), NNTC_NCHW, 0, 0, &refused), NNTC_BAD_CALL, "already");
}

TEST(IntegerTensors, KeepValuesThatFloatsWouldRound) {
  int64_t numbers[] = {(1 << 24) + 1, -100, INT32_MAX, 0, INT32_MIN, 7};
  const Tensor wide =
      Tensor::From(nntc_tensor_wrap, nullptr, "int64", Shape({2, 3}), NNTC_NCHW, &numbers[0], sizeof numbers);
  const Tensor narrow = wide.Transpose({1, 0}).As("int32");
  const auto *got = static_cast<const int32_t *>(narrow.Info().data);
  for (int i = 0; i < 6; i++) EXPECT_EQ(got[i], numbers[i % 2 * 3 + i / 2]);

  char text[80];
  ASSERT_OK(nntc_tensor_print(narrow.Slice(0, 0, 1), text, sizeof text, nullptr));
  EXPECT_STREQ(text, "int32 1:2\n[[16777217, 0]]");
  numbers[0]--;
  double difference;
  ASSERT_OK(nntc_tensor_compare(wide, narrow.Transpose({1, 0}), &difference));
  EXPECT_EQ(difference, 1);

  // An overlapping copy goes through a snapshot.
  numbers[0] = INT64_MAX - 1;
  ASSERT_OK(nntc_tensor_copy(wide.Slice(1, 1, 3), wide.Slice(1, 0, 2)));
  EXPECT_THAT(numbers, testing::ElementsAre(INT64_MAX - 1, INT64_MAX - 1, -100, 0, 0, INT32_MIN));
  EXPECT_FAILS(nntc_tensor_convert(Tensor("int32", {2, 3}), wide), NNTC_BAD_DATA, "int32 cannot hold");
}

TEST(IntegerTensors, TakeOnlyWhatTheyCanHold) {
  const Tensor flags = Tensor::Of({1, 0, 1}).As("bool");
  EXPECT_EQ(flags.Bytes(), (std::vector<uint8_t>{1, 0, 1}));
  EXPECT_EQ(flags.As("int32").As("fp16").Values(), (Floats{1, 0, 1}));
  EXPECT_FAILS(nntc_tensor_fill(flags, 2), NNTC_BAD_DATA, "bool cannot hold 2");
  const Tensor target("int32", {2});
  ASSERT_OK(nntc_tensor_fill(target, -3));
  for (const float bad : {0.5f, 0x1p31f, NAN, INFINITY}) {
    EXPECT_FAILS(nntc_tensor_convert(target, Tensor::Of({1, bad})), NNTC_BAD_DATA, "element 1");
  }
  EXPECT_EQ(target.Values(), (Floats{-3, -3}));
  EXPECT_FAILS(nntc_tensor_quantize(target, Tensor::Of({1, 2})), NNTC_BAD_CALL, "must be quantized");
  EXPECT_FAILS(nntc_tensor_combine(target, target, NNTC_ADD, target), NNTC_BAD_CALL, "not float");
}

TEST(IntegerTensors, AreSavedAsPlainArrays) {
  const TempFolder folder;
  const std::string path = folder / "ids.safetensors";
  ASSERT_OK(WriteTensor(path, Tensor::Of({2, 2}, {1, -2, 3, 4}).As("int32").Transpose({1, 0})));
  EXPECT_EQ(ReadTensor(path).Values(), (Floats{1, 3, -2, 4}));
}

}  // namespace

// The matrix product, and the kernels that move its operands about.
#include "test/support/devices.h"
#include "test/support/floats.h"

extern "C" {
#include "tensor/kernels/gemm.h"
}

namespace {

// A random matrix, stored either way round, with a gap after every line but the last.
struct Matrix {
  Matrix(Dice &dice, int64_t rows, int64_t columns, bool transposed) {
    const int64_t gap = dice.Between(0, 2);
    row_step = transposed ? 1 : columns + gap;
    column_step = transposed ? rows + gap : 1;
    values = dice.Uniform((rows - 1) * row_step + (columns - 1) * column_step + 1);
  }

  double At(int64_t row, int64_t column) const { return values[row * row_step + column * column_step]; }
  nntc_matrix View() const { return {values.data(), row_step, column_step}; }

  Floats values;
  int64_t row_step, column_step;
};

struct Options {
  bool transpose_a, transpose_b, bias, relu, is_weight_gradient;
};

void CheckProduct(int64_t rows, int64_t columns, int64_t depth, Options options) {
  SCOPED_TRACE(testing::Message() << rows << " x " << columns << " x " << depth << ", transposes "
                                  << options.transpose_a << options.transpose_b << ", bias " << options.bias
                                  << ", relu " << options.relu);
  Dice dice(rows + columns + depth);
  const Matrix a(dice, rows, depth, options.transpose_a), b(dice, depth, columns, options.transpose_b);
  const Floats bias = dice.Uniform(columns);
  Exacts expected(rows * columns);
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t column = 0; column < columns; column++) {
      Exact &sum = expected[row * columns + column];
      if (options.bias) sum += bias[column];
      for (int64_t k = 0; k < depth; k++) sum += a.At(row, k) * b.At(k, column);
    }
  }
  expected = ReluIf(options.relu, expected);

  for (const Device &device : AllDevices()) {
    Floats c = Poisoned(rows * columns);
    nntc_gemm gemm = {
        rows, columns, depth, a.View(), b.View(), {}, c.data(), options.bias ? bias.data() : nullptr, options.relu};
    gemm.is_weight_gradient = options.is_weight_gradient;
    const Scratch scratch(nntc_gemm_scratch_bytes(&device, &gemm));
    nntc_gemm_run(&device, &gemm, scratch.data());
    ASSERT_TRUE(Matches(c, expected)) << device.Name();
  }
}

void CheckEveryTranspose(int64_t rows, int64_t columns, int64_t depth) {
  CheckProduct(rows, columns, depth, {false, false, true, false});
  CheckProduct(rows, columns, depth, {false, true, true, true});
  CheckProduct(rows, columns, depth, {true, false, false, false});
  CheckProduct(rows, columns, depth, {true, true, false, true});
}

TEST(Gemm, MatchesANaiveLoopAtEveryEdgeOfATile) {
  Dice dice(1);
  for (int64_t rows : {1, 2, 3, 4, 5, 6, 7, 13}) {
    for (int64_t columns : {1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 131}) {
      for (int64_t depth : {1, 8, 19}) {
        const Options options = {dice.Flip(), dice.Flip(), dice.Flip(), dice.Flip()};
        ASSERT_NO_FATAL_FAILURE(CheckProduct(rows, columns, depth, options));
      }
    }
  }
}

TEST(Gemm, AddsTheBiasOnceAndAppliesReluLastAcrossDepthBlocks) {
  for (int64_t depth : {255, 256, 257, 777}) CheckEveryTranspose(7, 19, depth);
}

TEST(Gemm, CoversEveryColumnBlock) { CheckEveryTranspose(3, 301, 263); }

TEST(Gemm, StreamsALargeOperandPastOneOrTwoRows) {
  CheckEveryTranspose(1, 336, 261);
  CheckEveryTranspose(2, 259, 270);
  CheckProduct(2, 272, 253, {false, false, true, true});
}

TEST(Gemm, CoversTheResultWhenThreadsShareRowsOrColumns) {
  CheckEveryTranspose(499, 13, 127);
  CheckEveryTranspose(11, 563, 131);
}

TEST(Gemm, FitsStripsOfATransposedOperandBesideItsPanels) {
  for (int64_t columns : {95, 96, 257}) CheckProduct(65, columns, 192, {true, false, false, false});
}

TEST(Gemm, AddsUpLongSumsThatThreadsShare) { CheckEveryTranspose(7, 19, 6007); }

TEST(Gemm, CoversAWeightGradientWhoseStripsHaveALongStep) {
  CheckProduct(259, 387, 97, {true, false, false, false, true});
  CheckProduct(265, 19, 131, {true, false, false, false, true});
}

TEST(Gemm, AddsUpALargerWeightGradientThatThreadsShare) {
  CheckProduct(259, 257, 521, {true, false, false, false, true});
}

FOR_EVERY_TABLE(CopyKernels);

TEST_P(CopyKernels, TransposeWritesNothingBetweenRows) {
  Dice dice(1);
  for (int64_t rows : {1, 3, 4, 8, 9, 16, 35}) {
    for (int64_t columns : {1, 3, 4, 8, 9, 16, 35}) {
      const Matrix from(dice, rows, columns, false);
      const int64_t step = rows + 1;
      Floats to(columns * step, 7), expected = to;
      for (int64_t i = 0; i < rows * columns; i++) expected[i / rows * step + i % rows] = from.At(i % rows, i / rows);
      kernels.transpose(to.data(), step, from.values.data(), from.row_step, rows, columns);
      ASSERT_EQ(to, expected) << rows << " x " << columns;
    }
  }
}

TEST_P(CopyKernels, CopyRowsSpillsAtMostAVector) {
  Dice dice(2);
  for (int64_t columns : OddSizes()) {
    const int64_t rows = 3, step = columns + kernels.lanes + 1;
    const Matrix from(dice, rows, columns, false);
    Floats to(rows * step, 7);
    kernels.copy_rows(to.data(), step, from.values.data(), from.row_step, rows, columns);
    for (int64_t row = 0; row < rows; row++) {
      for (int64_t i = 0; i < columns; i++) ASSERT_EQ(to[row * step + i], from.At(row, i)) << columns << " columns";
      ASSERT_EQ(to[row * step + step - 1], 7) << columns << " columns";
    }
  }
}

TEST_P(CopyKernels, PackMakesStripsAndFillsTheLastVectorWithZeros) {
  constexpr int64_t kDepth = 19, kFirstRows = 2;
  Dice dice(3);
  for (int64_t columns : OddSizes()) {
    for (bool transposed : {false, true}) {
      const Matrix source(dice, kDepth, columns, transposed);
      Floats packed = Poisoned(nntc_panels_floats(&kernels, kDepth, columns));
      const nntc_panels panels = nntc_panels_for(&kernels, packed.data(), kDepth, columns);
      kernels.pack(&panels, kFirstRows, kDepth - kFirstRows, nntc_matrix_at(source.View(), kFirstRows, 0));
      kernels.pack(&panels, 0, kFirstRows, source.View());

      for (int64_t row = 0; row < kDepth; row++) {
        for (int64_t i = 0; i < columns || i % kernels.lanes; i++) {
          const float actual = packed[(i / panels.width * kDepth + row) * panels.width + i % panels.width];
          ASSERT_EQ(actual, i < columns ? source.At(row, i) : 0)
              << "row " << row << ", column " << i << " of " << columns;
        }
      }
    }
  }
}

TEST(StreamingProduct, GivesTheBitsOfThePlainProduct) {
  const int64_t columns = 203, depth = 7;
  Dice dice(2);
  const Floats a = dice.Uniform(20 * depth), b = dice.Uniform(depth * columns), bias = dice.Uniform(columns);
  for (const nntc_kernels *kernels : AllKernels()) {
    Floats packed(nntc_panels_floats(kernels, depth, columns));
    const nntc_panels panels = nntc_panels_for(kernels, packed.data(), depth, columns);
    kernels->pack(&panels, 0, depth, {b.data(), columns, 1});
    for (int64_t rows = 1; rows <= 20; rows++) {
      Floats plain = dice.Uniform(rows * columns), streamed = plain;
      nntc_product product = {rows,
                              columns,
                              depth,
                              {a.data(), depth, 1},
                              packed.data(),
                              panels.width,
                              panels.width * depth,
                              plain.data(),
                              columns,
                              rows % 3 ? bias.data() : nullptr,
                              rows % 4 < 2};
      kernels->product(&product);
      product.c = streamed.data();
      kernels->streaming_product(&product, rows % 2);
      ASSERT_EQ(streamed, plain) << rows << " rows on " << kernels->name;
    }
  }
}

}  // namespace

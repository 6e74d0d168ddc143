// Products with an encoded weight in 16-bit integers, against the decoded weight in double.
#include "test/support/devices.h"
#include "test/support/floats.h"

extern "C" {
#include "tensor/kernels/int16.h"
#include "tensor/quant/groups.h"

extern const nntc_int16_kernels nntc_int16_avx512_emulated;
}

#ifdef NNTC_X86_KERNELS
namespace int16_test {
namespace {

const nntc_int16_kernels *KernelsFor(const nntc_device &device) {
  const nntc_int16_kernels *own = nntc_int16_kernels_for(device.kernels);
  return own || device.kernels->lanes != 16 ? own : &nntc_int16_avx512_emulated;
}

struct Product {
  // The weight has one more row in front of those that take part.
  Product(const nntc_dtype &dtype, int64_t rows, int64_t columns, int64_t depth, bool is_transposed)
      : gemm{rows, columns, depth}, transposed(is_transposed) {
    Dice dice(rows + columns + depth);
    weight.shape = {2, {(transposed ? columns : depth) + 1, transposed ? depth : columns}};
    weight.dtype = &dtype;
    a = dice.Uniform(rows * depth);
    b = dice.Uniform(nntc_tensor_elements(&weight));
    bias = dice.Uniform(columns);
  }

  Floats Run(const nntc_device &device) {
    const int64_t count = nntc_tensor_elements(&weight);
    Floats bytes(nntc_tensor_bytes(&weight) / sizeof(float) + 1), c = Poisoned(gemm.rows * gemm.columns);
    weight.data = bytes.data();
    nntc_dtype_write(weight.dtype, weight.data, 0, count, b.data());
    decoded.resize(count);
    nntc_tensor_decode(&weight, 0, count, decoded.data());
    gemm.a = {a.data(), gemm.depth, 1};
    gemm.c = c.data();
    const Scratch scratch(nntc_int16_product_scratch_bytes(&device, &gemm));
    nntc_int16_product_run_on(KernelsFor(device), &device, &gemm, {&weight, 1, transposed}, scratch.data());
    return c;
  }

  // Each result may be off by a small share of the norm of its row of a, since the weights are at most 1.
  void Check(const Floats &c) const {
    for (int64_t i = 0; i < gemm.rows * gemm.columns; i++) {
      const int64_t row = i / gemm.columns, column = i % gemm.columns;
      double sum = gemm.bias ? bias[column] : 0, squares = 0;
      for (int64_t k = 0; k < gemm.depth; k++) {
        const double x = a[row * gemm.depth + k];
        sum += x * decoded[transposed ? (column + 1) * gemm.depth + k : (k + 1) * gemm.columns + column];
        squares += x * x;
      }
      ASSERT_NEAR(c[i], gemm.relu ? std::max(sum, 0.0) : sum, tolerance * std::sqrt(squares)) << row << ", " << column;
    }
  }

  void CheckEverywhere() {
    Floats first;
    for (const Device &device : AllDevices()) {
      if (device.blas || !KernelsFor(device)) continue;
      SCOPED_TRACE(device.Name() + ", " + weight.dtype->name + (transposed ? ", transposed" : ""));
      const Floats c = Run(device);
      if (device.thread_count == 1) Check(first = c);
      EXPECT_TRUE(c == first);
    }
  }

  nntc_gemm gemm;
  nntc_tensor weight = {};
  bool transposed;
  Floats a, b, bias, decoded;
  double tolerance = 1e-3;
};

TEST(Int16, MatchesTheDecodedWeightOnAnyNumberOfThreads) {
  for (const bool transposed : {false, true}) {
    for (Product p :
         {Product(nntc_dtype_q4_0, 13, 96, 800, transposed), Product(nntc_dtype_q4_0, 1, 1056, 64, transposed),
          Product(nntc_dtype_q8_0, 31, 160, 96, transposed), Product(nntc_dtype_q6_k, 6, 256, 256, transposed),
          Product(nntc_dtype_fp16, 5, 67, 779, transposed), Product(nntc_dtype_fp16, 8, 131, 65, transposed)}) {
      p.CheckEverywhere();
      p.gemm.bias = p.bias.data();
      p.gemm.relu = true;
      if (p.gemm.depth > NNTC_INT16_MAX_DEPTH) p.CheckEverywhere();
    }
  }
}

// Equal values give the largest sum that their norms allow, and their rounding errors add up.
TEST(Int16, NoSumOverflows) {
  for (const bool transposed : {false, true}) {
    Product p(nntc_dtype_q4_0, 2, 64, NNTC_INT16_MAX_DEPTH, transposed);
    std::fill(p.a.begin(), p.a.end(), -3.0f);
    std::fill(p.b.begin(), p.b.end(), 1.0f);
    p.tolerance = 0.02;
    p.CheckEverywhere();
  }
}

TEST(Int16, EachRowKeepsItsOwnScale) {
  for (const bool transposed : {false, true}) {
    Product p(nntc_dtype_q8_0, 5, 64, 64, transposed);
    const float scales[] = {1e-24f, 1, 0, 1e30f, 1};
    for (size_t i = 0; i < p.a.size(); i++) p.a[i] *= scales[i / 64];
    p.a.back() = 1e4;
    p.CheckEverywhere();
  }
}

TEST(Int16, AValueThatIsNotFiniteSpoilsOnlyItsRow) {
  for (const Device &device : AllDevices()) {
    if (!KernelsFor(device)) continue;
    Product p(nntc_dtype_q4_0, 3, 64, 64, device.thread_count > 1);
    p.a[5] = NAN;
    p.a[64 + 40] = INFINITY;
    const Floats c = p.Run(device);
    for (size_t i = 0; i < c.size(); i++) ASSERT_EQ(std::isfinite(c[i]), i >= 128) << device.Name() << ", " << i;
  }
}

}  // namespace
}  // namespace int16_test
#endif

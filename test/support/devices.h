// Every kernel table, matrix-product backend and thread count that this machine can test.
#ifndef NNTC_TEST_SUPPORT_DEVICES_H
#define NNTC_TEST_SUPPORT_DEVICES_H

#include <deque>
#include <string>
#include <vector>

#include "test/support/status.h"

extern "C" {
#include "tensor/kernels/device.h"

extern const nntc_kernels nntc_kernels_avx512_emulated;
}

inline std::vector<const nntc_kernels *> AllKernels() {
  std::vector<const nntc_kernels *> tables;
  while (const nntc_kernels *next = nntc_supported_kernels(tables.size())) tables.push_back(next);
#ifdef NNTC_X86_KERNELS
  if (tables.front() == &nntc_kernels_avx2) tables.push_back(&nntc_kernels_avx512_emulated);
#endif
  return tables;
}

// The fixture of tests that run once for each table.
class KernelTest : public testing::TestWithParam<const nntc_kernels *> {
 protected:
  // Below, at and above one vector and one panel, and every number of vectors in between.
  std::vector<int64_t> OddSizes() const {
    std::vector<int64_t> sizes = {1, 2, 2 * kernels.panel_width + 3, 4 * kernels.panel_width + 1};
    for (int64_t size = kernels.lanes; size <= kernels.panel_width; size += kernels.lanes) {
      sizes.insert(sizes.end(), {size - 1, size, size + 1});
    }
    return sizes;
  }

  const nntc_kernels &kernels = *GetParam();
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a type.
#define FOR_EVERY_TABLE(suite)                                       \
  using suite = KernelTest;                                          \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(AllKernels()), \
                           [](const auto &info) { return std::string(info.param->name); })
// NOLINTEND(bugprone-macro-parentheses)

class Device : public nntc_device {
 public:
  Device(const nntc_kernels *table, int thread_count, nntc_blas_choice blas) : nntc_device{table, thread_count, blas} {
    winograd = table != &nntc_kernels_portable || thread_count > 1;  // So that the other methods get those shapes too.
    EXPECT_OK(nntc_device_start(this, nntc_context_or_default(nullptr)));
  }
  Device(const Device &) = delete;
  ~Device() { nntc_device_stop(this); }

  std::string Name() const {
    return std::string(kernels->name) + (blas ? " with OpenBLAS" : "") + ", threads " + std::to_string(thread_count);
  }
};

// The first has one thread and the built-in backend, and the last has the most threads.
inline const std::deque<Device> &AllDevices() {
  static const std::deque<Device> devices = [] {
    std::deque<Device> all;
    for (const nntc_kernels *table : AllKernels()) {
      for (int threads : {1, 2, 3}) {
        all.emplace_back(table, threads, NNTC_BLAS_NEVER);
        if (NNTC_WITH_OPENBLAS) all.emplace_back(table, threads, NNTC_BLAS_REQUIRED);
      }
    }
    return all;
  }();
  return devices;
}

#endif

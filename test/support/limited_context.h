// A context whose allocator grants a set number of blocks, and which fails the test if one of them leaks.
#ifndef NNTC_TEST_SUPPORT_LIMITED_CONTEXT_H
#define NNTC_TEST_SUPPORT_LIMITED_CONTEXT_H

#include <gtest/gtest.h>

#include <climits>
#include <cstdlib>
#include <cstring>

extern "C" {
#include "base/context.h"
}

class LimitedContext : public nntc_context {
 public:
  explicit LimitedContext(int grants = INT_MAX)
      : nntc_context{{sizeof(nntc_allocator), Allocate, Release, this}}, grants_left(grants) {}
  LimitedContext(const LimitedContext &) = delete;
  ~LimitedContext() { EXPECT_EQ(live_blocks, 0) << "blocks leaked"; }

  int grants_left, live_blocks = 0;
  size_t bytes_granted = 0;

 private:
  static void *Allocate(void *user_data, size_t bytes, size_t alignment) {
    auto *self = static_cast<LimitedContext *>(user_data);
    void *block = nullptr;
    if (self->grants_left == 0 || posix_memalign(&block, alignment, bytes) != 0) return nullptr;
    self->grants_left--;
    self->live_blocks++;
    self->bytes_granted += bytes;
    return std::memset(block, 0xa5, bytes);  // Fresh pages are zero, which would hide a missing clear.
  }

  static void Release(void *user_data, void *block) {
    static_cast<LimitedContext *>(user_data)->live_blocks--;
    std::free(block);
  }
};

#endif

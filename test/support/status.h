// Assertions on a status that show the library's message.
#ifndef NNTC_TEST_SUPPORT_STATUS_H
#define NNTC_TEST_SUPPORT_STATUS_H

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "nntc/status.h"

#define ASSERT_OK(call) ASSERT_EQ((call), NNTC_OK) << nntc_last_error()
#define EXPECT_OK(call) EXPECT_EQ((call), NNTC_OK) << nntc_last_error()

#define EXPECT_FAILS(call, status, part_of_message)                      \
  do {                                                                   \
    EXPECT_EQ((call), (status)) << nntc_last_error();                    \
    EXPECT_THAT(nntc_last_error(), testing::HasSubstr(part_of_message)); \
  } while (0)

#endif

// Which cores are little, and where temporary files go.
#include <gtest/gtest.h>

#include <filesystem>

#include "nntc/context.h"
#include "test/support/files.h"
#include "test/support/scoped_variable.h"

extern "C" {
#include "base/cores.h"
#include "nntrainer-c/formats/io.h"
}

namespace platform_test {

uint64_t LittleCores(const std::vector<int> &capacities, uint64_t cores = 0xff) {
  const TempFolder folder;
  for (size_t i = 0; i < capacities.size(); i++) {
    const std::string core = "cpu" + std::to_string(i);
    std::filesystem::create_directory(folder / core);
    folder.Write(core + "/cpu_capacity", std::to_string(capacities[i]) + "\n");
  }
  return nntc_little_cores((folder / ".").c_str(), cores);
}

TEST(LittleCores, AreTheSlowestCluster) {
  EXPECT_EQ(LittleCores({380, 380, 380, 380, 1024, 1024, 1024, 1024}), 0x0fU);
  EXPECT_EQ(LittleCores({160, 160, 160, 160, 498, 498, 1024, 1024}), 0x0fU);
  EXPECT_EQ(LittleCores({1024, 870, 870, 870, 870, 870, 300, 300}), 0xc0U);
}

TEST(LittleCores, AreNoneWhereAllAreNearlyAlike) {
  EXPECT_EQ(LittleCores({1024, 1024, 1024, 1024}, 0x0f), 0U);
  EXPECT_EQ(LittleCores({765, 765, 765, 765, 765, 765, 1024, 1024}), 0U);
}

TEST(LittleCores, AreNoneWhereTheAppMayUseNoOthers) {
  EXPECT_EQ(LittleCores({380, 380, 380, 380, 1024, 1024, 1024, 1024}, 0x03), 0U);
  EXPECT_EQ(LittleCores({380, 380, 380, 380, 1024, 1024, 1024, 1024}, 0x13), 0x03U);
}

TEST(LittleCores, AreNoneWhereACapacityIsUnknown) {
  EXPECT_EQ(LittleCores({}), 0U);
  EXPECT_EQ(LittleCores({380, 1024}, 0x07), 0U);
}

TEST(TemporaryFolder, IsTheApplicationsWhereTheEnvironmentNamesNone) {
  const ScopedVariable none("TMPDIR", "");
  nntc_set_default_temporary_folder("/cache");
  EXPECT_STREQ(nntc_temporary_folder(nullptr), "/cache");
  EXPECT_STREQ(nntc_temporary_folder("/swap"), "/swap");
  {
    const ScopedVariable named("TMPDIR", "/named");
    EXPECT_STREQ(nntc_temporary_folder(nullptr), "/named");
  }
  nntc_set_default_temporary_folder(nullptr);
  EXPECT_STREQ(nntc_temporary_folder(nullptr), "/tmp");
}

}  // namespace platform_test

// INI text reads alike whether or not iniparser can be given a path.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <random>

#include "test/support/model.h"
#include "test/support/scoped_variable.h"
#include "test/support/status.h"

extern "C" {
#include "api/handles.h"
}

static bool proc_is_denied;

// Stands in for Android's policy, under which nothing in /proc/self/fd can be opened.
extern "C" int OpenUnlessDenied(const char *path, int flags, int mode) {
  if (!proc_is_denied || !std::string_view(path).starts_with("/proc/self/fd/")) {
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
  }
  errno = EACCES;
  return -1;
}
extern "C" int OpenStandIn(const char *, int, int) __asm__("open") __attribute__((alias("OpenUnlessDenied")));
extern "C" int Open64StandIn(const char *, int, int) __asm__("open64") __attribute__((alias("OpenUnlessDenied")));

namespace {

// The entries that the text gives, or the error.
std::string Entries(const std::string &path, bool denied) {
  Model model;
  proc_is_denied = denied;
  const nntc_status status = nntc_model_read_ini(model, path.c_str());
  proc_is_denied = false;
  if (status != NNTC_OK) return nntc_last_error();
  std::string entries;
  const nntc_section *section = static_cast<nntc_model *>(model)->document.sections.items;
  for (size_t i = 0; i < section->entries.count; i++) {
    entries += std::string("<") + section->entries.items[i].key + "><" + section->entries.items[i].value + ">";
  }
  return entries;
}

TEST(IniWithoutProc, NeedsNoTemporaryFolderEither) {
  const TempFolder folder;
  const ScopedVariable missing("TMPDIR", folder / "missing");
  const std::string path = folder.Write("m.ini", "[a]\nUnit = 3 ; three\npath = \" c:\\d#e \"\n");
  EXPECT_EQ(Entries(path, true), "<unit><3><path><c:\\d#e>");
  EXPECT_EQ(Entries(path, false), Entries(path, true));
}

TEST(IniWithoutProc, ReadsRandomLinesAsIniparserDoes) {
  const TempFolder folder;
  const Strings pieces = {"a", "B", " ", "\t", "\"", "'", "=", ";", "#", ",", ":", "[", "]", "\xc3\x89", "\\x", "\f"};
  std::mt19937 random(1);
  for (int round = 0; round < 3000; round++) {
    std::string line = "K";
    for (int i = random() % 3; i; i--) line += pieces[random() % pieces.size()];
    line += "=";
    for (int i = random() % 6; i; i--) line += pieces[random() % pieces.size()];
    const std::string path = folder.Write("m.ini", "[a]\n" + line + "\n"), entries = Entries(path, false);
    ASSERT_EQ(Entries(path, true), entries) << line;

    // No version of iniparser is given a line this long.
    const size_t equals = line.find_first_of("=;#");
    if (line[equals] != '=') continue;
    folder.Write("m.ini", "[a]\n" + line.insert(equals, 1000, ' ') + "\n");
    ASSERT_EQ(Entries(path, false), entries) << line;
  }
}

}  // namespace

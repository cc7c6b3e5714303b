#include "support/memory.h"

#include <filesystem>
#include <fstream>
#include <string>

#include "gtest/gtest.h"
#include "ir/io/file/temporary_directory.h"

namespace lathe {
namespace {

TEST(GetAvailableMemory, ReturnsTheMinimumOfMachineAndCgroupLimits) {
  const auto root = *TemporaryDirectory::Create();
  const auto write_and_measure = [&](const char* name, const char* text) {
    const std::filesystem::path path = root->GetPath(name);
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
    return GetAvailableMemory(root->GetPath(""));
  };
  EXPECT_EQ(write_and_measure("proc/meminfo",
                              "MemTotal: 99 kB\nMemAvailable: 8 kB\n"),
            8192);
  write_and_measure("proc/self/cgroup", "4:memory:/old\n0::/outer/inner\n");
  EXPECT_EQ(write_and_measure("sys/fs/cgroup/outer/inner/memory.max", "max\n"),
            8192);
  EXPECT_EQ(write_and_measure("sys/fs/cgroup/outer/memory.max", "5000\n"),
            5000);
  EXPECT_EQ(write_and_measure("sys/fs/cgroup/outer/memory.stat",
                              "anon 1000\nfile 3000\nshmem 100\n"),
            3900);
  EXPECT_EQ(
      write_and_measure("sys/fs/cgroup/memory/memory.limit_in_bytes", "2000\n"),
      2000);
}

}  // namespace
}  // namespace lathe

// Replays the inputs in testdata/fuzz_seeds, and checks that the fuzzer can
// fail.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "fuzz/graph_fuzzer.h"
#include "fuzz/readers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/file/mapped_file.h"

namespace lathe::fuzz {
namespace {

void ReplaySeeds(const std::string& target,
                 absl::FunctionRef<absl::Status(std::string_view)> check) {
  int replay_count = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator("testdata/fuzz_seeds/" + target)) {
    EXPECT_EQ(check((*MappedFile::Open(entry.path()))->bytes()),
              absl::OkStatus())
        << entry;
    ++replay_count;
  }
  EXPECT_GT(replay_count, 0);
}

TEST(Seeds, Binary) { ReplaySeeds("binary", CheckBinaryReader); }
TEST(Seeds, GraphDef) { ReplaySeeds("graphdef", CheckGraphDefReader); }
TEST(Seeds, Text) { ReplaySeeds("text", CheckTextReader); }
TEST(Seeds, Profile) { ReplaySeeds("profile", CheckProfileReader); }

TEST(Seeds, Graphs) {
  GraphFuzzer fuzzer({});
  ReplaySeeds("graphs", [&](std::string_view bytes) {
    const std::optional<std::string> failure = fuzzer.Run(bytes);
    return failure ? absl::InternalError(*failure) : absl::OkStatus();
  });
}

TEST(GraphFuzzer, DetectsIncorrectPassAndReducesGraph) {
  const auto drop_node = [](const Site& site) -> Proposal {
    return site.ReplaceWith(site.node.input(0));
  };
  GraphFuzzer fuzzer(
      {.passes = {{"wrong", "", {{"drop-abs", {Op::kAbs}, drop_node}}}}});
  std::optional<std::string> failure;
  for (int seed = 0; seed < 2000 && !failure; ++seed)
    failure = fuzzer.Run(std::to_string(seed * 7919));
  ASSERT_TRUE(failure);
  EXPECT_THAT(*failure, testing::AllOf(testing::HasSubstr(" outputs: "),
                                       testing::HasSubstr("passes: wrong\n"),
                                       testing::HasSubstr(" = Abs(")));
  EXPECT_LT(failure->size(), 1500) << *failure;
}

}  // namespace
}  // namespace lathe::fuzz

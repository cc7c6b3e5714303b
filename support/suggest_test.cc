#include "support/suggest.h"

#include <string>
#include <vector>

#include "gtest/gtest.h"

namespace lathe {
namespace {

TEST(FindClosestName, AcceptsOnlyNearMisses) {
  const std::vector<std::string> names = {"image", "input_1:0", "y", "--opset"};
  EXPECT_EQ(FindClosestName("imgae", names), "image");
  EXPECT_EQ(FindClosestName("Y", names), "y");
  EXPECT_EQ(FindClosestName("inpu", names), "input_1:0");
  for (const char* name : {"x", "pixels", "--fast", ""})
    EXPECT_EQ(FindClosestName(name, names), "") << name;
}

TEST(MakeUnknownNameError, ListsFewNamesWithoutANearMiss) {
  EXPECT_EQ(MakeUnknownNameError("input", "x", {"ids", "mask"}).message(),
            "there is no input 'x'; expected one of 'ids', 'mask'");
  EXPECT_EQ(
      MakeUnknownNameError("input", "x", std::vector<std::string>(20, "ids"))
          .message(),
      "there is no input 'x'");
}

}  // namespace
}  // namespace lathe

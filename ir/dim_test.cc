#include "ir/dim.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "gtest/gtest.h"

namespace lathe {
namespace {

TEST(Dim, EqualExpressionsAreProvedEqual) {
  const Dim a = Dim::CreateSymbol(), b = Dim::CreateSymbol();
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(FloorDiv(a * 6 + 4, 2), a * 3 + 2);
  EXPECT_EQ(FloorDiv(FloorDiv(a + 1, 2) + 1, 2), FloorDiv(a + 3, 4));
  EXPECT_EQ(BroadcastDims(BroadcastDims(a, b), a), BroadcastDims(b, a));
  EXPECT_EQ((a * b * 6).DivideExactly(b * 3), a * 2);
}

TEST(Dim, LabelsAndSamplesProveNothing) {
  const Dim a = Dim::CreateSymbol(4, "n"), b = Dim::CreateSymbol(4, "n");
  EXPECT_EQ(a.Equals(b), Tribool::kUnknown);
  EXPECT_EQ(a.Equals(4), Tribool::kUnknown);
  EXPECT_EQ(a.Equals(-1), Tribool::kNo);
  EXPECT_FALSE(a.IsAtLeast(1));
  EXPECT_FALSE(Dim::CreateUnknown().IsAtLeast(0));
  EXPECT_FALSE((a + 1).DivideExactly(2));
}

TEST(Dim, DivisionPreservesSampleValues) {
  for (int64_t n = 0; n < 40; ++n) {
    const Dim x = Dim::CreateSymbol(n);
    EXPECT_EQ(FloorDiv(FloorDiv(x * 4 + 7, 6) + 5, 3).sample(),
              ((n * 4 + 7) / 6 + 5) / 3);
    EXPECT_EQ(CeilDiv(Max(x - 9, 0), 4).sample(),
              (std::max<int64_t>(n - 9, 0) + 3) / 4);
  }
}

TEST(Dim, OverflowIsUnknown) {
  EXPECT_FALSE((Dim(std::numeric_limits<int64_t>::max()) + 1).is_constant());
}

}  // namespace
}  // namespace lathe

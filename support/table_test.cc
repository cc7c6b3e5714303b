#include "support/table.h"

#include <cstddef>
#include <vector>

#include "gtest/gtest.h"
#include "support/id.h"

namespace lathe {
namespace {

// The fork's SlotMap grows from a list to a hash map to an array.
TEST(Table, ForkOfAnySizeLeavesItsBaseUnchanged) {
  constexpr size_t kRows = 20000, kStride = 67;
  Table<NodeId, size_t> base;
  for (size_t i = 0; i < kRows; ++i) base.Add(i);
  const size_t* first = &base[NodeId(0)];
  Table<NodeId, size_t> fork = base.Fork();
  std::vector<NodeId> changed;
  for (size_t i = 0; i < kRows; i += kStride) {
    fork.GetMutable(changed.emplace_back(i)) += kRows;
    for (const NodeId id : changed) {
      ASSERT_EQ(fork[id], id.index() + kRows);
      ASSERT_EQ(fork[NodeId(id.index() + 1)], id.index() + 1);
      ASSERT_EQ(base[id], id.index());
    }
  }
  for (size_t i = 0; i < kRows; ++i) changed.push_back(fork.Add(kRows + i));
  EXPECT_EQ(fork.GetChangedKeys(), changed);

  base.CommitFork(Table<NodeId, size_t>(fork));
  EXPECT_EQ(first, &base[NodeId(0)]);
  for (size_t i = 0; i < 2 * kRows; ++i)
    ASSERT_EQ(base[NodeId(i)], i < kRows && i % kStride == 0 ? i + kRows : i);
}

}  // namespace
}  // namespace lathe

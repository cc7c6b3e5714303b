#include "ir/ops/schema_table.h"

#include <set>
#include <string>
#include <utility>

#include "gtest/gtest.h"

namespace lathe {
namespace {

TEST(SchemaTable, MatchesTheRegistryAndIsSortedByVersion) {
  std::set<std::pair<std::string, int>> actual, expected;
  int version = 0;
  for (const SchemaFactory& factory : GetSchemaFactories()) {
    actual.emplace(factory.op, factory.since_version);
    EXPECT_LE(std::exchange(version, factory.since_version),
              factory.since_version);
  }
  for (const auto& schema :
       onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    if (schema.domain().empty())
      expected.emplace(schema.Name(), schema.SinceVersion());
  }
  EXPECT_EQ(actual, expected);
}

}  // namespace
}  // namespace lathe

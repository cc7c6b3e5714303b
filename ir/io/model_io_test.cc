#include "ir/io/model_io.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/convert_opset.h"

namespace lathe {
namespace {

using testing::HasSubstr;

constexpr char kHeader[] = R"(<ir_version: 10, opset_import: ["": 11]> g )";

std::string ParseAndPrint(const std::string& text) {
  const absl::StatusOr<Graph> graph = ParseModelText(text);
  const absl::StatusOr<std::string> printed =
      graph.ok() ? PrintModel(*graph) : graph.status();
  return printed.ok() ? *printed : std::string(printed.status().message());
}

TEST(ModelIo, TextPreservesExactValuesAndQuotedNames) {
  const std::string text =
      ParseAndPrint(kHeader + std::string(R"((float[1] "a \"b\":0") => (y)
      <float[1] k = {0.123456789}, float16[1] h = {15361}, int4[2] n = {113}, string[1] s = {"x\\y"}>
      { y = Elu<alpha=0.33333334>("a \"b\":0") })"));
  for (const char* part : {"0.12345679", "{15361}", "{113}", R"("x\\y")",
                           "0.33333334", R"("a \"b\":0")"}) {
    EXPECT_THAT(text, HasSubstr(part));
  }
  EXPECT_EQ(ParseAndPrint(text), text);
}

TEST(ModelIo, TextAcceptsByteOrderMarkAndCrlf) {
  const std::string body = "(float[1] x) => (y) {\n y = Relu(x)\n}";
  EXPECT_EQ(ParseAndPrint(std::string("\xEF\xBB\xBF# note\r\n") + kHeader +
                          "(float[1] x) => (y) {\r\n y = Relu(x)\r\n}\r\n"),
            ParseAndPrint(kHeader + body));
}

TEST(ModelIo, SortsNodesBySubgraphCaptures) {
  const std::string text =
      ParseAndPrint(kHeader + std::string(R"((bool c, float[1] x) => (y) {
      y = If(c) <then_branch = t () => (u) { u = Neg(a) }, else_branch = e () => (v) { v = Abs(x) }>
      a = Relu(x) })"));
  EXPECT_LT(text.find("Relu"), text.find("If"));
}

TEST(ModelIo, OpsetConversionPreservesMetadata) {
  const Graph graph = *ParseModelText(
      R"(<ir_version: 6, opset_import: ["": 11], doc_string: "kept">
      g (float[n,2] x) => (float[n,1,2] y) { y = Unsqueeze<axes=[1]>(x) })");
  const absl::StatusOr<Graph> converted = ConvertOpset(graph, 18);
  ASSERT_TRUE(converted.ok()) << converted.status();
  EXPECT_THAT(
      *PrintModel(*converted),
      testing::AllOf(HasSubstr(R"("": 18)"), HasSubstr("kept"),
                     HasSubstr("Unsqueeze(x, "), HasSubstr("float[n,1,2] y")));
  EXPECT_THAT(ConvertOpset(graph, 999).status().message(),
              HasSubstr("supported opsets"));
}

TEST(ModelIo, OpsetConversionPreservesSemanticsOrFails) {
  const auto convert_node = [](const std::string& node) {
    return ConvertOpset(
        *ParseModelText(R"(<ir_version: 4, opset_import: ["": 9]>
        g (float[1,2,3,4] x) => (float[] y) <float[4] s = {1,1,2,2}> { y = )" +
                        node + " }"),
        13);
  };
  EXPECT_THAT(*PrintModel(*convert_node(R"(Upsample<mode="linear">(x, s))")),
              HasSubstr("asymmetric"));
  EXPECT_THAT(*PrintModel(*convert_node("Hardmax<axis=1>(x)")),
              HasSubstr("Flatten"));
  EXPECT_THAT(convert_node("Upsample<unknown=1>(x, s)").status().message(),
              HasSubstr("Upsample 'y'"));
}

}  // namespace
}  // namespace lathe

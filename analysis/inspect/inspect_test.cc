#include "analysis/inspect/inspect.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "analysis/inspect/numbered_rows.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/model_io.h"

namespace lathe {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Inspection InspectModelText(const std::string& text) {
  return *Inspect(
      *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]> g )" + text));
}

TEST(Inspect, InfersLayoutThroughTransposes) {
  const Inspection inspection = InspectModelText(R"(
      (float[n,20,30,40] x, float[n,50,16] audio) => (y, z) {
        a = Tanh(x)
        b = Transpose<perm=[0,3,1,2]>(a)
        c = MaxPool<kernel_shape=[2,2]>(b)
        y = Transpose<perm=[2,0,3,1]>(c)
        d = Transpose<perm=[0,2,1]>(audio)
        z = MaxPool<kernel_shape=[2]>(d)
      })");
  EXPECT_EQ(inspection.inputs[0].layout, "nhwc");
  EXPECT_EQ(inspection.inputs[1].layout, "nwc");
  EXPECT_EQ(inspection.outputs[0].layout, "hnwc");
  EXPECT_EQ(inspection.outputs[1].layout, "ncw");
}

TEST(Inspect, InfersImageLayoutFromShape) {
  const auto infer_layout = [](const std::string& dims) {
    return InspectModelText("(float[" + dims + "] x) => (y) { y = Neg(x) }")
        .inputs[0]
        .layout;
  };
  EXPECT_EQ(infer_layout("n,3,h,w"), "nchw");
  EXPECT_EQ(infer_layout("1,28,28,1"), "nhwc");
  EXPECT_EQ(infer_layout("48,64,3"), "hwc");
  EXPECT_EQ(infer_layout("1,128,768"), "");
  EXPECT_EQ(infer_layout("n,1024,3"), "");
  EXPECT_EQ(infer_layout("n,3,past_sequence,64"), "");
  EXPECT_EQ(infer_layout("1,12,128,64"), "");
}

TEST(Inspect, MergesNumberedRows) {
  std::vector<Row> rows = {{"input_ids", "int64"}};
  for (int layer = 8; layer < 12; ++layer) {
    rows.push_back({absl::StrCat("past.", layer, ".key"), "float"});
    rows.push_back({absl::StrCat("v2_", 2 * layer), "float"});
  }
  rows.push_back({"past.12.key", "double"});
  EXPECT_THAT(
      MergeNumberedRows(rows),
      ElementsAre(Row{"input_ids", "int64"}, Row{"past.{8..11}.key", "float"},
                  Row{"v2_{16,18,20,22}", "float"},
                  Row{"past.12.key", "double"}));
  EXPECT_THAT(
      InspectModelText("(float[2] c0, float[2] c1, float[2] c2, "
                       "float[2] c3) => (y) { y = Sum(c0, c1, c2, c3) }")
          .ToText(),
      HasSubstr("  c{0..3}  float[2]\n"));
}

TEST(Inspect, DescribesTheOperatorsOfAGraphDef) {
  const Inspection inspection =
      *Inspect(*ReadModel("testdata/fuzz_seeds/graphdef/convnet.pbtxt"),
               {.target = CreateTensorFlowTarget(),
                .allowed_operators = {"Conv2D,Add,Mul,Relu6,Tanh"}});
  EXPECT_TRUE(inspection.snapshot.ms_by_operator.contains("Conv2D"));
  EXPECT_THAT(inspection.ToText(), Not(HasSubstr("ranspose")));
  EXPECT_THAT(inspection.ToText(), HasSubstr("FusedBatchNorm  1  norm"));
  EXPECT_THAT(inspection.operator_check->error,
              HasSubstr(": CheckNumerics ('checked'); cut the graph"));
}

TEST(Inspect, ListsViolations) {
  const Inspection inspection =
      *Inspect(*ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]>
          g (float[2] x) => (y) { a = Neg(x) y = Mul(a, x) })"),
               {.allowed_operators = {"Mul"}});
  EXPECT_THAT(inspection.ToText(),
              HasSubstr("  Neg  1  a\n  optimize replaces them all."));
  EXPECT_THAT(inspection.ToJson(), HasSubstr(R"("node": "a")"));
}

TEST(Inspect, EscapesControlCharactersInNames) {
  Inspection inspection =
      InspectModelText("(float[2] x) => (y) { y = Neg(x) }");
  inspection.inputs[0].name = "\x1b[2J\xff";
  EXPECT_THAT(inspection.ToText(), Not(HasSubstr("\x1b")));
  EXPECT_THAT(inspection.ToJson(), HasSubstr("\\u001b[2J\xEF\xBF\xBD"));
}

}  // namespace
}  // namespace lathe

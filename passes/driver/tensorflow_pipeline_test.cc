
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/file/temporary_directory.h"
#include "ir/io/tensorflow/source.h"
#include "passes/driver/optimize.h"
#include "target/target.h"

namespace lathe {
namespace {

using testing::HasSubstr;

TEST(TensorFlow, UnexportableNodeHasUnknownCost) {
  const auto to_hardmax = [](const Site& site) -> Proposal {
    Patch patch = site.NewPatch();
    patch.Replace(site.node.output(),
                  patch.Add(Op::kHardmax, site.node.inputs));
    return patch;
  };
  Graph graph = *ParseModelText(
      R"(<ir_version: 8, opset_import: ["": 17]> g (float[2,3] x) => (y) { y = Softmax(x) })");
  const Report report = *Optimize(
      graph,
      {.target = CreateTensorFlowTarget(),
       .passes = {{"harden", "", {{"it", {Op::kSoftmax}, to_hardmax}}}}});
  EXPECT_EQ(report.remarks.at(0).declined.why, Why::kUnknownPrice);
}

TEST(TensorFlow, PassesSeeOnlyChannelsFirst) {
  int seen = 0;
  const auto look = [&](const Site& site) -> Proposal {
    EXPECT_EQ((*site.graph.type(site.node.input(0)).shape)[1], Dim(2));
    ++seen;
    return NoMatch();
  };
  Pass sink = SinkTransposes();
  sink.rewrites.push_back({"look", {Op::kConv}, look});
  Graph graph = *ReadModel("testdata/fuzz_seeds/graphdef/convnet.pbtxt");
  // The second time, on the result of the first.
  for (int i = 0; i < 2; ++i)
    ASSERT_TRUE(
        Optimize(graph, {.target = CreateTensorFlowTarget(), .passes = {sink}})
            .ok());
  EXPECT_GE(seen, 2);
}

TEST(TensorFlow, FormatsAndTargetsMustAgree) {
  const auto directory = *TemporaryDirectory::Create();
  const std::string onnx = "testdata/tiny_convnet.onnxtxt",
                    pb = directory->GetPath("model.pb");
  EXPECT_THAT(
      OptimizeFile(onnx, pb, {.target = Target::Host()}).status().message(),
      HasSubstr("does not run GraphDefs"));
  EXPECT_THAT(OptimizeFile(onnx, directory->GetPath("model.onnx"),
                           {.target = *Target::FromName("tensorflow")})
                  .status()
                  .message(),
              HasSubstr("does not run ONNX"));
  EXPECT_FALSE(Target::FromName("tensorflow")->specific);
  // An ONNX model that is called .pb stays one when it is optimized in place.
  ASSERT_TRUE(WriteModelAs(Format::kOnnx, *ReadModel(onnx), pb).ok());
  EXPECT_EQ(OptimizeFile(pb, pb)->target, "portable");
  EXPECT_FALSE(tf::IsFromGraphDef(*ReadModel(pb)));
}

}  // namespace
}  // namespace lathe

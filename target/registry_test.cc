#include "target/registry.h"

#include <memory>
#include <string>

#include "gtest/gtest.h"
#include "ir/io/model_io.h"

namespace lathe {
namespace {

// Returns the number of kernels that `runtime` executes for a HardSigmoid.
size_t CountHardSigmoidKernels(const Runtime& runtime) {
  const Graph graph = *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]>
      g (float[4] x) => (y) { y = HardSigmoid(x) })");
  const Target target = Target::FromProfile({.runtime = runtime});
  return CreateCostModel(graph, target).ListKernels(graph, 0).size();
}

TEST(Registry, OptimizesTakesPrecedenceOverName) {
  for (const std::string name : {"onnxruntime 1.32", "plain", "tensorflow"}) {
    const std::unique_ptr<RuntimeModel> model = CreateRuntimeModel(
        {.name = name, .optimizes = true, .channel_block_size = 8});
    const RuntimeCapabilities capabilities = model->GetCapabilities();
    EXPECT_TRUE(capabilities.folds_constants) << name;
    EXPECT_TRUE(capabilities.cancels_transposes) << name;
    EXPECT_TRUE(capabilities.fuses_operators) << name;
    EXPECT_EQ(capabilities.channel_block_size, 8) << name;
  }
}

TEST(Registry, SelectsTensorFlowByName) {
  // TensorFlow has no HardSigmoid operator, so the export decomposes it.
  EXPECT_GT(CountHardSigmoidKernels({.name = "tensorflow"}), 1);
}

TEST(Registry, DefaultsToPlainModel) {
  const Runtime runtime{.name = "onnxruntime 1.32", .channel_block_size = 8};
  EXPECT_EQ(CountHardSigmoidKernels(runtime), 1);
  const std::unique_ptr<RuntimeModel> model = CreateRuntimeModel(runtime);
  EXPECT_FALSE(model->GetCapabilities().folds_constants);
  EXPECT_EQ(model->GetCapabilities().channel_block_size, 0);
  EXPECT_EQ(model->GetFusionMatcher(), nullptr);
}

TEST(Registry, OrtProfilesShareOneFusionMatcher) {
  const FusionMatcher* matcher =
      CreateRuntimeModel({.optimizes = true})->GetFusionMatcher();
  ASSERT_NE(matcher, nullptr);
  EXPECT_EQ(CreateRuntimeModel({.optimizes = true, .channel_block_size = 16})
                ->GetFusionMatcher(),
            matcher);
}

}  // namespace
}  // namespace lathe

#include "target/target.h"

#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "cost/cost_model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/model_io.h"
#include "target/registry.h"

namespace lathe {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Target, ProfilesRoundTripThroughJson) {
  for (const Profile& profile : GetBuiltInProfiles()) {
    EXPECT_TRUE(*ParseProfile("\xEF\xBB\xBF" + ProfileToJson(profile)) ==
                profile)
        << profile.name;
  }
}

TEST(Target, LoadsVersion1Profile) {
  const absl::StatusOr<Target> target =
      Target::FromName("testdata/targets/version1.json");
  ASSERT_TRUE(target.ok()) << target.status();
  EXPECT_EQ(target->profiles[0].runtime.channel_block_size, 8);
  EXPECT_DOUBLE_EQ(target->profiles[0].EstimateNanoseconds(
                       {.kind = KernelKind::kMatMul, .macs = 1000}),
                   922);
}

TEST(Target, LoadsVersion2Profile) {
  const absl::StatusOr<Target> target =
      Target::FromName("testdata/targets/version2.json");
  ASSERT_TRUE(target.ok()) << target.status();
  EXPECT_TRUE(target->specific);
  EXPECT_EQ(target->profiles[0].runtime.channel_block_size, 16);
  EXPECT_GT(target->profiles[0].EstimateNanoseconds(
                {.kind = KernelKind::kMatMul, .macs = 1e6}),
            1000);
}

TEST(Target, InvalidProfileErrorsNameTheField) {
  const auto get_parse_error = [](const char* from, const char* to) {
    const std::string json = absl::StrReplaceAll(
        ProfileToJson(GetBuiltInProfiles()[0]), {{from, to}});
    return std::string(ParseProfile(json).status().message());
  };
  EXPECT_THAT(get_parse_error(R"("version": 2)", R"("version": 3)"),
              HasSubstr("version 3"));
  EXPECT_THAT(get_parse_error(R"("mac": )", R"("mac": -)"),
              HasSubstr("'mac' must be a number"));
  EXPECT_THAT(get_parse_error(R"("softmax")", R"("other")"),
              HasSubstr("'softmax' is missing"));
}

std::vector<std::string> ListKernelNames(const std::string& target_name,
                                         const std::string& middle_node) {
  Graph graph = *ParseModelText(
      R"(<ir_version: 8, opset_import: ["": 17]> g (float[1,16,8,8] x) => (y)
      <int64[4] s = {16,16,1,1}> { w = ConstantOfShape(s) a = Conv(x, w) b = )" +
      middle_node + " y = Conv(b, w) }");
  const Target target = *Target::FromName(target_name);
  std::vector<std::string> names;
  for (const KernelCost& kernel :
       CreateCostModel(graph, target).ListKernels(graph, 0))
    names.push_back(kernel.name);
  return names;
}

TEST(CostModel, ListsKernelsThatTheRuntimeExecutes) {
  EXPECT_THAT(ListKernelNames("plain-avx2", "Relu(a)"),
              ElementsAre("copy", "pointwise", "relu", "pointwise"));
  EXPECT_THAT(ListKernelNames("ort-neon", "Relu(a)"),
              ElementsAre("pointwise", "relu", "pointwise"));
  EXPECT_THAT(ListKernelNames("ort-avx2", "Relu(a)"),
              ElementsAre("to_blocked", "blocked_pointwise",
                          "blocked_pointwise", "from_blocked"));
  EXPECT_THAT(
      ListKernelNames("ort-avx2", "Elu(a)"),
      ElementsAre("to_blocked", "blocked_pointwise", "from_blocked", "erf",
                  "to_blocked", "blocked_pointwise", "from_blocked"));
}

Graph CreateLargeMatMul() {
  return *ParseModelText(R"(<ir_version: 8, opset_import: ["": 17]>
      g (float[512,512] x) => (y) { y = MatMul(x, x) })");
}

double PredictLargeMatMul(const Target& target) {
  return CreateCostModel(CreateLargeMatMul(), target).GetTotalNanoseconds();
}

TEST(Target, ManyThreadVariantIsOnlyAConstraint) {
  const Target target = *Target::FromName("ort-avx2");
  const CostModel model = CreateCostModel(CreateLargeMatMul(), target);
  ASSERT_EQ(model.profile_count(), 2);
  EXPECT_EQ(model.objective_count(), 1);
  EXPECT_EQ(model.thread_count(1), kManyThreadCount);
  EXPECT_EQ(&model.runtime_model(0), &model.runtime_model(1));
  EXPECT_EQ(model.GetTotalNanoseconds(),
            PredictLargeMatMul(target.WithThreadCount(1)));
}

TEST(Target, WithThreadCountPredictsOnlyThatCount) {
  const Target target = *Target::FromName("ort-avx2");
  const Target threaded = target.WithThreadCount(2);
  EXPECT_EQ(target.GetThreadCount(), 1);
  EXPECT_EQ(threaded.GetThreadCount(), 2);
  EXPECT_EQ(CreateCostModel(CreateLargeMatMul(), threaded).profile_count(), 1);
  const double ratio =
      PredictLargeMatMul(threaded) / PredictLargeMatMul(target);
  EXPECT_GT(ratio, 0.5);
  EXPECT_LT(ratio, 0.6);
}

TEST(Target, RatesCalibratedOnSeveralThreadsAreNotSplitAgain) {
  Profile profile = Target::FromName("ort-avx2")->profiles[0];
  const double unsplit_ns = PredictLargeMatMul(Target::FromProfile(profile));
  profile.threads = 2;
  const Target target = Target::FromProfile(profile);
  EXPECT_EQ(target.GetThreadCount(), 2);
  EXPECT_EQ(CreateCostModel(CreateLargeMatMul(), target).profile_count(), 1);
  EXPECT_EQ(PredictLargeMatMul(target), unsplit_ns);
  EXPECT_EQ(PredictLargeMatMul(target.WithThreadCount(2)), unsplit_ns);
}

TEST(Target, AllowedDomainsRequireOnnxRuntime) {
  const std::vector<std::string> domains = {"com.microsoft"};
  EXPECT_FALSE(Target::Portable().AllowsDomain(domains[0]));
  const Target target = *Target::Portable().WithAllowedDomains(domains);
  EXPECT_TRUE(target.AllowsDomain(domains[0]));
  EXPECT_EQ(target.name, "ort");
  EXPECT_FALSE(CreateTensorFlowTarget().WithAllowedDomains(domains).ok());
  EXPECT_FALSE(Target::FromName("openvino")->WithAllowedDomains(domains).ok());
  EXPECT_FALSE(Target::Ort().WithAllowedDomains({"com.example"}).ok());
}

TEST(Target, OnlyHostIsHost) {
  EXPECT_TRUE(Target::FromName("host")->WithThreadCount(2).is_host);
  EXPECT_FALSE(Target::FromName(Target::Host().name)->is_host);
}

}  // namespace
}  // namespace lathe

#include "calibration/calibrate.h"

#include <vector>

#include "calibration/fit.h"
#include "calibration/workloads.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "target/target.h"

namespace lathe {
namespace {

TEST(Calibration, RecoversRatesFromTimesWithOutliers) {
  Profile expected = Target::Host().profiles[0], fitted = expected;
  expected.rates[static_cast<size_t>(KernelKind::kMatMul)] = {900, 0.05};
  std::vector<calibration::TimingSample> samples;
  for (int i = 0; i < 1000; ++i) {
    const Kernel kernel{.kind = KernelKind::kMatMul, .macs = 100.0 * (i + 1)};
    const double run_count = 1 + i % 7, disturbance = i % 20 == 0 ? 3 : 1;
    samples.push_back(
        {.kernels = {{.kernel = kernel, .run_count = run_count}},
         .nanoseconds =
             (2000 + run_count * expected.EstimateNanoseconds(kernel)) *
             disturbance});
  }
  calibration::FitRates(samples, fitted);
  const Terms& rates = fitted.rates[static_cast<size_t>(KernelKind::kMatMul)];
  EXPECT_NEAR(rates[0], 900, 90);
  EXPECT_NEAR(rates[1], 0.05, 0.002);
}

TEST(Calibration, RunsEveryWorkloadAndDetectsBlockSize) {
  const absl::StatusOr<Calibration> result = Calibrate({.seconds = 0});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_EQ(result->workload_count,
            calibration::GetLayerWorkloads().size() +
                calibration::GetSweepWorkloads().size());
  EXPECT_EQ(result->profile.runtime.channel_block_size,
            Target::Host().profiles[0].runtime.channel_block_size);
  EXPECT_TRUE(*ParseProfile(ProfileToJson(result->profile)) == result->profile);
}

TEST(Calibration, ErrorNamesMissingLibrary) {
  EXPECT_THAT(
      Calibrate({.runtime = {.library = "missing.so"}}).status().message(),
      testing::HasSubstr("missing.so"));
}

}  // namespace

}  // namespace lathe

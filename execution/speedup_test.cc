#include "execution/speedup.h"

#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace lathe {
namespace {

SpeedupEstimator EstimateFromRatios(const std::vector<double>& ratios) {
  SpeedupEstimator estimator;
  for (const double ratio : ratios) estimator.AddLoad({1e6 * ratio}, {1e6});
  return estimator;
}

TEST(SpeedupEstimator, ComputesTheGeometricMeanAndItsInterval) {
  const Speedup speedup = EstimateFromRatios({1, 4, 1, 4}).GetSpeedup();
  EXPECT_NEAR(speedup.ratio, 2, 1e-9);
  EXPECT_NEAR(speedup.low, 0.90, 0.01);
  EXPECT_NEAR(speedup.high, 4.44, 0.01);
}

TEST(SpeedupEstimator, IsConclusiveOnlyWhenTheLoadsAgree) {
  EXPECT_TRUE(EstimateFromRatios({1.5, 1.51}).IsConclusive());
  EXPECT_FALSE(EstimateFromRatios({1.02, 1.02}).IsConclusive());
  EXPECT_TRUE(EstimateFromRatios({1.05, 1.05, 1.04, 1.06}).IsConclusive());
  EXPECT_TRUE(EstimateFromRatios({1, 1.005, 0.995, 1}).IsConclusive());
  EXPECT_FALSE(EstimateFromRatios({1.1, 0.9, 1.05, 0.95}).IsConclusive());
}

}  // namespace

}  // namespace lathe

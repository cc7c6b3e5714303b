#ifndef EXECUTION_SPEEDUP_H_
#define EXECUTION_SPEEDUP_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "execution/runner_client.h"

namespace lathe {

// How many times as fast one model is as another.
struct Speedup {
  // Speeds that differ by less count as equal.
  static constexpr double kTieMargin = 0.03;

  bool IsMeasurable() const { return low > 1 || high < 1; }
  // The speed-up after a further, independently measured one.
  Speedup ComposeWith(const Speedup& next) const;
  // "1.52x as fast (1.49 to 1.55)", or "no measurable difference (...)".
  std::string ToString() const;

  double ratio = 1;
  double low = 1, high = 1;  // The 95% interval.
  double before_ms = 0, after_ms = 0;
};

// Accumulates paired timings of two models. Where a model lands in memory
// shifts its time by some percent, so both are reloaded for each timing, and
// the interval comes from the spread between those loads.
class SpeedupEstimator {
 public:
  // Loads the models once in each order, and times each load for `seconds`.
  absl::Status TimeInBothOrders(RunnerClient& client, TimedModel before,
                                TimedModel after, int thread_count,
                                double seconds);
  void AddLoad(const std::vector<double>& before_ns,
               const std::vector<double>& after_ns);

  // These two need at least two loads.
  Speedup GetSpeedup() const;
  // Whether further loads would not change the answer: faster, slower or equal.
  bool IsConclusive() const;

 private:
  // The medians of each load.
  std::vector<double> before_ns_, after_ns_, log_ratios_;
};

// Times six loads, for about `seconds` in all.
absl::StatusOr<Speedup> MeasureSpeedup(RunnerClient& client, TimedModel before,
                                       TimedModel after, double seconds);

}  // namespace lathe

#endif  // EXECUTION_SPEEDUP_H_

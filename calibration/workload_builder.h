#ifndef CALIBRATION_WORKLOAD_BUILDER_H_
#define CALIBRATION_WORKLOAD_BUILDER_H_

#include <initializer_list>
#include <random>
#include <vector>

#include "ir/edit/patch.h"

namespace lathe::calibration {

// Which caches are evicted before each run.
enum class CacheState : uint8_t { kWarm, kCoreCold, kAllCold };

// Builds a small graph of random sizes, to be timed.
class WorkloadBuilder {
 public:
  explicit WorkloadBuilder(uint32_t seed);

  // Log-uniform in [low, high].
  int64_t ChooseSize(int64_t low, int64_t high);
  // The same, rounded up to a multiple of `step`.
  int64_t ChooseMultiple(int64_t step, int64_t low, int64_t high);
  template <typename T>
  T ChooseValue(std::initializer_list<T> options) {
    return options.begin()[random_() % options.size()];
  }

  Patch& patch() { return patch_; }
  Ints GetDims(ValueId x) const {
    return *patch_.graph().type(x).GetStaticShape();
  }

  ValueId AddInput(const Ints& dims, DataType dtype = DataType::kFloat32);
  // An input of about `elements` elements, and at least 4 wide.
  ValueId AddImageInput(int64_t channels, int64_t elements);
  // Small enough that sums of `terms` products neither grow nor vanish.
  ValueId AddWeight(const Ints& dims, int64_t terms = 1);
  ValueId AddIntList(const Ints& values) { return patch_.AddIntList(values); }
  ValueId Add(Op op, std::vector<ValueId> inputs, Attributes attributes = {});
  // Padded so that only the stride changes the size.
  ValueId AddConv(ValueId x, int64_t outputs, const Ints& kernel,
                  int64_t stride = 1, int64_t group = 1);

  // Returns the graph with `y` as its output. Call at most once.
  Graph BuildGraph(ValueId y);

  // Whether it is to be run with the runtime's optimizations.
  bool optimized = false;
  CacheState cache_state = CacheState::kWarm;

 private:
  std::mt19937 random_;
  Patch patch_;
};

}  // namespace lathe::calibration

#endif  // CALIBRATION_WORKLOAD_BUILDER_H_

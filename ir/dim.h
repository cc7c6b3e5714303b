#ifndef IR_DIM_H_
#define IR_DIM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"

namespace lathe {

enum class Tribool : uint8_t { kNo, kYes, kUnknown };

// A model may have several typical shapes, so a symbol has one sample size for
// each. While this object lives, Dim::sample() on this thread reads the sample
// set `index`; otherwise it reads set 0.
class ScopedSampleSet {
 public:
  explicit ScopedSampleSet(int index);
  ScopedSampleSet(const ScopedSampleSet&) = delete;
  ScopedSampleSet& operator=(const ScopedSampleSet&) = delete;
  ~ScopedSampleSet();

 private:
  int previous_index_;
};

// The size of an axis, or an element of a shape tensor: a polynomial with
// integer coefficients over symbols. A symbol is an input's axis, an unknown
// size, or an opaque function of other Dims. Expressions are kept canonical, so
// two Dims that compare equal are equal for every input.
//
// Each symbol also has a sample size. Samples determine costs; they never
// decide whether a rewrite is legal.
class Dim {
 public:
  // Stands for sizes that depend on data, such as NonZero's.
  static constexpr int64_t kDefaultSample = 16;

  Dim() = default;
  Dim(int64_t value) : constant_(value) {}  // NOLINT: a number is a Dim.

  // A new symbol for a size (zero or more), equal to nothing else. The name is
  // a label: two symbols may share it.
  static Dim CreateSymbol(int64_t sample, std::string name = "");
  // The same, with one sample for each sample set.
  static Dim CreateSymbolWithSamples(absl::Span<const int64_t> samples,
                                     std::string name = "");
  // The same, with the assumed sample kDefaultSample.
  static Dim CreateSymbol();
  // A new symbol for an integer that may be negative.
  static Dim CreateUnknown(int64_t sample);
  static Dim CreateUnknownWithSamples(absl::Span<const int64_t> samples);
  static Dim CreateUnknown();
  // New symbols whose samples follow from those of `operands`. `compute_sample`
  // is called within each of their sample sets.
  static Dim DeriveSymbol(absl::Span<const Dim> operands,
                          absl::FunctionRef<int64_t()> compute_sample,
                          std::string name = "");
  static Dim DeriveUnknown(absl::Span<const Dim> operands,
                           absl::FunctionRef<int64_t()> compute_sample);
  Dim CreateSymbolWithSameSamples(std::string name = "") const;

  bool is_constant() const { return terms_ == nullptr; }
  std::optional<int64_t> constant() const {
    return is_constant() ? std::optional(constant_) : std::nullopt;
  }
  int64_t sample() const {
    return is_constant() ? constant_ : EvaluateTermsAtSamples();
  }
  // Whether sample() rests on kDefaultSample.
  bool HasAssumedSample() const;

  // The label that a model's annotations would give this size, or "".
  std::string name() const;
  std::string ToString() const;

  // Whether this is at least `bound` for every input.
  bool IsAtLeast(int64_t bound) const;
  // Whether this is zero whenever `other` is.
  bool IsZeroWhenever(const Dim& other) const;
  // Whether this is the result of broadcasting `other` with further sizes.
  bool IsBroadcastOf(const Dim& other) const;
  // The sizes of which this is the broadcast, or else only this.
  std::vector<Dim> GetBroadcastOperands() const;
  Tribool Equals(const Dim& other) const;

  // The quotient, if `divisor` is one term that divides each term of this.
  std::optional<Dim> DivideExactly(const Dim& divisor) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  friend Dim FloorDiv(const Dim& a, int64_t positive_divisor);
  friend Dim Min(const Dim& a, const Dim& b);
  friend Dim Max(const Dim& a, const Dim& b);
  // The size that broadcasting gives, where it succeeds.
  friend Dim BroadcastDims(const Dim& a, const Dim& b);

  // True if proved equal. False means unproved; Equals() can prove inequality.
  friend bool operator==(const Dim& a, const Dim& b);
  uint64_t hash() const;
  template <typename H>
  friend H AbslHashValue(H state, const Dim& dim) {
    return H::combine(std::move(state), dim.hash());
  }

 private:
  friend class DimAlgebra;
  struct Terms;

  int64_t EvaluateTermsAtSamples() const;

  int64_t constant_ = 0;
  std::shared_ptr<const Terms> terms_;
};

Dim FloorDiv(const Dim& a, int64_t positive_divisor);
Dim Min(const Dim& a, const Dim& b);
Dim Max(const Dim& a, const Dim& b);
Dim BroadcastDims(const Dim& a, const Dim& b);

inline Dim CeilDiv(const Dim& a, int64_t positive_divisor) {
  return FloorDiv(a + (positive_divisor - 1), positive_divisor);
}

}  // namespace lathe

#endif  // IR_DIM_H_

#ifndef IR_PERMUTATION_H_
#define IR_PERMUTATION_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace lathe {

// An order of axes, as in Transpose: axis i of the result is axis (*this)[i]
// of the operand.
class Permutation {
 public:
  Permutation() = default;
  // `axes` must hold each of 0..n-1 once.
  explicit Permutation(std::vector<int64_t> axes) : axes_(std::move(axes)) {}
  static std::optional<Permutation> FromAxes(std::vector<int64_t> axes);
  static Permutation Identity(int rank);
  static Permutation Reversed(int rank);

  int rank() const { return static_cast<int>(axes_.size()); }
  int64_t operator[](int64_t axis) const { return axes_[axis]; }
  const std::vector<int64_t>& axes() const { return axes_; }
  bool IsIdentity() const;

  Permutation Inverse() const;
  // Transposing by this and then by `next`.
  Permutation ComposeWith(const Permutation& next) const {
    return Permutation(next.Apply(axes_));
  }
  // The order of the axes that remain when the operand loses `dropped`.
  Permutation DropAxes(const std::vector<int64_t>& dropped) const;

  // Reorders something that has an entry for each axis.
  template <typename T>
  std::vector<T> Apply(const std::vector<T>& per_axis) const {
    std::vector<T> result;
    result.reserve(axes_.size());
    for (const int64_t axis : axes_) result.push_back(per_axis[axis]);
    return result;
  }

  friend bool operator==(const Permutation&, const Permutation&) = default;
  template <typename H>
  friend H AbslHashValue(H hash, const Permutation& permutation) {
    return H::combine(std::move(hash), permutation.axes_);
  }

 private:
  std::vector<int64_t> axes_;
};

}  // namespace lathe

#endif  // IR_PERMUTATION_H_

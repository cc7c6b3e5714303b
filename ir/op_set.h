#ifndef IR_OP_SET_H_
#define IR_OP_SET_H_

#include <array>
#include <cstdint>
#include <initializer_list>

#include "ir/op.h"

namespace lathe {

class OpSet {
 public:
  constexpr OpSet(std::initializer_list<Op> ops) {
    for (const Op op : ops) Insert(op);
  }
  // The operators that a predicate such as IsReduction accepts.
  static OpSet FromPredicate(bool (*predicate)(Op)) {
    OpSet set = {};
    for (int i = 0; i <= UINT8_MAX; ++i) {
      if (predicate(static_cast<Op>(i))) set.Insert(static_cast<Op>(i));
    }
    return set;
  }
  static OpSet All() {
    return FromPredicate([](Op op) { return op != Op::kOutput; });
  }

  constexpr bool Contains(Op op) const {
    const auto index = static_cast<unsigned>(op);
    return (words_[index / 64] >> index % 64 & 1) != 0;
  }
  constexpr bool empty() const { return words_ == decltype(words_){}; }

  friend constexpr OpSet operator|(OpSet a, const OpSet& b) {
    for (size_t i = 0; i < a.words_.size(); ++i) a.words_[i] |= b.words_[i];
    return a;
  }

 private:
  constexpr void Insert(Op op) {
    const auto index = static_cast<unsigned>(op);
    words_[index / 64] |= uint64_t{1} << index % 64;
  }

  std::array<uint64_t, 4> words_ = {};
};

}  // namespace lathe

#endif  // IR_OP_SET_H_

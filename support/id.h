#ifndef SUPPORT_ID_H_
#define SUPPORT_ID_H_

#include <compare>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

namespace lathe {

// An index into one of a graph's tables. The default id refers to nothing.
template <typename Tag>
class Id {
 public:
  constexpr Id() = default;
  constexpr explicit Id(size_t index) : index_(static_cast<uint32_t>(index)) {}

  constexpr uint32_t index() const { return index_; }
  constexpr explicit operator bool() const { return index_ != kNone; }

  friend constexpr auto operator<=>(Id, Id) = default;
  template <typename H>
  friend H AbslHashValue(H hash, Id id) {
    return H::combine(std::move(hash), id.index_);
  }

 private:
  static constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();
  uint32_t index_ = kNone;
};

using BlockId = Id<struct BlockTag>;
using NodeId = Id<struct NodeTag>;
using UseId = Id<struct UseTag>;
using ValueId = Id<struct ValueTag>;

}  // namespace lathe

#endif  // SUPPORT_ID_H_

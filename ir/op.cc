#include "ir/op.h"

#include <algorithm>
#include <iterator>
#include <string_view>

namespace lathe {
namespace {

using NameIterator = const std::string_view*;

#define LATHE_NAME(name) #name,
constexpr std::string_view kNames[] = {
    "", "Output", LATHE_OPS(LATHE_NAME) LATHE_CONTRIB_OPS(LATHE_NAME)};
#undef LATHE_NAME

constexpr NameIterator kFirstOperator = std::begin(kNames) + 2;
constexpr NameIterator kFirstContribOperator =
    std::begin(kNames) + static_cast<int>(Op::kMsAttention);
static_assert(std::is_sorted(kFirstOperator, kFirstContribOperator));
static_assert(std::is_sorted(kFirstContribOperator, std::end(kNames)));

Op FindOpInRange(NameIterator begin, NameIterator end, std::string_view name) {
  const auto* it = std::lower_bound(begin, end, name);
  if (it == end || *it != name) return Op::kOther;
  return static_cast<Op>(it - std::begin(kNames));
}

}  // namespace

bool IsContribOp(Op op) { return op >= Op::kMsAttention; }

std::string_view GetOpName(Op op) { return kNames[static_cast<int>(op)]; }

std::string_view GetOpDomain(Op op) {
  // ONNX Runtime registers this one in the default domain.
  return IsContribOp(op) && op != Op::kMsSimplifiedLayerNormalization
             ? kMicrosoftDomain
             : std::string_view();
}

Op FindOpByName(std::string_view name) {
  return FindOpInRange(kFirstOperator, kFirstContribOperator, name);
}

Op FindContribOp(std::string_view domain, std::string_view name) {
  const Op op = FindOpInRange(kFirstContribOperator, std::end(kNames), name);
  return GetOpDomain(op) == domain ? op : Op::kOther;
}

}  // namespace lathe

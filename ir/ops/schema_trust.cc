#include "ir/ops/schema_trust.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/ops/schema.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

enum class Trust : uint8_t { kNone, kRank, kShape };

// The audited operators that have no enumerator. test_shape_inference.py in
// .ci/checks runs the audit.
// clang-format off
constexpr std::string_view kAuditedOperators[] = {
    "Binarizer", "BitCast", "BlackmanWindow", "CumProd", "DeformConv", "Det",
    "EyeLike", "HammingWindow", "HannWindow", "LabelEncoder", "LpNormalization",
    "MelWeightMatrix", "NegativeLogLikelihoodLoss", "OptionalHasElement",
    "RegexFullMatch", "ReverseSequence", "RoiAlign",
    "Scatter", "SequenceLength", "SoftmaxCrossEntropyLoss", "StringConcat",
    "TensorScatter", "Trilu"};
// clang-format on
static_assert(std::ranges::is_sorted(kAuditedOperators));

Trust GetTrust(const Graph& graph, const Node& node) {
  switch (node.op) {
    case Op::kEinsum:  // The inference does not broadcast.
      return Trust::kNone;
    case Op::kNonZero:  // Runtimes treat a scalar as a list of one.
      return graph.type(node.input(0)).rank() == 0 ? Trust::kRank
                                                   : Trust::kShape;
    case Op::kSqueeze:
    case Op::kUnsqueeze:
      return GetUnitAxes(graph, node) ? Trust::kShape : Trust::kNone;
    case Op::kAttention:
    case Op::kOther:
      break;
    default:
      return Trust::kShape;
  }
  if (std::ranges::binary_search(kAuditedOperators, node.op_type()))
    return Trust::kShape;
  const auto has_rank = [&](ValueId id) {
    return !id || graph.type(id).shape.has_value();
  };
  // Runtimes give several operators of ai.onnx.ml another rank.
  return node.domain().empty() && absl::c_all_of(node.inputs, has_rank)
             ? Trust::kRank
             : Trust::kNone;
}

}  // namespace

void DiscardUntrustedShapes(const Graph& graph, const Node& node,
                            std::vector<Type>& types) {
  const Trust trust = GetTrust(graph, node);
  if (trust == Trust::kShape) return;
  for (Type& type : types) {
    if (trust == Trust::kNone) type.shape.reset();
    if (type.shape) absl::c_fill(*type.shape, GetUnresolvedDim());
  }
}

}  // namespace lathe

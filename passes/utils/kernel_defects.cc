#include "passes/utils/kernel_defects.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/ops/params.h"
#include "ir/ops/views.h"
#include "passes/utils/integer_reductions.h"

namespace lathe {
namespace {

// Empty unless `value` is a numeric constant.
std::vector<double> GetMagnitudes(const Graph& graph, ValueId value) {
  const Tensor* tensor = graph.constant(value);
  if (tensor == nullptr || !tensor->IsNumeric()) return {};
  std::vector<double> magnitudes = tensor->ToDoubles();
  for (double& magnitude : magnitudes) magnitude = std::abs(magnitude);
  return magnitudes;
}

// Pow computes int64 results in float64.
bool MayExceedFloat64Precision(const Graph& graph, const Node& node) {
  if (graph.type(node.input(0)).dtype != DataType::kInt64) return false;
  const std::vector<double> bases = GetMagnitudes(graph, node.input(0));
  const std::vector<double> exponents = GetMagnitudes(graph, node.input(1));
  return bases.empty() || exponents.empty() ||
         std::pow(std::ranges::max(bases), std::ranges::max(exponents)) >
             0x1p53;
}

// Maxima and minima drop NaNs, and turn infinities into the largest float.
bool HasNonFiniteOperand(const Graph& graph, const Node& node) {
  return IsFloat(graph.type(node.input(0)).dtype) &&
         !absl::c_all_of(GetMagnitudes(graph, node.input(0)),
                         [](double value) { return std::isfinite(value); });
}

// Without VNNI, x86 adds pairs of uint8 by int8 products with saturation.
bool MaySaturate(const Graph& graph, ValueId lhs, ValueId rhs) {
  return graph.type(lhs).dtype == DataType::kInt8 ||
         graph.type(rhs).dtype == DataType::kInt8;
}

// The kernel ignores dilations when it computes auto_pad padding, and releases
// disagree on the divisor of a window that ceil_mode adds.
bool HasDefectiveWindow(const Graph& graph, const Node& node) {
  const std::optional<WindowView> window = WindowView::FromNode(graph, node);
  if (!window) return false;
  return (window->ceil_mode &&
          node.attributes.GetInt("count_include_pad", 0)) ||
         (window->same_padding &&
          absl::c_count(window->dilations, 1) != window->rank());
}

// If a scaled size is rounded, the kernel derives the scale from the sizes
// under align_corners, and copies the operand if the size is unchanged.
bool HasDefectiveScale(const Graph& graph, const Node& node) {
  const std::optional<Ints> dims = graph.type(node.input(0)).GetStaticShape();
  const std::optional<Ints> axes = GetResizedAxes(graph, node);
  const auto scales = GetFloatsParam(graph, node, Param::kScales);
  if (!dims || !axes || !scales || scales->size() != axes->size()) return false;
  const bool aligns_corners =
      node.attributes.GetString("coordinate_transformation_mode", "") ==
      "align_corners";
  for (size_t i = 0; i < axes->size(); ++i) {
    const auto size = static_cast<double>((*dims)[(*axes)[i]]);
    const double scaled = size * (*scales)[i], rounded = std::floor(scaled);
    if (scaled != rounded && (aligns_corners || rounded == size)) return true;
  }
  return false;
}

}  // namespace

bool MayTriggerKernelDefect(const Graph& graph, const Node& node) {
  if (MayReduceIntegersInexactly(graph, node)) return true;
  switch (node.op) {
    case Op::kPow:
      return MayExceedFloat64Precision(graph, node);
    case Op::kClip:
    case Op::kGlobalMaxPool:
    case Op::kReduceMax:
    case Op::kReduceMin:
      return HasNonFiniteOperand(graph, node);
    case Op::kMaxPool:
      return HasNonFiniteOperand(graph, node) ||
             HasDefectiveWindow(graph, node);
    case Op::kAveragePool:
    case Op::kLpPool:
      return HasDefectiveWindow(graph, node);
    case Op::kConvInteger:
    case Op::kMatMulInteger:
      return MaySaturate(graph, node.input(0), node.input(1));
    case Op::kQLinearConv:
    case Op::kQLinearMatMul:
      return MaySaturate(graph, node.input(0), node.input(3));
    case Op::kResize:
    case Op::kUpsample:
      return HasDefectiveScale(graph, node);
    default:
      break;
  }
  // These two fail cases of ONNX's conformance suite.
  if (node.op_type() == "MaxUnpool") return static_cast<bool>(node.input(2));
  if (node.op == Op::kAttention)
    return node.input(4) && node.attributes.GetInt("is_causal", 0) != 0;
  return absl::c_any_of(node.attributes.GetBlocks(), [&](BlockId body) {
    return absl::c_any_of(graph.GetNodes(body), [&](NodeId inner) {
      return MayTriggerKernelDefect(graph, graph.node(inner));
    });
  });
}

}  // namespace lathe

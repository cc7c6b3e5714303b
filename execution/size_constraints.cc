#include "execution/size_constraints.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

using enum SizeConstraint::Relation;

// Checks the constraints of one node whose first operand has a known rank.
class ConstraintChecker {
 public:
  ConstraintChecker(const Graph& graph, const Node& node)
      : graph_(graph), node_(node), shape_(GetOperandShape(0)) {}

  std::optional<SizeConstraint> FindViolation() && {
    if (IsBroadcasting(node_.op)) CheckElementwise();
    if (IsPool(node_.op) || node_.op == Op::kConv) CheckWindow();
    switch (node_.op) {
      case Op::kConcat:
        CheckConcat();
        break;
      case Op::kExpand:
        CheckBroadcast(
            shape_,
            GetDimsParam(graph_, node_, Param::kShape).value_or(Shape()));
        break;
      case Op::kGather:
      case Op::kGatherElements:
        CheckGather();
        break;
      case Op::kGemm:
      case Op::kMatMul:
      case Op::kMatMulInteger:
        CheckMatrixProduct();
        break;
      case Op::kGRU:
      case Op::kLSTM:
      case Op::kRNN:
        CheckRecurrentLayer();
        break;
      case Op::kPad:
        CheckPad();
        break;
      case Op::kReshape:
        CheckReshape();
        break;
      case Op::kSpaceToDepth:
        for (int axis = 2; axis < std::ssize(shape_); ++axis)
          RequireSize(axis, kMultipleOf,
                      node_.attributes.GetInt("blocksize", 1));
        break;
      case Op::kSplit:
        if (const auto sizes = GetIntsParam(graph_, node_, Param::kSplit))
          RequireSize(GetAxis(graph_, node_), kEqual,
                      absl::c_accumulate(ToShape(*sizes), Dim()));
        break;
      case Op::kSqueeze:
        for (const int64_t axis :
             GetIntsParam(graph_, node_, Param::kAxes).value_or(Ints()))
          RequireSize(axis, kEqual, 1);
        break;
      case Op::kTopK:
        for (const int64_t k : GetOperandValues(1).value_or(
                 Ints{node_.attributes.GetInt("k", 1)}))
          RequireSize(node_.attributes.GetInt("axis", -1), kAtLeast, k);
        break;
      default:
        break;
    }
    return violation_;
  }

 private:
  Shape GetOperandShape(size_t index) const {
    return graph_.type(node_.input(index)).shape.value_or(Shape());
  }

  std::optional<Ints> GetOperandValues(size_t index) const {
    const Tensor* constant = graph_.constant(node_.input(index));
    if (constant && IsInteger(constant->dtype())) return constant->ToInts();
    return graph_.type(node_.input(index)).GetStaticContents();
  }

  void AddConstraint(const Dim& actual, SizeConstraint::Relation relation,
                     const Dim& required) {
    if (violation_ || !actual.is_constant() || !required.is_constant()) return;
    const SizeConstraint constraint{actual.sample(), relation,
                                    required.sample()};
    if (!constraint.IsSatisfied()) violation_ = constraint;
  }

  void RequireSize(std::optional<int64_t> axis,
                   SizeConstraint::Relation relation, const Dim& required) {
    if (axis) axis = NormalizeAxis(*axis, static_cast<int>(shape_.size()));
    if (axis) AddConstraint(shape_[*axis], relation, required);
  }

  void CheckBroadcast(absl::Span<const Dim> lhs, absl::Span<const Dim> rhs) {
    for (auto a = lhs.rbegin(), b = rhs.rbegin();
         a != lhs.rend() && b != rhs.rend(); ++a, ++b) {
      if (*a != 1 && *b != 1) AddConstraint(*a, kEqual, *b);
    }
  }

  void CheckElementwise() {
    for (size_t i = 1; i < node_.inputs.size(); ++i) {
      CheckBroadcast(shape_, GetOperandShape(i));
      CheckBroadcast(GetOperandShape(i - 1), GetOperandShape(i));
    }
  }

  void CheckWindow() {
    if (const auto conv = ConvView::FromNode(graph_, node_))
      RequireSize(1, kEqual, conv->in_channels);
    const std::optional<WindowView> window =
        WindowView::FromNode(graph_, node_);
    if (!window || window->same_padding || window->ceil_mode) return;
    for (int axis = 0; axis < window->rank(); ++axis) {
      RequireSize(
          axis + 2, kAtLeast,
          window->GetExtent(axis) - window->before[axis] - window->after[axis]);
    }
  }

  void CheckConcat() {
    const std::optional<int> concat_axis = GetAxis(graph_, node_);
    for (size_t i = 1; concat_axis && i < node_.inputs.size(); ++i) {
      const Shape part = GetOperandShape(i);
      for (int axis = 0; axis < std::ssize(part); ++axis) {
        if (axis != concat_axis) RequireSize(axis, kEqual, part[axis]);
      }
    }
  }

  void CheckGather() {
    for (const int64_t index : GetOperandValues(1).value_or(Ints()))
      RequireSize(GetAxis(graph_, node_), kAtLeast,
                  Dim(index < 0 ? ~index : index) + 1);
  }

  void CheckMatrixProduct() {
    const Shape rhs = GetOperandShape(1);
    if (rhs.size() < 2) return;
    RequireSize(node_.attributes.GetInt("transA", 0) != 0 ? 0 : -1, kEqual,
                rhs.end()[node_.attributes.GetInt("transB", 0) != 0 ? -1 : -2]);
    if (shape_.size() < 2) return;
    CheckBroadcast({shape_.data(), shape_.size() - 2},
                   {rhs.data(), rhs.size() - 2});
  }

  void CheckRecurrentLayer() {
    const int batch_axis = node_.attributes.GetInt("layout", 0) == 0 ? 1 : 0;
    const Shape weights = GetOperandShape(1), recurrence = GetOperandShape(2);
    if (weights.size() == 3) RequireSize(2, kEqual, weights[2]);
    for (const int index : {5, 6}) {  // The initial hidden and cell states.
      const Shape state = GetOperandShape(index);
      if (state.size() != 3) continue;
      RequireSize(batch_axis, kEqual, state[batch_axis]);
      if (recurrence.size() == 3)
        AddConstraint(state[2], kEqual, recurrence[2]);
    }
  }

  void CheckPad() {
    const std::optional<PadView> pad = PadView::FromNode(graph_, node_);
    if (!pad || pad->mode != "reflect") return;
    for (int axis = 0; axis < std::ssize(pad->before); ++axis) {
      const int64_t width = std::max(pad->before[axis], pad->after[axis]);
      if (width > 0) RequireSize(axis, kAtLeast, Dim(width) + 1);
    }
  }

  void CheckReshape() {
    std::optional<Shape> target = GetDimsParam(graph_, node_, Param::kShape);
    if (!target) return;
    if (node_.attributes.GetInt("allowzero", 0) == 0) {
      for (size_t axis = 0; axis < std::min(target->size(), shape_.size());
           ++axis) {
        if ((*target)[axis] == 0) (*target)[axis] = shape_[axis];
      }
    }
    const bool infers_axis = std::erase(*target, Dim(-1)) > 0;
    AddConstraint(MultiplyDims(shape_), infers_axis ? kMultipleOf : kEqual,
                  MultiplyDims(*target));
  }

  const Graph& graph_;
  const Node& node_;
  const Shape shape_;  // Of the first operand.
  std::optional<SizeConstraint> violation_;
};

}  // namespace

bool SizeConstraint::IsSatisfied() const {
  if (relation == kMultipleOf) return required <= 0 || actual % required == 0;
  return relation == kEqual ? actual == required : actual >= required;
}

std::optional<SizeConstraint> FindViolatedConstraint(const Graph& graph,
                                                     const Node& node) {
  if (!graph.type(node.input(0)).shape) return std::nullopt;
  return ConstraintChecker(graph, node).FindViolation();
}

}  // namespace lathe

#include "ir/ops/inference.h"

#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/limits.h"
#include "ir/ops/content_rules.h"
#include "ir/ops/contrib_ops.h"
#include "ir/ops/contrib_types.h"
#include "ir/ops/control_flow.h"
#include "ir/ops/op_info.h"
#include "ir/ops/schema.h"
#include "ir/ops/schema_changes.h"
#include "ir/ops/schema_trust.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

std::optional<Shape> InferSymbolicShape(const Graph& graph, const Node& node) {
  const ShapeRule rule = GetOpInfo(node.op).refine_shape;
  return rule != nullptr ? rule(graph, node) : std::nullopt;
}

// A loop body is inferred until its carried types reach a fixed point, so the
// work multiplies with nesting. Deeper loops assume nothing of carried shapes.
constexpr int kMaxOptimisticNesting = 3;

void SetType(Graph& graph, ValueId id, Type type) {
  const Type& old = graph.type(id);
  if (type.dtype == DataType::kUndefined && !type.container) {
    type.dtype = old.dtype;
    type.container = old.container;
  }
  if (!(type == old)) graph.GetMutableValue(id).type = std::move(type);
}

absl::Status InferBlockFromScratch(Graph& graph, BlockId block) {
  absl::Status first_error;
  for (const NodeId id : graph.GetNodes(block)) {
    const absl::Status status = ResetAndInferTypes(graph, id);
    if (first_error.ok() && absl::IsInvalidArgument(status)) {
      first_error = absl::InvalidArgumentError(
          absl::StrCat(graph.node(id).op_type(), " '", GetNodeLabel(graph, id),
                       "': ", status.message()));
    }
  }
  return first_error;
}

// What holds of a value that has type `a` or type `b`.
Type JoinTypes(const Type& a, const Type& b) {
  Type type =
      (a.dtype == DataType::kUndefined && !a.container ? b : a).WithoutShape();
  if (!a.shape || a.rank() != b.rank()) return type;
  type.shape = a.shape;
  for (size_t axis = 0; axis < a.shape->size(); ++axis) {
    Dim& dim = (*type.shape)[axis];
    if (dim != (*b.shape)[axis]) dim = dim.CreateSymbolWithSameSamples();
  }
  return type;
}

std::vector<Type> InferIfTypes(const Graph& graph, const IfView& view,
                               size_t count) {
  std::vector<Type> types;
  for (size_t i = 0; i < count; ++i) {
    const auto get_branch_type = [&](BlockId branch) -> const Type& {
      return graph.type(graph.GetBlockOutput(branch, i));
    };
    types.push_back(view.taken ? get_branch_type(view.taken)
                               : JoinTypes(get_branch_type(view.then_branch),
                                           get_branch_type(view.else_branch)));
  }
  return types;
}

int GetNestingDepth(const Graph& graph, BlockId block) {
  const NodeId owner = graph.block(block).owner;
  return owner ? 1 + GetNestingDepth(graph, graph.node(owner).block) : 0;
}

// One carried value's type: the initial one, less what iterations change.
class CarriedType {
 public:
  explicit CarriedType(Type initial)
      : type_(std::move(initial)), varies_(type_.rank().value_or(0)) {
    type_.contents.reset();
  }

  const Type& type() const { return type_; }

  // Returns whether the type changed.
  bool WidenToInclude(const Type& next) {
    if (!type_.shape) return false;
    if (type_.rank() != next.rank()) {
      type_.shape.reset();
      return true;
    }
    bool widened = false;
    for (size_t axis = 0; axis < varies_.size(); ++axis) {
      Dim& dim = (*type_.shape)[axis];
      if (varies_[axis] || dim == (*next.shape)[axis]) continue;
      dim = (*next.shape)[axis].CreateSymbolWithSameSamples();
      varies_[axis] = widened = true;
    }
    return widened;
  }

  // After the last iteration, varying axes have sizes of their own.
  Type GetFinalType() const {
    Type type = type_;
    for (size_t axis = 0; type.shape && axis < varies_.size(); ++axis) {
      if (varies_[axis]) (*type.shape)[axis] = GetUnresolvedDim();
    }
    return type;
  }

 private:
  Type type_;
  std::vector<bool> varies_;
};

int64_t GetIntsElement(const Node& node, const char* name, size_t index) {
  const Ints list = node.attributes.GetInts(name);
  return index < list.size() ? list[index] : 0;
}

// Sets the types of the slices that a Scan passes to its body.
void SetScanSliceTypes(Graph& graph, const Node& node, const LoopView& view) {
  for (size_t i = view.carried; i < node.inputs.size(); ++i) {
    const Type& whole = graph.type(node.inputs[i]);
    Type slice = whole.WithoutShape();
    if (const std::optional<int> axis = NormalizeAxis(
            GetIntsElement(node, "scan_input_axes", i - view.carried),
            whole.rank().value_or(0))) {
      slice.shape = whole.shape;
      slice.shape->erase(slice.shape->begin() + *axis);
    }
    SetType(graph, graph.block(view.body).inputs[i], std::move(slice));
  }
}

Type InferStackedType(const Node& node, const Type& slice, size_t index,
                      const std::optional<Dim>& trip_count,
                      bool runs_at_least_once) {
  Type type = slice.WithoutShape();
  const std::optional<int> axis =
      NormalizeAxis(GetIntsElement(node, "scan_output_axes", index),
                    slice.rank().value_or(-1) + 1);
  // Without any iteration, runtimes take the shape from annotations.
  if (!axis || (node.op == Op::kLoop && !runs_at_least_once)) return type;
  type.shape = slice.shape;
  for (Dim& dim : *type.shape) {
    if (!dim.is_constant()) dim = dim.CreateSymbolWithSameSamples();
  }
  type.shape->insert(type.shape->begin() + *axis,
                     trip_count.value_or(GetUnresolvedDim()));
  return type;
}

std::vector<Type> InferLoopTypes(Graph& graph, const Node& node,
                                 const LoopView& view) {
  const std::vector<ValueId> inputs = graph.block(view.body).inputs;
  if (node.op == Op::kScan) {
    SetScanSliceTypes(graph, node, view);
  } else if (graph.value(inputs[0]).declared_scalar) {
    SetType(graph, inputs[0], {DataType::kInt64, Shape()});
  }
  const bool optimistic =
      GetNestingDepth(graph, view.body) <= kMaxOptimisticNesting;
  std::vector<CarriedType> carried;
  for (int i = 0; i < view.carried; ++i) {
    const Type& initial = graph.type(node.inputs[view.first_carried + i]);
    carried.emplace_back(optimistic ? initial : initial.WithoutShape());
  }
  const auto get_output_type = [&](size_t i) -> const Type& {
    return graph.type(
        graph.GetBlockOutput(view.body, view.first_carried_output + i));
  };
  for (bool widened = true; widened;) {
    for (int i = 0; i < view.carried; ++i) {
      SetType(graph, inputs[view.first_carried + i], carried[i].type());
    }
    InferBlockFromScratch(graph, view.body).IgnoreError();
    widened = false;
    for (int i = 0; i < view.carried; ++i)
      widened |= carried[i].WidenToInclude(get_output_type(i));
  }
  // The body's types may have shown that the loop never stops early.
  const std::optional<Dim> trip_count =
      LoopView::FromNode(graph, node)->trip_count;
  std::vector<Type> types;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    types.push_back(i < carried.size()
                        ? carried[i].GetFinalType()
                        : InferStackedType(node, get_output_type(i),
                                           i - carried.size(), trip_count,
                                           view.RunsAtLeastOnce(graph, node)));
  }
  return types;
}

absl::StatusOr<std::vector<Type>> InferControlFlowTypes(Graph& graph,
                                                        const Node& node) {
  ABSL_RETURN_IF_ERROR(CheckSignature(graph, node));
  if (const std::optional<IfView> view = IfView::FromNode(graph, node)) {
    return InferIfTypes(graph, *view, node.outputs.size());
  }
  if (const std::optional<LoopView> view = LoopView::FromNode(graph, node)) {
    return InferLoopTypes(graph, node, *view);
  }
  return std::vector<Type>(node.outputs.size());
}

// `rule_shape` overrides ONNX's `shape`, which differs from runtimes in several
// edge cases. An axis on which the two disagree becomes unresolved.
void MergeRuleShape(std::optional<Shape>& shape,
                    std::optional<Shape> rule_shape) {
  if (!rule_shape || rule_shape->size() > kMaxRank) return;
  for (size_t axis = 0;
       shape && shape->size() == rule_shape->size() && axis < shape->size();
       ++axis) {
    Dim& rule_dim = (*rule_shape)[axis];
    if (rule_dim.is_constant() && (*shape)[axis].is_constant() &&
        rule_dim != (*shape)[axis])
      rule_dim = GetUnresolvedDim();
  }
  shape = std::move(rule_shape);
}

absl::StatusOr<std::vector<Type>> InferOperatorTypes(const Graph& graph,
                                                     const Node& node) {
  if (IsContribOp(node.op)) return InferContribTypes(graph, node);
  ABSL_ASSIGN_OR_RETURN(std::vector<Type> types,
                        InferTypesFromSchema(graph, node, SizeMode::kSymbolic));
  if (types.empty() || types[0].container) return types;
  DiscardUntrustedShapes(graph, node, types);
  MergeRuleShape(types[0].shape, InferSymbolicShape(graph, node));
  if (types.size() > 1 &&
      (node.op == Op::kMaxPool || node.op == Op::kDropout)) {
    types[1].shape = types[0].shape;
  }
  // Before opset 10 the schema gives Dropout's mask another type than runtimes.
  if (types.size() > 1 && node.op == Op::kDropout && graph.opset() < 10) {
    types[1] = {};
  }
  types[0].contents = InferContents(graph, node, types[0]);
  return types;
}

// Creates symbols for the unresolved axes of a node's results. Their samples
// come from ONNX's inference at the operands' samples.
class ResultSymbolFactory {
 public:
  ResultSymbolFactory(const Graph& graph, const Node& node)
      : graph_(graph), node_(node) {}

  Dim CreateSymbol(size_t result, int rank, int axis) {
    std::vector<Dim> operand_dims;
    for (const ValueId input : node_.inputs) {
      const Type& type = graph_.type(input);
      for (const auto* dims : {&type.shape, &type.contents}) {
        if (*dims) absl::c_copy(**dims, std::back_inserter(operand_dims));
      }
    }
    size_t set_index = 0;
    bool is_known = true;
    const Dim symbol = Dim::DeriveSymbol(operand_dims, [&] {
      if (set_index == types_by_set_.size())
        types_by_set_.push_back(InferSampleTypes());
      const std::vector<Type>& types = types_by_set_[set_index++];
      is_known = is_known && result < types.size() &&
                 types[result].rank() == rank &&
                 (*types[result].shape)[axis].is_constant();
      return is_known ? (*types[result].shape)[axis].sample() : 0;
    });
    return is_known ? symbol : Dim::CreateSymbol();
  }

 private:
  std::vector<Type> InferSampleTypes() const {
    if (!node_.attributes.GetBlocks().empty()) return {};
    return InferTypesFromSchema(graph_, node_, SizeMode::kSamples)
        .value_or(std::vector<Type>());
  }

  const Graph& graph_;
  const Node& node_;
  std::vector<std::vector<Type>> types_by_set_;
};

// Gives each unresolved axis the symbol that it had, or else a new one.
void ResolveDims(const Graph& graph, const Node& node,
                 std::vector<Type>& types) {
  ResultSymbolFactory factory(graph, node);
  for (size_t i = 0; i < types.size(); ++i) {
    const Type& old = graph.type(node.outputs[i]);
    for (int axis = 0; axis < types[i].rank().value_or(0); ++axis) {
      Dim& dim = (*types[i].shape)[axis];
      if (dim != GetUnresolvedDim() && (!dim.is_constant() || dim.IsAtLeast(0)))
        continue;
      const Dim* old_dim =
          old.rank() == types[i].rank() ? &(*old.shape)[axis] : nullptr;
      // The operands may since have come to determine an assumed sample.
      if (old_dim == nullptr || old_dim->HasAssumedSample())
        dim = factory.CreateSymbol(i, *types[i].rank(), axis);
      if (old_dim != nullptr &&
          (!old_dim->HasAssumedSample() || dim.HasAssumedSample()))
        dim = *old_dim;
    }
  }
}

// Takes constants from `known`, and sizes whose samples are not assumed.
void RefineDims(std::optional<std::vector<Dim>>& dims,
                const std::optional<std::vector<Dim>>& known) {
  if (!dims) dims = known;
  if (!known || known->size() != dims->size()) return;
  for (size_t i = 0; i < dims->size(); ++i) {
    Dim& dim = (*dims)[i];
    const Dim& known_dim = (*known)[i];
    if ((!dim.is_constant() && known_dim.is_constant()) ||
        (dim.HasAssumedSample() && !known_dim.HasAssumedSample()))
      dim = known_dim;
  }
}

}  // namespace

absl::Status InferTypes(Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  if (node.op == Op::kOutput) return absl::OkStatus();
  if (IsContribLayerNorm(graph, node)) {
    SetType(graph, node.output(),
            {graph.type(node.input(1)).dtype, graph.type(node.input(0)).shape});
    return absl::OkStatus();
  }
  const Function* function =
      node.other ? graph.info().FindFunction(*node.other) : nullptr;
  if (node.other && !function && !IsStandardOperator(graph, node))
    return absl::OkStatus();
  absl::StatusOr<std::vector<Type>> types =
      function ? InferCallTypes(graph, node, *function)
      : node.attributes.GetBlocks().empty()
          ? InferOperatorTypes(graph, node)
          : InferControlFlowTypes(graph, node);
  if (!types.ok()) {
    // The node may be valid by a schema that we lack.
    const absl::Status status =
        HasUnlinkedSchema(node.op_type(), graph.opset())
            ? absl::UnimplementedError(types.status().message())
            : types.status();
    graph.MakeOpaque(id);
    if (IsContribLayerNorm(graph, graph.node(id)))
      InferTypes(graph, id).IgnoreError();
    return status;
  }
  ResolveDims(graph, node, *types);
  for (size_t i = 0; i < types->size(); ++i) {
    if (!node.outputs[i]) continue;
    RefineType((*types)[i], graph.type(node.outputs[i]));
    SetType(graph, node.outputs[i], std::move((*types)[i]));
  }
  return absl::OkStatus();
}

absl::Status ResetAndInferTypes(Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  // An overload without a function is a node that an importer made and typed.
  if (node.other && !node.other->overload.empty() &&
      !graph.info().FindFunction(*node.other))
    return absl::OkStatus();
  for (const ValueId result : node.outputs) {
    if (result) SetType(graph, result, {});
  }
  if (!LoopView::FromNode(graph, node)) {
    for (const BlockId body : node.attributes.GetBlocks()) {
      InferBlockFromScratch(graph, body).IgnoreError();
    }
  }
  return InferTypes(graph, id);
}

absl::Status InferAllTypes(Graph& graph) {
  return InferBlockFromScratch(graph, Graph::kMain);
}

void RefineType(Type& type, const Type& known) {
  if (type.dtype == DataType::kUndefined && !type.container) {
    type.dtype = known.dtype;
    type.container = known.container;
  }
  RefineDims(type.shape, known.shape);
  if (type.shape == known.shape) RefineDims(type.contents, known.contents);
}

}  // namespace lathe

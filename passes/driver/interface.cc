#include "passes/driver/interface.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/edit/patch.h"
#include "ir/io/onnx/declaration.h"
#include "ir/lazy_tensor.h"
#include "ir/limits.h"
#include "ir/ops/inference.h"
#include "support/suggest.h"

namespace lathe {
namespace {

template <typename... Parts>
absl::Status MakeInvalidArgument(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::StatusOr<ValueId> FindValueByName(const Graph& graph,
                                        absl::Span<const ValueId> values,
                                        std::string_view kind,
                                        const std::string& name) {
  std::vector<std::string> names;
  for (const ValueId id : values) {
    if (graph.value(id).name == name) return id;
    names.push_back(graph.value(id).name);
  }
  return MakeUnknownNameError(kind, name, names);
}

absl::StatusOr<std::vector<ValueId>> FindValues(
    const Graph& graph, absl::Span<const std::string> names) {
  std::vector<ValueId> visible, found;
  for (size_t i = 0; i < graph.value_capacity(); ++i) {
    const Value& value = graph.value(ValueId(i));
    if (!value.name.empty() && (!value.block || value.block == Graph::kMain))
      visible.emplace_back(i);
  }
  // A subgraph's constant may share its name with a value of the main graph.
  absl::c_stable_partition(visible,
                           [&](ValueId id) { return !graph.constant(id); });
  for (const std::string& name : names) {
    ABSL_ASSIGN_OR_RETURN(
        const ValueId id,
        FindValueByName(graph, visible, "value in the main graph called",
                        name));
    if (absl::c_linear_search(found, id))
      return MakeInvalidArgument("'", name, "' is listed twice");
    if (graph.type(id).dtype == DataType::kUndefined &&
        !graph.type(id).container) {
      return MakeInvalidArgument("cannot cut at '", name,
                                 "', whose type is unknown");
    }
    found.push_back(id);
  }
  return found;
}

std::vector<Use> CollectUses(const Graph& graph, ValueId id) {
  std::vector<Use> uses;
  for (const Use use : graph.uses(id)) uses.push_back(use);
  return uses;
}

// The source file no longer has the same meaning as the graph.
void ClearSourcePath(Graph& graph) {
  ModelInfo info = graph.info();
  info.source_path.clear();
  graph.SetInfo(std::move(info));
}

// Returns an input that replaces all uses of `id`.
ValueId ReplaceWithInput(Graph& graph, ValueId id) {
  const Value& old = graph.value(id);
  if (old.kind == Value::Kind::kInput) return id;
  Type type = old.type;
  type.contents.reset();
  for (int axis = 0; axis < type.rank().value_or(0); ++axis) {
    Dim& dim = (*type.shape)[axis];
    if (!dim.is_constant()) dim = dim.CreateSymbolWithSameSamples(dim.name());
  }
  const ValueId input = graph.AddValue({.kind = Value::Kind::kInput,
                                        .block = Graph::kMain,
                                        .name = old.name,
                                        .type = type});
  // An input has no producer, so this closes no cycle.
  for (const Use use : CollectUses(graph, id))
    static_cast<void>(graph.SetOperand(use, input));
  return input;
}

void SetOutputs(Graph& graph, const std::vector<ValueId>& values) {
  const std::vector<NodeId> old =
      std::exchange(graph.GetMutableBlock(Graph::kMain).outputs, {});
  absl::flat_hash_map<std::string, OpaqueProto> declarations;
  for (const NodeId id : old) {
    declarations[graph.node(id).name] = graph.node(id).opaque_proto;
    graph.RemoveNode(id);
  }
  for (const ValueId id : values) {
    const std::string& name = graph.value(id).name;
    graph.AddOutput(Graph::kMain, id, name, declarations[name]);
  }
}

absl::Status RemoveDeadCode(Graph& graph) {
  Patch patch(graph);
  for (const NodeId id : graph.GetNodes(Graph::kMain)) patch.RemoveIfUnused(id);
  ABSL_ASSIGN_OR_RETURN(Patch::Result result,
                        std::move(patch).ApplyReplacements());
  graph.CommitFork(std::move(result.fork));
  return absl::OkStatus();
}

absl::StatusOr<ValueId> FindInputForShape(const Graph& graph,
                                          const std::string& name,
                                          const Ints& dims) {
  ABSL_ASSIGN_OR_RETURN(
      const ValueId id,
      FindValueByName(graph, graph.block(Graph::kMain).inputs, "input", name));
  const Type& type = graph.type(id);
  const auto is_compatible = [](const Dim& dim, int64_t size) {
    return dim.constant().value_or(size) == size;
  };
  if (type.container || dims.size() > kMaxRank || !CountElements(dims) ||
      (type.shape && !absl::c_equal(*type.shape, dims, is_compatible))) {
    return MakeInvalidArgument("the shape [", absl::StrJoin(dims, ","),
                               "] does not fit input '", name, "', which is ",
                               type.ToString());
  }
  return id;
}

// The sizes that one set of input shapes gives to the axes of all inputs.
class RequestedSizes {
 public:
  absl::Status AddShapes(const Graph& graph, const ShapeMap& shapes) {
    for (const auto& [name, dims] : shapes) {
      ABSL_ASSIGN_OR_RETURN(const ValueId id,
                            FindInputForShape(graph, name, dims));
      if (const Ints& earlier = by_input_.emplace(id, dims).first->second;
          earlier != dims) {
        return MakeInvalidArgument(
            "input '", name, "' is fixed to [", absl::StrJoin(dims, ","),
            "], but has the typical shape [", absl::StrJoin(earlier, ","), "]");
      }
      const Shape shape = graph.type(id).shape.value_or(Shape());
      for (size_t axis = 0; axis < shape.size(); ++axis)
        by_label_[shape[axis].name()] = dims[axis];
    }
    by_label_.erase("");
    return absl::OkStatus();
  }

  std::optional<int64_t> FindSize(ValueId input, int axis,
                                  const std::string& label) const {
    if (const auto it = by_input_.find(input); it != by_input_.end())
      return it->second[axis];
    const auto it = by_label_.find(label);
    return it != by_label_.end() ? std::optional(it->second) : std::nullopt;
  }

 private:
  absl::flat_hash_map<ValueId, Ints> by_input_;
  absl::flat_hash_map<std::string, int64_t> by_label_;
};

bool IsLayerWeight(const Graph& graph, ValueId id, int depth = 0) {
  for (const Use use : graph.uses(id)) {
    const Node& user = graph.node(use.node);
    const bool layer =
        user.op == Op::kConv || user.op == Op::kGemm || user.op == Op::kMatMul;
    if (layer && (use.index == 1 || (use.index == 0 && user.op != Op::kConv)))
      return true;
    // Linear layers are often exported as a MatMul by a transposed weight.
    if (user.op == Op::kTranspose && depth == 0 &&
        IsLayerWeight(graph, user.output(), 1))
      return true;
  }
  return false;
}

ValueId AppendTranspose(Graph& graph, ValueId x, const Permutation& order,
                        std::string name) {
  const NodeId id = graph.AddNode({.op = Op::kTranspose,
                                   .inputs = {x},
                                   .attributes = {{"perm", order.axes()}},
                                   .block = Graph::kMain},
                                  1);
  const ValueId result = graph.node(id).output();
  graph.GetMutableValue(result).name = std::move(name);
  return result;
}

// The declaration of an input or output in its new layout.
absl::StatusOr<OpaqueProto> TransposeAndCheckDeclaration(
    const std::string& name, const Type& type, const OpaqueProto& declaration,
    const LayoutChange& change) {
  ABSL_ASSIGN_OR_RETURN(const Permutation order, change.ComputePermutation());
  const auto transposed = TransposeDeclaration(declaration, order);
  if (transposed && !type.container &&
      type.rank().value_or(order.rank()) == order.rank())
    return *transposed;
  return MakeInvalidArgument(
      "the layout ", change.from, " does not fit '", name, "', which is ",
      (type.shape ? type : GetDeclaredType(declaration)).ToString(),
      "; give one letter for each axis, as in ncw or ncdhw");
}

absl::Status ChangeInputLayout(Graph& graph, const std::string& name,
                               const LayoutChange& change, ShapeMap& typical) {
  ABSL_ASSIGN_OR_RETURN(
      const ValueId id,
      FindValueByName(graph, graph.block(Graph::kMain).inputs, "input", name));
  Value& input = graph.GetMutableValue(id);
  ABSL_ASSIGN_OR_RETURN(
      input.annotation,
      TransposeAndCheckDeclaration(name, input.type, input.annotation, change));
  const Permutation order = *change.ComputePermutation();
  if (input.type.shape) input.type.shape = order.Apply(*input.type.shape);
  if (input.tensor && input.tensor->rank() == order.rank() &&
      HasAddressableElements(input.tensor->dtype())) {
    input.tensor = TransposeTensor(*input.tensor, order);
  } else if (input.tensor || input.opaque_proto) {
    return MakeInvalidArgument("the default of input '", name,
                               "' cannot be transposed");
  }
  if (const auto it = typical.find(name); it != typical.end()) {
    if (std::ssize(it->second) != order.rank())
      return MakeInvalidArgument("the shape and layout of '", name,
                                 "' differ in rank");
    it->second = order.Apply(it->second);
  }
  const std::vector<Use> uses = CollectUses(graph, id);
  const ValueId old_layout = AppendTranspose(
      graph, id, order.Inverse(), absl::StrCat(name, "_", change.from));
  // The Transpose reads only an input, so this closes no cycle.
  for (const Use use : uses)
    static_cast<void>(graph.SetOperand(use, old_layout));
  return absl::OkStatus();
}

absl::Status ChangeOutputLayout(Graph& graph, const std::string& name,
                                const LayoutChange& change) {
  std::vector<std::string> names;
  ValueId transposed;  // A file may list one output twice.
  for (size_t i = 0; i < graph.block(Graph::kMain).outputs.size(); ++i) {
    const NodeId id = graph.block(Graph::kMain).outputs[i];
    if (names.emplace_back(graph.node(id).name) != name) continue;
    const ValueId value = graph.node(id).input(0);
    ABSL_ASSIGN_OR_RETURN(
        const OpaqueProto declaration,
        TransposeAndCheckDeclaration(name, graph.type(value),
                                     graph.node(id).opaque_proto, change));
    if (graph.value(value).name == name)
      absl::StrAppend(&graph.GetMutableValue(value).name, "_", change.from);
    if (!transposed)
      transposed =
          AppendTranspose(graph, value, *change.ComputePermutation(), name);
    const NodeId output =
        graph.AddOutput(Graph::kMain, transposed, name, declaration);
    std::vector<NodeId>& outputs = graph.GetMutableBlock(Graph::kMain).outputs;
    outputs[i] = output;
    outputs.pop_back();
    graph.RemoveNode(id);
  }
  return transposed ? absl::OkStatus()
                    : MakeUnknownNameError("output", name, names);
}

}  // namespace

absl::Status CutGraph(Graph& graph, absl::Span<const std::string> inputs,
                      absl::Span<const std::string> outputs) {
  if (inputs.empty() && outputs.empty()) return absl::OkStatus();
  if (graph.info().has_training_info)
    return MakeInvalidArgument("a model with training graphs cannot be cut");
  ABSL_ASSIGN_OR_RETURN(const std::vector<ValueId> new_inputs,
                        FindValues(graph, inputs));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ValueId> new_outputs,
                        FindValues(graph, outputs));
  if (!new_outputs.empty()) SetOutputs(graph, new_outputs);
  std::vector<ValueId> kept;
  kept.reserve(new_inputs.size());
  for (const ValueId id : new_inputs)
    kept.push_back(ReplaceWithInput(graph, id));
  ABSL_RETURN_IF_ERROR(RemoveDeadCode(graph));
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    if (absl::c_linear_search(kept, id)) continue;
    if (graph.use_count(id) > 0) {
      kept.push_back(id);
    } else {
      graph.RemoveValue(id);
    }
  }
  graph.GetMutableBlock(Graph::kMain).inputs = std::move(kept);
  ClearSourcePath(graph);
  return InferAllTypes(graph);
}

absl::Status SetInputShapes(Graph& graph, const ShapeMap& fixed,
                            const ShapeMap& typical,
                            absl::Span<const ShapeMap> additional_typical) {
  if (fixed.empty() && typical.empty() && additional_typical.empty())
    return absl::OkStatus();
  std::vector<RequestedSizes> sample_sets(1 + additional_typical.size());
  for (size_t i = 0; i < sample_sets.size(); ++i) {
    ABSL_RETURN_IF_ERROR(sample_sets[i].AddShapes(
        graph, i == 0 ? typical : additional_typical[i - 1]));
    ABSL_RETURN_IF_ERROR(sample_sets[i].AddShapes(graph, fixed));
  }
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    Value& input = graph.GetMutableValue(id);
    if (const auto dims = fixed.find(input.name); dims != fixed.end()) {
      input.type.shape = ToShape(dims->second);
      if (input.tensor && input.tensor->dims() != dims->second) {
        return MakeInvalidArgument("input '", input.name,
                                   "' has a default of another shape");
      }
    }
    for (int axis = 0; axis < input.type.rank().value_or(0); ++axis) {
      Dim& dim = (*input.type.shape)[axis];
      if (dim.is_constant()) continue;
      Ints samples;
      for (const RequestedSizes& sizes : sample_sets) {
        samples.push_back(
            sizes.FindSize(id, axis, dim.name())
                .value_or(samples.empty() ? dim.sample() : samples[0]));
      }
      dim = Dim::CreateSymbolWithSamples(samples, dim.name());
    }
  }
  ModelInfo info = graph.info();
  info.shapes_were_fixed |= !fixed.empty();
  info.sample_set_count = static_cast<int>(sample_sets.size());
  graph.SetInfo(std::move(info));
  const absl::Status status = InferAllTypes(graph);
  if (status.ok()) return status;
  return MakeInvalidArgument("the given shapes do not fit the model: ",
                             status.message());
}

absl::StatusOr<Permutation> LayoutChange::ComputePermutation() const {
  const std::string axes = absl::AsciiStrToLower(from);
  Ints order;
  for (const char letter : absl::AsciiStrToLower(to))
    order.push_back(static_cast<int64_t>(axes.find(letter)));
  const std::optional<Permutation> checked = Permutation::FromAxes(order);
  if (checked && !from.empty() && from.size() == to.size()) return *checked;
  return MakeInvalidArgument("the layouts '", from, "' and '", to,
                             "' must have the same letters, each once");
}

absl::Status ChangeLayouts(Graph& graph, const LayoutChangeMap& inputs,
                           const LayoutChangeMap& outputs, ShapeMap& typical) {
  if (inputs.empty() && outputs.empty()) return absl::OkStatus();
  if (graph.info().has_training_info || graph.opset() == 0) {
    return MakeInvalidArgument(
        "layouts cannot change in a model with training graphs, or without "
        "ONNX's default operators");
  }
  for (const NodeId id : graph.block(Graph::kMain).outputs) {
    const std::string& name = graph.node(id).name;
    const Value& value = graph.value(graph.node(id).input(0));
    if (value.kind == Value::Kind::kInput && value.name == name &&
        (inputs.contains(name) || outputs.contains(name))) {
      return MakeInvalidArgument(
          "'", name, "' is both an input and an output, so its layout stays");
    }
  }
  for (const auto& [name, change] : outputs)
    ABSL_RETURN_IF_ERROR(ChangeOutputLayout(graph, name, change));
  for (const auto& [name, change] : inputs)
    ABSL_RETURN_IF_ERROR(ChangeInputLayout(graph, name, change, typical));
  ClearSourcePath(graph);
  return InferAllTypes(graph);
}

absl::Status ChangeFeedLayouts(const Graph& graph,
                               const LayoutChangeMap& inputs,
                               std::map<std::string, Tensor>& feeds) {
  for (auto& [name, tensor] : feeds) {
    if (const auto change = inputs.find(name); change != inputs.end()) {
      ABSL_ASSIGN_OR_RETURN(const Permutation order,
                            change->second.ComputePermutation());
      if (order.rank() == tensor.rank() &&
          HasAddressableElements(tensor.dtype()))
        tensor = TransposeTensor(tensor, order);
    }
    ABSL_ASSIGN_OR_RETURN(const ValueId id,
                          FindInputForShape(graph, name, tensor.dims()));
    if (graph.type(id).dtype != tensor.dtype()) {
      return MakeInvalidArgument("the tensor for input '", name, "' is ",
                                 Type::FromTensor(tensor).ToString(),
                                 ", but the input is ",
                                 graph.type(id).ToString());
    }
  }
  return absl::OkStatus();
}

int FreezeListedWeights(Graph& graph) {
  if (graph.info().has_training_info || graph.info().has_unlisted_initializers)
    return 0;
  std::vector<ValueId> required, listed;
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    (graph.value(id).tensor ? listed : required).push_back(id);
  }
  if (absl::c_none_of(listed,
                      [&](ValueId id) { return IsLayerWeight(graph, id); }))
    return 0;
  for (const ValueId id : listed) {
    Value& value = graph.GetMutableValue(id);
    value.kind = Value::Kind::kConstant;
    value.block = BlockId();
    value.type = Type::FromTensor(*value.tensor);
  }
  graph.GetMutableBlock(Graph::kMain).inputs = std::move(required);
  InferAllTypes(graph).IgnoreError();
  return static_cast<int>(listed.size());
}

}  // namespace lathe

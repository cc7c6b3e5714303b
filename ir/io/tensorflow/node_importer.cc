#include "ir/io/tensorflow/node_importer.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "ir/io/tensorflow/signatures.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/inference.h"
#include "ir/ops/views.h"

namespace lathe::tf {

std::optional<int64_t> NodeImporter::GetConstantScalar(size_t index) const {
  const std::optional<Ints> known = GetConstantInts(index);
  return known && known->size() == 1 ? std::optional(known->front())
                                     : std::nullopt;
}

bool NodeImporter::IsChannelsLast() {
  const std::string format = GetStringAttr("data_format", "NHWC");
  const bool last = format == "NHWC" || format == "NDHWC";
  if (!last && format != "NCHW" && format != "NCDHW")
    Reject("in format " + format);
  return last;
}

ValueId NodeImporter::Add(Op kind, std::vector<ValueId> inputs,
                          Attributes attributes, int result_count) {
  if (rejection_reason_) return {};
  const NodeId id = graph.AddNode(
      {.op = kind,
       .inputs = std::move(inputs),
       .attributes = std::move(attributes),
       .name = name,
       .block = Graph::kMain,
       .position =
           static_cast<int64_t>(graph.node_capacity() + 1) * kPositionGap},
      result_count);
  if (!InferTypes(graph, id).ok() ||
      graph.type(graph.node(id).output()).dtype == DataType::kUndefined)
    return Reject("on these types or shapes");
  return graph.node(id).output();
}

ValueId NodeImporter::AddConstant(Tensor tensor, ValueId source) {
  return graph.AddConstant(std::move(tensor),
                           source ? graph.value(source).name : "");
}

ValueId NodeImporter::AddCast(ValueId value, DataType to) {
  const Type& type = graph.type(value);
  if (type.dtype == to) return value;
  if (const auto known = type.GetStaticContents();
      known && to == DataType::kInt64)
    return AddConstant(Tensor::FromInts(to, *type.GetStaticShape(), *known),
                       value);
  if (to == DataType::kUndefined) return Reject("on these types");
  return Add(Op::kCast, {value}, {{"to", static_cast<int64_t>(to)}});
}

ValueId NodeImporter::AddReshape(ValueId value, const Ints& dims) {
  const Tensor* tensor = graph.constant(value);
  if (tensor && CountElements(dims) == tensor->size())
    return AddConstant(tensor->WithShape(dims), value);
  return Add(Op::kReshape, {value, AddIntList(dims)});
}

ValueId NodeImporter::AddTranspose(ValueId value, const Permutation& order) {
  constexpr int kMaxUsersVisited = 16;
  const Tensor* tensor = graph.constant(value);
  if (tensor && tensor->rank() == order.rank() &&
      HasAddressableElements(tensor->dtype()))
    return AddConstant(TransposeTensor(*tensor, order), value);
  const Node* producer = graph.Producer(value, Op::kTranspose);
  if (producer && GetPermutation(graph, *producer) == order.Inverse())
    return producer->input(0);
  int visited_count = 0;
  for (const Use use : graph.uses(value)) {
    if (GetPermutation(graph, graph.node(use.node)) == order)
      return graph.node(use.node).output();
    if (++visited_count == kMaxUsersVisited) break;
  }
  if (graph.type(value).rank().value_or(order.rank()) != order.rank())
    return Reject("in this rank");
  return Add(Op::kTranspose, {value}, {{"perm", order.axes()}});
}

ValueId NodeImporter::ForwardAllResults(ValueId first) {
  if (first) results = graph.node(graph.producer(first)).outputs;
  return first;
}

ValueId NodeImporter::Reject(std::string_view reason) {
  if (!rejection_reason_) rejection_reason_ = reason;
  return {};
}

std::optional<std::string> NodeImporter::GetRejectionReason() const {
  // These count operands, or matter only to a GPU, to training or to errors.
  static constexpr std::string_view kIgnoredAttributes[] = {
      "N",      "T",      "exponential_avg_factor", "grad_a",          "grad_b",
      "grad_x", "grad_y", "use_cudnn_on_gpu",       "validate_indices"};
  if (rejection_reason_) return rejection_reason_;
  for (const auto& [key, attr] : def_.attrs) {
    bool known = key.starts_with('_') || consumed_attrs_.contains(key) ||
                 absl::c_linear_search(kIgnoredAttributes, key);
    for (size_t i = 0; !known && i < operands.size(); ++i)
      known = GetOperandType(op, i, operands.size()).attribute == key;
    if (!known) return absl::StrCat("with the attribute ", key);
  }
  return std::nullopt;
}

}  // namespace lathe::tf

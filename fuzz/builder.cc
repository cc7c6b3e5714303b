#include "fuzz/builder.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"

namespace lathe::fuzz {

ChoiceSource::ChoiceSource(std::string_view bytes) : bytes_(bytes) {
  const std::string_view head = bytes.substr(0, 4);
  std::seed_seq seed(head.begin(), head.end());
  random_.seed(seed);
}

int ChoiceSource::ChooseInt(int low, int high) {
  if (high <= low) return low;
  const uint32_t drawn =
      bytes_.empty() ? random_() : static_cast<uint8_t>(bytes_[0]);
  bytes_.remove_prefix(bytes_.empty() ? 0 : 1);
  return low + static_cast<int>(drawn % (high - low + 1));
}

double ChoiceSource::GenerateReal(double low, double high) {
  return low + (high - low) * static_cast<double>(random_()) * 0x1p-32;
}

Builder::Builder(ChoiceSource choices, const Graph& base, DataType dtype)
    : ChoiceSource(choices), patch_(base), dtype_(dtype) {
  for (const NodeId id : base.GetNodes(Graph::kMain))
    OfferForReuse(base.node(id).output());
}

void Builder::OfferForReuse(ValueId x) {
  constexpr double kMaxElementCount = 1 << 16;
  const Type& type = graph().type(x);
  if (type.dtype == dtype_ && type.GetSampleElementCount() > 0 &&
      type.GetSampleElementCount() < kMaxElementCount) {
    reusable_values_.push_back(x);
  }
}

ValueId Builder::Any(int min_rank, int max_rank, int static_from) {
  const auto is_candidate = [&](ValueId x) {
    const Shape shape = GetShape(x);
    const int rank = GetRank(x);
    const int first =
        std::clamp(static_from < 0 ? rank + static_from : static_from, 0, rank);
    return rank >= min_rank && rank <= max_rank &&
           GetConstantSizes(absl::MakeSpan(shape).subspan(first));
  };
  std::vector<ValueId> candidates;
  absl::c_copy_if(reusable_values_, std::back_inserter(candidates),
                  is_candidate);
  if (candidates.empty() || ChooseOneIn(4))
    return AddNewInput(ChooseInt(min_rank, max_rank), static_from);
  return ChooseBool() ? candidates.back()
                      : candidates[ChooseInt(
                            0, static_cast<int>(candidates.size()) - 1)];
}

ValueId Builder::AddNewInput(int rank, int static_from) {
  if (static_from < 0) static_from += rank;
  // With equal sizes, a wrong axis gives wrong values instead of an error.
  const int common_size = ChooseOneIn(3) ? ChooseInt(2, 4) : 0;
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    const bool dynamic =
        axis < static_from && rank > 1 && ChooseOneIn(axis == 0 ? 3 : 8);
    shape.push_back(dynamic           ? (axis == 0 ? batch_ : extent_)
                    : common_size > 0 ? common_size
                                      : ChooseValue({1, 2, 3, 4, 4, 5, 6}));
  }
  return AddInput(std::move(shape));
}

ValueId Builder::AddInput(Shape shape, DataType dtype) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool declarable =
        shape[axis] == batch_ || (shape[axis] == extent_ && axis > 0);
    if (!shape[axis].is_constant() && !declarable) shape[axis] = 1;
  }
  Graph& graph = patch_.mutable_graph();
  const ValueId id =
      graph.AddValue({.kind = Value::Kind::kInput,
                      .block = Graph::kMain,
                      .name = absl::StrCat("x", graph.value_capacity()),
                      .type = {dtype == DataType::kUndefined ? dtype_ : dtype,
                               std::move(shape)}});
  graph.GetMutableBlock(Graph::kMain).inputs.push_back(id);
  return input_transform_ && graph.type(id).dtype == dtype_
             ? input_transform_(*this, id)
             : id;
}

ValueId Builder::TransformInputs(InputTransform transform,
                                 absl::FunctionRef<ValueId()> add_pattern) {
  const InputTransform outer = std::exchange(input_transform_, transform);
  const ValueId result = add_pattern();
  input_transform_ = outer;
  return result;
}

ValueId Builder::AddWeight(const Ints& dims, double low, double high) {
  if (low < 0 && ChooseOneIn(24)) return AddInput(ToShape(dims));
  for (const ValueId id : weights_) {
    if (low >= 0 || graph().constant(id)->dims() != dims || !ChooseOneIn(4))
      continue;
    return ChooseBool() ? id : patch_.AddConstant(*graph().constant(id));
  }
  std::vector<double> values(CountElements(dims).value_or(0));
  for (double& value : values) value = GenerateReal(low, high);
  return weights_.emplace_back(
      patch_.AddConstant(Tensor::FromDoubles(dtype_, dims, values)));
}

int64_t Builder::RandomizeAxisSign(int64_t axis, int rank) {
  return opset() >= 11 && ChooseBool() ? axis - rank : axis;
}

Ints Builder::RandomizeAxisSign(Ints axes, int rank) {
  for (int64_t& axis : axes) axis = RandomizeAxisSign(axis, rank);
  return axes;
}

Ints Builder::ChooseAxes(int rank) {
  Ints axes = ChoosePermutation(rank).axes();
  axes.resize(ChooseInt(1, rank));
  return axes;
}

Permutation Builder::ChoosePermutation(int rank) {
  Ints axes = Permutation::Identity(rank).axes();
  for (int i = rank - 1; i > 0; --i) std::swap(axes[i], axes[ChooseInt(0, i)]);
  return Permutation(std::move(axes));
}

ValueId Builder::Add(Node node) {
  const std::vector<ValueId> results =
      graph().node(patch_.AddNode(std::move(node))).outputs;
  for (const ValueId result : results) {
    OfferForReuse(result);
    if (ChooseOneIn(20)) MarkAsOutput(result);
  }
  return results.front();
}

ValueId Builder::Add(Op op, std::vector<ValueId> inputs,
                     Attributes attributes) {
  return Add({.op = op,
              .inputs = std::move(inputs),
              .attributes = std::move(attributes)});
}

ValueId Builder::AddCommutative(Op op, ValueId a, ValueId b) {
  return ChooseBool() ? Add(op, {a, b}) : Add(op, {b, a});
}

ValueId Builder::AddWithParam(Op op, ValueId x, Param param, const Ints& values,
                              Attributes attributes) {
  Node node{.op = op, .inputs = {x}, .attributes = std::move(attributes)};
  patch_.SetParam(node, param, values);
  return Add(std::move(node));
}

ValueId Builder::ExcludeFromReuse(ValueId x) {
  std::erase(reusable_values_, x);
  return x;
}

void Builder::MarkAsOutput(ValueId x) {
  const bool visible =
      x && graph().producer(x) && graph().value(x).block == Graph::kMain;
  if (visible && !absl::c_linear_search(outputs_, x)) outputs_.push_back(x);
}

BlockId Builder::AddSubgraph(
    const std::vector<Type>& inputs,
    absl::FunctionRef<std::vector<ValueId>(const std::vector<ValueId>&)> body) {
  Graph& graph = patch_.mutable_graph();
  const BlockId block = graph.AddBlock({});
  const BlockId outer = std::exchange(block_, block);
  const std::vector<ValueId> outer_reusable_values = reusable_values_;
  patch_.SetInsertionBlock(block);
  std::vector<ValueId> values;
  for (const Type& type : inputs) {
    values.push_back(graph.AddValue(
        {.kind = Value::Kind::kInput, .block = block, .type = type}));
    OfferForReuse(values.back());
  }
  graph.GetMutableBlock(block).inputs = values;
  std::vector<ValueId> returned;
  for (ValueId result : body(values)) {
    if (!graph.producer(result) || graph.value(result).block != block ||
        absl::c_linear_search(returned, result)) {
      result = patch_.Add(Op::kIdentity, {result});
    }
    graph.AddOutput(block, returned.emplace_back(result), "");
  }
  patch_.SetInsertionBlock(block_ = outer);
  reusable_values_ = outer_reusable_values;
  return block;
}

Graph Builder::BuildGraph() && {
  for (const ValueId x : outputs_)
    patch_.mutable_graph().AddOutput(Graph::kMain, x,
                                     absl::StrCat("y", x.index()));
  return std::move(patch_.mutable_graph());
}

}  // namespace lathe::fuzz

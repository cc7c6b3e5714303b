#include "ir/edit/copier.h"

#include <utility>
#include <variant>
#include <vector>

#include "ir/ops/inference.h"

namespace lathe {

ValueId GraphCopier::GetMappedValue(ValueId original) {
  if (const auto it = copies_.find(original); it != copies_.end())
    return it->second;
  if (!original || shares_values_) return original;
  const Tensor* tensor = from_.constant(original);
  return copies_[original] =
             tensor ? to_.AddConstant(*tensor, from_.value(original).name)
                    : ValueId();
}

BlockId GraphCopier::OpenBlock(BlockId block) {
  const BlockId copy =
      to_.AddBlock({.opaque_proto = from_.block(block).opaque_proto});
  for (const ValueId input : from_.block(block).inputs) {
    if (copies_.contains(input)) continue;
    Value value = from_.value(input);
    value.block = copy;
    value.type = value.type.WithoutShape();
    MapValue(input, to_.AddValue(std::move(value)));
    to_.GetMutableBlock(copy).inputs.push_back(GetMappedValue(input));
  }
  return copy;
}

void GraphCopier::CopyOutput(NodeId output, BlockId into) {
  const Node& node = from_.node(output);
  to_.AddOutput(into, GetMappedValue(node.input(0)), node.name,
                node.opaque_proto);
}

BlockId GraphCopier::CopyBlock(BlockId block, int64_t position) {
  const BlockId copy = OpenBlock(block);
  CopyContents(block, copy, position);
  for (const NodeId output : from_.block(block).outputs)
    CopyOutput(output, copy);
  return copy;
}

void GraphCopier::CopyContents(BlockId block, BlockId into, int64_t position) {
  for (const NodeId id : from_.GetNodes(block)) {
    if (from_.node(id).op != Op::kOutput) CopyNode(id, into, position);
  }
}

NodeId GraphCopier::CopyNode(NodeId id, BlockId into, int64_t position) {
  const Node& original = from_.node(id);
  Node node = original;
  for (ValueId& input : node.inputs) input = GetMappedValue(input);
  if (!node.attributes.GetBlocks().empty()) {
    std::vector<Attribute> list(node.attributes.AsSpan().begin(),
                                node.attributes.AsSpan().end());
    for (Attribute& attribute : list) {
      if (auto* body = std::get_if<BlockId>(&attribute.value))
        *body = CopyBlock(*body, position);
      if (auto* bodies = std::get_if<std::vector<BlockId>>(&attribute.value)) {
        for (BlockId& body : *bodies) body = CopyBlock(body, position);
      }
    }
    node.attributes = Attributes(std::move(list));
  }
  node.block = into;
  node.position = position;
  const int result_count = static_cast<int>(original.outputs.size());
  const NodeId copy = to_.AddNode(std::move(node), result_count);
  for (int i = 0; i < result_count; ++i) {
    if (!original.outputs[i]) {
      to_.DropResult(copy, i);
      continue;
    }
    const Value& original_result = from_.value(original.outputs[i]);
    Value& result = to_.GetMutableValue(to_.node(copy).outputs[i]);
    result.name = original_result.name;
    result.type = original_result.type.WithoutShape();
    result.annotation = original_result.annotation;
    MapValue(original.outputs[i], to_.node(copy).outputs[i]);
  }
  // A node may be malformed in a branch that never runs, and is copied as it
  // is.
  InferTypes(to_, copy).IgnoreError();
  return copy;
}

}  // namespace lathe

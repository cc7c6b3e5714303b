#include "ir/io/tensorflow/output_ranks.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/ops/inference.h"
#include "ir/proto/convert.h"

namespace lathe::tf {
namespace {

Graph InferWithStaticInputs(Graph graph) {
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    Type& type = graph.GetMutableValue(id).type;
    if (!type.shape) continue;
    for (Dim& dim : *type.shape)
      dim = dim.constant().value_or(std::max<int64_t>(dim.sample(), 2));
  }
  InferAllTypes(graph).IgnoreError();
  return graph;
}

OpaqueProto CreateDeclaration(Type type) {
  for (Dim& dim : *type.shape) dim = Dim::CreateSymbol();
  onnx::ValueInfoProto declaration;
  TypeToProto(type, [](const Dim&, auto&) {}, *declaration.mutable_type());
  return SerializeOpaqueProto(declaration);
}

}  // namespace

void DeclareOutputRanks(Graph& graph) {
  // A runtime may rely on a declared rank when it optimizes other users.
  const auto needs_rank = [&](NodeId id) {
    const ValueId value = graph.node(id).input(0);
    return !graph.type(value).shape && graph.use_count(value) == 1;
  };
  if (absl::c_none_of(graph.block(Graph::kMain).outputs, needs_rank)) return;
  const Graph sampled = InferWithStaticInputs(graph);
  for (const NodeId id :
       std::exchange(graph.GetMutableBlock(Graph::kMain).outputs, {})) {
    const Node output = graph.node(id);
    const Type& type = sampled.type(output.input(0));
    graph.AddOutput(Graph::kMain, output.input(0), output.name,
                    needs_rank(id) && type.shape ? CreateDeclaration(type)
                                                 : output.opaque_proto);
    graph.RemoveNode(id);
  }
}

}  // namespace lathe::tf

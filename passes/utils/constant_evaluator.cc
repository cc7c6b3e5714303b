#include "passes/utils/constant_evaluator.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cost/kernel.h"
#include "execution/evaluator.h"
#include "ir/edit/copier.h"
#include "ir/limits.h"
#include "ir/ops/control_flow.h"
#include "ir/ops/op_info.h"
#include "ir/ops/schema.h"
#include "passes/utils/kernel_defects.h"

namespace lathe {
namespace {

// The limits of one evaluation. docs/command-line.md states them.
constexpr double kMaxOperations = 2e10;
constexpr double kMaxTensorBytes = 1 << 30;
constexpr ExecutionLimits kBudget = {.timeout_seconds = 5,
                                     .memory_bytes = int64_t{4} << 30};

// The lowest opset in which `nodes` have the same semantics. A runtime that
// rejects the model's opset as too new still accepts this one.
int ComputeMinOpset(const Graph& graph, const std::vector<NodeId>& nodes) {
  int opset = kMinOpset;
  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    if (node.domain().empty())
      opset = std::max(opset, GetSinceVersion(graph, node));
    for (const BlockId body : node.attributes.GetBlocks()) {
      opset = std::max(opset, ComputeMinOpset(graph, graph.GetNodes(body)));
    }
  }
  return opset;
}

absl::StatusOr<Program> BuildProgram(const Graph& graph,
                                     const std::vector<NodeId>& nodes,
                                     const std::vector<ValueId>& results) {
  constexpr int kIrVersion = 10;
  ModelInfo info{.ir_version = kIrVersion,
                 .opsets = {{"", ComputeMinOpset(graph, nodes)}}};
  if (const int ml = graph.info().GetOpsetVersion("ai.onnx.ml"))
    info.opsets.emplace_back("ai.onnx.ml", ml);
  Graph subgraph(std::move(info));
  GraphCopier copier = GraphCopier::CreateAcrossGraphs(graph, subgraph);
  for (const NodeId id : nodes) copier.CopyNode(id, Graph::kMain, 0);
  for (size_t i = 0; i < results.size(); ++i) {
    subgraph.AddOutput(Graph::kMain, copier.GetMappedValue(results[i]),
                       absl::StrCat("result", i));
  }
  return Program::FromGraph(subgraph);
}

}  // namespace

std::vector<NodeId> CollectAncestors(const Graph& graph, NodeId root) {
  std::vector<NodeId> nodes = {root};
  for (size_t i = 0; i < nodes.size() && nodes.size() <= kMaxEvaluatedNodes;
       ++i) {
    for (const ValueId value : GetDependencies(graph, graph.node(nodes[i]))) {
      const NodeId from = graph.producer(value);
      if (from && !absl::c_linear_search(nodes, from)) nodes.push_back(from);
    }
  }
  graph.SortByPosition(nodes);
  return nodes;
}

absl::StatusOr<Outputs> ConstantEvaluator::Evaluate(
    const Site& site, const std::vector<NodeId>& nodes,
    const std::vector<ValueId>& results) {
  if (site.evaluator == nullptr)
    return absl::UnavailableError("no evaluator is configured");
  for (const NodeId id : nodes) {
    const Node& node = site.graph.node(id);
    if (MayTriggerKernelDefect(site.graph, node)) {
      return absl::UnimplementedError(absl::StrCat(
          "ONNX Runtime may compute this ", node.op_type(), " incorrectly"));
    }
    const Kernel work = EstimateKernel(site.graph, node).value_or(Kernel{});
    // One loop iteration costs as much as thousands of operations.
    const double iterations = work.kind == KernelKind::kControl ? work.rows : 0;
    if (work.macs + work.elements + iterations * 1e4 > kMaxOperations ||
        site.graph.type(node.output()).GetSampleByteSize() > kMaxTensorBytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("evaluating ", node.op_type(), " exceeds the limit of ",
                       kMaxOperations, " operations or ",
                       static_cast<int64_t>(kMaxTensorBytes), " result bytes"));
    }
  }
  ABSL_ASSIGN_OR_RETURN(const Program program,
                        BuildProgram(site.graph, nodes, results));
  if (const auto it = failures_->find(program.bytes); it != failures_->end())
    return it->second;
  absl::StatusOr<Outputs> outputs = site.evaluator->Run(program, {}, kBudget);
  if (!outputs.ok() && program.path.empty())
    failures_->emplace(program.bytes, outputs.status());
  return outputs;
}

std::optional<Tensor> ComputeConstant(const Site& site, ValueId value) {
  if (const Tensor* tensor = site.graph.constant(value)) return *tensor;
  if (!site.graph.producer(value)) return std::nullopt;
  const Graph& graph = site.graph;
  const std::vector<NodeId> nodes =
      CollectAncestors(graph, graph.producer(value));
  const auto is_computable = [&](ValueId id) {
    return !id || graph.constant(id) || graph.producer(id);
  };
  const auto is_foldable = [&](NodeId id) {
    return IsPure(graph, graph.node(id)) &&
           absl::c_all_of(GetDependencies(graph, graph.node(id)),
                          is_computable);
  };
  if (nodes.size() > kMaxEvaluatedNodes || !absl::c_all_of(nodes, is_foldable))
    return std::nullopt;
  const absl::StatusOr<Outputs> outputs =
      ConstantEvaluator().Evaluate(site, nodes, {value});
  return outputs.ok() && (*outputs)[0].size() == 1
             ? std::optional((*outputs)[0][0])
             : std::nullopt;
}

}  // namespace lathe

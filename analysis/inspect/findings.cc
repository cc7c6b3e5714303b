#include "analysis/inspect/findings.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cost/cost_model.h"
#include "ir/io/tensorflow/source.h"
#include "passes/driver/optimize.h"
#include "passes/driver/target_pipeline.h"
#include "target/reference_target.h"
#include "target/registry.h"

namespace lathe {
namespace {

// Findings below this fraction of the model's time are not reported.
constexpr double kMinTimeFraction = 0.01;

// Sums the findings that have the same text.
class FindingAccumulator {
 public:
  void AddFinding(std::string_view kind, const std::string& text,
                  const std::string& location, double ms, int count = 1) {
    auto& [finding, max_ms] = rows_[text];
    finding.kind = kind;
    finding.text = text;
    finding.count += count;
    finding.ms += ms;
    if (count == 0 || (!finding.location.empty() && ms <= max_ms)) return;
    finding.location = location;
    max_ms = ms;
  }

  void AppendFindings(std::vector<Finding>& findings, double min_ms) const {
    for (const auto& [text, row] : rows_) {
      if (row.first.count > 0 && row.first.ms > min_ms)
        findings.push_back(row.first);
    }
  }

 private:
  std::map<std::string, std::pair<Finding, double>> rows_;
};

double EstimateMilliseconds(const Graph& graph, const Target& target) {
  return CreateCostModel(graph, GetReferenceTarget(target))
             .GetTotalNanoseconds() /
         1e6;
}

// Freezes the weights of `graph` where the optimizer would.
void AddListedWeightsFinding(Graph& graph, const Target& target,
                             std::vector<Finding>& findings) {
  Finding finding{.kind = "weights-as-inputs"};
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    if (graph.value(id).tensor && ++finding.count == 1)
      finding.location = graph.value(id).name;
  }
  if (finding.count == 0) return;
  finding.text =
      "Weights are listed as inputs, so runtimes cannot fold, fuse or repack "
      "them. ";
  const double before = EstimateMilliseconds(graph, target);
  if (FreezeListedWeights(graph) > 0) {
    finding.text += "optimize makes them constants.";
    finding.ms = std::max(0.0, before - EstimateMilliseconds(graph, target));
  } else {
    finding.text += "optimize keeps them, as callers may override them.";
  }
  findings.push_back(std::move(finding));
}

// By node: whether a conversion into the blocked layout lies at or after it.
std::vector<bool> FindNodesBeforeConversions(
    const Graph& graph, const std::vector<KernelCost>& kernels) {
  std::vector<bool> precedes(graph.node_capacity());
  for (const KernelCost& kernel : kernels) {
    if (kernel.kernel.kind == KernelKind::kToBlocked)
      precedes[kernel.node.index()] = true;
  }
  const std::vector<NodeId> nodes = graph.GetAllNodes();
  for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) {
    for (const ValueId input : graph.node(*id).inputs) {
      if (precedes[id->index()] && graph.producer(input))
        precedes[graph.producer(input).index()] = true;
    }
  }
  return precedes;
}

// A layout break is a conversion out of the runtime's blocked layout that a
// later conversion undoes. The node that causes it is also charged for that
// later conversion, and for those that its unblocked result forces on the other
// operands of a sum.
void AddLayoutCosts(const Graph& graph, const Target& target,
                    FindingAccumulator& accumulator) {
  const std::vector<KernelCost> kernels =
      CreateCostModel(graph, GetReferenceTarget(target)).ListKernels(graph, 0);
  const std::vector<bool> precedes_conversion =
      FindNodesBeforeConversions(graph, kernels);
  std::vector<NodeId> break_causes(graph.node_capacity());
  auto kernel = kernels.begin();
  for (const NodeId id : graph.GetAllNodes()) {
    NodeId root_cause;
    for (const ValueId input : graph.node(id).inputs) {
      if (!root_cause && graph.producer(input) && graph.type(input).rank() == 4)
        root_cause = break_causes[graph.producer(input).index()];
    }
    bool blocked = false;
    for (; kernel != kernels.end() && kernel->node == id; ++kernel) {
      const double ms = kernel->nanoseconds / 1e6;
      const bool is_break = kernel->kernel.kind == KernelKind::kFromBlocked &&
                            precedes_conversion[id.index()];
      if (is_break && !root_cause) root_cause = id;
      if (is_break ||
          (root_cause && kernel->kernel.kind == KernelKind::kToBlocked)) {
        accumulator.AddFinding(
            "layout-break",
            absl::StrCat("Layout breaks: ", graph.node(root_cause).op_type(),
                         " makes ONNX Runtime convert out of its blocked "
                         "layout and back."),
            GetNodeLabel(graph, root_cause), ms, is_break ? 1 : 0);
      } else if (graph.node(id).op == Op::kTranspose) {
        accumulator.AddFinding("transposes", "Transposes only move data.",
                               GetNodeLabel(graph, id), ms);
      }
      blocked |= kernel->name.starts_with("blocked_");
    }
    if (!blocked) break_causes[id.index()] = root_cause;
  }
}

bool IsFusion(const Remark& remark) {
  static const auto* const kPasses =
      new std::vector<std::string>{FuseOperators().name, FoldBatchNorms().name};
  return absl::c_linear_search(*kPasses, remark.pass);
}

void AddRewriteFindings(const Report& report, FindingAccumulator& accumulator,
                        std::vector<Finding>& findings) {
  std::map<std::string, std::string> summaries;
  for (const Pass& pass : DefaultPipeline())
    summaries[pass.name] = pass.summary;
  FindingAccumulator blocked;
  for (const Remark& remark : report.remarks) {
    const std::string name = absl::StrCat(remark.pass, "/", remark.rewrite);
    const double saved_ms =
        (remark.effect.before_ns - remark.effect.after_ns) / 1e6;
    if (remark.applied && IsFusion(remark)) {
      accumulator.AddFinding(
          "missed-fusion",
          absl::StrCat("Missed fusion, which optimize makes: ", name, "."),
          remark.location, saved_ms);
    } else if (remark.applied) {
      accumulator.AddFinding("rewrite",
                             absl::StrCat("optimize gains by ", remark.pass,
                                          ": ", summaries[remark.pass], "."),
                             remark.location, saved_ms);
    } else if (IsFusion(remark) && !remark.cost_estimated) {
      blocked.AddFinding(
          "blocked-fusion",
          absl::StrCat("Missed fusion, which optimize cannot make: ", name,
                       ", as ", remark.declined.detail, "."),
          remark.location, 0);
    }
  }
  blocked.AppendFindings(findings, /*min_ms=*/-1);
}

}  // namespace

absl::StatusOr<Findings> FindBottlenecks(Graph graph, const Target& target) {
  Findings findings;
  // TensorFlow does not run the Transposes around an imported Conv or pool.
  const std::optional<Graph> laid_out =
      IsTensorFlow(target)
          ? GetTargetPipeline(target).PredictExecutedGraph(graph, target)
          : std::nullopt;
  const Graph& executed = laid_out ? *laid_out : graph;
  const double min_ms =
      kMinTimeFraction * EstimateMilliseconds(executed, target);
  AddListedWeightsFinding(graph, target, findings.list);
  FindingAccumulator accumulator;
  AddLayoutCosts(executed, target, accumulator);
  ABSL_ASSIGN_OR_RETURN(Report report,
                        Optimize(graph, {.target = target, .verify = false}));
  if (tf::IsFromGraphDef(graph)) {
    // These rewrites remove the Transposes that the import added.
    std::erase_if(report.remarks,
                  [name = SinkTransposes().name](const Remark& remark) {
                    return remark.pass == name || remark.op == "Transpose";
                  });
  }
  AddRewriteFindings(report, accumulator, findings.list);
  accumulator.AppendFindings(findings.list, min_ms);
  absl::c_stable_sort(findings.list, [](const Finding& a, const Finding& b) {
    return a.ms > b.ms;
  });
  findings.optimized_ms = report.after.predicted_ms;
  return findings;
}

}  // namespace lathe

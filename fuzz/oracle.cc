#include "fuzz/oracle.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cost/cost_model.h"
#include "execution/execution_error.h"
#include "fuzz/onnx_checks.h"
#include "fuzz/reference_runs.h"
#include "ir/edit/verifier.h"
#include "ir/io/model_io.h"
#include "ir/io/tensorflow/export_graph_def.h"
#include "ir/io/tensorflow/source.h"
#include "ir/op_set.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "passes/driver/interface.h"
#include "passes/driver/tensorflow_pipeline.h"
#include "target/registry.h"
#include "target/target.h"

namespace lathe::fuzz {
namespace {

// Parses `model`, with the shapes of `feeds` as the typical shapes for cost
// estimates.
absl::StatusOr<Graph> ParseWithInputShapes(const std::string& model,
                                           const Feeds& feeds) {
  ABSL_ASSIGN_OR_RETURN(Graph graph, ParseModel(model));
  ShapeMap typical;
  for (const auto& [name, tensor] : feeds) typical[name] = tensor.dims();
  ABSL_RETURN_IF_ERROR(SetInputShapes(graph, {}, typical));
  return graph;
}

// The runtime leaves the result of a MatMul over an empty axis unwritten. Its
// reductions of empty tensors ignore negative axes, which CheckTypes cannot
// always see.
bool TriggersEmptyTensorBug(const Graph& graph) {
  return absl::c_any_of(graph.GetAllNodes(), [&](NodeId id) {
    const Node& node = graph.node(id);
    if (IsReduction(node.op)) {
      const Ints axes = GetIntsParam(graph, node, Param::kAxes)
                            .value_or(Ints{node.attributes.GetInt("axis", 0)});
      return node.block != Graph::kMain ||
             absl::c_any_of(axes, [](int64_t axis) { return axis < 0; });
    }
    const std::optional<Shape>& shape = graph.type(node.input(0)).shape;
    return node.op == Op::kMatMul &&
           !(shape && !shape->empty() && shape->back().is_constant());
  });
}

// Whether `actual` has the inferred `type`. Equal symbols must have equal
// sizes, which `sizes` records.
bool MatchesType(const Type& type, const Tensor& actual,
                 absl::flat_hash_map<Dim, int64_t>& sizes) {
  const auto matches_size = [&](const Dim& dim, int64_t size) {
    return dim.constant().value_or(
               sizes.try_emplace(dim, size).first->second) == size;
  };
  return type.dtype == actual.dtype() &&
         (!type.shape ||
          absl::c_equal(*type.shape, actual.dims(), matches_size)) &&
         (!type.contents ||
          absl::c_equal(*type.contents, actual.ToInts(), matches_size));
}

// Checks the inferred types against a run on `feeds`. Returns whether the
// sample sizes equal the actual ones, so that cost estimates are exact.
absl::StatusOr<bool> CheckTypes(const Graph& graph, const Feeds& feeds,
                                Evaluator& evaluator) {
  Graph probe = graph.Fork();
  std::vector<ValueId> values;
  for (const NodeId id : graph.GetNodes(Graph::kMain)) {
    for (const ValueId result : graph.node(id).outputs) {
      if (graph.type(result).dtype == DataType::kUndefined) continue;
      probe.AddOutput(Graph::kMain, values.emplace_back(result),
                      absl::StrCat("probe/", result.index()));
    }
  }
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, SerializeModel(probe));
  const absl::StatusOr<Outputs> outputs =
      evaluator.Run({.bytes = StripValueInfo(bytes)}, feeds, kExecutionLimits);
  if (!outputs.ok()) return false;
  absl::flat_hash_map<Dim, int64_t> sizes;
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    const auto feed = feeds.find(graph.value(id).name);
    if (feed != feeds.end()) MatchesType(graph.type(id), feed->second, sizes);
  }
  bool exact = true;
  for (size_t i = 0; i < values.size(); ++i) {
    const Type& type = graph.type(values[i]);
    const Tensor& actual =
        (*outputs)[outputs->size() - values.size() + i].front();
    if (!MatchesType(type, actual, sizes)) {
      if (actual.size() == 0 &&
          IsReduction(graph.node(graph.producer(values[i])).op))
        return absl::CancelledError(
            "the runtime reduced an empty tensor incorrectly");
      return MakeFailure("types: '", graph.value(values[i]).name, "' is ",
                         Type::FromTensor(actual).ToString(),
                         ", but the inferred type is ", type.ToString());
    }
    exact &= type.shape && GetSampleSizes(*type.shape) == actual.dims();
  }
  return exact;
}

// A rewrite must not trigger a bug in the runtime's optimizer, on any run whose
// outputs are correct for the original. It must be correct on the first run
// too, because constant inputs can hide a bug that it already triggers.
absl::Status CheckWithRuntimeOptimizations(
    const std::string& before, const std::string& after,
    const std::vector<ReferenceRun>& runs, OracleOptions oracle_options,
    bool has_subgraphs) {
  oracle_options.options.evaluator = oracle_options.optimizing_evaluator;
  for (const ReferenceRun& run : runs) {
    const absl::Status status =
        CheckOutputs(after, {run}, oracle_options, has_subgraphs);
    if (!status.ok() &&
        CheckOutputs(before, {runs.front(), run}, oracle_options, has_subgraphs)
            .ok())
      return PrefixCheckName("with the runtime's optimizations", status);
  }
  return absl::OkStatus();
}

// Estimates the cost of both graphs from scratch, which also checks the gate's
// incremental sums.
absl::Status CheckCosts(const Graph& before, const Graph& after,
                        const OracleOptions& oracle_options) {
  // Folding exposes constants to the runtime model that the runtime itself had
  // folded already, and dead code is removed without a cost estimate.
  const auto is_constant = [&](ValueId id) {
    return !id || before.constant(id);
  };
  const bool has_foldable_nodes =
      absl::c_any_of(before.GetAllNodes(), [&](NodeId id) {
        const Node& node = before.node(id);
        return IsDead(before, node) || node.op == Op::kShape ||
               absl::c_all_of(node.inputs, is_constant);
      });
  for (const Profile& profile : oracle_options.options.target.profiles) {
    if (has_foldable_nodes && GetRuntimeCapabilities(profile).folds_constants)
      continue;
    Target target = oracle_options.options.target;
    target.profiles = {profile};
    const CostModel old_costs = CreateCostModel(before, target);
    const CostModel new_costs = CreateCostModel(after, target);
    if (old_costs.CountUnknownCostNodes() == 0 &&
        new_costs.GetTotalNanoseconds() > old_costs.GetTotalNanoseconds()) {
      return MakeFailure("cost: the estimate on ", profile.name, " rose from ",
                         old_costs.GetTotalNanoseconds(), " to ",
                         new_costs.GetTotalNanoseconds(), " ns");
    }
  }
  return absl::OkStatus();
}

// From opset 19, ONNX Runtime's AveragePool rounds differently than in the
// opset of an imported GraphDef. A comparison of equal averages amplifies that.
bool ComparesNewAveragePool(const Graph& graph) {
  const auto has_op = [&](const OpSet& ops) {
    return absl::c_any_of(graph.GetAllNodes(), [&](NodeId id) {
      return ops.Contains(graph.node(id).op);
    });
  };
  return graph.opset() >= 19 && has_op({Op::kAveragePool}) &&
         has_op({Op::kMaxPool}) && has_op({Op::kEqual, Op::kGreater});
}

// Assigns layouts to `after`, exports it as a GraphDef, imports that and runs
// it.
absl::Status CheckRoundTrip(const Graph& before, Graph after,
                            const std::vector<ReferenceRun>& runs,
                            const OracleOptions& oracle_options) {
  ABSL_RETURN_IF_ERROR(PrefixCheckName(
      "layout", AssignTensorFlowLayout(after, oracle_options.passes,
                                       oracle_options.options)
                    .status()));
  ABSL_RETURN_IF_ERROR(PrefixCheckName("layout", VerifyGraph(after)));
  if (const absl::Status export_status = tf::ExportGraphDef(after).status();
      !export_status.ok()) {
    const bool became_unexportable =
        !oracle_options.options.skip_profitability_check &&
        tf::ExportGraphDef(before).ok();
    return became_unexportable ? PrefixCheckName("writing", export_status)
                               : absl::OkStatus();
  }
  const absl::StatusOr<Graph> imported = tf::RoundTripThroughGraphDef(after);
  ABSL_RETURN_IF_ERROR(PrefixCheckName("reading back", imported.status()));
  // Some exported patterns for dynamic sizes are imported as opaque nodes,
  // which cannot run.
  if (!tf::CheckHasOnnxForm(*imported).ok()) return absl::OkStatus();
  if (ComparesNewAveragePool(before)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::string model, SerializeModel(*imported));
  const absl::Status output_status =
      CheckOutputs(model, runs, oracle_options, /*has_subgraphs=*/false);
  // The runtime lacks kernels for some types of the imported operators.
  return GetExecutionError(output_status) == ExecutionError::kMissingKernel
             ? absl::OkStatus()
             : PrefixCheckName("round trip", output_status);
}

absl::Status RunAndCheckPasses(const std::string& model,
                               std::vector<ReferenceRun> runs,
                               const OracleOptions& oracle_options,
                               OracleResult& oracle_result) {
  const Feeds feeds = runs.front().feeds;
  ABSL_ASSIGN_OR_RETURN(const Graph before, ParseWithInputShapes(model, feeds));
  ABSL_ASSIGN_OR_RETURN(
      const bool exact,
      CheckTypes(before, feeds, *oracle_options.options.evaluator));
  // On empty tensors the runtime deviates from ONNX: its reductions ignore
  // negative axes. Such a run cannot be a reference.
  if (oracle_options.empty_batch || TriggersEmptyTensorBug(before)) {
    const auto deviates_from_onnx = [&](const ReferenceRun& run) {
      return !CheckTypes(before, run.feeds, *oracle_options.options.evaluator)
                  .ok();
    };
    runs.erase(std::remove_if(runs.begin() + 1, runs.end(), deviates_from_onnx),
               runs.end());
  }
  Graph& graph = oracle_result.result.emplace(before);
  PassResult result =
      RunPasses(graph, oracle_options.passes, oracle_options.options);
  oracle_result.remarks = std::move(result.remarks);
  for (const Remark& remark : oracle_result.remarks) {
    if (!remark.applied && remark.declined.why == Why::kInvalid)
      return MakeFailure("patch: ", remark.ToString());
  }
  const bool writes_graph_def = GetTargetPipeline(oracle_options.options.target)
                                    .SupportsFormat(Format::kGraphDef);
  if (writes_graph_def)
    ABSL_RETURN_IF_ERROR(CheckRoundTrip(before, graph, runs, oracle_options));
  if (result.applied_count == 0) return absl::OkStatus();

  ABSL_RETURN_IF_ERROR(PrefixCheckName("verifier", VerifyGraph(graph)));
  ABSL_ASSIGN_OR_RETURN(const std::string optimized, SerializeModel(graph));
  if (const absl::Status checked = CheckWithOnnx(optimized);
      !checked.ok() && CheckWithOnnx(model).ok()) {
    return PrefixCheckName("checker", checked);
  }
  const std::vector<std::string>& allowed_domains =
      oracle_options.options.target.allowed_domains;
  if (SerializeInterface(optimized, allowed_domains) !=
      SerializeInterface(model, allowed_domains))
    return MakeFailure(
        "interface: the inputs, outputs, opsets or metadata changed");
  const bool has_subgraphs = before.block_capacity() > 1;
  ABSL_RETURN_IF_ERROR(
      CheckOutputs(optimized, runs, oracle_options, has_subgraphs));
  if (oracle_options.options.skip_profitability_check) return absl::OkStatus();

  if (oracle_options.optimizing_evaluator != nullptr && !writes_graph_def) {
    RemoveRunsThatPadInfinities(graph, runs);
    ABSL_RETURN_IF_ERROR(CheckWithRuntimeOptimizations(
        model, optimized, runs, oracle_options, has_subgraphs));
  }
  if (exact && !has_subgraphs) {
    ABSL_RETURN_IF_ERROR(CheckCosts(before, graph, oracle_options));
  }
  // The second run gets the remaining growth budget instead of a new one.
  PassOptions second_options = oracle_options.options;
  second_options.growth_budget_bytes = result.growth_budget_bytes;
  ABSL_ASSIGN_OR_RETURN(Graph reread, ParseWithInputShapes(optimized, feeds));
  const PassResult second =
      RunPasses(reread, oracle_options.passes, second_options);
  for (const Remark& remark : second.remarks) {
    // The writer gives a subgraph its own copy of a constant that it returns.
    // Dropping that copy may enable further rewrites.
    const bool drops_copy = has_subgraphs && remark.effect.node_delta == 0 &&
                            remark.effect.after_ns == remark.effect.before_ns;
    if (!remark.applied) continue;
    if (drops_copy) break;
    return MakeFailure("second run: ", remark.ToString());
  }
  return absl::OkStatus();
}

}  // namespace

OracleResult RunOracle(const std::string& model,
                       const OracleOptions& oracle_options) {
  OracleResult oracle_result;
  const absl::StatusOr<Graph> graph = ParseModel(model);
  if (!graph.ok()) return oracle_result;
  const std::vector<ReferenceRun> runs = RecordReferenceRuns(
      *graph, model, oracle_options,
      oracle_options.empty_batch && !TriggersEmptyTensorBug(*graph));
  oracle_result.valid = !runs.empty();
  const absl::Status status =
      oracle_result.valid
          ? RunAndCheckPasses(model, runs, oracle_options, oracle_result)
          : absl::OkStatus();
  if (absl::IsCancelled(status)) return {};
  if (!status.ok()) oracle_result.failure = status.message();
  return oracle_result;
}

}  // namespace lathe::fuzz

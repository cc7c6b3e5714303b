#include "analysis/inspect/inspect.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "analysis/inspect/likely_layout.h"
#include "cost/cost_model.h"
#include "ir/eval/ort_evaluator.h"
#include "ir/io/onnx/declaration.h"
#include "ir/io/tensorflow/source.h"
#include "passes/driver/data_dependent_shapes.h"
#include "passes/driver/decoder_shapes.h"
#include "passes/driver/default_names.h"
#include "passes/driver/optimize.h"
#include "passes/driver/target_pipeline.h"
#include "passes/manager/pass_manager.h"
#include "passes/passes.h"
#include "support/exceptions.h"
#include "target/registry.h"

namespace lathe {
namespace {

// Returns the inferred type of `output`, completed by its declared type.
Type GetOutputType(const Graph& graph, const Node& output) {
  Type type = graph.type(output.input(0));
  const Type declared = GetDeclaredType(output.opaque_proto);
  if (!type.shape)
    return output.opaque_proto && !type.container ? declared : type;
  if (declared.rank() != type.rank()) return type;
  for (int axis = 0; axis < *type.rank(); ++axis) {
    Dim& dim = (*type.shape)[axis];
    if (!dim.is_constant() && dim.name().empty()) dim = (*declared.shape)[axis];
  }
  return type;
}

// ONNX Runtime cancels Transposes as it loads a model, so they cost nothing
// there. Returns the number removed.
int CancelTransposes(Graph& graph, const Target& target) {
  const auto count_transposes = [&] {
    return static_cast<int>(absl::c_count_if(
        graph.GetAllNodes(),
        [&](NodeId id) { return graph.node(id).op == Op::kTranspose; }));
  };
  if (!absl::c_all_of(target.profiles, [](const Profile& profile) {
        return GetRuntimeCapabilities(profile).cancels_transposes;
      }))
    return 0;
  const int before = count_transposes();
  RunPasses(graph, {SinkTransposes()}, {.target = target});
  return before - count_transposes();
}

absl::StatusOr<Inspection::OperatorCheck> CheckOperators(
    Graph graph, const InspectOptions& options) {
  ABSL_RETURN_IF_ERROR(ResolveAllowedOperators(graph, options.target,
                                               options.allowed_operators));
  Inspection::OperatorCheck check{FindInputViolations(graph, options.target)};
  if (check.violations.empty()) return check;
  check.error =
      Optimize(graph, {.target = options.target,
                       .verify = false,
                       .measure_host = false,
                       .allowed_operators = options.allowed_operators})
          .status()
          .message();
  return check;
}

// Attributes the times of `snapshot` to the operators of the source GraphDef,
// in place of the ONNX operators that they were imported as.
void LabelWithSourceOperators(const Graph& graph, const Target& target,
                              Snapshot& snapshot) {
  absl::flat_hash_map<std::string, std::string> source_ops;
  for (tf::NodeDef& def : tf::GetSourceGraphDef(graph).nodes)
    source_ops[def.name] = std::move(def.op);
  const auto get_label = [&](const std::string& name, std::string_view op) {
    const auto it = source_ops.find(name);
    return it == source_ops.end() ? std::string(op) : it->second;
  };
  const Graph executed = GetTargetPipeline(target)
                             .PredictExecutedGraph(graph, target)
                             .value_or(graph);
  snapshot.ms_by_operator.clear();
  for (const KernelCost& kernel :
       CreateCostModel(executed, target).ListKernels(executed, 0)) {
    const Node& node = executed.node(kernel.node);
    snapshot.ms_by_operator[get_label(node.name, node.op_type())] +=
        kernel.nanoseconds / 1e6;
  }
  for (Snapshot::CostlyKernel& kernel : snapshot.costliest_kernels)
    kernel.op = get_label(kernel.location, kernel.op);
}

}  // namespace

absl::StatusOr<Inspection> Inspect(Graph graph,
                                   const InspectOptions& options) try {
  if (options.target.profiles.empty())
    return absl::InvalidArgumentError("the target has no profile");
  ShapeMap typical_shapes = options.typical_shapes;
  ABSL_RETURN_IF_ERROR(ResolveDefaultName(graph, typical_shapes));
  if (typical_shapes.empty()) {
    const std::vector<ShapeMap> decoder_shapes = InferDecoderShapes(graph);
    if (!decoder_shapes.empty()) typical_shapes = decoder_shapes.front();
  }
  ABSL_RETURN_IF_ERROR(SetInputShapes(graph, {}, typical_shapes));
  Inspection result{.ir_version = graph.info().ir_version,
                    .opsets = graph.info().opsets,
                    .target = options.target.name};
  for (auto& [domain, version] : result.opsets) {
    if (domain.empty()) domain = "ai.onnx";
  }
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    const Value& input = graph.value(id);
    if (input.tensor) continue;
    result.inputs.push_back(
        {input.name, input.type, InferLikelyLayout(graph, id)});
  }
  for (const NodeId id : graph.block(Graph::kMain).outputs) {
    const Node& output = graph.node(id);
    result.outputs.push_back({output.name, GetOutputType(graph, output),
                              InferLikelyLayout(graph, output.input(0))});
  }
  for (size_t i = 0; i < graph.value_capacity(); ++i) {
    const Value& value = graph.value(ValueId(i));
    if (!value.tensor || value.kind == Value::Kind::kRemoved) continue;
    result.parameter_count += value.tensor->size();
    result.weight_bytes += value.tensor->byte_size();
  }
  result.assumed_shapes = GetDataDependentShapes(
      graph, FindDataDependentValues(graph, NewOrtEvaluator().get()));
  result.notes = FormatSizeNotes(graph, result.assumed_shapes);
  auto operators = Snapshot::FromGraph(graph, options.target).operators;
  const bool is_graph_def = tf::IsFromGraphDef(graph);
  if (is_graph_def) {
    operators = tf::CountOperators(tf::GetSourceGraphDef(graph));
    result.ir_version = 0;
    result.opsets.clear();
  }
  if (!options.allowed_operators.empty()) {
    ABSL_ASSIGN_OR_RETURN(result.operator_check,
                          CheckOperators(graph, options));
  }
  const int cancelled = CancelTransposes(graph, options.target);
  result.snapshot = Snapshot::FromGraph(graph, options.target);
  if (is_graph_def && IsTensorFlow(options.target))
    LabelWithSourceOperators(graph, options.target, result.snapshot);
  result.snapshot.operators = std::move(operators);
  result.snapshot.bytes = graph.info().stored_bytes;
  ABSL_ASSIGN_OR_RETURN(result.findings,
                        FindBottlenecks(std::move(graph), options.target));
  // Those of a GraphDef came with its import.
  if (cancelled > 0 && !is_graph_def) {
    result.findings.list.push_back(
        {"needless-transposes",
         "Needless Transposes, which optimize removes. ONNX Runtime cancels "
         "them too, but other runtimes may run them.",
         cancelled});
  }
  return result;
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

}  // namespace lathe

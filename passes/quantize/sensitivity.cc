// Loading a model costs more than running it, so one model holds all variants,
// each in an If, and an extra input selects the one that runs.

#include "passes/quantize/sensitivity.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "ir/edit/patch.h"
#include "passes/quantize/emitter.h"
#include "passes/quantize/error_meter.h"
#include "passes/quantize/session.h"

namespace lathe::quantize {
namespace {

constexpr char kSelectorName[] = "graphlathe/variant";

Tensor CreateSelector(double variant_index) {
  return Tensor::FromScalar(DataType::kInt64, variant_index);
}

Feeds SelectVariant(double variant_index) {
  return {{kSelectorName, CreateSelector(variant_index)}};
}

BlockId AddBranch(Patch& patch, absl::FunctionRef<ValueId()> add_result) {
  const BlockId block = patch.mutable_graph().AddBlock({});
  patch.SetInsertionBlock(block);
  const ValueId result = add_result();
  patch.mutable_graph().AddOutput(block, result, "");
  patch.SetInsertionBlock(Graph::kMain);
  return block;
}

// Variants are numbered in the order of `layers`.
absl::StatusOr<Session> LoadSwitchableModel(const Graph& graph,
                                            const std::vector<Layer>& layers,
                                            const ExecutionLimits& limits) {
  Patch patch(graph);
  const ValueId selector = patch.mutable_graph().AddValue(
      {.kind = Value::Kind::kInput,
       .block = Graph::kMain,
       .name = kSelectorName,
       .type = {.dtype = DataType::kInt64, .shape = Shape()}});
  patch.mutable_graph()
      .GetMutableBlock(Graph::kMain)
      .inputs.push_back(selector);
  int variant_index = 0;
  for (const Layer& layer : layers) {
    ValueId result = layer.output;
    for (const Variant& variant : layer.variants) {
      patch.SetInsertionPoint(graph.producer(layer.output));
      const ValueId is_selected = patch.Add(
          Op::kEqual,
          {selector, patch.AddConstant(CreateSelector(variant_index++))});
      const BlockId quantized = AddBranch(
          patch, [&] { return Emitter(patch).AddLayer(layer, variant); });
      const BlockId exact =
          AddBranch(patch, [&] { return patch.Add(Op::kIdentity, {result}); });
      result = patch.Add(Op::kIf, {is_selected},
                         {{"then_branch", quantized}, {"else_branch", exact}});
    }
    patch.Replace(layer.output, result);
  }
  ABSL_ASSIGN_OR_RETURN(const Patch::Result edit,
                        std::move(patch).ApplyReplacements());
  return Session::FromGraph(edit.fork, limits);
}

}  // namespace

absl::Status MeasureSensitivities(const Graph& graph, SampleSet samples,
                                  double run_ns, const ExecutionLimits& limits,
                                  const ProgressCallback& progress,
                                  std::vector<Layer>& layers) {
  // Predicted, not measured, so that the result does not depend on the load.
  constexpr double kTotalRunNanoseconds = 10e9, kMaxSampleCount = 8;
  double variant_count = 0;
  for (const Layer& layer : layers)
    variant_count += static_cast<double>(layer.variants.size());
  const auto sample_count = static_cast<size_t>(
      std::clamp(kTotalRunNanoseconds / std::max(variant_count * run_ns, 1.0),
                 1.0, kMaxSampleCount));
  samples.resize(std::min(samples.size(), sample_count));
  ABSL_ASSIGN_OR_RETURN(Session session,
                        LoadSwitchableModel(graph, layers, limits));
  ABSL_ASSIGN_OR_RETURN(const ErrorMeter meter,
                        ErrorMeter::RecordOutputs(session, std::move(samples),
                                                  SelectVariant(-1)));
  int variant_index = 0;
  for (Layer& layer : layers) {
    for (Variant& variant : layer.variants) {
      progress("Measuring each layer's error", variant_index / variant_count);
      ABSL_ASSIGN_OR_RETURN(
          variant.error,
          meter.MeasureError(session, SelectVariant(variant_index++)));
    }
  }
  return absl::OkStatus();
}

}  // namespace lathe::quantize

#include "passes/quantize/planner.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "cost/kernel.h"
#include "passes/sink_transposes/min_cut.h"

namespace lathe::quantize {
namespace {

bool IsStatic(const Layer& layer) {
  return layer.kind != Layer::Kind::kMatrix && !layer.variants.empty();
}

Kernel EstimateStaticKernel(const Graph& graph, Node node) {
  if (node.op != Op::kConv) {
    return EstimateQuantizedKernel(*EstimateKernel(graph, node),
                                   graph.type(node.output()));
  }
  node.op = Op::kQLinearConv;
  node.inputs = {node.input(0), {}, {}, node.input(1)};
  return *EstimateKernel(graph, node);
}

// Integer Convs take their channels last, and float ones may be blocked.
double EstimateBorderNanoseconds(const CostModel& cost_model,
                                 const Type& type) {
  double nanoseconds = 0;
  for (const KernelKind kind :
       {KernelKind::kQuantize, KernelKind::kTransposeMatrix,
        KernelKind::kToBlocked}) {
    Kernel kernel = EstimateElementwiseKernel(kind, type);
    if (kind == KernelKind::kTransposeMatrix) kernel.bytes /= sizeof(float);
    nanoseconds += cost_model.EstimateNanoseconds(kernel);
  }
  return nanoseconds;
}

// Relative to float.
double ComputeCost(const Variant& variant, double error_weight) {
  // An error of 0 on a few samples, as of an integer output, proves no more
  // than a small one.
  constexpr double kMinError = 1e-5, kMaxError = 1e3;
  const double error =
      std::clamp(variant.error.value_or(0), kMinError, kMaxError);
  return error_weight * error * error - variant.saved_ns;
}

}  // namespace

void EstimateStaticSavings(const Graph& graph, const CostModel& cost_model,
                           std::vector<Layer>& layers) {
  std::map<NodeId, double> float_ns;
  cost_model.ForEachKernel(graph, [&](size_t, const KernelCost& kernel) {
    float_ns[kernel.node] +=
        kernel.nanoseconds / static_cast<double>(cost_model.objective_count());
  });
  for (Layer& layer : layers) {
    if (!IsStatic(layer)) continue;
    double& saved_ns = layer.variants[0].saved_ns;
    saved_ns = -cost_model.EstimateNanoseconds(
        EstimateStaticKernel(graph, graph.node(layer.node)));
    for (const NodeId id : std::set{layer.node, graph.producer(layer.output)})
      saved_ns += float_ns[id];
  }
}

Plan FindBestPlan(const Graph& graph, const CostModel& cost_model,
                  const std::vector<Layer>& layers, double error_weight) {
  Plan plan(layers.size());
  // A variable is true where its layer is static. Other nodes get 0, which is
  // the variable that is always false.
  static_assert(MinCutSolver::kSourceVertex == 0);
  MinCutSolver solver;
  std::map<NodeId, int> variables;
  std::set<ValueId> activations;
  for (size_t i = 0; i < layers.size(); ++i) {
    const Layer& layer = layers[i];
    if (IsStatic(layer)) {
      variables[layer.node] = variables[graph.producer(layer.output)] =
          solver.AddVariable(ComputeCost(layer.variants[0], error_weight));
      activations.insert(layer.inputs.begin(), layer.inputs.end());
      activations.insert(layer.output);
      continue;
    }
    for (const Variant& variant : layer.variants) {
      if (ComputeCost(variant, error_weight) <
          (plan[i] ? ComputeCost(*plan[i], error_weight) : 0))
        plan[i] = &variant;
    }
  }
  for (const ValueId value : activations) {
    std::vector<int> neighbors = {variables[graph.producer(value)]};
    for (const Use use : graph.uses(value))
      neighbors.push_back(variables[use.node]);
    solver.AddDisagreementCost(
        neighbors, EstimateBorderNanoseconds(cost_model, graph.type(value)));
  }
  const std::vector<bool> is_static = solver.Solve();
  for (size_t i = 0; i < layers.size(); ++i) {
    if (IsStatic(layers[i]) && is_static[variables[layers[i].node]])
      plan[i] = layers[i].variants.data();
  }
  return plan;
}

std::vector<Plan> ListEfficientPlans(const Graph& graph,
                                     const CostModel& cost_model,
                                     const std::vector<Layer>& layers) {
  // Relative to the model's time. At the first weight, halving the time is not
  // worth an error of 1e-5; at the last, 1% of it is worth an error of 1.
  constexpr double kFirstWeight = 1e10, kStep = 0.85;
  constexpr int kStepCount = 170;
  double error_weight = kFirstWeight * cost_model.GetTotalNanoseconds();
  std::vector<Plan> plans = {Plan(layers.size())};
  for (int step = 0; step < kStepCount; ++step, error_weight *= kStep) {
    Plan plan = FindBestPlan(graph, cost_model, layers, error_weight);
    // Similar matrix layers change in one step; a budget may lie between them.
    for (size_t i = 0; i < layers.size(); ++i) {
      if (layers[i].kind != Layer::Kind::kMatrix || plan[i] == plans.back()[i])
        continue;
      Plan intermediate = plans.back();
      intermediate[i] = plan[i];
      plans.push_back(std::move(intermediate));
    }
    if (plan != plans.back()) plans.push_back(std::move(plan));
  }
  return plans;
}

}  // namespace lathe::quantize

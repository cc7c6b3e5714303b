#include "target/tensorflow/tensorflow.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "ir/io/tensorflow/channels_last.h"
#include "ir/io/tensorflow/node_exporter.h"
#include "ir/io/tensorflow/written_operators.h"

namespace lathe {
namespace {

using enum KernelKind;
using Epilogue = Placement::Epilogue;

struct Rates {
  KernelKind kind;
  double element, mac = 0;
};

// Nanoseconds, rounded from timings of single operators in TensorFlow 2 on one
// x86-64 core, with and without oneDNN. Other kinds cost as much as
// kArithmetic.
constexpr double kCall = 500, kElement = 0.1, kSpilledByte = 0.01,
                 kWeightByte = 0.02;
constexpr Rates kRates[] = {{kView, 0},
                            {kTranspose, 0.4},
                            {kTransposeMatrix, 0.4},
                            {kTransposeRuns, 0.15},
                            {kSigmoid, 0.3},
                            {kBatchNorm, 0.25},
                            {kSoftmax, 0.5},
                            {kResizeNearest, 0.15},
                            {kIndexed, 1},
                            {kPool, kElement, 0.04},
                            {kDepthwise, kElement, 0.06},
                            {kConv, kElement, 0.009},
                            {kMatMul, kElement, 0.009}};

KernelKind GetKernelKind(const tf::PendingNodeDef& node_def) {
  static const auto* const kKinds =
      new absl::flat_hash_map<std::string_view, KernelKind>{
          {"AvgPool", kPool},
          {"AvgPool3D", kPool},
          {"BatchMatMulV2", kMatMul},
          {"BatchToSpaceND", kTranspose},
          {"Conv2D", kConv},
          {"Conv2DBackpropInput", kConv},
          {"Conv3D", kConv},
          {"Conv3DBackpropInputV2", kConv},
          {"DepthToSpace", kTranspose},
          {"DepthwiseConv2dNative", kDepthwise},
          {"Elu", kSigmoid},
          {"Erf", kSigmoid},
          {"Erfc", kSigmoid},
          {"Exp", kSigmoid},
          {"ExpandDims", kView},
          {"FusedBatchNorm", kBatchNorm},
          {"GatherV2", kGather},
          {"Identity", kView},
          {"LRN", kIndexed},
          {"Log", kSigmoid},
          {"LogSoftmax", kSoftmax},
          {"MatMul", kMatMul},
          {"MaxPool", kPool},
          {"MaxPool3D", kPool},
          {"MirrorPad", kIndexed},
          {"Pow", kIndexed},
          {"Reshape", kView},
          {"ResizeBilinear", kResizeNearest},
          {"ResizeNearestNeighbor", kResizeNearest},
          {"Selu", kSigmoid},
          {"Sigmoid", kSigmoid},
          {"Softmax", kSoftmax},
          {"Softplus", kIndexed},
          {"SpaceToBatchND", kTranspose},
          {"SpaceToDepth", kTranspose},
          {"Squeeze", kView},
          {"StridedSlice", kCopy},
          {"Tanh", kSigmoid},
          {"Tile", kTranspose},
          {"Transpose", kTranspose}};
  if (!node_def.is_activation) return kView;
  const auto it = kKinds->find(node_def.def.op);
  return it == kKinds->end() ? kArithmetic : it->second;
}

bool HasMacs(KernelKind kind) {
  return kind == kConv || kind == kDepthwise || kind == kMatMul ||
         kind == kPool;
}

double& GetRate(Terms& rates, std::string_view term) {
  return rates[absl::c_find(kTermNames, term) - std::begin(kTermNames)];
}

class TensorFlowRuntimeModel final : public RuntimeModel {
 public:
  RuntimeCapabilities GetCapabilities() const override { return {}; }
  LoweredNode LowerNode(const LoweringContext& context,
                        const Node& node) const override;
  std::vector<std::string> GetOperatorTypes(const Graph& graph,
                                            const Node& node) const override {
    return tf::GetWrittenOperators(graph, node);
  }
};

LoweredNode TensorFlowRuntimeModel::LowerNode(const LoweringContext& context,
                                              const Node& node) const {
  if (node.op == Op::kOutput) return {};
  const Graph& graph = context.graph;
  std::optional<Kernel> node_kernel = context.kernel;
  if (tf::IsPinned(node)) {
    const tf::UnpinnedNode unpinned(graph, node);
    node_kernel = EstimateKernel(unpinned.graph, unpinned.node);
  }
  if (!node_kernel) return {.unknown_cost = true};
  const absl::StatusOr<std::vector<tf::PendingNodeDef>> node_defs =
      tf::ExportSingleNode(graph, node);
  if (!node_defs.ok()) return {.unknown_cost = true};
  const Type &x = graph.type(node.input(0)), &y = graph.type(node.output());
  const auto product_count = static_cast<double>(
      absl::c_count_if(*node_defs, [](const tf::PendingNodeDef& node_def) {
        return HasMacs(GetKernelKind(node_def));
      }));
  const ValueId data = node.input(graph.constant(node.input(0)) ? 1 : 0);
  // A Conv or MatMul fuses a BiasAdd that follows it directly, and then an
  // activation.
  Epilogue epilogue = graph.use_count(data) == 1
                          ? context.get_placement(data).epilogue
                          : Epilogue::kNone;
  LoweredNode lowered;
  for (const tf::PendingNodeDef& node_def : *node_defs) {
    const std::string& op = node_def.def.op;
    const KernelKind kind = GetKernelKind(node_def);
    const bool reads_all = kind != kCopy && kind != kGather && !HasMacs(kind);
    Kernel kernel = EstimateElementwiseKernel(
        kind, reads_all && x.GetSampleElementCount() > y.GetSampleElementCount()
                  ? x
                  : y);
    if (kind == kView) kernel = {};
    if (kind == kTranspose && node.op == Op::kTranspose) kernel = *node_kernel;
    if (HasMacs(kind)) {
      kernel.macs = node_kernel->macs / product_count;
      kernel.elements /= product_count;
      kernel.weight_bytes = node_kernel->weight_bytes / product_count;
    }
    // A gather along the last axis copies one element at a time.
    if (kind == kGather && node_kernel->rows >= kernel.elements)
      kernel.kind = kIndexed;
    const bool is_activation =
        op == "Relu" || op == "Relu6" || op == "Elu" || op == "LeakyRelu";
    if (op == "BiasAdd" && epilogue == Epilogue::kBias) {
      epilogue = Epilogue::kActivation;
      continue;
    }
    lowered.kernels.push_back(is_activation && epilogue == Epilogue::kActivation
                                  ? kernel.AsFused()
                                  : kernel);
    epilogue = op == "Conv2D" || op == "MatMul" || op == "DepthwiseConv2dNative"
                   ? Epilogue::kBias
                   : Epilogue::kNone;
  }
  lowered.placement.epilogue = epilogue;
  return lowered;
}

}  // namespace

Profile CreateTensorFlowProfile() {
  Profile profile{.name = kTensorFlow,
                  .runtime = {.name = kTensorFlow},
                  .cache_bytes = 1 << 20};
  for (Terms& rates : profile.rates) {
    GetRate(rates, "call") = kCall;
    GetRate(rates, "element") = kElement;
    GetRate(rates, "spilled_byte") = kSpilledByte;
    GetRate(rates, "weight_byte") = kWeightByte;
  }
  for (const Rates& row : kRates) {
    GetRate(profile.rates[static_cast<size_t>(row.kind)], "element") =
        row.element;
    GetRate(profile.rates[static_cast<size_t>(row.kind)], "mac") = row.mac;
  }
  return profile;
}

std::unique_ptr<RuntimeModel> CreateTensorFlowRuntimeModel() {
  return std::make_unique<TensorFlowRuntimeModel>();
}

std::optional<Graph> PredictTensorFlowGraph(const Graph& graph) {
  Graph pinned = graph;
  if (!tf::PinChannelsLast(pinned).ok()) return std::nullopt;
  return pinned;
}

}  // namespace lathe

#include "calibration/workload_builder.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/elements.h"

namespace lathe::calibration {
namespace {

const Graph& GetEmptyGraph() {
  static const auto* const kGraph =
      new Graph(ModelInfo{.ir_version = 8, .opsets = {{"", 17}}});
  return *kGraph;
}

}  // namespace

WorkloadBuilder::WorkloadBuilder(uint32_t seed)
    : random_(seed), patch_(GetEmptyGraph()) {}

int64_t WorkloadBuilder::ChooseSize(int64_t low, int64_t high) {
  const double unit = static_cast<double>(random_()) * 0x1p-32;
  const auto from = static_cast<double>(low);
  return static_cast<int64_t>(
      from * std::pow(static_cast<double>(high + 1) / from, unit));
}

int64_t WorkloadBuilder::ChooseMultiple(int64_t step, int64_t low,
                                        int64_t high) {
  return (ChooseSize(low, high) + step - 1) / step * step;
}

ValueId WorkloadBuilder::AddInput(const Ints& dims, DataType dtype) {
  Graph& graph = patch_.mutable_graph();
  const ValueId input =
      graph.AddValue({.kind = Value::Kind::kInput,
                      .block = Graph::kMain,
                      .name = absl::StrCat("x", graph.value_capacity()),
                      .type = {dtype, ToShape(dims)}});
  graph.GetMutableBlock(Graph::kMain).inputs.push_back(input);
  return input;
}

ValueId WorkloadBuilder::AddImageInput(int64_t channels, int64_t elements) {
  const auto side = std::max<int64_t>(
      4, std::llround(std::sqrt(static_cast<double>(elements) /
                                static_cast<double>(channels))));
  return AddInput({1, channels, side, side + ChooseValue({0, 0, 1})});
}

ValueId WorkloadBuilder::AddWeight(const Ints& dims, int64_t terms) {
  const int64_t count = CountElements(dims).value_or(0);
  std::string bytes(count * sizeof(float), '\0');
  const float value = 1 / static_cast<float>(terms);
  for (int64_t i = 0; i < count; ++i) StoreElement(bytes.data(), i, value);
  // The runtime would keep only one of several equal weights.
  if (count > 1)
    StoreElement(
        bytes.data(), 0,
        value *
            (1 - static_cast<float>(patch_.graph().value_capacity()) / 1024));
  return patch_.AddConstant(
      Tensor::FromBytes(DataType::kFloat32, dims, std::move(bytes)));
}

ValueId WorkloadBuilder::Add(Op op, std::vector<ValueId> inputs,
                             Attributes attributes) {
  return patch_.Add(op, std::move(inputs), std::move(attributes));
}

ValueId WorkloadBuilder::AddConv(ValueId x, int64_t outputs, const Ints& kernel,
                                 int64_t stride, int64_t group) {
  Ints dims = {outputs, GetDims(x)[1] / group}, pads;
  dims.insert(dims.end(), kernel.begin(), kernel.end());
  for (size_t i = 0; i < 2 * kernel.size(); ++i)
    pads.push_back(kernel[i % kernel.size()] / 2);
  return Add(Op::kConv,
             {x, AddWeight(dims, CountElements(dims).value_or(0) / outputs),
              AddWeight({outputs}, 8)},
             {{"group", group},
              {"pads", pads},
              {"strides", Ints(kernel.size(), stride)}});
}

Graph WorkloadBuilder::BuildGraph(ValueId y) {
  Graph& graph = patch_.mutable_graph();
  graph.AddOutput(Graph::kMain, y, "y");
  ModelInfo info = graph.info();
  for (size_t i = 0; i < graph.value_capacity(); ++i) {
    if (const Tensor* weight = graph.constant(ValueId(i)))
      info.stored_bytes += weight->byte_size();
  }
  graph.SetInfo(std::move(info));
  return std::move(graph);
}

}  // namespace lathe::calibration

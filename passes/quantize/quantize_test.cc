#include "passes/quantize/quantize.h"

#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "execution/sample_inputs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/model_io.h"
#include "ir/lazy_tensor.h"
#include "passes/quantize/equalization.h"
#include "passes/quantize/error_meter.h"
#include "passes/quantize/layers.h"
#include "passes/quantize/session.h"
#include "passes/quantize/statistics.h"
#include "passes/quantize/weights.h"

namespace lathe::quantize {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using enum QuantizationMethod;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Inputs whose names start with "w" become weights, drawn from [low, 0.1).
Graph ParseWithWeights(const std::string& text, float low = -0.1f,
                       int opset = 17) {
  Graph graph = *ParseModelText(absl::StrCat(
      "<ir_version: 8, opset_import: [\"\": ", opset, "]> g ", text));
  std::mt19937 random(1);
  std::erase_if(graph.GetMutableBlock(Graph::kMain).inputs, [&](ValueId id) {
    Value& value = graph.GetMutableValue(id);
    if (!value.name.starts_with('w')) return false;
    const Ints dims = *value.type.GetStaticShape();
    Floats elements(*CountElements(dims));
    for (float& element : elements)
      element = std::uniform_real_distribution(low, 0.1f)(random);
    value.kind = Value::Kind::kConstant;
    value.block = {};
    value.annotation = nullptr;
    value.tensor = CreateFloatTensor(dims, elements);
    return true;
  });
  return graph;
}

SampleSet CreateSamples(const Graph& graph, double min_float = -1) {
  SampleSet samples;
  for (uint32_t seed = 1; seed <= 3; ++seed) {
    samples.push_back({"sample", [&graph, seed, min_float] {
                         return GenerateInputs(
                             graph, {.seed = seed, .min_float = min_float});
                       }});
  }
  return samples;
}

QuantizeResult RunQuantize(const Graph& graph, const SampleSet& samples,
                           double max_error,
                           const std::vector<std::string>& domains = {}) {
  return *Quantize(graph, graph, samples,
                   {.target = *Target::FromName("ort-avx2")
                                   ->WithThreadCount(1)
                                   .WithAllowedDomains(domains),
                    .max_error = max_error});
}

std::vector<QuantizationMethod> ListMethods(const QuantizeResult& result) {
  std::vector<QuantizationMethod> methods;
  for (const auto& layer : result.search.layers)
    methods.push_back(layer.method);
  return methods;
}

int CountNodes(const Graph& graph, Op op) {
  int count = 0;
  for (const NodeId id : graph.GetAllNodes()) count += graph.node(id).op == op;
  return count;
}

double ComputeError(const Tensor& actual, const Tensor& expected) {
  ErrorAccumulator accumulator;
  accumulator.AddSample({{actual}}, {{expected}});
  return accumulator.GetError();
}

TEST(QuantizationError, IsRelativeL2NormOrShareOfMismatches) {
  const auto create = [](const Floats& values) {
    return CreateFloatTensor({std::ssize(values)}, values);
  };
  EXPECT_DOUBLE_EQ(ComputeError(create({3, 5}), create({3, 4})), 0.2);
  EXPECT_EQ(ComputeError(create({0, NAN}), create({0, NAN})), 0);
  EXPECT_EQ(ComputeError(create({1, NAN}), create({1, 2})), kInfinity);
  EXPECT_EQ(ComputeError(create({1}), create({0})), kInfinity);
  EXPECT_EQ(ComputeError(create({1}), create({1, 1})), kInfinity);
  EXPECT_EQ(ComputeError(Tensor::FromIntList({1, 2, 3, 99}),
                         Tensor::FromIntList({1, 2, 3, 4})),
            0.25);
}

TEST(QuantizedWeights, AdjacentProductsFitInt16) {
  // Two channels of two taps, which the kernels read as 1, 1, -0.25, 0.
  const Tensor weight = CreateFloatTensor({1, 2, 2}, {1, -0.25f, 1, 0});
  const RoundedWeight rounded =
      *RoundByOutput(weight, {3, 0}, /*limit_pair_sums=*/true);
  EXPECT_THAT(rounded.values.ToInts(), ElementsAre(64, -16, 64, 0));
  EXPECT_NEAR(rounded.bias_corrections[0], 3 * (0.75 - 48 * 2.0 / 127), 1e-6);
  EXPECT_THAT(RoundByOutput(weight, {0, 0}, false)->values.ToInts(),
              ElementsAre(127, -32, 127, 0));
  EXPECT_FALSE(RoundByBlock(CreateFloatTensor({1, 1}, {NAN})));
}

constexpr char kMatMul[] =
    "(float[32,128] x, float[128,256] w) => (y) { y = MatMul(x, w) }";
constexpr char kConvs[] = R"(
    (float[1,64,10,10] x, float[64,64,3,3] w1, float[64] wb,
     float[64,64,3,3] w2, float[64,32,3,3] w3) => (y) {
      a = Conv<pads = [1,1,1,1]>(x, w1, wb)  r = Relu(a)
      b = Conv<pads = [1,1,1,1]>(r, w2)  s = Add(b, r)
      y = Conv<group = 2>(s, w3) })";

TEST(Quantize, LargeInputsAndWeightsDoNotSaturate) {
  for (const char* text : {kMatMul, kConvs}) {
    const Graph graph = ParseWithWeights(text, /*low=*/0.09f);
    const QuantizeResult result =
        RunQuantize(graph, CreateSamples(graph, /*min_float=*/0.9), 0.01);
    EXPECT_THAT(ListMethods(result), testing::Each(testing::Ne(kFloat)))
        << text;
  }
}

TEST(Quantize, ConvertsOnlyAtTheBorderOfARegion) {
  const Graph graph = ParseWithWeights(kConvs);
  const QuantizeResult result = RunQuantize(graph, CreateSamples(graph), 0.05);
  ASSERT_THAT(ListMethods(result), ElementsAre(kStatic, kStatic, kStatic));
  EXPECT_GT(result.search.held_out_error, 0);
  EXPECT_EQ(result.remarks.size(), 1);
  EXPECT_EQ(CountNodes(*result.graph, Op::kRelu), 0);
  // The input, and the Add.
  EXPECT_EQ(CountNodes(*result.graph, Op::kQuantizeLinear), 2);
}

TEST(Quantize, EqualizationChangesWeightsButNotOutputs) {
  const Graph graph = ParseWithWeights(kConvs);
  const SampleSet samples = CreateSamples(graph);
  Graph equalized = graph;
  const std::vector<Layer> layers = FindLayers(graph);
  Statistics statistics = *CollectStatistics(graph, layers, samples, {});
  EqualizeConvs(equalized, layers, statistics);
  const NodeId last = layers.back().node;
  EXPECT_FALSE(GetWeightByOutput(graph, graph.node(last)) ==
               GetWeightByOutput(equalized, equalized.node(last)));
  Session before = *Session::FromGraph(graph, {}),
          after = *Session::FromGraph(equalized, {});
  EXPECT_LT(*ErrorMeter::RecordOutputs(before, samples)->MeasureError(after),
            1e-5);
}

TEST(Quantize, KeepsTheSensitiveLayerFloat) {
  // The Sin amplifies the error of the first product only.
  const Graph graph = ParseWithWeights(R"(
      (float[32,256] x, float[256,256] w1, float[512,256] w2, float[512] wb)
      => (y) <float k = {100}> {
        a = MatMul(x, w1)  b = Mul(a, k)  c = Sin(b)
        y = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(c, w2, wb) })");
  const QuantizeResult result = RunQuantize(graph, CreateSamples(graph), 0.05);
  EXPECT_THAT(ListMethods(result), ElementsAre(kFloat, kDynamic));
  EXPECT_THAT(result.search.layers[0].reason, HasSubstr("not worth its error"));
}

TEST(Quantize, UsesBlockwiseWeightsOnlyIfTheDomainIsAllowed) {
  const Graph graph = ParseWithWeights(
      "(float[1,500] x, float[500,128] w) => (y) { y = MatMul(x, w) }");
  const SampleSet samples = CreateSamples(graph);
  // Between the errors of the two methods.
  constexpr double kMaxError = 0.0068;
  EXPECT_FALSE(RunQuantize(graph, samples, kMaxError).graph);
  EXPECT_THAT(
      ListMethods(RunQuantize(graph, samples, kMaxError, {"com.microsoft"})),
      ElementsAre(kBlockwise));
}

TEST(Quantize, RejectsAResultThatFailsOnHeldOutSamples) {
  const Graph graph = ParseWithWeights(kConvs);
  SampleSet samples = CreateSamples(graph);
  // Far outside the ranges that the search sees.
  samples[1] = CreateSamples(graph, /*min_float=*/-20)[1];
  const QuantizeResult result = RunQuantize(graph, samples, 0.05);
  EXPECT_FALSE(result.graph);
  EXPECT_LT(result.search.trials.at(0).error, 0.05);
}

TEST(Quantize, ExplainsLayersThatStayFloat) {
  const auto get_reason = [](const Graph& graph) {
    return RunQuantize(graph, CreateSamples(graph), 1).search.layers[0].reason;
  };
  EXPECT_THAT(get_reason(ParseWithWeights(kMatMul, -0.1f, /*opset=*/10)),
              HasSubstr("--opset=11"));
  EXPECT_THAT(get_reason(ParseWithWeights(
                  "(float[2,4] x, float[4,4] w) => (y) { y = MatMul(x, w) }")),
              HasSubstr("us more on ort-avx2"));
}

}  // namespace
}  // namespace lathe::quantize

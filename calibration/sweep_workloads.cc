// Kernels that pass over a tensor once or twice.

#include <algorithm>
#include <string>
#include <vector>

#include "calibration/workloads.h"
#include "ir/ops/params.h"
#include "passes/utils/reshapes.h"

namespace lathe::calibration {
namespace {

using enum Op;

// A tensor of three axes, from tiny to several times a core's cache.
ValueId AddRank3Input(WorkloadBuilder& builder,
                      int64_t max_elements = 1'000'000) {
  const int64_t elements = builder.ChooseSize(64, max_elements);
  const int64_t last =
      builder.ChooseSize(2, std::min<int64_t>(elements / 8, 2000));
  const int64_t middle =
      builder.ChooseSize(4, std::min<int64_t>(elements / last, 256));
  return builder.AddInput({elements / last / middle, middle, last});
}

// More steps for small tensors, whose time is mostly that of the calls.
template <typename Step>
ValueId AddChain(WorkloadBuilder& builder, ValueId x, const Step& add_step) {
  const bool small = CountElements(builder.GetDims(x)) < 20000;
  for (int i = 0; i < (small ? 12 : 3); ++i) x = add_step(x);
  return x;
}

template <Op... kOps>
ValueId BuildUnaryOps(WorkloadBuilder& builder) {
  const Op op = builder.ChooseValue({kOps...});
  return AddChain(builder, AddRank3Input(builder),
                  [&](ValueId x) { return builder.Add(op, {x}); });
}

template <Op... kOps>
ValueId BuildBinaryOps(WorkloadBuilder& builder) {
  const Op op = builder.ChooseValue({kOps...});
  const ValueId first = AddRank3Input(builder, op == kPow ? 50000 : 1'000'000);
  const Ints dims = builder.GetDims(first);
  const Ints other =
      builder.ChooseValue<Ints>({{}, {dims[2]}, {dims[1], 1}, dims, dims});
  const ValueId y = other == dims ? first : builder.AddWeight(other);
  return AddChain(builder, first,
                  [&](ValueId x) { return builder.Add(op, {x, y}); });
}

ValueId BuildSelections(WorkloadBuilder& builder) {
  const ValueId first = AddRank3Input(builder, 300000),
                zero = builder.AddWeight({}, 8);
  return AddChain(builder, first, [&](ValueId x) {
    const ValueId less = builder.Add(kLess, {x, zero});
    return builder.ChooseValue({false, true})
               ? builder.Add(kWhere, {less, x, first})
               : builder.Add(kCast, {less}, {{"to", int64_t{1}}});
  });
}

ValueId AddScalar(WorkloadBuilder& builder, double value) {
  return builder.patch().AddConstant(
      Tensor::FromScalar(DataType::kFloat32, value));
}

ValueId BuildSilu(WorkloadBuilder& builder) {
  builder.optimized = true;
  return AddChain(builder, AddRank3Input(builder), [&](ValueId x) {
    return builder.Add(kMul, {x, builder.Add(kSigmoid, {x})});
  });
}

ValueId BuildGelu(WorkloadBuilder& builder) {
  builder.optimized = true;
  const bool biased = builder.ChooseValue({false, true});
  const int64_t width = builder.ChooseMultiple(16, 32, 3072);
  return AddChain(
      builder, builder.AddInput({1, builder.ChooseSize(1, 200), width}),
      [&](ValueId x) {
        if (biased) x = builder.Add(kAdd, {x, builder.AddWeight({width}, 2)});
        const ValueId erf = builder.Add(
            kErf,
            {builder.Add(kDiv, {x, AddScalar(builder, 1.4142135381698608)})});
        return builder.Add(
            kMul,
            {builder.Add(kMul,
                         {x, builder.Add(kAdd, {erf, AddScalar(builder, 1)})}),
             AddScalar(builder, 0.5)});
      });
}

ValueId BuildLayerNorms(WorkloadBuilder& builder) {
  builder.optimized = builder.ChooseValue({false, true});
  const int64_t width = builder.ChooseMultiple(8, 8, 1024);
  const ValueId first =
      builder.AddInput({1, builder.ChooseSize(1, 400), width});
  return AddChain(builder, first, [&](ValueId x) {
    return builder.Add(
        kLayerNormalization,
        {builder.optimized ? builder.Add(kAdd, {x, first}) : x,
         builder.AddWeight({width}), builder.AddWeight({width}, 4)});
  });
}

template <Op kOp>
ValueId BuildChannelNorms(WorkloadBuilder& builder) {
  const ValueId first = AddRank3Input(builder);
  const ValueId ones = builder.AddWeight({builder.GetDims(first)[1]});
  return AddChain(builder, first, [&](ValueId x) {
    std::vector<ValueId> operands(kOp == kBatchNormalization ? 5 : 3, ones);
    operands[0] = x;
    return builder.Add(kOp, operands);
  });
}

// The last Concat keeps the results alive, and costs little beside them.
template <typename Step>
ValueId AddParallelBranches(WorkloadBuilder& builder, ValueId x,
                            const Step& add_step) {
  std::vector<ValueId> results(CountElements(builder.GetDims(x)) < 20000 ? 8
                                                                         : 2);
  for (ValueId& result : results) result = add_step(x);
  return builder.Add(kConcat, results, {{"axis", int64_t{0}}});
}

ValueId BuildReductions(WorkloadBuilder& builder) {
  const Op op = builder.ChooseValue({kReduceMean, kReduceSum, kReduceMax});
  const int64_t axis = builder.ChooseValue({1, 2});
  const ValueId input =
      builder.ChooseValue({false, false, true})
          ? builder.AddInput({1, builder.ChooseSize(64, 512),
                              builder.ChooseMultiple(128, 128, 1024)})
          : AddRank3Input(builder);
  const Ints dims = builder.GetDims(input);
  // With a batch, the runtime has a faster loop over a middle axis.
  const ValueId x =
      AddReshape(builder.patch(), input, {1, dims[1], dims[0] * dims[2]});
  return AddParallelBranches(builder, axis == 1 ? x : input, [&](ValueId in) {
    return AddWithAxes(builder.patch(), op, in, {axis});
  });
}

ValueId BuildViews(WorkloadBuilder& builder) {
  return AddChain(
      builder, builder.AddInput({builder.ChooseSize(1, 64)}), [&](ValueId x) {
        return builder.Add(
            kReshape, {builder.Add(kReshape, {x, builder.AddIntList({1, -1})}),
                       builder.AddIntList({-1})});
      });
}

ValueId AddSlice(WorkloadBuilder& builder, ValueId x, int64_t axis,
                 int64_t end) {
  return builder.Add(kSlice,
                     {x, builder.AddIntList({0}), builder.AddIntList({end}),
                      builder.AddIntList({axis})});
}

ValueId BuildSlices(WorkloadBuilder& builder) {
  const int64_t axis = builder.ChooseValue({1, 2});
  const ValueId first = AddRank3Input(builder);
  const Ints dims = builder.GetDims(first);
  const bool pads = builder.ChooseValue({false, true});
  return AddChain(builder, first, [&](ValueId x) {
    Ints amounts(6);
    amounts[3 + axis] = 1;
    if (pads) x = builder.Add(kPad, {x, builder.AddIntList(amounts)});
    return AddSlice(builder, x, axis,
                    std::max<int64_t>(builder.GetDims(x)[axis] - 1, 2));
  });
}

ValueId BuildColumnSlices(WorkloadBuilder& builder) {
  const ValueId x =
      builder.AddInput({builder.ChooseSize(1, 8), builder.ChooseSize(16, 4000),
                        builder.ChooseSize(2, 4)});
  return AddParallelBranches(
      builder, x, [&](ValueId in) { return AddSlice(builder, in, 2, 1); });
}

// The attention scores are among the largest tensors that models have.
ValueId BuildAttention(WorkloadBuilder& builder) {
  const int64_t heads = builder.ChooseSize(1, 6),
                length = builder.ChooseSize(300, 1500),
                width = builder.ChooseValue({4, 16});
  const ValueId scores =
      builder.Add(kMatMul, {builder.AddInput({heads, length, width}),
                            builder.AddInput({heads, width, length})});
  return builder.Add(kMatMul, {builder.Add(kSoftmax, {scores}),
                               builder.AddInput({heads, length, width})});
}

ValueId BuildConcats(WorkloadBuilder& builder) {
  const int64_t axis = builder.ChooseValue({1, 2}),
                parts = builder.ChooseSize(2, 6);
  const bool splits = builder.ChooseValue({false, true});
  const ValueId x = AddRank3Input(builder, 200000);
  const Attributes attributes = {{"axis", axis}};
  if (!splits) {
    return AddParallelBranches(builder, x, [&](ValueId in) {
      return builder.Add(kConcat, std::vector(parts, in), attributes);
    });
  }
  std::vector<ValueId> pieces(parts, x);
  return AddChain(builder, x, [&](ValueId) {
    const NodeId split = builder.patch().AddNode(
        {.op = kSplit,
         .inputs = {builder.Add(kConcat, pieces, attributes)},
         .attributes = attributes,
         .outputs = pieces});
    pieces = builder.patch().graph().node(split).outputs;
    return pieces[0];
  });
}

ValueId BuildGathers(WorkloadBuilder& builder) {
  const int64_t axis = builder.ChooseValue({1, 1, 2});
  const ValueId first = AddRank3Input(builder, axis == 2 ? 50000 : 1'000'000);
  Ints order(builder.GetDims(first)[axis]);
  for (size_t i = 0; i < order.size(); ++i)
    order[i] = static_cast<int64_t>(i * 5 % order.size());
  const ValueId indices = builder.AddIntList(order);
  return AddChain(builder, first, [&](ValueId x) {
    return builder.Add(kGather, {x, indices}, {{"axis", axis}});
  });
}

// Each element has its own index.
template <Op kOp>
ValueId BuildIndexedOps(WorkloadBuilder& builder) {
  const int64_t count = builder.ChooseSize(16, 20000),
                touched =
                    kOp == kScatterND ? builder.ChooseSize(1, count) : count;
  Ints order(touched);
  absl::c_iota(order, 0);
  const Tensor indices = Tensor::FromIntList(order);
  return AddChain(builder, builder.AddInput({count}), [&](ValueId x) {
    return kOp == kScatterND
               ? builder.Add(kOp, {x,
                                   builder.patch().AddConstant(
                                       indices.WithShape({touched, 1})),
                                   builder.AddWeight({touched})})
               : builder.Add(kOp, {x, builder.patch().AddConstant(indices)});
  });
}

ValueId BuildTransposes(WorkloadBuilder& builder) {
  const Ints order = builder.ChooseValue<Ints>({{0, 2, 3, 1},
                                                {0, 3, 1, 2},
                                                {0, 1, 3, 2},
                                                {0, 2, 1, 3},
                                                {2, 1, 0, 3},
                                                {3, 2, 1, 0},
                                                {1, 3, 0, 2}});
  const ValueId first =
      builder.AddInput({builder.ChooseSize(2, 8), builder.ChooseSize(2, 48),
                        builder.ChooseSize(2, 48), builder.ChooseSize(2, 128)});
  return AddChain(builder, first, [&](ValueId x) {
    x = builder.Add(kTranspose, {x}, {{"perm", order}});
    return AddReshape(builder.patch(), x, ToShape(builder.GetDims(first)));
  });
}

ValueId BuildDepthToSpace(WorkloadBuilder& builder) {
  return builder.Add(kDepthToSpace,
                     {builder.AddImageInput(builder.ChooseMultiple(4, 4, 128),
                                            builder.ChooseSize(1000, 400000))},
                     {{"blocksize", int64_t{2}}});
}

ValueId BuildQuantizations(WorkloadBuilder& builder) {
  const ValueId scale = builder.AddWeight({}, 16);
  return AddChain(builder, AddRank3Input(builder), [&](ValueId x) {
    return builder.Add(kDequantizeLinear,
                       {builder.Add(kQuantizeLinear, {x, scale}), scale});
  });
}

ValueId BuildLoop(WorkloadBuilder& builder) {
  Graph& graph = builder.patch().mutable_graph();
  const ValueId x = builder.AddInput({4});
  const BlockId body = graph.AddBlock({});
  builder.patch().SetInsertionBlock(body);
  for (const Type& type : {Type{DataType::kInt64, Shape()},
                           Type{DataType::kBool, Shape()}, graph.type(x)}) {
    const ValueId input = graph.AddValue(
        {.kind = Value::Kind::kInput, .block = body, .type = type});
    graph.GetMutableBlock(body).inputs.push_back(input);
    if (type.dtype == DataType::kInt64) continue;
    graph.AddOutput(
        body, builder.Add(type.rank() == 0 ? kIdentity : kNeg, {input}), "");
  }
  builder.patch().SetInsertionBlock(Graph::kMain);
  const ValueId trip_count = builder.patch().AddConstant(
      Tensor::FromIntList({builder.ChooseSize(1, 64)}).WithShape({}));
  return builder.Add(kLoop, {trip_count, {}, x}, {{"body", body}});
}

}  // namespace

std::vector<Workload> GetSweepWorkloads() {
  return {BuildUnaryOps<kRelu, kLeakyRelu, kNeg>,
          BuildUnaryOps<kHardSigmoid, kHardSwish>,
          BuildUnaryOps<kSigmoid, kTanh>,
          BuildUnaryOps<kErf, kElu>,
          BuildUnaryOps<kSoftmax>,
          BuildBinaryOps<kAdd, kMul, kSub>,
          BuildBinaryOps<kAdd, kMul, kMax>,
          BuildBinaryOps<kDiv>,
          BuildBinaryOps<kPRelu>,
          BuildBinaryOps<kPow>,
          BuildSelections,
          BuildSilu,
          BuildGelu,
          BuildLayerNorms,
          BuildChannelNorms<kBatchNormalization>,
          BuildChannelNorms<kInstanceNormalization>,
          BuildReductions,
          BuildReductions,
          BuildViews,
          BuildSlices,
          BuildColumnSlices,
          BuildAttention,
          BuildConcats,
          BuildGathers,
          BuildIndexedOps<kScatterND>,
          BuildIndexedOps<kGatherElements>,
          BuildTransposes,
          BuildTransposes,
          BuildTransposes,
          BuildDepthToSpace,
          BuildQuantizations,
          BuildLoop};
}

}  // namespace lathe::calibration

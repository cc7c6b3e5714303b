// If, Loop, Scan and calls of functions.

#include <memory>
#include <string>
#include <vector>

#include "fuzz/patterns/patterns.h"

namespace lathe::fuzz {
namespace {

using enum Op;

ValueId AddBoolConstant(Builder& b, bool value) {
  return b.patch().AddConstant(
      Tensor::FromScalar(DataType::kBool, value ? 1 : 0));
}

// Returns a value with the shape of `x`, which may depend on any pattern.
ValueId AddValueWithSameShape(Builder& b, ValueId x) {
  if (b.ChooseBool()) return b.ChooseOneIn(4) ? x : AddRandomPointwise(b, x);
  const ValueId other = AddSimplePattern(b);
  const Type& type = b.graph().type(other);
  if (type.dtype != b.dtype() || !(type.GetSampleElementCount() > 0)) return x;
  return b.Add(kAdd, {x, b.Add(kReduceMean, {b.Add(kTanh, {other})},
                               {{"keepdims", int64_t{0}}})});
}

// Marks random results of the producer of `first` as outputs, and returns one
// of its results.
ValueId SelectResults(Builder& b, ValueId first) {
  const std::vector<ValueId> results =
      b.graph().node(b.graph().producer(first)).outputs;
  for (const ValueId result : results) {
    if (b.ChooseBool()) b.MarkAsOutput(result);
  }
  return results[b.ChooseAxis(static_cast<int>(results.size()))];
}

ValueId AddIf(Builder& b) {
  const ValueId x = b.Any(1, 3);
  ValueId condition = b.ChooseBool() ? b.AddInput({}, DataType::kBool)
                                     : AddBoolConstant(b, b.ChooseBool());
  if (b.opset() >= 11 && b.ChooseOneIn(3)) {
    condition =
        b.Add(kEqual, {b.Add(kGather, {b.Add(kShape, {x}), b.AddIndex(0)}),
                       b.AddIndex(b.ChooseInt(1, 3))});
  }
  const int results = b.ChooseInt(1, 2);
  const auto add_branch = [&] {
    return b.AddSubgraph({}, [&](const std::vector<ValueId>&) {
      std::vector<ValueId> outputs(results);
      for (ValueId& output : outputs)
        output = AddValueWithSameShape(
            b, b.ChooseOneIn(12) ? b.AddWeight(Ints(b.GetRank(x), 1)) : x);
      return outputs;
    });
  };
  const Attributes branches = {{"then_branch", add_branch()},
                               {"else_branch", add_branch()}};
  return SelectResults(b, b.Add({.op = kIf,
                                 .inputs = {condition},
                                 .attributes = branches,
                                 .outputs = std::vector<ValueId>(results, x)}));
}

// Only one branch gives the rank that the Transpose after it needs.
ValueId AddIfWithUnequalRanks(Builder& b) {
  if (b.opset() < 11) return AddIf(b);
  const ValueId x = b.Any(2, 3);
  const auto add_branch = [&](bool unsqueezes) {
    return b.AddSubgraph({}, [&](const std::vector<ValueId>&) {
      return std::vector{unsqueezes
                             ? b.AddWithParam(kUnsqueeze, x, Param::kAxes, {0})
                             : AddRandomPointwise(b, x)};
    });
  };
  const bool then_unsqueezes = b.ChooseBool();
  const Attributes branches = {{"then_branch", add_branch(then_unsqueezes)},
                               {"else_branch", add_branch(!then_unsqueezes)}};
  const ValueId y =
      b.patch().Add(kIf, {b.AddInput({}, DataType::kBool)}, branches);
  if (b.ChooseOneIn(3)) return b.Add(kFlatten, {y});
  return b.Add(
      kTranspose, {y},
      {{"perm", b.ChoosePermutation(b.GetRank(x) + b.ChooseInt(0, 1)).axes()}});
}

// Returns the next values of two loop-carried variables, then a scan output.
std::vector<ValueId> AddLoopBody(Builder& b, ValueId first, ValueId second,
                                 ValueId outer) {
  const ValueId invariant = b.ChooseBool() ? AddValueWithSameShape(b, outer)
                                           : b.Add(kMul, {outer, outer});
  const ValueId next = b.Add(
      kTanh, {b.Add(kAdd, {b.AddCommutative(kMul, first, second), invariant})});
  return {next,
          b.ChooseOneIn(3)   ? first
          : b.ChooseOneIn(4) ? outer
                             : second,
          AddValueWithSameShape(b, next)};
}

ValueId AddLoop(Builder& b) {
  const ValueId x = b.Any(1, 3), other = AddRandomPointwise(b, x);
  const Type type = b.graph().type(x), condition_type{DataType::kBool, Shape()};
  const bool grows = b.opset() >= 11 && b.ChooseOneIn(8),
             exits_early = b.opset() >= 9 && b.ChooseOneIn(3);
  const BlockId body = b.AddSubgraph(
      {{DataType::kInt64, Shape()},
       condition_type,
       grows ? type.WithoutShape() : type,
       type},
      [&](const std::vector<ValueId>& body_inputs) {
        std::vector<ValueId> outputs =
            AddLoopBody(b, grows ? x : body_inputs[2], body_inputs[3],
                        b.ChooseBool() ? x : other);
        if (grows)
          outputs[0] = b.patch().Add(kConcat, {body_inputs[2], outputs[0]},
                                     {{"axis", int64_t{0}}});
        if (b.ChooseOneIn(3)) {
          outputs[2] = b.Add(
              kAdd,
              {outputs[2], b.Add(kCast, {body_inputs[0]},
                                 {{"to", static_cast<int64_t>(b.dtype())}})});
        }
        outputs.insert(
            outputs.begin(),
            exits_early
                ? b.Add(kLess, {body_inputs[0], b.AddIndex(b.ChooseInt(0, 2))})
            : b.ChooseBool() ? body_inputs[1]
                             : AddBoolConstant(b, true));
        return outputs;
      });
  const ValueId limit = b.ChooseOneIn(4) ? b.AddInput({}, DataType::kInt64)
                                         : b.AddIndex(b.ChooseInt(0, 3));
  const ValueId condition = b.ChooseOneIn(6)   ? b.AddInput({}, DataType::kBool)
                            : b.ChooseOneIn(4) ? ValueId()
                                               : AddBoolConstant(b, true);
  return SelectResults(b, b.Add({.op = kLoop,
                                 .inputs = {limit, condition, x, other},
                                 .attributes = {{"body", body}},
                                 .outputs = {x, x, x}}));
}

ValueId AddScan(Builder& b) {
  if (b.opset() < 9) return AddIf(b);
  const ValueId x = b.Any(1, 2, 0);
  const Type type = b.graph().type(x);
  Shape shape = *type.shape;
  const int axis = b.ChooseInt(0, b.GetRank(x));
  shape.insert(shape.begin() + axis, b.ChooseInt(1, 3));
  const BlockId body = b.AddSubgraph(
      {type, type, type}, [&](const std::vector<ValueId>& body_inputs) {
        std::vector<ValueId> outputs =
            AddLoopBody(b, b.Add(kAdd, {body_inputs[0], body_inputs[2]}),
                        body_inputs[1], x);
        outputs.push_back(AddRandomPointwise(b, body_inputs[2]));
        return outputs;
      });
  return SelectResults(
      b, b.Add({.op = kScan,
                .inputs = {x, AddRandomPointwise(b, x), b.AddInput(shape)},
                .attributes = {{"body", body},
                               {"num_scan_inputs", int64_t{1}},
                               {"scan_input_axes", Ints{axis}},
                               {"scan_output_axes", Ints{axis, 0}},
                               {"scan_output_directions",
                                Ints{b.ChooseInt(0, 1), b.ChooseInt(0, 1)}}},
                .outputs = {x, x, x, x}}));
}

// CreateEmptyModel() in generator.cc defines the called functions.
ValueId AddFunctionCall(Builder& b) {
  const ValueId x = b.Any(2, 4);
  const OpId id{"local", b.ChooseBool() ? "Turn" : "TurnTwice"};
  if (!b.graph().info().FindFunction(id)) return AddIf(b);
  const Permutation order = b.ChoosePermutation(b.GetRank(x));
  const ValueId y = b.Add({.other = std::make_shared<OpId>(id),
                           .inputs = {x},
                           .attributes = {{"order", order.axes()}}});
  // Types are not inferred through a call within a call.
  b.patch().mutable_graph().GetMutableValue(y).type.dtype = b.dtype();
  return b.ChooseBool() ? AddTransposeNode(b, y, order.Inverse()) : y;
}

}  // namespace

std::vector<Pattern> GetControlFlowPatterns() {
  return {AddIf,   AddIf,   AddIfWithUnequalRanks, AddLoop,
          AddLoop, AddScan, AddFunctionCall};
}

}  // namespace lathe::fuzz

#ifndef FUZZ_BUILDER_H_
#define FUZZ_BUILDER_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <random>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/edit/patch.h"
#include "ir/graph.h"
#include "ir/permutation.h"

namespace lathe::fuzz {

// Reads decisions from the fuzzer's input, one byte each, so that a small
// mutation makes a small change. After the last byte, decisions are
// pseudo-random.
class ChoiceSource {
 public:
  explicit ChoiceSource(std::string_view bytes);

  // In [low, high].
  int ChooseInt(int low, int high);
  bool ChooseOneIn(int n) { return ChooseInt(1, n) == n; }
  bool ChooseBool() { return ChooseOneIn(2); }
  template <typename T>
  T ChooseValue(std::initializer_list<T> options) {
    return options.begin()[ChooseInt(0, static_cast<int>(options.size()) - 1)];
  }
  // Pseudo-random; consumes no input bytes.
  double GenerateReal(double low, double high);

 private:
  std::string_view bytes_;
  std::mt19937 random_;
};

// Builds a valid graph from patterns, in a random context: any value may be
// reused by a later pattern, or become an output.
class Builder : public ChoiceSource {
 public:
  // Adds to `base`, which must outlive the builder.
  Builder(ChoiceSource choices, const Graph& base, DataType dtype);

  Patch& patch() { return patch_; }
  const Graph& graph() const { return patch_.graph(); }
  int opset() const { return graph().opset(); }
  DataType dtype() const { return dtype_; }
  const Dim& batch_dim() const { return batch_; }
  Shape GetShape(ValueId x) const {
    return graph().type(x).shape.value_or(Shape());
  }
  int GetRank(ValueId x) const { return static_cast<int>(GetShape(x).size()); }

  // Returns an existing or new float value with a magnitude of about 1 and a
  // rank in [min_rank, max_rank]. Axes from `static_from` on (negative counts
  // from the end) have constant sizes.
  ValueId Any(int min_rank, int max_rank, int static_from = INT32_MAX);
  // Use this instead of Any() before a discontinuous operator, where an
  // upstream rounding error could change the result.
  ValueId AddNewInput(int rank, int static_from = INT32_MAX);
  // A dynamic axis of `shape` that no input can declare gets size 1.
  ValueId AddInput(Shape shape, DataType dtype = DataType::kUndefined);
  // Calls `add_pattern`, for which each new float input passes through
  // `transform` first.
  using InputTransform = ValueId (*)(Builder&, ValueId);
  ValueId TransformInputs(InputTransform transform,
                          absl::FunctionRef<ValueId()> add_pattern);
  // Usually adds a new constant; sometimes reuses one, or adds an input.
  ValueId AddWeight(const Ints& dims, double low = -1, double high = 1);
  ValueId AddScalar(double value) {
    return patch_.AddConstant(Tensor::FromScalar(dtype_, value));
  }
  // Usually `value`, sometimes a near miss.
  double PerturbValue(double value) {
    return ChooseOneIn(12) ? value * 1.25 + 0.25 : value;
  }
  ValueId AddIndex(int64_t value) {
    return patch_.AddConstant(Tensor::FromIntList({value}).WithShape({}));
  }

  // Returns an axis in [0, rank).
  int ChooseAxis(int rank) { return ChooseInt(0, rank - 1); }
  // Returns `axis`, or the equivalent negative axis if the opset allows it.
  int64_t RandomizeAxisSign(int64_t axis, int rank);
  Ints RandomizeAxisSign(Ints axes, int rank);
  Ints ChooseAxes(int rank);
  Permutation ChoosePermutation(int rank);

  // Adds a node, whose results may be reused or become outputs.
  ValueId Add(Node node);
  ValueId Add(Op op, std::vector<ValueId> inputs, Attributes attributes = {});
  // Adds `op` with the operands `a` and `b` in random order.
  ValueId AddCommutative(Op op, ValueId a, ValueId b);
  ValueId AddWithParam(Op op, ValueId x, Param param, const Ints& values,
                       Attributes attributes = {});
  // Keeps later patterns from using `x`, whose magnitude may be far from 1.
  ValueId ExcludeFromReuse(ValueId x);
  // Makes a value an output, if it belongs to the main graph.
  void MarkAsOutput(ValueId x);

  // Builds a subgraph with inputs of these types; `body` returns its outputs.
  BlockId AddSubgraph(
      const std::vector<Type>& inputs,
      absl::FunctionRef<std::vector<ValueId>(const std::vector<ValueId>&)>
          body);
  bool IsInSubgraph() const { return block_ != Graph::kMain; }

  // Returns the fork of `base` with the added nodes and outputs.
  Graph BuildGraph() &&;

 private:
  void OfferForReuse(ValueId x);

  Patch patch_;
  DataType dtype_;
  BlockId block_ = Graph::kMain;
  InputTransform input_transform_ = nullptr;
  Dim batch_ = Dim::CreateSymbol(1, "batch"),
      extent_ = Dim::CreateSymbol(5, "n");
  std::vector<ValueId> reusable_values_, weights_, outputs_;
};

}  // namespace lathe::fuzz

#endif  // FUZZ_BUILDER_H_

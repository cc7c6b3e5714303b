#ifndef FUZZ_PATTERNS_PATTERNS_H_
#define FUZZ_PATTERNS_PATTERNS_H_

#include <vector>

#include "absl/types/span.h"
#include "fuzz/builder.h"

// The subgraphs that the generator adds: the pattern that each rewrite matches,
// and near misses of it.

namespace lathe::fuzz {

// Adds nodes, and returns a value that may become a graph output.
using Pattern = ValueId (*)(Builder&);

std::vector<Pattern> GetWeightPatterns();
std::vector<Pattern> GetMovementPatterns();
std::vector<Pattern> GetShapePatterns();
std::vector<Pattern> GetFunctionPatterns();
std::vector<Pattern> GetControlFlowPatterns();
std::vector<Pattern> GetConversionPatterns();
std::vector<Pattern> GetImagePatterns();
std::vector<Pattern> GetIndexingPatterns();
std::vector<Pattern> GetNumericPatterns();
std::vector<Pattern> GetRuntimeBugPatterns();
std::vector<Pattern> GetInferredShapePatterns();
std::vector<Pattern> GetSequencePatterns();

// Adds `kPattern` only to float32 graphs, for rewrites that support no other
// type.
template <Pattern kPattern>
ValueId AddIfFloat32(Builder& b) {
  return b.dtype() == DataType::kFloat32 ? kPattern(b) : b.Any(1, 3);
}

ValueId AddRandomPattern(Builder& b, absl::Span<const Pattern> patterns);
// Adds a random built-in pattern that has no subgraphs.
ValueId AddSimplePattern(Builder& b);

// Helpers that patterns share. `x` is a float value of rank 1 or more.
ValueId AddRandomPointwise(Builder& b, ValueId x);
ValueId AddTransposeNode(Builder& b, ValueId x, const Permutation& order);
// Adds a Reshape, Squeeze, Unsqueeze or Flatten.
ValueId AddRandomReshape(Builder& b, ValueId x);
ValueId AddRandomSlice(Builder& b, ValueId x);
ValueId AddRandomPad(Builder& b, ValueId x, int first_axis);
ValueId AddReduceNode(Builder& b, ValueId x, Op op, const Ints& axes,
                      bool keep_dims);
ValueId AddClipNode(Builder& b, ValueId x, double low, double high);
// The size of the channel axis of `x` must be constant: axis 1 for a Conv, and
// the last axis for a dense layer.
ValueId AddRandomConv(Builder& b, ValueId x);
ValueId AddRandomDense(Builder& b, ValueId x);
// A per-channel or scalar Mul, Add, Sub, Div, Neg or BatchNormalization.
ValueId AddRandomAffineStep(Builder& b, ValueId x, int axis);

ValueId AddCastNode(Builder& b, ValueId x, DataType dtype);
ValueId AddFilledConstant(Builder& b, DataType dtype, const Ints& dims,
                          double value);

}  // namespace lathe::fuzz

#endif  // FUZZ_PATTERNS_PATTERNS_H_

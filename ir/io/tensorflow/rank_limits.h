#ifndef IR_IO_TENSORFLOW_RANK_LIMITS_H_
#define IR_IO_TENSORFLOW_RANK_LIMITS_H_

#include "ir/graph.h"

namespace lathe::tf {

// The highest rank for which TensorFlow 1.14 compiles its broadcasting kernels,
// BiasAdd, BroadcastTo, MirrorPad and ArgMax.
inline constexpr int kMaxKernelRank = 5;

// The rank at which a broadcasting kernel runs `node`: TensorFlow drops axes of
// size 1, and merges adjacent axes along which the same operands repeat. For
// dynamic sizes it is an upper bound, and 0 if a rank is unknown.
int ComputeBroadcastRank(const Graph& graph, const Node& node);

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_RANK_LIMITS_H_

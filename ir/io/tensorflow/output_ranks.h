#ifndef IR_IO_TENSORFLOW_OUTPUT_RANKS_H_
#define IR_IO_TENSORFLOW_OUTPUT_RANKS_H_

#include "ir/graph.h"

namespace lathe::tf {

// ONNX requires a rank for every output, but after a Squeeze without axes the
// rank depends on dynamic sizes. Declares each such output with the rank that
// it has when no dynamic size is 1. The nodes do not change.
void DeclareOutputRanks(Graph& graph);

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_OUTPUT_RANKS_H_

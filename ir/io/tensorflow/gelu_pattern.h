#ifndef IR_IO_TENSORFLOW_GELU_PATTERN_H_
#define IR_IO_TENSORFLOW_GELU_PATTERN_H_

#include <string>

#include "absl/container/flat_hash_set.h"
#include "ir/io/tensorflow/graph_def.h"

namespace lathe::tf {

// The names of the Erfc nodes in products 0.5 * x * Erfc(-x / sqrt(2)), which
// is how TensorFlow writes a Gelu.
absl::flat_hash_set<std::string> FindGeluFactors(const GraphDef& graph);

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_GELU_PATTERN_H_

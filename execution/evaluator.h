#ifndef EXECUTION_EVALUATOR_H_
#define EXECUTION_EVALUATOR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/io/file/temporary_directory.h"

namespace lathe {

using Feeds = std::map<std::string, Tensor>;
// The tensors in one output: one, or those of a sequence, map or optional.
using Output = std::vector<Tensor>;
using Outputs = std::vector<Output>;

// An ONNX model in a form that a runtime can load.
struct Program {
  // Large models go through a temporary file.
  static absl::StatusOr<Program> FromGraph(const Graph& graph);
  // The file that `graph` was read from, if it is unchanged. A serialized graph
  // declares more shapes, so a runtime may choose other kernels for it.
  static absl::StatusOr<Program> FromSourceOrGraph(const Graph& graph);

  std::string bytes;  // Unless there is a path.
  std::string path;
  std::shared_ptr<const TemporaryDirectory> directory;
};

int64_t CountWeightBytes(const Graph& graph);

// A run that needs more fails.
struct ExecutionLimits {
  // With half of the available memory.
  static ExecutionLimits FromAvailableMemory(int seconds);

  int timeout_seconds = 10;
  int64_t memory_bytes = int64_t{2} << 30;
};

// Runs models.
class Evaluator {
 public:
  virtual ~Evaluator() = default;
  virtual absl::StatusOr<Outputs> Run(const Program& program,
                                      const Feeds& feeds,
                                      const ExecutionLimits& limits) = 0;
};

}  // namespace lathe

#endif  // EXECUTION_EVALUATOR_H_

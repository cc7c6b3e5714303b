#ifndef TRANSFORM_GRAPH_TRANSFORM_GRAPH_H_
#define TRANSFORM_GRAPH_TRANSFORM_GRAPH_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/driver/report.h"
#include "support/progress.h"
#include "transform_graph/transform_list.h"

namespace lathe {

// The flags of TensorFlow's transform_graph; see docs/tensorflow.md.
struct TransformOptions {
  std::vector<std::string> inputs, outputs;
  std::vector<Transform> transforms;
  bool output_as_text = false;
  bool verify = true;
  ProgressCallback progress;
};

// Reads, transforms and writes a GraphDef or an ONNX model. The report's notes
// say what each transform did.
absl::StatusOr<Report> TransformGraph(const std::string& input,
                                      const std::string& output,
                                      const TransformOptions& options);

}  // namespace lathe

#endif  // TRANSFORM_GRAPH_TRANSFORM_GRAPH_H_

#ifndef IR_IO_MODEL_IO_H_
#define IR_IO_MODEL_IO_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/io/tensorflow/import_options.h"
#include "support/progress.h"

// Reading and writing ONNX models and TensorFlow's frozen GraphDefs. A
// GraphDef, binary or text, and ONNX in protobuf text or JSON are detected by
// their contents, and ONNX's text syntax by the extension .onnxtxt or
// .onnxtext.

namespace lathe {

enum class Format : uint8_t { kOnnx, kOnnxText, kGraphDef, kGraphDefText };

inline bool IsGraphDef(Format format) { return format >= Format::kGraphDef; }

// By the extension of `path`: .onnx, .onnxtxt, .pb or .pbtxt. With any other
// extension, or when overwriting its own .pb source, a model keeps its format.
Format GetOutputFormat(const Graph& graph, const std::string& path);

// Whether the extension of `path` selects ONNX, binary or text.
bool HasOnnxExtension(const std::string& path);

// Weights are mapped, not loaded: the files must stay as they are while the
// graph lives. Replacing them by renaming, as WriteModel does, is safe.
// `options` are for a GraphDef; an ONNX model is always read whole.
absl::StatusOr<Graph> ReadModel(const std::string& path,
                                const tf::ImportOptions& options = {});

// Writes atomically. Weights go to `path`.data if they came from an external
// data file, or if the model would exceed protobuf's 2 GB. Returns the bytes
// written.
absl::StatusOr<int64_t> WriteModel(const Graph& graph, const std::string& path,
                                   const ProgressCallback& progress = nullptr);
absl::StatusOr<int64_t> WriteModelAs(
    Format format, const Graph& graph, const std::string& path,
    const ProgressCallback& progress = nullptr);

// The same in memory, without external data files. ParseModel takes GraphDefs
// too.
absl::StatusOr<Graph> ParseModel(std::string bytes);
absl::StatusOr<std::string> SerializeGraphDef(const Graph& graph);
absl::StatusOr<std::string> SerializeModel(const Graph& graph);
absl::StatusOr<Graph> ParseModelText(std::string_view text);
absl::StatusOr<std::string> PrintModel(const Graph& graph);

}  // namespace lathe

#endif  // IR_IO_MODEL_IO_H_

#ifndef IR_IO_MODEL_WRITER_H_
#define IR_IO_MODEL_WRITER_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/io/file/atomic_file.h"
#include "ir/io/file/rope.h"
#include "support/progress.h"

namespace lathe {

// Writes `contents` to a complete file, which Commit() will name `path`.
absl::StatusOr<std::unique_ptr<AtomicFile>> StageFile(
    const Rope& contents, const std::string& path, bool durable,
    const ProgressCallback& progress = nullptr);

// Writes an ONNX model to `path` and its weights to the first of `path`.data,
// `path`.1.data and so on that is unused, or that belongs to the model being
// replaced. At every instant, and beside other processes that do the same,
// `path` holds a complete model that matches its data file. `in_place` says
// that `graph` was read from `path`. Returns the bytes written.
absl::StatusOr<int64_t> WriteWithExternalData(const Graph& graph,
                                              const std::string& path,
                                              bool in_place,
                                              const ProgressCallback& progress);

}  // namespace lathe

#endif  // IR_IO_MODEL_WRITER_H_

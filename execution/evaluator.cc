#include "execution/evaluator.h"

#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "ir/io/file/temporary_directory.h"
#include "ir/io/model_io.h"
#include "support/memory.h"

namespace lathe {

ExecutionLimits ExecutionLimits::FromAvailableMemory(int seconds) {
  // The other half is for a copy of the model, in case temporary files are held
  // in memory.
  return {seconds, GetAvailableMemory() / 2};
}

int64_t CountWeightBytes(const Graph& graph) {
  int64_t bytes = 0;
  for (size_t i = 0; i < graph.value_capacity(); ++i) {
    if (const auto& tensor = graph.value(ValueId(i)).tensor)
      bytes += tensor->byte_size();
  }
  return bytes;
}

absl::StatusOr<Program> Program::FromGraph(const Graph& graph) {
  if (std::cmp_less(CountWeightBytes(graph), Tensor::kChunkBytes)) {
    ABSL_ASSIGN_OR_RETURN(std::string bytes, SerializeModel(graph));
    return Program{.bytes = std::move(bytes)};
  }
  // A runtime maps an external data file, but copies weights that are inline.
  Graph split = graph.Fork();
  ModelInfo info = graph.info();
  info.external_data = true;
  split.SetInfo(std::move(info));
  Program program;
  ABSL_ASSIGN_OR_RETURN(program.directory, TemporaryDirectory::Create());
  program.path = program.directory->GetPath("model.onnx");
  ABSL_RETURN_IF_ERROR(WriteModel(split, program.path).status());
  return program;
}

absl::StatusOr<Program> Program::FromSourceOrGraph(const Graph& graph) {
  if (graph.info().source_path.empty()) return FromGraph(graph);
  return Program{.path = graph.info().source_path};
}

}  // namespace lathe

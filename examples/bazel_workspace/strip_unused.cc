// Runs one pass on a model. Usage: strip_unused IN OUT

#include <iostream>

#include "absl/status/status_macros.h"
#include "ir/io/model_io.h"
#include "passes/manager/pass_manager.h"
#include "passes/passes.h"

namespace {

absl::Status Strip(const char* input, const char* output) {
  ABSL_ASSIGN_OR_RETURN(lathe::Graph graph, lathe::ReadModel(input));
  lathe::RunPasses(graph, {lathe::StripUnused()});
  return lathe::WriteModel(graph, output).status();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 3 ? Strip(argv[1], argv[2])
                : absl::InvalidArgumentError("give IN and OUT");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}

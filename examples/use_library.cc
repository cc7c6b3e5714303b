// Runs one pass alone, then the whole pipeline with a pass of one's own.

#include <iostream>

#include "absl/status/status_macros.h"
#include "examples/own_pass.h"
#include "passes/driver/optimize.h"
#include "passes/manager/pass_manager.h"

namespace {

absl::StatusOr<lathe::Report> Run() {
  // lathe::ReadModel("model.onnx") reads a file, and lathe::WriteModel writes
  // one.
  ABSL_ASSIGN_OR_RETURN(lathe::Graph graph, lathe::ParseModelText(R"(
      <ir_version: 8, opset_import: ["": 17]>
      example (float[n,3] x) => (float[n,3] y) {
        unused = Tanh(x)
        negated = Neg(x)
        y = Abs(negated)
      })"));

  lathe::RunPasses(graph, {lathe::StripUnused()});

  lathe::OptimizeOptions options;
  options.passes.push_back(DropSignBeforeAbs());
  return lathe::Optimize(graph, options);
}

}  // namespace

int main() {
  const absl::StatusOr<lathe::Report> report = Run();
  if (!report.ok()) {
    std::cerr << report.status().message() << "\n";
    return 1;
  }
  std::cout << report->Explanation() << report->Summary();
  return report->after.nodes() == 1 ? 0 : 1;
}

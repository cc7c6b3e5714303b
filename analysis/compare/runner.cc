#include "analysis/compare/runner.h"

#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "execution/isolated_evaluator.h"
#include "execution/onnxruntime/ort_session.h"
#include "ir/eval/ort_evaluator.h"

namespace lathe {

ExecutionLimits GetExecutionLimits() {
  return ExecutionLimits::FromAvailableMemory(/*seconds=*/600);
}

absl::StatusOr<Program> CreateProgram(const Graph& graph,
                                      absl::Span<const ValueId> probes) {
  if (probes.empty()) return Program::FromSourceOrGraph(graph);
  Graph probed = graph.Fork();
  for (size_t i = 0; i < probes.size(); ++i) {
    probed.AddOutput(Graph::kMain, probes[i],
                     absl::StrCat("graphlathe/probe", i));
  }
  return Program::FromGraph(probed);
}

absl::StatusOr<Outputs> RunGraphOnce(const Graph& graph, const Feeds& feeds,
                                     absl::Span<const ValueId> probes) {
  ABSL_ASSIGN_OR_RETURN(const Program program, CreateProgram(graph, probes));
  return NewOrtEvaluator()->Run(program, feeds, GetExecutionLimits());
}

// The session is created in the worker process, on the first run.
ProgramRunner::ProgramRunner(Program program)
    : worker_(std::make_unique<IsolatedEvaluator>(
          [program = std::move(program),
           session = std::shared_ptr<OrtSession>()](
              const Program&, const Feeds& feeds) mutable {
            return CatchOrtExceptions([&] {
              if (!session) {
                session = std::make_shared<OrtSession>(
                    program, feeds, /*optimize=*/false,
                    OrtSession::Usage::kRepeatedly);
              }
              session->SetInputs(feeds);
              session->Run();
              return session->TakeOutputs();
            });
          })) {}

absl::StatusOr<Outputs> ProgramRunner::Run(const Feeds& feeds) {
  return worker_->Run({}, feeds, GetExecutionLimits());
}

}  // namespace lathe

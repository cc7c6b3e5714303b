#include "passes/quantize/session.h"

#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "execution/isolated_evaluator.h"
#include "execution/onnxruntime/ort_session.h"
#include "execution/random_seeds.h"

namespace lathe::quantize {

absl::StatusOr<Session> Session::FromGraph(const Graph& graph,
                                           const ExecutionLimits& limits) {
  const std::optional<Graph> seeded = SeedRandomOperators(graph);
  ABSL_ASSIGN_OR_RETURN(Program program,
                        Program::FromGraph(seeded ? *seeded : graph));
  // The worker inherits `program`, and only its copy of `session` is set.
  auto run_feeds = [program = std::move(program),
                    session = std::make_shared<std::optional<OrtSession>>()](
                       const Program&, const Feeds& feeds) {
    return CatchOrtExceptions([&] {
      if (*session) {
        (*session)->SetInputs(feeds);
      } else {
        session->emplace(program, feeds, /*optimize=*/true,
                         OrtSession::Usage::kRepeatedly);
      }
      (*session)->Run();
      return (*session)->TakeOutputs();
    });
  };
  return Session(std::make_unique<IsolatedEvaluator>(std::move(run_feeds)),
                 limits);
}

absl::StatusOr<Outputs> Session::RunSample(const Sample& sample,
                                           Feeds extra_feeds) {
  ABSL_ASSIGN_OR_RETURN(Feeds feeds, sample.read_feeds());
  feeds.merge(extra_feeds);
  absl::StatusOr<Outputs> outputs = evaluator_->Run({}, feeds, limits_);
  if (outputs.ok()) return outputs;
  return absl::Status(outputs.status().code(),
                      absl::StrCat("the model failed on ", sample.name, ": ",
                                   outputs.status().message()));
}

}  // namespace lathe::quantize

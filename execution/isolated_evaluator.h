#ifndef EXECUTION_ISOLATED_EVALUATOR_H_
#define EXECUTION_ISOLATED_EVALUATOR_H_

#include <sys/types.h>

#include <functional>
#include <memory>
#include <utility>

#include "execution/channel.h"
#include "execution/evaluator.h"

namespace lathe {

// Runs models in a worker process, forked on first use. A model can make a
// runtime divide by zero, loop for ever or exhaust memory; then only the worker
// dies, and the run fails with the reason.
class IsolatedEvaluator final : public Evaluator {
 public:
  using RunFunction =
      std::function<absl::StatusOr<Outputs>(const Program&, const Feeds&)>;

  explicit IsolatedEvaluator(RunFunction runtime)
      : run_function_(std::move(runtime)) {}
  IsolatedEvaluator(const IsolatedEvaluator&) = delete;
  IsolatedEvaluator& operator=(const IsolatedEvaluator&) = delete;
  ~IsolatedEvaluator() override;

  absl::StatusOr<Outputs> Run(const Program& program, const Feeds& feeds,
                              const ExecutionLimits& limits) override;

 private:
  absl::Status StartWorker();
  // Ends the worker, and returns its wait status.
  int StopWorker();

  RunFunction run_function_;
  pid_t worker_pid_ = 0;
  std::unique_ptr<Channel> channel_;
};

}  // namespace lathe

#endif  // EXECUTION_ISOLATED_EVALUATOR_H_

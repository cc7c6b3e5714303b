#ifndef EXECUTION_ONNXRUNTIME_ORT_SESSION_H_
#define EXECUTION_ONNXRUNTIME_ORT_SESSION_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "execution/evaluator.h"

// Evaluates models in the bundled ONNX Runtime, on one thread. It is for worker
// processes: a model can crash the runtime.

namespace lathe {

// A loaded model with its inputs. The methods throw; call them in
// CatchOrtExceptions().
class OrtSession {
 public:
  enum class Usage : uint8_t { kOnce, kRepeatedly };

  // `optimize` selects all of the runtime's optimizations, or none.
  OrtSession(const Program& program, const Feeds& feeds, bool optimize,
             Usage use);
  OrtSession(OrtSession&&) noexcept;
  OrtSession& operator=(OrtSession&&) noexcept;
  ~OrtSession();

  // New values for the same inputs.
  void SetInputs(const Feeds& feeds);
  void Run();
  // Those of the last run.
  Outputs TakeOutputs();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

absl::StatusOr<Outputs> CatchOrtExceptions(absl::FunctionRef<Outputs()> work);

}  // namespace lathe

#endif  // EXECUTION_ONNXRUNTIME_ORT_SESSION_H_

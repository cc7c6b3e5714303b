#include "ir/eval/ort_evaluator.h"

#include <memory>

#include "execution/isolated_evaluator.h"
#include "execution/onnxruntime/ort_session.h"

namespace lathe {
namespace {

std::unique_ptr<Evaluator> CreateEvaluator(bool optimize) {
  return std::make_unique<IsolatedEvaluator>([optimize](const Program& program,
                                                        const Feeds& feeds) {
    return CatchOrtExceptions([&] {
      OrtSession session(program, feeds, optimize, OrtSession::Usage::kOnce);
      session.Run();
      return session.TakeOutputs();
    });
  });
}

}  // namespace

std::unique_ptr<Evaluator> NewOrtEvaluator() { return CreateEvaluator(false); }

std::unique_ptr<Evaluator> NewOptimizingOrtEvaluator() {
  return CreateEvaluator(true);
}

}  // namespace lathe

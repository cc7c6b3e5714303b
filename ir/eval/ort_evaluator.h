#ifndef IR_EVAL_ORT_EVALUATOR_H_
#define IR_EVAL_ORT_EVALUATOR_H_

#include <memory>

#include "execution/evaluator.h"

namespace lathe {

// ONNX Runtime on one CPU thread with its optimizations off, in a process of
// its own. Nothing starts until the first run.
std::unique_ptr<Evaluator> NewOrtEvaluator();
// The same with all its optimizations on, which have bugs of their own.
std::unique_ptr<Evaluator> NewOptimizingOrtEvaluator();

}  // namespace lathe

#endif  // IR_EVAL_ORT_EVALUATOR_H_

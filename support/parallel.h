#ifndef SUPPORT_PARALLEL_H_
#define SUPPORT_PARALLEL_H_

#include <cstddef>

#include "absl/functional/function_ref.h"

namespace lathe {

// How many threads to use for jobs that each hold `job_bytes` of memory.
size_t ChooseThreadCount(size_t job_count, size_t job_bytes);

// Calls work(job, thread) for each job, and waits for all. The caller is thread
// 0, and runs all jobs if no other thread can start.
void RunInParallel(size_t job_count, size_t thread_count,
                   absl::FunctionRef<void(size_t job, size_t thread)> work);

}  // namespace lathe

#endif  // SUPPORT_PARALLEL_H_

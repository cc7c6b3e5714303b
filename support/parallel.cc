#include "support/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace lathe {

size_t ChooseThreadCount(size_t job_count, size_t job_bytes) {
  constexpr size_t kMinJobsPerThread = 4;
  // The budget covers all threads, including the mapped pages that they read.
  constexpr size_t kMemoryBudget = size_t{72} << 20,
                   kMappedBytesPerThread = size_t{8} << 20;
  if (job_count < 2 * kMinJobsPerThread) return 1;
  // A large job is a small part of a tensor, so two at a time are allowed.
  const size_t max_thread_count =
      std::max<size_t>(kMemoryBudget / (job_bytes + kMappedBytesPerThread),
                       job_bytes <= kMemoryBudget ? 2 : 1);
  return std::min<size_t>({job_count / kMinJobsPerThread, max_thread_count,
                           std::max(std::thread::hardware_concurrency(), 1U)});
}

void RunInParallel(size_t job_count, size_t thread_count,
                   absl::FunctionRef<void(size_t job, size_t thread)> work) {
  std::atomic<size_t> next_job = 0;
  const auto run_jobs = [&](size_t thread) {
    for (size_t job = next_job++; job < job_count; job = next_job++)
      work(job, thread);
  };
  std::vector<std::future<void>> workers;
  for (size_t thread = 1; thread < thread_count; ++thread) {
    workers.push_back(std::async(std::launch::async | std::launch::deferred,
                                 run_jobs, thread));
  }
  run_jobs(0);
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace lathe

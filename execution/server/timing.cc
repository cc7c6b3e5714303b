#include "execution/server/timing.h"

#include <chrono>
#include <memory>
#include <vector>

namespace lathe::server {
namespace {

using Clock = std::chrono::steady_clock;

int64_t GetElapsedNanoseconds(Clock::time_point start) {
  return std::chrono::nanoseconds(Clock::now() - start).count();
}

void TouchCacheLines(const std::vector<char>& bytes) {
  constexpr size_t kCacheLineBytes = 64;
  const volatile char* data = bytes.data();
  for (size_t i = 0; i < bytes.size(); i += kCacheLineBytes)
    static_cast<void>(data[i]);
}

}  // namespace

TimeModelsRequest::Response TimeModels(Backend& backend,
                                       const TimeModelsRequest& request) {
  std::vector<std::unique_ptr<Session>> sessions;
  for (const Model& model : request.models) {
    sessions.push_back(backend.CreateSession(model));
    // The first run plans the memory, and the second is the first to touch it.
    sessions.back()->Run();
    sessions.back()->Run();
  }
  TimeModelsRequest::Response times(sessions.size());
  const Clock::time_point start = Clock::now();
  const std::vector<char> eviction_buffer(request.evicted_bytes, 1);
  for (int64_t run_count = 0;
       run_count < request.min_run_count ||
       GetElapsedNanoseconds(start) < request.duration_ns;
       ++run_count) {
    for (size_t i = 0; i < sessions.size(); ++i) {
      TouchCacheLines(eviction_buffer);
      const Clock::time_point run_start = Clock::now();
      sessions[i]->Run();
      times[i].push_back(GetElapsedNanoseconds(run_start));
    }
  }
  return times;
}

}  // namespace lathe::server

#ifndef TOOLS_PROGRESS_BAR_H_
#define TOOLS_PROGRESS_BAR_H_

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "support/progress.h"

namespace lathe {

// A progress line on standard error, if that is a terminal. It appears after
// one second, and the destructor clears it.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // Returns null if standard error is not a terminal.
  ProgressCallback CreateCallback();

 private:
  // Runs in `draw_thread_`, since a stage may not report progress for long.
  void RunDrawLoop();

  std::mutex mutex_;
  std::condition_variable finished_;
  bool done_ = false;
  std::string stage_;
  double fraction_ = 0;
  std::thread draw_thread_;
};

}  // namespace lathe

#endif  // TOOLS_PROGRESS_BAR_H_

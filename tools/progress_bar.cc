#include "tools/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>

#include "absl/strings/str_format.h"

namespace lathe {
namespace {

constexpr char kClearLine[] = "\r\033[K";

}  // namespace

ProgressBar::~ProgressBar() {
  if (!draw_thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    done_ = true;
  }
  finished_.notify_one();
  draw_thread_.join();
}

ProgressCallback ProgressBar::CreateCallback() {
  if (isatty(STDERR_FILENO) == 0) return nullptr;
  if (!draw_thread_.joinable())
    draw_thread_ = std::thread([this] { RunDrawLoop(); });
  return [this](std::string_view stage, double fraction) {
    const std::scoped_lock lock(mutex_);
    stage_ = stage;
    fraction_ = std::clamp(fraction, 0.0, 1.0);
  };
}

void ProgressBar::RunDrawLoop() {
  constexpr int kWidth = 30;
  const auto start = std::chrono::steady_clock::now();
  const auto is_done = [this] { return done_; };
  std::unique_lock lock(mutex_);
  if (finished_.wait_for(lock, std::chrono::seconds(1), is_done)) return;
  do {
    const std::chrono::duration<double> elapsed =
        std::chrono::steady_clock::now() - start;
    std::cerr << absl::StrFormat(
        "%s[%-*s] %3.0f%% %s (%.0f s)", kClearLine, kWidth,
        std::string(static_cast<size_t>(fraction_ * kWidth), '#'),
        100 * fraction_, stage_, elapsed.count());
  } while (!finished_.wait_for(lock, std::chrono::milliseconds(100), is_done));
  std::cerr << kClearLine;
}

}  // namespace lathe

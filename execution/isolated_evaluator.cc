#include "execution/isolated_evaluator.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "execution/execution_error.h"
#include "execution/worker_process.h"

namespace lathe {
namespace {

// Lets the address space grow by `bytes`.
void LimitMemory(int64_t bytes) {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlimit limit = {};
  getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur =
      std::min<rlim_t>(limit.rlim_max, pages * getpagesize() + bytes);
  setrlimit(RLIMIT_AS, &limit);
}

// An ExecutionError is sent as the complement of its number, in place of the
// status code that it implies.
void WriteStatus(Channel& channel, const absl::Status& status) {
  const std::optional<ExecutionError> error = GetExecutionError(status);
  channel.Write(error ? ~static_cast<int64_t>(*error)
                      : static_cast<int64_t>(status.code()));
  channel.Write(status.message());
}

absl::Status ReadStatus(Channel& channel) {
  const int64_t code = channel.ReadNumber();
  const std::string message = channel.ReadText();
  return code < 0
             ? MakeExecutionError(static_cast<ExecutionError>(~code), message)
             : absl::Status(static_cast<absl::StatusCode>(code), message);
}

// noexcept, so that nothing unwinds into the frames copied from the parent.
[[noreturn]] void ServeRequests(
    int socket, const IsolatedEvaluator::RunFunction& runtime) noexcept {
  Channel channel(DetachFromParent(socket));
  while (true) {
    const int64_t seconds = channel.ReadNumber();
    LimitMemory(std::max<int64_t>(channel.ReadNumber(), int64_t{256} << 20));
    const Program program{.bytes = channel.ReadText(),
                          .path = channel.ReadText()};
    Feeds feeds;
    for (int64_t n = channel.ReadNumber(); n > 0; --n) {
      const std::string name = channel.ReadText();
      feeds.emplace(name, channel.ReadTensor());
    }
    if (!channel.status().ok()) _exit(0);
    alarm(seconds);
    const absl::StatusOr<Outputs> outputs = runtime(program, feeds);
    alarm(0);
    WriteStatus(channel, outputs.status());
    channel.Write(outputs.ok() ? std::ssize(*outputs) : 0);
    for (const Output& output : outputs.value_or(Outputs())) {
      channel.Write(std::ssize(output));
      for (const Tensor& tensor : output) channel.Write(tensor);
    }
    channel.Flush();
  }
}

}  // namespace

IsolatedEvaluator::~IsolatedEvaluator() {
  if (channel_) StopWorker();
}

absl::Status IsolatedEvaluator::StartWorker() {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) {
    return absl::ErrnoToStatus(errno, "cannot start the runtime's process");
  }
  auto channel = std::make_unique<Channel>(sockets[0]);
  const Channel worker_end(sockets[1]);
  worker_pid_ = fork();
  if (worker_pid_ == 0) ServeRequests(sockets[1], run_function_);
  if (worker_pid_ < 0)
    return absl::ErrnoToStatus(errno, "cannot start the runtime's process");
  channel_ = std::move(channel);
  return absl::OkStatus();
}

int IsolatedEvaluator::StopWorker() {
  channel_.reset();
  return KillAndWait(worker_pid_);
}

absl::StatusOr<Outputs> IsolatedEvaluator::Run(const Program& program,
                                               const Feeds& feeds,
                                               const ExecutionLimits& limits) {
  if (!channel_) ABSL_RETURN_IF_ERROR(StartWorker());
  Channel& channel = *channel_;
  channel.Write(limits.timeout_seconds);
  channel.Write(limits.memory_bytes);
  channel.Write(program.bytes);
  channel.Write(program.path);
  channel.Write(std::ssize(feeds));
  for (const auto& [name, tensor] : feeds) {
    channel.Write(name);
    channel.Write(tensor);
  }
  channel.Flush();

  const absl::Status result = ReadStatus(channel);
  Outputs outputs(channel.ReadNumber());
  for (Output& output : outputs) {
    for (int64_t n = channel.ReadNumber(); n > 0 && channel.status().ok();
         --n) {
      output.push_back(channel.ReadTensor());
    }
  }
  if (const absl::Status channel_status = channel.status();
      !channel_status.ok()) {
    const int signal = WTERMSIG(StopWorker());
    if (!absl::IsUnavailable(channel_status)) return channel_status;
    if (signal == SIGALRM) {
      return MakeExecutionError(ExecutionError::kTimeout,
                                absl::StrCat("the runtime timed out after ",
                                             limits.timeout_seconds, " s"));
    }
    return ConvertWorkerSignal(signal);
  }
  ABSL_RETURN_IF_ERROR(result);
  return outputs;
}

}  // namespace lathe

#include "execution/runner_connection.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "execution/execution_error.h"
#include "execution/server/encoding.h"
#include "execution/server/protocol.h"
#include "execution/server/server.h"
#include "execution/worker_process.h"

namespace lathe {
namespace {

using Clock = std::chrono::steady_clock;

// A runner that sends no heartbeat for this long hangs. It includes a login.
constexpr absl::Duration kHeartbeatTimeout = absl::Seconds(15);
// How long a disconnected runner has to remove its files and exit.
constexpr absl::Duration kExitTimeout = absl::Seconds(1);
constexpr size_t kBufferBytes = size_t{64} << 10;
constexpr size_t kMaxQuotedLength = 200;

absl::Duration GetElapsedTime(Clock::time_point start) {
  return absl::FromChrono(Clock::now() - start);
}

std::string QuoteFirstLine(std::string_view text) {
  const std::string_view line = absl::StripLeadingAsciiWhitespace(text);
  return absl::StrCat(
      "\"",
      absl::CHexEscape(line.substr(
          0, std::min(line.find_first_of("\r\n"), kMaxQuotedLength / 4))),
      "\"");
}

// Without control characters.
std::string GetLastLine(std::string_view text) {
  text = absl::StripTrailingAsciiWhitespace(text);
  std::string line(text.substr(text.rfind('\n') + 1, kMaxQuotedLength));
  std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
  return line;
}

}  // namespace

RunnerConnection::RunnerConnection(std::string command)
    : command_(std::move(command)) {}

RunnerConnection::~RunnerConnection() {
  Stop();
  if (error_pipe_ >= 0) close(error_pipe_);
}

absl::StatusOr<std::unique_ptr<RunnerConnection>> RunnerConnection::Open(
    const std::string& command) {
  // Unlike a pipe, a socket can be written without the risk of SIGPIPE.
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
    return absl::ErrnoToStatus(errno, "cannot start the runtime's process");
  std::unique_ptr<RunnerConnection> connection(new RunnerConnection(command));
  connection->socket_ = sockets[0];
  const absl::Status status = command.empty()
                                  ? connection->StartWorker(sockets[1])
                                  : connection->StartCommand(sockets[1]);
  close(sockets[1]);
  ABSL_RETURN_IF_ERROR(status);
  return connection;
}

absl::Status RunnerConnection::StartWorker(int socket) {
  ABSL_ASSIGN_OR_RETURN(worker_directory_, TemporaryDirectory::Create());
  const std::string directory = worker_directory_->GetPath("");
  pid_ = fork();
  if (pid_ < 0)
    return absl::ErrnoToStatus(errno, "cannot start the runtime's process");
  if (pid_ > 0) return absl::OkStatus();
  const int descriptor = DetachFromParent(socket);
  server::Serve(descriptor, descriptor, directory);
}

absl::Status RunnerConnection::StartCommand(int socket) {
  int pipe_ends[2];
  if (pipe2(pipe_ends, O_CLOEXEC) != 0)
    return absl::ErrnoToStatus(errno, "cannot start the runner");
  error_pipe_ = pipe_ends[0];
  fcntl(error_pipe_, F_SETFL, O_NONBLOCK);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pipe_ends[1], STDERR_FILENO);
  // It stays in this process group, so that ssh can prompt on the terminal.
  std::string shell = "/bin/sh", flag = "-c";
  char* const arguments[] = {shell.data(), flag.data(), command_.data(),
                             nullptr};
  const int error =
      posix_spawn(&pid_, shell.c_str(), &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(pipe_ends[1]);
  return absl::ErrnoToStatus(error, "cannot start the runner");
}

int RunnerConnection::Stop() {
  if (socket_ >= 0) close(std::exchange(socket_, -1));
  if (pid_ <= 0) return 0;
  const pid_t pid = std::exchange(pid_, 0);
  const Clock::time_point start = Clock::now();
  while (!command_.empty() && GetElapsedTime(start) < kExitTimeout) {
    if (int status = 0; waitpid(pid, &status, WNOHANG) != 0) return status;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return KillAndWait(pid);
}

void RunnerConnection::ReadErrorOutput() {
  if (error_pipe_ < 0) return;
  char buffer[kBufferBytes];
  const ssize_t count = read(error_pipe_, buffer, sizeof(buffer));
  if (count == 0) close(std::exchange(error_pipe_, -1));
  if (count <= 0) return;
  if (error_output_.size() > kBufferBytes)
    error_output_.erase(0, error_output_.size() - kBufferBytes);
  error_output_.append(buffer, count);
}

absl::Status RunnerConnection::MakeError(std::string_view problem) {
  Stop();
  ReadErrorOutput();
  const std::string line = GetLastLine(error_output_);
  return absl::UnavailableError(absl::StrCat(
      command_.empty() ? "the runtime's process"
                       : absl::StrCat("the runner '", command_, "'"),
      " ", problem, line.empty() ? "" : "; its last message: ", line));
}

absl::Status RunnerConnection::MakeExitError() {
  const int status = Stop();
  if (WIFEXITED(status))
    return MakeError(absl::StrCat("exited with status ", WEXITSTATUS(status)));
  if (command_.empty()) return ConvertWorkerSignal(WTERMSIG(status));
  return MakeError(
      absl::StrCat("ended with a signal: ", strsignal(WTERMSIG(status))));
}

absl::StatusOr<std::optional<std::string>> RunnerConnection::TakeResponse() {
  using server::kFrameHeaderBytes;
  using server::kResponseMagic;
  while (true) {
    std::string_view rest = received_;
    if (!kResponseMagic.starts_with(rest.substr(0, kResponseMagic.size()))) {
      return MakeError(
          rest.starts_with(kResponseMagic.substr(0, kResponseMagic.size() - 1))
              ? "is from another version of GraphLathe"
              : absl::StrCat("printed ", QuoteFirstLine(rest),
                             " instead of a response"));
    }
    rest.remove_prefix(std::min(rest.size(), kResponseMagic.size()));
    uint64_t size = 0;
    if (!server::Decode(rest, size)) return std::nullopt;
    if (size > server::kMaxPayloadBytes)
      return MakeError(absl::StrCat("sent the invalid length ", size));
    if (rest.size() < size) return std::nullopt;
    std::string payload(rest.substr(0, size));
    received_.erase(0, kFrameHeaderBytes + size);
    if (!payload.empty()) return payload;
  }
}

absl::StatusOr<std::string> RunnerConnection::Call(std::string_view frame,
                                                   absl::Duration timeout) {
  constexpr int kPollMilliseconds = 20;
  const Clock::time_point start = Clock::now();
  Clock::time_point last_received = start;
  while (true) {
    pollfd descriptors[] = {{socket_, POLLIN, 0}, {error_pipe_, POLLIN, 0}};
    if (!frame.empty()) descriptors[0].events |= POLLOUT;
    // Wakes up rarely, so as not to disturb the timing.
    poll(descriptors, std::size(descriptors),
         static_cast<int>(absl::ToInt64Milliseconds(std::clamp(
             timeout - GetElapsedTime(start),
             absl::Milliseconds(kPollMilliseconds), absl::Seconds(1)))));
    if (descriptors[1].revents != 0) ReadErrorOutput();
    if (!frame.empty()) {
      const ssize_t count = send(socket_, frame.data(), frame.size(),
                                 MSG_NOSIGNAL | MSG_DONTWAIT);
      // After a failure, recv() gives the remaining output and then its end.
      frame.remove_prefix(std::max<ssize_t>(count, 0));
    }
    char buffer[kBufferBytes];
    const ssize_t count = recv(socket_, buffer, sizeof(buffer), MSG_DONTWAIT);
    if (count > 0) {
      last_received = Clock::now();
      received_.append(buffer, count);
      ABSL_ASSIGN_OR_RETURN(std::optional<std::string> payload, TakeResponse());
      if (payload) return *std::move(payload);
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
      return MakeExitError();
    }
    if (GetElapsedTime(start) > timeout) {
      return MakeExecutionError(
          ExecutionError::kTimeout,
          MakeError(absl::StrCat("timed out after ",
                                 absl::ToDoubleSeconds(timeout), " s"))
              .message());
    }
    if (!command_.empty() &&
        GetElapsedTime(last_received) > kHeartbeatTimeout) {
      return MakeError(absl::StrCat("did not respond for ",
                                    absl::ToInt64Seconds(kHeartbeatTimeout),
                                    " s"));
    }
  }
}

}  // namespace lathe

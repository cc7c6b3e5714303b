#ifndef EXECUTION_RUNNER_CONNECTION_H_
#define EXECUTION_RUNNER_CONNECTION_H_

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "ir/io/file/temporary_directory.h"

namespace lathe {

// Transfers the frames of execution/server/protocol.h to and from a child
// process, which ends with this object. Discard it after any failure.
class RunnerConnection {
 public:
  // Runs `command` in a shell. If it is empty, forks a worker as the server.
  static absl::StatusOr<std::unique_ptr<RunnerConnection>> Open(
      const std::string& command);

  RunnerConnection(const RunnerConnection&) = delete;
  RunnerConnection& operator=(const RunnerConnection&) = delete;
  ~RunnerConnection();

  // Sends `frame`, and returns the response's payload.
  absl::StatusOr<std::string> Call(std::string_view frame,
                                   absl::Duration timeout);

  // "the runner 'COMMAND' `problem`", with the last line of its stderr.
  absl::Status MakeError(std::string_view problem);

 private:
  explicit RunnerConnection(std::string command);

  absl::Status StartWorker(int socket);
  absl::Status StartCommand(int socket);
  // Removes complete frames from `received_`, up to the first response.
  absl::StatusOr<std::optional<std::string>> TakeResponse();
  void ReadErrorOutput();
  // Ends the process, and returns its wait status.
  int Stop();
  absl::Status MakeExitError();

  std::string command_;
  std::unique_ptr<TemporaryDirectory> worker_directory_;
  pid_t pid_ = 0;
  int socket_ = -1, error_pipe_ = -1;
  std::string received_, error_output_;
};

}  // namespace lathe

#endif  // EXECUTION_RUNNER_CONNECTION_H_

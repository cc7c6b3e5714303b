#include "execution/worker_process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "execution/execution_error.h"

namespace lathe {

int DetachFromParent(int socket) {
  constexpr int kSocket = 3;
  dup2(socket, kSocket);
  closefrom(kSocket + 1);
  const int null_device = open("/dev/null", O_RDWR);
  for (int standard = 0; standard < kSocket; ++standard)
    dup2(null_device, standard);
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  // Should memory run out all the same, Linux ends this process first.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  return kSocket;
}

int KillAndWait(pid_t pid) {
  kill(pid, SIGKILL);
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

absl::Status ConvertWorkerSignal(int signal) {
  if (signal == SIGKILL) {
    return MakeExecutionError(
        ExecutionError::kOutOfMemory,
        "the runtime was killed, most likely for lack of memory");
  }
  return MakeExecutionError(
      ExecutionError::kCrashed,
      absl::StrCat("the runtime crashed: ", strsignal(signal)));
}

}  // namespace lathe

// graphlathe-runner: runs models on a device for GraphLathe's --runner.

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <system_error>

#include "execution/server/server.h"

namespace {

constexpr char kUsage[] =
    "graphlathe-runner runs models for GraphLathe, which starts it and sends "
    "requests\nto its standard input. It takes no arguments. For example:\n"
    "  graphlathe calibrate board.json --runner='ssh board "
    "./graphlathe-runner'\n";

volatile std::sig_atomic_t server_pid = 0;

void ForwardSignal(int number) { kill(server_pid, number); }

// Returns the server's exit status, in the shell's convention.
int WaitForServer() {
  for (const int number : {SIGHUP, SIGINT, SIGTERM})
    std::signal(number, ForwardSignal);
  int status = 0;
  while (waitpid(server_pid, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  std::fprintf(stderr, "the runtime ended with a signal: %s\n",
               strsignal(WTERMSIG(status)));
  return 128 + WTERMSIG(status);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 || isatty(STDIN_FILENO)) {
    const bool is_help = argc > 1 && std::strcmp(argv[1], "--help") == 0;
    std::fputs(kUsage, is_help ? stdout : stderr);
    return is_help ? 0 : 2;
  }
  const char* parent = std::getenv("TMPDIR");
  std::string directory = parent && *parent ? parent : "/tmp";
  directory += "/graphlathe-runner-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr) {
    std::perror(("cannot create " + directory).c_str());
    return 1;
  }
  std::signal(SIGPIPE, SIG_IGN);
  // The server is a child, so that its files are removed even if it crashes.
  server_pid = fork();
  if (server_pid == 0) {
    // Whatever the runtime prints must not mix with the responses.
    const int output_descriptor = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    lathe::server::Serve(STDIN_FILENO, output_descriptor, directory);
  }
  if (server_pid < 0) std::perror("cannot start the server");
  const int status = server_pid < 0 ? 1 : WaitForServer();
  std::error_code ignored;
  std::filesystem::remove_all(directory, ignored);
  return status;
}

#ifndef EXECUTION_WORKER_PROCESS_H_
#define EXECUTION_WORKER_PROCESS_H_

#include <sys/types.h>

#include "absl/status/status.h"

// For the forked processes in which runtimes are loaded.

namespace lathe {

// Resets the descriptors and signals that a worker inherited, and returns the
// new descriptor of `socket`.
int DetachFromParent(int socket);

// Kills the child `pid`, and returns its wait status.
int KillAndWait(pid_t pid);

// The ExecutionError for a worker that ended with `signal`.
absl::Status ConvertWorkerSignal(int signal);

}  // namespace lathe

#endif  // EXECUTION_WORKER_PROCESS_H_

#ifndef EXECUTION_SERVER_BACKEND_H_
#define EXECUTION_SERVER_BACKEND_H_

#include <memory>
#include <string>
#include <vector>

#include "execution/server/protocol.h"

// The runtimes that the server can load. All functions throw on failure.

namespace lathe::server {

// A loaded model with its inputs.
class Session {
 public:
  virtual ~Session() = default;
  virtual void Run() = 0;
  // Those of the last run.
  virtual std::vector<OutputTensor> CopyOutputs() = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;
  // Sets the `name` and `version` of `description`.
  virtual void Describe(RuntimeDescription& description) const = 0;
  // `model` must outlive the session.
  virtual std::unique_ptr<Session> CreateSession(const Model& model) = 0;
  virtual void SaveOptimizedModel(const Model& model,
                                  const std::string& path) = 0;
};

// `library` is a handle from OpenRuntimeLibrary(). These return null if it is
// another library.
std::unique_ptr<Backend> CreateOrtBackend(void* library);
std::unique_ptr<Backend> CreateOpenVinoBackend(void* library);

}  // namespace lathe::server

#endif  // EXECUTION_SERVER_BACKEND_H_

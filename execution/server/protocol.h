#ifndef EXECUTION_SERVER_PROTOCOL_H_
#define EXECUTION_SERVER_PROTOCOL_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "execution/server/runtime_description.h"

// The messages between RunnerClient and the server.
//
// A frame is a magic string, the payload's size, and the payload. A request's
// payload is a RequestType and that request. A response's payload is an error
// message and, if that is empty, the request's Response. The server also sends
// an empty frame as a heartbeat. encoding.h defines how fields are encoded.

namespace lathe::server {

// The last character is the protocol's version. Increase it with any change.
inline constexpr std::string_view kRequestMagic = "\x7fLATHE?1";
inline constexpr std::string_view kResponseMagic = "\x7fLATHE!1";
inline constexpr size_t kFrameHeaderBytes = 16;
inline constexpr uint64_t kMaxPayloadBytes = uint64_t{1} << 32;

enum class RequestType : uint8_t {
  kLoadRuntime,
  kWriteFile,
  kRemoveDirectory,
  kTimeModels,
  kRunModel,
  kOptimizeModel,
};

struct InputTensor {
  static auto TieFields(auto& self) {
    return std::tie(self.name, self.data_type, self.dims, self.elements);
  }

  std::string name;
  int data_type = 0;  // As numbered in ONNX.
  std::vector<int64_t> dims;
  // Each element of a string tensor; otherwise one entry with the raw data.
  std::vector<std::string> elements;
};

struct OutputTensor {
  static auto TieFields(auto& self) { return std::tie(self.dims, self.bytes); }

  std::vector<int64_t> dims;
  std::string bytes;
};

// A model, its inputs and the options of its session.
struct Model {
  static auto TieFields(auto& self) {
    return std::tie(self.bytes, self.path, self.inputs, self.optimize,
                    self.thread_count);
  }

  std::string bytes;  // Unless there is a path.
  std::string path;   // Absolute, or relative to the server's directory.
  std::vector<InputTensor> inputs;
  bool optimize = true;
  int thread_count = 1;
};

// The first request of a connection.
struct LoadRuntimeRequest {
  static constexpr RequestType kType = RequestType::kLoadRuntime;
  struct Response : RuntimeDescription {
    static auto TieFields(auto& self) {
      return std::tie(self.name, self.version, self.cpu_name,
                      self.instruction_set, self.core_count, self.cache_bytes,
                      self.shared_cache_bytes);
    }
  };
  static auto TieFields(auto& self) { return std::tie(self.library); }

  std::string library;  // If empty, ONNX Runtime from the search path.
};

// Appends to a file in the server's directory, which it creates if necessary.
struct WriteFileRequest {
  static constexpr RequestType kType = RequestType::kWriteFile;
  using Response = bool;
  static auto TieFields(auto& self) { return std::tie(self.path, self.bytes); }

  std::string path, bytes;
};

// Removes a subdirectory of the server's directory.
struct RemoveDirectoryRequest {
  static constexpr RequestType kType = RequestType::kRemoveDirectory;
  using Response = bool;
  static auto TieFields(auto& self) { return std::tie(self.path); }

  std::string path;
};

// Loads and warms the models in order, then runs them in turn.
struct TimeModelsRequest {
  static constexpr RequestType kType = RequestType::kTimeModels;
  // For each model, the nanoseconds of each run.
  using Response = std::vector<std::vector<int64_t>>;
  static auto TieFields(auto& self) {
    return std::tie(self.models, self.duration_ns, self.min_run_count,
                    self.evicted_bytes);
  }

  std::vector<Model> models;
  int64_t duration_ns = 0;
  int min_run_count = 1;
  // This many other bytes pass through the caches before each run.
  size_t evicted_bytes = 0;
};

// Runs a model whose outputs are numeric tensors.
struct RunModelRequest {
  static constexpr RequestType kType = RequestType::kRunModel;
  using Response = std::vector<OutputTensor>;
  static auto TieFields(auto& self) { return std::tie(self.model); }

  Model model;
};

// Returns the graph that ONNX Runtime executes for a model, as an ONNX file.
struct OptimizeModelRequest {
  static constexpr RequestType kType = RequestType::kOptimizeModel;
  using Response = std::string;
  static auto TieFields(auto& self) { return std::tie(self.model); }

  Model model;
};

}  // namespace lathe::server

#endif  // EXECUTION_SERVER_PROTOCOL_H_

#include "execution/server/server.h"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "execution/server/backend.h"
#include "execution/server/cpu_info.h"
#include "execution/server/encoding.h"
#include "execution/server/protocol.h"
#include "execution/server/runtime_library.h"
#include "execution/server/timing.h"

namespace lathe::server {
namespace {

namespace fs = std::filesystem;

class RequestHandler {
 public:
  explicit RequestHandler(fs::path directory)
      : directory_(std::move(directory)) {}

  // Returns the response's frame.
  std::string HandlePayload(std::string_view payload) try {
    RequestType type = {};
    if (Decode(payload, type)) {
      switch (type) {
        case RequestType::kLoadRuntime:
          return Dispatch<LoadRuntimeRequest>(payload);
        case RequestType::kWriteFile:
          return Dispatch<WriteFileRequest>(payload);
        case RequestType::kRemoveDirectory:
          return Dispatch<RemoveDirectoryRequest>(payload);
        case RequestType::kTimeModels:
          return Dispatch<TimeModelsRequest>(payload);
        case RequestType::kRunModel:
          return Dispatch<RunModelRequest>(payload);
        case RequestType::kOptimizeModel:
          return Dispatch<OptimizeModelRequest>(payload);
      }
    }
    throw std::runtime_error("unknown request type");
  } catch (const std::exception& error) {
    const std::string message = error.what();
    return EncodeFrame(kResponseMagic,
                       message.empty() ? "unknown error" : message);
  }

 private:
  template <typename Request>
  std::string Dispatch(std::string_view payload) {
    Request request;
    if (!Decode(payload, request))
      throw std::runtime_error("truncated request");
    if (!backend_ && Request::kType != RequestType::kLoadRuntime)
      throw std::runtime_error("no runtime is loaded");
    return EncodeFrame(kResponseMagic, std::string(), Handle(request));
  }

  LoadRuntimeRequest::Response Handle(const LoadRuntimeRequest& request) {
    void* library = OpenRuntimeLibrary(request.library);
    backend_ = CreateOrtBackend(library);
    if (!backend_) backend_ = CreateOpenVinoBackend(library);
    if (!backend_) {
      throw std::runtime_error(
          request.library +
          " is neither ONNX Runtime nor OpenVINO's C library, libopenvino_c");
    }
    LoadRuntimeRequest::Response description;
    backend_->Describe(description);
    DescribeCpu(description);
    return description;
  }

  bool Handle(const WriteFileRequest& request) {
    const fs::path path = GetUploadPath(request.path);
    fs::create_directories(path.parent_path());
    std::ofstream file(path, std::ios::binary | std::ios::app);
    if (!(file << request.bytes << std::flush)) {
      throw std::runtime_error("cannot write " + path.string() + ": " +
                               std::strerror(errno));
    }
    return true;
  }

  bool Handle(const RemoveDirectoryRequest& request) {
    return fs::remove_all(GetUploadPath(request.path)) > 0;
  }

  TimeModelsRequest::Response Handle(TimeModelsRequest& request) {
    for (Model& model : request.models) ResolvePath(model);
    return TimeModels(*backend_, request);
  }

  RunModelRequest::Response Handle(RunModelRequest& request) {
    ResolvePath(request.model);
    const auto session = backend_->CreateSession(request.model);
    session->Run();
    return session->CopyOutputs();
  }

  std::string Handle(OptimizeModelRequest& request) {
    ResolvePath(request.model);
    const fs::path path = directory_ / "optimized.onnx";
    backend_->SaveOptimizedModel(request.model, path);
    std::ifstream file(path, std::ios::binary);
    fs::remove(path);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  fs::path GetUploadPath(const std::string& path) const {
    if (path.starts_with('/') || path.find("..") != std::string::npos)
      throw std::runtime_error(path + " is outside the runner's directory");
    return directory_ / path;
  }

  void ResolvePath(Model& model) const {
    if (!model.path.empty()) model.path = directory_ / model.path;
  }

  fs::path directory_;
  std::unique_ptr<Backend> backend_;
};

// Exits at the end of the input.
std::string ReadBytes(int descriptor, size_t size) {
  std::string bytes(size, '\0');
  for (size_t offset = 0; offset < size;) {
    const ssize_t count = read(descriptor, &bytes[offset], size - offset);
    if (count > 0) {
      offset += count;
    } else if (count == 0 || errno != EINTR) {
      _exit(0);
    }
  }
  return bytes;
}

std::string ReadPayload(int descriptor) {
  const std::string header = ReadBytes(descriptor, kFrameHeaderBytes);
  std::string_view size_field =
      std::string_view(header).substr(kRequestMagic.size());
  uint64_t size = 0;
  if (!header.starts_with(kRequestMagic) || !Decode(size_field, size) ||
      size > kMaxPayloadBytes) {
    std::fputs("the input is not a request from this version of GraphLathe\n",
               stderr);
    _exit(1);
  }
  return ReadBytes(descriptor, size);
}

// Exits if the client has disconnected.
void WriteFrame(int descriptor, std::mutex& mutex, std::string_view frame) {
  const std::scoped_lock lock(mutex);
  while (!frame.empty()) {
    const ssize_t count = write(descriptor, frame.data(), frame.size());
    if (count >= 0) {
      frame.remove_prefix(count);
    } else if (errno != EINTR) {
      _exit(0);
    }
  }
}

}  // namespace

void Serve(int input_descriptor, int output_descriptor,
           const std::string& directory) noexcept {
  constexpr std::chrono::milliseconds kHeartbeatInterval(250);
  std::mutex output_mutex;
  // Heartbeats let the client tell a slow model from a lost connection, and end
  // this process in the middle of a run once the client has disconnected.
  const std::thread heartbeat_thread([&] {
    while (true) {
      std::this_thread::sleep_for(kHeartbeatInterval);
      WriteFrame(output_descriptor, output_mutex, EncodeFrame(kResponseMagic));
    }
  });
  RequestHandler handler(directory);
  while (true) {
    WriteFrame(output_descriptor, output_mutex,
               handler.HandlePayload(ReadPayload(input_descriptor)));
  }
}

}  // namespace lathe::server

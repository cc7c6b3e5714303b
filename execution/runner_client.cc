#include "execution/runner_client.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "execution/execution_error.h"
#include "execution/runner_connection.h"
#include "execution/runtime_errors.h"
#include "execution/server/encoding.h"
#include "execution/server/protocol.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/model_io.h"

namespace lathe {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kDefaultTimeout = absl::Minutes(10);
// A smaller model is part of each request that uses it.
constexpr size_t kMinUploadBytes = size_t{64} << 10;
constexpr size_t kUploadChunkBytes = size_t{4} << 20;
constexpr size_t kMaxUploadCount = 4;
// The name of the model in the directory of Program::FromGraph(), too.
constexpr char kModelFileName[] = "model.onnx";
constexpr std::string_view kRemoteErrorPrefix = "on the runner's device: ";

std::vector<server::InputTensor> ConvertFeeds(const Feeds& feeds) {
  std::vector<server::InputTensor> inputs;
  for (const auto& [name, tensor] : feeds) {
    inputs.push_back({name, static_cast<int>(tensor.dtype()), tensor.dims(),
                      tensor.dtype() == DataType::kString
                          ? tensor.strings()
                          : std::vector{std::string(tensor.Read().view)}});
  }
  return inputs;
}

// Differs for programs with different contents.
std::string ComputeUploadKey(const Program& program) {
  if (program.path.empty())
    return absl::StrCat(std::hash<std::string>()(program.bytes));
  std::error_code ignored;
  return absl::StrCat(
      program.path, ":",
      fs::last_write_time(program.path, ignored).time_since_epoch().count());
}

}  // namespace

// One server process: typed requests, and the models uploaded to it.
class RunnerClient::Connection {
 public:
  Connection(std::unique_ptr<RunnerConnection> transport, bool is_remote)
      : transport_(std::move(transport)), is_remote_(is_remote) {}

  bool is_open() const { return transport_ != nullptr; }

  // `convert_error` makes the status for an error message of the server.
  template <typename Request>
  absl::StatusOr<typename Request::Response> Call(
      const Request& request, absl::Duration timeout,
      absl::FunctionRef<absl::Status(std::string_view)> convert_error) {
    // A failure below leaves the connection closed.
    std::unique_ptr<RunnerConnection> transport = std::move(transport_);
    ABSL_ASSIGN_OR_RETURN(
        const std::string payload,
        transport->Call(
            server::EncodeFrame(server::kRequestMagic, Request::kType, request),
            timeout));
    std::string_view rest = payload;
    std::string error;
    typename Request::Response response = {};
    if (!server::Decode(rest, error) ||
        (error.empty() && !(server::Decode(rest, response) &&
                            IsValidResponse(request, response))) ||
        !rest.empty()) {
      return transport->MakeError("sent a malformed response");
    }
    transport_ = std::move(transport);
    if (!error.empty()) return convert_error(error);
    return response;
  }

  // Makes `program` available to the server.
  absl::StatusOr<server::Model> PrepareModel(const Program& program) {
    if (program.path.empty() &&
        (!is_remote_ || program.bytes.size() < kMinUploadBytes)) {
      return server::Model{.bytes = program.bytes};
    }
    if (!is_remote_) {
      std::error_code ignored;
      return server::Model{.path = fs::absolute(program.path, ignored)};
    }
    Upload upload = {ComputeUploadKey(program)};
    if (const auto found =
            std::ranges::find(uploads_, upload.key, &Upload::key);
        found != uploads_.end()) {
      upload = *found;
      uploads_.erase(found);
    } else {
      if (uploads_.size() == kMaxUploadCount) {
        ABSL_RETURN_IF_ERROR(CallFileRequest(
            server::RemoveDirectoryRequest{uploads_[0].directory}));
        uploads_.erase(uploads_.begin());
      }
      upload.directory = absl::StrCat(next_directory_index_++, "/");
      ABSL_RETURN_IF_ERROR(UploadProgram(program, upload.directory));
    }
    uploads_.push_back(upload);
    return server::Model{.path = upload.directory + kModelFileName};
  }

 private:
  struct Upload {
    std::string key, directory;
  };

  static bool IsValidResponse(const auto&, const auto&) { return true; }
  static bool IsValidResponse(
      const server::TimeModelsRequest& request,
      const server::TimeModelsRequest::Response& times) {
    return times.size() == request.models.size() &&
           std::ranges::all_of(times, [&](const std::vector<int64_t>& runs) {
             return runs.size() == times[0].size() &&
                    std::ssize(runs) >= request.min_run_count;
           });
  }

  absl::Status CallFileRequest(const auto& request) {
    return Call(request, kDefaultTimeout,
                [](std::string_view message) {
                  return absl::ResourceExhaustedError(
                      absl::StrCat(kRemoteErrorPrefix, message));
                })
        .status();
  }

  absl::Status UploadFile(std::string_view bytes, const std::string& path) {
    size_t offset = 0;
    do {
      ABSL_RETURN_IF_ERROR(CallFileRequest(server::WriteFileRequest{
          path, std::string(bytes.substr(offset, kUploadChunkBytes))}));
      offset += kUploadChunkBytes;
    } while (offset < bytes.size());
    return absl::OkStatus();
  }

  absl::Status UploadProgram(const Program& program,
                             const std::string& directory) {
    if (program.path.empty())
      return UploadFile(program.bytes, directory + kModelFileName);
    if (!program.directory) {
      // A user's file can refer to any number of external data files.
      ABSL_ASSIGN_OR_RETURN(const Graph graph, ReadModel(program.path));
      ABSL_ASSIGN_OR_RETURN(const Program copy, Program::FromGraph(graph));
      return UploadProgram(copy, directory);
    }
    std::error_code error;
    for (const fs::path& path :
         fs::directory_iterator(program.directory->GetPath(""), error)) {
      ABSL_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
      ABSL_RETURN_IF_ERROR(
          UploadFile(file->bytes(), directory + path.filename().string()));
    }
    return absl::ErrnoToStatus(error.value(), program.path);
  }

  std::unique_ptr<RunnerConnection> transport_;
  bool is_remote_;
  std::vector<Upload> uploads_;  // The least recently used is first.
  int next_directory_index_ = 0;
};

RunnerClient::RunnerClient(RuntimeSettings settings)
    : settings_(std::move(settings)) {}
RunnerClient::RunnerClient(RunnerClient&&) noexcept = default;
RunnerClient& RunnerClient::operator=(RunnerClient&&) noexcept = default;
RunnerClient::~RunnerClient() = default;

absl::StatusOr<RunnerClient> RunnerClient::Start(
    const RuntimeSettings& settings) {
  RunnerClient client(settings);
  ABSL_RETURN_IF_ERROR(client.Connect());
  return client;
}

absl::Status RunnerClient::Connect() {
  if (connection_ && connection_->is_open()) return absl::OkStatus();
  const bool is_remote = !settings_.runner_command.empty();
  ABSL_ASSIGN_OR_RETURN(auto transport,
                        RunnerConnection::Open(settings_.runner_command));
  auto connection =
      std::make_unique<Connection>(std::move(transport), is_remote);
  ABSL_ASSIGN_OR_RETURN(
      description_,
      connection->Call(server::LoadRuntimeRequest{settings_.library},
                       absl::Minutes(1), [&](std::string_view message) {
                         return absl::FailedPreconditionError(absl::StrCat(
                             is_remote ? kRemoteErrorPrefix : "", message));
                       }));
  connection_ = std::move(connection);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::vector<double>>> RunnerClient::TimeModels(
    const std::vector<TimedModel>& models, const TimingOptions& options) {
  ABSL_RETURN_IF_ERROR(Connect());
  server::TimeModelsRequest request = {
      .duration_ns = absl::ToInt64Nanoseconds(absl::Seconds(options.seconds)),
      .min_run_count = std::max(options.min_run_count, 1),
      .evicted_bytes = options.evicted_bytes};
  for (const auto& [program, feeds] : models) {
    ABSL_ASSIGN_OR_RETURN(server::Model model,
                          connection_->PrepareModel(program));
    model.inputs = ConvertFeeds(feeds);
    model.optimize = options.optimize;
    model.thread_count = options.thread_count;
    request.models.push_back(std::move(model));
  }
  ABSL_ASSIGN_OR_RETURN(
      const auto response,
      connection_->Call(request, options.timeout,
                        description_.name == RuntimeDescription::kOpenVino
                            ? ConvertOpenVinoError
                            : ConvertOrtError));
  std::vector<std::vector<double>> times;
  times.reserve(response.size());
  for (const std::vector<int64_t>& runs : response)
    times.emplace_back(runs.begin(), runs.end());
  return times;
}

absl::StatusOr<PairTimes> RunnerClient::TimePair(
    TimedModel first, TimedModel second, int thread_count, double seconds,
    int min_run_count, absl::Duration timeout) {
  ABSL_ASSIGN_OR_RETURN(
      auto times, TimeModels({first, second}, {.optimize = settings_.optimize,
                                               .thread_count = thread_count,
                                               .seconds = seconds,
                                               .min_run_count = min_run_count,
                                               .timeout = timeout}));
  return PairTimes{std::move(times[0]), std::move(times[1])};
}

absl::StatusOr<std::vector<double>> RunnerClient::TimeModel(
    TimedModel model, const TimingOptions& options) {
  ABSL_ASSIGN_OR_RETURN(auto times, TimeModels({model}, options));
  return std::move(times[0]);
}

absl::StatusOr<Graph> RunnerClient::GetOptimizedGraph(const Graph& graph) {
  ABSL_RETURN_IF_ERROR(Connect());
  // With external data, the result would refer to files on the device.
  server::OptimizeModelRequest request;
  ABSL_ASSIGN_OR_RETURN(request.model.bytes, SerializeModel(graph));
  ABSL_ASSIGN_OR_RETURN(
      std::string bytes,
      connection_->Call(request, kDefaultTimeout, ConvertOrtError));
  return ParseModel(std::move(bytes));
}

}  // namespace lathe

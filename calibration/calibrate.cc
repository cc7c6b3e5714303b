#include "calibration/calibrate.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "calibration/fit.h"
#include "calibration/workloads.h"
#include "execution/execution_error.h"
#include "execution/sample_inputs.h"
#include "support/exceptions.h"
#include "target/registry.h"
#include "target/target.h"

namespace lathe {
namespace {

using calibration::CacheState;
using calibration::TimingSample;
using calibration::WorkloadBuilder;

// Derives the block size, and whether HardSigmoid stays in the blocked layout,
// from the runtime's optimized graph of Conv(HardSigmoid(Conv(x))).
absl::StatusOr<Runtime> ProbeOnnxRuntime(RunnerClient& client) {
  WorkloadBuilder builder(0);
  const ValueId wide =
      builder.AddConv(builder.AddInput({1, 64, 4, 4}), 64, {1, 1});
  const ValueId gated =
      builder.Add(Op::kMul, {wide, builder.Add(Op::kHardSigmoid, {wide})});
  ABSL_ASSIGN_OR_RETURN(const Graph graph,
                        client.GetOptimizedGraph(builder.BuildGraph(
                            builder.AddConv(gated, 1, {1, 1}))));
  Runtime runtime{.name = "onnxruntime " + client.description().version,
                  .optimizes = true};
  int conversion_count = 0;
  for (const NodeId id : graph.GetAllNodes()) {
    const Node& node = graph.node(id);
    conversion_count += node.op_type().starts_with("Reorder") ? 1 : 0;
    const Tensor* weight = graph.constant(node.input(1));
    if (weight && node.domain().ends_with("nchwc"))
      runtime.channel_block_size = static_cast<int>(weight->dims()[0]);
  }
  // A block size of 16 implies AVX-512, which has twice as many registers.
  runtime.conv_tile_size = runtime.channel_block_size > 8 ? 6 : 3;
  runtime.blocks_more_operators = conversion_count == 2;
  return runtime;
}

// The built-in profile nearest to the device of `client`, with its runtime and
// caches.
absl::StatusOr<Profile> CreateInitialProfile(RunnerClient& client) {
  const RuntimeDescription& device = client.description();
  const bool is_openvino = device.name == RuntimeDescription::kOpenVino;
  ABSL_ASSIGN_OR_RETURN(
      const Target target,
      Target::FromName(is_openvino ? "openvino"
                                   : "ort-" + device.instruction_set));
  Profile profile = target.profiles[0];
  if (is_openvino) {
    profile.runtime.name = "openvino " + device.version;
  } else {
    ABSL_ASSIGN_OR_RETURN(profile.runtime, ProbeOnnxRuntime(client));
  }
  if (device.cache_bytes > 0)
    profile.cache_bytes = static_cast<double>(device.cache_bytes);
  // A process gets only a part of a server's larger cache.
  if (device.shared_cache_bytes > device.cache_bytes) {
    profile.shared_cache_bytes =
        std::min(profile.shared_cache_bytes,
                 static_cast<double>(device.shared_cache_bytes));
  }
  return profile;
}

// The nanoseconds of an undisturbed run of `graph`, or empty if the runtime
// rejects it: a user's build may lack some operators.
absl::StatusOr<std::optional<double>> TimeWorkload(
    RunnerClient& client, const Graph& graph,
    const RunnerClient::TimingOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Program program, Program::FromGraph(graph));
  ABSL_ASSIGN_OR_RETURN(const Feeds feeds, GenerateInputs(graph, {}));
  absl::StatusOr<std::vector<double>> times =
      client.TimeModel({program, feeds}, options);
  if (absl::IsFailedPrecondition(times.status()) ||
      GetExecutionError(times.status()) == ExecutionError::kOutOfMemory)
    return std::nullopt;
  ABSL_RETURN_IF_ERROR(times.status());
  // Other programs can only add to a time.
  absl::c_sort(*times);
  return (*times)[times->size() / 4];
}

// Times each workload once more, at new sizes.
absl::Status MeasureWorkloads(const Profile& profile, RunnerClient& client,
                              uint32_t& seed,
                              std::vector<TimingSample>& samples) {
  constexpr double kSecondsPerWorkload = 0.004;
  const Target optimizing = Target::FromProfile(profile);
  Target plain = optimizing;
  // OpenVINO's optimizations cannot be disabled.
  if (client.description().name != RuntimeDescription::kOpenVino)
    plain.profiles[0].runtime = {};
  for (const auto get_workloads :
       {calibration::GetLayerWorkloads, calibration::GetSweepWorkloads}) {
    for (const calibration::Workload workload : get_workloads()) {
      WorkloadBuilder builder(++seed);
      // In a real model, other layers have evicted_bytes a layer's weights.
      if (get_workloads == calibration::GetLayerWorkloads)
        builder.cache_state = CacheState::kCoreCold;
      const Graph graph = builder.BuildGraph(workload(builder));
      const double evicted_bytes =
          builder.cache_state == CacheState::kWarm ? 0
          : builder.cache_state == CacheState::kCoreCold
              ? 2 * profile.cache_bytes
              : 2 * profile.shared_cache_bytes;
      ABSL_ASSIGN_OR_RETURN(
          const std::optional<double> nanoseconds,
          TimeWorkload(client, graph,
                       {.optimize = builder.optimized,
                        .thread_count = client.settings().thread_count,
                        .seconds = kSecondsPerWorkload,
                        .evicted_bytes = static_cast<size_t>(evicted_bytes)}));
      if (!nanoseconds) continue;
      samples.push_back(
          {CreateCostModel(graph, builder.optimized ? optimizing : plain)
               .ListKernels(graph, 0),
           graph.info().stored_bytes + static_cast<int64_t>(evicted_bytes),
           builder.cache_state});
      samples.back().nanoseconds = *nanoseconds;
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Calibration> Calibrate(const CalibrationOptions& options) try {
  const auto start = std::chrono::steady_clock::now();
  ABSL_ASSIGN_OR_RETURN(RunnerClient client,
                        RunnerClient::Start(options.runtime));
  ABSL_ASSIGN_OR_RETURN(Profile profile, CreateInitialProfile(client));
  profile.name = options.name;
  profile.measured = true;
  profile.threads = options.runtime.thread_count;
  std::vector<TimingSample> samples;
  uint32_t seed = 0;
  double elapsed_fraction = 0;
  do {
    if (options.progress) options.progress("Timing kernels", elapsed_fraction);
    ABSL_RETURN_IF_ERROR(MeasureWorkloads(profile, client, seed, samples));
    elapsed_fraction =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
            .count() /
        options.seconds;
  } while (elapsed_fraction < 1);
  if (samples.empty())
    return absl::FailedPreconditionError(
        "the runtime ran none of the workloads");
  std::vector<double> errors = FitRates(samples, profile);
  for (double& error : errors) error = std::abs(error);
  absl::c_sort(errors);
  return Calibration{std::move(profile), static_cast<int>(samples.size()),
                     errors[errors.size() / 2]};
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

}  // namespace lathe

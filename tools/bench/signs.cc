#include <algorithm>
#include <array>
#include <cstdint>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cost/kernel.h"
#include "execution/sample_inputs.h"
#include "ir/eval/ort_evaluator.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/model_io.h"
#include "ir/ops/op_info.h"
#include "nlohmann/json.hpp"
#include "passes/driver/measuring/inverted_decisions.h"
#include "passes/driver/optimize.h"
#include "passes/driver/verified_run.h"
#include "tools/command_line.h"

namespace lathe {
namespace {

// A decision counts if it changes the measured time by more than this ratio.
constexpr double kMinSpeedup = 1.05;
constexpr double kMeasurementSeconds = 0.12;
// Larger models would take most of the time, and add few decisions.
constexpr double kMaxModelTimeNs = 60e6;
constexpr int64_t kMaxModelBytes = 40 << 20;

constexpr const char* kPredictorNames[] = {"cost model", "nodes", "FLOPs"};
using Scores = std::array<double, std::size(kPredictorNames)>;

// Returns one score per entry of kPredictorNames. Lower predicts faster.
Scores ComputeScores(const Graph& graph, const Target& target) {
  const Snapshot snapshot = Snapshot::FromGraph(graph, target);
  double flops = 0;
  for (const NodeId id : graph.GetAllNodes()) {
    const Node& node = graph.node(id);
    const double macs = EstimateKernel(graph, node).value_or(Kernel{}).macs;
    const bool is_arithmetic = IsPointwise(node.op) ||
                               IsBroadcasting(node.op) ||
                               IsReduction(node.op) || IsSoftmax(node.op) ||
                               node.op == Op::kBatchNormalization ||
                               node.op == Op::kLayerNormalization;
    const double elements =
        std::max(graph.type(node.input(0)).GetSampleElementCount(),
                 graph.type(node.output()).GetSampleElementCount())
            .value_or(0);
    flops += 2 * macs + (is_arithmetic ? elements : 0);
  }
  return {snapshot.predicted_ms, static_cast<double>(snapshot.nodes()), flops};
}

class DecisionBenchmark {
 public:
  DecisionBenchmark(Target target, std::string library)
      : target_(std::move(target)), settings_{std::move(library)} {}

  absl::Status AddSuite(const std::string& directory) {
    ABSL_ASSIGN_OR_RETURN(const auto manifest,
                          MappedFile::Open(directory + "/manifest.json"));
    for (const auto& entry : nlohmann::json::parse(manifest->bytes())) {
      const std::string file = entry["file"];
      if (!file.ends_with(".onnx")) continue;
      ShapeMap shapes;
      for (const auto& [name, input] : entry["inputs"].items())
        shapes[name] = input["shape"].get<Ints>();
      ABSL_ASSIGN_OR_RETURN(Graph graph,
                            ReadModel(absl::StrCat(directory, "/", file)));
      ABSL_RETURN_IF_ERROR(SetInputShapes(graph, {}, shapes));
      FreezeListedWeights(graph);
      if (const absl::Status status = AddModel(file, graph); !status.ok())
        std::cerr << file << ": " << status.message() << "\n";
    }
    return absl::OkStatus();
  }

  void PrintSummary() const {
    std::cout << timed_count_ << " decisions timed, " << significant_count_
              << " with an effect over 5%.\n";
    for (size_t i = 0; i < correct_counts_.size(); ++i)
      std::cout << absl::StrFormat(
          "%s: %.0f correct, %.1f%%\n", kPredictorNames[i], correct_counts_[i],
          100 * correct_counts_[i] / significant_count_);
  }

 private:
  absl::Status AddModel(const std::string& name, const Graph& graph) {
    if (graph.info().stored_bytes > kMaxModelBytes) return absl::OkStatus();
    const std::vector<Pass> passes = DefaultPipeline();
    const PipelineRun chosen = PipelineRun::FromPasses(
        graph, passes, {.target = target_, .evaluator = evaluator_.get()});
    const double time = chosen.result.nanoseconds;
    if (time > kMaxModelTimeNs) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const Feeds feeds, GenerateInputs(graph, {}));
    ABSL_ASSIGN_OR_RETURN(const Program program,
                          Program::FromGraph(chosen.graph));
    ABSL_ASSIGN_OR_RETURN(RunnerClient client, RunnerClient::Start(settings_));
    const Scores before = ComputeScores(chosen.graph, target_);
    for (const InvertedDecision& inverted : CollectInvertedDecisions(
             chosen.result.remarks, (kMinSpeedup - 1) * time)) {
      const PipelineRun alternative = PipelineRun::FromPasses(
          graph, passes, inverted.ApplyToOptions(chosen.options));
      const Scores after = ComputeScores(alternative.graph, target_);
      // Other rewrites reached the same graph.
      if (after == before) continue;
      ABSL_ASSIGN_OR_RETURN(const Program other,
                            Program::FromGraph(alternative.graph));
      ABSL_ASSIGN_OR_RETURN(
          const Speedup speedup,
          MeasureSpeedup(client, {other, feeds}, {program, feeds},
                         kMeasurementSeconds));
      ++timed_count_;
      if (!speedup.IsMeasurable() ||
          std::max(speedup.ratio, 1 / speedup.ratio) <= kMinSpeedup)
        continue;
      ++significant_count_;
      for (size_t i = 0; i < correct_counts_.size(); ++i)
        correct_counts_[i] +=
            (speedup.ratio > 1 ? before[i] < after[i] : before[i] > after[i])
                ? 1
                : 0;
      std::cout
          << absl::StrFormat(
                 "%s: %s %s at %d sites: predicted %.2fx, measured %.2fx\n",
                 name, inverted.was_applied ? "applied" : "declined",
                 inverted.rewrite, inverted.keys.size(), after[0] / before[0],
                 speedup.ratio)
          << std::flush;
    }
    return absl::OkStatus();
  }

  Target target_;
  RuntimeSettings settings_;
  std::unique_ptr<Evaluator> evaluator_ = NewOrtEvaluator();
  int timed_count_ = 0, significant_count_ = 0;
  Scores correct_counts_ = {};
};

int Main(int argc, char** argv) {
  std::string profile, library;
  std::vector<std::string> suites;
  CommandLine command_line("signs",
                           "Inverts the gate's decisions, times both versions, "
                           "and counts the correct predictions.");
  command_line.AddString("PROFILE", profile,
                         "A profile calibrated on this machine");
  command_line.AddStringList(
      "--suites", suites, "Directories of models, each with a manifest.json");
  command_line.AddString("--runtime", library,
                         "The ONNX Runtime library that was calibrated");
  return command_line.Run(argc, argv, [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Target target, Target::FromName(profile));
    DecisionBenchmark benchmark(std::move(target), library);
    for (const std::string& suite : suites)
      ABSL_RETURN_IF_ERROR(benchmark.AddSuite(suite));
    benchmark.PrintSummary();
    return absl::OkStatus();
  });
}

}  // namespace

}  // namespace lathe

int main(int argc, char** argv) { return lathe::Main(argc, argv); }

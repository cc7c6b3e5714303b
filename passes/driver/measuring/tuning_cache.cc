#include "passes/driver/measuring/tuning_cache.h"

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/io/file/atomic_file.h"
#include "ir/io/file/mapped_file.h"
#include "nlohmann/json.hpp"

namespace lathe {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Speedup, ratio, low, high, before_ms,
                                   after_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InvertedDecision, rewrite, was_applied, keys)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement::Trial, rewrite, was_applied,
                                   location_count, speedup, kept)
NLOHMANN_JSON_SERIALIZE_ENUM(Measurement::Fallback,
                             {{Measurement::Fallback::kNone, "none"},
                              {Measurement::Fallback::kPortable, "portable"},
                              {Measurement::Fallback::kOriginal, "original"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, runtime, thread_counts,
                                   speedups, used_regions, fallback, trials,
                                   additional_speedups)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TuningResult, adopted_decisions, measurement)

namespace {

constexpr char kFormat[] = "graphlathe-measurement";
constexpr int kVersion = 2;

// FNV-1a. Abseil's hashes differ between processes.
class StableHasher {
 public:
  template <typename... Parts>
  void AddParts(const Parts&... parts) {
    for (const char byte : (absl::StrCat(parts, "\n") + ...))
      state_ = (state_ ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  }
  uint64_t state() const { return state_; }

 private:
  uint64_t state_ = 0xcbf29ce484222325;
};

// Covers all that affects times. The values of weights do not.
void HashGraph(const Graph& graph, StableHasher& hasher) {
  hasher.AddParts(graph.opset());
  if (const auto& types = graph.info().allowed_operators)
    hasher.AddParts(absl::StrJoin(*types, ","));
  for (const NodeId id : graph.GetAllNodes()) {
    const Node& node = graph.node(id);
    hasher.AddParts(node.op_type(), GetNodeLabel(graph, id));
    for (const Attribute& attribute : node.attributes.AsSpan()) {
      hasher.AddParts(
          attribute.name, node.attributes.GetInt(attribute.name, 0),
          node.attributes.GetString(attribute.name, ""),
          absl::StrJoin(node.attributes.GetInts(attribute.name), ","));
    }
    for (const ValueId operand : node.inputs) {
      const Type& type = graph.type(operand);
      hasher.AddParts(
          operand.index(), graph.constant(operand) != nullptr, type.ToString(),
          absl::StrJoin(GetSampleSizes(type.shape.value_or(Shape())), ","));
    }
  }
}

std::filesystem::path FindCacheDirectory() {
  constexpr std::pair<const char*, const char*> kLocations[] = {
      {"GRAPHLATHE_CACHE", ""},
      {"XDG_CACHE_HOME", "graphlathe"},
      {"HOME", ".cache/graphlathe"}};
  for (const auto& [variable, subdirectory] : kLocations) {
    const char* base = std::getenv(variable);
    if (base != nullptr && *base != '\0')
      return std::filesystem::path(base) / subdirectory / "measurements";
  }
  return {};
}

}  // namespace

TuningCacheEntry::TuningCacheEntry(const Graph& graph,
                                   const OptimizeOptions& options,
                                   const RuntimeDescription& runtime,
                                   const std::vector<int>& thread_counts) {
  const std::filesystem::path directory = FindCacheDirectory();
  if (directory.empty()) return;
  StableHasher hasher;
  hasher.AddParts(kVersion, runtime.name, runtime.version, runtime.cpu_name,
                  absl::StrJoin(thread_counts, ","), options.runner_command,
                  options.runtime_library, options.measure,
                  options.measure_budget_seconds,
                  options.max_rewrites.value_or(-1), options.target.specific);
  for (const std::string& domain : options.target.allowed_domains)
    hasher.AddParts(domain);
  for (const Profile& profile : options.target.profiles)
    hasher.AddParts(ProfileToJson(profile));
  for (const Pass& pass : options.passes) {
    for (const Rewrite& rewrite : pass.rewrites)
      hasher.AddParts(pass.name, rewrite.name);
  }
  for (int set = 0; set < graph.info().sample_set_count; ++set) {
    const ScopedSampleSet scope(set);
    HashGraph(graph, hasher);
  }
  path_ = directory /
          absl::StrCat(absl::Hex(hasher.state(), absl::kZeroPad16), ".json");
}

std::optional<TuningResult> TuningCacheEntry::Load() const try {
  const auto file = MappedFile::Open(path_);
  if (!file.ok()) return std::nullopt;
  const auto json = nlohmann::json::parse((*file)->bytes());
  if (json.at("format") != kFormat || json.at("version") != kVersion)
    return std::nullopt;
  auto result = json.get<TuningResult>();
  const Measurement& measurement = result.measurement;
  const auto is_complete = [&](const std::vector<Speedup>& speedups) {
    return !speedups.empty() &&
           speedups.size() == measurement.thread_counts.size();
  };
  if (!is_complete(measurement.speedups) ||
      !absl::c_all_of(measurement.additional_speedups, is_complete))
    return std::nullopt;
  return result;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

absl::Status TuningCacheEntry::Store(const TuningResult& result) const {
  if (path_.empty())
    return absl::NotFoundError("neither GRAPHLATHE_CACHE nor HOME is set");
  nlohmann::json json = result;
  json["format"] = kFormat;
  json["version"] = kVersion;
  std::error_code reported_by_write;
  std::filesystem::create_directories(
      std::filesystem::path(path_).parent_path(), reported_by_write);
  return WriteFile(path_, json.dump(1, ' ', false,
                                    nlohmann::json::error_handler_t::replace));
}

}  // namespace lathe

#include "fuzz/graph_fuzzer.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "fuzz/generator.h"
#include "fuzz/oracle.h"
#include "fuzz/quantization_oracle.h"
#include "fuzz/reducer.h"
#include "ir/eval/ort_evaluator.h"
#include "ir/io/model_io.h"
#include "passes/driver/report.h"
#include "target/registry.h"
#include "target/target.h"

namespace lathe::fuzz {
namespace {

// The probability of a pass is proportional to its rewrite count.
const Pass& ChoosePass(ChoiceSource& choices, const std::vector<Pass>& passes) {
  std::vector<const Pass*> candidates;
  for (const Pass& pass : passes) {
    candidates.insert(candidates.end(),
                      std::max<size_t>(pass.rewrites.size(), 1), &pass);
  }
  return *candidates[choices.ChooseInt(
      0, static_cast<int>(candidates.size()) - 1)];
}

OracleOptions ChooseOracleOptions(ChoiceSource& choices,
                                  const std::vector<Pass>& passes,
                                  Evaluator& evaluator,
                                  Evaluator& optimizing_evaluator) {
  OracleOptions oracle_options{.passes = passes,
                               .options = {.evaluator = &evaluator}};
  if (choices.ChooseBool())
    oracle_options.passes = {ChoosePass(choices, passes)};
  const std::vector<Profile> profiles = Target::Portable().profiles;
  const Profile& profile =
      profiles[choices.ChooseInt(0, static_cast<int>(profiles.size()) - 1)];
  if (!choices.ChooseOneIn(3) || oracle_options.passes[0].target_specific) {
    oracle_options.options.target = Target::FromProfile(profile);
  } else if (!GetRuntimeCapabilities(profile).fuses_operators) {
    oracle_options.options.target = CreateTensorFlowTarget();
  } else if (choices.ChooseBool()) {
    oracle_options.options.target = Target::Ort();
  }
  if (choices.ChooseOneIn(4)) {
    Target& target = oracle_options.options.target;
    target = target.WithAllowedDomains({std::string(kMicrosoftDomain)})
                 .value_or(target);
  }
  // As after a change of layout.
  if (oracle_options.passes.size() == 1 &&
      oracle_options.passes[0].name == "sink-transposes" &&
      choices.ChooseOneIn(3)) {
    oracle_options.options.target =
        Target::FromProfile(profile).WithTransposeCostsOnly();
    oracle_options.transpose_costs_only = true;
  }
  if (choices.ChooseBool()) {
    oracle_options.options.skip_profitability_check = true;
    oracle_options.options.max_rewrites = choices.ChooseInt(1, 40);
  }
  oracle_options.optimizing_evaluator = &optimizing_evaluator;
  oracle_options.empty_batch = choices.ChooseOneIn(4);
  oracle_options.input_kind =
      choices.ChooseValue({InputKind::kUniform, InputKind::kIntegers,
                           InputKind::kConstant, InputKind::kNonFinite});
  if (oracle_options.input_kind == InputKind::kNonFinite) {
    // Remove the rewrites that assume finite model inputs.
    for (Pass& pass : oracle_options.passes) {
      std::erase_if(pass.rewrites, [](const Rewrite& rewrite) {
        return rewrite.assumes_finite;
      });
    }
  }
  return oracle_options;
}

std::string GetCheckName(const std::optional<std::string>& failure) {
  return failure ? failure->substr(0, failure->find(':')) : "";
}

std::string FormatTextCase(const std::string& model,
                           const OracleOptions& oracle_options) {
  const OracleResult oracle_result = RunOracle(model, oracle_options);
  std::string text = absl::StrCat(
      "=== found by fuzzing\n# ",
      SanitizeForTerminal(oracle_result.failure.value_or("")), "\n");
  for (const Remark& remark : oracle_result.remarks) {
    if (remark.applied)
      absl::StrAppend(&text, "# ", SanitizeForTerminal(remark.ToString()),
                      "\n");
  }
  const auto append_name = [](std::string* out, const Pass& pass) {
    *out += pass.name;
  };
  absl::StrAppend(
      &text, "passes: ", absl::StrJoin(oracle_options.passes, ",", append_name),
      "\ntarget: ", oracle_options.options.target.name, "\n");
  if (oracle_options.input_kind != InputKind::kUniform)
    absl::StrAppend(
        &text, "inputs: ", GetInputKindName(oracle_options.input_kind), "\n");
  for (const std::string& domain :
       oracle_options.options.target.allowed_domains)
    absl::StrAppend(&text, "domain: ", domain, "\n");
  if (oracle_options.transpose_costs_only) text += "prices: transposes\n";
  if (oracle_options.options.skip_profitability_check)
    absl::StrAppend(&text, "ungated: ", *oracle_options.options.max_rewrites,
                    "\n");
  const absl::StatusOr<Graph> graph = ParseModel(model);
  const absl::StatusOr<std::string> printed =
      graph.ok() ? PrintModel(*graph) : graph.status();
  return text + (printed.ok()
                     ? *printed
                     : absl::StrCat("# ", printed.status().message(), "\n"));
}

GraphFuzzer* active_fuzzer = nullptr;

void ReportStatisticsAtExit() {
  std::cerr << active_fuzzer->FormatStatistics();
  // Replaying one input cannot fire every rewrite.
  constexpr int kMinRunCountForCoverage = 5000;
  if (active_fuzzer->run_count() < kMinRunCountForCoverage ||
      active_fuzzer->ListUnfiredRewrites().empty())
    return;
  std::cerr << "Never fired: "
            << absl::StrJoin(active_fuzzer->ListUnfiredRewrites(), ", ")
            << "\n";
  _exit(1);
}

}  // namespace

GraphFuzzer::GraphFuzzer(Options options)
    : options_(std::move(options)),
      evaluator_(NewOrtEvaluator()),
      optimizing_evaluator_(NewOptimizingOrtEvaluator()) {
  for (const Pass& pass : options_.passes) {
    for (const Rewrite& rewrite : pass.rewrites)
      fire_counts_[pass.name + "/" + rewrite.name] = 0;
  }
}

std::optional<std::string> GraphFuzzer::Run(std::string_view bytes) {
  ChoiceSource choices(bytes);
  const OracleOptions oracle_options = ChooseOracleOptions(
      choices, options_.passes, *evaluator_, *optimizing_evaluator_);
  ++run_count_;
  const absl::StatusOr<std::string> model =
      GenerateModel(choices, options_.patterns, options_.models);
  if (!model.ok()) return std::nullopt;
  const OracleResult oracle_result = RunOracle(*model, oracle_options);
  valid_count_ += oracle_result.valid ? 1 : 0;
  for (const Remark& remark : oracle_result.remarks)
    fire_counts_[remark.pass + "/" + remark.rewrite] += remark.applied ? 1 : 0;
  if (!oracle_result.failure)
    return oracle_result.valid ? FuzzQuantization(*model) : std::nullopt;
  const auto fails_same_check = [&](const std::string& smaller) {
    return GetCheckName(RunOracle(smaller, oracle_options).failure) ==
           GetCheckName(oracle_result.failure);
  };
  return FormatTextCase(ReduceModel(*model, fails_same_check), oracle_options);
}

std::optional<std::string> GraphFuzzer::FuzzQuantization(
    const std::string& model) {
  // The check loads many models, so few graphs get it. The model decides, so
  // that an input always has the same meaning.
  const size_t hash = std::hash<std::string>()(model);
  if (hash % options_.quantization_period != 0) return std::nullopt;
  const std::string bytes = absl::StrCat(hash);
  const absl::StatusOr<bool> is_quantized =
      CheckQuantization(model, ChoiceSource(bytes));
  quantized_count_ += is_quantized.value_or(false) ? 1 : 0;
  if (is_quantized.ok()) return std::nullopt;
  return absl::StrCat(
      "# quantization: ", SanitizeForTerminal(is_quantized.status().message()),
      "\n", PrintModel(*ParseModel(model)).value_or(""));
}

std::string GraphFuzzer::FormatStatistics() const {
  std::string text = absl::StrFormat(
      "%d graphs, %.1f%% valid, %d quantized. Rewrites fired:\n", run_count_,
      100 * GetValidFraction(), quantized_count_);
  for (const auto& [name, count] : fire_counts_)
    absl::StrAppendFormat(&text, "%9d %s\n", count, name);
  return text;
}

std::vector<std::string> GraphFuzzer::ListUnfiredRewrites() const {
  std::vector<std::string> names;
  for (const auto& [name, count] : fire_counts_) {
    if (count == 0) names.push_back(name);
  }
  return names;
}

int FuzzOneInput(const uint8_t* data, size_t size,
                 GraphFuzzer::Options (*make_options)()) {
  if (active_fuzzer == nullptr) {
    GraphFuzzer::Options options = make_options();
    const char* model_paths = std::getenv("GRAPHLATHE_FUZZ_MODELS");
    for (const std::string_view path : absl::StrSplit(
             model_paths ? model_paths : "", '\n', absl::SkipEmpty())) {
      absl::StatusOr<Graph> model = ReadModel(std::string(path));
      if (!model.ok()) {
        std::cerr << model.status().message() << "\n";
        _exit(1);
      }
      options.models.push_back(*std::move(model));
    }
    active_fuzzer = new GraphFuzzer(std::move(options));
    std::atexit(ReportStatisticsAtExit);
  }
  if (const auto failure =
          active_fuzzer->Run({reinterpret_cast<const char*>(data), size})) {
    std::cerr << "\n" << *failure << "\n";
    std::abort();
  }
  return 0;
}

}  // namespace lathe::fuzz

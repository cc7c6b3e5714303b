// The graph fuzzer on pseudo-random bytes, without libFuzzer or sanitizers: it
// needs no build of its own, and a seed always gives the same graphs.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <optional>
#include <random>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fuzz/generator.h"
#include "fuzz/graph_fuzzer.h"
#include "ir/io/file/atomic_file.h"
#include "ir/io/model_io.h"
#include "target/target.h"
#include "tools/command_line.h"

namespace lathe::fuzz {
namespace {

struct Arguments {
  std::optional<int> seed = 1, runs = 8000, seconds, quantization_period;
  bool keep_going = false;
  std::string corpus_directory, first_inputs_directory;
};

std::string GenerateRandomBytes(std::mt19937& random) {
  std::string bytes(256, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

// Valid inputs for the reader fuzzers to start from.
absl::Status WriteCorpus(const std::string& directory, std::mt19937& random) {
  constexpr size_t kModelCount = 400, kMaxModelBytes = 3000;
  for (size_t written = 0; written < kModelCount;) {
    ABSL_ASSIGN_OR_RETURN(
        const std::string model,
        GenerateModel(ChoiceSource(GenerateRandomBytes(random))));
    const absl::StatusOr<Graph> graph = ParseModel(model);
    const absl::StatusOr<std::string> text =
        graph.ok() ? PrintModel(*graph) : graph.status();
    if (model.size() > kMaxModelBytes || !text.ok()) continue;
    if (const auto graph_def = SerializeGraphDef(*graph); graph_def.ok()) {
      ABSL_RETURN_IF_ERROR(WriteFile(
          absl::StrCat(directory, "/graphdef/", written), *graph_def));
    }
    ABSL_RETURN_IF_ERROR(
        WriteFile(absl::StrCat(directory, "/binary/", written), model));
    ABSL_RETURN_IF_ERROR(
        WriteFile(absl::StrCat(directory, "/text/", written++), *text));
  }
  return WriteFile(directory + "/profile/0",
                   ProfileToJson(GetBuiltInProfiles().front()));
}

absl::Status RunFuzzer(const Arguments& arguments) {
  std::mt19937 random(*arguments.seed);
  if (!arguments.corpus_directory.empty())
    return WriteCorpus(arguments.corpus_directory, random);
  GraphFuzzer::Options options;
  options.quantization_period = std::max(
      arguments.quantization_period.value_or(options.quantization_period), 1);
  GraphFuzzer fuzzer(std::move(options));
  const auto deadline = std::chrono::steady_clock::now() +
                        std::chrono::seconds(arguments.seconds.value_or(0));
  int failure_count = 0;
  while (arguments.seconds ? std::chrono::steady_clock::now() < deadline
                           : fuzzer.run_count() < *arguments.runs) {
    const std::string bytes = GenerateRandomBytes(random);
    const size_t unfired_count = fuzzer.ListUnfiredRewrites().size();
    const std::optional<std::string> failure = fuzzer.Run(bytes);
    if (!arguments.first_inputs_directory.empty() &&
        fuzzer.ListUnfiredRewrites().size() < unfired_count)
      ABSL_RETURN_IF_ERROR(
          WriteFile(absl::StrCat(arguments.first_inputs_directory, "/first-",
                                 fuzzer.run_count()),
                    bytes));
    if (!failure) continue;
    std::cout << *failure << std::flush;
    ++failure_count;
    if (!arguments.keep_going)
      return absl::InternalError(
          absl::StrCat("graph ", fuzzer.run_count(), " failed"));
  }
  std::cout << fuzzer.FormatStatistics();
  if (failure_count > 0)
    return absl::InternalError(absl::StrCat(failure_count, " graphs failed"));
  if (!fuzzer.ListUnfiredRewrites().empty()) {
    return absl::InternalError(
        "never fired: " + absl::StrJoin(fuzzer.ListUnfiredRewrites(), ", "));
  }
  return fuzzer.GetValidFraction() > 0.9
             ? absl::OkStatus()
             : absl::InternalError(absl::StrCat(
                   "the fraction of valid graphs is ",
                   fuzzer.GetValidFraction(), ", but must exceed 0.9"));
}

}  // namespace
}  // namespace lathe::fuzz

int main(int argc, char** argv) {
  lathe::fuzz::Arguments arguments;
  lathe::CommandLine command_line(
      "seeded", "Fuzzes the passes on reproducible random graphs.");
  command_line.AddCount("--seed", arguments.seed,
                        "The random seed (default 1)");
  command_line.AddCount("--runs", arguments.runs,
                        "The number of graphs (default 8000)");
  command_line.AddCount("--seconds", arguments.seconds,
                        "Run for this long instead");
  command_line.AddCount("--quantization-period", arguments.quantization_period,
                        "Also quantize one graph in this many (default 64)");
  command_line.AddSwitch("--keep-going", arguments.keep_going,
                         "Continue after a failure");
  command_line.AddString(
      "--write-firsts", arguments.first_inputs_directory,
      "Write the first input on which each rewrite fires to this directory");
  command_line.AddString(
      "--write-corpus", arguments.corpus_directory,
      "Only write seed inputs for the reader fuzzers to this directory");
  return command_line.Run(argc, argv,
                          [&] { return lathe::fuzz::RunFuzzer(arguments); });
}

#ifndef FUZZ_GRAPH_FUZZER_H_
#define FUZZ_GRAPH_FUZZER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "execution/evaluator.h"
#include "fuzz/patterns/patterns.h"
#include "passes/passes.h"

namespace lathe::fuzz {

// Decodes the fuzzer's input into a model, a selection of passes and a target,
// and checks the optimized model. Each pass runs alone and in the pipeline, on
// every built-in target, and with and without the profitability check.
class GraphFuzzer {
 public:
  struct Options {
    std::vector<Pass> passes = DefaultPipeline();
    std::vector<Pattern> patterns;  // In addition to the built-in ones.
    std::vector<Graph> models;      // Generated graphs extend these.
    int quantization_period = 64;   // One graph in this many is quantized too.
  };

  explicit GraphFuzzer(Options options);

  // On a failure, returns a text case that reproduces it on the smallest graph
  // found.
  std::optional<std::string> Run(std::string_view bytes);

  // How many graphs ran and were valid, and how often each rewrite fired.
  std::string FormatStatistics() const;
  // A rewrite that never fired is untested, which fails a long run.
  std::vector<std::string> ListUnfiredRewrites() const;
  int64_t run_count() const { return run_count_; }
  double GetValidFraction() const {
    return static_cast<double>(valid_count_) / static_cast<double>(run_count_);
  }

 private:
  std::optional<std::string> FuzzQuantization(const std::string& model);

  Options options_;
  std::unique_ptr<Evaluator> evaluator_, optimizing_evaluator_;
  int64_t run_count_ = 0, valid_count_ = 0, quantized_count_ = 0;
  std::map<std::string, int64_t> fire_counts_;
};

// The whole body of an LLVMFuzzerTestOneInput. It aborts on a failure. At exit
// it prints the statistics, and fails if a long run never fired some rewrite.
// `make_options` is called once. GRAPHLATHE_FUZZ_MODELS may list models to
// extend, one path per line.
int FuzzOneInput(const uint8_t* data, size_t size,
                 GraphFuzzer::Options (*make_options)());

}  // namespace lathe::fuzz

#endif  // FUZZ_GRAPH_FUZZER_H_

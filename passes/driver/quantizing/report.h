#ifndef PASSES_DRIVER_QUANTIZING_REPORT_H_
#define PASSES_DRIVER_QUANTIZING_REPORT_H_

#include <cstdint>
#include <optional>
#include <string>

#include "execution/speedup.h"
#include "passes/quantize/quantize.h"

namespace lathe {

struct QuantizationReport {
  enum class Outcome : uint8_t {
    kQuantized,
    kNoGain,     // Nothing is predicted to be faster within the budget.
    kNotFaster,  // The quantized model was timed, and is not.
  };

  // One sentence for the summary.
  std::string FormatOutcome() const;
  // An SVG element that plots the trials' predicted speed against their error.
  std::string FormatPlot() const;

  double max_error = 0;
  Outcome outcome = Outcome::kNoGain;
  QuantizationSearch search;
  double exact_predicted_ms = 0;  // Of the result without quantization.
  // Over that result, on the first thread count, if it was timed.
  std::optional<Speedup> speedup;
};

}  // namespace lathe

#endif  // PASSES_DRIVER_QUANTIZING_REPORT_H_

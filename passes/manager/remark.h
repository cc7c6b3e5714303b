#ifndef PASSES_MANAGER_REMARK_H_
#define PASSES_MANAGER_REMARK_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace lathe {

// Why a rewrite was declined.
enum class Why : uint8_t {
  kIllegal,       // It could change the results.
  kNotConstant,   // A parameter is only known at run time.
  kImprecise,     // It would overflow, or lose more than rounding does.
  kQuantized,     // It would expand quantized weights.
  kUnsupported,   // The opset or the runtimes cannot express the result.
  kNotEvaluated,  // The constant could not be computed within the limits.
  kSlower,
  kNoGain,
  kUnknownPrice,
  kTooLarge,
  kInvalid,     // The patch was malformed.
  kMismatch,    // Verification found different outputs.
  kNotAllowed,  // It adds an operator type or a domain that is not allowed.
};

// A stable identifier such as "too-large", as reports give it.
std::string_view GetWhyName(Why why);

struct Declined {
  Why why;
  std::string detail;
};

// The effect of a patch, as computed by the gate.
struct Effect {
  // The time of the kernels that change, averaged over the target's profiles.
  double before_ns = 0, after_ns = 0;
  int64_t node_delta = 0;
  int64_t bytes_added = 0, bytes_removed = 0;

  int64_t byte_delta() const { return bytes_added - bytes_removed; }
};

// The record of one applied or declined rewrite.
struct Remark {
  // Identifies the decision across runs on the same model.
  std::string GetKey() const;
  std::string ToString() const;

  std::string pass, rewrite;
  std::string op, location;  // Empty for a rewrite of the whole graph.
  bool applied = false;
  Declined declined = {};
  bool cost_estimated = false;  // Whether `effect` is set.
  Effect effect;
};

}  // namespace lathe

#endif  // PASSES_MANAGER_REMARK_H_

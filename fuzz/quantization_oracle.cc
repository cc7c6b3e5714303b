#include "fuzz/quantization_oracle.h"

#include <cstdint>
#include <optional>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "execution/sample_inputs.h"
#include "fuzz/onnx_checks.h"
#include "fuzz/reference_runs.h"
#include "ir/edit/verifier.h"
#include "ir/io/model_io.h"
#include "passes/quantize/error_meter.h"
#include "passes/quantize/layers.h"
#include "passes/quantize/quantize.h"
#include "passes/quantize/session.h"
#include "target/target.h"

namespace lathe::fuzz {
namespace {

// Generated layers are too small to gain on a real profile.
Target CreateTarget(bool allows_blockwise) {
  Target target = *Target::FromName("ort-avx2");
  for (size_t kind = 0; kind < kKernelKindCount; ++kind) {
    const bool is_free = kKernelKindNames[kind].starts_with("quantized") ||
                         kKernelKindNames[kind].starts_with("blockwise");
    target.profiles[0].rates[kind] = {1, is_free ? 0.0 : 100.0};
  }
  if (allows_blockwise) target.allowed_domains = {"com.microsoft"};
  return target.WithThreadCount(1);
}

absl::Status CheckValidity(const std::string& model, const std::string& result,
                           bool adds_domain) {
  if (CheckWithOnnx(model).ok())
    ABSL_RETURN_IF_ERROR(PrefixCheckName("checker", CheckWithOnnx(result)));
  if (!adds_domain && SerializeInterface(result) != SerializeInterface(model))
    return MakeFailure("interface: it changed");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> CheckQuantization(const std::string& model,
                                       ChoiceSource choices) {
  constexpr uint32_t kSampleCount = 6;
  ABSL_ASSIGN_OR_RETURN(const Graph graph, ParseModel(model));
  if (absl::c_none_of(quantize::FindLayers(graph), [](const auto& layer) {
        return layer.skip_reason.empty();
      }))
    return false;
  SampleSet samples;
  for (uint32_t seed = 1; seed <= kSampleCount; ++seed) {
    samples.push_back({absl::StrCat("seed ", seed), [&graph, seed] {
                         return GenerateInputs(graph, {.seed = seed});
                       }});
  }
  ABSL_ASSIGN_OR_RETURN(quantize::Session session,
                        quantize::Session::FromGraph(graph, kExecutionLimits));
  const auto meter = quantize::ErrorMeter::RecordOutputs(session, samples);
  if (!meter.ok()) return false;

  const double max_error = choices.ChooseValue({0.003, 0.02, 0.3});
  const bool allows_blockwise = choices.ChooseOneIn(3);
  ABSL_ASSIGN_OR_RETURN(const QuantizeResult result,
                        Quantize(graph, graph, samples,
                                 {.target = CreateTarget(allows_blockwise),
                                  .max_error = max_error,
                                  .limits = kExecutionLimits}));
  if (!result.graph) return false;
  for (const Remark& remark : result.remarks) {
    if (!remark.applied && remark.declined.why == Why::kInvalid)
      return MakeFailure("patch: ", remark.ToString());
  }
  ABSL_RETURN_IF_ERROR(PrefixCheckName("verifier", VerifyGraph(*result.graph)));
  ABSL_ASSIGN_OR_RETURN(const std::string written,
                        SerializeModel(*result.graph));
  ABSL_RETURN_IF_ERROR(CheckValidity(model, written, allows_blockwise));
  ABSL_ASSIGN_OR_RETURN(const Graph reread, ParseModel(written));
  ABSL_ASSIGN_OR_RETURN(session,
                        quantize::Session::FromGraph(reread, kExecutionLimits));
  ABSL_ASSIGN_OR_RETURN(const double error, meter->MeasureError(session));
  if (error > max_error)
    return MakeFailure("budget: the error is ", error, ", above ", max_error);
  return true;
}

}  // namespace lathe::fuzz

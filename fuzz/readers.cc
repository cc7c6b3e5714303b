#include "fuzz/readers.h"

#include <string>

#include "absl/status/status_macros.h"
#include "fuzz/onnx_checks.h"
#include "ir/edit/verifier.h"
#include "ir/io/model_io.h"
#include "ir/io/tensorflow/source.h"
#include "passes/driver/tensorflow_pipeline.h"
#include "passes/manager/pass_manager.h"
#include "passes/passes.h"
#include "target/target.h"

namespace lathe::fuzz {
namespace {

// A graph that was imported from a GraphDef must be exportable as one.
absl::Status CheckGraphDefRoundTrip(Graph graph) {
  const PassOptions options{.target = CreateTensorFlowTarget()};
  RunPasses(graph, DefaultPipeline(), options);
  ABSL_RETURN_IF_ERROR(
      AssignTensorFlowLayout(graph, DefaultPipeline(), options).status());
  ABSL_RETURN_IF_ERROR(VerifyGraph(graph));
  ABSL_ASSIGN_OR_RETURN(std::string written, SerializeGraphDef(graph));
  return ParseModel(std::move(written)).status();
}

absl::Status CheckParsedGraph(absl::StatusOr<Graph> graph) {
  if (!graph.ok()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(VerifyGraph(*graph));
  if (tf::IsFromGraphDef(*graph)) {
    ABSL_RETURN_IF_ERROR(CheckGraphDefRoundTrip(*graph));
    if (!tf::CheckHasOnnxForm(*graph).ok()) return absl::OkStatus();
  } else {
    SerializeGraphDef(*graph).IgnoreError();
  }
  RunPasses(*graph, DefaultPipeline());
  ABSL_RETURN_IF_ERROR(VerifyGraph(*graph));
  PrintModel(*graph).IgnoreError();
  ABSL_ASSIGN_OR_RETURN(std::string written, SerializeModel(*graph));
  return ParseModel(std::move(written)).status();
}

}  // namespace

absl::Status CheckBinaryReader(std::string_view bytes) {
  ABSL_RETURN_IF_ERROR(CheckParsersAgree(bytes));
  return CheckParsedGraph(ParseModel(std::string(bytes)));
}

absl::Status CheckGraphDefReader(std::string_view bytes) {
  return CheckParsedGraph(ParseModel(std::string(bytes)));
}

absl::Status CheckTextReader(std::string_view bytes) {
  return CheckParsedGraph(ParseModelText(bytes));
}

absl::Status CheckProfileReader(std::string_view bytes) {
  const absl::StatusOr<Profile> profile = ParseProfile(bytes);
  if (!profile.ok()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Profile reparsed,
                        ParseProfile(ProfileToJson(*profile)));
  return reparsed == *profile
             ? absl::OkStatus()
             : absl::InternalError(
                   "the profile differs after a round trip through JSON");
}

}  // namespace lathe::fuzz

#include "ir/io/convert_opset.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "ir/io/convert_node.h"
#include "ir/io/tensorflow/source.h"
#include "ir/limits.h"
#include "ir/ops/inference.h"
#include "ir/ops/schema.h"
#include "ir/proto/convert.h"

namespace lathe {
namespace {

// The oldest IR version that a file with this opset may state.
int64_t GetMinIrVersion(int opset) {
  constexpr std::pair<int, int> kFirstOpsets[] = {
      {28, 14}, {25, 13}, {24, 12}, {23, 11}, {21, 10},
      {19, 9},  {15, 8},  {12, 7},  {11, 6},  {10, 5}};
  for (const auto& [first, version] : kFirstOpsets) {
    if (opset >= first) return version;
  }
  return 4;
}

ModelInfo ReplaceOpset(ModelInfo info, int opset) {
  info.ir_version = std::max(info.ir_version, GetMinIrVersion(opset));
  for (auto& [domain, version] : info.opsets) {
    if (domain.empty()) version = opset;
  }
  if (!info.opaque_proto) return info;
  auto header = ParseOpaqueProto<onnx::ModelProto>(info.opaque_proto);
  header.set_ir_version(info.ir_version);
  for (onnx::OperatorSetIdProto& entry : *header.mutable_opset_import()) {
    if (CanonicalizeDomain(entry.domain()).empty()) entry.set_version(opset);
  }
  info.opaque_proto = SerializeOpaqueProto(header);
  return info;
}

}  // namespace

absl::StatusOr<Graph> ConvertOpset(const Graph& graph, int opset) {
  const auto make_error = [&](const auto&... cause) {
    return absl::InvalidArgumentError(absl::StrCat("cannot convert from opset ",
                                                   graph.opset(), " to ", opset,
                                                   ": ", cause...));
  };
  if (opset == graph.opset()) return graph;
  if (opset < kMinOpset || std::max(opset, graph.opset()) > GetNewestOpset()) {
    return make_error("the supported opsets are ", kMinOpset, " to ",
                      GetNewestOpset());
  }
  if (graph.opset() == 0) return graph;
  ABSL_RETURN_IF_ERROR(tf::CheckHasOnnxForm(graph));
  if (tf::IsFromGraphDef(graph))
    return ConvertOpset(tf::StripSourceGraphDef(graph), opset);
  if (!graph.info().functions.empty()) {
    return make_error("the model has the function '",
                      graph.info().functions[0].id.type,
                      "', and functions are not converted");
  }
  if (graph.info().has_training_info)
    return make_error("training graphs are not converted");

  Graph converted = graph;
  converted.SetInfo(ReplaceOpset(graph.info(), opset));
  for (const NodeId id : graph.GetAllNodes()) {
    const absl::Status status = ConvertNode(graph, id, converted);
    if (status.ok()) continue;
    const std::string_view first_line =
        *absl::StrSplit(status.message(), '\n').begin();
    return make_error(graph.node(id).op_type(), " '", GetNodeLabel(graph, id),
                      "': ", first_line);
  }
  // A node that is still malformed was so before, and did not change.
  InferAllTypes(converted).IgnoreError();
  return converted;
}

}  // namespace lathe

#include "fuzz/onnx_checks.h"

#include <algorithm>
#include <exception>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/onnx/zero_copy_parser.h"
#include "onnx/checker.h"
#include "onnx/onnx_pb.h"

namespace lathe::fuzz {
namespace {

// Bytes that do not parse give an empty model, which passes no check.
onnx::ModelProto ParseModelProto(const std::string& bytes) {
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes)) model.Clear();
  return model;
}

void ClearValueInfo(onnx::GraphProto& graph) {
  graph.clear_value_info();
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) ClearValueInfo(*attribute.mutable_g());
    }
  }
}

}  // namespace

absl::Status CheckWithOnnx(const std::string& model) {
  try {
    onnx::checker::check_model(ParseModelProto(model), /*full_check=*/true);
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

std::string SerializeInterface(
    const std::string& model, const std::vector<std::string>& ignored_domains) {
  onnx::ModelProto interface = ParseModelProto(model);
  auto& opsets = *interface.mutable_opset_import();
  opsets.erase(std::remove_if(opsets.begin(), opsets.end(),
                              [&](const onnx::OperatorSetIdProto& opset) {
                                return absl::c_linear_search(ignored_domains,
                                                             opset.domain());
                              }),
               opsets.end());
  onnx::GraphProto graph;
  graph.Swap(interface.mutable_graph());
  interface.clear_functions();
  *interface.mutable_graph()->mutable_output() = graph.output();
  for (const onnx::ValueInfoProto& input : graph.input()) {
    const auto is_initializer = [&](const auto& tensor) {
      return tensor.name() == input.name();
    };
    if (absl::c_none_of(graph.initializer(), is_initializer))
      *interface.mutable_graph()->add_input() = input;
  }
  return interface.SerializeAsString();
}

std::string StripValueInfo(const std::string& model) {
  onnx::ModelProto proto = ParseModelProto(model);
  ClearValueInfo(*proto.mutable_graph());
  return proto.SerializeAsString();
}

absl::Status CheckParsersAgree(std::string_view bytes) {
  onnx::ModelProto expected;
  const bool parses = expected.ParseFromString(bytes);
  const auto source = MappedFile::FromString(std::string(bytes));
  // With small thresholds, short inputs take every path.
  for (const size_t min_bytes : {0, 12}) {
    onnx::ModelProto actual;
    Payloads payloads;
    if (ParseModelZeroCopy(*source, actual, payloads, min_bytes) != parses) {
      return absl::InternalError(
          parses ? "the zero-copy parser rejects a valid message"
                 : "the zero-copy parser accepts an invalid message");
    }
    for (const auto& [tensor, payload] : payloads)
      RestorePayload(payload, *const_cast<onnx::TensorProto*>(tensor));
    if (parses && actual.SerializeAsString() != expected.SerializeAsString()) {
      return absl::InternalError(
          "the zero-copy parser and protobuf produce different messages");
    }
  }
  return absl::OkStatus();
}

}  // namespace lathe::fuzz

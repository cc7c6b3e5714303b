#include <string>
#include <vector>

#include "analysis/inspect/inspect.h"
#include "nlohmann/json.hpp"

namespace lathe {
namespace {

using Json = nlohmann::ordered_json;

Json ConvertToNullableJson(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json ConvertPortsToJson(const std::vector<Inspection::Port>& ports) {
  Json list = Json::array();
  for (const auto& [name, type, layout] : ports) {
    Json shape = type.shape ? Json::array() : Json();
    for (const Dim& dim : type.shape.value_or(Shape())) {
      shape.push_back(dim.is_constant() ? Json(*dim.constant())
                                        : ConvertToNullableJson(dim.name()));
    }
    list.push_back({{"name", name},
                    {"type", type.ToString()},
                    {"shape", shape},
                    {"layout", ConvertToNullableJson(layout)}});
  }
  return list;
}

}  // namespace

std::string Inspection::ToJson() const {
  Json json = {{"format", "graphlathe-inspection"},
               {"version", 1},
               {"ir_version", ir_version},
               {"opsets", Json::object()},
               {"bytes", snapshot.bytes},
               {"parameters", parameter_count},
               {"weight_bytes", weight_bytes},
               {"inputs", ConvertPortsToJson(inputs)},
               {"outputs", ConvertPortsToJson(outputs)},
               {"nodes", snapshot.nodes()},
               {"operators", snapshot.operators},
               {"target", target},
               {"predicted_ms", snapshot.predicted_ms},
               {"predicted_ms_by_operator", snapshot.ms_by_operator},
               {"predicted_ms_optimized", findings.optimized_ms},
               {"unpriced_nodes", snapshot.unknown_cost_node_count},
               {"costliest_kernels", Json::array()},
               {"findings", Json::array()}};
  json["notes"] = notes;
  for (const DataDependentShape& assumed : assumed_shapes)
    json["assumed_shapes"].push_back(
        {{"value", assumed.value_name}, {"shape", assumed.shape}});
  for (const auto& [domain, version] : opsets) json["opsets"][domain] = version;
  for (const auto& [kernel, op, location, ms] : snapshot.costliest_kernels) {
    json["costliest_kernels"].push_back({{"kernel", kernel},
                                         {"op", op},
                                         {"place", location},
                                         {"predicted_ms", ms}});
  }
  for (const auto& [kind, text, count, location, ms] : findings.list) {
    json["findings"].push_back({{"kind", kind},
                                {"text", text},
                                {"count", count},
                                {"place", ConvertToNullableJson(location)},
                                {"predicted_ms", ms > 0 ? Json(ms) : Json()}});
  }
  if (operator_check) {
    json["violations"] = Json::array();
    for (const auto& [type, node] : operator_check->violations)
      json["violations"].push_back({{"op", type}, {"node", node}});
    json["optimize_error"] = ConvertToNullableJson(operator_check->error);
  }
  // Names in a model need not be UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace lathe

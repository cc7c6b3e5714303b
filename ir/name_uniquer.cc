#include "ir/name_uniquer.h"

#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"

namespace lathe {

std::string NameUniquer::ClaimUniqueName(std::string_view base_name) {
  std::string name(base_name);
  while (!last_suffix_.emplace(name, 0).second) {
    name = absl::StrCat(base_name, "_", ++last_suffix_[base_name]);
  }
  return name;
}

ValueNames::ValueNames(const Graph& graph) : names_(graph.value_capacity()) {
  const auto assign_name = [&](ValueId id, std::string_view base_name) {
    if (names_[id.index()].empty())
      names_[id.index()] = uniquer_.ClaimUniqueName(base_name);
  };
  const Block& main = graph.block(Graph::kMain);
  absl::flat_hash_set<std::string_view> interface;
  for (const ValueId input : main.inputs) {
    assign_name(input, graph.value(input).name);
    interface.insert(graph.value(input).name);
  }
  for (const NodeId id : main.outputs) {
    const Node& output = graph.node(id);
    if (!interface.insert(output.name).second) continue;
    // The name is reserved even if an Identity will have to produce the output.
    const std::string reserved = uniquer_.ClaimUniqueName(output.name);
    std::string& slot = names_[output.input(0).index()];
    if (slot.empty()) slot = reserved;
  }
  for (size_t i = 0; i < names_.size(); ++i) {
    const Value& value = graph.value(ValueId(i));
    if (value.externally_referenced) assign_name(ValueId(i), value.name);
  }
  for (size_t i = 0; i < names_.size(); ++i) {
    const Value& value = graph.value(ValueId(i));
    if (!value.name.empty()) assign_name(ValueId(i), value.name);
  }
  for (size_t i = 0; i < names_.size(); ++i) {
    const Value& value = graph.value(ValueId(i));
    if (value.kind == Value::Kind::kRemoved) continue;
    assign_name(ValueId(i),
                value.producer ? graph.node(value.producer).op_type() : "k");
  }
}

const std::string& ValueNames::GetName(ValueId id) const {
  static const auto* const kAbsent = new std::string;
  return id ? names_[id.index()] : *kAbsent;
}

}  // namespace lathe

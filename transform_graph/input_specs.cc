#include "transform_graph/input_specs.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/limits.h"
#include "ir/ops/inference.h"
#include "ir/ops/sample_sizes.h"
#include "support/suggest.h"

namespace lathe {
namespace {

absl::StatusOr<DataType> ParseType(const std::string& text) {
  using enum DataType;
  static const auto* const kTypes = new std::map<std::string, DataType>{
      {"bool", kBool},       {"double", kFloat64},  {"float", kFloat32},
      {"float16", kFloat16}, {"float32", kFloat32}, {"float64", kFloat64},
      {"half", kFloat16},    {"int16", kInt16},     {"int32", kInt32},
      {"int64", kInt64},     {"int8", kInt8},       {"string", kString},
      {"uint16", kUint16},   {"uint8", kUint8}};
  if (kTypes->contains(text)) return kTypes->at(text);
  std::vector<std::string> names;
  for (const auto& [name, type] : *kTypes) names.push_back(name);
  return MakeUnknownNameError("type", text, names);
}

absl::StatusOr<Ints> ParseShape(const std::string& text) {
  Ints dims;
  for (const std::string_view size :
       absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(size, &dims.emplace_back()) || dims.back() < -1 ||
        dims.back() > INT32_MAX || dims.size() > kMaxRank) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the shape '", text, "' is not of the form \"1,299,299,3\""));
    }
  }
  return dims;
}

// Parses entry `index` of `types` and of `shapes`, where present.
absl::StatusOr<InputSpecs::Spec> ParseSpec(
    const std::vector<std::string>& types,
    const std::vector<std::string>& shapes, size_t index) {
  InputSpecs::Spec spec;
  if (index < types.size()) {
    ABSL_ASSIGN_OR_RETURN(spec.dtype, ParseType(types[index]));
  }
  if (index < shapes.size()) {
    ABSL_ASSIGN_OR_RETURN(spec.dims, ParseShape(shapes[index]));
  }
  return spec;
}

bool IsShapeIncompatible(const Type& type, const Ints& dims) {
  return type.shape &&
         !absl::c_equal(*type.shape, dims, [](const Dim& dim, int64_t size) {
           return size < 0 || dim.constant().value_or(size) == size;
         });
}

// Fails and leaves `graph` unchanged if type inference rejects `dims`.
absl::Status RefineInputShape(Graph& graph, ValueId input, const Ints& dims) {
  Graph fork = graph.Fork();
  std::optional<Shape>& shape = fork.GetMutableValue(input).type.shape;
  const int rank = static_cast<int>(dims.size());
  if (!shape) {
    shape.emplace();
    for (int axis = 0; axis < rank; ++axis)
      shape->push_back(Dim::CreateSymbol(GetDefaultSampleSize(rank, axis, "")));
  }
  for (int axis = 0; axis < rank; ++axis) {
    if (dims[axis] >= 0) (*shape)[axis] = dims[axis];
  }
  ABSL_RETURN_IF_ERROR(InferAllTypes(fork));
  graph.CommitFork(std::move(fork));
  return absl::OkStatus();
}

// Writes -1 for a dynamic axis, as TensorFlow does.
std::string FormatShape(const Type& type) {
  if (!type.shape) return "of unknown shape";
  return absl::StrCat("[",
                      absl::StrJoin(*type.shape, ",",
                                    [](std::string* out, const Dim& dim) {
                                      absl::StrAppend(
                                          out, dim.constant().value_or(-1));
                                    }),
                      "]");
}

}  // namespace

absl::StatusOr<InputSpecs> InputSpecs::FromTransform(
    const Transform& transform) {
  const std::vector<std::string> names = transform.GetValues("name"),
                                 types = transform.GetValues("type_for_name"),
                                 shapes = transform.GetValues("shape_for_name");
  if (transform.GetValues("type").size() > 1 ||
      transform.GetValues("shape").size() > 1 ||
      (!types.empty() && types.size() != names.size()) ||
      (!shapes.empty() && shapes.size() != names.size())) {
    return absl::InvalidArgumentError(
        "give type and shape once, and one type_for_name and shape_for_name "
        "for each name");
  }
  InputSpecs specs;
  ABSL_ASSIGN_OR_RETURN(
      specs.default_spec_,
      ParseSpec(transform.GetValues("type"), transform.GetValues("shape"), 0));
  for (size_t i = 0; i < names.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(
        specs.specs_by_name_[std::string(absl::StripSuffix(names[i], ":0"))],
        ParseSpec(types, shapes, i));
  }
  return specs;
}

InputSpecs::Spec InputSpecs::GetSpec(const std::string& input) const {
  const auto it =
      specs_by_name_.find(std::string(absl::StripSuffix(input, ":0")));
  if (it == specs_by_name_.end()) return default_spec_;
  return {it->second.dtype ? it->second.dtype : default_spec_.dtype,
          it->second.dims ? it->second.dims : default_spec_.dims};
}

std::vector<std::string> InputSpecs::ApplyToGraph(
    Graph& graph, const std::set<std::string>& declared) const {
  std::vector<std::string> notes;
  std::map<std::string, Spec> unused = specs_by_name_;
  for (const ValueId id : std::vector(graph.block(Graph::kMain).inputs)) {
    const std::string name = graph.value(id).name;
    const Type type = graph.type(id);
    const Spec spec = GetSpec(name);
    unused.erase(std::string(absl::StripSuffix(name, ":0")));
    if (spec.dtype && spec.dtype != type.dtype) {
      notes.push_back(absl::StrCat(
          "the type ", GetDataTypeName(*spec.dtype), " was ignored for '", name,
          "': the type contradicts the graph, which has ",
          GetDataTypeName(type.dtype), "."));
    }
    if (!spec.dims) continue;
    std::string reason =
        IsShapeIncompatible(type, *spec.dims)
            ? "the shape contradicts the graph, which has " + FormatShape(type)
            : "";
    if (declared.contains(name)) {
      reason = absl::StrCat(
          "the value is an input already, and stays ", FormatShape(type),
          reason.empty() ? "" : ", which the shape contradicts");
    } else if (reason.empty()) {
      if (const absl::Status status = RefineInputShape(graph, id, *spec.dims);
          !status.ok())
        reason = absl::StrCat("the shape contradicts the graph at ",
                              status.message());
    }
    if (!reason.empty())
      notes.push_back(
          absl::StrCat("the shape [", absl::StrJoin(*spec.dims, ","),
                       "] was ignored for '", name, "': ", reason, "."));
  }
  for (const auto& [name, spec] : unused)
    notes.push_back(absl::StrCat("the name '", name,
                                 "' was ignored: no input has that name."));
  return notes;
}

}  // namespace lathe

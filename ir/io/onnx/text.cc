#include "ir/io/onnx/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <exception>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "ir/elements.h"
#include "ir/io/file/mapped_file.h"
#include "ir/proto/convert.h"
#include "onnx/defs/parser.h"

namespace lathe {
namespace {

using onnx::AttributeProto;

// ONNX's parser recurses on brackets without a limit of its own.
constexpr int kMaxBrackets = 100;

bool ExceedsNestingLimit(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size() && depth <= kMaxBrackets; ++i) {
    if (text[i] == '#') i = std::min(text.find('\n', i), text.size() - 1);
    if (text[i] == '"') {
      for (++i; i < text.size() && text[i] != '"';)
        i += text[i] == '\\' ? 2 : 1;
    } else if (text[i] == '(' || text[i] == '{') {
      ++depth;
    } else if (text[i] == ')' || text[i] == '}') {
      --depth;
    }
  }
  return depth > kMaxBrackets;
}

std::string QuoteString(std::string_view text) {
  return absl::StrCat(
      "\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
}

std::string FormatName(std::string_view name) {
  const auto is_word = [](char c) {
    return absl::ascii_isalnum(c) || c == '_';
  };
  const bool plain = !name.empty() && !absl::ascii_isdigit(name[0]) &&
                     absl::c_all_of(name, is_word) &&
                     !onnx::PrimitiveTypeNameMap::IsTypeName(std::string(name));
  return plain ? std::string(name) : QuoteString(name);
}

// The shortest text that reads back as the same number.
template <typename T>
std::string FormatNumber(T number) {
  char buffer[32];
  std::string text(buffer, std::to_chars(buffer, std::end(buffer), number).ptr);
  const bool looks_integral = text.find_first_of(".en") == std::string::npos;
  return std::is_floating_point_v<T> && looks_integral ? text + ".0" : text;
}

template <typename Range, typename Format>
std::string JoinFormatted(const Range& range, const Format& format,
                          std::string_view separator = ", ") {
  return absl::StrJoin(
      range, separator,
      [&](std::string* out, const auto& item) { *out += format(item); });
}

template <typename T>
std::string FormatElements(std::string_view bytes) {
  std::string text;
  for (size_t i = 0; i < bytes.size() / sizeof(T); ++i) {
    absl::StrAppend(&text, i > 0 ? ", " : "",
                    FormatNumber(LoadElement<T>(bytes.data(), i)));
  }
  return text;
}

std::string FormatElements(const Tensor& tensor) {
  const Bytes bytes = tensor.Read();
  switch (tensor.dtype()) {
    case DataType::kString:
      return JoinFormatted(tensor.strings(), QuoteString);
    case DataType::kFloat32:
    case DataType::kComplex64:
      return FormatElements<float>(bytes.view);
    case DataType::kFloat64:
    case DataType::kComplex128:
      return FormatElements<double>(bytes.view);
    case DataType::kUint64:
      return FormatElements<uint64_t>(bytes.view);
    // The narrow float types are written as their bits.
    case DataType::kFloat16:
    case DataType::kBfloat16:
      return FormatElements<uint16_t>(bytes.view);
    default:
      return tensor.IsNumeric() ? absl::StrJoin(tensor.ToInts(), ", ")
                                : FormatElements<uint8_t>(bytes.view);
  }
}

std::string FormatEntries(
    const google::protobuf::RepeatedPtrField<onnx::StringStringEntryProto>&
        entries) {
  return absl::StrCat("[",
                      JoinFormatted(entries,
                                    [](const auto& entry) {
                                      return absl::StrCat(
                                          QuoteString(entry.key()), ": ",
                                          QuoteString(entry.value()));
                                    }),
                      "]");
}

std::string FormatOpsets(
    const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>&
        opsets) {
  return absl::StrCat("opset_import: [",
                      JoinFormatted(opsets,
                                    [](const auto& opset) {
                                      return absl::StrCat(
                                          QuoteString(opset.domain()), ": ",
                                          opset.version());
                                    }),
                      "]");
}

template <typename Shaped>
std::string FormatTensorType(const Shaped& type) {
  std::string text(GetDataTypeName(static_cast<DataType>(type.elem_type())));
  if (!type.has_shape()) return text + "[]";
  if (type.shape().dim().empty()) return text;
  const auto format = [](const auto& dim) {
    if (dim.has_dim_value()) return absl::StrCat(dim.dim_value());
    return dim.dim_param().empty() ? "?" : FormatName(dim.dim_param());
  };
  return absl::StrCat(text, "[", JoinFormatted(type.shape().dim(), format, ","),
                      "]");
}

class Printer {
 public:
  absl::StatusOr<std::string> FormatModel(const onnx::ModelProto& model) {
    std::vector<std::string> header = {
        absl::StrCat("ir_version: ", model.ir_version()),
        FormatOpsets(model.opset_import())};
    AddHeaderField(header, "producer_name", model.producer_name());
    AddHeaderField(header, "producer_version", model.producer_version());
    AddHeaderField(header, "domain", model.domain());
    AddHeaderField(header, "doc_string", model.doc_string());
    if (model.model_version() != 0) {
      header.push_back(absl::StrCat("model_version: ", model.model_version()));
    }
    if (!model.metadata_props().empty()) {
      header.push_back("metadata_props: " +
                       FormatEntries(model.metadata_props()));
    }
    RejectIf(model.training_info_size() > 0, "training graphs");
    std::string text = absl::StrCat("<", absl::StrJoin(header, ", "), ">\n",
                                    FormatGraph(model.graph()), "\n");
    for (const auto& function : model.functions())
      text += FormatFunction(function);
    ABSL_RETURN_IF_ERROR(status_);
    return text;
  }

 private:
  static void AddHeaderField(std::vector<std::string>& header,
                             std::string_view key, std::string_view value) {
    if (!value.empty())
      header.push_back(absl::StrCat(key, ": ", QuoteString(value)));
  }

  void RejectIf(bool present, std::string_view feature) {
    if (!present) return;
    status_.Update(absl::InvalidArgumentError(absl::StrCat(
        "ONNX's text syntax cannot hold ", feature, "; write a .onnx file")));
  }

  std::string FormatType(const onnx::TypeProto& type) {
    if (type.has_tensor_type()) return FormatTensorType(type.tensor_type());
    if (type.has_sparse_tensor_type()) {
      return "sparse_tensor(" + FormatTensorType(type.sparse_tensor_type()) +
             ")";
    }
    if (type.has_sequence_type()) {
      return "seq(" + FormatType(type.sequence_type().elem_type()) + ")";
    }
    if (type.has_optional_type()) {
      return "optional(" + FormatType(type.optional_type().elem_type()) + ")";
    }
    RejectIf(!type.has_map_type(), "opaque types");
    if (!type.has_map_type()) return "";
    return absl::StrCat(
        "map(",
        GetDataTypeName(static_cast<DataType>(type.map_type().key_type())),
        ", ", FormatType(type.map_type().value_type()), ")");
  }

  std::string FormatDeclaration(const onnx::ValueInfoProto& info) {
    if (info.type().value_case() == onnx::TypeProto::VALUE_NOT_SET)
      return FormatName(info.name());
    return FormatType(info.type()) + " " + FormatName(info.name());
  }

  std::string FormatTensor(const onnx::TensorProto& proto, bool named) {
    const absl::StatusOr<Tensor> tensor = TensorFromProto(proto);
    status_.Update(tensor.status());
    if (!tensor.ok()) return "";
    std::string text(GetDataTypeName(tensor->dtype()));
    if (tensor->rank() > 0)
      absl::StrAppend(&text, "[", absl::StrJoin(tensor->dims(), ","), "]");
    if (named) absl::StrAppend(&text, " ", FormatName(proto.name()), " =");
    return absl::StrCat(text, " {", FormatElements(*tensor), "}");
  }

  std::string FormatAttributeValue(const AttributeProto& proto) {
    if (proto.has_ref_attr_name())
      return "@" + FormatName(proto.ref_attr_name());
    const auto format_list = [](const std::string& items) {
      return "[" + items + "]";
    };
    switch (proto.type()) {
      case AttributeProto::INT:
        return FormatNumber(proto.i());
      case AttributeProto::FLOAT:
        return FormatNumber(proto.f());
      case AttributeProto::STRING:
        return QuoteString(proto.s());
      case AttributeProto::TENSOR:
        return FormatTensor(proto.t(), false);
      case AttributeProto::GRAPH:
        return FormatGraph(proto.g());
      case AttributeProto::TYPE_PROTO:
        return FormatType(proto.tp());
      case AttributeProto::INTS:
        return format_list(absl::StrJoin(proto.ints(), ","));
      case AttributeProto::FLOATS:
        return format_list(JoinFormatted(proto.floats(), FormatNumber<float>));
      case AttributeProto::STRINGS:
        return format_list(JoinFormatted(proto.strings(), QuoteString));
      default:
        RejectIf(true, absl::StrCat("the attribute '", proto.name(), "'"));
        return "";
    }
  }

  std::string FormatAttribute(const AttributeProto& proto) {
    const std::string value = FormatAttributeValue(proto);
    const bool ambiguous = proto.has_ref_attr_name() || value == "[]" ||
                           proto.type() == AttributeProto::TYPE_PROTO;
    const std::string type =
        absl::AsciiStrToLower(AttributeProto::AttributeType_Name(proto.type()));
    return absl::StrCat(proto.name(), ambiguous ? ": " + type : "", "=", value);
  }

  std::string FormatBody(
      const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
    std::string text = "{\n";
    indent_ += "  ";
    for (const onnx::NodeProto& node : nodes) {
      absl::StrAppend(
          &text, indent_,
          node.name().empty() ? "" : "[" + FormatName(node.name()) + "] ",
          JoinFormatted(node.output(), FormatName), " = ", node.domain(),
          node.domain().empty() ? "" : ".", node.op_type(),
          node.overload().empty() ? "" : ":", node.overload());
      if (!node.attribute().empty()) {
        const auto format = [&](const auto& a) { return FormatAttribute(a); };
        absl::StrAppend(&text, "<", JoinFormatted(node.attribute(), format),
                        ">");
      }
      absl::StrAppend(&text, "(", JoinFormatted(node.input(), FormatName),
                      ")\n");
    }
    indent_.resize(indent_.size() - 2);
    return absl::StrCat(text, indent_, "}");
  }

  std::string FormatGraph(const onnx::GraphProto& graph) {
    RejectIf(graph.sparse_initializer_size() > 0, "sparse initializers");
    const auto format_declaration = [&](const auto& info) {
      return FormatDeclaration(info);
    };
    std::string text =
        absl::StrCat(FormatName(graph.name()), " (",
                     JoinFormatted(graph.input(), format_declaration), ") => (",
                     JoinFormatted(graph.output(), format_declaration), ") ");
    if (!graph.initializer().empty()) {
      const auto format = [&](const auto& t) { return FormatTensor(t, true); };
      absl::StrAppend(
          &text, "\n", indent_, "<",
          JoinFormatted(graph.initializer(), format, ",\n " + indent_), ">\n",
          indent_);
    }
    return text + FormatBody(graph.node());
  }

  std::string FormatFunction(const onnx::FunctionProto& function) {
    std::vector<std::string> header = {FormatOpsets(function.opset_import())};
    AddHeaderField(header, "domain", function.domain());
    AddHeaderField(header, "overload", function.overload());
    AddHeaderField(header, "doc_string", function.doc_string());
    std::vector<std::string> attributes(function.attribute().begin(),
                                        function.attribute().end());
    for (const auto& a : function.attribute_proto())
      attributes.push_back(FormatAttribute(a));
    return absl::StrCat(
        "<", absl::StrJoin(header, ", "), ">\n", FormatName(function.name()),
        attributes.empty() ? "" : " <" + absl::StrJoin(attributes, ", ") + ">",
        " (", JoinFormatted(function.input(), FormatName), ") => (",
        JoinFormatted(function.output(), FormatName), ") ",
        FormatBody(function.node()), "\n");
  }

  std::string indent_;
  absl::Status status_;
};

}  // namespace

absl::Status ParseText(std::string_view text, onnx::ModelProto& model) {
  if (ExceedsNestingLimit(text)) {
    return absl::InvalidArgumentError(
        absl::StrCat("brackets are nested more than ", kMaxBrackets, " deep"));
  }
  if (text.find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError("the input is not UTF-8 text");
  }
  const std::string terminated(StripByteOrderMark(text));
  try {
    onnx::OnnxParser parser(terminated.c_str());
    const onnx::Common::Status status = parser.Parse(model);
    if (status.IsOK()) return absl::OkStatus();
    return absl::InvalidArgumentError(status.ErrorMessage());
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("the text has a number that ONNX's parser cannot read (",
                     error.what(), ")"));
  }
}

absl::StatusOr<std::string> PrintText(const onnx::ModelProto& model) {
  ABSL_ASSIGN_OR_RETURN(std::string text, Printer().FormatModel(model));
  onnx::ModelProto parsed;
  const absl::Status readable = ParseText(text, parsed);
  if (readable.ok()) return text;
  return absl::InvalidArgumentError(absl::StrCat(
      "as text, this model would not read back; write a .onnx file: ",
      readable.message()));
}

}  // namespace lathe

#include "ir/io/model_io.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "ir/io/export_as_onnx.h"
#include "ir/io/file/atomic_file.h"
#include "ir/io/file/file_system.h"
#include "ir/io/file/mapped_file.h"
#include "ir/io/model_writer.h"
#include "ir/io/onnx/export.h"
#include "ir/io/onnx/import.h"
#include "ir/io/onnx/message_encoder.h"
#include "ir/io/onnx/printed_proto.h"
#include "ir/io/onnx/text.h"
#include "ir/io/onnx/zero_copy_parser.h"
#include "ir/io/output_path.h"
#include "ir/io/tensorflow/export_graph_def.h"
#include "ir/io/tensorflow/graph_def.h"
#include "ir/io/tensorflow/import_graph_def.h"
#include "ir/io/tensorflow/source.h"
#include "support/exceptions.h"

namespace lathe {
namespace {

namespace fs = std::filesystem;

bool HasOnnxTextExtension(std::string_view path) {
  return absl::EndsWithIgnoreCase(path, ".onnxtxt") ||
         absl::EndsWithIgnoreCase(path, ".onnxtext");
}

// Describes files that are commonly mistaken for a model.
std::string_view DescribeInvalidModel(std::string_view bytes) {
  if (bytes.empty()) return "the file is empty";
  if (bytes.starts_with("version https://git-lfs")) {
    return "the file is a Git LFS pointer, not a model; run 'git lfs pull'";
  }
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\x80\x02")) {
    return "the file is a zip archive or a PyTorch checkpoint, not an ONNX "
           "model; export it with torch.onnx.export";
  }
  if (bytes.starts_with("\x89HDF"))
    return "the file is an HDF5 (Keras) file, not an ONNX model";
  // A FlatBuffer names its schema after the offset of its root.
  const std::string_view schema =
      bytes.substr(std::min<size_t>(bytes.size(), 4), 4);
  if (schema == "TFL3")
    return "the file is a TensorFlow Lite model, not an ONNX model";
  if (schema == "ORTM")
    return "the file is in ONNX Runtime's .ort format; use its .onnx source";
  if (bytes.starts_with("\x1f\x8b"))
    return "the file is compressed with gzip; unpack it first";
  const std::string_view head = absl::StripLeadingAsciiWhitespace(
      StripByteOrderMark(bytes.substr(0, 1024)));
  if (absl::StartsWithIgnoreCase(head, "<!doctype") ||
      absl::StartsWithIgnoreCase(head, "<html")) {
    return "the file is an HTML page, not a model; download the raw file";
  }
  if (head.starts_with("<") && absl::StrContains(head, "ir_version")) {
    return "the file is in ONNX's text syntax; name it *.onnxtxt";
  }
  if (head.starts_with("{"))
    return "the file is JSON, but not an ONNX model: it has no ir_version";
  if (std::ssize(bytes) > kMaxProtobufBytes) {
    return "the file exceeds protobuf's 2 GB; save it with external data";
  }
  return "the input is not an ONNX model, or is truncated or damaged";
}

absl::Status MakeNotFrozenError(std::string_view format_name) {
  return absl::InvalidArgumentError(
      absl::StrCat("the input is a TensorFlow ", format_name,
                   ", not a frozen GraphDef; ", tf::kFreezeInstructions));
}

absl::StatusOr<Graph> LoadGraphDef(const MappedFile& source,
                                   const std::string& path,
                                   const tf::ImportOptions& options) {
  ABSL_ASSIGN_OR_RETURN(tf::GraphDef parsed, tf::ParseGraphDef(source));
  ABSL_ASSIGN_OR_RETURN(Graph graph,
                        tf::ImportGraphDef(std::move(parsed), options));
  ModelInfo info = graph.info();
  info.stored_bytes = std::ssize(source.bytes());
  if (!path.empty()) info.source_files = {path};
  graph.SetInfo(std::move(info));
  return graph;
}

absl::StatusOr<Graph> LoadModel(const std::shared_ptr<const MappedFile>& source,
                                const std::string& path, bool text,
                                const tf::ImportOptions& options = {}) {
  if (tf::LooksLikeSavedModel(source->bytes()))
    return MakeNotFrozenError("SavedModel");
  if (!text && tf::LooksLikeGraphDef(source->bytes())) {
    return path.ends_with(".meta") ? MakeNotFrozenError("MetaGraph")
                                   : LoadGraphDef(*source, path, options);
  }
  onnx::ModelProto model;
  Payloads payloads;
  const bool is_printed_proto = LooksLikePrintedProto(source->bytes());
  if (is_printed_proto) {
    ABSL_RETURN_IF_ERROR(ParsePrintedProto(source->bytes(), model));
  } else if (text && !source->bytes().empty()) {
    ABSL_RETURN_IF_ERROR(ParseText(source->bytes(), model));
  } else if (!ParseModelZeroCopy(*source, model, payloads) ||
             !model.has_graph()) {
    return absl::InvalidArgumentError(DescribeInvalidModel(source->bytes()));
  }
  TensorLoader loader(source, std::move(payloads), path);
  ABSL_ASSIGN_OR_RETURN(Graph graph, ImportModel(model, loader));
  ModelInfo info = graph.info();
  info.stored_bytes = std::ssize(source->bytes());
  if (!text && !is_printed_proto) info.source_path = path;
  if (!path.empty()) info.source_files = {path};
  for (const auto& [data_path, file] : loader.external_data_files()) {
    info.external_data = true;
    info.stored_bytes += std::ssize(file->bytes());
    info.source_files.push_back(data_path);
  }
  graph.SetInfo(std::move(info));
  return graph;
}

absl::Status PrefixWithPath(const std::string& path,
                            const absl::Status& status) {
  return {status.code(), absl::StrCat(path, ": ", status.message())};
}

bool IsSourceFile(const Graph& graph, const std::string& path) {
  return absl::c_any_of(
      graph.info().source_files,
      [&](const std::string& source) { return IsSameFile(source, path); });
}

absl::StatusOr<Rope> EncodeAsGraphDef(const Graph& graph, bool text) {
  ABSL_ASSIGN_OR_RETURN(const tf::GraphDef exported, tf::ExportGraphDef(graph));
  Rope rope = tf::EncodeGraphDef(exported);
  if (rope.size() > kMaxProtobufBytes)
    return absl::OutOfRangeError("a GraphDef cannot exceed protobuf's 2 GB");
  if (!text) return rope;
  ABSL_ASSIGN_OR_RETURN(const std::string printed,
                        tf::PrintGraphDef(rope.Flatten()));
  return Rope(printed);
}

}  // namespace

bool HasOnnxExtension(const std::string& path) {
  return HasOnnxTextExtension(path) || absl::EndsWithIgnoreCase(path, ".onnx");
}

Format GetOutputFormat(const Graph& graph, const std::string& path) {
  if (HasOnnxExtension(path))
    return HasOnnxTextExtension(path) ? Format::kOnnxText : Format::kOnnx;
  if (absl::EndsWithIgnoreCase(path, ".pbtxt")) return Format::kGraphDefText;
  const bool requests_graph_def =
      absl::EndsWithIgnoreCase(path, ".pb") && !IsSourceFile(graph, path);
  return requests_graph_def || tf::IsFromGraphDef(graph) ? Format::kGraphDef
                                                         : Format::kOnnx;
}

absl::StatusOr<Graph> ReadModel(const std::string& path,
                                const tf::ImportOptions& options) try {
  std::error_code error;
  if (fs::exists(fs::path(path) / "saved_model.pb", error))
    return PrefixWithPath(path, MakeNotFrozenError("SavedModel"));
  // A writer replaces a model before its data file. So if the model is still
  // in place once the data is mapped, the two belong together.
  constexpr int kMaxAttemptCount = 10;
  for (int attempt = 0; attempt < kMaxAttemptCount; ++attempt) {
    const ReplacementDetector detector(path);
    ABSL_ASSIGN_OR_RETURN(const auto source, MappedFile::Open(path));
    absl::StatusOr<Graph> graph =
        LoadModel(source, path, HasOnnxTextExtension(path), options);
    if (detector.WasReplaced()) continue;
    if (!graph.ok()) return PrefixWithPath(path, graph.status());
    return graph;
  }
  return PrefixWithPath(
      path,
      absl::AbortedError("the file is replaced whenever it is being read"));
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

absl::StatusOr<int64_t> WriteModel(const Graph& graph, const std::string& path,
                                   const ProgressCallback& progress) {
  ABSL_RETURN_IF_ERROR(CheckOutputExtension(path));
  return WriteModelAs(GetOutputFormat(graph, path), graph, path, progress);
}

absl::StatusOr<int64_t> WriteModelAs(Format format, const Graph& graph,
                                     const std::string& path,
                                     const ProgressCallback& progress) try {
  const std::vector<std::string>& sources = graph.info().source_files;
  const bool in_place = IsSourceFile(graph, path);
  if (in_place && !IsSameFile(sources[0], path)) {
    return PrefixWithPath(
        path, absl::InvalidArgumentError("the file holds the input's weights"));
  }
  if (in_place && format == Format::kGraphDefText &&
      !tf::IsFromGraphDef(graph)) {
    return PrefixWithPath(
        path, absl::InvalidArgumentError(
                  "a GraphDef would replace this ONNX model; use .onnx"));
  }
  if (progress) progress("Writing", 0);
  Rope rope;
  if (IsGraphDef(format)) {
    absl::StatusOr<Rope> encoded =
        EncodeAsGraphDef(graph, format == Format::kGraphDefText);
    if (!encoded.ok()) return PrefixWithPath(path, encoded.status());
    rope = *std::move(encoded);
  } else if (format == Format::kOnnxText) {
    const absl::StatusOr<std::string> text = PrintModel(graph);
    if (!text.ok()) return PrefixWithPath(path, text.status());
    rope.Append(*text);
  } else {
    ABSL_RETURN_IF_ERROR(tf::CheckHasOnnxForm(graph));
    rope = ExportAsOnnx(graph).model;
    std::error_code error;
    const bool special =
        fs::exists(path, error) && !fs::is_regular_file(path, error);
    if (!special &&
        (graph.info().external_data || rope.size() > kMaxProtobufBytes)) {
      return WriteWithExternalData(graph, path, in_place, progress);
    }
  }
  ABSL_ASSIGN_OR_RETURN(const auto file,
                        StageFile(rope, path, in_place, progress));
  ABSL_RETURN_IF_ERROR(file->Commit());
  return rope.size();
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

absl::StatusOr<Graph> ParseModel(std::string bytes) try {
  return LoadModel(MappedFile::FromString(std::move(bytes)), "",
                   /*text=*/false);
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

absl::StatusOr<std::string> SerializeGraphDef(const Graph& graph) try {
  ABSL_ASSIGN_OR_RETURN(const Rope rope,
                        EncodeAsGraphDef(graph, /*text=*/false));
  return rope.Flatten();
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

absl::StatusOr<std::string> SerializeModel(const Graph& graph) try {
  ABSL_RETURN_IF_ERROR(tf::CheckHasOnnxForm(graph));
  const Rope rope = ExportAsOnnx(graph).model;
  if (rope.size() > kMaxProtobufBytes) {
    return absl::OutOfRangeError("the model exceeds protobuf's 2 GB");
  }
  return rope.Flatten();
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

absl::StatusOr<Graph> ParseModelText(std::string_view text) try {
  return LoadModel(MappedFile::FromString(std::string(text)), "",
                   /*text=*/true);
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

absl::StatusOr<std::string> PrintModel(const Graph& graph) try {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, SerializeModel(graph));
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes)) {
    return absl::InternalError("the model does not parse as written");
  }
  return PrintText(model);
} catch (const std::exception& error) {
  return ConvertToStatus(error);
}

}  // namespace lathe

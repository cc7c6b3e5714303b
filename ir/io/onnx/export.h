#ifndef IR_IO_ONNX_EXPORT_H_
#define IR_IO_ONNX_EXPORT_H_

#include <string>

#include "ir/graph.h"
#include "ir/io/file/rope.h"

namespace lathe {

struct ExportedModel {
  Rope model;
  Rope external_data_file;
};

// Encodes a graph as an ONNX model, with fresh value_info. With an
// `external_data_file_name`, large weights go to a file of that name.
ExportedModel ExportModel(const Graph& graph,
                          const std::string& external_data_file_name = "");

}  // namespace lathe

#endif  // IR_IO_ONNX_EXPORT_H_

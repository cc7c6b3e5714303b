#ifndef IR_IO_EXPORT_AS_ONNX_H_
#define IR_IO_EXPORT_AS_ONNX_H_

#include <string>

#include "ir/graph.h"
#include "ir/io/onnx/export.h"

namespace lathe {

// As ExportModel(), but also for a graph that was imported from a GraphDef.
ExportedModel ExportAsOnnx(const Graph& graph,
                           const std::string& external_data_file_name = "");

}  // namespace lathe

#endif  // IR_IO_EXPORT_AS_ONNX_H_

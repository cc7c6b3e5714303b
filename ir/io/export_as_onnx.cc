#include "ir/io/export_as_onnx.h"

#include <string>

#include "ir/io/tensorflow/source.h"

namespace lathe {

ExportedModel ExportAsOnnx(const Graph& graph,
                           const std::string& external_data_file_name) {
  return tf::IsFromGraphDef(graph)
             ? ExportModel(tf::StripSourceGraphDef(graph),
                           external_data_file_name)
             : ExportModel(graph, external_data_file_name);
}

}  // namespace lathe

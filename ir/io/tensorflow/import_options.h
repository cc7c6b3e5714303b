#ifndef IR_IO_TENSORFLOW_IMPORT_OPTIONS_H_
#define IR_IO_TENSORFLOW_IMPORT_OPTIONS_H_

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ir/tensor.h"

namespace lathe::tf {

struct GraphDef;

// Selects the subgraph of a GraphDef to import. Names may end in ":0".
struct ImportOptions {
  // Tensors to feed, in addition to the Placeholders that `outputs` depend on.
  std::vector<std::string> inputs;
  // Defaults to the nodes that have no users.
  std::vector<std::string> outputs;
  // By input name. Used only where the GraphDef leaves them unspecified.
  std::map<std::string, Ints> shapes;
  std::map<std::string, DataType> types;
  // If true, an operator passes through if its ONNX form is longer, or accepts
  // fewer inputs, than TensorFlow's.
  bool output_is_graph_def = false;
  // If set, called on the GraphDef before the import.
  std::function<void(GraphDef&)> edit;
  // The names of NodeDefs that pass through even if they have an ONNX form.
  std::vector<std::string> passthrough_nodes;
};

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_IMPORT_OPTIONS_H_

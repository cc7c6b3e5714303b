#ifndef IR_IO_TENSORFLOW_IMPORT_GRAPH_DEF_H_
#define IR_IO_TENSORFLOW_IMPORT_GRAPH_DEF_H_

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/io/tensorflow/graph_def.h"
#include "ir/io/tensorflow/import_options.h"

namespace lathe::tf {

// Builds the typed graph of a frozen GraphDef; source.h describes it. The nodes
// that come from a NodeDef have its name, and values have their tensors' names
// without ":0".
absl::StatusOr<Graph> ImportGraphDef(GraphDef source,
                                     const ImportOptions& options = {});

// Instructions for getting a frozen GraphDef from a model that has variables.
inline constexpr char kFreezeInstructions[] =
    "freeze it first: in TensorFlow 2, write convert_variables_to_constants_v2("
    "tf.saved_model.load(DIRECTORY).signatures['serving_default']).graph with "
    "tf.io.write_graph; "
    "in TensorFlow 1, run freeze_graph";

}  // namespace lathe::tf

#endif  // IR_IO_TENSORFLOW_IMPORT_GRAPH_DEF_H_

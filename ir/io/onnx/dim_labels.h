#ifndef IR_IO_ONNX_DIM_LABELS_H_
#define IR_IO_ONNX_DIM_LABELS_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"
#include "ir/name_uniquer.h"

namespace lathe {

// Whether a result is written with the file's annotation, since no shape can be
// inferred.
bool KeepsAnnotation(const Graph& graph, const Value& value);

// The dim_params of a graph's symbolic sizes in a file. Sizes proved equal
// share one.
class DimLabels {
 public:
  explicit DimLabels(const Graph& graph);

  const std::string& GetLabel(const Dim& dim);

 private:
  void ReserveDimLabels();
  void AdoptDeclaredLabels();
  void SeparateUnrelatedLabels();

  const Graph& graph_;
  NameUniquer uniquer_;
  absl::flat_hash_map<Dim, std::string> labels_;
};

}  // namespace lathe

#endif  // IR_IO_ONNX_DIM_LABELS_H_

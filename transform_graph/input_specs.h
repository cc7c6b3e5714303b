#ifndef TRANSFORM_GRAPH_INPUT_SPECS_H_
#define TRANSFORM_GRAPH_INPUT_SPECS_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "transform_graph/transform_list.h"

namespace lathe {

// The types and shapes that strip_unused_nodes gives to inputs.
class InputSpecs {
 public:
  struct Spec {
    std::optional<DataType> dtype;
    std::optional<Ints> dims;  // -1 is a dynamic axis.
  };

  static absl::StatusOr<InputSpecs> FromTransform(const Transform& transform);

  Spec GetSpec(const std::string& input) const;

  // Applies the specs that are compatible with `graph` to its inputs, except
  // the `declared` ones, which predate the cut. Returns a note for each spec
  // that is ignored.
  std::vector<std::string> ApplyToGraph(
      Graph& graph, const std::set<std::string>& declared) const;

 private:
  Spec default_spec_;
  std::map<std::string, Spec> specs_by_name_;
};

}  // namespace lathe

#endif  // TRANSFORM_GRAPH_INPUT_SPECS_H_

#ifndef TRANSFORM_GRAPH_TRANSFORM_LIST_H_
#define TRANSFORM_GRAPH_TRANSFORM_LIST_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

// The --transforms of TensorFlow's transform_graph.

namespace lathe {

struct Transform {
  // Empty if the key is not given.
  std::vector<std::string> GetValues(const std::string& key) const;
  std::string GetLastValue(const std::string& key,
                           const std::string& default_value = "") const;

  std::string name;
  std::map<std::string, std::vector<std::string>> parameters;
};

// Parses `a b(key=value, key="any text")`. Fails on a transform or a parameter
// that docs/tensorflow.md does not list.
absl::StatusOr<std::vector<Transform>> ParseTransforms(std::string_view text);

}  // namespace lathe

#endif  // TRANSFORM_GRAPH_TRANSFORM_LIST_H_

#ifndef IR_NAME_UNIQUER_H_
#define IR_NAME_UNIQUER_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace lathe {

// Generates unique names.
class NameUniquer {
 public:
  // `base_name`, or else `base_name` with a numeric suffix.
  std::string ClaimUniqueName(std::string_view base_name);

 private:
  absl::flat_hash_map<std::string, int> last_suffix_;
};

// The names of a graph's values in a file. The interface keeps its names, and
// every other value keeps its label unless that is taken.
class ValueNames {
 public:
  explicit ValueNames(const Graph& graph);

  // "" for an absent value.
  const std::string& GetName(ValueId id) const;
  std::string ClaimUniqueName(std::string_view base_name) {
    return uniquer_.ClaimUniqueName(base_name);
  }

 private:
  NameUniquer uniquer_;
  std::vector<std::string> names_;
};

}  // namespace lathe

#endif  // IR_NAME_UNIQUER_H_

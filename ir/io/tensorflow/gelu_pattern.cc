#include "ir/io/tensorflow/gelu_pattern.h"

#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"

namespace lathe::tf {
namespace {

// Ends the search in a graph that has a cycle.
constexpr int kMaxDepth = 8;

struct ScaledTensor {
  std::string name;
  double scale = 1;
};

class GeluMatcher {
 public:
  explicit GeluMatcher(const GraphDef& graph) {
    for (const NodeDef& node : graph.nodes) nodes_[node.name] = &node;
  }

  // The Erfc node behind `factor`, if `factor` * `other` is a Gelu or twice it.
  const NodeDef* MatchProduct(const std::string& factor,
                              const std::string& other) const {
    const NodeDef* erfc = FindProducer(factor);
    if (!erfc || erfc->op != "Erfc" || erfc->inputs.size() != 1) return nullptr;
    const ScaledTensor argument = StripScales(erfc->inputs[0]),
                       multiplier = StripScales(other);
    const double ratio = -argument.scale / multiplier.scale;
    const auto is_near = [&](double expected) {
      return std::abs(ratio - expected) < 1e-3;
    };
    return argument.name == multiplier.name &&
                   (is_near(std::numbers::sqrt2) ||
                    is_near(std::numbers::sqrt2 / 2))
               ? erfc
               : nullptr;
  }

 private:
  const NodeDef* FindProducer(std::string_view tensor_name) const {
    const auto it = nodes_.find(TensorName::Parse(tensor_name).node);
    return it == nodes_.end() ? nullptr : it->second;
  }

  std::optional<double> GetScalar(std::string_view tensor_name) const {
    const NodeDef* node = FindProducer(tensor_name);
    if (node && (node->op == "Cast" || node->op == "Identity") &&
        !node->inputs.empty())
      node = FindProducer(node->inputs[0]);
    const Tensor* tensor =
        node && node->op == "Const" ? node->Get<Tensor>("value") : nullptr;
    return tensor && tensor->size() == 1 ? tensor->GetSplatValue()
                                         : std::nullopt;
  }

  // Follows Neg, and Mul and RealDiv by scalar constants.
  ScaledTensor StripScales(const std::string& tensor_name) const {
    ScaledTensor result{tensor_name};
    for (int depth = 0; depth < kMaxDepth; ++depth) {
      const NodeDef* node = FindProducer(result.name);
      if (!node || node->inputs.empty()) break;
      const std::string &lhs = node->inputs.front(), &rhs = node->inputs.back();
      const auto lhs_scalar = GetScalar(lhs), rhs_scalar = GetScalar(rhs);
      if (node->op == "Neg") {
        result = {lhs, -result.scale};
      } else if (node->op == "Mul" && lhs_scalar) {
        result = {rhs, result.scale * *lhs_scalar};
      } else if (node->op == "Mul" && rhs_scalar) {
        result = {lhs, result.scale * *rhs_scalar};
      } else if (node->op == "RealDiv" && rhs_scalar) {
        result = {lhs, result.scale / *rhs_scalar};
      } else {
        break;
      }
    }
    result.name = TensorName::Parse(result.name).ToString();
    return result;
  }

  absl::flat_hash_map<std::string_view, const NodeDef*> nodes_;
};

}  // namespace

absl::flat_hash_set<std::string> FindGeluFactors(const GraphDef& graph) {
  const GeluMatcher matcher(graph);
  absl::flat_hash_set<std::string> names;
  for (const NodeDef& node : graph.nodes) {
    if (node.op != "Mul" || node.inputs.size() != 2) continue;
    for (const int side : {0, 1}) {
      if (const NodeDef* erfc =
              matcher.MatchProduct(node.inputs[side], node.inputs[1 - side]))
        names.insert(erfc->name);
    }
  }
  return names;
}

}  // namespace lathe::tf

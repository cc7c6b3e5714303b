#include "fuzz/input_kinds.h"

#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/tensor.h"

namespace lathe::fuzz {
namespace {

constexpr std::array<std::string_view, 4> kNames = {"uniform", "integers",
                                                    "constant", "non-finite"};

double ConvertElement(double element, double first_element, InputKind kind) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  switch (kind) {
    case InputKind::kUniform:
      return element;
    case InputKind::kIntegers:
      // Adding zero turns -0 into 0.
      return std::round(4 * element) + 0.0;
    case InputKind::kConstant:
      return first_element;
    case InputKind::kNonFinite:
      if (std::abs(element) < 0.01) return std::nan("");
      return std::abs(element) > 0.98 ? element * kInfinity : element;
  }
  return element;
}

}  // namespace

std::string_view GetInputKindName(InputKind kind) {
  return kNames[static_cast<size_t>(kind)];
}

std::optional<InputKind> ParseInputKind(std::string_view name) {
  const auto* match = absl::c_find(kNames, name);
  if (match == kNames.end()) return std::nullopt;
  return static_cast<InputKind>(match - kNames.begin());
}

Feeds ConvertFeeds(Feeds feeds, InputKind kind) {
  for (auto& [name, tensor] : feeds) {
    if (!IsFloat(tensor.dtype()) || tensor.size() == 0) continue;
    std::vector<double> elements = tensor.ToDoubles();
    const double first_element = elements.front();
    for (double& element : elements)
      element = ConvertElement(element, first_element, kind);
    tensor = Tensor::FromDoubles(tensor.dtype(), tensor.dims(), elements);
  }
  return feeds;
}

}  // namespace lathe::fuzz

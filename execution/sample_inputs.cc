#include "execution/sample_inputs.h"

#include <optional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/elements.h"
#include "ir/ops/op_info.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 27;

// The length of the Range that `node` compares operand `index` with, as a mask
// is made from a sequence's length.
std::optional<int64_t> FindComparedRangeLength(const Graph& graph,
                                               const Node& node, int index) {
  if (node.op != (index == 0 ? Op::kGreater : Op::kLess)) return std::nullopt;
  ValueId other = node.input(1 - index);
  while (graph.producer(other) &&
         (IsReshaping(graph.node(graph.producer(other)).op) ||
          graph.Producer(other, Op::kCast)))
    other = graph.node(graph.producer(other)).input(0);
  const Type& type = graph.type(other);
  if (!graph.Producer(other, Op::kRange) || type.rank() != 1 ||
      type.shape->front().HasAssumedSample())
    return std::nullopt;
  return type.shape->front().sample();
}

// Adds the numbers that an integer is compared with, or the rows of a table
// that it indexes.
void CollectGraphIntegers(const Graph& graph, ValueId id, int depth,
                          Ints& numbers) {
  constexpr int kMaxDepth = 4, kMaxRowCount = 1000;
  for (const Use use : graph.uses(id)) {
    const Node& user = graph.node(use.node);
    const Tensor* other =
        use.index < 2 ? graph.constant(user.input(1 - use.index)) : nullptr;
    if (other && user.op == Op::kEqual && IsInteger(other->dtype())) {
      absl::c_copy(other->ToInts(), std::back_inserter(numbers));
    } else if (other && user.op == Op::kGather && use.index == 1 &&
               GetAxis(graph, user) == 0) {
      for (int64_t row = 2;
           row < std::min<int64_t>(other->dims()[0], kMaxRowCount); ++row)
        numbers.push_back(row);
    } else if (const std::optional<int64_t> length =
                   FindComparedRangeLength(graph, user, use.index)) {
      numbers.push_back(*length);
    } else if (depth < kMaxDepth && use.index == 0 &&
               (IsReshaping(user.op) || user.op == Op::kCast ||
                user.op == Op::kExpand)) {
      CollectGraphIntegers(graph, user.output(), depth + 1, numbers);
    }
  }
}

bool IsTokenInput(const Type& type) {
  return type.rank() <= 2 &&
         (type.dtype == DataType::kInt32 || type.dtype == DataType::kInt64);
}

bool IsParameterInput(const Type& type) {
  constexpr int64_t kMaxElementCount = 4;
  return type.GetStaticShape() &&
         type.GetSampleElementCount() <= kMaxElementCount;
}

// What the inputs of a graph tell about each other.
struct InputSummary {
  std::set<std::string> token_axis_labels;
  bool has_data_input = false;  // One that is not a parameter.
};

InputSummary SummarizeInputs(const Graph& graph) {
  InputSummary summary;
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    const Type& type = graph.type(id);
    summary.has_data_input |=
        !graph.value(id).tensor && !IsParameterInput(type);
    if (!type.shape || !IsTokenInput(type)) continue;
    for (const Dim& dim : *type.shape)
      summary.token_axis_labels.insert(dim.name());
  }
  summary.token_axis_labels.erase("");
  return summary;
}

absl::StatusOr<Tensor> GenerateInput(const Graph& graph, ValueId id,
                                     const InputGenerationOptions& options,
                                     const InputSummary& summary,
                                     std::mt19937& random,
                                     int64_t& remaining_bytes) {
  const Value& input = graph.value(id);
  const auto make_error = [&](std::string_view reason) {
    return absl::FailedPreconditionError(
        absl::StrCat("input '", input.name, "' ", reason));
  };
  if (input.type.container) return make_error("is not a tensor");
  Ints dims;
  if (const auto it = options.shapes.find(input.name);
      it != options.shapes.end()) {
    dims = it->second;
  } else if (!input.type.shape) {
    return make_error("has no shape");
  } else {
    for (const Dim& dim : *input.type.shape) {
      int64_t size =
          (dim.sample() == 1 ? options.batch_size : options.dynamic_axis_size)
              .value_or(dim.sample());
      if (IsTokenInput(input.type) ||
          summary.token_axis_labels.contains(dim.name()))
        size = std::min(size, options.max_token_count.value_or(size));
      dims.push_back(dim.constant().value_or(size));
    }
  }
  const int64_t count = CountElements(dims).value_or(kMaxElements);
  const DataType dtype = input.type.dtype;
  remaining_bytes -= dtype == DataType::kString
                         ? count * int64_t{sizeof(std::string)}
                         : GetByteSize(dtype, count);
  if (count >= kMaxElements || remaining_bytes < 0)
    return make_error("is too large");
  if (dtype == DataType::kString) {
    return Tensor::FromStrings(std::move(dims),
                               std::vector<std::string>(count, "a"));
  }
  std::string bytes(GetByteSize(dtype, count), '\0');
  Ints integers = {0, 1};
  if (IsInteger(dtype) && options.use_graph_integers)
    CollectGraphIntegers(graph, id, 0, integers);
  const double low = options.parameters_near_one && summary.has_data_input &&
                             IsParameterInput(input.type)
                         ? 0.75
                         : options.min_float;
  const auto draw_element = [&]() -> double {
    const double unit = static_cast<double>(random()) * 0x1p-32;
    if (IsFloat(dtype)) return low + (1 - low) * unit;
    if (count == 1)
      return options.scalar_integer == 0 ? 0
                                         : static_cast<double>(integers.back());
    return static_cast<double>(integers[static_cast<size_t>(
        unit * static_cast<double>(integers.size()))]);
  };
  const bool is_supported = VisitNumericType(dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < count; ++i)
      StoreElement(bytes.data(), i, static_cast<T>(draw_element()));
  });
  if (!is_supported)
    return make_error(absl::StrCat("has the type ", GetDataTypeName(dtype)));
  return Tensor::FromBytes(dtype, std::move(dims), std::move(bytes));
}

}  // namespace

absl::StatusOr<Feeds> GenerateInputs(const Graph& graph,
                                     const InputGenerationOptions& options) {
  std::mt19937 random(options.seed);
  const InputSummary summary = SummarizeInputs(graph);
  Feeds feeds;
  int64_t remaining_bytes = options.max_bytes;
  for (const ValueId id : graph.block(Graph::kMain).inputs) {
    const Value& input = graph.value(id);
    if (const auto given = options.user_inputs.find(input.name);
        given != options.user_inputs.end()) {
      feeds.insert(*given);
      continue;
    }
    if (input.tensor || input.opaque_proto) continue;
    ABSL_ASSIGN_OR_RETURN(
        Tensor tensor,
        GenerateInput(graph, id, options, summary, random, remaining_bytes));
    feeds.emplace(input.name, std::move(tensor));
  }
  return feeds;
}

}  // namespace lathe

#include "passes/driver/decoder_shapes.h"

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/ops/contrib_ops.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

// docs/command-line.md states these.
constexpr int64_t kCachedTokenCount = 512, kPromptTokenCount = 64;

struct CacheAxis {
  int index;
  Dim appended_length;
};

// Whether `value` is an output of its block, possibly through Identity nodes.
bool IsReturned(const Graph& graph, ValueId value, int max_depth = 2) {
  for (const Use use : graph.uses(value)) {
    const Node& user = graph.node(use.node);
    if (user.op == Op::kOutput ||
        (user.op == Op::kIdentity && max_depth > 0 &&
         IsReturned(graph, user.output(), max_depth - 1)))
      return true;
  }
  return false;
}

std::optional<CacheAxis> FindCacheAxis(const Graph& graph, ValueId input) {
  const Type& type = graph.type(input);
  if (!IsFloat(type.dtype) || type.rank() < 3) return std::nullopt;
  for (const Use use : graph.uses(input)) {
    const Node& user = graph.node(use.node);
    if (const auto attention = AttentionView::FromNode(graph, user)) {
      const int axis = *type.rank() - 2;
      const auto is_past = [&](int index) {
        const Type& operand = graph.type(user.input(index));
        return operand.rank() == type.rank() &&
               (*operand.shape)[axis] == attention->past_length;
      };
      // The past values follow the past keys.
      if (!(*type.shape)[axis].is_constant() &&
          !attention->past_length.is_constant() && use.index > 0 &&
          (is_past(use.index) || is_past(use.index - 1)))
        return CacheAxis{axis, attention->key_length};
    }
    if (user.op != Op::kConcat || use.index != 0 || user.inputs.size() != 2 ||
        !IsReturned(graph, user.output()))
      continue;
    const std::optional<int> axis = GetAxis(graph, user);
    const Type& appended = graph.type(user.input(1));
    if (axis && !(*type.shape)[*axis].is_constant()) {
      return CacheAxis{*axis, appended.rank() == type.rank()
                                  ? (*appended.shape)[*axis]
                                  : Dim::CreateSymbol()};
    }
  }
  return std::nullopt;
}

// Classifies the dynamic axes of a model's inputs.
class DecoderInputs {
 public:
  explicit DecoderInputs(const Graph& graph) : graph_(graph) {
    for (const ValueId id : graph.block(Graph::kMain).inputs) {
      const Value& input = graph.value(id);
      if (input.tensor || !input.type.shape || input.type.GetStaticShape())
        continue;
      if (std::optional<CacheAxis> axis = FindCacheAxis(graph, id)) {
        caches_.emplace(id, *std::move(axis));
      } else {
        other_inputs_.push_back(id);
      }
    }
    if (caches_.empty()) return;
    for (const ValueId id : other_inputs_) {
      const Type& type = graph.type(id);
      for (const Dim& dim : *type.shape) {
        if (IsAppendedLength(dim)) token_labels_.insert(dim.name());
        if (IsFloat(type.dtype)) float_labels_.insert(dim.name());
      }
    }
  }

  // Whether there is a cache, and the number of new tokens is known.
  bool IsDecoder() const {
    return !caches_.empty() &&
           (TakesSeveralTokens() ||
            caches_.begin()->second.appended_length.is_constant());
  }
  bool TakesSeveralTokens() const { return !token_labels_.empty(); }

  ShapeMap ComputeShapes(int64_t cached_count, int64_t new_count) const {
    ShapeMap shapes;
    for (const auto& [id, axis] : caches_) {
      Ints& sizes = shapes[graph_.value(id).name];
      sizes = GetSampleSizes(*graph_.type(id).shape);
      sizes[axis.index] = cached_count;
    }
    for (const ValueId id : other_inputs_) {
      const Type& type = graph_.type(id);
      Ints& sizes = shapes[graph_.value(id).name];
      for (const Dim& dim : *type.shape) {
        const bool is_last = std::ssize(sizes) + 1 == type.rank();
        sizes.push_back(IsTokenAxis(dim) ? new_count
                        : is_last && IsMaskAxis(type, dim)
                            ? cached_count + new_count
                            : dim.sample());
      }
    }
    return shapes;
  }

 private:
  bool IsAppendedLength(const Dim& dim) const {
    return !dim.is_constant() &&
           caches_.begin()->second.appended_length.IsBroadcastOf(dim);
  }
  bool IsTokenAxis(const Dim& dim) const {
    return IsAppendedLength(dim) ||
           (!dim.name().empty() && token_labels_.contains(dim.name()));
  }
  // A mask covers the cached and the new tokens. One that shares its label with
  // a float input covers an encoder's output instead.
  bool IsMaskAxis(const Type& type, const Dim& dim) const {
    return !dim.is_constant() && type.rank() > 1 &&
           (dim.name().empty() ? !IsFloat(type.dtype)
                               : !float_labels_.contains(dim.name()));
  }

  const Graph& graph_;
  std::map<ValueId, CacheAxis> caches_;
  std::vector<ValueId> other_inputs_;  // Those with a dynamic axis.
  std::set<std::string> token_labels_, float_labels_;
};

}  // namespace

std::vector<ShapeMap> InferDecoderShapes(const Graph& graph) {
  const DecoderInputs inputs(graph);
  if (!inputs.IsDecoder()) return {};
  std::vector<ShapeMap> shapes = {inputs.ComputeShapes(kCachedTokenCount, 1)};
  if (inputs.TakesSeveralTokens())
    shapes.push_back(inputs.ComputeShapes(0, kPromptTokenCount));
  return shapes;
}

std::string FormatDecoderNote(const std::vector<ShapeMap>& shapes) {
  return absl::StrCat(
      "The model is a decoder, so its typical ",
      shapes.size() > 1 ? "shapes are" : "shape is", " a step after ",
      kCachedTokenCount, " tokens",
      shapes.size() > 1 ? absl::StrCat(", and a prompt of ", kPromptTokenCount)
                        : "",
      "; --typical-shape gives others.");
}

}  // namespace lathe

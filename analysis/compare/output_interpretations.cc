#include "analysis/compare/output_interpretations.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "analysis/compare/fitting.h"
#include "analysis/inspect/likely_layout.h"
#include "ir/lazy_tensor.h"
#include "ir/ops/op_info.h"
#include "support/suggest.h"

namespace lathe {
namespace {

// Over the channels, or else the last axis that is not 1.
std::vector<double> ComputeSoftmax(const Tensor& tensor, bool channels_first) {
  std::vector<double> values = tensor.ToDoubles();
  Ints dims = tensor.dims();
  int64_t stride = 1;
  for (; dims.size() > (channels_first ? 2 : 1) &&
         (channels_first || dims.back() == 1);
       dims.pop_back())
    stride *= dims.back();
  const int64_t length = dims.empty() ? 1 : dims.back();
  for (int64_t row = 0; row < tensor.size() / length; ++row) {
    double* const first =
        &values[row / stride * stride * length + row % stride];
    double largest = *first, sum = 0;
    for (int64_t i = 0; i < length; ++i)
      largest = std::max(largest, first[i * stride]);
    for (int64_t i = 0; i < length; ++i)
      sum += first[i * stride] = std::exp(first[i * stride] - largest);
    for (int64_t i = 0; i < length; ++i) first[i * stride] /= sum;
  }
  return values;
}

const Tensor* GetNumericTensor(const Output& output) {
  // A map's keys come before its values.
  return !output.empty() && output.size() <= 2 && output.back().IsNumeric() &&
                 output.back().size() > 0
             ? &output.back()
             : nullptr;
}

}  // namespace

ValueId FindUpstreamOperand(const Graph& graph, ValueId id, Op op) {
  while (graph.producer(id)) {
    const Node& node = graph.node(graph.producer(id));
    if (node.op == op) return node.input(0);
    if (!IsReshaping(node.op) && node.op != Op::kIdentity &&
        node.op != Op::kCast)
      break;
    id = node.input(0);
  }
  return {};
}

absl::StatusOr<OutputInterpretations> OutputInterpretations::FromGraph(
    const Graph& graph, const std::string& name) {
  OutputInterpretations result;
  std::vector<std::string> names;
  const std::vector<NodeId>& outputs = graph.block(Graph::kMain).outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Node& output = graph.node(outputs[i]);
    if (names.emplace_back(output.name) != name && !name.empty()) continue;
    const ValueId value = output.input(0);
    Candidate& candidate = result.candidates_.emplace_back(Candidate{
        output.name, i, InferLikelyLayout(graph, value).starts_with("nc")});
    result.all_integers_ &= IsInteger(graph.type(value).dtype);
    if (const ValueId logits =
            FindUpstreamOperand(graph, value, Op::kSoftmax)) {
      candidate.logits = outputs.size() + result.probes_.size();
      result.probes_.push_back(logits);
    }
  }
  if (result.candidates_.empty())
    return MakeUnknownNameError("output", name, names);
  return result;
}

absl::Status OutputInterpretations::FilterCandidates(const Outputs& outputs,
                                                     int64_t count,
                                                     bool partial) {
  const auto get_size = [&](const Candidate& candidate) {
    const Tensor* numbers = GetNumericTensor(outputs[candidate.index]);
    return numbers ? numbers->size() : 0;
  };
  const Candidate largest = *absl::c_max_element(
      candidates_,
      [&](const auto& a, const auto& b) { return get_size(a) < get_size(b); });
  if (get_size(largest) < count) {
    return absl::InvalidArgumentError(
        absl::StrCat(count, " numbers were observed, but output '",
                     largest.name, "' has ", get_size(largest),
                     candidates_.size() > 1 ? ", and no other has more" : ""));
  }
  const bool has_exact_size =
      !partial && absl::c_any_of(candidates_, [&](const auto& candidate) {
        return get_size(candidate) == count;
      });
  std::erase_if(candidates_, [&](const Candidate& candidate) {
    return has_exact_size ? get_size(candidate) != count
                          : get_size(candidate) < count;
  });
  return absl::OkStatus();
}

std::vector<OutputInterpretation> OutputInterpretations::InterpretOutputs(
    const Outputs& outputs) const {
  std::vector<OutputInterpretation> interpretations;
  for (const auto& [name, index, channels_first, logits] : candidates_) {
    const Tensor* tensor = GetNumericTensor(outputs[index]);
    if (tensor == nullptr) continue;
    interpretations.push_back({name, {}, tensor->ToDoubles()});
    if (IsFloat(tensor->dtype()) && tensor->size() > 1) {
      interpretations.push_back(
          {name,
           {"one Softmax too many is applied to the output"},
           ComputeSoftmax(*tensor, channels_first && tensor->rank() > 2)});
    }
    if (const Tensor* logit_values =
            logits ? GetNumericTensor(outputs[*logits]) : nullptr) {
      interpretations.push_back(
          {name,
           {"one Softmax too few is applied: these are the logits"},
           logit_values->ToDoubles()});
    }
    const std::vector<Permutation> permutations =
        GetChannelPermutations(tensor->rank());
    if (!permutations.empty()) {
      interpretations.push_back(
          {name,
           {channels_first ? "the output is read with its channels last"
                           : "the output is read with its channels first"},
           TransposeTensor(*tensor, channels_first ? permutations.front()
                                                   : permutations.back())
               .ToDoubles()});
    }
  }
  return interpretations;
}

}  // namespace lathe

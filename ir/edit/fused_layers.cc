#include "ir/edit/fused_layers.h"

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/ops/contrib_ops.h"
#include "ir/ops/params.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

using enum Op;

struct ActivationAttribute {
  const char* name;
  float default_value;
};

// In the order of FusedConv's "activation_params". Clip has two bounds instead.
std::vector<ActivationAttribute> GetActivationAttributes(Op op) {
  if (op == kHardSigmoid) return {{"alpha", 0.2F}, {"beta", 0.5F}};
  if (op == kLeakyRelu) return {{"alpha", 0.01F}};
  return {};
}

// Empty unless `fused` has exactly the parameters that `op` takes.
std::optional<std::vector<float>> GetActivationParameters(const Node& fused,
                                                          Op op) {
  const std::vector<ActivationAttribute> attributes =
      GetActivationAttributes(op);
  std::vector<float> parameters;
  if (fused.op == kMsFusedGemm) {
    for (const ActivationAttribute& attribute : attributes) {
      if (const auto* value = fused.attributes.Get<float>(
              absl::StrCat("activation_", attribute.name)))
        parameters.push_back(*value);
    }
  } else if (const auto* list = fused.attributes.Get<std::vector<float>>(
                 "activation_params")) {
    parameters = *list;
  }
  if (parameters.size() != (op == kClip ? 2 : attributes.size()))
    return std::nullopt;
  return parameters;
}

}  // namespace

ValueId AddUnfusedLayer(const Node& fused, Patch& patch) {
  if (!kFusedLayerOps.Contains(fused.op) ||
      patch.graph().type(fused.input(0)).dtype != DataType::kFloat32)
    return {};
  Node activation{.op = GetFusedActivation(fused)};
  const std::optional<std::vector<float>> parameters =
      GetActivationParameters(fused, activation.op);
  if (!parameters ||
      (activation.op == kOther && fused.attributes.Find("activation")))
    return {};
  Node layer = *GetCoreNode(fused);
  layer.name = fused.name;
  for (const Attribute& attribute : fused.attributes.AsSpan()) {
    if (attribute.name.starts_with("activation"))
      layer.attributes = layer.attributes.CopyWithout(attribute.name);
  }
  ValueId result = patch.Add(std::move(layer));
  if (fused.input(3)) result = patch.Add(kAdd, {result, fused.input(3)});
  if (activation.op == kOther) return result;
  activation.inputs = {result};
  for (size_t i = 0; i < parameters->size(); ++i) {
    if (activation.op == kClip) {
      patch.SetParam(activation, i == 0 ? Param::kMin : Param::kMax,
                     Tensor::FromScalar(DataType::kFloat32, (*parameters)[i]));
    } else {
      activation.attributes = activation.attributes.CopyWith(
          GetActivationAttributes(activation.op)[i].name, (*parameters)[i]);
    }
  }
  return patch.Add(std::move(activation));
}

std::optional<Node> CreateFusedLayer(const Graph& graph,
                                     const Node& activation) {
  const Node* conv = graph.Producer(activation.input(0), kConv);
  const Node* layer = conv ? conv : graph.Producer(activation.input(0), kGemm);
  if (!layer || graph.type(layer->output()).dtype != DataType::kFloat32)
    return std::nullopt;
  Node fused{.op = conv ? kMsFusedConv : kMsFusedGemm,
             .inputs = layer->inputs,
             .attributes = layer->attributes.CopyWith(
                 "activation", std::string(activation.op_type())),
             .name = layer->name};
  if (GetFusedActivation(fused) == kOther) return std::nullopt;
  std::vector<float> parameters;
  if (activation.op == kClip) {
    const std::optional<ClipView> clip = ClipView::FromNode(graph, activation);
    if (!clip || !conv) return std::nullopt;
    parameters = {static_cast<float>(clip->low),
                  static_cast<float>(clip->high)};
  }
  for (const auto& [name, default_value] :
       GetActivationAttributes(activation.op)) {
    parameters.push_back(activation.attributes.GetFloat(name, default_value));
    if (!conv)
      fused.attributes = fused.attributes.CopyWith(
          absl::StrCat("activation_", name), parameters.back());
  }
  if (conv && !parameters.empty())
    fused.attributes =
        fused.attributes.CopyWith("activation_params", parameters);
  return fused;
}

}  // namespace lathe

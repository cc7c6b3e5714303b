#ifndef PASSES_QUANTIZE_EMITTER_H_
#define PASSES_QUANTIZE_EMITTER_H_

#include <map>
#include <vector>

#include "ir/edit/patch.h"
#include "passes/quantize/layers.h"

namespace lathe::quantize {

// Adds the nodes of quantized layers to a patch. Its layers share conversions,
// and static ones pass integers to each other.
class Emitter {
 public:
  explicit Emitter(Patch& patch) : patch_(patch) {}

  // Returns the float value that approximates `layer.output`. Layers must come
  // in execution order.
  ValueId AddLayer(const Layer& layer, const Variant& variant);

 private:
  ValueId AddDynamicProduct(const Node& node, const Variant& variant);
  ValueId AddBlockwiseProduct(const Node& node, const Variant& variant);
  ValueId AddStaticLayer(const Node& node, const Variant& variant);
  ValueId AddRegionInput(ValueId x, Encoding encoding);
  ValueId AddScale(const Encoding& encoding);
  ValueId AddZeroPoint(const Encoding& encoding);
  ValueId AddConversion(Op op, ValueId x, const Encoding& encoding);

  Patch& patch_;
  // By float value: the results of its DynamicQuantizeLinear, and its static
  // uint8 form.
  std::map<ValueId, std::vector<ValueId>> dynamic_forms_;
  std::map<ValueId, ValueId> static_forms_;
};

}  // namespace lathe::quantize

#endif  // PASSES_QUANTIZE_EMITTER_H_

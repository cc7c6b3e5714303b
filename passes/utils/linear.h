#ifndef PASSES_UTILS_LINEAR_H_
#define PASSES_UTILS_LINEAR_H_

#include "ir/edit/patch.h"

namespace lathe {

// Adds a Gemm. Opsets that require a bias get a zero where `bias` is absent.
inline ValueId AddGemm(Patch& patch, ValueId a, ValueId b, ValueId bias,
                       Attributes attributes = {}, std::string name = "") {
  if (!bias && patch.graph().opset() < 11) {
    bias = patch.AddConstant(
        Tensor::FromScalar(patch.graph().type(a).dtype, 0).WithShape({1}));
  }
  return patch.Add({.op = Op::kGemm,
                    .inputs = {a, b, bias},
                    .attributes = std::move(attributes),
                    .name = std::move(name)});
}

}  // namespace lathe

#endif  // PASSES_UTILS_LINEAR_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "ir/ops/pattern_matcher.h"
#include "ir/ops/views.h"
#include "passes/fuse_operators/fusions.h"
#include "passes/utils/linear.h"
#include "passes/utils/reshapes.h"

namespace lathe {
namespace {

// MatMul(a, b) + c => Gemm(a, b, c), for matrices.
Proposal FuseGemm(const Site& site) {
  const Graph& graph = site.graph;
  const Type& y = graph.type(site.node.output());
  if (!IsFloat(y.dtype)) return NoMatch();
  const Node* product = nullptr;
  ValueId bias;
  const auto matrix = m::Satisfies([](const m::Operand& operand) {
    return operand.graph.type(operand.value).rank() == 2;
  });
  const auto absent =
      m::Satisfies([](const m::Operand& operand) { return !operand.value; });
  const auto product_pattern =
      m::OneUse(m::AnyOf(m::Op(Op::kMatMul, matrix, matrix),
                         m::Op(Op::kGemm, matrix, matrix, absent)));
  if (!MatchNode(graph, site.node,
                 m::OpAnyOrder(Op::kAdd, m::Capture(&product, product_pattern),
                               m::Capture(&bias))))
    return NoMatch();
  const Type& product_type = graph.type(product->output());
  if (y.shape != product_type.shape)
    return Decline(Why::kIllegal,
                   absl::StrCat("the Add may broadcast the product ",
                                product_type.ToString(), " to ", y.ToString()));
  Patch patch = site.NewPatch();
  patch.Replace(
      site.node.output(),
      AddGemm(patch, product->input(0), product->input(1), bias,
              product->attributes.CopyWithout("beta"), product->name));
  return patch;
}

Permutation ComputeLetterPermutation(const std::string& from,
                                     const std::string& to) {
  Ints axes;
  for (const char letter : to)
    axes.push_back(static_cast<int64_t>(from.find(letter)));
  return Permutation(std::move(axes));
}

// Einsum(a, b) => MatMul, with the Transposes and Reshapes that it needs.
Proposal RewriteEinsumAsMatMul(const Site& site) {
  const Graph& graph = site.graph;
  const auto terms = GetEinsumTerms(graph, site.node);
  if (!terms || terms->size() > 3 ||
      !IsFloat(graph.type(site.node.output()).dtype))
    return NoMatch();
  const std::string &a = terms->front(), &b = (*terms)[1], &y = terms->back();
  Patch patch = site.NewPatch();
  if (terms->size() == 2) {
    if (!absl::c_is_permutation(a, y)) return NoMatch();
    patch.Replace(site.node.output(),
                  AddTranspose(patch, site.node.input(0),
                               ComputeLetterPermutation(a, y)));
    return patch;
  }
  // The letters of `term` whose presence in `p` is `in_p`, and in `q` is
  // `in_q`.
  const auto filter_letters = [](std::string term, const std::string& p,
                                 bool in_p, const std::string& q, bool in_q) {
    std::erase_if(term, [&](char c) {
      return absl::StrContains(p, c) != in_p || absl::StrContains(q, c) != in_q;
    });
    return term;
  };
  const std::string batch = filter_letters(y, a, true, b, true),
                    rows = filter_letters(y, a, true, b, false);
  const std::string columns = filter_letters(y, a, false, b, true),
                    inner = filter_letters(a, b, true, y, false);
  const auto get_sizes = [&](int operand, const std::string& selected_letters) {
    return ComputeLetterPermutation((*terms)[operand], selected_letters)
        .Apply(*graph.type(site.node.input(operand)).shape);
  };
  // Einsum also sums over letters of one operand, and broadcasts inner ones.
  if (inner.empty() || a.size() != (batch + rows + inner).size() ||
      b.size() != (batch + inner + columns).size() ||
      y.size() != (batch + rows + columns).size() ||
      get_sizes(0, inner) != get_sizes(1, inner)) {
    return NoMatch();
  }
  // Without a batch, MatMul takes any number of row axes as they are.
  const bool keeps_rows = batch.empty() && !rows.empty();
  const auto add_matrix = [&](int operand, const std::string& first,
                              const std::string& second) {
    Shape shape =
        get_sizes(operand, operand == 0 && keeps_rows ? first : batch);
    if (operand == 1 || !keeps_rows)
      shape.push_back(MultiplyDims(get_sizes(operand, first)));
    shape.push_back(MultiplyDims(get_sizes(operand, second)));
    return AddReshape(
        patch,
        AddTranspose(patch, site.node.input(operand),
                     ComputeLetterPermutation((*terms)[operand],
                                              batch + first + second)),
        shape);
  };
  const ValueId left = add_matrix(0, rows, inner),
                right = add_matrix(1, inner, columns);
  ValueId result =
      left && right ? patch.Add(Op::kMatMul, {left, right}) : ValueId();
  if (result && !((rows.size() == 1 || keeps_rows) && columns.size() == 1)) {
    const std::optional<Shape>& product = patch.graph().type(result).shape;
    if (!product) return NoMatch();
    Shape shape(product->begin(), product->begin() + std::ssize(batch));
    absl::c_copy(get_sizes(0, rows), std::back_inserter(shape));
    absl::c_copy(get_sizes(1, columns), std::back_inserter(shape));
    result = AddReshape(patch, result, shape);
  }
  if (!result)
    return Decline(
        Why::kUnsupported,
        "no constant Reshape target gives the dynamic shapes of the Einsum");
  patch.Replace(
      site.node.output(),
      AddTranspose(patch, result,
                   ComputeLetterPermutation(batch + rows + columns, y)));
  return patch;
}

}  // namespace

std::vector<Rewrite> GetMatrixRewrites() {
  return {
      MarkChangesRounding({"gemm", {Op::kAdd}, FuseGemm}),
      MarkChangesRounding({"einsum", {Op::kEinsum}, RewriteEinsumAsMatMul})};
}

}  // namespace lathe

// Most differences between two versions of an operator show in their schemas:
// parameters move between attributes and operands, defaults change, attributes
// and element types come and go. Those are handled for all operators alike, and
// the target's schema rejects what is left over. AdaptSemantics() has the
// differences that only the operators' descriptions state.

#include "ir/io/convert_node.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/edit/patch.h"
#include "ir/limits.h"
#include "ir/ops/op_info.h"
#include "ir/ops/params.h"
#include "ir/ops/schema.h"
#include "ir/ops/schema_attributes.h"
#include "ir/ops/schema_changes.h"
#include "ir/ops/views.h"

namespace lathe {
namespace {

using enum Op;

// How a parameter is typed as an operand.
enum class OperandKind : uint8_t {
  kIntList,
  kFloatList,
  kIntScalar,
  kSingleIntList,
  kFloatScalar,
  kElementScalar,  // Has the element type of the first operand.
};

constexpr std::pair<Param, OperandKind> kMovedParams[] = {
    {Param::kStarts, OperandKind::kIntList},
    {Param::kEnds, OperandKind::kIntList},
    {Param::kAxes, OperandKind::kIntList},
    {Param::kPads, OperandKind::kIntList},
    {Param::kSplit, OperandKind::kIntList},
    {Param::kScales, OperandKind::kFloatList},
    {Param::kFill, OperandKind::kElementScalar},
    {Param::kMin, OperandKind::kElementScalar},
    {Param::kMax, OperandKind::kElementScalar},
};

// The attributes that became operands in `opset`, and that have no Param.
constexpr struct {
  std::string_view op_type;
  int opset;
  const char* attribute;
  int operand;
  OperandKind kind;
} kMovedAttributes[] = {
    {"DFT", 20, "axis", 2, OperandKind::kIntScalar},
    {"Dropout", 12, "ratio", 1, OperandKind::kFloatScalar},
    {"Reshape", 5, "shape", 1, OperandKind::kIntList},
    {"TopK", 10, "k", 1, OperandKind::kSingleIntList},
};

// The values of string attributes that only one side of `opset` has.
constexpr struct {
  std::string_view op_type;
  int opset;
  std::string_view attribute, value;
} kVersionedValues[] = {
    {"Pad", 19, "mode", "wrap"},
    {"Resize", 11, "mode", "cubic"},
    {"Resize", 13, "coordinate_transformation_mode", "tf_half_pixel_for_nn"},
    {"Resize", 19, "coordinate_transformation_mode", "half_pixel_symmetric"},
    {"ScatterElements", 18, "reduction", "max"},
    {"ScatterElements", 18, "reduction", "min"},
    {"ScatterND", 18, "reduction", "max"},
    {"ScatterND", 18, "reduction", "min"},
};

template <typename... Parts>
absl::Status MakeError(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status CheckCondition(bool condition, std::string_view message) {
  return condition ? absl::OkStatus() : MakeError(message);
}

bool AreAllOnes(const Ints& list) {
  return absl::c_count(list, 1) == std::ssize(list);
}

class NodeConverter {
 public:
  NodeConverter(const Graph& source, NodeId id, const Graph& target)
      : source_(source),
        source_node_(source.node(id)),
        old_node_(target.node(id)),
        patch_(target, id),
        node_(old_node_),
        op_type_(source_node_.op_type()),
        source_op_(FindOpByName(op_type_)),
        from_(source.opset()),
        to_(target.opset()) {
    node_.op = source_op_;
    if (source_op_ == kUpsample && to_ >= 10) node_.op = kResize;
    if (op_type_ == "Scatter" && to_ >= 11) node_.op = kScatterElements;
    if (node_.op != kOther) node_.other = nullptr;
  }

  absl::StatusOr<Patch::Result> BuildReplacement() && {
    if (from_ < kMinOpset) ABSL_RETURN_IF_ERROR(AdaptLegacyAttributes());
    ABSL_RETURN_IF_ERROR(CheckAttributeValues());
    KeepChangedDefaults();
    ABSL_RETURN_IF_ERROR(MoveParameters());
    ABSL_RETURN_IF_ERROR(AdaptSemantics());
    DropRemovedDefaults();
    if (DowngradesAcrossOpset(11)) ABSL_RETURN_IF_ERROR(MakeAxesNonNegative());
    while (!node_.inputs.empty() && !node_.inputs.back())
      node_.inputs.pop_back();
    ABSL_RETURN_IF_ERROR(CheckSignature(graph(), node_));
    if (IsSoftmax(node_.op) && CrossesOpset(13)) {
      ABSL_ASSIGN_OR_RETURN(const ValueId result, AddSoftmax());
      patch_.Replace(old_node_.output(), result);
    } else {
      patch_.ReplaceNode(old_node_, patch_.AddNode(node_));
    }
    return std::move(patch_).ApplyReplacements();
  }

 private:
  // Whether the conversion passes the change that `opset` made.
  bool UpgradesAcrossOpset(int opset) const {
    return from_ < opset && opset <= to_;
  }
  bool DowngradesAcrossOpset(int opset) const {
    return to_ < opset && opset <= from_;
  }
  bool CrossesOpset(int opset) const {
    return UpgradesAcrossOpset(opset) || DowngradesAcrossOpset(opset);
  }

  const Graph& graph() const { return patch_.graph(); }
  Type GetOperandType(size_t index) const {
    return graph().type(node_.input(index));
  }
  void SetAttribute(std::string_view name, Attribute::Value value) {
    node_.attributes = node_.attributes.CopyWith(name, std::move(value));
  }
  void DropAttribute(std::string_view name) {
    node_.attributes = node_.attributes.CopyWithout(name);
  }
  void SetOperand(size_t index, ValueId value) {
    node_.inputs.resize(std::max(node_.inputs.size(), index + 1));
    node_.inputs[index] = value;
  }

  // Before opset 7, attributes said how to broadcast and whether to train.
  absl::Status AdaptLegacyAttributes() {
    if (node_.op == kGRU || node_.op == kLSTM || node_.op == kRNN)
      return MakeError("the operator was defined differently before opset 7");
    ABSL_RETURN_IF_ERROR(
        CheckCondition(node_.attributes.GetInt("is_test", 1) != 0,
                       "is_test=0 has no equivalent"));
    if (node_.op == kConcat)
      SetAttribute("axis", node_.attributes.GetInt("axis", 1));
    std::optional<int64_t> first_axis;
    if (node_.op == kPRelu && GetOperandType(1).rank() == 1) first_axis = 1;
    if (IsBroadcasting(node_.op) && node_.attributes.Find("axis")) {
      first_axis = node_.attributes.GetInt("axis", 0);
      DropAttribute("axis");
    }
    for (const char* name : {"broadcast", "consumed_inputs", "is_test"})
      DropAttribute(name);
    if (!first_axis || GetOperandType(1).IsSingleElement())
      return absl::OkStatus();
    const std::optional<int> rank = GetOperandType(0).rank();
    const std::optional<int> second_rank = GetOperandType(1).rank();
    ABSL_RETURN_IF_ERROR(CheckCondition(rank && second_rank && *first_axis >= 0,
                                        "the broadcast axes are unknown"));
    Ints axes(std::max<int64_t>(*rank - *second_rank - *first_axis, 0));
    if (axes.empty()) return absl::OkStatus();
    absl::c_iota(axes, *second_rank);
    Node unsqueeze{.op = kUnsqueeze, .inputs = {node_.input(1)}};
    patch_.SetParam(unsqueeze, Param::kAxes, axes);
    SetOperand(1, patch_.Add(unsqueeze));
    return absl::OkStatus();
  }

  absl::Status CheckAttributeValues() const {
    for (const auto& [op_type, opset, attribute, value] : kVersionedValues) {
      if (op_type == op_type_ && CrossesOpset(opset) &&
          node_.attributes.GetString(attribute, "") == value) {
        return MakeError(attribute, "=", value, " has no equivalent");
      }
    }
    return absl::OkStatus();
  }

  void KeepChangedDefaults() {
    const Attributes old_defaults = GetSchemaAttributes(source_, source_node_);
    const Attributes new_defaults = GetSchemaAttributes(graph(), node_);
    for (const Attribute& attribute : old_defaults.AsSpan()) {
      const Attribute* new_default = new_defaults.Find(attribute.name);
      if (new_default && !node_.attributes.Find(attribute.name) &&
          !std::holds_alternative<std::monostate>(attribute.value) &&
          attribute.value != new_default->value) {
        SetAttribute(attribute.name, attribute.value);
      }
    }
    // The default of `axis` changed when it became an operand.
    if (op_type_ == "DFT" && CrossesOpset(20) && !node_.input(2))
      SetAttribute("axis",
                   node_.attributes.GetInt("axis", from_ < 20 ? 1 : -2));
  }

  // Drops the attributes that the target lacks, where they have no effect.
  void DropRemovedDefaults() {
    const Attributes old_defaults = GetSchemaAttributes(source_, source_node_);
    const Attributes new_defaults = GetSchemaAttributes(graph(), node_);
    for (const Attribute& fallback : old_defaults.AsSpan()) {
      const Attribute* attribute = node_.attributes.Find(fallback.name);
      if (!attribute || new_defaults.Find(fallback.name)) continue;
      if (attribute->value == fallback.value ||
          (fallback.name == "dilations" &&
           AreAllOnes(node_.attributes.GetInts("dilations")))) {
        DropAttribute(fallback.name);
      }
    }
  }

  absl::Status MoveParameters() {
    for (const auto& [param, kind] : kMovedParams) {
      ABSL_RETURN_IF_ERROR(
          MoveParameter(GetParamSlot(source_, source_op_, param),
                        GetParamSlot(graph(), node_.op, param), kind));
    }
    for (const auto& [op_type, opset, name, index, kind] : kMovedAttributes) {
      if (op_type != op_type_ || !CrossesOpset(opset)) continue;
      const ParamSlot attribute{.attribute = name}, operand{.operand = index};
      ABSL_RETURN_IF_ERROR(UpgradesAcrossOpset(opset)
                               ? MoveParameter(attribute, operand, kind)
                               : MoveParameter(operand, attribute, kind));
    }
    return absl::OkStatus();
  }

  absl::Status MoveParameter(ParamSlot from, ParamSlot to, OperandKind kind) {
    if (from.attribute && to.operand >= 0)
      return MoveToOperand(from.attribute, to.operand, kind);
    if (from.operand < 0 || !node_.input(from.operand)) return absl::OkStatus();
    if (to.attribute) return MoveToAttribute(from.operand, to.attribute, kind);
    if (to.operand >= 0) {
      SetOperand(to.operand,
                 std::exchange(node_.inputs[from.operand], ValueId()));
    }
    return absl::OkStatus();
  }

  absl::Status MoveToOperand(const char* name, int index, OperandKind kind) {
    const Attributes attributes = node_.attributes;
    if (!attributes.Find(name)) return absl::OkStatus();
    DropAttribute(name);
    if (const auto* list = attributes.Get<Ints>(name)) {
      SetOperand(index, patch_.AddIntList(*list));
    } else if (const auto* floats = attributes.Get<std::vector<float>>(name)) {
      SetOperand(index,
                 patch_.AddConstant(Tensor::FromDoubles(
                     DataType::kFloat32, {std::ssize(*floats)},
                     std::vector<double>(floats->begin(), floats->end()))));
    } else if (const auto* integer = attributes.Get<int64_t>(name)) {
      const Ints dims = kind == OperandKind::kIntScalar ? Ints{} : Ints{1};
      SetOperand(index, patch_.AddConstant(
                            Tensor::FromIntList({*integer}).WithShape(dims)));
    } else {
      const auto* number = attributes.Get<float>(name);
      const DataType dtype = kind == OperandKind::kElementScalar
                                 ? GetOperandType(0).dtype
                                 : DataType::kFloat32;
      if (!number || !IsFloat(dtype))
        return MakeError("the element type for '", name, "' is unknown");
      SetOperand(index, patch_.AddConstant(Tensor::FromScalar(dtype, *number)));
    }
    return absl::OkStatus();
  }

  absl::Status MoveToAttribute(int index, const char* name, OperandKind kind) {
    const Type type = GetOperandType(index);
    const Tensor* tensor = graph().constant(node_.input(index));
    SetOperand(index, ValueId());
    if (type.shape == Shape{0}) return absl::OkStatus();
    const bool is_list =
        kind == OperandKind::kIntList || kind == OperandKind::kFloatList;
    const bool is_numeric = tensor && tensor->IsNumeric();
    const std::optional<Ints> integers = is_numeric && IsInteger(type.dtype)
                                             ? tensor->ToInts()
                                             : type.GetStaticContents();
    if ((!integers && !is_numeric) || (!is_list && !type.IsSingleElement()))
      return MakeError("'", name, "' must be a numeric constant");
    if (integers) {
      SetAttribute(name, is_list ? Attribute::Value(*integers)
                                 : Attribute::Value(integers->front()));
      return absl::OkStatus();
    }
    const std::vector<double> doubles = tensor->ToDoubles();
    const std::vector<float> floats(doubles.begin(), doubles.end());
    if (type.dtype == DataType::kFloat64 && !absl::c_equal(doubles, floats))
      return MakeError("'", name, "' is not exactly a float32");
    SetAttribute(name, is_list ? Attribute::Value(floats)
                               : Attribute::Value(floats.front()));
    return absl::OkStatus();
  }

  // Opset 11 introduced axes that count from the end.
  absl::Status MakeAxesNonNegative() {
    std::optional<int> rank = GetOperandType(0).rank();
    const auto normalize_axis = [&](int64_t& axis) {
      if (axis < 0 && rank) axis += *rank;
      return CheckCondition(axis >= 0, "a negative axis needs a known rank");
    };
    if (int64_t axis = node_.attributes.GetInt("axis", 0); axis < 0) {
      if (rank && node_.op == kOneHot) ++*rank;
      ABSL_RETURN_IF_ERROR(normalize_axis(axis));
      SetAttribute("axis", axis);
    }
    if (std::optional<Ints> axes = GetIntsParam(graph(), node_, Param::kAxes)) {
      if (rank && node_.op == kUnsqueeze)
        *rank += static_cast<int>(axes->size());
      for (int64_t& axis : *axes) ABSL_RETURN_IF_ERROR(normalize_axis(axis));
      patch_.SetParam(node_, Param::kAxes, *axes);
    }
    return absl::OkStatus();
  }

  absl::Status AdaptSemantics() {
    // With axes given, this attribute has no effect.
    if (IsReduction(node_.op) && node_.attributes.Find("axes"))
      DropAttribute("noop_with_empty_axes");
    if (op_type_ == "RoiAlign" && CrossesOpset(16)) {
      return AdaptImplicitMode("coordinate_transformation_mode",
                               "output_half_pixel", "half_pixel");
    }
    if (op_type_ == "Attention" && DowngradesAcrossOpset(24))
      return CheckMaskLength();
    if (IsPool(node_.op) && DowngradesAcrossOpset(22))
      ABSL_RETURN_IF_ERROR(CheckWindowCount());
    switch (node_.op) {
      case kAveragePool:
        return CheckCondition(
            !CrossesOpset(19) || !node_.attributes.GetInt("ceil_mode", 0) ||
                !node_.attributes.GetInt("count_include_pad", 0),
            "with ceil_mode and count_include_pad, runtimes divide "
            "by another count from opset 19");
      case kBatchNormalization:
        return CheckCondition(!CrossesOpset(14) || node_.outputs.size() == 1,
                              "the training outputs changed in opset 14");
      case kDequantizeLinear:
      case kQuantizeLinear:
        if (!DowngradesAcrossOpset(13)) break;
        DropAttribute("axis");
        return CheckCondition(GetOperandType(1).IsSingleElement(),
                              "a scale for each channel needs opset 13");
      case kDropout:
        return AdaptDropout();
      case kGemm:
        if (DowngradesAcrossOpset(11) && !node_.input(2) &&
            IsFloat(GetOperandType(0).dtype)) {
          SetOperand(2, patch_.AddConstant(
                            Tensor::FromScalar(GetOperandType(0).dtype, 0)));
        }
        break;
      case kGridSample:
        return CrossesOpset(20) ? AdaptGridSample() : absl::OkStatus();
      case kGroupNormalization:
        return UpgradesAcrossOpset(21) ? RepeatGroupParameters()
                                       : absl::OkStatus();
      case kMax:
      case kMean:
      case kMin:
      case kSum:
        return CheckCondition(!DowngradesAcrossOpset(8) || HaveEqualShapes(),
                              "operands of different shapes need opset 8");
      case kReshape:
        if (DowngradesAcrossOpset(14) && !MayReshapeToZero())
          DropAttribute("allowzero");
        break;
      case kResize:
        return AdaptResize();
      case kSlice:
        if (DowngradesAcrossOpset(10) &&
            AreAllOnes(
                GetOperandType(4).GetStaticContents().value_or(Ints{0}))) {
          SetOperand(4, ValueId());
        }
        break;
      case kSplit:
        return CrossesOpset(18) ? AdaptSplit() : absl::OkStatus();
      default:
        break;
    }
    return absl::OkStatus();
  }

  // The newer version has an attribute `name`, and the older one behaves as
  // with `old_mode`.
  absl::Status AdaptImplicitMode(std::string_view name,
                                 std::string_view old_mode,
                                 std::string_view new_default) {
    if (from_ < to_) {
      SetAttribute(name, std::string(old_mode));
      return absl::OkStatus();
    }
    const std::string_view mode = node_.attributes.GetString(name, new_default);
    if (mode != old_mode)
      return MakeError(name, "=", mode, " has no equivalent");
    DropAttribute(name);
    return absl::OkStatus();
  }

  // From opset 22, ceil_mode adds no window that starts in the padding.
  absl::Status CheckWindowCount() const {
    if (node_.attributes.GetInt("ceil_mode", 0) == 0) return absl::OkStatus();
    const auto before =
        InferTypesFromSchema(source_, source_node_, SizeMode::kSymbolic);
    const auto after =
        InferTypesFromSchema(graph(), node_, SizeMode::kSymbolic);
    return CheckCondition(
        !before.ok() || !after.ok() ||
            before->front().shape == after->front().shape,
        "with ceil_mode, the pool has one more window before opset 22");
  }

  // From opset 24, a mask that is shorter than the keys is padded.
  absl::Status CheckMaskLength() const {
    const Type keys = GetOperandType(1), mask = GetOperandType(3);
    if (keys.rank() < 3 || mask.rank() < 1) return absl::OkStatus();
    Dim length = keys.shape->end()[-2];
    if (node_.input(4)) {
      const Type past = GetOperandType(4);
      if (past.rank() != 4) return absl::OkStatus();
      length = length + (*past.shape)[2];
    }
    return CheckCondition(
        mask.shape->back().Equals(length) != Tribool::kNo,
        "a mask that is shorter than the keys needs opset 24");
  }

  absl::Status AdaptDropout() {
    if (DowngradesAcrossOpset(12)) {
      DropAttribute("seed");
      if (GetOperandType(2).GetStaticContents() == Ints{0})
        SetOperand(2, ValueId());
    }
    return CheckCondition((!CrossesOpset(10) && !CrossesOpset(12)) ||
                              graph().use_count(node_.output(1)) == 0,
                          "the mask output changed in opsets 10 and 12");
  }

  absl::Status AdaptGridSample() {
    const std::string mode(node_.attributes.GetString("mode", ""));
    if (UpgradesAcrossOpset(20) && mode.starts_with("bi"))
      SetAttribute("mode", mode.substr(2));
    if (DowngradesAcrossOpset(20) && mode != "nearest")
      SetAttribute("mode", "bi" + mode);
    return CheckCondition(UpgradesAcrossOpset(20) ||
                              GetOperandType(0).rank() == 4 ||
                              GetOperandType(1).rank() == 4,
                          "an operand whose rank is not 4 needs opset 20");
  }

  // From opset 21, each channel has a scale and a bias, not each group.
  absl::Status RepeatGroupParameters() {
    constexpr int64_t kMaxChannelCount = 1 << 24;
    const Type type = GetOperandType(0);
    const int64_t group_count = node_.attributes.GetInt("num_groups", 0);
    const int64_t channel_count =
        type.rank() >= 2 ? (*type.shape)[1].constant().value_or(0) : 0;
    ABSL_RETURN_IF_ERROR(CheckCondition(
        group_count > 0 && channel_count > 0 &&
            channel_count <= kMaxChannelCount &&
            channel_count % group_count == 0,
        absl::StrCat("the group size for num_groups=", group_count,
                     " is unknown")));
    Ints groups(channel_count);
    for (int64_t i = 0; i < channel_count; ++i)
      groups[i] = i / (channel_count / group_count);
    for (const int index : {1, 2}) {
      SetOperand(index, patch_.Add(kGather, {node_.input(index),
                                             patch_.AddIntList(groups)}));
    }
    return absl::OkStatus();
  }

  bool HaveEqualShapes() const {
    const Type first = GetOperandType(0);
    return absl::c_all_of(node_.inputs, [&](ValueId id) {
      return id == node_.input(0) ||
             (first.shape && graph().type(id).shape == first.shape);
    });
  }

  bool MayReshapeToZero() const {
    const std::optional<Shape> sizes = GetOperandType(1).contents;
    return !sizes || absl::c_any_of(*sizes, [](const Dim& size) {
      return size != -1 && !size.IsAtLeast(1);
    });
  }

  absl::Status AdaptResize() {
    if (CrossesOpset(11)) {
      ABSL_RETURN_IF_ERROR(AdaptImplicitMode("coordinate_transformation_mode",
                                             "asymmetric", "half_pixel"));
      if (node_.attributes.GetString("mode", "nearest") == "nearest") {
        // Resize-10 rounds up along an axis that shrinks.
        const std::vector<double> scales =
            GetFloatsParam(graph(), node_, Param::kScales)
                .value_or(std::vector<double>{0});
        ABSL_RETURN_IF_ERROR(CheckCondition(
            source_op_ == kUpsample ||
                absl::c_all_of(scales, [](double scale) { return scale >= 1; }),
            "for scales below 1, the rounding changed in opset 11"));
        ABSL_RETURN_IF_ERROR(
            AdaptImplicitMode("nearest_mode", "floor", "round_prefer_floor"));
      } else {
        DropAttribute("nearest_mode");
      }
    }
    // These two opsets require `roi` and `scales`, but let them be empty.
    for (const int index : {1, 2}) {
      if ((to_ != 11 && to_ != 12) || node_.input(index)) continue;
      SetOperand(index, patch_.AddConstant(
                            Tensor::FromDoubles(DataType::kFloat32, {0}, {})));
    }
    return absl::OkStatus();
  }

  absl::Status AdaptSplit() {
    if (HasParam(graph(), node_, Param::kSplit)) return absl::OkStatus();
    if (UpgradesAcrossOpset(18)) {
      node_.inputs.resize(1);
      SetAttribute("num_outputs", std::ssize(node_.outputs));
      return absl::OkStatus();
    }
    // From opset 18, the last part may be smaller than the others.
    const std::optional<int> axis = GetAxis(graph(), node_);
    Ints sizes;
    for (const ValueId part : node_.outputs) {
      const Type& type = graph().type(part);
      const std::optional<int64_t> size = axis && type.rank() > axis
                                              ? (*type.shape)[*axis].constant()
                                              : std::nullopt;
      if (!size) return MakeError("the sizes of the outputs are unknown");
      sizes.push_back(*size);
    }
    DropAttribute("num_outputs");
    patch_.SetParam(node_, Param::kSplit, sizes);
    return absl::OkStatus();
  }

  // Before opset 13, these operators treat `axis` and all later axes as one.
  absl::StatusOr<ValueId> AddSoftmax() {
    const ValueId operand = node_.input(0);
    const Type type = GetOperandType(0);
    const std::optional<int> axis = GetAxis(graph(), node_);
    const auto is_one = [](const Dim& size) { return size == 1; };
    if (node_.attributes.GetInt("axis", 0) == -1 ||
        (axis && std::all_of(type.shape->begin() + *axis + 1, type.shape->end(),
                             is_one))) {
      return patch_.Add(node_);
    }
    if (UpgradesAcrossOpset(13)) {
      const ValueId matrix = patch_.Add(
          kFlatten, {operand}, {{"axis", node_.attributes.GetInt("axis", 1)}});
      SetAttribute("axis", int64_t{1});
      return patch_.Add(
          kReshape,
          {patch_.CloneNode(node_, {matrix}), patch_.Add(kShape, {operand})},
          to_ >= 14 ? Attributes{{"allowzero", int64_t{1}}} : Attributes{});
    }
    if (!axis) return MakeError("the rank of the input is unknown");
    Ints order(type.shape->size());
    absl::c_iota(order, 0);
    std::swap(order[*axis], order.back());
    SetAttribute("axis", std::ssize(order) - 1);
    const Attributes swap_axes = {{"perm", order}};
    const ValueId swapped = patch_.Add(kTranspose, {operand}, swap_axes);
    return patch_.Add(kTranspose, {patch_.CloneNode(node_, {swapped})},
                      swap_axes);
  }

  const Graph& source_;
  const Node& source_node_;
  const Node& old_node_;  // In the target graph, with converted operands.
  Patch patch_;
  Node node_;
  std::string_view op_type_;
  Op source_op_;
  int from_, to_;
};

// Control flow differs between opsets only in what it accepts.
absl::Status CheckControlFlow(const Graph& source, const Node& node,
                              const Graph& target) {
  if (node.op_type() == "Scan" && (source.opset() < 9) != (target.opset() < 9))
    return MakeError("the batch axis of Scan was removed in opset 9");
  const auto is_container = [&](ValueId id) {
    return target.type(id).container != nullptr;
  };
  if (target.opset() < 13 && source.opset() >= 13 &&
      absl::c_any_of(node.outputs, is_container)) {
    return MakeError("a result that is not a tensor needs opset 13");
  }
  return CheckSignature(target, node);
}

}  // namespace

absl::Status ConvertNode(const Graph& source, NodeId id, Graph& target) {
  const Node& node = target.node(id);
  if (node.removed || node.op == kOutput || IsContribOp(node.op) ||
      !node.domain().empty())
    return absl::OkStatus();
  const int old_version = GetSinceVersion(source, source.node(id));
  const int new_version = GetSinceVersion(target, node);
  const bool lacks_old_schema =
      HasUnlinkedSchema(node.op_type(), source.opset());
  const bool lacks_new_schema =
      HasUnlinkedSchema(node.op_type(), target.opset());
  if (lacks_old_schema && lacks_new_schema) return absl::OkStatus();
  if ((lacks_new_schema && new_version == 0) ||
      (lacks_old_schema &&
       !InferTypesFromSchema(source, source.node(id), SizeMode::kSymbolic)
            .ok())) {
    return MakeError("this form of the operator is unknown in opset ",
                     std::max(source.opset(), target.opset()));
  }
  // Before kMinOpset all nodes are opaque, so each is replaced by a typed one.
  // An operator that neither opset defines goes on to be rejected.
  if (old_version == new_version && old_version > 0 &&
      source.opset() >= kMinOpset) {
    return absl::OkStatus();
  }
  if (!node.attributes.GetBlocks().empty())
    return CheckControlFlow(source, node, target);
  ABSL_ASSIGN_OR_RETURN(Patch::Result result,
                        NodeConverter(source, id, target).BuildReplacement());
  target.CommitFork(std::move(result.fork));
  return CheckCondition(
      target.node(id).removed,
      "a quantization annotation refers to the node's output");
}

}  // namespace lathe

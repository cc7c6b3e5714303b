// Small convolutional networks: the operators between Convs, and Convs with
// unusual shapes.

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "fuzz/patterns/patterns.h"
#include "ir/lazy_tensor.h"
#include "passes/utils/slices.h"
#include "passes/utils/upsampling.h"

namespace lathe::fuzz {
namespace {

using enum Op;

int64_t ChooseChannelCount(Builder& b) {
  return b.ChooseValue({2, 3, 4, 6, 8, 10, 16, 20});
}

int64_t GetChannelCount(Builder& b, ValueId x) {
  const Shape shape = b.GetShape(x);
  return shape.size() > 1 ? shape[1].constant().value_or(1) : 1;
}

// Adds an NCHW input whose height and width are at least 4.
ValueId AddImageInput(Builder& b, int64_t channels) {
  Shape shape = b.GetShape(b.AddNewInput(2, 1));
  shape[1] = channels;
  shape.insert(shape.end(), {b.ChooseInt(4, 9), b.ChooseInt(4, 7)});
  return b.AddInput(std::move(shape));
}

// The spatial size is preserved if `stride` is 1. Sometimes the weights of some
// input channels are zero.
ValueId AddConv(Builder& b, ValueId x, int64_t outputs, const Ints& kernel,
                int64_t stride = 1, int64_t group = 1) {
  Ints dims = {outputs, GetChannelCount(b, x) / group}, pads(2 * kernel.size());
  absl::c_copy(kernel, std::back_inserter(dims));
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    pads[axis] = b.ChooseOneIn(4) ? b.ChooseAxis(static_cast<int>(kernel[axis]))
                                  : kernel[axis] / 2;
    pads[axis + kernel.size()] = kernel[axis] - 1 - pads[axis];
  }
  const double bound =
      1.5 * std::sqrt(static_cast<double>(outputs) /
                      static_cast<double>(*CountElements(dims)));
  ValueId weight = b.AddWeight(dims, -bound, bound);
  if (const Tensor* tensor = b.graph().constant(weight);
      tensor && b.ChooseOneIn(5)) {
    Ints inputs = MakeIndexRange(0, dims[1]);
    for (int64_t& input : inputs)
      input = b.GenerateReal(0, 1) < 0.5 ? -1 : input;
    weight = b.patch().AddConstant(GatherSlices(*tensor, 1, inputs));
  }
  const Attribute padding =
      b.ChooseOneIn(6)
          ? Attribute{"auto_pad",
                      std::string(b.ChooseValue({"SAME_UPPER", "SAME_LOWER"}))}
          : Attribute{"pads", pads};
  return b.Add(
      kConv, {x, weight, b.ChooseOneIn(4) ? ValueId() : b.AddWeight({outputs})},
      {{"group", group}, {"strides", Ints(kernel.size(), stride)}, padding});
}

ValueId AddSquareConv(Builder& b, ValueId x, int64_t outputs) {
  return AddConv(b, x, outputs, Ints(2, b.ChooseValue({1, 1, 3})));
}

ValueId AddActivation(Builder& b, ValueId x) {
  if (b.ChooseOneIn(4))
    return b.ChooseBool() ? x
                          : AddClipNode(b, x, b.ChooseValue({0.0, 0.25}), 1);
  const Op op =
      b.ChooseValue({kRelu, kRelu, kSigmoid, kTanh, kLeakyRelu, kPRelu, kMul});
  if (op == kMul) return b.AddCommutative(kMul, x, b.Add(kSigmoid, {x}));
  if (op == kLeakyRelu)
    return b.Add(op, {x}, {{"alpha", b.ChooseOneIn(4) ? -0.5F : 0.1F}});
  if (op != kPRelu) return b.Add(op, {x});
  const Ints dims = b.ChooseValue<Ints>(
      {{GetChannelCount(b, x), 1, 1}, {GetChannelCount(b, x), 1, 1}, {1}});
  return b.Add(op, {x, b.AddWeight(dims, b.ChooseBool() ? 0.01 : -1, 1.5)});
}

ValueId AddPool(Builder& b, ValueId x, Op op) {
  const int64_t pad = b.ChooseInt(0, 1);
  Attributes attributes = {{"kernel_shape", Ints(2, pad + 2)},
                           {"pads", Ints(4, pad)},
                           {"strides", Ints(2, b.ChooseInt(1, 2))}};
  if (op == kAveragePool)
    attributes =
        attributes.CopyWith("count_include_pad", int64_t{b.ChooseInt(0, 1)});
  return b.Add(op, {x}, attributes);
}

ValueId AddUpsampling(Builder& b, ValueId x) {
  if (b.opset() < 11 || b.ChooseOneIn(3))
    return AddRepeat(b.patch(), x, {1, 1, 2, b.ChooseInt(1, 2)});
  Node node{
      .op = kResize,
      .inputs = {x},
      .attributes = {
          {"mode", std::string(b.ChooseValue({"linear", "linear", "nearest"}))},
          {"coordinate_transformation_mode",
           std::string(b.ChooseValue(
               {"pytorch_half_pixel", "half_pixel", "align_corners"}))}}};
  const Tensor empty_tensor = Tensor::FromBytes(DataType::kFloat32, {0}, "");
  const std::optional<Ints> dims = GetConstantSizes(b.GetShape(x));
  const bool uses_sizes = dims && dims->size() == 4 && b.ChooseBool();
  if (b.opset() < 13) b.patch().SetParam(node, Param::kRoi, empty_tensor);
  if (!uses_sizes || b.opset() < 13)
    b.patch().SetParam(
        node, Param::kScales,
        uses_sizes ? empty_tensor
                   : CreateFloatTensor(
                         {4}, {1, 1, 2, b.ChooseValue({1.0F, 1.5F, 2.0F})}));
  if (uses_sizes)
    b.patch().SetParam(
        node, Param::kSizes,
        Ints{(*dims)[0], (*dims)[1], b.ChooseValue({1, 6, 12}), 8});
  return b.Add(std::move(node));
}

ValueId AddChannelConcat(Builder& b, std::vector<ValueId> parts) {
  return b.Add(kConcat, std::move(parts),
               {{"axis", b.RandomizeAxisSign(1, 4)}});
}

ValueId AddChannelShuffle(Builder& b, ValueId x) {
  const Ints dims = GetSampleSizes(b.GetShape(x));
  if (dims.size() != 4 || dims[1] % 2 != 0) return x;
  const ValueId halves = b.AddWithParam(kReshape, x, Param::kShape,
                                        {0, 2, dims[1] / 2, dims[2], dims[3]});
  if (b.ChooseOneIn(4))
    return b.Add(kGather, {halves, b.AddIndex(b.ChooseInt(-1, 1))},
                 {{"axis", int64_t{1}}});
  const Permutation order(b.ChooseOneIn(6) ? Ints{0, 1, 3, 2, 4}
                                           : Ints{0, 2, 1, 3, 4});
  return b.AddWithParam(kReshape, AddTransposeNode(b, halves, order),
                        Param::kShape, {0, dims[1], dims[2], dims[3]});
}

// One step between the Convs that write and read a region.
ValueId AddRegionStep(Builder& b, ValueId x) {
  const int64_t channels = GetChannelCount(b, x), half = (channels + 1) / 2;
  switch (b.ChooseInt(0, 11)) {
    case 0:
      return AddConv(b, x, channels, {3, 3}, 1, channels);
    case 1:
      return b.AddCommutative(b.ChooseValue({kAdd, kAdd, kMul, kSub}), x,
                              AddActivation(b, AddSquareConv(b, x, channels)));
    case 2:
      return AddChannelConcat(
          b, {x, b.ChooseOneIn(5)
                     ? x
                     : AddActivation(
                           b, AddSquareConv(b, x, ChooseChannelCount(b)))});
    case 3:
      return AddChannelShuffle(b, x);
    case 4: {
      if (channels < 2) return x;
      const std::vector<ValueId> parts =
          AddSplit(b.patch(), x, 1, {half, channels - half});
      return AddChannelShuffle(
          b, AddChannelConcat(
                 b, {parts[0],
                     AddActivation(b, AddSquareConv(b, parts[1], half))}));
    }
    case 5:
      return AddSlice(b.patch(), x, 1, b.ChooseAxis(static_cast<int>(half)),
                      b.ChooseBool() ? half : channels);
    case 6: {
      const int64_t before = b.ChooseValue({0, 0, 1}),
                    after = b.ChooseValue({1, 2, 14});
      std::optional<Ints> dims = GetConstantSizes(b.GetShape(x));
      if (dims && b.ChooseOneIn(3)) {
        (*dims)[1] = after;
        return AddChannelConcat(
            b, {b.patch().AddConstant(CreateFloatTensor(
                    *dims,
                    Floats(*CountElements(*dims), b.ChooseOneIn(6) ? 1 : 0))),
                x});
      }
      const ValueId padded = b.AddWithParam(kPad, x, Param::kPads,
                                            {0, before, 0, 0, 0, after, 0, 0});
      return b.AddCommutative(kAdd, padded,
                              AddSquareConv(b, x, before + channels + after));
    }
    case 7: {
      const ValueId squeezed =
          b.ChooseBool() ? b.Add(kGlobalAveragePool, {x})
                         : AddReduceNode(b, x, kReduceMean, {2, 3}, true);
      const ValueId gated = b.AddCommutative(
          kMul, x, b.Add(kSigmoid, {AddConv(b, squeezed, channels, {1, 1})}));
      return b.ChooseOneIn(3) ? b.AddCommutative(kAdd, x, gated) : gated;
    }
    case 8:
      return AddRandomAffineStep(b, x, b.ChooseValue({1, 1, 2}));
    case 9: {
      const ValueId gate = b.ChooseBool()
                               ? b.Add(kSigmoid, {AddSquareConv(b, x, 1)})
                               : AddSlice(b.patch(), x, 1, 0, 1);
      const ValueId gated = b.AddCommutative(kMul, x, gate);
      return b.ChooseBool() ? gated : AddChannelConcat(b, {gate, gated});
    }
    case 10:
      return b.AddCommutative(kAdd, x, b.AddInput(b.GetShape(x)));
    default:
      return AddActivation(b, x);
  }
}

ValueId AddConvRegion(Builder& b) {
  ValueId x = AddImageInput(b, ChooseChannelCount(b));
  if (!b.ChooseOneIn(5))
    x = AddActivation(b, AddSquareConv(b, x, ChooseChannelCount(b)));
  for (int steps = b.ChooseInt(1, 4); steps > 0 && b.GetRank(x) == 4; --steps)
    x = AddRegionStep(b, x);
  if (b.ChooseOneIn(3))
    x = b.ChooseBool() ? AddUpsampling(b, x)
                       : AddPool(b, x, b.ChooseValue({kMaxPool, kAveragePool}));
  if (b.ChooseOneIn(4)) b.MarkAsOutput(b.Add(kShape, {x}));
  return AddSquareConv(b, x, ChooseChannelCount(b));
}

// ShuffleNet's unit: half of the channels pass, and half go through a Conv.
ValueId AddShuffleUnits(Builder& b) {
  const int64_t half = b.ChooseValue({4, 6, 8, 10, 16});
  const ValueId image = AddImageInput(b, 3);
  ValueId bypassed = b.ChooseOneIn(5)
                         ? b.AddInput(b.GetShape(AddSquareConv(b, image, half)))
                         : AddActivation(b, AddSquareConv(b, image, half));
  ValueId computed = AddSquareConv(b, image, half);
  for (int units = b.ChooseInt(1, 3); units > 0; --units) {
    const ValueId shuffled =
        AddChannelShuffle(b, AddChannelConcat(b, {bypassed, computed}));
    if (GetChannelCount(b, shuffled) != 2 * half) return shuffled;
    const std::vector<ValueId> parts =
        AddSplit(b.patch(), shuffled, 1, {half, half});
    bypassed = parts[0];
    computed = AddActivation(b, AddSquareConv(b, parts[1], half));
  }
  return AddSquareConv(b, AddChannelConcat(b, {bypassed, computed}), 4);
}

// The rewrite is profitable only on a large image.
ValueId AddPReluBeforePool(Builder& b) {
  const int64_t channels = b.ChooseBool() ? 8 : ChooseChannelCount(b);
  const ValueId image =
      b.ChooseBool() ? b.AddInput({1, 3, 30, 35}) : AddImageInput(b, 3);
  const ValueId x = AddSquareConv(b, image, channels);
  return AddPool(b,
                 b.Add(kPRelu, {x, b.AddWeight({channels, 1, 1}, -1.5, 1.5)}),
                 kMaxPool);
}

ValueId AddActivationBeforePool(Builder& b) {
  return AddPool(b, AddActivation(b, AddImageInput(b, ChooseChannelCount(b))),
                 kMaxPool);
}

// A depthwise Conv on a blocked input, with many columns in the padding.
ValueId AddWideDepthwiseConv(Builder& b) {
  constexpr int64_t kChannelCount = 128;
  const ValueId x = AddConv(b, AddImageInput(b, 16), kChannelCount, {1, 1});
  return AddConv(b, x, kChannelCount, Ints(2, b.ChooseValue({5, 7, 7, 7})), 1,
                 kChannelCount);
}

ValueId AddPoolPyramid(Builder& b) {
  const ValueId x = AddImageInput(b, ChooseChannelCount(b));
  std::vector<ValueId> levels(b.ChooseInt(2, 3));
  for (ValueId& level : levels) {
    const int64_t rows = b.ChooseInt(0, 3),
                  columns = b.ChooseBool() ? rows : b.ChooseInt(1, 2),
                  shift = rows > 0 && b.ChooseOneIn(8) ? 1 : 0;
    level =
        b.Add(b.ChooseOneIn(8) ? kAveragePool : kMaxPool, {x},
              {{"kernel_shape", Ints{2 * rows + 1, 2 * columns + 1}},
               {"pads", Ints{rows - shift, columns, rows + shift, columns}}});
  }
  return AddChannelConcat(b, std::move(levels));
}

// A step of a U-Net's decoder.
ValueId AddConvAfterUpsampling(Builder& b) {
  Shape shape = b.GetShape(b.AddNewInput(4));
  shape[1] = ChooseChannelCount(b);
  const ValueId x =
      AddRepeat(b.patch(), b.AddInput(shape),
                {1, 1, b.ChooseValue({2, 2, 4}), b.ChooseValue({2, 2, 2, 3})});
  const ValueId skip = b.Add(kTanh, {x});
  return AddActivation(
      b, AddConv(b,
                 b.ChooseValue({x, AddChannelConcat(b, {x, skip}),
                                AddChannelConcat(b, {skip, x, x})}),
                 ChooseChannelCount(b), {3, 3}));
}

ValueId AddOpsAroundResampling(Builder& b) {
  const ValueId x = AddImageInput(b, ChooseChannelCount(b));
  switch (b.ChooseInt(0, 3)) {
    case 0:
      return AddActivation(
          b, AddSquareConv(
                 b,
                 AddUpsampling(
                     b, b.ChooseOneIn(4) ? b.Add(kGlobalAveragePool, {x}) : x),
                 ChooseChannelCount(b)));
    case 1:
      return AddPool(b, AddSquareConv(b, x, ChooseChannelCount(b)),
                     kAveragePool);
    case 2:
      return AddPool(b, AddActivation(b, x), kMaxPool);
    default:
      return AddSquareConv(
          b,
          AddConv(b, x, GetChannelCount(b, x), {3, 1}, b.ChooseInt(1, 2),
                  b.ChooseBool() ? 1 : GetChannelCount(b, x)),
          4);
  }
}

ValueId AddSpatialConv(Builder& b) {
  const bool wide = b.ChooseBool();
  Shape shape = b.GetShape(b.AddNewInput(4));
  shape[1] = 16;
  const ValueId x = wide && b.ChooseOneIn(3)
                        ? b.AddInput(shape)
                        : AddImageInput(b, wide ? 16 : ChooseChannelCount(b));
  const Ints kernel = {b.ChooseValue({3, 3, 5, 2}), b.ChooseValue({1, 3})};
  const int64_t stride = b.ChooseOneIn(4) ? 2 : 1;
  if (b.ChooseOneIn(3))
    b.MarkAsOutput(AddConv(b, x, b.ChooseInt(1, 3), kernel, stride));
  return AddActivation(
      b, AddConv(b, x, wide ? 16 : b.ChooseInt(1, 3), kernel, stride));
}

// Enough channels for Winograd along both axes.
ValueId AddManyChannelConv(Builder& b) {
  constexpr int64_t kChannelCount = 48;
  Shape shape = b.GetShape(b.AddNewInput(4));
  shape[1] = kChannelCount;
  const ValueId x =
      b.ChooseOneIn(3) ? b.AddInput(shape) : AddImageInput(b, kChannelCount);
  return AddActivation(
      b, AddConv(b, x, kChannelCount, {3, b.ChooseValue({3, 3, 5})}));
}

// A stride or a dilation along the height leaves Winograd only the width.
ValueId AddConvWithSparseRows(Builder& b) {
  constexpr int64_t kChannelCount = 16;
  const bool is_strided = b.ChooseBool();
  const int64_t tap_count = b.ChooseValue({3, 5});
  return AddActivation(
      b, b.Add(kConv,
               {AddImageInput(b, kChannelCount),
                b.AddWeight({kChannelCount, kChannelCount, 3, tap_count}, -0.1,
                            0.1),
                b.AddWeight({kChannelCount})},
               {{"strides", Ints{is_strided ? 2 : 1, 1}},
                {"dilations", Ints{is_strided ? 1 : 2, 1}},
                {"pads", Ints{2, tap_count / 2, 2, b.ChooseInt(1, 3)}}}));
}

ValueId AddConvTranspose(Builder& b) {
  const int64_t group = b.ChooseValue({1, 1, 1, 2}),
                outputs = b.ChooseInt(1, 3);
  const Ints kernel = {b.ChooseInt(1, 3), b.ChooseInt(2, 3)};
  const bool stride_equals_kernel = b.ChooseBool();
  return AddActivation(
      b, b.Add(kConvTranspose,
               {AddImageInput(b, 4),
                b.AddWeight({4, outputs, kernel[0], kernel[1]}, -0.4, 0.4),
                b.AddWeight({outputs * group})},
               {{"group", group},
                {"strides", stride_equals_kernel ? kernel : Ints{1, 1}},
                {"dilations", Ints{1, b.ChooseOneIn(5) ? 2 : 1}},
                {"pads", stride_equals_kernel && !b.ChooseOneIn(5)
                             ? Ints(4)
                             : Ints{b.ChooseInt(0, 1), b.ChooseInt(0, 2), 0,
                                    b.ChooseInt(0, 1)}}}));
}

ValueId AddTwoConvTransposes(Builder& b) {
  Shape shape = b.GetShape(b.AddNewInput(4));
  shape[1] = 3;
  ValueId x = b.AddInput(shape);
  for (const int64_t outputs : {b.ChooseInt(2, 4), b.ChooseInt(1, 2)}) {
    const Ints kernel = {b.ChooseInt(1, 2), b.ChooseInt(1, 3)};
    x = b.Add(
        kConvTranspose,
        {x, b.AddWeight({GetChannelCount(b, x), outputs, kernel[0], kernel[1]}),
         b.AddWeight({outputs})},
        {{"strides", b.ChooseOneIn(8) ? Ints{2, 2} : kernel}});
    if (b.ChooseBool()) x = b.Add(b.ChooseValue({kRelu, kTanh}), {x});
  }
  return x;
}

// Short patterns, whose rewrites would seldom be the first to apply in a long
// region.
ValueId AddOpsAfterConv(Builder& b) {
  const int64_t channels = b.ChooseValue({8, 16, 16});
  const ValueId x = AddSquareConv(b, AddImageInput(b, 3), channels);
  switch (b.ChooseInt(0, 6)) {
    case 0:
      return AddSquareConv(
          b,
          b.Add(kPRelu, {x, b.AddWeight(b.ChooseOneIn(6)
                                            ? Ints{b.GetShape(x)[3].sample()}
                                            : Ints{channels, 1, 1})}),
          16);
    case 1:
      return AddSquareConv(
          b,
          AddUpsampling(b, b.ChooseBool() ? x : b.Add(kGlobalAveragePool, {x})),
          16);
    case 2:
      return b.opset() < 11 ? x
                            : AddUpsampling(b, b.Add(kGlobalAveragePool, {x}));
    case 3:
      return b.AddCommutative(
          kAdd, x, b.AddCommutative(kMul, x, b.Add(kGlobalAveragePool, {x})));
    case 4:
      return AddSquareConv(b,
                           b.AddCommutative(b.ChooseValue({kAdd, kMul}), x,
                                            b.AddInput(b.GetShape(x))),
                           16);
    case 5:
      if (b.opset() < 8) return x;
      return AddSquareConv(
          b,
          b.AddCommutative(b.ChooseValue({kMax, kMin}), AddActivation(b, x),
                           b.AddScalar(-0.25)),
          16);
    default:
      return AddSquareConv(b, AddChannelConcat(b, {x, AddActivation(b, x)}),
                           16);
  }
}

ValueId AddGhostModule(Builder& b) {
  const auto add_optional_relu = [&](ValueId x) {
    return b.ChooseBool() ? b.Add(kRelu, {x}) : x;
  };
  const ValueId y = add_optional_relu(AddSquareConv(b, AddImageInput(b, 3), 4));
  return AddChannelConcat(
      b, {y, add_optional_relu(AddConv(b, y, 4, {3, b.ChooseValue({1, 3})}, 1,
                                       b.ChooseOneIn(6) ? 2 : 4))});
}

ValueId AddChannelsLastConv(Builder& b) {
  const ValueId x = AddTransposeNode(
      b, b.AddNewInput(4, -1),
      Permutation(b.ChooseOneIn(6) ? Ints{0, 3, 2, 1} : Ints{0, 3, 1, 2}));
  return AddConv(b, x, 16, {b.ChooseInt(1, 3), b.ChooseInt(1, 3)},
                 b.ChooseInt(1, 2));
}

ValueId AddConvWithShapeUser(Builder& b) {
  Shape shape = b.GetShape(b.AddNewInput(4));
  // The rewrite is profitable only on a large image.
  shape = {b.batch_dim(), 3, shape[2].is_constant() ? 24 : shape[2], 32};
  const ValueId x =
      AddConv(b, b.AddInput(shape), 16, {1, 1}, b.ChooseOneIn(6) ? 2 : 1);
  b.MarkAsOutput(b.Add(kShape, {x}));
  return b.ChooseOneIn(4) ? x : b.Add(kGlobalAveragePool, {x});
}

ValueId AddParallelHeads(Builder& b) {
  const ValueId x = AddImageInput(b, 16);
  const Ints kernel(2, b.ChooseValue({1, 1, 3}));
  b.MarkAsOutput(AddConv(b, x, b.ChooseInt(1, 3), kernel));
  return AddConv(b, x, b.ChooseInt(1, 4), kernel, b.ChooseOneIn(6) ? 2 : 1);
}

ValueId AddStridedSlices(Builder& b) {
  if (b.opset() < 10) return AddSpatialConv(b);
  const ValueId x = b.AddInput({1, b.ChooseInt(1, 3), b.ChooseValue({6, 6, 8}),
                                b.ChooseValue({4, 4, 4, 5})});
  std::vector<ValueId> parts(b.ChooseInt(2, 4));
  for (ValueId& part : parts) {
    const int64_t left = b.ChooseInt(0, 1);
    part = b.Add(kSlice,
                 {x, b.patch().AddIntList({b.ChooseInt(0, 1), left}),
                  b.patch().AddIntList({99, left + 3}),
                  b.patch().AddIntList({2, 3}), b.patch().AddIntList({2, 2})});
  }
  return AddSquareConv(b, AddChannelConcat(b, std::move(parts)), 4);
}

ValueId AddConv1dChain(Builder& b) {
  ValueId x = b.Any(3, 3, 1);
  for (int layers = b.ChooseInt(1, 3); layers > 0; --layers) {
    const ValueId y = b.Add(
        kRelu,
        {AddConv(b, x,
                 b.ChooseBool() ? GetChannelCount(b, x) : ChooseChannelCount(b),
                 {b.ChooseValue({1, 3})}, b.ChooseValue({1, 1, 2}))});
    x = b.GetShape(y) == b.GetShape(x) ? b.AddCommutative(kAdd, x, y) : y;
  }
  return x;
}

}  // namespace

std::vector<Pattern> GetImagePatterns() {
  return {AddIfFloat32<AddConvRegion>,
          AddIfFloat32<AddConvRegion>,
          AddIfFloat32<AddConvRegion>,
          AddIfFloat32<AddConvRegion>,
          AddIfFloat32<AddOpsAroundResampling>,
          AddIfFloat32<AddOpsAroundResampling>,
          AddIfFloat32<AddOpsAfterConv>,
          AddIfFloat32<AddOpsAfterConv>,
          AddIfFloat32<AddOpsAfterConv>,
          AddIfFloat32<AddParallelHeads>,
          AddIfFloat32<AddGhostModule>,
          AddIfFloat32<AddChannelsLastConv>,
          AddIfFloat32<AddChannelsLastConv>,
          AddIfFloat32<AddConvWithShapeUser>,
          AddIfFloat32<AddConvTranspose>,
          AddIfFloat32<AddSpatialConv>,
          AddIfFloat32<AddManyChannelConv>,
          AddIfFloat32<AddConvWithSparseRows>,
          AddIfFloat32<AddConvTranspose>,
          AddIfFloat32<AddStridedSlices>,
          AddIfFloat32<AddConv1dChain>,
          AddIfFloat32<AddShuffleUnits>,
          AddIfFloat32<AddPReluBeforePool>,
          AddIfFloat32<AddPReluBeforePool>,
          AddIfFloat32<AddActivationBeforePool>,
          AddIfFloat32<AddWideDepthwiseConv>,
          AddIfFloat32<AddPoolPyramid>,
          AddIfFloat32<AddConvAfterUpsampling>,
          AddIfFloat32<AddTwoConvTransposes>};
}

}  // namespace lathe::fuzz

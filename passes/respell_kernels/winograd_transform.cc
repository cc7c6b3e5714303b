#include "passes/respell_kernels/winograd_transform.h"

#include <cmath>
#include <cstdint>
#include <iterator>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/lazy_tensor.h"

namespace lathe {
namespace {

// Zero, then pairs of opposite numbers. The last point of a transform is
// infinity.
constexpr double kPoints[WinogradTransform::kMaxPointCount - 1] = {
    0, 1, -1, 2, -2, 0.5, -0.5};

// The coefficients, in ascending degree, of the product of (t - p) over the
// first `count` points except the one at index `skipped`.
std::vector<double> ExpandRootPolynomial(int64_t count, int64_t skipped) {
  std::vector<double> product = {1};
  for (int64_t i = 0; i < count; ++i) {
    if (i == skipped) continue;
    product.insert(product.begin(), 0);
    for (size_t k = 1; k < product.size(); ++k)
      product[k - 1] -= kPoints[i] * product[k];
  }
  return product;
}

}  // namespace

Convolution WinogradTransform::EmitInput(int64_t point) {
  const WindowView& window = conv_.window;
  std::vector<double> taps = ExpandRootPolynomial(GetPointCount() - 1, point);
  const int64_t dilation = window.dilations[axis_];
  int64_t before = window.before[axis_];
  if (taps[0] == 0 && before >= dilation) {
    taps.erase(taps.begin());
    before -= dilation;
  }
  Floats weights;
  for (int64_t c = 0; c < conv_.input_channels(); ++c)
    absl::c_copy(taps, std::back_inserter(weights));
  Ints dims = {conv_.input_channels(), 1, 1, 1};
  dims[2 + axis_] = std::ssize(taps);
  Convolution transform = Convolution::FromWeight(
      CreateFloatTensor(dims, weights), conv_.input_channels());
  // Padding the other axis here avoids the slow edge columns in the filters.
  transform.window.before = window.before;
  transform.window.after = window.after;
  transform.window.strides[axis_] = tile_size_;
  transform.window.dilations[axis_] = dilation;
  transform.window.before[axis_] = before;
  // Just enough for the last segment of the last tile, whatever the size.
  transform.window.after[axis_] +=
      window.before[axis_] - before +
      dilation * ((segment_count_ - 1) * tile_size_ + std::ssize(taps) -
                  window.kernel[axis_]);
  Convolution filter = TransformFilter(point);
  filter.x = transform.EmitNode(patch_, conv_.x);
  return filter;
}

std::vector<ValueId> WinogradTransform::EmitOutputs(
    const std::vector<ValueId>& products) {
  const int64_t finite_count = GetPointCount() - 1;
  std::vector<ValueId> sums, differences, phases;
  for (int64_t i = 1; i < finite_count; i += 2) {
    const bool paired = i + 1 < finite_count;
    const auto combine_pair = [&](double sign) {
      return paired ? EmitScaledAdd(products[i], sign, products[i + 1])
                    : products[i];
    };
    sums.push_back(combine_pair(1));
    differences.push_back(combine_pair(-1));
  }
  // Phase j is the sum of p^j times the product at p.
  for (int64_t phase = 0; phase < tile_size_; ++phase) {
    const std::vector<ValueId>& terms = phase % 2 == 0 ? sums : differences;
    ValueId y = terms[0];
    for (size_t pair = 1; pair < terms.size(); ++pair)
      y = EmitScaledAdd(y, std::pow(kPoints[2 * pair + 1], phase), terms[pair]);
    if (phase == 0) y = EmitScaledAdd(y, 1, products.front());
    if (phase == tile_size_ - 1) y = EmitScaledAdd(y, 1, products.back());
    phases.push_back(y);
  }
  return phases;
}

Convolution WinogradTransform::TransformFilter(int64_t point) const {
  const int64_t taps = conv_.window.kernel[axis_],
                stride = axis_ == 0 ? conv_.window.kernel[1] : 1,
                finite_count = GetPointCount() - 1;
  const int64_t tile_size = tile_size_, segment_count = segment_count_;
  std::vector<double> powers(GetSegmentSize(taps, tile_size, segment_count));
  powers.back() = 1;
  if (point < finite_count) {
    double norm = 1;
    for (int64_t i = 0; i < finite_count; ++i)
      norm *= i == point ? 1 : kPoints[point] - kPoints[i];
    for (int64_t k = 0; k < std::ssize(powers); ++k)
      powers[k] = std::pow(kPoints[point], k) / norm;
  }
  Convolution filter = conv_;
  filter.window.kernel[axis_] = segment_count;
  if (segment_count == 1) filter.window.dilations[axis_] = 1;
  filter.window.before = filter.window.after = Ints(2);
  // Every phase includes the product at point 1 once, so it carries the bias.
  if (point != 1) absl::c_fill(filter.bias, 0);
  Ints dims = conv_.weight.dims();
  dims[2 + axis_] = segment_count;
  filter.weight = MapRows(conv_.weight, dims, [=](const Floats& all) {
    const int64_t filter_count = std::ssize(all) / taps / stride;
    Floats values(filter_count * segment_count * stride);
    for (int64_t segment = 0; segment < segment_count; ++segment) {
      const int64_t first = segment * tile_size,
                    end =
                        segment + 1 < segment_count ? first + tile_size : taps;
      for (int64_t row = 0; row < filter_count; ++row) {
        for (int64_t i = 0; i < stride; ++i) {
          double sum = 0;
          for (int64_t k = first; k < end; ++k)
            sum += powers[k - first] * all[(row * taps + k) * stride + i];
          values[(row * segment_count + segment) * stride + i] =
              static_cast<float>(sum);
        }
      }
    }
    return values;
  });
  return filter;
}

// a + factor * b, in a form that stays blocked.
ValueId WinogradTransform::EmitScaledAdd(ValueId a, double factor, ValueId b) {
  if (channels_last_ && factor != 1) {
    // Such a runtime fuses elementwise operators with each other.
    b = patch_.Add(Op::kMul, {b, patch_.AddConstant(Tensor::FromScalar(
                                     DataType::kFloat32, factor))});
  } else if (factor != 1) {
    b = Convolution::FromChannelScales(
            Floats(conv_.output_channels(), static_cast<float>(factor)))
            .EmitNode(patch_, b);
  }
  return patch_.Add(Op::kAdd, {b, a});
}

}  // namespace lathe

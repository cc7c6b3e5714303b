#include "ir/strided_copy.h"

#include <algorithm>
#include <vector>

#include "absl/types/span.h"

namespace lathe {
namespace {

// Copies use __builtin_memcpy for the reason in elements.h.

struct Axis {
  int64_t extent, from, to;  // The strides are in bytes.
};

template <size_t kWidth>
void CopyElements(const Axis& outer, const Axis& inner, const char* from,
                  char* to) {
  const auto [count, from_step, to_step] = inner;
  for (int64_t i = 0; i < outer.extent; ++i) {
    for (int64_t j = 0; j < count; ++j)
      __builtin_memcpy(to + j * to_step, from + j * from_step, kWidth);
    from += outer.from;
    to += outer.to;
  }
}

// Transposes a square tile in a buffer, so that both arrays are touched in
// whole cache lines. Rows a power of two apart would otherwise evict each
// other.
template <size_t kWidth, int kSide>
void CopyTile(const char* from, int64_t from_step, char* to, int64_t to_step) {
  char tile[kSide][kSide][kWidth];
  for (int j = 0; j < kSide; ++j) {
    // The next tiles span more rows than the hardware prefetcher tracks.
    __builtin_prefetch(from + j * from_step + 2 * sizeof(tile[j]));
    __builtin_prefetch(to + (j + kSide) * to_step, /*rw=*/1);
    for (int i = 0; i < kSide; ++i)
      __builtin_memcpy(tile[i][j], from + j * from_step + i * kWidth, kWidth);
  }
  for (int i = 0; i < kSide; ++i)
    __builtin_memcpy(to + i * to_step, tile[i], sizeof(tile[i]));
}

template <size_t kWidth>
void CopyMatrix(Axis outer, Axis inner, const char* from, char* to) {
  constexpr int kSide = kWidth < 4 ? 32 : 16;
  if (outer.from == kWidth && inner.to == kWidth) {
    const int64_t tiled = inner.extent / kSide * kSide;
    for (; outer.extent >= kSide; outer.extent -= kSide) {
      for (int64_t j = 0; j < tiled; j += kSide) {
        CopyTile<kWidth, kSide>(from + j * inner.from, inner.from,
                                to + j * kWidth, outer.to);
      }
      CopyElements<kWidth>({kSide, outer.from, outer.to},
                           {inner.extent - tiled, inner.from, inner.to},
                           from + tiled * inner.from, to + tiled * kWidth);
      from += kSide * outer.from;
      to += kSide * outer.to;
    }
  }
  CopyElements<kWidth>(outer, inner, from, to);
}

template <size_t kWidth>
void CopyBox(absl::Span<const Axis> axes, const char* from, char* to) {
  if (axes.size() == 2) return CopyMatrix<kWidth>(axes[0], axes[1], from, to);
  for (int64_t i = 0; i < axes[0].extent; ++i) {
    CopyBox<kWidth>(axes.subspan(1), from + i * axes[0].from,
                    to + i * axes[0].to);
  }
}

}  // namespace

void StridedCopy::Run(int64_t width, const char* from, char* to) const {
  std::vector<Axis> axes(extents.size() < 2 ? 2 : 0, Axis{1, 0, 0});
  for (size_t i = 0; i < extents.size(); ++i)
    axes.push_back(
        {extents[i], from_strides[i] * width, to_strides[i] * width});
  // The source's contiguous axis becomes the second innermost.
  const auto last = axes.end() - 1;
  const auto contiguous_axis = std::find_if(
      axes.begin(), last, [&](const Axis& axis) { return axis.from == width; });
  if (contiguous_axis != last)
    std::rotate(contiguous_axis, contiguous_axis + 1, last);
  switch (width) {
    case 1:
      return CopyBox<1>(axes, from, to);
    case 2:
      return CopyBox<2>(axes, from, to);
    case 4:
      return CopyBox<4>(axes, from, to);
    case 8:
      return CopyBox<8>(axes, from, to);
    default:
      return CopyBox<16>(axes, from, to);
  }
}

}  // namespace lathe

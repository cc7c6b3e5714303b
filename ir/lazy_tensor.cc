#include "ir/lazy_tensor.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "ir/elements.h"
#include "ir/lazy_storage.h"

namespace lathe {
namespace {

Bytes ReadRows(const Tensor& tensor, int64_t begin, int64_t end) {
  const int64_t row =
      tensor.byte_size() / std::max<int64_t>(tensor.dims()[0], 1);
  return tensor.Read(begin * row, (end - begin) * row);
}

std::string ConvertToBytes(const Floats& values) {
  return {reinterpret_cast<const char*>(values.data()),
          values.size() * sizeof(float)};
}

}  // namespace

bool HasAddressableElements(DataType dtype) { return GetBitWidth(dtype) >= 8; }

Tensor ConcatenateTensors(absl::Span<const Tensor> parts, int axis) {
  Ints dims = parts[0].dims();
  dims[axis] = 0;
  int depth = 0;
  size_t chunk_bytes = 0;
  for (const Tensor& part : parts) {
    chunk_bytes = std::max(chunk_bytes, part.chunk_bytes());
    dims[axis] += part.dims()[axis];
    depth = std::max(depth, part.depth());
  }
  const int64_t row = MultiplySizes(absl::MakeSpan(dims).subspan(axis));
  return CreateTensorFromFill(
      parts[0].dtype(), std::move(dims), depth,
      [parts = std::vector(parts.begin(), parts.end()), axis, row](
          int64_t first, int64_t count, char* out) {
        const int64_t width = GetByteSize(parts[0].dtype(), 1);
        int64_t start = 0;  // Of this part, within a row of the result.
        for (const Tensor& part : parts) {
          const int64_t run =
              MultiplySizes(absl::MakeSpan(part.dims()).subspan(axis));
          // How many of the part's elements precede an element of the result.
          const auto count_preceding = [&](int64_t index) {
            return index / row * run +
                   std::clamp<int64_t>(index % row - start, 0, run);
          };
          const int64_t begin = count_preceding(first);
          const int64_t end = count_preceding(first + count);
          const Bytes bytes = ReadElements(part, begin, end - begin);
          for (int64_t i = begin; i < end;) {
            const int64_t length = std::min(end - i, run - i % run);
            std::memcpy(out + (i / run * row + start + i % run - first) * width,
                        bytes.view.data() + (i - begin) * width,
                        length * width);
            i += length;
          }
          start += run;
        }
      },
      chunk_bytes);
}

Tensor AddToColumns(const Tensor& tensor, const Tensor& addend, Ints columns) {
  const int64_t width = std::ssize(columns),
                row = tensor.size() / (addend.size() / width);
  return CreateTensorFromFill(
      tensor.dtype(), tensor.dims(), std::max(tensor.depth(), addend.depth()),
      [=, columns = std::move(columns)](int64_t first, int64_t count,
                                        char* out) {
        ReadElementsInto(tensor, first, count, out);
        const int64_t begin = first / row,
                      end = (first + count + row - 1) / row;
        const Bytes added =
            ReadElements(addend, begin * width, (end - begin) * width);
        for (int64_t r = begin, i = 0; r < end; ++r) {
          for (const int64_t column : columns) {
            const auto term = LoadElement<float>(added.view.data(), i++);
            const int64_t position = r * row + column - first;
            if (position >= 0 && position < count)
              StoreElement(out, position,
                           LoadElement<float>(out, position) + term);
          }
        }
      },
      std::max(tensor.chunk_bytes(), addend.chunk_bytes()));
}

Floats ReadFloats(const Tensor& tensor) {
  Floats values(tensor.size());
  absl::c_copy(tensor.Read().view, reinterpret_cast<char*>(values.data()));
  return values;
}

Tensor CreateFloatTensor(Ints dims, const Floats& values) {
  return Tensor::FromBytes(DataType::kFloat32, std::move(dims),
                           ConvertToBytes(values));
}

Tensor CreateLazyTensor(Ints dims, int depth, std::function<Floats()> compute) {
  return CreateTensorFromRows(
      DataType::kFloat32, std::move(dims), depth,
      [compute = std::move(compute)](int64_t, int64_t) {
        return ConvertToBytes(compute());
      },
      /*cached=*/true);
}

Tensor MapRows(const Tensor& weight, Ints dims,
               std::function<Floats(const Floats&)> map) {
  return CreateTensorFromRows(
      DataType::kFloat32, std::move(dims), weight.depth(),
      [weight, map = std::move(map)](int64_t begin, int64_t end) {
        const Bytes bytes = ReadRows(weight, begin, end);
        Floats rows(bytes.view.size() / sizeof(float));
        absl::c_copy(bytes.view, reinterpret_cast<char*>(rows.data()));
        return ConvertToBytes(map(rows));
      });
}

Tensor GatherSlices(const Tensor& tensor, int axis, Ints indices) {
  Ints dims = tensor.dims();
  const int64_t count = std::exchange(dims[axis], std::ssize(indices));
  if (indices == MakeIndexRange(0, count)) return tensor;
  const int64_t run = GetByteSize(
      tensor.dtype(), MultiplySizes(absl::MakeSpan(dims).subspan(axis + 1)));
  // Copies the `selected` runs from each of `groups` groups of `count` runs.
  // `source` starts at run `first`.
  const auto gather_runs = [count, run](const Bytes& source, int64_t groups,
                                        absl::Span<const int64_t> selected,
                                        int64_t first) {
    std::string bytes(groups * selected.size() * run, '\0');
    char* to = bytes.data();
    for (int64_t group = 0; group < groups; ++group) {
      for (const int64_t index : selected) {
        if (index >= 0)
          std::copy_n(
              source.view.data() + (group * count + index - first) * run, run,
              to);
        to += run;
      }
    }
    return bytes;
  };
  const int64_t groups_in_row =
      axis == 0 ? 0 : MultiplySizes(absl::MakeSpan(dims).subspan(1, axis - 1));
  return CreateTensorFromRows(
      tensor.dtype(), dims, tensor.depth(),
      [=, indices = std::move(indices)](int64_t begin, int64_t end) {
        if (axis > 0)
          return gather_runs(ReadRows(tensor, begin, end),
                             (end - begin) * groups_in_row, indices, 0);
        const auto selected =
            absl::MakeSpan(indices).subspan(begin, end - begin);
        const int64_t source_end =
            std::max<int64_t>(*absl::c_max_element(selected) + 1, 0);
        int64_t first = source_end;
        for (const int64_t index : selected) {
          if (index >= 0) first = std::min(first, index);
        }
        return gather_runs(ReadRows(tensor, first, source_end), 1, selected,
                           first);
      });
}

Ints MakeIndexRange(int64_t begin, int64_t end) {
  Ints indices(end - begin);
  absl::c_iota(indices, begin);
  return indices;
}

}  // namespace lathe

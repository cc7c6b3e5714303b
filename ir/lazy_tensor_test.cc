#include "ir/lazy_tensor.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "gtest/gtest.h"

namespace lathe {
namespace {

// Each element is its own index.
Tensor CreateIotaTensor(const Ints& dims) {
  std::vector<double> values(*CountElements(dims));
  absl::c_iota(values, 0);
  return Tensor::FromDoubles(DataType::kFloat32, dims, values);
}

// Reads in chunks that are aligned with no axis.
std::vector<double> ReadInUnalignedChunks(const Tensor& tensor) {
  constexpr int64_t kChunkBytes = 1237 * sizeof(float);
  std::string bytes;
  for (int64_t offset = 0; offset < tensor.byte_size(); offset += kChunkBytes) {
    bytes +=
        tensor.Read(offset, std::min(kChunkBytes, tensor.byte_size() - offset))
            .view;
  }
  return Tensor::FromBytes(tensor.dtype(), tensor.dims(), bytes).ToDoubles();
}

TEST(LazyTensors, TransposeInEveryOrder) {
  const Ints dims = {70, 1, 31, 37}, strides = {1147, 1147, 37, 1};
  Ints axes = {0, 1, 2, 3};
  do {
    const Permutation order(axes);
    const Ints sizes = order.Apply(dims), steps = order.Apply(strides);
    std::vector<double> expected;
    for (int64_t i = 0; i < *CountElements(dims); ++i) {
      int64_t source = 0;
      for (int64_t axis = 3, rest = i; axis >= 0; rest /= sizes[axis--])
        source += rest % sizes[axis] * steps[axis];
      expected.push_back(static_cast<double>(source));
    }
    ASSERT_EQ(
        ReadInUnalignedChunks(TransposeTensor(CreateIotaTensor(dims), order)),
        expected);
  } while (absl::c_next_permutation(axes));
}

TEST(LazyTensors, TransposeALazyTensor) {
  constexpr int kRows = 1100, kColumns = 1030;  // More than one chunk.
  const Tensor iota = CreateIotaTensor({kRows, kColumns});
  const Permutation reversed = Permutation::Reversed(2);
  std::vector<double> factors(kColumns, 1);
  factors[77] = 2;
  const Tensor scaled =
      ScaleChannels(iota, ChannelScale::FromAxis(iota, 1, factors));
  const Tensor transposed = TransposeTensor(scaled, reversed);
  std::string bytes;
  transposed.ForEachChunk([&](std::string_view chunk) { bytes += chunk; });
  const std::vector<double> actual = ReadInUnalignedChunks(transposed);
  EXPECT_EQ(Tensor::FromBytes(transposed.dtype(), transposed.dims(), bytes)
                .ToDoubles(),
            actual);
  for (int i = 0; i < kRows * kColumns; ++i) {
    const int row = i % kRows, column = i / kRows;
    ASSERT_EQ(actual[i], (row * kColumns + column) * factors[column]);
  }
  EXPECT_TRUE(TransposeTensor(transposed, reversed) == scaled);
}

TEST(LazyTensors, TransposeElementsOfEveryWidth) {
  constexpr int kRows = 75, kColumns = 101;
  Ints values(size_t{kRows} * kColumns);
  for (int i = 0; i < std::ssize(values); ++i) values[i] = i % 251;
  for (const DataType dtype : {DataType::kUint8, DataType::kFloat16,
                               DataType::kInt32, DataType::kInt64}) {
    const Ints actual =
        TransposeTensor(Tensor::FromInts(dtype, {kRows, kColumns}, values),
                        Permutation::Reversed(2))
            .ToInts();
    for (int i = 0; i < std::ssize(actual); ++i)
      ASSERT_EQ(actual[i], values[i % kRows * kColumns + i / kRows]);
  }
}

TEST(LazyTensors, SumAlongEitherAxis) {
  constexpr int kRows = 61, kColumns = 83;
  const Tensor iota = CreateIotaTensor({kRows, kColumns});
  std::vector<double> by_row(kRows), by_column(kColumns);
  absl::c_iota(by_row, 1);
  absl::c_iota(by_column, 2);
  std::vector<double> rows(kRows), columns(kColumns);
  for (int i = 0; i < kRows * kColumns; ++i) {
    rows[i / kColumns] += i * by_column[i % kColumns];
    columns[i % kColumns] += i * by_row[i / kColumns];
  }
  EXPECT_EQ(ComputeScaledSums(iota, ChannelScale::FromAxis(iota, 1, by_column),
                              kRows, kColumns),
            rows);
  EXPECT_EQ(ComputeScaledSums(iota, ChannelScale::FromAxis(iota, 0, by_row),
                              kColumns, 1),
            columns);
}

TEST(LazyTensors, DetectASingleOverflowingElement) {
  const Ints dims = {2100, 2200};
  std::vector<double> values(*CountElements(dims), 0.5);
  values[1900 * dims[1] + 7] = -900;
  const Tensor weight = Tensor::FromDoubles(DataType::kFloat16, dims, values);
  for (const auto& [axis, channel] : {std::pair(0, 1900), std::pair(1, 7)}) {
    std::vector<double> factors(dims[axis], 80);
    EXPECT_FALSE(
        CanScaleSafely(weight, ChannelScale::FromAxis(weight, axis, factors)));
    factors[channel] = 70;
    EXPECT_TRUE(
        CanScaleSafely(weight, ChannelScale::FromAxis(weight, axis, factors)));
  }
}

TEST(LazyTensors, ConcatenateAlongAnInnerAxis) {
  const std::vector<double> actual = ReadInUnalignedChunks(ConcatenateTensors(
      {CreateIotaTensor({90, 3, 7}), CreateIotaTensor({90, 5, 7})}, 1));
  for (int i = 0; i < 90 * 56; ++i) {
    ASSERT_EQ(actual[i],
              i % 56 < 21 ? i / 56 * 21 + i % 56 : i / 56 * 35 + i % 56 - 21);
  }
}

TEST(LazyTensors, ScaleTheOutputsOfAGroupedConvTranspose) {
  const std::vector<double> actual = ReadInUnalignedChunks(ScaleChannels(
      CreateIotaTensor({40, 3, 25}),
      {.factors = {1, 2, 3, 4, 5, 6}, .groups = 2, .middle = 20, .inner = 25}));
  for (int i = 0; i < 3000; ++i)
    ASSERT_EQ(actual[i], i * (i / 1500 * 3 + i / 25 % 3 + 1));
}

TEST(LazyTensors, CacheComputedBytesUntilTheLastIsRead) {
  int call_count = 0;
  const Tensor tensor = CreateLazyTensor({3000}, /*depth=*/0, [&] {
    ++call_count;
    return ReadFloats(CreateIotaTensor({3000}));
  });
  EXPECT_EQ(call_count, 0);
  for (const int expected_count : {1, 2}) {
    EXPECT_EQ(ReadInUnalignedChunks(tensor),
              CreateIotaTensor({3000}).ToDoubles());
    EXPECT_EQ(call_count, expected_count);
  }
}

TEST(LazyTensors, AddIntoSomeColumns) {
  const std::vector<double> actual = ReadInUnalignedChunks(AddToColumns(
      CreateIotaTensor({400, 9}), CreateIotaTensor({400, 1}), {4}));
  for (int i = 0; i < 3600; ++i)
    ASSERT_EQ(actual[i], i + (i % 9 == 4 ? i / 9 : 0));
}

TEST(LazyTensors, RejectFloat16OverflowAndUnderflow) {
  const Tensor weight =
      Tensor::FromDoubles(DataType::kFloat16, {2}, {900, 0.5});
  EXPECT_TRUE(CanScaleSafely(weight, {.factors = {70, 1}}));
  EXPECT_FALSE(CanScaleSafely(weight, {.factors = {80, 1}}));
  EXPECT_FALSE(CanScaleSafely(weight, {.factors = {1e-8, 1e-8}}));
}

}  // namespace
}  // namespace lathe

#include "ir/io/tensorflow/signatures.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace lathe::tf {

OperandType GetOperandType(std::string_view op, size_t index,
                           size_t operand_count) {
  // The last entry of a row repeats. All other operators take only "T".
  static const auto* const kRows =
      new absl::flat_hash_map<std::string_view, std::vector<std::string_view>>{
          {"ArgMax", {"T", "Tidx"}},
          {"ArgMin", {"T", "Tidx"}},
          {"BatchMatMulV3", {"Ta", "Tb"}},
          {"BatchToSpaceND", {"T", "Tblock_shape", "Tcrops"}},
          {"BroadcastTo", {"T", "Tidx"}},
          {"Cast", {"SrcT"}},
          {"Concat", {"int32", "T"}},
          {"Conv2DBackpropInput", {"int32", "T"}},
          {"Conv3DBackpropInputV2", {"Tshape", "T"}},
          {"ExpandDims", {"T", "Tdim"}},
          {"Fill", {"index_type", "T"}},
          {"FusedBatchNormV2", {"T", "U"}},
          {"FusedBatchNormV3", {"T", "U"}},
          {"Gather", {"Tparams", "Tindices"}},
          {"GatherV2", {"Tparams", "Tindices", "Taxis"}},
          {"LogicalAnd", {"bool"}},
          {"LogicalNot", {"bool"}},
          {"LogicalOr", {"bool"}},
          {"Max", {"T", "Tidx"}},
          {"Mean", {"T", "Tidx"}},
          {"Min", {"T", "Tidx"}},
          {"MirrorPad", {"T", "Tpaddings"}},
          {"Pad", {"T", "Tpaddings"}},
          {"PadV2", {"T", "Tpaddings", "T"}},
          {"PlaceholderWithDefault", {"dtype"}},
          {"Prod", {"T", "Tidx"}},
          {"Range", {"Tidx"}},
          {"Reshape", {"T", "Tshape"}},
          {"ResizeBilinear", {"T", "int32"}},
          {"ResizeNearestNeighbor", {"T", "int32"}},
          {"Select", {"bool", "T"}},
          {"SelectV2", {"bool", "T"}},
          {"Slice", {"T", "Index"}},
          {"SpaceToBatchND", {"T", "Tblock_shape", "Tpaddings"}},
          {"Split", {"int32", "T"}},
          {"SplitV", {"T", "Tlen", "int32"}},
          {"StridedSlice", {"T", "Index"}},
          {"Sum", {"T", "Tidx"}},
          {"Tile", {"T", "Tmultiples"}},
          {"Transpose", {"T", "Tperm"}}};
  std::string_view entry =
      op == "ConcatV2" && index + 1 == operand_count ? "Tidx" : "T";
  if (const auto it = kRows->find(op); it != kRows->end())
    entry = it->second[std::min(index, it->second.size() - 1)];
  if (entry == "bool") return {"", DataType::kBool};
  if (entry == "int32") return {"", DataType::kInt32};
  if (entry == "Tlen") return {"Tlen", DataType::kInt64};
  return {std::string(entry),
          entry == "T" ? DataType::kUndefined : DataType::kInt32};
}

}  // namespace lathe::tf

#ifndef IR_IO_DATA_NPZ_FILE_H_
#define IR_IO_DATA_NPZ_FILE_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/tensor.h"

namespace lathe {

// What numpy.savez and numpy.savez_compressed write: arrays by name.
absl::StatusOr<std::map<std::string, Tensor>> ParseNpz(std::string_view bytes);

}  // namespace lathe

#endif  // IR_IO_DATA_NPZ_FILE_H_

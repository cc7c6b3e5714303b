#ifndef IR_IO_DATA_PRINTED_NUMBERS_H_
#define IR_IO_DATA_PRINTED_NUMBERS_H_

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace lathe {

// Numbers parsed from a program's printed output.
struct PrintedNumbers {
  // Accepts brackets, labels, timestamps, CSV, NumPy's and PyTorch's wrappers,
  // percentages and decimal commas. If `integers` is set, a comma is always a
  // separator.
  static absl::StatusOr<PrintedNumbers> Parse(std::string_view text,
                                              bool integers = false);

  std::vector<double> values;
  // An upper bound on the error that printing introduced in each value.
  std::vector<double> rounding_errors;
  // The number of values before the "...", if there is one.
  std::optional<size_t> ellipsis_index;
  // The first line is only "0": a value, or pandas' name of a single column.
  bool may_have_header = false;
};

}  // namespace lathe

#endif  // IR_IO_DATA_PRINTED_NUMBERS_H_

#ifndef IR_IO_DATA_PRINTED_LABELS_H_
#define IR_IO_DATA_PRINTED_LABELS_H_

#include <string>
#include <string_view>

// Removes the numbers in a program's output that only label other numbers.

namespace lathe {

// Removes dates, times of day, indices as in `[3] 0.25`, and shapes as in
// `float[1,4]`.
std::string RemoveTimestampsAndIndices(std::string_view text);

// If `text` ends in a table, such as pandas writes, removes its header row and
// its index column. A run of 0, 1, 2... counts as one of those only beside
// fractions, or after an empty corner cell.
std::string RemoveTableLabels(std::string_view text);

}  // namespace lathe

#endif  // IR_IO_DATA_PRINTED_LABELS_H_

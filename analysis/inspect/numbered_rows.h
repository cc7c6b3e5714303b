#ifndef ANALYSIS_INSPECT_NUMBERED_ROWS_H_
#define ANALYSIS_INSPECT_NUMBERED_ROWS_H_

#include <string>
#include <vector>

namespace lathe {

// The cells of a table row. The first is a name.
using Row = std::vector<std::string>;

// Merges each set of four or more rows that differ only in one number in their
// names, such as a decoder's cache inputs. The merged name has the syntax of a
// shell's brace expansion: "past.{0..29}.key" or "past.{0,2,4,6}.key".
std::vector<Row> MergeNumberedRows(const std::vector<Row>& rows);

}  // namespace lathe

#endif  // ANALYSIS_INSPECT_NUMBERED_ROWS_H_

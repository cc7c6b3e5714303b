// Puts a pass of one's own under the graph fuzzer, with a pattern on which it
// fires.

#include "examples/own_pass.h"
#include "fuzz/graph_fuzzer.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using lathe::Op;
  return lathe::fuzz::FuzzOneInput(data, size, [] {
    const lathe::fuzz::Pattern pattern = [](lathe::fuzz::Builder& b) {
      return b.Add(Op::kAbs, {b.Add(Op::kNeg, {b.Any(1, 4)})});
    };
    return lathe::fuzz::GraphFuzzer::Options{{DropSignBeforeAbs()}, {pattern}};
  });
}

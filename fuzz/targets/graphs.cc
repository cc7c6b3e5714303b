#include "fuzz/graph_fuzzer.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return lathe::fuzz::FuzzOneInput(
      data, size, [] { return lathe::fuzz::GraphFuzzer::Options(); });
}

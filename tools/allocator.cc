// The programs allocate with mimalloc: glibc's malloc slows down as the heap of
// a large graph fragments. The library leaves that choice to its caller.

#include <cstddef>
#include <new>

#include "mimalloc.h"

// Unlike mimalloc's own operator new, this throws instead of aborting. The
// standard library's other overloads call these.
void* operator new(size_t size) {
  if (void* memory = mi_malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { mi_free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept {
  mi_free(memory);
}

namespace {

void ConfigureAllocator() {
  // Huge pages would double the memory that an ordinary model takes.
  mi_option_disable(mi_option_allow_thp);
  // A worker's memory limit is on address space, so reserve little of it.
  constexpr int kReserveKibibytes = 64 << 10;
  mi_option_set(mi_option_arena_reserve, kReserveKibibytes);
}

// The shared libraries allocate before any static constructor of the program
// runs.
[[gnu::used, gnu::section(".preinit_array")]] void (*const kPreinitHook)() =
    ConfigureAllocator;

}  // namespace

#include "base/bulk_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace opscope {

void prefer_huge_pages(void* start, size_t bytes) {
  if (bytes < (1 << 20)) return;
  const size_t before = reinterpret_cast<uintptr_t>(start) % static_cast<size_t>(getpagesize());
  madvise(static_cast<char*>(start) - before, before + bytes, MADV_HUGEPAGE);
}

}  // namespace opscope

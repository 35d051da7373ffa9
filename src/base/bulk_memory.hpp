#pragma once

#include <cstddef>
#include <memory>

namespace opscope {

// Asks for huge pages, which a pass over many megabytes needs fewer look-ups for. It may have no effect.
void prefer_huge_pages(void* start, size_t bytes);

// For a vector that is about to be written in full: resize(count) leaves the new numbers as they are.
template <typename Value>
struct BulkAllocator {
  using value_type = Value;

  BulkAllocator() = default;
  template <typename Other>
  explicit BulkAllocator(const BulkAllocator<Other>& /*other*/) {}
  bool operator==(const BulkAllocator&) const = default;

  Value* allocate(size_t count) { return std::allocator<Value>().allocate(count); }
  void deallocate(Value* values, size_t count) { std::allocator<Value>().deallocate(values, count); }
  void construct(Value* place) { ::new (place) Value; }
};

}  // namespace opscope

#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

// Reads of this process's memory that another thread may change or unmap at any moment. The kernel makes the
// copy, so a bad address is an error and never a signal.
namespace opscope::stacks {

using Address = uintptr_t;

bool read_memory(Address from, void* into, size_t bytes);
// Reads `bytes_each` from every address in one call, and gives how many of the first came whole.
size_t read_each(std::span<const Address> addresses, size_t bytes_each, char* into);

template <typename Value>
Value field_of(const char* bytes, size_t offset) {
  Value value;
  std::memcpy(&value, bytes + offset, sizeof value);
  return value;
}

// The memory of one look at a thread. The pages that the last look needed are copied in one call, which is
// quick, and gives the thread little time to change them.
class Glimpse {
 public:
  void begin(std::span<const Address> expected_pages);
  // Gives 0 where the address is bad, and is_whole() is false from then on.
  template <typename Value>
  Value read(Address at) {
    const char* const page = at % sizeof(Value) == 0 ? page_of(at) : nullptr;
    is_whole_ = is_whole_ && page != nullptr;
    return page != nullptr ? field_of<Value>(page, at % kPageBytes) : Value{};
  }
  bool is_whole() const { return is_whole_; }
  // In the order of their first use.
  const std::vector<Address>& used_pages() const { return used_; }

 private:
  static constexpr size_t kPageBytes = 2048;

  const char* page_of(Address at);

  std::vector<Address> pages_, used_;
  std::vector<uint8_t> is_used_;
  std::vector<char> bytes_;
  size_t last_ = 0;
  bool is_whole_ = true;
};

}  // namespace opscope::stacks

#include "own_memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

namespace opscope::stacks {

bool read_memory(Address from, void* into, size_t bytes) {
  return bytes == 0 || read_each({&from, 1}, bytes, static_cast<char*>(into)) == 1;
}

size_t read_each(std::span<const Address> addresses, size_t bytes_each, char* into) {
  // The thread's own id names the process even after its first thread has ended.
  const pid_t self = gettid();
  std::array<iovec, 128> sources;
  size_t done = 0;
  while (done < addresses.size()) {
    const size_t count = std::min(addresses.size() - done, sources.size());
    for (size_t at = 0; at < count; ++at) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      sources[at] = {reinterpret_cast<void*>(addresses[done + at]), bytes_each};
    }
    const iovec target{into + done * bytes_each, count * bytes_each};
    const ssize_t bytes = process_vm_readv(self, &target, 1, sources.data(), count, 0);
    done += bytes > 0 ? static_cast<size_t>(bytes) / bytes_each : 0;
    if (bytes != static_cast<ssize_t>(target.iov_len)) break;
  }
  return done;
}

void Glimpse::begin(std::span<const Address> expected_pages) {
  bytes_.resize(std::max(bytes_.size(), expected_pages.size() * kPageBytes));
  const size_t count = read_each(expected_pages, kPageBytes, bytes_.data());
  pages_.assign(expected_pages.begin(), expected_pages.begin() + static_cast<ptrdiff_t>(count));
  is_used_.assign(count, 0);
  used_.clear();
  last_ = 0;
  is_whole_ = true;
}

const char* Glimpse::page_of(Address at) {
  const Address page = at - at % kPageBytes;
  if (last_ >= pages_.size() || pages_[last_] != page)
    last_ = static_cast<size_t>(std::ranges::find(pages_, page) - pages_.begin());
  if (last_ == pages_.size()) {
    bytes_.resize(std::max(bytes_.size(), (last_ + 1) * kPageBytes));
    if (!read_memory(page, &bytes_[last_ * kPageBytes], kPageBytes)) return nullptr;
    pages_.push_back(page);
    is_used_.push_back(0);
  }
  if (is_used_[last_] == 0) used_.push_back(page);
  is_used_[last_] = 1;
  return &bytes_[last_ * kPageBytes];
}

}  // namespace opscope::stacks

#include "model/strings.hpp"

#include <xxhash.h>

#include <algorithm>

#include "base/text.hpp"

namespace opscope {

StringPool::StringPool() : texts_(1), slots_(64) {}

StringPool::StringPool(const StringPool& other) : StringPool() {
  for (const std::string_view text : other.texts_) intern(text);
}

StringId StringPool::intern(std::string_view text) {
  if (text.empty()) return StringId::empty;
  const auto hash = static_cast<uint32_t>(XXH3_64bits(text.data(), text.size()));
  const size_t mask = slots_.size() - 1;
  size_t at = hash & mask;
  for (; slots_[at].id != StringId::empty; at = (at + 1) & mask) {
    if (slots_[at].hash == hash && texts_[slots_[at].id] == text) return slots_[at].id;
  }
  if (!is_valid_utf8(text)) return intern(to_valid_utf8(text));
  const StringId id = texts_.add(store(text));
  slots_[at] = {hash, id};
  if (texts_.size() * 2 > slots_.size()) grow();
  return id;
}

std::string_view StringPool::store(std::string_view text) {
  if (text.size() > free_bytes_) {
    free_bytes_ = std::max<size_t>(text.size(), size_t{512} << std::min<size_t>(2 * pages_.size(), 6));
    free_ = pages_.emplace_back(new char[free_bytes_]).get();
  }
  const std::string_view stored(free_, text.size());
  free_ = std::copy(text.begin(), text.end(), free_);
  free_bytes_ -= text.size();
  return stored;
}

void StringPool::grow() {
  std::vector<Slot> larger(slots_.size() * 2);
  const size_t mask = larger.size() - 1;
  for (const Slot& slot : slots_) {
    if (slot.id == StringId::empty) continue;
    size_t at = slot.hash & mask;
    while (larger[at].id != StringId::empty) at = (at + 1) & mask;
    larger[at] = slot;
  }
  slots_ = std::move(larger);
}

}  // namespace opscope

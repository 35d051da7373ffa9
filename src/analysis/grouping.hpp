#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "model/tables.hpp"

namespace opscope {

enum class GroupBy : uint8_t { name, shape, geometry };  // the last is for tasks

// Numbers the distinct (name, shape, tag) triples of one rank from 0.
class GroupIndex {
 public:
  struct Key {
    StringId name{};
    StringId shape{};
    uint8_t tag = 0;  // a kind or a class
    bool operator==(const Key&) const = default;
  };

  explicit GroupIndex(size_t strings) : last_by_name_(strings) {}

  uint32_t operator[](const Key& key) {
    const uint32_t* const last = last_of(key);
    return last != nullptr ? *last : look_up(key);
  }
  // Null unless it is the last key of its name.
  const uint32_t* last_of(const Key& key) const {
    const Last& last = last_by_name_[key.name];
    return last.tag == key.tag && last.shape == key.shape ? &last.group : nullptr;
  }

  const std::vector<Key>& keys() const { return keys_; }

 private:
  struct Hash {
    size_t operator()(const Key& key) const {
      return (index_of(key.name) << 32 | index_of(key.shape)) * 31 + key.tag;
    }
  };

  struct Last {
    StringId shape{};
    int32_t tag = -1;
    uint32_t group = 0;
  };

  [[gnu::noinline]] uint32_t look_up(const Key& key) {
    const auto [entry, added] = groups_.try_emplace(key, static_cast<uint32_t>(keys_.size()));
    if (added) keys_.push_back(key);
    last_by_name_[key.name] = {key.shape, key.tag, entry->second};
    return entry->second;
  }

  Column<StringId, Last> last_by_name_;
  std::unordered_map<Key, uint32_t, Hash> groups_;
  std::vector<Key> keys_;
};

// Moves each of `from`'s rows into `into`, merging those of the same key.
template <typename Key, typename Row>
void merge_rows(std::map<Key, Row>& into, std::map<Key, Row>& from) {
  // One piece has much the same keys as the next, so the one after the last is tried first.
  for (auto next = into.begin(); !from.empty(); ++next) {
    auto row = from.extract(from.begin());
    if (next == into.end() || next->first != row.key()) next = into.lower_bound(row.key());
    if (next != into.end() && next->first == row.key()) {
      next->second.merge(row.mapped());
    } else {
      next = into.insert(next, std::move(row));
    }
  }
}

}  // namespace opscope

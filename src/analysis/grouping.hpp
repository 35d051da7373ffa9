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

  explicit GroupIndex(size_t strings) : last_by_name_(strings, UINT32_MAX) {}

  uint32_t operator[](const Key& key) {
    uint32_t& group = last_by_name_[key.name];
    if (group != UINT32_MAX && keys_[group] == key) return group;
    const auto [entry, added] = groups_.try_emplace(key, static_cast<uint32_t>(keys_.size()));
    if (added) keys_.push_back(key);
    return group = entry->second;
  }

  const std::vector<Key>& keys() const { return keys_; }

 private:
  struct Hash {
    size_t operator()(const Key& key) const {
      return (index_of(key.name) << 32 | index_of(key.shape)) * 31 + key.tag;
    }
  };

  Column<StringId, uint32_t> last_by_name_;
  std::unordered_map<Key, uint32_t, Hash> groups_;
  std::vector<Key> keys_;
};

// Moves each of `from`'s rows into `into`, merging those of the same key.
template <typename Key, typename Row>
void merge_rows(std::map<Key, Row>& into, std::map<Key, Row>& from) {
  into.merge(from);
  for (const auto& [key, row] : from) into[key].merge(row);
}

}  // namespace opscope

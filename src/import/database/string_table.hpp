#pragma once

#include <unordered_map>

#include "import/database/database.hpp"
#include "model/strings.hpp"

namespace opscope::database {

// A table of texts by number, in memory.
class StringTable {
 public:
  void load(Connection& connection, std::string_view table, std::string_view id, std::string_view text) {
    connection.scan(table, {id, text},
                    [&](const Row& row) { ids_[row.integer(0)] = texts_.intern(row.text(1)); });
  }

  // Empty for a number that it lacks.
  std::string_view operator[](int64_t id) const {
    const auto found = ids_.find(id);
    return found != ids_.end() ? texts_[found->second] : std::string_view();
  }

 private:
  StringPool texts_;
  std::unordered_map<int64_t, StringId> ids_;
};

// What has been worked out for each number. Events repeat a few names very often.
template <typename Value>
class ByNumber {
 public:
  template <typename Make>
  const Value& get(int64_t number, Make make) {
    Recent& recent = recent_[static_cast<uint64_t>(number) % recent_.size()];
    if (recent.value == nullptr || recent.number != number) {
      auto found = values_.find(number);
      if (found == values_.end()) found = values_.emplace(number, make()).first;
      recent = {number, &found->second};
    }
    return *recent.value;
  }

 private:
  struct Recent {
    int64_t number = 0;
    const Value* value = nullptr;
  };

  std::unordered_map<int64_t, Value> values_;
  std::array<Recent, 256> recent_{};
};

}  // namespace opscope::database

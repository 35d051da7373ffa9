#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "model/column.hpp"

namespace opscope {

// Each distinct text once. Whatever goes in, what comes out is valid UTF-8, and lives as long as the pool.
class StringPool {
 public:
  StringPool();
  StringPool(const StringPool& other);
  StringPool(StringPool&&) noexcept = default;
  StringPool& operator=(StringPool&&) noexcept = default;

  StringId intern(std::string_view text);
  std::string_view operator[](StringId id) const { return texts_[id]; }
  size_t size() const { return texts_.size(); }
  IdRange<StringId> ids() const { return texts_.ids(); }

 private:
  struct Slot {
    uint32_t hash = 0;
    StringId id = StringId::empty;
  };

  std::string_view store(std::string_view text);
  void grow();

  Column<StringId, std::string_view> texts_;
  std::vector<Slot> slots_;
  std::vector<std::unique_ptr<char[]>> pages_;
  char* free_ = nullptr;
  size_t free_bytes_ = 0;
};

}  // namespace opscope

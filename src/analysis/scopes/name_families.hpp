#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "model/tables.hpp"

// Names that differ only in their numbers, such as request-123, are a family. A large one has one row.
namespace opscope {

inline constexpr size_t kMostFamilyMembers = 50'000;

// The name with `*` for each word that has a digit. With none, its last word of four letters or more may be a
// random id, and has a `?` for each letter.
std::string family_of(std::string_view name);

// Those that an answer has found to be large so far.
struct LargeFamilies {
  std::set<std::string> names;

  // Call it when rows have been merged. `name_of` gives a reference to the name in a key.
  template <typename Rows, typename NameOf, typename Merge>
  void fold(const LargeFamilies& others, Rows& rows, NameOf name_of, Merge merge) {
    names.insert(others.names.begin(), others.names.end());
    if (rows.size() > kMostFamilyMembers) {
      std::vector<std::string_view> all;
      all.reserve(rows.size());
      for (const auto& row : rows) all.push_back(name_of(row.first));
      find_among(std::move(all));
    }
    for (auto row = rows.begin(); row != rows.end() && !names.empty();) {
      std::string name = shown(name_of(row->first));
      if (name == name_of(row++->first)) continue;
      auto member = rows.extract(std::prev(row));
      name_of(member.key()) = std::move(name);
      merge(rows[member.key()], member.mapped());
    }
  }

  // A name may come several times.
  void find_among(std::vector<std::string_view> all);
  // The name, or its family's if that is large.
  std::string shown(std::string_view name) const;
};

// The names of one piece's scopes, where one of each large family stands for the others.
class FoldedNames {
 public:
  explicit FoldedNames(const Tables& tables);

  StringId operator[](StringId name) const { return heads_.empty() ? name : heads_[name]; }
  // It lasts as long as this and the tables.
  std::string_view text(StringId name) const;
  const LargeFamilies& families() const { return families_; }

 private:
  const StringPool& strings_;
  Column<StringId, StringId> heads_;       // empty if no family is large
  std::map<StringId, std::string> texts_;  // of the heads
  LargeFamilies families_;
};

}  // namespace opscope

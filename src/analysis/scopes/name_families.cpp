#include "analysis/scopes/name_families.hpp"

#include <algorithm>
#include <cctype>

namespace opscope {

// Words of hexadecimal digits count too, if they are long enough to be a part of a UUID.
std::string family_of(std::string_view name) {
  std::string family;
  size_t last_at = 0, last_size = 0;
  while (!name.empty()) {
    const auto* const end =
        std::ranges::find_if(name, [](unsigned char at) { return std::isalnum(at) == 0; });
    const std::string_view word = name.substr(0, std::max<size_t>(end - name.begin(), 1));
    const bool is_number =
        word.find_first_of("0123456789") != std::string_view::npos ||
        (word.size() >= 4 && word.find_first_not_of("abcdefABCDEF") == std::string_view::npos);
    if (word.size() >= 4) std::tie(last_at, last_size) = std::pair(family.size(), word.size());
    family += is_number ? "*" : word;
    name.remove_prefix(word.size());
  }
  if (family.find('*') == std::string::npos) family.replace(last_at, last_size, last_size, '?');
  return family;
}

void LargeFamilies::find_among(std::vector<std::string_view> all) {
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  std::unordered_map<std::string, size_t> members;
  for (const std::string_view name : all) {
    if (const std::string family = family_of(name); ++members[family] > kMostFamilyMembers)
      names.insert(family);
  }
}

std::string LargeFamilies::shown(std::string_view name) const {
  std::string family = names.empty() ? "" : family_of(name);
  return names.contains(family) ? family : std::string(name);
}

FoldedNames::FoldedNames(const Tables& tables) : strings_(tables.strings) {
  if (strings_.size() <= kMostFamilyMembers) return;
  std::vector<bool> is_seen(strings_.size());
  std::unordered_map<std::string, std::vector<StringId>> members;
  for (const ScopeId id : tables.scopes.ids()) {
    const StringId name = tables.scopes.name[id];
    if (is_seen[index_of(name)] || tables.scopes.flags[id].excluded) continue;
    is_seen[index_of(name)] = true;
    members[family_of(strings_[name])].push_back(name);
  }
  for (const auto& [family, names] : members) {
    if (names.size() <= kMostFamilyMembers) continue;
    while (heads_.size() < strings_.size()) heads_.add(static_cast<StringId>(heads_.size()));
    for (const StringId name : names) heads_[name] = names.front();
    texts_[names.front()] = family;
    families_.names.insert(family);
  }
}

std::string_view FoldedNames::text(StringId name) const {
  const auto found = texts_.find((*this)[name]);
  return found != texts_.end() ? found->second : strings_[name];
}

}  // namespace opscope

#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace opscope {

// A group's label is its name, which its members may follow, as in "3 [0, 1]": the subgroups of one split can
// have one name. Collectives match by the whole label, but the members are shown only where they are needed.
class GroupNames {
 public:
  void add(std::string_view label);
  std::string shown(std::string_view label) const;

 private:
  std::map<std::string, std::set<std::string, std::less<>>, std::less<>> labels_by_name_;
};

}  // namespace opscope

#include "analysis/ranks/group_names.hpp"

namespace opscope {
namespace {

std::string_view name_in(std::string_view label) {
  const size_t start = label.rfind(" [");
  const bool has_members = start != std::string_view::npos && label.ends_with(']') &&
                           label.find_first_not_of("0123456789,. ", start + 2) == label.size() - 1;
  return has_members ? label.substr(0, start) : label;
}

}  // namespace

void GroupNames::add(std::string_view label) { labels_by_name_[std::string(name_in(label))].emplace(label); }

std::string GroupNames::shown(std::string_view label) const {
  const auto found = labels_by_name_.find(name_in(label));
  return found != labels_by_name_.end() && found->second.size() == 1 ? found->first : std::string(label);
}

}  // namespace opscope

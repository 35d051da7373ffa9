#pragma once

#include <string>
#include <string_view>

// Names that differ only in their numbers, such as request-123, are a family. A large one has one row.
namespace opscope {

inline constexpr size_t kMostFamilyMembers = 50'000;

// The name with `*` for each word that has a digit.
std::string family_of(std::string_view name);

}  // namespace opscope

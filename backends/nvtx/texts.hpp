#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// NVTX's handles. Each is the address of a text that lasts as long as the process, and equal texts have one
// address.
namespace opscope::nvtx_in {

const std::string* intern(std::string_view text);
std::string to_utf8(const wchar_t* text);

// `domain` is null for the default one.
void name_category(const std::string* domain, uint32_t category, std::string_view name);
// Null if it has no name.
const std::string* category_name(const std::string* domain, uint32_t category);

}  // namespace opscope::nvtx_in

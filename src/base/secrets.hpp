#pragma once

#include <span>
#include <string>
#include <string_view>

// What may be stored and shown of a command. Nothing in a word tells whether it is a secret, so these keep
// only what cannot be one, and put *** for the rest. What they give comes through them again unchanged.
namespace opscope {

inline constexpr std::string_view kHidden = "***";

// The program, its script or module, the names of flags and keys, and those values that are short numbers.
std::string shown_command(std::span<const std::string_view> words);
// The same for words that were joined by spaces, as traces hold them.
std::string shown_command(std::string_view joined);
// The same for a line of shell, which may set variables and run several programs.
std::string shown_shell_command(std::string_view line);

// Whether the name of a flag, a key or a variable suggests a secret. Not even a number is kept of its value.
bool names_a_secret(std::string_view name);
bool is_script_path(std::string_view word);

}  // namespace opscope

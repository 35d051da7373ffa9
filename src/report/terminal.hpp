#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opscope {

enum class Ink : uint8_t { plain, bold, dim, blue, magenta, cyan, yellow, red, green };

// What text for people is going to.
struct Terminal {
  size_t width = 120;
  bool colour = false;

  // Colour is for a terminal only, and never under NO_COLOR.
  static Terminal behind(int fd);
  std::string paint(Ink ink, std::string_view text) const;
};

// Text from a trace with its control characters spelt out, so that it cannot drive the terminal.
std::string printable(std::string_view text);
size_t display_width(std::string_view text);
// At most `width` columns, with an ellipsis where text was cut.
std::string shorten(std::string_view text, size_t width);
// Breaks lines between words. `indent` goes before each line but the first.
std::string wrap(std::string_view text, size_t width, size_t indent = 0);
// `share` of `width` columns, to an eighth of a column.
std::string bar(double share, size_t width);

}  // namespace opscope

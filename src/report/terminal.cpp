#include "report/terminal.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/process.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

// Takes the first character off `text`, and gives its bytes and its code. A bad byte is U+FFFD.
std::pair<std::string_view, char32_t> take(std::string_view& text) {
  const auto [code, length] = first_character(text);
  const std::string_view bytes = length > 0 ? text.substr(0, length) : "\uFFFD";
  text.remove_prefix(std::max<size_t>(length, 1));
  return {bytes, code};
}

}  // namespace

Terminal Terminal::behind(int fd) {
  Terminal terminal;
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) terminal.width = size.ws_col;
  terminal.width =
      std::clamp<size_t>(parse_integer<size_t>(environment("COLUMNS")).value_or(terminal.width), 40, 10000);
  terminal.colour = isatty(fd) == 1 && environment("NO_COLOR").empty() && environment("TERM") != "dumb";
  return terminal;
}

std::string Terminal::paint(Ink ink, std::string_view text) const {
  static constexpr int kCodes[] = {0, 1, 2, 34, 35, 36, 33, 31, 32};
  if (!colour || ink == Ink::plain || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<size_t>(ink)], text);
}

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const auto [bytes, code] = take(text);
    const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    if (code == '\n' || code == '\t') {
      safe += code == '\n' ? "\\n" : "\\t";
    } else if (code < 0x20 || (code >= 0x7F && code < 0xA0)) {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned>(code));
    } else if (reorders) {
      safe += fmt::format("\\u{:04x}", static_cast<unsigned>(code));
    } else {
      safe += bytes;
    }
  }
  return safe;
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += character_width(take(text).second);
  return width;
}

std::string shorten(std::string_view text, size_t width) {
  size_t left = display_width(text);
  if (left <= width) return std::string(text);
  // Generated names often differ only at the end, so that is kept too.
  const size_t tail_width = width / 3;
  std::string head;
  for (size_t used = 0; left > tail_width;) {
    const auto [bytes, code] = take(text);
    left -= character_width(code);
    used += character_width(code);
    if (used + tail_width < width) head += bytes;
  }
  return head.append("…").append(text);
}

std::string wrap(std::string_view text, size_t width, size_t indent) {
  std::string lines;
  size_t column = indent;
  for (const std::string_view word : split(text, ' ')) {
    const bool fits = column + 1 + display_width(word) <= width;
    if (!lines.empty()) lines += fits ? " " : '\n' + std::string(indent, ' ');
    column = (fits ? column + 1 : indent) + display_width(word);
    lines += word;
  }
  return lines;
}

std::string bar(double share, size_t width) {
  static constexpr std::string_view kEighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths =
      static_cast<size_t>(std::lround(std::clamp(share, 0.0, 1.0) * static_cast<double>(width * 8)));
  std::string text;
  for (size_t column = 0; column < eighths / 8; ++column) text += "█";
  return text.append(kEighths[eighths % 8]);
}

}  // namespace opscope

#include "import/csv/lines.hpp"

#include <algorithm>
#include <utility>

#include "import/utf8.hpp"

namespace opscope::csv {
namespace {

// Even, so that no UTF-16 unit is split.
constexpr size_t kPieceBytes = 64 << 10;

}  // namespace

Lines::Lines(ReadBytes read) : read_(std::move(read)), stored_(kPieceBytes, '\0') {}

void Lines::append_utf16(std::string_view bytes) {
  const size_t high_byte = encoding_ == Encoding::utf16le;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    const uint32_t unit =
        static_cast<uint8_t>(bytes[at + high_byte]) << 8 | static_cast<uint8_t>(bytes[at + 1 - high_byte]);
    const uint32_t high = std::exchange(high_surrogate_, 0);
    if ((unit & 0xFC00) == 0xD800) {
      high_surrogate_ = unit;
    } else if ((unit & 0xFC00) == 0xDC00) {
      append_utf8(text_, high == 0 ? 0xFFFD : 0x10000 + ((high & 0x3FF) << 10 | (unit & 0x3FF)));
    } else {
      append_utf8(text_, unit);
    }
  }
}

void Lines::fetch() {
  text_.erase(0, std::exchange(at_, 0));
  std::string_view bytes(stored_.data(), read_(stored_));
  ended_ = bytes.size() < stored_.size();
  if (encoding_ == Encoding::unknown) {
    encoding_ = bytes.starts_with("\xFF\xFE")   ? Encoding::utf16le
                : bytes.starts_with("\xFE\xFF") ? Encoding::utf16be
                                                : Encoding::utf8;
    if (encoding_ != Encoding::utf8) bytes.remove_prefix(2);
    while (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  }
  if (encoding_ == Encoding::utf8) {
    text_ += bytes;
  } else {
    append_utf16(bytes);
  }
}

std::optional<std::string_view> Lines::next() {
  size_t searched = 0;
  bool passing = false;
  while (true) {
    if (at_ < text_.size() && std::exchange(after_return_, false) && text_[at_] == '\n') ++at_;
    const std::string_view rest = ahead();
    const size_t length =
        std::find_if(rest.begin() + searched, rest.end(), [](char c) { return c == '\n' || c == '\r'; }) -
        rest.begin();
    unterminated_ = length == rest.size();
    passing = passing || length > kMaxLineBytes;
    if (unterminated_ && !ended_) {
      searched = passing ? 0 : length;
      if (passing) at_ = text_.size();
      fetch();
      continue;
    }
    if (rest.empty() && !passing) return std::nullopt;
    after_return_ = !unterminated_ && rest[length] == '\r';
    at_ += length + !unterminated_;
    ++number_;
    if (!passing) return rest.substr(0, length);
    ++too_long_;
    passing = false;
    searched = 0;
  }
}

}  // namespace opscope::csv

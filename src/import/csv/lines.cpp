#include "import/csv/lines.hpp"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/error.hpp"

namespace opscope::csv {
namespace {

constexpr size_t kPieceBytes = 64 << 10;

}  // namespace

Lines::Lines(ReadBytes read) : read_(std::move(read)), stored_(kPieceBytes, '\0') {}

void Lines::append_utf16(std::string_view bytes) {
  undecoded_ += bytes;
  std::string decoded(2 * undecoded_.size(), '\0');
  char *from = undecoded_.data(), *into = decoded.data();
  size_t left = undecoded_.size(), room = decoded.size();
  // Half a character is passed over, after which iconv may stop early.
  for (size_t before = left + 1; left > 0 && std::exchange(before, left) > left;)
    iconv(utf16_.get(), &from, &left, &into, &room);
  text_.append(decoded.data(), into);
  undecoded_.erase(0, undecoded_.size() - left);
}

void Lines::fetch() {
  text_.erase(0, std::exchange(at_, 0));
  std::string_view bytes(stored_.data(), read_(stored_));
  ended_ = bytes.size() < stored_.size();
  if (!std::exchange(has_begun_, true)) {
    if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
      iconv_t converter = iconv_open("UTF-8//IGNORE", "UTF-16");
      if (reinterpret_cast<intptr_t>(converter) == -1)
        throw Error("this system cannot decode UTF-16: " + describe_errno(errno));
      utf16_.reset(converter, iconv_close);
    }
    while (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  }
  if (utf16_) return append_utf16(bytes);
  text_ += bytes;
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

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "import/read_bytes.hpp"

namespace opscope::csv {

inline constexpr size_t kMaxLineBytes = 1 << 20;

// Cuts text into lines, at LF, CRLF or CR. UTF-16 becomes UTF-8, and a byte-order mark is dropped.
class Lines {
 public:
  explicit Lines(ReadBytes read);

  // The view lasts until the next call.
  std::optional<std::string_view> next();

  // What has been fetched beyond the last line given.
  std::string_view ahead() const { return std::string_view(text_).substr(at_); }
  bool last_was_unterminated() const { return unterminated_; }
  uint64_t number() const { return number_; }      // of the last line given, from 1
  uint64_t too_long() const { return too_long_; }  // the lines that were passed over

 private:
  void fetch();
  void append_utf16(std::string_view bytes);

  ReadBytes read_;
  std::shared_ptr<void> utf16_;  // iconv's converter, where the text begins with UTF-16's mark
  std::string stored_, undecoded_, text_;
  size_t at_ = 0;
  bool has_begun_ = false;
  bool ended_ = false;
  bool after_return_ = false;
  bool unterminated_ = false;
  uint64_t number_ = 0;
  uint64_t too_long_ = 0;
};

}  // namespace opscope::csv

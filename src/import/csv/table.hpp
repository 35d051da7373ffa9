#pragma once

#include <deque>
#include <initializer_list>
#include <vector>

#include "import/csv/lines.hpp"
#include "import/csv/number_style.hpp"
#include "import/csv/splitter.hpp"
#include "model/quality.hpp"

namespace opscope::csv {

inline constexpr uint64_t kMaxTitleLines = 50;

// A column's place. One that the table lacks has empty cells.
enum class Place : size_t { none = SIZE_MAX };

class Header {
 public:
  Header() = default;
  explicit Header(std::span<const std::string_view> cells);

  // Keys are titles without case, spaces or punctuation: "Start Time(us)" is "starttimeus".
  Place find(std::initializer_list<std::string_view> keys) const;
  bool has(std::string_view key) const { return find({key}) != Place::none; }

  const std::vector<std::string>& keys() const { return keys_; }
  const std::vector<std::string>& titles() const { return titles_; }

 private:
  std::vector<std::string> keys_, titles_;
};

// Reads a profiler's table row by row, also after a spreadsheet has saved it again. A quoted cell may
// have line breaks, and yet a stray quote costs one row at most.
class Table {
 public:
  // The header is the first line that `is_header` accepts, with any of , ; | and tab between its cells.
  Table(ReadBytes read, const std::function<bool(const Header&)>& is_header);

  bool has_header() const { return separator_ != 0; }
  const Header& header() const { return header_; }

  // Moves to the next row, passing over empty rows and repeated headers.
  bool next();
  uint64_t line() const { return lines_.number() - held_.size(); }

  // Trimmed, and empty for "N/A".
  std::string_view cell(Place place) const;
  // The cell in the C locale's form. The view lasts until the next call.
  std::string_view number_text(Place place) { return style_.plain(static_cast<size_t>(place), cell(place)); }
  // The cell times 10^`decimals`, exactly.
  std::optional<int64_t> scaled(Place place, int decimals = 0);
  std::optional<double> real(Place place);

  // Counts the present row as unreadable.
  void reject_row();
  // Once the rows are read. `name` is the file's.
  void report(const std::string& name, Quality& quality) const;

 private:
  std::optional<std::string_view> next_line();
  bool split_row(std::string_view line, char separator, const std::function<bool()>& fits);
  void learn_number_style();

  Lines lines_;
  char separator_ = 0;
  Header header_;
  NumberStyle style_;
  Splitter splitter_;
  const std::vector<std::string_view>& cells_ = splitter_.cells();
  std::deque<std::string> held_;  // lines that were read in search of a closing quote
  std::string line_;
  uint64_t bad_rows_ = 0;
  uint64_t first_bad_line_ = 0;
  bool cut_short_ = false;
};

}  // namespace opscope::csv

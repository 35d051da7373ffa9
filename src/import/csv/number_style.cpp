#include "import/csv/number_style.hpp"

#include <algorithm>

namespace opscope::csv {
namespace {

// The mark that cannot be the decimal one in this cell, or 0.
char grouping_in(std::string_view cell) {
  const size_t first = cell.find_first_of(".,");
  return first == cell.find_last_of(".,") ? '\0' : cell[first];
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Whether exactly three digits follow the mark at `at`, and the number does not begin with a zero.
bool can_group(std::string_view cell, size_t at) {
  const std::string_view after = cell.substr(at + 1);
  return at > 0 && cell[0] != '0' &&
         std::find_if_not(after.begin(), after.end(), is_digit) - after.begin() == 3;
}

}  // namespace

void NumberStyle::learn(size_t column, std::string_view cell) {
  const size_t first = cell.find_first_of(".,");
  if (first == std::string_view::npos || cell.find_first_not_of("0123456789.,") != std::string_view::npos)
    return;
  columns_.resize(std::max(columns_.size(), column + 1));
  const bool could_group = first <= 3 && can_group(cell, first);
  if (grouping_in(cell) != 0) {
    if (could_group) any_grouping_ = columns_[column].grouping = cell[first];
  } else if (!could_group) {
    columns_[column].decimal = cell[first];
  }
}

char NumberStyle::grouping_of(size_t column) const {
  const Marks marks = column < columns_.size() ? columns_[column] : Marks{};
  const char mark = marks.grouping != 0 || marks.decimal == 0 ? marks.grouping : any_grouping_;
  return mark == marks.decimal ? '\0' : mark;
}

std::string_view NumberStyle::plain(size_t column, std::string_view cell) {
  const char own = grouping_in(cell);
  const char grouping = own != 0 ? own : grouping_of(column);
  scratch_.clear();
  for (size_t at = 0; at < cell.size(); ++at) {
    const char c = cell[at];
    // A spreadsheet leaves a time that ends in a tab as it is, so a long number's one mark is still decimal.
    if (c == grouping && can_group(cell, at) && (own != 0 || at <= 3)) continue;
    const std::string_view rest = cell.substr(at);
    if (rest.starts_with("\xC2\xA0")) {  // no-break space
      at += 1;
    } else if (rest.starts_with("\xE2\x80\xAF") ||
               rest.starts_with("\xE2\x80\x99")) {  // its narrow form, and ’
      at += 2;
    } else if (c != ' ' && c != '\t' && c != '\'' && c != '"' && (c != '=' || at > 0)) {
      scratch_ += c == ',' ? '.' : c;
    }
  }
  return scratch_;
}

}  // namespace opscope::csv

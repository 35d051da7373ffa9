#include "import/csv/table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "import/decimal.hpp"

namespace opscope::csv {
namespace {

std::string key_of(std::string_view title) {
  std::string key = to_lower(title);
  std::erase_if(key, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
  return key;
}

std::string_view trim_cell(std::string_view cell) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  cell = trim(cell);
  while (cell.starts_with(kNoBreakSpace)) cell = trim(cell.substr(2));
  while (cell.ends_with(kNoBreakSpace)) cell = trim(cell.substr(0, cell.size() - 2));
  return cell;
}

bool is_blank(std::span<const std::string_view> cells) {
  // Some Windows programs end a file with Ctrl-Z.
  return std::all_of(cells.begin(), cells.end(), [](auto cell) { return cell.empty() || cell == "\x1A"; });
}

}  // namespace

Header::Header(std::span<const std::string_view> cells) {
  while (!cells.empty() && cells.back().empty()) cells = cells.first(cells.size() - 1);
  for (const std::string_view cell : cells) {
    keys_.push_back(key_of(cell));
    titles_.emplace_back(cell);
  }
}

Place Header::find(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    const auto found = std::find(keys_.begin(), keys_.end(), key);
    if (found != keys_.end()) return static_cast<Place>(found - keys_.begin());
  }
  return Place::none;
}

Table::Table(ReadBytes read, const std::function<bool(const Header&)>& is_header) : lines_(std::move(read)) {
  while (lines_.number() <= kMaxTitleLines) {
    const std::optional<std::string_view> line = lines_.next();
    if (!line) return;
    for (const char separator : {',', ';', '\t', '|'}) {
      split_line(*line, separator);
      if (cells_.size() < 2 || cells_.size() > kMaxColumns) continue;
      Header header(cells_);
      if (!is_header(header)) continue;
      header_ = std::move(header);
      separator_ = separator;
      learn_number_style();
      return;
    }
  }
}

void Table::split_line(std::string_view line, char separator) {
  cells_.clear();
  unquoted_.clear();
  unquoted_.reserve(line.size());  // so that the cells' views stay good
  for (size_t at = 0; at <= line.size() && cells_.size() <= kMaxColumns; ++at) {
    const size_t first = unquoted_.size();
    while (at < line.size() && line[at] == ' ') ++at;
    bool quoted = at < line.size() && line[at] == '"';
    for (at += quoted; at < line.size() && (quoted || line[at] != separator); ++at) {
      if (quoted && line[at] == '"') {
        quoted = at + 1 < line.size() && line[at + 1] == '"';
        if (!quoted) continue;
        ++at;
      }
      unquoted_ += line[at];
    }
    cells_.push_back(trim_cell(std::string_view(unquoted_).substr(first)));
  }
}

void Table::learn_number_style() {
  // Sizes such as "32,128,256" are no numbers.
  std::vector<size_t> numbers;
  for (size_t at = 0; at < header_.keys().size(); ++at) {
    if (!header_.keys()[at].ends_with("shapes")) numbers.push_back(at);
  }
  for (Lines sample(bytes_from(lines_.ahead())); const auto line = sample.next();) {
    split_line(*line, separator_);
    for (size_t at = 0; at < numbers.size() && numbers[at] < cells_.size(); ++at) {
      style_.learn(numbers[at], cells_[numbers[at]]);
    }
  }
}

bool Table::next() {
  const std::vector<std::string>& titles = header_.titles();
  while (const std::optional<std::string_view> line = has_header() ? lines_.next() : std::nullopt) {
    split_line(*line, separator_);
    if (is_blank(cells_)) continue;
    if (cells_.size() < titles.size()) {
      // Its cells may have shifted, or its last number may have lost digits.
      cut_short_ = lines_.last_was_unterminated();
      reject_row();
    } else if (!is_blank(std::span(cells_).subspan(titles.size()))) {
      reject_row();
    } else if (!std::equal(titles.begin(), titles.end(), cells_.begin())) {
      return true;
    }
  }
  return false;
}

std::string_view Table::cell(Place place) const {
  const auto at = static_cast<size_t>(place);
  const std::string_view text = at < cells_.size() ? cells_[at] : std::string_view();
  return text == "N/A" || text == "n/a" || text == "#N/A" ? std::string_view() : text;
}

std::optional<int64_t> Table::scaled(Place place, int decimals) {
  return parse_scaled(number_text(place), decimals);
}

std::optional<double> Table::real(Place place) { return parse_real(number_text(place)); }

void Table::reject_row() {
  if (bad_rows_++ == 0) first_bad_line_ = line();
}

void Table::report(const std::string& name, Quality& quality) const {
  const uint64_t lost = bad_rows_ + lines_.too_long();
  quality.skip("malformed-row", lost);
  if (cut_short_) {
    quality.mark_incomplete(name + ": it is cut short; the rows before the cut were read");
  } else if (lost > 0) {
    const std::string where = bad_rows_ > 0 ? fmt::format(", the first on line {}", first_bad_line_) : "";
    quality.mark_incomplete(fmt::format("{}: {} of its rows could not be read{}", name, lost, where));
  }
}

}  // namespace opscope::csv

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
  const auto take_header = [&] {
    if (cells_.size() < 2 || cells_.size() > kMaxColumns) return false;
    Header header(cells_);
    if (!is_header(header)) return false;
    header_ = std::move(header);
    return true;
  };
  while (line() <= kMaxTitleLines) {
    const std::optional<std::string_view> next = next_line();
    if (!next) return;
    const std::string first(*next);
    for (const char separator : {',', ';', '\t', '|'}) {
      if (!split_row(first, separator, take_header) && !take_header()) continue;
      separator_ = separator;
      learn_number_style();
      return;
    }
  }
}

std::optional<std::string_view> Table::next_line() {
  if (held_.empty()) return lines_.next();
  line_ = std::move(held_.front());
  held_.pop_front();
  return line_;
}

// A quote that a line leaves open takes in the next lines only if that makes a row that `fits`, and then this
// is true.
bool Table::split_row(std::string_view line, char separator, const std::function<bool()>& fits) {
  constexpr size_t kMostQuotedLines = 64;
  if (splitter_.split(line, separator) != Splitter::Quotes::open) return false;
  const auto looks_whole = [&](std::string_view text) {
    return has_header() && std::ranges::count(text, separator) + 1 >= std::ssize(header_.titles());
  };
  const bool is_first_whole = looks_whole(line);
  const size_t first_bytes = line.size();
  std::string row(line);
  for (size_t taken = 0, quoted = 0; quoted < kMostQuotedLines && row.size() < kMaxLineBytes; ++taken) {
    if (taken == held_.size()) {
      const std::optional<std::string_view> more = lines_.next();
      if (!more) break;
      held_.emplace_back(*more);
    }
    if (is_first_whole && looks_whole(held_[taken])) break;
    row.append("\n").append(held_[taken]);
    if (held_[taken].find('"') == std::string::npos) continue;
    ++quoted;
    const Splitter::Quotes quotes = splitter_.split(row, separator);
    if (quotes == Splitter::Quotes::open) continue;
    if (quotes == Splitter::Quotes::misplaced || !fits()) break;
    held_.erase(held_.begin(), held_.begin() + static_cast<ptrdiff_t>(taken) + 1);
    return true;
  }
  splitter_.split(std::string_view(row).substr(0, first_bytes), separator);
  return false;
}

void Table::learn_number_style() {
  // Sizes such as "32,128,256" are no numbers.
  std::vector<size_t> numbers;
  for (size_t at = 0; at < header_.keys().size(); ++at) {
    if (!header_.keys()[at].ends_with("shapes")) numbers.push_back(at);
  }
  const auto learn = [&](std::string_view line) {
    splitter_.split(line, separator_);
    for (size_t at = 0; at < numbers.size() && numbers[at] < cells_.size(); ++at) {
      style_.learn(numbers[at], cells_[numbers[at]]);
    }
  };
  for (const std::string& line : held_) learn(line);
  for (Lines sample(bytes_from(lines_.ahead())); const auto line = sample.next();) learn(*line);
}

bool Table::next() {
  const std::vector<std::string>& titles = header_.titles();
  while (const std::optional<std::string_view> line = has_header() ? next_line() : std::nullopt) {
    split_row(*line, separator_, [&] { return cells_.size() >= titles.size(); });
    if (is_blank(cells_)) continue;
    if (cells_.size() < titles.size()) {
      // Its cells may have shifted, or its last number may have lost digits.
      cut_short_ = held_.empty() && lines_.last_was_unterminated();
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

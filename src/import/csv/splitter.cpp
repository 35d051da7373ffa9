#include "import/csv/splitter.hpp"

#include <csv.h>

#include <algorithm>

#include "base/text.hpp"

namespace opscope::csv {
namespace {

std::string_view trim_cell(std::string_view cell) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  cell = trim(cell);
  while (cell.starts_with(kNoBreakSpace)) cell = trim(cell.substr(2));
  while (cell.ends_with(kNoBreakSpace)) cell = trim(cell.substr(0, cell.size() - 2));
  return cell;
}

// To a spreadsheet, `"fused" matmul` is one cell. libcsv would go on to the next quote.
std::string with_closing_quotes_last(std::string_view row, char separator) {
  std::string text(row);
  for (size_t at = 0; (at = text.find_first_not_of(' ', at)) < text.size(); ++at) {
    const bool is_quoted = text[at] == '"';
    while (is_quoted && (at = text.find('"', at + 1)) < text.size() && text[at + 1] == '"') ++at;
    if (at >= text.size()) break;
    const size_t end = std::min(text.find(separator, at), text.size());
    if (is_quoted) std::rotate(&text[at], &text[at + 1], &text[end]);
    at = end;
  }
  return text;
}

}  // namespace

Splitter::Splitter() : parser_(new csv_parser) {
  csv_init(parser_.get(), 0);
  csv_set_space_func(parser_.get(), [](unsigned char c) { return c == ' ' ? 1 : 0; });
}

Splitter::~Splitter() { csv_free(parser_.get()); }

bool Splitter::parse(std::string_view text, unsigned char options) {
  // This clears what a parse that failed has left.
  csv_set_opts(parser_.get(), 0);
  csv_fini(parser_.get(), nullptr, nullptr, nullptr);
  csv_set_opts(parser_.get(), options);
  cells_.clear();
  unquoted_.clear();
  unquoted_.reserve(text.size());  // so that the cells' views stay good
  const auto add_cell = [](void* bytes, size_t count, void* data) {
    Splitter& self = *static_cast<Splitter*>(data);
    if (self.cells_.size() > kMaxColumns) return;
    const size_t first = self.unquoted_.size();
    self.unquoted_.append(static_cast<const char*>(bytes), count);
    self.cells_.push_back(trim_cell(std::string_view(self.unquoted_).substr(first)));
  };
  const bool is_parsed =
      csv_parse(parser_.get(), text.data(), text.size(), add_cell, nullptr, this) == text.size();
  return is_parsed && csv_fini(parser_.get(), add_cell, nullptr, this) == 0;
}

Splitter::Quotes Splitter::split(std::string_view row, char separator) {
  constexpr unsigned char kStrict = CSV_STRICT | CSV_STRICT_FINI;
  csv_set_delim(parser_.get(), static_cast<unsigned char>(separator));
  if (parse(row, kStrict)) return Quotes::closed;
  const bool is_open = parse(concat(row, "\""), kStrict);
  parse(with_closing_quotes_last(row, separator), 0);
  return is_open ? Quotes::open : Quotes::misplaced;
}

}  // namespace opscope::csv

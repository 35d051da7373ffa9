#include "report/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/units.hpp"

namespace opscope {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kLeastNameWidth = 12;
constexpr size_t kFairNameWidth = 32;

std::string csv_cell(const Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return csv_text(*text);
  if (const auto* flag = std::get_if<bool>(&cell)) return *flag ? "true" : "false";
  if (const auto* integer = std::get_if<int64_t>(&cell)) return fmt::to_string(*integer);
  const auto* real = std::get_if<double>(&cell);
  return real != nullptr && std::isfinite(*real) ? fmt::to_string(*real) : "";
}

}  // namespace

Field make_field(std::string_view key, std::string_view title, Style style, bool optional) {
  return {std::string(key), std::string(title), style, "", optional};
}

std::string for_people(const Cell& cell, Style style) {
  if (const auto* text = std::get_if<std::string>(&cell)) return printable(*text);
  if (const auto* flag = std::get_if<bool>(&cell)) return *flag ? "yes" : "";
  if (const auto* real = std::get_if<double>(&cell)) {
    if (style == Style::flops) return format_flops(*real);
    if (style == Style::bandwidth) return format_bytes(*real) + "/s";
    return style == Style::share ? format_share(*real) : fmt::format("{:.6g}", *real);
  }
  const auto* integer = std::get_if<int64_t>(&cell);
  if (integer == nullptr) return "-";
  if (style == Style::duration) return *integer == 0 ? "0" : format_duration(*integer);
  if (style == Style::bytes) return format_bytes(static_cast<double>(*integer));
  return style == Style::count ? format_count(*integer) : fmt::to_string(*integer);
}

TextLayout::TextLayout(std::vector<Field> fields, const Terminal& terminal)
    : fields_(std::move(fields)), terminal_(terminal) {
  for (size_t at = 0; at < fields_.size(); ++at) {
    if (!fields_[at].title.empty()) columns_.push_back({at, display_width(fields_[at].title)});
  }
}

void TextLayout::measure(const std::vector<Cell>& row) {
  for (auto& [at, width] : columns_)
    width = std::max(width, display_width(for_people(row[at], fields_[at].style)));
}

size_t TextLayout::width_with(size_t name_width) const {
  size_t sum = 0;
  for (const auto& [at, width] : columns_)
    sum += kGap + (fields_[at].style == Style::name ? std::min(width, name_width) : width);
  return sum;
}

std::string TextLayout::fit_and_title() {
  for (size_t at = columns_.size(); at-- > 0 && width_with(kFairNameWidth) > terminal_.width;) {
    if (fields_[columns_[at].field].optional) columns_.erase(columns_.begin() + static_cast<ptrdiff_t>(at));
  }
  size_t name_width = terminal_.width;
  while (name_width > kLeastNameWidth && width_with(name_width) > terminal_.width) --name_width;
  std::string line;
  for (TextColumn& column : columns_) {
    if (fields_[column.field].style == Style::name) column.width = std::min(column.width, name_width);
    append_cell(line, column, fields_[column.field].title);
  }
  return finished(std::move(line), Ink::dim);
}

std::string TextLayout::line(const std::vector<Cell>& row) const {
  std::string text;
  for (const TextColumn& column : columns_)
    append_cell(text, column, for_people(row[column.field], fields_[column.field].style));
  return finished(std::move(text), Ink::plain);
}

void TextLayout::append_cell(std::string& text, const TextColumn& column, const std::string& whole) const {
  const std::string cell = shorten(whole, column.width);
  const size_t padding = column.width - display_width(cell);
  const bool left = fields_[column.field].style == Style::word || fields_[column.field].style == Style::name;
  text.append(kGap + (left ? 0 : padding), ' ').append(cell).append(left ? padding : 0, ' ');
}

std::string TextLayout::finished(std::string text, Ink ink) const {
  text.erase(text.find_last_not_of(' ') + 1);
  return terminal_.paint(ink, text) + '\n';
}

std::string to_text(const Table& table, const Terminal& terminal, size_t most_rows) {
  const size_t rows = most_rows == 0 ? table.rows.size() : std::min(most_rows, table.rows.size());
  TextLayout layout(table.fields, terminal);
  for (size_t row = 0; row < rows; ++row) layout.measure(table.rows[row]);
  std::string text = layout.fit_and_title();
  for (size_t row = 0; row < rows; ++row) text += layout.line(table.rows[row]);
  return text;
}

std::string csv_text(std::string_view text) {
  // A spreadsheet would run these as a formula.
  const bool formula = !text.empty() && std::string_view("=+-@").find(text.front()) != std::string_view::npos;
  std::string safe = (formula ? "'" : "") + printable(text);
  if (safe.find_first_of(",\";") == std::string::npos) return safe;
  std::string quoted = "\"";
  for (const char c : safe) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

void append_csv_row(std::string& text, const std::vector<Field>& fields, const std::vector<Cell>& row) {
  const char* separator = "";
  for (size_t at = 0; at < fields.size(); ++at) {
    if (!fields[at].key.empty()) text.append(std::exchange(separator, ",")).append(csv_cell(row[at]));
  }
  text += '\n';
}

std::string to_csv(const Table& table) {
  std::vector<Cell> keys;
  keys.reserve(table.fields.size());
  for (const Field& field : table.fields)
    keys.emplace_back(field.group.empty() ? field.key : field.group + "." + field.key);
  std::string text;
  append_csv_row(text, table.fields, keys);
  for (const std::vector<Cell>& row : table.rows) append_csv_row(text, table.fields, row);
  return text;
}

}  // namespace opscope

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

struct TextColumn {
  const Field* field;
  std::vector<std::string> lines;  // the title, then the rows
  size_t width = 0;
};

// The table's width if no name were wider than `name_width`.
size_t width_with(const std::vector<TextColumn>& columns, size_t name_width) {
  size_t sum = 0;
  for (const TextColumn& column : columns) {
    sum += kGap + (column.field->style == Style::name ? std::min(column.width, name_width) : column.width);
  }
  return sum;
}

void fit(std::vector<TextColumn>& columns, size_t width) {
  for (size_t at = columns.size(); at-- > 0 && width_with(columns, kFairNameWidth) > width;) {
    if (columns[at].field->optional) columns.erase(columns.begin() + static_cast<ptrdiff_t>(at));
  }
  size_t name_width = width;
  while (name_width > kLeastNameWidth && width_with(columns, name_width) > width) --name_width;
  for (TextColumn& column : columns) {
    if (column.field->style == Style::name) column.width = std::min(column.width, name_width);
  }
}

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

std::string to_text(const Table& table, const Terminal& terminal, size_t most_rows) {
  const size_t rows = most_rows == 0 ? table.rows.size() : std::min(most_rows, table.rows.size());
  std::vector<TextColumn> columns;
  for (size_t at = 0; at < table.fields.size(); ++at) {
    const Field& field = table.fields[at];
    if (field.title.empty()) continue;
    TextColumn& column = columns.emplace_back(TextColumn{&field, {field.title}});
    for (size_t row = 0; row < rows; ++row)
      column.lines.push_back(for_people(table.rows[row][at], field.style));
    for (const std::string& line : column.lines) column.width = std::max(column.width, display_width(line));
  }
  fit(columns, terminal.width);

  std::string text;
  for (size_t row = 0; row <= rows; ++row) {
    std::string line;
    for (const TextColumn& column : columns) {
      const std::string cell = shorten(column.lines[row], column.width);
      const size_t padding = column.width - display_width(cell);
      const bool left = column.field->style == Style::word || column.field->style == Style::name;
      line.append(kGap + (left ? 0 : padding), ' ').append(cell).append(left ? padding : 0, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += terminal.paint(row == 0 ? Ink::dim : Ink::plain, line) + '\n';
  }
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

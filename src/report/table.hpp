#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "report/terminal.hpp"

namespace opscope {

struct Cell : std::variant<std::monostate, bool, int64_t, double, std::string> {
  Cell() = default;
  Cell(bool value) : variant(value) {}
  Cell(int32_t value) : variant(int64_t{value}) {}
  Cell(uint32_t value) : variant(int64_t{value}) {}
  Cell(int64_t value) : variant(value) {}
  Cell(uint64_t value) : variant(static_cast<int64_t>(value)) {}
  Cell(double value) : variant(value) {}
  Cell(std::string_view value) : variant(std::string(value)) {}
  Cell(std::string value) : variant(std::move(value)) {}
  Cell(const char* value) : variant(std::string(value)) {}
  template <typename Value>
  Cell(const std::optional<Value>& value) : Cell(value ? Cell(*value) : Cell()) {}
};

// How a value is shown to people. Programs get it as it is.
enum class Style : uint8_t { word, name, number, count, duration, bytes, bandwidth, flops, share };

struct Field {
  std::string key;    // in JSON and CSV; none leaves the field out of them
  std::string title;  // in a text table; none leaves the field out of it
  Style style = Style::word;
  std::string group;      // the JSON object that holds it, if not the row itself
  bool optional = false;  // a narrow terminal may go without it
};

Field make_field(std::string_view key, std::string_view title, Style style, bool optional);

// One answer's rows, for any output format. columns.hpp makes it.
struct Table {
  std::vector<Field> fields;
  std::vector<std::vector<Cell>> rows;
};

// A text table, a row at a time: measure each, fit the columns, and then take each one's line.
class TextLayout {
 public:
  TextLayout(std::vector<Field> fields, const Terminal& terminal);

  void measure(const std::vector<Cell>& row);
  std::string fit_and_title();
  std::string line(const std::vector<Cell>& row) const;

 private:
  struct TextColumn {
    size_t field, width;
  };

  // The table's width if no name were wider than that.
  size_t width_with(size_t name_width) const;
  void append_cell(std::string& text, const TextColumn& column, const std::string& whole) const;
  std::string finished(std::string text, Ink ink) const;

  std::vector<Field> fields_;
  Terminal terminal_;
  std::vector<TextColumn> columns_;
};

// Aligned and indented, with at most `most_rows` rows; 0 means all. Names give way to fit the terminal.
std::string to_text(const Table& table, const Terminal& terminal, size_t most_rows = 0);
std::string to_csv(const Table& table);
void append_csv_row(std::string& text, const std::vector<Field>& fields, const std::vector<Cell>& row);

std::string for_people(const Cell& cell, Style style);
// Quoted if need be, and never a formula.
std::string csv_text(std::string_view text);

}  // namespace opscope

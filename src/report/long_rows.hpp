#pragma once

#include "report/json.hpp"
#include "report/output.hpp"

// Tables whose rows would not fit in memory as cells or as text. Each row is written by itself.
namespace opscope {

inline void pass_on(std::string& text, const Output& output) {
  constexpr size_t kMostHeldBytes = 1 << 20;
  if (!output.write || text.size() < kMostHeldBytes) return;
  output.write(text);
  text.clear();
}

// Many rows are not indented.
inline JsonAnswer::Layout layout_for(size_t rows) {
  constexpr size_t kMostIndentedRows = 10'000;
  return rows > kMostIndentedRows ? JsonAnswer::Layout::compact : JsonAnswer::Layout::indented;
}

template <typename Row, typename Rows>
void put_long_rows(JsonAnswer& json, std::string_view key, const Columns<Row>& columns, const Rows& rows,
                   const Output& output) {
  Table table = columns.table();
  table.rows.resize(1);
  json.begin_array(key);
  for (const Row& row : rows) {
    table.rows[0] = columns.cells(row);
    json.begin_object();
    json.put_fields(table, 0);
    json.end();
    pass_on(json.text(), output);
  }
  json.end();
}

// Adds the first `output.top` rows to `text`, as a text table.
template <typename Row, typename Rows>
void append_long_text(std::string& text, const Columns<Row>& columns, const Rows& rows,
                      const Output& output) {
  const auto for_each_shown = [&](auto use) {
    size_t shown = 0;
    for (auto row = rows.begin(); row != rows.end() && (output.top == 0 || shown++ < output.top); ++row)
      use(columns.cells(*row));
  };
  TextLayout layout(columns.table().fields, output.terminal);
  for_each_shown([&](const std::vector<Cell>& cells) { layout.measure(cells); });
  text += layout.fit_and_title();
  for_each_shown([&](const std::vector<Cell>& cells) {
    text += layout.line(cells);
    pass_on(text, output);
  });
}

template <typename Row, typename Rows>
std::string long_csv(const Columns<Row>& columns, const Rows& rows, const Output& output) {
  const Table head = columns.table();
  std::string text = to_csv(head);
  for (const Row& row : rows) {
    append_csv_row(text, head.fields, columns.cells(row));
    pass_on(text, output);
  }
  return text;
}

}  // namespace opscope

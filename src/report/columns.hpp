#pragma once

#include <functional>
#include <memory>

#include "analysis/durations.hpp"
#include "report/table.hpp"

// A table's columns, each declared once: its key, its title and style, and how a row gives its cell.
namespace opscope {

// Marks a column that a narrow terminal may go without.
enum class Width : bool { if_room };

template <typename Row>
struct TableColumn {
  using Getter = std::function<Cell(const Row&)>;

  TableColumn(Field of, Getter getter) : field(std::move(of)), get(std::move(getter)) {}
  TableColumn(const char* key, Getter getter) : TableColumn(Field{key}, std::move(getter)) {}
  TableColumn(std::string_view key, std::string_view title, Style style, Getter getter)
      : TableColumn(make_field(key, title, style, false), std::move(getter)) {}
  TableColumn(std::string_view key, std::string_view title, Style style, Width /*width*/, Getter getter)
      : TableColumn(make_field(key, title, style, true), std::move(getter)) {}

  Field field;
  Getter get;
};

template <typename Row>
class Columns {
 public:
  Columns(std::initializer_list<TableColumn<Row>> columns) : columns_(columns) {}

  void add(std::initializer_list<TableColumn<Row>> more) { columns_.insert(columns_.end(), more); }

  // The columns of a part of a row. Where `part` gives null, their cells are empty.
  template <typename Part, typename Getter>
  void add(const Columns<Part>& of_part, Getter part) {
    // The part may be dear to work out, so the first of its columns does that for all.
    const auto found = std::make_shared<std::invoke_result_t<Getter, const Row&>>();
    for (const TableColumn<Part>& column : of_part.all()) {
      const bool is_first = &column == of_part.all().data();
      columns_.emplace_back(column.field, [part, found, is_first, get = column.get](const Row& row) {
        if (is_first) *found = part(row);
        return *found ? get(**found) : Cell();
      });
    }
  }

  const std::vector<TableColumn<Row>>& all() const { return columns_; }

  std::vector<Cell> cells(const Row& row) const {
    std::vector<Cell> made;
    made.reserve(columns_.size());
    for (const TableColumn<Row>& column : columns_) made.push_back(column.get(row));
    return made;
  }

  // With no rows.
  Table table() const {
    Table made;
    for (const TableColumn<Row>& column : columns_) made.fields.push_back(column.field);
    return made;
  }

  template <typename Rows>
  Table table(const Rows& rows) const {
    Table made = table();
    for (const Row& row : rows) made.rows.push_back(cells(row));
    return made;
  }

 private:
  std::vector<TableColumn<Row>> columns_;
};

// Of columns that follow from the cells that a table has already.
void append_columns(Table& table, const Columns<std::vector<Cell>>& columns);

// A title, or none, which leaves the column out of a text table.
inline const char* title_if(bool shows, const char* title) { return shows ? title : ""; }
inline Cell cell_if(bool is_known, Cell cell) { return is_known ? std::move(cell) : Cell(); }

// A text table shows the median and the 99th percentile.
Columns<Percentiles> percentile_columns();
// Nothing where there is no duration.
std::optional<Percentiles> percentiles_of(const Durations& durations);

struct FlopCount {
  double flops;
  int64_t host_ns, device_ns;
};
// `flops` and `flops_per_second`. The rate is over the device's time, if there is any, and else the host's.
Columns<FlopCount> flops_columns(bool is_titled);

}  // namespace opscope

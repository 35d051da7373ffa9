#include <fmt/format.h>

#include <atomic>
#include <cmath>
#include <unordered_map>

#include "export/event_rows.hpp"
#include "export/exports.hpp"
#include "export/piece_output.hpp"
#include "report/table.hpp"

namespace opscope {
namespace {

// The columns of one table, or those of scopes and tasks together, after a `type`.
class CsvColumns {
 public:
  explicit CsvColumns(std::string_view table) : is_mixed_(table == "events") {
    tables_ = is_mixed_ ? std::vector<std::string_view>{"scopes", "tasks"} : std::vector{table};
    for (const std::string_view name : tables_) {
      for (const EventRows::Field& field : event_fields(name)) {
        if (std::ranges::find(names_, field.name) == names_.end()) names_.emplace_back(field.name);
      }
    }
  }

  const std::vector<std::string_view>& tables() const { return tables_; }
  std::string header() const {
    return fmt::format("{}{}\n", is_mixed_ ? "type," : "", fmt::join(names_, ","));
  }

  template <typename Flush>
  uint64_t write(std::string_view table, EventRows& rows, std::string& text, Flush flush) const {
    std::vector<size_t> places;
    const std::span<const EventRows::Field> fields = rows.fields();
    for (const std::string_view name : names_) {
      const auto has_name = [&](const EventRows::Field& field) { return field.name == name; };
      places.push_back(static_cast<size_t>(std::ranges::find_if(fields, has_name) - fields.begin()));
    }
    // Rows give the same few texts again and again.
    std::unordered_map<std::string, std::string> cells;
    std::vector<std::pair<std::string, const std::string*>> last(fields.size());
    uint64_t count = 0;
    for (std::vector<EventRows::Value> row; rows.next(row); ++count) {
      if (is_mixed_) text.append(table.substr(0, table.size() - 1)).push_back(',');
      for (const size_t place : places) {
        if (place >= row.size()) {
        } else if (const auto* integer = std::get_if<int64_t>(&row[place])) {
          const fmt::format_int digits(*integer);
          text.append(digits.data(), digits.size());
        } else if (const auto* words = std::get_if<std::string_view>(&row[place])) {
          auto& [given, cell] = last[place];
          if (cell == nullptr || given != *words) {
            const auto [known, added] = cells.try_emplace(given = *words);
            if (added) known->second = csv_text(given);
            cell = &known->second;
          }
          text += *cell;
        } else if (const auto* flag = std::get_if<bool>(&row[place])) {
          text += *flag ? "true" : "false";
        } else if (const auto* real = std::get_if<double>(&row[place]);
                   real != nullptr && std::isfinite(*real)) {
          text += fmt::to_string(*real);
        }
        text += ',';
      }
      text.back() = '\n';
      flush();
    }
    return count;
  }

 private:
  bool is_mixed_;
  std::vector<std::string_view> tables_, names_;
};

}  // namespace

Exported export_csv(const Trace& trace, const std::string& path, std::string_view table) {
  const CsvColumns columns(table);
  ExportFile file(path);
  file.write(columns.header());
  std::atomic<uint64_t> count = 0;
  if (table == "steps") {
    std::string text;
    count = columns.write(table, *event_rows(trace, table), text, [&] {
      constexpr size_t kMostHeldBytes = 1 << 20;
      if (text.size() >= kMostHeldBytes) file.write(std::exchange(text, {}));
    });
    file.write(text);
  } else {
    EventIds::Firsts next;
    const LongScopes long_scopes = columns.tables().front() == "scopes" ? LongScopes(trace) : LongScopes();
    PieceOutput::write_all(pieces_of(trace), file,
                           [&](const Piece& /*piece*/, const Tables& tables, PieceOutput& out) {
                             EventIds::Firsts firsts;
                             out.in_turn([&] { firsts = next.take(tables); });
                             for (const std::string_view name : columns.tables())
                               count += columns.write(name, *event_rows(tables, firsts, long_scopes, name),
                                                      out.bytes, [&] { out.flush_if_full(); });
                           });
  }
  return {count, "row", file.commit()};
}

}  // namespace opscope

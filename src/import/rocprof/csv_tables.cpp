#include "import/rocprof/csv_tables.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/text_match.hpp"

namespace opscope::rocprof {
namespace {

using csv::Place;

// Every number in these tables is whole, so a point or comma before three digits groups them.
std::optional<int64_t> whole_number(csv::Table& table, Place place) {
  const std::string_view text = table.cell(place);
  const size_t first = text.find_first_of(",.");
  if (first == 0 || first > 3 || (text.size() - first) % 4 != 0) return table.scaled(place);
  std::string digits(text);
  std::erase(digits, text[first]);
  const bool is_grouped = digits.size() == text.size() - (text.size() - first) / 4;
  const std::optional<int64_t> number = is_grouped ? parse_integer(digits) : std::nullopt;
  return number ? number : table.scaled(place);
}

// The columns that every table of events has.
class EventColumns {
 public:
  EventColumns(const std::string& path, csv::Table& table)
      : path_(path),
        table_(table),
        start_(table.header().find({"starttimestamp"})),
        end_(table.header().find({"endtimestamp"})) {}

  // Moves to the next row that has times and a name.
  std::optional<Interval> next(Place name) {
    while (table_.next()) {
      const std::optional<int64_t> start_ns = time_in(start_), end_ns = time_in(end_);
      if (start_ns && end_ns && !table_.cell(name).empty()) return Interval{*start_ns, *end_ns};
      table_.reject_row();
    }
    return std::nullopt;
  }

  int64_t number(Place place) { return place != Place::none ? whole_number(table_, place).value_or(0) : 0; }

 private:
  // A spreadsheet shows a long number as 3.42331E+14, and saves what it shows.
  std::optional<int64_t> time_in(Place place) {
    const std::optional<int64_t> time_ns = whole_number(table_, place);
    const std::string_view text = table_.cell(place);
    if (time_ns && contains_any(text, {"E", "e"}) && *time_ns % 1000 == 0 && text.size() < 16) {
      throw Error(
          fmt::format("{}: the time {} on line {} has been rounded; give the file that rocprofv3 wrote",
                      path_, text, table_.line()));
    }
    return time_ns;
  }

  const std::string& path_;
  csv::Table& table_;
  Place start_, end_;
};

}  // namespace

CsvKind kind_of_csv(const csv::Header& header) {
  if (header.has("nodeid") && header.has("agenttype")) return CsvKind::agents;
  if (!header.has("starttimestamp") || !header.has("endtimestamp")) return CsvKind::other;
  if (header.has("domain") && header.has("function")) return CsvKind::calls;
  // The table of counters lists a kernel once for each counter.
  if (header.has("kernelname") && header.has("agentid") && !header.has("countername"))
    return CsvKind::kernels;
  return header.has("direction") && header.has("sourceagentid") ? CsvKind::copies : CsvKind::other;
}

void CsvTables::add(const std::string& path, csv::Table& table) {
  const CsvKind kind = kind_of_csv(table.header());
  if (kind == CsvKind::agents) add_agents(table);
  if (kind == CsvKind::calls) add_calls(path, table);
  if (kind == CsvKind::kernels || kind == CsvKind::copies) add_tasks(path, table, kind == CsvKind::copies);
  table.report(path, quality());
}

void CsvTables::add_agents(csv::Table& table) {
  const csv::Header& header = table.header();
  const Place node = header.find({"logicalnodeid", "nodeid"}), type = header.find({"agenttype"}),
              name = header.find({"productname"});
  TablesBuilder& builder = records_.builder();
  while (table.next()) {
    if (to_lower(table.cell(type)) != "gpu") continue;
    const auto [entry, added] = devices_.try_emplace(table.scaled(node).value_or(0), devices_.size());
    if (added) builder.tables().devices.push_back({entry->second, builder.intern(table.cell(name))});
  }
}

// "Agent 2" and "2" count the processors too, and "GPU 0" does not.
std::optional<int32_t> CsvTables::device_of(std::string_view agent) const {
  const std::string words = to_lower(agent);
  const std::optional<int32_t> number =
      parse_integer<uint16_t>(std::string_view(words).substr(words.find_last_not_of("0123456789") + 1));
  if (!number || words.starts_with("cpu")) return std::nullopt;
  if (words.starts_with("gpu") || devices_.empty()) return number;
  const auto found = devices_.find(*number);
  return found != devices_.end() ? std::optional(found->second) : std::nullopt;
}

void CsvTables::add_calls(const std::string& path, csv::Table& table) {
  const csv::Header& header = table.header();
  const Place domain = header.find({"domain"}), function = header.find({"function"}),
              pid = header.find({"processid"}), tid = header.find({"threadid"}),
              correlation = header.find({"correlationid"});
  EventColumns columns(path, table);
  while (const std::optional<Interval> time = columns.next(function)) {
    records_.set_pid(columns.number(pid));
    HostRecord record{
        .domain = table.cell(domain), .time = *time, .correlation = columns.number(correlation)};
    (is_marker(record.domain) ? record.message : record.operation) = table.cell(function);
    records_.add(record, columns.number(tid));
  }
}

void CsvTables::add_tasks(const std::string& path, csv::Table& table, bool are_copies) {
  const csv::Header& header = table.header();
  const auto axes = [&](std::string_view name) {
    return std::array{header.find({concat(name, "x")}), header.find({concat(name, "y")}),
                      header.find({concat(name, "z")})};
  };
  const Place name = header.find({are_copies ? "direction" : "kernelname"}),
              agent = header.find({are_copies ? "sourceagentid" : "agentid"}),
              target = header.find({"destinationagentid"}), stream = header.find({"streamid"}),
              queue = header.find({"queueid"}), tid = header.find({"threadid"}),
              correlation = header.find({"correlationid"}), bytes = header.find({"bytes", "size"}),
              registers = header.find({"vgprcount"}),
              shared = header.find({"ldsblocksize", "groupsegmentsize"});
  const std::array<Place, 3> grid = axes("gridsize"), group = axes("workgroupsize");
  EventColumns columns(path, table);
  while (const std::optional<Interval> time = columns.next(name)) {
    if (tid != Place::none) records_.set_pid(columns.number(tid));
    const bool comes_from_host = are_copies && contains(table.cell(name), "HOST_TO_");
    const std::optional<int32_t> device = device_of(table.cell(comes_from_host ? target : agent));
    if (!device && !are_copies) {
      table.reject_row();
      continue;
    }
    records_.add({.name = table.cell(name),
                  .is_copy = are_copies,
                  .time = *time,
                  .device = device.value_or(0),
                  .stream = columns.number(stream),
                  .queue = columns.number(queue),
                  .correlation = columns.number(correlation),
                  .bytes = bytes != Place::none ? columns.number(bytes) : kUnknown,
                  .work_items = {columns.number(grid[0]), columns.number(grid[1]), columns.number(grid[2])},
                  .workgroup = {columns.number(group[0]), columns.number(group[1]), columns.number(group[2])},
                  .registers = columns.number(registers),
                  .shared_bytes = columns.number(shared)});
  }
}

}  // namespace opscope::rocprof

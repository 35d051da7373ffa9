#include "import/database/survey.hpp"

#include <fmt/format.h>

#include "base/parallel.hpp"
#include "model/outline.hpp"

namespace opscope::database {
namespace {

// Takes the signs off the columns' names. False if the table cannot be read.
bool check_columns(const DatabaseFile& file, EventTable& table, Quality& quality) {
  std::vector<std::string_view> absent;
  bool is_readable = true;
  for (Columns* columns : {&table.marked, &table.others}) {
    for (std::string_view& column : *columns) {
      const char sign = column.front();
      if (sign == '?' || sign == '!') column.remove_prefix(1);
      if (sign == '?' || sign == '=' || file.has(table.name, column)) continue;
      absent.push_back(column);
      is_readable = is_readable && sign != '!';
    }
  }
  if (absent.empty()) return true;
  const std::string lack =
      fmt::format("{}: its table {} has no {}", file.path(), table.name, fmt::join(absent, ", "));
  table.pid_in_sql.clear();
  if (is_readable) {
    quality.note(lack + "; the rest of it was read");
  } else {
    quality.mark_incomplete(lack + ", and was left out");
  }
  return is_readable;
}

// Rows of one table that one thread surveys.
class Slice {
 public:
  Slice(size_t table, Span rows) : table_(table), rows_(rows) {}

  void read(const DatabaseFile& file, const EventSource& source, const EventTable& table) {
    const uint64_t block_rows = std::clamp<uint64_t>(piece_events() / 16, 4, 1024);
    Columns columns = table.marked;
    columns.emplace_back("rowid");
    uint64_t count = 0;
    const auto visit = [&](const Row& row) {
      Mark mark;
      if (!source.mark(table, row, mark)) {
        if (!mark.skipped_as.empty()) processes_[mark.pid].quality.skip(mark.skipped_as);
        return;
      }
      if (count++ % block_rows == 0) first_open_ = blocks_.size();
      add(table, mark, row.integer(columns.size() - 1));
    };
    Connection(file).scan(table.name, columns, visit,
                          fmt::format("rowid BETWEEN {} AND {}", rows_.first, rows_.last));
  }

  size_t table() const { return table_; }

  void move_into(Survey& survey) {
    survey.blocks.insert(survey.blocks.end(), blocks_.begin(), blocks_.end());
    for (auto& [pid, part] : processes_) {
      SurveyedProcess& whole = survey.processes[pid];
      whole.tids.merge(part.tids);
      if (part.first_device)
        whole.first_device = std::min(*part.first_device, whole.first_device.value_or(INT32_MAX));
      whole.steps.merge(part.steps);
      whole.extent.add(part.extent);
      whole.events += part.events;
      whole.quality.merge(part.quality);
    }
  }

 private:
  Block& block_of(int64_t pid) {
    for (size_t at = first_open_; at < blocks_.size(); ++at) {
      if (blocks_[at].pid == pid) return blocks_[at];
    }
    return blocks_.emplace_back(Block{table_, pid});
  }

  // False if the event's times are impossible.
  bool add_to_process(const EventTable& table, const Mark& mark) {
    if (process_ == nullptr || mark.pid != pid_) {
      process_ = &processes_[mark.pid];
      pid_ = mark.pid;
      tid_ = kNoThread;
    }
    const bool is_task = table.holds == EventTable::Holds::tasks;
    if (!has_possible_times(table, mark)) {
      process_->quality.skip(is_task ? "untimed-task" : "bad-time");
      return false;
    }
    if (mark.tid != kNoThread && std::exchange(tid_, mark.tid) != mark.tid) process_->tids.insert(mark.tid);
    if (is_task) process_->first_device = std::min(mark.device, process_->first_device.value_or(INT32_MAX));
    if (!mark.range_name.empty())
      process_->steps.offer(mark.range_name, mark.tid, {mark.start_ns, mark.end_ns}, mark.is_unfinished);
    process_->extent.add(Span{mark.start_ns, mark.end_ns});
    ++process_->events;
    return true;
  }

  void add(const EventTable& table, const Mark& mark, int64_t row_id) {
    const bool is_event = table.holds != EventTable::Holds::details;
    if (is_event && !add_to_process(table, mark)) return;
    Block& block = block_of(mark.pid);
    block.rows.add(row_id);
    for (size_t key = 0; key < kKeyCount; ++key) {
      if (mark.keys[key] != kNoKey) block.keys[key].add(mark.keys[key]);
    }
    if (!is_event) return;
    ++block.events;
    block.starts.add(mark.start_ns);
    block.times.add(Span{mark.start_ns, mark.is_unfinished ? kTimeLimitNs : mark.end_ns});
    if (mark.keys[kLaunch] != kNoKey || mark.keys[kQueue] != kNoKey)
      block.linked_times.add(Span{mark.start_ns, mark.end_ns});
  }

  size_t table_;
  Span rows_;
  std::vector<Block> blocks_;
  size_t first_open_ = 0;
  std::map<int64_t, SurveyedProcess> processes_;
  SurveyedProcess* process_ = nullptr;  // these three are of the last event
  int64_t pid_ = 0, tid_ = kNoThread;
};

void add_slices(size_t table, int64_t first_row, int64_t last_row, std::vector<Slice>& slices) {
  constexpr uint64_t kLeastRows = 1 << 16, kMostSlices = 64;
  const uint64_t rest = static_cast<uint64_t>(last_row) - static_cast<uint64_t>(first_row);
  const uint64_t rows = std::max(rest / kMostSlices + 1, kLeastRows);
  const auto row_at = [&](uint64_t offset) { return static_cast<int64_t>(first_row + offset); };
  for (uint64_t at = 0; at <= rest / rows; ++at) {
    const uint64_t offset = at * rows;
    slices.emplace_back(table, Span{row_at(offset), row_at(offset + std::min(rows - 1, rest - offset))});
  }
}

}  // namespace

bool has_possible_times(const EventTable& table, const Mark& mark) {
  if (table.holds == EventTable::Holds::details) return true;
  return mark.start_ns > -kTimeLimitNs && mark.start_ns <= mark.end_ns && mark.end_ns < kTimeLimitNs &&
         (table.holds != EventTable::Holds::tasks || mark.start_ns != 0 || mark.end_ns != 0);
}

Survey survey_database(const DatabaseFile& file, const EventSource& source) {
  Survey survey;
  std::vector<EventTable> tables = source.tables();
  std::ranges::stable_sort(tables, {}, &EventTable::holds);
  std::vector<Slice> slices;
  Connection connection(file);
  for (EventTable& table : tables) {
    const auto rows = file.has(table.name) ? connection.row_ids(table.name) : std::nullopt;
    if (!rows || !check_columns(file, table, survey.quality)) continue;
    add_slices(survey.tables.size(), rows->first, rows->second, slices);
    survey.tables.push_back(std::move(table));
  }
  parallel_for(slices.size(),
               [&](size_t at) { slices[at].read(file, source, survey.tables[slices[at].table()]); });
  for (Slice& slice : slices) slice.move_into(survey);
  return survey;
}

}  // namespace opscope::database

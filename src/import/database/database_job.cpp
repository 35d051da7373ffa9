#include <fmt/format.h>

#include "base/error.hpp"
#include "import/database/event_source.hpp"
#include "import/database/window_rows.hpp"
#include "import/input_ranks.hpp"
#include "model/nesting.hpp"
#include "model/outline.hpp"

namespace opscope::database {
namespace {

struct Surveyed {
  std::shared_ptr<const DatabaseFile> file;
  std::shared_ptr<const EventSource> source;
  Survey survey;
};

// A main process and its helpers.
class RankReader {
 public:
  RankReader(std::shared_ptr<const Surveyed> whole, std::vector<int64_t> pids)
      : whole_(std::move(whole)), pids_(std::move(pids)) {
    for (const Block& block : whole_->survey.blocks) {
      if (block.pid == kAnyProcess || owns(block.pid)) blocks_.push_back(block);
    }
    for (const int64_t pid : pids_) extent_.add(process(pid).extent);
    steps_ = process(pids_.front()).steps;
    steps_.choose();
  }

  Tables read_whole() const {
    TablesBuilder builder = begin();
    add_facts(builder);
    add_events({}, builder);
    return std::move(builder).finish();
  }

  static Tables read_outline(const std::shared_ptr<const RankReader>& self) {
    TablesBuilder builder = self->begin();
    self->add_facts(builder);
    builder.cover({self->extent_.first, self->extent_.last});
    Tables tables = std::move(builder).finish();
    tables.quality.events -= self->steps_.size();
    for (const int64_t pid : self->pids_) tables.quality.events += self->process(pid).events;
    tables.has_other_tasks = self->process(self->pids_.front()).first_device.has_value();
    make_outline(tables, [self, extent = Interval{tables.start_ns, tables.end_ns}](Window window) {
      return self->read_piece(window, extent);
    });
    tables.stretches = stretches_of(self->blocks_, self->whole_->survey.tables, tables.end_ns);
    return tables;
  }

 private:
  const SurveyedProcess& process(int64_t pid) const { return whole_->survey.processes.at(pid); }
  bool owns(int64_t pid) const { return std::ranges::find(pids_, pid) != pids_.end(); }

  // The outline and every piece have the same rows of processes and threads.
  TablesBuilder begin() const {
    TablesBuilder builder(whole_->source->producer());
    for (const int64_t pid : pids_) {
      const ProcessId id = builder.process(pid);
      if (pid != pids_.front()) builder.tables().processes[id].role = Process::Role::helper;
      for (const int64_t tid : process(pid).tids) builder.thread(pid, tid);
    }
    return builder;
  }

  void add_facts(TablesBuilder& builder) const {
    builder.quality() = whole_->survey.quality;
    for (const int64_t pid : pids_) builder.quality().merge(process(pid).quality);
    steps_.add_to(builder, pids_.front());
    whole_->source->describe(builder);
  }

  Tables read_piece(Window window, Interval extent) const {
    TablesBuilder builder = begin();
    whole_->source->describe(builder);
    add_events(window, builder);
    Tables piece = std::move(builder).finish_piece(extent);
    nest_by_time(piece);
    return piece;
  }

  void add_events(Window window, TablesBuilder& builder) const {
    const std::vector<EventTable>& tables = whole_->survey.tables;
    const std::vector<const Block*> blocks = blocks_for(window, blocks_, tables);
    std::vector<std::vector<Span>> rows(tables.size());
    std::array<size_t, 3> counts{};
    for (const Block* block : blocks) {
      rows[block->table].push_back(block->rows);
      counts[index_of(tables[block->table].holds)] += block->events;
    }
    builder.tables().scopes.for_each_column(
        [&](auto& column) { column.reserve(counts[index_of(EventTable::Holds::host_events)]); });
    builder.tables().tasks.for_each_column(
        [&](auto& column) { column.reserve(counts[index_of(EventTable::Holds::tasks)]); });

    Connection connection(*whole_->file);
    const std::unique_ptr<PieceReader> reader = whole_->source->begin_piece(builder);
    for (size_t at = 0; at < tables.size(); ++at) {
      for (const Span span : joined(std::move(rows[at])))
        add_rows(connection, tables[at], span, *reader, builder);
    }
    reader->finish();
  }

  static std::vector<Span> joined(std::vector<Span> spans) {
    // Between one process's blocks lie a few rows of other processes.
    constexpr uint64_t kMostGapRows = 4;
    std::ranges::sort(spans, {}, &Span::first);
    std::vector<Span> runs;
    for (const Span span : spans) {
      if (runs.empty() || (span.first > runs.back().last &&
                           static_cast<uint64_t>(span.first) - runs.back().last > kMostGapRows))
        runs.push_back(span);
      runs.back().add(span);
    }
    return runs;
  }

  void add_rows(Connection& connection, const EventTable& table, Span rows, PieceReader& reader,
                TablesBuilder& builder) const {
    Columns columns = table.marked;
    columns.insert(columns.end(), table.others.begin(), table.others.end());
    std::string condition = fmt::format("rowid BETWEEN {} AND {}", rows.first, rows.last);
    if (whole_->survey.processes.size() > pids_.size() && pids_.size() == 1 && !table.pid_in_sql.empty())
      condition += fmt::format(" AND {} = {}", table.pid_in_sql, pids_.front());
    std::pair last_thread(kAnyProcess, kNoThread);
    ThreadId thread = ThreadId::none;
    const auto visit = [&](const Row& row) {
      Mark mark;
      if (!whole_->source->mark(table, row, mark) || !has_possible_times(table, mark) ||
          (mark.pid != kAnyProcess && !owns(mark.pid)))
        return;
      if (!mark.range_name.empty() && mark.pid == pids_.front() &&
          steps_.is_step(mark.range_name, mark.tid, mark.start_ns))
        return;
      if (std::exchange(last_thread, {mark.pid, mark.tid}) != std::pair(mark.pid, mark.tid))
        thread = mark.tid != kNoThread ? builder.thread(mark.pid, mark.tid) : ThreadId::none;
      reader.add(table, row, mark, thread);
    };
    connection.scan(table.name, columns, visit, condition);
  }

  std::shared_ptr<const Surveyed> whole_;
  std::vector<int64_t> pids_;
  std::vector<Block> blocks_;
  Span extent_;
  StepRanges steps_;
};

// Each process that has tasks is a rank, and the others help the first. If none has any, each is a rank.
std::vector<std::vector<int64_t>> processes_by_rank(const Survey& survey) {
  std::vector<std::pair<int32_t, int64_t>> mains;
  std::vector<int64_t> others;
  for (const auto& [pid, process] : survey.processes) {
    if (process.first_device) {
      mains.emplace_back(*process.first_device, pid);
    } else if (process.events > 0) {
      others.push_back(pid);
    }
  }
  std::ranges::sort(mains);
  std::vector<std::vector<int64_t>> ranks;
  ranks.reserve(mains.size());
  for (const auto& [device, pid] : mains) ranks.push_back({pid});
  for (const int64_t pid : others) (mains.empty() ? ranks.emplace_back() : ranks.front()).push_back(pid);
  return ranks;
}

std::vector<Tables> read_ranks(const std::shared_ptr<const DatabaseFile>& file, const OpenSource& open,
                               bool numbers_ranks) {
  const auto whole = std::make_shared<Surveyed>(Surveyed{file});
  {
    Connection connection(*file);
    whole->source = open(connection);
  }
  whole->survey = survey_database(*file, *whole->source);
  uint64_t events = 0;
  for (const auto& entry : whole->survey.processes) events += entry.second.events;
  if (events == 0) {
    const std::vector<std::string>& notes = whole->survey.quality.notes;
    throw Error((notes.empty() ? file->path() + ": it holds no timed events" : notes.front()) +
                "; profile while the program is at work, and export all tables");
  }
  std::vector<Tables> ranks;
  for (std::vector<int64_t>& pids : processes_by_rank(whole->survey)) {
    const auto reader = std::make_shared<const RankReader>(whole, std::move(pids));
    ranks.push_back(events > most_whole_events() ? RankReader::read_outline(reader) : reader->read_whole());
  }
  std::set<std::optional<int32_t>> stated{std::nullopt};
  const bool states_ranks =
      std::ranges::all_of(ranks, [&](const Tables& at) { return stated.insert(at.rank).second; });
  for (size_t at = 0; at < ranks.size(); ++at) {
    identify_worker(ranks[at], file->path());
    // A rank in the file's name cannot be that of them all.
    if (ranks.size() > 1 && !states_ranks)
      ranks[at].rank = numbers_ranks ? std::optional<int32_t>(at) : std::nullopt;
  }
  return ranks;
}

}  // namespace

ReadJob database_job(const InputFile& file, OpenSource open, bool numbers_ranks) {
  return {.path = file.path,
          .stored_bytes = file.stored_bytes,
          .read = [database = file.database, bytes = file.stored_bytes, open = std::move(open),
                   numbers_ranks](Progress& progress) {
            std::vector<Tables> ranks = read_ranks(database, open, numbers_ranks);
            progress.done_bytes += bytes;
            return ranks;
          }};
}

}  // namespace opscope::database

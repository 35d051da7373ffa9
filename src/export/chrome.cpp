// Chrome JSON with the names and categories of PyTorch's profiler, which other tools know. Metadata events
// hold what those lack, so that import/chrome/own_export.cpp reads all of it back.
#include <fmt/format.h>

#include <atomic>
#include <cmath>

#include "export/event_ids.hpp"
#include "export/exports.hpp"
#include "export/piece_output.hpp"
#include "export/scope_arguments.hpp"
#include "export/tracks.hpp"
#include "export/whole_directory.hpp"
#include "model/row_codec.hpp"
#include "model/task_class.hpp"
#include "report/json.hpp"

namespace opscope {
namespace {

struct ChromeFile {
  Tracks tracks;
  int64_t base_ns = 0;
  // Holistic Trace Analysis keeps row numbers in the least type that holds the ids.
  EventIds::Firsts firsts{100'000, 1};
  std::array<int64_t, 4> rows{};  // of the rank's geometries, origins, nodes and frames so far
  std::optional<size_t> place;    // of the rank that was begun last
  std::atomic<uint64_t> events{0};
};

std::string real_text(double value) {
  if (!std::isfinite(value)) return json_text(fmt::to_string(value));
  const std::string text = fmt::to_string(value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string quality_members(const Quality& quality) {
  std::vector<std::string> losses, notes;
  for (const Quality::Loss& loss : quality.losses)
    losses.push_back(fmt::format("[{},{},{}]", index_of(loss.by), json_text(loss.cause), loss.count));
  for (const std::string& note : quality.notes) notes.push_back(json_text(note));
  return fmt::format(R"("complete":{},"losses":[{}],"notes":[{}],"clock_skew_ns":{},"clock_error_ns":{},)"
                     R"("detail_every":{},"rotated":{},"steps_thinned_to":{})",
                     quality.complete, fmt::join(losses, ","), fmt::join(notes, ","), quality.clock_skew_ns,
                     quality.clock_error_ns, quality.detail_every, quality.rotated, quality.steps_thinned_to);
}

class ChromePiece {
 public:
  ChromePiece(const Piece& piece, const Tables& tables, ChromeFile& file, PieceOutput& out)
      : piece_(piece),
        tables_(tables),
        file_(file),
        out_(out),
        placement_(tables),
        texts_(tables.strings.size()) {}

  void write() {
    out_.in_turn([&] {
      ids_.emplace(tables_, file_.firsts.take(tables_));
      file_.tracks.place(tables_, placement_);
      begins_rank_ = std::exchange(file_.place, piece_.place) != piece_.place;
      if (begins_rank_) file_.rows = {};
      first_rows_ = file_.rows;
      file_.rows = {first_rows_[0] + std::ssize(tables_.geometries),
                    first_rows_[1] + std::ssize(tables_.origins), first_rows_[2] + std::ssize(tables_.nodes),
                    first_rows_[3] + std::ssize(tables_.frames)};
    });
    if (begins_rank_) write_rank();
    is_named_.resize(tables_.scopes.size());
    for_each_small_table([&](std::string_view name, const auto& rows) { write_rows(name, rows); }, tables_);
    for (const Track* track : placement_.added) describe(*track);
    write_steps();
    write_scopes();
    write_tasks();
    write_points();
    file_.events += events_;
  }

  // For RowCodec.
  void field(int64_t number) { add("{},", number); }
  void field(double number) { add("{},", real_text(number)); }
  void field(const std::string& /*bytes*/) {}
  void field(StringId id) { add("{},", text(id)); }
  void field(ScopeId id) {
    if (id != ScopeId::none) is_named_[id] = 1;
    field(id != ScopeId::none ? (*ids_)(id) : -1);
  }
  void field(TaskId id) { field(id != TaskId::none ? (*ids_)(id) : -1); }
  template <RowLink Id>
  void field(Id id) {
    const int64_t first = std::is_same_v<Id, GeometryId> ? first_rows_[0]
                          : std::is_same_v<Id, OriginId> ? first_rows_[1]
                          : std::is_same_v<Id, NodeId>   ? first_rows_[2]
                          : std::is_same_v<Id, FrameId>  ? first_rows_[3]
                                                         : 0;
    field(id != Id::none ? first + static_cast<int64_t>(id) : -1);
  }

 private:
  template <typename... Values>
  void add(fmt::format_string<Values...> format, Values&&... values) {
    fmt::format_to(std::back_inserter(out_.bytes), format, std::forward<Values>(values)...);
  }

  const std::string& text(StringId id) {
    if (texts_[id].empty()) texts_[id] = json_text(tables_.strings[id]);
    return texts_[id];
  }

  void add_integer(std::string_view before, int64_t number) {
    const fmt::format_int digits(number);
    out_.bytes.append(before).append(digits.data(), digits.size());
  }

  void add_microseconds(std::string_view before, int64_t time_ns) {
    add_integer(before, time_ns / 1000);
    if (const int64_t rest = time_ns % 1000; rest > 0) {
      const char fraction[] = {'.', static_cast<char>('0' + rest / 100),
                               static_cast<char>('0' + rest / 10 % 10), static_cast<char>('0' + rest % 10)};
      out_.bytes.append(fraction, sizeof fraction);
    }
  }

  // Up to the last of the members that every event has.
  void begin(char phase, std::string_view category, std::string_view name, const Track& track,
             int64_t time_ns) {
    out_.flush_if_full();
    out_.bytes.append(",\n{\"ph\":\"")
        .append(1, phase)
        .append("\",\"cat\":\"")
        .append(category)
        .append("\",\"name\":")
        .append(name);
    add_integer(",\"pid\":", track.pid);
    add_integer(",\"tid\":", track.tid);
    add_microseconds(",\"ts\":", std::max<int64_t>(time_ns - file_.base_ns, 0));
  }

  void begin_range(std::string_view category, std::string_view name, const Track& track, Interval range) {
    begin('X', category, name, track, range.start_ns);
    add_microseconds(",\"dur\":", range.length_ns());
    out_.bytes += ",\"args\":{";
    ++events_;
  }

  void end_arguments() {
    if (out_.bytes.back() == ',') out_.bytes.pop_back();
    out_.bytes += "}}";
  }

  void begin_metadata(std::string_view name, int64_t pid = 0, int64_t tid = 0) {
    out_.flush_if_full();
    add(",\n{{\"ph\":\"M\",\"name\":\"{}\",\"pid\":{},\"tid\":{},\"ts\":0,\"args\":{{", name, pid, tid);
  }

  void write_rank() {
    const Tables& rank = *piece_.rank;
    begin_metadata("opscope_rank");
    add(R"("rank":{},"world_size":{},"producer":{},"base_ns":{},"start_ns":{},"end_ns":{},{})",
        rank.rank.value_or(0), rank.world_size, json_text(rank.producer), file_.base_ns, rank.start_ns,
        rank.end_ns, quality_members(rank.quality));
    end_arguments();
  }

  // A row goes with its scope or task, or else with its time.
  template <typename Row>
  bool is_written_here(const Row& row) const {
    if constexpr (std::is_same_v<Row, Process> || std::is_same_v<Row, Thread> ||
                  std::is_same_v<Row, Device> || std::is_same_v<Row, GroupProgress> ||
                  std::is_same_v<Row, RotatedTime> || std::is_same_v<Row, DeviceGap>) {
      return begins_rank_;
    } else if constexpr (std::is_same_v<Row, Collective>) {
      return row.scope != ScopeId::none ? is_written(tables_, row.scope) : is_written(tables_, row.task);
    } else if constexpr (std::is_same_v<Row, BackwardLink>) {
      return is_written(tables_, row.forward) && is_written(tables_, row.backward);
    } else if constexpr (requires { row.excluded; }) {
      return is_written(tables_, row);
    } else if constexpr (requires { row.task; }) {
      return is_written(tables_, row.task);
    } else if constexpr (requires { row.scope; }) {
      return row.scope != ScopeId::none && is_written(tables_, row.scope);
    } else {
      return true;
    }
  }

  template <typename Rows>
  void write_rows(std::string_view table, const Rows& rows) {
    constexpr size_t kRowsAnEvent = 256;
    // Arguments are on their scopes, and tagged data is no text.
    if (table == "arguments" || table == "data") return;
    size_t count = 0;
    const auto end_event = [&] {
      out_.bytes.back() = ']';
      end_arguments();
    };
    for (auto row : rows) {
      if (!is_written_here(row)) continue;
      if (count++ % kRowsAnEvent == 0) {
        if (count > 1) end_event();
        begin_metadata("opscope_rows");
        add(R"("table":"{}","rows":[)", table);
      }
      out_.bytes += '[';
      for_each_field(row, RowCodec(*this));
      out_.bytes.back() = ']';
      out_.bytes += ',';
    }
    if (count > 0) end_event();
  }

  void describe(const Track& track) {
    if (track.is_new_process) {
      begin_metadata("process_name", track.pid);
      add("\"name\":{}}}}}", json_text(track.process_name));
    }
    begin_metadata("thread_name", track.pid, track.tid);
    add("\"name\":{},", json_text(track.name));
    if (track.of != Track::Of::steps && track.thread != ThreadId::none)
      add("\"thread\":{}", index_of(track.thread));
    end_arguments();
  }

  void write_steps() {
    for (const auto& [step, track] : placement_.steps) {
      begin_range("user_annotation", fmt::format("\"ProfilerStep#{}\"", step->index), *track,
                  {step->start_ns, step->end_ns});
      if (step->label != StringId::empty) add("\"label\":{}", text(step->label));
      end_arguments();
    }
  }

  void write_flow(char phase, TaskId task, const Track& track, int64_t time_ns) {
    begin(phase, "ac2g", "\"ac2g\"", track, time_ns);
    add_integer(",\"id\":", (*ids_)(task));
    out_.bytes += phase == 'f' ? ",\"bp\":\"e\"}" : "}";
  }

  void write_scope(ScopeId id, const Track& track, bool has_tasks,
                   std::span<const Argument* const> arguments) {
    const ScopeRow scope = tables_.scopes.row(id);
    const std::string_view category = scope.kind == ScopeKind::op        ? "cpu_op"
                                      : scope.kind == ScopeKind::runtime ? "cuda_runtime"
                                      : scope.kind == ScopeKind::python  ? "python_function"
                                                                         : "user_annotation";
    begin_range(category, text(scope.name), track, {scope.start_ns, scope.end_ns});
    if (category == "user_annotation") add("\"kind\":{},", json_text(tables_.kinds[scope.kind]));
    if (scope.shape != StringId::empty)
      out_.bytes.append("\"shape\":").append(text(scope.shape)).push_back(',');
    if (has_tasks || is_named_[id]) add("\"{}\":{},", has_tasks ? "correlation" : "id", (*ids_)(id));
    if (scope.flags.asynchronous) out_.bytes += "\"asynchronous\":true,";
    if (scope.flags.unfinished) out_.bytes += "\"unfinished\":true,";
    if (scope.flags.synchronizes) out_.bytes += "\"synchronizes\":true,";
    if (scope.flags.is_step) out_.bytes += "\"is_step\":true,";
    for (const Argument* argument : arguments) {
      add("{}{}:{}{}", argument == arguments.front() ? "\"arguments\":{" : "", text(argument->key),
          argument->type == Argument::Type::text   ? text(argument->text)
          : argument->type == Argument::Type::real ? real_text(argument->real)
                                                   : fmt::to_string(argument->integer),
          argument == arguments.back() ? '}' : ',');
    }
    end_arguments();
  }

  void write_scopes() {
    const ScopeArguments arguments(tables_);
    Column<ScopeId, const Track*> tracks;
    for (const ThreadId thread : tables_.scopes.thread) tracks.push_back(placement_.threads[thread]);
    for (const auto& [id, track] : placement_.beside) tracks[id] = track;
    Column<ScopeId, uint8_t> has_tasks(tables_.scopes.size());
    for (const TaskId task : tables_.tasks.ids()) {
      const ScopeId launch = tables_.tasks.launch[task];
      if (launch == ScopeId::none || !is_written(tables_, launch)) continue;
      has_tasks[launch] = 1;
      if (!tables_.tasks.excluded[task])
        write_flow('s', task, *tracks[launch], tables_.scopes.start_ns[launch]);
    }
    for (const ScopeId id : placement_.order) {
      if (is_written(tables_, id)) write_scope(id, *tracks[id], has_tasks[id] != 0, arguments.of(id));
    }
  }

  void write_tasks() {
    for (const auto& [id, track] : placement_.tasks) {
      const TaskRow task = tables_.tasks.row(id);
      const bool is_fill = tables_.strings[task.name].starts_with("Memset");
      begin_range(task.task_class != TaskClass::memory ? "kernel"
                  : is_fill                            ? "gpu_memset"
                                                       : "gpu_memcpy",
                  text(task.name), *track, {task.start_ns, task.end_ns});
      add(R"("class":"{}","id":{},"device":{},"stream":{},)", class_name(task.task_class), (*ids_)(id),
          task.device, task.stream);
      const bool has_launch = task.launch != ScopeId::none && !tables_.scopes.flags[task.launch].excluded;
      if (has_launch) add("\"correlation\":{},", (*ids_)(task.launch));
      if (task.shape != StringId::empty) add("\"shape\":{},", text(task.shape));
      if (task.bytes >= 0) add("\"bytes\":{},", task.bytes);
      if (task.task_class == TaskClass::memory && task.bytes >= 0 && task.end_ns > task.start_ns)
        add("\"memory bandwidth (GB/s)\":{},",
            static_cast<double>(task.bytes) / static_cast<double>(task.end_ns - task.start_ns));
      end_arguments();
      if (has_launch) write_flow('f', id, *track, task.start_ns);
    }
  }

  // For viewers. The reader takes them from their tables.
  void write_points() {
    for (const Instant& mark : tables_.instants) {
      if (!is_written_here(mark)) continue;
      begin('i', "mark", text(mark.name),
            mark.thread != ThreadId::none ? *placement_.threads[mark.thread] : *placement_.first,
            mark.time_ns);
      out_.bytes += ",\"s\":\"t\"}";
      ++events_;
    }
    for (const CounterSample& sample : tables_.counters) {
      if (!is_written_here(sample) || !std::isfinite(sample.value)) continue;
      begin('C', "counter", text(sample.name), *placement_.first, sample.time_ns);
      add(",\"args\":{{\"value\":{}}}}}", sample.value);
      ++events_;
    }
  }

  const Piece& piece_;
  const Tables& tables_;
  ChromeFile& file_;
  PieceOutput& out_;
  Placement placement_;
  std::optional<EventIds> ids_;
  bool begins_rank_ = false;
  std::array<int64_t, 4> first_rows_{};
  Column<StringId, std::string> texts_;
  Column<ScopeId, uint8_t> is_named_;  // by a row
  uint64_t events_ = 0;
};

void write_chrome_file(const Trace& trace, std::span<const Piece> pieces, const std::string& path,
                       Exported& exported) {
  const bool is_one_rank = pieces.empty() || pieces.front().place == pieces.back().place;
  ChromeFile file{.tracks = Tracks(!is_one_rank), .base_ns = extent_of(trace).start_ns};
  ExportFile output(path);
  const Tables& first = pieces.empty() ? trace.ranks.front() : *pieces.front().rank;
  // Holistic Trace Analysis looks for the rank in this very spelling.
  output.write(
      fmt::format("{{\"opscopeExport\": 1,\n\"schemaVersion\": 1,\n\"distributedInfo\": {{\"rank\": {}, "
                  "\"world_size\": {}}},\n"
                  "\"displayTimeUnit\": \"ns\",\n\"baseTimeNanoseconds\": {},\n\"traceEvents\": [\n"
                  "{{\"ph\":\"M\",\"name\":\"opscope\",\"pid\":0,\"tid\":0,\"ts\":0,\"args\":{{}}}}",
                  first.rank.value_or(0), first.world_size, file.base_ns));
  PieceOutput::write_all(pieces, output, [&](const Piece& piece, const Tables& tables, PieceOutput& out) {
    ChromePiece(piece, tables, file, out).write();
  });
  output.write("\n]}\n");
  exported.count += file.events;
  exported.bytes += output.commit();
}

}  // namespace

Exported export_chrome(const Trace& trace, const std::string& path) {
  const std::vector<Piece> pieces = pieces_of(trace);
  Exported exported{.noun = "event"};
  std::error_code error;
  if (path == "-" || (!path.ends_with('/') && !std::filesystem::is_directory(path, error))) {
    write_chrome_file(trace, pieces, path, exported);
    return exported;
  }
  write_whole_directory(path, [&](const std::filesystem::path& directory) {
    for (auto first = pieces.begin(); first != pieces.end();) {
      const auto last =
          std::find_if(first, pieces.end(), [&](const Piece& piece) { return piece.place != first->place; });
      write_chrome_file(trace, {first, last},
                        directory / fmt::format("rank-{}.json", first->rank->rank.value_or(0)), exported);
      first = last;
    }
  });
  return exported;
}

}  // namespace opscope

#include "import/chrome/timeline.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "import/chrome/parser.hpp"
#include "import/input.hpp"

namespace opscope::chrome {
namespace {

// Below the small negative numbers that producers use as ids themselves.
constexpr int64_t kFirstWordId = -1'000'000;

template <typename Map, typename Key>
std::string_view text_at(const Map& map, const Key& key) {
  const auto entry = map.find(key);
  return entry == map.end() ? std::string_view() : entry->second;
}

}  // namespace

void Timeline::read(const std::filesystem::path& path, Progress& progress) {
  InputStream input(path, &progress);
  read(
      path.string(), [&](std::span<char> into) { return input.read(into); }, input.damage());
}

void Timeline::read(const std::string& name, const ReadBytes& bytes, const std::string& damage) {
  Quality& quality = builder_.quality();
  Quality lost;
  const ParseResult result = parse_trace(bytes, *this, lost, spare_cores());
  if (result.events == 0 && !damage.empty()) throw Error(damage);
  if (!result.has_event_list || (result.events == 0 && result.cut_short)) {
    throw Error(name + (result.cut_short
                            ? ": it ends before its first event; copy the file again"
                            : ": this JSON has no \"traceEvents\"; give a profiler's timeline file"));
  }
  if (result.events == 0 && lost.skipped() > 0) {
    throw Error(
        fmt::format("{}: not one of its entries is a readable trace event ({}); give a profiler's "
                    "timeline file",
                    name, lost.losses.front().cause));
  }
  quality.merge(lost);
  if (!damage.empty()) {
    quality.mark_incomplete(damage);
  } else if (result.cut_short) {
    quality.mark_incomplete(name + ": it is cut short; the events before the cut were read");
  } else if (lost.skipped() > 0) {
    quality.mark_incomplete(fmt::format("{}: {} of its events could not be read", name, lost.skipped()));
  }
}

Tables Timeline::finish() {
  pairing_.finish();
  on_end();
  name_processes_and_threads();
  Tables tables = std::move(builder_).finish();
  on_finished(tables);
  return tables;
}

std::vector<Tables> Timeline::finish_ranks() {
  std::vector<Tables> ranks;
  ranks.push_back(finish());
  return ranks;
}

void Timeline::on_event(const Event& event) {
  switch (event.phase) {
    case 'X':
      return on_range(event);
    case 'B':
    case 'E':
    case 'b':
    case 'e':
    case 'S':
    case 'F':
      return pairing_.add(event);
    case 's':
    case 't':
    case 'f':
      return on_flow(event);
    case 'i':
    case 'I':
    case 'R':
    case 'n':
    case 'T':
    case 'p':
      return on_instant(event);
    case 'C':
      return on_counter(event);
    case 'M':
      return on_description(event);
    default:
      // Objects, samples, memory dumps, clock marks, contexts and id links describe no work.
      if (std::string_view("NODPVvc()=").find(event.phase) == std::string_view::npos) {
        builder_.quality().skip("unknown-phase");
      }
  }
}

void Timeline::on_metadata(std::string_view key, JsonValue value) {
  if (key == "baseTimeNanoseconds") builder_.set_time_base(value.integer().value_or(0));
  if (key == "distributedInfo") {
    const int64_t rank = value["rank"].integer().value_or(-1);
    if (rank >= 0 && rank <= INT32_MAX) builder_.tables().rank = static_cast<int32_t>(rank);
    builder_.tables().world_size =
        static_cast<int32_t>(std::clamp<int64_t>(value["world_size"].integer().value_or(0), 0, INT32_MAX));
  }
}

void Timeline::on_range(const Event& event) {
  add_arguments(event, builder_.add_scope(scope_row(event, ScopeKind::user)));
}

void Timeline::on_instant(const Event& event) {
  // The scope of an instant is its thread, its process or the whole trace.
  const std::string_view scope = event.other("s").bare();
  const ThreadId thread = scope == "g" || scope == "p" ? ThreadId::none : thread_of(event);
  builder_.tables().instants.push_back({event.start_ns, builder_.intern(event.name), thread});
}

void Timeline::on_counter(const Event& event) {
  for (const auto& [key, value] : event.args) {
    const std::optional<double> number = value.real();
    if (!number) {
      builder_.quality().skip("bad-value");
      continue;
    }
    scratch_ = event.name;
    if (event.id) scratch_.append(" ").append(event.id.bare());
    if (key != event.name && (key != "value" || event.args.size() > 1)) scratch_.append(" ").append(key);
    builder_.tables().counters.push_back({event.start_ns, builder_.intern(scratch_), *number});
  }
}

void Timeline::on_description(const Event& event) {
  if (event.name == "process_name") process_names_[number_of(event.pid)] = event.arg("name").text();
  if (event.name == "process_labels") process_labels_[number_of(event.pid)] = event.arg("labels").text();
  if (event.name == "thread_name") {
    thread_names_[{number_of(event.pid), number_of(event.tid)}] = event.arg("name").text();
  }
}

int64_t Timeline::number_of(JsonValue id) {
  if (!id) return 0;
  if (const std::optional<int64_t> number = id.integer()) return *number;
  if (const auto known = word_ids_.find(id.json()); known != word_ids_.end()) return known->second;
  const int64_t number = kFirstWordId - static_cast<int64_t>(word_ids_.size());
  word_ids_.emplace(id.json(), number);
  words_[number] = id.text();
  return number;
}

ThreadId Timeline::thread_of(const Event& event) {
  if (last_thread_ == ThreadId::none || !equals(event.tid.json(), last_tid_) ||
      !equals(event.pid.json(), last_pid_)) {
    last_pid_ = event.pid.json();
    last_tid_ = event.tid.json();
    const int64_t pid = number_of(event.pid);
    last_thread_ = builder_.thread(pid, number_of(event.tid));
  }
  return last_thread_;
}

std::string_view Timeline::process_name(int64_t pid) const {
  const std::string_view name = text_at(process_names_, pid);
  return name.empty() ? text_at(words_, pid) : name;
}

bool Timeline::has_process_named(std::string_view name) const {
  return std::ranges::any_of(process_names_, [&](const auto& entry) { return entry.second == name; });
}

std::string_view Timeline::process_labels(int64_t pid) const { return text_at(process_labels_, pid); }

std::string_view Timeline::thread_name(int64_t pid, int64_t tid) const {
  const std::string_view name = text_at(thread_names_, std::pair(pid, tid));
  return name.empty() ? text_at(words_, tid) : name;
}

ScopeRow Timeline::scope_row(const Event& event, ScopeKind kind) {
  return {.start_ns = event.start_ns,
          .end_ns = event.end_ns,
          .name = builder_.intern(event.name),
          .kind = kind,
          .thread = thread_of(event),
          .flags = {.asynchronous = event.asynchronous, .unfinished = event.unfinished}};
}

void Timeline::add_arguments(const Event& event, ScopeId scope) {
  if (scope == ScopeId::none) return;
  for (const auto& [key, value] : event.args) {
    if (!value || value.is_array() || value.is_object()) continue;
    builder_.tables().arguments.push_back(argument_of(scope, key, value, builder_));
  }
}

Argument argument_of(ScopeId scope, std::string_view key, JsonValue value, TablesBuilder& builder) {
  Argument argument{.scope = scope, .key = builder.intern(key)};
  if (const std::optional<int64_t> integer = parse_integer(value.json())) {
    argument.integer = *integer;
  } else if (const std::optional<double> real = value.is_string() ? std::nullopt : value.real()) {
    argument.type = Argument::Type::real;
    argument.real = *real;
  } else {
    std::string scratch;
    argument.type = Argument::Type::text;
    argument.text = builder.intern(value.text(scratch));
  }
  return argument;
}

void Timeline::add_text_argument(ScopeId scope, std::string_view key, std::string_view text) {
  if (text.empty()) return;
  builder_.tables().arguments.push_back({.scope = scope,
                                         .key = builder_.intern(key),
                                         .type = Argument::Type::text,
                                         .text = builder_.intern(text)});
}

void Timeline::name_processes_and_threads() {
  Tables& tables = builder_.tables();
  for (Process& process : tables.processes) {
    if (process.name == StringId::empty) process.name = builder_.intern(trim(process_name(process.pid)));
  }
  for (Thread& thread : tables.threads) {
    if (thread.name != StringId::empty) continue;
    thread.name = builder_.intern(trim(thread_name(tables.processes[thread.process].pid, thread.tid)));
  }
}

}  // namespace opscope::chrome

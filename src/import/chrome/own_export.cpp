// What `opscope export --to chrome` wrote. One file may hold several ranks, one after another.
#include <cmath>
#include <deque>

#include "base/text.hpp"
#include "import/chrome/producers.hpp"
#include "import/text_match.hpp"
#include "model/row_codec.hpp"

namespace opscope::chrome {
namespace {

// Rows may name a scope or a task before it comes. Until the end, they hold a place in this list.
template <typename Id>
class Promises {
 public:
  Id place_of(int64_t exported_id) {
    if (exported_id < 0) return Id::none;
    const auto [known, added] = places_.try_emplace(exported_id, static_cast<Id>(rows_.size()));
    if (added) rows_.push_back(Id::none);
    return known->second;
  }
  void keep(JsonValue exported_id, Id row) {
    if (const Id place = place_of(exported_id.integer().value_or(-1)); place != Id::none) rows_[place] = row;
  }
  void settle(Id& id) const {
    if (id != Id::none) id = rows_[id];
  }

 private:
  std::unordered_map<int64_t, Id> places_;
  Column<Id, Id> rows_;
};

class ExportedRank {
 public:
  explicit ExportedRank(const Event& header)
      : builder_(header.arg("producer").text()),
        base_ns_(
            std::clamp(header.arg("base_ns").integer().value_or(0), 1 - kTimeLimitNs, kTimeLimitNs - 1)) {
    const auto number = [&](std::string_view key) {
      return std::max<int64_t>(header.arg(key).integer().value_or(0), 0);
    };
    builder_.tables().rank = static_cast<int32_t>(std::min<int64_t>(number("rank"), INT32_MAX));
    builder_.tables().world_size = static_cast<int32_t>(std::min<int64_t>(number("world_size"), INT32_MAX));
    const Interval extent{header.arg("start_ns").integer().value_or(0), number("end_ns")};
    if (extent.start_ns > -kTimeLimitNs && extent.start_ns < extent.end_ns && extent.end_ns < kTimeLimitNs)
      builder_.cover(extent);
    Quality& quality = builder_.quality();
    quality.complete = header.arg("complete").json() != "false";
    quality.clock_skew_ns = number("clock_skew_ns");
    quality.clock_error_ns = number("clock_error_ns");
    quality.detail_every = number("detail_every");
    quality.rotated = static_cast<uint64_t>(number("rotated"));
    quality.steps_thinned_to = std::max<int64_t>(number("steps_thinned_to"), 1);
    header.arg("notes").for_each_element([&](JsonValue note) { quality.note(note.text()); });
    header.arg("losses").for_each_element([&](JsonValue loss) {
      take_values(loss);
      const bool by_recorder = next().integer() == 0;
      const std::string cause = next().text();
      quality.lose(by_recorder ? Quality::LostBy::recorder : Quality::LostBy::reader, cause,
                   static_cast<uint64_t>(std::max<int64_t>(next().integer().value_or(0), 0)));
    });
  }

  void add(const Event& event) {
    if (event.phase == 'M' && event.name == "opscope_rows") return add_rows(event);
    const std::pair track(event.pid.integer().value_or(0), event.tid.integer().value_or(0));
    if (event.phase == 'M' && event.arg("thread"))
      threads_[track] = static_cast<ThreadId>(event.arg("thread").integer().value_or(-1));
    if (event.phase != 'X') return;
    if (event.arg("class")) return add_task(event);
    // A step's range only repeats its row.
    const auto thread = threads_.find(track);
    if (thread != threads_.end() && index_of(thread->second) < builder_.tables().threads.size())
      return add_scope(event, thread->second);
    if (!event.name.starts_with("ProfilerStep#")) builder_.quality().skip("bad-value");
  }

  std::optional<Tables> finish() && {
    Tables& tables = builder_.tables();
    const auto settle = [&]<typename Field>(Field&& field) {
      if constexpr (requires { scopes_.settle(field); }) scopes_.settle(field);
      if constexpr (requires { tasks_.settle(field); }) tasks_.settle(field);
      if constexpr (requires { scopes_.settle(field.id); }) scopes_.settle(field.id);
      if constexpr (requires { tasks_.settle(field.id); }) tasks_.settle(field.id);
    };
    for_each_small_table(
        [&](std::string_view /*name*/, auto& rows) {
          for (auto& row : rows) for_each_field(row, settle);
        },
        tables);
    for (ScopeId& launch : tables.tasks.launch) scopes_.settle(launch);
    tables.arguments = std::move(arguments_);
    if (!remove_broken_rows(tables, tables.scopes.size(), tables.tasks.size())) return std::nullopt;
    return std::move(builder_).finish();
  }

  // For RowCodec.
  void field(int64_t& number) { number = next().integer().value_or(0); }
  void field(double& number) { number = next().real().value_or(std::nan("")); }
  void field(std::string& bytes) { bytes = next().text(); }
  void field(StringId& id) { id = intern(next()); }
  void field(ScopeId& id) { id = scopes_.place_of(next().integer().value_or(-1)); }
  void field(TaskId& id) { id = tasks_.place_of(next().integer().value_or(-1)); }
  template <RowLink Id>
  void field(Id& id) {
    id = static_cast<Id>(next().integer().value_or(-1));
  }

 private:
  StringId intern(JsonValue value) { return builder_.intern(value.text(scratch_)); }
  int64_t time_of(int64_t since_base_ns) const {
    return since_base_ns > -kTimeLimitNs && since_base_ns < kTimeLimitNs ? base_ns_ + since_base_ns : kNoTime;
  }

  void take_values(JsonValue array) {
    values_.clear();
    next_ = 0;
    array.for_each_element([&](JsonValue value) { values_.push_back(value); });
  }
  JsonValue next() { return next_ < values_.size() ? values_[next_++] : JsonValue(); }

  void add_rows(const Event& event) {
    for_each_small_table(
        [&](std::string_view name, auto& rows) {
          if (name != event.arg("table").bare()) return;
          event.arg("rows").for_each_element([&](JsonValue row) {
            take_values(row);
            for_each_field(rows.emplace_back(), RowCodec(*this));
          });
        },
        builder_.tables());
  }

  void add_scope(const Event& event, ThreadId thread) {
    const auto is_set = [&](std::string_view key) { return event.arg(key).json() == "true"; };
    const ScopeKind kind = event.category == "cpu_op"            ? ScopeKind::op
                           : event.category == "cuda_runtime"    ? ScopeKind::runtime
                           : event.category == "python_function" ? ScopeKind::python
                           : event.arg("kind")
                               ? builder_.tables().kinds.intern(to_valid_utf8(event.arg("kind").text()))
                               : ScopeKind::user;
    const ScopeId scope = builder_.add_scope(
        {time_of(event.start_ns),
         time_of(event.end_ns),
         builder_.intern(event.name),
         kind,
         thread,
         intern(event.arg("shape")),
         ScopeId::none,
         {is_set("asynchronous"), is_set("unfinished"), is_set("synchronizes"), is_set("is_step")}});
    if (scope == ScopeId::none) return;
    if (const int64_t end_ns = time_of(event.end_ns); is_set("unfinished") && end_ns < kTimeLimitNs)
      builder_.known_until(end_ns);
    scopes_.keep(event.arg("id") ? event.arg("id") : event.arg("correlation"), scope);
    event.arg("arguments").for_each_member([&](std::string_view key, JsonValue value) {
      arguments_.push_back(argument_of(scope, JsonValue(concat("\"", key, "\"")).text(), value, builder_));
    });
  }

  void add_task(const Event& event) {
    const std::string_view of = event.arg("class").bare();
    const TaskId task =
        builder_.add_task({.start_ns = time_of(event.start_ns),
                           .end_ns = time_of(event.end_ns),
                           .name = builder_.intern(event.name),
                           .task_class = of == "memory"          ? TaskClass::memory
                                         : of == "communication" ? TaskClass::communication
                                                                 : TaskClass::compute,
                           .device = static_cast<int32_t>(event.arg("device").integer().value_or(0)),
                           .stream = event.arg("stream").integer().value_or(0),
                           .shape = intern(event.arg("shape")),
                           .bytes = std::max(event.arg("bytes").integer().value_or(kUnknown), kUnknown),
                           .launch = scopes_.place_of(event.arg("correlation").integer().value_or(-1))});
    tasks_.keep(event.arg("id"), task);
  }

  TablesBuilder builder_;
  int64_t base_ns_;
  std::map<std::pair<int64_t, int64_t>, ThreadId> threads_;
  Promises<ScopeId> scopes_;
  Promises<TaskId> tasks_;
  std::vector<Argument> arguments_;
  std::vector<JsonValue> values_;
  size_t next_ = 0;
  std::string scratch_;
};

class OwnExport final : public Timeline {
 public:
  OwnExport() : Timeline("opscope") {}

  void on_event(const Event& event) override {
    if (event.phase == 'M' && event.name == "opscope_rank") ranks_.emplace_back(event);
    if (!ranks_.empty()) return ranks_.back().add(event);
    if (event.phase != 'X') return;
    builder().quality().skip("bad-value");
    builder().quality().mark_incomplete("events of the exported file were moved or removed; export it again");
  }

  std::vector<Tables> finish_ranks() override {
    std::vector<Tables> all;
    for (ExportedRank& rank : ranks_) {
      if (std::optional<Tables> tables = std::move(rank).finish()) {
        all.push_back(std::move(*tables));
      } else {
        builder().quality().mark_incomplete("a rank of the exported file is damaged, and is left out");
      }
    }
    if (all.empty()) all.emplace_back();
    all.front().quality.merge(builder().quality());
    return all;
  }

 private:
  std::deque<ExportedRank> ranks_;
};

}  // namespace

std::unique_ptr<Timeline> own_export_timeline(std::string_view head) {
  // Another tool may have written the file again, with other spaces and its keys in another order.
  const auto has_key = [&](std::string_view quoted) {
    const size_t at = head.find(quoted);
    const size_t next =
        at != std::string_view::npos ? head.find_first_not_of(" \t\r\n", at + quoted.size()) : at;
    return next != std::string_view::npos && head[next] == ':';
  };
  const bool is_ours =
      has_key("\"opscopeExport\"") || (has_key("\"steps_thinned_to\"") && contains(head, "\"opscope_rank\""));
  return is_ours ? std::make_unique<OwnExport>() : nullptr;
}

}  // namespace opscope::chrome

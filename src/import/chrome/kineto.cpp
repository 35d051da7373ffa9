// PyTorch's profiler (Kineto), from 2021 on.
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/text.hpp"
#include "import/chrome/device_api.hpp"
#include "import/chrome/impossible_tasks.hpp"
#include "import/chrome/kineto_backward.hpp"
#include "import/chrome/kineto_collectives.hpp"
#include "import/chrome/kineto_shapes.hpp"
#include "import/chrome/kineto_waits.hpp"
#include "import/chrome/merged_ranks.hpp"
#include "import/chrome/missing_tasks.hpp"
#include "import/chrome/producers.hpp"
#include "import/text_match.hpp"
#include "model/scans.hpp"
#include "model/step_label.hpp"
#include "model/task_class.hpp"

namespace opscope::chrome {
namespace {

constexpr std::string_view kProducer = "PyTorch (Kineto)";
constexpr size_t kMostDevicePids = 4096;

enum class Category : uint8_t {
  op,
  annotation,
  python,
  runtime,
  communication,
  kernel,
  copy,
  mtia_task,
  counter_range,
  sync,
  no_work,
  unknown
};

// The names with capitals are those of 2021.
constexpr std::pair<std::string_view, Category> kCategories[] = {
    {"cpu_op", Category::op},
    {"python_function", Category::python},
    {"kernel", Category::kernel},
    {"user_annotation", Category::annotation},
    {"gpu_memcpy", Category::copy},
    {"gpu_memset", Category::copy},
    {"mtia_ccp_events", Category::mtia_task},
    {"hpu_op", Category::runtime},
    {"collective_comm", Category::communication},
    {"cuda_profiler_range", Category::counter_range},
    {"xpu_scope_profiler", Category::counter_range},
    {"cuda_sync", Category::sync},
    {"Operator", Category::op},
    {"Runtime", Category::runtime},
    {"Kernel", Category::kernel},
    {"Memcpy", Category::copy},
    {"Memset", Category::copy},
    // Host ranges drawn again on a stream, events, and the profiler's own doings.
    {"gpu_user_annotation", Category::no_work},
    {"cuda_event", Category::no_work},
    {"mtia_insight", Category::no_work},
    {"external_correlation", Category::no_work},
    {"overhead", Category::no_work},
    {"Trace", Category::no_work},
};

[[gnu::flatten]] Category category_of(std::string_view name) {
  for (const auto& [known, category] : kCategories) {
    if (equals(name, known)) return category;
  }
  return name.ends_with("_runtime") || name.ends_with("_driver") ? Category::runtime : Category::unknown;
}

// Other producers have categories such as "kernel" and "Runtime" too.
bool is_surely_kineto(const Event& event, Category category) {
  if (category == Category::unknown) return false;
  const bool is_own_word =
      contains(event.category, "_") && (category != Category::runtime || event.category.starts_with("cuda_"));
  return is_own_word || event.arg("External id") || event.arg("correlation") ||
         (category == Category::kernel && event.arg("stream"));
}

[[gnu::flatten]] ScopeKind kind_of(std::string_view name, Category category) {
  if (category == Category::python)
    return name.starts_with("nn.Module: ") ? ScopeKind::module : ScopeKind::python;
  if (category == Category::op && name.starts_with("aten::")) return ScopeKind::op;
  if (category == Category::communication) return ScopeKind::communication;
  // Before PyTorch 1.13 annotations had the operators' category, so the name decides.
  if (name.starts_with("enumerate(DataLoader)#") || name.starts_with("enumerate(DataPipe)#")) {
    return ScopeKind::data;
  }
  if (const size_t colon = name.find(':'); colon <= 4 && !name.substr(colon).starts_with("::")) {
    const std::string_view backend = name.substr(0, colon);
    if (backend.ends_with("ccl") || backend == "gloo" || backend == "mpi" || backend == "ucc") {
      return ScopeKind::communication;
    }
  }
  if (name.ends_with("(dynamo_timed)")) return ScopeKind::compile;
  return category == Category::op && !name.starts_with("Optimizer.") ? ScopeKind::op : ScopeKind::user;
}

// 0 stands for no id.
uint64_t id_of(JsonValue value) { return static_cast<uint64_t>(value.integer().value_or(0)); }

class KinetoTimeline final : public Timeline {
 public:
  explicit KinetoTimeline(bool is_kineto) : Timeline("Chrome trace") {
    if (is_kineto) become_kineto();
  }

  void on_metadata(std::string_view key, JsonValue value) override {
    if (key == "deviceProperties" || key == "computeProperties") add_device_names(value, builder());
    if (key == "host_name") host_ = intern(value);
    if (key == "deviceProperties" || key == "baseTimeNanoseconds")
      shared_metadata_.emplace_back(key, value.json());
    Timeline::on_metadata(key, value);
  }

  void on_event(const Event& event) override {
    KinetoTimeline* const rank =
        event.pid.is_string() || !given_labels_.empty() ? merged_rank_of(event.pid.bare()) : nullptr;
    (rank != nullptr ? rank : this)->Timeline::on_event(event);
  }

  // Ranks whose events were simply put together show as several processes with steps or launches.
  std::unique_ptr<Timeline> for_second_reading() override {
    const Tables& tables = builder().tables();
    if (!is_kineto_ || !merged_.empty() || tables.processes.size() < 2) return nullptr;
    std::set<ProcessId> working;
    for (const StepRow& step : tables.steps) working.insert(tables.threads[step.thread].process);
    for (const ScopeId call : scopes_of_kind(tables.scopes, ScopeKind::runtime))
      working.insert(tables.threads[tables.scopes.thread[call]].process);
    std::vector<NamedProcess> hosts, devices;
    for (const ProcessId id : working)
      hosts.push_back({tables.processes[id].pid, process_name(tables.processes[id].pid)});
    for (const int64_t pid : device_pids_) devices.push_back({pid, process_name(pid)});
    auto again = std::make_unique<KinetoTimeline>(true);
    again->given_labels_ = labels_of_processes(hosts, devices);
    return again->given_labels_.empty() ? nullptr : std::move(again);
  }

  std::vector<Tables> finish_ranks() override {
    if (merged_.empty()) return Timeline::finish_ranks();
    std::vector<std::string_view> labels;
    for (const auto& entry : merged_) labels.push_back(entry.first);
    const std::vector<int32_t> numbers = ranks_of_labels(labels);
    Tables rest = finish();
    std::vector<Tables> ranks;
    for (auto& [label, timeline] : merged_) {
      for (const auto& [key, json] : shared_metadata_) timeline->on_metadata(key, JsonValue(json));
      const int32_t number = numbers[ranks.size()];
      Tables& rank = ranks.emplace_back(timeline->finish());
      rank.rank = merged_.size() == 1 ? rest.rank.value_or(number) : number;
      rank.world_size = rest.world_size;
      if (label.starts_with("process ") ||
          label.find_first_of("0123456789") < label.find_last_not_of("0123456789"))
        rank.quality.note(fmt::format("`{}` is shown as rank {}", to_valid_utf8(label), *rank.rank));
    }
    rest.rank = ranks.front().rank;
    if (rest.quality.events == 0) {
      ranks.front().quality.merge(rest.quality);
    } else {
      ranks.push_back(std::move(rest));
    }
    return ranks;
  }

 private:
  // In a file of several ranks, each has its own ids for launches, and so a timeline of its own.
  KinetoTimeline* merged_rank_of(std::string_view pid) {
    if (const auto known = merged_by_pid_.find(pid); known != merged_by_pid_.end()) return known->second;
    const auto given = given_labels_.find(pid);
    const std::string_view label = given != given_labels_.end() ? given->second : rank_label_in(pid);
    KinetoTimeline* rank = nullptr;
    if (!label.empty()) {
      std::unique_ptr<KinetoTimeline>& own = merged_[std::string(label)];
      if (!own) own = std::make_unique<KinetoTimeline>(is_kineto_);
      rank = own.get();
    }
    return merged_by_pid_[std::string(pid)] = rank;
  }

  // 32 bits keep this small for the millions of operators, and the builder copes with ids that wrap.
  struct ExternalId {
    uint32_t id;
    ScopeId scope;
  };

  struct CallSize {
    int64_t bytes = kUnknown;
    size_t tasks = 0;
  };

  void become_kineto() {
    is_kineto_ = true;
    builder().tables().producer = kProducer;
  }

  void on_range(const Event& event) override {
    const Category category = category_of(event.category);
    if (!is_kineto_ && is_surely_kineto(event, category)) become_kineto();
    switch (is_kineto_ ? category : Category::unknown) {
      case Category::runtime:
        return add_runtime_call(event);
      case Category::kernel:
      case Category::copy:
      case Category::mtia_task:
        return add_task(event, category);
      case Category::counter_range:
        return add_counter_range(event);
      case Category::sync:
        return waits_.add_sync(event);
      case Category::no_work:
        return;
      case Category::unknown:
        return Timeline::on_range(event);
      default:
        return add_host_range(event, category);
    }
  }

  void add_host_range(const Event& event, Category category) {
    const bool unfinished = event.unfinished || event.arg("finished").json() == "false";
    constexpr std::string_view kStep = "ProfilerStep#";
    if (begins(event.name, kStep)) {
      if (const std::optional<int64_t> index = parse_integer(event.name.substr(kStep.size()))) {
        return builder().add_step({.start_ns = event.start_ns,
                                   .end_ns = event.end_ns,
                                   .index = *index,
                                   .thread = thread_of(event),
                                   .unfinished = unfinished,
                                   .name = builder().intern(event.name)});
      }
    }
    ScopeRow row = scope_row(event, kind_of(event.name, category));
    row.flags.unfinished = unfinished;
    if (category == Category::python) {
      builder().add_scope(row);
      return;
    }
    // gloo's work goes on beside whatever its thread does next.
    row.flags.asynchronous |= row.kind == ScopeKind::communication && event.name.starts_with("gloo:");
    const JsonValue dimensions = event.arg("Input Dims") ? event.arg("Input Dims") : event.arg("Input dims");
    const JsonValue types = event.arg("Input type");
    row.shape = shapes_.shape(dimensions, types, builder().tables().strings);
    const ScopeId scope = builder().add_scope(row);
    if (scope == ScopeId::none) return;

    if (const uint64_t id = id_of(event.arg("External id")))
      externals_.push_back({static_cast<uint32_t>(id), scope});
    constexpr std::string_view kConvolution = "aten::convolution", kAttention = "aten::_scaled_dot_product_";
    if (begins(event.name, kConvolution)) add_convolution_arguments(event, scope, builder());
    if (begins(event.name, kAttention)) add_attention_arguments(event, scope, builder());
    const int64_t sequence = event.arg("Sequence number").integer().value_or(-1);
    // The engine's range around a backward node repeats the node's number.
    if (sequence >= 0 && row.kind == ScopeKind::op && !begins(event.name, "autograd::engine::")) {
      backward_.add_operator(scope, sequence, id_of(event.arg("Fwd thread id")) != 0);
    }
    if (row.kind == ScopeKind::communication || equals(event.name, "record_param_comms")) {
      Collective collective = describe_collective(event, builder());
      collective.scope = scope;
      if (row.kind == ScopeKind::communication) {
        if (collective.name == StringId::empty) {
          collective.name = builder().intern(event.name.substr(event.name.find(':') + 1));
        }
        if (collective.bytes == kUnknown) collective.bytes = first_input_bytes(dimensions, types);
      }
      builder().tables().collectives.push_back(collective);
    }
  }

  void add_runtime_call(const Event& event) {
    // MTIA draws the device's side of a wait in this category.
    if (event.category == "mtia_runtime" && event.pid.bare() == event.arg("device").bare()) return;
    ScopeRow row = scope_row(event, ScopeKind::runtime);
    row.flags.synchronizes = blocks_for_device(event.name);
    const ScopeId scope = builder().add_scope(row);
    const uint64_t id = id_of(event.arg("correlation"));
    if (id == 0 || scope == ScopeId::none) return;
    builder().offer_launch({.id = id}, scope);
    waits_.add_call(event.name, id, scope);
    if (!row.flags.synchronizes && contains(event.name, "Memcpy")) copy_calls_.emplace_back(id, scope);
    if (begins(event.name, "hipMemcpy") || begins(event.name, "hipMemset")) {
      const int64_t bytes = bytes_of(event.arg("bytes") ? event.arg("bytes") : event.arg("size"));
      if (bytes != kUnknown) call_sizes_[scope].bytes = bytes;
    }
  }

  // Kernels have long names, and few different ones.
  TaskClass class_of_kernel(StringId name) {
    if (index_of(name) >= kernel_classes_.size()) kernel_classes_.resize(index_of(name) + 1);
    std::optional<TaskClass>& known = kernel_classes_[name];
    if (!known) known = classify_kernel(builder().tables().strings[name]);
    return *known;
  }

  void add_task(const Event& event, Category category) {
    const bool is_mtia = category == Category::mtia_task;
    if (is_mtia && (event.name == "event_wait" || event.name == "event_record")) return;
    const bool is_copy = category == Category::copy || (is_mtia && event.name == "dma_request");
    TaskRow row{.start_ns = event.start_ns, .end_ns = event.end_ns, .name = builder().intern(event.name)};
    row.task_class = is_copy ? TaskClass::memory : class_of_kernel(row.name);
    if (!is_copy && !event.arg("Collective name").bare().empty()) row.task_class = TaskClass::communication;
    const std::optional<int64_t> device = event.arg("device").integer();
    row.device = static_cast<int32_t>(device ? *device : number_of(event.pid));
    const std::optional<int64_t> stream = event.arg("stream").integer();
    row.stream = stream ? *stream : number_after(event.tid.bare(), "stream ").value_or(number_of(event.tid));
    if (row.task_class == TaskClass::memory) row.bytes = bytes_of(event.arg(is_mtia ? "size" : "bytes"));
    const TaskId task = builder().add_task(row);
    if (task == TaskId::none) {
      ++set_aside_;
      return;
    }

    if (event.pid.json() != last_device_pid_) {
      last_device_pid_ = event.pid.json();
      const int64_t pid = number_of(event.pid);
      if (std::ranges::count(device_pids_, pid) == 0 && device_pids_.size() < kMostDevicePids)
        device_pids_.push_back(pid);
    }
    const uint64_t id = id_of(event.arg("correlation"));
    if (id != 0) builder().seek_launch({.id = id}, task);
    // It names the operator even where the runtime call was not traced. In 2022 it repeated the correlation.
    const uint64_t external = id_of(event.arg("External id")) | id_of(event.arg("external id"));
    operator_of_task_.push_back(external != id ? static_cast<uint32_t>(external) : 0);
    if (is_copy && copy_blocks_its_call(event.name)) blocking_copies_.insert(id);
    if (category == Category::kernel) add_geometry(event, task, builder());
    if (row.task_class == TaskClass::communication) {
      builder().tables().collectives.push_back(describe_collective(event, builder()));
      builder().tables().collectives.back().task = task;
    }
    for (const auto& [key, value] : event.args) {
      // CUPTI's metrics are named UNIT__QUANTITY.
      const std::optional<double> number = contains(key, "__") ? value.real() : std::nullopt;
      if (number) builder().tables().task_counters.push_back({task, builder().intern(key), *number});
    }
  }

  // The range profiler replays kernels and spaces them evenly over the trace, so they are not tasks.
  void add_counter_range(const Event& event) {
    replays_kernels_ = true;
    Tables& tables = builder().tables();
    tables.instants.push_back({event.start_ns, builder().intern(event.name)});
    for (const auto& [key, value] : event.args) {
      if (const auto number = value.real())
        tables.counters.push_back({event.start_ns, builder().intern(key), *number});
    }
  }

  void on_flow(const Event& event) override {
    const bool is_autograd = event.category == "fwdbwd" || event.category == "forward_backward";
    if (!is_autograd || event.start_ns == kNoTime) return;
    backward_.add_flow_point(number_of(event.id), thread_of(event), event.start_ns, event.phase != 's');
  }

  void on_instant(const Event& event) override {
    if (event.name == "[memory]" && event.arg("Bytes")) return add_allocation(event);
    const bool is_profiler_mark =
        event.name.starts_with("Iteration Start: ") || event.name == "Record Window End";
    if (!is_kineto_ || !is_profiler_mark) Timeline::on_instant(event);
  }

  void add_allocation(const Event& event) {
    const std::optional<int64_t> bytes = event.arg("Bytes").integer();
    if (!bytes) return builder().quality().skip("bad-value");
    const bool is_host = id_of(event.arg("Device Type")) == 0;
    builder().tables().allocations.push_back(
        {.time_ns = event.start_ns,
         .thread = thread_of(event),
         .device = is_host ? Allocation::kHost : static_cast<int32_t>(id_of(event.arg("Device Id"))),
         .address = id_of(event.arg("Addr")),
         .bytes = *bytes,
         .allocated_bytes = bytes_of(event.arg("Total Allocated"))});
  }

  void link_tasks() {
    builder().link_launches();
    const TaskTable& tasks = builder().tables().tasks;
    std::vector<uint32_t> wanted;
    for (const TaskId task : tasks.ids()) {
      const uint32_t id = operator_of_task_[task];
      if (id == 0 || tasks.launch[task] != ScopeId::none) continue;
      builder().seek_launch({.id = id}, task);
      wanted.push_back(id);
    }
    std::ranges::sort(wanted);
    for (const auto& [id, scope] : std::exchange(externals_, {})) {
      if (std::ranges::binary_search(wanted, id)) builder().offer_launch({.id = id}, scope);
    }
  }

  // ROCm may give a copy's size only on its call. That says nothing of each part of a copy that was split.
  void size_copies_by_their_calls() {
    if (call_sizes_.empty()) return;
    TaskTable& tasks = builder().tables().tasks;
    std::vector<std::pair<TaskId, const CallSize*>> unsized;
    for (const TaskId task : tasks.ids()) {
      const auto call = call_sizes_.find(tasks.launch[task]);
      if (call == call_sizes_.end() || tasks.task_class[task] != TaskClass::memory) continue;
      ++call->second.tasks;
      if (tasks.bytes[task] == kUnknown) unsized.emplace_back(task, &call->second);
    }
    for (const auto& [task, call] : unsized) {
      if (call->tasks == 1) tasks.bytes[task] = call->bytes;
    }
  }

  void on_end() override {
    Tables& tables = builder().tables();
    link_tasks();
    size_copies_by_their_calls();
    waits_.state_in(builder());
    for (const auto& [id, scope] : copy_calls_) {
      if (blocking_copies_.contains(id)) tables.scopes.flags[scope].synchronizes = true;
    }
    set_aside_ += set_impossible_tasks_aside(tables);
    std::move(backward_).link(tables);
    for (Process& process : tables.processes) process.host = host_;
  }

  void on_finished(Tables& tables) override {
    merge_collectives(tables);
    if (!replays_kernels_) mark_lost_tasks(tables, set_aside_);
    mark_skipped_steps(tables);
    take_steps_of_servers(tables);
    std::set<ProcessId> stepping;
    for (const StepRow& step : tables.steps) stepping.insert(tables.threads[step.thread].process);
    if (stepping.size() > 1) {
      tables.quality.note(fmt::format(
          "{} processes of one file have steps, and nothing tells their ranks, so they are read as one; give "
          "each rank's own file",
          stepping.size()));
    }
  }

  bool is_kineto_ = false;
  bool replays_kernels_ = false;
  uint64_t set_aside_ = 0;
  std::vector<int64_t> device_pids_;  // in the file's order
  std::string last_device_pid_;
  RankLabels given_labels_;
  std::map<std::string, std::unique_ptr<KinetoTimeline>> merged_;  // by label
  std::map<std::string, KinetoTimeline*, std::less<>> merged_by_pid_;
  std::vector<std::pair<std::string, std::string>> shared_metadata_;
  StringId host_{};
  KinetoShapes shapes_;
  BackwardLinker backward_;
  KinetoWaits waits_;
  Column<StringId, std::optional<TaskClass>> kernel_classes_;
  std::deque<ExternalId> externals_;
  Column<TaskId, uint32_t> operator_of_task_;  // an external id, or 0
  std::vector<std::pair<uint64_t, ScopeId>> copy_calls_;
  std::unordered_set<uint64_t> blocking_copies_;
  std::unordered_map<ScopeId, CallSize> call_sizes_;
};

}  // namespace

std::unique_ptr<Timeline> kineto_or_plain_timeline(std::string_view head) {
  const bool has_mark = contains(head, "\"schemaVersion\"") || contains(head, "\"deviceProperties\"") ||
                        contains(head, "\"distributedInfo\"") || contains(head, "\"cpu_op\"");
  return std::make_unique<KinetoTimeline>(has_mark);
}

}  // namespace opscope::chrome

#pragma once

#include <map>
#include <unordered_map>

#include "format/device_clock.hpp"
#include "import/native/decode/graph_tables.hpp"
#include "import/native/decode/launch_list.hpp"
#include "import/native/decode/recorded_tasks.hpp"
#include "import/native/decode/site_names.hpp"
#include "import/native/decode/stream_steps.hpp"
#include "import/native/decode/tick_converter.hpp"

namespace opscope {

// Collects what a recording's back ends reported, in any order, and joins it at the end: tasks to their
// clocks, launches and nodes, and steps to their markers.
class DeviceTables {
 public:
  struct Opening {
    format::DeviceRecord record;
    std::vector<format::ClockReading> readings;
    std::optional<format::DeviceClock> clock;
    bool was_used = false;
  };

  using Openings = std::map<format::DeviceOpening, Opening>;

  DeviceTables(TablesBuilder& builder, SiteNames& sites, GraphTables& graphs, const TickConverter& clock)
      : builder_(builder), sites_(sites), graphs_(graphs), clock_(clock) {}

  void reserve(size_t tasks);
  void define(format::RecordType type, format::ByteReader in);
  RecordedTasks& tasks() { return tasks_; }
  LaunchList& launches() { return launches_; }
  // For any other extra.
  void add(format::Extra type, format::ByteReader in, const HostPlace& origin);
  // After the host's steps have been added.
  void finish();

  // For a survey, which keeps no task. An opening that it asks for counts as used. The times come after
  // finish().
  const format::DeviceRecord* device_of(format::DeviceOpening opening);
  int64_t host_time_ns(format::DeviceOpening opening, uint64_t ticks) const;
  const Openings& openings() const { return openings_; }
  // In place of finish(), with the clocks that the survey found.
  void finish_piece(const Openings& openings);

 private:
  using Launch = LaunchList::Launch;
  static constexpr size_t kFormsAtHand = 1 << 13;

  // What the tasks of one form share.
  struct Form {
    size_t number = SIZE_MAX;
    Opening* opening = nullptr;  // none if its definition is lost
    int64_t stream = 0, bytes = kUnknown;
    StringId name{};
    TaskClass task_class = TaskClass::compute;
    bool has_id = false;
    bool blocks_its_call = false;
    bool has_more = false;  // for add_more()
    uint32_t id = 0, generation = 0;
    format::SiteId origin = 0;
    GeometryId geometry = GeometryId::none;
    std::string_view counters;
  };

  void add_data(const format::DataPiece& piece, const HostPlace& origin);
  void finish_tasks();
  // It is valid until the next call.
  const Form& form_of(const RecordedTasks::Task& task) {
    Form& form = forms_[task.form % kFormsAtHand];
    if (form.number != task.form) [[unlikely]]
      form = read_form(task.form);
    return form;
  }
  Form read_form(size_t number);
  // Leaves those that have a device and times, with those in the host's nanoseconds, and in order. Gives the
  // back ends and launch ids of the untimed.
  std::vector<std::pair<uint32_t, uint64_t>> time_tasks();
  void add_more(TaskId task, const Form& form, int64_t monotonic_ns, Launch* launch);
  TaskNode node_of(const Form& form, int64_t monotonic_ns, Launch* launch);
  OriginId origin_row(format::SiteId site, int64_t monotonic_ns);

  TablesBuilder& builder_;
  SiteNames& sites_;
  GraphTables& graphs_;
  const TickConverter& clock_;
  Openings openings_;
  LaunchList launches_;
  RecordedTasks tasks_;
  std::vector<Form> forms_;
  std::unordered_map<format::SiteId, OriginId> origins_;
  uint64_t guesses_ = 0;
  StreamSteps steps_;
  std::unordered_map<uint32_t, TaggedData> partial_data_;  // by writer
};

}  // namespace opscope

#pragma once

#include <string>

#include "import/ranges/step_ranges.hpp"
#include "model/builder.hpp"

// What rocprofv3's three forms have in common.
namespace opscope::rocprof {

inline constexpr std::string_view kProducer = "rocprofv3";

struct HostRecord {
  std::string_view domain;     // such as HIP_RUNTIME_API or MARKER_CORE_API
  std::string_view operation;  // such as hipLaunchKernel or roctxMarkA; the tables have none for a marker
  std::string_view message;    // of a marker
  Interval time;
  int64_t correlation = 0;
};

struct DeviceRecord {
  std::string_view name;
  bool is_copy = false;
  Interval time;
  int32_t device = 0;
  int64_t stream = 0, queue = 0, correlation = 0, bytes = kUnknown;
  std::array<int64_t, 3> work_items{}, workgroup{};
  int64_t registers = 0, shared_bytes = 0;
};

// Whether it is a ROCTx range or mark, and whether it is of use at all.
bool is_marker(std::string_view domain);
bool is_event(const HostRecord& record);
// Empty for what is no range.
std::string_view range_name(const HostRecord& record);

void add_record(const HostRecord& record, ThreadId thread, TablesBuilder& builder);
void add_record(const DeviceRecord& record, TablesBuilder& builder);

// One process's records, for the forms that are read whole.
class ProcessRecords {
 public:
  ProcessRecords() : builder_(std::string(kProducer)) {}

  TablesBuilder& builder() { return builder_; }
  // The first that is given holds.
  void set_pid(int64_t pid) { pid_ = pid_.value_or(pid); }

  void add(const HostRecord& record, int64_t tid);
  void add(const DeviceRecord& record) { add_record(record, builder_); }
  Tables finish(std::string_view host) &&;

 private:
  struct Range {
    std::string_view domain, operation, message;  // in the builder's strings
    Interval time;
    int64_t tid;
  };

  TablesBuilder builder_;
  std::optional<int64_t> pid_;
  std::vector<Range> ranges_;
  StepRanges steps_;
};

}  // namespace opscope::rocprof

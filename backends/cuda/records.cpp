#include "records.hpp"

#include <algorithm>

namespace opscope::cuda {
namespace {

// CUDA 12.0's. CUPTI fills its own newest, which only append to these.
using Kernel = CUpti_ActivityKernel9;
using Copy = CUpti_ActivityMemcpy5;
using PeerCopy = CUpti_ActivityMemcpyPtoP4;
using Fill = CUpti_ActivityMemset4;

template <typename Visit>
void visit_record(const CUpti_Activity& record, Visit visit) {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
    case CUPTI_ACTIVITY_KIND_KERNEL:
      return visit(reinterpret_cast<const Kernel&>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return visit(reinterpret_cast<const Copy&>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return visit(reinterpret_cast<const PeerCopy&>(record));
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return visit(reinterpret_cast<const Fill&>(record));
    default:
      return;
  }
}

uint64_t start_of(const CUpti_Activity* record) {
  uint64_t start = 0;
  visit_record(*record, [&](const auto& timed) { start = timed.start; });
  return start;
}

opscope_geometry geometry_of(const Kernel& kernel) {
  const auto size = [](int32_t number) { return static_cast<uint32_t>(number); };
  return {{size(kernel.gridX), size(kernel.gridY), size(kernel.gridZ)},
          {size(kernel.blockX), size(kernel.blockY), size(kernel.blockZ)},
          kernel.registersPerThread,
          size(kernel.staticSharedMemory) + size(kernel.dynamicSharedMemory)};
}

}  // namespace

template <typename Record>
void RecordReader::report(const Record& record, TaskName& name, opscope_task task, const Window& window) {
  task.launch = launch_id(record.correlationId);
  if (record.graphNodeId != 0) {
    task.origin = nodes_.origin_of(record.graphNodeId);
    if (nodes_.distrusts_ids()) {
      const uint32_t correlation = nodes_.launch_of(record.graphId, record.graphNodeId, record.correlationId);
      task.launch = correlation != 0 ? launch_id(correlation) : 0;
    }
  }
  task.device = gpus_.number_of(record.deviceId);
  if (opscope_is_recording_device(task.device) == 0) return;
  if (window.is_last && record.end == 0) {
    opscope_report_loss(task.device, 1);
    return;
  }
  if (record.start != 0 && window.wanted_from_ns != 0 &&
      window.clock.ns_at(record.start) < window.wanted_from_ns)
    return;
  if (const int64_t start_ns = window.ns_at(record.start); start_ns > 0 && record.start <= record.end) {
    task.start_ticks = static_cast<uint64_t>(start_ns);
    task.end_ticks = static_cast<uint64_t>(window.ns_at(record.end));
    load_.add(start_ns, std::max(start_ns, static_cast<int64_t>(task.end_ticks)), record.graphNodeId != 0,
              name.task_class == OPSCOPE_TASK_COMMUNICATION);
  }
  task.struct_size = sizeof task;
  task.task_class = name.task_class;
  task.stream = record.streamId;
  task.name = name.text.data();
  task.name_length = name.text.size();
  task.name_site = &name.site;
  opscope_report_task(&task);
}

void RecordReader::read_record(const CUpti_Activity& any, const Window& window) {
  visit_record(any, [&]<typename Record>(const Record& record) {
    if constexpr (std::is_same_v<Record, Kernel>) {
      report(record, names_.of_kernel(record.name), {.geometry = geometry_of(record)}, window);
    } else if constexpr (!std::is_same_v<Record, Fill>) {
      report(record, names_.of_copy(record.copyKind, record.srcKind, record.dstKind), {.bytes = record.bytes},
             window);
    } else if (const uint64_t marker =
                   record.graphNodeId == 0 ? gpus_.take_marker(record.correlationId) : 0) {
      opscope_report_marker(gpus_.number_of(record.deviceId), marker,
                            static_cast<uint64_t>(window.ns_at(record.start)));
    } else {
      report(record, names_.of_fill(record.memoryKind), {.bytes = record.bytes}, window);
    }
  });
}

void RecordReader::read(uint8_t* buffer, size_t bytes, const Window& window) {
  const std::scoped_lock lock(mutex_, nodes_.mutex());
  in_order_.clear();
  // Only CUPTI knows how long its records are.
  CUptiResult result = CUPTI_SUCCESS;
  for (CUpti_Activity* record = nullptr;
       (result = cupti_.next_record(buffer, bytes, &record)) == CUPTI_SUCCESS;) {
    if (nodes_.distrusts_ids()) {
      in_order_.push_back(record);
    } else {
      read_record(*record, window);
    }
  }
  if (result != CUPTI_ERROR_MAX_LIMIT_REACHED && bytes > 0) {
    // Nothing tells how many records follow it.
    opscope_report_loss(gpus_.number_of(0), 1);
    static std::once_flag told;
    std::call_once(
        told, opscope_report_fault,
        "more CUDA tasks may be missing than are counted: CUPTI gave a record that it could not read");
  }
  if (!std::ranges::is_sorted(in_order_, {}, start_of)) std::ranges::sort(in_order_, {}, start_of);
  for (const CUpti_Activity* record : in_order_) read_record(*record, window);
  are_launches_costly_ = load_.is_costly();
}

}  // namespace opscope::cuda

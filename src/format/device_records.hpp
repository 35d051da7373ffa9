#pragma once

#include <optional>
#include <string>

#include "format/records.hpp"

// What is stored of devices and their work. Host times here are CLOCK_MONOTONIC's, not ticks.
namespace opscope::format {

// One opening of a device, up to its reset. It has a clock and task ids of its own. 0 is the host.
using DeviceOpening = uint32_t;

struct DeviceRecord {
  DeviceOpening opening = 0;
  int32_t device = 0;
  uint32_t backend = 0;
  uint64_t ticks_per_second = 0;
  std::string name;
};

// A time in which devices' tasks could not be reported. A second record, with the same beginning, ends it.
struct GapRecord {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;  // 0 while it lasts
  std::string cause;
};

// The cause of a gap in which the recorder chose to leave out operators and tasks, outside any step.
inline constexpr std::string_view kLightCause = "light mode";

// The device's clock read `ticks` between the two host times.
struct ClockReading {
  DeviceOpening opening = 0;
  uint64_t ticks = 0;
  int64_t before_ns = 0;
  int64_t after_ns = 0;
};

// A node by its graph's id, which stands for whichever graph has that id at the time.
struct NodeName {
  uint32_t graph = 0;
  uint32_t node = 0;
};

struct LaunchRecord {
  uint32_t backend = 0;
  uint64_t id = 0;
  std::optional<NodeName> node;
  bool begins_run = false;  // it is the first launch in its node's scope
};

// The grid, the block, the registers and the shared bytes, as in opscope_geometry.
using Geometry = std::array<uint32_t, 8>;

inline bool are_times(uint64_t start_ticks, uint64_t end_ticks) {
  return end_ticks != 0 && end_ticks >= start_ticks;
}

// A label follows it, and then, to the end, a label and a real for each hardware counter.
struct TaskRecord {
  static constexpr size_t kMostBytes = 1 + 8 + 7 * kMostNumberBytes + 9 * 5;
  static constexpr uint8_t kHasGeometry = 0x80;
  static constexpr uint8_t kHasOrigin = 0x40;

  DeviceOpening opening = 0;
  uint8_t task_class = 0;
  bool has_id = false;
  int64_t stream = 0;
  uint64_t start_ticks = 0;
  uint64_t end_ticks = 0;
  uint64_t launch = 0;
  uint64_t bytes = 0;
  uint32_t id = 0;
  uint32_t generation = 0;
  SiteId origin = 0;
  Geometry geometry{};  // none if its first number is 0

  bool is_timed() const { return are_times(start_ticks, end_ticks); }
};

// A marker that was queued for a point of a step. Its time comes later, in a MarkerRecord.
struct StreamStepRecord {
  DeviceOpening opening = 0;
  uint64_t marker = 0;
  uint64_t serial = 0;  // counts the steps of an opening from 0
  int64_t index = 0;
  uint32_t point = 0;
};

struct MarkerRecord {
  DeviceOpening opening = 0;
  uint64_t marker = 0;
  uint64_t ticks = 0;
};

// A piece of one report of tagged data. A report's pieces follow each other on its thread.
struct DataPiece {
  int32_t device = 0;
  uint64_t offset = 0;
  uint64_t total_bytes = 0;
  std::string_view tag;
  std::string_view bytes;
};

void append_record(std::string& payload, const DeviceRecord& device);
DeviceRecord read_device(ByteReader in);
void append_record(std::string& payload, const GapRecord& gap);
GapRecord read_gap(ByteReader in);

// This runs for every task, so it checks for no room. `out` must have kMostBytes.
inline char* put_task(char* out, const TaskRecord& task) {
  *out++ = static_cast<char>(task.task_class << 1 | (task.has_id ? 1 : 0) |
                             (task.geometry[0] != 0 ? TaskRecord::kHasGeometry : 0) |
                             (task.origin != 0 ? TaskRecord::kHasOrigin : 0));
  std::memcpy(out, &task.start_ticks, 8);
  out = put_number(out + 8, zigzag(static_cast<int64_t>(task.end_ticks - task.start_ticks)));
  out = put_number(put_number(out, task.opening), zigzag(task.stream));
  out = put_number(put_number(out, task.launch), task.bytes);
  if (task.has_id) out = put_number(put_number(out, task.id), task.generation);
  if (task.origin != 0) out = put_number(out, task.origin);
  if (task.geometry[0] == 0) return out;
  for (const uint32_t number : task.geometry) out = put_number(out, number);
  return out;
}

// `out` must have room for five numbers.
inline char* put_launch(char* out, const LaunchRecord& launch) {
  out = put_number(put_number(out, launch.backend), launch.id);
  out = put_number(out, !launch.node ? 0 : launch.begins_run ? 2 : 1);
  return launch.node ? put_number(put_number(out, launch.node->graph), launch.node->node) : out;
}

template <typename Sink>
void write(ByteWriter<Sink>& out, const ClockReading& reading) {
  out.number(reading.opening).number(reading.ticks).signed_number(reading.before_ns);
  out.number(static_cast<uint64_t>(reading.after_ns) - static_cast<uint64_t>(reading.before_ns));
}

template <typename Sink>
void write(ByteWriter<Sink>& out, const StreamStepRecord& step) {
  out.number(step.opening)
      .number(step.marker)
      .number(step.serial)
      .signed_number(step.index)
      .number(step.point);
}

template <typename Sink>
void write(ByteWriter<Sink>& out, const MarkerRecord& marker) {
  out.number(marker.opening).number(marker.marker).number(marker.ticks);
}

template <typename Sink>
void write(ByteWriter<Sink>& out, const DataPiece& piece) {
  out.signed_number(piece.device)
      .number(piece.offset)
      .number(piece.total_bytes)
      .text(piece.tag)
      .text(piece.bytes);
}

// What follows a task's launch. `head` is its first byte.
inline void read_task_details(uint8_t head, ByteReader& in, TaskRecord& task) {
  task.task_class = static_cast<uint8_t>(head >> 1 & 0x1F);
  task.has_id = (head & 1) != 0;
  task.bytes = in.number();
  task.id = task.generation = task.origin = 0;
  task.geometry = {};
  if (task.has_id) {
    task.id = read_small(in);
    task.generation = read_small(in);
  }
  if ((head & TaskRecord::kHasOrigin) != 0) task.origin = read_small(in);
  if ((head & TaskRecord::kHasGeometry) != 0) {
    for (uint32_t& number : task.geometry) number = read_small(in);
  }
}

// A record is large, so it is filled where it is to stay.
inline void read_task(ByteReader& in, TaskRecord& task) {
  const uint8_t head = in.byte();
  task.start_ticks = in.fixed();
  task.end_ticks = task.start_ticks + static_cast<uint64_t>(in.signed_number());
  task.opening = read_small(in);
  task.stream = in.signed_number();
  task.launch = in.number();
  read_task_details(head, in, task);
}

inline void read_launch(ByteReader in, LaunchRecord& launch) {
  launch.backend = read_small(in);
  launch.id = in.number();
  if (const uint64_t form = in.number(); form != 0) {
    launch.node = {read_small(in), read_small(in)};
    launch.begins_run = form == 2;
  }
}

ClockReading read_clock_reading(ByteReader in);
StreamStepRecord read_stream_step(ByteReader in);
MarkerRecord read_marker(ByteReader in);
DataPiece read_data_piece(ByteReader in);

}  // namespace opscope::format

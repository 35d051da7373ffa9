#pragma once

#include <array>
#include <functional>
#include <optional>

#include "format/device_records.hpp"
#include "model/builder.hpp"

namespace opscope {

// Puts together the steps that markers on a device's streams have timed, in bounded memory.
class StreamSteps {
 public:
  struct Point {
    format::StreamStepRecord record;
    ThreadId thread{};
    int64_t queued_ns = 0;
    uint64_t ticks = 0;  // when the device passed its marker; 0 if that is not known
  };
  // A time of an opening's clock on the host's, or nothing if its definition is lost.
  using Clock = std::function<std::optional<int64_t>(format::DeviceOpening, uint64_t ticks)>;

  void add(const Point& point) { points_.push_back(point); }
  void add(const format::MarkerRecord& marker) { markers_.push_back(marker); }
  // Joins each to the step that the host or another stream has of it, or else adds it.
  void finish(const Clock& clock, TablesBuilder& builder);

 private:
  void time_points();

  PackedRows<Point> points_;
  PackedRows<format::MarkerRecord> markers_;
};

}  // namespace opscope

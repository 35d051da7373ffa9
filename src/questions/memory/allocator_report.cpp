#include "questions/memory/allocator_report.hpp"

#include <fmt/format.h>

#include "report/source_text.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

std::string size_text(int64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

int64_t unused_bytes(const MemoryUse::Reserve& reserve) {
  return std::max<int64_t>(reserve.reserved_bytes - reserve.allocated_bytes, 0);
}

double fragmentation_of(const MemoryUse::Reserve& reserve) {
  return reserve.reserved_bytes > 0
             ? static_cast<double>(reserve.stranded_bytes) / static_cast<double>(reserve.reserved_bytes)
             : 0;
}

// The allocator asks for whole segments, of up to this much more than a request.
constexpr int64_t kSegmentSlackBytes = 20 << 20;

bool device_had_room(const MemoryUse::Failure& failure) {
  return failure.requested_bytes <= failure.device_free_bytes - kSegmentSlackBytes;
}

bool failed_by_fragmentation(const MemoryUse::Failure& failure) {
  return !device_had_room(failure) && failure.reserve.stranded_bytes > 0 &&
         failure.requested_bytes - unused_bytes(failure.reserve) <=
             std::max<int64_t>(failure.device_free_bytes, 0);
}

void put_reserve(JsonAnswer& json, const MemoryUse::Reserve& reserve) {
  json.put("reserved_bytes", reserve.reserved_bytes);
  json.put("allocated_bytes", reserve.allocated_bytes);
  json.put("stranded_bytes", reserve.stranded_bytes);
  json.put("fragmentation", fragmentation_of(reserve));
  json.put("largest_free_bytes", reserve.largest_free_bytes);
  json.put("segments", reserve.segments);
}

}  // namespace

std::string failure_text(const MemoryUse::Allocator& allocator, const Terminal& terminal) {
  if (allocator.failures.empty()) return "";
  const MemoryUse::Failure& failure = allocator.failures.back();
  const MemoryUse::Reserve& reserve = failure.reserve;
  const std::string text = fmt::format(
      "Out of memory{}: {} was asked for{}, with {} allocated of {} reserved{}. The largest free block was "
      "{}. {}",
      allocator.failures.size() > 1 ? ", the last of several times" : "", size_text(failure.requested_bytes),
      failure.source ? " in " + frame_text(*failure.source) : "", size_text(reserve.allocated_bytes),
      size_text(reserve.reserved_bytes),
      failure.device_free_bytes >= 0 ? " and " + size_text(failure.device_free_bytes) + " free on the device"
                                     : "",
      size_text(reserve.largest_free_bytes),
      device_had_room(failure) ? "The device had room, so look for a limit on the process, such as "
                                 "set_per_process_memory_fraction."
      : failed_by_fragmentation(failure)
          ? "Enough was free, but in pieces: set the allocator's expandable_segments:True, if that is not on "
            "yet."
          : "It would not have fitted with no fragmentation either, so less must be held.");
  return terminal.paint(Ink::yellow, wrap(printable(text), terminal.width)) + "\n\n";
}

std::string reserve_text(const MemoryUse::Allocator& allocator, const Terminal& terminal) {
  constexpr size_t kIndent = 17;
  const MemoryUse::Reserve& end = allocator.at_end;
  const auto line = [&](std::string_view lead, const std::string& words) {
    return terminal.paint(Ink::dim, fmt::format("  {:<{}}", lead, kIndent - 2)) +
           wrap(words, terminal.width, kIndent) + '\n';
  };
  return fmt::format("{}  {} at the most, and {} at the peak\n", terminal.paint(Ink::bold, "Reserved"),
                     size_text(allocator.peak_reserved_bytes), size_text(allocator.reserved_at_peak_bytes)) +
         line("at the end", fmt::format("{} in {}, of which {} is allocated", size_text(end.reserved_bytes),
                                        format_counted(static_cast<uint64_t>(end.segments), "segment"),
                                        size_text(end.allocated_bytes))) +
         line("fragmentation",
              fmt::format("{:.0f}%: {} is free and cannot be given back; the largest free block is {}",
                          100 * fragmentation_of(end), size_text(end.stranded_bytes),
                          size_text(end.largest_free_bytes)));
}

void put_holding_lines(JsonAnswer& json, const MemoryUse& use) {
  constexpr size_t kMostLines = 8;
  json.begin_array("holders");
  for (size_t at = 0; at < std::min(use.holders.size(), kMostLines); ++at) {
    const std::optional<Source>& source = use.holders[at].place.source;
    json.put_list({},
                  std::array<Cell, 2>{source ? frame_text(*source) : "(no stack)", use.holders[at].bytes});
  }
  if (use.earlier_bytes > 0)
    json.put_list({}, std::array<Cell, 2>{"(before the trace begins)", use.earlier_bytes});
  json.end();
}

void put_allocator(JsonAnswer& json, const MemoryUse::Allocator& allocator) {
  json.put("peak_reserved_bytes", allocator.peak_reserved_bytes);
  json.put("reserved_at_peak_bytes", allocator.reserved_at_peak_bytes);
  json.begin_object("at_end");
  put_reserve(json, allocator.at_end);
  json.end();
  json.begin_array("failures");
  for (const MemoryUse::Failure& failure : allocator.failures) {
    json.begin_object();
    json.put("time_ns", failure.time_ns);
    json.put("requested_bytes", failure.requested_bytes);
    json.put("device_free_bytes", failure.device_free_bytes >= 0 ? Cell(failure.device_free_bytes) : Cell());
    json.put("by_fragmentation", failed_by_fragmentation(failure));
    put_reserve(json, failure.reserve);
    if (failure.source) {
      json.begin_object("source");
      put_source(json, *failure.source);
      json.end();
    } else {
      json.put("source", Cell());
    }
    put_stack(json, failure.stack);
    json.end();
  }
  json.end();
}

}  // namespace opscope

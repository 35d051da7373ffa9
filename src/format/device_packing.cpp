#include "format/device_packing.hpp"

#include <algorithm>
#include <utility>

namespace opscope::format {
namespace {

// An Extra::task, whose form lies on both sides of its three numbers.
struct TaskParts {
  explicit TaskParts(ByteReader in) : head(in.raw(1)), start_ticks(in.fixed()) {
    end_ticks = start_ticks + static_cast<uint64_t>(in.signed_number());
    const char* const first = in.rest().data();
    in.number();
    in.number();
    opening_and_stream = {first, in.rest().data()};
    launch = in.number();
    details = in.rest();
  }

  size_t form_bytes() const { return head.size() + opening_and_stream.size() + details.size(); }
  char* put_form(char* out) const {
    for (const std::string_view part : {head, opening_and_stream, details})
      out = std::ranges::copy(part, out).out;
    return out;
  }

  std::string_view head, opening_and_stream, details;
  uint64_t start_ticks, end_ticks = 0, launch = 0;
};

uint64_t difference(uint64_t value, uint64_t before) { return zigzag(static_cast<int64_t>(value - before)); }

char* put_extra_head(char* out, Extra type, size_t bytes) {
  *out++ = static_cast<char>(type);
  return put_number(out, bytes);
}

}  // namespace

SplitTask split_task(std::string_view bytes, std::string& buffer) {
  const TaskParts task{ByteReader(bytes)};
  buffer.resize(task.form_bytes());
  task.put_form(buffer.data());
  return {task.start_ticks, task.end_ticks, task.launch, buffer};
}

[[gnu::flatten]] char* DevicePacking::pack_task(std::string_view bytes, char* out, char*& tails) {
  const TaskParts task{ByteReader(bytes)};
  tails = put_number(tails, difference(task.start_ticks, std::exchange(task_end_ticks_, task.end_ticks)));
  tails = put_number(tails, difference(task.end_ticks, task.start_ticks));
  const uint64_t launch = difference(task.launch, std::exchange(task_launch_, task.launch));
  out = put_extra_head(out, Extra::packed_task, number_bytes(launch) + task.form_bytes());
  return task.put_form(put_number(out, launch));
}

[[gnu::flatten]] char* DevicePacking::pack_launch(std::string_view bytes, char* out) {
  ByteReader in(bytes);
  const uint64_t backend = in.number(), id = in.number();
  const uint64_t change = difference(id, std::exchange(launch_id_, id));
  const size_t size = number_bytes(backend) + number_bytes(change) + in.rest().size();
  out = put_number(put_number(put_extra_head(out, Extra::packed_launch, size), backend), change);
  return std::ranges::copy(in.rest(), out).out;
}

}  // namespace opscope::format

// The gaps of opscope/backend.h. A gap's id is the time of its beginning. It is a definition, so it outlasts
// flight mode's rotation and is never dropped.

#include <opscope/backend.h>

#include "format/device_records.hpp"
#include "recorder/write/this_thread.hpp"

using namespace opscope;
using namespace opscope::recorder;

namespace {

std::string payload_of(const format::GapRecord& gap) {
  std::string payload;
  append_record(payload, gap);
  return payload;
}

}  // namespace

opscope_gap opscope_gap_begin(const char* cause) {
  opscope_gap gap{0};
  attempt([&] {
    StateLock lock;
    static int64_t last_ns = 0;
    last_ns = std::max(last_ns + 1, clock_ns(CLOCK_MONOTONIC));
    stand(lock, {format::RecordType::device_gap, static_cast<uint64_t>(last_ns)},
          payload_of({last_ns, 0, std::string(text_or_empty(cause).substr(0, 256))}));
    gap.id = static_cast<uint64_t>(last_ns);
  });
  return gap;
}

void opscope_gap_end(opscope_gap gap) {
  if (gap.id == 0) return;
  attempt([&] {
    StateLock lock;
    withdraw(lock, {format::RecordType::device_gap, gap.id},
             payload_of({static_cast<int64_t>(gap.id), clock_ns(CLOCK_MONOTONIC)}));
  });
}

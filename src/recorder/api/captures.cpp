// The captures of opscope/backend.h. An origin is a site that names a scope's site and the origin around it,
// so it lasts as sites do: through every recording of the process.

#include <opscope/backend.h>

#include "recorder/write/this_thread.hpp"

using namespace opscope;
using namespace opscope::recorder;

namespace {

void change_captures(int change) {
  attempt([&] {
    {
      StateLock lock;
      count_captures(lock, change);
    }
    tell_kind_watchers();
  });
}

}  // namespace

void opscope_capture_begin() { change_captures(1); }

void opscope_capture_end() { change_captures(-1); }

opscope_origin opscope_capture_origin(opscope_scope own) {
  opscope_origin origin = 0;
  if (this_thread_writer == nullptr) return origin;
  attempt([&] {
    if (!is_current(this_thread_writer)) this_thread_writer->leave();
    for (const format::SiteId site : this_thread_writer->open_sites(own.id)) {
      std::string definition;
      format::ByteWriter(definition)
          .number(OPSCOPE_KIND_USER)
          .text("")
          .number(static_cast<uint64_t>(format::ValueTag::origin))
          .number(origin)
          .number(site);
      const format::SiteId inner = site_table().intern(definition, SiteTable::Priority::shape);
      if (inner == 0) {
        if (is_current(this_thread_writer)) ++this_thread_writer->recording().pool().header().shortened;
        return;
      }
      origin = inner;
    }
  });
  return origin;
}

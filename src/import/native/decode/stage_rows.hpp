#pragma once

#include "import/native/decode/site_names.hpp"
#include "import/native/decode/tick_converter.hpp"

namespace opscope {

// Adds the row of one stage extra, which `thread` wrote at `time_ns`.
void add_stage_row(TablesBuilder& builder, SiteNames& sites, const TickConverter& clock,
                   format::ByteReader in, ThreadId thread, int64_t time_ns);

}  // namespace opscope

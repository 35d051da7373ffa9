#pragma once

#include "format/bytes.hpp"
#include "model/builder.hpp"

namespace opscope {

void add_request_row(TablesBuilder& builder, format::ByteReader in, ThreadId thread, int64_t time_ns);

}  // namespace opscope

#include "import/native/decode/request_rows.hpp"

#include "format/layout.hpp"

namespace opscope {

void add_request_row(TablesBuilder& builder, format::ByteReader in, ThreadId thread, int64_t time_ns) {
  using Type = RequestEvent::Type;
  static_assert(index_of(format::RequestEvent::end) == index_of(Type::end));
  RequestEvent row{.time_ns = time_ns, .thread = thread, .id = in.number()};
  const uint64_t type = in.number();
  if (type > index_of(Type::end)) return;
  row.type = static_cast<Type>(type);
  row.value = static_cast<uint32_t>(std::min<uint64_t>(in.number(), UINT32_MAX));
  if (row.type == Type::begin) {
    row.age_ns = static_cast<int64_t>(std::min<uint64_t>(in.number(), kTimeLimitNs));
    row.name = builder.intern(in.text());
  }
  builder.tables().request_events.push_back(row);
}

}  // namespace opscope

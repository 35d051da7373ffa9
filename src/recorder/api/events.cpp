// opscope/c/events.h, but for steps. No exception passes it, and the hot paths end here.

#include "recorder/write/nvtx.hpp"
#include "recorder/write/spans.hpp"
#include "recorder/write/this_thread.hpp"

using namespace opscope;
using namespace opscope::recorder;

namespace {

std::span<const opscope_arg> arguments(const opscope_arg* args, size_t count) {
  return {args, args != nullptr ? count : 0};
}

// A site's state is its number, with the kind that it was made for in the top byte.
constexpr uint32_t kSiteMask = (1 << 24) - 1;

// 0 if the site has not been filled for this kind.
format::SiteId number_of(const opscope_site* site, opscope_kind kind) {
  const uint32_t state = site != nullptr ? __atomic_load_n(&site->state, __ATOMIC_ACQUIRE) : 0;
  return state >> 24 == kind ? state & kSiteMask : 0;
}

void fill(opscope_site* site, opscope_kind kind, format::SiteId number) {
  if (site != nullptr && number != 0) __atomic_store_n(&site->state, kind << 24 | number, __ATOMIC_RELEASE);
}

__attribute__((noinline)) opscope_scope begin_unrecorded(const opscope_site* site, opscope_kind kind,
                                                         std::string_view name,
                                                         std::span<const opscope_arg> args = {}) {
  return {while_capturing(kind, [&](ThreadWriter& writer) {
    const format::SiteId known = number_of(site, kind);
    return writer.begin_unrecorded(known != 0 ? known : writer.site_alone(site_table(), kind, name, args));
  })};
}

__attribute__((noinline)) opscope_scope begin_slowly(opscope_site* site, opscope_kind kind, const char* name,
                                                     size_t length) {
  if (!is_recorded(kind)) return begin_unrecorded(site, kind, text_of(name, length));
  return {with_writer([&](ThreadWriter& writer) {
    if (const format::SiteId known = number_of(site, kind))
      return writer.begin({known}, text_of(name, length));
    const format::Label label = writer.label(site_table(), kind, text_of(name, length));
    fill(site, kind, label.site);
    return writer.begin_quickly(label, text_of(name, length));
  })};
}

__attribute__((noinline)) opscope_scope begin_with_label(opscope_kind kind, const char* name, size_t length,
                                                         const opscope_arg* args, size_t arg_count) {
  if (!is_recorded(kind))
    return begin_unrecorded(nullptr, kind, text_of(name, length), arguments(args, arg_count));
  return {with_writer([&](ThreadWriter& writer) {
    return writer.begin_quickly(
        writer.label(site_table(), kind, text_of(name, length), arguments(args, arg_count)),
        text_of(name, length));
  })};
}

__attribute__((noinline)) void end_slowly(uint64_t token) {
  if (ThreadWriter::is_unrecorded(token)) {
    if (this_thread_writer != nullptr) this_thread_writer->end_unrecorded(token);
    return;
  }
  // Its recording has ended, and with it the scopes that NVTX still has open.
  if (this_thread_writer != nullptr && !is_current(this_thread_writer))
    attempt([] { this_thread_writer->leave(); });
  with_writer([&](ThreadWriter& writer) { writer.end(token); }, MayOpen::no);
}

void emit_point(format::Extra type, std::string_view name, std::optional<double> value) {
  if (!keeps_events()) return;
  record_extra(type, [&](ThreadWriter& writer, auto& out) {
    write(out, writer.label(site_table(), OPSCOPE_KIND_USER, name));
    if (value) out.real(*value);
    if (!value && writer.recording().mirrors_to_nvtx()) nvtx::mark(name);
  });
}

}  // namespace

opscope_scope opscope_begin_site(opscope_site* site, opscope_kind kind, const char* name, size_t length) {
  ThreadWriter* const writer = this_thread_writer;
  if (site != nullptr && is_current(writer) && is_recorded(kind)) [[likely]] {
    const uint32_t number = __atomic_load_n(&site->state, __ATOMIC_ACQUIRE) ^ kind << 24;
    ThreadWriter::Token token = 0;
    if (number - 1 < kSiteMask && writer->try_begin(number, token)) [[likely]]
      return {token};
  }
  return begin_slowly(site, kind, name, length);
}

int opscope_describe_site(opscope_site* site, opscope_kind kind, const char* name, size_t length,
                          const opscope_arg* args, size_t arg_count) {
  if (site == nullptr || !is_recorded(kind)) return 0;
  return with_writer([&](ThreadWriter& writer) {
    const format::Label label =
        writer.label(site_table(), kind, text_of(name, length), arguments(args, arg_count));
    if (!label.is_site_alone()) return 0;
    fill(site, kind, label.site);
    return 1;
  });
}

opscope_scope opscope_begin(opscope_kind kind, const char* name, size_t length, const opscope_arg* args,
                            size_t arg_count) {
  if (ThreadWriter* const writer = this_thread_writer;
      arg_count == 0 && is_current(writer) && is_recorded(kind)) {
    const format::SiteId site = writer->known_site(kind, text_of(name, length));
    if (ThreadWriter::Token token = 0; site != 0 && writer->try_begin(site, token)) [[likely]]
      return {token};
  }
  return begin_with_label(kind, name, length, args, arg_count);
}

// It need not look at the generation: after a stop, the old chunk is memory that nobody reads.
void opscope_end(opscope_scope scope) {
  ThreadWriter* const writer = this_thread_writer;
  if (scope.id == 0 || (writer != nullptr && writer->try_end(scope.id))) [[likely]]
    return;
  end_slowly(scope.id);
}

void opscope_past_scope(opscope_kind kind, const char* name, size_t length, const opscope_arg* args,
                        size_t arg_count, int64_t start_ns, int64_t end_ns) {
  if (!is_recorded(kind)) return;
  with_writer([&](ThreadWriter& writer) {
    writer.add_past(writer.label(site_table(), kind, text_of(name, length), arguments(args, arg_count)),
                    text_of(name, length), writer.recording().ticks_at(start_ns),
                    writer.recording().ticks_at(end_ns));
  });
}

void opscope_push(opscope_kind kind, const char* name, size_t length) {
  try {
    ThreadWriter::Caller& caller = own_writer().caller();
    if (caller.pushed.size() == caller.pushed.capacity()) {
      const HostGuard guard;
      caller.pushed.reserve(2 * caller.pushed.size() + 16);
    }
    // Only scopes that are recorded take room, so pushes that are never popped cost nothing while it is off.
    const uint64_t scope = opscope_begin(kind, name, length, nullptr, 0).id;
    ++caller.push_depth;
    if (scope != 0) caller.pushed.emplace_back(caller.push_depth, scope);
  } catch (const std::exception&) {
    count_out_of_memory();
  }
}

opscope_status opscope_pop() {
  if (this_thread_writer == nullptr || this_thread_writer->caller().push_depth == 0) {
    return attempt(
        [] { throw Failure(OPSCOPE_ERROR_MISMATCH, "opscope_pop has no opscope_push on this thread"); });
  }
  ThreadWriter::Caller& caller = this_thread_writer->caller();
  if (!caller.pushed.empty() && caller.pushed.back().first == caller.push_depth) {
    opscope_end({caller.pushed.back().second});
    caller.pushed.pop_back();
  }
  --caller.push_depth;
  return OPSCOPE_OK;
}

opscope_async opscope_async_begin(opscope_kind kind, const char* name, size_t length, const opscope_arg* args,
                                  size_t arg_count) {
  if (!is_recorded(kind)) return {0};
  return {with_writer([&](ThreadWriter& writer) {
    const format::Label label =
        writer.label(site_table(), kind, text_of(name, length), arguments(args, arg_count));
    const uint64_t id = begin_span(writer, label, 0, 0, writer.now());
    if (id != 0 && writer.recording().mirrors_to_nvtx()) nvtx::begin(id, text_of(name, length));
    return id;
  })};
}

void opscope_async_end(opscope_async scope) {
  if (scope.id == 0) return;
  if (nvtx::has_begun_any()) attempt([&] { nvtx::end(scope.id); });
  with_writer(
      [&](ThreadWriter& writer) {
        const uint64_t ticks = writer.now();
        if (const std::optional<format::Span> span = take_span(writer, scope.id))
          emit_span_end(writer, *span, ticks);
      },
      MayOpen::no);
}

void opscope_backward_of(opscope_site* site, const char* name, size_t length) {
  if (!is_recorded(OPSCOPE_KIND_MODULE)) return;
  with_writer([&](ThreadWriter& writer) {
    format::Label label{number_of(site, OPSCOPE_KIND_MODULE)};
    if (label.site == 0) label = writer.label(site_table(), OPSCOPE_KIND_MODULE, text_of(name, length));
    fill(site, OPSCOPE_KIND_MODULE, label.site);
    // If this is dropped, the scope is still kept or counted.
    const auto put_label = [&](char* out) { return format::put_plain_label(out, label.site); };
    if (label.is_site_alone() &&
        writer.try_emit(format::Extra::backward_of, format::kMostPlainLabelBytes, put_label))
      return;
    format::ByteWriter out(writer.extra());
    write(out, label);
    writer.emit(format::Extra::backward_of, writer.last_ticks());
  });
}

void opscope_instant(const char* name, size_t length) {
  emit_point(format::Extra::instant, text_of(name, length), std::nullopt);
}

void opscope_counter(const char* name, size_t length, double value) {
  emit_point(format::Extra::counter, text_of(name, length), value);
}

void opscope_set_thread_name(const char* name, size_t length) {
  attempt([&] {
    if (!is_current(this_thread_writer)) own_writer().leave();
    own_writer().set_name(text_of(name, length));
  });
}

void opscope_name_thread(int64_t tid, const char* name, size_t length) {
  attempt([&] {
    std::string payload;
    append_filled(payload, format::RecordType::thread_name,
                  [&](auto& out) { out.signed_number(tid).text(text_of(name, length).substr(0, 63)); });
    StateLock lock;
    static uint64_t named = 0;
    stand(lock, {format::RecordType::thread_name, named++ % 4096}, std::move(payload));
  });
}

void opscope_allocation(int32_t device, uint64_t address, int64_t bytes, int64_t allocated_bytes) {
  if (!keeps_events()) return;
  record_extra(format::Extra::allocation, [&](ThreadWriter&, auto& out) {
    out.signed_number(device).signed_number(bytes).number(address).signed_number(allocated_bytes);
  });
}

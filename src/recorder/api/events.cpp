// opscope/c/events.h. No exception passes it, and the hot paths end here.

#include "recorder/nvtx.hpp"
#include "recorder/spans.hpp"
#include "recorder/stream_steps.hpp"
#include "recorder/this_thread.hpp"

using namespace opscope;
using namespace opscope::recorder;

namespace {

std::span<const opscope_arg> arguments(const opscope_arg* args, size_t count) {
  return {args, args != nullptr ? count : 0};
}

// A site's state is its number, with the kind that it was made for in the top byte.
constexpr uint32_t kSiteMask = (1 << 24) - 1;

__attribute__((noinline)) opscope_scope begin_slowly(opscope_site* site, opscope_kind kind, const char* name,
                                                     size_t length) {
  if (opscope_is_recording_kind(kind) == 0) return {0};
  return {with_writer([&](ThreadWriter& writer) {
    const uint32_t state = site != nullptr ? __atomic_load_n(&site->state, __ATOMIC_ACQUIRE) : 0;
    if (state != 0 && state >> 24 == kind) return writer.begin({state & kSiteMask}, text_of(name, length));
    const format::Label label = writer.label(site_table(), kind, text_of(name, length));
    if (site != nullptr && label.site != 0)
      __atomic_store_n(&site->state, kind << 24 | label.site, __ATOMIC_RELEASE);
    return writer.begin_quickly(label, text_of(name, length));
  })};
}

__attribute__((noinline)) void end_slowly(uint64_t token) {
  // Its recording has ended, and with it the scopes that NVTX still has open.
  if (this_thread_writer != nullptr && !is_current(this_thread_writer))
    attempt([] { this_thread_writer->leave(); });
  with_writer([&](ThreadWriter& writer) { writer.end(token); }, MayOpen::no);
}

std::atomic<bool> has_mirrored = false;

uint64_t mirror_span(ThreadWriter& writer, uint64_t id, std::string_view name) {
  if (id == 0 || !writer.recording().mirrors_to_nvtx()) return id;
  has_mirrored = true;
  nvtx::begin(id, name);
  return id;
}

void end_span(uint64_t id) {
  if (id == 0) return;
  if (has_mirrored.load(std::memory_order_relaxed)) attempt([&] { nvtx::end(id); });
  with_writer([&](ThreadWriter& writer) { recorder::end_span(writer, id, writer.now()); }, MayOpen::no);
}

void emit_point(format::Extra type, std::string_view name, std::optional<double> value) {
  if (opscope_is_recording() == 0) return;
  record_extra(type, [&](ThreadWriter& writer, auto& out) {
    write(out, writer.label(site_table(), OPSCOPE_KIND_USER, name));
    if (value) out.real(*value);
    if (!value && writer.recording().mirrors_to_nvtx()) nvtx::mark(name);
  });
}

}  // namespace

opscope_scope opscope_begin_site(opscope_site* site, opscope_kind kind, const char* name, size_t length) {
  ThreadWriter* const writer = this_thread_writer;
  if (site != nullptr && is_current(writer) && opscope_is_recording_kind(kind) != 0) [[likely]] {
    const uint32_t number = __atomic_load_n(&site->state, __ATOMIC_ACQUIRE) ^ kind << 24;
    ThreadWriter::Token token = 0;
    if (number - 1 < kSiteMask && writer->try_begin(number, token)) [[likely]]
      return {token};
  }
  return begin_slowly(site, kind, name, length);
}

int opscope_describe_site(opscope_site* site, opscope_kind kind, const char* name, size_t length,
                          const opscope_arg* args, size_t arg_count) {
  if (site == nullptr || opscope_is_recording_kind(kind) == 0) return 0;
  return with_writer([&](ThreadWriter& writer) {
    const format::Label label =
        writer.label(site_table(), kind, text_of(name, length), arguments(args, arg_count));
    if (!label.is_site_alone()) return 0;
    __atomic_store_n(&site->state, kind << 24 | label.site, __ATOMIC_RELEASE);
    return 1;
  });
}

opscope_scope opscope_begin(opscope_kind kind, const char* name, size_t length, const opscope_arg* args,
                            size_t arg_count) {
  if (opscope_is_recording_kind(kind) == 0) return {0};
  if (ThreadWriter* const writer = this_thread_writer; arg_count == 0 && is_current(writer)) {
    const format::SiteId site = writer->known_site(kind, text_of(name, length));
    if (ThreadWriter::Token token = 0; site != 0 && writer->try_begin(site, token)) return {token};
  }
  return {with_writer([&](ThreadWriter& writer) {
    return writer.begin_quickly(
        writer.label(site_table(), kind, text_of(name, length), arguments(args, arg_count)),
        text_of(name, length));
  })};
}

// It need not look at the generation: after a stop, the old chunk is memory that nobody reads.
void opscope_end(opscope_scope scope) {
  ThreadWriter* const writer = this_thread_writer;
  if (scope.id == 0 || (writer != nullptr && writer->try_end(scope.id))) [[likely]]
    return;
  end_slowly(scope.id);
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
  if (opscope_is_recording_kind(kind) == 0) return {0};
  return {with_writer([&](ThreadWriter& writer) {
    const format::Label label =
        writer.label(site_table(), kind, text_of(name, length), arguments(args, arg_count));
    return mirror_span(writer, begin_span(writer, label, 0, 0, writer.now()), text_of(name, length));
  })};
}

void opscope_async_end(opscope_async scope) { end_span(scope.id); }

opscope_step opscope_step_begin(int64_t index, const char* label, size_t length, uint32_t flags) {
  if (opscope_is_recording() == 0) return {0};
  return {with_writer([&](ThreadWriter& writer) {
    const format::Label built = writer.label(site_table(), OPSCOPE_KIND_USER, text_of(label, length));
    const uint32_t warmup = (flags & OPSCOPE_STEP_WARMUP) != 0 ? format::Span::kWarmup : 0;
    const uint64_t id = begin_span(writer, built, format::Span::kStep | warmup, index, writer.now());
    return writer.recording().mirrors_to_nvtx() ? mirror_span(writer, id, "step " + std::to_string(index))
                                                : id;
  })};
}

void opscope_step_end(opscope_step step) { end_span(step.id); }

void opscope_step_reach(opscope_step step, opscope_step_point point) {
  if (step.id == 0 || opscope_is_recording() == 0) return;
  record_extra(format::Extra::step_point,
               [&](ThreadWriter&, auto& out) { out.number(step.id).number(point); });
}

void opscope_step_mark() {
  if (opscope_is_recording() == 0) return;
  with_writer([](ThreadWriter& writer) {
    mark_step(writer);
    if (writer.recording().mirrors_to_nvtx()) nvtx::mark("end of a step");
  });
}

opscope_status opscope_stream_step(int32_t device, void* stream, int64_t index, opscope_step_point point) {
  return attempt([&] { queue_step_point(device, stream, index, point); });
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

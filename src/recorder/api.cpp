// The C interface. No exception passes it, and its hot paths end here.

#include <opscope/opscope.h>
#include <pthread.h>

#include "base/kind.hpp"
#include "recorder/control.hpp"
#include "recorder/spans.hpp"

namespace {

using namespace opscope;
using namespace opscope::recorder;

static_assert(static_cast<int>(ScopeKind::python) == OPSCOPE_KIND_PYTHON);

// The library's only thread-local data, so the quickest model costs a late dlopen no more than 8 bytes.
thread_local ThreadWriter* this_thread_writer __attribute__((tls_model("initial-exec"))) = nullptr;
pthread_key_t writer_key;
bool loaded = false;

void delete_writer(void* writer) {
  const HostGuard guard;
  this_thread_writer = nullptr;
  delete static_cast<ThreadWriter*>(writer);
}

__attribute__((constructor)) void load() {
  const HostGuard guard;
  try {
    if (pthread_key_create(&writer_key, delete_writer) != 0)
      throw std::runtime_error("no thread key is left");
    loaded = true;
    on_load();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

__attribute__((destructor)) void unload() {
  const HostGuard guard;
  try {
    if (loaded) recorder::on_exit();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

ThreadWriter& own_writer() {
  if (this_thread_writer == nullptr) {
    const HostGuard guard;
    this_thread_writer = new ThreadWriter;
    pthread_setspecific(writer_key, this_thread_writer);
  }
  return *this_thread_writer;
}

bool is_current(const ThreadWriter* writer) {
  return writer != nullptr && writer->generation() == current_generation.load(std::memory_order_relaxed);
}

// Calls `record` with this thread's writer if a recording is on. Otherwise gives 0, if it gives anything.
template <typename Record>
auto with_writer(Record record) noexcept -> decltype(record(own_writer())) {
  try {
    if (is_current(this_thread_writer) || (opscope_is_recording() != 0 && join_recording(own_writer()))) {
      return record(*this_thread_writer);
    }
  } catch (const std::exception&) {
    count_out_of_memory();
  }
  return decltype(record(own_writer()))();
}

template <typename Command>
opscope_status run_command(Command command) noexcept {
  const HostGuard guard;
  try {
    return loaded ? command(own_writer().last_error()) : OPSCOPE_ERROR_INTERNAL;
  } catch (const std::exception&) {
    return OPSCOPE_ERROR_INTERNAL;
  }
}

std::string_view text(const char* data, size_t length) { return {data, data != nullptr ? length : 0}; }

std::span<const opscope_arg> arguments(const opscope_arg* args, size_t count) {
  return {args, args != nullptr ? count : 0};
}

bool is_site_alone(const format::Label& label) {
  return label.inline_site.empty() && label.arguments.empty();
}

// A site's state is its number, with the kind that it was made for in the top byte.
constexpr uint32_t kSiteMask = (1 << 24) - 1;

__attribute__((noinline)) opscope_scope begin_slowly(opscope_site* site, opscope_kind kind, const char* name,
                                                     size_t length) {
  if (opscope_is_recording_kind(kind) == 0) return {0};
  return {with_writer([&](ThreadWriter& writer) {
    const uint32_t state = site != nullptr ? __atomic_load_n(&site->state, __ATOMIC_ACQUIRE) : 0;
    if (state != 0 && state >> 24 == kind) return writer.begin({state & kSiteMask});
    const format::Label label = writer.label(site_table(), kind, text(name, length));
    if (site != nullptr && label.site != 0)
      __atomic_store_n(&site->state, kind << 24 | label.site, __ATOMIC_RELEASE);
    ThreadWriter::Token token = 0;
    return label.site != 0 && writer.try_begin(label.site, token) ? token : writer.begin(label);
  })};
}

// A stray end must not be what opens a forked child's recording.
template <typename Record>
void with_writer_for_end(Record record) {
  if (is_current(this_thread_writer) || has_recording()) with_writer(record);
}

__attribute__((noinline)) void end_slowly(uint64_t token) {
  with_writer_for_end([&](ThreadWriter& writer) { writer.end(token); });
}

void end_span(uint64_t id) {
  if (id != 0)
    with_writer_for_end([&](ThreadWriter& writer) { recorder::end_span(writer, id, writer.now()); });
}

void emit_point(format::Extra type, std::string_view name, std::optional<double> value) {
  with_writer([&](ThreadWriter& writer) {
    const format::Label label = writer.label(site_table(), OPSCOPE_KIND_USER, name);
    format::ByteWriter out(writer.extra());
    write(out, label);
    if (value) out.real(*value);
    if (!writer.emit(type, writer.now())) writer.recording().pool().count_drop(format::DropCause::pool_full);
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
        writer.label(site_table(), kind, text(name, length), arguments(args, arg_count));
    if (!is_site_alone(label)) return 0;
    __atomic_store_n(&site->state, kind << 24 | label.site, __ATOMIC_RELEASE);
    return 1;
  });
}

opscope_scope opscope_begin(opscope_kind kind, const char* name, size_t length, const opscope_arg* args,
                            size_t arg_count) {
  if (opscope_is_recording_kind(kind) == 0) return {0};
  return {with_writer([&](ThreadWriter& writer) {
    const format::Label label =
        writer.label(site_table(), kind, text(name, length), arguments(args, arg_count));
    ThreadWriter::Token token = 0;
    return is_site_alone(label) && writer.try_begin(label.site, token) ? token : writer.begin(label);
  })};
}

// It need not look at the generation: after a stop, the old chunk is memory that nobody reads.
void opscope_end(opscope_scope scope) {
  ThreadWriter* const writer = this_thread_writer;
  if (scope.id == 0 || (writer != nullptr && writer->try_end(scope.id))) [[likely]]
    return;
  end_slowly(scope.id);
}

opscope_async opscope_async_begin(opscope_kind kind, const char* name, size_t length, const opscope_arg* args,
                                  size_t arg_count) {
  if (opscope_is_recording_kind(kind) == 0) return {0};
  return {with_writer([&](ThreadWriter& writer) {
    const format::Label label =
        writer.label(site_table(), kind, text(name, length), arguments(args, arg_count));
    return begin_span(writer, label, 0, 0, writer.now());
  })};
}

void opscope_async_end(opscope_async scope) { end_span(scope.id); }

opscope_step opscope_step_begin(int64_t index, const char* label, size_t length, uint32_t flags) {
  return {with_writer([&](ThreadWriter& writer) {
    const format::Label built = writer.label(site_table(), OPSCOPE_KIND_USER, text(label, length));
    const uint32_t warmup = (flags & OPSCOPE_STEP_WARMUP) != 0 ? format::Span::kWarmup : 0;
    return begin_span(writer, built, format::Span::kStep | warmup, index, writer.now());
  })};
}

void opscope_step_end(opscope_step step) { end_span(step.id); }

void opscope_step_mark() { with_writer(mark_step); }

void opscope_instant(const char* name, size_t length) {
  emit_point(format::Extra::instant, text(name, length), std::nullopt);
}

void opscope_counter(const char* name, size_t length, double value) {
  emit_point(format::Extra::counter, text(name, length), value);
}

void opscope_set_thread_name(const char* name, size_t length) {
  run_command([&](std::string&) {
    if (!is_current(this_thread_writer)) own_writer().leave();
    own_writer().set_name(text(name, length));
    return OPSCOPE_OK;
  });
}

void opscope_set_rank(int32_t rank) {
  run_command([&](std::string&) {
    if (rank >= 0) set_rank(rank);
    return OPSCOPE_OK;
  });
}

opscope_status opscope_start(const opscope_options* options) {
  return run_command([&](std::string& error) { return start(options, error); });
}

opscope_status opscope_stop() { return run_command(stop); }

const char* opscope_last_error() {
  return this_thread_writer != nullptr ? this_thread_writer->last_error().c_str() : "";
}

const char* opscope_version() { return OPSCOPE_VERSION; }

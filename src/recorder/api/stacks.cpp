// opscope/c/stacks.h

#include "base/kind.hpp"
#include "recorder/store/usage_meter.hpp"
#include "recorder/write/this_thread.hpp"

using namespace opscope;
using namespace opscope::recorder;

namespace {

// The rest of the table of sites is for scopes.
constexpr uint32_t kMostFunctions = 12'000;
constexpr size_t kMostFunctionTextBytes = 1024;

// The extra has the time at which the sampler looked, which may be a while ago.
template <typename Fill>
void record_seen_at(format::Extra type, int64_t time_ns, Fill fill) noexcept {
  if (!is_recorded(OPSCOPE_KIND_PYTHON)) return;
  const auto record = [&](ThreadWriter& writer) {
    format::ByteWriter out(writer.extra());
    fill(out);
    const uint64_t ticks =
        std::clamp(writer.recording().ticks_at(time_ns), writer.last_ticks(), writer.now());
    if (!writer.emit(type, ticks)) writer.recording().pool().count_drop(format::DropCause::pool_full);
  };
  with_writer(record, MayOpen::no);
}

}  // namespace

uint32_t opscope_begin_sampling() {
  uint32_t rate = 0;
  attempt([&] {
    StateLock lock;
    if (!session_is_open(lock)) return;
    const Settings& settings = *session_settings(lock);
    if (settings.is_on("stacks") && settings.selects_kind(kKindNames[OPSCOPE_KIND_PYTHON]) &&
        open_early(lock))
      rate = static_cast<uint32_t>(settings.count("sample_rate"));
  });
  return rate;
}

opscope_function opscope_describe_function(const char* name, size_t name_length, const char* file,
                                           size_t file_length, int32_t first_line, uint64_t file_hash) {
  static std::atomic<uint32_t> described = 0;
  opscope_function function{0};
  attempt([&] {
    prepare_site_table();
    std::string definition;
    format::ByteWriter out(definition);
    out.number(OPSCOPE_KIND_PYTHON).text(text_of(name, name_length).substr(0, kMostFunctionTextBytes));
    out.number(static_cast<uint64_t>(format::ValueTag::function));
    out.text(text_of(file, file_length).substr(0, kMostFunctionTextBytes));
    out.signed_number(first_line).number(file_hash);
    function.id = site_table().known(definition);
    if (function.id != 0 || described >= kMostFunctions) return;
    function.id = site_table().intern(definition, SiteTable::Priority::shape);
    if (function.id != 0) ++described;
  });
  return function;
}

void opscope_report_sample(const opscope_sample* sample) {
  if (sample == nullptr || sample->struct_size < sizeof *sample) return;
  record_seen_at(format::Extra::sample, sample->time_ns, [&](auto& out) {
    const size_t given = sample->frames != nullptr ? sample->frame_count : 0;
    const size_t kept = std::min<size_t>(given, OPSCOPE_FRAME_LIMIT);
    out.signed_number(sample->tid).number(sample->count).number(sample->state);
    out.number(sample->flags | (kept < given ? OPSCOPE_SAMPLE_CUT : 0));
    out.signed_number(sample->duration_ns / 1000).signed_number(sample->cpu_ns / 1000).number(kept);
    for (size_t at = kept; at-- > 0;)
      out.number(sample->frames[at].function.id).signed_number(sample->frames[at].line);
  });
}

void opscope_report_usage(const opscope_usage* usage) {
  if (usage == nullptr || usage->struct_size < sizeof *usage) return;
  note_sampled_memory(*usage);
  record_seen_at(format::Extra::usage, usage->time_ns, [&](auto& out) {
    std::string figures;
    format::ByteWriter bytes(figures);
    write_usage(bytes, *usage);
    out.raw(figures);
  });
}

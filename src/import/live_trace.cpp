#include "import/live_trace.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"
#include "format/file_names.hpp"
#include "format/heartbeat.hpp"
#include "format/pool_access.hpp"
#include "import/native/files/job_files.hpp"
#include "import/native/native_reader.hpp"
#include "import/read_trace.hpp"
#include "model/join.hpp"

namespace opscope {
namespace {

constexpr int64_t kSilenceNs = 4 * format::kHeartbeatNs;

// A pool in the trace's directory is on this machine, and its lock tells at once that its process is dead.
bool is_known_dead(const std::string& stem) {
  const std::string pool = concat(stem, format::kPoolSuffix);
  return access(pool.c_str(), R_OK) == 0 && !format::is_pool_in_use(pool);
}

}  // namespace

bool LiveTrace::feel(const std::vector<std::string>& stems) {
  const int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
  bool is_settled = true;
  for (const std::string& stem : stems) {
    const std::optional<format::Heartbeat> beat = format::read_heartbeat(stem);
    if (!beat || is_known_dead(stem)) {
      pulses_.erase(stem);
      continue;
    }
    Pulse& pulse = pulses_.try_emplace(stem, Pulse{beat->beats, now_ns}).first->second;
    if (std::exchange(pulse.beats, beat->beats) != beat->beats) pulse.changed_ns = now_ns;
    is_settled = is_settled && (pulse.changed_ns != 0 || now_ns - pulse.first_seen_ns >= kSilenceNs);
  }
  return is_settled;
}

Trace LiveTrace::read() {
  std::vector<std::string> files;
  for (const std::filesystem::path& path : paths_) {
    const bool is_a_file = path.extension() == format::kTraceSuffix && is_regular_file(path);
    std::vector<std::string> found =
        is_a_file ? std::vector<std::string>{path} : format::list_trace_files(path);
    refuse_several_jobs(path, found);
    for (std::string& file : found) files.push_back(std::move(file));
  }
  Progress progress;
  if (files.empty()) return read_trace(paths_, progress);
  std::vector<std::string> stems(files.size());
  std::ranges::transform(files, stems.begin(), format::stem_of);
  while (!feel(stems)) usleep(50'000);
  const int64_t felt_ns = clock_ns(CLOCK_MONOTONIC);

  return join_ranks(read_native_tails(files, [&](const std::string& file, Process& process) {
    using State = Process::State;
    const auto pulse = pulses_.find(format::stem_of(file));
    if (pulse == pulses_.end() || (process.state != State::running && process.state != State::silent)) return;
    const bool beats = pulse->second.changed_ns != 0 && felt_ns - pulse->second.changed_ns < kSilenceNs;
    process.state = beats ? State::running : process.state == State::running ? State::frozen : State::silent;
  }));
}

}  // namespace opscope

#include "recorder/recording.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/process.hpp"
#include "format/directory.hpp"

namespace opscope::recorder {
namespace {

constexpr int64_t kSweepNs = 250'000'000;
constexpr int64_t kFoldNs = 2'000'000'000;
// Under load the packer wakes itself, which spares writers the system call.
constexpr int64_t kNapNs = 2'000'000;
constexpr int64_t kLeastCalibrationNs = 200'000;

std::string claim(const Settings& settings) {
  format::claim_directory(settings.output(), settings.job_id());
  return format::choose_pool_directory(settings.output(), settings.pool_dir());
}

std::string file_stem(const ClockPair& start) {
  std::string host = host_name();
  std::replace(host.begin(), host.end(), '/', '_');
  return "/" + host + "-" + std::to_string(getpid()) + "-" + std::to_string(start.realtime_ns);
}

}  // namespace

Recording::Recording(const Settings& settings, SiteTable& sites, FirstIds first_ids)
    : directory_(settings.output()),
      pool_directory_(claim(settings)),
      waits_when_full_(settings.waits_when_full()),
      mirrors_to_nvtx_(settings.is_on("nvtx")),
      folds_pools_(environment("OPSCOPE_RUN").empty()),
      first_ids_(first_ids),
      sites_(sites),
      clock_{settings.may_use_counter() && kernel_trusts_cycle_counter()},
      start_(clock_.pair()),
      id_(random_id()),
      pool_((pool_directory_ + file_stem(start_)).append(format::kPoolSuffix), settings.pool_bytes(), id_) {
  const std::string path = this->path();
  try {
    format::TraceWriter writer = format::TraceWriter::create(path, id_);
    std::string payload;
    append_record(payload,
                  format::ProcessRecord{process_lineage(), host_name(), command_line(), settings.job_id(),
                                        pool_.path(), clock_.uses_counter ? "counter" : "monotonic", start_});
    for (const std::string_view key : Settings::keys()) {
      append_filled(payload, format::RecordType::option,
                    [&](auto& out) { out.text(key).text(settings.get(key)); });
    }
    format::append_sites(payload, 1, sites_.definitions(0, sites_.attach(&pool_).offset));
    // With a second pair, the times of a process that is killed at once can be converted too.
    ClockPair second = clock_.pair();
    while (second.monotonic_ns - start_.monotonic_ns < kLeastCalibrationNs) second = clock_.pair();
    if (const int code = writer.append_definitions(second, payload)) {
      throw Error(path + ": cannot write: " + describe_errno(code));
    }
    packer_ = std::make_unique<Packer>(pool_, sites_, clock_, std::move(writer));
  } catch (...) {
    sites_.attach(nullptr);
    unlink(path.c_str());
    unlink(pool_.path().c_str());
    throw;
  }
  if (const std::optional<int32_t> rank = launcher_rank()) set_rank(format::RankSource::launcher, *rank);
}

std::string Recording::path() const { return (directory_ + file_stem(start_)).append(format::kTraceSuffix); }

// Where the disk is full, the packer tries again, and warns.
void Recording::define(std::string_view payload) {
  const std::lock_guard lock(packer_mutex_);
  packer_->define(payload);
}

void Recording::set_rank(format::RankSource source, int32_t rank) {
  pool_.header().rank = static_cast<int64_t>(source) << 32 | rank;
}

void Recording::remove_writer(uint32_t id) {
  const std::lock_guard lock(thread_mutex_);
  writers_.erase(id);
}

void Recording::with_writer(uint32_t id, const std::function<void(ThreadWriter&)>& use) {
  const std::lock_guard lock(thread_mutex_);
  if (const auto found = writers_.find(id); found != writers_.end()) use(*found->second);
}

void Recording::add_writer(uint32_t id, ThreadWriter& writer) {
  const std::lock_guard lock(thread_mutex_);
  writers_[id] = &writer;
  if (thread_runs_ || stopping_) return;
  if (thread_.joinable()) thread_.join();
  try {
    thread_ = start_thread("opscope", [this] { pack_until_idle(); });
    thread_runs_ = true;
  } catch (const std::exception&) {
    pool_.set_stalled(true);
    if (!std::exchange(warned_, true))
      warn("cannot start a thread; events beyond the pool's size will be dropped");
  }
}

int Recording::pack(Packer::Reach reach) {
  int code = ENOMEM;
  try {
    const std::lock_guard lock(packer_mutex_);
    code = packer_->pack(reach);
    if (code != 0 && !std::exchange(warned_, true)) {
      warn(packer_->path() + ": cannot write: " + describe_errno(code) +
           "; the program goes on, and events that do not fit in the pool are dropped and counted");
    }
  } catch (const std::bad_alloc&) {
    code = ENOMEM;
  }
  pool_.set_stalled(code != 0);
  return code;
}

// Without `opscope run`, nobody else would clear up after children that end by _exit.
void Recording::fold_dead_pools() const {
  if (!folds_pools_) return;
  try {
    format::fold_dead_pools(directory_, pool_directory_,
                            [](int64_t) { return format::EndRecord{format::EndRecord::How::unknown}; });
  } catch (const std::exception&) {
    return;
  }
}

void Recording::pack_until_idle() {
  const uint32_t batch = std::clamp(pool_.most_chunks() / 4, 1U, 16U);
  const uint32_t urgent = std::max(pool_.most_chunks() / 4, 1U);
  // An early first sweep gives a short-lived process a better pair of clocks.
  int64_t sweep_ns = clock_ns(CLOCK_MONOTONIC) + kSweepNs / 16;
  int64_t fold_ns = sweep_ns + kFoldNs;
  bool busy = false;
  bool failed = false;
  for (;;) {
    const int64_t until_sweep_ns = std::max<int64_t>(sweep_ns - clock_ns(CLOCK_MONOTONIC), 0);
    pool_.sleep(failed ? UINT32_MAX
                : busy ? urgent
                       : batch,
                busy ? std::min(kNapNs, until_sweep_ns) : until_sweep_ns);
    if (stopping_) return;
    const int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    const bool sweeps = now_ns >= sweep_ns;
    const bool napped = std::exchange(busy, pool_.backlog() >= batch);
    if (napped && !busy && !sweeps && !waits_when_full_) continue;
    failed = pack(sweeps ? Packer::Reach::everything : Packer::Reach::sealed) != 0;
    busy = busy && !failed;
    if (!sweeps) continue;
    sweep_ns = now_ns + kSweepNs;
    if (now_ns >= fold_ns) {
      fold_dead_pools();
      fold_ns = now_ns + kFoldNs;
    }
    const std::lock_guard lock(thread_mutex_);
    if (writers_.empty() && (failed || pool_.backlog() == 0)) {
      thread_runs_ = false;
      return;
    }
  }
}

std::string Recording::stop() {
  {
    const std::lock_guard lock(thread_mutex_);
    stopping_ = true;
  }
  pool_.wake_packer();
  // The last thread to end runs the exit handlers, and that may be the packer.
  if (thread_.get_id() == std::this_thread::get_id()) thread_.detach();
  if (thread_.joinable()) thread_.join();
  sites_.attach(nullptr);
  const int code = pack(Packer::Reach::end);
  if (code == 0) {
    unlink(pool_.path().c_str());
  } else {
    pool_.header().stopped = 1;
  }
  pool_.detach();
  const std::unique_ptr<Packer> packer = std::move(packer_);
  if (code != 0)
    return packer->path() + ": cannot write: " + describe_errno(code) + "; the last events are in its pool";
  fold_dead_pools();
  return {};
}

}  // namespace opscope::recorder

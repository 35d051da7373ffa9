#include "recorder/control/recording.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "format/control_file.hpp"
#include "format/directory.hpp"
#include "format/fold.hpp"
#include "format/pool_access.hpp"
#include "recorder/control/clients.hpp"
#include "recorder/control/remote_control.hpp"
#include "recorder/control/session.hpp"
#include "recorder/write/kinds.hpp"

namespace opscope::recorder {
namespace {

constexpr int64_t kSweepNs = 250'000'000;
// A sweep takes about half a millisecond, which counts once the recorder has chosen to be light.
constexpr int64_t kLightSweepNs = 500'000'000;
constexpr int64_t kFoldNs = 2'000'000'000;
// Under load the packer wakes itself, which spares writers the system call.
constexpr int64_t kNapNs = 2'000'000;
// A round gives the directory's lock 20 ms. A program that asked to wait rides out a stalled disk, but not a
// process that was stopped with the lock.
constexpr int kMostBusyRounds = 25, kMostBusyRoundsWaiting = 500;

std::string claim(const Settings& settings) {
  format::claim_directory(settings.output(), settings.job_id());
  return format::choose_pool_directory(settings.output(), settings.pool_dir());
}

std::string file_stem(const ClockPair& start) {
  std::string host = host_name();
  std::replace(host.begin(), host.end(), '/', '_');
  return host + "-" + std::to_string(getpid()) + "-" + std::to_string(start.realtime_ns);
}

bool flies(const Settings& settings) { return settings.max_bytes() > 0 || settings.keep_ns() > 0; }

std::optional<format::CapWatch> default_cap_watch(const Settings& settings, uint64_t recording_id) {
  if (flies(settings) || settings.get("max_size") == "none") return std::nullopt;
  return format::CapWatch(settings.output(), launcher_world_size().value_or(1), recording_id);
}

// It covers the pool as that is at first.
Allowance first_allowance(const Settings& settings, std::string stem, uint64_t recording_id) {
  format::FlightLimits limits;
  if (settings.max_bytes() > 0) limits.max_bytes = settings.max_bytes();
  if (settings.keep_ns() > 0) limits.keep_ns = settings.keep_ns();
  Allowance allowance(std::move(stem), recording_id, limits);
  int code = EBUSY;
  for (int attempt = 0; attempt < 50 && code == EBUSY; ++attempt)
    code = allowance.spend(format::chunk_offset(Pool::kFirstChunks));
  if (code != 0) {
    format::note_refusal(settings.output());
    throw NoRoom(concat(settings.output(), ": no room for another process: ", describe_errno(code),
                        "; give a larger max_size"));
  }
  return allowance;
}

uint64_t pool_bytes(const Settings& settings) {
  return settings.max_bytes() > 0 ? std::min(settings.pool_bytes(), settings.max_bytes() / 4)
                                  : settings.pool_bytes();
}

// After pthread_exit it is a zombie.
bool main_thread_lives(FileThread& files) {
  std::string stat;
  files.run([&] { stat = read_small_file("/proc/self/stat", 512).value_or(""); });
  const size_t state = stat.rfind(')') + 2;
  return !stat.empty() && state < stat.size() && stat[state] != 'Z';
}

}  // namespace

// A forked child has the gate that its parent had.
Recording::Steps::Steps(const Settings& settings)
    : policy(settings, has_turned_light),
      gate(current_gate() == Gate::resting ? Gate::light : current_gate()) {}

Recording::Recording(const Settings& settings, SiteTable& sites, FirstIds first_ids,
                     format::UnrecordedTally forks)
    : directory_(settings.output()),
      job_id_(settings.job_id()),
      pool_directory_(claim(settings)),
      waits_when_full_(settings.waits_when_full()),
      mirrors_to_nvtx_(settings.is_on("nvtx")),
      folds_pools_(environment("OPSCOPE_RUN").empty()),
      pool_is_capped_(settings.max_bytes() > 0),
      forks_(std::move(forks)),
      first_ids_(first_ids),
      sites_(sites),
      clock_{settings.may_use_counter() && kernel_trusts_cycle_counter()},
      start_(clock_.pair()),
      id_(random_id()),
      allowance_(first_allowance(settings, std::filesystem::path(directory_) / file_stem(start_), id_)),
      pool_(concat(pool_directory_, "/", file_stem(start_), format::kPoolSuffix), pool_bytes(settings), id_,
            directory_),
      steps_(settings) {
  steps_.pauses_at_mark = pauses() - (settings.is_on("paused") ? 1 : 0);
  if (const std::optional<int32_t> rank = launcher_rank()) set_rank(format::RankSource::launcher, *rank);
  try {
    write_first_definitions(settings);
  } catch (...) {
    sites_.attach(nullptr);
    format::remove_heartbeat(allowance_.stem());
    format::remove_pool(pool_.path());
    throw;
  }
  if (settings.opening_ns()) packer_->meter_detail(!settings.has_light_tasks());
  if (const std::string_view glob = settings.get("slow_scope"); !glob.empty()) {
    packer_->look_for(
        {std::string(glob), *settings.slow(), sites_, [this](uint64_t begin_ticks, uint64_t end_ticks) {
           // Its neighbours are what came as long before it and after it as it lasted.
           const uint64_t ticks = std::min(end_ticks - begin_ticks, begin_ticks);
           steps_.policy.trigger();
           keep({begin_ticks - ticks, end_ticks + ticks});
         }});
  }
  const auto chunks = static_cast<uint32_t>(std::clamp<uint64_t>(
      allowance_.first_pool_bytes() / format::kChunkBytes, pool_.chunk_count(), pool_.most_chunks()));
  if (!pool_is_capped_) {
    pool_.allow(chunks);
  } else {
    widen_pool(chunks);
  }
  allowance_.beat(clock_.pair(), 0, 0, false);
  pool_.backing().show_life();
}

void Recording::write_first_definitions(const Settings& settings) {
  std::string payload;
  append_record(payload,
                format::ProcessRecord{process_lineage(), host_name(), command_line(), settings.job_id(),
                                      pool_.path(), clock_.uses_counter ? "counter" : "monotonic", start_,
                                      launcher_world_size().value_or(0)});
  for (const Option& option : all_options()) {
    const std::string_view key = option.name;
    append_filled(payload, format::RecordType::option,
                  [&](auto& out) { out.text(key).text(settings.get(key)); });
  }
  format::append_sites(payload, 1, sites_.definitions(0, sites_.attach(&pool_).offset));
  packer_ = std::make_unique<Packer>(pool_, sites_, clock_, start_, allowance_, flies(settings),
                                     default_cap_watch(settings, id_), payload);
}

// Under a cap, the file grows at once, so that other processes count it.
void Recording::widen_pool(uint32_t chunks) {
  if (allowance_.spend_on_pool(uint64_t{chunks - pool_.allowed_count()} * format::kChunkBytes) != 0) return;
  pool_.allow(chunks);
  pool_.grow_fully();
}

void Recording::keep(StepPolicy::Stretch stretch) {
  {
    const std::lock_guard lock(keep_mutex_);
    if (to_keep_)
      stretch = {std::min(stretch.from_ticks, to_keep_->from_ticks),
                 std::max(stretch.until_ticks, to_keep_->until_ticks)};
    to_keep_ = stretch;
  }
  pool_.wake_packer();
}

uint64_t Recording::ticks_at(int64_t monotonic_ns) const {
  const ClockPair now = clock_.pair();
  const int64_t age_ns = now.monotonic_ns - std::clamp(monotonic_ns, start_.monotonic_ns, now.monotonic_ns);
  return now.ticks - static_cast<uint64_t>(static_cast<double>(age_ns) / opscope::ns_per_tick(start_, now));
}

std::string Recording::path() const { return concat(allowance_.stem(), format::kTraceSuffix); }

// Where the disk is full, the packer tries again, and warns.
void Recording::define(std::string_view payload) {
  const std::lock_guard lock(packer_mutex_);
  packer_->define(payload);
  files_.run([&] { packer_->write_definitions(); });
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
  std::unique_lock lock(thread_mutex_);
  start_packing_locked();
  const size_t threads = writers_.size() + 1;
  writers_[id] = &writer;
  lock.unlock();
  fit_pool_to(threads);
}

// The state lock keeps callers apart. A burst of new threads cannot wait for the packer to notice it.
void Recording::fit_pool_to(size_t threads) try {
  pool_.make_room_for(threads);
  if (!pool_is_capped_) return pool_.allow(pool_.most_chunks());
  if (4 * threads < 3 * size_t{pool_.allowed_count()} || pool_.allowed_count() == pool_.most_chunks()) return;
  const std::lock_guard lock(packer_mutex_);
  files_.run([&] { widen_pool(std::min(2 * pool_.allowed_count(), pool_.most_chunks())); });
} catch (const std::exception&) {
  // The packer tries again.
}

void Recording::start_packing() {
  const std::lock_guard lock(thread_mutex_);
  start_packing_locked();
}

// A thread has the descriptors of the one that starts it, and only the main thread's are surely the
// program's. So that takes the work over from a packer that another began.
void Recording::start_packing_locked() {
  const bool is_main_thread = gettid() == pid_;
  if (stopping_ || (thread_runs_ && (is_main_threads_ || !is_main_thread))) return;
  // It was the last thread, and is running the exit handlers.
  if (thread_.get_id() == std::this_thread::get_id()) return;
  const auto before = std::make_shared<std::thread>(std::move(thread_));
  try {
    files_.start();
    pool_.backing().resume();
    thread_ = start_thread("opscope", [this, before, shift = shift_ + 1] {
      if (before->joinable()) before->join();
      while (shift_ < shift) std::this_thread::yield();
      pack_until_idle(shift);
    });
    ++shift_;
    if (std::exchange(thread_runs_, true)) pool_.wake_packer();
    is_main_threads_ = is_main_thread;
  } catch (const std::exception&) {
    thread_ = std::move(*before);
    if (thread_runs_) return;
    rest_file_threads();
    pool_.set_stalled(true);
    if (!std::exchange(warned_, true))
      warn("cannot start a thread; events beyond the pool's size will be dropped");
  }
}

void Recording::rest_file_threads() {
  files_.end();
  pool_.backing().rest();
}

// With the packer's lock.
void Recording::move_pool() {
  const std::scoped_lock locks(groups_mutex_, sites_.mutex());
  pool_.move();
}

// Readers know of a process only by its trace file.
void Recording::count_lost_file() {
  if (access(path().c_str(), F_OK) == 0 || !format::belongs_to_job(directory_, job_id_)) return;
  format::explain_unrecorded(directory_, path() + " was removed while its process was recording");
  has_lost_its_file_ = format::mark_unrecorded(directory_);
}

void Recording::count_cut_pool() {
  const std::string what = pool_.path() + " was cut while its process was recording";
  if (!std::exchange(warned_, true)) warn(what + "; the program goes on unrecorded");
  files_.run([&] {
    format::explain_unrecorded(directory_, what);
    has_lost_its_file_ = format::mark_unrecorded(directory_);
  });
}

int Recording::pack(Packer::Reach reach) {
  int code = ENOMEM;
  try {
    const std::lock_guard lock(packer_mutex_);
    if (pool_.backing().must_move()) move_pool();
    std::unique_lock keeping(keep_mutex_);
    const std::optional<StepPolicy::Stretch> stretch = std::exchange(to_keep_, std::nullopt);
    keeping.unlock();
    files_.run([&] {
      if (pool_is_capped_ && pool_.wants_more() && reach != Packer::Reach::end)
        widen_pool(std::min(2 * pool_.allowed_count(), pool_.most_chunks()));
      pool_.grow_ahead();
      if (stretch) packer_->keep(stretch->from_ticks, stretch->until_ticks);
      const bool is_paused = reach != Packer::Reach::end && opscope_is_recording() == 0;
      code = packer_->pack(reach, files_.has_own_descriptors() && !is_paused);
    });
    if (code == ENOENT && !has_lost_its_file_) files_.run([&] { count_lost_file(); });
    // Another process has the directory's lock, and the next round will do.
    const int most_rounds = waits_when_full_ ? kMostBusyRoundsWaiting : kMostBusyRounds;
    if (code == EBUSY && reach != Packer::Reach::end && ++busy_rounds_ < most_rounds) return 0;
    busy_rounds_ = 0;
    if (code == Packer::kPoolWasCut && !has_lost_its_file_) count_cut_pool();
    if (code != 0 && !std::exchange(warned_, true)) {
      warn(packer_->path() + ": cannot write: " + describe_errno(code) +
           "; the program goes on, and events that do not fit in the pool are dropped and counted");
    }
  } catch (const std::exception&) {
    code = ENOMEM;
  }
  pool_.set_stalled(code != 0);
  return code;
}

// Without `opscope run`, nobody else would clear up after children that end by _exit.
void Recording::fold_dead_pools() const {
  try {
    forks_.mark_in(directory_);
    if (!folds_pools_) return;
    format::fold_dead_pools(directory_, pool_directory_,
                            [](int64_t) { return format::EndRecord{format::EndRecord::How::unknown}; });
  } catch (const std::exception&) {
    return;
  }
}

// After each sweep. `obeyed_bytes` is from before it, so `opscope ctl` knows that the sweep followed its
// request.
void Recording::tend(int64_t now_ns, uint64_t obeyed_bytes) try {
  uint64_t control_bytes = 0, detail_events = 0;
  {
    const std::lock_guard lock(packer_mutex_);
    detail_events = packer_->detail_events();
    files_.run([&] {
      control_bytes = format::control_file_bytes(directory_);
      tend_files(now_ns, obeyed_bytes);
    });
  }
  look_for_requests(directory_, control_bytes, static_cast<int32_t>(pool_.header().rank));
  govern(detail_events);
} catch (const std::exception&) {
  // The next sweep tries again.
}

// The holder of the lock of steps may be waiting for the packer, and so may the holder of the turn. So the
// packer only tries the one, and leaves the other to a new thread.
void Recording::govern(uint64_t detail_events) {
  const std::unique_lock lock(steps_.mutex, std::try_to_lock);
  if (!lock) return;
  const std::optional<Gate> gate = steps_.policy.observe(detail_events);
  has_turned_light = steps_.policy.has_turned_light();
  if (!gate || gate == steps_.gate) return;
  const Gate before = steps_.gate.exchange(*gate);
  try {
    start_thread("opscope-gate", [recording = weak_from_this(), generation = current_generation.load()] {
      try {
        {
          Turn turn;
          const std::shared_ptr<Recording> alive =
              generation == current_generation ? recording.lock() : nullptr;
          if (alive) set_gate(turn, alive->steps().gate);
        }
        tell_kind_watchers();
      } catch (const std::exception& error) {
        warn(error.what());
      }
    }).detach();
  } catch (const std::exception&) {
    steps_.gate = before;
  }
}

void Recording::tend_files(int64_t now_ns, uint64_t obeyed_bytes) {
  if (now_ns >= next_beat_ns_ || obeyed_bytes != beaten_control_bytes_) {
    allowance_.beat(clock_.pair(), pool_.header().complete_ticks, obeyed_bytes, opscope_is_recording() == 0);
    beaten_control_bytes_ = obeyed_bytes;
    next_beat_ns_ = now_ns + format::kHeartbeatNs - kSweepNs / 2;
  }
  if (now_ns < next_fold_ns_) return;
  next_fold_ns_ = now_ns + kFoldNs;
  fold_dead_pools();
  if (pool_directory_ != directory_ && !std::exchange(has_cleared_orphans_, true))
    format::clear_orphan_pools(pool_directory_);
  packer_->restate();
}

void Recording::pack_until_idle(uint32_t shift) {
  // An early first sweep gives a short-lived process a better pair of clocks.
  int64_t sweep_ns = clock_ns(CLOCK_MONOTONIC) + kSweepNs / 16;
  next_fold_ns_ = sweep_ns + kFoldNs;
  bool busy = false;
  bool failed = false;
  bool is_warm = false;
  while (!stopping_ && shift_ == shift) {
    const uint32_t urgent = std::max(std::min(pool_.allowed_count(), pool_.sized_chunks()) / 4, 1U);
    const uint32_t batch = std::min(urgent, 16U);
    const int64_t until_sweep_ns = std::max<int64_t>(sweep_ns - clock_ns(CLOCK_MONOTONIC), 0);
    const uint32_t enough = !is_warm ? 1 : busy ? urgent : batch;
    pool_.sleep(failed ? UINT32_MAX : enough, busy ? std::min(kNapNs, until_sweep_ns) : until_sweep_ns);
    // A process that has filled one chunk will fill a batch, and some more while that is packed.
    if (!is_warm && pool_.backlog() > 0) {
      pool_.warm(batch + batch / 2);
      is_warm = true;
      continue;
    }
    if (stopping_ || shift_ != shift) return;
    const int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    const bool sweeps = now_ns >= sweep_ns;
    const bool napped = std::exchange(busy, pool_.backlog() >= batch);
    if (napped && !busy && !sweeps && !waits_when_full_ && !pool_.backing().must_move()) continue;
    const uint64_t obeyed_bytes = obeyed_control_bytes();
    failed = pack(sweeps ? Packer::Reach::everything : Packer::Reach::sealed) != 0;
    busy = busy && !failed;
    if (!sweeps) continue;
    sweep_ns = now_ns + (has_turned_light && steps_.gate == Gate::light ? kLightSweepNs : kSweepNs);
    tend(now_ns, obeyed_bytes);
    const std::lock_guard lock(thread_mutex_);
    if (writers_.empty() && (failed || pool_.backlog() == 0) && shift_ == shift &&
        !main_thread_lives(files_)) {
      rest_file_threads();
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
    format::remove_heartbeat(allowance_.stem());
    format::remove_pool(pool_.path());
  } else {
    pool_.header().stopped = 1;
  }
  pool_.detach();
  if (code == 0) files_.run([&] { fold_dead_pools(); });
  rest_file_threads();
  const std::unique_ptr<Packer> packer = std::move(packer_);
  if (code != 0 && code != Packer::kPoolWasCut)
    return packer->path() + ": cannot write: " + describe_errno(code) + "; the last events are in its pool";
  return {};
}

}  // namespace opscope::recorder

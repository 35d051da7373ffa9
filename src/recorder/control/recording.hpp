#pragma once

#include <unistd.h>

#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "base/settings.hpp"
#include "format/unrecorded.hpp"
#include "recorder/steps/step_policy.hpp"
#include "recorder/store/file_thread.hpp"
#include "recorder/store/packer.hpp"

namespace opscope::recorder {

class ThreadWriter;

// The directory's cap has no room for the process, which has been counted there.
class NoRoom : public Error {
 public:
  using Error::Error;
};

// One start-to-stop of the recorder in this process: its files, and the thread that packs for it.
// Each thread that has written to it keeps it alive, however late that thread notices the stop.
class Recording : public std::enable_shared_from_this<Recording> {
 public:
  struct Steps {
    explicit Steps(const Settings& settings);

    std::mutex mutex;
    StepPolicy policy;
    std::atomic<Gate> gate;
    // Of those that opscope_step_mark makes:
    int64_t next_mark = 0;  // the index of the open one
    uint64_t marked_span = 0;
    uint32_t marked_flags = 0;  // whether it is light or detailed
    uint64_t pauses_at_mark = 0;
    bool last_mark_was_kept = false;
  };

  // Ids below these belong to earlier recordings.
  struct FirstIds {
    uint32_t writer;
    uint64_t span;
  };

  // Make it through run_apart. Throws Error.
  Recording(const Settings& settings, SiteTable& sites, FirstIds first_ids, format::UnrecordedTally forks);

  Pool& pool() { return pool_; }
  TickClock clock() const { return clock_; }
  // Where the program's first step begins. Samples of its start-up may come before.
  uint64_t start_ticks() const { return program_start_ticks_; }
  void start_program_now() { program_start_ticks_ = clock_.now(); }
  uint64_t ticks_at(int64_t monotonic_ns) const;
  bool waits_when_full() const { return waits_when_full_; }
  bool mirrors_to_nvtx() const { return mirrors_to_nvtx_; }
  const FirstIds& first_ids() const { return first_ids_; }
  Steps& steps() { return steps_; }
  double ns_per_tick() const { return opscope::ns_per_tick(start_, clock_.pair()); }
  // In flight mode, keeps this stretch from being rotated away.
  void keep(StepPolicy::Stretch stretch);
  std::mutex& groups_mutex() { return groups_mutex_; }
  void set_rank(format::RankSource source, int32_t rank);

  // The packing thread runs only while there are writers or the main thread lives. If it outlived the
  // program's last thread, the process would never end. It shares the program's descriptors, as it may warn
  // or run the exit handlers, and so has the file threads, which it outlives, do all that needs a file.
  void start_packing();
  void add_writer(uint32_t id, ThreadWriter& writer);
  void remove_writer(uint32_t id);
  // Calls `use`, from another thread, if that writer is still there.
  void with_writer(uint32_t id, const std::function<void(ThreadWriter&)>& use);

  // Whether this process has it from its parent.
  bool is_inherited() const { return pid_ != getpid(); }

  const std::string& directory() const { return directory_; }
  std::string path() const;
  // Writes definitions to the file at once, so that no kill or drop can part them from the events that need
  // them.
  void define(std::string_view payload);

  // Writes what is left and lets go of the files. Gives what went wrong, or nothing.
  std::string stop();

 private:
  void pack_until_idle(uint32_t shift);
  void rest_file_threads();
  void move_pool();
  void fit_pool_to(size_t threads);
  void tend_files(int64_t now_ns, uint64_t obeyed_bytes);
  void govern(uint64_t detail_events);
  void count_lost_file();
  void count_cut_pool();
  int pack(Packer::Reach reach);
  void fold_dead_pools() const;
  void start_packing_locked();
  void widen_pool(uint32_t chunks);
  void tend(int64_t now_ns, uint64_t obeyed_bytes);
  void write_first_definitions(const Settings& settings);

  pid_t pid_ = getpid();
  std::string directory_;
  std::string job_id_;
  std::string pool_directory_;
  bool waits_when_full_;
  bool mirrors_to_nvtx_;
  bool folds_pools_;
  bool pool_is_capped_;
  format::UnrecordedTally forks_;
  FirstIds first_ids_;
  SiteTable& sites_;
  TickClock clock_;
  ClockPair start_;
  std::atomic<uint64_t> program_start_ticks_ = start_.ticks;
  uint64_t id_;
  Allowance allowance_;
  Pool pool_;
  FileThread files_{"opscope-files"};
  std::mutex packer_mutex_;  // taken before an errand
  std::unique_ptr<Packer> packer_;
  Steps steps_;
  std::mutex keep_mutex_, groups_mutex_;
  std::optional<StepPolicy::Stretch> to_keep_;
  int64_t next_beat_ns_ = 0, next_fold_ns_ = 0;
  uint64_t beaten_control_bytes_ = 0;
  bool has_cleared_orphans_ = false;
  bool has_lost_its_file_ = false;
  int busy_rounds_ = 0;
  bool warned_ = false;

  std::mutex thread_mutex_;
  std::thread thread_;
  bool thread_runs_ = false;
  bool is_main_threads_ = false;    // it was started by that
  std::atomic<uint32_t> shift_{0};  // counts the packing threads, and only the newest goes on
  std::atomic<bool> stopping_{false};
  std::map<uint32_t, ThreadWriter*> writers_;
};

}  // namespace opscope::recorder

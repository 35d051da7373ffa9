#include "recorder/control.hpp"

#include <pthread.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/process.hpp"
#include "recorder/spans.hpp"

uint64_t opscope_enabled_kinds = 0;

namespace opscope::recorder {

std::atomic<uint64_t> current_generation{1};

namespace {

// Never destroyed, as the program's threads and static destructors may record until the process is gone.
struct Control {
  std::mutex mutex;
  SiteTable* sites = nullptr;
  Settings settings;
  bool by_environment = false;
  bool by_program = false;
  // When recording is on and this is empty, the files are made at the first event. A process that never
  // records leaves nothing behind.
  std::shared_ptr<Recording> recording;
  std::vector<std::shared_ptr<Recording>>
      inherited;  // a parent's, whose thread and locks are not ours to end
  std::optional<int32_t> rank;
  uint32_t next_writer = 1;
};

Control* control = nullptr;

void enable(uint64_t kinds) { __atomic_store_n(&opscope_enabled_kinds, kinds, __ATOMIC_SEQ_CST); }
void enable() { enable(control->settings.kinds | uint64_t{1} << 63); }

// Processes that descend from the one that was given OPSCOPE_OUTPUT are one job.
std::string default_job_id() {
  if (std::optional<std::string> id = launcher_job_id()) return *id;
  const std::string assignment = std::string("OPSCOPE_OUTPUT=").append(environment("OPSCOPE_OUTPUT"));
  const std::vector<ProcessIdentity> lineage = process_lineage();
  size_t root = 0;
  while (root + 1 < lineage.size() && started_with(lineage[root + 1].pid, assignment)) ++root;
  return host_name() + "-" + std::to_string(lineage[root].pid) + "-" +
         std::to_string(lineage[root].start_ticks);
}

// A bad value costs a warning and not the recording.
Settings settings_from_environment() {
  Settings settings;
  for (const std::string_view key : Settings::keys()) {
    const std::string name = Settings::variable(key);
    try {
      if (const std::string_view value = environment(name.c_str()); !value.empty()) settings.set(key, value);
    } catch (const Error& error) {
      warn(name + ": " + error.what() + "; the default is used");
    }
  }
  return settings;
}

Settings settings_from(const opscope_options* options) {
  Settings settings = settings_from_environment();
  if (options != nullptr) {
    if (options->struct_size < sizeof(opscope_options))
      throw Error("set struct_size to sizeof(opscope_options)");
    for (const auto& [key, value] : {std::pair("output", options->output),
                                     {"job_id", options->job_id},
                                     {"kinds", options->kinds},
                                     {"on_full", options->on_full},
                                     {"pool_size", options->pool_size}}) {
      try {
        if (value != nullptr && *value != '\0') settings.set(key, value);
      } catch (const Error& error) {
        throw Error(std::string(key) + ": " + error.what());
      }
    }
  }
  if (settings.output.empty()) throw Error("no directory for the trace; set `output` or OPSCOPE_OUTPUT");
  if (settings.job_id.empty()) settings.job_id = default_job_id();
  return settings;
}

void open_recording() {
  if (control->sites == nullptr) control->sites = new SiteTable;
  control->recording = std::make_shared<Recording>(control->settings, *control->sites,
                                                   Recording::FirstIds{control->next_writer, next_span_id()});
  if (control->rank) control->recording->set_rank(format::RankSource::program, *control->rank);
}

std::string close_recording() {
  enable(0);
  ++current_generation;
  const std::shared_ptr<Recording> recording = std::move(control->recording);
  return recording ? recording->stop() : "";
}

void before_fork() {
  control->mutex.lock();
  if (control->sites != nullptr) control->sites->mutex().lock();
}

void after_fork() {
  if (control->sites != nullptr) control->sites->mutex().unlock();
  control->mutex.unlock();
}

void after_fork_in_child() {
  const HostGuard guard;
  after_fork();
  ++current_generation;
  if (!control->recording) return;
  control->sites->attach(nullptr);
  control->recording->pool().detach();
  control->inherited.push_back(std::move(control->recording));
}

}  // namespace

void on_load() {
  control = new Control;
  control->inherited.reserve(8);
  pthread_atfork(before_fork, after_fork, after_fork_in_child);
  if (environment("OPSCOPE_OUTPUT").empty()) return;
  control->settings = settings_from(nullptr);
  control->by_environment = true;
  enable();
}

void on_exit() {
  // exit() may have been called by a signal handler that interrupted the recorder. Then the pool stays, as
  // after a kill.
  for (int attempt = 0; attempt < 1000; ++attempt, usleep(1000)) {
    const std::unique_lock lock(control->mutex, std::try_to_lock);
    if (!lock) continue;
    if (control->sites != nullptr && !std::unique_lock(control->sites->mutex(), std::try_to_lock)) continue;
    control->by_environment = control->by_program = false;
    close_recording();
    return;
  }
}

opscope_status start(const opscope_options* options, std::string& error) {
  const std::lock_guard lock(control->mutex);
  if (control->by_program) {
    error = "opscope_start was called twice; call opscope_stop first";
    return OPSCOPE_ERROR_ALREADY_STARTED;
  }
  opscope_status failure = OPSCOPE_ERROR_INVALID_ARGUMENT;
  try {
    if (!control->by_environment) {
      control->settings = settings_from(options);
      failure = OPSCOPE_ERROR_OUTPUT;
      open_recording();
      enable();
    }
  } catch (const Error& cause) {
    error = cause.what();
    return failure;
  }
  control->by_program = true;
  return OPSCOPE_OK;
}

opscope_status stop(std::string& error) {
  const std::lock_guard lock(control->mutex);
  if (!std::exchange(control->by_program, false)) {
    error = "opscope_stop was called with no opscope_start before it";
    return OPSCOPE_ERROR_NOT_STARTED;
  }
  error = control->by_environment ? "" : close_recording();
  return error.empty() ? OPSCOPE_OK : OPSCOPE_ERROR_OUTPUT;
}

bool join_recording(ThreadWriter& writer) {
  const HostGuard guard;
  const std::lock_guard lock(control->mutex);
  if (opscope_is_recording() == 0) return false;
  if (!control->recording) {
    try {
      open_recording();
    } catch (const std::exception& error) {
      enable(0);
      control->by_environment = false;
      warn(std::string("not recording: ") + error.what());
      return false;
    }
  }
  writer.join(control->recording, current_generation, control->next_writer++);
  return true;
}

bool has_recording() {
  if (opscope_is_recording() == 0) return false;
  const std::lock_guard lock(control->mutex);
  return control->recording != nullptr;
}

SiteTable& site_table() { return *control->sites; }

void set_rank(int32_t rank) {
  const std::lock_guard lock(control->mutex);
  control->rank = rank;
  if (control->recording) control->recording->set_rank(format::RankSource::program, rank);
}

void count_out_of_memory() {
  const std::lock_guard lock(control->mutex);
  if (control->recording) control->recording->pool().count_drop(format::DropCause::out_of_memory);
}

}  // namespace opscope::recorder

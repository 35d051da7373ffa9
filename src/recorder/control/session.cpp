#include "recorder/control/session.hpp"

#include <map>
#include <set>

#include "base/process.hpp"
#include "format/directory.hpp"
#include "recorder/failure.hpp"
#include "recorder/write/spans.hpp"

namespace opscope::recorder {

std::atomic<uint64_t> current_generation{1};

namespace {

struct Session {
  SiteTable* sites = nullptr;
  std::optional<Settings> settings;
  std::atomic<bool> open = false;
  std::shared_ptr<Recording> recording;  // none while it is open lazily
  bool awaits_first_event = false;       // its files were made early
  std::string file;
  // A parent's, whose thread and locks are not ours to end.
  std::vector<std::shared_ptr<Recording>> inherited;
  std::map<DefinitionKey, std::string> standing;
  std::set<DefinitionKey> stored_once;
  std::optional<int32_t> rank;
  uint32_t next_writer = 1;
  format::UnrecordedTally forks;
};

// Never destroyed, as the program's threads and static destructors may record until the process is gone.
Session& session() {
  static auto* const only = new Session;
  return *only;
}

SiteTable* known_sites = nullptr;  // for the hot path

bool is_stored_once(DefinitionKey key) {
  return key.type == format::RecordType::graph || key.type == format::RecordType::device_clock;
}

void store(DefinitionKey key, std::string_view payload) {
  Session& state = session();
  if (state.recording && (!is_stored_once(key) || state.stored_once.insert(key).second)) {
    state.recording->define(payload);
  }
}

void make_site_table() {
  if (session().sites == nullptr) known_sites = session().sites = new SiteTable;
}

// After chroot, or in a container, a directory of that name would be one that nobody reads.
void require_sight_of_trace(const std::string& directory) {
  if (access(concat(directory, "/", format::kJobFile).c_str(), F_OK) == 0) return;
  const int code = errno;
  const std::vector<std::shared_ptr<Recording>>& parents = session().inherited;
  const bool is_parents = !parents.empty() && parents.back()->directory() == directory;
  if (is_parents || (environment("OPSCOPE_OUTPUT") == directory &&
                     format::UnrecordedTally::named(environment(format::UnrecordedTally::kVariable)))) {
    throw Error(
        concat(directory, ": the job's trace is out of this process's reach: ", describe_errno(code)));
  }
}

void make_files() {
  Session& state = session();
  require_sight_of_trace(state.settings->output());
  make_site_table();
  run_apart([&] {
    state.recording = std::make_shared<Recording>(
        *state.settings, *state.sites, Recording::FirstIds{state.next_writer, next_span_id()}, state.forks);
  });
  state.file = state.recording->path();
  state.awaits_first_event = false;
  if (state.rank) state.recording->set_rank(format::RankSource::program, *state.rank);
  state.stored_once.clear();
  state.recording->start_packing();
  for (const auto& [key, payload] : state.standing) store(key, payload);
}

// Tells the trace that it lacks this process. Whatever kept that from recording may hinder this too, so each
// way needs less than the one before.
void count_as_unrecorded(const Settings& settings, const std::exception& why) try {
  if (dynamic_cast<const NoRoom*>(&why) != nullptr) return;
  bool is_another_jobs = false;
  try {
    run_apart([&] {
      is_another_jobs = format::belongs_to_another_job(settings.output(), settings.job_id());
      if (!is_another_jobs) format::explain_unrecorded(settings.output(), why.what());
    });
  } catch (const Error&) {
    // The mark needs no thread.
  }
  if (is_another_jobs || format::mark_unrecorded(settings.output())) return;
  const auto of_run = format::UnrecordedTally::named(environment(format::UnrecordedTally::kVariable));
  (of_run ? of_run : session().forks).add();
} catch (const std::exception&) {
  session().forks.add();
}

bool make_files_or_close(StateLock& lock) {
  try {
    make_files();
    return true;
  } catch (const std::exception& error) {
    close_session(lock);
    count_as_unrecorded(*session().settings, error);
    warn(std::string("not recording: ") + error.what());
    return false;
  }
}

// What the making of the files does, where they wait for this event.
void take_first_event() {
  Session& state = session();
  state.recording->start_program_now();
  if (const std::optional<int32_t> rank = launcher_rank(); rank && !state.rank)
    state.recording->set_rank(format::RankSource::launcher, *rank);
}

}  // namespace

bool open_early(StateLock& lock) {
  if (session().recording) return true;
  return session().awaits_first_event = make_files_or_close(lock);
}

void open_session(StateLock& /*lock*/, Settings settings, Opening opening) {
  Session& state = session();
  std::optional<Settings> before = std::exchange(state.settings, std::move(settings));
  if (!state.forks) state.forks = format::UnrecordedTally::for_forks();
  try {
    if (opening == Opening::now) make_files();
  } catch (const Error& error) {
    // A program that began the recording itself is told, and may try again.
    if (!environment("OPSCOPE_RUN").empty() && environment("OPSCOPE_OUTPUT") == state.settings->output())
      count_as_unrecorded(*state.settings, error);
    state.settings = std::move(before);
    throw Failure(OPSCOPE_ERROR_OUTPUT, error.what());
  }
  state.open = true;
}

std::string close_session(StateLock& lock) {
  session().open = false;
  set_recorded(lock, 0, false);
  ++current_generation;
  const std::shared_ptr<Recording> recording = std::move(session().recording);
  return recording ? recording->stop() : "";
}

bool session_is_open(StateLock& /*lock*/) { return session().open; }

const Settings* session_settings(StateLock& /*lock*/) {
  return session().settings ? &*session().settings : nullptr;
}

void change_option(StateLock& lock, std::string_view key, std::string_view value) {
  session().settings->set(key, value);
  std::string payload;
  append_filled(payload, format::RecordType::option, [&](auto& out) { out.text(key).text(value); });
  define(lock, payload);
}

void define(StateLock& /*lock*/, std::string_view payload) {
  if (session().recording) session().recording->define(payload);
}

const std::string& session_file(StateLock& /*lock*/) { return session().file; }

void stand(StateLock& /*lock*/, DefinitionKey key, std::string payload) {
  store(key, session().standing[key] = std::move(payload));
}

void withdraw(StateLock& /*lock*/, DefinitionKey key, std::string_view last_payload) {
  session().standing.erase(key);
  if (session().recording && !last_payload.empty()) session().recording->define(last_payload);
}

void lock_session_for_fork() {
  if (session().sites != nullptr) session().sites->mutex().lock();
}

void unlock_session_after_fork() {
  if (session().sites != nullptr) session().sites->mutex().unlock();
}

void leave_session_to_parent() {
  Session& state = session();
  ++current_generation;
  state.file.clear();
  // A child has none of its parent's devices.
  std::erase_if(state.standing,
                [](const auto& entry) { return entry.first.type == format::RecordType::device_gap; });
  if (!state.recording) return;
  state.sites->attach(nullptr);
  state.recording->pool().detach();
  state.inherited.push_back(std::move(state.recording));
}

bool session_can_close() {
  return session().sites == nullptr || std::unique_lock(session().sites->mutex(), std::try_to_lock);
}

bool join_recording(ThreadWriter& writer, bool may_open) {
  const HostGuard guard;
  StateLock lock;
  Session& state = session();
  if (!state.recording && !(may_open && state.open && make_files_or_close(lock))) return false;
  if (may_open && std::exchange(state.awaits_first_event, false)) take_first_event();
  // Tokens with no writer are those of scopes that are not recorded.
  if (state.next_writer % (1 << 24) == 0) ++state.next_writer;
  writer.join(state.recording, current_generation, state.next_writer++);
  return true;
}

SiteTable& site_table() { return *known_sites; }

void prepare_site_table() {
  const StateLock lock;
  make_site_table();
}

bool is_in_session() { return session().open; }

void set_rank(int32_t rank) {
  const StateLock lock;
  session().rank = rank;
  if (session().recording) session().recording->set_rank(format::RankSource::program, rank);
}

void count_out_of_memory() {
  const StateLock lock;
  if (session().recording) session().recording->pool().count_drop(format::DropCause::out_of_memory);
}

}  // namespace opscope::recorder

#pragma once

#include <opscope/opscope.h>

#include <atomic>
#include <string>

#include "recorder/locks.hpp"
#include "recorder/write/kinds.hpp"
#include "recorder/write/thread_writer.hpp"

// The process's one recording: its options, its files, and the definitions that it must hold.
namespace opscope::recorder {

// Changes whenever the recording does. A writer of another generation must join again.
extern std::atomic<uint64_t> current_generation;

// The functions that take a StateLock need it held.

// Lazily, the files are made at the first event, so a process that never records leaves nothing behind.
// Otherwise this throws Failure if they cannot be made.
enum class Opening : bool { now, lazily };
void open_session(StateLock& lock, Settings settings, Opening opening);
// Makes the files of a session that is open lazily, before the program's first event. False if that failed.
bool open_early(StateLock& lock);
// Gives what went wrong, or nothing.
std::string close_session(StateLock& lock);
bool session_is_open(StateLock& lock);
// Of the current or last session; null before the first.
const Settings* session_settings(StateLock& lock);
// For an option that takes effect whenever it is read.
void change_option(StateLock& lock, std::string_view key, std::string_view value);
// For this recording alone.
void define(StateLock& lock, std::string_view payload);
const std::string& session_file(StateLock& lock);

// A standing definition goes into the recording now, and into each later one until it is withdrawn. Those of
// a later type may refer to those of an earlier.
struct DefinitionKey {
  format::RecordType type;
  uint64_t id;
  bool operator<(const DefinitionKey& other) const {
    return type != other.type ? type < other.type : id < other.id;
  }
};
// A graph's description and a device's clock reading are stored only once in a recording, however often their
// key stands.
void stand(StateLock& lock, DefinitionKey key, std::string payload);
void withdraw(StateLock& lock, DefinitionKey key, std::string_view last_payload = {});

// With the state lock held across the fork.
void lock_session_for_fork();
void unlock_session_after_fork();
void leave_session_to_parent();
// False if a thread was interrupted in the middle of defining a site.
bool session_can_close();

// The rest take the lock themselves.

// Joins the writer to the recording. If `may_open`, this may be the event that makes the files.
bool join_recording(ThreadWriter& writer, bool may_open);

// Valid once a writer has joined, or after prepare_site_table.
SiteTable& site_table();
void prepare_site_table();
// Whether a session is open, without the lock.
bool is_in_session();

void set_rank(int32_t rank);
void count_out_of_memory();

}  // namespace opscope::recorder

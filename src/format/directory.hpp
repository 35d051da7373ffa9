#pragma once

#include <string>
#include <vector>

#include "format/file_names.hpp"

// A trace directory: whose it is, and where its pools lie.
namespace opscope::format {

// Which members of a job `opscope run` has started there.
inline constexpr std::string_view kMembersFile = "opscope.members";

// Whether a job has the directory. One that was started a moment ago gets a second to claim it.
bool await_job(const std::string& directory);

// Counts the processes that found no room under the directory's cap, and so have no recording.
void note_refusal(const std::string& directory);
uint64_t count_refusals(const std::string& directory);

// The files, which need not exist, that tell of what no recording holds.
std::vector<std::string> list_notices(const std::string& directory);

// With its parents, unless it exists. Throws Error.
void make_job_directory(const std::string& directory);
bool belongs_to_job(const std::string& directory, const std::string& job_id);
// False also where that cannot be read.
bool belongs_to_another_job(const std::string& directory, const std::string& job_id);
// Whether a process records there, or an `opscope run` is at work there. It may watch for some seconds.
bool is_job_running(const std::string& directory);
// Removes the trace and nothing else. Throws Error if its job is running.
void remove_trace(const std::string& directory);

// Makes the directory if need be, and gives it to the job. Throws Error if it is another job's, unless
// `overwrite`: then that job's trace, and nothing else, is removed, provided that the job has ended.
void claim_directory(const std::string& directory, const std::string& job_id, bool overwrite = false);

// A process whose pool is elsewhere is known to be dead only once its heartbeat has been watched. With no
// patience, it counts as alive for half a minute.
enum class Patience : uint8_t { none, awaits_heartbeats };

// If the job has recorded there and all of its processes have ended, what begins now is a restart, which the
// `opscope ctl` requests so far were not meant for.
void forget_requests_on_restart(const std::string& directory, const std::string& job_id, Patience patience);

// Undoes a claim under which nothing was recorded, unless another run is at work there.
void release_empty_directory(const std::string& directory);

// The trace directory itself, unless shared mappings are unsafe there or `wanted` names another place.
// Then it is a directory on local storage that only this user can enter. Throws Error.
std::string choose_pool_directory(const std::string& trace_directory, const std::string& wanted);

// Where this user's pools may lie when they are apart from their traces.
std::vector<std::string> shared_pool_directories();

// Only its owner can enter it. False if it cannot be made, or exists already.
bool make_trace_directory(const std::string& path);

}  // namespace opscope::format
